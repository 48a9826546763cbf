//! What a sidecar tells Prometheus of its revision, and baselines in a file.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{ProbeName, SignalGroup, TargetName, WorkloadName};

/// The label that names a replica's revision.
pub const REVISION_LABEL: &str = "revision";

/// One series on a sidecar's revision.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionStatus {
    pub revision: String,
    pub first_round: DateTime<Utc>,
    /// `None` unless the operator has accepted it here, or undone that.
    pub accepted: Option<bool>,
    pub fits: Vec<RevisionFit>,
}

/// A figure as a function of load.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionFit {
    pub signal: SignalGroup,
    /// Only fits with the same one compare.
    pub setup: String,
    pub rounds: f64,
    pub terms: Vec<FitTerm>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FitTerm {
    pub part: &'static str,
    pub input: &'static str,
    pub value: f64,
}

/// What `baseline export` writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BaselineFile {
    pub decodewatch_baselines: u32,
    pub baselines: Vec<SharedBaseline>,
}

/// It holds for every replica of its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedBaseline {
    pub target: TargetName,
    pub probe: ProbeName,
    pub workload: WorkloadName,
    /// As the detector saves it.
    pub state: serde_json::Value,
}

impl BaselineFile {
    pub const FORMAT: u32 = 1;
    pub const LIMIT_BYTES: u64 = 64 << 20;

    pub fn parse(text: &str) -> Result<Self, String> {
        let file: Self = serde_json::from_str(text)
            .map_err(|error| format!("it is not what `decodewatch baseline export` writes: {error}"))?;
        match file.decodewatch_baselines {
            Self::FORMAT => Ok(file),
            other => Err(format!("it has format {other}, and this version reads format {}", Self::FORMAT)),
        }
    }
}
