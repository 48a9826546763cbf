//! A gate's verdict for a terminal, and for a pull request.

use super::{change_cells, code, counted, figure, markdown_table, percent, table};
use crate::model::{FieldCosts, Seconds, SignalGroup};
use crate::rollout::{Gate, GateVerdict, Measure, Row};
use crate::signal::Signal;

const HEADER: [&str; 6] = ["figure", "old", "new", "change", "95% interval", "verdict"];
const LEGEND: &str = "An old speed, time or overhead is the one expected at the new side's load, and a ceiling \
                      stands as the old figure. A change is in time added, and that of \
                      overhead is in a constrained step's time, against its control's. A small burst whose masks \
                      showed is scaled to the full size.";

pub fn gate_text(gate: &Gate) -> String {
    let side =
        |name: &Option<String>, rounds| format!("{} ({})", figure(name.as_ref()), counted(rounds as usize, "round"));
    let mut parts =
        vec![format!("old: {}\nnew: {}", side(&gate.old, gate.old_rounds), side(&gate.new, gate.new_rounds))];
    if !gate.figures.is_empty() {
        parts.push(format!("{}\n{LEGEND}", table(&HEADER, 1, gate.figures.iter().map(|row| cells(row, row.label())))));
    }
    let batches = Vec::from_iter(batch_lines(gate).map(|line| format!("\n  {line}")));
    parts.extend((!batches.is_empty()).then(|| format!("At a batch:{}", batches.concat())));
    parts.extend(untested(gate, |words| format!("\n  {words}.")));
    parts.extend(gate.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    parts.push(format!("Verdict: {}. {}", gate.verdict, gate.reason));
    parts.join("\n\n")
}

pub fn gate_markdown(gate: &Gate) -> String {
    let side = |name: &Option<String>, rounds| {
        format!("{} ({})", code(&figure(name.as_ref())), counted(rounds as usize, "round"))
    };
    let mut parts = vec![
        format!("### Rollout gate: {}", gate.verdict),
        code(&gate.reason),
        format!("- old: {}\n- new: {}", side(&gate.old, gate.old_rounds), side(&gate.new, gate.new_rounds)),
    ];
    if !gate.figures.is_empty() {
        parts.extend([
            markdown_table(&HEADER, gate.figures.iter().map(|row| cells(row, code(&row.label())))),
            LEGEND.into(),
        ]);
    }
    let batches = Vec::from_iter(batch_lines(gate).map(|line| format!("\n- {}", code(&line))));
    parts.extend((!batches.is_empty()).then(|| format!("At a batch:\n{}", batches.concat())));
    parts.extend(untested(gate, |words| format!("\n- {}", code(words))));
    parts.extend(gate.warnings.iter().map(|warning| format!("Warning: {}", code(warning))));
    parts.join("\n\n")
}

/// Only a pass could be taken to vouch for it.
fn untested(gate: &Gate, line: impl Fn(&str) -> String) -> Option<String> {
    let lines = String::from_iter(gate.untested.iter().map(|words| line(words)));
    (gate.verdict == GateVerdict::Pass && !lines.is_empty()).then(|| format!("Not tested:{lines}"))
}

/// Each side's headroom, and the fields whose masks take the new side's time.
fn batch_lines(gate: &Gate) -> impl Iterator<Item = String> {
    gate.batches.iter().flat_map(|of| {
        let sides =
            [("old", of.old), ("new", of.new)].into_iter().filter_map(|(side, batch)| Some((side, batch?.to_string())));
        let fields = of.fields.iter().flat_map(FieldCosts::sentences).map(|sentence| ("new", sentence));
        sides.chain(fields).map(|(side, words)| format!("{}, {side}: {words}.", of.workload))
    })
}

fn cells(row: &Row, label: String) -> Vec<String> {
    let show = |value: f64| match row.figure {
        Measure::Step => Seconds(value).to_string(),
        Measure::Rtf => format!("{value:.3}"),
        Measure::Signal(Signal::TtftGap | Signal::Growth) => format!("× {value:.2}"),
        Measure::Signal(signal) => {
            signal.traits().group.unwrap_or(SignalGroup::Ttft).figure().quantity.show(value, percent)
        }
        _ => percent(value),
    };
    let figures = row.change.map(|change| change_cells(&change, show, row.figure.is_share()));
    [label]
        .into_iter()
        .chain(figures.unwrap_or_else(|| ["-"; 4].map(Into::into)))
        .chain([row.verdict.to_string()])
        .collect()
}
