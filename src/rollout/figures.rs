//! Judges the figures that a pass vouches for: speeds, overheads, bursts and answers.

use std::collections::{BTreeMap, BTreeSet};

use super::gate::{Batches, Gate, GateVerdict, Measure, Row, all_of_api};
use super::pair::{Both, Pair, fits};
use super::summary::{MIN_ROUNDS, Share, Summary, sum};
use crate::judge::{Contrast, Fit};
use crate::model::{Kind, NoBatch, NoOverhead, one_line};
use crate::signal::Signal;
use crate::stats::{Change, mean};
use crate::workload::is_supplement;

/// A constraint is lost once so many rounds in a row have found it not enforced.
const UNENFORCED_ROUNDS: u32 = 2;
/// By their stalls, one server is clearly busier than another if it has this many times the load.
const BUSIER: f64 = 1.5;

impl Gate {
    pub fn judge(names: [String; 2], pairs: &[Pair], margin: f64) -> Self {
        let mut gate = Self::because(GateVerdict::Undecided, String::new(), names.map(Some), margin);
        let rounds = |side: usize| pairs.iter().filter_map(|pair| Some(pair.sides[side].as_ref()?.rounds)).sum();
        (gate.old_rounds, gate.new_rounds) = (rounds(0), rounds(1));
        let (mut both, mut waiting) = (Vec::new(), Vec::new());
        for pair in pairs {
            match &pair.sides {
                [Some(old), Some(new)] => both.push((pair, [old, new])),
                _ => waiting.push(&*pair.workload),
            }
        }
        gate.judge_speeds(&both);
        gate.judge_overheads(&both);
        gate.judge_bursts(&both);
        gate.judge_answers(&both);
        gate.judge_keywords(&both);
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
        gate.warnings.extend(
            (!waiting.is_empty()).then(|| format!("there is no round on both sides of {}", waiting.join(", "))),
        );
        gate
    }

    fn add(&mut self, figure: Measure, workload: Option<&str>, change: Option<Change>) {
        self.figures.push(Row::new(figure, workload, change, self.margin));
    }

