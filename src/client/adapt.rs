//! Finds out by short trials what a server refuses, and what stops its model thinking.
//!
//! No round's measured request starts these, so no failure of one is hidden.

use std::time::Duration;

use tokio::time::Instant;

use super::Endpoint;
use crate::api::Unsupported;
use crate::model::{
    AnswererKind, Api, Arm, BadAnswer, Deadlines, Generation, Outcome, Purpose, Sample, TextGeneration,
};
use crate::server::{
    Adjustments, Concession, SAFE_TOKEN_LIMIT, Shape, THINKING_TOKENS, ThinkingSwitch, may_switch_thinking,
};

/// A server that keeps refusing requests of one shape is not searched again sooner.
const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(10 * 60);
/// Enough for a pin, a second one, the key's header, refused fields, the request's own traits and a thinking switch.
pub const MAX_TRIES: usize = 8;

impl Endpoint {
    /// One request outside a round's arms. It is sent again if a refusal turns out to have a remedy.
    pub async fn ask_unmeasured(
        &self,
        generation: Generation,
        arm: Arm,
        deadlines: Deadlines,
    ) -> Result<Sample, Unsupported> {
        let ask = async || Ok(self.sample(&self.prepare(generation.clone(), arm)?, deadlines).await);
        let mut sample = ask().await?;
        for _ in 1..MAX_TRIES {
            if !Adapter::new(self, deadlines).overcome(&sample, &generation).await {
                break;
            }
            sample = ask().await?;
        }
        Ok(sample)
    }

    /// [`Self::ask_unmeasured`] for a test that judges the answer. A model that cannot be kept from thinking gets room
    /// for that.
    pub async fn ask_for_answer(
        &self,
        text: TextGeneration,
        arm: Arm,
        deadlines: Deadlines,
    ) -> Result<Sample, Unsupported> {
        let (limit, generation) = (text.max_tokens, Generation::Text(text));
        let (learned, plain) = (&self.identity.learned, self.shape(&generation).plain());
        let ask = async || {
            let room = if learned.lock().always_thinks.contains(&plain) { THINKING_TOKENS } else { 0 };
            self.ask_unmeasured(generation.clone().with_max_tokens(limit.saturating_add(room)), arm, deadlines).await
        };
        let mut sample = ask().await?;
        while sample.only_reasoned()
            && !plain.thinks
            && (Adapter::new(self, deadlines).stop_thinking(&generation).await
                || learned.lock().always_thinks.insert(plain.clone()))
        {
            sample = ask().await?;
        }
        if sample.bad_answer == Some(BadAnswer::NoCall) && self.concedes(&generation, Concession::Unforced) {
            let error = Some("the model called no tool, and refuses to be forced to".into());
            sample = Sample { error, output_tokens: sample.output_tokens, ..Sample::new(arm, Outcome::Empty) };
        }
        Ok(sample)
    }

    /// Has such requests ask as much here as they do of `other`, whatever this server refuses. Says whether they did not.
    pub fn ask_as_much_as(&self, other: &Self, generation: &Generation) -> bool {
        let easing = [Concession::NoLimits, Concession::Unforced];
        let [own, others] = [self, other].map(|of| easing.map(|one| of.concedes(generation, one).then_some(one)));
        let (mut lessons, shape) = (self.identity.learned.lock(), self.shape(generation));
        if own != others {
            let concessions = lessons.adjustments.concessions.entry(shape.clone()).or_default();
            concessions.retain(|one| !easing.contains(one));
            concessions.extend(others.into_iter().flatten());
            lessons.taken.insert(shape);
        }
        own != others
    }

    pub fn concedes(&self, generation: &Generation, concession: Concession) -> bool {
        self.adjustments().fit(|| self.shape(generation)).concessions.contains(&concession)
    }
}

pub struct Adapter<'a> {
    endpoint: &'a Endpoint,
    deadlines: Deadlines,
    /// The trials that the server took, and so cost tokens.
    pub spent: Vec<Sample>,
}

impl<'a> Adapter<'a> {
    pub fn new(endpoint: &'a Endpoint, deadlines: Deadlines) -> Self {
        Self { endpoint, deadlines, spent: Vec::new() }
    }

    /// Chooses the server behind a gateway for the round that is about to start.
    pub fn start_round(&self) {
        let identity = &self.endpoint.identity;
        identity.learned.lock().start_round(&identity.deployments);
    }

