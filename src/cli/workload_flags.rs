//! The flags that say what a round sends.

use std::path::PathBuf;

use crate::config::{Overrides, RawWorkload};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Workload")]
pub struct WorkloadFlags {
    /// text, json-flat, json-nested, json-union, json-unique, json-object, regex, grammar, choice, tool-call, tool-text, json-open, json-long, json-history, agent-turn, agent-tools, json-thinking or tts; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workload: Vec<String>,
    /// Your own JSON Schema
    #[arg(long, value_name = "FILE", group = "own")]
    schema: Option<PathBuf>,
    /// Your own regex, which the whole answer must match
    #[arg(long, value_name = "PATTERN", group = "own", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Your own GBNF or Lark grammar
    #[arg(long, value_name = "FILE", group = "own")]
    grammar: Option<PathBuf>,
    /// One of your own choices; may be repeated
    #[arg(long, value_name = "TEXT", group = "own")]
    choice: Vec<String>,
    /// Your own tool definition, or a list of them, in JSON
    #[arg(long, visible_alias = "tools", value_name = "FILE", group = "own")]
    tool: Option<PathBuf>,
    /// auto, required or a tool's name [default: one tool is forced, and several are auto]
    #[arg(long, value_name = "CHOICE", requires = "tool")]
    tool_choice: Option<String>,
    /// The tool that a good answer calls
    #[arg(long, value_name = "NAME", requires = "tool")]
    expect_tool: Option<String>,
    /// Your own system prompt
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Your own conversation, as a JSON list of chat messages
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// Turn thinking on for your own workload
    #[arg(long)]
    thinking: bool,
    /// Also time a prompt of so many tokens, cold and from the prefix cache
    #[arg(long, value_name = "N")]
    long_prompt_tokens: Option<u32>,
    /// Your own prompt, or with --workload tts the text to speak
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// wav, pcm, mp3, flac, opus, aac, mulaw or alaw [default: wav]
    #[arg(long, value_name = "FORMAT")]
    audio_format: Option<String>,
    /// The voice to speak with
    #[arg(long, value_name = "NAME")]
    voice: Option<String>,
    /// Send the text to speak over a WebSocket
    #[arg(long)]
    websocket: bool,
    /// The longest that a request may take [default: 60s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// auto sends lone requests, and bursts where they are safe; burst sends them even if the server's load is
    /// unknown; a number sends so many requests together, and no burst [default: auto]
    #[arg(long, value_name = "N")]
    concurrency: Option<String>,
    /// The token limit [default: each workload's own]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Do not check whether the server enforces its constraints
    #[arg(long)]
    no_verify_enforcement: bool,
}

impl WorkloadFlags {
    pub fn overrides(&self) -> Overrides {
        let (workloads, workload) = self.clone().split();
        Overrides {
            timeout: self.timeout.clone(),
            concurrency: self.concurrency.clone(),
            max_tokens: self.max_tokens,
            verify_enforcement: self.no_verify_enforcement.then_some(false),
            workloads,
            workload,
            ..Overrides::default()
        }
    }

    /// The names of workloads, and the one that the other flags make up.
    fn split(self) -> (Vec<String>, Option<RawWorkload>) {
        let Self { mut workload, schema, regex, grammar, choice, tool, prompt, audio_format, voice, .. } = self;
        let Self { tool_choice, expect_tool, system, messages, thinking, long_prompt_tokens, websocket, .. } = self;
        let is_written = prompt.is_some() || system.is_some() || messages.is_some() || long_prompt_tokens.is_some();
        let constrained =
            schema.is_some() || regex.is_some() || grammar.is_some() || tool.is_some() || !choice.is_empty();
        let spoken = websocket
            || audio_format.is_some()
            || voice.is_some()
            || prompt.is_some() && !constrained && workload.iter().any(|name| name == "tts");
        if !constrained && !spoken && !is_written && !thinking {
            return (workload, None);
        }
        // The flags change that built-in workload; they do not add to it.
        workload.retain(|name| constrained || name != if spoken { "tts" } else { "text" });
        let own = RawWorkload {
            kind: spoken.then(|| "tts".to_owned().into()),
            prompt: prompt.map(Into::into),
            schema_file: schema,
            regex: regex.map(Into::into),
            grammar_file: grammar,
            choices: (!choice.is_empty()).then(|| choice.into_iter().map(Into::into).collect()),
            tool_file: tool,
            tool_choice: tool_choice.map(Into::into),
            expect_tool: expect_tool.map(Into::into),
            system: system.map(Into::into),
            messages_file: messages,
            thinking: thinking.then_some(true),
            long_prompt_tokens,
            audio_format: audio_format.map(Into::into),
            websocket: websocket.then_some(true),
            voice: voice.map(Into::into),
            ..RawWorkload::default()
        };
        (workload, Some(own))
    }
}
