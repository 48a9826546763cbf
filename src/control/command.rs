//! What an operator can tell the daemon to do.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::detect::Imported;
use crate::model::{ReplicaName, Series, TargetName, WorkloadName};

pub enum Command {
    Reload,
    Change(Change),
    /// Its answer is JSON.
    Read(Question),
}

#[derive(Debug)]
pub enum Question {
    /// `revisions` are the old and the new one, where the caller names them.
    Gate {
        target: TargetName,
        revisions: [Option<String>; 2],
        is_canary: bool,
        margin: f64,
    },
    Baselines(Selection),
}

pub enum Change {
    /// One target, or all.
    Pause {
        target: Option<TargetName>,
        lasting: Option<TimeDelta>,
    },
    Resume {
        target: Option<TargetName>,
    },
    Accept {
        chosen: Selection,
        reason: Option<String>,
    },
    Undo {
        chosen: Selection,
        reason: Option<String>,
    },
    Import {
        chosen: Selection,
        file: Imported,
    },
    RunNow(Selection),
}

/// A part of the fleet. What is left out matches everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    pub target: Option<TargetName>,
    pub replica: Option<ReplicaName>,
    pub workload: Option<WorkloadName>,
}

impl Selection {
    pub fn has_replica(&self, target: &TargetName, replica: &ReplicaName) -> bool {
        self.target.as_ref().is_none_or(|own| own == target) && self.replica.as_ref().is_none_or(|own| own == replica)
    }

    pub fn has(&self, series: &Series) -> bool {
        self.has_replica(&series.target, &series.replica)
            && self.workload.as_ref().is_none_or(|own| *own == series.workload)
    }
}

/// A few lines on what was done, or on why not.
pub type Answer = Result<String, CommandError>;

pub enum CommandError {
    /// Nothing has changed.
    Refused(String),
    /// The change holds now, but a restart would undo it.
    NotStored(String),
}

impl<T: Into<String>> From<T> for CommandError {
    fn from(cause: T) -> Self {
        Self::Refused(cause.into())
    }
}

pub struct CommandRequest {
    pub command: Command,
    pub answer: oneshot::Sender<Answer>,
}
