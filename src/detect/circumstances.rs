//! What affects one reading besides its value: its control, and what else could explain it.

use super::series::SeriesDetector;
use crate::model::{Round, SignalGroup};
use crate::signal::{Loads, MAX_STALLS, Signal};

/// The noise of a wait, for each unit of shift that stalls add to a mean time.
const WAIT_NOISE_PER_STALLS: f64 = 2.0;
/// The cache works while it saves this share of its usual time, or the server says that it held the second share.
const WORKING_CACHE_SAVING: f64 = 0.6;
const WORKING_CACHE_TOKENS: f64 = 0.8;

impl SeriesDetector {
    /// The level of a signal's control, unless that has regressed and so no longer shows the load.
    pub fn control_level(&self, signal: Signal) -> Option<f64> {
        self.signal(signal.traits().control?).filter(|control| control.likely_since().is_none())?.level()
    }

    /// Between two single waits, one prefill ahead of either makes a large difference. The more stalls, the likelier.
    pub fn min_noise(&self, signal: Signal, round: &Round) -> f64 {
        let applies = matches!(signal, Signal::TtftGap | Signal::Compile) && self.stalls.are_from_load(&self.traffic);
        let share = round.arms().filter_map(|(_, arm)| arm.stall_ratio).fold(self.stalls.recent, f64::max);
        if applies { -WAIT_NOISE_PER_STALLS * (-share.min(MAX_STALLS)).ln_1p() } else { 0.0 }
    }

    /// `f64::MAX` explains any shift but a timeout, which is infinitely slow.
    pub fn explained_shift(&self, signal: Signal, round: &Round, loads: Loads) -> f64 {
        let shifts = [
            self.slower_control(signal, loads),
            self.own_delay(signal, round),
            self.others_stalls(signal, round),
            self.of_long_prompt(signal, round),
            self.unchanged_masks(signal, round),
            self.smaller_chunks(signal),
            self.slower_tokens(signal, round),
        ];
        shifts.into_iter().flatten().sum()
    }

    /// Load makes a constraint's share smaller, but a slower machine does not. A control that is slower than ever
    /// may mean either, so the share need not fall any further.
    fn slower_control(&self, signal: Signal, loads: Loads) -> Option<f64> {
        let fit = self.signal(signal).filter(|_| signal.follows_control())?.baseline.fit()?;
        let slowest = [Some(fit.lowest_loads()[0]?.max(loads[0]?)), loads[1], loads[2]];
        Some((fit.predict(signal, slowest).value - fit.predict(signal, loads).value).max(0.0))
    }

    /// A server that only streams fewer tokens at a time makes them no slower.
    fn smaller_chunks(&self, signal: Signal) -> Option<f64> {
        let shift = |of| self.signal(of)?.baseline.residual(1);
        let slowing = shift(Signal::Step)? + shift(Signal::StepOverhead).unwrap_or_default();
        (signal == Signal::Speculation && slowing < signal.traits().min_change / 2.0).then_some(f64::MAX)
    }

    /// Tokens that have always been held back take longer when every token does.
    fn slower_tokens(&self, signal: Signal, round: &Round) -> Option<f64> {
        let now = Signal::Decode.read(round).filter(|_| signal == Signal::Silence)?.value()?;
        Some((now - self.usual(Signal::Decode)?).max(0.0))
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

    /// Where other users cause the stalls, they determine the mean speeds, so only the step times can regress.
    fn others_stalls(&self, signal: Signal, round: &Round) -> Option<f64> {
        let has_steps = self.signals.iter().any(|(other, _)| other.traits().mean == Some(signal));
        // A constraint may be so slow that its arm alone has no step time.
        let is_alone = signal == Signal::Overhead
            && round.control.step.is_some()
            && round.constrained.as_ref().is_some_and(|arm| arm.step.is_none());
        (has_steps && !is_alone && self.stalls.are_from_load(&self.traffic)).then_some(f64::MAX)
    }
}
