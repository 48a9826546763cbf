//! A gate's verdict for a terminal, and for a pull request.

use super::{change_cells, code, counted, figure, markdown_table, percent, table};
use crate::model::Seconds;
use crate::rollout::{Gate, Measure, Row};

const HEADER: [&str; 6] = ["figure", "old", "new", "change", "95% interval", "verdict"];
const LEGEND: &str = "Old figures are corrected to the new side's load, and a ceiling stands as the old figure. A change of \
                      overhead is that of a constrained step's time, against its control's.";

pub fn gate_text(gate: &Gate) -> String {
    let side =
        |name: &Option<String>, rounds| format!("{} ({})", figure(name.as_ref()), counted(rounds as usize, "round"));
    let mut parts =
        vec![format!("old: {}\nnew: {}", side(&gate.old, gate.old_rounds), side(&gate.new, gate.new_rounds))];
    if !gate.figures.is_empty() {
        parts.push(format!("{}\n{LEGEND}", table(&HEADER, 1, gate.figures.iter().map(|row| cells(row, row.label())))));
    }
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
    parts.extend(gate.warnings.iter().map(|warning| format!("Warning: {}", code(warning))));
    parts.join("\n\n")
}

fn cells(row: &Row, label: String) -> Vec<String> {
    let show = |value: f64| match row.figure {
        Measure::Step => Seconds(value).to_string(),
        Measure::Rtf => format!("{value:.3}"),
        Measure::Overhead | Measure::Ceiling | Measure::Broken | Measure::Enforcement => percent(value),
    };
    let figures = row.change.map(|change| change_cells(&change, show, row.figure == Measure::Broken));
    [label]
        .into_iter()
        .chain(figures.unwrap_or_else(|| ["-"; 4].map(Into::into)))
        .chain([row.verdict.to_string()])
        .collect()
}
