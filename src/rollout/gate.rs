//! Whether a new revision may replace an old one. The verdict is valid however often it is asked for.

use serde::Serialize;

use crate::judge::TUNING;
use crate::model::{Batch, FieldCosts, WorkloadName, spelled_enum};
use crate::signal::Signal;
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
    #[serde(rename = "bad_share")]
    Bad,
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
        matches!(self, Self::Broken | Self::Bad | Self::MissedSlo | Self::Cut)
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Step => Signal::Step.traits().label,
            Self::Overhead => Signal::Overhead.traits().label,
            Self::BatchOverhead => Signal::BatchOverhead.traits().label,
            Self::BatchAnswers => "burst answers",
            Self::Ceiling => "overhead ceiling",
            Self::Rtf => Signal::Rtf.traits().label,
            Self::Broken => "broken answers",
            Self::Bad => "bad answers",
            Self::MissedSlo => "missed SLO",
            Self::Cut => "cut answers",
            Self::Enforcement => "enforcement",
            Self::Signal(signal) => signal.traits().label,
        }
    }

    fn differs_by_machine(self) -> bool {
        matches!(self, Self::Step | Self::Rtf) || matches!(self, Self::Signal(signal) if signal.differs_by_machine())
    }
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
    /// The one that is no longer enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyword: Option<String>,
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
        Self { figure, workload: workload.map(Into::into), keyword: None, change, verdict }
    }

    pub fn label(&self) -> String {
        let what = self.figure.label();
        match (&self.keyword, &self.workload) {
            // Only a user's own schema has places.
            (Some(keyword), Some(workload)) if keyword.contains('#') => format!("{what} of {keyword} in {workload}"),
            (Some(name), _) | (None, Some(name)) => format!("{what} of {name}"),
            (None, None) => what.into(),
        }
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
        let most = (self.margin.ln_1p() + TUNING.max_machine_shift()).exp_m1();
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
}

/// The name of a row that pools the workloads of this one's API.
pub(super) fn all_of_api(workload: &WorkloadName) -> Option<String> {
    workload.api().map(|api| format!("*/{api}"))
}
