//! Checks a workload's tools, its choice among them, and what it expects.

use std::sync::Arc;

use serde_json::Value;

use super::ConfigError;
use super::error::Key;
use super::given::Given;
use super::raw::RawWorkload;
use crate::conformance::{Checker, validate};
use crate::model::{Constraint, ToolChoice, Tools};
use crate::workload::{arrange_tools, read_tools};

pub(super) fn check(raw: &RawWorkload, at: &Key<'_>) -> Result<Constraint, ConfigError> {
    let one = Given::read(at, "tool", &raw.tool, &raw.tool_file)?;
    let given = match (one, Given::read_data(at, "tools", &raw.tools, &raw.tools_file)?) {
        (Some(given), None) | (None, Some(given)) => given,
        _ => return Err(at.invalid("give tool or tools, not both")),
    };
    let written = given.json()?;
    let all = read_tools(&written).map_err(|cause| given.invalid(&cause))?;
    let expected = raw.expect_tool.as_ref().map(|name| name.0.trim());
    let (choice, named) = match raw.tool_choice.as_ref().map(|choice| choice.0.trim()) {
        None if all.len() == 1 && raw.tools.is_none() && raw.tools_file.is_none() => (ToolChoice::Named, None),
        None => (ToolChoice::Auto, None),
        Some(word) if word.eq_ignore_ascii_case("auto") => (ToolChoice::Auto, None),
        Some(word) if word.eq_ignore_ascii_case("required") => (ToolChoice::Required, None),
        name => (ToolChoice::Named, name),
    };
    if let Some((named, expected)) = named.zip(expected).filter(|(named, expected)| named != expected) {
        return Err(at
            .field("expect_tool")
            .invalid(format!("tool_choice forces {named}, so {expected} cannot be called")));
    }
    if raw.expect_arguments.is_some() && named.or(expected).is_none() && all.len() > 1 {
        return Err(at.field("expect_arguments").invalid("it needs expect_tool, to say whose arguments these are"));
    }
    let expected_arguments = raw.expect_arguments.clone().or(expected.map(|_| Default::default()));
    let tools = arrange_tools(all, choice, named.or(expected)).map_err(|cause| match named {
        Some(_) => at.field("tool_choice").invalid(format!("it is auto, required or a tool's name, but {cause}")),
        None => at.field("expect_tool").invalid(cause),
    })?;
    let tools = Tools { expected_arguments, ..tools };
    let constraint = Constraint::Tool(Arc::new(tools.clone()));
    validate(&constraint).map_err(|cause| given.invalid(&cause))?;
    impossible_argument(&tools, &constraint)
        .map_or(Ok(constraint), |cause| Err(at.field("expect_arguments").invalid(cause)))
}

/// An expectation that the tool's own schema forbids would make every answer a bad one.
fn impossible_argument(tools: &Tools, constraint: &Constraint) -> Option<String> {
    let expected = Value::from(tools.expected_arguments.clone()?).to_string();
    let broken = Checker::new(constraint).ok()?.broken_keywords(&expected);
    let is_of_a_value = |place: &String| place.starts_with("#/properties/") || place == "#/additionalProperties";
    let place = broken.into_iter().find(|place| is_of_a_value(place) && !place.ends_with("/required"))?;
    Some(format!("they break {place} of the parameters of {}, so no valid call could have them", tools.main.name))
}
