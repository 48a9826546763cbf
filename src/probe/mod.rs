//! A paired round, its bursts, the test of enforcement, and a constraint's other costs.

mod batches;
mod burst;
mod costs;
mod default_workloads;
mod enforcement;
mod get_ready;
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
mod temptation;
mod thinking;

pub use burst::{Caller, Look, Room, time_in_flight};
pub use costs::COLD_BURST;
pub use default_workloads::{default_workloads, gate_workloads};
pub use enforcement::{Form, Verdicts};
pub use lag::watch_lag;
pub use measured::Measured;
pub use round::Rounds;
pub use simulated::SimulatedRounds;
pub use summary::{is_timed, pace};
pub use temptation::Enforced;
