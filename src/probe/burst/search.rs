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
const MAX_SIZES: usize = 8;
/// A pair of bursts that showed no cost may be followed by so many glances.
const GLANCES: u32 = 3;

/// How much a round's bursts must find out.
#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// A user waits for the figures, so the server's load does not stop the bursts.
    Asked,
    Full,
    /// The constrained burst is enough, if it is as quick as before. That saves nearly half the tokens.
    Glance,
}

/// The figures of a pair of bursts. `None` after a glance that found no change.
pub type Found = Result<Option<(Batch, Option<FieldCosts>)>, NoBatch>;

/// What one workload's earlier bursts showed.
#[derive(Clone, Default)]
pub struct Earlier {
    /// The size at which its masks last showed well.
    enough: Option<u32>,
    free: Option<Free>,
}

/// A constrained burst that cost nothing.
#[derive(Clone)]
struct Free {
    size: u32,
    over_lone_step: f64,
    /// Only its plain answers.
    control: Burst,
    glances_left: u32,
}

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

    pub async fn run(
        &mut self,
        mut send: impl AsyncFnMut(Arm, u32) -> (Burst, Option<NoBatch>),
        room: &mut Room,
        Earlier { enough, free }: &mut Earlier,
        (look, mut most): (Look, u32),
    ) -> Found {
        if most < SMALLEST {
            return Err(NoBatch::Budget);
        }
        let running = self.round.load.running_requests.unwrap_or_default();
        room.slots = room.slots.and_then(|(slots, rounds)| Some((slots, rounds.checked_sub(1)?)));
        let mut are_masks_expected = enough.is_some();
        let may_glance = |of: &Free| look == Look::Glance && of.glances_left > 0 && of.size == room.fit(most, running);
        if let Some(before) = free.take().filter(may_glance) {
            let sent = send(Arm::Constrained, before.size).await;
            let is_sound = sent.1.is_none() && sent.0.samples().all(Sample::is_ok) && room.takes(&sent.0, running);
            let is_as_before = is_sound
                && bad_answers(&before.control, &sent.0).is_empty()
                && step::over_lone_step(&sent.0, self.round)
                    .is_some_and(|now| step::is_like(now, before.over_lone_step));
            are_masks_expected = is_sound;
            self.note(sent.0);
            if is_as_before {
                (*free, self.bad) = (Some(Free { glances_left: before.glances_left - 1, ..before }), Some(Vec::new()));
                return Ok(None);
            }
        }
        for _ in 0..MAX_SIZES {
            let largest = Some(room.fit(most, running)).filter(|&size| size >= SMALLEST).ok_or(NoBatch::NoSlots)?;
            let size = enough.map_or(largest, |enough| enough.min(largest));
            let control = self.keep(send(Arm::Control, size.min(FIRST.max(2 * room.grown))).await, room, running)?;
            if !room.takes(&control, running) || control.size() < size {
                continue;
            }
            let mut sent = send(Arm::Constrained, size).await;
            let mut bad = bad_answers(&control, &sent.0);
            let mut found = step::batch([&control, &sent.0], self.round, self.constraint);
            let shows_masks = found.as_ref().is_some_and(|(batch, _)| batch.mask.is_some());
            // One bad answer may be the model's own whim, and one run of slow steps the prefill of a long prompt.
            let mut is_unconfirmed = !bad.is_empty() || (shows_masks && !are_masks_expected);
            while is_unconfirmed {
                self.note(std::mem::replace(&mut sent, send(Arm::Constrained, size).await).0);
                let bad_before = std::mem::replace(&mut bad, bad_answers(&control, &sent.0));
                is_unconfirmed = bad_before.is_empty() && !bad.is_empty();
                found = step::batch([&control, &sent.0], self.round, self.constraint);
            }
            self.bad = Some(bad).filter(|_| sent.0.size() > 0);
            let constrained = self.keep(sent, room, running)?;
            let was_cut = constrained.size() < size || constrained.own.iter().any(|sample| self.is_late(sample));
            if !was_cut {
                room.takes(&constrained, running);
            }
            match found.filter(|_| constrained.size() == size) {
                Some(found) => {
                    *enough = enough_for(&found.0);
                    if enough.is_some() || size == largest {
                        let is_free = found.0.is_free() && self.bad.as_ref().is_some_and(Vec::is_empty);
                        *free =
                            step::over_lone_step(&constrained, self.round).filter(|_| is_free).map(|over_lone_step| {
                                let control = Burst { own: Vec::new(), plain: control.plain };
                                Free { size, over_lone_step, control, glances_left: GLANCES }
                            });
                        return Ok(Some(found));
                    }
                }
                None if was_cut && size > SMALLEST => most = (size / 4).max(SMALLEST),
                None => break,
            }
        }
        Err(NoBatch::TooFewSteps)
    }

    fn note(&mut self, burst: Burst) {
        self.bursts.extend(Some(burst).filter(|burst| burst.size() > 0));
    }

    fn is_late(&self, sample: &Sample) -> bool {
        sample.chunks.last().is_some_and(|last| sample.sent + last.at >= self.shape.most_time)
    }

    /// Ends the search unless all of the burst's requests can be timed.
    fn keep(&mut self, sent: (Burst, Option<NoBatch>), room: &mut Room, running: f64) -> Result<Burst, NoBatch> {
        let (burst, spoiled) = sent;
        self.note(burst.clone());
        // A gateway's limit is a number of slots too, and so is a queue that outlasts the burst.
        let found_no_slot = |sample: &Sample| {
            matches!(sample.outcome, Outcome::RateLimited | Outcome::Timeout) || sample.status == Some(503)
        };
        if burst.own.iter().any(found_no_slot) {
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
