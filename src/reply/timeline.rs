//! The figures of a text reply, from the times of its chunks.

use std::num::NonZeroU32;
use std::time::Duration;

use crate::api::Usage;
use crate::model::{Chunk, Finish, Sample, Seconds, TokenSource};
use crate::stats::median;

/// Chunks closer than this came together: the fastest servers take twice as long for a token.
const TOGETHER: Duration = Duration::from_micros(200);
/// A proxy that forwards whole buffers sends bursts of a dozen chunks or more; a busy network, two or three.
const CHUNKS_A_BUFFER: usize = 8;
/// One chunk of a few tokens is a short answer, not a held-back one.
const TOKENS_A_CHUNK: u32 = 4;
/// Thirds of a shorter answer are too noisy to compare.
const CHUNKS_FOR_SLOWING: usize = 24;
/// With no running count, a first chunk that holds a larger share of the answer is too much to estimate from its bytes.
const MOST_ESTIMATED_SHARE: f64 = 0.15;
/// A first chunk that has this many times the bytes of the others was held back.
const HELD_BACK: f64 = 2.5;

pub struct Timeline<'a> {
    pub chunks: &'a [Chunk],
    pub usage: Usage,
    pub unstreamed: bool,
    /// The server's count may then include thinking that was never streamed.
    pub has_thought: bool,
}

impl Timeline<'_> {
    /// Fills in the token counts.
    pub fn count(&self, sample: &mut Sample) {
        (sample.input_tokens, sample.cached_tokens) = (self.usage.input, self.usage.cached);
        (sample.output_tokens, sample.token_source) = match self.usage.output {
            Some(tokens) => (Some(tokens), Some(TokenSource::Usage)),
            None if self.chunks.is_empty() || self.unstreamed => (None, None),
            None => (Some(count(self.chunks)), Some(TokenSource::Chunks)),
        };
        let (thinking, answer) = self.phases();
        let counted = thinking.last().and_then(|chunk| chunk.count).map(NonZeroU32::get);
        sample.reasoning_tokens = self.usage.reasoning.or(counted).or((!thinking.is_empty()).then(|| count(thinking)));
        sample.thought_unseen = self.has_thought && thinking.is_empty();
        if self.has_thought && self.chunks.is_empty() {
            sample.reasoning_tokens = sample.reasoning_tokens.or(self.usage.output);
        }
        sample.answer_tokens = sample.output_tokens.and_then(|output| match self.usage.reasoning.or(counted) {
            _ if answer.is_empty() => Some(0),
            // Some servers leave the reasoning out of their count.
            Some(reasoning) if reasoning < output => Some(output - reasoning),
            _ if thinking.is_empty() && !self.has_thought => Some(output),
            // Without counts, the answer's share is known only if each chunk is a token.
            _ => (output <= count(self.chunks) * 21 / 20 + 4).then(|| count(answer)),
        });
    }

    /// Fills in the timings, after the counts.
    pub fn time(&self, sample: &mut Sample) {
        sample.ttft = self.chunks.first().map(|first| first.at.into());
        sample.first_answer = self.chunks.iter().find(|chunk| !chunk.reasoning).map(|first| first.at.into());
        let (thinking, answer) = self.phases();
        let streamed_tokens = if thinking.is_empty() { sample.answer_tokens } else { sample.output_tokens };
        sample.buffered = self.is_buffered(streamed_tokens);
        if sample.buffered || self.chunks.len() < 2 {
            return;
        }
        let gaps: Vec<Duration> = self.chunks.windows(2).map(|pair| pair[1].at - pair[0].at).collect();
        sample.longest_stall = longest_stall(self.chunks, streamed_tokens);
        sample.itl = Some(gaps.into_iter().map(Seconds::from).collect());
        let is_cut = sample.finish == Some(Finish::Length);
        sample.answer_tpot = by_running_count(answer).or_else(|| {
            let tokens = sample.answer_tokens.filter(|_| answer.len() > 1)?;
            sample.leading_tokens = leading_tokens(answer, tokens, is_cut);
            sample.uncounted = sample.leading_tokens.is_none();
            tpot(answer, tokens.saturating_add(1).checked_sub(sample.leading_tokens?))
        });
        sample.uncounted |= self.has_thought && sample.answer_tokens.is_none() && sample.answer_tpot.is_none();
        // Chunks of reasoning that seem far fuller than the answer's are a summary: most of it was never streamed.
        let fullness =
            |tokens: Option<u32>, chunks| Some(f64::from(tokens?) / f64::from(NonZeroU32::new(count(chunks))?.get()));
        let both = fullness(sample.reasoning_tokens, thinking).zip(fullness(sample.answer_tokens, answer));
        let summarised = both.is_some_and(|(thinking, answer)| thinking > 4.0 * answer);
        sample.tpot = if summarised {
            by_running_count(self.chunks).or(sample.answer_tpot)
        } else if thinking.is_empty() && starts_late(answer) {
            sample.answer_tpot
        } else {
            tpot(self.chunks, streamed_tokens)
        };
        sample.slowing_ratio = slowing(answer);
    }

    /// The chunks up to the last one of reasoning, and those after it.
    fn phases(&self) -> (&[Chunk], &[Chunk]) {
        self.chunks.split_at(self.chunks.iter().rposition(|chunk| chunk.reasoning).map_or(0, |last| last + 1))
    }

    fn is_buffered(&self, tokens: Option<u32>) -> bool {
        match self.chunks {
            [] => false,
            [_] => self.unstreamed || tokens.is_some_and(|tokens| tokens > TOKENS_A_CHUNK),
            [first, .., last] => {
                let bursts = 1 + self.chunks.windows(2).filter(|pair| pair[1].at - pair[0].at >= TOGETHER).count();
                last.at - first.at < TOGETHER * count(self.chunks) || self.chunks.len() >= bursts * CHUNKS_A_BUFFER
            }
        }
    }
}

