//! Answers "is this worse than before?" for the daemon, the gate, the sidecar rules and the report. It does no I/O and
//! reads no clock. `fit.rs` opens with the model, and `tuning.rs` has its constants.

mod bad_answers;
mod baseline;
mod change;
mod contrast;
mod cusum;
mod fit;
mod line;
mod moments;
mod tuning;

pub use self::bad_answers::BadAnswers;
pub use self::baseline::Siblings;
pub use self::change::{ChangeDetector, Circumstances, Improvement};
pub use self::contrast::Contrast;
pub use self::fit::{Fit, Observation, Past, Prediction};
pub use self::moments::Mean;
pub use self::tuning::{DAY_SECONDS, TUNING};
