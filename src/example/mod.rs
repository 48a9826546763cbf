//! Writes a text that meets a schema, a regex or a grammar. Nothing here checks its result.

pub mod grammar;
pub mod schema;

/// How long strings and repetitions are, in one attempt after another.
pub const SIZES: [usize; 16] = [0, 1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64, 128, 400];
pub const PROSE: &str = "the old mill by the lake is shut for the day so we walk on to town and buy some tea";

/// The choices of one attempt, and the work left to it.
pub struct Dice {
    random: rand::rngs::SmallRng,
    fuel: usize,
}

impl Dice {
    pub fn new(seed: usize) -> Self {
        Self { random: rand::SeedableRng::seed_from_u64(seed as u64), fuel: 500_000 }
    }

    fn below(&mut self, count: usize) -> usize {
        rand::Rng::random_range(&mut self.random, 0..count.max(1))
    }

    fn pick<'a, T>(&mut self, options: &'a [T]) -> Option<&'a T> {
        options.get(self.below(options.len()))
    }

    fn spend(&mut self, work: usize) -> Result<(), String> {
        self.fuel = self.fuel.saturating_sub(work);
        if self.fuel == 0 { Err("the constraint needs a longer answer than can be written".into()) } else { Ok(()) }
    }
}
