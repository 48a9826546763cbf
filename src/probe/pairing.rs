//! Finds the rounds whose arms cannot be compared, though each reply is sound.

use crate::model::{Arm, Purpose, Sample};
use crate::stats::mean;

/// An arm with no more tokens a chunk than this has one in each; the token that ends an answer has none.
const ONE_A_CHUNK: f64 = 1.08;
/// More tokens a chunk than the control by this share must show in the chunks' length.
const SURPLUS_SHARE: f64 = 0.1;

fn answered(samples: &[Sample]) -> impl Iterator<Item = &Sample> + Clone {
    samples.iter().filter(|sample| sample.purpose == Purpose::Measure && sample.is_ok())
}

/// Who answered, where a gateway says so.
pub(super) fn answerers(samples: &[Sample]) -> Option<String> {
    let names = answered(samples).filter_map(|sample| Some(sample.answered_by.as_ref()?.to_string()));
    let names: std::collections::BTreeSet<_> = names.collect();
    names.into_iter().take(8).reduce(|all, name| format!("{all}, {name}"))
}

pub(super) fn are_of_different_servers(samples: &[Sample]) -> bool {
    fn differ<T: PartialEq>(mut all: impl Iterator<Item = T>) -> bool {
        all.next().is_some_and(|first| all.any(|other| other != first))
    }
    differ(answered(samples).filter_map(|sample| sample.answered_by.as_ref()))
        || differ(answered(samples).filter_map(|sample| sample.served_model.as_ref()))
}

/// Takes away the paces that would give a false overhead.
pub(super) fn withhold_unlike(samples: &mut [Sample]) {
    let (mixed, hidden) = (are_of_different_servers(samples), has_hidden_tokens(samples));
    for sample in samples.iter_mut().filter(|sample| sample.purpose == Purpose::Measure) {
        if hidden && sample.arm == Arm::Constrained {
            (sample.uncounted, sample.tpot) = (true, None);
        }
        if mixed || sample.uncounted {
            sample.answer_tpot = None;
        }
    }
}

/// With no running count, the constrained arm has tokens that none of its chunks seems to hold. They may have been
/// made before the first.
fn has_hidden_tokens(samples: &[Sample]) -> bool {
    let fullness = |arm| {
        let each = answered(samples).filter(move |sample| sample.arm == arm).filter_map(later_chunks);
        mean(each.clone().map(|(tokens, _)| tokens)).zip(mean(each.map(|(_, bytes)| bytes)))
    };
    let Some(((free_tokens, free_bytes), (tokens, bytes))) = fullness(Arm::Control).zip(fullness(Arm::Constrained))
    else {
        return false;
    };
    let surplus = tokens / free_tokens - 1.0;
    free_tokens <= ONE_A_CHUNK && surplus > SURPLUS_SHARE && bytes / free_bytes - 1.0 < surplus / 2.0
}

/// The tokens and bytes of an average chunk after the answer's first, where there is no running count.
fn later_chunks(sample: &Sample) -> Option<(f64, f64)> {
    let [first, later @ ..] = sample.chunks.rsplit(|chunk| chunk.reasoning).next()? else { return None };
    let tokens = sample.answer_tokens?.checked_sub(sample.leading_tokens?)?;
    let bytes = later.last()?.end_byte.checked_sub(first.end_byte)?;
    Some((f64::from(tokens) / later.len() as f64, f64::from(bytes) / later.len() as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Chunk, Outcome, Seconds};

    fn sample(arm: Arm, chunks: u32, bytes_a_chunk: u32) -> Sample {
        let chunk = |n| Chunk { at: Default::default(), count: None, end_byte: n * bytes_a_chunk, reasoning: false };
        Sample {
            chunks: (1..=chunks).map(chunk).collect(),
            answer_tokens: Some(81),
            leading_tokens: Some(1),
            answer_tpot: Some(Seconds(0.01)),
            ..Sample::new(arm, Outcome::Ok)
        }
    }

    #[test]
    fn tokens_that_no_chunk_holds_give_no_pace_and_jump_forward_decoding_does() {
        for (chunks, bytes, is_kept) in [(80, 4, true), (80, 3, true), (64, 5, true), (64, 4, false)] {
            let mut samples = [sample(Arm::Control, 80, 4), sample(Arm::Constrained, chunks, bytes)];
            withhold_unlike(&mut samples);
            assert_eq!(samples.map(|sample| sample.answer_tpot.is_some()), [true, is_kept], "{chunks} {bytes}");
        }
    }

    #[test]
    fn arms_that_different_models_answered_have_no_pace() {
        let of = |arm, model: &str| Sample { served_model: Some(model.into()), ..sample(arm, 80, 4) };
        let mut samples = [of(Arm::Control, "large"), of(Arm::Constrained, "small")];
        withhold_unlike(&mut samples);
        assert_eq!(samples.map(|sample| sample.answer_tpot), [None, None]);
    }
}
