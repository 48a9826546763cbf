//! Gives a series its round.

use chrono::{DateTime, Utc};

use super::failing::Failing;
use super::pool::Pool;
use super::series::SeriesDetector;
use crate::judge::{ChangeDetector, Circumstances, DAY_SECONDS, Improvement, TUNING};
use crate::model::{DetectorOptions, Round, SignalGroup};
use crate::signal::{Lately, Reading, Signal};

/// Earlier set-ups are kept for this long, and an acceptance can be undone as long.
const KEPT_SECONDS: f64 = 30.0 * DAY_SECONDS;
/// A longer gap between rounds is a pause, or a step of the clock.
const MAX_GAP_SECONDS: f64 = 6.0 * 3600.0;
/// Shifts from the mean over all loads at which a crowded server counts as busy: in speed, and in TTFT.
const FELT_SLOWING: f64 = 0.2;
const FELT_DELAY: f64 = 0.7;

impl SeriesDetector {
    /// Returns the improvements that this round made the new normal.
    pub fn observe(&mut self, round: &Round, pool: &Pool<'_>, options: DetectorOptions) -> Vec<(Signal, Improvement)> {
        if !round.setup.is_empty() {
            self.setup.clone_from(&round.setup);
            self.lacks_traffic_digest = false;
        }
        if !round.setup.is_empty() && self.model != round.model {
            self.model = round.model.clone().or(self.model.take());
        }
        self.observe_revision(round);
        self.answered_by = round.answered_by.clone().or(self.answered_by.take());
        let is_recent = |time: DateTime<Utc>| (round.time - time).as_seconds_f64() < KEPT_SECONDS;
        self.earlier.retain(|earlier| earlier.last_round.is_some_and(is_recent));
        self.before_acceptance.take_if(|(time, _)| !is_recent(*time));
        let standing = [self.failing_since(), self.unenforced_since(), self.bad_answers.alarm_since()];
        if self.alarms().next().is_none() && standing == [None; 3] || round.trace_id.is_none() {
            self.conditions.trace_id.clone_from(&round.trace_id);
        }
        let last_round = self.last_round;
        self.keep_pace(round.time, self.is_undecided() || pool.has_news_for(self));
        self.failing = Failing::after(self.failing.take().map(|known| *known), round, last_round, pool).map(Box::new);
        self.accepted_failure.take_if(|_| self.failing.is_none() && round.failure.is_none());
        self.answered = (!round.is_unanswered()).then_some(round.time).or(self.answered);
        self.traffic.observe(&round.load);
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
            _ if !signal.traits().is_watched => true,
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
        // Where step times are judged, only their improvement is reported.
        improvements.retain(|&(improved, _)| {
            !self.signals.iter().any(|(signal, state)| signal.traits().mean == Some(improved) && state.is_judging())
        });
        self.weigh_masks(had_slow_masks, pool, round.time);
        self.observe_pressure(round);
        let regressed =
            [SignalGroup::Decode, SignalGroup::Overhead].iter().any(|&group| self.regressed_since(group).is_some());
        let shortfall = round.load.gpu_ratio.and_then(|_| self.shortfall());
        self.conditions.observe_hardware(round, shortfall, regressed);
        improvements
    }

    /// Ages count usual intervals, so a clock jump hardly moves them.
    /// A round that was brought forward does not shorten the pace.
    fn keep_pace(&mut self, time: DateTime<Utc>, is_early: bool) {
        let gap = self.last_round.replace(time).map_or(0.0, |last| (time - last).as_seconds_f64());
        if gap > 0.0 && !(is_early && gap < self.pace_seconds) {
            let (gap, pace) = (gap.min(MAX_GAP_SECONDS), self.pace_seconds);
            // One gap does not double it.
            let step = TUNING.smoothing * (gap.min(pace / TUNING.smoothing) - pace);
            self.pace_seconds = if pace > 0.0 { pace + step } else { gap };
        }
    }

    fn judge(
        &mut self,
        signal: Signal,
        round: &Round,
        pool: &Pool<'_>,
        options: DetectorOptions,
    ) -> Option<Improvement> {
        let place = self.signals.iter().position(|(kept, _)| *kept == signal);
        let has_baseline = self.signal(signal).is_some_and(|state| state.baseline.fit().is_some());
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
        if place.is_none() && reading.value().is_some_and(|value| !signal.matters_at(value)) {
            return None;
        }
        let stall_ratio = pool.stall_ratio().or(Some(self.stalls.recent));
        let loads = signal.loads(round, Lately { control: self.control_level(signal), stall_ratio });
        let circumstances = Circumstances {
            time: round.time,
            loads,
            error: signal.own_error(round).unwrap_or_default(),
            min_noise: self.min_noise(signal, round),
            pace_seconds: self.pace_seconds,
            siblings: pool.siblings(signal),
            support: &|since| pool.support(signal, since),
            siblings_since: pool.likely_since(signal),
            min_shift: signal.min_shift(options.min_change, |of| self.usual(of)),
            explained_shift: self.explained_shift(signal, round, loads),
            control_regressed: signal.traits().control.is_some_and(|control| self.alarm_since(control).is_some()),
            sensitivity: options.sensitivity,
        };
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
        self.traffic.update_mean(busy);
        // An engine's own new pauses must not become the usual stalls, which would excuse them.
        let is_pausing = !from_load && self.signal(Signal::Decode).is_some_and(|state| state.evidence() > 0.0);
        if round.control.stall_ratio.is_some() && !is_pausing {
            self.stalls.update_mean();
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
}
