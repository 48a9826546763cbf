//! A sweep's tables, for a terminal and for its page.

use std::fmt;

use super::{Cell, Figures, Search, Sweep};
use crate::model::{NoOverhead, Seconds};
use crate::report::{figure, percent, table};

pub(super) struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

/// A column's title, and its cell in a row. A column that is empty in every row is left out.
type Column<'a, T> = (&'static str, &'a dyn Fn(&T) -> Option<String>);

impl Table {
    fn of<T>(items: &[T], columns: &[Column<'_, T>]) -> Self {
        let filled: Vec<_> = columns.iter().filter(|(_, cell)| items.iter().any(|item| cell(item).is_some())).collect();
        let row = |item| filled.iter().map(|(_, cell)| figure(cell(item))).collect();
        Self { header: filled.iter().map(|(title, _)| *title).collect(), rows: items.iter().map(row).collect() }
    }
}

impl Sweep {
    pub(super) fn tables(&self) -> impl Iterator<Item = Table> {
        [self.cell_table(), self.search_table()].into_iter().filter(|table| !table.rows.is_empty())
    }

    fn cell_table(&self) -> Table {
        let both = |cell: &Cell, show: &dyn Fn(&Figures) -> Option<String>| match &cell.structured {
            Some(structured) => show(&cell.control).map(|control| format!("{control} → {}", figure(show(structured)))),
            None => show(&cell.control),
        };
        let millis = |seconds: Option<f64>, digits: usize| seconds.map(|seconds| format!("{:.digits$}", seconds * 1e3));
        let has_failures = self.cells.iter().flat_map(Cell::arms).any(|of| of.failed > 0);
        let limited = !self.goodput.0.is_empty();
        Table::of(
            &self.cells,
            &[
                ("workload", &|cell| Some(cell.workload.clone())),
                ("concurrency", &|cell| Some(cell.concurrency?.to_string())),
                ("req/s", &|cell| Some(cell.request_rate?.to_string())),
                ("structured", &|cell| Some(percent(cell.structured_share)).filter(|_| self.is_mixed())),
                ("overhead", &|cell| {
                    let why = cell.no_overhead.or(cell.overhead.map(|_| NoOverhead::Failed));
                    cell.cost().map(|cost| percent(cost.ratio)).or(why.map(|why| format!("({why})")))
                }),
                ("95% interval", &|cell| {
                    cell.cost()?.interval.map(|range| format!("{} to {}", percent(range.low), percent(range.high)))
                }),
                ("TPOT ms", &|cell| both(cell, &|figures| millis(figures.mean_tpot_seconds, 2))),
                ("TTFT ms", &|cell| both(cell, &|figures| millis(figures.mean_ttft_seconds, 0))),
                ("tok/s", &|cell| both(cell, &|figures| Some(format!("{:.0}", figures.output_throughput?)))),
                ("RTF", &|cell| both(cell, &|figures| Some(format!("{:.3}", figures.mean_rtf?)))),
                ("first sound ms", &|cell| millis(cell.control.mean_first_audible_seconds, 0)),
                ("p99 underrun ms", &|cell| millis(cell.control.p99_underrun_seconds, 0)),
                ("no gap", &|cell| cell.control.gapless_share.map(percent)),
                ("failed", &|cell| both(cell, &|figures| has_failures.then(|| figures.failed.to_string()))),
                ("good", &|cell| both(cell, &|figures| figures.good_share.filter(|_| limited).map(percent))),
            ],
        )
    }

    fn is_mixed(&self) -> bool {
        self.cells.iter().any(|cell| cell.structured_share < 1.0) && !self.is_of_speech()
    }

    fn search_table(&self) -> Table {
        let at_best = |search: &Search, time: fn(&Figures) -> Option<f64>| {
            let best = search.trials.iter().rfind(|trial| trial.passed)?;
            Some(Seconds(time(&best.figures)?).to_string())
        };
        let rate = |search: &Search| match search.highest_rate {
            Some(rate) => format!("{}{rate:.2}", if search.at_least { "at least " } else { "" }),
            None if search.trials.is_empty() => "not tried".into(),
            None => "none passed".into(),
        };
        Table::of(
            &self.searches,
            &[
                ("workload", &|search| Some(search.workload.clone())),
                ("structured", &|search| Some(percent(search.structured_share))),
                ("highest req/s", &|search| Some(rate(search))),
                ("p99 TTFT", &|search| at_best(search, |figures| figures.p99_ttft_seconds)),
                ("p99 TPOT", &|search| at_best(search, |figures| figures.p99_tpot_seconds)),
                ("p99 first sound", &|search| at_best(search, |figures| figures.p99_first_audible_seconds)),
                ("p99 underrun", &|search| at_best(search, |figures| figures.p99_underrun_seconds)),
                ("trials", &|search| Some(search.trials.len().to_string())),
            ],
        )
    }

    pub(super) fn legend(&self) -> String {
        match self.searches.first() {
            Some(search) => {
                format!("A rate passes if at least {} of its requests are good.", percent(search.good_share))
            }
            None if self.is_of_speech() => format!(
                "A reply has no gap if its player waits at most 100 ms, and its RTF is at most 1. A load passes if {} of \
                 its replies have none.",
                percent(super::streams::GAPLESS_SHARE)
            ),
            None => "Pairs read control → structured. Overhead is the share of a stream's speed that is lost.".into(),
        }
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.server)?;
        self.tables().try_for_each(|Table { header, rows }| writeln!(f, "{}\n", table(&header, 1, rows)))?;
        writeln!(f, "{}", self.legend())?;
        self.limits_sentence().into_iter().try_for_each(|limits| writeln!(f, "{limits}"))?;
        write!(f, "\n{}", self.conclusion().join("\n"))
    }
}
