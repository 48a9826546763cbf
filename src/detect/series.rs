//! All that is known of one series.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::bad_answers::BadAnswers;
use super::baseline::Context;
use super::bursts::BurstHistory;
use super::change::{ChangeDetector, Improvement};
use super::conditions::Conditions;
use super::inheritance::OwnLevel;
use super::load::Traffic;
use super::model_change::ModelChange;
use super::normal::Expectation;
use super::pool::{Pool, PooledNoise};
use super::stalls::Stalls;
use super::tuning::*;
use crate::model::{DetectorOptions, FieldCosts, Round, SignalGroup, SignalStatus};
use crate::rollout::Summary;
use crate::signal::{Reading, Scale, Signal};
use crate::step::{NormalProfile, Profile};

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
    /// The newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<Summary>,
    pub last_round: Option<DateTime<Utc>>,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    pub accepted: Option<DateTime<Utc>>,
    /// Its baselines are another replica's, and it has no level of its own yet.
    pub inherited: bool,
    #[serde(default, skip_serializing_if = "OwnLevel::is_unknown")]
    pub own_level: OwnLevel,
    pub traffic: Traffic,
    #[serde(default)]
    pub stalls: Stalls,
    /// The control's pace, as a logarithm, from which overhead's load is counted.
    #[serde(default)]
    pub anchor: Option<f64>,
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
        self.conditions.unenforced_since.filter(|_| !self.turned_off.enforcement)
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
        self.measured().any(|(signal, state)| state.is_undecided(*signal)) || self.bad_answers.is_undecided()
    }

    /// Bursts are left out: more rounds would not bring more of them.
    pub fn is_learning(&self) -> bool {
        self.measured().any(|(signal, state)| *signal != Signal::BatchOverhead && state.is_learning())
    }

    /// Returns the improvements that this round made the new normal.
    pub fn observe(&mut self, round: &Round, pool: &Pool<'_>, options: DetectorOptions) -> Vec<(Signal, Improvement)> {
        if self.setup.len() < round.setup.len() {
            self.setup.clone_from(&round.setup);
        }
        if !round.setup.is_empty() && self.model != round.model {
            self.model = round.model.clone().or(self.model.take());
        }
        self.observe_revision(round);
        self.answered_by = round.answered_by.clone().or(self.answered_by.take());
        let is_recent = |time: DateTime<Utc>| (round.time - time).as_seconds_f64() < KEPT_DAYS * DAY_SECONDS;
        self.earlier.retain(|earlier| earlier.last_round.is_some_and(is_recent));
        self.before_acceptance.take_if(|(time, _)| !is_recent(*time));
        let gap_seconds = self.keep_pace(round.time, self.is_undecided() || pool.has_news_for(self));
        self.traffic.observe(&round.load, gap_seconds);
        self.conditions.observe(round);
        if round.discarded {
            return Vec::new();
        }
        self.bad_answers.observe(round, options.sensitivity);
        self.stalls.observe(round.control.stall_ratio);
        let had_slow_masks = self.alarm_since(Signal::BatchOverhead).is_some();
        let has_burst = self.observe_burst(round);
        let is_held = |of: &Self, signal: Signal| match signal {
            Signal::BatchOverhead => !has_burst,
            // Neither direction may learn what the other has found wrong.
            _ => {
                !signal.can_improve()
                    && of.regressed_since(SignalGroup::AudioLength).is_some()
                    && of.alarm_since(signal).is_none()
            }
        };
        let judge =
            |signal| Some((signal, (!is_held(self, signal)).then(|| self.judge(signal, round, pool, options))??));
        let mut improvements: Vec<_> = Signal::ALL.into_iter().filter_map(judge).collect();
        for (improved, _) in &improvements {
            let followers = self.signals.iter_mut().filter(|(signal, _)| signal.control() == Some(*improved));
            followers.for_each(|(_, state)| state.follow_control());
        }
        // Where step times are judged, only their improvement is reported.
        improvements.retain(|&(improved, _)| {
            !self.signals.iter().any(|(signal, state)| signal.traits().mean == Some(improved) && state.is_judging())
        });
        self.weigh_masks(had_slow_masks, pool, round.time);
        self.learn_own_level();
        self.observe_pressure(round);
        let regressed =
            [SignalGroup::Decode, SignalGroup::Overhead].iter().any(|&group| self.regressed_since(group).is_some());
        let shortfall = round.load.gpu_ratio.and_then(|_| self.shortfall());
        self.conditions.observe_hardware(round, shortfall, regressed);
        improvements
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
            .any(|signal| self.signal(signal).is_some_and(|of| of.is_undecided(signal)));
        self.fields = profile.and_then(|profile| match is_regressed && !self.normal_profile.is_empty() {
            true => profile.slower_than(&self.normal_profile),
            false => profile.costs(),
        });
        if let Some(profile) = profile.filter(|_| !is_regressed && !is_suspected) {
            self.normal_profile.learn(profile);
        }
    }

    /// Returns the time since the last round. Ages count usual intervals, so a clock jump hardly moves them.
    /// A round that was brought forward does not shorten the pace.
    fn keep_pace(&mut self, time: DateTime<Utc>, is_early: bool) -> f64 {
        let gap = self.last_round.replace(time).map_or(0.0, |last| (time - last).as_seconds_f64());
        if gap > 0.0 && !(is_early && gap < self.pace_seconds) {
            let (gap, pace) = (gap.min(LONGEST_GAP_SECONDS), self.pace_seconds);
            let step = PACE_SMOOTHING * (gap.min(LONGEST_GAP_PACES * pace) - pace);
            self.pace_seconds = if pace > 0.0 { pace + step } else { gap };
        }
        gap
    }

    fn judge(
        &mut self,
        signal: Signal,
        round: &Round,
        pool: &Pool<'_>,
        options: DetectorOptions,
    ) -> Option<Improvement> {
        let place = self.signals.iter().position(|(kept, _)| *kept == signal);
        let has_baseline = self.signal(signal).is_some_and(|state| state.baseline.rounds().is_some());
        let mean = signal.traits().mean.filter(|_| !has_baseline);
        // A step time must not learn as normal what the means have already shown to be slow.
        if mean.is_some_and(|mean| self.alarm_since(mean).is_some()) {
            self.signals.retain(|(kept, _)| *kept != signal);
            return None;
        }
        let Some(reading) = signal.read(round).filter(|&reading| mean.is_none() || reading != Reading::TimedOut) else {
            // Compiling is measured only now and then.
            if signal != Signal::Compile {
                self.signals.get_mut(place?)?.1.miss();
            }
            return None;
        };
        if signal.traits().scale == Scale::Overhead && self.anchor.is_none() {
            self.anchor = self.usual(Signal::Decode).or_else(|| self.signal(Signal::Decode)?.level());
        }
        let circumstances = self.circumstances(signal, round, pool, options);
        let place = place.unwrap_or_else(|| {
            self.signals.reserve_exact(1);
            self.signals.push((signal, ChangeDetector::default()));
            self.signals.len() - 1
        });
        let state = &mut self.signals.get_mut(place)?.1;
        let was_alarmed = state.alarm_since().is_some();
        let improvement = state.observe(signal, reading, &circumstances);
        // Other users' stalls would keep the means from showing the recovery for many more rounds.
        if was_alarmed && state.alarm_since().is_none() && self.stalls.are_from_load(&self.traffic) {
            let means = self.signals.iter_mut().filter(|(kept, _)| Some(*kept) == signal.traits().mean);
            means.for_each(|(_, state)| state.end_alarm());
        }
        improvement
    }

    /// The load that affects a signal now.
    pub fn context(&self, signal: Signal) -> Context {
        if signal == Signal::BatchOverhead {
            return Context::default();
        }
        let (requests, kv_cache) = self.traffic.on(signal.traits().load).unzip();
        let second = if signal.traits().scale == Scale::Overhead { self.control_pace(signal) } else { kv_cache };
        Context { requests, second: second.unwrap_or_default() }
    }

    /// The median of a few rounds, since the control's error in one round is also the overhead's.
    fn control_pace(&self, signal: Signal) -> Option<f64> {
        let control = self.signal(signal.control()?)?;
        let level = |most_error| control.baseline.sure_level(LEVEL_ROUNDS, most_error);
        let (value, shift) = level(signal.traits().useless_error).or_else(|| level(f64::INFINITY))?;
        // A regression of the control is not load.
        let regression = if control.proof() >= DATING_PROOF { shift.max(0.0) } else { 0.0 };
        Some(CONTROL_STRETCH * (value - regression - self.anchor?))
    }

    /// What is normal for a signal at this load.
    pub fn expect(&self, signal: Signal, context: Context) -> Option<Expectation> {
        self.signal(signal)?.baseline.expect(context, signal.traits(), PooledNoise::default())
    }

    /// A signal's mean over all loads.
    pub fn usual(&self, signal: Signal) -> Option<f64> {
        Some(self.expect(signal, Context::default())?.estimate.value)
    }

    /// How far a signal's level is from its mean over all loads.
    pub fn raw_shift(&self, signal: Signal) -> Option<f64> {
        Some(self.signal(signal)?.level()? - self.usual(signal)?)
    }

    fn observe_pressure(&mut self, round: &Round) {
        let felt = |(signal, least)| {
            self.raw_shift(signal).is_some_and(|shift| shift > least) || self.alarm_since(signal).is_some()
        };
        let (queueing, from_load) = (self.traffic.is_queueing(), self.stalls.are_from_load(&self.traffic));
        let pressed = queueing || self.traffic.is_crowded();
        let signs = [(Signal::Decode, FELT_SLOWING), (Signal::Rtf, FELT_SLOWING), (Signal::Ttft, FELT_DELAY)];
        let busy = (pressed && signs.into_iter().any(felt)) || (from_load && self.stalls.are_felt());
        self.conditions.busy.set(busy, round.time);
        self.conditions.queueing.set(queueing, round.time);
        self.traffic.get_used(busy);
        // An engine's own new pauses must not become the usual stalls, which would excuse them.
        let is_pausing = !from_load && self.signal(Signal::Decode).is_some_and(|state| state.proof() > 0.0);
        if round.control.stall_ratio.is_some() && !is_pausing {
            self.stalls.get_used();
        }
    }

    /// The share by which this workload's speed is under the normal speed of free text.
    fn shortfall(&self) -> Option<f64> {
        let control =
            self.regressed_since(SignalGroup::Decode).and_then(|_| self.leading_signal(SignalGroup::Decode)?.1.shift());
        let constraint = self.leading_signal(SignalGroup::Overhead).and_then(|(_, state)| state.level());
        control.or(constraint)?;
        Some(Signal::Decode.share(control.unwrap_or_default() + constraint.unwrap_or_default()))
    }

    /// What was expected of a signal's last rounds at their load, and what they measured, in its own unit.
    pub fn figures(&self, signal: Signal) -> (Option<f64>, Option<f64>) {
        let Some(state) = self.signal(signal) else { return (None, None) };
        let level = state.level();
        // Taken from the level, so that the two differ by the change even while the load moves.
        let of_rounds = level.zip(state.shift()).map(|(level, shift)| level - shift);
        let baseline = of_rounds.or_else(|| Some(self.expect(signal, self.context(signal))?.estimate.value));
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
            (
                state.alarm_since().is_none(),
                !is_judging,
                state.baseline.rounds().is_none() || *signal == Signal::TtftGap,
            )
        };
        Signal::of(group).filter_map(|signal| Some((signal, self.signal(signal)?))).min_by_key(rank)
    }

    pub fn status(&self, group: SignalGroup, pool: &Pool) -> Option<SignalStatus> {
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
        let learning_progress = learning.then(|| state.baseline.progress(pool.noise(signal), signal.traits()));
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
        self.bursts = self.bursts.of_another_server();
        let accepted_peer_shift = self.conditions.accepted_peer_shift;
        self.conditions = Conditions { accepted_peer_shift, ..self.conditions.of_another_server() };
    }

    pub fn is_sound(&self) -> bool {
        let mut kept = self.earlier.iter().chain(self.before_acceptance.iter().map(|(_, before)| &**before));
        self.signals.iter().all(|(_, state)| state.baseline.is_sound())
            && self.bad_answers.is_sound()
            && kept.all(Self::is_sound)
    }
}
