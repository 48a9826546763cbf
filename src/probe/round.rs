//! A paired round: a workload with its constraint and without, in turns.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::batches::BatchRunner;
use super::hearing::check_words;
use super::measured::FailedRequest;
use super::own_verdicts::OwnVerdicts;
use super::summary::summarise;
use super::{Epoch, Form, KeywordPace, KeywordSchedule, Measured, Verdicts, long_prompt, pairing, thinking, watch_lag};
use crate::api::Unsupported;
use crate::client::{Endpoint, Identity, LoadReading, Validator};
use crate::model::{
    Answerer, Arm, Conformance, Failure, Fault, Generation, Method, NoOverhead, Outcome, ProbeName, Purpose, Replica,
    Round, Sample, Series, Traffic, Variation, Workload, stable_hash,
};
use crate::schema::Example;
use crate::step::Steps;
use crate::workload;

pub(super) const WARM_UP_TOKENS: u32 = 2;
/// How far into a workload's traffic a request that the server can take is looked for, at a time.
const MOST_SKIPPED: u64 = 200;
/// A server's gauges count a request until shortly after its last byte.
const SETTLE: Duration = Duration::from_millis(5);

/// Runs the rounds of one series.
#[derive(Clone)]
pub struct Rounds {
    pub series: Series,
    pub workload: Arc<Workload>,
    pub method: Method,
    pub(super) is_builtin: bool,
    /// Its schema is sent without limits.
    pub(super) is_simplified: bool,
    pub(super) own: OwnVerdicts,
    pub(super) epoch: Epoch,
    pub keyword_pace: KeywordPace,
    /// The built-in schemas, if this series tests them for its server.
    pub(super) keyword_set: Option<KeywordSchedule>,
    /// What its prompt asks the model to copy, if the user gave none.
    pub(super) example: Option<Example>,
    pub(super) count: u64,
    /// The place in the workload's traffic.
    pub(super) turn: u64,
    /// The last turn whose constraint the server did not drop, and where to go on after going back to it.
    pub(super) enforced_turn: Option<u64>,
    pub(super) next_turn: Option<u64>,
    has_skipped: bool,
    /// The server behind a gateway whose replies `steps` holds.
    answered_by: Option<Answerer>,
    pub(super) validator: Validator,
    pub(super) earlier_bursts: super::burst::Earlier,
    /// The latest figure. It is measured only now and then, as it hardly moves.
    pub(super) token_expansion: Option<f64>,
    pub(super) steps: Steps,
    /// Its arms are free text beside free text, and free text beside constrained requests.
    pub(super) interference_steps: Steps,
}

impl Rounds {
    pub fn new(replica: &Replica, probe: &ProbeName, workload: Arc<Workload>, method: Method) -> Self {
        let series = Series {
            target: replica.target.name.clone(),
            replica: replica.name.clone(),
            probe: probe.clone(),
            workload: workload.name.clone(),
            kind: workload.generation.kind(),
        };
        Self {
            series,
            validator: Validator::shared(&workload),
            is_builtin: workload::is_builtin(&workload),
            example: Example::asked_by(&workload),
            workload,
            method,
            is_simplified: false,
            own: OwnVerdicts::default(),
            epoch: Epoch::default(),
            keyword_pace: KeywordPace::ALL_IN_TURN,
            keyword_set: None,
            count: 0,
            turn: 0,
            enforced_turn: None,
            next_turn: None,
            answered_by: None,
            has_skipped: false,
            earlier_bursts: Default::default(),
            token_expansion: None,
            steps: Steps::default(),
            interference_steps: Steps::default(),
        }
    }

    /// What the test of enforcement asks for this series, if there is a test.
    pub fn verified_form(&self) -> Option<Form> {
        Form::of(&self.workload.generation).filter(|_| self.method.verify_enforcement)
    }

    /// Whether the server can be asked this at all.
    pub fn is_supported_by(&self, endpoint: &Endpoint) -> Result<(), Unsupported> {
        self.supported_turn(endpoint, 0).map(drop)
    }

    /// The first turn from `start` on whose request the server can take.
    pub(super) fn supported_turn(&self, endpoint: &Endpoint, start: u64) -> Result<u64, Unsupported> {
        let Variation::Traffic(Traffic { generations, .. }) = &self.workload.variation else {
            return endpoint.prepare(self.workload.generation.clone(), Arm::Constrained).map(|_| start);
        };
        let take =
            |turn| endpoint.prepare(workload::generation(&self.workload, turn, 0), Arm::Constrained).map(|_| turn);
        let later = start + 1..start + MOST_SKIPPED.min(generations.len() as u64);
        later.fold(take(start), |found, turn| found.or_else(|_| take(turn)))
    }

