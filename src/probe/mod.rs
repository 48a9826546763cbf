//! A paired round, the test of enforcement, and a constraint's other costs.

mod costs;
mod enforcement;
mod lag;
mod offer;
mod rehearsed;
mod round;
mod spend;
mod steps;
mod summary;
mod turns;

pub use enforcement::Verdicts;
pub use lag::watch_lag;
pub use offer::default_workloads;
pub use rehearsed::RehearsedRounds;
pub use round::{Measured, Rounds};
pub use summary::{is_timed, pace};
