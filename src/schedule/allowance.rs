//! Spreads one daily budget over the day, fairly among its series, and keeps some of it for confirming a suspicion.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::model::Series;

const DAY_SECONDS: f64 = 86_400.0;
/// The share of the budget that can be saved up. The rest comes in evenly.
const SAVED_SHARE: f64 = 0.2;
/// Savings below this share are for confirming. Those above it go to any round, as while a baseline is learned.
const RESERVE_SHARE: f64 = 0.1;
/// The share of the income that the series' regular turns take. The rest fills the reserve again.
const REGULAR_SHARE: f64 = 0.8;
/// A series that has not asked for this long, and two of its turns, is taken to have gone.
const FORGOTTEN: Duration = Duration::from_secs(3600);

/// Amounts are shares of the budget.
pub struct Allowance {
    saved: f64,
    updated: Instant,
    claims: HashMap<Series, Claim>,
    /// What one round of each series takes.
    claimed: f64,
    /// What their schedules take in a day.
    scheduled: f64,
}

/// What a series asks for.
#[derive(Clone, Copy)]
pub struct Demand<Amount> {
    /// The most that a round takes.
    pub estimate: Amount,
    /// By a schedule that the user gave.
    pub rounds_a_day: Option<f64>,
    pub is_confirming: bool,
}

struct Claim {
    share: f64,
    rounds_a_day: Option<f64>,
    asked: Instant,
    ran: Option<Instant>,
}

impl Claim {
    /// The schedule `auto` would take more than there is.
    fn a_day(&self) -> f64 {
        self.rounds_a_day.map_or(2.0, |rounds| rounds * self.share)
    }
}

impl Allowance {
    /// `spent` has gone in the `seconds` since midnight, so a restart brings no new savings.
    pub fn new(spent: f64, seconds: f64, now: Instant) -> Self {
        let saved = (SAVED_SHARE + income(seconds) - spent).clamp(0.0, SAVED_SHARE);
        Self { saved, updated: now, claims: HashMap::new(), claimed: 0.0, scheduled: 0.0 }
    }

    /// Whether a series may have a round now. Until it has had one, it claims its estimate.
    pub fn allows(&mut self, series: &Series, demand: Demand<f64>, now: Instant) -> bool {
        let passed = now.saturating_duration_since(std::mem::replace(&mut self.updated, now));
        self.saved = (self.saved + income(passed.as_secs_f64())).min(SAVED_SHARE);
        let known = self.remove(series);
        let (share, ran) = known.map_or((demand.estimate, None), |claim| (claim.share, claim.ran));
        self.insert(series, Claim { share, rounds_a_day: demand.rounds_a_day, asked: now, ran });
        let is_due = ran.is_none_or(|ran| now - ran >= self.interval());
        self.pays_for_all() || self.saved > RESERVE_SHARE || (self.saved > 0.0 && (is_due || demand.is_confirming))
    }

    /// Charges `share` instead of what was `booked` for the same round.
    pub fn book(&mut self, series: &Series, booked: f64, share: f64) {
        self.saved += booked - share;
        if self.pays_for_all() {
            self.saved = self.saved.max(0.0);
        }
        if let Some(claim) = self.remove(series) {
            self.insert(series, Claim { share, ran: Some(claim.asked), ..claim });
        }
    }

    fn insert(&mut self, series: &Series, claim: Claim) {
        (self.claimed, self.scheduled) = (self.claimed + claim.share, self.scheduled + claim.a_day());
        self.claims.insert(series.clone(), claim);
    }

    fn remove(&mut self, series: &Series) -> Option<Claim> {
        let claim = self.claims.remove(series)?;
        (self.claimed, self.scheduled) = (self.claimed - claim.share, self.scheduled - claim.a_day());
        Some(claim)
    }

    /// Then the user's schedules are kept as they are, though they spend it all in one night.
    fn pays_for_all(&self) -> bool {
        self.scheduled <= 1.0
    }

    /// The wait between a series' rounds that the budget can always pay for.
    fn interval(&self) -> Duration {
        Duration::try_from_secs_f64(self.claimed / (REGULAR_SHARE * income(1.0))).unwrap_or_default().min(LONGEST)
    }

