//! OpenAI-style chunks and whole replies, with the fields that compatible servers add.

use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::Value;

use super::event::{Text, count, fail, filled, finish, parse, words_of_thought};
use super::{Event, Malformed, Usage};
use crate::model::Seconds;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<First<Choice<'a>>>,
    #[serde(borrow)]
    object: Option<Text<'a>>,
    usage: Option<Counts>,
    x_groq: Option<Box<Wrapped>>,
    /// llama.cpp's running count and its own clock.
    timings: Option<Timings>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    #[serde(borrow)]
    message: Option<Delta<'a>>,
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Text<'a>>,
    usage: Option<Box<Counts>>,
}

#[derive(Deserialize)]
struct Wrapped {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    #[serde(borrow)]
    refusal: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Text<'a>>,
    /// Rarer places for reasoning. Where one of those above is filled too, these repeat it.
    reasoning_details: Option<Box<Value>>,
    reasoning_text: Option<Box<Value>>,
    thinking: Option<Box<Value>>,
    thinking_blocks: Option<Box<Value>>,
    #[serde(borrow)]
    tool_calls: Option<Calls<'a>>,
}

/// Some servers send one call without a list around it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Calls<'a> {
    Many(#[serde(borrow)] Vec<ToolCall<'a>>),
    One(#[serde(borrow)] ToolCall<'a>),
}

impl<'a> Calls<'a> {
    fn all(&self) -> &[ToolCall<'a>] {
        match self {
            Self::Many(calls) => calls,
            Self::One(call) => std::slice::from_ref(call),
        }
    }
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(borrow)]
    arguments: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    total_tokens: Option<f64>,
    completion_tokens_details: Option<Details>,
    prompt_tokens_details: Option<Details>,
    /// DeepSeek's place for the cached tokens.
    prompt_cache_hit_tokens: Option<f64>,
    /// Together's and Moonshot's.
    cached_tokens: Option<f64>,
    /// That of gateways in front of Anthropic.
    cache_read_input_tokens: Option<f64>,
    /// SGLang's place for it.
    reasoning_tokens: Option<f64>,
}

impl Counts {
    fn usage(&self) -> Usage {
        let details = self.completion_tokens_details.as_ref();
        let mut reasoning = count(details.and_then(|details| details.reasoning_tokens).or(self.reasoning_tokens));
        let (input, mut output) = (count(self.prompt_tokens), count(self.completion_tokens));
        // Some servers leave the reasoning out of completion_tokens, which only their total shows.
        let made = count(self.total_tokens).zip(input).and_then(|(total, input)| total.checked_sub(input));
        let surplus = made.zip(output).and_then(|(made, output)| made.checked_sub(output)).filter(|&more| more > 0);
        if surplus.is_some() && input > Some(0) && reasoning.is_none_or(|tokens| Some(tokens) == surplus) {
            (output, reasoning) = (made, surplus);
        }
        let cached = self.prompt_tokens_details.as_ref().and_then(|details| details.cached_tokens);
        let places = [cached, self.prompt_cache_hit_tokens, self.cached_tokens, self.cache_read_input_tokens];
        Usage { input, output, reasoning, cached: places.into_iter().filter_map(count).max() }
    }
}

#[derive(Deserialize)]
struct Details {
    reasoning_tokens: Option<f64>,
    cached_tokens: Option<f64>,
}

#[derive(Deserialize)]
struct Timings {
    predicted_n: Option<f64>,
    cache_n: Option<f64>,
    predicted_per_token_ms: Option<f64>,
}

pub fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    if frame.trim_ascii() == b"[DONE]" {
        emit(Event::End);
        return Ok(());
    }
    let chunk: Chunk<'_> = parse(frame)?;
    if chunk.error.is_some_and(|error| error != "" && error != false) || filled(&chunk.object) == Some("error") {
        fail(frame, emit);
        return Ok(());
    }
    if let Some(choice) = chunk.choices.and_then(|choices| choices.0).filter(|choice| choice.index.unwrap_or(0) == 0) {
        emit_choice(&choice, emit);
        choice.usage.inspect(|counts| emit(Event::Usage(counts.usage())));
    }
    if let Some(timings) = chunk.timings {
        emit(Event::Usage(Usage {
            output: count(timings.predicted_n),
            cached: count(timings.cache_n),
            ..Usage::default()
        }));
        if let Some(millis) = timings.predicted_per_token_ms {
            emit(Event::ServerTpot(Seconds(millis / 1e3)));
        }
    }
    if let Some(counts) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
        emit(Event::Usage(counts.usage()));
    }
    Ok(())
}

fn emit_choice(choice: &Choice<'_>, emit: &mut dyn FnMut(Event<'_>)) {
    let delta = choice.delta.as_ref().or(choice.message.as_ref());
    if let Some(delta) = delta {
        if choice.delta.is_none() {
            emit(Event::Message);
        }
        let in_parts = delta.content.as_ref().and_then(|content| content.thought.as_deref());
        let rare = [&delta.reasoning_details, &delta.reasoning_text, &delta.thinking, &delta.thinking_blocks];
        let rare = rare.into_iter().flatten().map(|value| words_of_thought(value)).find(|words| !words.is_empty());
        // vLLM 0.12 sends the same text under both names.
        if let Some(text) =
            filled(&delta.reasoning).or(filled(&delta.reasoning_content)).or(in_parts).or(rare.as_deref())
        {
            emit(Event::Reasoning(text));
        }
        if let Some(text) = filled(&delta.content).or(filled(&delta.refusal)) {
            emit(Event::Answer(text));
        }
        for (position, call) in (0..).zip(delta.tool_calls.iter().flat_map(Calls::all)) {
            let Some(function) = &call.function else { continue };
            let (name, arguments) = (filled(&function.name), filled(&function.arguments));
            if name.or(arguments).is_some() {
                let index = call.index.unwrap_or(position);
                emit(Event::ToolCall {
                    index,
                    id: filled(&call.id).unwrap_or(""),
                    name: name.unwrap_or(""),
                    arguments: arguments.unwrap_or(""),
                });
            }
        }
    }
    if let Some(text) = filled(&choice.text).filter(|_| delta.is_none_or(|delta| filled(&delta.content).is_none())) {
        emit(Event::Answer(text));
    }
    if let Some(reason) = filled(&choice.finish_reason) {
        finish(reason, emit);
    }
}

/// An array's first item, without the allocation of a `Vec` for each token.
struct First<T>(Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = First<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<First<T>, A::Error> {
                let first = items.next_element()?;
                while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
                Ok(First(first))
            }
        }

        deserializer.deserialize_seq(Items(PhantomData))
    }
}
