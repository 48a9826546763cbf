//! What an operator can tell the daemon to do.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::model::{ReplicaName, Series, TargetName, WorkloadName};

#[derive(Debug)]
pub enum Command {
    Reload,
    Change(Change),
}

#[derive(Debug)]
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
pub type Answer = Result<String, String>;

pub struct CommandRequest {
    pub command: Command,
    pub answer: oneshot::Sender<Answer>,
}