fn count(chunks: &[Chunk]) -> u32 {
    chunks.len().try_into().unwrap_or(u32::MAX)
}

/// The time from the first output to the last, over the tokens made in between.
fn tpot(chunks: &[Chunk], tokens: Option<u32>) -> Option<Seconds> {
    by_running_count(chunks).or_else(|| per_token(chunks.last()?.at - chunks.first()?.at, tokens?.checked_sub(1)?))
}

/// How many of an answer's tokens were made before its first chunk left, where only their total is known.
fn leading_tokens(answer: &[Chunk], tokens: u32, is_cut: bool) -> Option<u32> {
    // The token that ends an answer has no chunk, nor has the first of two that make one character.
    let surplus = tokens.saturating_sub(count(answer).saturating_add(u32::from(!is_cut)));
    let is_small = surplus <= 2 + tokens / 25;
    let Some(first_bytes) = NonZeroU32::new(answer.first()?.end_byte) else {
        // A call's first chunk has its name, and the unseen tokens around that.
        return is_small.then_some(1 + surplus);
    };
    let share = f64::from(first_bytes.get()) / f64::from(answer.last()?.end_byte);
    let by_bytes = share * f64::from(tokens);
    if by_bytes - 1.0 >= 0.7 * f64::from(surplus) {
        // It accounts for the surplus, so each later chunk is one token.
        return Some(1 + surplus);
    }
    if is_small { Some(1) } else { (share <= MOST_ESTIMATED_SHARE).then(|| by_bytes.round().max(1.0) as u32) }
}

/// Whether the first chunk is unlike the others: far longer, or the head of a call.
fn starts_late(answer: &[Chunk]) -> bool {
    let [first, .., last] = answer else { return false };
    let usual = f64::from(last.end_byte.saturating_sub(first.end_byte)) / (answer.len() - 1) as f64;
    usual > 0.0 && (first.end_byte == 0 || f64::from(first.end_byte) > HELD_BACK * usual)
}

fn by_running_count(chunks: &[Chunk]) -> Option<Seconds> {
    let counted = || chunks.iter().filter_map(|chunk| Some((chunk.at, chunk.count?.get())));
    if counted().count() * 2 <= chunks.len() {
        return None;
    }
    // All that the first read held was made before it.
    let start = counted().next()?.0;
    let (_, before) = counted().take_while(|&(at, _)| at == start).last()?;
    let (end, after) = counted().next_back()?;
    per_token(end - start, after.checked_sub(before)?)
}

