//! Whether a new revision may replace an old one. The verdict is valid however often it is asked for.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Summary;
use super::fit::Fit;
use super::moments::{Moments, Scatter};
use super::tuning::{FEWEST_ROUNDS, MIN_BURSTS, UNENFORCED_ROUNDS, UNLIKE_LOAD};
use crate::model::{Batch, FieldCosts, Kind, NoBatch, SignalGroup, WorkloadName, spelled_enum};
use crate::signal::{MACHINE_SHIFT, Signal};
use crate::stats::{Change, Interval};

spelled_enum! {
    /// The gravest first.
    pub enum GateVerdict {
        Fail = "fail",
        Undecided = "undecided",
        Pass = "pass",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Measure {
    #[serde(rename = "step_seconds")]
    Step,
    /// Its change is in the constrained arm's step time, against its control's.
    #[serde(rename = "overhead_ratio")]
    Overhead,
    /// The same in a burst.
    #[serde(rename = "batch_overhead_ratio")]
    BatchOverhead,
    /// Answers that go bad beside other constrained requests.
    #[serde(rename = "batch_answers")]
    BatchAnswers,
    /// The new overhead against `slo.overhead`, which stands as the old one.
    #[serde(rename = "overhead_ceiling")]
    Ceiling,
    #[serde(rename = "rtf")]
    Rtf,
    #[serde(rename = "broken_share")]
    Broken,
    #[serde(rename = "missed_slo_share")]
    MissedSlo,
    #[serde(rename = "cut_share")]
    Cut,
    #[serde(rename = "enforcement")]
    Enforcement,
    #[serde(untagged)]
    Signal(Signal),
}

impl Measure {
    /// Its change is a difference of two shares of the requests.
    pub fn is_share(self) -> bool {
        matches!(self, Self::Broken | Self::MissedSlo | Self::Cut)
    }

    fn differs_by_machine(self) -> bool {
        matches!(self, Self::Step | Self::Rtf) || matches!(self, Self::Signal(signal) if signal.differs_by_machine())
    }
}

/// One workload on both revisions.
pub struct Pair {
    pub workload: WorkloadName,
    /// The old and the new. One is `None` before its first round.
    pub sides: [Option<Summary>; 2],
    pub overhead_ceiling: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub verdict: GateVerdict,
    /// In a sentence.
    pub reason: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub margin: f64,
    pub old_rounds: u64,
    pub new_rounds: u64,
    pub figures: Vec<Row>,
    pub batches: Vec<Batches>,
    pub warnings: Vec<String>,
    /// What a pass does not vouch for.
    pub untested: Vec<String>,
}

/// One workload's last burst on each side.
#[derive(Debug, Serialize)]
pub struct Batches {
    pub workload: String,
    pub old: Option<Batch>,
    pub new: Option<Batch>,
    /// Where the time of the new side's masks goes, if they showed.
    pub fields: Option<FieldCosts>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub figure: Measure,
    /// `None` for all together.
    pub workload: Option<String>,
    /// The old value is what the old revision would do at the new one's load.
    #[serde(flatten)]
    pub change: Option<Change>,
    pub verdict: GateVerdict,
}

impl Row {
    pub(super) fn new(figure: Measure, workload: Option<&str>, change: Option<Change>, margin: f64) -> Self {
        let verdict = match change.and_then(|change| Some((change.change, change.interval?))) {
            Some((_, Interval { low, .. })) if low > margin => GateVerdict::Fail,
            Some((change, Interval { low, .. })) if figure.is_share() && low > 0.0 && change > margin => {
                GateVerdict::Fail
            }
            Some((_, Interval { high, .. })) if high <= margin => GateVerdict::Pass,
            _ => GateVerdict::Undecided,
        };
        Self { figure, workload: workload.map(Into::into), change, verdict }
    }

    pub fn label(&self) -> String {
        let what = match self.figure {
            Measure::Step => Signal::Step.traits().label,
            Measure::Overhead => Signal::Overhead.traits().label,
            Measure::BatchOverhead => Signal::BatchOverhead.traits().label,
            Measure::BatchAnswers => "burst answers",
            Measure::Ceiling => "overhead ceiling",
            Measure::Rtf => Signal::Rtf.traits().label,
            Measure::Broken => "broken answers",
            Measure::MissedSlo => "missed SLO",
            Measure::Cut => "cut answers",
            Measure::Enforcement => "enforcement",
            Measure::Signal(signal) => signal.traits().label,
        };
        self.workload.as_ref().map_or_else(|| what.into(), |workload| format!("{what} of {workload}"))
    }
}

impl Gate {
    /// A verdict that rests on no figure.
    pub fn because(verdict: GateVerdict, reason: String, [old, new]: [Option<String>; 2], margin: f64) -> Self {
        Self {
            verdict,
            reason,
            old,
            new,
            margin,
            old_rounds: 0,
            new_rounds: 0,
            figures: Vec::new(),
            batches: Vec::new(),
            warnings: Vec::new(),
            untested: Vec::new(),
        }
    }

    pub fn withhold_pass(&mut self, reason: String) {
        if self.verdict == GateVerdict::Pass {
            (self.verdict, self.reason) = (GateVerdict::Undecided, reason);
        }
    }

    /// For replicas, whose nodes differ by a few percent: a loss that small proves nothing of their revisions.
    pub fn allow_for_machines(&mut self) {
        let most = (self.margin.ln_1p() + MACHINE_SHIFT).exp_m1();
        let may_be_machine = |row: &Row| {
            row.figure.differs_by_machine() && row.change.and_then(|of| of.interval).is_some_and(|of| of.low <= most)
        };
        let failed = || self.figures.iter().filter(|row| row.verdict == GateVerdict::Fail);
        if self.verdict == GateVerdict::Fail && failed().all(may_be_machine) {
            let names = Vec::from_iter(failed().map(Row::label)).join(", ");
            self.reason = format!("The new side is worse, but by no more than a slower machine explains, in: {names}.");
            self.verdict = GateVerdict::Undecided;
            self.figures.iter_mut().for_each(|row| row.verdict = row.verdict.max(GateVerdict::Undecided));
        }
    }

    pub fn judge(names: [String; 2], pairs: &[Pair], margin: f64) -> Self {
        let mut gate = Self::because(GateVerdict::Undecided, String::new(), names.map(Some), margin);
        let rounds = |side: usize| pairs.iter().filter_map(|pair| Some(pair.sides[side].as_ref()?.rounds)).sum();
        (gate.old_rounds, gate.new_rounds) = (rounds(0), rounds(1));
        let (mut both, mut waiting) = (Vec::new(), Vec::new());
        for pair in pairs {
            match &pair.sides {
                [Some(old), Some(new)] => both.push((pair, [old, new])),
                _ => waiting.push(format!("{} has no round on both sides", pair.workload)),
            }
        }
        gate.judge_speeds(&both);
        gate.judge_overheads(&both);
        gate.judge_bursts(&both);
        gate.judge_answers(&both);
        gate.judge_signals(&both);
        let worst = gate.figures.iter().map(|row| row.verdict).min().unwrap_or(GateVerdict::Undecided);
        gate.verdict = if waiting.is_empty() { worst } else { worst.min(GateVerdict::Undecided) };
        let deciding = Vec::from_iter(gate.figures.iter().filter(|row| row.verdict == gate.verdict).map(Row::label));
        let (deciding, margin) = (deciding.join(", "), format!("{}%", (margin * 1e4).round() / 1e2));
        gate.reason = match gate.verdict {
            GateVerdict::Pass => {
                format!("No tested figure is worse by more than {margin}, or than the least change that pages.")
            }
            GateVerdict::Fail => format!("The new side is worse in: {deciding}."),
            GateVerdict::Undecided if gate.new_rounds.min(gate.old_rounds) == 0 => {
                let side = if gate.new_rounds == 0 { "new" } else { "old" };
                format!("The {side} side has had no round: it is not listed, does not answer, or has not had its turn.")
            }
            GateVerdict::Undecided if deciding.is_empty() => "There are too few rounds.".into(),
            GateVerdict::Undecided => format!("A loss of {margin} is neither shown nor ruled out in: {deciding}."),
        };
        gate.warnings.extend(waiting);
        gate
    }

    fn add(&mut self, figure: Measure, workload: Option<&str>, change: Option<Change>) {
        self.figures.push(Row::new(figure, workload, change, self.margin));
    }

    /// Free text decodes alike whatever the prompt, so its workloads are judged together.
    fn judge_speeds(&mut self, all: &[Both<'_>]) {
        let speeds = |[old, new]: &[&Summary; 2]| {
            let is_known = old.is_load_known == new.is_load_known && old.speed.rounds.min(new.speed.rounds) > 0.0;
            is_known.then_some([old.speed, new.speed])
        };
        if all
            .iter()
            .any(|(_, [old, new])| old.is_load_known != new.is_load_known && old.speed.rounds * new.speed.rounds > 0.0)
        {
            self.warnings.push("only one side gives its load, so their speeds cannot be compared".into());
        }
        let (spoken, written): (Vec<&Both<'_>>, Vec<_>) = all.iter().partition(|(_, [old, _])| old.kind == Kind::Tts);
        if !written.is_empty() {
            let steps = Vec::from_iter(written.iter().filter_map(|(_, sides)| speeds(sides)));
            self.add(Measure::Step, None, change(SignalGroup::Decode, &steps, &steps));
            if !steps.is_empty() && written.iter().any(|(_, [old, _])| !old.is_load_known) {
                self.doubt_unknown_load(Moments::blend(&steps).map(|side| side.mean[0]));
            }
        }
        for (pair, sides) in spoken {
            let own = Vec::from_iter(speeds(sides));
            self.add(Measure::Rtf, Some(&pair.workload), change(SignalGroup::Rtf, &own, &own));
        }
    }

    /// Stalls show that a server has other requests, but not how much these slow its steps.
    fn doubt_unknown_load(&mut self, [old, new]: [f64; 2]) {
        let is_old_busier = old > UNLIKE_LOAD * new + 1.0;
        let words = match is_old_busier {
            true => {
                "the servers do not give their load, and the old one is busier, which can hide a slower new one; send both the same traffic"
            }
            false => "the servers do not give their load, so their speeds are compared as if it were equal",
        };
        self.warnings.push(words.into());
        if let Some(step) = self.figures.last_mut().filter(|_| is_old_busier) {
            step.verdict = step.verdict.min(GateVerdict::Undecided);
        }
    }

    fn judge_overheads(&mut self, all: &[Both<'_>]) {
        let overheads = |sides: &[&Summary; 2]| sides.map(|side| side.overhead);
        let known = all.iter().map(|(_, sides)| overheads(sides)).filter(|of| of.iter().all(|side| side.rounds > 0.0));
        let known = Vec::from_iter(known);
        if known.len() > 1 {
            self.add(Measure::Overhead, None, change(SignalGroup::Overhead, &known, &known).map(as_shares));
        }
        for (pair, sides @ [old, new]) in all.iter().filter(has_overhead) {
            let workload = &pair.workload;
            if is_dropped(old) {
                self.warnings
                    .push(format!("the old side does not enforce {workload}, so its overhead is not compared"));
            } else {
                let change = change(SignalGroup::Overhead, &[overheads(sides)], &known);
                self.add(Measure::Overhead, Some(workload), change.map(as_shares));
                let causes =
                    [("old", old), ("new", new)].into_iter().filter(|(_, of)| of.overhead.rounds < FEWEST_ROUNDS);
                let causes = causes.filter_map(|(side, of)| Some((side, of.no_overhead?.advice())));
                self.warnings.extend(
                    causes.map(|(side, why)| format!("{workload} gives no overhead on the {side} side: {why}")),
                );
            }
            if let Some(ceiling) = pair.overhead_ceiling {
                self.figures.push(Row::new(
                    Measure::Ceiling,
                    Some(workload),
                    over_ceiling(&new.overhead, ceiling),
                    0.0,
                ));
            }
        }
    }

    /// Lone requests do not show what masks cost on an engine that overlaps, so nothing passes there without bursts.
    fn judge_bursts(&mut self, all: &[Both<'_>]) {
        let mut missing = BTreeSet::new();
        for (pair, sides) in all.iter().filter(has_overhead).filter(|(_, [old, _])| !is_dropped(old)) {
            let ([old, new], workload) = (sides.map(|side| side.bursts), Some(&*pair.workload));
            let reasons =
                [("old", old), ("new", new)].map(|(side, of)| Some((side, of.missing.filter(|_| of.count == 0.0)?)));
            missing.extend(reasons.into_iter().flatten().filter(|(_, why)| why.may_hide_cost()));
            if new.spoiled > 0 && old.spoiled == 0 {
                let verdict = if old.checked > 0 { GateVerdict::Fail } else { GateVerdict::Undecided };
                self.figures.push(Row { verdict, ..Row::new(Measure::BatchAnswers, workload, None, 0.0) });
            }
            if old.last.or(new.last).is_some() {
                self.batches.push(Batches {
                    workload: pair.workload.to_string(),
                    old: old.last,
                    new: new.last,
                    fields: None,
                });
            }
            let [is_old_exempt, is_new_exempt] = reasons.map(|of| of.is_some_and(|(_, why)| why.is_exempt()));
            if is_new_exempt {
                continue;
            }
            let mut row = Row::new(Measure::BatchOverhead, workload, old.change_to(&new).map(as_shares), self.margin);
            // Masks that the old side hid in a burst too small to show these may be no quicker.
            let is_unmatched = old.last.zip(new.last).is_some_and(|(old, new)| {
                old.mask.is_none() && old.size < new.size && new.headroom >= Some(old.constrained_requests())
            });
            if row.verdict == GateVerdict::Fail && (new.count < MIN_BURSTS || is_unmatched) {
                row.verdict = GateVerdict::Undecided;
            }
            // With nothing to compare, only a burst that costs nothing is known to be no worse.
            if is_old_exempt && new.last.is_some_and(|new| new.overhead_ratio <= self.margin) {
                row.verdict = GateVerdict::Pass;
            }
            let sizes = old.last.zip(new.last.filter(|new| new.mask.is_none())).map(|(old, new)| (old.size, new.size));
            if let Some((old, new)) = sizes.filter(|(old, new)| 2 * new <= *old) {
                self.warnings.push(format!(
                    "the new side had room for bursts of only {new} requests of {}, and the old for {old}, so its \
                     cost at a larger batch is not measured",
                    pair.workload
                ));
            }
            self.figures.push(row);
        }
        let warning = |(side, why): (_, NoBatch)| {
            format!("the cost at a batch is not measured on the {side} side: {}", why.advice())
        };
        self.warnings.extend(missing.into_iter().map(warning));
    }

    fn bursts_of(&self, workload: &str) -> impl Iterator<Item = &Row> {
        self.figures
            .iter()
            .filter(move |row| row.figure == Measure::BatchOverhead && row.workload.as_deref() == Some(workload))
    }

    /// For the old side and the new. Bursts load the servers, so a workload gets none once they have passed, and a side
    /// gets none while the other has nothing to compare.
    pub fn wants_bursts(&self, workload: &str) -> [bool; 2] {
        let is_open = self.bursts_of(workload).map(|row| row.verdict).min() != Some(GateVerdict::Pass);
        let known = self.batches.iter().find(|batches| batches.workload == workload);
        let [old, new] = known.map_or([false; 2], |batches| [batches.old.is_some(), batches.new.is_some()]);
        [is_open && (new || !old), is_open && (old || !new)]
    }

    /// Whether another round of a workload could bring the verdict nearer.
    pub fn needs(&self, workload: &str) -> bool {
        let (own, pooled) = (Some(workload), None);
        let rows = |of| self.figures.iter().filter(move |row| row.workload.as_deref() == of);
        let of_api = all_of_api(&workload.into());
        let mut all = rows(own).chain(rows(pooled)).chain(rows(of_api.as_deref()));
        rows(own).next().is_none() || all.any(|row| row.verdict == GateVerdict::Undecided)
    }

    /// Whether a workload's bursts so far show a loss beyond the margin.
    pub fn suspects_bursts(&self, workload: &str) -> bool {
        self.bursts_of(workload).any(|row| row.change.is_some_and(|change| change.change > self.margin))
    }

    fn judge_answers(&mut self, all: &[Both<'_>]) {
        let total = |side: usize| {
            all.iter().map(|(_, sides)| sides[side].broken).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
        };
        let row = |old| Row::new(Measure::Broken, None, Change::of_shares_at_any_look(old, total(1)), self.margin);
        // An outage of the old side excuses none of the new one's failures. It may be of both, so it proves none either.
        let (old, outage) = (total(0), all.iter().map(|(_, [old, _])| old.unanswered).sum());
        let (whole, answering) = (row(old), row((old.0.saturating_sub(outage), old.1.saturating_sub(outage))));
        let verdict = if whole.verdict == answering.verdict { whole.verdict } else { GateVerdict::Undecided };
        self.figures.push(Row { verdict, ..answering });
        for (pair, [old, new]) in all {
            let workload = Some(&*pair.workload);
            // One workload has too few requests to pass by itself. It can fail, and holds up a pass while it looks worse.
            let missed = |side: &Summary| (side.missed_slo, side.broken.1);
            let shares = [
                (Measure::Broken, [old.broken, new.broken]),
                (Measure::MissedSlo, [missed(old), missed(new)]),
                (Measure::Cut, [old.cut, new.cut]),
            ];
            for (figure, [old, new]) in shares.into_iter().skip(usize::from(all.len() == 1)) {
                let own = Row::new(figure, workload, Change::of_shares_at_any_look(old, new), self.margin);
                self.figures.extend(own.change.is_some_and(|of| of.change > self.margin).then_some(own));
            }
            let verdict = match (old.enforced, new.enforced) {
                (Some(true), _) if new.unenforced_rounds >= UNENFORCED_ROUNDS => GateVerdict::Fail,
                (Some(true), _) if !new.unenforced_keywords.is_subset(&old.unenforced_keywords) => GateVerdict::Fail,
                (Some(true), Some(false) | None) => GateVerdict::Undecided,
                _ => continue,
            };
            self.figures.push(Row { verdict, ..Row::new(Measure::Enforcement, workload, None, 0.0) });
        }
    }
}

pub(super) type Both<'a> = (&'a Pair, [&'a Summary; 2]);

/// The name of a row that pools the workloads of this one's API.
pub(super) fn all_of_api(workload: &WorkloadName) -> Option<String> {
    workload.api().map(|api| format!("*/{api}"))
}

/// A choice is too short to have one.
fn has_overhead((_, [old, _]): &&Both<'_>) -> bool {
    old.kind.is_constrained() && old.kind != Kind::Choice
}

fn is_dropped(side: &Summary) -> bool {
    side.enforced == Some(false) && side.overhead.rounds == 0.0
}

fn as_shares(change: Change) -> Change {
    Change { old: share(change.old), new: share(change.new), ..change }
}

/// Over the workloads `of`, with the noise and the effect of load that `all` show.
fn change(signal: SignalGroup, of: &[[Moments; 2]], all: &[[Moments; 2]]) -> Option<Change> {
    let [old, new] = Moments::blend(of);
    if old.rounds.min(new.rounds) < FEWEST_ROUNDS {
        return None;
    }
    Fit::new(signal, &old, &Scatter::from_iter(all.iter().flatten())).change_to(&new)
}

/// The overhead that a ratio of step times stands for.
fn share(ratio: f64) -> f64 {
    1.0 - ratio.recip()
}

fn over_ceiling(overhead: &Moments, ceiling: f64) -> Option<Change> {
    let level = (overhead.rounds >= FEWEST_ROUNDS)
        .then(|| Fit::new(SignalGroup::Overhead, overhead, &Scatter::from_iter([overhead])).level())?;
    let error = level.standard_error / level.mean;
    let change = Change::at_any_look((1.0 - ceiling).recip(), level.mean, error, level.degrees_of_freedom)?;
    Some(Change { old: ceiling, new: share(level.mean), ..change })
}
