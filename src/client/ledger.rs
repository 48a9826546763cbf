//! Counts the prober's own requests as a server does, so that they can be taken out of the server's counters.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::recent::{InFlight, SlowCpu};
use crate::model::{Sample, Total, Totals, UserFigure};
use crate::server::{Counters, GaugeLag};

/// Until a reply has been timed.
const SLOW_STEP_SECONDS: f64 = 0.05;

/// Clones share it.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Pages>>);

#[derive(Default)]
struct Pages {
    own: Own,
    in_flight: InFlight,
    slow_cpu: SlowCpu,
}

/// Of all requests so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Own {
    /// Its ITL is counted in tokens, and its tokens a step in chunks.
    known: Totals,
    /// This and the next are the requests and their token limits: of all that were sent, and of those that have ended.
    sent: [f64; 2],
    ended: [f64; 2],
    /// Of those, the ones of which it is unknown what the server counted.
    unknown: [f64; 2],
}

/// A request under way. It has ended when this is dropped.
pub struct Posting {
    ledger: Ledger,
    size: [f64; 2],
    known: Option<Totals>,
}

impl Ledger {
    fn lock(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read(&self) -> Own {
        self.lock().own
    }

    /// `None` if the gauge does not lag.
    pub fn time_of(&self, lag: GaugeLag) -> Option<Duration> {
        let Total { sum, count } = self.read().known[UserFigure::Itl];
        let seconds = match lag {
            GaugeLag::Seconds(seconds) => seconds,
            GaugeLag::Steps(steps) => steps * if count > 0.0 { sum / count } else { SLOW_STEP_SECONDS },
        };
        Duration::try_from_secs_f64(seconds).ok().filter(|lag| !lag.is_zero())
    }

    /// The fewest and the most of the prober's requests that a gauge of this age counts.
    pub fn counted_within(&self, lag: Duration) -> [f64; 2] {
        self.lock().in_flight.within(lag, Instant::now())
    }

    pub fn slow_cpu_cores(&self, seconds: f64) -> Option<f64> {
        self.lock().slow_cpu.cores(seconds, Instant::now())
    }

    fn change(&self, change: impl FnOnce(&mut Own)) {
        let Pages { own, in_flight, .. } = &mut *self.lock();
        change(own);
        in_flight.set(own.in_flight(), Instant::now());
    }

    pub fn post(&self, max_tokens: u32) -> Posting {
        let size = [1.0, max_tokens.into()];
        self.change(|own| add(&mut own.sent, size));
        Posting { ledger: self.clone(), size, known: None }
    }
}

fn add(total: &mut [f64; 2], more: [f64; 2]) {
    *total = [total[0] + more[0], total[1] + more[1]];
}

impl Posting {
    pub fn settle(mut self, sample: &Sample) {
        self.known = counted(sample);
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        self.ledger.change(|own| {
            add(&mut own.ended, self.size);
            match self.known {
                Some(known) => own.known = own.known.plus(known),
                None => add(&mut own.unknown, self.size),
            }
        });
    }
}

fn counted(sample: &Sample) -> Option<Totals> {
    let (mut totals, one) = (Totals::default(), Total { sum: 0.0, count: 1.0 });
    // A gateway gives these by itself.
    if sample.status.is_some_and(|status| status >= 400 && !matches!(status, 401 | 403 | 429 | 502..=504)) {
        totals[UserFigure::Errors] = Total { sum: 1.0, ..one };
        return Some(totals);
    }
    let (later, tpot) = (f64::from(sample.output_tokens?.checked_sub(1)?), sample.finish.and(sample.tpot)?.0);
    // The server's first token may be one that its parser held back.
    let held = sample.chunks.first()?.count.map_or(sample.leading_tokens.unwrap_or(1), |count| count.get());
    let ttft = (sample.ttft?.0 - f64::from(held.saturating_sub(1)) * tpot).max(0.0);
    Some(Totals::of(|figure| match figure {
        UserFigure::Ttft => Total { sum: ttft, ..one },
        UserFigure::Itl => Total { sum: later * tpot, count: later },
        UserFigure::Errors | UserFigure::Preemptions => one,
        UserFigure::TokensPerStep => Total { sum: later, count: (sample.chunks.len() - 1) as f64 },
    }))
}

impl Own {
    /// As it stood during a reading that began at `self` and ended at `later`.
    pub fn until(self, later: Self) -> Self {
        Self { sent: later.sent, ..self }
    }

