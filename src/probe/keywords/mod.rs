//! Tests a schema's keywords on a server, each with a value that breaks only that one.

mod schedule;
mod tester;

use std::sync::Arc;

use futures_util::future::join_all;

pub use self::schedule::{KeywordPace, KeywordSchedule};
pub use self::tester::Tester;
use crate::conformance::Checker;
use crate::model::{Constraint, Keyword, KeywordVerdict, Sample, TestedKeyword, TextGeneration};
use crate::os::compute;
use crate::schema::{counterexamples, keywords};

/// Each test compiles the schema again and copies a whole answer, so more would take quadratic time.
const MAX_TESTED: usize = 256;
const NOT_YET: &str = "it has not had its turn";

/// One schema or tool, and what is known of its keywords.
#[derive(Clone)]
pub struct SchemaTest {
    generation: Arc<TextGeneration>,
    pub keywords: Vec<TestedKeyword>,
}

impl SchemaTest {
    /// A constraint without a schema has no keywords.
    pub fn new(generation: TextGeneration) -> Self {
        let generation = TextGeneration { has_optional_limits: false, ..generation };
        let all = generation.constraint.as_ref().and_then(Constraint::schema).map(keywords).unwrap_or_default();
        let untested = |(index, keyword)| {
            let reason = if index < MAX_TESTED {
                NOT_YET.into()
            } else {
                format!("only {MAX_TESTED} keywords of a schema are tested")
            };
            TestedKeyword { keyword, verdict: KeywordVerdict::untested(reason) }
        };
        Self { keywords: all.into_iter().enumerate().map(untested).collect(), generation: generation.into() }
    }

    /// Gives this as the reason why the keywords that have not had their turn will get none.
    pub fn give_up(&mut self, reason: &str) {
        let waiting = self.keywords.iter_mut().filter(|one| one.verdict == KeywordVerdict::untested(NOT_YET));
        waiting.for_each(|one| one.verdict = KeywordVerdict::untested(reason));
    }

    pub fn testable(&self) -> std::ops::Range<usize> {
        0..self.keywords.len().min(MAX_TESTED)
    }

    /// Tests the keywords with these numbers. Returns each one's requests.
    pub async fn run(&mut self, tester: &Tester<'_>, numbers: &[usize]) -> Vec<Vec<Sample>> {
        let chosen = Vec::from_iter(numbers.iter().map(|&number| self.keywords[number].keyword.clone()));
        let (generation, wanted) = (self.generation.clone(), chosen.clone());
        let find = move || Some(counterexamples(generation.constraint.as_ref()?.schema()?, &wanted));
        let found = compute(find).await.flatten().unwrap_or_default();
        let tests = chosen.iter().zip(found).map(async |(keyword, found)| match found {
            Ok(examples) => tester.test(&self.generation, keyword, &examples).await,
            Err(reason) => (KeywordVerdict::untested(reason), Vec::new()),
        });
        let (verdicts, samples): (Vec<_>, Vec<_>) = join_all(tests).await.into_iter().unzip();
        let is_copy = Vec::from_iter(verdicts.iter().map(|verdict| verdict.repeatable() == Some(false)));
        numbers.iter().zip(verdicts).for_each(|(&number, verdict)| self.keywords[number].verdict = verdict);
        // A copy is known to break only its own keyword, though the validator may blame the union around that.
        let others = samples.iter().zip(is_copy).filter(|(_, is_copy)| !is_copy).flat_map(|(samples, _)| samples);
        self.take_as_evidence(others).await;
        samples
    }

    /// A model that is stopped writes something else, and that may break another keyword.
    pub async fn take_as_evidence(&mut self, samples: impl Iterator<Item = &Sample>) {
        for answer in samples.filter_map(Sample::violating_answer) {
            for pointer in broken_in(&self.generation, answer).await {
                let verdict = KeywordVerdict::Broken { answer: answer.into(), is_copy: false };
                match self
                    .keywords
                    .iter_mut()
                    .filter(|one| covers(&one.keyword, &pointer))
                    .max_by_key(|one| one.keyword.pointer.len())
                {
                    Some(known) if known.verdict.is_broken() => {}
                    Some(known) => known.verdict = verdict,
                    None => {
                        let name = pointer.rsplit('/').next().unwrap_or_default().into();
                        self.keywords
                            .push(TestedKeyword { keyword: Keyword { path: pointer.clone(), name, pointer }, verdict });
                    }
                }
            }
        }
    }
}

/// The places of the keywords that an answer breaks.
async fn broken_in(generation: &TextGeneration, answer: &str) -> Vec<String> {
    let (constraint, answer) = (generation.constraint.clone(), answer.to_owned());
    compute(move || Some(Checker::new(&constraint?).ok()?.broken_keywords(&answer))).await.flatten().unwrap_or_default()
}

/// Whether the validator's place of a fault lies in this keyword.
fn covers(keyword: &Keyword, pointer: &str) -> bool {
    let lies_in = |own: &str| pointer.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let owner = keyword.pointer.strip_suffix("/if");
    lies_in(&keyword.pointer)
        || owner.is_some_and(|owner| ["then", "else"].iter().any(|arm| lies_in(&format!("{owner}/{arm}"))))
}
