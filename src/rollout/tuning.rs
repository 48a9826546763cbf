//! The comparison's constants. Errors and noise are shares of the figure.

/// A round has this much noise besides the error that it gives for itself.
pub const ROUND_NOISE: f64 = 0.02;
/// That assumption counts as so many rounds against the noise that was seen.
pub const ASSUMED_ROUNDS: f64 = 4.0;
/// A revision's speed drifts by this much, however many rounds there are.
pub const DRIFT: f64 = 0.004;
/// The same over days, if the server does not give its load.
pub const BLIND_DRIFT: f64 = 0.08;
/// Older rounds fade once there are this many.
pub const MEMORY_ROUNDS: f64 = 2000.0;
/// With fewer rounds, one wild round would not show as noise.
pub const FEWEST_ROUNDS: f64 = 3.0;
/// A constraint is lost once so many rounds in a row have found it not enforced.
pub const UNENFORCED_ROUNDS: u32 = 2;
/// One burst may have met a long stall, so it takes so many to show a loss.
pub const MIN_BURSTS: f64 = 2.0;
/// A burst's own error rests on about so many independent stretches of steps.
pub const BURST_DEGREES_OF_FREEDOM: f64 = 30.0;

/// The KV cache is counted in units of this share.
pub const KV_UNIT: f64 = 0.05;
/// Where the load is unknown, stalls that take half of the time stand for so many running requests.
pub const REQUESTS_PER_STALL_ODDS: f64 = 40.0;
/// How a step is assumed to grow with the running requests and the KV cache: an elasticity, and its standard error.
pub const STEP_BY_LOAD: [(f64, f64); 2] = [(0.1, 0.4), (0.08, 0.3)];
/// Load is only glimpsed, and its effect is no straight line. So a correction for load is off by this share.
pub const CORRECTION_ERROR: f64 = 0.25;
/// That error is halved in variance once the load has varied by this share of itself.
pub const WIDE_LOAD: f64 = 0.5;
/// How far overhead may follow the control's step, at least: a large batch can hide a mask's cost.
pub const LEAST_OVERHEAD_SLOPE: f64 = 0.08;
/// A change that is so many standard errors past its margin holds up a pass.
pub const SUSPICIOUS_ERRORS: f64 = 2.0;
/// By their stalls, one server is clearly busier than another if it has this many times the requests, plus one.
pub const UNLIKE_LOAD: f64 = 2.0;
