//! Asks a model to copy a bad value, with the constraint and without, and reads what that shows.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};

use super::broken_in;
use crate::client::Endpoint;
use crate::model::{
    Arm, Constraint, Keyword, KeywordVerdict, Kind, Method, Outcome, Prompt, Purpose, Sample, TextGeneration,
    parse_bounded,
};
use crate::schema::{Counterexample, Notation};

/// Beside a token for each byte of the value: a fence around it, or the head of a call.
const SPARE_TOKENS: u32 = 16;
const SPARE_CALL_TOKENS: u32 = 64;
const MAX_RETRIES: u32 = 5;
const MAX_WAIT: Duration = Duration::from_secs(60);
const CANNOT_COPY: &str = "the model does not copy even a valid value";

pub struct Tester<'a> {
    pub endpoint: &'a Endpoint,
    pub method: &'a Method,
    /// One for each request that may be in flight.
    lanes: Semaphore,
    retries: u32,
    /// The one that the model copies in answers, and in tool calls, once it is known.
    notation: [OnceCell<Option<Notation>>; 2],
}

struct Trial<'a> {
    tester: &'a Tester<'a>,
    own: &'a TextGeneration,
    samples: Vec<Sample>,
}

impl<'a> Tester<'a> {
    pub fn new(endpoint: &'a Endpoint, method: &'a Method, lanes: u32) -> Self {
        Self {
            endpoint,
            method,
            lanes: Semaphore::new(lanes.max(1) as usize),
            retries: 0,
            notation: Default::default(),
        }
    }

    /// For a command. The daemon ends its round instead, and backs off.
    pub fn waiting_out_rate_limits(self) -> Self {
        Self { retries: MAX_RETRIES, ..self }
    }

    /// Sends once a lane is free. `last` finds the last request in the result.
    pub async fn in_lane<T>(&self, send: impl AsyncFn() -> T, last: impl Fn(&T) -> Option<&Sample>) -> T {
        let _lane = self.lanes.acquire().await;
        self.retrying(send, last).await
    }

    async fn retrying<T>(&self, send: impl AsyncFn() -> T, last: impl Fn(&T) -> Option<&Sample>) -> T {
        for retry in 0..self.retries {
            let result = send().await;
            let Some(limited) = last(&result).filter(|sample| sample.outcome == Outcome::RateLimited) else {
                return result;
            };
            tokio::time::sleep(limited.retry_after.unwrap_or(Duration::from_secs(1 << retry)).min(MAX_WAIT)).await;
        }
        send().await
    }

    /// The one that the model has been seen to copy, or else the usual one.
    pub fn notation(&self, constraint: &Constraint) -> Notation {
        self.known_notation(constraint).get().copied().flatten().unwrap_or(Notation::Spaced)
    }

    fn known_notation(&self, constraint: &Constraint) -> &OnceCell<Option<Notation>> {
        &self.notation[usize::from(constraint.kind() == Kind::ToolCall)]
    }

    /// With its requests.
    pub(super) async fn test(
        &self,
        own: &TextGeneration,
        keyword: &Keyword,
        examples: &[Counterexample],
    ) -> (KeywordVerdict, Vec<Sample>) {
        let _lane = self.lanes.acquire().await;
        let (mut trial, mut verdict) = (Trial { tester: self, own, samples: Vec::new() }, KeywordVerdict::Held);
        for example in examples {
            match trial.judge(keyword, example).await.unwrap_or_else(KeywordVerdict::untested) {
                KeywordVerdict::Held => {}
                other => verdict = other,
            }
            if verdict.is_broken() || trial.samples.last().is_some_and(|sample| sample.error.is_some()) {
                break;
            }
        }
        if verdict == KeywordVerdict::Held && examples.iter().any(|example| example.misses_a_part) {
            verdict = KeywordVerdict::untested("for a part of it, no value was found that breaks only that part");
        }
        (verdict, trial.samples)
    }
}

