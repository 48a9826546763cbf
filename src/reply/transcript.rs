//! What the frames of a text reply have said so far.

use std::time::Duration;

use super::origin::Head;
use crate::api::{Decoder, Event, Malformed, Usage, error_words};
use crate::model::{Chunk, Fault, Finish, Outcome, Seconds};
use crate::wire::{Frame, Surrogates};

pub struct Transcript {
    decoder: Decoder,
    surrogates: Surrogates,
    pub frames: u32,
    pub chunks: Vec<Chunk>,
    pub answer: String,
    pub call: Option<ToolCall>,
    pub usage: Usage,
    pub server_tpot: Option<Seconds>,
    pub finish: Option<(Finish, Duration)>,
    pub head: Head,
    /// Chunks without output whose running count rose, while no output has come.
    pub silent: Vec<Chunk>,
    has_deltas: bool,
    /// A whole message came after the deltas that it repeats.
    pub restated: bool,
    pub ending: Option<Result<(), Fault>>,
}

/// The first call of a reply. Any later ones are timed, but are not its answer.
pub struct ToolCall {
    index: u32,
    id: String,
    /// Another call has begun under the same index.
    over: bool,
    pub name: String,
    pub arguments: String,
}

pub fn ended_early() -> Fault {
    Fault::new(Outcome::Incomplete, "the reply ended before the server gave a finish reason")
}

impl Transcript {
    pub fn new(decoder: Decoder, max_tokens: u32) -> Self {
        let chunks = Vec::with_capacity(max_tokens.min(256) as usize);
        let (surrogates, frames, answer, call, usage, server_tpot, finish, head, ending) = Default::default();
        let (silent, has_deltas, restated) = Default::default();
        Self {
            decoder,
            surrogates,
            frames,
            chunks,
            answer,
            call,
            usage,
            server_tpot,
            finish,
            head,
            silent,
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
            b"" | b"message" => self.decode(frame.data, at),
            b"error" => self.ending = Some(Err(Fault::new(Outcome::ServerError, error_words(frame.data)))),
            _ => {}
        }
    }

    fn decode(&mut self, data: &[u8], at: Duration) {
        self.frames += 1;
        if self.frames == 1 {
            self.head = Head::of(data);
        }
        let (mut output, mut answered, mut is_message, mut count) = (false, false, false, None);
        let mut decode = |heard: &mut Self, data: &[u8]| {
            (heard.decoder)(data, &mut |event| {
                let is_output = matches!(event, Event::Answer(_) | Event::ToolCall { .. } | Event::Reasoning(_));
                is_message |= matches!(event, Event::Message);
                if is_output && is_message && heard.has_deltas {
                    heard.restated = true;
                    return;
                }
                output |= is_output;
                answered |= matches!(event, Event::Answer(_) | Event::ToolCall { .. });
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
            let answer = self.call.as_ref().map_or(&self.answer, |call| &call.arguments);
            let end_byte = answer.len().try_into().unwrap_or(u32::MAX);
            self.chunks.push(Chunk { at, count, end_byte, reasoning: !answered });
        } else if self.chunks.is_empty() && count > self.silent.last().and_then(|chunk| chunk.count) {
            self.silent.push(Chunk { at, count, end_byte: 0, reasoning: false });
        }
        if let Err(Malformed(cause)) = decoded {
            let message = format!("an event cannot be read ({cause}): {}", String::from_utf8_lossy(data));
            self.ending = Some(Err(Fault::new(Outcome::Malformed, message)));
        }
    }

    fn note(&mut self, event: Event<'_>, at: Duration) {
        match event {
            Event::Answer(text) => self.answer.push_str(text),
            Event::Reasoning(_) | Event::Message => {}
            Event::ToolCall { index, id, name, arguments } => {
                let call = self.call.get_or_insert_with(|| ToolCall {
                    index,
                    id: id.into(),
                    over: false,
                    name: String::new(),
                    arguments: String::new(),
                });
                let is_another = !id.is_empty() && call.id != id && !name.is_empty();
                call.over |= call.index == index && is_another && call.arguments.trim_end().ends_with('}');
                if call.index == index && !call.over {
                    // Some servers repeat the whole name with each piece.
                    if call.name != name {
                        call.name.push_str(name);
                    }
                    call.arguments.push_str(arguments);
                }
            }
            Event::Usage(usage) => {
                // A zero is a placeholder that some servers send with every chunk.
                let newer = |new: Option<u32>, old: Option<u32>| new.filter(|&count| count > 0).or(old);
                let Usage { input, output, reasoning } = self.usage;
                self.usage = Usage {
                    input: newer(usage.input, input),
                    output: newer(usage.output, output),
                    reasoning: newer(usage.reasoning, reasoning),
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
