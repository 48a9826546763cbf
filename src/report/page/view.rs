//! What a page says, before it is laid out. The status page and the report each fill it in their own way.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Narrowing, words};
use crate::model::{Cause, Conclusion, Evidence, Repeat, ReplicaName, Series, SignalGroup, TargetName};
use crate::report::trend::Plotted;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    #[default]
    Idle,
    Good,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Idle => "idle",
            Self::Good => "good",
        }
    }
}

/// The gravest first. A replica is in the gravest state of its series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Regressed,
    Down,
    Failing,
    /// A regression would go unseen.
    Blind,
    /// The next four are for a report. A regression was accepted as normal.
    Accepted,
    /// A regression ended in another way, as when its series was removed.
    Ended,
    Recovered,
    WasDown,
    /// Requests failed, though not in the last round.
    Flaky,
    /// It has a finding that is not worth waking anyone for.
    Notice,
    Paused,
    Waiting,
    Learning,
    Normal,
    /// In a report: no regression is on record. That is not yet good news, as the rounds may never have been judged.
    Quiet,
    Unsupported,
}

impl State {
    /// Of a regression, by whether it has ended and how.
    pub fn after(end: Option<Option<Conclusion>>) -> Self {
        match end {
            None => Self::Regressed,
            Some(Some(Conclusion::Recovered)) => Self::Recovered,
            Some(Some(Conclusion::Accepted)) => Self::Accepted,
            Some(_) => Self::Ended,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Regressed => "regressed",
            Self::Down => "down",
            Self::Failing => "failing",
            Self::Blind => "not measured",
            Self::Notice => "worth a look",
            Self::Accepted => "regression accepted",
            Self::Ended => "regression closed",
            Self::Recovered => "recovered",
            Self::WasDown => "had outages",
            Self::Flaky => "had failures",
            Self::Paused => "paused",
            Self::Waiting => "no round yet",
            Self::Learning => "learning",
            Self::Normal => "normal",
            Self::Quiet => "without findings",
            Self::Unsupported => "unsupported",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Regressed | Self::Down | Self::Failing => Tone::Bad,
            Self::Blind | Self::Notice | Self::WasDown | Self::Flaky => Tone::Warn,
            Self::Accepted | Self::Ended | Self::Recovered => Tone::Warn,
            Self::Paused | Self::Waiting | Self::Learning | Self::Quiet | Self::Unsupported => Tone::Idle,
            Self::Normal => Tone::Good,
        }
    }
}

#[derive(Default)]
pub struct View<'a> {
    pub tone: Tone,
    pub headline: String,
    /// What the reader must know beside the headline.
    pub remark: Option<&'static str>,
    /// How many replicas are in each state, those that a filter hides included.
    pub tally: BTreeMap<State, usize>,
    pub narrowing: Narrowing,
    /// In a report; the longest first.
    pub outages: Vec<OutageView<'a>>,
    /// The gravest first.
    pub findings: Vec<FindingView<'a>>,
    /// About decodewatch itself.
    pub notes: Vec<Note>,
    /// The gravest first.
    pub replicas: Vec<ReplicaView<'a>>,
    /// `None` in a report, which has no present and nothing to link to.
    pub now: Option<DateTime<Utc>>,
}

#[derive(Clone, PartialEq)]
pub struct Note {
    pub tone: Tone,
    pub text: String,
}

impl Note {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }
}

pub struct FindingView<'a> {
    pub target: &'a TargetName,
    pub replica: &'a ReplicaName,
    pub tone: Tone,
    pub cause: Cause,
    pub is_of_speech: bool,
    pub change: Option<f64>,
    /// When `change` was measured, unless that is now.
    pub size_note: Option<&'static str>,
    /// Since when, and in which workloads.
    pub extent: Option<String>,
    /// In a report: its start, alarm, worst and end, each with its name.
    pub steps: Vec<(&'static str, String)>,
    pub summary: Option<&'a str>,
    pub advice: Option<Cow<'a, str>>,
}

