//! Holds a verdict against the state of the new revision's replicas. Their rounds alone do not show one that is silent.

use super::gate::Gate;
use super::summary::revision_name;
use crate::model::{REVISION_LABEL, TargetStatus, place};

impl Gate {
    /// `replicas` are all that the target has now.
    pub fn check_replicas(&mut self, replicas: &[&TargetStatus]) {
        let revision = |of: &TargetStatus| {
            let label = of.labels.get(REVISION_LABEL).filter(|label| !label.is_empty());
            revision_name(label, [&of.model, &of.version])
        };
        let Some(new) = self.new.clone().filter(|_| self.old.is_some()) else { return };
        // One that has no label and has never answered may be of either.
        let news = || replicas.iter().filter(|of| [&*new, ""].contains(&&*revision(of)));
        // The fault may be older than the revision, or its node's. The figures say whether the revision is worse.
        if let Some(page) = news().flat_map(|of| &of.findings).find(|finding| finding.pages) {
            self.withhold_pass(format!("The new revision has an open page. {}", page.summary));
        }
        let has_answered = |of: &TargetStatus| of.series.iter().any(|series| series.last_round.is_some());
        if let Some(silent) = news().find(|of| of.up != Some(true) || of.problem.is_some() || !has_answered(of)) {
            let name = place(&silent.target, &silent.replica);
            self.withhold_pass(format!("{name} does not answer, or has not had a round yet."));
        } else if news().next().is_none() {
            self.withhold_pass("No replica of the new revision is running.".into());
        }
    }
}
