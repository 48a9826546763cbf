//! How much of a schema a series has tested: its keywords, and the fields that its answers reach.

use super::{KeywordSchedule, Rounds};
use crate::client::Endpoint;
use crate::model::{Arm, KeywordVerdict, Purpose, Reach, Round, Sample, one_line};
use crate::server::is_self_hosted;
use crate::workload::KEYWORD_WORKLOAD;

const MAX_NAMED: usize = 16;

impl Rounds {
    /// For a series of the default probe. One of them also tests the built-in schemas, where their tokens are free.
    pub fn add_keyword_set(&mut self, endpoint: &Endpoint) {
        let is_free = is_self_hosted(&endpoint.link.replica.target, endpoint.identity.backend);
        if is_free && self.is_builtin && *self.workload.name == *KEYWORD_WORKLOAD {
            self.keyword_set.get_or_insert_with(KeywordSchedule::of_builtin_set);
        }
    }

    /// Tests those that are due, and returns the requests.
    pub(super) async fn test_keywords(&mut self, endpoint: &Endpoint, round: &mut Round) -> Vec<Sample> {
        let generation = self.generation();
        let Some(schedule) = self.keyword_set.as_mut().or(self.own.keywords_of(&generation)) else { return Vec::new() };
        let samples = schedule.advance(endpoint, &self.method, self.keyword_pace, self.epoch).await;
        // A place has another meaning in each of a traffic file's schemas.
        if !self.workload.is_traffic() {
            round.keywords = schedule.held(self.epoch);
        }
        samples
    }

    /// What the server does not enforce, beside what it does: the places of keywords, or some of a file's constraints.
    pub fn unenforced(&self) -> Vec<String> {
        let dropped = Some(self.own.dropped()).filter(|&count| count > 0 && self.enforced_turn.is_some());
        let dropped = dropped.map(|count| format!("{count} of the file's constraints, which are skipped"));
        let broken = self.own.names(KeywordVerdict::is_broken).into_iter().take(MAX_NAMED);
        broken.map(|place| one_line(&place)).chain(dropped).collect()
    }

    /// The places of the keywords that have no verdict.
    pub fn untested(&self) -> Vec<String> {
        let others = Some(self.own.unscheduled()).filter(|&count| {
            count > 0 && self.workload.generation.constraint().is_some_and(|of| of.schema().is_some())
        });
        let others = others.map(|count| format!("those of {count} more of the file's schemas"));
        self.own.names(KeywordVerdict::is_untested).iter().map(|place| one_line(place)).chain(others).collect()
    }

    /// That of the answer with the fewest fields.
    pub(super) fn reach(&self, samples: &[Sample]) -> Option<Reach> {
        let is_answer = |of: &&Sample| (of.purpose, of.arm) == (Purpose::Measure, Arm::Constrained) && of.is_ok();
        let reach = |sample: &Sample| Some(self.example.as_ref()?.reach(sample.text.as_deref()?));
        samples.iter().filter(is_answer).filter_map(reach).min_by_key(|reach| reach.reached)
    }
}
