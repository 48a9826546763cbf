//! Names that a person would take for one, but that make two series.

use std::collections::{HashMap, HashSet};

use icu_normalizer::ComposingNormalizerBorrowed;

use super::cells::quoted;
use crate::model::Series;

const MOST_WARNINGS: usize = 10;

#[derive(Default)]
pub struct Lookalikes {
    /// By column and look: the first spelling, and its line.
    first: HashMap<(&'static str, String), (String, u64)>,
    warned: HashSet<(&'static str, String)>,
}

impl Lookalikes {
    /// Warns once of each spelling that looks like an earlier one.
    pub fn note(&mut self, series: &Series, line: u64) {
        let Series { target, workload, probe, replica, .. } = series;
        let names: [(_, &str); 4] =
            [("target", target), ("workload", workload), ("probe", probe), ("replica", replica)];
        for (column, name) in names {
            let (first, its_line) = self.first.entry((column, look(name))).or_insert_with(|| (name.into(), line));
            if first != name && self.warned.len() < MOST_WARNINGS && self.warned.insert((column, name.into())) {
                tracing::warn!(
                    "line {line}, column {column}: {} differs from {} on line {its_line} only in case, Unicode form \
                     or a full stop, but makes another series; if they are one, spell them alike",
                    quoted(name),
                    quoted(first)
                );
            }
        }
    }
}

fn look(name: &str) -> String {
    let plain = ComposingNormalizerBorrowed::new_nfkc().normalize(name).to_lowercase();
    let invisible = |c| matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    plain.replace(invisible, "").trim_matches(['.', '。', ' ']).to_owned()
}
