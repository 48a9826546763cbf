//! Compares two running servers, in interleaved rounds.

use super::steps::StepRounds;
use super::{Answers, Comparison, Figure, JUDGED};
use crate::bench::paired::Paired;
use crate::bench::{Dataset, Error, Finished, Load, Session, Watcher};
use crate::model::{Shard, Slo};
use crate::stats::Change;

const SIDES: [&str; 2] = ["old", "new"];

impl Comparison {
    /// `load` is one turn's.
    pub async fn of_servers(
        mut sessions: [Session; 2],
        dataset: &Dataset,
        load: &Load,
        rounds: u32,
        margin: f64,
        watch: Watcher<'_>,
    ) -> Result<Self, Error> {
        let prepare = |side: usize| {
            sessions[side].admit(dataset, load, Shard::WHOLE)?;
            sessions[side].prepare(dataset, load.structured_share > 0.0).map_err(|error| error.of(SIDES[side]))
        };
        let mut requests = [prepare(0)?, prepare(1)?];
        for side in 0..2 {
            sessions[side]
                .get_ready(&mut requests[side], load, load.concurrency.unwrap_or(1).into())
                .await
                .map_err(|error| error.of(SIDES[side]))?;
        }
        let (mut steps, mut mixes) = ([StepRounds::default(), StepRounds::default()], Vec::new());
        let paired = Paired::take(rounds, load, |side, load| {
            steps[side].start_round();
            let mut watch = |finished: &Finished<'_>| {
                steps[side].record(finished);
                watch(finished);
            };
            let measured = sessions[side].run(&requests[side], &load, Shard::WHOLE, &Slo::default(), &mut watch);
            mixes.extend((side == 0).then(|| [measured.free.completed(), measured.constrained.completed()]));
            measured
        });
        let step_pair = |(round, &mix)| steps[0].step(round, mix).zip(steps[1].step(round, mix));
        let step_pairs: Vec<_> = mixes.iter().take(paired.rounds()).enumerate().filter_map(step_pair).collect();
        let timing =
            |timing| Some((Figure::Mean(timing), Change::of_pairs(&paired.pairs(|turn| turn.all().mean(timing)))?));
        let throughput = Change::of_pairs(&paired.pairs(|turn| turn.output_throughput(&turn.all())));
        let others = [(Figure::Step, Change::of_pairs(&step_pairs)), (Figure::Throughput, throughput)];
        let others = others.into_iter().filter_map(|(figure, change)| Some((figure, change?)));
        let changes = JUDGED.into_iter().filter_map(timing).chain(others);
        let pooled = paired.pooled();
        let names = sessions.each_ref().map(|session| session.server().to_string());
        let mut comparison =
            Self::new(names, changes.collect(), pooled.each_ref().map(|side| Answers::of(&side.all())), margin);
        for (name, side) in SIDES.into_iter().zip(&pooled) {
            comparison.warnings.extend(side.warnings().into_iter().map(|warning| format!("{name}: {warning}")));
        }
        if pooled.iter().any(|side| side.fell_behind().is_some()) {
            comparison.withhold_verdict();
        }
        if paired.rounds() < rounds as usize {
            comparison.warnings.push(format!("interrupted after {} of {rounds} rounds", paired.rounds()));
        }
        Ok(comparison)
    }
}
