//! All that is known of one series.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::burst_history::BurstHistory;
use super::conditions::Conditions;
use super::failing::Failing;
use super::load::Traffic;
use super::model_change::ModelChange;
use super::stalls::Stalls;
use crate::judge::{BadAnswers, ChangeDetector, Prediction, Siblings};
use crate::model::{FieldCosts, Outcome, ProbeName, Series, SignalGroup, SignalStatus, WorkloadName};
use crate::rollout::Summary;
use crate::signal::{Loads, Signal};
use crate::step::{NormalProfile, Profile};

/// What tells the series of one replica apart.
pub type Key = (ProbeName, WorkloadName);

pub fn key(series: &Series) -> Key {
    (series.probe.clone(), series.workload.clone())
}

/// What a series' probe does not measure. The alarms that this raised are kept, but do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TurnedOff {
    pub compile_time: bool,
    pub enforcement: bool,
    pub bursts: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SeriesDetector {
    pub setup: String,
    /// Its set-up was stored without the digest of its traffic file, and takes the first that it meets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_traffic_digest: bool,
    /// A digest of its server's URL, by which it is found again when its target is renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// The server behind a gateway that answered last, so that a restart is pinned to the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_change: Option<Box<ModelChange>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<Box<Failing>>,
    /// The operator has accepted that its requests fail in this way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_failure: Option<Outcome>,
    /// When a request last succeeded.
    #[serde(skip)]
    pub answered: Option<DateTime<Utc>>,
    /// The newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<Summary>,
    pub last_round: Option<DateTime<Utc>>,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    pub accepted: Option<DateTime<Utc>>,
    pub traffic: Traffic,
    #[serde(default)]
    pub stalls: Stalls,
    #[serde(default, skip_serializing_if = "NormalProfile::is_empty")]
    pub normal_profile: NormalProfile,
    /// Of the last round.
    #[serde(skip)]
    pub fields: Option<FieldCosts>,
    pub conditions: Conditions,
    #[serde(default, skip_serializing_if = "BadAnswers::is_unknown")]
    pub bad_answers: BadAnswers,
    #[serde(default, skip_serializing_if = "BurstHistory::is_empty")]
    pub bursts: BurstHistory,
    #[serde(rename = "watches")]
    pub signals: Vec<(Signal, ChangeDetector)>,
    /// Those of its last few set-ups, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Self>,
    /// The time of the last acceptance, and how things stood before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_acceptance: Option<(DateTime<Utc>, Box<Self>)>,
    #[serde(skip)]
    pub turned_off: TurnedOff,
}

impl SeriesDetector {
    fn measured(&self) -> impl Iterator<Item = &(Signal, ChangeDetector)> {
        self.signals.iter().filter(|(signal, _)| match signal {
            Signal::Compile => !self.turned_off.compile_time,
            Signal::BatchOverhead => !self.turned_off.bursts,
            _ => true,
        })
    }

    pub fn unenforced_since(&self) -> Option<DateTime<Utc>> {
        self.conditions
            .unenforced_since
            .or(self.conditions.keywords.lost_since)
            .filter(|_| !self.turned_off.enforcement)
    }

    pub fn signal(&self, signal: Signal) -> Option<&ChangeDetector> {
        self.measured().find(|(kept, _)| *kept == signal).map(|(_, state)| state)
    }

    pub fn alarm_since(&self, signal: Signal) -> Option<DateTime<Utc>> {
        self.signal(signal)?.alarm_since()
    }

    pub fn regressed_since(&self, group: SignalGroup) -> Option<DateTime<Utc>> {
        match group {
            SignalGroup::BadAnswers => self.bad_answers.alarm_since(),
            _ => self.alarms().filter(|(signal, _)| signal.traits().group == Some(group)).map(|(_, since)| since).min(),
        }
    }

    /// The signals that are alarming, each with its onset.
    pub fn alarms(&self) -> impl Iterator<Item = (Signal, DateTime<Utc>)> {
        self.measured().filter_map(|(signal, state)| Some((*signal, state.alarm_since()?)))
    }

    /// Whether a few more rounds may raise or end an alarm.
    pub fn is_undecided(&self) -> bool {
        self.measured().any(|(_, state)| state.is_undecided())
            || self.bad_answers.is_undecided()
            || self.failing.as_ref().is_some_and(|failing| failing.is_undecided())
    }

    pub fn failing_since(&self) -> Option<DateTime<Utc>> {
        self.failing.as_ref().filter(|failing| failing.is_proven).map(|failing| failing.since)
    }

    /// Whether its requests fail, and the operator has not accepted that.
    pub fn fails_unaccepted(&self) -> bool {
        self.unaccepted_failing().is_some_and(|failing| failing.is_proven)
    }

    pub fn unaccepted_failing(&self) -> Option<&Failing> {
        self.failing.as_deref().filter(|failing| Some(failing.failure.outcome) != self.accepted_failure)
    }

    /// Bursts are left out: more rounds would not bring more of them.
    pub fn is_learning(&self) -> bool {
        self.measured().any(|(signal, state)| *signal != Signal::BatchOverhead && state.is_learning())
    }

