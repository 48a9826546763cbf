//! `probe`'s result for a terminal.

use super::{ProbeReport, ProbedServer, ProbedWorkload, Speeds, Summary, telling_rounds};
use crate::model::{Arm, Conformance, FieldCosts, Kind, NoOverhead, Round, Sample, Seconds};
use crate::report::{figure, percent, table};
use crate::stats::Interval;

const SPEED_KEY: &str = "\n  free: the same request without its constraint. TTFT: time to the first token.";
const STEP_KEY: &str = "\n  stalls: waits for other users' requests. step: a token's time without them.\
                        \n  overhead: the share of the decode speed that the constraint costs a lone request.";
const BATCH_KEY: &str = "\n  burst: requests sent together, of which two are plain. overhead: as above, in that burst.\
                         \n  headroom: the constrained requests whose masks fit under one forward pass.";
const SPEECH_KEY: &str = "\n  real-time factor: the time to make the audio over its length; under 1 is good.\
                          \n  player waited: how long playback would have stopped for more audio.";

/// Columns that no workload has a figure for are left out, and those that need it are explained.
fn cost_table(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let filled: Vec<usize> = (0..header.len()).filter(|&at| at < 2 || rows.iter().any(|row| row[at] != "-")).collect();
    let header: Vec<&str> = filled.iter().map(|&at| header[at]).collect();
    let key = header.iter().filter_map(|title| match *title {
        "compile\ntime" => Some("\n  compile time: extra TTFT for a constraint that the server has not seen."),
        "inter-\nference" => Some("\n  interference: the speed that free requests lose beside constrained ones."),
        "token\nexpansion" => {
            Some("\n  token expansion: the answer's tokens over those of its content in plain words.")
        }
        "slowdown along\nthe answer" => {
            Some("\n  slowdown: a token's time in the answer's last third over that in its first.")
        }
        _ => None,
    });
    table(&header, 2, rows.iter().map(|row| filled.iter().map(|&at| row[at].clone()).collect()))
        + &key.collect::<String>()
}

impl ProbeReport {
    pub fn text(&self) -> String {
        let cut = self.interrupted.then(|| "INTERRUPTED: these figures are of the rounds that had ended.".to_owned());
        let parts = cut.into_iter().chain(self.servers.iter().map(ProbedServer::text));
        parts.chain(self.conclusion()).collect::<Vec<_>>().join("\n\n")
    }
}

