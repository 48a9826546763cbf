//! A histogram that holds only its counts, since a fleet has tens of thousands.

#[derive(Clone)]
pub struct Histogram {
    bounds: &'static [f64],
    /// One for each bound, and one for what is over the last. It is empty until the first value.
    counts: Box<[u64]>,
    pub sum: f64,
}

impl Histogram {
    pub fn new(bounds: &'static [f64]) -> Self {
        Self { bounds, counts: Box::default(), sum: 0.0 }
    }

    pub fn observe(&mut self, value: f64) {
        if self.counts.is_empty() {
            self.counts = vec![0; self.bounds.len() + 1].into();
        }
        self.counts[self.bounds.partition_point(|&bound| bound < value)] += 1;
        self.sum += value;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bound, and how many values were at or under it.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        self.bounds.iter().enumerate().scan(0, |under, (place, &bound)| {
            *under += self.counts.get(place).copied().unwrap_or(0);
            Some((bound, *under))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_on_a_bound_counts_under_it() {
        let mut histogram = Histogram::new(&[1.0, 2.0]);
        assert_eq!(Vec::from_iter(histogram.buckets()), [(1.0, 0), (2.0, 0)]);
        [1.0, 1.5, 9.0].into_iter().for_each(|value| histogram.observe(value));
        assert_eq!((Vec::from_iter(histogram.buckets()), histogram.count()), (vec![(1.0, 1), (2.0, 2)], 3));
    }
}
