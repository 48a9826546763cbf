//! One file a protocol: a request out, events in. Nothing here sends or reads the clock.

mod conversation;
pub mod event;
pub mod messages;
pub mod openai_reply;
pub mod openai_request;
pub mod request;
pub mod responses;
pub mod speech;
pub mod speech_socket;

pub use event::{Decoder, Event, Malformed, Part, Usage, error_words};
pub use request::{Call, Request, Unsupported};

use crate::model::Api;

/// Whether an SSE event of this name is part of an API's reply. Any other is skipped, whatever it holds.
pub fn has_event(api: Api, name: &[u8]) -> bool {
    let own: &[&str] = match api {
        Api::Chat | Api::Completions => &[],
        Api::Responses => &responses::EVENTS,
        Api::Messages => &messages::EVENTS,
    };
    matches!(name, b"" | b"message") || own.iter().any(|own| own.as_bytes() == name)
}
