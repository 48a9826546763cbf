//! All that is known of one series.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::baseline::Context;
use super::conditions::Conditions;
use super::gauge::{Gauge, Scale};
use super::load::Traffic;
use super::normal::Expectation;
use super::pool::{Pool, PooledNoise};
use super::reading::Reading;
use super::stalls::Stalls;
use super::tuning::*;
use super::watch::{Improvement, Watch};
use crate::model::{DetectorOptions, FieldCosts, Round, Signal, SignalStatus};
use crate::step::{NormalProfile, Profile};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Track {
    pub setup: String,
    pub last_round: Option<DateTime<Utc>>,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    pub accepted: Option<DateTime<Utc>>,
    pub inherited: bool,
    pub traffic: Traffic,
    #[serde(default)]
    pub stalls: Stalls,
    /// The control's pace, as a logarithm, from which overhead's load is counted.
    #[serde(default)]
    anchor: Option<f64>,
    #[serde(default, skip_serializing_if = "NormalProfile::is_empty")]
    normal_profile: NormalProfile,
    /// Of the last round.
    #[serde(skip)]
    pub fields: Option<FieldCosts>,
    pub conditions: Conditions,
    watches: Vec<(Gauge, Watch)>,
}

impl Track {
    pub fn watch(&self, gauge: Gauge) -> Option<&Watch> {
        self.watches.iter().find(|(kept, _)| *kept == gauge).map(|(_, watch)| watch)
    }

    pub fn alarm_since(&self, gauge: Gauge) -> Option<DateTime<Utc>> {
        self.watch(gauge)?.alarm_since()
    }

    pub fn regressed_since(&self, signal: Signal) -> Option<DateTime<Utc>> {
        Gauge::of(signal).filter_map(|gauge| self.alarm_since(gauge)).min()
    }

    /// Whether a few more rounds may raise or end an alarm.
    pub fn is_undecided(&self) -> bool {
        self.watches.iter().any(|(gauge, watch)| watch.is_undecided(*gauge))
    }

    pub fn is_learning(&self) -> bool {
        self.watches.iter().any(|(_, watch)| watch.is_learning())
    }

    /// Returns the improvements that this round made the new normal.
    pub fn observe(&mut self, round: &Round, pool: &Pool<'_>, options: DetectorOptions) -> Vec<(Gauge, Improvement)> {
        if self.setup.is_empty() {
            self.setup.clone_from(&round.setup);
        }
        let gap_seconds = self.keep_pace(round.time, self.is_undecided() || pool.has_news_for(self));
        self.traffic.observe(&round.load, gap_seconds);
        self.conditions.observe(round);
        if round.discarded {
            return Vec::new();
        }
        self.stalls.observe(round.control.stall_ratio);
        let judge = |gauge| Some((gauge, self.judge(gauge, round, pool, options)?));
        let mut improvements: Vec<_> = Gauge::ALL.into_iter().filter_map(judge).collect();
        for (improved, _) in &improvements {
            let followers = self.watches.iter_mut().filter(|(gauge, _)| gauge.control() == Some(*improved));
            followers.for_each(|(_, watch)| watch.follow_control());
        }
        // Where step times are judged, theirs is the improvement that is told.
        improvements.retain(|&(improved, _)| {
            !self.watches.iter().any(|(gauge, watch)| gauge.traits().mean == Some(improved) && watch.is_judging())
        });
        self.observe_pressure(round);
        let regressed = [Signal::Decode, Signal::Overhead].iter().any(|&signal| self.regressed_since(signal).is_some());
        let shortfall = round.load.gpu_ratio.and_then(|_| self.shortfall());
        self.conditions.observe_hardware(round, shortfall, regressed);
        improvements
    }

    /// Takes the profile of the round that it has just observed.
    pub fn observe_profile(&mut self, profile: Option<&Profile>) {
        let is_regressed = self.regressed_since(Signal::Overhead).is_some();
        let is_doubted =
            Gauge::of(Signal::Overhead).any(|gauge| self.watch(gauge).is_some_and(|of| of.is_undecided(gauge)));
        self.fields = profile.and_then(|profile| match is_regressed && !self.normal_profile.is_empty() {
            true => profile.slower_than(&self.normal_profile),
            false => profile.costs(),
        });
        if let Some(profile) = profile.filter(|_| !is_regressed && !is_doubted) {
            self.normal_profile.learn(profile);
        }
    }

    /// Returns the time since the last round. Ages are counted in paces, so a step of the clock hardly moves them.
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

