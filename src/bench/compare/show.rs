//! A comparison for a terminal, and for a pull request.

use std::fmt::{self, Display, Formatter};

use super::{Comparison, Figure, Row, TTFT_MARGIN_SECONDS, Verdict};
use crate::bench::Timing;
use crate::report::{change_cells, code, figure, markdown_table, percent, table};

const HEADER: [&str; 6] = ["figure", "old", "new", "change", "99% interval", "verdict"];

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = table(&HEADER, 1, self.figures.iter().map(Row::cells));
        write!(
            f,
            "old: {}\nnew: {}\n\n{rows}\n\nVerdict: {}. {}",
            self.old,
            self.new,
            words(self.verdict),
            self.reason()
        )
    }
}

impl Comparison {
    pub fn markdown(&self) -> String {
        let mut lines = vec![
            format!("### Benchmark: {}\n\n{}\n", words(self.verdict), self.reason()),
            format!("- old: {}\n- new: {}\n", code(&self.old), code(&self.new)),
            markdown_table(&HEADER, self.figures.iter().map(Row::cells)),
        ];
        lines.extend(self.warnings.iter().map(|warning| format!("\nWarning: {}", code(warning))));
        lines.join("\n")
    }

    fn reason(&self) -> String {
        let deciding = self.figures.iter().filter(|row| row.verdict == Some(self.verdict));
        let names = |timings_only: bool| {
            let rows = deciding.clone().filter(|row| !timings_only || matches!(row.figure, Figure::Mean(_)));
            rows.map(|row| row.figure.label()).collect::<Vec<_>>().join(", ")
        };
        match self.verdict {
            Verdict::Better | Verdict::Worse => format!("What changed: {}.", names(false)),
            Verdict::Same => format!(
                "Every timing that is judged is within {} of the old one, or for TTFT within {} ms.",
                percent(self.margin),
                TTFT_MARGIN_SECONDS * 1e3
            ),
            Verdict::TooLittleData if !self.client_kept_up => {
                "The load generator could not keep up, so its own delay is in the figures. Give it more CPU, or lower the load, and run again.".into()
            }
            Verdict::TooLittleData if names(true).is_empty() => "No timing was measured on both sides.".into(),
            Verdict::TooLittleData => {
                format!(
                    "A change of {} in {} can be neither shown nor ruled out; measure for longer.",
                    percent(self.margin),
                    names(true)
                )
            }
        }
    }
}

impl Figure {
    fn label(self) -> String {
        match self {
            Self::Mean(timing) => format!("mean {}", timing.as_str().to_uppercase()),
            Self::Step => "step time".into(),
            Self::Throughput => "output throughput".into(),
            Self::Failed => "failed requests".into(),
            Self::Incorrect => "incorrect answers".into(),
            Self::Cut => "cut answers".into(),
            Self::Length => "output length".into(),
        }
    }

    fn value(self, value: f64) -> String {
        match self {
            Self::Mean(Timing::Rtf) => format!("{value:.3}"),
            Self::Mean(_) | Self::Step => format!("{:.2} ms", value * 1e3),
            Self::Throughput => format!("{value:.1} tok/s"),
            Self::Failed | Self::Incorrect | Self::Cut => percent(value),
            Self::Length => format!("{value:.1} tokens"),
        }
    }
}

impl Row {
    fn cells(&self) -> Vec<String> {
        let is_of_shares = matches!(self.figure, Figure::Failed | Figure::Incorrect | Figure::Cut);
        let figures = change_cells(&self.change, |value| self.figure.value(value), is_of_shares);
        [self.figure.label()].into_iter().chain(figures).chain([figure(self.verdict.map(words))]).collect()
    }
}

fn words(verdict: Verdict) -> String {
    verdict.as_str().replace('_', " ")
}