pub struct OutageView<'a> {
    pub target: &'a TargetName,
    pub replica: &'a ReplicaName,
    pub since: DateTime<Utc>,
    /// `None` if it has not ended.
    pub length: Option<TimeDelta>,
    pub end: String,
    pub cause: Option<&'a str>,
}

pub struct ReplicaView<'a> {
    pub target: &'a TargetName,
    pub replica: &'a ReplicaName,
    pub state: State,
    /// A second state that holds too, as when a regressed replica is down.
    pub also: Option<State>,
    /// Its gravest finding, in a few words.
    pub gist: Option<String>,
    /// What the server is.
    pub facts: Vec<String>,
    pub notes: Vec<Note>,
    /// The gravest first.
    pub series: Vec<SeriesView<'a>>,
}

pub struct SeriesView<'a> {
    pub series: &'a Series,
    pub state: State,
    /// The latest in the status page, the highest in a report.
    pub overhead: Option<f64>,
    pub facts: Vec<String>,
    pub notes: Vec<Note>,
    pub baselines: Vec<(Plotted, f64)>,
    pub onsets: Vec<Onset>,
    pub evidence: Option<&'a Evidence>,
    pub repeat: Option<&'a Repeat>,
}

#[derive(Clone, Copy)]
pub struct Onset {
    pub signal: SignalGroup,
    pub since: DateTime<Utc>,
    pub ended: Option<DateTime<Utc>>,
    pub state: State,
}

impl ReplicaView<'_> {
    pub fn is(&self, state: State) -> bool {
        self.state == state || self.also == Some(state)
    }
}

pub fn tally(replicas: &[ReplicaView<'_>]) -> BTreeMap<State, usize> {
    let mut tally = BTreeMap::new();
    replicas
        .iter()
        .flat_map(|one| [Some(one.state), one.also])
        .flatten()
        .for_each(|state| *tally.entry(state).or_default() += 1);
    tally
}

impl View<'_> {
    /// A page about one target has room for more of it.
    pub fn is_of_one_target(&self) -> bool {
        self.replicas.windows(2).all(|pair| pair[0].target == pair[1].target)
    }
}

impl FindingView<'_> {
    fn subject(&self) -> (u8, &'static str) {
        let is_of_service = matches!(self.cause, Cause::RequestsFailing | Cause::Overloaded);
        subject(if self.is_of_speech && !is_of_service { Cause::SpeechSlower } else { self.cause })
    }

    /// Sorts the gravest first: structured output, then the greatest change.
    pub fn order(&self, other: &Self) -> Ordering {
        let rank = |finding: &Self| (finding.tone, finding.subject().0);
        let change = |finding: &Self| finding.change.unwrap_or(f64::INFINITY);
        rank(self).cmp(&rank(other)).then(change(other).total_cmp(&change(self)))
    }
}

/// What the first of the findings says has regressed, and all the targets of which that is so.
pub fn regressed(findings: &[FindingView<'_>]) -> Option<(&'static str, String)> {
    let first = findings.first()?;
    let alike = findings.iter().filter(|other| other.tone == first.tone && other.subject() == first.subject());
    Some((first.subject().1, words::targets(alike.map(|finding| &**finding.target))))
}

/// Its rank and its name.
fn subject(cause: Cause) -> (u8, &'static str) {
    match cause {
        Cause::ConstraintsSlower
        | Cause::CompileSlower
        | Cause::NotEnforced
        | Cause::ModelSlower
        | Cause::OutputHeldBack
        | Cause::MoreBadAnswers => (0, "Structured output"),
        Cause::RequestsFailing | Cause::Overloaded => (0, "Service"),
        Cause::DecodingSlower | Cause::SpeculationWorse => (1, "All decoding"),
        Cause::FirstTokenLater | Cause::PrefillSlower | Cause::PrefixCacheLost => (2, "Time to first output"),
        Cause::SpeechSlower | Cause::AudioLengthChanged => (3, "Speech"),
        Cause::CpuSaturated | Cause::GpuInefficient | Cause::SlowReplica | Cause::Busy | Cause::ProberStarved => {
            (4, "Speed")
        }
    }
}
