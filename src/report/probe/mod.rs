//! What `probe` found: what do constraints cost on this server?

mod bursts;
mod conclusion;
mod text;

use serde::Serialize;

use self::bursts::Bursts;
use crate::model::{
    Arm, ArmSummary, Batch, Conformance, FieldCosts, Kind, LongPrompt, NoBatch, NoOverhead, Overhead, Purpose, Reach,
    Replica, ReplicaName, Round, Sample, Seconds, Series, TargetName, TokensPerSecond,
};
use crate::probe::{Measured, Rounds};
use crate::stats::{Interval, mean, median};
use crate::step::Run;

/// A round is left out of the overhead if its error is over this many times the usual one, and over the second share.
const UNSURE_ERRORS: f64 = 3.0;
const UNSURE_ERROR_RATIO: f64 = 0.1;
/// An overhead is known once its interval reaches no further than this from it.
const KNOWN_WITHIN: f64 = 0.03;
/// A workload gets so many rounds if it has a clear cost, or no overhead at all, as on a failing server.
const FEWEST_ROUNDS: usize = 3;

#[derive(Default)]
pub struct ProbeReport {
    pub servers: Vec<ProbedServer>,
    /// The user stopped it before its end.
    pub interrupted: bool,
}

#[derive(Default, Serialize)]
pub struct ProbedServer {
    target: TargetName,
    replica: ReplicaName,
    url: String,
    backend: Option<String>,
    gateway: Option<String>,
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
    unenforced_keywords: Vec<String>,
    untested_keywords: Vec<String>,
    /// The test of its kind of constraint stands for it.
    is_of_kind: bool,
    reach: Option<Reach>,
    /// How many were asked for.
    planned_rounds: u32,
    overhead_ceiling: Option<f64>,
    rounds: Run,
    pub samples: Vec<Sample>,
    fields: Option<FieldCosts>,
    bursts: Bursts,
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
    batch: Option<Batch>,
    no_batch: Option<NoBatch>,
    batch_bad_answers: Option<f64>,
    enforced: Option<bool>,
    unenforced_keywords: &'a [String],
    untested_keywords: &'a [String],
    reach: Option<Reach>,
    compile_seconds: Option<f64>,
    interference_ratio: Option<f64>,
    interference_interval: Option<Interval>,
    token_expansion_ratio: Option<f64>,
    bad_answer_ratio: Option<f64>,
    long_prompt: Option<LongPrompt>,
    rtf: Option<f64>,
    underrun_seconds: Option<f64>,
    silence_ratio: Option<f64>,
    audio_seconds_per_character: Option<f64>,
    first_audible_seconds: Option<f64>,
    longest_gap_seconds: Option<f64>,
    clipping_ratio: Option<f64>,
    word_error_ratio: Option<f64>,
    connect_seconds: Option<f64>,
    tls_handshake_seconds: Option<f64>,
}

/// The part of a [`Summary`] that says what a constraint costs.
#[derive(Clone, Serialize)]
pub struct Cost {
    pub compile_seconds: Option<f64>,
    pub overhead_ratio: Option<f64>,
    pub overhead_interval: Option<Interval>,
    pub no_overhead: Option<NoOverhead>,
    pub batch: Option<Batch>,
    pub no_batch: Option<NoBatch>,
    pub reach: Option<Reach>,
    pub fields: Option<FieldCosts>,
}

#[derive(Serialize)]
struct Speeds {
    ttft_seconds: Option<f64>,
    first_answer_seconds: Option<f64>,
    reasoning_tokens: Option<f64>,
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
    interrupted: bool,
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

