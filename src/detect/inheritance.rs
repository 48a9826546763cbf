//! Where a series' baselines come from when it does not learn them afresh: another replica, or an earlier set-up.

use chrono::{DateTime, Utc};

use super::series::SeriesDetector;
use crate::judge::ChangeDetector;
use crate::model::Round;
use crate::signal::Signal;

/// The earlier set-ups whose baselines are kept.
const MAX_EARLIER_SETUPS: usize = 3;

impl SeriesDetector {
    /// Whether a round of this set-up compares with those before. An unknown set-up does.
    pub fn fits(&self, setup: &str) -> bool {
        let has_grown = self.lacks_traffic_digest && setup.split('-').next() == Some(&self.setup);
        setup.is_empty() || self.setup.is_empty() || self.setup == setup || has_grown
    }

    /// Whether it knows nothing yet, and this is the first round that tells which baselines would fit.
    pub fn can_start_with(&self, round: &Round) -> bool {
        let tells = !round.setup.is_empty() || (self.last_round.is_none() && round.failure.is_none());
        self.setup.is_empty() && self.signals.is_empty() && tells
    }

    pub fn take_earlier(&mut self, setup: &str) -> Option<Self> {
        self.earlier.iter().position(|earlier| earlier.fits(setup)).map(|at| self.earlier.remove(at))
    }

    /// Becomes `successor`, and keeps what it was in case its set-up comes back.
    pub fn give_way_to(&mut self, successor: Self) {
        let mut old = std::mem::replace(self, successor);
        (self.address, self.revisions) = (old.address, std::mem::take(&mut old.revisions));
        (self.turned_off, self.earlier) = (old.turned_off, std::mem::take(&mut old.earlier));
        self.earlier.extend(Some(old).filter(|old| !old.setup.is_empty()));
        if self.earlier.len() > MAX_EARLIER_SETUPS {
            self.earlier.remove(self.earlier.iter().position(|earlier| earlier.donor_rank().is_none()).unwrap_or(0));
        }
    }

    /// Which baseline is best to inherit: the one accepted last, then the one with most data. `None` while learning.
    pub fn donor_rank(&self) -> Option<(Option<DateTime<Utc>>, u64)> {
        let rounds = self.signals.iter().filter_map(|(_, state)| Some(state.baseline.fit()?.rounds()));
        // Requests that have always failed give no baseline, and their acceptance is all that there is to inherit.
        let rounds = rounds.chain(self.accepted_failure.map(|_| 0.0));
        Some((self.accepted, rounds.reduce(|a, b| a + b)? as u64))
    }

    /// What a new replica starts from: the baselines, without the alarms.
    pub fn inherited(&self) -> Self {
        let inherit = |(signal, state): &(Signal, ChangeDetector)| {
            Some((*signal, ChangeDetector::starting_from(state.baseline.inherited(*signal)?)))
        };
        Self {
            setup: self.setup.clone(),
            lacks_traffic_digest: self.lacks_traffic_digest,
            model: self.model.clone(),
            model_change: self.model_change.as_ref().map(|change| change.inherited()),
            accepted_failure: self.accepted_failure,
            prompt_tokens: self.prompt_tokens,
            pace_seconds: self.pace_seconds,
            accepted: self.accepted,
            traffic: self.traffic.inherited(),
            stalls: self.stalls,
            normal_profile: self.normal_profile.clone(),
            conditions: self.conditions.of_another_server(),
            bursts: self.bursts.of_another_server(),
            bad_answers: self.bad_answers.inherited(),
            signals: self.signals.iter().filter_map(inherit).collect(),
            before_acceptance: self.before_acceptance.as_ref().map(|(time, before)| (*time, before.inherited().into())),
            ..Self::default()
        }
    }
}