impl ProbedServer {
    fn text(&self) -> String {
        let place = crate::model::place(&self.url, &self.replica);
        if let Some(failed) = &self.unreachable {
            return format!("{place}: {}", figure(failed.error.as_ref()));
        }
        let front = self.gateway.as_ref().filter(|_| self.gateway != self.backend).map(|name| format!("behind {name}"));
        let server =
            [&self.backend, &self.version, &front].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let mut parts = vec![format!("{place}: {server}, model {}", figure(self.model.as_ref()))];
        let ran = |speech| {
            self.workloads
                .iter()
                .filter(move |workload| !workload.rounds.is_empty() && (workload.series.kind == Kind::Tts) == speech)
        };
        if ran(false).next().is_some() {
            let header =
                ["workload", "conformance", "free\nTTFT", "constrained\nTTFT", "free\ntok/s", "constrained\ntok/s"];
            parts.push(table(&header, 2, ran(false).map(ProbedWorkload::speed_row)) + SPEED_KEY);
            let header =
                ["workload", "time lost\nto stalls", "free\nstep", "constrained\nstep", "overhead", "95% interval"];
            parts.push(table(&header, 1, ran(false).map(ProbedWorkload::step_row)) + STEP_KEY);
            let header = ["workload", "burst", "free\nstep", "overhead", "one mask", "headroom"];
            let batches: Vec<_> = ran(false).filter_map(ProbedWorkload::batch_row).collect();
            parts.extend((!batches.is_empty()).then(|| table(&header, 1, batches) + BATCH_KEY));
            let header = [
                "workload",
                "enforced",
                "extra time\nper token",
                "compile\ntime",
                "inter-\nference",
                "token\nexpansion",
                "slowdown along\nthe answer",
                "longest\nstall",
            ];
            let constrained: Vec<_> = ran(false)
                .filter(|workload| workload.series.kind.is_constrained())
                .map(ProbedWorkload::cost_row)
                .collect();
            parts.extend((!constrained.is_empty()).then(|| cost_table(&header, constrained)));
            let header = [
                "workload",
                "free\nthinking tokens",
                "constrained\nthinking tokens",
                "free\nfirst answer",
                "constrained\nfirst answer",
            ];
            let thinking: Vec<_> = ran(false).filter_map(ProbedWorkload::thinking_row).collect();
            parts.extend((!thinking.is_empty()).then(|| table(&header, 1, thinking)));
            let header = [
                "workload",
                "long prompt\ntokens",
                "cold\nTTFT",
                "warm\nTTFT",
                "prefill\ntok/s",
                "tokens from\nthe cache",
            ];
            let long: Vec<_> = ran(false).filter_map(ProbedWorkload::long_prompt_row).collect();
            parts.extend((!long.is_empty()).then(|| table(&header, 1, long)));
            let fields: Vec<String> = ran(false).flat_map(ProbedWorkload::field_lines).collect();
            parts.extend((!fields.is_empty()).then(|| format!("Where the extra time goes:\n{}", fields.join("\n"))));
        }
        if ran(true).next().is_some() {
            let header = [
                "workload",
                "conformance",
                "first\naudio",
                "first\nsound",
                "real-time\nfactor",
                "player\nwaited",
                "longest\npause",
                "silent",
                "clipped",
                "word errors",
                "audio per\ncharacter",
            ];
            parts.push(table(&header, 2, ran(true).map(ProbedWorkload::speech_row)) + SPEECH_KEY);
        }
        parts.extend(
            self.workloads
                .iter()
                .filter(|workload| workload.rounds.is_empty())
                .flat_map(|workload| &workload.samples)
                .map(record),
        );
        let notes: Vec<String> = self
            .notes
            .iter()
            .cloned()
            .chain(self.workloads.iter().flat_map(|of| [of.shortfall(), of.note(), of.means_note()]).flatten())
            .collect();
        parts.extend((!notes.is_empty()).then(|| notes.join("\n")));
        parts.join("\n\n")
    }
}

