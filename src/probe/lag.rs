//! Watches the watcher: a prober that waits for a CPU reports its own delay as the server's.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::pace;
use crate::model::Sample;

const TICK: Duration = Duration::from_millis(20);
/// A lag past this spoils a round. A container that is throttled waits up to twice as long.
const SPOILING_LAG: Duration = Duration::from_millis(50);
/// A shorter lag spoils a round too if it is over a quarter of a stream, but never one as short as this.
const HARMLESS_LAG: Duration = Duration::from_millis(20);
/// Timers are this late even on an idle machine.
const HARMLESS_MEAN: Duration = Duration::from_millis(3);

/// How late a timer was.
#[derive(Clone, Copy, Default)]
pub struct Lag {
    pub worst: Duration,
    mean: Duration,
}

impl Lag {
    /// Whether these requests' timings are the prober's and not the server's.
    ///
    /// A direct read takes all that has come, so it catches up at once. reqwest gives one chunk for each turn of the
    /// thread, so there even short waits add up, and set the pace if the tokens come faster than the turns.
    pub fn spoils(self, samples: &[Sample], is_direct: bool) -> bool {
        let outpaces = |sample: &Sample| sample.tpot.is_some_and(|tpot| tpot.0 < 4.0 * self.mean.as_secs_f64());
        let dwarfs = |sample: &Sample| {
            let stream = sample.duration.zip(sample.ttft).filter(|_| pace(sample).is_some());
            stream.is_some_and(|(end, start)| end.0 - start.0 < 4.0 * self.worst.as_secs_f64())
        };
        self.worst > SPOILING_LAG
            || (self.worst > HARMLESS_LAG && samples.iter().any(dwarfs))
            || (!is_direct && self.mean > HARMLESS_MEAN && samples.iter().any(outpaces))
    }
}

/// Does the work, and returns how late a timer was meanwhile.
pub async fn watch_lag<T>(work: impl Future<Output = T>) -> (T, Lag) {
    let mut work = pin!(work);
    let (mut worst, mut total, mut ticks) = (Duration::ZERO, Duration::ZERO, 0_u32);
    loop {
        let due = Instant::now() + TICK;
        let done = tokio::select! {
            done = &mut work => Some(done),
            () = sleep_until(due) => None,
        };
        let late = due.elapsed();
        (worst, total, ticks) = (worst.max(late), total + late, ticks.saturating_add(1));
        if let Some(done) = done {
            return (done, Lag { worst, mean: total / ticks });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arm, Outcome, Seconds};

    #[tokio::test(start_paused = true)]
    async fn waiting_is_no_lag_but_being_held_up_is() {
        assert!(!watch_lag(tokio::time::sleep(Duration::from_secs(5))).await.1.spoils(&[], true));
        assert!(watch_lag(tokio::time::advance(Duration::from_secs(1))).await.1.spoils(&[], true));
    }

    #[test]
    fn a_lag_spoils_a_short_stream_sooner_than_a_long_one() {
        for (lag, stream, tokens, spoiled) in
            [(40, 0.08, 20, true), (40, 1.0, 20, false), (15, 0.04, 20, false), (40, 0.01, 2, false)]
        {
            let sample = Sample {
                ttft: Some(Seconds(0.5)),
                duration: Some(Seconds(0.5 + stream)),
                answer_tokens: Some(tokens),
                answer_tpot: Some(Seconds(stream / f64::from(tokens))),
                ..Sample::new(Arm::Control, Outcome::Ok)
            };
            let late = Lag { worst: Duration::from_millis(lag), ..Lag::default() };
            assert_eq!(late.spoils(&[sample], true), spoiled, "{lag} ms in {stream} s");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn short_waits_spoil_only_a_fast_stream_that_is_read_a_chunk_at_a_time() {
        let ((), lag) = watch_lag(async {
            for _ in 0..20 {
                tokio::time::advance(TICK + Duration::from_millis(10)).await;
                tokio::task::yield_now().await;
                tokio::task::yield_now().await;
            }
        })
        .await;
        for (tpot, is_direct, spoiled) in [(0.012, false, true), (0.012, true, false), (0.1, false, false)] {
            let sample = Sample { tpot: Some(Seconds(tpot)), ..Sample::new(Arm::Control, Outcome::Ok) };
            assert_eq!(lag.spoils(&[sample], is_direct), spoiled, "{tpot} s a token, direct: {is_direct}");
        }
    }
}
