//! One reply as the gaps between the engine's steps, each with its place in the answer.

use std::ops::Range;

use super::layout::{self, Part};
use crate::model::{Chunk, Kind, Sample, Seconds, stable_hash};
use crate::stats::{mean, median, quantile};

/// Fewer gaps cannot show which of them are stalls.
pub const MIN_GAPS: usize = 4;
/// Chunks that are closer than this share of the usual gap came together. Stalls can make the usual gap four steps.
const TOGETHER: f64 = 0.12;
/// So did those that are closer than this share of the mean gap, as when a proxy sends a reply in a few pieces.
const TOGETHER_OF_MEAN: f64 = 0.02;
/// A longer gap, in seconds, may be a step however many stalls surround it.
const MAX_TOGETHER_SECONDS: f64 = 0.003;
/// With no running count, chunks that hold more tokens than this on average have theirs estimated from their bytes.
const MAX_TOKENS_A_PLAIN_CHUNK: f64 = 1.25;

/// Stands for a place in an answer, or for a chunk's text.
pub type Key = u32;

pub struct Gap {
    pub seconds: f64,
    /// The engine's steps in it: more than one only where chunks were held back and sent together.
    pub steps: f64,
    pub tokens: f64,
    /// Gaps of other replies that share a key should cost the same. The first is its place, the second its text.
    pub keys: [Key; 2],
    /// What it brought of the answer.
    pub bytes: Range<usize>,
    /// Its index in [`Reply::parts`].
    pub part: usize,
}

/// Replies that ran together.
pub type Turn = Vec<Reply>;

pub struct Reply {
    pub gaps: Vec<Gap>,
    /// The time per token including stalls, as in TPOT.
    pub pace: Seconds,
    /// Its TTFT, or zero if that is unknown.
    pub wait: Seconds,
    pub text: String,
    pub parts: Vec<Part>,
    /// The tokens that came before the first gap.
    pub leading_tokens: f64,
}

impl Reply {
    /// `None` if it has too few chunks. Places compare only between replies with the same `constraint`, a digest.
    pub fn new(sample: &Sample, kind: Kind, constraint: u64) -> Option<Self> {
        // With no constraint to compare with, reasoning is decoding like any other.
        let (chunks, pace, tokens) = match kind {
            Kind::Text => (&sample.chunks[..], sample.tpot?, sample.output_tokens?),
            _ => (sample.chunks.rsplit(|chunk| chunk.reasoning).next()?, sample.answer_tpot?, sample.answer_tokens?),
        };
        let text = sample.text.clone().unwrap_or_default();
        let parts = layout::parts(kind, &text);
        let held_back = sample.leading_tokens.unwrap_or(1).saturating_sub(1);
        let mut gaps = gaps(chunks, tokens, held_back);
        if gaps.len() <= MIN_GAPS {
            return None;
        }
        // The wait for the first chunk is TTFT.
        let leading_tokens = gaps.remove(0).tokens;
        count_steps(&mut gaps);
        let (mut last_part, mut offset) = (0, 0);
        for gap in &mut gaps {
            gap.part = parts.partition_point(|part| part.start_byte <= gap.bytes.start).saturating_sub(1);
            offset = if std::mem::replace(&mut last_part, gap.part) == gap.part { offset + 1 } else { 0 };
            let written = stable_hash(&[text.get(gap.bytes.clone()).unwrap_or_default()]);
            gap.keys = [parts.get(gap.part)?.id.wrapping_add(offset), written].map(|key| (key ^ constraint) as Key);
        }
        Some(Self { gaps, pace, wait: sample.ttft.unwrap_or(Seconds(0.0)), text, parts, leading_tokens })
    }

    pub fn seconds(&self) -> f64 {
        self.gaps.iter().map(|gap| gap.seconds).sum()
    }
}

/// One for each chunk, or for chunks that came together. The first has no length, and `held_back` tokens more than one.
fn gaps(chunks: &[Chunk], tokens: u32, held_back: u32) -> Vec<Gap> {
    let waits: Vec<f64> = chunks.windows(2).map(|pair| pair[1].at.saturating_sub(pair[0].at).as_secs_f64()).collect();
    let long = quantile(&mut waits.clone(), 0.9).unwrap_or_default();
    let usual = waits.iter().map(|wait| wait.min(long)).sum::<f64>() / waits.len() as f64;
    let together = (TOGETHER * usual).max(TOGETHER_OF_MEAN * mean(waits.iter().copied()).unwrap_or_default());
    let together = together.min(MAX_TOGETHER_SECONDS);
    let bytes = f64::from(chunks.last().map_or(0, |chunk| chunk.end_byte));
    let is_plain =
        f64::from(tokens.saturating_sub(held_back)) <= MAX_TOKENS_A_PLAIN_CHUNK * chunks.len() as f64 || bytes == 0.0;

    let (mut gaps, mut count, mut start) = (Vec::<Gap>::with_capacity(chunks.len()), None, 0);
    for (chunk, seconds) in chunks.iter().zip(std::iter::once(0.0).chain(waits)) {
        let end = (chunk.end_byte as usize).max(start);
        let counted = chunk.count.zip(std::mem::replace(&mut count, chunk.count));
        let guess = if is_plain { 1.0 } else { ((end - start) as f64 * f64::from(tokens) / bytes).max(1.0) };
        let tokens = counted.map_or(guess, |(now, before)| now.get().saturating_sub(before.get()).into());
        match gaps.last_mut() {
            Some(last) if seconds <= together => {
                (last.seconds, last.tokens, last.bytes.end) = (last.seconds + seconds, last.tokens + tokens, end);
            }
            _ => gaps.push(Gap { seconds, steps: 1.0, tokens, keys: [0; 2], bytes: start..end, part: 0 }),
        }
        start = end;
    }
    gaps
}

/// Several tokens in a gap were either made in one step, as by speculative or jump-forward decoding, or made one by
/// one and sent together. The reading that makes the steps more alike is taken. Where nearly all gaps have the same
/// several tokens, only noise would decide, so the first is taken.
fn count_steps(gaps: &mut [Gap]) {
    let scatter = |steps: fn(&Gap) -> f64| {
        let mut times: Vec<f64> = gaps.iter().map(|gap| (gap.seconds / steps(gap)).ln()).collect();
        let middle = median(&mut times).unwrap_or_default();
        times.iter().map(|time| (time - middle).abs()).sum::<f64>()
    };
    let usual = median(&mut Vec::from_iter(gaps.iter().map(|gap| gap.tokens))).unwrap_or(1.0);
    let are_alike = usual > 1.0 && 4 * gaps.iter().filter(|gap| gap.tokens == usual).count() >= 3 * gaps.len();
    let has_several = gaps.iter().any(|gap| gap.tokens > 1.0);
    if has_several && !are_alike && scatter(|gap| gap.tokens.max(1.0)) < scatter(|_| 1.0) {
        gaps.iter_mut().for_each(|gap| gap.steps = gap.tokens.max(1.0));
    }
}