    /// Learns from a warm-up, and says whether the next request differs, so that it is worth another.
    pub async fn learn(&mut self, sample: &Sample, generation: &Generation) -> bool {
        if sample.status.is_none_or(|status| status >= 300) {
            return self.overcome(sample, generation).await;
        }
        let is_newly_pinned = {
            let (mut lessons, shape) = (self.endpoint.identity.learned.lock(), self.endpoint.shape(generation));
            if sample.arm == Arm::Constrained {
                lessons.taken.insert(shape);
            }
            lessons.follow(sample)
        };
        is_newly_pinned || sample.reasoning_tokens > Some(0) && self.stop_thinking(generation).await
    }

    /// Looks for the cause of a refusal among the things that are not the user's. Says whether it found it.
    pub async fn overcome(&mut self, sample: &Sample, generation: &Generation) -> bool {
        let (learned, usual) = (&self.endpoint.identity.learned, self.endpoint.adjustments());
        let limit = if let Generation::Text(text) = generation { text.max_tokens } else { SAFE_TOKEN_LIMIT };
        let limit = limit.min(SAFE_TOKEN_LIMIT);
        let (api, thinks) = (generation.api(), generation.thinks());
        let plain = Generation::Text(TextGeneration { api, thinks, ..TextGeneration::new("Say hello.", None, limit) });
        let is_pin_suspect = usual.pin.as_ref().is_some_and(|pin| match sample.outcome {
            Outcome::Rejected | Outcome::Auth => true,
            // A marketplace sends its users to another provider. A deployment that fails is the operator's own.
            Outcome::ServerError | Outcome::RateLimited => pin.kind == AnswererKind::Provider,
            _ => false,
        });
        if is_pin_suspect
            && !self.is_taken(&plain, &usual).await
            && self.is_taken(&plain, &Adjustments { pin: None, ..usual.clone() }).await
        {
            learned.lock().drop_refused_pin();
            return true;
        }
        let shape = self.endpoint.shape(generation);
        let has_given_up = learned.lock().gave_up.get(&shape).is_some_and(|at| at.elapsed() < SEARCH_AGAIN_AFTER);
        let is_found = match sample.outcome {
            _ if has_given_up || matches!(generation, Generation::Speech(_)) => return false,
            Outcome::Auth => self.find_key_header(&plain, usual).await,
            _ if !sample.is_refused() => return false,
            _ if self.is_taken(&plain, &usual).await => {
                self.fit_traits(&generation.clone().with_max_tokens(limit), usual).await
            }
            _ => self.fit_fields(&plain, limit, usual, sample.server_words()).await.is_some(),
        };
        if !is_found {
            learned.lock().gave_up.insert(shape, Instant::now());
        }
        is_found
    }

    /// Some services refuse a request that has the key in two headers.
    async fn find_key_header(&mut self, plain: &Generation, usual: Adjustments) -> bool {
        let Endpoint { link, identity } = self.endpoint;
        let all = link.key_headers(identity.backend, self.api_of(plain), None);
        for (name, _) in all.iter().filter(|(name, _)| all.len() > 1 && usual.key_header != Some(name)) {
            let trial = self.trial(plain, &Adjustments { key_header: Some(name), ..usual.clone() }).await;
            if trial.is_some_and(|trial| trial.was_taken() || trial.is_refused()) {
                identity.learned.note(format!("the server refuses two key headers, so only {name} is sent"));
                identity.learned.lock().adjustments.key_header = Some(name);
                return true;
            }
        }
        false
    }

    /// For a server that refuses free text too. Makes every concession, and then takes back each that is not needed.
    async fn fit_fields(&mut self, plain: &Generation, limit: u32, usual: Adjustments, refusal: &str) -> Option<()> {
        let shape = self.endpoint.shape(plain);
        let with = |concessions: &[Concession]| with(&usual, &shape, concessions);
        let body = self.endpoint.request(plain.clone(), Arm::Control, &with(&[])).ok()?.0.body;
        let mut needed = Concession::possible(&body, limit, refusal);
        // A server names one fault at a time, and may come to the token limit's only now.
        let first = self.trial(plain, &with(&needed)).await?;
        if !first.was_taken() {
            let more = Concession::possible(&body, limit, &format!("{refusal} {}", first.server_words()));
            if std::mem::replace(&mut needed, more) == needed || !self.is_taken(plain, &with(&needed)).await {
                return None;
            }
        }
        for concession in needed.clone() {
            let fewer: Vec<Concession> = needed.iter().copied().filter(|kept| *kept != concession).collect();
            match self.trial(plain, &with(&fewer)).await? {
                taken if taken.was_taken() => needed = fewer,
                refused if refused.is_refused() => {}
                // Any other failure says nothing of the field.
                _ => return None,
            }
        }
        self.keep(plain, &needed);
        self.endpoint.identity.learned.lock().tried_switches.remove(&shape);
        // A model that refuses to have its thinking turned off will think, if not for so simple a prompt.
        if needed.contains(&Concession::Omit(&["thinking"])) {
            self.stop_thinking(plain).await;
        }
        Some(())
    }

