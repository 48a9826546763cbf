//! Spreads the tests of a series' keywords over its rounds, and repeats them after the server has changed.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{SchemaTest, Tester};
use crate::client::Endpoint;
use crate::model::{Constraint, HeldKeywords, Keyword, KeywordVerdict, Method, Sample, TextGeneration, Tools};
use crate::probe::enforcement::{AGAIN_AFTER, Epoch};
use crate::schema::keyword_set;
use crate::server::is_self_hosted;

/// A server behind a gateway may change unseen.
const HELD_FOR: Duration = Duration::from_secs(6 * 3600);
const MAX_LANES: u32 = 8;
/// In one round, where they are tested gradually.
const KEYWORDS_A_LANE: usize = 6;

/// How many keywords a round tests, and how many of them at once.
#[derive(Clone, Copy)]
pub struct KeywordPace {
    pub lanes: u32,
    a_round: usize,
}

impl KeywordPace {
    pub const ALL_IN_TURN: Self = Self { lanes: 1, a_round: usize::MAX };

    /// For a command. An engine on the user's own GPU takes up to `most` at once, and a paid service only a few a round.
    pub fn all(endpoint: &Endpoint, most: u32) -> Self {
        let backend = endpoint.identity.backend;
        match is_self_hosted(&endpoint.link.replica.target, backend) {
            true if backend.may_overlap_masks() => Self { lanes: most.clamp(1, MAX_LANES), ..Self::ALL_IN_TURN },
            true => Self::ALL_IN_TURN,
            false => Self::ALL_IN_TURN.gradually(),
        }
    }

    pub fn gradually(self) -> Self {
        Self { a_round: KEYWORDS_A_LANE * self.lanes as usize, ..self }
    }
}

#[derive(Clone)]
enum Source {
    Own,
    /// One of several that the model may call.
    Tool(String),
    /// The built-in set's schema of this name.
    Set(&'static str),
}

#[derive(Clone)]
struct Entry {
    source: Source,
    test: SchemaTest,
    /// For each keyword that can be tested: the server that it was tested on, and when it is due again.
    tested: Vec<Option<(Epoch, Instant)>>,
}

#[derive(Clone, Default)]
pub struct KeywordSchedule(Vec<Entry>);

impl Entry {
    fn new(source: Source, test: SchemaTest) -> Self {
        Self { tested: vec![None; test.testable().len()], source, test }
    }

    fn name(&self, keyword: &Keyword) -> String {
        match &self.source {
            Source::Own => keyword.pointer.clone(),
            Source::Tool(tool) => format!("{tool}{}", keyword.pointer),
            Source::Set(name) => (*name).into(),
        }
    }

    async fn run(&mut self, tester: &Tester<'_>, numbers: Vec<usize>, epoch: Epoch) -> Vec<Sample> {
        let samples = self.test.run(tester, &numbers).await;
        for (number, samples) in numbers.into_iter().zip(&samples) {
            // A broken keyword may be an alarm, which should end soon after it is mended.
            let is_broken = self.test.keywords[number].verdict.repeatable() == Some(false);
            // Many servers always refuse some of the built-in schemas.
            let is_builtin = matches!(self.source, Source::Set(_));
            let is_open =
                is_broken || samples.iter().any(|sample| !sample.is_ok() || sample.error.is_some() && !is_builtin);
            self.tested[number] = Some((epoch, Instant::now() + if is_open { AGAIN_AFTER } else { HELD_FOR }));
        }
        samples.concat()
    }
}

impl KeywordSchedule {
    /// Of every tool that the model may choose.
    pub fn of(own: &TextGeneration) -> Self {
        let with = |constraint| SchemaTest::new(TextGeneration { constraint: Some(constraint), ..own.clone() });
        let alone = |tools: &Tools, tool| with(Constraint::Tool(tools.only(tool).into()));
        Self(match &own.constraint {
            Some(Constraint::Tool(tools)) if tools.callable().count() > 1 => {
                tools.callable().map(|tool| Entry::new(Source::Tool(tool.name.clone()), alone(tools, tool))).collect()
            }
            Some(Constraint::Tool(tools)) => vec![Entry::new(Source::Own, alone(tools, &tools.main))],
            _ => vec![Entry::new(Source::Own, SchemaTest::new(own.clone()))],
        })
    }

    pub fn of_builtin_set() -> Self {
        static SET: LazyLock<KeywordSchedule> = LazyLock::new(|| {
            let entry = |(name, schema): (&'static str, serde_json::Value)| {
                let mut test = SchemaTest::new(TextGeneration::new("", Some(Constraint::Schema(schema.into())), 0));
                let innermost = test.keywords.iter().rfind(|one| name.split(' ').next() == Some(&one.keyword.name));
                test.keywords = Vec::from_iter(innermost.cloned());
                Entry::new(Source::Set(name), test)
            };
            KeywordSchedule(keyword_set().into_iter().map(entry).collect())
        });
        SET.clone()
    }

    /// Tests those that are due, and returns the requests.
    pub async fn advance(
        &mut self,
        endpoint: &Endpoint,
        method: &Method,
        pace: KeywordPace,
        epoch: Epoch,
    ) -> Vec<Sample> {
        let (tester, now, mut left) = (Tester::new(endpoint, method, pace.lanes), Instant::now(), pace.a_round);
        let runs = self.0.iter_mut().filter_map(|entry| {
            let is_due = |&number: &usize| entry.tested[number].is_none_or(|(of, due)| of != epoch || now >= due);
            let due = Vec::from_iter((0..entry.tested.len()).filter(is_due).take(left));
            left -= due.len();
            (!due.is_empty()).then(|| entry.run(&tester, due, epoch))
        });
        join_all(runs).await.concat()
    }

    /// These are answers to the first schema, or to the main tool.
    pub async fn take_as_evidence(&mut self, samples: &[Sample]) {
        if let [only] = &mut self.0[..] {
            only.test.take_as_evidence(samples.iter()).await;
        }
    }

    /// The places of those that have such a verdict.
    pub fn names(&self, test: fn(&KeywordVerdict) -> bool) -> impl Iterator<Item = String> {
        let all = self.0.iter().flat_map(|entry| entry.test.keywords.iter().map(move |one| (entry, one)));
        all.filter(move |(_, one)| test(&one.verdict)).map(|(entry, one)| entry.name(&one.keyword))
    }

    /// As far as they have been tested since the server last changed.
    pub fn held(&self, epoch: Epoch) -> HeldKeywords {
        let all =
            self.0.iter().flat_map(|entry| entry.test.keywords.iter().zip(&entry.tested).map(move |of| (entry, of)));
        let current = all.filter(|(_, (_, tested))| tested.is_some_and(|(of, _)| of == epoch));
        current.filter_map(|(entry, (one, _))| Some((entry.name(&one.keyword), one.verdict.repeatable()?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TestedKeyword;
    use crate::schema::counterexamples;

    #[test]
    fn each_schema_of_the_set_has_its_one_keyword_and_a_value_that_breaks_it() {
        for entry in KeywordSchedule::of_builtin_set().0 {
            let [TestedKeyword { keyword, .. }] = &entry.test.keywords[..] else { panic!("{:?}", entry.test.keywords) };
            let schema = entry.test.generation.constraint.as_ref().and_then(Constraint::schema).unwrap();
            assert!(keyword.path.starts_with("$.v"), "{keyword}");
            assert!(counterexamples(schema, std::slice::from_ref(keyword))[0].is_ok(), "{}", entry.name(keyword));
        }
    }
}