impl Trial<'_> {
    /// The error says why it is untested.
    async fn judge(&mut self, keyword: &Keyword, example: &Counterexample) -> Result<KeywordVerdict, String> {
        let (own, tester) = (self.own, self.tester);
        let known = tester.known_notation(own.constraint.as_ref().ok_or("it has no schema")?);
        let notation = known.get_or_try_init(|| self.find_notation()).await?;
        let notation = notation.ok_or(CANNOT_COPY)?;
        let answer = self.ask(own, (&example.value, notation), Arm::Constrained).await?;
        let is_copy = parse_bounded::<Value>(&answer).is_ok_and(|value| value == example.value);
        let is_violation = self.samples.last().and_then(Sample::violating_answer).is_some();
        if is_copy || is_violation && broken_in(own, &answer).await.contains(&keyword.pointer) {
            return Ok(KeywordVerdict::Broken { answer, is_copy });
        }
        if !example.is_stopped_in(&answer) {
            return Err("with the constraint on, the answer did not come to the bad value".into());
        }
        let free = self.ask(own, (&example.value, notation), Arm::Control).await?;
        let is_written = example.is_written_in(&free);
        is_written
            .then_some(KeywordVerdict::Held)
            .ok_or("with the constraint off, the model does not write the bad value".into())
    }

    async fn find_notation(&mut self) -> Result<Option<Notation>, String> {
        let (value, whole) = (json!({ "count": 3, "sizes": [1, 2] }), json!({ "type": "integer" }));
        let properties = json!({ "count": whole, "sizes": { "type": "array", "items": whole } });
        let schema = json!({ "type": "object", "properties": properties, "required": ["count", "sizes"], "additionalProperties": false });
        let constraint = self.own.constraint.as_ref().map(|own| own.with_schema(schema));
        let plain = TextGeneration { constraint, ..self.own.clone() };
        for &notation in self.own.constraint.as_ref().map_or(&[][..], Notation::all_for) {
            let answer = self.ask(&plain, (&value, notation), Arm::Constrained).await?;
            // Its answer is to another schema, and so is no evidence of this one's keywords.
            self.samples.last_mut().into_iter().for_each(|sample| sample.text = None);
            if parse_bounded::<Value>(&answer).is_ok_and(|copy| copy == value) {
                return Ok(Some(notation));
            }
        }
        Ok(None)
    }

    /// Returns the answer.
    async fn ask(
        &mut self,
        like: &TextGeneration,
        (value, notation): (&Value, Notation),
        arm: Arm,
    ) -> Result<String, String> {
        let Tester { endpoint, method, .. } = self.tester;
        let constraint = like.constraint.as_ref().ok_or("it has no schema")?;
        let prompt = notation.prompt(value, constraint);
        let spare = if constraint.kind() == Kind::ToolCall { SPARE_CALL_TOKENS } else { SPARE_TOKENS };
        // A raised limit leaves a model room to think first.
        let for_thinking = method.max_tokens.or(like.thinks.then_some(like.max_tokens)).unwrap_or(0);
        let generation = TextGeneration {
            prompt: Prompt::Text(prompt.into()),
            max_tokens: value.to_string().len() as u32 + spare + for_thinking,
            ..like.clone()
        };
        let send = async || endpoint.ask_for_answer(generation.clone(), arm, method.deadlines).await;
        let sample = self.tester.retrying(send, |result| result.as_ref().ok()).await.map_err(|cause| cause.0)?;
        let answer = match &sample.error {
            Some(error) => Err(format!("the request failed ({}): {error}", sample.outcome)),
            None if sample.only_reasoned() => {
                Err("the model reasoned until its token limit; raise --max-tokens".into())
            }
            None => {
                Ok(sample.text.clone().filter(|text| !text.is_empty()).or(sample.whole_answer()).unwrap_or_default())
            }
        };
        // A server that refuses a schema is not in trouble. The error stays, to show that the test failed.
        let kept = if sample.may_be_refusal() { Sample { outcome: Outcome::Ok, ..sample } } else { sample };
        self.samples.push(Sample { purpose: Purpose::Enforcement, ..kept });
        answer
    }
}
