//! The built-in workloads that are too large to send all day, so that by default only the gate sends them.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::{Constraint, Prompt, TextGeneration, Tool, Tools};

const HISTORY_TURNS: usize = 20;
const OTHER_SERVICES: [&str; 3] = ["bus", "ferry", "flight"];
const STOPS: usize = 16;

/// An agent's turn with four times its tools, all strict. It may answer in words.
pub(super) fn many_strict_tools(turn: TextGeneration) -> Option<TextGeneration> {
    let Some(Constraint::Tool(tools)) = &turn.constraint else { return None };
    let mut all = Tools { is_strict_under_auto: true, expected_arguments: None, ..Tools::clone(tools) };
    for service in OTHER_SERVICES {
        let renamed = |tool: &Tool| Tool { name: format!("{service}_{}", tool.name), ..tool.clone() };
        let described = |tool: Tool| Tool { description: format!("Only for {service} travel."), ..tool };
        all.after.extend(tools.all().map(renamed).map(described));
    }
    Some(TextGeneration { constraint: Some(Constraint::Tool(Arc::new(all))), ..turn })
}

/// `last` after many turns, in each of which the model has repeated the last line of `asked`.
pub(super) fn after_long_history(asked: &str, last: TextGeneration) -> Option<TextGeneration> {
    let Prompt::Text(question) = &last.prompt else { return None };
    let message = |role, content: &str| json!({ "role": role, "content": content });
    let turn = [message("user", asked), message("assistant", asked.lines().next_back()?)];
    let earlier = std::iter::repeat_n(turn, HISTORY_TURNS).flatten();
    Some(TextGeneration { prompt: Prompt::Messages(earlier.chain([message("user", question)]).collect()), ..last })
}

/// About 300 tokens, the same in shape from its start to its end.
pub(super) fn long_answer() -> TextGeneration {
    let stop =
        |number: usize| json!({ "stop": number + 1, "note": "The train waits here for the bus from the coast." });
    let answer = json!({ "stops": Value::from_iter((0..STOPS).map(stop)) });
    let object = |properties: Value| {
        let required = Vec::from_iter(properties.as_object().into_iter().flat_map(|all| all.keys().cloned()));
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    };
    let stop = object(json!({
        "stop": { "type": "integer", "minimum": 1, "maximum": 99 },
        "note": { "type": "string", "maxLength": 60 },
    }));
    let schema = object(json!({ "stops": { "type": "array", "items": stop, "minItems": STOPS, "maxItems": STOPS } }));
    let prompt = format!("Repeat this JSON exactly, on one line, and write nothing else:\n{answer}");
    TextGeneration::new(&prompt, Some(Constraint::Schema(Arc::new(schema))), 512)
}
