//! The one place that sends and times a request. It also recognises a server, and reads its load.

mod adapt;
mod backlog;
mod connections;
mod curl;
mod endpoint;
mod exchange;
mod identify;
mod learned;
mod ledger;
mod link;
mod load;
mod oauth2;
mod profiler;
mod recent;
pub mod secrets;
mod transcriber;
mod validator;
mod websocket;

pub use adapt::{Adapter, MAX_TRIES};
pub use endpoint::{Endpoint, Prepared};
pub use exchange::{Follower, Reply};
pub use identify::{Identity, NotIdentified};
pub use learned::Learned;
pub use link::{KeysSeen, Link};
pub use load::{Counted, LoadReading, both_ends};
pub use transcriber::Listener;
pub use validator::Validator;
