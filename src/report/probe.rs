//! What `probe` found: what do constraints cost on this server?

use serde::Serialize;

use super::{figure, percent, table};
use crate::model::{
    Arm, ArmSummary, Conformance, Kind, NoOverhead, Purpose, ReplicaName, Round, Sample, Seconds, Series, Target,
    TargetName, TokensPerSecond,
};
use crate::stats::{Interval, mean};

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
    pub rounds: Vec<Round>,
    pub samples: Vec<Sample>,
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
    no_overhead: Option<NoOverhead>,
    enforced: Option<bool>,
    compile_seconds: Option<f64>,
    interference_ratio: Option<f64>,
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

    pub fn text(&self) -> String {
        self.servers.iter().map(ProbedServer::text).collect::<Vec<_>>().join("\n\n")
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

    fn text(&self) -> String {
        let place = if self.replica.is_empty() { self.url.clone() } else { format!("{} ({})", self.url, self.replica) };
        if let Some(failed) = &self.unreachable {
            return format!("{place}: {}", figure(failed.error.as_ref()));
        }
        let server = [&self.backend, &self.version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let mut parts = vec![format!("{place}: {server}, model {}", figure(self.model.as_ref()))];
        let ran = |speech| {
            self.workloads
                .iter()
                .filter(move |workload| !workload.rounds.is_empty() && (workload.series.kind == Kind::Tts) == speech)
        };
        if ran(false).next().is_some() {
            let header = [
                "workload",
                "conformance",
                "free\nTTFT",
                "constrained\nTTFT",
                "free\ntok/s",
                "constrained\ntok/s",
                "overhead",
                "95% interval",
            ];
            parts.push(table(&header, 2, ran(false).map(ProbedWorkload::speed_row)));
            let header = [
                "workload",
                "enforced",
                "added\na token",
                "compile\ntime",
                "inter-\nference",
                "token\nexpansion",
                "late/early\ngaps",
                "longest\nstall",
            ];
            let constrained: Vec<_> = ran(false)
                .filter(|workload| workload.series.kind.is_constrained())
                .map(ProbedWorkload::cost_row)
                .collect();
            parts.extend((!constrained.is_empty()).then(|| table(&header, 2, constrained)));
        }
        if ran(true).next().is_some() {
            let header = ["workload", "conformance", "first audio", "RTF", "underrun", "silence", "audio a character"];
            parts.push(table(&header, 2, ran(true).map(ProbedWorkload::speech_row)));
        }
        parts.extend(
            self.workloads
                .iter()
                .filter(|workload| workload.rounds.is_empty())
                .flat_map(|workload| &workload.samples)
                .map(record),
        );
        let notes: Vec<String> =
            self.notes.iter().cloned().chain(self.workloads.iter().filter_map(ProbedWorkload::note)).collect();
        parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
        parts.join("\n\n")
    }
}

impl ProbedWorkload {
    pub fn new(series: Series, unsupported: Option<String>) -> Self {
        Self { series, unsupported, rounds: Vec::new(), samples: Vec::new() }
    }

    fn measured(&self) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(|sample| sample.purpose == Purpose::Measure)
    }

    fn summary(&self) -> Summary<'_> {
        let over = |figure: fn(&Round) -> Option<f64>| mean(self.rounds.iter().filter_map(figure));
        let overheads: Vec<f64> = self.rounds.iter().filter_map(|round| Some(round.overhead?.ratio)).collect();
        Summary {
            series: &self.series,
            unsupported: self.unsupported.as_deref(),
            rounds: self.rounds.len(),
            control: Speeds::of(self.rounds.iter().map(|round| &round.control)),
            constrained: Speeds::of(self.rounds.iter().filter_map(|round| round.constrained.as_ref())),
            overhead_ratio: mean(overheads.iter().copied()),
            overhead_interval: Interval::of_mean(&overheads),
            overhead_seconds_per_token: over(|round| Some(round.overhead?.per_token.0)),
            no_overhead: self
                .rounds
                .iter()
                .filter_map(|round| round.no_overhead)
                .min()
                .filter(|_| overheads.is_empty()),
            enforced: self.rounds.iter().filter_map(|round| round.enforced).min(),
            compile_seconds: over(|round| Some(round.costs.compile?.0)),
            interference_ratio: over(|round| round.costs.interference_ratio),
            token_expansion_ratio: over(|round| round.costs.token_expansion_ratio),
            rtf: over(|round| round.speech?.rtf),
            underrun_seconds: over(|round| Some(round.speech?.underrun?.0)),
            silence_ratio: over(|round| round.speech?.silence_ratio),
            audio_seconds_per_character: over(|round| Some(round.speech?.audio_per_character?.0)),
        }
    }

    /// Such as "9 valid, 1 failed".
    fn conformance(&self) -> String {
        let checked = || {
            self.measured()
                .filter(|sample| sample.is_ok() && (sample.arm == Arm::Constrained || self.series.kind == Kind::Tts))
        };
        let counts = Conformance::ALL
            .iter()
            .map(|&result| (checked().filter(|sample| sample.conformance == result).count(), result.as_str()));
        let failed = (self.measured().filter(|sample| !sample.is_ok()).count(), "failed");
        let words: Vec<String> = counts
            .chain([failed])
            .filter(|&(count, _)| count > 0)
            .map(|(count, word)| format!("{count} {word}"))
            .collect();
        figure((!words.is_empty()).then(|| words.join(", ")))
    }

    fn speed_row(&self) -> Vec<String> {
        let Summary { control, constrained, overhead_ratio, overhead_interval, .. } = self.summary();
        let speed = |speeds: &Speeds| figure(speeds.tokens_per_second.map(|speed| format!("{speed:.1}")));
        let interval = overhead_interval.map(|Interval { low, high }| format!("{} to {}", percent(low), percent(high)));
        let (name, overhead) = (self.series.workload.to_string(), figure(overhead_ratio.map(percent)));
        vec![
            name,
            self.conformance(),
            time(control.ttft_seconds),
            time(constrained.ttft_seconds),
            speed(&control),
            speed(&constrained),
            overhead,
            figure(interval),
        ]
    }

    fn cost_row(&self) -> Vec<String> {
        let summary = self.summary();
        let times = |ratio: Option<f64>| figure(ratio.map(|ratio| format!("{ratio:.2}x")));
        vec![
            self.series.workload.to_string(),
            figure(summary.enforced.map(|enforced| if enforced { "yes" } else { "NO" })),
            time(summary.overhead_seconds_per_token),
            time(summary.compile_seconds),
            figure(summary.interference_ratio.map(percent)),
            times(summary.token_expansion_ratio),
            times(summary.constrained.slowing_ratio),
            time(summary.constrained.longest_stall_seconds),
        ]
    }

    fn speech_row(&self) -> Vec<String> {
        let summary = self.summary();
        vec![
            self.series.workload.to_string(),
            self.conformance(),
            time(summary.control.ttft_seconds),
            figure(summary.rtf.map(|rtf| format!("{rtf:.3}"))),
            time(summary.underrun_seconds),
            figure(summary.silence_ratio.map(percent)),
            time(summary.audio_seconds_per_character),
        ]
    }

    fn note(&self) -> Option<String> {
        let failure = self.rounds.iter().find_map(|round| round.failure.as_ref());
        let discarded = self.rounds.iter().filter(|round| round.discarded).count();
        let words = match (&self.unsupported, failure, self.summary().no_overhead) {
            (Some(cause), ..) => format!("unsupported, so nothing was sent: {cause}"),
            (_, Some(failure), None | Some(NoOverhead::Failed | NoOverhead::Violated)) => {
                let id = failure.request_id.as_ref().map(|id| format!(" (request {id})")).unwrap_or_default();
                format!("{}{id}", failure.message)
            }
            (.., Some(why)) => format!("no overhead: {}", why.advice()),
            _ if discarded > 0 => format!(
                "{discarded} of {} rounds are left out: {}",
                self.rounds.len(),
                NoOverhead::ProberStarved.advice()
            ),
            _ => return None,
        };
        Some(format!("{}: {words}", self.series.workload))
    }
}

