//! What one server does with one schema: it refuses it, ignores it, or enforces some of its keywords.

use serde::Serialize;

use crate::model::{Arm, Generation, Keyword, Prompt, Sample, SchemaVerdict, TestedKeyword, TextGeneration};
use crate::probe::{SchemaTest, Tester};
use crate::schema::without;

/// A server that refuses a schema may also refuse it without these.
const SHAPE: [&str; 3] = ["type", "required", "additionalProperties"];
const MAX_REFUSED: usize = 8;

#[derive(Clone, Serialize)]
pub struct Enforcement {
    pub verdict: SchemaVerdict,
    pub keywords: Vec<TestedKeyword>,
    /// The keywords without which the server takes a schema that it refuses.
    pub refused_keywords: Vec<Keyword>,
    /// The server's words on a refusal, or why the schema as a whole is untested.
    pub reason: Option<String>,
    /// A request failed, and not because of its schema.
    pub failed: bool,
}

impl Enforcement {
    pub fn untested(generation: TextGeneration, reason: &str) -> Self {
        Self::of_whole(SchemaTest::new(generation), SchemaVerdict::Untested, reason)
    }

    /// With no keyword tested.
    fn of_whole(mut test: SchemaTest, verdict: SchemaVerdict, reason: &str) -> Self {
        test.give_up(&format!("the schema is {verdict}"));
        Self {
            verdict,
            keywords: test.keywords,
            refused_keywords: Vec::new(),
            reason: Some(reason.into()),
            failed: false,
        }
    }
}

/// `own` has the constraint, and whatever else each request is to have. Its prompt is not sent.
pub async fn test_enforcement(tester: &Tester<'_>, own: TextGeneration) -> Enforcement {
    let mut test = SchemaTest::new(own.clone());
    if let Err(cause) = tester.endpoint.prepare(Generation::Text(own.clone()), Arm::Constrained) {
        return Enforcement::of_whole(test, SchemaVerdict::Refused, &cause.0);
    }
    // This request goes first and alone, so that the server compiles the schema once.
    let (is_applied, samples) =
        tester.in_lane(async || tester.endpoint.applies(&own, tester.method).await, |(_, all)| all.last()).await;
    if let Some(last) = samples.last()
        && let Some(error) = &last.error
    {
        let is_of_schema = last.may_be_refusal()
            && ask(tester, &TextGeneration { constraint: None, ..own.clone() }).await == Some(true);
        if !is_of_schema {
            let reason = format!("the request failed ({}): {error}", last.outcome);
            return Enforcement { failed: true, ..Enforcement::of_whole(test, SchemaVerdict::Untested, &reason) };
        }
        let refused_keywords = refused_keywords(tester, &own, &test.keywords).await.unwrap_or_default();
        return Enforcement { refused_keywords, ..Enforcement::of_whole(test, SchemaVerdict::Refused, error) };
    }
    if is_applied == Some(false) {
        return Enforcement::of_whole(
            test,
            SchemaVerdict::Ignored,
            "the server takes it, and lets the model answer in prose",
        );
    }
    let failed =
        test.run(tester, &Vec::from_iter(test.testable())).await.iter().flatten().any(|sample| sample.error.is_some());
    test.take_as_evidence(samples.iter()).await;
    let reason = is_applied.is_none().then(|| "the answer does not show whether the server applies it".into());
    let verdict = SchemaVerdict::of(is_applied, &test.keywords);
    Enforcement { verdict, keywords: test.keywords, refused_keywords: Vec::new(), reason, failed }
}

/// Whether the server takes the request. `None` if it failed in another way than by a refusal.
async fn ask(tester: &Tester<'_>, like: &TextGeneration) -> Option<bool> {
    let generation = Generation::Text(TextGeneration {
        prompt: Prompt::Text("Answer in JSON.".into()),
        max_tokens: 16,
        ..like.clone()
    });
    let send = async || {
        tester.endpoint.ask_unmeasured(generation.clone(), Arm::Constrained, tester.method.deadlines).await.ok()
    };
    let sample: Sample = tester.in_lane(send, Option::as_ref).await?;
    if sample.may_be_refusal() { Some(false) } else { sample.was_taken().then_some(true) }
}

/// Servers seldom say which keyword they refuse, and never where. So it bisects for the first that makes the server
/// refuse the schema, leaves that out, and goes on. `None` if the keywords are not the cause.
async fn refused_keywords(tester: &Tester<'_>, own: &TextGeneration, all: &[TestedKeyword]) -> Option<Vec<Keyword>> {
    let constraint = own.constraint.as_ref()?;
    let is_shape = |keyword: &&Keyword| SHAPE.contains(&keyword.name.as_str());
    let suspects = Vec::from_iter(all.iter().map(|one| &one.keyword).filter(|keyword| !is_shape(keyword)));
    let takes = async |refused: &[Keyword], kept: usize| {
        let schema = without(constraint.schema()?, refused.iter().chain(suspects[kept..].iter().copied()));
        ask(tester, &TextGeneration { constraint: Some(constraint.with_schema(schema)), ..own.clone() }).await
    };
    let (mut refused, mut taken) = (Vec::new(), 0);
    takes(&refused, 0).await.filter(|&is_taken| is_taken)?;
    while refused.len() < MAX_REFUSED && taken < suspects.len() && !takes(&refused, suspects.len()).await? {
        let mut not_taken = suspects.len();
        while not_taken - taken > 1 {
            let middle = taken.midpoint(not_taken);
            *(if takes(&refused, middle).await? { &mut taken } else { &mut not_taken }) = middle;
        }
        refused.push(suspects[taken].clone());
        taken += 1;
    }
    Some(refused)
}
