//! What a request for text asks, whichever of the four APIs it came through.

use serde_json::{Value, json};

use super::answer::{self, Rule};
use super::refusal::Refusal;
use crate::model::Api;

pub const MAX_TOKENS: usize = 32_768;
/// What a chat template adds to each message.
const TEMPLATE_TOKENS: usize = 4;

pub struct Ask {
    pub limit: usize,
    pub prompt_tokens: usize,
    /// The first message, and its tokens. It is all that the prefix cache keeps.
    pub prefix: (String, usize),
    pub thinks: bool,
    pub tools: usize,
    /// It asks the model to repeat a text, which a draft model always gets right.
    pub is_copy: bool,
    pub call: Option<Call>,
    /// That of a call's arguments, or else the request's own.
    pub rule: Option<Rule>,
}

pub struct Call {
    pub name: String,
    pub is_named: bool,
    /// The model chose to call, so the server has nothing to enforce.
    pub is_optional: bool,
}

impl Ask {
    pub fn of(api: Api, request: &Value) -> Result<Self, Refusal> {
        let messages = messages(api, request)?;
        let template = if api == Api::Completions { 0 } else { TEMPLATE_TOKENS };
        let tokens = |message: &String| template + answer::split(message).count();
        let last = messages.last().map_or("", String::as_str);
        let call = if api == Api::Completions { None } else { call(request, last)? };
        let format =
            [&request["text"]["format"], &request["output_config"]["format"]].into_iter().find(|of| of.is_object());
        let rule = match (&call, format) {
            (Some((_, parameters)), _) => Some(Rule::Schema(parameters.to_string())),
            (None, Some(format)) if format["type"] != "text" => {
                Some(Rule::Schema(format.get("schema").unwrap_or(&json!({ "type": "object" })).to_string()))
            }
            (None, _) => Rule::of(request).map_err(Refusal::bad)?,
        };
        Ok(Self {
            limit: token_limit(api, request)?,
            prompt_tokens: messages.iter().map(tokens).sum(),
            prefix: messages.first().map(|first| (first.clone(), tokens(first))).unwrap_or_default(),
            thinks: request["chat_template_kwargs"]["enable_thinking"] == true
                || request["thinking"]["type"].as_str().is_some_and(|kind| kind != "disabled")
                || request["reasoning"]["effort"].as_str().is_some_and(|effort| effort != "none"),
            tools: request["tools"].as_array().map_or(0, Vec::len),
            is_copy: last.contains("Repeat"),
            call: call.map(|(call, _)| call),
            rule,
        })
    }
}

fn token_limit(api: Api, request: &Value) -> Result<usize, Refusal> {
    let given = ["max_output_tokens", "max_completion_tokens", "max_tokens"].map(|key| &request[key]);
    let unlimited = Some(MAX_TOKENS).filter(|_| api != Api::Messages);
    let limit = given
        .into_iter()
        .find(|value| !value.is_null())
        .map_or(unlimited, |value| usize::try_from(value.as_u64()?).ok());
    let limit = limit.filter(|limit| (1..=MAX_TOKENS).contains(limit));
    limit.ok_or_else(|| Refusal::bad(format!("max_tokens must be from 1 to {MAX_TOKENS}")))
}

/// The text of each message, with the system prompt first.
fn messages(api: Api, request: &Value) -> Result<Vec<String>, Refusal> {
    fn text(content: &Value) -> String {
        match content {
            Value::String(text) => text.clone(),
            Value::Array(parts) => parts.iter().map(text).collect(),
            Value::Object(part) => {
                ["text", "content", "output"].iter().filter_map(|&key| part.get(key)).map(text).collect()
            }
            // A prompt may be a list of token ids.
            Value::Number(_) => "0".into(),
            _ => String::new(),
        }
    }
    let system = ["system", "instructions"].iter().filter_map(|&key| request.get(key));
    let key = match api {
        Api::Chat | Api::Messages => "messages",
        Api::Responses => "input",
        Api::Completions => "prompt",
    };
    match (api, &request[key]) {
        (_, Value::Null) => Err(Refusal::bad(format!("{key} is required"))),
        (Api::Completions, whole) | (Api::Responses, whole @ Value::String(_)) => {
            Ok(system.chain([whole]).map(text).collect())
        }
        (_, Value::Array(list)) => Ok(system.chain(list).map(text).collect()),
        _ => Err(Refusal::bad(format!("{key} must be a list"))),
    }
}

/// The call, and the schema of its arguments. Left to choose, the model takes the tool that the last message has most
/// words of.
fn call(request: &Value, last_message: &str) -> Result<Option<(Call, Value)>, Refusal> {
    let choice = &request["tool_choice"];
    let mut tools = request["tools"].as_array().into_iter().flatten().map(|tool| tool.get("function").unwrap_or(tool));
    let name = choice["function"]["name"].as_str().or(choice["name"].as_str());
    let kind = choice.as_str().or(choice["type"].as_str()).unwrap_or("auto");
    let fit = |tool: &&Value| {
        tool["name"].as_str().unwrap_or("").split('_').filter(|word| last_message.contains(word)).count()
    };
    let tool = match name {
        Some(name) => tools.find(|tool| tool["name"] == name),
        None => tools.rev().max_by_key(fit),
    };
    let tool = match (kind, tool) {
        ("none", _) | ("auto", None) => return Ok(None),
        (_, tool) => tool.ok_or_else(|| Refusal::bad("tool_choice matches none of the tools"))?,
    };
    let parameters = tool.get("parameters").or(tool.get("input_schema")).cloned();
    let call = Call {
        name: tool["name"].as_str().unwrap_or("").into(),
        is_named: name.is_some(),
        is_optional: kind == "auto",
    };
    Ok(Some((call, parameters.unwrap_or_else(|| json!({ "type": "object", "properties": {} })))))
}
