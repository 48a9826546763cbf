//! The detector's constants. A *shift* is a difference of natural logarithms, so 0.05 is about 5%.

use crate::signal::Shape;
pub use crate::signal::{LEARNING_ROUNDS, MACHINE_SHIFT};

pub const DAY_SECONDS: f64 = 86_400.0;

// Learning

/// So many rounds give a baseline, once the replica's workloads have [`POOLED_ROUNDS`] between them to show the noise.
pub const FEWEST_LEARNING_ROUNDS: usize = 12;
pub const POOLED_ROUNDS: f64 = 45.0;
/// So many of the first rounds may lack the load without delaying the baseline by load.
pub const ROUNDS_WITHOUT_LOAD: usize = 5;
/// Rounds are learned this late, so that the start of a change is never learned.
pub const DELAY_ROUNDS: usize = 12;
/// The first rounds are cut to this many standard deviations, and later ones to the second.
pub const FIRST_CLIP: f64 = 3.5;
pub const LATER_CLIP: f64 = 3.0;
/// A round whose own error is over this many times the usual one, and the noise, is not learned. It counts toward an
/// alarm only if it is off by as many errors.
pub const UNSURE_NOISES: f64 = 3.0;
/// A round at a new load is not learned if it is this many standard errors slow: slow decoding piles up requests.
pub const ODDLY_SLOW_ERRORS: f64 = 1.5;
/// Days until a well-filled bin stops learning: one daily cycle, or a weekly one if the load is not measured.
pub const SETTLING_DAYS: f64 = 1.0;
pub const BLIND_SETTLING_DAYS: f64 = 7.0;
/// Noise and drift are remembered for this many rounds, or days if that is more.
pub const MEMORY_ROUNDS: f64 = 8000.0;
pub const MEMORY_DAYS: f64 = 4.0;

// Noise and drift

/// A shift. Even a server on a perfect clock is taken to have this much noise.
pub const LEAST_NOISE: f64 = 0.004;
/// The weight of a round in the running level, and in the quicker one that tells drift from noise.
pub const SMOOTHING: f64 = 0.125;
pub const QUICK_SMOOTHING: f64 = 0.3;
/// Few rounds understate the noise. Its variance is doubled at this many rounds, and less so later.
pub const NOISE_DOUBLED_ROUNDS: f64 = 25.0;
/// They have also met only part of one swing of the drift. Its variance starts this many times larger, and the
/// excess halves at the second number of rounds.
pub const YOUNG_DRIFT_EXCESS: f64 = 1.5;
pub const YOUNG_DRIFT_ROUNDS: f64 = 100.0;
/// Peaks of traffic and slow spells reach further than a bell curve's would. So within this range of shifts, drift
/// counts this much extra; and with no measure of the load, all drift is scaled by the last factor.
pub const LOPSIDED_DRIFT: std::ops::Range<f64> = 0.03..0.065;
pub const LOPSIDED_EXTRA: f64 = 0.8;
pub const BLIND_DRIFT_FACTOR: f64 = 1.3;
/// Without the load, a young baseline allows for unseen drift until this age in days: it has met no weekend yet.
pub const BLIND_YOUTH_DAYS: std::ops::Range<f64> = 1.5..2.75;
/// A server that is noisier than its traffic explains shares its machine, and will have slow spells of this many
/// times the excess, up to a shift that leaves half the speed plain to see.
pub const SPELLS_PER_NOISE: f64 = 3.0;
pub const MOST_UNSEEN_DRIFT: f64 = 0.09;
/// A step that jumps by this shift at so small a logarithm of load is a CPU's, which other programs slow as well.
pub const CPU_JUMP: f64 = 0.35;
pub const CPU_JUMP_LOAD: f64 = 1.1;
/// A count of n requests is off by about this part of its square root.
pub const MISCOUNT: f64 = 0.23;

// The curve over load

/// In the logarithm of load: each bin holds loads about 1.4 times those of the last.
pub const BIN_WIDTH: f64 = 0.35;
/// A bin with this many rounds can stop learning.
pub const FULL_BIN_ROUNDS: f64 = 400.0;
/// About how many rounds share one swing of the drift, so that they do not average it out.
pub const SWING_ROUNDS: f64 = 30.0;
/// After a move to a new level a bin counts as this many rounds, so that new ones soon correct it.
pub const MOVED_BIN_ROUNDS: f64 = 5.0;
/// The KV cache is counted in units of this share, which is about what one unit of running requests is worth.
pub const KV_UNIT: f64 = 0.05;
/// The control's shift is stretched by this, so that a bin of overhead spans about 3.5% of the control's speed.
pub const CONTROL_STRETCH: f64 = 10.0;
/// The error of the control's step time, as a share of the overhead's noise: it is one arm of two, and a median of
/// several rounds. A mean speed gains less from the median, since stalls come in bursts.
pub const CONTROL_STEP_ERROR: f64 = 0.5;
/// How overhead follows the control's shift, for each unit of overhead. A mask of fixed cost has a slope of -1, and
/// one that grows with the step has none.
pub const OVERHEAD_BY_CONTROL: Shape = Shape { slope: -0.7, slope_std_error: 0.6, bend: 0.6 };
/// The same where the control is faster than usual: the first other requests may hide much of a mask's cost.
pub const OVERHEAD_BY_FAST_CONTROL: Shape = Shape { slope_std_error: 1.5, bend: 4.0, ..OVERHEAD_BY_CONTROL };
/// Even a smaller overhead is taken to follow the control as this one does.
pub const LEAST_OVERHEAD: f64 = 0.03;