fn per_token(span: Duration, tokens: u32) -> Option<Seconds> {
    (tokens > 0 && !span.is_zero()).then(|| Seconds(span.as_secs_f64() / f64::from(tokens)))
}

/// Each gap between chunks, in seconds, and the tokens that it brought. Without a running count they go by their bytes.
fn gaps(chunks: &[Chunk], tokens: Option<u32>) -> impl Iterator<Item = (f64, f64)> + Clone {
    let all_bytes = chunks.last().map_or(0, |last| last.end_byte).max(1);
    let surplus = tokens.unwrap_or_default().saturating_sub(count(chunks) + 1);
    let tokens_a_byte = if surplus > 0 { f64::from(tokens.unwrap_or_default()) / f64::from(all_bytes) } else { 0.0 };
    chunks.windows(2).map(move |pair| {
        let counted =
            pair[1].count.zip(pair[0].count).map(|(now, before)| now.get().saturating_sub(before.get()).into());
        let by_bytes = tokens_a_byte * f64::from(pair[1].end_byte.saturating_sub(pair[0].end_byte));
        ((pair[1].at - pair[0].at).as_secs_f64(), counted.unwrap_or(by_bytes.min(f64::from(surplus) + 1.0)).max(1.0))
    })
}

fn median_pace(gaps: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    median(&mut Vec::from_iter(gaps.map(|(seconds, tokens)| seconds / tokens)))
}

/// The engine went on working while a parser held its tokens back, so their time is no stall. The tokens that most
/// chunks have are those of one step.
fn longest_stall(chunks: &[Chunk], tokens: Option<u32>) -> Option<Seconds> {
    let gaps = gaps(chunks, tokens);
    let mut sizes = Vec::from_iter(gaps.clone().map(|(_, tokens)| tokens));
    let of_a_step = median(&mut sizes).filter(|_| chunks.len() > CHUNKS_A_BUFFER).unwrap_or(1.0);
    let pace = median_pace(gaps.clone())?;
    gaps.map(|(seconds, tokens)| seconds - pace * (tokens - of_a_step).max(0.0)).reduce(f64::max).map(Seconds)
}

