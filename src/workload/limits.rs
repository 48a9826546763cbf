//! The keywords that limit a value, which some services refuse.

use serde_json::Value;

use crate::model::{Constraint, Generation, Tool, Tools, subschemas};

const LIMITS: [&str; 9] =
    ["minLength", "maxLength", "pattern", "format", "minimum", "maximum", "multipleOf", "minItems", "maxItems"];

/// Those that it has, if they may be left out.
pub fn limits_of(generation: &Generation) -> Vec<&'static str> {
    let schemas = match generation.constraint() {
        _ if !matches!(generation, Generation::Text(text) if text.has_optional_limits) => Vec::new(),
        Some(Constraint::Tool(tools)) => tools.all().map(|tool| &tool.parameters).collect(),
        other => Vec::from_iter(other.and_then(Constraint::schema)),
    };
    let all = Vec::from_iter(schemas.into_iter().flat_map(subschemas));
    LIMITS.into_iter().filter(|limit| all.iter().any(|(_, schema)| schema.get(limit).is_some())).collect()
}

pub fn without_limits(constraint: &Constraint) -> Constraint {
    match constraint {
        Constraint::Schema(schema) => Constraint::Schema(plain(schema).into()),
        Constraint::Tool(tools) => {
            let mut tools = Tools::clone(tools);
            for Tool { parameters, .. } in tools.before.iter_mut().chain([&mut tools.main]).chain(&mut tools.after) {
                *parameters = plain(parameters);
            }
            Constraint::Tool(tools.into())
        }
        other => other.clone(),
    }
}

fn plain(schema: &Value) -> Value {
    let mut plain = schema.clone();
    for (place, _) in subschemas(schema) {
        if let Some(keywords) = plain.pointer_mut(&place).and_then(Value::as_object_mut) {
            keywords.retain(|keyword, _| !LIMITS.contains(&keyword.as_str()));
        }
    }
    plain
}
