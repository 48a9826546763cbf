//! A load: requests that leave on a schedule, under a cap on how many are in flight.
//!
//! One thread keeps the schedule, since a plain sleep is twenty times finer than a runtime's timer; it also builds
//! the requests. The senders only send and read. The caller's thread gets the replies, in batches.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, TryRecvError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rand::prelude::*;
use rand_distr::Gamma;

use super::Senders;
use crate::client::{Prepared, Reply};
use crate::model::Deadlines;

/// How often replies are collected, and a wait looks whether to stop.
const POLL: Duration = Duration::from_millis(20);
/// Sending waits while this many replies are uncollected, so that memory stays bounded.
const MOST_UNCOLLECTED: u64 = 16_384;

/// The times of a seeded gamma process, the first at zero. A burstiness of 1 makes it a Poisson process.
pub fn arrivals(per_second: f64, burstiness: f64, seed: u64) -> impl Iterator<Item = Duration> + Send {
    // Only infinite burstiness has no distribution: its gaps are even.
    let gaps = Gamma::new(burstiness, 1.0 / (per_second * burstiness)).ok();
    let mut random = StdRng::seed_from_u64(seed);
    let mut gap = move || gaps.map_or(1.0 / per_second, |gaps| gaps.sample(&mut random));
    std::iter::successors(Some(0.0), move |at| Some(at + gap())).map_while(|at| Duration::try_from_secs_f64(at).ok())
}

#[derive(Clone, Copy)]
pub struct Pattern {
    pub concurrency: Option<u32>,
    /// Nothing leaves after this. What is in flight then is waited for.
    pub duration: Option<Duration>,
    pub deadlines: Deadlines,
}

/// A request, and the time after the start at which it should leave.
pub struct Due<T> {
    pub at: Duration,
    pub request: Arc<Prepared>,
    pub tag: T,
}

pub struct Answered<T> {
    pub tag: T,
    pub reply: Reply,
    /// When it left, after the start.
    pub left: Duration,
    /// How long it waited for the concurrency cap.
    pub queued: Duration,
    /// How much later than that it left: the client's own delay.
    pub late: Duration,
}

/// Whether a reply must be collected at once: the load was stopped, or sending would soon wait for the backlog.
#[derive(Clone, Copy)]
pub struct Hurried(pub bool);

/// How a load went on the client's side.
pub struct Driven {
    pub sent: u64,
    pub peak_in_flight: u64,
    /// For how long streams went unread, because their thread was busy or had no CPU.
    pub held_up: Duration,
}

impl Senders {
    /// Sends a load, and blocks until all of it is answered or `stop` is set.
    pub fn drive<T: Send + 'static>(
        &mut self,
        requests: impl Iterator<Item = Due<T>> + Send,
        pattern: Pattern,
        stop: &AtomicBool,
        mut collect: impl FnMut(Answered<T>, Hurried),
    ) -> Driven {
        self.take_held_up();
        let (answers, inbox) = mpsc::channel();
        let gate = Arc::new(Gate::default());
        let schedule = Schedule { start: Instant::now(), pattern, stop, gate: &gate };
        std::thread::scope(|scope| {
            scope.spawn(|| schedule.keep(self, requests, answers));
            loop {
                match inbox.try_recv() {
                    Ok(answered) => {
                        let piling = gate.counts().uncollected() > MOST_UNCOLLECTED / 2;
                        collect(answered, Hurried(piling || stop.load(Relaxed)));
                        gate.counts().collected += 1;
                    }
                    Err(TryRecvError::Empty) if !stop.load(Relaxed) => std::thread::sleep(POLL),
                    Err(_) => break,
                }
            }
        });
        let counts = gate.counts();
        Driven { sent: counts.sent, peak_in_flight: counts.peak, held_up: self.take_held_up() }
    }
}

struct Schedule<'a> {
    start: Instant,
    pattern: Pattern,
    stop: &'a AtomicBool,
    gate: &'a Arc<Gate>,
}