/// Medians leave out the stalls.
fn slowing(answer: &[Chunk]) -> Option<f64> {
    if answer.len() < CHUNKS_FOR_SLOWING {
        return None;
    }
    let third = answer.len() / 3;
    let pace = |part: &[Chunk]| median_pace(gaps(part, None)).filter(|&pace| pace >= TOGETHER.as_secs_f64());
    Some(pace(&answer[answer.len() - third..])? / pace(&answer[..third])?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arm, Outcome};

    /// Chunks as (milliseconds, running count or 0, reasoning).
    fn sample(
        chunks: impl IntoIterator<Item = (u64, u32, bool)>,
        output: Option<u32>,
        reasoning: Option<u32>,
    ) -> Sample {
        let mut bytes = 0;
        let chunk = |(at, count, reasoning): (u64, u32, bool)| Chunk {
            at: Duration::from_millis(at),
            count: NonZeroU32::new(count),
            end_byte: {
                bytes += u32::from(!reasoning);
                bytes
            },
            reasoning,
        };
        timed(&chunks.into_iter().map(chunk).collect::<Vec<_>>(), output, reasoning)
    }

    fn timed(chunks: &[Chunk], output: Option<u32>, reasoning: Option<u32>) -> Sample {
        let timeline = Timeline {
            chunks,
            usage: Usage { output, reasoning, ..Usage::default() },
            unstreamed: false,
            has_thought: false,
        };
        let mut sample = Sample::new(Arm::Control, Outcome::Ok);
        timeline.count(&mut sample);
        timeline.time(&mut sample);
        sample
    }

    fn millis(time: Option<Seconds>) -> Option<i64> {
        time.map(|time| time.millis().round() as i64)
    }

    #[test]
    fn tpot_divides_by_the_tokens_made_in_between() {
        let at = [100, 140, 180];
        for (counts, output, reasoning, want) in [
            ([0, 0, 0], None, None, 40),
            ([0, 0, 0], Some(9), None, 10),
            ([4, 5, 6], Some(7), None, 40),
            ([0, 0, 5], Some(5), None, 20),
            ([5, 5, 5], Some(5), None, 20),
            ([0, 0, 0], Some(103), Some(100), 40),
            ([0, 0, 0], Some(3), Some(100), 40),
        ] {
            let chunks = at.into_iter().zip(counts).map(|(at, count)| (at, count, false));
            assert_eq!(
                millis(sample(chunks, output, reasoning).tpot),
                Some(want),
                "{counts:?} {output:?} {reasoning:?}"
            );
        }
    }

    #[test]
    fn the_answer_is_timed_apart_from_the_reasoning() {
        let chunks = [(100, 0, true), (110, 0, true), (120, 0, false), (150, 0, false), (180, 0, false)];
        let alike = sample(chunks, Some(5), None);
        assert_eq!((millis(alike.tpot), millis(alike.answer_tpot), alike.answer_tokens), (Some(20), Some(30), Some(3)));
        assert_eq!(sample(chunks, Some(41), None).answer_tpot, None);
        assert_eq!(millis(sample(chunks, Some(103), Some(100)).tpot), Some(30));
        assert_eq!(millis(sample(chunks, Some(41), Some(36)).answer_tpot), Some(15));
    }

    #[test]
    fn a_first_chunk_of_several_tokens_is_not_taken_for_one() {
        // 80 tokens of 4 bytes, at 10 ms each, and one that ends the answer.
        for (first, first_bytes, later, want) in [
            (1, 4, 1, Some(10)),
            (4, 16, 1, Some(10)),
            (16, 64, 1, Some(10)),
            (16, 52, 1, Some(10)),
            (8, 32, 4, Some(10)),
            (40, 160, 4, None),
            (12, 0, 1, None),
        ] {
            let chunk = |made: u32| Chunk {
                at: Duration::from_millis(10) * made,
                count: None,
                end_byte: first_bytes + 4 * (made - first),
                reasoning: false,
            };
            let got = timed(&(first..=80).step_by(later).map(chunk).collect::<Vec<_>>(), Some(81), None);
            assert_eq!((millis(got.answer_tpot), got.uncounted), (want, want.is_none()), "{first} {later}");
            assert!(later > 1 || want.is_none() || got.leading_tokens == Some(first), "{first} {later}");
            assert!(first < 12 || got.tpot == got.answer_tpot, "{first} {later}");
        }
    }

    #[test]
    fn a_reply_in_one_piece_or_in_whole_buffers_has_no_pace() {
        for (chunks_a_read, buffered) in [(1, false), (3, false), (16, true), (48, true)] {
            let got = sample((0..48).map(|n| (100 + n / chunks_a_read * 50, 0, false)), Some(48), None);
            assert_eq!(
                (got.buffered, got.tpot.is_none(), got.itl.is_none()),
                (buffered, buffered, buffered),
                "{chunks_a_read}"
            );
        }
        assert!(sample([(100, 0, false)], Some(48), None).buffered);
        assert!(!sample([(100, 0, false)], Some(2), None).buffered);
    }

    #[test]
    fn tokens_that_a_parser_held_back_are_no_stall() {
        // A token takes 16 ms. The second chunk has nine, and a stall of 40 ms may come later.
        for (stall, want) in [(0, 16), (40, 56)] {
            let chunks =
                [1].into_iter().chain(10..40).map(|n| (16 * n + if n > 20 { stall } else { 0 }, n as u32, false));
            assert_eq!(millis(sample(chunks, Some(40), None).longest_stall), Some(want));
        }
        assert_eq!(millis(sample([(100, 8, false), (1092, 70, false)], Some(70), None).longest_stall), Some(16));
        let speculated = sample((1..30).map(|n| (20 * n, 3 * n as u32, false)), Some(87), None);
        assert_eq!(millis(speculated.longest_stall), Some(20));
    }

    #[test]
    fn slowing_compares_the_last_third_with_the_first() {
        let got = sample((0..30).map(|n| (if n < 15 { n * 10 } else { n * 30 }, 0, false)), None, None);
        assert!((got.slowing_ratio.unwrap() - 3.0).abs() < 1e-9);
        assert_eq!(millis(got.longest_stall), Some(310));
    }
}
