//! One request of a traffic file: an OpenAI body, a batch line, or a prompt beside its constraint.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Entry, foreign};
use crate::model::{
    AudioFormat, Constraint, Generation, MAX_NESTING, MAX_TOKENS, Prompt, SpeechGeneration, SyntaxFault,
    TextGeneration, ToolChoice, check_text_size,
};
use crate::workload::messages::system_text;
use crate::workload::{arrange_tools, read_tools};

const DEFAULT_MAX_TOKENS: u32 = 256;
/// September 2001. A timestamp below it counts from a trace's own start.
const EARLIEST_DATE_SECONDS: f64 = 1e9;
/// The target decides these, or they belong to the file and not to the request.
const DROPPED: [&str; 7] = ["model", "stream", "stream_options", "n", "id", "custom_id", "guided_decoding_backend"];
/// Other keys go to the server, which would ignore a misspelling of one of these.
const OWN_KEYS: [&str; 11] = [
    "prompt",
    "messages",
    "schema",
    "regex",
    "grammar",
    "choice",
    "weight",
    "timestamp",
    "max_tokens",
    "response_format",
    "structured_outputs",
];

type Reader = fn(Value) -> Result<Option<Constraint>, String>;
const CONSTRAINT_KEYS: [(&[&str], Reader); 7] = [
    (&["schema", "json_schema", "guided_json"], schema),
    (&["regex", "guided_regex"], regex),
    (&["grammar", "guided_grammar", "ebnf"], grammar),
    (&["choice", "choices", "guided_choice"], choice),
    (&["response_format"], response_format),
    (&["structured_outputs"], structured_outputs),
    (&["output_format"], response_format),
];

pub(super) struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn of(value: Value, what: &str) -> Result<Self, String> {
        let Value::Object(map) = value else { return Err(format!("{what} must be a JSON object")) };
        Ok(Self(map.into_iter().map(|(key, value)| (key.trim().to_lowercase(), value)).collect()))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null())
    }

    /// Removes every one of the keys, and returns the first that has a value.
    pub fn take(&mut self, keys: &[&str]) -> Option<Value> {
        keys.iter().fold(None, |found, key| found.or(self.0.shift_remove(*key).filter(|value| !value.is_null())))
    }
}

/// What a line's timestamp seems to count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    /// A date, a key that names its unit, or no timestamp.
    Known,
    /// A plain count.
    Count,
    /// A plain count, beside the keys of a tool that counts milliseconds.
    CountOfTrace,
}

pub(super) fn entry(json: &str, line: usize, left_out: &mut BTreeSet<String>) -> Result<(Entry, Clock), String> {
    let mut fields = Fields::of(serde_json::from_str(json).map_err(|error| not_json(json, &error))?, "a request")?;
    let weight = fields.take(&["weight"]).map(|weight| {
        number(&weight).filter(|weight| (0.0..=1e15).contains(weight)).ok_or("weight must be a number, 0 or more")
    });
    let time = fields.take(&["timestamp"]);
    let clock = match time.as_ref().and_then(number) {
        Some(count) if count.abs() >= EARLIEST_DATE_SECONDS => Clock::Known,
        Some(_) if foreign::is_trace(&fields) => Clock::CountOfTrace,
        Some(_) => Clock::Count,
        None => Clock::Known,
    };
    let timestamp =
        time.map(|time| seconds(&time)).or_else(|| Some(number(fields.0.get("timestamp_ms")?).map(|ms| ms / 1e3)));
    let timestamp =
        timestamp.map(|time| time.ok_or("timestamp must be seconds, or a time such as 2026-01-05T10:00:00Z"));
    let expected = fields.take(&["expected", "completion"]).map(|text| text_of(&text));
    let (weight, timestamp) = (weight.transpose()?, timestamp.transpose()?);
    Ok((
        Entry {
            weight,
            timestamp,
            expected,
            line,
            generation: generation(foreign::request(fields, false, left_out)?)?,
        },
        clock,
    ))
}

