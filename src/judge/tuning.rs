//! The constants of the model and its tests. Sizes are differences of natural logarithms, so 0.05 is about 5%.

pub const DAY_SECONDS: f64 = 86_400.0;

pub struct Tuning {
    // The model
    /// ν of the noise's Student's t.
    pub degrees_of_freedom: f64,
    /// ε, the standard deviation that no number of rounds removes. It is the least noise too.
    pub misfit: f64,
    /// κ, the standard deviation of a correction for load, as a share of it. The second is for a rise in what is
    /// no straight line: queues and masks bend upward, and stalls understate the batch.
    pub correction_error: [f64; 2],
    /// The prior's weight in the noise variance, in rounds.
    pub prior_rounds: f64,
    /// The weight of a new value in an exponential moving average: the one that estimates u, and any other.
    pub drift_smoothing: f64,
    pub smoothing: f64,
    /// Variances and usual values are means over this many rounds.
    pub memory_rounds: f64,
    /// The standard deviation of m, by which like machines differ.
    pub machine: f64,
    /// The standard deviation of the logarithm of a load that is not measured.
    pub unknown_load: f64,
    /// The cycle in which all usual drift is met: with the load known, and without.
    pub cycle_days: [f64; 2],
    /// The prior on a speed's drift, for each unit of noise beyond the usual.
    pub drift_per_noise: f64,
    /// The largest standard deviation of a speed's drift with the load known, so that half the speed is never normal.
    pub max_drift: f64,

    // Learning
    /// Rounds are learned this late, and no fewer make a baseline.
    pub delay_rounds: usize,
    /// That many are enough once the replica's workloads have this many between them.
    pub pooled_rounds: f64,
    /// A level is the median of this many rounds.
    pub level_rounds: usize,
    /// After this many rounds with no reading, a value is unknown.
    pub stale_rounds: u32,

    // The test of change
    /// Standard deviations of drift and fitting error that are normal, at low, normal and high sensitivity.
    pub normal_deviations: [f64; 3],
    /// The CUSUM's reference value k, in standard deviations of noise.
    pub reference: f64,
    /// A round's log-likelihood ratio is clipped to this. The threshold h is this times the signal's fewest rounds.
    pub max_evidence: f64,
    /// From this share of h on, a change is likely. The replica's other workloads may add as much.
    pub likely: f64,
    /// From this share of h on, the next round is brought forward, for at most so many rounds.
    pub suspicious: f64,
    pub max_suspicious_rounds: u32,
    /// A burst of traffic reaches every unpaired signal. Rounds that were brought forward must span this.
    pub burst_seconds: f64,
    /// An improvement must last so many rounds, and seconds: with the load known, and without.
    pub lasting_rounds: f64,
    pub lasting_seconds: [f64; 2],

    // Bad answers
    /// The answers of a first baseline, and those of the present share.
    pub learning_answers: f64,
    pub recent_answers: f64,
    /// Both parameters of the Beta prior on their share.
    pub prior_answers: f64,
    /// Even a flawless series is allowed this share.
    pub min_bad_share: f64,
    /// The alternative hypotheses: the shares of the good answers that have turned bad.
    pub bad_share_rises: [f64; 2],
    /// Their thresholds h. The second starts afresh more often, so it needs more for as few false alarms.
    pub bad_share_thresholds: [f64; 2],
}

pub const TUNING: Tuning = Tuning {
    degrees_of_freedom: 4.0,
    misfit: 0.003,
    correction_error: [0.1, 0.6],
    prior_rounds: 4.0,
    drift_smoothing: 0.1,
    smoothing: 0.25,
    memory_rounds: 3000.0,
    machine: 0.03,
    unknown_load: 0.6,
    cycle_days: [1.0, 7.0],
    drift_per_noise: 3.0,
    max_drift: 0.1,

    delay_rounds: 12,
    pooled_rounds: 45.0,
    level_rounds: 5,
    stale_rounds: 3,

    normal_deviations: [5.0, 4.0, 2.8],
    reference: 1.0,
    max_evidence: 4.4,
    likely: 0.5,
    suspicious: 0.125,
    max_suspicious_rounds: 40,
    burst_seconds: 120.0,
    lasting_rounds: 180.0,
    lasting_seconds: [3600.0, 4.0 * DAY_SECONDS],

    learning_answers: 20.0,
    recent_answers: 50.0,
    prior_answers: 2.0,
    min_bad_share: 0.005,
    bad_share_rises: [0.18, 0.9],
    bad_share_thresholds: [13.5, 15.0],
};

impl Tuning {
    /// The most that like machines differ by.
    pub fn max_machine_shift(&self) -> f64 {
        2.0 * self.machine
    }
}
