//! The last lines of `probe`: the result in a sentence, and what to do next.

use super::{ProbeReport, ProbedWorkload};
use crate::model::{Conformance, Outcome};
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
        } else if let Some(names) = self.names(|of| of.summary().enforced == Some(false)) {
            let next = "Check the server's structured-output options, and whether a gateway drops the constraint.";
            (format!("The server does not fully enforce {names}."), next)
        } else if let Some(names) =
            self.names(|of| of.measured().any(|sample| sample.conformance == Conformance::Violated))
        {
            (format!("Some answers were bad for {names}."), "Add --once and --workload to see a whole answer.")
        } else {
            let names = self.names(|of| of.over_ceiling().is_some())?;
            (
                format!("The overhead is over slo.overhead for {names}."),
                "Simplify the constraint, or raise slo.overhead.",
            )
        };
        Some((result, next.into()))
    }

    fn cost(&self) -> Option<(String, String)> {
        let measured =
            self.workloads().filter_map(|of| Some((of, of.summary().overhead_ratio?, of.summary().overhead_interval)));
        let measured: Vec<_> = measured.collect();
        let certain = measured.iter().filter(|(.., interval)| interval.is_some_and(|interval| interval.low > 0.0));
        let Some(&(costliest, overhead, _)) = certain.max_by(|a, b| a.1.total_cmp(&b.1)) else {
            let highest = measured.iter().map(|(_, overhead, _)| *overhead).reduce(f64::max)?;
            let result = match percent(highest) {
                _ if highest < 0.01 => "No constraint was seen to slow decoding.".into(),
                share => format!("The overhead is up to {share}, but these rounds do not prove that it is above zero."),
            };
            return Some((result, format!("More --rounds make it more certain. {WATCH}")));
        };
        let (name, share) = (self.name(costliest), percent(overhead));
        let result = match measured.len() {
            1 => format!("The constraint of {name} costs {share} of the decode speed."),
            _ => format!("Constraints cost up to {share} of the decode speed; {name} has the highest clear cost."),
        };
        let simplify =
            (overhead > HIGH_OVERHEAD).then_some("A simpler constraint, or more CPU for the server, would cost less. ");
        Some((result, format!("{}{WATCH}", simplify.unwrap_or_default())))
    }

    fn speech(&self) -> Option<(String, String)> {
        let rtf = self.workloads().filter_map(|of| of.summary().rtf).reduce(f64::max)?;
        let pace = if rtf < 1.0 { "faster" } else { "more slowly" };
        Some((format!("Speech is made {pace} than it is played: the real-time factor is {rtf:.2}."), WATCH.into()))
    }
}
