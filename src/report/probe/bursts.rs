//! What a workload's bursts have shown, and whether that is enough.

use crate::model::{Batch, FieldCosts, NoBatch, Round, Seconds};

/// Two bursts agree if their masks differ by less than this logarithm.
const AGREEMENT: f64 = 0.2;
const MAX_TRIES: usize = 3;

#[derive(Default)]
pub(super) struct Bursts {
    /// The quickest masks first.
    found: Vec<(Batch, Option<FieldCosts>)>,
    missing: Option<NoBatch>,
    tries: usize,
}

impl Bursts {
    pub fn add(&mut self, round: &Round, fields: Option<FieldCosts>) {
        self.tries += usize::from(round.batch.is_some() || round.no_batch.is_some());
        self.missing = round.no_batch.or(self.missing);
        self.found.extend(round.batch.map(|batch| (batch, fields)));
        self.found.sort_by(|a, b| a.0.mask.partial_cmp(&b.0.mask).unwrap_or(std::cmp::Ordering::Equal));
    }

    /// A long stall can look like masks, but never hides any. So masks that show are measured again.
    pub fn are_wanted(&self) -> bool {
        let masks = Vec::from_iter(self.found.iter().map(|(batch, _)| batch.mask));
        let agree = |pair: &[Option<Seconds>]| pair[0].zip(pair[1]).is_some_and(|(a, b)| (b.0 / a.0).ln() < AGREEMENT);
        let is_known = matches!(masks[..], [None] | [None, None, ..]) || masks.windows(2).any(agree);
        !is_known && self.tries < MAX_TRIES && self.missing.is_none_or(|why| !why.is_standing())
    }

    /// The median one.
    pub fn result(&self) -> Option<&(Batch, Option<FieldCosts>)> {
        self.found.get(self.found.len().checked_sub(1)? / 2)
    }

    pub fn missing(&self) -> Option<NoBatch> {
        self.missing.filter(|_| self.found.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_masks_need_one_burst_and_others_two_that_agree() {
        for (masks, is_wanted, result) in [
            (&[None][..], false, None),
            (&[Some(1.0)], true, Some(1.0)),
            (&[Some(1.1), Some(1.0)], false, Some(1.0)),
            (&[Some(3.0), None], true, None),
            (&[Some(3.0), None, None], false, None),
            (&[Some(3.0), Some(1.0), Some(2.0)], false, Some(2.0)),
        ] {
            let (mut bursts, round) =
                (Bursts::default(), Round::new(Default::default(), crate::schedule::tests::series("t")));
            for mask in masks {
                bursts.add(
                    &Round { batch: Some(Batch { mask: mask.map(Seconds), ..Batch::default() }), ..round.clone() },
                    None,
                );
            }
            assert_eq!(
                (bursts.are_wanted(), bursts.result().unwrap().0.mask),
                (is_wanted, result.map(Seconds)),
                "{masks:?}"
            );
        }
    }
}
