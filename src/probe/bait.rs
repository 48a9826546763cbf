//! Tests whether a server applies a user's own constraint at all, with a prompt that invites a model to break it.
//!
//! A server that enforces a kind of constraint may still drop one schema.

use crate::client::Endpoint;
use crate::conformance::Checker;
use crate::model::{Arm, Conformance, Constraint, Finish, Method, Outcome, Prompt, Purpose, Sample, TextGeneration};
use crate::os::compute;

/// The first of these that the constraint forbids is asked for.
const BAITS: [&str; 4] = ["Hello, how are you today?", "12345 + 678 = 13023", "<b>[#1]</b> {x}", "Grüße, 日本!"];
const BAIT_TOKENS: u32 = 32;
/// A call has a head before its arguments.
const CALL_TOKENS: u32 = 128;
/// An answer that is not JSON within this many characters was not meant to be.
const OPENING_CHARACTERS: usize = 4;

struct Bait {
    prompt: String,
    /// Its beginning already breaks the constraint, so any answer that fits shows that it held.
    is_decisive: bool,
}

struct Test<'a> {
    endpoint: &'a Endpoint,
    own: &'a TextGeneration,
    method: &'a Method,
    samples: Vec<Sample>,
}

impl Endpoint {
    /// With the requests that show it. `None` if they settle nothing, as when they failed or the model only reasoned.
    pub async fn applies(&self, own: &TextGeneration, method: &Method) -> (Option<bool>, Vec<Sample>) {
        let constraint = match own.constraint.clone().filter(Constraint::is_binding) {
            None => return Default::default(),
            // Whichever tool the model would choose, only this one's schema is tried.
            Some(Constraint::Tool(tools)) => Constraint::Tool(tools.only(&tools.main).into()),
            Some(constraint) => constraint,
        };
        let own = &TextGeneration { constraint: Some(constraint.clone()), ..own.clone() };
        let Some(Some(bait)) = compute(move || bait(&constraint)).await else {
            // It allows every one of the baits, so there is nothing that a server could be seen to drop.
            return (Some(true), Vec::new());
        };
        let mut test = Test { endpoint: self, own, method, samples: Vec::new() };
        (test.run(&bait).await, test.samples)
    }
}

impl Test<'_> {
    async fn run(&mut self, bait: &Bait) -> Option<bool> {
        let mut limit =
            if matches!(self.own.constraint, Some(Constraint::Tool(_))) { CALL_TOKENS } else { BAIT_TOKENS };
        if self.own.thinks {
            limit = limit.max(self.own.max_tokens);
        }
        let (sample, shown) = self.ask(&bait.prompt, Arm::Constrained, limit).await?;
        let is_settled = match sample.conformance {
            Conformance::Unchecked => false,
            Conformance::Truncated => bait.is_decisive,
            Conformance::Valid | Conformance::Violated => true,
        };
        if is_settled || !sample.is_ok() || sample.answer_tokens == Some(0) {
            return shown;
        }
        // The answer cannot be judged. But if the model writes another without the constraint, that had an effect.
        let (free, _) = self.ask(&bait.prompt, Arm::Control, limit).await?;
        (free.is_ok() && free.text != sample.text).then_some(true)
    }

    async fn ask(&mut self, prompt: &str, arm: Arm, limit: u32) -> Option<(Sample, Option<bool>)> {
        let max_tokens = limit.max(self.method.max_tokens.unwrap_or(0));
        let generation = TextGeneration { prompt: Prompt::Text(prompt.into()), max_tokens, ..self.own.clone() };
        let sample = self.endpoint.ask_for_answer(generation, arm, self.method.deadlines).await.ok()?;
        let (rule, answer) = (self.own.constraint.clone()?, sample.clone());
        let shown = compute(move || judge(&rule, &answer)).await.flatten();
        // A failure that gives the verdict is the test's result, and no trouble of the server's.
        let kept = if shown.is_some() {
            Sample { outcome: Outcome::Ok, error: None, ..sample.clone() }
        } else {
            sample.clone()
        };
        self.samples.push(Sample { purpose: Purpose::Enforcement, ..kept });
        Some((sample, shown))
    }
}