/// The parser counts lines from the value's start, so its place would mislead.
pub(super) fn not_json(text: &str, error: &serde_json::Error) -> String {
    let complaint = error.to_string();
    let without_place = complaint.rsplit_once(" at line ").map_or(complaint.as_str(), |(cause, _)| cause);
    match SyntaxFault::find(text, &complaint, MAX_NESTING) {
        Some(fault) => fault.cause,
        None => format!("is not JSON ({without_place}); write one JSON object a line"),
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

fn seconds(value: &Value) -> Option<f64> {
    // No date in seconds is this large, so it counts milliseconds, microseconds or nanoseconds since 1970.
    let in_seconds = |count: f64| [1.0, 1e3, 1e6, 1e9].map(|unit| count / unit).into_iter().find(|s| s.abs() < 1e11);
    if let Some(count) = number(value) {
        return in_seconds(count);
    }
    let text = value.as_str()?.trim();
    let time = text.parse::<chrono::DateTime<chrono::Utc>>().or_else(|_| format!("{text}Z").parse()).ok()?;
    Some(time.timestamp_micros() as f64 / 1e6)
}

fn generation(mut fields: Fields) -> Result<Generation, String> {
    fields.take(&DROPPED);
    let prompt =
        fields.take(if fields.has("voice") { &["messages", "prompt"] } else { &["messages", "prompt", "input"] });
    check_text_size("the prompt", prompt.as_ref().map_or(0, |prompt| text_of(prompt).len()))?;
    let prompt = match prompt {
        Some(Value::String(text)) if !text.trim().is_empty() => Prompt::Text(text.into()),
        Some(Value::Array(messages)) if !messages.is_empty() && messages.iter().all(|m| m["role"].is_string()) => {
            Prompt::Messages(messages.into())
        }
        Some(_) => return Err("the prompt must be a text, or a list of messages that each have a role".into()),
        None => return speech(fields),
    };
    let max_tokens = match fields.take(&["max_completion_tokens", "max_tokens"]) {
        None => DEFAULT_MAX_TOKENS,
        Some(limit) => number(&limit)
            .filter(|limit| limit.fract() == 0.0 && (1.0..=f64::from(MAX_TOKENS)).contains(limit))
            .ok_or_else(|| format!("max_tokens must be a whole number from 1 to {MAX_TOKENS}"))?
            as u32,
    };
    let constraint = constraint(&mut fields)?;
    let system =
        fields.take(&["system", "instructions"]).map(|system| system_text(&system)).transpose()?.map(Into::into);
    for key in fields.0.keys() {
        if let Some(meant) = OWN_KEYS.iter().find(|own| strsim::damerau_levenshtein(key, own) == 1) {
            return Err(format!("unknown key {key:?}; did you mean {meant:?}?"));
        }
    }
    Ok(Generation::Text(TextGeneration {
        prompt,
        system,
        extra: fields.0,
        ..TextGeneration::new("", constraint, max_tokens)
    }))
}

fn speech(mut fields: Fields) -> Result<Generation, String> {
    let (Some(Value::String(text)), Some(voice)) = (fields.take(&["input"]), fields.take(&["voice"])) else {
        return Err("has no `prompt` or `messages` (nor `input` and `voice`, for speech)".into());
    };
    check_text_size("the input", text.len())?;
    let format = fields.take(&["response_format"]).map_or(Ok(AudioFormat::Wav), |format| text_of(&format).parse());
    let format = format.map_err(|_| "response_format is not a format of audio, such as wav, pcm or mp3")?;
    Ok(Generation::Speech(SpeechGeneration {
        text: text.into(),
        voice: Some(text_of(&voice)),
        format,
        sample_rate: None,
        websocket: false,
    }))
}

fn constraint(fields: &mut Fields) -> Result<Option<Constraint>, String> {
    let mut found = Vec::from_iter(forced_tool(fields)?);
    // The Responses and Messages APIs hold it beside other settings.
    for key in ["text", "output_config"] {
        let Some(Value::Object(settings)) = fields.0.get_mut(key) else { continue };
        let (format, is_spent) =
            (settings.shift_remove("format").filter(|format| !format.is_null()), settings.is_empty());
        found.extend(format.map(response_format).transpose()?.flatten());
        fields.take(if is_spent { std::slice::from_ref(&key) } else { &[] });
    }
    for (keys, read) in CONSTRAINT_KEYS {
        found.extend(fields.take(keys).map(read).transpose()?.flatten());
    }
    found.dedup();
    match &found[..] {
        [one, other, ..] => Err(format!("has two constraints, {} and {}; keep one", one.kind(), other.kind())),
        _ => Ok(found.pop()),
    }
}

fn schema(value: Value) -> Result<Option<Constraint>, String> {
    crate::workload::schema::schema(value).map(Some)
}

fn regex(value: Value) -> Result<Option<Constraint>, String> {
    Ok(Some(Constraint::Regex(value.as_str().ok_or("the regex must be a text")?.into())))
}

fn grammar(value: Value) -> Result<Option<Constraint>, String> {
    Ok(Some(Constraint::Grammar(value.as_str().ok_or("the grammar must be a text")?.into())))
}

fn choice(value: Value) -> Result<Option<Constraint>, String> {
    let choices: Vec<String> = serde_json::from_value(value).map_err(|_| "choice must be a list of texts")?;
    Ok(Some(Constraint::Choice(choices.into())))
}

fn response_format(format: Value) -> Result<Option<Constraint>, String> {
    let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| format.pointer(pointer)).cloned();
    let own_schema = first(&["/json_schema/schema", "/schema", "/value"]);
    match format["type"].as_str().unwrap_or("") {
        "text" => Ok(None),
        "json_object" if own_schema.is_none() => Ok(Some(Constraint::JsonObject)),
        "json_schema" | "json" | "json_object" => {
            schema(own_schema.ok_or("response_format has no json_schema.schema")?)
        }
        "regex" | "regex_schema" => regex(first(&["/regex", "/regex_schema", "/value"]).unwrap_or_default()),
        "ebnf" => grammar(first(&["/ebnf"]).unwrap_or_default()),
        _ => Err("the type of response_format must be text, json_object, json_schema, regex or ebnf".into()),
    }
}

fn structured_outputs(value: Value) -> Result<Option<Constraint>, String> {
    let readers: [(&str, Reader); 4] = [("json", schema), ("regex", regex), ("grammar", grammar), ("choice", choice)];
    match readers.into_iter().find(|(key, _)| !value[key].is_null()) {
        Some((key, read)) => read(value[key].clone()),
        None if value["json_object"] == true => Ok(Some(Constraint::JsonObject)),
        None => Err("structured_outputs must hold json, json_object, regex, grammar or choice".into()),
    }
}

/// Tools that the model is free to leave alone constrain nothing, and go to the server as they are.
fn forced_tool(fields: &mut Fields) -> Result<Option<Constraint>, String> {
    let Some(choice) = fields.0.get("tool_choice") else { return Ok(None) };
    let (choice, name) = match choice["function"]["name"].as_str().or(choice["name"].as_str()) {
        Some(name) => (ToolChoice::Named, Some(name)),
        None if choice == "required" || choice["type"] == "any" => (ToolChoice::Required, None),
        None => return Ok(None),
    };
    let all = read_tools(fields.0.get("tools").ok_or("tool_choice forces a call, but there are no `tools`")?)?;
    let choice = if all.len() == 1 { ToolChoice::Named } else { choice };
    let tools = arrange_tools(all, choice, name).map_err(|cause| format!("tool_choice: {cause}"))?;
    fields.take(&["tool_choice", "tools"]);
    Ok(Some(Constraint::Tool(Arc::new(tools))))
}

/// The same request with its optional tools as a constraint, so that its calls are checked.
pub fn with_checked_calls(generation: &Generation) -> Option<Generation> {
    let Generation::Text(text @ TextGeneration { constraint: None, .. }) = generation else { return None };
    let mut extra = text.extra.clone();
    let listed = extra.shift_remove("tools")?;
    extra.shift_remove("tool_choice").is_none_or(|choice| choice == "auto" || choice.is_null()).then_some(())?;
    let tools = arrange_tools(read_tools(&listed).ok()?, ToolChoice::Auto, None).ok()?;
    Some(Generation::Text(TextGeneration {
        constraint: Some(Constraint::Tool(Arc::new(tools))),
        extra,
        ..text.clone()
    }))
}
