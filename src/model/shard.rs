//! One of several daemons or load generators that split the work between them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::stable_hash;

/// The `index` counts from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub of: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, of: 1 };
    const MOST: u32 = 1024;

    /// Its part of a number of things that are dealt out in turn.
    pub fn part_of(self, total: u64) -> u64 {
        total / u64::from(self.of) + u64::from(u64::from(self.index) < total % u64::from(self.of))
    }

    /// Whether a named thing falls to this shard. It goes to the shard that scores highest with it,
    /// so a new shard takes its share from the others, and nothing else moves.
    pub fn owns(self, target: &str, replica: &str) -> bool {
        (0..self.of).max_by_key(|index| stable_hash(&[target, replica, &index.to_string()])) == Some(self.index)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?)));
        match numbers {
            Some((index, count)) if index < count && count <= Self::MOST => Ok(Self { index, of: count }),
            _ => Err(format!("{text:?} must be I/N, with I from 0 to N - 1 and N at most {}, such as 0/3", Self::MOST)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_replica_has_one_shard_and_few_move_when_one_is_added() {
        let owner = |count, n: u32| {
            let owners: Vec<u32> =
                (0..count).filter(|&index| Shard { index, of: count }.owns("t", &format!("10.0.0.{n}:8000"))).collect();
            assert_eq!(owners.len(), 1);
            owners[0]
        };
        let moved: Vec<u32> = (0..1000).filter(|&n| owner(3, n) != owner(4, n)).collect();
        assert!((200..300).contains(&moved.len()), "{}", moved.len());
        assert!(moved.iter().all(|&n| owner(4, n) == 3));
    }
}
