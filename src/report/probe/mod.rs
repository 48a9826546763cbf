//! What `probe` found: what do constraints cost on this server?

mod text;

use serde::Serialize;

use crate::model::{
    ArmSummary, Conformance, FieldCosts, NoOverhead, Purpose, ReplicaName, Round, Sample, Series, Target, TargetName,
    TokensPerSecond,
};
use crate::stats::{Interval, mean};
use crate::step::{self, HISTORY_REPLIES, Profile, Replies};

#[derive(Default)]
pub struct ProbeReport {
    pub servers: Vec<ProbedServer>,
}

#[derive(Default, Serialize)]
pub struct ProbedServer {
    target: TargetName,
    replica: ReplicaName,
    url: String,
    backend: Option<String>,
    model: Option<String>,
    version: Option<String>,
    pub notes: Vec<String>,
    /// The request that failed before any round could start.
    #[serde(skip)]
    pub unreachable: Option<Sample>,
    #[serde(skip)]
    pub workloads: Vec<ProbedWorkload>,
}

pub struct ProbedWorkload {
    series: Series,
    pub unsupported: Option<String>,
    rounds: Vec<Round>,
    pub samples: Vec<Sample>,
    /// Of the first rounds, whose step times are estimated again as later ones come.
    first_replies: Vec<Replies>,
    fields: Option<FieldCosts>,
}

/// Means over a workload's rounds.
#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    series: &'a Series,
    unsupported: Option<&'a str>,
    rounds: usize,
    control: Speeds,
    constrained: Speeds,
    overhead_ratio: Option<f64>,
    overhead_interval: Option<Interval>,
    overhead_seconds_per_token: Option<f64>,
    fields: Option<&'a FieldCosts>,
    no_overhead: Option<NoOverhead>,
    enforced: Option<bool>,
    compile_seconds: Option<f64>,
    interference_ratio: Option<f64>,
    interference_interval: Option<Interval>,
    token_expansion_ratio: Option<f64>,
    rtf: Option<f64>,
    underrun_seconds: Option<f64>,
    silence_ratio: Option<f64>,
    audio_seconds_per_character: Option<f64>,
}

#[derive(Serialize)]
struct Speeds {
    ttft_seconds: Option<f64>,
    tokens_per_second: Option<f64>,
    step_seconds: Option<f64>,
    stall_ratio: Option<f64>,
    slowing_ratio: Option<f64>,
    longest_stall_seconds: Option<f64>,
}

#[derive(Serialize)]
struct Json<'a> {
    requests: Vec<Request<'a>>,
    workloads: Vec<Summary<'a>>,
    rounds: Vec<&'a Round>,
    targets: &'a [ProbedServer],
}

#[derive(Serialize)]
struct Request<'a> {
    target: &'a str,
    replica: &'a str,
    workload: Option<&'a str>,
    #[serde(flatten)]
    sample: &'a Sample,
}

impl ProbeReport {
    fn workloads(&self) -> impl Iterator<Item = &ProbedWorkload> {
        self.servers.iter().flat_map(|server| &server.workloads)
    }

    /// Something was measured, and nothing failed, was violated or went unenforced.
    pub fn is_fine(&self) -> bool {
        let is_fine = |workload: &ProbedWorkload| {
            workload.measured().all(|sample| sample.is_ok() && sample.conformance != Conformance::Violated)
                && workload.summary().enforced != Some(false)
        };
        let reached = self.servers.iter().all(|server| server.unreachable.is_none());
        reached && self.workloads().all(is_fine) && self.workloads().any(|workload| !workload.samples.is_empty())
    }

    /// `requests` holds the measured ones alone.
    pub fn json(&self) -> impl Serialize {
        let requests = self.servers.iter().flat_map(|server| {
            let measured = server
                .workloads
                .iter()
                .flat_map(|workload| workload.measured().map(|sample| (Some(&*workload.series.workload), sample)));
            let all = server.unreachable.iter().map(|sample| (None, sample)).chain(measured);
            all.map(|(workload, sample)| Request { target: &server.target, replica: &server.replica, workload, sample })
        });
        Json {
            requests: requests.collect(),
            workloads: self.workloads().map(ProbedWorkload::summary).collect(),
            rounds: self.workloads().flat_map(|workload| &workload.rounds).collect(),
            targets: &self.servers,
        }
    }
}