impl ProbedWorkload {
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
        let Summary { control, constrained, .. } = self.summary();
        let speed = |speeds: &Speeds| figure(speeds.tokens_per_second.map(|speed| format!("{speed:.1}")));
        vec![
            self.series.workload.to_string(),
            self.conformance(),
            time(control.ttft_seconds),
            time(constrained.ttft_seconds),
            speed(&control),
            speed(&constrained),
        ]
    }

    fn step_row(&self) -> Vec<String> {
        let Summary { control, constrained, overhead_ratio, overhead_interval, .. } = self.summary();
        vec![
            self.series.workload.to_string(),
            figure(control.stall_ratio.map(percent)),
            time(control.step_seconds),
            time(constrained.step_seconds),
            figure(overhead_ratio.map(percent)),
            figure(overhead_interval.map(interval)),
        ]
    }

    fn batch_row(&self) -> Option<Vec<String>> {
        let batch = self.summary().batch?;
        let (mask, headroom) = match batch.mask {
            Some(mask) => (mask.to_string(), figure(batch.headroom)),
            None => {
                let headroom = batch.is_free().then(|| format!("over {}", batch.constrained_requests()));
                (format!("under {}", batch.mask_at_most?), figure(headroom))
            }
        };
        let (name, overhead) = (self.series.workload.to_string(), percent(batch.overhead_ratio));
        Some(vec![name, batch.size.to_string(), figure(batch.control_step), overhead, mask, headroom])
    }

    fn thinking_row(&self) -> Option<Vec<String>> {
        let Summary { control, constrained, .. } = self.summary();
        control.reasoning_tokens.or(constrained.reasoning_tokens)?;
        Some(vec![
            self.series.workload.to_string(),
            whole(control.reasoning_tokens),
            whole(constrained.reasoning_tokens),
            time(control.first_answer_seconds),
            time(constrained.first_answer_seconds),
        ])
    }

    fn long_prompt_row(&self) -> Option<Vec<String>> {
        let long = self.summary().long_prompt?;
        Some(vec![
            self.series.workload.to_string(),
            whole(long.input_tokens),
            figure(long.cold_ttft),
            figure(long.warm_ttft),
            whole(long.prefill_speed.map(|speed| speed.0)),
            whole(long.cached_tokens),
        ])
    }

    fn field_lines(&self) -> impl Iterator<Item = String> {
        let sentences = self.fields().into_iter().flat_map(FieldCosts::sentences);
        let reach = self.reach.filter(|reach| !reach.is_whole()).map(|reach| format!("the answers {reach}"));
        reach.into_iter().chain(sentences).map(|sentence| format!("  {}: {sentence}.", self.series.workload))
    }

    fn cost_row(&self) -> Vec<String> {
        let summary = self.summary();
        let times = |ratio: Option<f64>| figure(ratio.map(|ratio| format!("{ratio:.2}x")));
        vec![
            self.series.workload.to_string(),
            match summary.enforced {
                Some(true) if self.is_of_kind => "its kind".into(),
                Some(true) => "yes".into(),
                Some(false) if self.rounds.iter().all(|round| round.enforced != Some(false)) => "IN PART".into(),
                Some(false) => "NO".into(),
                None => figure(
                    (!self.untested_keywords.is_empty()).then(|| format!("{} untested", self.untested_keywords.len())),
                ),
            },
            time(summary.overhead_seconds_per_token),
            time(summary.compile_seconds),
            figure(summary.interference_ratio.map(|ratio| match summary.interference_interval {
                Some(within) => format!("{} ({})", percent(ratio), interval(within)),
                None => percent(ratio),
            })),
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
            time(summary.first_audible_seconds),
            figure(summary.rtf.map(|rtf| format!("{rtf:.3}"))),
            time(summary.underrun_seconds),
            time(summary.longest_gap_seconds),
            figure(summary.silence_ratio.map(percent)),
            figure(summary.clipping_ratio.map(percent)),
            figure(summary.word_error_ratio.map(percent)),
            time(summary.audio_seconds_per_character),
        ]
    }

    fn shortfall(&self) -> Option<String> {
        let (ran, planned) = (self.rounds.len(), self.planned_rounds as usize);
        (ran < planned && self.unsupported.is_none())
            .then(|| format!("{}: only {ran} of {planned} rounds ran", self.series.workload))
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
            _ => self.over_ceiling()?,
        };
        Some(format!("{}: {words}", self.series.workload))
    }

    fn means_note(&self) -> Option<String> {
        let is_of_means = telling_rounds(&self.rounds).into_iter().any(Round::is_overhead_of_means);
        is_of_means.then(|| format!("{}: the overhead is {}", self.series.workload, Round::OF_MEANS))
    }
}

fn interval(Interval { low, high }: Interval) -> String {
    format!("{} to {}", percent(low), percent(high))
}

fn whole(number: Option<f64>) -> String {
    figure(number.map(|number| format!("{number:.0}")))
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
        ("answered by", shown(sample.answered_by.as_ref())),
        ("cached", shown(sample.cached.then_some("yes"))),
        ("buffered", shown(sample.buffered.then_some("yes"))),
        ("connect", shown(sample.connect)),
        ("handshake", shown(sample.tls_handshake)),
        ("TTFT", shown(sample.ttft)),
        ("first sound", shown(sample.first_audible)),
        ("word errors", sample.word_error_ratio.map(percent)),
        ("first answer", shown(sample.first_answer.filter(|_| sample.reasoning_tokens.is_some()))),
        ("TPOT", shown(sample.tpot)),
        ("duration", shown(sample.duration)),
        ("tokens", shown(sample.output_tokens)),
        ("of thinking", shown(sample.reasoning_tokens)),
        ("audio", shown(sample.audio)),
        ("RTF", sample.rtf.map(|rtf| format!("{rtf:.3}"))),
        ("underrun", shown(sample.underrun)),
        // Quoted, so that no answer can steer the terminal.
        ("answer", sample.whole_answer().map(|text| format!("{text:?}"))),
    ];
    lines.into_iter().filter_map(|(name, value)| Some(format!("{name:12} {}", value?))).collect::<Vec<_>>().join("\n")
}
