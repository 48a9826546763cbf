//! Asks whether a server really enforces a kind of constraint, by demanding a constant that the
//! prompt never mentions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::api::Unsupported;
use crate::client::Endpoint;
use crate::model::{Api, Arm, Conformance, Generation, Kind, Method, Purpose, Sample, Target};
use crate::server::THINKING_TOKENS;
use crate::workload;

pub(super) const AGAIN_AFTER_ROUNDS: u32 = 20;
pub(super) const AGAIN_AFTER: Duration = Duration::from_secs(15 * 60);

/// What one verdict covers. A server may enforce a kind of constraint on one API and not on another, or only while
/// thinking is off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub kind: Kind,
    /// `None` is the target's.
    pub api: Option<Api>,
    pub thinks: bool,
}

impl Form {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, api: None, thinks: false }
    }

    /// `None` if there is nothing that a server must enforce.
    pub fn of(generation: &Generation) -> Option<Self> {
        let kind = generation.constraint().filter(|constraint| constraint.is_binding())?.kind();
        Some(Self { kind, api: generation.api(), thinks: generation.thinks() })
    }
}

impl std::fmt::Display for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let api = self.api.map(|api| format!("/{api}")).unwrap_or_default();
        f.pad(&format!("{}{api}{}", self.kind, if self.thinks { " with thinking" } else { "" }))
    }
}

/// One enforcement request.
pub struct Enforcement {
    /// `None` if the reply settles nothing, as when it failed or the model only reasoned.
    pub enforced: Option<bool>,
    pub sample: Sample,
}

impl Endpoint {
    pub async fn enforces(&self, form: Form, method: &Method) -> Result<Enforcement, Unsupported> {
        let Form { kind, api, thinks } = form;
        let Some(Generation::Text(mut generation)) = workload::enforcement(kind) else {
            return Err(Unsupported(format!("{kind} has no constraint")));
        };
        // A raised limit leaves a model room to think first.
        let for_thinking = if thinks { THINKING_TOKENS } else { 0 };
        generation.max_tokens = (generation.max_tokens + for_thinking).max(method.max_tokens.unwrap_or(0));
        (generation.api, generation.thinks) = (api, thinks);
        let sample = self.ask_for_answer(generation, Arm::Constrained, method.deadlines).await?;
        let answered = sample.answer_tokens != Some(0);
        let enforced = match sample.conformance {
            Conformance::Valid => Some(true),
            // Only a constraint makes a model that was asked for prose begin an object or a call.
            Conformance::Truncated if kind == Kind::JsonObject || !sample.tool_calls.is_empty() => {
                sample.text.as_deref().is_some_and(|text| !text.trim().is_empty()).then_some(true)
            }
            Conformance::Violated if answered => Some(false),
            _ => None,
        };
        Ok(Enforcement { enforced, sample: Sample { purpose: Purpose::Enforcement, ..sample } })
    }
}

/// Stands for a server between two of its changes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Epoch(u64);

/// What is known of one replica's enforcement, and when to ask again.
#[derive(Clone, Default)]
pub struct Verdicts {
    /// The dialect, model, version and settings that the verdicts are of.
    server: Option<(&'static str, String, Option<String>, Arc<Target>)>,
    epoch: Epoch,
    forms: BTreeMap<Form, Verdict>,
}

#[derive(Clone, Default)]
struct Verdict {
    enforced: Option<bool>,
    /// When the last request was answered, unless it has been invalidated since.
    asked: Option<Instant>,
    rounds_since: u32,
}

impl Verdicts {
    pub fn of(&self, form: Form) -> Option<bool> {
        self.forms.get(&form)?.enforced
    }

    /// The same verdicts, of which each is asked for again in its next round.
    pub fn in_doubt(&self) -> Self {
        Self { server: None, ..self.clone() }
    }

    /// Has the next round of this form ask again.
    pub(super) fn invalidate(&mut self, form: Form) {
        self.forms.entry(form).or_default().asked = None;
    }

    /// Starts a new one if the server has changed.
    pub(super) fn epoch(&mut self, endpoint: &Endpoint) -> Epoch {
        let identity = &endpoint.identity;
        let server = Some((
            identity.backend.name(),
            identity.model.clone(),
            identity.version.clone(),
            endpoint.link.replica.target.clone(),
        ));
        if self.server != server {
            (self.server, self.epoch) = (server, Epoch(rand::random()));
            self.forms.values_mut().for_each(|verdict| verdict.asked = None);
        }
        self.epoch
    }

    /// Sends an enforcement request if one is due before this round, and returns its record.
    pub(super) async fn refresh(&mut self, endpoint: &Endpoint, form: Form, method: &Method) -> Option<Sample> {
        let verdict = self.forms.entry(form).or_default();
        verdict.rounds_since = verdict.rounds_since.saturating_add(1);
        let fresh = verdict.asked.is_some_and(|asked| asked.elapsed() < AGAIN_AFTER)
            && verdict.rounds_since < AGAIN_AFTER_ROUNDS;
        // A lost enforcement is an alarm, which should end as soon as it can.
        if fresh && verdict.enforced != Some(false) {
            return None;
        }
        let Enforcement { enforced, sample } = endpoint.enforces(form, method).await.ok()?;
        *verdict = Verdict {
            enforced: enforced.or(verdict.enforced),
            asked: sample.is_ok().then(Instant::now),
            rounds_since: 0,
        };
        Some(sample)
    }
}
