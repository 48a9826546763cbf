//! One file a protocol: a request out, events in. Nothing here sends or reads the clock.

pub mod event;
pub mod openai_reply;
pub mod openai_request;
pub mod request;
pub mod speech;

pub use event::{Decoder, Event, Malformed, Usage, error_words};
pub use request::{Call, Request, Unsupported};
