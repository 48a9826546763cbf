//! What replies have shown of a server, which no read-only route tells.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use crate::model::{Answerer, AnswererKind, Sample};
use crate::server::{Adjustments, Shape};

const MOST_NOTES: usize = 64;
/// A pin may be refused because its server has just gone. After this many in a row, the gateway takes none.
const MOST_REFUSED_PINS: u32 = 2;

/// Clones share it.
#[derive(Clone, Default)]
pub struct Learned(Arc<Mutex<Lessons>>);

#[derive(Default)]
pub(super) struct Lessons {
    pub adjustments: Adjustments,
    /// When a refusal last turned out to have no remedy.
    pub gave_up: BTreeMap<Shape, Instant>,
    /// Those that the server has taken. Their own concessions no longer change.
    pub taken: BTreeSet<Shape>,
    /// This and the next hold plain shapes.
    pub tried_switches: BTreeSet<Shape>,
    pub always_thinks: BTreeSet<Shape>,
    /// The model's own in hertz, or when it last could not be found.
    pub sample_rate: Option<Result<u32, Instant>>,
    /// The gateway lists its deployments.
    is_pin_listed: bool,
    /// The lasting server that answered last, before a restart too.
    last: Option<Answerer>,
    refused_pins: u32,
    has_answered: bool,
    notes: Vec<String>,
    notes_taken: usize,
}

impl Learned {
    pub(super) fn lock(&self) -> MutexGuard<'_, Lessons> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn adjustments(&self) -> Adjustments {
        self.lock().adjustments.clone()
    }

    /// Another version may take other fields.
    pub(super) fn forget_fields(&self) {
        let mut lessons = self.lock();
        lessons.adjustments.concessions.retain(|shape, _| *shape != shape.plain());
        (lessons.gave_up, lessons.tried_switches, lessons.always_thinks, lessons.sample_rate) = Default::default();
    }

    /// Something that the user should be told, once.
    pub fn note(&self, words: String) {
        self.lock().note(words);
    }

    pub fn take_notes(&self) -> Vec<String> {
        let mut lessons = self.lock();
        let new = lessons.notes[lessons.notes_taken..].to_vec();
        lessons.notes_taken = lessons.notes.len();
        new
    }

    pub fn has_answered(&self) -> bool {
        self.lock().has_answered
    }

    /// Goes on with the server that answered before a restart.
    pub fn resume_with(&self, last: Option<Answerer>) {
        let mut lessons = self.lock();
        if lessons.last.is_none() {
            lessons.last = last.filter(Answerer::is_lasting);
            lessons.adjustments.pin = lessons.last.clone();
        }
    }

    /// A lasting pin that the gateway's own draw chose. Without a list, another one need not be a replacement.
    pub fn drawn_pin(&self) -> Option<Answerer> {
        let lessons = self.lock();
        lessons.adjustments.pin.clone().filter(|pin| pin.is_lasting() && !lessons.is_pin_listed)
    }
}

impl Lessons {
    fn note(&mut self, words: String) {
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&words) {
            self.notes.push(words);
        }
    }

    /// A worker or pod is pinned for one round, and a listed deployment for as long as it is listed.
    pub fn start_round(&mut self, deployments: &[String]) {
        let pin = &mut self.adjustments.pin;
        pin.take_if(|pin| !pin.is_lasting());
        let last = deployments.iter().find(|&id| self.last.as_ref().is_some_and(|last| last.name == *id));
        let Some(first) = last.or(deployments.first()).filter(|_| self.refused_pins == 0) else { return };
        self.is_pin_listed = true;
        if deployments.len() == 1 {
            *pin = None;
        } else {
            *pin = Some(Answerer { kind: AnswererKind::Deployment, name: first.clone() });
            self.note(format!(
                "the model has {} deployments, and only {first} is probed; to watch another, add a target with its \
                 id as the model",
                deployments.len()
            ));
        }
    }

    /// Pins whoever answered. Says whether the pin is of a kind that the gateway may yet refuse.
    pub fn follow(&mut self, sample: &Sample) -> bool {
        self.has_answered = true;
        self.last = sample.answered_by.clone().filter(Answerer::is_lasting).or(self.last.take());
        if self.adjustments.pin.is_some() {
            self.refused_pins = 0;
            return false;
        }
        let is_open = self.refused_pins < MOST_REFUSED_PINS && !(self.is_pin_listed && self.refused_pins == 0);
        self.adjustments.pin = sample.answered_by.clone().filter(|_| is_open);
        let Some(pin) = self.adjustments.pin.as_ref().filter(|pin| pin.is_lasting()) else { return false };
        self.note(format!("requests are pinned to {pin}"));
        true
    }

    pub fn drop_refused_pin(&mut self) {
        self.adjustments.pin = None;
        self.refused_pins += 1;
        if self.refused_pins == MOST_REFUSED_PINS {
            self.note("the gateway refuses pinning, so a round counts only if one server answers all of it".into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arm, Outcome};

    fn from(kind: AnswererKind, name: &str) -> Sample {
        Sample { answered_by: Some(Answerer { kind, name: name.into() }), ..Sample::new(Arm::Control, Outcome::Ok) }
    }

    fn pin(lessons: &Lessons) -> Option<&str> {
        lessons.adjustments.pin.as_ref().map(|pin| &*pin.name)
    }

    #[test]
    fn a_listed_deployment_stays_pinned_until_it_goes() {
        let learned = Learned::default();
        learned.resume_with("deployment b".parse().ok());
        let mut lessons = learned.lock();
        for (listed, want) in [("a b", Some("b")), ("", Some("b")), ("d c", Some("d")), ("c", None), ("a c", Some("c"))]
        {
            lessons.start_round(&listed.split_whitespace().map(String::from).collect::<Vec<_>>());
            assert_eq!(pin(&lessons), want, "{listed}");
            lessons.follow(&from(AnswererKind::Deployment, want.unwrap_or(listed)));
        }
    }

    #[test]
    fn a_provider_is_kept_and_a_pod_lasts_one_round() {
        for (kind, want) in [(AnswererKind::Provider, "a"), (AnswererKind::Pod, "b")] {
            let mut lessons = Lessons::default();
            for name in ["a", "b"] {
                lessons.start_round(&[]);
                lessons.follow(&from(kind, name));
            }
            assert_eq!(pin(&lessons), Some(want));
        }
    }

    #[test]
    fn a_gateway_that_refuses_pins_is_sent_no_more() {
        let mut lessons = Lessons::default();
        for pins in [true, true, false] {
            assert_eq!(lessons.follow(&from(AnswererKind::Deployment, "a")), pins);
            lessons.drop_refused_pin();
        }
    }
}
