//! Checks a workload of the user's own.

use std::path::Path;

use serde_json::json;

use super::ConfigError;
use super::error::Key;
use super::given::Given;
use super::raw::RawWorkload;
use super::values::within;
use crate::conformance::validate;
use crate::model::{
    Constraint, Generation, Kind, MAX_TOKENS, Prompt, SpeechGeneration, TextGeneration, Traffic, Variation, Workload,
};
use crate::schema::default_prompt;
use crate::workload::{builtin, read_messages, read_schema, traffic};

const USUAL_TOKENS: u32 = 256;
const THINKING_TOKENS: u32 = 1024;
/// Its text stays within the limit of a prompt.
const MOST_PROMPT_TOKENS: u32 = 200_000;

pub(super) fn token_limit(tokens: u32) -> Result<u32, String> {
    within(tokens, 1, MAX_TOKENS)
}

pub(super) fn check(name: &str, raw: &RawWorkload, at: &Key<'_>) -> Result<Workload, ConfigError> {
    if let Some(file) = &raw.requests_file {
        return own_traffic(name, file, raw, at);
    }
    let generation = match kind(raw, at)? {
        Kind::Tts => Generation::Speech(speech(raw, at)?),
        kind => Generation::Text(text(kind, raw, at)?),
    };
    let long_prompt_tokens =
        at.check("long_prompt_tokens", raw.long_prompt_tokens, |tokens| within(tokens, 256, MOST_PROMPT_TOKENS))?;
    Ok(Workload { long_prompt_tokens, ..Workload::new(name, generation) })
}

fn own_traffic(name: &str, file: &Path, raw: &RawWorkload, at: &Key<'_>) -> Result<Workload, ConfigError> {
    let others = RawWorkload { requests_file: None, kind: None, max_tokens: None, ..raw.clone() };
    if others != RawWorkload::default() {
        return Err(at.invalid("beside requests_file, a workload takes only kind and max_tokens"));
    }
    let (kind, limit) =
        (at.parse("kind", &raw.kind, str::parse)?, at.check("max_tokens", raw.max_tokens, token_limit)?);
    let path = at.watched("requests_file", file);
    let lines = traffic::for_probe(&path, kind, &validate).map_err(|error| at.field("requests_file").invalid(error))?;
    let limited = |(number, generation)| (number, limit.into_iter().fold(generation, Generation::with_max_tokens));
    let traffic = Traffic::new(&path.to_string_lossy(), lines.into_iter().map(limited));
    let generation =
        traffic.generations.first().cloned().ok_or_else(|| at.field("requests_file").invalid("it holds no request"))?;
    Ok(Workload { variation: Variation::Traffic(traffic), ..Workload::new(name, generation) })
}

/// The kind that is written, or else the one that the keys imply. They must agree.
fn kind(raw: &RawWorkload, at: &Key<'_>) -> Result<Kind, ConfigError> {
    let speaks = raw.text.is_some()
        || raw.voice.is_some()
        || raw.audio_format.is_some()
        || raw.sample_rate.is_some()
        || raw.websocket.is_some();
    let has_tools = raw.tool.is_some() || raw.tool_file.is_some() || raw.tools.is_some() || raw.tools_file.is_some();
    let of_tools = [
        ("tool_choice", raw.tool_choice.is_some()),
        ("expect_tool", raw.expect_tool.is_some()),
        ("expect_arguments", raw.expect_arguments.is_some()),
    ];
    if let Some((key, _)) = of_tools.iter().find(|(_, given)| *given && !has_tools) {
        return Err(at.field(key).invalid("it needs tools or tools_file"));
    }
    let keys = [
        (Kind::Json, "schema or schema_file", raw.schema.is_some() || raw.schema_file.is_some()),
        (Kind::Regex, "regex", raw.regex.is_some()),
        (Kind::Grammar, "grammar or grammar_file", raw.grammar.is_some() || raw.grammar_file.is_some()),
        (Kind::Choice, "choices", raw.choices.is_some()),
        (Kind::ToolCall, "tool, tools or a file of them", has_tools),
        (Kind::Tts, "text, voice, audio_format, sample_rate or websocket", speaks),
    ];
    let implied = keys.iter().find(|(.., given)| *given).map(|(kind, ..)| *kind);
    let kind = at.parse("kind", &raw.kind, str::parse)?.or(implied).unwrap_or(Kind::Text);
    match keys.iter().find(|&&(of, _, given)| given != (of == kind) && (given || of != Kind::Tts)) {
        Some((_, names, true)) => Err(at.invalid(format!("a {kind} workload takes no {names}"))),
        Some((_, names, false)) => Err(at.invalid(format!("a {kind} workload needs {names}"))),
        None => Ok(kind),
    }
}

