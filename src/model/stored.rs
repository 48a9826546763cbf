//! What the daemon gives its store, and gets back.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Event, Evidence, OpenEvents, Round, Series};

/// Things that are stored together or not at all. The fields' names are part of the reserve's format.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub round: Option<Round>,
    pub events: Vec<Event>,
    /// Each replaces the series' last one.
    pub baselines: Vec<(Series, String)>,
    pub evidence: Option<Evidence>,
    /// Keys and values. Each replaces the key's last one, and an empty one removes it.
    pub notes: Vec<(String, String)>,
}

/// What a daemon needs to go on where the last one stopped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restored {
    /// Oldest first, as is the evidence.
    pub baselines: Vec<(Series, String)>,
    pub notes: HashMap<String, String>,
    pub evidence: Vec<Evidence>,
    pub open: OpenEvents,
}
