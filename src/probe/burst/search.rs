//! Chooses the sizes of a round's bursts: no larger than the server has room for, nor than the answer needs.

use super::Shape;
use super::answers::bad_answers;
use crate::model::{
    Arm, BadAnswer, Batch, Burst, Constraint, FieldCosts, NoBatch, Outcome, PLAIN_REQUESTS, Round, Sample,
};
use crate::step;

const SMALLEST: u32 = 2 * PLAIN_REQUESTS;
/// The first burst on a server. Each later one is at most twice the largest that ran without a queue.
const FIRST: u32 = 8;
/// This share of a server's slots is left to its users.
const SPARE_SLOTS: f64 = 0.125;
/// A queue may have had a passing cause, so the slots are looked for again after so many rounds with a burst.
const SLOTS_KEPT_ROUNDS: u32 = 200;
/// Once masks show, a burst has this many times the requests that fit under the forward pass.
const PAST_THE_KNEE: f64 = 3.0;
/// A round gives up after so many sizes. Growing from the first to the largest takes four.
const MOST_SIZES: usize = 8;

/// What is known of the room that one server has for bursts.
#[derive(Clone, Copy, Default)]
pub struct Room {
    grown: u32,
    /// The requests that it ran at once when more began to queue, and the rounds for which that is still believed.
    slots: Option<(f64, u32)>,
}

impl Room {
    fn fit(&self, most: u32, running: f64) -> u32 {
        self.slots.map_or(most, |(slots, _)| most.min((slots - (SPARE_SLOTS * slots).floor() - running) as u32))
    }

    /// Whether all of a burst's requests ran together.
    fn takes(&mut self, burst: &Burst, running: f64) -> bool {
        let is_whole = step::together(&burst.own) == burst.own.len();
        if is_whole {
            self.grown = self.grown.max(burst.size());
        } else {
            self.slots = Some((running + step::together(burst.samples()) as f64, SLOTS_KEPT_ROUNDS));
        }
        is_whole
    }
}

pub struct Search<'a> {
    round: &'a Round,
    constraint: Option<&'a Constraint>,
    shape: Shape,
    /// All that were sent, in their order.
    pub bursts: Vec<Burst>,
    /// `None` until answers have been checked.
    pub bad: Option<Vec<Sample>>,
}

impl<'a> Search<'a> {
    pub fn new(round: &'a Round, constraint: Option<&'a Constraint>, shape: Shape) -> Self {
        Self { round, constraint, shape, bursts: Vec::new(), bad: None }
    }

    /// `enough` is the size at which this workload's masks last showed well, and is brought up to date.
    pub async fn run(
        &mut self,
        mut send: impl AsyncFnMut(Arm, u32) -> (Burst, Option<NoBatch>),
        room: &mut Room,
        enough: &mut Option<u32>,
        mut most: u32,
    ) -> Result<(Batch, Option<FieldCosts>), NoBatch> {
        if most < SMALLEST {
            return Err(NoBatch::Budget);
        }
        let running = self.round.load.running_requests.unwrap_or_default();
        room.slots = room.slots.and_then(|(slots, rounds)| Some((slots, rounds.checked_sub(1)?)));
        for _ in 0..MOST_SIZES {
            let largest = Some(room.fit(most, running)).filter(|&size| size >= SMALLEST).ok_or(NoBatch::NoSlots)?;
            let size = enough.map_or(largest, |enough| enough.min(largest));
            let control = self.keep(send(Arm::Control, size.min(FIRST.max(2 * room.grown))).await, room, running)?;
            if !room.takes(&control, running) || control.size() < size {
                continue;
            }
            let mut sent = send(Arm::Constrained, size).await;
            let mut bad = bad_answers(&control, &sent.0);
            if !bad.is_empty() {
                // One bad answer may be the model's own whim.
                self.bursts.push(std::mem::replace(&mut sent, send(Arm::Constrained, size).await).0);
                bad = bad_answers(&control, &sent.0);
            }
            self.bad = Some(bad);
            let constrained = self.keep(sent, room, running)?;
            let was_cut = constrained.size() < size || constrained.own.iter().any(|sample| self.is_late(sample));
            if !was_cut {
                room.takes(&constrained, running);
            }
            let found = step::batch([&control, &constrained], self.round, self.constraint);
            match found.filter(|_| constrained.size() == size) {
                Some(found) => {
                    *enough = enough_for(&found.0);
                    if enough.is_some() || size == largest {
                        return Ok(found);
                    }
                }
                None if was_cut && size > SMALLEST => most = (size / 4).max(SMALLEST),
                None => break,
            }
        }
        Err(NoBatch::TooFewSteps)
    }

    fn is_late(&self, sample: &Sample) -> bool {
        sample.chunks.last().is_some_and(|last| sample.sent + last.at >= self.shape.most_time)
    }

    /// Ends the search unless all of the burst's requests can be timed.
    fn keep(&mut self, sent: (Burst, Option<NoBatch>), room: &mut Room, running: f64) -> Result<Burst, NoBatch> {
        let (burst, spoiled) = sent;
        self.bursts.push(burst.clone());
        // A gateway's limit is a number of slots too.
        if burst.own.iter().any(|sample| sample.outcome == Outcome::RateLimited || sample.status == Some(503)) {
            room.takes(&burst, running);
        }
        if !burst.samples().all(Sample::is_ok) {
            Err(NoBatch::Failed)
        } else if burst.own.iter().any(|sample| sample.bad_answer == Some(BadAnswer::Violated)) {
            Err(NoBatch::Violated)
        } else if burst.own.iter().any(|sample| sample.chunks.is_empty()) {
            Err(NoBatch::TooFewSteps)
        } else {
            spoiled.map_or(Ok(burst), Err)
        }
    }
}

/// `None` while the masks are hidden.
fn enough_for(batch: &Batch) -> Option<u32> {
    let under_the_pass = batch.control_step?.0 / batch.mask?.0;
    Some(((PAST_THE_KNEE * under_the_pass) as u32).saturating_add(PLAIN_REQUESTS).max(FIRST))
}
