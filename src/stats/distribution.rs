//! Any number of values in constant memory: exact sums for the mean and deviation, a histogram for quantiles.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};

/// The histogram counts millionths, so microseconds for a time.
const SCALE: f64 = 1e6;
/// A quantile is within 0.1% of the truth.
const DIGITS: u8 = 3;
/// Eleven days, for a time. It bounds the histogram's size.
const LARGEST: u64 = 1_000_000_000_000;

/// Values of zero or more. Merging two gives what recording all their values in one would.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    count: u64,
    sum: f64,
    sum_of_squares: f64,
    min: Option<f64>,
    max: Option<f64>,
    /// Made by the first value.
    hdr: Option<Counts>,
}

impl Distribution {
    pub fn record(&mut self, values: impl IntoIterator<Item = f64>) {
        for value in values {
            self.count += 1;
            self.sum += value;
            self.sum_of_squares += value * value;
            self.min = Some(self.min.map_or(value, |min| min.min(value)));
            self.max = Some(self.max.map_or(value, |max| max.max(value)));
            self.count_in((value * SCALE + 0.5) as u64, 1);
        }
    }

    fn count_in(&mut self, scaled: u64, times: u64) {
        if self.hdr.is_none() {
            self.hdr = Histogram::new(DIGITS).ok().map(Counts);
        }
        if let Some(Counts(histogram)) = &mut self.hdr {
            // It grows to hold any value up to the largest.
            let _ = histogram.record_n(scaled.min(LARGEST), times);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
        self.min = self.min.into_iter().chain(other.min).reduce(f64::min);
        self.max = self.max.into_iter().chain(other.max).reduce(f64::max);
        for bucket in other.hdr.iter().flat_map(|counts| counts.0.iter_recorded()) {
            self.count_in(bucket.value_iterated_to(), bucket.count_at_value());
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    pub fn min(&self) -> Option<f64> {
        self.min
    }

    pub fn max(&self) -> Option<f64> {
        self.max
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    /// Of the values themselves: the divisor is their count.
    pub fn deviation(&self) -> Option<f64> {
        let mean = self.mean()?;
        Some((self.sum_of_squares / self.count as f64 - mean * mean).max(0.0).sqrt())
    }

    /// Of the population that the values were drawn from: the divisor is one less.
    pub fn sample_deviation(&self) -> Option<f64> {
        let count = self.count as f64;
        self.deviation().filter(|_| self.count > 1).map(|deviation| deviation * (count / (count - 1.0)).sqrt())
    }

    /// Interpolates between the two nearest values, as NumPy does.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let place = self.count.checked_sub(1)? as f64 * percent / 100.0;
        let (below, above) = (self.ranked(place.floor() as u64)?, self.ranked(place.ceil() as u64)?);
        Some(below + (above - below) * place.fract())
    }

    /// The value that has `rank` others below it.
    fn ranked(&self, rank: u64) -> Option<f64> {
        if rank == 0 {
            return self.min;
        }
        if rank >= self.count - 1 {
            return self.max;
        }
        let Counts(histogram) = self.hdr.as_ref()?;
        let mut seen = 0u64;
        let bucket = histogram.iter_recorded().find(|bucket| {
            seen = seen.saturating_add(bucket.count_at_value());
            seen > rank
        })?;
        Some((histogram.median_equivalent(bucket.value_iterated_to()) as f64 / SCALE).max(self.min?).min(self.max?))
    }
}

/// Stored as HdrHistogram's compressed V2 encoding in Base64, which its other ports read too.
#[derive(Clone, Debug, PartialEq)]
struct Counts(Histogram<u64>);

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.0, &mut bytes).map_err(serde::ser::Error::custom)?;
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Counts {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).ok();
        let histogram = bytes.and_then(|bytes| Deserializer::new().deserialize::<u64, _>(&mut bytes.as_slice()).ok());
        let mut histogram = histogram.ok_or_else(|| serde::de::Error::custom("a histogram is damaged"))?;
        histogram.auto(true);
        Ok(Self(histogram))
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::{Rng, SeedableRng, StdRng};

    use super::*;

    fn of(values: impl IntoIterator<Item = f64>) -> Distribution {
        let mut distribution = Distribution::default();
        distribution.record(values);
        distribution
    }

    #[test]
    fn the_figures_are_numpys() {
        let four = of([0.010, 0.020, 0.030, 0.100]);
        let figures =
            [four.mean(), four.deviation(), four.sample_deviation(), four.percentile(50.0), four.percentile(99.0)];
        for (got, want) in figures.into_iter().zip([0.04, 0.035_355, 0.040_825, 0.025, 0.0979]) {
            assert!((got.unwrap() / want - 1.0).abs() < 1e-3, "{got:?} for {want}");
        }
        let none = Distribution::default();
        assert_eq!((none.mean(), none.deviation(), none.percentile(50.0)), (None, None, None));
    }

    #[test]
    fn four_stored_parts_merge_to_the_quantiles_of_their_pooled_values() {
        let mut random = StdRng::seed_from_u64(1);
        let parts =
            [0.01, 0.1, 1.0, 30.0].map(|size| Vec::from_iter((0..500).map(|_| size * (0.2 + random.random::<f64>()))));
        let stored = |part: &Vec<f64>| serde_json::from_value(serde_json::json!(of(part.iter().copied()))).unwrap();
        let mut merged: Distribution = stored(&parts[0]);
        parts[1..].iter().for_each(|part| merged.merge(&stored(part)));
        let mut pooled = parts.concat();
        pooled.sort_by(f64::total_cmp);
        for rank in [0, 1, 20, 700, 1000, 1979, 1999] {
            let percent = rank as f64 / 19.99;
            assert_eq!(merged.percentile(percent), of(pooled.iter().copied()).percentile(percent));
            assert!((merged.percentile(percent).unwrap() / pooled[rank] - 1.0).abs() < 1e-3, "rank {rank}");
        }
    }
}
