//! How much of a schema a series has tested: its keywords, and the fields that its answers reach.

use super::{KeywordSchedule, Rounds};
use crate::client::Endpoint;
use crate::model::{Arm, Conformance, KeywordVerdict, Purpose, Reach, Round, Sample, one_line};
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
        self.own.names(KeywordVerdict::is_untested).iter().map(|place| one_line(place)).collect()
    }

    /// Also says whether an answer was cut before it had every field. Its cost would not be the whole schema's.
    pub(super) fn reach(&self, samples: &[Sample]) -> (Option<Reach>, bool) {
        let answers =
            samples.iter().filter(|of| (of.purpose, of.arm) == (Purpose::Measure, Arm::Constrained) && of.is_ok());
        let reach = |sample: &Sample| Some((self.example.as_ref()?.reach(sample.text.as_deref()?), sample.conformance));
        let all = Vec::from_iter(answers.filter_map(reach));
        let is_partial =
            all.iter().any(|(reach, conformance)| !reach.is_whole() && *conformance == Conformance::Truncated);
        (all.into_iter().map(|(reach, _)| reach).min_by_key(|reach| reach.reached), is_partial)
    }
}