    /// It ran to its end, something was measured, and nothing failed, was violated, went unenforced or cost too much.
    pub fn is_fine(&self) -> bool {
        let is_fine = |workload: &ProbedWorkload| {
            workload.measured().all(|sample| sample.is_ok() && sample.conformance != Conformance::Violated)
                && workload.summary().enforced != Some(false)
                && workload.over_ceiling().is_none()
                && !workload.has_bad_bursts()
        };
        let reached = !self.interrupted && self.servers.iter().all(|server| server.unreachable.is_none());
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
            rounds: self.workloads().flat_map(|workload| workload.rounds.iter()).collect(),
            targets: &self.servers,
            interrupted: self.interrupted,
        }
    }
}

impl ProbedServer {
    pub fn new(replica: &Replica) -> Self {
        Self {
            target: replica.target.name.clone(),
            replica: replica.name.clone(),
            url: replica.url.to_string(),
            ..Self::default()
        }
    }

    pub fn identify(&mut self, backend: &str, gateway: Option<&str>, model: &str, version: Option<&str>) {
        self.gateway = gateway.map(Into::into);
        (self.backend, self.model, self.version) = (Some(backend.into()), Some(model.into()), version.map(Into::into));
    }
}

impl ProbedWorkload {
    pub fn new(series: Series, unsupported: Option<String>, planned_rounds: u32) -> Self {
        let (unenforced_keywords, rounds, samples, overhead_ceiling, fields, bursts) = Default::default();
        Self {
            series,
            unsupported,
            unenforced_keywords,
            untested_keywords: Vec::new(),
            is_of_kind: false,
            reach: None,
            planned_rounds,
            rounds,
            samples,
            overhead_ceiling,
            fields,
            bursts,
        }
    }

    pub fn wants_round(&self) -> bool {
        self.unsupported.is_none() && self.rounds.len() < self.planned_rounds as usize
    }

    pub fn wants_burst(&self) -> bool {
        self.series.kind.is_constrained() && self.bursts.are_wanted()
    }

    /// Plans no more rounds if they would add little, and says so.
    pub fn stop_if_known(&mut self) -> bool {
        let summary = self.summary();
        let is_tight = |interval: Interval| {
            // Naming the fields of a cost takes more rounds, and the other costs have no interval from one.
            let is_slight =
                interval.low <= KNOWN_WITHIN && summary.interference_ratio.or(summary.compile_seconds).is_none();
            interval.high - interval.low <= 2.0 * KNOWN_WITHIN && (is_slight || self.rounds.len() >= FEWEST_ROUNDS)
        };
        let is_known = match summary.overhead_ratio {
            Some(_) => summary.overhead_interval.is_some_and(is_tight) && !self.wants_burst(),
            None => self.rounds.iter().filter(|round| !round.discarded).count() >= FEWEST_ROUNDS,
        };
        if is_known {
            self.planned_rounds = self.rounds.len() as u32;
        }
        is_known
    }

    fn has_bad_bursts(&self) -> bool {
        self.summary().batch_bad_answers > Some(0.0)
    }

    /// Those of a burst's masks, which a lone request may not show at all.
    fn fields(&self) -> Option<&FieldCosts> {
        self.bursts.result().and_then(|(_, fields)| fields.as_ref()).or(self.fields.as_ref())
    }

    pub fn add(
        &mut self,
        of: &Rounds,
        Measured { round, samples, replies, profile, mask_fields, reach, .. }: Measured,
    ) {
        (self.unenforced_keywords, self.untested_keywords) = (of.unenforced(), of.untested());
        (self.overhead_ceiling, self.is_of_kind) = (of.method.slo.overhead, !of.tests_own_constraint());
        self.reach = self.reach.into_iter().chain(reach).min_by_key(|reach| reach.reached);
        self.bursts.add(&round, mask_fields);
        self.rounds.add(round, replies);
        self.samples.extend(samples);
        if let Some(profile) = profile {
            self.fields = profile.costs();
        }
    }

