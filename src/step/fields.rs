//! Names the fields, or stretches of an answer, that cost more than the rest.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::profile::Profile;
use super::reply::Key;
use super::tuning::{
    COSTLY_MASKS, DEVIATIONS, LEVEL_QUANTILE, LONG_FIELD_GAPS, MAX_NAMED, MAX_PLACES, MIN_NAMED_SHARE, NORMAL_ROUNDS,
    PEAKS_SHARE,
};
use crate::model::{FieldCost, FieldCosts, Peaks, Seconds};
use crate::stats::{mean, median, quantile};

const EXCERPT_CHARACTERS: usize = 40;
/// "Spread evenly" is said only if a quarter of the answer would have been named, had it held this share of the time.
const VISIBLE_SHARE: f64 = 0.75;
/// A stretch is named instead of its field if it is at most half of it, and holds this share of its time beyond
/// the usual.
const STRETCH_SHARE: f64 = 0.7;

/// What each place costs while nothing is wrong. It is part of the detector's saved state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NormalProfile {
    rounds: f32,
    /// In microseconds.
    places: Vec<(Key, i32)>,
}

impl NormalProfile {
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn learn(&mut self, profile: &Profile) {
        self.rounds = (self.rounds + 1.0).min(NORMAL_ROUNDS);
        let mut old: HashMap<Key, i32> = self.places.iter().copied().collect();
        let learned = profile.places.iter().map(|place| {
            let now = place.seconds * 1e6;
            let was = old.remove(&place.key).map_or(now, f64::from);
            (place.key, (was + (now - was) / f64::from(self.rounds)).round() as i32)
        });
        let mut places: Vec<(Key, i32)> = learned.collect();
        // Answers vary, so a place that this one lacks may come back.
        let room = places.len().min(MAX_PLACES.saturating_sub(places.len()));
        places.extend(self.places.iter().filter(|(key, _)| old.contains_key(key)).take(room));
        self.places = places;
    }
}

/// Indexes of places.
type Group = Vec<usize>;

fn sum(group: &Group, times: &[f64]) -> f64 {
    group.iter().map(|&index| times[index]).sum()
}

impl Profile {
    /// Where the overhead lies. `None` if the data cannot tell.
    pub fn costs(&self) -> Option<FieldCosts> {
        self.locate(&self.places.iter().map(|place| place.seconds).collect::<Vec<_>>(), false)
    }

    /// Which places account for the time added since `normal`.
    pub fn slower_than(&self, normal: &NormalProfile) -> Option<FieldCosts> {
        let normal: HashMap<Key, i32> = normal.places.iter().copied().collect();
        let added = self.places.iter().map(|place| Some(place.seconds - f64::from(*normal.get(&place.key)?) / 1e6));
        let mut known: Vec<f64> = added.clone().flatten().collect();
        let usual = median(&mut known).filter(|_| 2 * known.len() >= self.places.len())?;
        self.locate(&added.map(|added| added.unwrap_or(usual)).collect::<Vec<_>>(), true)
    }

    /// For a profile of the masks' own times. Most fields may be costly, so each is held against the cheaper places.
    pub(super) fn costly_masks(&self) -> Option<FieldCosts> {
        let times = Vec::from_iter(self.places.iter().map(|place| place.seconds));
        let (total, cheap) = (times.iter().sum::<f64>(), quantile(&mut times.clone(), LEVEL_QUANTILE)?);
        let stands_out = |group: &Group, seconds: f64| {
            let even = total / times.len() as f64;
            seconds > (group.len() as f64 * even.max(COSTLY_MASKS * cheap)).max(MIN_NAMED_SHARE * total)
        };
        let named = self.costliest(&times, cheap, stands_out);
        let places = self.describe_all(&named, &times, total);
        Some(FieldCosts { of_regression: false, of_masks: true, total: Seconds(total), places, peaks: None })
    }

    /// The fields or stretches that stand out by their seconds, the costliest first.
    fn costliest(&self, times: &[f64], usual: f64, stands_out: impl Fn(&Group, f64) -> bool) -> Vec<(Group, bool)> {
        let mut named = if self.fields.is_empty() { stretches(times, usual) } else { self.by_field(times, usual) };
        named.retain(|(group, _)| stands_out(group, sum(group, times)));
        named.sort_by(|a, b| sum(&b.0, times).total_cmp(&sum(&a.0, times)));
        named.truncate(MAX_NAMED);
        named
    }

    fn describe_all(&self, named: &[(Group, bool)], times: &[f64], total: f64) -> Vec<FieldCost> {
        let describe =
            |(group, is_stretch): &(Group, bool)| self.describe(group, *is_stretch, sum(group, times), total);
        named.iter().filter_map(describe).collect()
    }

