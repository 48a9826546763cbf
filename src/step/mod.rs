//! Separates the time of an undisturbed step from the stalls that other requests cause, and finds the places in an
//! answer that cost the most. It does no I/O and reads no clock. docs/method.md explains the method.

mod arm;
mod burst;
mod deconvolution;
mod estimator;
mod fields;
mod history;
mod keywords;
mod layout;
mod level;
mod pauses;
mod profile;
mod reply;
mod run;
#[cfg(test)]
mod tests;
mod tuning;
mod undisturbed;

pub use self::burst::{batch, is_like, over_lone_step, together};
pub use self::estimator::{Replies, Steps, digest, in_hindsight};
pub use self::fields::NormalProfile;
pub use self::layout::{Segment, parts, show as show_path};
pub use self::profile::Profile;
pub use self::reply::Reply;
pub use self::run::Run;
pub use self::tuning::MAX_REPLIES_A_TURN;
