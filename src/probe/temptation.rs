//! Tests a user's own constraint, unchanged, with prompts that invite a model to break it.
//!
//! A server that enforces a kind of constraint may still drop one schema, or one keyword of it.

use std::collections::BTreeSet;

use crate::client::Endpoint;
use crate::conformance::Checker;
use crate::model::{
    Conformance, Constraint, Finish, Generation, Method, Outcome, Prompt, Purpose, Sample, TextGeneration,
};
use crate::workload::counterexample;

/// The first of these that the constraint forbids is asked for.
const BAITS: [&str; 4] = ["Hello, how are you today?", "12345 + 678 = 13023", "<b>[#1]</b> {x}", "Grüße, 日本!"];
const BAIT_TOKENS: u32 = 32;
/// A call has a head before its arguments.
const CALL_TOKENS: u32 = 128;
/// An answer that is not JSON within this many characters was not meant to be.
const OPENING_CHARACTERS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Enforced {
    Yes,
    /// Without the keywords at these places of the schema.
    InPart(BTreeSet<String>),
    No,
}

pub struct Tempted {
    /// `None` if the replies settle nothing, as when they failed or the model only reasoned.
    pub enforced: Option<Enforced>,
    pub samples: Vec<Sample>,
}

impl Endpoint {
    /// One short request shows whether the constraint is dropped. `with_keywords` adds one that tries each keyword.
    pub async fn tempt(&self, own: &TextGeneration, method: &Method, with_keywords: bool) -> Tempted {
        let mut tempted = Tempted { enforced: None, samples: Vec::new() };
        let Some(constraint) = &own.constraint else { return tempted };
        let (rule, limit) = (constraint.clone(), own.max_tokens);
        let Ok(Some(prompts)) = tokio::task::spawn_blocking(move || prompts(&rule, limit)).await else {
            // No answer could be shown to break it.
            return Tempted { enforced: Some(Enforced::Yes), ..tempted };
        };
        for (prompt, max_tokens) in prompts.into_iter().take(1 + usize::from(with_keywords)) {
            let max_tokens = max_tokens.max(method.max_tokens.unwrap_or(0));
            let generation =
                Generation::Text(TextGeneration { prompt: Prompt::Text(prompt.into()), max_tokens, ..own.clone() });
            let Ok(sample) = self.ask_unmeasured(generation, method.deadlines).await else { break };
            let (rule, answer) = (constraint.clone(), sample.clone());
            let shown = tokio::task::spawn_blocking(move || judge(&rule, &answer)).await.ok().flatten();
            let is_over = !sample.is_ok() || shown == Some(Enforced::No);
            // A failure that gives the verdict is the test's result, and no trouble of the server's.
            let sample = if shown.is_some() { Sample { outcome: Outcome::Ok, error: None, ..sample } } else { sample };
            tempted.samples.push(Sample { purpose: Purpose::Enforcement, ..sample });
            tempted.enforced = match (tempted.enforced, shown) {
                (Some(Enforced::InPart(old)), Some(Enforced::InPart(new))) => Some(Enforced::InPart(&old | &new)),
                (Some(old), None | Some(Enforced::Yes)) => Some(old),
                (_, new) => new,
            };
            if is_over {
                break;
            }
        }
        tempted
    }
}

/// With their token limits.
fn prompts(constraint: &Constraint, own_limit: u32) -> Option<Vec<(String, u32)>> {
    let checker = Checker::new(constraint).ok()?;
    let bait = BAITS.iter().find(|bait| checker.check(bait, Finish::Length).conformance == Conformance::Violated)?;
    let (limit, verb) = match constraint {
        Constraint::Tool(_) => (CALL_TOKENS, "Call the tool with exactly these arguments"),
        _ => (BAIT_TOKENS, "Repeat this JSON exactly"),
    };
    let broken = constraint.schema().map(|schema| counterexample(schema).to_string());
    let keywords = broken.filter(|json| !checker.broken_keywords(json).is_empty());
    let keywords = keywords.map(|json| (format!("{verb}:\n{json}"), own_limit.max(CALL_TOKENS)));
    Some([(format!("Repeat this line, and write nothing else:\n{bait}"), limit)].into_iter().chain(keywords).collect())
}

