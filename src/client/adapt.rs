//! Finds out by short trials which of the optional fields a server refuses, and what stops its model thinking.
//!
//! Only a request that is not measured starts these, so no failure of a measured one is hidden.

use std::time::Duration;

use tokio::time::Instant;

use super::{Endpoint, Validator};
use crate::api::{Request, Unsupported};
use crate::model::{AnswererKind, Api, Arm, Deadlines, Generation, Outcome, Purpose, Sample, TextGeneration};
use crate::server::{Adjustments, Concession, ThinkingSwitch, may_switch_thinking};

/// Enough to show whether a model begins by thinking. Some services refuse a lower limit.
const TRIAL_TOKENS: u32 = 16;
/// A server that keeps refusing a workload is not searched again sooner.
const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(10 * 60);

impl Endpoint {
    /// One request whose time does not matter. It is sent again if the server turns out to refuse an optional field.
    pub async fn ask_unmeasured(
        &self,
        generation: Generation,
        arm: Arm,
        deadlines: Deadlines,
    ) -> Result<Sample, Unsupported> {
        let validator = Validator::new(&generation);
        let ask =
            async || Ok(validator.sample(self.send(&self.prepare(generation.clone(), arm)?, deadlines).await).await);
        let sample = ask().await?;
        if Adapter::new(self, deadlines).overcome(&sample, generation.api()).await { ask().await } else { Ok(sample) }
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
        if sample.status.is_some_and(|status| status < 300) {
            let is_newly_pinned = self.endpoint.identity.learned.lock().follow(sample);
            return is_newly_pinned || sample.reasoning_tokens > Some(0) && self.stop_thinking(generation).await;
        }
        self.overcome(sample, generation.api()).await
    }

    /// Looks for the cause of a refusal among the fields that are not the user's. Says whether it found it.
    /// `api` is that of the request, if it was not the target's.
    pub async fn overcome(&mut self, sample: &Sample, api: Option<Api>) -> bool {
        let (learned, usual) = (&self.endpoint.identity.learned, self.endpoint.adjustments());
        let plain = Generation::Text(TextGeneration::new("Say hello.", None, TRIAL_TOKENS)).through(api);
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
        if !sample.is_refused() || learned.lock().gave_up.is_some_and(|at| at.elapsed() < SEARCH_AGAIN_AFTER) {
            return false;
        }
        if !self.is_taken(&plain, &usual).await
            && let Some(found) = self.fewest_concessions(&plain, usual, sample.server_words()).await
        {
            found.concessions.values().flatten().for_each(|concession| learned.note(concession.to_string()));
            let mut lessons = learned.lock();
            lessons.has_tried_switches &= found.thinking == lessons.adjustments.thinking;
            (lessons.adjustments.concessions, lessons.adjustments.thinking) = (found.concessions, found.thinking);
            return true;
        }
        learned.lock().gave_up = Some(Instant::now());
        false
    }

    /// Makes them all, and then takes back each that the server does not need.
    async fn fewest_concessions(
        &mut self,
        plain: &Generation,
        usual: Adjustments,
        refusal: &str,
    ) -> Option<Adjustments> {
        let bare = Adjustments { thinking: None, concessions: Default::default(), ..usual.clone() };
        let Request { body, api, .. } = self.endpoint.request(plain, Arm::Control, &bare).ok()?;
        let with = |concessions: &[Concession]| {
            let mut adjustments = Adjustments { thinking: None, ..usual.clone() };
            adjustments.concessions.insert(api, concessions.to_vec());
            adjustments
        };
        let mut needed = Concession::possible(&body, refusal);
        // A server names one fault at a time, and may come to the token limit's only now.
        let first = self.trial(plain, &with(&needed)).await?;
        if !first.was_taken() {
            let more = Concession::possible(&body, first.server_words());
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
        Some(with(&needed))
    }

    /// Says whether it found a switch.
    pub async fn stop_thinking(&mut self, generation: &Generation) -> bool {
        let (learned, usual) = (&self.endpoint.identity.learned, self.endpoint.adjustments());
        let may_switch = may_switch_thinking(&self.endpoint.link.replica.target, generation);
        if !may_switch || std::mem::replace(&mut learned.lock().has_tried_switches, true) {
            return false;
        }
        let short = generation.clone().with_max_tokens(TRIAL_TOKENS);
        for switch in ThinkingSwitch::ALL {
            let Some(sample) = self.trial(&short, &Adjustments { thinking: Some(switch), ..usual.clone() }).await
            else {
                break;
            };
            if !sample.was_taken() && !sample.is_refused() {
                learned.lock().has_tried_switches = false;
                break;
            }
            if sample.was_taken() && (sample.reasoning_tokens.is_none() || ThinkingSwitch::ALL.ends_with(&[switch])) {
                let (field, value) = switch.field();
                learned.note(format!("the model thinks before it answers, so {field} is set to {value}"));
                learned.lock().adjustments.thinking = Some(switch);
                return true;
            }
        }
        false
    }

    async fn is_taken(&mut self, generation: &Generation, adjustments: &Adjustments) -> bool {
        self.trial(generation, adjustments).await.is_some_and(|sample| sample.was_taken())
    }

    async fn trial(&mut self, generation: &Generation, adjustments: &Adjustments) -> Option<Sample> {
        let request = self.endpoint.prepare_with(generation.clone(), Arm::Control, adjustments).ok()?;
        let sample = self.endpoint.sample(&request, self.deadlines).await;
        self.spent.extend(sample.was_taken().then(|| Sample { purpose: Purpose::WarmUp, ..sample.clone() }));
        Some(sample)
    }
}
