//! Gives a round's replies to the estimator of step times, off the thread that times streams.

use std::cmp::Reverse;

use super::Rounds;
use super::summary::{is_timed, pace};
use crate::model::{Arm, Generation, Kind, Purpose, Round, Sample, Timings};
use crate::os::compute;
use crate::step::{self, MAX_REPLIES_A_TURN, Profile, Replies, Reply};

impl Rounds {
    /// Adds the step times to a round that has been summed up.
    pub(super) async fn time_steps(
        &mut self,
        round: &mut Round,
        samples: &[Sample],
        generation: &Generation,
    ) -> (Timings, (Replies, Option<Profile>)) {
        let measured: Vec<&Sample> = samples.iter().filter(|sample| sample.purpose == Purpose::Measure).collect();
        let is_usable =
            |sample: &&Sample| is_timed(sample, round) && (round.series.kind == Kind::Text || pace(sample).is_some());
        // The requests that start first are stalled by the prefills of the others, at the same places in every turn.
        let turn = |turn: &[&Sample]| {
            let mut usable = Vec::from_iter(turn.iter().copied().filter(is_usable));
            usable.sort_by_key(|sample| Reverse(sample.chunks.first().map(|first| first.at)));
            usable.into_iter().take(MAX_REPLIES_A_TURN).cloned().collect()
        };
        let turns: Vec<Vec<Sample>> = measured.chunks(self.method.concurrency as usize).map(turn).collect();
        if turns.iter().flatten().all(|sample| sample.chunks.is_empty()) {
            return Default::default();
        }
        let (constraint, constraint_digest) = (generation.constraint().cloned(), self.digest(generation));
        let timings = Timings { constraint, constraint_digest, turns, bursts: Vec::new() };
        let (mut steps, mut timed) = (self.steps.clone(), round.clone());
        let work = compute(move || (steps.time(&mut timed, &timings), steps, timed, timings));
        let Some((found, steps, timed, timings)) = work.await else { return Default::default() };
        (self.steps, *round) = (steps, timed);
        (timings, found)
    }

    /// 1 − the speed of free text beside constrained requests / its speed beside free text. `beside` is by [`Arm`].
    pub(super) fn interference_between(&mut self, beside: &[Sample; 2], generation: &Generation) -> Option<f64> {
        let reply = |sample| Reply::new(sample, self.series.kind, self.digest(generation));
        let replies = beside.each_ref().map(|sample| vec![Vec::from_iter(reply(sample))]);
        let steps = self.interference_steps.estimate(&replies);
        // The neighbours' masks stall the free request too, so where nothing else does, all of its time counts.
        let steps = steps[0].zip(steps[1]).filter(|(free, _)| !(self.steps.is_quiet() && free.is_quiet()));
        let means = pace(&beside[Arm::Control as usize]).zip(pace(&beside[Arm::Constrained as usize]))?;
        let (free, masked) = steps.map_or(means, |(free, masked)| (free.time.0, masked.time.0));
        Some(1.0 - free / masked)
    }

    /// Tells apart the constraints of a traffic file, whose places do not compare.
    fn digest(&self, generation: &Generation) -> u64 {
        if self.workload.is_traffic() { step::digest(generation.constraint()) } else { 0 }
    }
}