    pub(super) fn skip_unsupported(&mut self, endpoint: &Endpoint) -> Result<(), Unsupported> {
        let found = self.supported_turn(endpoint, self.turn);
        if found != Ok(self.turn)
            && !std::mem::replace(&mut self.has_skipped, true)
            && let Err(cause) = endpoint.prepare(self.generation(), Arm::Constrained)
        {
            tracing::warn!("{}: skipping requests that this server does not support: {}", self.series, cause.0);
        }
        // Past a long stretch of them, the traffic starts over.
        self.turn = found.or_else(|_| self.supported_turn(endpoint, 0))?;
        Ok(())
    }

    /// One request with the constraint: no control or warm-up, and no retry but after a refusal that has a remedy.
    pub async fn once(&mut self, endpoint: &Endpoint) -> Result<Sample, Unsupported> {
        self.skip_unsupported(endpoint)?;
        let mut sample = endpoint.ask_unmeasured(self.generation(), Arm::Constrained, self.method.deadlines).await?;
        check_words(endpoint, &self.generation(), std::slice::from_mut(&mut sample), self.workload.is_traffic()).await;
        self.take_notes(endpoint, std::slice::from_ref(&sample));
        Ok(sample)
    }

    /// The round of a server that refused even to say what it is.
    pub fn refused(&self, replica: &Replica, fault: Fault) -> Measured {
        let samples = vec![fault.sample()];
        let mut round = Round::new(Utc::now(), self.series.clone());
        // With no label, the revision would be known only by the model and version.
        if replica.revision().is_some() {
            self.name_revision(&mut round, replica);
        }
        summarise(&mut round, &samples, &self.method.slo, |_| Duration::ZERO);
        Measured { halted: true, ..Measured::of(round, samples) }
    }

    fn name_revision(&self, round: &mut Round, replica: &Replica) {
        // With no model's name in it, a new model is held against the one that it replaces.
        round.requests_digest = Some(stable_hash(&[&self.setup(&replica.target, "", None)]));
        round.revision = replica.revision().map(Into::into);
        round.is_of_sidecar = round.revision.is_some() && replica.target.discovery.is_none();
    }

