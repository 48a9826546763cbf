//! What a constraint costs at a batch, as a burst of requests shows it.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Constraint, FieldCosts, Round, Sample, Seconds, spelled_enum};

/// The largest burst of the daemon, and of `probe` and `gate`.
pub const DAEMON_BURST: u32 = 32;
pub const COMMAND_BURST: u32 = 64;
/// So many of a burst's requests are plain ones, whose text is checked.
pub const PLAIN_REQUESTS: u32 = 2;
/// A smaller overhead is within what the batch's own changes give.
const FREE_OVERHEAD: f64 = 0.03;

/// Where a probe sends bursts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bursts {
    Never,
    /// Those of another workload show the same masks.
    Needless,
    WhereSafe,
    /// On any self-hosted server, even if its load is unknown.
    Requested,
}

/// Requests that were sent to run together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Burst {
    /// The workload's requests, all of one arm.
    pub own: Vec<Sample>,
    pub plain: Vec<Sample>,
}

impl Burst {
    pub fn samples(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.own.iter().chain(&self.plain)
    }

    pub fn size(&self) -> u32 {
        self.samples().count() as u32
    }
}

/// The replies from which a round's step times are estimated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timings {
    pub constraint: Option<Constraint>,
    /// Tells apart the constraints of a traffic file, whose places do not compare. Otherwise zero.
    pub constraint_digest: u64,
    /// The measured replies that can be timed, by their turns.
    pub turns: Vec<Vec<Sample>>,
    /// All that were sent, in their order. The figures come from the last of each arm.
    pub bursts: Vec<Burst>,
}

/// A burst of constrained requests against a burst of free ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    /// The requests of each burst, [`PLAIN_REQUESTS`] included.
    pub size: u32,
    /// 1 − constrained / control speed.
    pub overhead_ratio: f64,
    /// The standard error of the ratio of those speeds, as a share of it.
    pub error_ratio: Option<f64>,
    #[serde(rename = "control_step_seconds")]
    pub control_step: Option<Seconds>,
    /// The mean over the answer. `None` while the forward pass hides the masks.
    #[serde(rename = "mask_seconds")]
    pub mask: Option<Seconds>,
    /// A bound that holds whether they are hidden or not.
    #[serde(rename = "mask_at_most_seconds")]
    pub mask_at_most: Option<Seconds>,
    /// The constrained requests whose masks fit under a forward pass. `None` too if masks add to every step.
    #[serde(rename = "headroom_requests")]
    pub headroom: Option<u32>,
}

impl Batch {
    pub fn constrained_requests(&self) -> u32 {
        self.size.saturating_sub(PLAIN_REQUESTS)
    }

    pub fn is_free(&self) -> bool {
        self.overhead_ratio < FREE_OVERHEAD
    }

    /// No mask showed, and the burst cost nothing.
    pub fn hides_masks(&self) -> bool {
        self.mask.is_none() && self.is_free()
    }

    /// The constrained step over the free one, at `size` or more. A burst whose masks show is kept small, and each
    /// further request would add one mask. Masks cannot shorten a step, so a ratio under 1 is the free burst's noise.
    pub fn slowdown_at(&self, size: u32) -> f64 {
        let per_request = self.mask.zip(self.control_step).map_or(0.0, |(mask, step)| mask.0 / step.0);
        (1.0 - self.overhead_ratio).recip().max(1.0) + f64::from(size.saturating_sub(self.size)) * per_request
    }

    /// The words of [`fmt::Display`], and beside a headroom the most requests that the server was seen to run.
    pub fn against(&self, most_running: Option<f64>) -> String {
        match most_running.filter(|&most| most >= 1.0 && self.headroom.is_some()) {
            Some(most) => format!("{self}; this replica has run {most:.0} at once"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, constrained) = (self.size, self.constrained_requests());
        match (self.mask, self.headroom) {
            (Some(mask), Some(headroom)) => {
                write!(f, "masks take {mask} each, and outlast the forward pass above {headroom} constrained requests")
            }
            (Some(mask), None) => write!(f, "each constrained request adds {mask} to every step"),
            (None, _) if self.is_free() => {
                write!(f, "free up to at least {size} concurrent requests, {constrained} of them constrained")
            }
            (None, _) => write!(
                f,
                "the overhead is {:.0}% at {size} concurrent requests, and how much of it is masks is not known",
                100.0 * self.overhead_ratio
            ),
        }
    }
}

/// The latest burst of a series that gave figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastBurst {
    pub time: DateTime<Utc>,
    #[serde(flatten)]
    pub batch: Batch,
    /// Where the masks' time goes, if they showed.
    pub fields: Option<FieldCosts>,
}

