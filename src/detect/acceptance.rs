//! Lets the operator accept a regression as the new baseline, or undo that.

use chrono::{DateTime, Utc};

use super::detector::Detector;
use super::events::{Ending, Origin};
use super::series::{Key, SeriesDetector, key};
use super::wording::{percent, regression};
use crate::judge::ChangeDetector;
use crate::model::{Event, EventState, Finding, Series, SignalGroup};
use crate::signal::Signal;

impl Detector {
    /// Takes the present levels of these series as normal. The events name each signal and finding that changes.
    pub fn accept(&mut self, all: &[Series], time: DateTime<Utc>) -> Vec<Event> {
        let mut events = Vec::new();
        for alike in all.chunk_by(|a, b| a.replica_key() == b.replica_key()) {
            let origin = Origin { replica: &alike[0].replica_key(), time };
            let (before, mut accepted, mut revision) = (self.findings(origin.replica), Vec::new(), None);
            let is_whole = self.replica(origin.replica).is_some_and(|replica| replica.detectors.len() <= alike.len());
            let has_slow_masks =
                |series| self.of(series).is_some_and(|of| of.alarm_since(Signal::BatchOverhead).is_some());
            let are_masks_slow = alike.iter().any(has_slow_masks);
            for series in alike {
                let Some(detector) = self.targets.get_mut(&series.target).and_then(|of| of.detector_mut(series)) else {
                    continue;
                };
                let wrong = detector.acceptable(&key(series), origin);
                // The workloads take turns at bursts, so one that has not had its turn would page next.
                let is_behind = are_masks_slow && detector.alarm_since(Signal::BatchOverhead).is_none();
                if !wrong.is_empty() || is_behind {
                    detector.accept(time);
                }
                if are_masks_slow {
                    detector.bursts.mask_bound = None;
                }
                let bursts =
                    detector.signals.iter_mut().filter(|(signal, _)| is_behind && *signal == Signal::BatchOverhead);
                bursts.for_each(|(_, state)| *state = ChangeDetector::default());
                accepted.extend(wrong);
                if is_whole {
                    revision = detector.accept_revision(time).or(revision);
                }
            }
            let what = revision
                .map(|name| format!("revision {name} is accepted as normal, even if it is slower than the last"));
            accepted.extend(what.map(|what| origin.of_replica(EventState::Accepted, &what)));
            let after = self.findings(origin.replica);
            accepted.extend(before.iter().filter_map(|finding| downgrade(finding, &after, origin)));
            accepted.iter().for_each(|event| self.open.apply(event));
            events.extend(accepted);
            for mut event in self.announce(origin.replica, time, Ending::Accepted) {
                if let Some(closed) = before.iter().find(|finding| Some(finding.cause) == event.cause) {
                    event.message += &format!(" Its level was {}.", closed.level());
                }
                events.push(event);
            }
        }
        events
    }

    /// Undoes the latest acceptance among these series, absent ones included.
    pub fn undo(&mut self, all: &[Series], time: DateTime<Utc>) -> Vec<Event> {
        let accepted = |series: &Series| {
            let (detector, _) = self.targets.get(&series.target)?.state(&series.replica, &key(series))?;
            detector.before_acceptance.as_ref().map(|(time, _)| *time).max(detector.revision_accepted())
        };
        let Some(latest) = all.iter().filter_map(accepted).max() else { return Vec::new() };
        let chosen: Vec<&Series> = all.iter().filter(|series| accepted(series) == Some(latest)).collect();
        let what = format!("the acceptance of {} is undone", latest.format("%Y-%m-%d %H:%M:%S UTC"));
        let mut events = Vec::new();
        for alike in chosen.chunk_by(|a, b| a.replica_key() == b.replica_key()) {
            let origin = Origin { replica: &alike[0].replica_key(), time };
            for series in alike {
                self.targets.get_mut(&series.target).and_then(|target| target.state_mut(series)?.undo(latest));
                events.push(origin.of_series(&key(series), EventState::Undone, &what));
            }
            events.extend(self.announce(origin.replica, time, Ending::Undone));
        }
        events
    }
}

fn downgrade(before: &Finding, after: &[Finding], origin: Origin<'_>) -> Option<Event> {
    let now = after.iter().find(|now| now.cause == before.cause && before.pages && !now.pages)?;
    let what = format!("stays open, and its level goes from {} to {}", before.level(), now.level());
    Some(Event { pages: Some(false), ..origin.of_finding(EventState::Accepted, now.cause, &what) })
}

impl SeriesDetector {
    /// An event for each thing that an acceptance would change.
    fn acceptable(&self, key: &Key, origin: Origin<'_>) -> Vec<Event> {
        let regressed = SignalGroup::ALL.iter().filter(|&&group| self.regressed_since(group).is_some());
        let signals = regressed.filter_map(|&group| origin.of_signal(key, EventState::Accepted, self, group));
        let behind = self.conditions.behind_peers.since().and(self.conditions.peer_shift);
        let others = [
            self.alarm_since(Signal::Compile).map(|_| regression(self, Signal::Compile)),
            behind.map(|shift| format!("it is {} slower than its peers", percent(Signal::Decode.share(shift)))),
            self.alarm_since(Signal::Silence).map(|_| regression(self, Signal::Silence)),
            self.fails_unaccepted().then(|| "its requests fail".into()),
            self.model_worse_since().and_then(|_| self.model_change_in_words()),
            self.unenforced_since()
                .filter(|_| self.conditions.was_enforced)
                .map(|_| self.conditions.keywords.lost_in_words().unwrap_or("its constraint is not enforced".into())),
        ];
        let event = |what: String| origin.of_series(key, EventState::Accepted, &format!("accepted as normal: {what}"));
        signals.chain(others.into_iter().flatten().map(event)).collect()
    }

