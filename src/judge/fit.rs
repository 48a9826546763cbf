//! The one statistical model. For the logarithm y of a figure:
//!
//! ```text
//!     y = μ + ln(1 + β·(x − x̄)) + m + u + δ + e
//!
//!     x   the loads. A step takes a fixed time and more for each request, so time is linear in them.
//!         A load that is not known counts as x̄, and widens u.
//!     β   normal prior: βⱼ ~ N(b / the number of loads, b²), with b = the signal's elasticity / (1 + x̄ⱼ)
//!     m   the machine: N(0, machine²) for a speed that another replica has learned, and otherwise 0
//!     u   drift, which lasts for several rounds. Var u = E[residual × the moving average of those before]
//!     δ   the regression
//!     e   Student's t, with scale s = max(σ, the round's own error)
//! ```
//!
//! μ and β are found by weighted least squares, kept as moments so that replicas and workloads can be merged. A
//! prediction has the variance
//!
//! ```text
//!     σ² / n + ε² + (x − x̄)ᵀ Cov β (x − x̄) + (κ × the correction)² + (elasticity × ln(x / the highest x seen))²
//! ```
//!
//! There is one rule for outliers: a round that is z scales off has the t's weight, (ν + 1) / (ν + z²).

use serde::{Deserialize, Serialize};

use super::line::Line;
use super::moments::{Mean, Moments};
use super::tuning::{DAY_SECONDS, TUNING};
use crate::model::{FitTerm, Round};
use crate::signal::{LEARNING_ROUNDS, Lately, Loads, MAX_FIGURE, MAX_LOAD, Signal};
use crate::stats::{clip, combined, median, spread};

/// One round's reading.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub value: f64,
    pub loads: Loads,
    /// The standard error that the round gives for itself, or zero.
    pub error: f64,
}

impl Observation {
    pub fn of(signal: Signal, round: &Round, value: f64, lately: Lately) -> Self {
        Self { value, loads: signal.loads(round, lately), error: signal.own_error(round).unwrap_or_default() }
    }
}

/// What a round is judged against. All but `value` are standard deviations.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub value: f64,
    /// Of `value`.
    pub error: f64,
    pub noise: f64,
    pub drift: f64,
    pub machine: f64,
    /// There is no measure of the load, so the day's traffic is part of the drift.
    pub is_blind: bool,
    usual_error: f64,
}

impl Prediction {
    /// The scale s of a round with this error of its own. Errors that usually overstate the noise are scaled down.
    pub fn scale(&self, error: f64) -> f64 {
        self.noise.max(error * (self.noise / self.usual_error).min(1.0))
    }
}

/// What a stored baseline of another form knew.
pub struct Past {
    /// Each with the rounds that it stands for.
    pub points: Vec<(f64, Observation)>,
    pub rounds: f64,
    pub seconds: f64,
    pub noise_variance: f64,
    pub drift_variance: f64,
    /// How far its speed is known to be from that of other replicas.
    pub machine: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fit {
    pub(super) moments: Moments,
    rounds: f64,
    /// For how long it has learned.
    seconds: f64,
    /// σ², without its prior.
    noise: Mean,
    /// Of the inverses of the rounds' own errors.
    precision: Mean,
    /// Var u, without its prior.
    drift: Mean,
    /// The same since `offset` last crossed zero. It counts only once that comes back, or else a slow regression would
    /// widen the normal range as fast as it grew.
    excursion: Mean,
    /// The moving average of the residuals, which estimates u.
    offset: f64,
    /// m, with its precision as the weight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    machine: Option<Mean>,
}

fn t_weight(z: f64) -> f64 {
    ((TUNING.degrees_of_freedom + 1.0) / (TUNING.degrees_of_freedom + z * z)).min(1.0)
}

impl Fit {
    /// From the first rounds, whose outliers show against their median.
    pub fn of(signal: Signal, rounds: &[Observation], pace_seconds: f64) -> Option<Self> {
        let mut values = Vec::from_iter(rounds.iter().map(|round| round.value));
        let (middle, scatter) = (median(&mut values)?, spread(&mut values)?.max(signal.traits().noise));
        let mut fit = Self::default();
        for round in rounds {
            let weight = t_weight((round.value - middle) / scatter.max(round.error));
            fit.add(signal, round, pace_seconds, |_| weight);
        }
        fit.drift.merge(std::mem::take(&mut fit.excursion));
        Some(fit)
    }

