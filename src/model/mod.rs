//! The words that every other folder shares. Nothing here does I/O.

mod access;
mod address;
mod answerer;
mod attendance;
mod batch;
mod cause;
mod constraint;
mod duration;
mod event;
mod fault;
mod fields;
mod figure;
mod finding;
mod generation;
mod json;
mod keyword;
mod names;
mod probe;
mod regex;
mod replica;
mod retention;
mod revision;
mod round;
mod sample;
mod secret;
mod server;
mod shard;
mod spending;
mod status;
mod steady_clock;
mod stored;
mod subschemas;
mod syntax;
mod target;
mod tools;
mod units;
mod users;

pub use self::attendance::Attendance;
pub use access::*;
pub use address::*;
pub use answerer::*;
pub use batch::*;
pub use cause::*;
pub use constraint::*;
pub use duration::*;
pub use event::*;
pub use fault::*;
pub use fields::*;
pub use figure::*;
pub use finding::*;
pub use generation::*;
pub use json::*;
pub use keyword::*;
pub use names::*;
pub use probe::*;
pub use regex::*;
pub use replica::*;
pub use retention::*;
pub use revision::*;
pub use round::*;
pub use sample::*;
pub use secret::*;
pub use server::*;
pub use shard::*;
pub use spending::*;
pub use status::*;
pub use steady_clock::*;
pub use stored::*;
pub use subschemas::*;
pub use syntax::*;
pub use target::*;
pub use tools::*;
pub use units::*;
pub use users::*;

/// Declares an enum whose variants each have one spelling in flags, files, labels and JSON.
macro_rules! spelled_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|v| v.as_str().eq_ignore_ascii_case(text.trim()));
                found.copied().ok_or_else(|| format!("{text:?} is not one of: {}", [$($text),+].join(", ")))
            }
        }
    };
}
pub(crate) use spelled_enum;