impl ProbedServer {
    pub fn new(target: &Target) -> Self {
        Self {
            target: target.name.clone(),
            replica: target.replica.clone(),
            url: target.url.to_string(),
            ..Self::default()
        }
    }

    pub fn identify(&mut self, backend: &str, model: &str, version: Option<&str>) {
        (self.backend, self.model, self.version) = (Some(backend.into()), Some(model.into()), version.map(Into::into));
    }
}

impl ProbedWorkload {
    pub fn new(series: Series, unsupported: Option<String>) -> Self {
        Self { series, unsupported, rounds: Vec::new(), samples: Vec::new(), first_replies: Vec::new(), fields: None }
    }

    pub fn add(&mut self, round: Round, samples: Vec<Sample>, replies: Replies, profile: Option<Profile>) {
        self.rounds.push(round);
        self.samples.extend(samples);
        if let Some(profile) = profile {
            self.fields = profile.costs();
        }
        if self.first_replies.len() < HISTORY_REPLIES {
            self.first_replies.push(replies);
            for (index, round) in self.rounds.iter_mut().enumerate() {
                step::fill(round, step::in_hindsight(&self.first_replies, index).unwrap_or_default());
            }
        }
    }

    fn measured(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.purpose == Purpose::Measure)
    }

    fn summary(&self) -> Summary<'_> {
        let over = |figure: fn(&Round) -> Option<f64>| mean(self.rounds.iter().filter_map(figure));
        // A round whose stalls hid every step has only means, which would drown what the others show.
        let has_steps = |round: &&Round| round.arms().all(|(_, arm)| arm.step.is_some());
        let means_serve = 2 * self.rounds.iter().filter(has_steps).count() < self.rounds.len();
        let paired =
            || self.rounds.iter().filter(|round| means_serve || has_steps(round)).filter_map(|round| round.overhead);
        let overheads: Vec<f64> = paired().map(|overhead| overhead.ratio).collect();
        let interferences: Vec<f64> = self.rounds.iter().filter_map(|round| round.costs.interference_ratio).collect();
        Summary {
            series: &self.series,
            unsupported: self.unsupported.as_deref(),
            rounds: self.rounds.len(),
            control: Speeds::of(self.rounds.iter().map(|round| &round.control)),
            constrained: Speeds::of(self.rounds.iter().filter_map(|round| round.constrained.as_ref())),
            overhead_ratio: mean(overheads.iter().copied()),
            overhead_interval: Interval::of_mean(&overheads),
            overhead_seconds_per_token: mean(paired().map(|overhead| overhead.per_token.0)),
            fields: self.fields.as_ref(),
            no_overhead: self
                .rounds
                .iter()
                .filter_map(|round| round.no_overhead)
                .min()
                .filter(|_| overheads.is_empty()),
            enforced: self.rounds.iter().filter_map(|round| round.enforced).min(),
            compile_seconds: over(|round| Some(round.costs.compile?.0)),
            interference_ratio: mean(interferences.iter().copied()),
            interference_interval: Interval::of_mean(&interferences),
            token_expansion_ratio: over(|round| round.costs.token_expansion_ratio),
            rtf: over(|round| round.speech?.rtf),
            underrun_seconds: over(|round| Some(round.speech?.underrun?.0)),
            silence_ratio: over(|round| round.speech?.silence_ratio),
            audio_seconds_per_character: over(|round| Some(round.speech?.audio_per_character?.0)),
        }
    }
}

impl Speeds {
    fn of<'a>(arms: impl Iterator<Item = &'a ArmSummary> + Clone) -> Self {
        let all = |figure: fn(&ArmSummary) -> Option<f64>| arms.clone().filter_map(figure);
        Self {
            ttft_seconds: mean(all(|arm| Some(arm.ttft?.0))),
            tokens_per_second: mean(all(|arm| arm.tokens_per_second.map(|TokensPerSecond(speed)| speed))),
            step_seconds: mean(all(|arm| Some(arm.step?.0))),
            stall_ratio: mean(all(|arm| arm.stall_ratio)),
            slowing_ratio: mean(all(|arm| arm.slowing_ratio)),
            longest_stall_seconds: all(|arm| Some(arm.longest_stall?.0)).reduce(f64::max),
        }
    }
}