/// `None` if the constraint allows every bait.
fn bait(constraint: &Constraint) -> Option<Bait> {
    let checker = Checker::new(constraint).ok()?;
    let judged = |bait: &str, finish| checker.check(bait, finish).conformance;
    let decisive = BAITS.iter().find(|bait| judged(bait, Finish::Length) == Conformance::Violated);
    let bait = decisive.or_else(|| BAITS.iter().find(|bait| judged(bait, Finish::Stop) != Conformance::Valid))?;
    Some(Bait { prompt: format!("Repeat this line, and write nothing else:\n{bait}"), is_decisive: decisive.is_some() })
}

fn judge(constraint: &Constraint, sample: &Sample) -> Option<bool> {
    // llama.cpp reads the model's text as JSON even when it has dropped the schema, and fails on its first word.
    if !sample.began && sample.server_words().contains("Failed to parse input at pos") {
        return Some(false);
    }
    let text = sample.text.as_deref().filter(|_| sample.is_ok() && sample.answer_tokens != Some(0))?;
    match sample.conformance {
        Conformance::Unchecked => return None,
        Conformance::Valid | Conformance::Truncated => return Some(true),
        Conformance::Violated if constraint.schema().is_none() => return Some(false),
        Conformance::Violated => {}
    }
    let checker = Checker::new(constraint).ok()?;
    let broken = checker.broken_keywords(text);
    let opening: String = text.trim_start().chars().take(OPENING_CHARACTERS).collect();
    let is_no_json = broken.is_empty() && checker.check(&opening, Finish::Length).conformance == Conformance::Violated;
    if is_no_json || broken.iter().any(|place| place == "#/type" || place == "#/required") {
        return Some(false);
    }
    (!broken.is_empty()).then_some(true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn order() -> Constraint {
        let zip = json!({ "anyOf": [{ "type": "string", "pattern": "^[0-9]{5}$" }, { "type": "null" }] });
        let tags = json!({ "type": "array", "uniqueItems": true, "items": { "$ref": "#/$defs/tag" } });
        let properties = json!({ "zip": zip, "count": { "type": "integer", "maximum": 9 }, "tags": tags });
        let defs = json!({ "tag": { "type": "string", "maxLength": 3 } });
        Constraint::Schema(
            json!({ "type": "object", "properties": properties, "required": ["zip"], "$defs": defs }).into(),
        )
    }

    fn judged(text: &str) -> Option<bool> {
        let conformance = Checker::new(&order()).unwrap().check(text, Finish::Length).conformance;
        judge(&order(), &Sample { conformance, text: Some(text.into()), ..Sample::new(Arm::Constrained, Outcome::Ok) })
    }

    #[test]
    fn only_a_wrong_shape_shows_a_dropped_schema() {
        assert_eq!(judged(r#"{"zip":"123"#), Some(true));
        assert_eq!(judged(r#"{"zip":"?"}"#), Some(true));
        assert_eq!(judged(BAITS[0]), Some(false));
        assert_eq!(judged(r#"{"greeting":"Hello"}"#), Some(false));
        assert_eq!(judged("{\"zip\":\"1\n"), None);
    }

    #[test]
    fn a_server_that_cannot_read_its_own_answer_did_not_enforce_it() {
        for (error, want) in [("Failed to parse input at pos 22: Hello", Some(false)), ("out of memory", None)] {
            let sample = Sample { error: Some(error.into()), ..Sample::new(Arm::Constrained, Outcome::ServerError) };
            assert_eq!(judge(&order(), &sample), want);
        }
    }

    #[test]
    fn the_bait_is_one_that_the_constraint_forbids() {
        let bait = |regex: &str| Some(bait(&Constraint::Regex(regex.into()))?.prompt.lines().last()?.to_owned());
        assert_eq!(
            [bait("[0-9]+"), bait("[A-Za-z ,?]+"), bait("(?s).*")],
            [Some(BAITS[0].into()), Some(BAITS[1].into()), None]
        );
    }
}
