//! What a server is, and what has lately changed in that: its version, its starts, its settings and its replies.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::overload::Overload;
use crate::model::{Round, Run, ServerChange, ServerReading, Settings, VersionChange, stable_hash};

const MAX_CHANGES: usize = 32;
const MAX_RECENT: usize = 32;
/// A value that comes back within this time is that of another server behind the same address.
const TAKING_TURNS: TimeDelta = TimeDelta::minutes(30);
/// The server's clock may be this far from the prober's.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerHistory {
    #[serde(rename = "now")]
    pub version: Option<String>,
    last_change: Option<VersionChange>,
    /// An alarm stays active for a few rounds after the roll-back that ends it, and must not be blamed on that.
    change_before: Option<VersionChange>,
    /// Each series stores a copy. This tells the newest, even if the clock has stepped back.
    revision: u64,
    /// As of the last reading that gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<(DateTime<Utc>, Run)>,
    /// The last reading gave none.
    #[serde(skip)]
    is_away: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// All but those of the version, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<ServerChange>,
    /// Digests of the values that it has left since its start, and when it last had each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left: Vec<(u64, DateTime<Utc>)>,
    #[serde(skip_serializing_if = "Overload::is_idle")]
    pub overload: Overload,
}

impl ServerHistory {
    pub fn observe_version(&mut self, round: &Round) -> Option<&VersionChange> {
        self.revision = self.revision.saturating_add(1);
        let to = round.server_version.as_ref().filter(|&to| !to.is_empty() && Some(to) != self.version.as_ref())?;
        let from = self.version.replace(to.clone())?;
        self.change_before = self.last_change.replace(VersionChange { time: round.time, from, to: to.clone() });
        self.last_change.as_ref()
    }

    /// `prompt_tokens` is what the round's series last had.
    pub fn observe_replies(&mut self, round: &Round, prompt_tokens: Option<f64>) -> Vec<ServerChange> {
        let renew = |known: &mut Option<String>, now: &Option<String>| known.replace(now.clone()?).zip(now.clone());
        let prompts = prompt_tokens.zip(round.prompt_tokens).map(|(from, to)| (from.to_string(), to.to_string()));
        let pairs = [
            (Settings::MODEL.to_owned(), renew(&mut self.model, &round.answering_model)),
            (format!("{}{}", ServerChange::PROMPT, round.series.workload), prompts),
            (Settings::FINGERPRINT.to_owned(), renew(&mut self.fingerprint, &round.fingerprint)),
        ];
        let change = |(what, pair): (String, Option<(String, String)>)| self.change(what, pair?, round.time);
        let changes = pairs.into_iter().filter_map(change).collect();
        self.keep(changes)
    }

    pub fn observe_reading(&mut self, reading: &ServerReading) -> Vec<ServerChange> {
        self.revision = self.revision.saturating_add(1);
        let (time, mut changes) = (reading.time, Vec::new());
        let was_away = std::mem::replace(&mut self.is_away, reading.run.is_none());
        if reading.run.is_some_and(|run| self.has_restarted(run, time, was_away)) {
            (self.left, self.overload) = (Vec::from_iter(self.left.pop()), Overload::default());
            changes.push(ServerChange { time, what: ServerChange::RESTART.into(), from: "".into(), to: "".into() });
        }
        self.overload.observe(reading);
        if let Some(before) = reading.settings.clone().and_then(|now| self.settings.replace(now)) {
            changes.extend(self.changes_from(&before, time));
        }
        self.keep(changes)
    }

    fn has_restarted(&mut self, run: Run, time: DateTime<Utc>, was_away: bool) -> bool {
        let Some((last_read, last)) = self.run.replace((time, run)) else { return false };
        let is_younger = match run.started {
            Some(started) => started > last_read - CLOCK_SKEW && Some(started) > last.started,
            None => run.requests < last.requests,
        };
        // Without ids, counters that fall again and again, with no outage before, are those of several servers.
        let [from, to] = [last.id, run.id].map(|id| id.unwrap_or_default().to_string());
        let is_another = if run.id.is_some() { run.id != last.id } else { is_younger };
        is_another && (self.is_news(ServerChange::RESTART, &from, &to, time) || was_away) && is_younger
    }

    /// Notes that a value was left, and says whether the new one is none that it had a short time ago.
    fn is_news(&mut self, what: &str, from: &str, to: &str, time: DateTime<Utc>) -> bool {
        let [from, to] = [from, to].map(|value| stable_hash(&[what, value]));
        let is_back = self.left.iter().any(|&(value, left)| value == to && time - left < TAKING_TURNS);
        self.left.retain(|&(value, left)| value != from && time - left < TAKING_TURNS);
        self.left.drain(..self.left.len().saturating_sub(MAX_RECENT));
        self.left.push((from, time));
        !is_back
    }