    pub fn of_past(past: &Past) -> Self {
        let known = |value| Mean { weight: past.rounds.min(TUNING.memory_rounds), value };
        let (noise, drift) = (known(past.noise_variance), known(past.drift_variance));
        let mut fit = Self { rounds: past.rounds, seconds: past.seconds, noise, drift, ..Self::default() };
        for (weight, point) in &past.points {
            fit.moments.merge(&Moments::point(*weight, point.value - past.machine.unwrap_or_default(), point.loads));
        }
        fit.machine = past.machine.map(|value| Mean { weight: TUNING.misfit.powi(-2), value });
        fit
    }

    pub fn update(&mut self, signal: Signal, round: &Observation, pace_seconds: f64) {
        // Until the noise is known, nothing can be told to be an outlier.
        let knows_noise = self.rounds >= TUNING.delay_rounds as f64;
        self.add(signal, round, pace_seconds, |z| if knows_noise { t_weight(z) } else { 1.0 });
    }

    fn add(&mut self, signal: Signal, round: &Observation, pace_seconds: f64, weight_at: impl Fn(f64) -> f64) {
        let once = |value| Mean { weight: 1.0, value };
        self.precision.add(once(round.error.max(TUNING.misfit).recip()), TUNING.memory_rounds);
        let is_first = self.rounds == 0.0;
        (self.rounds, self.seconds) = (self.rounds + 1.0, self.seconds + pace_seconds);
        if is_first {
            let trust = (signal.traits().noise / round.error).min(1.0);
            self.moments = Moments::point(weight_at(0.0) * trust * trust, round.value, round.loads);
            return;
        }
        let expected = self.predict(signal, round.loads);
        let (residual, scale) = (round.value - expected.value, expected.scale(round.error));
        let (innovation, deviation) = (residual - self.offset, combined(scale, expected.error.hypot(expected.machine)));
        let outlier_weight = weight_at(innovation / deviation);
        let weight = outlier_weight * (expected.noise / scale).powi(2);

        // At a new load the residual is the line's error, and says little of the noise or the drift.
        let share = (scale / deviation).powi(2);
        let memory = TUNING.memory_rounds;
        self.noise.add(Mean { weight: share, value: share * weight * innovation * innovation }, memory);
        let (before, step) = (self.offset, share * weight.sqrt() * innovation);
        self.excursion.merge(Mean { weight: share, value: (before + step) * before });
        self.offset += TUNING.drift_smoothing * step;
        if self.offset * before <= 0.0 {
            // Drift reaches further toward slow than toward fast, and only that side can raise an alarm.
            let ended = std::mem::take(&mut self.excursion);
            self.drift.add(if before > 0.0 { ended } else { Mean::default() }, memory);
        }

        if let Some(machine) = &mut self.machine {
            // The rounds of one excursion of the drift are not independent.
            let variance = scale * scale + LEARNING_ROUNDS as f64 * expected.drift.powi(2);
            machine.merge(Mean { weight: outlier_weight / variance, value: machine.value + residual });
            machine.value = clip(machine.value, TUNING.max_machine_shift());
        }
        if self.moments.loads.iter().zip(round.loads).any(|(seen, load)| seen.is_none() && load.is_some()) {
            self.loosen();
        }
        // After a whole cycle, μ no longer follows u, which may be a slow regression.
        let is_settled = self.seconds >= TUNING.cycle_days[usize::from(expected.is_blind)] * DAY_SECONDS;
        let drift = if is_settled { share * before } else { 0.0 };
        let value = round.value - drift - self.machine.map_or(0.0, |machine| machine.value);
        // The variance grows with the square of the prediction. The last term makes the fit unbiased in the logarithm.
        let weight = weight * (2.0 * (self.level() - expected.value) - residual.max(0.0)).exp();
        self.moments.merge(&Moments::point(weight, value, round.loads));
    }

    pub fn predict(&self, signal: Signal, loads: Loads) -> Prediction {
        let (value, variance) = self.line(signal, self).at(loads);
        let (noise, machine) = (self.noise(signal), self.machine.unwrap_or(Mean { weight: f64::INFINITY, value: 0.0 }));
        let is_blind = self.is_blind(signal) || (signal.follows_traffic() && loads[0].is_none());
        Prediction {
            value: value + machine.value,
            error: (self.variance_of_mean(noise) + variance).sqrt(),
            noise,
            drift: self.drift_with_prior(signal, noise, is_blind),
            machine: machine.weight.sqrt().recip(),
            is_blind,
            usual_error: self.usual_error(),
        }
    }