    fn judge(&mut self, gauge: Gauge, round: &Round, pool: &Pool<'_>, options: DetectorOptions) -> Option<Improvement> {
        let place = self.watches.iter().position(|(kept, _)| *kept == gauge);
        let has_baseline = self.watch(gauge).is_some_and(|watch| watch.baseline.rounds().is_some());
        let mean = gauge.traits().mean.filter(|_| !has_baseline);
        // A step time must not learn as normal what the means have already shown to be slow.
        if mean.is_some_and(|mean| self.alarm_since(mean).is_some()) {
            self.watches.retain(|(kept, _)| *kept != gauge);
            return None;
        }
        let Some(reading) = gauge.read(round).filter(|&reading| mean.is_none() || reading != Reading::TimedOut) else {
            // Compiling is measured only now and then.
            if gauge != Gauge::Compile {
                self.watches.get_mut(place?)?.1.miss();
            }
            return None;
        };
        if gauge.traits().scale == Scale::Overhead && self.anchor.is_none() {
            self.anchor = self.usual(Gauge::Decode).or_else(|| self.watch(Gauge::Decode)?.level());
        }
        let occasion = self.occasion(gauge, round, pool, options);
        let place = place.unwrap_or_else(|| {
            self.watches.reserve_exact(1);
            self.watches.push((gauge, Watch::default()));
            self.watches.len() - 1
        });
        let watch = &mut self.watches.get_mut(place)?.1;
        let was_alarmed = watch.alarm_since().is_some();
        let improvement = watch.observe(gauge, reading, &occasion);
        // Other users' stalls would keep the means from showing the recovery for many more rounds.
        if was_alarmed && watch.alarm_since().is_none() && self.stalls.are_from_load(&self.traffic) {
            let means = self.watches.iter_mut().filter(|(kept, _)| Some(*kept) == gauge.traits().mean);
            means.for_each(|(_, watch)| watch.end_alarm());
        }
        improvement
    }

    /// The load that bears on a gauge now.
    pub fn context(&self, gauge: Gauge) -> Context {
        let (requests, kv_cache) = self.traffic.on(gauge.traits().load).unzip();
        let second = if gauge.traits().scale == Scale::Overhead { self.control_pace(gauge) } else { kv_cache };
        Context { requests, second: second.unwrap_or_default() }
    }

    /// The median of a few rounds, since the control's error in one round is also the overhead's.
    fn control_pace(&self, gauge: Gauge) -> Option<f64> {
        let control = self.watch(gauge.control()?)?;
        // A regression of the control is not load.
        let regression = control.shift().filter(|_| control.proof() >= DATING_PROOF).unwrap_or_default().max(0.0);
        Some(CONTROL_STRETCH * (control.baseline.value(LEVEL_ROUNDS)? - regression - self.anchor?))
    }

    /// What is normal for a gauge at this load.
    pub fn expect(&self, gauge: Gauge, context: Context) -> Option<Expectation> {
        self.watch(gauge)?.baseline.expect(context, gauge.traits(), PooledNoise::default())
    }

    /// A gauge's mean over all loads.
    pub fn usual(&self, gauge: Gauge) -> Option<f64> {
        Some(self.expect(gauge, Context::default())?.estimate.value)
    }

    /// How far a gauge's level is from its mean over all loads.
    pub fn raw_shift(&self, gauge: Gauge) -> Option<f64> {
        Some(self.watch(gauge)?.level()? - self.usual(gauge)?)
    }

    fn observe_pressure(&mut self, round: &Round) {
        let felt = |(gauge, least)| {
            self.raw_shift(gauge).is_some_and(|shift| shift > least) || self.alarm_since(gauge).is_some()
        };
        let (queueing, from_load) = (self.traffic.is_queueing(), self.stalls.are_from_load(&self.traffic));
        let pressed = queueing || self.traffic.is_crowded();
        let signs = [(Gauge::Decode, FELT_SLOWING), (Gauge::Rtf, FELT_SLOWING), (Gauge::Ttft, FELT_DELAY)];
        let busy = (pressed && signs.into_iter().any(felt)) || (from_load && self.stalls.are_felt());
        self.conditions.busy.set(busy, round.time);
        self.conditions.queueing.set(queueing, round.time);
        self.traffic.get_used(busy);
        // An engine's own new pauses must not become the usual stalls, which would excuse them.
        let is_pausing = !from_load && self.watch(Gauge::Decode).is_some_and(|watch| watch.proof() > 0.0);
        if round.control.stall_ratio.is_some() && !is_pausing {
            self.stalls.get_used();
        }
    }

    /// The share by which this workload's speed is under the normal speed of free text.
    fn shortfall(&self) -> Option<f64> {
        let control = self.regressed_since(Signal::Decode).and_then(|_| self.speaker(Signal::Decode)?.1.shift());
        let constraint = self.speaker(Signal::Overhead).and_then(|(_, watch)| watch.level());
        control.or(constraint)?;
        Some(Gauge::Decode.share(control.unwrap_or_default() + constraint.unwrap_or_default()))
    }

