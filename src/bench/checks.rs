//! Keeps the checking of answers from delaying a load, or its end.

use std::collections::HashMap;

use super::Hurried;
use super::requests::address;
use crate::client::{Reply, Validator};
use crate::model::{Arm, Generation, Sample};

/// A check that reaches its limit of work adds this to its constraint's debt, and any other takes one off.
const COSTLY: u32 = 8;
const MOST_DEBT: u32 = 3 * COSTLY;

#[derive(Default)]
pub(super) struct Checks {
    debts: HashMap<usize, u32>,
}

impl Checks {
    /// `generation` is the dataset's own, so that the unique variants of a constraint share its debt.
    pub(super) fn sample(
        &mut self,
        generation: &Generation,
        validator: &Validator,
        reply: Reply,
        Hurried(hurried): Hurried,
    ) -> Sample {
        let Some(constraint) = generation.constraint() else { return validator.sample_blocking(reply) };
        let debt = self.debts.entry(address(constraint)).or_default();
        if hurried || *debt >= MOST_DEBT {
            return validator.excused("there was no time to check it").sample_blocking(reply);
        }
        let sample = validator.sample_blocking(reply);
        if sample.too_costly {
            *debt += COSTLY;
        } else if sample.is_ok() && sample.arm == Arm::Constrained {
            *debt = debt.saturating_sub(1);
        }
        if *debt >= MOST_DEBT {
            tracing::warn!(
                "validating a {} constraint is too slow, so its further answers are not validated",
                constraint.kind()
            );
        }
        sample
    }
}
