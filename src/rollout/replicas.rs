//! Holds a verdict against the state of the new revision's replicas. Their rounds alone do not show one that is silent.

use super::summary::revision_name;
use super::{Gate, GateVerdict};
use crate::model::{Finding, REVISION_LABEL, TargetStatus, place};

impl Gate {
    /// `replicas` are all that the target has now.
    pub fn check_replicas(&mut self, replicas: &[&TargetStatus]) {
        let revision = |of: &TargetStatus| {
            let label = of.labels.get(REVISION_LABEL).filter(|label| !label.is_empty());
            revision_name(label, [&of.model, &of.version])
        };
        let (Some(old), Some(new)) = (self.old.clone(), self.new.clone()) else { return };
        // One that has no label and has never answered may be of either.
        let news = || replicas.iter().filter(|of| [&*new, ""].contains(&&*revision(of)));
        let is_of_old_too = |page: &Finding| {
            let olds = replicas.iter().filter(|of| revision(of) == old);
            olds.flat_map(|of| &of.findings).any(|other| other.pages && other.cause == page.cause)
        };
        for page in news().flat_map(|of| &of.findings).filter(|finding| finding.pages) {
            match is_of_old_too(page) {
                true => self.cap(GateVerdict::Undecided, format!("Both revisions have an open page. {}", page.summary)),
                false => self.cap(GateVerdict::Fail, format!("The new revision has an open page. {}", page.summary)),
            }
        }
        let has_answered = |of: &TargetStatus| of.series.iter().any(|series| series.last_round.is_some());
        if let Some(silent) = news().find(|of| of.up != Some(true) || of.problem.is_some() || !has_answered(of)) {
            let name = place(&silent.target, &silent.replica);
            self.cap(GateVerdict::Undecided, format!("{name} does not answer, or has not had a round yet."));
        } else if news().next().is_none() {
            self.cap(GateVerdict::Undecided, "No replica of the new revision is running.".into());
        }
    }
}
