//! What affects one reading besides its value: its load, its error, and what else could explain it.

use super::baseline::{Context, RoundInfo};
use super::change::{ChangeDetector, Circumstances};
use super::pool::Pool;
use super::series::SeriesDetector;
use super::tuning::*;
use crate::model::{DetectorOptions, Round, SignalGroup};
use crate::signal::{Scale, Signal};

impl SeriesDetector {
    pub fn circumstances<'a>(
        &self,
        signal: Signal,
        round: &Round,
        pool: &'a Pool<'a>,
        options: DetectorOptions,
    ) -> Circumstances<'a> {
        let error = signal.own_error(round).unwrap_or_default();
        let least_noise = match signal {
            Signal::Overhead => SPEED_ERROR_PER_STALLS * self.stall_shift(round),
            Signal::TtftGap | Signal::Compile => TTFT_ERROR_PER_STALLS * self.stall_shift(round),
            _ => error,
        };
        let excuses = [
            self.gain_of_control(signal),
            self.slowing_of_control(signal),
            self.own_delay(signal, round),
            self.others_stalls(signal, round),
            self.of_long_prompt(signal, round),
            self.unchanged_masks(signal, round),
        ];
        Circumstances {
            time: round.time,
            info: RoundInfo {
                context: self.context(signal),
                error,
                pace_seconds: self.pace_seconds,
                pool: pool.noise(signal),
            },
            pool,
            least_noise,
            least_shift: self.least_shift(signal, options.min_change),
            excuse: excuses.into_iter().flatten().sum(),
            control_regressed: signal.control().is_some_and(|control| self.alarm_since(control).is_some()),
            options,
        }
    }

    /// The most that other requests' stalls added to an arm's mean time. On a quiet server the constrained arm's
    /// pauses are its own.
    fn stall_shift(&self, round: &Round) -> f64 {
        let of_arms = round.arms().map(|(_, arm)| arm.stall_ratio.unwrap_or(HIDING_STALLS));
        let is_busy = self.stalls.are_from_load(&self.traffic)
            && self.signal(Signal::Step).is_some_and(ChangeDetector::is_judging);
        self.stalls.shift(of_arms.filter(|_| is_busy).fold(0.0, f64::max))
    }

    fn least_shift(&self, signal: Signal, min_change: f64) -> f64 {
        let of_machine = if self.inherited && signal.differs_by_machine() { MACHINE_SHIFT } else { 0.0 };
        signal.least_shift(min_change, |of| self.usual(of)).max(of_machine)
    }

    /// A constraint's fixed cost is a larger share of a faster control, so a gain in the control excuses some
    /// of that share. An overhead whose baseline follows the control has allowed for that already.
    fn gain_of_control(&self, signal: Signal) -> Option<f64> {
        let (control, part) = signal.traits().control?;
        let knows_load = self.signal(signal)?.baseline.knows_load(self.context(signal));
        let gain = -self.signal(control)?.shift()?;
        let chance = if knows_load { CHANCE_GAIN } else { 0.0 };
        (knows_load || signal.traits().scale != Scale::Overhead).then(|| part * (gain - chance).max(0.0))
    }

    /// Load makes a constraint's share smaller, but a slower machine does not. A control that is slower than ever
    /// may mean either, so the share need not fall any further.
    fn slowing_of_control(&self, signal: Signal) -> Option<f64> {
        let baseline = &self.signal(signal).filter(|_| signal.traits().scale == Scale::Overhead)?.baseline;
        let now = self.context(signal);
        let slowest = Context { second: baseline.slowest_pace().filter(|&pace| pace < now.second)?, ..now };
        let normal = |context| Some(self.expect(signal, context)?.estimate.value);
        Some((normal(slowest)? - normal(now)?).max(0.0))
    }

    /// A prober that waits for a CPU, though not long enough to spoil the round, sees the first token that much later.
    fn own_delay(&self, signal: Signal, round: &Round) -> Option<f64> {
        let lag = round.prober_lag.filter(|lag| {
            matches!(signal.traits().group, Some(SignalGroup::Ttft | SignalGroup::FirstAudible)) && lag.0 > 0.0
        })?;
        Some((lag.0 / self.usual(Signal::Ttft)?.exp()).ln_1p()).filter(|shift| shift.is_finite())
    }

    /// A wait that every prompt has, such as a queue or a new hop, is neither prefill nor a lost cache.
    fn of_long_prompt(&self, signal: Signal, round: &Round) -> Option<f64> {
        let (long, usual_cold) = (round.long_prompt?, self.usual(Signal::Prefill)?.exp());
        match signal {
            Signal::Prefill => {
                let delay = round.control.ttft?.0 - self.usual(Signal::Ttft)?.exp();
                Some((delay.max(0.0) / usual_cold).ln_1p())
            }
            Signal::PrefixCache => {
                let (cold, usual_ratio) = (long.cold_ttft?.0, self.usual(signal)?.exp());
                let saves =
                    cold - long.warm_ttft?.0 >= WORKING_CACHE_SAVING * (1.0 - usual_ratio) * usual_cold.min(cold);
                let held = long.cached_tokens.zip(long.input_tokens).map(|(cached, all)| cached / all);
                (saves || held >= Some(WORKING_CACHE_TOKENS)).then_some(f64::MAX)
            }
            _ => None,
        }
    }

    /// Where other users cause the stalls, they determine the mean speed, so only the step time can regress.
    /// More stalls also mean a longer queue and a larger batch.
    fn others_stalls(&self, signal: Signal, round: &Round) -> Option<f64> {
        let has_steps = round.control.step.is_some() || self.signal(Signal::Step).is_some();
        let excuse = match signal {
            // Finite, so that a timeout, which is infinitely slow, still counts.
            Signal::Decode if has_steps => f64::MAX,
            Signal::Step if !self.signal(signal)?.baseline.knows_load(self.context(signal)) => {
                STEP_PER_STALL_ODDS * self.stalls.rise()
            }
            Signal::Ttft | Signal::Prefill => TTFT_PER_STALL_ODDS * self.stalls.rise(),
            _ => return None,
        };
        self.stalls.are_from_load(&self.traffic).then_some(excuse)
    }
}
