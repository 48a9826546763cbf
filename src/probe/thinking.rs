//! Finds a constraint that keeps a model from thinking.

use crate::model::{Arm, BadAnswer, Purpose, Sample};

/// A constraint that holds from the first token forbids the tag that opens the thinking. The answers are then valid,
/// and the only sign is that every control thought and no constrained request did.
pub(super) fn reject_if_suppressed(samples: &mut [Sample]) {
    let mut answered: Vec<&mut Sample> =
        samples.iter_mut().filter(|sample| sample.purpose == Purpose::Measure && sample.is_ok()).collect();
    let is_control = |sample: &Sample| sample.arm == Arm::Control;
    if answered.iter().any(|sample| is_control(sample))
        && answered.iter().all(|sample| sample.reasoning_tokens.is_some() == is_control(sample))
    {
        let detail = "the server applies the constraint to the thinking: the model thinks only without the constraint";
        for sample in answered.iter_mut().filter(|sample| !is_control(sample) && sample.bad_answer.is_none()) {
            sample.reject(BadAnswer::ConstrainedThinking, detail);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Outcome;

    #[test]
    fn only_thinking_that_goes_with_the_control_alone_is_suppressed() {
        for (control, constrained, want) in [(Some(30), None, true), (Some(30), Some(9), false), (None, None, false)] {
            let mut samples = [(Arm::Control, control), (Arm::Constrained, constrained)]
                .map(|(arm, reasoning_tokens)| Sample { reasoning_tokens, ..Sample::new(arm, Outcome::Ok) });
            reject_if_suppressed(&mut samples);
            assert_eq!(samples.map(|sample| sample.bad_answer.is_some()), [false, want]);
        }
    }
}