    /// Through its own mean, with the slopes that `all` shows.
    pub(super) fn line(&self, signal: Signal, all: &Self) -> Line {
        Line::new(signal, &self.moments, &all.moments, all.variance_of_mean(all.noise(signal)))
    }

    fn variance_of_mean(&self, noise: f64) -> f64 {
        noise * noise / self.moments.weight + TUNING.misfit.powi(2)
    }

    /// σ.
    pub fn noise(&self, signal: Signal) -> f64 {
        self.noise_with_prior(signal.traits().noise)
    }

    fn noise_with_prior(&self, prior: f64) -> f64 {
        let mut variance = Mean { weight: TUNING.prior_rounds, value: prior * prior };
        variance.merge(self.noise);
        variance.value.sqrt().max(TUNING.misfit)
    }

    fn usual_error(&self) -> f64 {
        if self.precision.weight > 0.0 { self.precision.value.recip() } else { TUNING.misfit }
    }

    /// σ for a contrast, and its degrees of freedom. Rounds that measure a small noise themselves need few repeats.
    pub(super) fn sampling_noise(&self, signal: Signal) -> (f64, f64) {
        let traits = signal.traits();
        match traits.measures_own_noise && self.usual_error() < traits.noise {
            true => (self.noise_with_prior(self.usual_error()), self.noise.weight + LEARNING_ROUNDS as f64),
            false => (self.noise(signal), self.noise.weight + TUNING.prior_rounds),
        }
    }

    fn drift_with_prior(&self, signal: Signal, noise: f64, is_blind: bool) -> f64 {
        let (traits, loads @ [running, _, stalls]) = (signal.traits(), self.mean_loads());
        // A young fit has not met a day's drift, or a weekend's.
        let youth = |days: f64| (1.0 - self.seconds / DAY_SECONDS / days).max(0.0);
        let mut drift = combined(self.drift.value.max(0.0).sqrt(), traits.drift * youth(TUNING.cycle_days[0]));
        if signal.differs_by_machine() {
            // A server that is noisier than its load explains shares its machine, and will have slow periods.
            let excess = (noise - traits.noise).max(0.0) / (1.0 + loads.iter().flatten().sum::<f64>().ln_1p());
            drift = combined(drift, TUNING.drift_per_noise * excess);
            drift = if is_blind { drift } else { drift.min(TUNING.max_drift) };
        }
        // Where there are stalls there is traffic, and its mix may change at any time.
        let lasting = if running.is_some() { 1.0 } else { stalls.unwrap_or_default().min(1.0) };
        let traffic = if is_blind { self.unknown_load(signal) * youth(TUNING.cycle_days[1]).max(lasting) } else { 0.0 };
        combined(drift, traffic)
    }

    /// The standard deviation that traffic adds where the server does not give it. Stalls show about half of it.
    fn unknown_load(&self, signal: Signal) -> f64 {
        let [.., stalls] = self.mean_loads();
        TUNING.unknown_load * signal.elasticity(self.moments.level) / (1.0 + stalls.unwrap_or_default().min(1.0))
    }

    /// Whether it follows the server's requests, and has never been told them.
    pub fn is_blind(&self, signal: Signal) -> bool {
        signal.follows_traffic() && self.mean_loads()[0].is_none()
    }

    pub fn rounds(&self) -> f64 {
        self.rounds
    }

    /// The mean over all loads.
    pub fn level(&self) -> f64 {
        self.moments.level + self.machine.map_or(0.0, |machine| machine.value)
    }

    pub fn mean_loads(&self) -> Loads {
        self.moments.mean_loads()
    }

    pub fn lowest_loads(&self) -> Loads {
        self.moments.loads.map(|seen| Some(seen?.min))
    }

    /// The present excursion was a real change, so it says nothing of the drift.
    pub fn drop_excursion(&mut self) {
        (self.excursion, self.offset) = Default::default();
    }

    /// Takes δ as normal. That is known only roughly, so the fit is young again.
    pub fn shift(&mut self, by: f64) {
        (self.moments.level, self.seconds) = (self.moments.level + by, 0.0);
        self.loosen();
    }

    /// Lets new rounds soon correct it.
    fn loosen(&mut self) {
        self.moments.weight = self.moments.weight.min(LEARNING_ROUNDS as f64);
    }

    /// Lets its oldest rounds fade. A baseline does not, or it would follow a slow regression.
    pub fn fade(&mut self) {
        self.moments.weight = self.moments.weight.min(TUNING.memory_rounds);
    }