    /// A gauge's baseline at the present load, and its level, in its own unit.
    pub fn figures(&self, gauge: Gauge) -> (Option<f64>, Option<f64>) {
        let Some(watch) = self.watch(gauge) else { return (None, None) };
        let baseline = self.expect(gauge, self.context(gauge)).map(|expected| expected.estimate.value);
        // Taken from the baseline, so that the two differ by the change even while the load moves.
        let level = baseline.map_or(watch.level(), |baseline| Some(baseline + watch.shift()?));
        // The gap is a ratio; people know the constrained arm's TTFT.
        let scale = match gauge {
            Gauge::TtftGap => self.watch(Gauge::Ttft).and_then(Watch::level),
            _ => Some(0.0),
        };
        let natural = |value: Option<f64>| Some(gauge.natural(value? + scale?));
        (natural(baseline), natural(level))
    }

    /// The gauge that speaks for a signal: the first that is alarming, or else judging, or else learning.
    pub fn speaker(&self, signal: Signal) -> Option<(Gauge, &Watch)> {
        let rank = |(gauge, watch): &(Gauge, &Watch)| {
            // The gap says nothing of the control's own first token, so it speaks only when it alarms.
            let is_judging = watch.is_judging() && *gauge != Gauge::TtftGap;
            (watch.alarm_since().is_none(), !is_judging, watch.baseline.rounds().is_none() || *gauge == Gauge::TtftGap)
        };
        Gauge::of(signal).filter_map(|gauge| Some((gauge, self.watch(gauge)?))).min_by_key(rank)
    }

    pub fn status(&self, signal: Signal) -> Option<SignalStatus> {
        let (gauge, watch) = self.speaker(signal)?;
        let ((baseline, level), since) = (self.figures(gauge), self.regressed_since(signal));
        let change = watch.shift().map(|shift| gauge.share(shift));
        let (learning, regressed) = (baseline.is_none() && since.is_none(), since.is_some());
        let on_step = gauge.traits().mean.is_some();
        Some(SignalStatus { signal, learning, regressed, on_step, baseline, level, change, since })
    }

    /// Takes whatever is wrong now as normal.
    pub fn accept(&mut self, now: DateTime<Utc>) {
        if self.regressed_since(Signal::Overhead).is_some() {
            (self.normal_profile, self.fields) = Default::default();
        }
        // Of a step time and its mean, one may not have alarmed yet. It moves too, or it would alarm next.
        let followers = Gauge::ALL.into_iter().filter_map(|step| {
            let mean = step.traits().mean?;
            let shift = self.watch(step)?.shift();
            match (self.alarm_since(step), self.alarm_since(mean)) {
                (Some(_), None) => Some((mean, shift?)),
                (None, Some(_)) => Some((step, shift?)),
                _ => None,
            }
        });
        let followers: Vec<(Gauge, f64)> = followers.collect();
        for (gauge, watch) in &mut self.watches {
            if watch.alarm_since().is_some() {
                watch.accept();
                self.accepted = Some(now);
            } else if let Some(&(_, shift)) = followers.iter().find(|(follower, _)| follower == gauge) {
                watch.move_by(shift);
            }
        }
        let conditions = &mut self.conditions;
        if std::mem::take(&mut conditions.behind_peers).since().is_some() {
            conditions.accepted_peer_shift = conditions.peer_shift.unwrap_or_default();
        }
        conditions.was_enforced &= conditions.unenforced_since.is_none();
    }

    /// Which baseline is best to inherit: the one accepted last, then the best founded. `None` while learning.
    pub fn standing(&self) -> Option<(Option<DateTime<Utc>>, u64)> {
        let rounds = self.watches.iter().filter_map(|(_, watch)| watch.baseline.rounds());
        Some((self.accepted, rounds.reduce(|a, b| a + b)? as u64))
    }

    /// What a new replica starts from: the baselines, without the alarms.
    pub fn bequest(&self) -> Self {
        let baselines = self.watches.iter().filter_map(|(gauge, watch)| Some((*gauge, watch.baseline.bequest()?)));
        Self {
            setup: self.setup.clone(),
            last_round: None,
            pace_seconds: self.pace_seconds,
            accepted: self.accepted,
            inherited: true,
            traffic: self.traffic.bequest(),
            stalls: self.stalls,
            anchor: self.anchor,
            normal_profile: self.normal_profile.clone(),
            fields: None,
            conditions: Conditions { was_enforced: self.conditions.was_enforced, ..Conditions::default() },
            watches: baselines.map(|(gauge, baseline)| (gauge, Watch::starting_from(baseline))).collect(),
        }
    }

    /// Whether a round of this set-up compares with those before. An unknown set-up does.
    pub fn fits(&self, setup: &str) -> bool {
        setup.is_empty() || self.setup.is_empty() || self.setup == setup
    }

    pub fn is_sound(&self) -> bool {
        self.watches.iter().all(|(_, watch)| watch.baseline.is_sound())
    }
}
