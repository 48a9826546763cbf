//! Works a timed reply out into a sample, and checks its answer, off the threads that time streams.

use std::sync::{Arc, OnceLock};

use super::Reply;
use super::exchange::Body;
use crate::conformance::Checker;
use crate::model::{Arm, Conformance, Constraint, Fault, Finish, Generation, Outcome, Sample};
use crate::reply::mentions_thinking;

/// Checks the replies to one generation. Clones share the compiled constraint.
#[derive(Clone)]
pub struct Validator(Arc<Rule>);

struct Rule {
    constraint: Option<Constraint>,
    /// Compiled by the first reply that needs it.
    checker: OnceLock<Result<Checker, String>>,
}

impl Validator {
    pub fn new(generation: &Generation) -> Self {
        Self(Arc::new(Rule { constraint: generation.constraint().cloned(), checker: OnceLock::new() }))
    }

    /// A validator of the same generation that calls its answers unchecked, for this reason, and so takes no time.
    pub fn excused(&self, reason: &str) -> Self {
        Self(Arc::new(Rule { constraint: self.0.constraint.clone(), checker: Err(reason.into()).into() }))
    }

    pub fn is_for(&self, generation: &Generation) -> bool {
        self.0.constraint.as_ref() == generation.constraint()
    }

    /// [`Self::sample_blocking`], on a thread of its own.
    pub async fn sample(&self, reply: Reply) -> Sample {
        let (validator, arm) = (self.clone(), reply.sample.arm);
        tokio::task::spawn_blocking(move || validator.sample_blocking(reply)).await.unwrap_or_else(|error| Sample {
            error: Some(format!("the reply could not be worked out: {error}")),
            ..Sample::new(arm, Outcome::Malformed)
        })
    }

    pub fn sample_blocking(&self, reply: Reply) -> Sample {
        let Reply { link, mut sample, mut fault, body, .. } = reply;
        if let (None, Body::Text(reader)) = (&fault, &body) {
            fault = reader.shortfall(sample.arm);
        }
        sample.outcome = fault.as_ref().map_or(Outcome::Ok, |fault| fault.outcome);
        match body {
            Body::None => {}
            Body::Speech(reader) => fault = reader.record(&mut sample).err().or(fault),
            Body::Text(reader) => {
                let called = reader.record(&mut sample, !self.allows_think_tag());
                if fault.is_none() {
                    self.check(&mut sample, called.as_deref());
                }
            }
        }
        if let Some(Fault { outcome, message, .. }) = fault {
            (sample.outcome, sample.error) = (outcome, Some(link.tidy(message)));
        }
        sample.text = sample.text.take().map(|text| link.redact(text));
        sample.request_id = sample.request_id.take().map(|id| link.tidy(id));
        sample
            .answered_by
            .iter_mut()
            .for_each(|answerer| answerer.name = link.tidy(std::mem::take(&mut answerer.name)));
        sample.served_model = sample.served_model.take().map(|model| link.tidy(model));
        sample.conformance_detail = sample.conformance_detail.take().map(|detail| link.tidy(detail));
        sample
    }

    /// Whether `<think>` can be part of the answer itself.
    fn allows_think_tag(&self) -> bool {
        matches!(&self.0.constraint, Some(Constraint::Regex(rule) | Constraint::Grammar(rule)) if mentions_thinking(rule))
    }

    fn check(&self, sample: &mut Sample, called: Option<&str>) {
        let text = sample.text.as_deref().unwrap_or("");
        let constraint = self.0.constraint.as_ref().filter(|_| sample.arm == Arm::Constrained);
        let cut = sample.finish != Some(Finish::Stop);
        let said = |conformance, detail: &str| (conformance, Some(detail.to_owned()));
        let (conformance, detail) = match (constraint, called) {
            (_, None) if sample.reasoning_tokens.is_some() && text.trim().is_empty() => said(
                if cut { Conformance::Truncated } else { Conformance::Violated },
                "the model reasoned, but gave no answer",
            ),
            (None, _) => return,
            (Some(Constraint::Tool(_)), None) if !(cut && text.trim().is_empty()) => {
                said(Conformance::Violated, "no tool was called")
            }
            (Some(Constraint::Tool(tool)), Some(name))
                if name != tool.name && !(cut && tool.name.starts_with(name)) && !name.is_empty() =>
            {
                said(Conformance::Violated, "another tool was called")
            }
            (Some(constraint), _) => {
                match self.0.checker.get_or_init(|| Checker::new(constraint).map_err(|error| error.to_string())) {
                    Err(cause) => said(Conformance::Unchecked, cause),
                    Ok(checker) => {
                        let text = if called.is_some() && !cut && text.trim().is_empty() { "{}" } else { text };
                        let verdict = checker.check(text, if cut { Finish::Length } else { Finish::Stop });
                        sample.runaway_whitespace = verdict.runaway_whitespace;
                        sample.too_costly = verdict.too_costly;
                        (verdict.conformance, verdict.detail)
                    }
                }
            }
        };
        (sample.conformance, sample.conformance_detail) = match conformance {
            Conformance::Truncated if sample.finish.is_none() => {
                said(Conformance::Unchecked, "the server does not say whether it cut the answer")
            }
            _ => (conformance, detail),
        };
    }
}
