//! Two loads in turns, so that whatever drifts meets both alike.

use super::{Load, Measured};

/// Each round's two results.
pub(super) struct Paired(Vec<[Measured; 2]>);

impl Paired {
    /// Goes AB, BA, AB and so on; both turns of a round draw the same requests. `turn` is told which side to send.
    /// A round that is interrupted is dropped.
    pub fn take(rounds: u32, load: &Load, mut turn: impl FnMut(usize, Load) -> Measured) -> Self {
        let round = |round: u32| {
            let load = Load { seed: load.seed.wrapping_add(round.into()), ..*load };
            let first = round as usize % 2;
            let mut pair = [first, 1 - first].map(|side| turn(side, load));
            pair.rotate_left(first);
            pair.iter().all(|measured| !measured.interrupted).then_some(pair)
        };
        Self((0..rounds).map_while(round).collect())
    }

    pub fn rounds(&self) -> usize {
        self.0.len()
    }

    /// A figure of both sides, from the rounds in which both have it.
    pub fn pairs(&self, figure: impl Fn(&Measured) -> Option<f64>) -> Vec<(f64, f64)> {
        self.0.iter().filter_map(|[a, b]| figure(a).zip(figure(b))).collect()
    }

    /// Each side's rounds as one.
    pub fn pooled(&self) -> [Measured; 2] {
        let mut pooled = [Measured::default(), Measured::default()];
        for pair in &self.0 {
            pooled.iter_mut().zip(pair).for_each(|(pool, measured)| pool.append(measured));
        }
        pooled
    }
}