    fn change(&mut self, what: String, (from, to): (String, String), time: DateTime<Utc>) -> Option<ServerChange> {
        let is_change = !Settings::are_alike(&what, &from, &to) && self.is_news(&what, &from, &to, time);
        is_change.then_some(ServerChange { time, what, from, to })
    }

    /// A new version adds and drops many settings, so those that both have come first.
    fn changes_from(&mut self, before: &Settings, time: DateTime<Utc>) -> Vec<ServerChange> {
        let now = self.settings.clone().unwrap_or_default();
        let change = |name: &str| self.change(name.into(), (before.get(name).into(), now.get(name).into()), time);
        let mut changes = Vec::from_iter(before.differing(&now).filter_map(change));
        changes.sort_by_key(|change| [&change.from, &change.to].into_iter().any(|value| value == Settings::UNSET));
        changes
    }

    fn keep(&mut self, changes: Vec<ServerChange>) -> Vec<ServerChange> {
        self.changes.extend(changes.iter().take(MAX_CHANGES / 2).cloned());
        self.changes.drain(..self.changes.len().saturating_sub(MAX_CHANGES));
        changes
    }

    /// A new replica is held against the one whose baseline it takes. Only its first series does that.
    pub fn succeed(&mut self, other: &Self, time: DateTime<Utc>) -> Vec<ServerChange> {
        self.version = self.version.take().or(other.version.clone());
        self.fingerprint = self.fingerprint.take().or(other.fingerprint.clone());
        self.model = self.model.take().or(other.model.clone());
        self.settings = self.settings.take().or(other.settings.clone());
        let changes = other.settings.as_ref().map(|before| self.changes_from(before, time));
        self.keep(changes.unwrap_or_default())
    }

    pub fn keep_newer(&mut self, other: Self) {
        if other.revision >= self.revision {
            *self = other;
        }
    }

    pub fn version_change_nearest(&self, time: DateTime<Utc>) -> Option<&VersionChange> {
        self.last_change.iter().chain(&self.change_before).min_by_key(|change| (change.time - time).abs())
    }

    /// Of several changes of one thing, only the nearest. A fingerprint says least, and comes last.
    pub fn changes_near(&self, time: DateTime<Utc>, within: TimeDelta) -> Vec<ServerChange> {
        let distance = |change: &ServerChange| (change.time - time).abs();
        let is_nearest = |change: &ServerChange| {
            self.changes.iter().all(|other| other.what != change.what || distance(change) <= distance(other))
        };
        let mut near =
            Vec::from_iter(self.changes.iter().filter(|of| distance(of) <= within && is_nearest(of)).cloned());
        near.sort_by_key(|change| change.what == Settings::FINGERPRINT);
        near
    }

    pub fn changed(&self) -> Option<DateTime<Utc>> {
        self.changes.last().map(|change| change.time)
    }

    pub fn restarted(&self) -> Option<DateTime<Utc>> {
        self.changes.iter().rfind(|change| change.what == ServerChange::RESTART).map(|change| change.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detect::tests::world::minute;

    /// Each reading is its minute, that of the server's start, its requests and a setting.
    fn told(has_start_time: bool, readings: &[(u32, u32, u64, &str)]) -> Vec<String> {
        let mut history = ServerHistory::default();
        let observe = |&(time, start, requests, value): &(u32, u32, u64, &str)| {
            let run = Run { id: Some(start.into()), started: has_start_time.then(|| minute(start)), requests };
            let settings = Some(Settings(std::sync::Arc::new([("blocks".into(), value.into())].into())));
            let reading = ServerReading { time: minute(time), run: Some(run), settings, ..ServerReading::default() };
            ServerChange::list(&history.observe_reading(&reading))
        };
        readings.iter().filter_map(observe).collect()
    }

    #[test]
    fn a_restart_and_its_roll_back_are_told_with_their_settings() {
        for has_start_time in [true, false] {
            let readings = [(60, 0, 90, "3200"), (62, 61, 9, "1600"), (64, 63, 2, "3200"), (66, 65, 1, "3190")];
            let want = [
                "the server restarted; blocks went from 3200 to 1600",
                "the server restarted; blocks went from 1600 to 3200",
                "the server restarted",
            ];
            assert_eq!(told(has_start_time, &readings), want);
        }
    }

    #[test]
    fn servers_that_take_turns_behind_one_address_are_told_apart_once() {
        let readings = Vec::from_iter(
            (0..200).map(|n| (60 + n, n % 3, u64::from(n + 100 * (n % 3)), ["1", "1", "2"][n as usize % 3])),
        );
        for has_start_time in [true, false] {
            assert_eq!(told(has_start_time, &readings), ["blocks went from 1 to 2"]);
        }
    }
}