    /// `before` is the server's load just now.
    pub async fn next(
        &mut self,
        endpoint: &Endpoint,
        verdicts: &mut Verdicts,
        before: LoadReading,
    ) -> Result<Measured, Unsupported> {
        self.skip_unsupported(endpoint)?;
        if !self.validator.is_for(&self.generation()) {
            self.validator = Validator::new(&self.generation());
        }
        let mut batches = BatchRunner::new(endpoint, self.method.deadlines, self.validator.clone());
        let mut round = Round::new(Utc::now(), self.series.clone());
        let kind = self.series.kind;
        let verified = self.verified_form();
        self.epoch = verdicts.epoch(endpoint);

        let (paired, lag) = watch_lag(self.run_arms(endpoint, &mut batches)).await;
        paired?;
        let generation = self.generation();
        // A hosted model may choose for itself whether to think.
        if Form::of(&generation).is_some_and(|form| form.thinks) && !endpoint.identity.backend.may_be_hosted() {
            thinking::reject_if_suppressed(&mut batches.samples);
        }
        let is_violation =
            |sample: &Sample| sample.conformance == Conformance::Violated && sample.purpose != Purpose::Enforcement;
        if batches.samples.iter().any(is_violation) {
            verified.into_iter().for_each(|form| verdicts.invalidate(form));
            self.own.invalidate(&generation);
        }
        if !batches.halted {
            tokio::time::sleep(SETTLE).await;
            round.load = before.until(endpoint.read_load().await);
            if let Some(form) = verified {
                batches.samples.extend(verdicts.refresh(endpoint, form, &self.method).await);
            }
        } else {
            round.load = before.load;
        }
        check_words(endpoint, &generation, &mut batches.samples, self.workload.is_traffic()).await;
        let Identity { learned, model_id, .. } = &endpoint.identity;
        // Until a request has been taken, it is unknown whom a gateway will draw.
        if learned.has_answered() || batches.samples.iter().any(Sample::is_ok) {
            round.setup = self.setup(&endpoint.link.replica.target, model_id.expose(), learned.drawn_pin());
        }
        self.name_revision(&mut round, &endpoint.link.replica);
        round.model = Some(endpoint.identity.model.clone());
        round.server_version = endpoint.identity.version.clone();
        round.enforced = match verified.and_then(|form| verdicts.of(form)) {
            Some(false) => Some(false),
            _ if self.tests_own_constraint() => self.own.is_applied(&generation),
            of_kind => of_kind,
        };
        if verified.is_some() && round.enforced == Some(true) && !batches.halted {
            batches.samples.extend(self.test_keywords(endpoint, &mut round).await);
        }
        self.take_notes(endpoint, &batches.samples);
        self.pair(&mut round, &mut batches.samples);
        (round.prober_lag, round.discarded) = (Some(lag.worst.into()), batches.are_spoiled_by(lag));
        let is_unverified = self.tests_own_constraint() && round.enforced.is_none();
        let reach = self.reach(&batches.samples);
        let is_withheld = is_unverified || reach.is_some_and(|reach| !reach.is_whole());
        for sample in batches.samples.iter_mut().filter(|sample| is_withheld && sample.arm == Arm::Constrained) {
            sample.answer_tpot = None;
        }
        summarise(&mut round, &batches.samples, &self.method.slo, |arm| batches.running[arm as usize]);
        round.prompt_tokens.take_if(|_| self.workload.variation != Variation::None);
        // A customer's request may be at fault by itself, as one past the context limit is.
        let is_bad_request = |sample: &Sample| sample.arm == Arm::Control && sample.is_refused();
        if self.workload.is_traffic() && batches.samples.iter().any(is_bad_request) {
            std::iter::once(&mut round.control).chain(&mut round.constrained).for_each(|arm| arm.errors = None);
        }
        if is_withheld && round.no_overhead == Some(NoOverhead::TooFewTokens) {
            round.no_overhead = Some(if is_unverified { NoOverhead::Unverified } else { NoOverhead::PartialAnswer });
        }
        let (timings, (replies, profile)) = self.time_steps(&mut round, &batches.samples, &generation).await;
        // A server that always cuts its answers still has these costs.
        let is_only_cut = |failure: &Failure| failure.outcome == Outcome::Ok && round.answers.bad_ratio == Some(0.0);
        if kind.is_constrained()
            && round.failure.as_ref().is_none_or(is_only_cut)
            && round.enforced != Some(false)
            && !round.discarded
        {
            round.costs = self.costs(&mut batches, &generation, self.count).await;
        }
        if let Some(tokens) = self.workload.long_prompt_tokens.filter(|_| !round.discarded) {
            round.long_prompt = long_prompt::measure(&mut batches, &generation, tokens).await;
        }
        round.time = Utc::now();
        let line = self.workload.line(self.turn);
        let failing = batches.evidence().filter(|_| !round.discarded).map(|(sample, request)| {
            (sample.clone(), line.map_or_else(|| FailedRequest::Curl(endpoint.curl(request)), FailedRequest::Line))
        });
        (self.count, self.turn) = (self.count + 1, self.next_turn.take().unwrap_or(self.turn + 1));
        let profile =
            profile.map(|profile| if self.workload.is_traffic() { profile.without_answer() } else { profile });
        let mut measured = Measured {
            timings,
            replies,
            profile,
            reach,
            halted: batches.halted,
            ..Measured::of(round, batches.samples)
        };
        failing.into_iter().for_each(|(sample, request)| measured.blame(&sample, request));
        Ok(measured)
    }

    /// Notes who answered, and keeps the replies of different servers from being compared.
    fn pair(&mut self, round: &mut Round, samples: &mut [Sample]) {
        round.answered_by = pairing::answerers(samples);
        pairing::withhold_unlike(samples);
        let measured = samples.iter().filter(|sample| sample.purpose == Purpose::Measure);
        let answerer = measured.filter_map(|sample| sample.answered_by.clone()).find(Answerer::is_lasting);
        if answerer.is_some() && std::mem::replace(&mut self.answered_by, answerer.clone()) != answerer {
            (self.steps, self.interference_steps) = Default::default();
        }
    }

    /// The arms go ABBA or BAAB, never together: requests in one batch step together, which would hide the cost.
    async fn run_arms(&mut self, endpoint: &Endpoint, batches: &mut BatchRunner<'_>) -> Result<(), Unsupported> {
        self.get_ready(endpoint, batches).await?;
        let batch = |arm| (0..self.method.concurrency).map(|_| (self.generation(), arm)).collect();
        let mut arms =
            if self.series.kind.is_constrained() { vec![Arm::Control, Arm::Constrained] } else { vec![Arm::Control] };
        if rand::random() {
            arms.reverse();
        }
        for _ in 0..self.method.requests {
            for &arm in &arms {
                batches.take(batch(arm), Purpose::Measure).await?;
            }
            arms.reverse();
        }
        Ok(())
    }

    pub fn generation(&self) -> Generation {
        self.generation_of(self.turn)
    }

    pub(super) fn generation_of(&self, turn: u64) -> Generation {
        let generation = workload::generation(&self.workload, turn, rand::random());
        match self.method.max_tokens {
            Some(limit) => generation.with_max_tokens(limit),
            None => generation,
        }
    }
}
