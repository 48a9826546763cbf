//! `backtest`: the detector over recorded rounds.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;

use super::Exit;
use super::output::Format;
use crate::detect::Detector;
use crate::history::recorded_rounds;
use crate::model::{
    DetectorOptions, Event, EventState, FieldCosts, Finding, Kind, Round, Sensitivity, Series, SignalGroup,
};
use crate::report::{counted, figure, percent, table};
use crate::step::Steps;

#[derive(clap::Args)]
pub struct Flags {
    /// Recorded rounds, as `history export` or --record writes them; - for standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The smallest change that matters, as a share: 0.05 is 5%
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = DetectorOptions::default().min_change)]
    min_change: f64,
    /// How readily alarms are raised (higher needs less evidence): low, normal or high
    #[arg(long, value_name = "LEVEL", default_value_t = DetectorOptions::default().sensitivity)]
    sensitivity: Sensitivity,
}

fn share(text: &str) -> Result<f64, String> {
    DetectorOptions::check_min_change(text.parse().map_err(|_| "must be a number, such as 0.05 for 5%")?)
}

#[derive(Default, Serialize)]
struct Report {
    rounds: usize,
    series: usize,
    /// Those that ended with no baseline, whose silence means nothing.
    series_learning: usize,
    events: Vec<Event>,
    findings: Vec<Spell>,
    /// Only of a recording.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    estimates: Vec<Estimate>,
}

/// A round whose step times were estimated again from its raw gaps.
#[derive(Serialize)]
struct Estimate {
    #[serde(flatten)]
    round: Round,
    fields: Option<FieldCosts>,
}

/// A finding as it was when it opened, or when it began to page.
#[derive(Serialize)]
struct Spell {
    time: DateTime<Utc>,
    #[serde(flatten)]
    finding: Finding,
    resolved: Option<DateTime<Utc>>,
}

/// Regressions in the past are the answer, not a failure, so the status is 0 either way.
pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    let report = replay(flags)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match flags.format {
        Format::Json => {
            serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from)?;
            writeln!(out)?;
        }
        Format::Text => write_text(&mut out, &report)?,
    }
    out.flush()?;
    Ok(Exit::Fine)
}

fn replay(flags: &Flags) -> anyhow::Result<Report> {
    let mut detector = Detector::new(DetectorOptions { min_change: flags.min_change, sensitivity: flags.sensitivity });
    let (mut report, mut seen, mut open) = (Report::default(), HashSet::new(), HashMap::new());
    let mut estimators = HashMap::<Series, Steps>::new();
    for recorded in recorded_rounds(&flags.file)? {
        let (mut round, timings) = recorded?;
        report.rounds += 1;
        if let Some(timings) = timings {
            let (profile, of_masks) = estimators.entry(round.series.clone()).or_default().replay(&mut round, &timings);
            report.estimates.push(Estimate { round: round.clone(), fields: of_masks.or_else(|| profile?.costs()) });
        }
        for event in detector.observe(&round) {
            let key = (event.target.clone(), event.replica.clone(), event.cause);
            match event.state {
                EventState::Regressed | EventState::Recovered | EventState::Improved => report.events.push(event),
                EventState::Finding => {
                    let mut findings = detector.findings(&round.series.replica_key()).into_iter();
                    let Some(finding) = findings.find(|finding| Some(finding.cause) == event.cause) else { continue };
                    let place = *open.entry(key).or_insert(report.findings.len());
                    let spell = Spell { time: event.time, finding, resolved: None };
                    match report.findings.get_mut(place) {
                        Some(unpaged) => *unpaged = spell,
                        None => report.findings.push(spell),
                    }
                }
                EventState::Resolved => {
                    if let Some(spell) = open.remove(&key).and_then(|place| report.findings.get_mut(place)) {
                        spell.resolved = Some(event.time);
                    }
                }
                _ => {}
            }
        }
        // The reader may learn a series' kind late, and that does not make it another series.
        seen.insert(Series { kind: Kind::Text, ..round.series });
    }
    report.series = seen.len();
    report.series_learning = seen.iter().filter(|series| detector.status(series).iter().all(|s| s.learning)).count();
    report.events.sort_by_key(|event| event.time);
    report.findings.sort_by_key(|spell| spell.time);
    Ok(report)
}

fn write_text(out: &mut impl Write, report: &Report) -> io::Result<()> {
    if !report.estimates.is_empty() {
        let header = [
            "time",
            "series",
            "costliest\nplace",
            "free\nstep",
            "constrained\nstep",
            "overhead",
            "burst",
            "overhead\nin it",
            "one\nmask",
            "headroom",
        ];
        writeln!(out, "{}\n", table(&header, 3, report.estimates.iter().map(row)))?;
    }
    if !report.events.is_empty() {
        writeln!(out, "{:20}  {:9}  {:8}  {:20}  WHAT", "TIME", "STATE", "SIGNAL", "SINCE")?;
        for Event { time, state, signal, since, message, .. } in &report.events {
            let (signal, since) = (signal.map_or("", SignalGroup::as_str), since.map(moment).unwrap_or_default());
            writeln!(out, "{:20}  {state:9}  {signal:8}  {since:20}  {}", moment(*time), printable(message))?;
        }
        writeln!(out)?;
    }
    for Spell { time, finding, resolved } in &report.findings {
        let end = resolved.map_or("the end of the file".into(), moment);
        let urgency = if finding.pages { "would page" } else { "would not page" };
        writeln!(out, "{} to {end}, {urgency}:", moment(*time))?;
        writeln!(out, "  {}\n  {}\n", printable(&finding.summary), printable(&finding.advice))?;
    }
    let regressions = report.events.iter().filter(|event| event.state == EventState::Regressed).count();
    let (regressions, rounds) = (counted(regressions, "regression"), counted(report.rounds, "round"));
    writeln!(out, "{regressions} in {rounds} of {} series.", report.series)?;
    if report.series_learning > 0 {
        writeln!(out, "{} series had too few rounds to be judged; a baseline needs up to 30.", report.series_learning)?;
    }
    Ok(())
}

fn row(Estimate { round, fields }: &Estimate) -> Vec<String> {
    let (batch, constrained) = (round.batch, round.constrained.as_ref().and_then(|arm| arm.step));
    vec![
        moment(round.time),
        round.series.to_string(),
        printable(&figure(fields.as_ref().and_then(|fields| fields.places.first()))),
        figure(round.control.step),
        figure(constrained),
        figure(round.overhead.map(|overhead| percent(overhead.ratio))),
        figure(batch.map(|batch| batch.size)),
        figure(batch.map(|batch| percent(batch.overhead_ratio))),
        figure(batch.and_then(|batch| batch.mask)),
        figure(batch.and_then(|batch| batch.headroom)),
    ]
}

fn moment(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Names come from the file, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