spelled_enum! {
    /// Why there is no figure at a batch.
    pub enum NoBatch {
        NoConstraint = "no_constraint",
        FixedConcurrency = "fixed_concurrency",
        MayBePaid = "may_be_paid",
        NoOverlap = "no_overlap",
        LoadUnknown = "load_unknown",
        NoOverhead = "no_overhead",
        ServerBusy = "server_busy",
        NoSlots = "no_slots",
        Budget = "budget",
        Failed = "failed",
        Violated = "violated",
        TooFewSteps = "too_few_steps",
        ProberStarved = "prober_starved",
    }
}

impl NoBatch {
    /// Why a series has no fresh figure after this round. `earlier` is the same before it.
    pub fn after(earlier: Option<Self>, round: &Round) -> Option<Self> {
        let had_burst = round.batch.is_some() || round.batch_bad_answers.is_some();
        round.no_batch.or(earlier.filter(|why| !had_burst && !why.is_standing()))
    }

    /// Whether a gate may pass without a burst.
    pub fn is_exempt(self) -> bool {
        matches!(self, Self::NoConstraint | Self::FixedConcurrency | Self::MayBePaid | Self::NoOverlap)
    }

    /// Whether it is found at every round, and not only when a burst is due.
    pub fn is_standing(self) -> bool {
        self.is_exempt() || self == Self::LoadUnknown
    }

    /// Whether lone requests may have missed a cost.
    pub fn may_hide_cost(self) -> bool {
        !matches!(self, Self::NoConstraint | Self::NoOverlap)
    }

    /// The cause, and how to get the figure.
    pub fn advice(self) -> &'static str {
        match self {
            Self::NoConstraint => "the workload has no constraint that can be sent again and again",
            Self::FixedConcurrency => "concurrency is a number; set it to auto to send bursts",
            Self::MayBePaid => {
                "this may be a paid service, which gets no bursts; if it is your own, give --self-hosted or set \
                 self_hosted = true"
            }
            Self::NoOverlap => "this engine adds each mask to the step, so a lone request shows the cost",
            Self::LoadUnknown => {
                "the server's load is unknown, as behind a gateway; probe the engine itself, or set concurrency to \
                 burst to send bursts anyway"
            }
            Self::NoOverhead => "lone requests gave no overhead, so no burst was sent",
            Self::ServerBusy => "requests were waiting or the KV cache was nearly full, so no burst was sent",
            Self::NoSlots => {
                "the server runs too few more requests at once; try when it is less busy, or set concurrency to 1"
            }
            Self::Budget => "a budget, or the limit of open files, leaves no room for a burst",
            Self::Failed => "requests of the burst failed",
            Self::Violated => "answers of the burst broke their constraint",
            Self::TooFewSteps => {
                "the burst's requests ran together for too few undisturbed steps; try again, or use a longer answer"
            }
            Self::ProberStarved => "the prober itself was short of CPU during the burst; give it more",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_burst_is_scaled_up_only_by_masks_that_showed() {
        let hidden = Batch { size: 16, control_step: Some(Seconds(0.02)), ..Batch::default() };
        let shown = Batch { overhead_ratio: 0.5, mask: Some(Seconds(0.003)), headroom: Some(6), ..hidden };
        assert_eq!([hidden.slowdown_at(32), shown.slowdown_at(8), shown.slowdown_at(36)], [1.0, 2.0, 5.0]);
        assert_eq!(hidden.against(Some(58.0)), "free up to at least 16 concurrent requests, 14 of them constrained");
        assert!(shown.against(Some(58.0)).ends_with("above 6 constrained requests; this replica has run 58 at once"));
    }
}