fn speech(raw: &RawWorkload, at: &Key<'_>) -> Result<SpeechGeneration, ConfigError> {
    let of_text = [
        ("system", raw.system.is_some() || raw.system_file.is_some()),
        ("messages", raw.messages.is_some() || raw.messages_file.is_some()),
        ("thinking", raw.thinking.is_some()),
        ("long_prompt_tokens", raw.long_prompt_tokens.is_some()),
        ("extra_body", !raw.extra_body.is_empty()),
    ];
    if let Some((key, _)) = of_text.iter().find(|(_, given)| *given) {
        return Err(at.invalid(format!("a tts workload takes no {key}")));
    }
    let Some(Workload { generation: Generation::Speech(usual), .. }) = builtin("tts") else {
        return Err(at.invalid("speech is not built in"));
    };
    let said = if raw.text.is_some() {
        Given::read(at, "text", &raw.text, &raw.prompt_file)?
    } else {
        Given::read(at, "prompt", &raw.prompt, &raw.prompt_file)?
    };
    Ok(SpeechGeneration {
        text: said.map_or(usual.text, |said| said.text.trim().into()),
        voice: raw.voice.as_ref().map(|voice| voice.0.clone()),
        format: at.parse("audio_format", &raw.audio_format, str::parse)?.unwrap_or(usual.format),
        sample_rate: at.check("sample_rate", raw.sample_rate, |hertz| within(hertz, 1000, 768_000))?,
        websocket: raw.websocket == Some(true),
    })
}

fn text(kind: Kind, raw: &RawWorkload, at: &Key<'_>) -> Result<TextGeneration, ConfigError> {
    let constraint = constraint(kind, raw, at)?;
    let thinks = raw.thinking == Some(true);
    let (prompt, needed) = prompt(raw, constraint.as_ref(), at)?;
    let usual_tokens = if thinks { THINKING_TOKENS + needed } else { USUAL_TOKENS.max(needed) };
    let max_tokens = at.check("max_tokens", raw.max_tokens, token_limit)?.unwrap_or(usual_tokens);
    Ok(TextGeneration {
        prompt,
        system: Given::read(at, "system", &raw.system, &raw.system_file)?.map(|given| given.text.into()),
        extra: super::target::extra_body(&raw.extra_body, &at.field("extra_body"))?,
        thinks,
        ..TextGeneration::new("", constraint, max_tokens)
    })
}

/// A prompt beside messages is the user's next message. With the tokens that a default prompt's answer needs.
fn prompt(raw: &RawWorkload, constraint: Option<&Constraint>, at: &Key<'_>) -> Result<(Prompt, u32), ConfigError> {
    let text = Given::read(at, "prompt", &raw.prompt, &raw.prompt_file)?.map(|given| given.text);
    if let Some(given) = Given::read_data(at, "messages", &raw.messages, &raw.messages_file)? {
        let mut messages = read_messages(&given.json()?).map_err(|cause| given.invalid(&cause))?;
        messages.extend(text.map(|text| json!({ "role": "user", "content": text })));
        return Ok((Prompt::Messages(messages.into()), 0));
    }
    match (text.map(|text| (text, 0)).or_else(|| constraint.map(default_prompt)), builtin("text")) {
        (Some((text, needed)), _) => Ok((Prompt::Text(text.into()), needed)),
        (None, Some(Workload { generation: Generation::Text(usual), .. })) if raw.long_prompt_tokens.is_some() => {
            Ok((usual.prompt, 0))
        }
        (None, _) => Err(at.invalid(
            "a text workload needs prompt, prompt_file or messages (flags such as --thinking and --system make a \
 workload of their own, so add --prompt, --schema or --tool)",
        )),
    }
}

fn constraint(kind: Kind, raw: &RawWorkload, at: &Key<'_>) -> Result<Option<Constraint>, ConfigError> {
    type Make = fn(&str) -> Result<Constraint, String>;
    let (given, make): (_, Make) = match kind {
        Kind::Text | Kind::Tts => return Ok(None),
        Kind::JsonObject => return Ok(Some(Constraint::JsonObject)),
        Kind::Choice => {
            let choices = Constraint::Choice(raw.choices.iter().flatten().map(|choice| choice.0.clone()).collect());
            return at.check("choices", Some(choices), usable);
        }
        Kind::Json => (Given::read(at, "schema", &raw.schema, &raw.schema_file)?, read_schema),
        Kind::ToolCall => return super::tools::check(raw, at).map(Some),
        Kind::Regex => (Given::read(at, "regex", &raw.regex, &None)?, |text| Ok(Constraint::Regex(text.into()))),
        Kind::Grammar => {
            (Given::read(at, "grammar", &raw.grammar, &raw.grammar_file)?, |text| Ok(Constraint::Grammar(text.into())))
        }
    };
    given.map(|given| make(&given.text).and_then(usable).map_err(|cause| given.invalid(&cause))).transpose()
}

fn usable(constraint: Constraint) -> Result<Constraint, String> {
    validate(&constraint).map(|()| constraint)
}