    /// What another replica starts from. This one's m is left out, or else each rollout could lose a few percent unseen.
    pub fn for_another_machine(&self, signal: Signal) -> Self {
        let machine = signal.differs_by_machine().then(|| Mean { weight: TUNING.machine.powi(-2), value: 0.0 });
        Self { machine, ..self.clone() }
    }

    /// Takes in the same signal's rounds on another replica.
    pub fn merge(&mut self, other: &Self) {
        self.moments.merge(&other.moments);
        self.add_counts(other);
    }

    fn add_counts(&mut self, other: &Self) {
        self.rounds += other.rounds;
        self.noise.merge(other.noise);
        self.precision.merge(other.precision);
        self.drift.merge(other.drift);
    }

    /// The mean of several workloads, in proportion to these weights.
    pub(super) fn blend<'a>(parts: impl Iterator<Item = (f64, &'a Self)> + Clone) -> Self {
        let total: f64 = parts.clone().map(|(weight, _)| weight).sum();
        let moments = Moments::blend(parts.clone().map(|(weight, part)| (weight / total, &part.moments)));
        let mut all = Self { moments, ..Self::default() };
        parts.for_each(|(_, part)| all.add_counts(part));
        all
    }

    /// For Prometheus's rules. `all` show the noise and the slopes, and include this one.
    pub fn terms(&self, signal: Signal, all: &[&Self]) -> Vec<FitTerm> {
        let all = Self::blend(all.iter().map(|fit| (fit.moments.weight, *fit)));
        let drift = if self.is_blind(signal) { self.unknown_load(signal) } else { 0.0 };
        self.line(signal, &all).terms(combined(self.variance_of_mean(all.noise(signal)).sqrt(), drift))
    }

    pub fn is_sound(&self) -> bool {
        let means = [self.noise, self.precision, self.drift, self.excursion];
        self.rounds >= 1.0
            && self.moments.weight > 0.0
            && self.level().abs() <= MAX_FIGURE.ln()
            && self.noise.value >= 0.0
            && means.iter().chain(&self.machine).all(|mean| mean.weight >= 0.0)
            && self.moments.loads.iter().flatten().all(|seen| (0.0..=MAX_LOAD).contains(&seen.mean))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step of 14 ms and 0.2 ms more for each request, with 1% of noise.
    fn round(number: u32, running: f64) -> Observation {
        let value = (0.014 + 0.0002 * running).ln() + 0.014 * (f64::from(number) * 2.4).sin();
        Observation { value, loads: [Some(running), None, None], error: 0.0 }
    }

    fn learned(numbers: std::ops::Range<u32>) -> Fit {
        let mut fit = Fit::default();
        numbers.for_each(|number| fit.update(Signal::Step, &round(number, f64::from(5 + number % 20)), 60.0));
        fit
    }

    fn off(fit: &Fit, running: f64) -> (f64, f64) {
        let expected = fit.predict(Signal::Step, [Some(running), None, None]);
        ((expected.value - round(0, running).value).abs(), expected.error)
    }

    #[test]
    fn it_is_close_at_seen_loads_and_unsure_at_others() {
        let fit = learned(0..400);
        let [seen, idle, crowded] = [15.0, 0.0, 100.0].map(|running| off(&fit, running));
        assert!(seen.0 < 0.002 && seen.1 < 0.005 && idle.0 < 0.01 && crowded.1 > 0.2, "{seen:?} {idle:?} {crowded:?}");
        assert!((0.008..0.012).contains(&fit.noise(Signal::Step)), "{fit:?}");
    }

    #[test]
    fn two_merged_halves_predict_what_the_whole_does() {
        let mut merged = learned(0..10);
        merged.merge(&learned(10..20));
        assert!([5.0, 24.0].iter().all(|&running| off(&merged, running).0 < 0.01), "{merged:?}");
    }

    #[test]
    fn an_outlier_to_either_side_is_not_learned_wherever_it_comes() {
        for (place, size) in [0, 1, 20, 100].into_iter().flat_map(|place| [(place, 2.0), (place, -2.0)]) {
            let mut rounds = Vec::from_iter((0..120).map(|number| round(number, 10.0)));
            rounds[place].value += size;
            let mut fit = Fit::of(Signal::Step, &rounds[..30], 60.0).unwrap();
            rounds[30..].iter().for_each(|round| fit.update(Signal::Step, round, 60.0));
            assert!(off(&fit, 10.0).0 < 0.005 && fit.noise(Signal::Step) < 0.02, "{place}, {size}: {fit:?}");
        }
    }
}
