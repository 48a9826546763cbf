//! The last lines of `probe`: the result in a sentence, and what to do next.

use super::{ProbeReport, ProbedWorkload};
use crate::model::{Batch, Conformance, Kind, NoBatch, Outcome};
use crate::report::{counted, percent};

/// Above this overhead, a constraint is worth simplifying.
const HIGH_OVERHEAD: f64 = 0.3;
const WATCH: &str = "To be told when this changes, start `decodewatch run` on the same target.";

impl ProbeReport {
    /// `None` for a single request, whose record speaks for itself.
    pub(super) fn conclusion(&self) -> Option<String> {
        let is_single = self.workloads().any(|of| of.rounds.is_empty() && !of.samples.is_empty());
        let measured = self
            .cost()
            .into_iter()
            .chain(self.speech())
            .reduce(|cost, speech| (format!("{} {}", cost.0, speech.0), cost.1));
        let (result, next) = self.trouble().or(measured).unwrap_or_else(|| {
            let next =
                "See the notes above. An overhead needs a constraint, and 16 tokens of answer with and without it.";
            ("No overhead was measured.".into(), next.into())
        });
        (!is_single).then(|| format!("Result: {result}\nNext:   {next}"))
    }

    fn names(&self, is_among: impl Fn(&ProbedWorkload) -> bool) -> Option<String> {
        let names: Vec<String> = self.workloads().filter(|of| is_among(of)).map(|of| self.name(of)).collect();
        match names.len() {
            0 => None,
            1..=5 => Some(names.join(", ")),
            more => Some(counted(more, "workload")),
        }
    }

    fn name(&self, of: &ProbedWorkload) -> String {
        if self.servers.len() > 1 { of.series.to_string() } else { of.series.workload.to_string() }
    }

    fn trouble(&self) -> Option<(String, String)> {
        let measured = self.workloads().flat_map(ProbedWorkload::measured);
        let failure =
            self.servers.iter().filter_map(|server| server.unreachable.as_ref()).chain(measured).find(|of| !of.is_ok());
        let has_bad_answers =
            |of: &ProbedWorkload| of.measured().any(|sample| sample.conformance == Conformance::Violated);
        let (result, next) = if let Some(failure) = failure {
            let next = match failure.outcome {
                Outcome::Auth => "The key is missing or was refused. Check --api-key-env or --api-key-file.",
                Outcome::Tls => "If the server has a private CA, give its certificate with --ca-file.",
                Outcome::Connect => "Check the URL, and that the server is running.",
                Outcome::Timeout => "Raise --timeout, or lower --max-tokens.",
                _ => "Read the error above, and look for it in the server's log.",
            };
            let which =
                self.names(|of| of.measured().any(|sample| !sample.is_ok())).map(|names| format!(" for {names}"));
            (format!("Requests failed{} ({}).", which.unwrap_or_default(), failure.outcome), next)
        } else if let Some(names) = self.names(|of| of.rounds.iter().any(|round| round.enforced == Some(false))) {
            let next = "Check the server's structured-output options, and whether a gateway drops the constraint.";
            (format!("The server does not enforce {names}."), next)
        } else if let Some(names) = self.names(|of| of.summary().enforced == Some(false)) {
            let next = "Validate answers in your client, or try another grammar engine. `decodewatch audit` shows each keyword.";
            (format!("The server does not fully enforce {names}."), next)
        } else if let Some(names) = self.names(|of| has_bad_answers(of) && of.series.kind == Kind::Tts) {
            (
                format!("Some speech was wrong for {names}."),
                "Listen to a reply, and check the voice and the sample rate.",
            )
        } else if let Some(names) = self.names(has_bad_answers) {
            (format!("Some answers were bad for {names}."), "Add --once and --workload to see a whole answer.")
        } else if let Some(names) = self.names(ProbedWorkload::has_bad_bursts) {
            let next =
                "Look for a fault in how the engine gives each request its mask, above all with speculative decoding.";
            (format!("Answers that are sound alone went bad in bursts of {names}."), next)
        } else {
            let names = self.names(|of| of.over_ceiling().is_some())?;
            (
                format!("The overhead is over slo.overhead for {names}."),
                "Simplify the constraint, or raise slo.overhead.",
            )
        };
        Some((result, next.into()))
    }

