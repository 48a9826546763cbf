//! Names, and the series that they add up to.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Kind;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name!(TargetName);
name!(
    /// The `host:port`, pod, rank or worker of one server behind a target; empty without discovery.
    ReplicaName
);
name!(ProbeName);
name!(WorkloadName);

impl WorkloadName {
    /// A probe with `apis` adds the API to each name, as in `json-flat/responses`.
    pub fn split_api(&self) -> (&str, Option<super::Api>) {
        let split = self.rsplit_once('/').and_then(|(name, api)| Some((name, Some(api.parse().ok()?))));
        split.unwrap_or((self, None))
    }

    pub fn api(&self) -> Option<super::Api> {
        self.split_api().1
    }
}

/// One workload of one probe on one replica: the thing that has a baseline.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series {
    pub target: TargetName,
    pub replica: ReplicaName,
    pub probe: ProbeName,
    pub workload: WorkloadName,
    pub kind: Kind,
}

impl Series {
    pub fn replica_key(&self) -> super::ReplicaKey {
        (self.target.clone(), self.replica.clone())
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.workload, place(&self.target, &self.replica))
    }
}

/// A target as people read it, with its replica if it has one.
pub fn place(target: &str, replica: &str) -> String {
    if replica.is_empty() { target.to_owned() } else { format!("{target} ({replica})") }
}

/// A hash that is the same in every release and on every machine, so it can be stored and shared.
pub fn stable_hash(parts: &[&str]) -> u64 {
    // FNV-1a, then a finaliser, because FNV alone leaves similar names close together.
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0xff]));
    let fnv =
        bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let mixed = (fnv ^ (fnv >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    let mixed = (mixed ^ (mixed >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    mixed ^ (mixed >> 33)
}

/// The text as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_plain { text.into() } else { shell_quoted(text) }
}

/// The same, in quotes even where it needs none.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
