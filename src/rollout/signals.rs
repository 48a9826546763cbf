//! Judges every other signal that the daemon watches, where the rounds have measured it.

use std::collections::BTreeMap;

use super::gate::{Gate, GateVerdict, Measure, Row, all_of_api};
use super::pair::{Both, fits};
use crate::judge::{Contrast, Fit};
use crate::model::Quorum;
use crate::signal::{Gating, Signal};

impl Gate {
    pub(super) fn judge_signals(&mut self, all: &[Both<'_>]) {
        for signal in Signal::ALL {
            let Gating::IfSuspected { needs } = signal.traits().gating else { continue };
            let applies = Vec::from_iter(all.iter().filter(|(_, [old, _])| signal.applies_to(old.kind)));
            let mut measured = Vec::from_iter(applies.iter().filter_map(|&both| Some((both, fits(signal, both)?))));
            measured.retain(|(_, [old, _])| signal.matters_at(old.level()));
            match signal {
                // Without the load, only an old side with no stalls shows that the new one's are pauses.
                Signal::Decode => measured.retain(|((_, [old, _]), [fit, _])| !fit.is_blind(signal) || old.is_quiet()),
                // A shorter answer or fuller chunks give neither, and are no fault.
                Signal::Growth | Signal::Speculation => {}
                _ => self.wait_for_new_side(signal, &applies),
            }
            if measured.is_empty() && !applies.is_empty() {
                self.untested.push(format!("{}: {needs}", signal.traits().label));
            }
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for &(both @ (pair, [old, _]), sides) in &measured {
                let name = match signal.cause().row().quorum {
                    Quorum::AnyWorkload => Some(pair.workload.to_string()),
                    Quorum::MostWorkloads => all_of_api(&pair.workload),
                };
                let usual = |of| Some(old.fits.get(&of)?.level());
                let explained = explained_shift(signal, both, sides);
                groups.entry(name).or_default().push((sides, signal.min_shift(self.margin, usual) + explained));
            }
            let noise = Vec::from_iter(measured.iter().map(|(_, sides)| *sides));
            let unsure = groups.into_iter().filter_map(|(name, group)| self.judge_signal(signal, name, &group, &noise));
            let most = unsure.reduce(f64::max).map(|share| match share.is_finite() {
                true => format!("a loss of up to {:.0}% is not ruled out", 100.0 * share),
                false => "there are too few rounds".into(),
            });
            self.untested.extend(most.map(|words| format!("{}: {words}", signal.traits().label)));
        }
    }

    /// What only the new side does not give, such as a long prompt's TTFT, it may refuse or time out on.
    fn wait_for_new_side(&mut self, signal: Signal, all: &[&Both<'_>]) {
        let lacking = all.iter().filter(|(_, [old, new])| old.rounds_of(signal) > 0.0 && new.rounds_of(signal) == 0.0);
        self.figures
            .extend(lacking.map(|(pair, _)| Row::new(Measure::Signal(signal), Some(&pair.workload), None, 0.0)));
    }

    /// Adds a row, unless a loss is neither suspected nor ruled out. It then returns the most that the loss can be.
    /// Each of the `group` comes with the least shift that matters for it.
    fn judge_signal(
        &mut self,
        signal: Signal,
        name: Option<String>,
        group: &[([&Fit; 2], f64)],
        noise: &[[&Fit; 2]],
    ) -> Option<f64> {
        let (sides, limits): (Vec<_>, Vec<_>) = group.iter().copied().unzip();
        let (found, limit) = (Contrast::new(signal, &sides, noise)?, crate::stats::mean(limits)?);
        let change = found.change(signal)?;
        let mut row = Row::new(Measure::Signal(signal), name.as_deref(), Some(change), limit.exp_m1());
        if row.verdict == GateVerdict::Fail && found.rounds < signal.traits().min_rounds {
            row.verdict = GateVerdict::Undecided;
        } else if row.verdict == GateVerdict::Undecided && found.suspected() <= limit {
            return Some(change.interval.map_or(f64::INFINITY, |interval| interval.high));
        }
        self.figures.push(row);
        None
    }
}

/// Slower tokens explain a longer silence. Tokens that are no slower show that the server only streams fewer at a time.
fn explained_shift(signal: Signal, both: &Both<'_>, [old, new]: [&Fit; 2]) -> f64 {
    let shift = |signal| fits(signal, both).map_or(0.0, |[old, new]| new.level() - old.level());
    let slowing = shift(Signal::Step) + shift(Signal::StepOverhead);
    match signal {
        Signal::Silence => slowing.max(0.0),
        Signal::Speculation if slowing < signal.traits().min_change / 2.0 => (new.level() - old.level()).max(0.0),
        _ => 0.0,
    }
}