    /// Free text decodes alike whatever the prompt, so the workloads of an API are judged together.
    fn judge_speeds(&mut self, all: &[Both<'_>]) {
        let is_unlike = |both: &Both<'_>, signal| {
            both.1.iter().all(|side| side.rounds_of(signal) > 0.0) && fits(signal, both).is_none()
        };
        if all.iter().any(|both| is_unlike(both, Signal::Step) || is_unlike(both, Signal::Rtf)) {
            self.warnings.push("only one side gives its load, so their speeds cannot be compared".into());
        }
        let (spoken, written): (Vec<&Both<'_>>, Vec<_>) = all.iter().partition(|(_, [old, _])| old.kind == Kind::Tts);
        let mut by_api = BTreeMap::<_, Vec<_>>::new();
        for both in written {
            by_api.entry(all_of_api(&both.0.workload)).or_default().extend(fits(Signal::Step, both));
        }
        let noise = Vec::from_iter(by_api.values().flatten().copied());
        for (api, steps) in &by_api {
            let in_seconds = |speeds: Change| Change { old: speeds.old.recip(), new: speeds.new.recip(), ..speeds };
            self.add(Measure::Step, api.as_deref(), change(Signal::Step, steps, &noise).map(in_seconds));
            self.doubt_unknown_load(Signal::Step, steps);
        }
        for both in spoken {
            let own = Vec::from_iter(fits(Signal::Rtf, both));
            self.add(Measure::Rtf, Some(&both.0.workload), change(Signal::Rtf, &own, &own));
            self.doubt_unknown_load(Signal::Rtf, &own);
        }
    }

    /// For the last row. Stalls show that a server has other requests, but not how much these slow it.
    fn doubt_unknown_load(&mut self, signal: Signal, pairs: &[[&Fit; 2]]) {
        if !pairs.iter().any(|[old, _]| old.is_blind(signal)) {
            return;
        }
        let stalls = |side: usize| mean(pairs.iter().filter_map(|pair| *pair[side].mean_loads().last()?));
        let [old, new] = [0, 1].map(|side| stalls(side).unwrap_or_default());
        let is_old_busier = old + 1.0 > BUSIER * (new + 1.0);
        let words = String::from(match is_old_busier {
            true => {
                "the servers do not give their load, and the old one is busier, which can hide a slower new one; send both the same traffic"
            }
            false => "the servers do not give their load, so their speeds are compared as if it were equal",
        });
        if !self.warnings.contains(&words) {
            self.warnings.push(words);
        }
        if let Some(row) = self.figures.last_mut().filter(|_| is_old_busier) {
            row.verdict = row.verdict.min(GateVerdict::Undecided);
        }
    }

    fn judge_overheads(&mut self, all: &[Both<'_>]) {
        const SIGNAL: Signal = Signal::StepOverhead;
        let known = Vec::from_iter(all.iter().filter_map(|both| fits(SIGNAL, both)));
        if known.len() > 1 {
            self.add(Measure::Overhead, None, change(SIGNAL, &known, &known));
        }
        for both @ (pair, [old, new]) in all.iter().filter(has_overhead) {
            let workload = &pair.workload;
            if is_dropped(old) {
                self.warnings
                    .push(format!("the old side does not enforce {workload}, so its overhead is not compared"));
            } else if is_untimed(both, old.rounds_of(SIGNAL) > 0.0) {
                let why = old.no_overhead.map_or("its answers have too few chunks", NoOverhead::advice);
                self.untested.push(format!("overhead of {workload}: on the old side, {why}"));
            } else {
                let change = change(SIGNAL, fits(SIGNAL, both).as_slice(), &known);
                self.add(Measure::Overhead, Some(workload), change);
                let causes =
                    [("old", old), ("new", new)].into_iter().filter(|(_, of)| of.rounds_of(SIGNAL) < MIN_ROUNDS);
                let causes = causes.filter_map(|(side, of)| Some((side, of.no_overhead?.advice())));
                self.warnings.extend(
                    causes.map(|(side, why)| format!("{workload} gives no overhead on the {side} side: {why}")),
                );
            }
            if let Some(ceiling) = pair.overhead_ceiling {
                self.figures.push(Row::new(Measure::Ceiling, Some(workload), over_ceiling(new, ceiling), 0.0));
            }
        }
    }

    /// Lone requests do not show what masks cost on an engine that overlaps, so nothing passes there without bursts.
    fn judge_bursts(&mut self, all: &[Both<'_>]) {
        let mut missing = BTreeSet::new();
        for both @ (pair, sides) in all.iter().filter(has_overhead).filter(|(_, [old, _])| !is_dropped(old)) {
            if is_untimed(both, sides[0].bursts.last.is_some())
                && sides[0].bursts.missing.is_some_and(|why| !why.is_exempt())
            {
                self.untested.push(format!("burst overhead of {}: it gave no figures on the old side", pair.workload));
                continue;
            }
            let ([old, new], workload) = (sides.map(|side| side.bursts), Some(&*pair.workload));
            let reasons =
                [("old", old), ("new", new)].map(|(side, of)| Some((side, of.missing.filter(|_| of.last.is_none())?)));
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
            let (signal, own) = (Signal::BatchOverhead, Vec::from_iter(fits(Signal::BatchOverhead, both)));
            // A burst holds thousands of steps and gives its own error, so one can pass.
            let change = Contrast::new(signal, &own, &own).and_then(|found| found.change(signal));
            let mut row = Row::new(Measure::BatchOverhead, workload, change, self.margin);
            // Masks that the old side hid in a burst too small to show these may be no quicker.
            let is_unmatched = old.last.zip(new.last).is_some_and(|(old, new)| {
                old.mask.is_none() && old.size < new.size && new.headroom >= Some(old.constrained_requests())
            });
            if row.verdict == GateVerdict::Fail
                && (sides[1].rounds_of(signal) < signal.traits().min_rounds || is_unmatched)
            {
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

    fn judge_answers(&mut self, all: &[Both<'_>]) {
        let total = |side: usize| all.iter().map(|(_, sides)| sides[side].broken).fold((0, 0), sum);
        let row = |old| Row::new(Measure::Broken, None, Change::of_shares_at_any_look(old, total(1)), self.margin);
        // An outage of the old side excuses none of the new one's failures. It may be of both, so it proves none either.
        let (old, outage) = (total(0), all.iter().map(|(_, [old, _])| old.unanswered).sum());
        let (whole, answering) = (row(old), row((old.0.saturating_sub(outage), old.1.saturating_sub(outage))));
        let verdict = if whole.verdict == answering.verdict { whole.verdict } else { GateVerdict::Undecided };
        self.figures.push(Row { verdict, ..answering });
        if all.len() > 1 {
            self.judge_shares(Measure::Broken, all, |side| side.broken);
        }
        self.judge_shares(Measure::Bad, all, |side| side.bad);
        self.judge_shares(Measure::Cut, all, |side| side.cut);
        self.judge_shares(Measure::MissedSlo, all, |side| side.missed_slo);
        for (pair, [old, new]) in all {
            let workload = Some(&*pair.workload);
            let verdict = match (old.enforced, new.enforced) {
                (Some(true), _) if new.unenforced_rounds >= UNENFORCED_ROUNDS => GateVerdict::Fail,
                (Some(true), Some(false) | None) => GateVerdict::Undecided,
                _ => continue,
            };
            self.figures.push(Row { verdict, ..Row::new(Measure::Enforcement, workload, None, 0.0) });
        }
    }

    /// A row for each keyword that held on the old side and is broken on the new.
    fn judge_keywords(&mut self, all: &[Both<'_>]) {
        for (pair, [old, new]) in all {
            let held =
                || old.keywords.iter().filter(|(_, held)| **held).map(|(name, _)| (name, new.keywords.get(name)));
            let lost = held().filter(|(_, now)| *now == Some(&false)).map(|(name, _)| Row {
                verdict: GateVerdict::Fail,
                keyword: Some(one_line(name)),
                ..Row::new(Measure::Enforcement, Some(&pair.workload), None, 0.0)
            });
            self.figures.extend(lost);
            let unknown = Vec::from_iter(held().filter(|(_, now)| now.is_none()).map(|(name, _)| one_line(name)));
            if !unknown.is_empty() {
                let names = unknown.join(", ");
                self.warnings.push(format!(
                    "these keywords held on the old side, and the new one refuses them or has no verdict: {names}"
                ));
            }
        }
        if all.iter().all(|(_, [old, _])| old.keywords.is_empty())
            && all.iter().any(|(_, [old, _])| old.kind == Kind::Json)
        {
            self.untested.push(
                "a schema's keywords: they need a model that copies a value, and your own schema or the default probe"
                    .into(),
            );
        }
    }

    /// One workload has too few requests to pass by itself. It can fail, and holds up a pass while it looks worse.
    fn judge_shares(&mut self, figure: Measure, all: &[Both<'_>], share: fn(&Summary) -> Share) {
        let mut most = 0.0_f64;
        for (pair, [old, new]) in all {
            let (change, (part, whole)) = (Change::of_shares_at_any_look(share(old), share(new)), share(new));
            most = most.max(change.and_then(|change| change.interval).map_or(0.0, |interval| interval.high));
            // An old side that has not counted them excuses none.
            if change.map_or(part as f64 / whole as f64, |change| change.change) > self.margin {
                self.add(figure, Some(&pair.workload), change);
            }
        }
        if most > self.margin {
            let (label, points) = (figure.label(), 100.0 * most);
            self.untested.push(format!("{label}: a rise of up to {points:.0} points in one workload is not ruled out"));
        }
    }
}

/// A choice is too short to have one.
fn has_overhead((_, [old, _]): &&Both<'_>) -> bool {
    old.kind.is_constrained() && old.kind != Kind::Choice
}

/// Whether it is a workload that the user did not choose, and the old side has had its rounds and given no such figure.
fn is_untimed((pair, [old, _]): &Both<'_>, has_figure: bool) -> bool {
    is_supplement(&pair.workload) && !has_figure && old.rounds as f64 >= MIN_ROUNDS
}

fn is_dropped(side: &Summary) -> bool {
    side.enforced == Some(false) && side.rounds_of(Signal::StepOverhead) == 0.0
}

/// Over the workloads `of`, with the noise that `all` show.
fn change(signal: Signal, of: &[[&Fit; 2]], all: &[[&Fit; 2]]) -> Option<Change> {
    Contrast::new(signal, of, all).filter(|found| found.rounds >= MIN_ROUNDS)?.change(signal)
}

fn over_ceiling(new: &Summary, ceiling: f64) -> Option<Change> {
    let signal = Signal::StepOverhead;
    let fit = new.fits.get(&signal).filter(|fit| fit.rounds() >= MIN_ROUNDS)?;
    Some(Change { old: ceiling, ..Contrast::from_level(signal, signal.shift(ceiling), fit).change(signal)? })
}
