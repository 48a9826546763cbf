//! The estimator's constants.

/// Replies that are kept of each arm. They rule out chance while up to 42% of the gaps hold a stall.
pub const HISTORY_REPLIES: usize = 8;
/// Replies of a turn that are looked at. More only cost time.
pub const MAX_REPLIES_A_TURN: usize = 8;
/// Stalls only add time, so this quantile of any times stands for the undisturbed ones. If a smaller share of an arm's
/// steps is undisturbed, it has no step time.
pub const LEVEL_QUANTILE: f64 = 0.25;
/// The same among places' usual times. These hold no stalls, so it can be lower, and holds where few places are cheap.
pub const CHEAP_PLACE_QUANTILE: f64 = 0.1;
/// With fewer replies at a place, there is no majority to say which of them was disturbed.
pub const MIN_PLACE_REPLIES: usize = 3;
/// A shorter delay, in seconds, is a timer's or the network's.
pub const MIN_STALL_SECONDS: f64 = 0.0015;
/// The batch itself moves a step by up to this share within a round.
pub const MIN_STALL_SHARE: f64 = 0.2;
/// A difference of this many standard deviations is not chance: a step's from its level, or a place's from the others.
pub const DEVIATIONS: f64 = 4.0;
/// The cost of a place differs by up to this share from one reply to the next.
pub const COST_SCATTER: f64 = 0.5;
/// In steps. Masks seldom cost more and prefills seldom less, so a larger delay counts as a cost only once confirmed.
pub const LARGE_COST: f64 = 2.0;
/// The most that may be left to chance when a place is taken to be slow. One large mistake moves a round by 10%.
pub const COINCIDENCE: f64 = 1e-3;
pub const LARGE_COINCIDENCE: f64 = 1e-5;
/// A reply was stalled if it lost over this share of its time.
pub const STALLED_REPLY: f64 = 0.02;
/// Every step is taken to hold a prefill if the cheapest are this many times those of earlier replies, the reply took
/// no more than the second factor over them, and its first token waited for the third number of them.
pub const SATURATED_STEPS: f64 = 2.5;
pub const SATURATED_SLACK: f64 = 1.15;
pub const QUEUED_STEPS: f64 = 3.0;
/// A round is lopsided if the odds of the constrained arm's stalls are this many times the control's.
pub const LOPSIDED_FACTOR: f64 = 4.0;
/// Its pauses are its own after so many such rounds in a row.
pub const LOPSIDED_IN_A_ROW: usize = 3;
/// How much of each sign of instability counts toward a step's variance: the level's change within a reply, and
/// the difference between an arm's turns. With this, errors match the scatter of rounds.
pub const INSTABILITY_SHARE: f64 = 0.4;

/// A place is named only if it holds this share of the extra time beyond its even part.
pub const MIN_NAMED_SHARE: f64 = 0.08;
/// The time is not even if single chunks that stand out hold this share of it beyond their even part.
pub const PEAKS_SHARE: f64 = 0.3;
/// The most places that are named.
pub const MAX_NAMED: usize = 3;
/// A field of this many chunks is narrowed to the stretch that holds its cost.
pub const LONG_FIELD_GAPS: usize = 16;
/// Only so many chunks of an answer are profiled, which bounds the saved state.
pub const MAX_PLACES: usize = 512;
/// Rounds over which the normal cost of a place is averaged.
pub const NORMAL_ROUNDS: f32 = 32.0;

/// A step counts as the burst's if it had this share of its requests, and a burst needs so many such steps.
pub const FULL_BATCH_SHARE: f64 = 0.9;
pub const MIN_BURST_STEPS: usize = 8;
/// Any more are ignored, which bounds the work that a server or a recording can cause.
pub const MAX_BURST_STEPS: usize = 2048;
/// In a burst, a run of slow steps that is no longer than this is a stall.
pub const MAX_STALL_STEPS: usize = 4;
/// If stalls take more of a stream's time, masks must show even at this quantile of a burst's steps.
pub const MAX_STALLS_BESIDE_FIELDS: f64 = 0.4;
pub const QUICKEST_STEPS: f64 = 0.1;
/// Masks show once they make a burst's step longer by this share. Nearer the knee, only some places would.
pub const VISIBLE_MASKS: f64 = 0.1;
/// The least error of the ratio of two bursts' steps, as a share.
pub const BURST_ERROR: f64 = 0.005;
/// A field's masks are costly if they take this many times those of the answer's cheaper places.
pub const COSTLY_MASKS: f64 = 2.5;
/// Masks are taken to add to the step only if a lone request shows it by so many standard errors. Most engines overlap.
pub const ADDITIVE_ERRORS: f64 = 5.0;
