//! Checks a workload of the user's own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ConfigError;
use super::error::Key;
use super::raw::RawWorkload;
use super::values::{Text, within};
use crate::conformance::validate;
use crate::model::{
    Constraint, Generation, Kind, MAX_TEXT_BYTES, MAX_TOKENS, SpeechGeneration, TextGeneration, Tool, Traffic,
    Variation, Workload, check_text_size, parse_json,
};
use crate::workload::{builtin, default_prompt, read_schema, traffic};

const USUAL_TOKENS: u32 = 256;

pub(super) fn token_limit(tokens: u32) -> Result<u32, String> {
    within(tokens, 1, MAX_TOKENS)
}

pub(super) fn check(name: &str, raw: &RawWorkload, at: &Key<'_>) -> Result<Workload, ConfigError> {
    if builtin(name).is_some() {
        return Err(at.invalid("a built-in workload has this name; choose another"));
    }
    if let Some(file) = &raw.requests_file {
        return own_traffic(name, file, raw, at);
    }
    let generation = match kind(raw, at)? {
        Kind::Tts => Generation::Speech(speech(raw, at)?),
        kind => Generation::Text(text(kind, raw, at)?),
    };
    Ok(Workload { name: name.into(), generation, variation: Variation::None })
}

fn own_traffic(name: &str, file: &Path, raw: &RawWorkload, at: &Key<'_>) -> Result<Workload, ConfigError> {
    let others = RawWorkload { requests_file: None, kind: None, max_tokens: None, ..raw.clone() };
    if others != RawWorkload::default() {
        return Err(at.invalid("beside requests_file, a workload takes only kind and max_tokens"));
    }
    let (kind, limit) =
        (at.parse("kind", &raw.kind, str::parse)?, at.check("max_tokens", raw.max_tokens, token_limit)?);
    let generations = traffic::for_probe(&at.watched("requests_file", file), kind, &validate);
    let generations = generations.map_err(|error| at.field("requests_file").invalid(error))?;
    let generations: Arc<[Generation]> = generations
        .into_iter()
        .map(|generation| limit.into_iter().fold(generation, Generation::with_max_tokens))
        .collect();
    let generation =
        generations.first().cloned().ok_or_else(|| at.field("requests_file").invalid("it holds no request"))?;
    Ok(Workload { name: name.into(), generation, variation: Variation::Traffic(Traffic::new(generations)) })
}

/// The kind that is written, or else the one that the keys imply. They must agree.
fn kind(raw: &RawWorkload, at: &Key<'_>) -> Result<Kind, ConfigError> {
    let speaks = raw.text.is_some() || raw.voice.is_some() || raw.audio_format.is_some() || raw.sample_rate.is_some();
    let keys = [
        (Kind::Json, "schema or schema_file", raw.schema.is_some() || raw.schema_file.is_some()),
        (Kind::Regex, "regex", raw.regex.is_some()),
        (Kind::Grammar, "grammar or grammar_file", raw.grammar.is_some() || raw.grammar_file.is_some()),
        (Kind::Choice, "choices", raw.choices.is_some()),
        (Kind::ToolCall, "tool or tool_file", raw.tool.is_some() || raw.tool_file.is_some()),
        (Kind::Tts, "text, voice, audio_format or sample_rate", speaks),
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
    })
}

fn text(kind: Kind, raw: &RawWorkload, at: &Key<'_>) -> Result<TextGeneration, ConfigError> {
    let constraint = constraint(kind, raw, at)?;
    let prompt = match (Given::read(at, "prompt", &raw.prompt, &raw.prompt_file)?, &constraint) {
        (Some(given), _) => given.text,
        (None, Some(constraint)) => default_prompt(constraint),
        (None, None) => return Err(at.invalid("a text workload needs prompt or prompt_file")),
    };
    Ok(TextGeneration::new(
        &prompt,
        constraint,
        at.check("max_tokens", raw.max_tokens, token_limit)?.unwrap_or(USUAL_TOKENS),
    ))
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
        Kind::ToolCall => (Given::read(at, "tool", &raw.tool, &raw.tool_file)?, tool),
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

fn tool(text: &str) -> Result<Constraint, String> {
    let whole = parse_json(text)?;
    let listed = whole.get("tools").unwrap_or(&whole);
    let one = match listed.as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some(_) => return Err("give exactly one tool".into()),
        None => listed,
    };
    let function = one.get("function").unwrap_or(one);
    let name = function["name"].as_str().ok_or("a tool needs a \"name\"")?;
    let parameters = function
        .get("parameters")
        .or(function.get("input_schema"))
        .ok_or("a tool needs \"parameters\", a JSON Schema")?;
    let description = function["description"].as_str().unwrap_or("").to_owned();
    Ok(Constraint::Tool(Arc::new(Tool { name: name.into(), description, parameters: parameters.clone() })))
}

/// Text that stands under a key, or in the file that `<key>_file` names.
struct Given<'a> {
    text: String,
    at: Key<'a>,
    file: Option<PathBuf>,
}

impl<'a> Given<'a> {
    fn read(
        at: &Key<'a>,
        key: &str,
        inline: &Option<Text>,
        file: &Option<PathBuf>,
    ) -> Result<Option<Self>, ConfigError> {
        let file_key = format!("{key}_file");
        let given = match (inline, file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(at.invalid(format!("give {key} or a file, not both"))),
            (Some(text), None) => Self { text: text.0.clone(), at: at.field(key), file: None },
            (None, Some(file)) => {
                let (file, text) = at.read(&file_key, file, MAX_TEXT_BYTES as u64)?;
                Self { text, at: at.field(&file_key), file: Some(file) }
            }
        };
        check_text_size("it", given.text.len()).map_err(|cause| given.invalid(&cause))?;
        if given.text.trim().is_empty() { Err(given.invalid("it is empty")) } else { Ok(Some(given)) }
    }

    fn invalid(&self, cause: &str) -> ConfigError {
        self.at
            .invalid(self.file.as_ref().map_or_else(|| cause.to_owned(), |file| format!("{}: {cause}", file.display())))
    }
}
