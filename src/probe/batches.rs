//! Sends a round's requests a batch at a time, and stops when the server is in trouble.

use std::time::Duration;

use futures_util::future::join_all;

use super::lag::Lag;
use super::summary::failure;
use crate::api::Unsupported;
use crate::client::{Endpoint, Prepared, Validator};
use crate::model::{Arm, Deadlines, Generation, Outcome, Purpose, Sample};

/// The requests of a round so far.
pub(super) struct BatchRunner<'a> {
    endpoint: &'a Endpoint,
    deadlines: Deadlines,
    validator: Validator,
    pub samples: Vec<Sample>,
    /// For how long each arm had measured requests in flight.
    pub running: [Duration; 2],
    /// The server is in trouble, and is asked nothing more in this round.
    pub halted: bool,
    /// The measured requests, each with the place of its record.
    measured: Vec<(usize, Prepared)>,
}

impl<'a> BatchRunner<'a> {
    pub fn new(endpoint: &'a Endpoint, deadlines: Deadlines, validator: Validator) -> Self {
        Self {
            endpoint,
            deadlines,
            validator,
            samples: Vec::new(),
            running: [Duration::ZERO; 2],
            halted: false,
            measured: Vec::new(),
        }
    }

    pub fn are_spoiled_by(&self, lag: Lag) -> bool {
        lag.spoils(&self.samples, self.endpoint.is_direct())
    }

    /// The first bad answer or else the first failure, and its request.
    pub fn evidence(&self) -> Option<(&Sample, &Prepared)> {
        let all = self.measured.iter().filter_map(|(place, request)| Some((self.samples.get(*place)?, request)));
        let failed = all.filter(|(sample, _)| failure(sample).is_some());
        failed.min_by_key(|(sample, _)| sample.bad_answer.is_none())
    }

    /// Takes back the failures from this request on. Their cause was in the request, and has been mended.
    pub fn forgive(&mut self, first: usize) {
        let taken: Vec<_> = self.samples.drain(first..).filter(|sample| sample.status < Some(300)).collect();
        self.samples.extend(taken);
        (self.halted, self.measured, self.running) = Default::default();
    }

    /// Sends requests together, and returns their records in the same order; none after a halt.
    pub async fn take(&mut self, batch: Vec<(Generation, Arm)>, purpose: Purpose) -> Result<&[Sample], Unsupported> {
        let first = self.samples.len();
        if self.halted {
            return Ok(&[]);
        }
        let requests: Vec<Prepared> = batch
            .into_iter()
            .map(|(generation, arm)| self.endpoint.prepare(generation, arm))
            .collect::<Result<_, _>>()?;
        // A batch must start together. The warm-up finds out whether the server is there, and with reqwest leaves the
        // connections open.
        if purpose != Purpose::WarmUp && self.endpoint.is_direct() && requests.len() > 1 {
            self.endpoint.open_connections(requests.len()).await;
        }
        let replies = join_all(requests.iter().map(|request| self.endpoint.send(request, self.deadlines))).await;
        let mut longest = [Duration::ZERO; 2];
        for (request, reply) in requests.into_iter().zip(replies) {
            let validator = if self.validator.is_for(&request.generation) {
                self.validator.clone()
            } else {
                Validator::new(&request.generation)
            };
            let elapsed = reply.elapsed;
            let mut sample = Sample { purpose, ..validator.sample(reply).await };
            if shows_trouble(&sample) {
                self.halted = true;
                // The round ends here, so this request stands for the measured one that would have met the same.
                if purpose == Purpose::WarmUp {
                    sample.purpose = Purpose::Measure;
                }
            }
            if sample.purpose == Purpose::Measure {
                let took = sample.duration.and_then(|took| Duration::try_from_secs_f64(took.0).ok()).unwrap_or(elapsed);
                longest[sample.arm as usize] = longest[sample.arm as usize].max(took);
                self.measured.push((self.samples.len(), request));
            }
            self.samples.push(sample);
        }
        self.running = std::array::from_fn(|arm| self.running[arm] + longest[arm]);
        Ok(&self.samples[first..])
    }
}

/// Whether more requests would only add to the server's trouble, or to the wait.
fn shows_trouble(sample: &Sample) -> bool {
    use Outcome::{Auth, Connect, RateLimited, Timeout, Tls};
    matches!(sample.outcome, Connect | Tls | Timeout | Auth | RateLimited) || sample.status == Some(503)
}