    pub fn in_flight(&self) -> f64 {
        self.sent[0] - self.ended[0]
    }
}

/// What others asked between two readings. The prober's own share is only estimated, so a figure is left out unless
/// the others' share is the larger.
pub fn users_between((first, own_first): (&Counters, &Own), (last, own_last): (&Counters, &Own)) -> Totals {
    let (all, mut own) = (last.totals.minus(first.totals), own_last.known.minus(own_first.known));
    if last.counts_steps {
        own[UserFigure::Itl].count = own[UserFigure::TokensPerStep].count;
    }
    let [requests, tokens] = [0, 1].map(|at| {
        let open = |own: &Own| own.sent[at] - own.ended[at];
        open(own_first) + open(own_last) + own_last.unknown[at] - own_first.unknown[at]
    });
    let has_fallen = |of: Totals| UserFigure::ALL.iter().any(|&figure| of[figure].count < 0.0 || of[figure].sum < 0.0);
    if first.run.id != last.run.id || has_fallen(all) || has_fallen(own) || requests < 0.0 {
        return Totals::default();
    }
    let users = all.minus(own);
    Totals::of(|figure| {
        let Total { sum, count } = users[figure];
        let (doubt, sum) = match figure {
            UserFigure::Ttft => (requests, sum),
            UserFigure::Itl | UserFigure::TokensPerStep => (tokens, sum),
            // Each unknown request may have been one of the errors.
            UserFigure::Errors => (requests, (sum - requests).min(count).max(0.0)),
            UserFigure::Preemptions => (requests, sum),
        };
        let is_sure = count >= own[figure].count.max(1.0) + 2.0 * doubt && sum >= 0.0;
        if is_sure { Total { sum, count } } else { Total::default() }
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Arm, Chunk, Finish, Outcome, Run, Seconds};

    /// Its parser holds four tokens back, so the server saw a TTFT of 60 ms.
    fn probe() -> Sample {
        let chunk = Chunk { at: Duration::ZERO, count: std::num::NonZero::new(5), end_byte: 0, reasoning: false };
        Sample {
            status: Some(200),
            finish: Some(Finish::Stop),
            ttft: Some(Seconds(0.1)),
            tpot: Some(Seconds(0.01)),
            output_tokens: Some(51),
            chunks: vec![chunk; 47],
            ..Sample::new(Arm::Control, Outcome::Ok)
        }
    }

    /// After so many probes, and users who wait a second for the first token and 20 ms for each of 100 more.
    fn counters(probes: f64, users: f64) -> Counters {
        let totals = Totals::of(|figure| match figure {
            UserFigure::Ttft => Total { sum: 0.06 * probes + users, count: probes + users },
            UserFigure::Itl => Total { sum: 0.5 * probes + 2.0 * users, count: 50.0 * probes + 100.0 * users },
            _ => Total::default(),
        });
        Counters { totals, run: Run::default(), speculates: false, counts_steps: false }
    }

    #[test]
    fn the_probes_are_taken_out_and_never_pass_for_users() {
        let both = Some("TTFT 1.00 s, ITL 20.0 ms");
        for (probes, unseen, users, want) in [
            (4, 0, 10.0, both),
            (0, 0, 1.0, both),
            (4, 0, 3.0, Some("ITL 20.0 ms")),
            (4, 0, 0.0, None),
            (0, 2, 0.0, None),
        ] {
            let ledger = Ledger::default();
            (0..probes).for_each(|_| ledger.post(64).settle(&probe()));
            // One is given up, and the other is still in flight.
            let in_flight = Vec::from_iter((0..unseen).map(|_| ledger.post(64))).pop();
            let last = counters(f64::from(probes + unseen), users);
            let found = users_between((&counters(0.0, 0.0), &Own::default()), (&last, &ledger.read()));
            assert_eq!(found.means(1.0).words().as_deref(), want, "{probes} {unseen} {users}");
            drop(in_flight);
        }
    }

    #[test]
    fn counters_of_another_start_give_nothing() {
        let other = Counters { run: Run { id: Some(1), ..Run::default() }, ..counters(0.0, 90.0) };
        for last in [counters(0.0, 3.0), other] {
            assert!(users_between((&counters(0.0, 50.0), &Own::default()), (&last, &Own::default())).is_empty());
        }
    }
}