impl Schedule<'_> {
    fn keep<T: Send + 'static>(
        &self,
        senders: &mut Senders,
        requests: impl Iterator<Item = Due<T>>,
        answers: mpsc::Sender<Answered<T>>,
    ) {
        let (start, deadlines) = (self.start, self.pattern.deadlines);
        let mut capped_until = Duration::ZERO;
        for Due { at, request, tag } in requests {
            let Some(place) = self.sleep_until(at).and_then(|()| self.admit(senders.most_streams(), &mut capped_until))
            else {
                return;
            };
            let ready = at.max(capped_until);
            let sender = senders.pick();
            let (endpoint, answers) = (sender.endpoint.clone(), answers.clone());
            sender.runtime.spawn(async move {
                let left = start.elapsed();
                let reply = endpoint.send(&request, deadlines).await;
                drop(place);
                // Nobody is listening once the load has been stopped.
                let _ =
                    answers.send(Answered { tag, reply, left, queued: ready - at, late: left.saturating_sub(ready) });
            });
        }
    }

    /// `None` if nothing may leave at that time.
    fn goes_on(&self, at: Duration) -> Option<()> {
        (!self.stop.load(Relaxed) && self.pattern.duration.is_none_or(|end| at < end)).then_some(())
    }

    fn sleep_until(&self, at: Duration) -> Option<()> {
        while let Some(wait) = at.checked_sub(self.start.elapsed()) {
            self.goes_on(at)?;
            std::thread::sleep(wait.min(POLL));
        }
        Some(())
    }

    /// Waits for room. Only a wait for the user's cap is not the client's own delay, and moves `capped_until`.
    fn admit(&self, most_streams: u64, capped_until: &mut Duration) -> Option<Place> {
        let mut counts = self.gate.counts();
        loop {
            self.goes_on(self.start.elapsed())?;
            let in_flight = counts.sent - counts.answered;
            let capped = self.pattern.concurrency.is_some_and(|cap| in_flight >= u64::from(cap));
            if !capped && in_flight < most_streams && counts.uncollected() < MOST_UNCOLLECTED {
                counts.sent += 1;
                counts.peak = counts.peak.max(in_flight + 1);
                return Some(Place(self.gate.clone()));
            }
            counts = self.gate.freed.wait_timeout(counts, POLL).unwrap_or_else(PoisonError::into_inner).0;
            if capped {
                *capped_until = self.start.elapsed();
            }
        }
    }
}

#[derive(Default)]
struct Gate {
    counts: Mutex<Counts>,
    freed: Condvar,
}

#[derive(Default)]
struct Counts {
    sent: u64,
    answered: u64,
    collected: u64,
    peak: u64,
}

impl Counts {
    fn uncollected(&self) -> u64 {
        self.answered.saturating_sub(self.collected)
    }
}

impl Gate {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One request's share of the cap.
struct Place(Arc<Gate>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.counts().answered += 1;
        self.0.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Distribution;

    #[test]
    fn gaps_have_the_rate_and_spread_of_their_gamma_distribution() {
        for (burstiness, spread) in [(1.0, 1.0), (0.25, 2.0), (16.0, 0.25), (f64::INFINITY, 0.0)] {
            let times: Vec<Duration> = arrivals(50.0, burstiness, 7).take(20_000).collect();
            let mut gaps = Distribution::default();
            gaps.record(times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64() * 50.0));
            assert!((gaps.mean().unwrap() - 1.0).abs() < 0.05, "{burstiness}");
            assert!((gaps.deviation().unwrap() - spread).abs() < 0.1, "{burstiness}");
        }
    }

    #[test]
    fn the_seed_decides_the_times() {
        let tenth = |seed| arrivals(5.0, 1.0, seed).nth(10);
        assert_eq!(tenth(1), tenth(1));
        assert_ne!(tenth(1), tenth(2));
    }
}
