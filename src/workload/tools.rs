//! Reads tools as any of the APIs writes them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::{Tool, ToolChoice, Tools};

/// As many as OpenAI takes.
const MOST_TOOLS: usize = 128;
/// OpenAI's, Anthropic's and MCP's.
const SCHEMA_KEYS: [&str; 3] = ["parameters", "input_schema", "inputSchema"];

/// One tool, a list of them, or an object that has the list under `tools`, as a request or an MCP server's reply does.
pub fn read_tools(whole: &Value) -> Result<Vec<Tool>, String> {
    let listed = whole.get("tools").or(whole.pointer("/result/tools")).unwrap_or(whole);
    let Some(list) = listed.as_array() else { return tool(listed).map(|only| vec![only]) };
    if !(1..=MOST_TOOLS).contains(&list.len()) {
        return Err(format!("give 1 to {MOST_TOOLS} tools, not {}", list.len()));
    }
    let mut names = BTreeSet::new();
    let numbered = (1..).zip(list).map(|(number, one): (u32, _)| match tool(one) {
        Ok(tool) if !names.insert(tool.name.clone()) => Err(format!("two tools have the name {:?}", tool.name)),
        read => read.map_err(|cause| format!("tool {number}: {cause}")),
    });
    numbered.collect()
}

fn tool(one: &Value) -> Result<Tool, String> {
    if let Some(kind) =
        one["type"].as_str().filter(|&kind| kind != "function" && SCHEMA_KEYS.iter().all(|key| one.get(key).is_none()))
    {
        return Err(format!("it has the type {kind:?}, and only a function can be checked"));
    }
    let function = one.get("function").unwrap_or(one);
    let name = function["name"].as_str().filter(|name| !name.is_empty()).ok_or("a tool needs a \"name\"")?;
    let parameters = match SCHEMA_KEYS.iter().find_map(|key| function.get(key)) {
        Some(parameters) => parameters.clone(),
        // OpenAI lets a function leave them out. Anything else that is there may be their misspelling.
        None if function.as_object().is_some_and(|keys| keys.values().all(|value| !value.is_object())) => {
            json!({ "type": "object" })
        }
        None => return Err("a tool needs \"parameters\", a JSON Schema".into()),
    };
    let strict = function.get("strict").or(one.get("strict")).filter(|strict| !strict.is_null());
    let strict = strict.map(|strict| strict.as_bool().ok_or("its \"strict\" must be true or false")).transpose()?;
    Ok(Tool {
        name: name.into(),
        description: function["description"].as_str().unwrap_or("").into(),
        parameters,
        strict,
    })
}

/// Whether [`read_tools`] is the reader for it, and not that of a schema.
pub fn holds_tools(whole: &Value) -> bool {
    let is_tool = |one: &Value| {
        one["function"]["name"].is_string()
            || one["name"].is_string() && SCHEMA_KEYS.iter().any(|key| one[key].is_object())
    };
    whole["tools"][0].is_object() || whole["result"]["tools"][0].is_object() || is_tool(whole) || is_tool(&whole[0])
}

/// `main` is the name of the tool that is forced or expected.
pub fn arrange_tools(mut all: Vec<Tool>, choice: ToolChoice, main: Option<&str>) -> Result<Tools, String> {
    let Some(place) = all.iter().position(|tool| main.is_none_or(|name| tool.name == name)) else {
        let names: Vec<&str> = all.iter().map(|tool| &*tool.name).collect();
        return Err(format!("there is no tool {:?}; there are: {}", main.unwrap_or_default(), names.join(", ")));
    };
    // Under auto, a tool that does not say is not strict. A forced call is, unless it says otherwise.
    let is_strict_under_auto = choice == ToolChoice::Auto && all.iter().all(|tool| tool.strict == Some(true));
    let usual = is_strict_under_auto || choice != ToolChoice::Auto;
    all.iter_mut().for_each(|tool| tool.strict = tool.strict.filter(|&strict| strict != usual));
    let (after, main) = (all.split_off(place + 1), all.remove(place));
    Ok(Tools { before: all, after, choice, is_strict_under_auto, ..Tools::forced(main) })
}
