//! How a gauge of a series is made one for all of a target's replicas.

use crate::stats::mean;

/// These show which replica is slow or unmeasured, so each replica keeps its own.
const OF_EACH_REPLICA: &str = "regression regression_since_timestamp_seconds signal_change_ratio step_seconds \
    decode_tokens_per_second overhead_ratio batch_overhead_ratio mask_seconds mask_headroom_requests no_batch no_overhead \
    last_round_timestamp_seconds round_interval_seconds overhead_ceiling_ratio";
/// Bounds, flags and the worst of something.
const HIGHEST: &str = "longest_stall_seconds longest_silence_seconds audio_longest_gap_seconds prober_lag_seconds \
    mask_at_most_seconds batch_size last_burst_timestamp_seconds unenforced_keywords workload_unsupported";

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    None,
    Mean,
    Max,
    Min,
}

impl Fold {
    /// Gives the fold of each of a family's rows, from the row's signal.
    pub fn of(family: &str) -> impl Fn(Option<&str>) -> Self {
        let is_in = |names: &str| names.split(' ').any(|name| name == family);
        let usual = match family {
            "signal_learning" => Self::Min,
            _ if is_in(OF_EACH_REPLICA) => Self::None,
            _ if is_in(HIGHEST) => Self::Max,
            _ => Self::Mean,
        };
        move |signal| match (family, signal) {
            // Alerts hold the worst replica's against a ceiling.
            ("signal_level", Some("overhead" | "rtf")) => Self::None,
            _ => usual,
        }
    }

    pub fn apply(self, values: Vec<f64>) -> Option<f64> {
        match self {
            Self::None | Self::Mean => mean(values),
            Self::Max => values.into_iter().reduce(f64::max),
            Self::Min => values.into_iter().reduce(f64::min),
        }
    }
}
