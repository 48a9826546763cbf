//! Says of a finding how many of its target's replicas have it, and what they share.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Cause, REVISION_LABEL, TargetStatus};

/// Labels that may explain a finding, each with its words.
const SHARED: [(&str, &str); 3] = [(REVISION_LABEL, "of revision"), ("image", "with image"), ("node", "on node")];

/// `replicas` are all of one target.
pub fn describe(replicas: &mut [Arc<TargetStatus>]) {
    let mut affected = BTreeMap::<Cause, Vec<&TargetStatus>>::new();
    for replica in replicas.iter().filter(|replica| !replica.replica.is_empty()) {
        replica.findings.iter().for_each(|finding| affected.entry(finding.cause).or_default().push(replica));
    }
    let words = BTreeMap::from_iter(affected.iter().map(|(cause, some)| (*cause, spread(some, replicas.len()))));
    for replica in replicas.iter_mut().filter(|replica| !replica.findings.is_empty() && !words.is_empty()) {
        Arc::make_mut(replica)
            .findings
            .iter_mut()
            .for_each(|finding| finding.spread = words.get(&finding.cause).cloned());
    }
}

fn spread(affected: &[&TargetStatus], all: usize) -> String {
    let are_pods = affected.iter().all(|replica| replica.labels.contains_key("node") && !replica.replica.contains('/'));
    let shared = SHARED.iter().filter_map(|(label, words)| {
        let value = affected.first()?.labels.get(*label)?;
        affected.iter().all(|replica| replica.labels.get(*label) == Some(value)).then(|| format!("{words} {value}"))
    });
    let shared = Vec::from_iter(shared).join(", ");
    let lead = match (shared.is_empty(), affected.len()) {
        (true, _) => "",
        (false, 1) => ", ",
        (false, _) => ", all ",
    };
    format!("{} of {all} {}{lead}{shared}", affected.len(), if are_pods { "pods" } else { "replicas" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_all_affected_replicas_share_is_named() {
        let pod = |node: &str| {
            let labels = [("node", node), ("revision", "7d9f")].map(|(name, value)| (name.into(), value.into()));
            TargetStatus { replica: "chat-1".into(), labels: labels.into(), ..Default::default() }
        };
        assert_eq!(spread(&[&pod("a"), &pod("b"), &pod("a")], 12), "3 of 12 pods, all of revision 7d9f");
        assert_eq!(spread(&[&pod("a")], 2), "1 of 2 pods, of revision 7d9f, on node a");
        assert_eq!(spread(&[&pod("a"), &TargetStatus::default()], 2), "2 of 2 replicas");
    }
}
