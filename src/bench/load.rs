//! Which request leaves when, and whether with its constraint. The seed decides all of it.

use std::time::Duration;

use rand::distr::weighted::WeightedIndex;
use rand::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Dataset, arrivals};
use crate::model::{Arm, Shard};

const TURN_BATCHES: f64 = 2.0;
const TURN_SECONDS: f64 = 10.0;

/// The whole load, of which a shard sends its part. It ends at `requests` or `duration`, whichever is first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub requests: Option<u64>,
    pub duration: Option<Duration>,
    /// Requests a second. Without one, requests follow the dataset's timestamps, or are all due at once.
    pub rate: Option<f64>,
    /// `None` spaces requests evenly.
    pub burstiness: Option<f64>,
    pub concurrency: Option<u32>,
    /// The share of requests that carry their constraint.
    pub structured_share: f64,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Planned {
    /// Its place in the whole load, from 0.
    pub number: u64,
    pub at: Duration,
    /// An index into the dataset's entries.
    pub entry: usize,
    pub arm: Arm,
}

impl Load {
    /// With the length of one turn of a round, unless it has its own. The length is one that the share divides.
    pub fn with_turn_length(self) -> Self {
        let batches = f64::from(self.concurrency.unwrap_or(1)) * TURN_BATCHES;
        let least = self.rate.map_or(batches, |rate| rate * TURN_SECONDS).ceil() as u64;
        let divides = |&count: &u64| Self { requests: Some(count), ..self }.share_sent() == self.structured_share;
        let usual = (least..least + 100).find(divides).unwrap_or(least + 100);
        Self { requests: self.requests.or(self.duration.is_none().then_some(usual)), ..self }
    }

    /// The structured share, unless a whole number of requests cannot come near it.
    pub(super) fn share_sent(&self) -> f64 {
        let sent = self.requests.zip(self.constrained_count()).map(|(all, some)| some as f64 / all as f64);
        sent.filter(|&sent| sent < self.structured_share * 0.98).unwrap_or(self.structured_share)
    }

    fn constrained_count(&self) -> Option<u64> {
        self.requests.map(|requests| (requests as f64 * self.structured_share) as u64)
    }

    /// Whether requests have times of their own, so that leaving late means something.
    pub(super) fn is_scheduled(&self, dataset: &Dataset) -> bool {
        self.rate.is_some() || dataset.has_timestamps()
    }

    /// Every shard draws the whole load and keeps its own turns, so together they send what one machine would.
    pub(super) fn plan<'a>(self, dataset: &'a Dataset, shard: Shard) -> impl Iterator<Item = Planned> + Send + 'a {
        let weighted = dataset.entries.iter().any(|entry| entry.weight.is_some());
        let weights = WeightedIndex::new(dataset.entries.iter().map(|entry| entry.weight.unwrap_or(1.0)));
        let weights = weights.ok().filter(|_| weighted);
        // Separate streams, so that a control run meets the same requests at the same times.
        let [mut for_entries, mut for_arms] = [1, 2].map(|stream| StdRng::seed_from_u64(self.seed ^ (stream << 56)));
        let mut to_constrain = self.constrained_count();
        let planned = (0..self.requests.unwrap_or(u64::MAX)).zip(self.times(dataset)).map(move |(number, at)| {
            let in_turn = (number % dataset.entries.len() as u64) as usize;
            let entry = weights.as_ref().map_or(in_turn, |weights| weights.sample(&mut for_entries));
            // Of a known number of requests, exactly the share is constrained.
            let constrained = match self.requests.zip(to_constrain) {
                Some((requests, wanted)) => for_arms.random_range(0..requests - number) < wanted,
                None => for_arms.random::<f64>() < self.structured_share,
            };
            to_constrain = to_constrain.map(|wanted| wanted - u64::from(constrained));
            Planned { number, at, entry, arm: if constrained { Arm::Constrained } else { Arm::Control } }
        });
        planned.skip(shard.index as usize).step_by(shard.of as usize)
    }

    fn times<'a>(&self, dataset: &'a Dataset) -> Box<dyn Iterator<Item = Duration> + Send + 'a> {
        if let Some(rate) = self.rate {
            return Box::new(arrivals(rate, self.burstiness.unwrap_or(f64::INFINITY), self.seed));
        }
        let stamps = || dataset.entries.iter().filter_map(|entry| entry.timestamp);
        let (Some(first), Some(last)) = (stamps().next(), stamps().next_back()) else {
            return Box::new(std::iter::repeat(Duration::ZERO));
        };
        // The file starts over one mean gap after its end.
        let count = dataset.entries.len() as f64;
        let period = if last > first { (last - first) * count / (count - 1.0) } else { 1.0 };
        let laps = (0u64..).flat_map(move |lap| stamps().map(move |stamp| stamp - first + lap as f64 * period));
        Box::new(laps.map_while(|at| Duration::try_from_secs_f64(at).ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::Shaping;
    use crate::workload::traffic::Entry;

    const LOAD: Load = Load {
        requests: Some(1001),
        duration: None,
        rate: Some(10.0),
        burstiness: Some(1.0),
        concurrency: None,
        structured_share: 0.3,
        seed: 5,
    };

    fn dataset(entries: &[(Option<f64>, Option<f64>)]) -> Dataset {
        let json = Dataset::load("json", &Shaping::default()).unwrap();
        let entries = entries.iter().map(|&(weight, timestamp)| Entry { weight, timestamp, ..json.entries[0].clone() });
        Dataset { entries: entries.collect(), ..json }
    }

    #[test]
    fn shards_send_between_them_what_one_machine_would() {
        let dataset = dataset(&[(Some(3.0), None), (None, None)]);
        let whole: Vec<Planned> = LOAD.plan(&dataset, Shard::WHOLE).collect();
        let mut parts: Vec<Planned> = (0..4).flat_map(|index| LOAD.plan(&dataset, Shard { index, of: 4 })).collect();
        parts.sort_by_key(|planned| planned.number);
        assert_eq!(parts, whole);
        assert_eq!([0, 1].map(|index| Shard { index, of: 4 }.part_of(1001)), [251, 250]);
        assert_eq!(whole.iter().filter(|planned| planned.arm == Arm::Constrained).count(), 300);
        assert!((700..800).contains(&whole.iter().filter(|planned| planned.entry == 0).count()));
    }

    #[test]
    fn a_turn_is_long_enough_for_its_share() {
        for (structured_share, requests) in [(1.0, 2), (0.0, 2), (0.75, 4), (0.3, 10), (0.01, 100)] {
            let turn = Load { requests: None, rate: None, structured_share, ..LOAD }.with_turn_length();
            assert_eq!((turn.requests, turn.share_sent()), (Some(requests), structured_share));
        }
        assert_eq!(Load { requests: Some(4), ..LOAD }.share_sent(), 0.25);
    }

    #[test]
    fn timestamps_are_replayed_and_then_start_over() {
        let dataset = dataset(&[100.0, 101.0, 104.0].map(|stamp| (None, Some(stamp))));
        let plan = Load { rate: None, requests: Some(5), ..LOAD }.plan(&dataset, Shard::WHOLE);
        let got: Vec<_> = plan.map(|planned| (planned.entry, planned.at.as_secs())).collect();
        assert_eq!(got, [(0, 0), (1, 1), (2, 4), (0, 6), (1, 7)]);
    }
}
