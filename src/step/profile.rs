//! The constraint's extra time at each place of one answer.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::history::History;
use super::level::Level;
use super::reply::{Gap, Key, Reply};
use super::tuning::{LEVEL_QUANTILE, MAX_PLACES, MIN_PLACE_REPLIES};
use super::{keywords, layout};
use crate::model::Constraint;
use crate::stats::{combined, mean, median, quantile, spread};

pub struct Profile {
    pub(super) places: Vec<Place>,
    /// Empty unless the answer is JSON.
    pub(super) fields: Vec<Field>,
    pub(super) text: String,
    /// The answer is a customer's.
    pub(super) is_private: bool,
    /// Standard errors in seconds: of one place's time against another's, and of the sum of all.
    pub(super) place_error: f64,
    pub(super) total_error: f64,
}

/// One gap of the answer.
pub(super) struct Place {
    pub key: Key,
    pub seconds: f64,
    /// Counted from 0 at the answer's start.
    pub tokens: Range<f64>,
    pub bytes: Range<usize>,
    /// Its index in [`Profile::fields`].
    pub field: Option<usize>,
}

pub(super) struct Field {
    pub path: String,
    pub is_in_schema: bool,
    pub keywords: Option<String>,
}

impl Profile {
    /// From each arm's latest reply and its history. `differences` are the last rounds' extra seconds per token, with
    /// their errors. `None` while most places have been seen too seldom.
    pub(super) fn new(
        (free, free_history): (&Reply, &History),
        (reply, history): (&Reply, &History),
        differences: &VecDeque<(f64, f64)>,
        constraint: Option<&Constraint>,
    ) -> Option<Self> {
        let gaps = &reply.gaps[..reply.gaps.len().min(MAX_PLACES)];
        let known: Vec<Option<f64>> = gaps.iter().map(|gap| usual_excess(history, gap)).collect();
        if 4 * known.iter().flatten().count() < 3 * known.len() {
            return None;
        }
        let usual = quantile(&mut known.iter().flatten().copied().collect::<Vec<_>>(), 0.5)?;
        // A delay that the control has at the same token is the server's, such as the hand-over from a prefill node.
        let tolerance = Level::of_replies(&[free])?.tolerance;
        let shared = |index| usual_excess(free_history, free.gaps.get(index)?).filter(|excess| *excess > tolerance);
        let excess = |(index, known): (usize, &Option<f64>)| {
            known.map_or(usual, |excess| excess - shared(index).unwrap_or_default().min(excess.max(0.0)))
        };
        let excesses: Vec<f64> = known.iter().enumerate().map(excess).collect();

        let tokens: f64 = gaps.iter().map(|gap| gap.tokens).sum();
        // A median follows a change in the same round as the places' times do.
        let total = tokens * median(&mut differences.iter().map(|difference| difference.0).collect::<Vec<_>>())?;
        let even = (total - excesses.iter().sum::<f64>()) / gaps.iter().map(|gap| gap.steps).sum::<f64>();
        let times = gaps.iter().zip(excesses).map(|(gap, excess)| excess + even * gap.steps);
        let variance = mean(differences.iter().map(|difference| difference.1.powi(2)))? / differences.len() as f64;
        Some(Self {
            place_error: place_error(history, gaps)?,
            total_error: tokens * variance.sqrt(),
            ..Self::of_times(reply, &Vec::from_iter(times), constraint)
        })
    }

    /// Its costs will quote nothing of the answer.
    pub fn without_answer(self) -> Self {
        Self { is_private: true, ..self }
    }

    /// `times` has the seconds of the reply's first gaps. They have no errors.
    pub(super) fn of_times(reply: &Reply, times: &[f64], constraint: Option<&Constraint>) -> Self {
        let gaps = &reply.gaps[..reply.gaps.len().min(MAX_PLACES)];
        let (fields, field_of_part) = fields(reply, gaps, constraint);
        let mut made = reply.leading_tokens;
        let place = |(gap, &seconds): (&Gap, &f64)| {
            made += gap.tokens;
            Place {
                key: gap.keys[0],
                seconds,
                tokens: made - gap.tokens..made,
                bytes: gap.bytes.clone(),
                field: field_of_part.get(&gap.part).copied(),
            }
        };
        let places = gaps.iter().zip(times).map(place).collect();
        Self { places, fields, text: reply.text.clone(), is_private: false, place_error: 0.0, total_error: 0.0 }
    }
}

/// What replies take at a gap's place beyond a cheap step, if enough of them had that place.
fn usual_excess(history: &History, gap: &Gap) -> Option<f64> {
    let mut excesses: Vec<f64> = history.excesses(gap.keys[0]).collect();
    quantile(&mut excesses, LEVEL_QUANTILE).filter(|_| excesses.len() >= MIN_PLACE_REPLIES)
}

/// The error of [`usual_excess`], from how the replies differ at the same place.
fn place_error(history: &History, gaps: &[Gap]) -> Option<f64> {
    let differences = |gap: &Gap| {
        let excesses = history.excesses(gap.keys[0]);
        excesses.clone().zip(excesses.skip(1)).map(|(newer, older)| newer - older)
    };
    let jitter = spread(&mut gaps.iter().flat_map(differences).collect::<Vec<_>>())? / 2f64.sqrt();
    // Neighbours meet the same batch, so their errors do not fully cancel: half a jitter is allowed for that.
    Some(combined(jitter / (history.replies() as f64).sqrt(), jitter / 2.0))
}

/// The fields that the gaps lie in, and the index of each part's field. An array's items are one field.
fn fields(reply: &Reply, gaps: &[Gap], constraint: Option<&Constraint>) -> (Vec<Field>, HashMap<usize, usize>) {
    let (mut fields, mut of_path, mut of_part) = (Vec::new(), HashMap::new(), HashMap::new());
    for (part, path) in gaps.iter().filter_map(|gap| Some((gap.part, reply.parts.get(gap.part)?.path.as_ref()?))) {
        let index = *of_path.entry(path).or_insert_with(|| {
            let keywords = constraint.and_then(|constraint| keywords::of_field(constraint, path));
            let is_in_schema =
                constraint.and_then(Constraint::schema).is_some_and(|root| keywords::declares(root, path));
            fields.push(Field { path: layout::show(path), is_in_schema, keywords });
            fields.len() - 1
        });
        of_part.insert(part, index);
    }
    (fields, of_part)
}