// The test

/// The most that one round can prove, as a log-likelihood ratio: about 1 round in 40 may be an outlier.
pub const EVIDENCE_PER_ROUND: f64 = 3.7;
/// Standard deviations of drift that are normal, at low, normal and high sensitivity.
pub const NORMAL_DRIFTS: [f64; 3] = [5.0, 4.0, 2.8];
/// How far past the normal drift each test puts its boundary, in standard deviations of noise. The
/// first finds small and creeping changes; the last finds large ones sooner, and dates them better.
pub const REACHES: [f64; 3] = [0.5, USUAL_REACH, 1.6];
pub const USUAL_REACH: f64 = 0.85;
/// The onset is dated by the test of the largest reach that has this share of its proof.
pub const DATING_PROOF: f64 = 0.6;
/// A round was an outlier if it was over twice as far off as the next, and this many standard deviations more.
pub const WILD_NOISES: f64 = 4.0;
/// A regression has ended below this share of its size, but never below the second share of what raised it.
pub const RETURN_SHARE: f64 = 0.4;
pub const LEAST_RETURN_SHARE: f64 = 0.45;
/// A baseline's error beyond this share of what raises an alarm counts against a recovery.
pub const FAMILIAR_SHARE: f64 = 0.25;
/// The weight of a round in the size of an ongoing regression.
pub const SIZE_SMOOTHING: f64 = 0.1;
/// The level is the median of this many rounds.
pub const LEVEL_ROUNDS: usize = 5;
/// After this many rounds with no reading, or none but timeouts, the level is unknown.
pub const STALE_ROUNDS: u32 = 3;
/// An improvement must last this many rounds and seconds; with the load unknown, more than a long weekend.
pub const LASTING_ROUNDS: f64 = 180.0;
pub const LASTING_SECONDS: f64 = 3600.0;
pub const BLIND_LASTING_SECONDS: f64 = 4.0 * DAY_SECONDS;
/// A burst of traffic reaches every unpaired figure for a while. Rounds that were brought forward must span this.
pub const BURST_SECONDS: f64 = 240.0;

// Pooling and suspicion

/// The most other workloads of a replica that are consulted, which keeps the cost per round constant.
pub const MOST_SIBLINGS: usize = 8;
/// The most that they may add together, as a share of the evidence that an alarm needs.
pub const MOST_SUPPORT: f64 = 0.5;
/// Evidence worth this many clear rounds brings the next round forward.
pub const SUSPICIOUS_ROUNDS: f64 = 0.5;
/// With this share of a proof in an unpaired figure, the other workloads are probed too, since they must agree.
pub const SHARED_SUSPICION: f64 = 0.6;
/// A suspicion that this many rounds have not settled goes back to the usual pace.
pub const LONGEST_SUSPICION_ROUNDS: u32 = 40;

// Series

/// A replica has a level of its own after this many rounds, or after the second number once the seconds have passed.
pub const OWN_LEVEL_ROUNDS: f64 = 120.0;
pub const FEWEST_OWN_LEVEL_ROUNDS: f64 = 12.0;
pub const OWN_LEVEL_SECONDS: f64 = 20.0 * 3600.0;
/// That level is a mean over about this many of the last rounds, since a young baseline follows it meanwhile.
pub const OWN_LEVEL_MEMORY_ROUNDS: f64 = 30.0;
/// A new model's constraints are slower if they have lost this share of their speed against the control.
pub const LEAST_MODEL_SHIFT: f64 = 0.05;
/// Its figures are reported after this many rounds, or sooner if it is slower.
pub const MODEL_REPORT_ROUNDS: usize = 12;
/// An address that was away for longer than this may have gone to another pod.
pub const SAME_POD_SECONDS: f64 = 3600.0;
/// The baselines of this many earlier set-ups are kept, for so many days. An acceptance can be undone as long.
pub const EARLIER_SETUPS: usize = 3;
pub const KEPT_DAYS: f64 = 30.0;
/// A longer gap between rounds is a pause, or a step of the clock.
pub const LONGEST_GAP_SECONDS: f64 = 6.0 * 3600.0;
/// The weight of a gap in the usual one, and the most usual gaps that it counts as.
pub const PACE_SMOOTHING: f64 = 0.2;
pub const LONGEST_GAP_PACES: f64 = 4.0;
/// With the load known, a control that is faster by less than this shift is so by chance, and excuses nothing.
pub const CHANCE_GAIN: f64 = 0.04;
/// Shifts from the mean over all loads at which a crowded server counts as busy: in speed, and in TTFT.
pub const FELT_SLOWING: f64 = 0.2;
pub const FELT_DELAY: f64 = 0.7;