    /// `times` has the seconds of each place.
    fn locate(&self, times: &[f64], of_regression: bool) -> Option<FieldCosts> {
        let total: f64 = times.iter().sum();
        let usual = median(&mut times.to_vec())?;
        let stands_out = |group: &Group, seconds: f64| {
            let (count, others) = (group.len() as f64, (times.len() - group.len()) as f64);
            let above = seconds - count * (total - seconds) / others;
            let error = self.place_error * (count + count * count / others).sqrt();
            others > 0.0 && above > (DEVIATIONS * error).max(MIN_NAMED_SHARE * total)
        };
        let named = self.costliest(times, usual, stands_out);
        // The places are measured against each other, and so more surely than their sum is against the control.
        let is_sure = total > DEVIATIONS * self.total_error;
        let is_visible = VISIBLE_SHARE * total > DEVIATIONS * self.place_error * (times.len() as f64 / 3.0).sqrt();
        let is_known = if named.is_empty() { is_sure && is_visible } else { total > self.total_error };
        let total = total.max(named.iter().map(|(group, _)| sum(group, times)).sum());
        let places = self.describe_all(&named, times, total);
        let peaks = self.peaks(times, usual, total).filter(|_| named.is_empty());
        let costs = FieldCosts { of_regression, of_masks: false, total: Seconds(total), places, peaks };
        is_known.then(|| if self.is_private { costs.without_answer() } else { costs })
    }

    /// The single places that take twice their even part, if they hold much of the time.
    fn peaks(&self, times: &[f64], usual: f64, total: f64) -> Option<Peaks> {
        let least = usual + (DEVIATIONS * self.place_error).max(total / times.len() as f64);
        let peaks = times.iter().filter(|time| **time > least);
        let (chunks, seconds) = (peaks.clone().count(), peaks.sum::<f64>());
        (seconds - usual * chunks as f64 > PEAKS_SHARE * total)
            .then(|| Peaks { chunks, share: (seconds / total).min(1.0) })
    }

    /// Each field's places, and whether they were narrowed to a stretch of it.
    fn by_field(&self, times: &[f64], usual: f64) -> Vec<(Group, bool)> {
        let mut groups = vec![Group::new(); self.fields.len()];
        for (index, field) in self.places.iter().enumerate().filter_map(|(index, place)| Some((index, place.field?))) {
            groups[field].push(index);
        }
        let narrowed = |field: &Group| {
            let is_one_piece = field.last()? - field.first()? + 1 == field.len();
            let stretch =
                costliest_stretch(times, field, usual).filter(|_| is_one_piece && field.len() >= LONG_FIELD_GAPS)?;
            let above = |group: &Group| group.iter().map(|&index| times[index] - usual).sum::<f64>();
            (2 * stretch.len() <= field.len() && above(&stretch) >= STRETCH_SHARE * above(field)).then_some(stretch)
        };
        groups.into_iter().map(|field| narrowed(&field).map_or((field, false), |stretch| (stretch, true))).collect()
    }

    fn describe(&self, group: &Group, is_stretch: bool, seconds: f64, total: f64) -> Option<FieldCost> {
        let (first, last) = (&self.places[*group.first()?], &self.places[*group.last()?]);
        let field = first.field.map(|field| &self.fields[field]);
        let text = self.text.get(first.bytes.start..last.bytes.end).filter(|_| field.is_none());
        Some(FieldCost {
            path: field.map(|field| field.path.clone()),
            is_in_schema: field.is_some_and(|field| field.is_in_schema),
            keywords: field.and_then(|field| field.keywords.clone()),
            tokens: is_stretch.then(|| [first.tokens.start + 1.0, last.tokens.end].map(|token| token.round() as u32)),
            excerpt: text.map(|text| match text.char_indices().nth(EXCERPT_CHARACTERS) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.to_owned(),
            }),
            time: Seconds(seconds),
            share: seconds / total,
        })
    }
}

/// The costliest stretches of an answer that has no fields. None is over half of it.
fn stretches(times: &[f64], usual: f64) -> Vec<(Group, bool)> {
    let (mut left, all): (Vec<f64>, Group) = (times.to_vec(), (0..times.len()).collect());
    let next = || {
        let stretch = costliest_stretch(&left, &all, usual)?;
        stretch.iter().for_each(|&index| left[index] = f64::NEG_INFINITY);
        Some(stretch)
    };
    let found = std::iter::from_fn(next).take(MAX_NAMED);
    found.filter(|stretch| 2 * stretch.len() <= times.len()).map(|stretch| (stretch, true)).collect()
}

/// The run of `among` that lies furthest above a level between the usual time and the high ones (Kadane's algorithm).
fn costliest_stretch(times: &[f64], among: &[usize], usual: f64) -> Option<Group> {
    let values = || among.iter().map(|&index| times[index]).filter(|time| time.is_finite());
    let average = mean(values())?;
    let level = usual.midpoint(mean(values().filter(|time| *time > average))?);
    let (mut best, mut best_sum, mut start, mut sum) = (0..0, 0.0, 0, 0.0);
    for (position, &index) in among.iter().enumerate() {
        sum += times[index] - level;
        if sum <= 0.0 {
            (start, sum) = (position + 1, 0.0);
        } else if sum > best_sum {
            (best, best_sum) = (start..position + 1, sum);
        }
    }
    (!best.is_empty()).then(|| among[best].to_vec())
}
