//! Names what a replica has otherwise than most replicas of its revision.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{REVISION_LABEL, ServerChange, Settings, TargetStatus};

/// `replicas` are all of one target.
pub fn describe(replicas: &mut [Arc<TargetStatus>]) {
    let mut revisions = BTreeMap::<_, Vec<usize>>::new();
    for (at, of) in replicas.iter().enumerate().filter(|(_, of)| !of.replica.is_empty() && of.up == Some(true)) {
        let revision =
            of.labels.get(REVISION_LABEL).map_or([of.model.as_ref(), of.version.as_ref()], |name| [Some(name), None]);
        revisions.entry(revision).or_default().push(at);
    }
    let mut found = BTreeMap::<usize, Vec<String>>::new();
    for places in revisions.values().filter(|places| places.len() > 1) {
        // Most replicas are alike, so only one of each sort is looked through.
        let mut sorts = BTreeMap::<_, Vec<usize>>::new();
        for &at in places {
            sorts
                .entry((replicas[at].settings.as_ref().map(|of| &of.0), of_replies(&replicas[at])))
                .or_default()
                .push(at);
        }
        let Some(usual) = sorts.values().max_by_key(|sort| (sort.len(), std::cmp::Reverse(sort[0]))) else { continue };
        for sort in sorts.values() {
            let words = differences(&replicas[sort[0]], &replicas[usual[0]]);
            found.extend(sort.iter().filter(|_| !words.is_empty()).map(|&at| (at, words.clone())));
        }
    }
    found.into_iter().for_each(|(at, words)| Arc::make_mut(&mut replicas[at]).differences = words);
}

/// Those that are known yet.
fn of_replies(replica: &TargetStatus) -> BTreeMap<String, String> {
    let rounds = || replica.series.iter().filter_map(|of| of.last_round.as_ref());
    let prompts = rounds().filter_map(|round| {
        Some((format!("{}{}", ServerChange::PROMPT, round.series.workload), round.prompt_tokens?.to_string()))
    });
    let named = [(Settings::FINGERPRINT, &replica.fingerprint), (Settings::MODEL, &replica.answering_model)];
    prompts.chain(named.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)))).collect()
}

fn differences(own: &TargetStatus, usual: &TargetStatus) -> Vec<String> {
    let words = |name: &str, here: &str, there: &str| format!("{name}: {here} here, and {there} on {}", usual.replica);
    let settings = own.settings.iter().zip(&usual.settings);
    let settings = settings
        .flat_map(|(here, there)| here.differing(there).map(|name| words(name, here.get(name), there.get(name))));
    let there = of_replies(usual);
    let replies = of_replies(own).into_iter().filter_map(|(name, here)| {
        let there = there.get(&name).filter(|there| !Settings::are_alike(&name, &here, there))?;
        Some(words(&name, &here, there))
    });
    settings.chain(replies).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_odd_one_of_a_revision_is_named() {
        let pod = |(name, revision, caching): (&str, &str, Option<&str>)| {
            let settings = |value: &str| Settings(Arc::new([("enable_prefix_caching".into(), value.into())].into()));
            let labels = [(REVISION_LABEL.into(), revision.into())].into();
            let (up, settings) = (Some(true), caching.map(settings));
            Arc::new(TargetStatus { replica: name.into(), up, labels, settings, ..Default::default() })
        };
        let (on, off) = (Some("True"), Some("False"));
        let mut pods = [("a", "1", off), ("b", "1", on), ("c", "1", on), ("d", "1", None), ("e", "2", off)].map(pod);
        describe(&mut pods);
        let named = Vec::from_iter(
            pods.iter().flat_map(|of| of.differences.iter().map(|what| format!("{} {what}", of.replica))),
        );
        assert_eq!(named, ["a enable_prefix_caching: False here, and True on b"]);
    }
}