    pub fn cost(&self) -> Cost {
        let Summary {
            compile_seconds,
            overhead_ratio,
            overhead_interval,
            no_overhead,
            batch,
            no_batch,
            reach,
            fields,
            ..
        } = self.summary();
        Cost {
            compile_seconds,
            overhead_ratio,
            overhead_interval,
            no_overhead,
            batch,
            no_batch,
            reach,
            fields: fields.cloned(),
        }
    }

    fn over_ceiling(&self) -> Option<String> {
        crate::model::over_ceiling(self.summary().overhead_ratio?, self.overhead_ceiling?)
    }

    fn measured(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.purpose == Purpose::Measure)
    }

    fn summary(&self) -> Summary<'_> {
        let over = |figure: fn(&Round) -> Option<f64>| mean(self.rounds.iter().filter_map(figure));
        let telling = telling_rounds(&self.rounds);
        let paired: Vec<Overhead> = telling.iter().filter_map(|round| round.overhead).collect();
        // The step times are those of the rounds that the overhead is taken from.
        let speeds = |arm: Arm| {
            let all = Speeds::of(self.rounds.iter().filter_map(|round| round.arm(arm)));
            let step = mean(telling.iter().filter_map(|round| Some(round.arm(arm)?.step?.0)));
            Speeds { step_seconds: step.or(all.step_seconds), ..all }
        };
        let overheads: Vec<f64> = paired.iter().map(|overhead| overhead.ratio).collect();
        let interferences: Vec<f64> = self.rounds.iter().filter_map(|round| round.costs.interference_ratio).collect();
        Summary {
            series: &self.series,
            unsupported: self.unsupported.as_deref(),
            rounds: self.rounds.len(),
            control: speeds(Arm::Control),
            constrained: speeds(Arm::Constrained),
            overhead_ratio: mean(overheads.iter().copied()),
            overhead_interval: match telling[..] {
                [only] => interval_of_one(only),
                _ => Interval::of_mean(&overheads),
            },
            overhead_seconds_per_token: mean(paired.iter().map(|overhead| overhead.per_token.0)),
            fields: self.fields(),
            batch: self.bursts.result().map(|(batch, _)| *batch),
            no_batch: match self.series.kind {
                Kind::Text | Kind::Tts => Some(NoBatch::NoConstraint),
                _ if self.bursts.result().is_none() => Some(self.bursts.missing().unwrap_or(NoBatch::NoOverhead)),
                _ => None,
            },
            batch_bad_answers: self.rounds.iter().filter_map(|round| round.batch_bad_answers).reduce(f64::max),
            no_overhead: self
                .rounds
                .iter()
                .filter_map(|round| round.no_overhead)
                .min()
                .filter(|_| overheads.is_empty()),
            enforced: self
                .rounds
                .iter()
                .filter_map(|round| round.enforced)
                .min()
                .map(|all| all && self.unenforced_keywords.is_empty())
                .filter(|&all| !all || self.untested_keywords.is_empty()),
            untested_keywords: &self.untested_keywords,
            reach: self.reach,
            unenforced_keywords: &self.unenforced_keywords,
            compile_seconds: over(|round| Some(round.costs.compile?.0)),
            interference_ratio: mean(interferences.iter().copied()),
            interference_interval: Interval::of_mean(&interferences),
            token_expansion_ratio: over(|round| round.costs.token_expansion_ratio),
            bad_answer_ratio: over(|round| round.answers.bad_ratio),
            long_prompt: over(|round| Some(round.long_prompt?.cold_ttft?.0)).map(|cold| LongPrompt {
                cold_ttft: Some(Seconds(cold)),
                warm_ttft: over(|round| Some(round.long_prompt?.warm_ttft?.0)).map(Seconds),
                warm_ratio: over(|round| round.long_prompt?.warm_ratio),
                prefill_speed: over(|round| Some(round.long_prompt?.prefill_speed?.0)).map(TokensPerSecond),
                input_tokens: over(|round| round.long_prompt?.input_tokens),
                cached_tokens: over(|round| round.long_prompt?.cached_tokens),
            }),
            rtf: over(|round| round.speech?.rtf),
            underrun_seconds: over(|round| Some(round.speech?.underrun?.0)),
            silence_ratio: over(|round| round.speech?.silence_ratio),
            audio_seconds_per_character: over(|round| Some(round.speech?.audio_per_character?.0)),
            first_audible_seconds: over(|round| Some(round.speech?.first_audible?.0)),
            longest_gap_seconds: over(|round| Some(round.speech?.longest_gap?.0)),
            clipping_ratio: over(|round| round.speech?.clipping_ratio),
            word_error_ratio: over(|round| round.speech?.word_error_ratio),
            connect_seconds: over(|round| Some(round.connect?.0)),
            tls_handshake_seconds: over(|round| Some(round.tls_handshake?.0)),
        }
    }
}

