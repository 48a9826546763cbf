//! All that is known of one series.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use super::gauge::Gauge;
use super::load::Traffic;
use super::watch::{Improvement, Occasion, Watch};
use crate::model::{DetectorOptions, Round, Signal, SignalStatus};

/// No one feels a first token that is this much later.
const LEAST_DELAY_SECONDS: f64 = 0.010;
/// Like machines differ by a few percent, so a baseline from another replica fits only this well.
const LEAST_INHERITED_SHIFT: f64 = 0.06;
/// A longer gap between rounds is a pause, or a step of the clock.
const LONGEST_GAP_SECONDS: f64 = 6.0 * 3600.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Track {
    pub setup: String,
    pub last_round: Option<DateTime<Utc>>,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    pub accepted: Option<DateTime<Utc>>,
    inherited: bool,
    pub traffic: Traffic,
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
        Gauge::of(signal).iter().find_map(|&gauge| self.alarm_since(gauge))
    }

    /// Returns the improvements that this round made the new normal.
    pub fn observe(&mut self, round: &Round, options: DetectorOptions) -> Vec<(Gauge, Improvement)> {
        if self.setup.is_empty() {
            self.setup.clone_from(&round.setup);
        }
        let gap_seconds = self.keep_pace(round.time);
        self.traffic.observe(&round.load, gap_seconds);
        self.conditions.observe(round);
        if round.discarded {
            return Vec::new();
        }
        let improvements = Gauge::ALL.iter().filter_map(|&gauge| Some((gauge, self.judge(gauge, round, options)?)));
        let improvements: Vec<_> = improvements.collect();
        for (improved, _) in &improvements {
            let followers = self.watches.iter_mut().filter(|(gauge, _)| gauge.control() == Some(*improved));
            followers.for_each(|(_, watch)| watch.follow_control());
        }
        self.observe_pressure(round.time);
        let regressed = [Gauge::Decode, Gauge::Overhead].iter().any(|&gauge| self.alarm_since(gauge).is_some());
        let shortfall = round.load.gpu_ratio.and_then(|_| self.shortfall());
        self.conditions.observe_hardware(round, shortfall, regressed);
        improvements
    }

    /// Returns the time since the last round. Ages are counted in paces, so a step of the clock hardly moves them.
    fn keep_pace(&mut self, time: DateTime<Utc>) -> f64 {
        let gap = self.last_round.replace(time).map_or(0.0, |last| (time - last).as_seconds_f64());
        if gap > 0.0 {
            let (gap, pace) = (gap.min(LONGEST_GAP_SECONDS), self.pace_seconds);
            self.pace_seconds = if pace > 0.0 { pace + 0.2 * (gap.min(4.0 * pace) - pace) } else { gap };
        }
        gap
    }

    fn judge(&mut self, gauge: Gauge, round: &Round, options: DetectorOptions) -> Option<Improvement> {
        let place = self.watches.iter().position(|(kept, _)| *kept == gauge);
        let Some(reading) = gauge.read(round) else {
            // Compiling is measured only now and then.
            if gauge != Gauge::Compile {
                self.watches.get_mut(place?)?.1.miss();
            }
            return None;
        };
        let occasion = Occasion {
            time: round.time,
            pace_seconds: self.pace_seconds,
            load: self.traffic.on(gauge),
            least_shift: self.least_shift(gauge),
            excuse: self.excuse(gauge).unwrap_or_default() + self.own_delay(gauge, round).unwrap_or_default(),
            flattered: gauge.control().is_some_and(|control| self.alarm_since(control).is_some()),
            options,
        };
        let place = place.unwrap_or_else(|| {
            self.watches.reserve_exact(1);
            self.watches.push((gauge, Watch::default()));
            self.watches.len() - 1
        });
        self.watches.get_mut(place)?.1.observe(gauge, reading, &occasion)
    }

    fn least_shift(&self, gauge: Gauge) -> f64 {
        match gauge {
            Gauge::Ttft | Gauge::TtftGap => {
                self.usual(Gauge::Ttft).map_or(0.0, |ttft| (LEAST_DELAY_SECONDS / ttft.exp()).ln_1p())
            }
            Gauge::Decode | Gauge::Rtf if self.inherited => LEAST_INHERITED_SHIFT,
            _ => 0.0,
        }
    }

    /// A constraint's fixed cost is a larger share of a faster control, so a gain in the control excuses some
    /// of that share. Where the load is unknown, that gain is also the only sign of a quiet server.
    fn excuse(&self, gauge: Gauge) -> Option<f64> {
        let gain = -self.watch(gauge.control()?)?.shift()?;
        let chance = if self.traffic.now.is_some() { 0.04 } else { 0.0 };
        let part = if gauge == Gauge::Overhead { 0.5 } else { 0.8 };
        Some(part * (gain - chance).max(0.0))
    }

    /// A prober that waits for a CPU, though not long enough to spoil the round, sees the first token that much later.
    fn own_delay(&self, gauge: Gauge, round: &Round) -> Option<f64> {
        let lag = round.prober_lag.filter(|lag| gauge.signal() == Some(Signal::Ttft) && lag.0 > 0.0)?;
        Some((lag.0 / self.usual(Gauge::Ttft)?.exp()).ln_1p()).filter(|shift| shift.is_finite())
    }

    /// A gauge's mean over all loads.
    fn usual(&self, gauge: Gauge) -> Option<f64> {
        Some(self.watch(gauge)?.baseline.expect(None, &gauge.traits())?.0.estimate.value)
    }

    /// How far a gauge's level is from its mean over all loads.
    pub fn raw_shift(&self, gauge: Gauge) -> Option<f64> {
        Some(self.watch(gauge)?.level()? - self.usual(gauge)?)
    }

    fn observe_pressure(&mut self, time: DateTime<Utc>) {
        let felt = |(gauge, least)| {
            self.raw_shift(gauge).is_some_and(|shift| shift > least) || self.alarm_since(gauge).is_some()
        };
        let queueing = self.traffic.is_queueing();
        let pressed = queueing || self.traffic.is_crowded();
        let busy = pressed && [(Gauge::Decode, 0.2), (Gauge::Rtf, 0.2), (Gauge::Ttft, 0.7)].into_iter().any(felt);
        self.conditions.busy.set(busy, time);
        self.conditions.queueing.set(queueing, time);
        self.traffic.get_used(busy);
    }

    /// The share by which this workload's speed is under the normal speed of free text.
    fn shortfall(&self) -> Option<f64> {
        let control = self.alarm_since(Gauge::Decode).and_then(|_| self.watch(Gauge::Decode)?.shift());
        let constraint = self.watch(Gauge::Overhead).and_then(Watch::level);
        control.or(constraint)?;
        Some(Gauge::Decode.share(control.unwrap_or_default() + constraint.unwrap_or_default()))
    }

    /// A gauge's baseline at the present load, and its level, in its own unit.
    pub fn figures(&self, gauge: Gauge) -> (Option<f64>, Option<f64>) {
        let Some(watch) = self.watch(gauge) else { return (None, None) };
        let expected = watch.baseline.expect(self.traffic.on(gauge), &gauge.traits());
        let baseline = expected.map(|(expected, _)| expected.estimate.value);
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

    /// The gauge that speaks for a signal: one that is alarming, or else its main one.
    pub fn speaker(&self, signal: Signal) -> Option<(Gauge, &Watch)> {
        let mut watches = Gauge::of(signal).iter().filter_map(|&gauge| Some((gauge, self.watch(gauge)?)));
        watches.clone().find(|(_, watch)| watch.alarm_since().is_some()).or_else(|| watches.next())
    }

    pub fn status(&self, signal: Signal) -> Option<SignalStatus> {
        let (gauge, watch) = self.speaker(signal)?;
        let ((baseline, level), since) = (self.figures(gauge), watch.alarm_since());
        let change = watch.shift().map(|shift| gauge.share(shift));
        let (learning, regressed) = (baseline.is_none() && since.is_none(), since.is_some());
        Some(SignalStatus { signal, learning, regressed, baseline, level, change, since })
    }

    /// Takes whatever is wrong now as normal.
    pub fn accept(&mut self, now: DateTime<Utc>) {
        for (_, watch) in self.watches.iter_mut().filter(|(_, watch)| watch.alarm_since().is_some()) {
            watch.accept();
            self.accepted = Some(now);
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
