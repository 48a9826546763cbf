//! What is known of the enforcement of a workload's own constraints, and when to ask again.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::Enforced;
use super::enforcement::{AGAIN_AFTER, AGAIN_AFTER_ROUNDS};
use crate::client::Endpoint;
use crate::model::{Generation, Method, Sample};
use crate::step::digest;

/// Of a traffic file's constraints. Any others are tested at each turn.
const MOST_REMEMBERED: usize = 1024;
const MOST_NAMED: usize = 16;

#[derive(Clone, Default)]
pub(super) struct OwnVerdicts {
    /// The server's version and model, for which they hold.
    server: (Option<String>, String),
    by_digest: BTreeMap<u64, Verdict>,
    /// The round in which keywords were last tried. That takes a whole answer, so it is done seldom.
    keywords_tried: Option<u64>,
}

#[derive(Clone, Default)]
struct Verdict {
    enforced: Option<Enforced>,
    /// The time and round of the last request that was answered, unless it has been invalidated since.
    asked: Option<(Instant, u64)>,
}

impl OwnVerdicts {
    pub fn of(&self, generation: &Generation) -> Option<&Enforced> {
        self.by_digest.get(&digest(generation.constraint()))?.enforced.as_ref()
    }

    /// Of all the workload's schemas.
    pub fn unenforced_keywords(&self) -> BTreeSet<&String> {
        let places = self.by_digest.values().filter_map(|verdict| match &verdict.enforced {
            Some(Enforced::InPart(places)) => Some(places),
            _ => None,
        });
        places.flatten().take(MOST_NAMED).collect()
    }

    pub fn dropped(&self) -> usize {
        self.by_digest.values().filter(|verdict| verdict.enforced == Some(Enforced::No)).count()
    }

    pub fn invalidate(&mut self, generation: &Generation) {
        self.by_digest.entry(digest(generation.constraint())).and_modify(|verdict| verdict.asked = None);
    }

    /// Tests the constraint if that is due in this round, and returns the requests.
    pub async fn refresh(
        &mut self,
        endpoint: &Endpoint,
        generation: &Generation,
        method: &Method,
        round: u64,
    ) -> Vec<Sample> {
        let Generation::Text(own) = generation else { return Vec::new() };
        let server = (endpoint.identity.version.clone(), endpoint.identity.model.clone());
        if self.server != server {
            (self.server, self.keywords_tried) = (server, None);
            self.by_digest.values_mut().for_each(|verdict| verdict.asked = None);
        }
        let key = digest(generation.constraint());
        if self.by_digest.len() >= MOST_REMEMBERED && !self.by_digest.contains_key(&key) {
            self.by_digest.pop_last();
        }
        let verdict = self.by_digest.entry(key).or_default();
        let is_recent = |then: u64| round - then < AGAIN_AFTER_ROUNDS.into();
        let is_fresh = verdict.asked.is_some_and(|(at, then)| at.elapsed() < AGAIN_AFTER && is_recent(then));
        // A lost enforcement is an alarm, which should end as soon as it can.
        if is_fresh && verdict.enforced != Some(Enforced::No) {
            return Vec::new();
        }
        let with_keywords = !self.keywords_tried.is_some_and(is_recent);
        let tempted = endpoint.tempt(own, method, with_keywords).await;
        let has_tried_keywords = tempted.has_tried_keywords;
        self.keywords_tried = if has_tried_keywords { Some(round) } else { self.keywords_tried };
        verdict.asked = tempted.samples.iter().all(Sample::is_ok).then(|| (Instant::now(), round));
        verdict.enforced = match (verdict.enforced.take(), tempted.enforced) {
            (old @ Some(Enforced::InPart(_)), Some(Enforced::Yes)) if !has_tried_keywords => old,
            (old, new) => new.or(old),
        };
        tempted.samples
    }
}