/// By the round's own error, whose degrees of freedom are the turns of its arms beyond one each.
fn interval_of_one(round: &Round) -> Option<Interval> {
    let freedom = f64::from(round.arms().map(|(_, arm)| arm.ok.clamp(1, 2) - 1).sum::<u32>());
    Interval::around(round.overhead?.ratio, round.step_ratio_error()?, freedom)
}

/// A round whose steps were hidden by stalls, or jumped, would drown what the others show.
fn telling_rounds(rounds: &[Round]) -> Vec<&Round> {
    let mut errors: Vec<f64> = rounds.iter().filter_map(Round::step_ratio_error).collect();
    let means_serve = 2 * errors.len() < rounds.len();
    let most_error = (UNSURE_ERRORS * median(&mut errors).unwrap_or_default()).max(UNSURE_ERROR_RATIO);
    let tells = |round: &&Round| means_serve || round.step_ratio_error().is_some_and(|error| error <= most_error);
    rounds.iter().filter(tells).filter(|round| round.overhead.is_some()).collect()
}

impl Speeds {
    fn of<'a>(arms: impl Iterator<Item = &'a ArmSummary> + Clone) -> Self {
        let all = |figure: fn(&ArmSummary) -> Option<f64>| arms.clone().filter_map(figure);
        Self {
            ttft_seconds: mean(all(|arm| Some(arm.ttft?.0))),
            first_answer_seconds: mean(all(|arm| Some(arm.first_answer?.0))),
            reasoning_tokens: mean(all(|arm| arm.reasoning_tokens)),
            tokens_per_second: mean(all(|arm| arm.tokens_per_second.map(|TokensPerSecond(speed)| speed))),
            step_seconds: mean(all(|arm| Some(arm.step?.0))),
            stall_ratio: mean(all(|arm| arm.stall_ratio)),
            slowing_ratio: mean(all(|arm| arm.slowing_ratio)),
            longest_stall_seconds: all(|arm| Some(arm.longest_stall?.0)).reduce(f64::max),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    fn count_telling(errors: &[Option<f64>]) -> usize {
        let round = |&error| {
            let (target, replica, probe, workload) = ("t".into(), "".into(), "p".into(), "w".into());
            let mut round =
                Round::new(Default::default(), Series { target, replica, probe, workload, kind: Kind::Json });
            Arm::ALL.iter().for_each(|&arm| round.arm_mut(arm).step_error_ratio = error);
            Round { overhead: Some(Overhead { ratio: 0.1, per_token: Seconds(0.001) }), ..round }
        };
        telling_rounds(&errors.iter().map(round).collect::<Vec<_>>()).len()
    }

    #[test]
    fn unsure_rounds_are_left_out_unless_most_are_like_them() {
        assert_eq!(count_telling(&[Some(0.001), Some(0.001), Some(0.02), Some(0.3), None]), 3);
        assert_eq!(count_telling(&[Some(0.2), Some(0.3), Some(0.01)]), 3);
        assert_eq!(count_telling(&[None, None, Some(0.01)]), 3);
    }
}
