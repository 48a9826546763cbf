//! Keeps every series' baselines, and turns their alarms into events and findings. It does no I/O and reads no clock, so
//! `backtest` and the daemon agree.
//!
//! A target has replicas, a replica has a `SeriesDetector` for each series, and that has a `ChangeDetector` for each signal.
//! docs/detection.md explains the method.

mod acceptance;
mod burst_history;
mod bursts;
mod circumstances;
mod conditions;
mod context;
mod detector;
mod diagnosis;
mod events;
mod failing;
mod imported;
mod inheritance;
mod keyword_history;
mod load;
mod migration;
mod model_change;
mod new_model;
mod observe;
mod overload;
mod peers;
mod pool;
mod replica;
mod revisions;
mod saved;
mod series;
mod server_history;
mod sharing;
mod stalls;
mod target;
#[cfg(test)]
mod tests;
mod user_history;
mod wording;

pub use self::bursts::BurstNeed;
pub use self::detector::Detector;
pub use self::events::Ending;
pub use self::imported::Imported;
pub use self::revisions::GateQuestion;
pub use self::saved::RestoreError;
pub use self::series::{Key, TurnedOff, key};
