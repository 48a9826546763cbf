//! What the frames of a text reply have said so far.

use std::time::Duration;

use super::Protocol;
use super::calls::Calls;
use super::origin::Head;
use crate::api::event::fail;
use crate::api::{Event, Malformed, Part, Usage, has_event};
use crate::model::{Chunk, Fault, Finish, Outcome, Seconds};
use crate::wire::{Frame, Surrogates};

/// Enough to tell whether the answer was written into the reasoning.
pub const THOUGHT_BYTES: usize = 4 << 10;

pub struct Transcript {
    protocol: Protocol,
    surrogates: Surrogates,
    pub frames: u32,
    pub chunks: Vec<Chunk>,
    pub answer: String,
    pub calls: Calls,
    /// The beginning of the reasoning.
    pub thought: String,
    pub usage: Usage,
    pub server_tpot: Option<Seconds>,
    pub finish: Option<(Finish, Duration)>,
    pub head: Head,
    /// Chunks without output whose running count rose, while no output has come.
    pub silent: Vec<Chunk>,
    part: Part,
    /// A block of thinking was opened, whether or not any of it was streamed.
    pub has_thought: bool,
    pub claims_call: bool,
    has_deltas: bool,
    /// A whole message came after the deltas that it repeats.
    pub restated: bool,
    pub ending: Option<Result<(), Fault>>,
}

pub fn ended_early() -> Fault {
    Fault::new(Outcome::Incomplete, "the reply ended before the server gave a finish reason")
}

impl Transcript {
    pub fn new(protocol: Protocol, max_tokens: u32) -> Self {
        let chunks = Vec::with_capacity(max_tokens.min(256) as usize);
        let (surrogates, frames, answer, calls, usage, server_tpot, finish, head, ending) = Default::default();
        let (thought, silent, part, has_thought, claims_call, has_deltas, restated) = Default::default();
        Self {
            protocol,
            surrogates,
            frames,
            chunks,
            answer,
            calls,
            thought,
            usage,
            server_tpot,
            finish,
            head,
            silent,
            part,
            has_thought,
            claims_call,
            has_deltas,
            restated,
            ending,
        }
    }

    pub fn take(&mut self, frame: &Frame<'_>, at: Duration) {
        if self.ending.is_some() || frame.data.trim_ascii().is_empty() {
            return;
        }
        match frame.name {
            name if has_event(self.protocol.api, name) => self.decode(frame.data, at),
            b"error" => fail(frame.data, &mut |event| self.note(event, at)),
            _ => {}
        }
    }

    fn decode(&mut self, data: &[u8], at: Duration) {
        self.frames += 1;
        if self.frames == 1 {
            self.head = Head::of(data);
        } else if self.finish.is_some() || self.frames == 2 && self.head.lacks_model() {
            self.head.complete(data);
        }
        let (mut output, mut answered, mut is_message, mut count) = (false, false, false, None);
        let (mut is_recap, was_answered) = (false, !self.answer.is_empty() || !self.first_answer().is_empty());
        let mut recapped_calls = 0;
        let mut decode = |heard: &mut Self, data: &[u8]| {
            (heard.protocol.decoder)(data, &mut |event| {
                let event = match event {
                    Event::Answer(text) | Event::ToolCall { arguments: text, .. } if heard.part == Part::Aside => {
                        Event::Reasoning(text)
                    }
                    Event::EndOfCall { index, .. } if heard.calls.has_arguments(index) => return,
                    Event::EndOfCall { index, name, arguments } => Event::ToolCall { index, id: "", name, arguments },
                    event => event,
                };
                let is_answer = matches!(event, Event::Answer(_) | Event::ToolCall { .. } | Event::WholeCall { .. });
                let is_output = is_answer || matches!(event, Event::Reasoning(_));
                is_recap |= matches!(event, Event::Recap);
                // Of a call whose arguments were never streamed, the recap has the name again.
                if is_recap && is_answer && !was_answered && !answered {
                    heard.calls = Calls::default();
                }
                if let (true, Event::ToolCall { name, arguments, .. }) = (is_recap && was_answered, &event) {
                    let is_news = heard.calls.complete(recapped_calls, name, arguments);
                    (output, answered, recapped_calls) = (output || is_news, answered || is_news, recapped_calls + 1);
                }
                if is_recap && is_output && (was_answered || !is_answer && !heard.chunks.is_empty()) {
                    return;
                }
                is_message |= matches!(event, Event::Message);
                if is_output && is_message && heard.has_deltas {
                    heard.restated = true;
                    return;
                }
                output |= is_output;
                answered |= is_answer;
                if let Event::Usage(usage) = event {
                    count = usage.output.or(count);
                }
                heard.note(event, at);
            })
        };
        // A frame that does not parse has emitted nothing, so it can be tried again.
        let decoded = decode(self, data).or_else(|error| {
            let mended = self.surrogates.mend(data).ok_or(error)?;
            decode(self, &mended)
        });
        let count = count.and_then(std::num::NonZero::new);
        self.has_deltas |= answered && !is_message;
        if output {
            let end_byte = self.first_answer().len().try_into().unwrap_or(u32::MAX);
            self.chunks.push(Chunk { at, count, end_byte, reasoning: !answered });
        } else if self.chunks.is_empty() && count > self.silent.last().and_then(|chunk| chunk.count) {
            self.silent.push(Chunk { at, count, end_byte: 0, reasoning: false });
        }
        if let Err(Malformed(cause)) = decoded {
            let message = format!("an event cannot be read ({cause}): {}", String::from_utf8_lossy(data));
            self.ending = Some(Err(Fault::new(Outcome::Malformed, message)));
        }
    }

    /// The first call's arguments, or else the text.
    fn first_answer(&self) -> &str {
        self.calls.first().map_or(&self.answer, |call| &call.arguments)
    }

    fn note(&mut self, event: Event<'_>, at: Duration) {
        match event {
            Event::Answer(text) => self.answer.push_str(text),
            Event::Reasoning(text) if self.thought.len() < THOUGHT_BYTES => self.thought.push_str(text),
            Event::Reasoning(_) | Event::Message | Event::Recap | Event::EndOfCall { .. } => {}
            Event::Opens(part) => (self.part, self.has_thought) = (part, self.has_thought || part == Part::Thinking),
            Event::ClaimsCall => self.claims_call = true,
            Event::RateLimited(words) => self.ending = Some(Err(Fault::new(Outcome::RateLimited, words))),
            Event::ToolCall { index, id, name, arguments } => self.calls.add(Some(index), id, name, arguments),
            Event::WholeCall { name, arguments } => self.calls.add(None, "", name, arguments),
            Event::Usage(usage) => {
                // A zero is a placeholder that some servers send with every chunk.
                let newer = |new: Option<u32>, old: Option<u32>| new.filter(|&count| count > 0).or(old);
                let Usage { input, output, reasoning, cached } = self.usage;
                self.usage = Usage {
                    input: newer(usage.input, input),
                    output: newer(usage.output, output),
                    reasoning: newer(usage.reasoning, reasoning),
                    cached: usage.cached.max(cached),
                };
            }
            Event::ServerTpot(tpot) => self.server_tpot = Some(tpot),
            Event::Finished(finish) => self.finish = self.finish.or(Some((finish, at))),
            Event::Failed(words) => self.ending = Some(Err(Fault::new(Outcome::ServerError, words))),
            Event::End if self.ending.is_some() => {}
            Event::End if self.finish.is_none() && !self.chunks.is_empty() => self.ending = Some(Err(ended_early())),
            Event::End => self.ending = Some(Ok(())),
        }
    }
}
