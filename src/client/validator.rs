//! Works a timed reply out into a sample, and checks its answer, off the threads that time streams.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, Weak};

use super::Reply;
use super::exchange::Body;
use crate::conformance::{CallChecker, Checker, Verdict};
use crate::model::{Arm, BadAnswer, Conformance, Constraint, Fault, Finish, Generation, Outcome, Sample, Workload};
use crate::os::compute;
use crate::reply::mentions_thinking;

/// Checks the replies to one generation. Clones share the compiled constraint.
#[derive(Clone)]
pub struct Validator(Arc<Rule>);

struct Rule {
    constraint: Option<Constraint>,
    /// Compiled by the first reply that needs it.
    compiled: OnceLock<Compiled>,
}

enum Compiled {
    Answer(Checker),
    Calls(CallChecker),
    Uncheckable(String),
}

impl Validator {
    pub fn new(generation: &Generation) -> Self {
        Self(Arc::new(Rule { constraint: generation.constraint().cloned(), compiled: OnceLock::new() }))
    }

    /// One that the series of a workload share, since a compiled constraint is half of a series' memory.
    pub fn shared(workload: &Arc<Workload>) -> Self {
        // Each entry holds its workload's allocation, so that the address is not used again.
        type Entry = (Weak<Workload>, Weak<Rule>);
        static ALL: LazyLock<Mutex<HashMap<usize, Entry>>> = LazyLock::new(Mutex::default);
        let (mut all, address) = (ALL.lock().unwrap_or_else(PoisonError::into_inner), Arc::as_ptr(workload).addr());
        if let Some(rule) = all.get(&address).and_then(|(_, rule)| rule.upgrade()) {
            return Self(rule);
        }
        if all.len() == all.capacity() {
            all.retain(|_, (_, rule)| rule.strong_count() > 0);
            let kept = all.len();
            all.reserve(kept);
        }
        let validator = Self::new(&workload.generation);
        all.insert(address, (Arc::downgrade(workload), Arc::downgrade(&validator.0)));
        validator
    }

    /// A validator of the same generation that calls its answers unchecked, for this reason, and so takes no time.
    pub fn excused(&self, reason: &str) -> Self {
        Self(Arc::new(Rule {
            constraint: self.0.constraint.clone(),
            compiled: Compiled::Uncheckable(reason.into()).into(),
        }))
    }

    pub fn is_for(&self, generation: &Generation) -> bool {
        self.0.constraint.as_ref() == generation.constraint()
    }

    /// [`Self::sample_blocking`], on another thread.
    pub async fn sample(&self, reply: Reply) -> Sample {
        let (validator, arm) = (self.clone(), reply.sample.arm);
        compute(move || validator.sample_blocking(reply)).await.unwrap_or_else(|| Sample {
            error: Some("the reply could not be processed".into()),
            ..Sample::new(arm, Outcome::Malformed)
        })
    }

    pub fn sample_blocking(&self, reply: Reply) -> Sample {
        let Reply { link, mut sample, mut fault, body, posting, .. } = reply;
        if let (None, Body::Text(reader)) = (&fault, &body) {
            fault = reader.shortfall(sample.arm);
        }
        sample.outcome = fault.as_ref().map_or(Outcome::Ok, |fault| fault.outcome);
        match body {
            Body::None => {}
            Body::Speech(reader) => fault = reader.record(&mut sample).err().or(fault),
            Body::Text(reader) => {
                let thought = reader.record(&mut sample, !self.allows_think_tag());
                if fault.is_none() {
                    self.check(&mut sample, &thought);
                }
            }
        }
        if let Some(Fault { outcome, message, .. }) = fault {
            (sample.outcome, sample.error) = (outcome, Some(link.tidy(message)));
            if link.sends_traffic && outcome.may_quote_server() {
                let status = sample.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
                sample.private_error = sample.error.replace(format!("the request failed as {outcome}{status}"));
            }
        }
        sample.text = sample.text.take().map(|text| link.redact(text));
        sample.text_beside_calls = sample.text_beside_calls.take().map(|text| link.redact(text));
        for text in sample.tool_calls.iter_mut().flat_map(|call| [&mut call.name, &mut call.arguments]) {
            *text = link.redact(std::mem::take(text));
        }
        sample.request_id = sample.request_id.take().map(|id| link.tidy(id));
        sample
            .answered_by
            .iter_mut()
            .for_each(|answerer| answerer.name = link.tidy(std::mem::take(&mut answerer.name)));
        sample.served_model = sample.served_model.take().map(|model| link.tidy(model));
        sample.fingerprint = sample.fingerprint.take().map(|fingerprint| link.tidy(fingerprint));
        sample.conformance_detail = sample.conformance_detail.take().map(|detail| link.tidy(detail));
        posting.settle(&sample);
        sample
    }

