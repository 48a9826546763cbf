//! The built-in workloads.
//!
//! Each constraint bounds its own length, and most prompts spell out an answer that fits it, so that both arms write
//! much the same. A changed prompt or constraint moves every user's baseline.

use std::sync::{Arc, LazyLock};

use super::{arrange_tools, for_gate, read_messages, read_tools};
use crate::model::{
    AudioFormat, Constraint, Generation, Prompt, SpeechGeneration, TextGeneration, Tool, ToolChoice, Tools, Variation,
    Workload,
};

pub const BUILTIN: &[&str] = &[
    "text",
    "json-flat",
    "json-nested",
    "json-union",
    "json-unique",
    "json-object",
    "regex",
    "grammar",
    "choice",
    "tool-call",
    "tool-text",
    "json-open",
    "json-long",
    "json-history",
    "agent-turn",
    "agent-tools",
    "json-thinking",
    "tts",
];

/// The default probe has these too, on servers where they can show something.
pub const DEFAULT_TOOL: &str = "tool-text";
pub const DEFAULT_OPEN: &str = "json-open";
/// In the default probe, its rounds also test the built-in set of keywords.
pub const KEYWORD_WORKLOAD: &str = "json-flat";
/// The gate has these too, each with what it tests.
pub const FOR_GATE: [(&str, &str); 3] =
    [("agent-tools", "many strict tools"), ("json-history", "a long history"), ("json-long", "a long answer")];

/// Whether it is one of those, which a sound server or model may give no overhead for.
pub fn is_supplement(name: &str) -> bool {
    [DEFAULT_TOOL, DEFAULT_OPEN].contains(&name) || FOR_GATE.iter().any(|(own, _)| *own == name)
}

/// What the default probe asks of every text server.
pub fn default_text() -> Vec<Arc<Workload>> {
    static SHARED: LazyLock<Vec<Arc<Workload>>> = LazyLock::new(|| {
        ["json-flat", "json-nested", "json-union", "regex", "grammar"]
            .into_iter()
            .filter_map(builtin)
            .map(Arc::new)
            .collect()
    });
    SHARED.clone()
}

pub fn is_builtin(workload: &Workload) -> bool {
    static ALL: LazyLock<Vec<Workload>> = LazyLock::new(|| BUILTIN.iter().copied().filter_map(builtin).collect());
    let generation = workload.generation.clone().through(None);
    let name = workload
        .generation
        .api()
        .and_then(|_| workload.name.rsplit_once('/'))
        .map_or(&*workload.name, |(name, _)| name);
    ALL.iter().any(|own| (&*own.name, &own.generation, &own.variation) == (name, &generation, &workload.variation))
}

macro_rules! data {
    ($file:literal) => {
        include_str!(concat!("data/", $file)).trim_end()
    };
}

/// A plain request for a burst. Any model copies it the same way each time, and no constraint of a workload allows it.
pub fn plain_beside_constraints() -> Generation {
    Generation::Text(TextGeneration::new(data!("plain.txt"), None, 128))
}

pub fn builtin(name: &str) -> Option<Workload> {
    let schema = |text| serde_json::from_str(text).ok().map(|schema| Constraint::Schema(Arc::new(schema)));
    let bound =
        |prompt, constraint, max_tokens| Generation::Text(TextGeneration::new(prompt, Some(constraint), max_tokens));
    let thinking = || TextGeneration {
        thinks: true,
        ..TextGeneration::new(data!("json-flat.txt"), schema(data!("json-flat.schema.json")), 1024)
    };
    let mut generation = match name {
        "text" => Generation::Text(TextGeneration::new(data!("text.txt"), None, 192)),
        "json-flat" | "json-unique" => bound(data!("json-flat.txt"), schema(data!("json-flat.schema.json"))?, 256),
        "json-nested" => bound(data!("json-nested.txt"), schema(data!("json-nested.schema.json"))?, 256),
        "json-union" => bound(data!("json-union.txt"), schema(data!("json-union.schema.json"))?, 256),
        "json-object" => bound(data!("json-object.txt"), Constraint::JsonObject, 256),
        "regex" => bound(data!("regex.txt"), Constraint::Regex(data!("regex.regex").into()), 192),
        "grammar" => bound(data!("grammar.txt"), Constraint::Grammar(data!("grammar.gbnf").into()), 192),
        "choice" => {
            let choices = ["Positive", "Negative", "Neutral"].map(String::from);
            bound(data!("choice.txt"), Constraint::Choice(choices.into()), 32)
        }
        "tool-call" => {
            let tool = Tool {
                strict: None,
                name: "book_trip".into(),
                description: "Books a train trip for one traveller.".into(),
                parameters: serde_json::from_str(data!("tool-call.schema.json")).ok()?,
            };
            bound(data!("tool-call.txt"), Constraint::Tool(Arc::new(Tools::forced(tool))), 256)
        }
        "tool-text" => {
            let tool = Tool {
                strict: None,
                name: "save_note".into(),
                description: "Saves a note.".into(),
                parameters: serde_json::from_str(data!("tool-text.schema.json")).ok()?,
            };
            bound(data!("tool-text.txt"), Constraint::Tool(Arc::new(Tools::forced(tool))), 320)
        }
        "json-open" => bound(data!("json-open.txt"), schema(data!("json-open.schema.json"))?, 128),
        "json-long" => Generation::Text(for_gate::long_answer()),
        "json-history" => Generation::Text(for_gate::after_long_history(data!("plain.txt"), thinking())?),
        "agent-turn" => Generation::Text(agent_turn()?),
        "agent-tools" => Generation::Text(for_gate::many_strict_tools(agent_turn()?)?),
        "json-thinking" => Generation::Text(thinking()),
        "tts" => Generation::Speech(SpeechGeneration {
            text: data!("tts.txt").into(),
            voice: None,
            format: AudioFormat::Wav,
            sample_rate: None,
            websocket: false,
        }),
        _ => return None,
    };
    if let Generation::Text(text) = &mut generation {
        text.has_optional_limits = true;
    }
    let variation = if name == "json-unique" { Variation::UniqueConstraint } else { Variation::None };
    Some(Workload { variation, ..Workload::new(name, generation) })
}

/// A system prompt, a dozen tools and an earlier result. The next step is plain to any capable model.
fn agent_turn() -> Option<TextGeneration> {
    let turn = serde_json::from_str(data!("agent-turn.json")).ok()?;
    let tools = arrange_tools(read_tools(&turn).ok()?, ToolChoice::Auto, Some("book_trip")).ok()?;
    let tools = Constraint::Tool(Arc::new(Tools { expected_arguments: Some(Default::default()), ..tools }));
    Some(TextGeneration {
        prompt: Prompt::Messages(read_messages(&turn).ok()?.into()),
        system: Some(data!("agent-turn.txt").into()),
        ..TextGeneration::new("", Some(tools), 256)
    })
}