// Bad answers

/// A series needs this many checked answers before it can alarm.
pub const LEARNING_ANSWERS: f64 = 20.0;
/// The normal share is remembered for this many answers, and the present one for the second number.
pub const BAD_SHARE_MEMORY: f64 = 20_000.0;
pub const RECENT_ANSWERS: f64 = 50.0;
/// So many bad answers, and as many good ones, are assumed beside those seen, so that a lucky start is not normal.
pub const PRIOR_BAD_ANSWERS: f64 = 2.0;
/// Even a flawless series is allowed this share, so that two or three bad answers prove nothing.
pub const LEAST_BAD_SHARE: f64 = 0.005;
/// For each test: the share of the good answers that it supposes to have turned bad, and the log-likelihood ratio
/// that proves it. The second starts afresh more often, so it needs more for as few false alarms.
pub const BAD_SHARE_TESTS: [(f64, f64); 2] = [(0.18, 13.5), (0.9, 15.0)];
/// Those ratios are multiplied by this at low, normal and high sensitivity.
pub const BAD_SHARE_CAUTION: [f64; 3] = [1.5, 1.0, 0.75];
/// An alarm ends by the first test, turned round, against the rise that it measured within these bounds.
pub const RECOVERED_RISE: [f64; 2] = [0.02, 0.5];
/// No single round is a proof, however many answers it has.
pub const MOST_PROOF_A_ROUND: f64 = 0.55;
/// This share of a proof brings the next round forward.
pub const SUSPICIOUS_BAD_PROOF: f64 = 0.35;

// Bursts

/// Up to this share of the server's other requests is taken to be constrained, and so to lengthen a burst's steps.
pub const OTHERS_MASKS: f64 = 0.6;

// Long prompts

/// The cache works while it saves this share of its usual time, or the server says that it held the second share.
pub const WORKING_CACHE_SAVING: f64 = 0.6;
pub const WORKING_CACHE_TOKENS: f64 = 0.8;

// Load and stalls

/// A count is only one sample of the round's load, so this much of the last estimate is kept a minute later.
pub const KEPT_LOAD: f64 = 0.45;
/// A jump of more than this many square roots of the count is not chance, and is followed at once.
pub const LOAD_JUMP_ROOTS: f64 = 2.5;
/// The last known load is used for up to this many rounds that have none.
pub const HELD_ROUNDS: u32 = 2;
pub const MOST_REQUESTS: f64 = 10_000.0;
/// The usual load and stalls are means over this many rounds.
pub const USUAL_ROUNDS: f64 = 3000.0;
/// A server is crowded at this many standard deviations over its usual load, and this shift more.
pub const CROWDED_DEVIATIONS: f64 = 2.0;
pub const CROWDED_SHIFT: f64 = 0.2;
/// With fewer other requests than this on average, a server is idle, and its stalls are its own.
pub const IDLE_REQUESTS: f64 = 0.02;
/// A server that usually loses this share of its decode time to stalls has other users to blame them on.
pub const BUSY_STALLS: f64 = 0.04;
/// Stalls that take this much more of the decode time than usual make a `busy` finding.
pub const FELT_STALLS: f64 = 0.2;
/// Stalls that hid an arm's steps took at least this share of its time.
pub const HIDING_STALLS: f64 = 0.8;
/// The weight of a round in the recent stalls.
pub const STALL_SMOOTHING: f64 = 0.3;
/// The standard errors of a ratio of mean speeds and of two TTFTs, for each unit of shift that stalls add to an
/// arm. A TTFT is a single wait, so one prefill ahead of it moves it far more.
pub const SPEED_ERROR_PER_STALLS: f64 = 0.8;
pub const TTFT_ERROR_PER_STALLS: f64 = 2.0;
/// A new request waits behind the prefills that stall the others, so TTFT grows about as this power of their odds.
pub const TTFT_PER_STALL_ODDS: f64 = 1.0;
/// The batch grows with them too. Where the load is unknown, this power of their odds is allowed for in the step time.
pub const STEP_PER_STALL_ODDS: f64 = 0.5;
