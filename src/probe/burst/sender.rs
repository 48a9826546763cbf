//! Sends one burst, its requests a step of the server apart.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Shape, plain};
use crate::client::{Endpoint, Follower, Prepared, Validator};
use crate::model::{Arm, Burst, Deadlines, Generation, NoBatch, Purpose, Sample};
use crate::probe::watch_lag;

const GRACE: Duration = Duration::from_secs(1);

pub struct Sender<'a> {
    endpoint: &'a Endpoint,
    generation: &'a Generation,
    validator: Validator,
    shape: Shape,
    deadlines: Deadlines,
}

impl<'a> Sender<'a> {
    pub fn new(
        endpoint: &'a Endpoint,
        generation: &'a Generation,
        validator: &Validator,
        shape: Shape,
        deadlines: Deadlines,
    ) -> Self {
        let validator = if validator.is_for(generation) { validator.clone() } else { Validator::new(generation) };
        Self { endpoint, generation, validator, shape, deadlines }
    }

    /// The workload's request and the plain one.
    fn prepare(&self, arm: Arm) -> Option<[Prepared; 2]> {
        let Generation::Text(text) = self.generation else { return None };
        let limit = self.shape.max_tokens(arm).min(text.max_tokens);
        let prepare = |generation: Generation| self.endpoint.prepare(generation.with_max_tokens(limit), arm).ok();
        Some([prepare(self.generation.clone())?, prepare(plain(self.generation))?])
    }

    /// The command that repeats one request of the constrained burst.
    pub fn curl(&self, is_plain: bool) -> Option<String> {
        Some(self.endpoint.curl(&self.prepare(Arm::Constrained)?[usize::from(is_plain)]))
    }

    /// Also says why its timings cannot be used. A burst that runs out of time sends no more of its requests.
    pub async fn send(&mut self, arm: Arm, size: u32) -> (Burst, Option<NoBatch>) {
        let Some(requests) = self.prepare(arm) else { return (Burst::default(), Some(NoBatch::Failed)) };
        self.endpoint.open_connections(size as usize).await;
        let start = Instant::now();
        let follow = || Follower { reads: watch::Sender::new(0), until: start + self.shape.most_time };
        let (leader, others) = (follow(), follow());
        let send = async |(index, (is_plain, step)): (usize, (bool, u32))| {
            leader.reads.subscribe().wait_for(|&reads| reads >= step).await.ok()?;
            let (sent, follower) = (Instant::now(), if index == 0 { &leader } else { &others });
            if sent >= follower.until {
                return None;
            }
            let request = &requests[usize::from(is_plain)];
            // A request that has had no output by the burst's end must not stay in the server's queue.
            let deadlines =
                Deadlines { total: self.deadlines.total.min(follower.until - sent + GRACE), ..self.deadlines };
            let reply = self.endpoint.send_followed(request, deadlines, Some(follower)).await;
            follower.reads.send_replace(u32::MAX);
            Some((is_plain, sent - start, reply))
        };
        let (replies, lag) = watch_lag(join_all(self.shape.requests(arm, size).enumerate().map(send))).await;
        let (mut burst, unconstrained) = (Burst::default(), Validator::new(&requests[1].generation));
        for (is_plain, sent, reply) in replies.into_iter().flatten() {
            let (list, validator) =
                if is_plain { (&mut burst.plain, &unconstrained) } else { (&mut burst.own, &self.validator) };
            list.push(Sample { purpose: Purpose::Burst, sent, ..validator.sample(reply).await });
        }
        let is_spoiled = lag.spoils(&burst.own, self.endpoint.is_direct());
        (burst, is_spoiled.then_some(NoBatch::ProberStarved))
    }
}