    /// A lone request says nothing of a batch on an engine that hides its masks, so the two are told apart.
    fn cost(&self) -> Option<(String, String)> {
        let batches = || self.workloads().filter_map(|of| Some((of, of.summary().batch?)));
        let cost = |batch: &Batch| (batch.mask, batch.overhead_ratio, -f64::from(batch.size));
        let worst = batches().max_by(|a, b| cost(&a.1).partial_cmp(&cost(&b.1)).unwrap_or(std::cmp::Ordering::Equal));
        let is_unseen = |of: &ProbedWorkload| {
            let summary = of.summary();
            summary.overhead_ratio.is_some() && summary.no_batch.is_some_and(NoBatch::may_hide_cost)
        };
        let why = self.workloads().filter(|of| is_unseen(of)).find_map(|of| of.summary().no_batch);
        let (mut result, mut next) = self.lone_cost(worst.is_some() || why.is_some())?;
        if let Some((of, batch)) = worst.filter(|(_, batch)| batch.mask.is_some() || !batch.is_free()) {
            let running = of.rounds.iter().filter_map(|round| round.load.running_requests).reduce(f64::max);
            let (name, size, share) = (self.name(of), batch.size, percent(batch.overhead_ratio));
            result += &format!(" In a burst of {size}, {name} costs {share}");
            result += &batch.mask.map_or(".".into(), |_| format!(": {}.", batch.against(running)));
            if batch.headroom.is_some() {
                next = format!("Keep fewer such requests on a replica, or simplify the constraint. {WATCH}");
            }
        } else if let Some(smallest) = batches().map(|(_, batch)| batch).min_by_key(|batch| batch.size) {
            result += &format!(" In bursts, constraints are {smallest}.");
        }
        if let Some((why, names)) = why.zip(self.names(is_unseen)) {
            result += &format!(" The cost at a batch was not measured for {names}, and may be far higher.");
            next = format!("There is no figure at a batch because {}.", why.advice());
        }
        Some((result, next))
    }

    /// `may_overlap` says that the engine may hide a cost from lone requests.
    fn lone_cost(&self, may_overlap: bool) -> Option<(String, String)> {
        let alone = if may_overlap { " for a lone request" } else { "" };
        let measured =
            self.workloads().filter_map(|of| Some((of, of.summary().overhead_ratio?, of.summary().overhead_interval)));
        let measured: Vec<_> = measured.collect();
        let certain = measured.iter().filter(|(.., interval)| interval.is_some_and(|interval| interval.low > 0.0));
        let Some(&(costliest, overhead, _)) = certain.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            let highest = measured.iter().map(|(_, overhead, _)| *overhead).reduce(f64::max)?;
            let result = match percent(highest) {
                _ if highest < 0.01 && may_overlap => "No constraint was seen to slow a lone request.".into(),
                _ if highest < 0.01 => "No constraint was seen to slow decoding.".into(),
                share => format!(
                    "The highest overhead reads {share}{alone}, but these rounds do not prove that it is above zero."
                ),
            };
            let more = if highest < 0.01 { "" } else { "More --rounds make it more certain. " };
            return Some((result, format!("{more}{WATCH}")));
        };
        let (name, share) = (self.name(costliest), percent(overhead));
        let result = match measured.len() {
            1 => format!("The constraint of {name} costs {share} of the decode speed{alone}."),
            _ => {
                format!("The highest clear cost is that of {name}: {share} of the decode speed{alone}.")
            }
        };
        let simplify =
            (overhead > HIGH_OVERHEAD).then_some("A simpler constraint, or more CPU for the server, would cost less. ");
        Some((result, format!("{}{WATCH}", simplify.unwrap_or_default())))
    }

    fn speech(&self) -> Option<(String, String)> {
        self.workloads().find(|of| of.series.kind == Kind::Tts)?;
        let Some(rtf) = self.workloads().filter_map(|of| of.summary().rtf).reduce(f64::max) else {
            return Some(("The real-time factor was not measured.".into(), "See the notes above.".into()));
        };
        let pace = if rtf < 1.0 { "faster" } else { "more slowly" };
        Some((format!("Speech is made {pace} than it is played: the real-time factor is {rtf:.2}."), WATCH.into()))
    }
}
