//! Load tests, and the decisions that are made from them.

mod capacity;
mod checks;
mod compare;
mod console;
mod dataset;
mod destination;
mod live;
mod load;
mod loadgen;
mod measured;
mod merge;
mod paired;
mod reader;
mod requests;
mod run;
mod scan;
mod senders;
mod session;
mod sweep;
mod tally;
mod writer;

pub use capacity::{Capacity, Fleet, Part};
pub use compare::{Comparison, Verdict};
pub use dataset::{Dataset, Shaping};
pub use destination::Destination;
pub use live::LiveMetrics;
pub use load::Load;
use loadgen::{Answered, Due, Hurried, Pattern, arrivals};
pub use measured::Measured;
pub use merge::{Merged, merge};
pub use reader::ResultFile;
pub use requests::Requests;
pub use run::{Run, Settings};
use senders::Senders;
pub use session::{Finished, Server, Session, Stop, Watcher};
pub use sweep::{Basis, Cell, Goal, Loss, Search, Streams, Sweep, unlike_sizes};
pub use tally::{Limits, Tally, Timing};
pub use writer::ResultWriter;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line or a file is at fault.
    #[error("{0}")]
    Usage(String),
    /// The server is.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Says which of several things it is about.
    pub fn of(self, subject: &str) -> Self {
        match self {
            Self::Usage(cause) => Self::Usage(format!("{subject}: {cause}")),
            Self::Failed(cause) => Self::Failed(format!("{subject}: {cause}")),
        }
    }
}

impl From<String> for Error {
    fn from(cause: String) -> Self {
        Self::Usage(cause)
    }
}
