//! One row to one round.

use std::collections::HashMap;
use std::fmt::Display;

use chrono::{DateTime, Utc};
use csv::StringRecord;

use super::Times;
use super::cells::{self, Numbers, quoted};
use super::header::{Header, plain_name};
use crate::history::columns::{Access, check_name, complete_overhead};
use crate::model::{Kind, Round, Series};

const MOST_SERIES: usize = 100_000;

pub struct Known {
    pub series: Series,
    /// `None` while nothing has shown it.
    pub kind: Option<Kind>,
    kind_stated: bool,
    latest: DateTime<Utc>,
}

/// Its errors follow "line N" in a sentence.
pub struct Parser {
    pub header: Header,
    pub is_export: bool,
    times: Times,
    numbers: Numbers,
    pub series: Vec<Known>,
    places: HashMap<String, usize>,
    key: String,
}

impl Parser {
    pub fn new(header: Header) -> Self {
        Self {
            is_export: header.is_export(),
            times: Times::default(),
            numbers: Numbers::new(header.separator),
            series: Vec::new(),
            places: HashMap::new(),
            key: String::new(),
            header,
        }
    }

    pub fn parse(&mut self, row: &StringRecord) -> Result<Option<(usize, Round)>, String> {
        let time = cell(row, self.header.time);
        if !time.starts_with(|c: char| c.is_ascii_digit()) && holds_no_round(row, time) {
            return Ok(None);
        }
        self.check_shape(row)?;
        let time = self.times.read(time).map_err(|cause| self.fault(row, self.header.time, cause))?;
        let place = self.place(row)?;
        let known = &mut self.series[place];
        let before = std::mem::replace(&mut known.latest, time);
        let mut round = Round::new(time, known.series.clone());
        if time < before && !self.is_export {
            let cause = format!("is before {before}, the previous row of {}; sort by time, oldest first", round.series);
            return Err(self.fault(row, self.header.time, cause));
        }
        self.fill(&mut round, row)?;
        self.series[place].learn_kind(&round);
        Ok(Some((place, round)))
    }

    fn check_shape(&self, row: &StringRecord) -> Result<(), String> {
        let (found, wanted) = (row.len(), self.header.names.len());
        if found < wanted {
            Err(format!(
                ": the row has {found} cells, but the header has {wanted}; is it cut short, or a quote left open?"
            ))
        } else if found > wanted && row.iter().skip(wanted).any(|extra| !extra.trim().is_empty()) {
            Err(format!(
                ": the row has {found} cells, but the header has {wanted}; a cell with the separator needs quotes"
            ))
        } else {
            Ok(())
        }
    }

    /// Finds or adds the row's series, so that its rounds share their names.
    fn place(&mut self, row: &StringRecord) -> Result<usize, String> {
        let names = self.header.series.map(|index| index.and_then(|index| row.get(index)).unwrap_or_default());
        let [target, workload, optional @ ..] = names;
        let [probe, replica, kind] = optional.map(|name| if cells::is_blank(cells::bare(name)) { "" } else { name });
        let names = [target, workload, probe, replica, kind].map(cells::text);
        self.key.clear();
        self.key.extend(names.iter().flat_map(|name| [name, "\r"]));
        if let Some(&place) = self.places.get(&self.key) {
            return Ok(place);
        }
        let fault = |n: usize, cause: &str| self.fault(row, self.header.series[n].unwrap_or_default(), cause);
        if let Some(n) = names.iter().take(2).position(|name| name.is_empty()) {
            return Err(fault(n, "is empty, but every row needs a name here"));
        }
        for (n, name) in names.iter().enumerate() {
            check_name(name).map_err(|cause| fault(n, &cause))?;
        }
        if self.series.len() >= MOST_SERIES {
            return Err(format!(": the file has more series than the limit of {MOST_SERIES}"));
        }
        let [target, workload, probe, replica, kind] = names.each_ref().map(|name| &**name);
        let stated = (!kind.is_empty()).then(|| kind.parse()).transpose();
        let stated = stated.map_err(|cause| format!(", column kind: {cause}"))?;
        let (target, replica, probe) = (target.into(), replica.into(), probe.into());
        self.series.push(Known {
            series: Series { target, replica, probe, workload: workload.into(), kind: Kind::Text },
            kind: stated.or_else(|| built_in_kind(workload)),
            kind_stated: stated.is_some(),
            latest: DateTime::<Utc>::MIN_UTC,
        });
        self.places.insert(self.key.clone(), self.series.len() - 1);
        Ok(self.series.len() - 1)
    }

    fn fill(&mut self, round: &mut Round, row: &StringRecord) -> Result<(), String> {
        let Self { header, numbers, .. } = self;
        let numeric = header.figures.iter().filter(|(_, column)| matches!(column.access, Access::Number(..)));
        numbers.survey(numeric.map(|&(index, _)| cell(row, index)));
        for &(index, column) in &header.figures {
            let text = cell(row, index);
            if cells::is_blank(text) {
                continue;
            }
            let done = match column.access {
                Access::Number(figure, arm) => {
                    numbers.read(text).and_then(|n| figure.check(n)).map(|n| figure.set(round, arm, n))
                }
                Access::Count(_, set) => numbers.read(text).and_then(whole).map(|count| set(round, count)),
                Access::Flag(_, set) => cells::flag(text).map(|flag| set(round, flag)),
                Access::Text(_, set) => {
                    let text = cells::text(row.get(index).unwrap_or_default());
                    set(round, &text).map_err(|cause| format!(", column {}: {cause}", column.name))?;
                    Ok(())
                }
            };
            if let Err(cause) = done {
                return Err(self.fault(row, index, cause));
            }
        }
        complete_overhead(round);
        Ok(())
    }

    fn fault(&self, row: &StringRecord, index: usize, cause: impl Display) -> String {
        let name = self.header.names.get(index).map_or("", String::as_str);
        format!(", column {name}: {} {cause}", quoted(cell(row, index)))
    }
}

impl Known {
    fn learn_kind(&mut self, round: &Round) {
        if self.kind_stated || self.kind.is_some_and(Kind::is_constrained) {
            return;
        }
        if round.constrained.is_some() {
            self.kind = Some(Kind::Json);
        } else if round.speech.is_some() {
            self.kind = Some(Kind::Tts);
        }
    }
}

fn built_in_kind(workload: &str) -> Option<Kind> {
    let named = workload.parse().ok().filter(|&kind| kind != Kind::Text);
    named.or(workload.starts_with("json-").then_some(Kind::Json))
}

fn cell(row: &StringRecord, index: usize) -> &str {
    cells::bare(row.get(index).unwrap_or_default())
}

/// An empty row, a comment, the end of a pasted code block, or the header again where files were joined.
fn holds_no_round(row: &StringRecord, time: &str) -> bool {
    let first = cell(row, 0);
    row.as_slice().trim_matches(|c: char| c.is_whitespace() || c == '\u{1a}').is_empty()
        || (first.starts_with('#') && (first.starts_with("# ") || row.len() == 1))
        || (first == "```" && row.len() == 1)
        || (time.len() < 12 && plain_name(time) == "time")
}

fn whole(number: f64) -> Result<u32, &'static str> {
    let count = number as u32;
    if f64::from(count) == number { Ok(count) } else { Err("is not a count") }
}