    /// Whether `<think>` can be part of the answer itself.
    fn allows_think_tag(&self) -> bool {
        matches!(&self.0.constraint, Some(Constraint::Regex(rule) | Constraint::Grammar(rule)) if mentions_thinking(rule))
    }

    fn check(&self, sample: &mut Sample, thought: &str) {
        let Some(verdict) = self.verdict(sample, thought) else { return };
        let verdict = match verdict.conformance {
            Conformance::Truncated if sample.finish.is_none() => {
                Verdict::unchecked("the server does not say whether it cut the answer")
            }
            _ => verdict,
        };
        (sample.conformance, sample.conformance_detail) = (verdict.conformance, verdict.detail);
        (sample.runaway_whitespace, sample.too_costly) = (verdict.runaway_whitespace, verdict.too_costly);
        sample.bad_answer = verdict.bad.or(sample.bad_answer);
    }

    fn verdict(&self, sample: &Sample, thought: &str) -> Option<Verdict> {
        let text = sample.text.as_deref().unwrap_or("");
        let finish = sample.finish.unwrap_or(Finish::Length);
        let constraint = self.0.constraint.as_ref().filter(|_| sample.arm == Arm::Constrained);
        let compiled = constraint.map(|constraint| self.0.compiled.get_or_init(|| compile(constraint)));
        if sample.reasoning_tokens.is_some() && sample.tool_calls.is_empty() && text.trim().is_empty() {
            return Some(without_answer(compiled, thought, finish));
        }
        Some(match compiled? {
            Compiled::Answer(checker) => checker.check(text, finish),
            Compiled::Calls(checker) if sample.tool_calls.is_empty() => match checker.check(&[], text, finish) {
                verdict if verdict.bad.is_none() && sample.claims_call && finish == Finish::Stop => {
                    Verdict::bad(BadAnswer::NoCall, "the server says that a tool was called, but sent no call".into())
                }
                verdict => verdict,
            },
            Compiled::Calls(checker) => {
                checker.check(&sample.tool_calls, sample.text_beside_calls.as_deref().unwrap_or(""), finish)
            }
            Compiled::Uncheckable(cause) => Verdict::unchecked(cause),
        })
    }
}

fn compile(constraint: &Constraint) -> Compiled {
    let compiled = match constraint {
        Constraint::Tool(tools) => CallChecker::new(tools).map(Compiled::Calls),
        _ => Checker::new(constraint).map(Compiled::Answer),
    };
    compiled.unwrap_or_else(|error| Compiled::Uncheckable(error.to_string()))
}

/// A constraint that holds from the first token never lets the model end its thinking, so the answer lands there.
fn without_answer(compiled: Option<&Compiled>, thought: &str, finish: Finish) -> Verdict {
    let fits = |checker: &Checker| match checker.check(thought, Finish::Length).conformance {
        Conformance::Valid => finish == Finish::Stop || thought.starts_with(['{', '[']),
        Conformance::Truncated => thought.trim_start().starts_with(['{', '[']),
        Conformance::Violated | Conformance::Unchecked => false,
    };
    let detail = "the model reasoned, but gave no answer".to_owned();
    let checkers = match compiled {
        Some(Compiled::Answer(checker)) => std::slice::from_ref(checker),
        Some(Compiled::Calls(checker)) => checker.checkers(),
        _ => &[],
    };
    match finish {
        _ if !thought.trim().is_empty() && checkers.iter().any(fits) => Verdict::bad(
            BadAnswer::ConstrainedThinking,
            "the server applies the constraint to the thinking: the answer came as reasoning".into(),
        ),
        Finish::Length => Verdict { detail: Some(detail), ..Verdict::plain(Conformance::Truncated) },
        Finish::Stop => Verdict::bad(BadAnswer::Violated, detail),
    }
}
