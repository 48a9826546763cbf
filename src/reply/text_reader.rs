//! Reads a stream of text: bytes and their times in, a record out.

use std::ops::ControlFlow;
use std::time::Duration;

use super::timeline::Timeline;
use super::transcript::{Transcript, ended_early};
use super::{Reader, inline_thinking, repeats};
use crate::api::{Decoder, error_words};
use crate::model::{Api, Arm, BadAnswer, Constraint, Fault, Finish, Outcome, Sample, Seconds, TextGeneration};
use crate::wire::Framer;

/// How much of a body that is no reply at all is kept to show.
const OPENING_BYTES: usize = 4 << 10;

/// An answer that ends for length under this share of its limit, less two tokens, met a lower limit of the server's.
const CUT_SHORT_SHARE: f64 = 0.9;

fn event_limit(max_tokens: u32) -> usize {
    (max_tokens as usize).saturating_mul(1 << 10).saturating_add(2 << 20)
}

fn reply_limit(max_tokens: u32) -> usize {
    (max_tokens as usize).saturating_mul(16 << 10).saturating_add(8 << 20)
}

/// How the reply to a request is read.
#[derive(Clone, Copy)]
pub struct Protocol {
    pub api: Api,
    pub decoder: Decoder,
    /// Whether the server says when a reply is over.
    pub says_finish: bool,
}

pub struct TextReader {
    framer: Framer,
    bytes_left: usize,
    /// The start of the body, until it has shown itself to be a reply.
    opening: Option<Vec<u8>>,
    labelled_as_events: bool,
    says_finish: bool,
    max_tokens: u32,
    offers_tool: bool,
    heard: Transcript,
}

impl TextReader {
    pub fn new(protocol: Protocol, generation: &TextGeneration, content_type: Option<&str>) -> Self {
        Self {
            framer: Framer::new(event_limit(generation.max_tokens)),
            bytes_left: reply_limit(generation.max_tokens),
            opening: Some(Vec::new()),
            labelled_as_events: content_type.is_some_and(|label| label.contains("event-stream")),
            says_finish: protocol.says_finish,
            max_tokens: generation.max_tokens,
            offers_tool: matches!(generation.constraint, Some(Constraint::Tool(_))),
            heard: Transcript::new(protocol, generation.max_tokens),
        }
    }

    /// Fills in what was measured, and returns the beginning of the reasoning.
    /// `inline_thinking` takes a leading `<think>` block for reasoning.
    pub fn record(self, sample: &mut Sample, inline_thinking: bool) -> String {
        let unstreamed = self.is_unstreamed();
        let dropped_call = self.has_dropped_a_call(sample.arm);
        let Transcript {
            chunks,
            silent,
            mut answer,
            calls,
            mut thought,
            usage,
            server_tpot,
            finish,
            head,
            restated,
            has_thought,
            claims_call,
            ..
        } = self.heard;
        let mut chunks = if dropped_call { silent } else { chunks };
        let mut calls = calls.into_vec();
        let has_calls = !calls.is_empty();
        let text = calls.first_mut().map_or(&mut answer, |call| &mut call.arguments);
        sample.sent_twice = repeats::remove(text, &mut chunks, has_calls, usage.output) || restated;
        for call in &mut calls {
            sample.sent_twice |= repeats::remove_second(&mut call.arguments);
        }
        if let Some(first) = calls.first().filter(|_| sample.sent_twice) {
            let own = chunks.iter_mut().rev().take_while(|chunk| chunk.end_byte as usize > first.arguments.len());
            own.for_each(|chunk| chunk.end_byte = first.arguments.len() as u32);
        }
        if inline_thinking {
            // Once there is a call, the chunks count its bytes.
            let of_text = chunks.windows(2).position(|pair| pair[1].end_byte < pair[0].end_byte).map(|last| last + 1);
            let of_text = if has_calls { of_text.unwrap_or(0) } else { chunks.len() };
            thought.extend(inline_thinking::split_off(&mut answer, &mut chunks[..of_text]));
        }
        head.record(sample);
        let timeline = Timeline { chunks: &chunks, usage, unstreamed, has_thought };
        timeline.count(sample);
        sample.began = !chunks.is_empty();
        sample.finish = match finish {
            // Some servers give their usual reason, such as tool_calls, even when the limit cut the answer.
            Some(_) if usage.output == Some(self.max_tokens) => Some(Finish::Length),
            Some((finish, _)) => Some(finish),
            None => (sample.output_tokens >= Some(self.max_tokens)).then_some(Finish::Length),
        };
        // A server may leave its reasoning out of its count. Counting that twice errs on the safe side.
        let made = usage.output.filter(|_| sample.finish == Some(Finish::Length));
        let made = made.map(|made| made.saturating_add(sample.reasoning_tokens.unwrap_or_default()));
        let is_early = made.is_some_and(|made| f64::from(made) + 2.0 < CUT_SHORT_SHARE * f64::from(self.max_tokens));
        sample.bad_answer = (is_early && sample.is_ok()).then_some(BadAnswer::CutShort);
        (sample.text, sample.text_beside_calls) = match calls.first() {
            Some(first) => (Some(first.arguments.clone()), Some(answer).filter(|text| !text.trim().is_empty())),
            None => (sample.began.then_some(answer), None),
        };
        (sample.tool_calls, sample.claims_call) = (calls, claims_call);
        if sample.is_ok() && !sample.cached {
            timeline.time(sample);
            sample.uncounted |= dropped_call && sample.answer_tpot.is_none();
            sample.server_tpot = server_tpot;
            sample.duration = finish.map(|(_, at)| at).max(chunks.last().map(|chunk| chunk.at)).map(Seconds::from);
            if !sample.buffered {
                sample.chunks = chunks;
            }
        }
        thought
    }