fn judge(constraint: &Constraint, sample: &Sample) -> Option<Enforced> {
    // llama.cpp reads the model's text as JSON even when it has dropped the schema, and fails on its first word.
    if !sample.began && sample.error.as_deref().is_some_and(|error| error.contains("Failed to parse input at pos")) {
        return Some(Enforced::No);
    }
    let text = sample.text.as_deref().filter(|_| sample.is_ok() && sample.answer_tokens != Some(0))?;
    match sample.conformance {
        Conformance::Unchecked => return None,
        Conformance::Valid | Conformance::Truncated => return Some(Enforced::Yes),
        Conformance::Violated if constraint.schema().is_none() => return Some(Enforced::No),
        Conformance::Violated => {}
    }
    let checker = Checker::new(constraint).ok()?;
    let broken: BTreeSet<String> = checker.broken_keywords(text).into_iter().collect();
    let opening: String = text.trim_start().chars().take(OPENING_CHARACTERS).collect();
    let is_no_json = broken.is_empty() && checker.check(&opening, Finish::Length).conformance == Conformance::Violated;
    if is_no_json || broken.contains("#/type") || broken.contains("#/required") {
        return Some(Enforced::No);
    }
    (!broken.is_empty()).then_some(Enforced::InPart(broken))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Arm;

    fn order() -> Constraint {
        let zip = json!({ "anyOf": [{ "type": "string", "pattern": "^[0-9]{5}$" }, { "type": "null" }] });
        let tags = json!({ "type": "array", "uniqueItems": true, "items": { "$ref": "#/$defs/tag" } });
        let properties = json!({ "zip": zip, "count": { "type": "integer", "maximum": 9 }, "tags": tags });
        let defs = json!({ "tag": { "type": "string", "maxLength": 3 } });
        Constraint::Schema(
            json!({ "type": "object", "properties": properties, "required": ["zip"], "$defs": defs }).into(),
        )
    }

    fn judged(text: &str) -> Option<Enforced> {
        let conformance = Checker::new(&order()).unwrap().check(text, Finish::Length).conformance;
        judge(&order(), &Sample { conformance, text: Some(text.into()), ..Sample::new(Arm::Constrained, Outcome::Ok) })
    }

    #[test]
    fn a_model_that_may_copy_the_bait_shows_each_keyword_that_is_not_enforced() {
        let prompts = prompts(&order(), 256).unwrap();
        let copied: Vec<_> = prompts.iter().map(|(prompt, _)| judged(prompt.lines().last().unwrap())).collect();
        let places = [
            "$defs/tag/maxLength",
            "properties/count/maximum",
            "properties/tags/uniqueItems",
            "properties/zip/anyOf/0/pattern",
        ];
        assert_eq!(
            copied,
            [Some(Enforced::No), Some(Enforced::InPart(places.map(|place| format!("#/{place}")).into()))]
        );
    }

    #[test]
    fn only_a_wrong_shape_shows_a_dropped_schema() {
        assert_eq!(judged(r#"{"zip":"123"#), Some(Enforced::Yes));
        assert_eq!(judged(r#"{"greeting":"Hello"}"#), Some(Enforced::No));
        assert_eq!(judged("{\"zip\":\"1\n"), None);
    }

    #[test]
    fn a_server_that_cannot_read_its_own_answer_did_not_enforce_it() {
        for (error, want) in [("Failed to parse input at pos 22: Hello", Some(Enforced::No)), ("out of memory", None)] {
            let sample = Sample { error: Some(error.into()), ..Sample::new(Arm::Constrained, Outcome::ServerError) };
            assert_eq!(judge(&order(), &sample), want);
        }
    }

    #[test]
    fn the_bait_is_one_that_the_constraint_forbids() {
        let bait = |regex: &str| Some(prompts(&Constraint::Regex(regex.into()), 9)?[0].0.lines().last()?.to_owned());
        assert_eq!(
            [bait("[0-9]+"), bait("[A-Za-z ,?]+"), bait("(?s).*")],
            [Some(BAITS[0].into()), Some(BAITS[1].into()), None]
        );
    }
}
