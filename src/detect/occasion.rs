//! What bears on one reading besides its value: its load, its error, and what else could explain it.

use super::baseline::Lesson;
use super::gauge::{Gauge, Scale};
use super::pool::Pool;
use super::track::Track;
use super::tuning::*;
use super::watch::{Occasion, Watch};
use crate::model::{DetectorOptions, Round, Signal};

impl Track {
    pub fn occasion<'a>(
        &self,
        gauge: Gauge,
        round: &Round,
        pool: &'a Pool<'a>,
        options: DetectorOptions,
    ) -> Occasion<'a> {
        let error = gauge.own_error(round).unwrap_or_default();
        let least_noise = match gauge {
            Gauge::Overhead => SPEED_ERROR_PER_STALLS * self.stall_shift(round),
            Gauge::TtftGap | Gauge::Compile => TTFT_ERROR_PER_STALLS * self.stall_shift(round),
            _ => error,
        };
        let excuses = [self.gain_of_control(gauge), self.own_delay(gauge, round), self.others_stalls(gauge, round)];
        Occasion {
            time: round.time,
            lesson: Lesson {
                context: self.context(gauge),
                error,
                pace_seconds: self.pace_seconds,
                pool: pool.noise(gauge),
            },
            pool,
            least_noise,
            least_shift: self.least_shift(gauge),
            excuse: excuses.into_iter().flatten().sum(),
            flattered: gauge.control().is_some_and(|control| self.alarm_since(control).is_some()),
            options,
        }
    }

    /// The most that other requests' stalls added to an arm's mean time. On a quiet server the constrained arm's
    /// pauses are its own.
    fn stall_shift(&self, round: &Round) -> f64 {
        let of_arms = round.arms().map(|(_, arm)| arm.stall_ratio.unwrap_or(HIDING_STALLS));
        let is_busy =
            self.stalls.are_from_load(&self.traffic) && self.watch(Gauge::Step).is_some_and(Watch::is_judging);
        self.stalls.shift(of_arms.filter(|_| is_busy).fold(0.0, f64::max))
    }

    fn least_shift(&self, gauge: Gauge) -> f64 {
        match gauge.traits().signal {
            Some(Signal::Ttft) => {
                self.usual(Gauge::Ttft).map_or(0.0, |ttft| (LEAST_DELAY_SECONDS / ttft.exp()).ln_1p())
            }
            Some(Signal::Decode | Signal::Rtf) if self.inherited => LEAST_INHERITED_SHIFT,
            _ => 0.0,
        }
    }

    /// A constraint's fixed cost is a larger share of a faster control, so a gain in the control excuses some
    /// of that share. An overhead whose baseline follows the control has allowed for that already.
    fn gain_of_control(&self, gauge: Gauge) -> Option<f64> {
        let (control, part) = gauge.traits().control?;
        let knows_load = self.watch(gauge)?.baseline.knows_load(self.context(gauge));
        let gain = -self.watch(control)?.shift()?;
        let chance = if knows_load { CHANCE_GAIN } else { 0.0 };
        (knows_load || gauge.traits().scale != Scale::Overhead).then(|| part * (gain - chance).max(0.0))
    }

    /// A prober that waits for a CPU, though not long enough to spoil the round, sees the first token that much later.
    fn own_delay(&self, gauge: Gauge, round: &Round) -> Option<f64> {
        let lag = round.prober_lag.filter(|lag| gauge.traits().signal == Some(Signal::Ttft) && lag.0 > 0.0)?;
        Some((lag.0 / self.usual(Gauge::Ttft)?.exp()).ln_1p()).filter(|shift| shift.is_finite())
    }

    /// Where other users cause the stalls, the mean speed is theirs to move, and only the step time can regress.
    /// More stalls also mean a longer queue and a larger batch.
    fn others_stalls(&self, gauge: Gauge, round: &Round) -> Option<f64> {
        let has_steps = round.control.step.is_some() || self.watch(Gauge::Step).is_some();
        let excuse = match gauge {
            // Finite, so that a timeout, which is infinitely slow, still counts.
            Gauge::Decode if has_steps => f64::MAX,
            Gauge::Step if !self.watch(gauge)?.baseline.knows_load(self.context(gauge)) => {
                STEP_PER_STALL_ODDS * self.stalls.rise()
            }
            Gauge::Ttft => TTFT_PER_STALL_ODDS * self.stalls.rise(),
            _ => return None,
        };
        self.stalls.are_from_load(&self.traffic).then_some(excuse)
    }
}