impl Speeds {
    fn of<'a>(arms: impl Iterator<Item = &'a ArmSummary> + Clone) -> Self {
        let all = |figure: fn(&ArmSummary) -> Option<f64>| arms.clone().filter_map(figure);
        Self {
            ttft_seconds: mean(all(|arm| Some(arm.ttft?.0))),
            tokens_per_second: mean(all(|arm| arm.tokens_per_second.map(|TokensPerSecond(speed)| speed))),
            slowing_ratio: mean(all(|arm| arm.slowing_ratio)),
            longest_stall_seconds: all(|arm| Some(arm.longest_stall?.0)).reduce(f64::max),
        }
    }
}

fn time(seconds: Option<f64>) -> String {
    figure(seconds.map(Seconds))
}

/// One request, with only what was measured.
fn record(sample: &Sample) -> String {
    fn shown(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let lines = [
        ("outcome", shown(Some(sample.outcome))),
        ("error", sample.error.clone()),
        ("request id", sample.request_id.clone()),
        ("conformance", shown(Some(sample.conformance))),
        ("because", sample.conformance_detail.clone()),
        ("buffered", shown(sample.buffered.then_some("yes"))),
        ("TTFT", shown(sample.ttft)),
        ("TPOT", shown(sample.tpot)),
        ("duration", shown(sample.duration)),
        ("tokens", shown(sample.output_tokens)),
        ("audio", shown(sample.audio)),
        ("RTF", sample.rtf.map(|rtf| format!("{rtf:.3}"))),
        ("underrun", shown(sample.underrun)),
        // Quoted, so that no answer can steer the terminal.
        ("answer", sample.text.as_ref().map(|text| format!("{text:?}"))),
    ];
    lines.into_iter().filter_map(|(name, value)| Some(format!("{name:12} {}", value?))).collect::<Vec<_>>().join("\n")
}
