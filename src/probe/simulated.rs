//! The rounds of one text series on the simulator in made-up time, summed up as real ones are.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::summary::summarise;
use crate::client::both_ends;
use crate::model::{Constraint, Generation, Round, Series, Slo};
use crate::simulator::{Answer, OfflineEngine};
use crate::step::{self, Profile, Steps};

pub struct SimulatedRounds {
    pub series: Series,
    constraint: Option<Constraint>,
    /// In the order of a round's turns.
    answers: Vec<Answer>,
    steps: Steps,
}

impl SimulatedRounds {
    /// `requests` is the number of turns of each arm.
    pub fn new(series: Series, generation: &Generation, requests: usize) -> Result<Self, String> {
        let Generation::Text(text) = generation else { return Err("speech is not rehearsed".into()) };
        let mut arms = vec![None];
        arms.extend(text.constraint.as_ref().map(Some));
        let batches = arms.iter().chain(arms.iter().rev()).cycle().take(requests * arms.len());
        let answers = batches.map(|&constraint| Answer::to(constraint, text.max_tokens as usize));
        let answers = answers.collect::<Result<_, _>>()?;
        Ok(Self { series, constraint: text.constraint.clone(), answers, steps: Steps::default() })
    }

    #[cfg(test)]
    pub fn output_tokens(&self) -> usize {
        self.answers.iter().map(|answer| answer.tokens.len()).sum()
    }

    /// `start` is the time at which the engine's clock was zero.
    pub fn next(&mut self, engine: &mut OfflineEngine, start: DateTime<Utc>) -> (Round, Option<Profile>) {
        let before = engine.load();
        let batches: Vec<_> = self.answers.iter().map(|answer| vec![engine.reply(answer)]).collect();
        // ABBA and BAAB alternate.
        let half = self.answers.len() / 2;
        self.answers.rotate_left(half);

        let mut round = Round::new(start + TimeDelta::milliseconds((engine.now * 1e3) as i64), self.series.clone());
        round.load = both_ends(&before, &engine.load());
        let replies = step::replies(&batches, self.series.kind, 0);
        let samples: Vec<_> = batches.into_iter().flatten().collect();
        let running = |arm| {
            let own = samples.iter().filter(|sample| sample.arm == arm);
            Duration::from_secs_f64(own.filter_map(|sample| Some(sample.duration?.0)).sum())
        };
        summarise(&mut round, &samples, &Slo::default(), running);
        step::fill(&mut round, self.steps.estimate(&replies));
        (round, self.steps.profile(&replies, self.constraint.as_ref()))
    }
}
