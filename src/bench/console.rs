//! A benchmark's report, line for line as vLLM's script prints it, since people parse that.

use std::fmt::{self, Display, Formatter};

use super::{Run, Tally, Timing};
use crate::model::Conformance;

impl Display for Run {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = self.measured.all();
        writeln!(f, "{:=^50}", " Serving Benchmark Result ")?;
        self.write_totals(f, &all)?;
        self.reported(&all).try_for_each(|timing| self.write_timing(f, &all, timing))?;
        self.write_arms(f)?;
        self.write_client(f)?;
        writeln!(f, "{:=^50}", "")?;
        match self.measured.correct_rate() {
            Some(rate) => write!(f, "correct_rate(%) {rate:?}"),
            None => write!(f, "correct_rate(%) None"),
        }
    }
}

impl Run {
    fn write_totals(&self, f: &mut Formatter<'_>, all: &Tally) -> fmt::Result {
        let (load, measured) = (&self.settings.load, &self.measured);
        line(f, "Successful requests", Some(all.completed()))?;
        line(f, "Failed requests", Some(all.failed()))?;
        all.failures().try_for_each(|(outcome, count)| line(f, &format!("  {outcome}"), Some(count)))?;
        line(f, "Maximum request concurrency", load.concurrency)?;
        line(f, "Request rate configured (RPS)", load.rate)?;
        line(f, "Benchmark duration (s)", Some(measured.seconds))?;
        line(f, "Total input tokens", all.tokens(all.input_tokens))?;
        line(f, "Total generated tokens", all.tokens(all.output_tokens))?;
        line(f, "Total audio (s)", all.audio())?;
        line(f, "Played without a gap (%)", all.gapless_share().map(|share| 100.0 * share))?;
        line(f, "Request throughput (req/s)", measured.per_second(all.completed()))?;
        line(f, "Request goodput (req/s)", self.goodput(all).filter(|_| !self.settings.goodput.0.is_empty()))?;
        line(f, "Output token throughput (tok/s)", measured.output_throughput(all))?;
        line(f, "Total token throughput (tok/s)", self.total_throughput(all))
    }

    fn write_timing(&self, f: &mut Formatter<'_>, all: &Tally, timing: Timing) -> fmt::Result {
        let Some(values) = all.histograms.get(&timing) else { return Ok(()) };
        let title = match timing {
            Timing::Ttft => "Time to First Token",
            Timing::Tpot => "Time per Output Token (excl. 1st token)",
            Timing::Itl => "Inter-token Latency",
            Timing::E2el => "End-to-end Latency",
            Timing::Rtf => "Real-time Factor",
            Timing::FirstAudible => "Time to First Sound",
            Timing::Underrun => "Underrun (the player's wait)",
            Timing::Connect => "Time to Connect",
            Timing::TlsHandshake => "TLS Handshake",
        };
        writeln!(f, "{title:-^50}")?;
        let mut figure = |name: &str, value| timing_line(f, name, timing, value);
        figure("Mean", values.mean())?;
        figure("Median", values.percentile(50.0))?;
        figure("Std", values.deviation())?;
        self.settings.percentiles.iter().try_for_each(|&p| figure(&format!("P{p}"), values.percentile(p)))
    }

    /// These labels are in lower case, so that a search for one of the script's finds only that.
    fn write_arms(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (constrained, free) = (&self.measured.constrained, &self.measured.free);
        if constrained.completed() > 0 {
            writeln!(f, "{:-^50}", "Constrained Answers")?;
            for &result in Conformance::ALL {
                line(f, result.as_str(), Some(constrained.conformance.of(result)).filter(|&count| count > 0))?;
            }
        }
        if constrained.completed() > 0 && free.completed() > 0 {
            writeln!(f, "{:-^50}", "Constrained and Free Requests")?;
            for (name, tally) in [("constrained", constrained), ("free", free)] {
                line(f, &format!("{name}, completed"), Some(tally.completed()))?;
                for timing in [Timing::Ttft, Timing::Tpot] {
                    timing_line(f, &format!("{name}, mean"), timing, tally.mean(timing))?;
                }
            }
        }
        Ok(())
    }

    fn write_client(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let p99 = |delays: &crate::stats::Distribution| delays.percentile(99.0).map(|seconds| seconds * 1e3);
        writeln!(f, "{:-^50}", "Client")?;
        self.metadata.iter().try_for_each(|(key, value)| line(f, "Tag", Some(Tag(key, value))))?;
        line(f, "Peak requests in flight", Some(self.measured.peak_in_flight))?;
        line(f, "P99 lateness against schedule (ms)", p99(&self.measured.lateness))?;
        line(f, "P99 wait for the concurrency cap (ms)", p99(&self.measured.cap_wait).filter(|&wait| wait > 0.0))
    }
}

/// Escaped, so that a merged file's tag cannot steer the terminal.
struct Tag<'a>(&'a str, &'a str);

impl Display for Tag<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.0.escape_debug(), self.1.escape_debug())
    }
}

fn timing_line(f: &mut Formatter<'_>, figure: &str, timing: Timing, value: Option<f64>) -> fmt::Result {
    match timing {
        Timing::Rtf => value.map_or(Ok(()), |rtf| writeln!(f, "{:<40} {rtf:.4}", format!("{figure} RTF:"))),
        _ => line(
            f,
            &format!("{figure} {} (ms)", timing.as_str().to_uppercase()),
            value.map(|value| timing.shown(value)),
        ),
    }
}

/// What was not measured has no line.
fn line(f: &mut Formatter<'_>, label: &str, value: Option<impl Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| writeln!(f, "{:<40} {value:.2}", format!("{label}:")))
}
