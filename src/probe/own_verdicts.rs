//! What is known of the enforcement of a workload's own constraints, and when to ask again.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::enforcement::{AGAIN_AFTER, AGAIN_AFTER_ROUNDS, Epoch};
use super::keywords::KeywordSchedule;
use crate::client::Endpoint;
use crate::model::{Generation, KeywordVerdict, Method, Sample};
use crate::step::digest;

/// Of a traffic file's constraints. Any others are tested at each turn.
const MOST_REMEMBERED: usize = 1024;
/// Only so many of them have their keywords tested.
const MAX_SCHEDULES: usize = 16;

#[derive(Clone, Default)]
pub(super) struct OwnVerdicts {
    by_digest: BTreeMap<u64, Verdict>,
    keywords: BTreeMap<u64, KeywordSchedule>,
}

#[derive(Clone, Default)]
struct Verdict {
    is_applied: Option<bool>,
    /// The server, time and round of the last request that was answered, unless it has been invalidated since.
    asked: Option<(Epoch, Instant, u64)>,
}

impl OwnVerdicts {
    pub fn is_applied(&self, generation: &Generation) -> Option<bool> {
        self.by_digest.get(&digest(generation.constraint()))?.is_applied
    }

    /// Of a constraint that the server applies.
    pub fn keywords_of(&mut self, generation: &Generation) -> Option<&mut KeywordSchedule> {
        self.is_applied(generation).filter(|&is_applied| is_applied)?;
        self.keywords.get_mut(&digest(generation.constraint()))
    }

    /// The places of the keywords with such a verdict, in all of the workload's schemas that are applied.
    pub fn names(&self, test: fn(&KeywordVerdict) -> bool) -> BTreeSet<String> {
        let is_applied = |key: &u64| self.by_digest.get(key).is_some_and(|verdict| verdict.is_applied == Some(true));
        self.keywords.iter().filter(|(key, _)| is_applied(key)).flat_map(|(_, schedule)| schedule.names(test)).collect()
    }

    /// The constraints that are applied, and whose keywords are not tested.
    pub fn unscheduled(&self) -> usize {
        self.by_digest
            .iter()
            .filter(|(key, of)| of.is_applied == Some(true) && !self.keywords.contains_key(key))
            .count()
    }

    pub fn dropped(&self) -> usize {
        self.by_digest.values().filter(|verdict| verdict.is_applied == Some(false)).count()
    }

    pub fn invalidate(&mut self, generation: &Generation) {
        self.by_digest.entry(digest(generation.constraint())).and_modify(|verdict| verdict.asked = None);
    }

    /// Tests whether the constraint is applied, if that is due in this round, and returns the requests.
    pub async fn refresh(
        &mut self,
        endpoint: &Endpoint,
        generation: &Generation,
        method: &Method,
        (epoch, round): (Epoch, u64),
    ) -> Vec<Sample> {
        let Generation::Text(own) = generation else { return Vec::new() };
        let key = digest(generation.constraint());
        if self.by_digest.len() >= MOST_REMEMBERED && !self.by_digest.contains_key(&key) {
            self.by_digest.pop_last();
        }
        let verdict = self.by_digest.entry(key).or_default();
        let is_fresh = verdict.asked.is_some_and(|(of, at, then)| {
            of == epoch && at.elapsed() < AGAIN_AFTER && round - then < AGAIN_AFTER_ROUNDS.into()
        });
        // A lost enforcement is an alarm, which should end as soon as it can.
        if is_fresh && verdict.is_applied != Some(false) {
            return Vec::new();
        }
        let (is_applied, samples) = endpoint.applies(own, method).await;
        verdict.asked = samples.iter().all(Sample::is_ok).then(|| (epoch, Instant::now(), round));
        verdict.is_applied = is_applied.or(verdict.is_applied);
        if is_applied == Some(true) && (self.keywords.len() < MAX_SCHEDULES || self.keywords.contains_key(&key)) {
            self.keywords.entry(key).or_insert_with(|| KeywordSchedule::of(own)).take_as_evidence(&samples).await;
        }
        samples
    }
}