    /// For a hosted model that takes free text. Tries each set of concessions, the smallest first: refusals are not
    /// billed. To refuse what it once took is a fault, which no concession may hide.
    async fn fit_traits(&mut self, short: &Generation, usual: Adjustments) -> bool {
        let (identity, shape) = (&self.endpoint.identity, self.endpoint.shape(short));
        if !identity.backend.may_be_hosted() || identity.learned.lock().taken.contains(&shape) {
            return false;
        }
        let possible = shape.concessions();
        // The refusal may have been a passing one.
        if possible.is_empty() || self.trial(short, &usual).await.is_none_or(|again| !again.is_refused()) {
            return false;
        }
        let mut sets = Vec::from_iter(1..1_u32 << possible.len());
        sets.sort_by_key(|set| set.count_ones());
        for set in sets {
            let chosen = Vec::from_iter((0..possible.len()).filter(|at| set >> at & 1 == 1).map(|at| possible[at]));
            match self.trial(short, &with(&usual, &shape, &chosen)).await {
                Some(sample) if sample.was_taken() => {
                    self.keep(short, &chosen);
                    return usual.concessions.get(&shape) != Some(&chosen);
                }
                Some(sample) if sample.is_refused() => {}
                _ => break,
            }
        }
        false
    }

    /// Says whether it found a switch.
    async fn stop_thinking(&mut self, generation: &Generation) -> bool {
        let (learned, usual) = (&self.endpoint.identity.learned, self.endpoint.adjustments());
        let Generation::Text(text) = generation else { return false };
        let short = Generation::Text(TextGeneration { constraint: None, max_tokens: SAFE_TOKEN_LIMIT, ..text.clone() });
        let shape = self.endpoint.shape(&short);
        if !may_switch_thinking(&self.endpoint.link.replica.target, &short)
            || !learned.lock().tried_switches.insert(shape.clone())
        {
            return false;
        }
        let switches = ThinkingSwitch::of(self.api_of(&short));
        for &switch in switches {
            let mut concessions = usual.concessions.get(&shape).cloned().unwrap_or_default();
            concessions.push(Concession::LessThinking(switch));
            let Some(sample) = self.trial(&short, &with(&usual, &shape, &concessions)).await else { break };
            if !sample.was_taken() && !sample.is_refused() {
                learned.lock().tried_switches.remove(&shape);
                break;
            }
            if sample.was_taken() && (sample.reasoning_tokens.is_none() || switches.ends_with(&[switch])) {
                self.keep(&short, &concessions);
                return true;
            }
        }
        false
    }

    /// From now on, requests of this one's shape get these.
    fn keep(&self, generation: &Generation, concessions: &[Concession]) {
        let (learned, api) = (&self.endpoint.identity.learned, self.api_of(generation));
        concessions.iter().for_each(|concession| learned.note(concession.describe(api)));
        learned.lock().adjustments.concessions.insert(self.endpoint.shape(generation), concessions.to_vec());
    }

    /// The API that the dialect really sends it through.
    fn api_of(&self, generation: &Generation) -> Api {
        let request = self.endpoint.request(generation.clone(), Arm::Control, &Adjustments::default());
        request.map_or(Api::Chat, |(request, _)| request.api)
    }

    async fn is_taken(&mut self, generation: &Generation, adjustments: &Adjustments) -> bool {
        self.trial(generation, adjustments).await.is_some_and(|sample| sample.was_taken())
    }

    async fn trial(&mut self, generation: &Generation, adjustments: &Adjustments) -> Option<Sample> {
        let request = self.endpoint.prepare_with(generation.clone(), Arm::Constrained, adjustments).ok()?;
        let sample = self.endpoint.sample(&request, self.deadlines).await;
        self.spent.extend(sample.was_taken().then(|| Sample { purpose: Purpose::WarmUp, ..sample.clone() }));
        Some(sample)
    }
}

fn with(usual: &Adjustments, shape: &Shape, concessions: &[Concession]) -> Adjustments {
    let mut adjustments = usual.clone();
    adjustments.concessions.insert(shape.clone(), concessions.to_vec());
    adjustments
}