    /// Where the masks' time goes while bursts have regressed, and otherwise where the overhead lies.
    pub fn fields(&self) -> Option<FieldCosts> {
        let of_regression = self.alarm_since(Signal::BatchOverhead).is_some();
        let of_masks = self.last_burst().and_then(|last| Some(FieldCosts { of_regression, ..last.fields.clone()? }));
        if of_regression { of_masks.or(self.fields.clone()) } else { self.fields.clone().or(of_masks) }
    }

    /// Takes the profile of the round that it has just observed, and that of its burst.
    pub fn observe_profile(&mut self, profile: Option<&Profile>, of_masks: Option<FieldCosts>) {
        if let Some(last) = self.bursts.last.as_mut().filter(|last| Some(last.time) == self.last_round) {
            last.fields = of_masks;
        }
        let is_regressed = self.regressed_since(SignalGroup::Overhead).is_some();
        let is_suspected = Signal::of(SignalGroup::Overhead)
            .any(|signal| self.signal(signal).is_some_and(ChangeDetector::is_undecided));
        self.fields = profile.and_then(|profile| match is_regressed && !self.normal_profile.is_empty() {
            true => profile.slower_than(&self.normal_profile),
            false => profile.costs(),
        });
        if let Some(profile) = profile.filter(|_| !is_regressed && !is_suspected) {
            self.normal_profile.learn(profile);
        }
    }

    /// What is normal for a signal at these loads.
    pub fn predict(&self, signal: Signal, loads: Loads) -> Option<Prediction> {
        Some(self.signal(signal)?.baseline.fit()?.predict(signal, loads))
    }

    /// A signal's mean over all loads.
    pub fn usual(&self, signal: Signal) -> Option<f64> {
        Some(self.signal(signal)?.baseline.fit()?.level())
    }

    /// How far a signal's level is from its mean over all loads.
    pub fn raw_shift(&self, signal: Signal) -> Option<f64> {
        Some(self.signal(signal)?.level()? - self.usual(signal)?)
    }

    /// What was expected of a signal's last rounds at their load, and what they measured, in its own unit.
    pub fn figures(&self, signal: Signal) -> (Option<f64>, Option<f64>) {
        let Some(state) = self.signal(signal) else { return (None, None) };
        let level = state.level();
        // Taken from the level, so that the two differ by the change even while the load moves.
        let of_rounds = level.zip(state.shift()).map(|(level, shift)| level - shift);
        let baseline = of_rounds.or_else(|| Some(self.predict(signal, state.baseline.loads())?.value));
        // The gap is a ratio; people know the constrained arm's TTFT.
        let scale = match signal {
            Signal::TtftGap => self.signal(Signal::Ttft).and_then(ChangeDetector::level),
            _ => Some(0.0),
        };
        let natural = |value: Option<f64>| Some(signal.natural(value? + scale?));
        (natural(baseline), natural(level))
    }

    /// The signal that represents its group: the first that is alarming, or else judging, or else learning.
    pub fn leading_signal(&self, group: SignalGroup) -> Option<(Signal, &ChangeDetector)> {
        let rank = |(signal, state): &(Signal, &ChangeDetector)| {
            // The gap says nothing of the control's own first token, so it leads only when it alarms.
            let is_judging = state.is_judging() && *signal != Signal::TtftGap;
            (state.alarm_since().is_none(), !is_judging, state.baseline.fit().is_none() || *signal == Signal::TtftGap)
        };
        Signal::of(group).filter_map(|signal| Some((signal, self.signal(signal)?))).min_by_key(rank)
    }

    pub fn status(&self, group: SignalGroup, siblings: impl Fn(Signal) -> Siblings) -> Option<SignalStatus> {
        if group == SignalGroup::BadAnswers {
            let status = self.bad_answers.status()?;
            let since = status.since.or(self.bad_in_bursts_since());
            let regressed = since.is_some();
            return Some(SignalStatus { regressed, since, learning: status.learning && !regressed, ..status });
        }
        let (signal, state) = self.leading_signal(group)?;
        let ((baseline, level), since) = (self.figures(signal), self.regressed_since(group));
        let change = state.shift().map(|shift| signal.share(shift));
        let (learning, regressed) = (baseline.is_none() && since.is_none(), since.is_some());
        let on_step = signal.traits().mean.is_some();
        let learning_progress = learning.then(|| state.baseline.progress(signal, siblings(signal)));
        Some(SignalStatus {
            signal: group,
            learning,
            learning_progress,
            regressed,
            on_step,
            baseline,
            level,
            change,
            since,
            no_page: None,
        })
    }

    pub fn end_alarms(&mut self) {
        self.signals.iter_mut().for_each(|(_, state)| state.end_alarm());
        self.bad_answers.end_alarm();
        self.failing = None;
        self.bursts = self.bursts.of_another_server();
        let accepted_peer_shift = self.conditions.accepted_peer_shift;
        self.conditions = Conditions { accepted_peer_shift, ..self.conditions.of_another_server() };
    }

    pub fn is_sound(&self) -> bool {
        let mut kept = self.earlier.iter().chain(self.before_acceptance.iter().map(|(_, before)| &**before));
        self.signals.iter().all(|(_, state)| state.baseline.is_sound())
            && self.bad_answers.is_sound()
            && self.revisions.iter().all(Summary::is_sound)
            && kept.all(Self::is_sound)
    }
}
