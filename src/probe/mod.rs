//! A paired round, its bursts, the test of enforcement, and a constraint's other costs.

mod bait;
mod batches;
mod burst;
mod costs;
mod coverage;
mod default_workloads;
mod enforcement;
mod get_ready;
mod hearing;
mod keywords;
mod lag;
mod long_prompt;
mod measured;
mod notes;
mod own_verdicts;
mod pairing;
mod round;
mod setup;
mod simulated;
mod spend;
mod steps;
mod summary;
mod thinking;

pub use burst::{Caller, Look, Room, time_in_flight};
pub use costs::COLD_BURST;
pub use default_workloads::{default_workloads, gate_workloads};
pub use enforcement::{Epoch, Form, Verdicts};
pub use keywords::{KeywordPace, KeywordSchedule, SchemaTest, Tester};
pub use lag::watch_lag;
pub use measured::Measured;
pub use round::Rounds;
pub use simulated::SimulatedRounds;
pub use summary::{is_timed, pace};