    /// One JSON value was the whole reply.
    fn is_unstreamed(&self) -> bool {
        self.framer.is_json() && self.heard.frames == 1
    }

    /// The control forbids calls, and some parsers then drop one that the model writes anyway.
    fn has_dropped_a_call(&self, arm: Arm) -> bool {
        let Transcript { chunks, usage, .. } = &self.heard;
        self.offers_tool
            && arm == Arm::Control
            && chunks.is_empty()
            && usage.output > Some(1)
            && usage.reasoning.is_none()
    }

    /// Why a reply that ended without a fault of its own is no success.
    pub fn shortfall(&self, arm: Arm) -> Option<Fault> {
        let thought_unseen = self.heard.usage.reasoning.is_some_and(|tokens| tokens > 0);
        let message =
            if thought_unseen { "the model only reasoned; raise max_tokens" } else { "the reply holds no output" };
        (self.heard.chunks.is_empty() && !self.has_dropped_a_call(arm)).then(|| Fault::new(Outcome::Empty, message))
    }
}

impl Reader for TextReader {
    fn feed(&mut self, read: &[u8], at: Duration) -> ControlFlow<Result<(), Fault>> {
        let too_large = |what, limit: usize| {
            let message = format!("{what} is over {} MiB, the limit for this max_tokens", limit >> 20);
            ControlFlow::Break(Err(Fault::new(Outcome::TooLarge, message)))
        };
        let Some(left) = self.bytes_left.checked_sub(read.len()) else {
            return too_large("the reply", reply_limit(self.max_tokens));
        };
        self.bytes_left = left;
        let framed = self.framer.feed(read, &mut |frame| self.heard.take(&frame, at));
        if !self.heard.chunks.is_empty() {
            self.opening = None;
        } else if let Some(opening) = &mut self.opening {
            opening.extend_from_slice(&read[..read.len().min(OPENING_BYTES - opening.len())]);
        }
        match self.heard.ending.take() {
            Some(ending) => ControlFlow::Break(ending),
            None if framed.is_err() => too_large("an event", event_limit(self.max_tokens)),
            None => ControlFlow::Continue(()),
        }
    }

    fn end(&mut self, at: Duration) -> Result<(), Fault> {
        let finished = self.heard.finish.is_some();
        // What is left is within the limit, as it was when it was fed.
        let _ = self.framer.finish(&mut |frame| self.heard.take(&frame, at));
        let whole = self.is_unstreamed();
        match self.heard.ending.take() {
            // A last frame that does not parse was cut short.
            Some(Err(fault)) if fault.outcome == Outcome::Malformed && finished => Ok(()),
            Some(Err(fault)) if fault.outcome == Outcome::Malformed && !whole => Err(ended_early()),
            Some(ending) => ending,
            None if self.heard.finish.is_some() => Ok(()),
            None if !self.heard.chunks.is_empty() && self.says_finish => Err(ended_early()),
            None if !self.heard.chunks.is_empty() => Ok(()),
            None => match self.opening.as_deref().unwrap_or_default().trim_ascii() {
                body if whole
                    || self.heard.frames == 0
                        && !body.is_empty()
                        && (!self.labelled_as_events || body.starts_with(b"<")) =>
                {
                    Err(Fault::new(
                        Outcome::Malformed,
                        format!("the reply is not a completion (check the URL): {}", error_words(body)),
                    ))
                }
                _ => Err(ended_early()),
            },
        }
    }

    fn last_output(&self) -> Option<Duration> {
        self.heard.chunks.last().map(|chunk| chunk.at)
    }

    fn finished(&self) -> Option<Duration> {
        self.heard.finish.map(|(_, at)| at)
    }
}
