//! The rounds of one text series on the simulator in made-up time, summed up as real ones are.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::FutureExt;

use super::burst::{Earlier, Look, Search, Shape, is_full};
use super::round::WARM_UP_TOKENS;
use super::spend::input_tokens;
use super::summary::summarise;
use super::{Measured, Room};
use crate::client::both_ends;
use crate::model::{Arm, Burst, Generation, NoBatch, Round, Series, Slo, TextGeneration, Timings};
use crate::simulator::{Answer, OfflineEngine};
use crate::step::Steps;

pub struct SimulatedRounds {
    pub series: Series,
    generation: TextGeneration,
    warm_up: Answer,
    /// In the order of a round's turns.
    answers: Vec<Answer>,
    steps: Steps,
    earlier_bursts: Earlier,
}

impl SimulatedRounds {
    /// `requests` is the number of turns of each arm.
    pub fn new(series: Series, generation: &Generation, requests: usize) -> Result<Self, String> {
        let Generation::Text(text) = generation else { return Err("speech is not rehearsed".into()) };
        let arms = &Arm::ALL[..if text.constraint.is_some() { 2 } else { 1 }];
        let turns = arms.iter().chain(arms.iter().rev()).cycle().take(requests * arms.len());
        Ok(Self {
            series,
            generation: text.clone(),
            warm_up: answer(text, Arm::Control, WARM_UP_TOKENS)?,
            answers: turns.map(|&arm| answer(text, arm, text.max_tokens)).collect::<Result<_, _>>()?,
            steps: Steps::default(),
            earlier_bursts: Earlier::default(),
        })
    }

    /// `start` is the time at which the engine's clock was zero.
    pub fn next(&mut self, engine: &mut OfflineEngine, start: DateTime<Utc>) -> Measured {
        let before = engine.load();
        let mut alone = |answer| engine.serve(&[(answer, 0)], f64::INFINITY);
        alone(&self.warm_up);
        let turns = Vec::from_iter(self.answers.iter().map(alone));
        // ABBA and BAAB alternate.
        let half = self.answers.len() / 2;
        self.answers.rotate_left(half);

        let mut round = Round::new(start + TimeDelta::milliseconds((engine.now * 1e3) as i64), self.series.clone());
        round.load = both_ends(&before, &engine.load());
        let samples = turns.concat();
        let running = |arm| {
            let own = samples.iter().filter(|sample| sample.arm == arm);
            Duration::from_secs_f64(own.filter_map(|sample| Some(sample.duration?.0)).sum())
        };
        summarise(&mut round, &samples, &Slo::default(), running);
        let timings = Timings { constraint: self.generation.constraint.clone(), turns, ..Timings::default() };
        let (replies, profile) = self.steps.time(&mut round, &timings);
        Measured { replies, profile, timings, ..Measured::of(round, samples) }
    }

    /// As [`super::Rounds::burst`].
    pub fn burst(&mut self, engine: &mut OfflineEngine, measured: &mut Measured, room: &mut Room, extent: (Look, u32)) {
        let Some(shape) = Shape::after(measured) else { return };
        let send = async |arm, size| {
            if extent.0 != Look::Asked && is_full(&engine.load(), &measured.round) {
                return (Burst::default(), Some(NoBatch::ServerBusy));
            }
            let limit = shape.max_tokens(arm).min(self.generation.max_tokens);
            let [Ok(own), Ok(plain)] = [arm, Arm::Control].map(|arm| answer(&self.generation, arm, limit)) else {
                return (Burst::default(), Some(NoBatch::Failed));
            };
            let order = shape.requests(arm, size);
            let requests =
                Vec::from_iter(order.clone().map(|(is_plain, step)| (if is_plain { &plain } else { &own }, step)));
            let mut burst = Burst::default();
            for ((is_plain, _), sample) in order.zip(engine.serve(&requests, shape.most_time.as_secs_f64())) {
                let list = if is_plain { &mut burst.plain } else { &mut burst.own };
                list.extend(Some(sample).filter(|sample| sample.ttft.is_some()));
            }
            (burst, None)
        };
        let mut search = Search::new(&measured.round, self.generation.constraint.as_ref(), shape);
        let found = search.run(send, room, &mut self.earlier_bursts, extent).now_or_never();
        let Search { bursts, bad, .. } = search;
        measured.add_bursts(found.unwrap_or(Err(NoBatch::Failed)), bursts, bad.as_deref());
    }
}

fn answer(text: &TextGeneration, arm: Arm, max_tokens: u32) -> Result<Answer, String> {
    Answer::to(input_tokens(text), text.constraint.as_ref().filter(|_| arm == Arm::Constrained), max_tokens as usize)
}
