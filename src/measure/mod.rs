//! The one place that sends and times generation requests.

mod costs;
mod curl;
mod endpoint;
mod enforcement;
mod exchange;
mod fault;
mod identify;
mod judge;
mod lag;
mod link;
mod load;
mod offer;
mod pattern;
mod profiler;
mod round;
mod senders;
mod speech_reader;
mod spend;
mod summary;
mod text_reader;
mod timeline;

pub use endpoint::{Endpoint, Prepared};
pub use enforcement::{Enforcement, Verdicts};
pub use exchange::Reply;
pub use fault::Fault;
pub use identify::{Identity, NotIdentified};
pub use judge::Judge;
pub use lag::watch_lag;
pub use link::Link;
pub use load::LoadReading;
pub use offer::default_workloads;
pub use pattern::{Answered, Due, Pattern, arrivals};
pub use round::{Measured, Rounds};
pub use senders::Senders;
pub use summary::{is_timed, pace};
