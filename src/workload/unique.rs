//! Constraints that no compile cache has seen.
//!
//! A cache may ignore titles, comments and layout, so the language itself changes: it gains one literal that no model
//! would choose. Every answer that was valid stays valid.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::model::{Constraint, Generation, TextGeneration, is_lark};

/// Keywords that must stay at a schema's root.
const ROOT_KEYWORDS: [&str; 5] = ["$schema", "$id", "id", "$defs", "definitions"];

/// The same request with a new constraint; `None` if it has none that can be varied.
pub fn made_unique(generation: &Generation, nonce: u64) -> Option<Generation> {
    let Generation::Text(text) = generation else { return None };
    let mark = format!("~{nonce:x}");
    let constraint = match text.constraint.as_ref()? {
        Constraint::JsonObject => return None,
        Constraint::Schema(schema) => {
            Constraint::Schema(Arc::new(marked_object(schema, &mark).or_else(|| marked_root(schema, &mark))?))
        }
        tools @ Constraint::Tool(_) => tools.with_schema(marked_object(tools.schema()?, &mark)?),
        Constraint::Regex(pattern) => Constraint::Regex(format!("{pattern}|{mark}").into()),
        Constraint::Grammar(grammar) => Constraint::Grammar(marked_grammar(grammar, &mark)?.into()),
        Constraint::Choice(choices) => Constraint::Choice(choices.iter().cloned().chain([mark]).collect()),
    };
    Some(Generation::Text(TextGeneration { constraint: Some(constraint), ..text.clone() }))
}

/// Lets one property be the mark. No property is added, since strict mode would require it in the answer.
fn marked_object(schema: &Value, mark: &str) -> Option<Value> {
    let mut marked = schema.clone();
    let properties = marked.get_mut("properties")?.as_object_mut()?;
    let is_word_list = |property: &&mut Value| property["type"] == "string" && property["enum"].is_array();
    if let Some(words) = properties.values_mut().find(is_word_list) {
        words.get_mut("enum")?.as_array_mut()?.push(mark.into());
    } else if schema.to_string().contains("\"#/properties/") {
        // References point into the properties, which therefore cannot move.
        properties.insert(mark.into(), json!({ "type": "string" }));
    } else {
        let last = properties.values_mut().next_back()?;
        *last = json!({ "anyOf": [last.take(), only(mark)] });
    }
    Some(marked)
}

/// Lets the whole answer be the mark.
fn marked_root(schema: &Value, mark: &str) -> Option<Value> {
    let (mut root, body): (Map<_, _>, Map<_, _>) =
        schema.as_object()?.clone().into_iter().partition(|(key, _)| ROOT_KEYWORDS.contains(&key.as_str()));
    let text = schema.to_string();
    if body.keys().any(|key| text.contains(&format!("\"#/{key}"))) {
        return None;
    }
    root.insert("anyOf".into(), json!([body, only(mark)]));
    Some(root.into())
}

fn only(mark: &str) -> Value {
    json!({ "type": "string", "enum": [mark] })
}

/// Makes the mark the first alternative of the start rule.
fn marked_grammar(grammar: &str, mark: &str) -> Option<String> {
    let (name, defines) = if is_lark(grammar) { ("start", ":") } else { ("root", "::=") };
    let line_starts = std::iter::once(0).chain(grammar.match_indices('\n').map(|(at, _)| at + 1));
    let mut bodies = line_starts.filter_map(|at| {
        let line = grammar.get(at..)?.trim_start_matches([' ', '\t', '?', '!', '\u{feff}']);
        line.strip_prefix(name)?.trim_start().strip_prefix(defines)
    });
    let body = bodies.next_back()?;
    Some(format!("{} \"{mark}\" |{body}", grammar.strip_suffix(body)?))
}
