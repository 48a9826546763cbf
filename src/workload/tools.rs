//! Reads tools as any of the APIs writes them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::{Tool, ToolChoice, Tools};

/// As many as OpenAI takes.
const MOST_TOOLS: usize = 128;

/// One tool, a list of them, or an object that has the list under `tools`.
pub fn read_tools(whole: &Value) -> Result<Vec<Tool>, String> {
    let listed = whole.get("tools").unwrap_or(whole);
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
    if let Some(kind) = one["type"].as_str().filter(|&kind| kind != "function" && one.get("input_schema").is_none()) {
        return Err(format!("it has the type {kind:?}, and only a function can be checked"));
    }
    let function = one.get("function").unwrap_or(one);
    let name = function["name"].as_str().filter(|name| !name.is_empty()).ok_or("a tool needs a \"name\"")?;
    let parameters = match function.get("parameters").or(function.get("input_schema")) {
        Some(parameters) => parameters.clone(),
        // OpenAI lets a function leave them out. Anything else that is there may be their misspelling.
        None if function.as_object().is_some_and(|keys| keys.values().all(|value| !value.is_object())) => {
            json!({ "type": "object" })
        }
        None => return Err("a tool needs \"parameters\", a JSON Schema".into()),
    };
    Ok(Tool { name: name.into(), description: function["description"].as_str().unwrap_or("").into(), parameters })
}

/// Whether any of the tools that [`read_tools`] finds says `"strict": true`.
pub fn has_strict_tool(whole: &Value) -> bool {
    let listed = whole.get("tools").unwrap_or(whole);
    let all = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
    all.iter().any(|one| one.get("function").unwrap_or(one)["strict"] == true)
}

/// `main` is the name of the tool that is forced or expected.
pub fn arrange_tools(
    mut all: Vec<Tool>,
    choice: ToolChoice,
    main: Option<&str>,
    is_strict: bool,
) -> Result<Tools, String> {
    let Some(place) = all.iter().position(|tool| main.is_none_or(|name| tool.name == name)) else {
        let names: Vec<&str> = all.iter().map(|tool| &*tool.name).collect();
        return Err(format!("there is no tool {:?}; there are: {}", main.unwrap_or_default(), names.join(", ")));
    };
    let (after, main) = (all.split_off(place + 1), all.remove(place));
    let is_strict_under_auto = is_strict && choice == ToolChoice::Auto;
    Ok(Tools { before: all, after, choice, is_strict_under_auto, ..Tools::forced(main) })
}
