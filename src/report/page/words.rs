//! Times, counts and causes in a few words.

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::{Cause, Failure, Outcome, SignalGroup};
use crate::report::counted;

/// Of a text that a server chose, a page shows at most this many characters.
const LONGEST: usize = 500;

pub fn clip(text: &str) -> String {
    text.char_indices().nth(LONGEST).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Names up to two targets, and counts more.
pub fn targets<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names.dedup();
    if names.len() <= 2 { names.join(" and ") } else { counted(names.len(), "target") }
}

pub fn date(time: DateTime<Utc>) -> String {
    time.format("%-d %b %Y %H:%M:%S UTC").to_string()
}

/// Without the day if it is that of `now`.
pub fn clock(time: DateTime<Utc>, now: Option<DateTime<Utc>>) -> String {
    let today = now.is_some_and(|now| now.date_naive() == time.date_naive());
    time.format(if today { "%H:%M:%S" } else { "%-d %b %H:%M:%S" }).to_string()
}

pub fn span(length: TimeDelta) -> String {
    match length.num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 if seconds % 3600 < 60 => format!("{} h", seconds / 3600),
        seconds @ ..172_800 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{:.1} days", seconds as f64 / 86_400.0),
    }
}

pub fn moment(time: DateTime<Utc>, now: DateTime<Utc>) -> String {
    format!("{} UTC, {} ago", clock(time, Some(now)), span(now - time))
}

pub fn title(cause: Cause, is_of_speech: bool) -> &'static str {
    match cause {
        Cause::MoreBadAnswers if is_of_speech => "More speech is wrong",
        Cause::FirstTokenLater if is_of_speech => "Speech starts later",
        Cause::ConstraintsSlower => "Constrained decoding is slower",
        Cause::DecodingSlower => "All decoding is slower",
        Cause::Busy => "The server is busy",
        Cause::CompileSlower => "Constraints compile more slowly",
        Cause::CpuSaturated => "The server's CPU is saturated",
        Cause::GpuInefficient => "Constraints waste the GPU",
        Cause::NotEnforced => "Constraints are not enforced",
        Cause::ProberStarved => "The prober is short of CPU",
        Cause::FirstTokenLater => "The first output comes later",
        Cause::SpeechSlower => "Speech is slower",
        Cause::MoreBadAnswers => "More answers are bad",
        Cause::PrefillSlower => "Prefill is slower",
        Cause::PrefixCacheLost => "The prefix cache has stopped helping",
        Cause::AudioLengthChanged => "The audio's length has changed",
        Cause::SlowReplica => "One replica is slower than its peers",
        Cause::RequestsFailing => "Requests are failing",
        Cause::Overloaded => "The server is overloaded",
        Cause::SpeculationWorse => "Fewer draft tokens are accepted",
        Cause::OutputHeldBack => "Output is held back",
        Cause::ModelSlower => "Constraints cost more with the new model",
    }
}

/// Such as `15%` and `slower`.
pub fn size(cause: Cause, change: Option<f64>) -> Option<(String, &'static str)> {
    let word = match cause {
        Cause::FirstTokenLater | Cause::PrefixCacheLost => "later",
        Cause::SpeechSlower | Cause::CompileSlower | Cause::PrefillSlower => "longer",
        Cause::AudioLengthChanged => "off its usual length",
        Cause::MoreBadAnswers => "more of the answers",
        Cause::SpeculationWorse => "fewer tokens a step",
        _ => "slower",
    };
    // A regression that is on its way out can stand with no loss left to show.
    change.filter(|&change| change >= 0.005).map(|change| (format!("{:.0}%", 100.0 * change), word))
}

pub fn gist(cause: Cause, is_of_speech: bool, change: Option<f64>) -> String {
    let size = size(cause, change).map(|(share, _)| format!(" ({share})")).unwrap_or_default();
    format!("{}{size}", title(cause, is_of_speech))
}

pub fn signal(signal: SignalGroup) -> &'static str {
    match signal {
        SignalGroup::Overhead => "overhead",
        SignalGroup::BatchOverhead => "overhead in a burst",
        SignalGroup::Decode => "decode speed",
        SignalGroup::Ttft => "time to first output",
        SignalGroup::Rtf => "real-time factor",
        SignalGroup::BadAnswers => "bad answers",
        SignalGroup::Prefill => "prefill time",
        SignalGroup::PrefixCache => "prefix cache",
        SignalGroup::FirstAudible => "time to first sound",
        SignalGroup::AudioLength => "audio length",
        SignalGroup::TokensPerStep => "number of tokens a step",
        SignalGroup::WordErrors => "share of wrong words",
    }
}

pub fn failure(Failure { arm, outcome, message, request_id }: &Failure) -> String {
    let what = if *outcome == Outcome::Ok { "violated" } else { outcome.as_str() };
    let id = request_id.as_deref().map(|id| format!(", request {}", clip(id))).unwrap_or_default();
    format!("{what} ({arm} arm{id}): {}", clip(message))
}
