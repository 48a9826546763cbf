//! What the detector is told, and what it says.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    Cause, Figure, NoPage, Paging, ReplicaName, ServerChange, TargetName, UserImpact, WorkloadName, spelled_enum,
};

spelled_enum! {
    /// What users know as a signal. The detector judges one or more figures for each.
    pub enum SignalGroup {
        /// Constrained decoding against its control.
        Overhead = "overhead",
        /// The same in a burst, where masks that a lone request does not feel add up.
        BatchOverhead = "batch_overhead",
        /// The control's own speed.
        Decode = "decode",
        /// The time to the first token or audio.
        Ttft = "ttft",
        Rtf = "rtf",
        /// The share of answers that are bad.
        BadAnswers = "bad_answers",
        /// The TTFT of a long prompt that the server has not seen.
        Prefill = "prefill",
        /// A long prompt's warm TTFT over its cold one.
        PrefixCache = "prefix_cache",
        /// The time until a player first makes a sound.
        FirstAudible = "first_audible",
        /// Seconds of audio for a character, in either direction.
        AudioLength = "audio_length",
        /// The tokens that one step makes, where the server speculates.
        TokensPerStep = "tokens_per_step",
        /// The share of a text's words that its speech gets wrong.
        WordErrors = "word_errors",
    }
}

impl SignalGroup {
    /// What its regression is evidence of.
    pub fn cause(self) -> Cause {
        match self {
            Self::Overhead | Self::BatchOverhead => Cause::ConstraintsSlower,
            Self::Decode => Cause::DecodingSlower,
            Self::Ttft | Self::FirstAudible => Cause::FirstTokenLater,
            Self::Rtf => Cause::SpeechSlower,
            Self::BadAnswers | Self::WordErrors => Cause::MoreBadAnswers,
            Self::Prefill => Cause::PrefillSlower,
            Self::PrefixCache => Cause::PrefixCacheLost,
            Self::AudioLength => Cause::AudioLengthChanged,
            Self::TokensPerStep => Cause::SpeculationWorse,
        }
    }

    /// The figure whose unit its baseline and level are in.
    pub fn figure(self) -> &'static Figure {
        match self {
            Self::Overhead => Figure::OVERHEAD,
            Self::BatchOverhead => Figure::BATCH_OVERHEAD,
            Self::Decode => Figure::SPEED,
            Self::Ttft => Figure::TTFT,
            Self::Rtf => Figure::RTF,
            Self::BadAnswers => Figure::BAD_ANSWERS,
            Self::Prefill => Figure::COLD_TTFT,
            Self::PrefixCache => Figure::WARM_RATIO,
            Self::FirstAudible => Figure::FIRST_AUDIBLE,
            Self::AudioLength => Figure::AUDIO_LENGTH,
            Self::TokensPerStep => Figure::TOKENS_PER_STEP,
            Self::WordErrors => Figure::WORD_ERRORS,
        }
    }
}

spelled_enum! {
    /// How little evidence an alarm needs.
    pub enum Sensitivity {
        Low = "low",
        Normal = "normal",
        High = "high",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DetectorOptions {
    /// The smallest change that matters, as a share. A smaller one raises no alarm.
    pub min_change: f64,
    pub sensitivity: Sensitivity,
}

impl Default for DetectorOptions {
    fn default() -> Self {
        Self { min_change: 0.025, sensitivity: Sensitivity::Normal }
    }
}

impl DetectorOptions {
    /// Checks a value for `min_change`. The error follows the option's name.
    pub fn check_min_change(share: f64) -> Result<f64, String> {
        if (0.005..=0.9).contains(&share) {
            Ok(share)
        } else {
            Err(format!("must be a share from 0.005 to 0.9 (0.05 is 5%), not {share}"))
        }
    }
}

/// One cause of trouble on one replica, for as long as it lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub target: TargetName,
    pub replica: ReplicaName,
    pub cause: Cause,
    /// Only speech shows it.
    #[serde(default)]
    pub is_of_speech: bool,
    /// Those that show it.
    pub workloads: Vec<WorkloadName>,
    pub since: DateTime<Utc>,
    /// As in [`SignalStatus::change`].
    pub change: Option<f64>,
    /// Whether it is worth waking someone.
    pub pages: bool,
    /// One sentence, with the evidence.
    pub summary: String,
    pub advice: String,
    /// A change of the server's version near the onset.
    pub version_change: Option<VersionChange>,
    /// Its other changes near the onset.
    #[serde(default)]
    pub server_changes: Vec<ServerChange>,
    #[serde(default)]
    pub users: Option<UserImpact>,
    /// Of a request of the round that raised the alarm, if the target sends `traceparent`.
    #[serde(default)]
    pub trace_id: Option<String>,
    /// How many of the target's replicas have it, and what they share, such as "3 of 12 pods, all of revision 7d9f".
    #[serde(default)]
    pub spread: Option<String>,
}

impl Finding {
    /// What changed near the onset, and what users meet, each with its title.
    pub fn context(&self) -> impl Iterator<Item = (&'static str, String)> {
        let changes =
            ServerChange::list(&self.server_changes).map(|list| ("Changed", format!("At about that time, {list}.")));
        changes.into_iter().chain(self.users.map(|users| ("Users", users.words())))
    }

    pub fn level(&self) -> &'static str {
        match (self.pages, self.cause.row().paging) {
            (true, _) => "page",
            (false, Paging::Warning) => "warning",
            (false, _) => "info",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VersionChange {
    pub time: DateTime<Utc>,
    pub from: String,
    pub to: String,
}

/// Where one signal of a series stands.
///
/// `baseline` and `level` are in the signal's own unit: the overhead ratio, tokens a second,
/// seconds, the real-time factor, or a share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignalStatus {
    pub signal: SignalGroup,
    /// It has too few rounds to alarm.
    pub learning: bool,
    /// While it is learning: the share that it has of the rounds it needs, from 0 to 1.
    #[serde(default)]
    pub learning_progress: Option<f64>,
    pub regressed: bool,
    /// It is judged on step times, and not on means that include other requests' stalls.
    #[serde(default)]
    pub on_step: bool,
    /// What is expected at the load of the last few rounds. It is not a measurement.
    pub baseline: Option<f64>,
    /// The median of what those rounds measured.
    pub level: Option<f64>,
    /// How much worse than normal, as a share; negative is better. For `overhead` and `decode` it is
    /// the speed lost (0.15 is 15% slower), for `bad_answers` the rise of their share, and for the others the time
    /// added (1 is twice as long).
    pub change: Option<f64>,
    /// When the standing regression is estimated to have begun.
    pub since: Option<DateTime<Utc>>,
    /// Why the standing regression does not page.
    #[serde(default)]
    pub no_page: Option<NoPage>,
}