    /// `None` if the series is not held up.
    pub fn interval_of(&self, series: &Series) -> Option<Duration> {
        (self.claims.contains_key(series) && !self.pays_for_all()).then(|| self.interval())
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.claims.retain(|_, claim| {
            let two_turns = claim.rounds_a_day.map_or(0.0, |rounds| 2.0 * DAY_SECONDS / rounds);
            now.saturating_duration_since(claim.asked).as_secs_f64() < FORGOTTEN.as_secs_f64() + two_turns
        });
        self.scheduled = self.claims.values().map(Claim::a_day).sum();
        self.claimed = self.claims.values().map(|claim| claim.share).sum();
    }
}

/// It keeps the sums of times far from overflowing.
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

fn income(seconds: f64) -> f64 {
    (1.0 - SAVED_SHARE) * seconds / DAY_SECONDS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;
    use crate::schedule::tests::at;

    /// Of 500,000 tokens a day, in rounds of 500 to 2,500.
    const SHARES: [f64; 5] = [0.001, 0.001, 0.002, 0.003, 0.005];

    fn series(index: usize) -> Series {
        let (target, replica, probe) = ("t".into(), "".into(), "p".into());
        Series { target, replica, probe, workload: index.to_string().as_str().into(), kind: Kind::Json }
    }

    /// Every series asks each minute. Returns the minute and the series of each round.
    fn run(allowance: &mut Allowance, minutes: std::ops::Range<u64>, is_confirming: bool) -> Vec<(u64, usize)> {
        let asks = minutes.flat_map(|minute| (0..SHARES.len()).map(move |index| (minute, index)));
        let is_run = |&(minute, index): &(u64, usize)| {
            let demand = Demand { estimate: SHARES[index], rounds_a_day: Some(1440.0), is_confirming };
            let allowed = allowance.allows(&series(index), demand, at(60 * minute).instant);
            allowed.then(|| allowance.book(&series(index), 0.0, SHARES[index])).is_some()
        };
        asks.filter(is_run).collect()
    }

    #[test]
    fn a_budget_lasts_the_day_and_every_series_gets_its_turns() {
        let mut allowance = Allowance::new(0.0, 0.0, at(0).instant);
        let rounds = run(&mut allowance, 0..1440, false);
        let spent = |until| rounds.iter().filter(|round| round.0 < until).map(|round| SHARES[round.1]).sum::<f64>();
        assert!(spent(120) < 0.2 && (0.85..=1.0).contains(&spent(1440)), "{} {}", spent(120), spent(1440));
        for index in 0..SHARES.len() {
            let minutes = Vec::from_iter(rounds.iter().filter(|round| round.1 == index).map(|round| round.0));
            let longest = minutes.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
            assert!(longest <= allowance.interval().as_secs() / 60 + 1 && minutes[minutes.len() - 1] > 1400);
        }
    }

    #[test]
    fn a_suspicion_is_confirmed_at_once_and_its_reserve_comes_back() {
        let mut allowance = Allowance::new(0.0, 0.0, at(0).instant);
        for day in [0, 1440] {
            run(&mut allowance, day..day + 1435, false);
            assert_eq!(run(&mut allowance, day + 1435..day + 1440, true).len(), 25);
        }
    }

    #[test]
    fn a_nightly_schedule_that_fits_runs_whole() {
        let mut allowance = Allowance::new(0.0, 0.0, at(0).instant);
        let demand = Demand { estimate: 0.1, rounds_a_day: Some(1.0), is_confirming: false };
        for (night, index) in (0..3).flat_map(|night| (0..9).map(move |index| (night, index))) {
            assert!(allowance.allows(&series(index), demand, at(86_400 * night).instant));
            allowance.book(&series(index), 0.0, 0.1);
        }
        assert_eq!(allowance.interval_of(&series(0)), None);
    }

    #[test]
    fn a_restart_brings_no_new_savings() {
        assert_eq!(run(&mut Allowance::new(0.3, 3600.0, at(0).instant), 0..1, false), []);
    }
}