    fn revision_accepted(&self) -> Option<DateTime<Utc>> {
        self.sidecar_revision()?.accepted.and_then(|(time, is_accepted)| is_accepted.then_some(time))
    }

    /// A sidecar cannot know whether its revision is slower, so it tells Prometheus. Returns the revision's name.
    fn accept_revision(&mut self, now: DateTime<Utc>) -> Option<String> {
        let is_news = self.revision_accepted().is_none();
        let summary = self.revisions.last_mut().filter(|summary| summary.is_of_sidecar && is_news)?;
        summary.accepted = Some((now, true));
        Some(summary.revision.clone())
    }

    /// Takes whatever is wrong now as normal.
    fn accept(&mut self, now: DateTime<Utc>) {
        let before = Self { earlier: Vec::new(), revisions: Vec::new(), before_acceptance: None, ..self.clone() };
        self.model_change.take_if(|_| before.model_worse_since().is_some()).inspect(|_| self.accepted = Some(now));
        if self.regressed_since(SignalGroup::Overhead).is_some() {
            (self.normal_profile, self.fields) = Default::default();
        }
        // Of a step time and its mean, one may not have alarmed yet. It moves too, or it would alarm next.
        let followers = Signal::ALL.into_iter().filter_map(|step| {
            let mean = step.traits().mean?;
            let shift = self.signal(step)?.shift_to_accept();
            match (self.alarm_since(step), self.alarm_since(mean)) {
                (Some(_), None) => Some((mean, shift?)),
                (None, Some(_)) => Some((step, shift?)),
                _ => None,
            }
        });
        let followers: Vec<(Signal, f64)> = followers.collect();
        for (signal, state) in &mut self.signals {
            if before.alarm_since(*signal).is_some() {
                state.accept();
                self.accepted = Some(now);
            } else if let Some(&(_, shift)) = followers.iter().find(|(follower, _)| follower == signal) {
                state.move_by(shift);
            }
        }
        // The other direction has been held still, so both learn the new length afresh.
        if before.regressed_since(SignalGroup::AudioLength).is_some() {
            self.signals.retain(|(signal, _)| signal.can_improve());
        }
        if self.bad_answers.alarm_since().is_some() {
            self.bad_answers.accept();
            self.accepted = Some(now);
        }
        if let Some(failing) = before.unaccepted_failing().filter(|failing| failing.is_proven) {
            (self.accepted_failure, self.accepted) = (Some(failing.failure.outcome), Some(now));
        }
        let conditions = &mut self.conditions;
        if std::mem::take(&mut conditions.behind_peers).since().is_some() {
            conditions.accepted_peer_shift = conditions.peer_shift.unwrap_or_default();
        }
        conditions.was_enforced &= before.unenforced_since().and(conditions.unenforced_since).is_none();
        conditions.keywords.accept();
        self.before_acceptance = Some((now, before.into()));
    }

    /// Reverts what the acceptance changed, and leaves whatever has happened to the other signals since.
    fn undo(&mut self, time: DateTime<Utc>) -> Option<()> {
        if let Some(summary) = self.revisions.last_mut().filter(|summary| summary.accepted == Some((time, true))) {
            summary.accepted = Some((time, false));
        }
        let (_, before) = self.before_acceptance.take_if(|(accepted, _)| *accepted == time)?;
        self.accepted_failure = before.accepted_failure;
        self.model_change = self.model_change.take().or(before.model_change.clone());
        let alarmed = |signal: Signal| before.alarm_since(signal).is_some();
        // A replica that inherited the acceptance has the old baselines, but not their alarms.
        let is_inherited = before.last_round.is_none();
        for (signal, mut state) in before.signals.clone() {
            let mut partners =
                Signal::ALL.into_iter().filter(|of| of.traits().mean == Some(signal)).chain(signal.traits().mean);
            let was_replaced = (is_inherited || signal == Signal::BatchOverhead) && self.alarm_since(signal).is_none();
            if !(alarmed(signal) || partners.any(alarmed) || was_replaced) {
                continue;
            }
            // A regression that has been fixed since must not page again.
            let (accepted, since) = (state.shift(), self.signal(signal).and_then(|now| now.shift_like(&state)));
            if accepted.zip(since).is_some_and(|(accepted, since)| accepted + since < accepted / 2.0) {
                state.end_alarm();
            }
            if let Some((_, now)) = self.signals.iter_mut().find(|(kept, _)| *kept == signal) {
                *now = state;
            }
        }
        if before.regressed_since(SignalGroup::AudioLength).is_some() {
            self.signals.retain(|(signal, _)| signal.can_improve());
            self.signals.extend(before.signals.iter().filter(|(signal, _)| !signal.can_improve()).cloned());
        }
        if is_inherited || before.regressed_since(SignalGroup::Overhead).is_some() {
            self.normal_profile = before.normal_profile;
        }
        if before.bad_answers.alarm_since().is_some() || (is_inherited && self.bad_answers.alarm_since().is_none()) {
            self.bad_answers = before.bad_answers;
        }
        if before.conditions.behind_peers.since().is_some() {
            self.conditions.behind_peers = before.conditions.behind_peers;
            self.conditions.accepted_peer_shift = before.conditions.accepted_peer_shift;
        }
        self.bursts.mask_bound = before.bursts.mask_bound.or(self.bursts.mask_bound);
        self.conditions.was_enforced |= before.conditions.was_enforced;
        self.conditions.keywords.undo_acceptance(&before.conditions.keywords);
        self.accepted = before.accepted;
        Some(())
    }
}
