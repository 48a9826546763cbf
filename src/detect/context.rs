//! Adds to a finding what changed near its onset, and who is hurt.

use chrono::TimeDelta;

use super::server_history::ServerHistory;
use super::user_history::UserHistory;
use crate::model::{Cause, Finding, ServerChange, Settings, VersionChange};

/// A change this near the onset, or within so many rounds of it, is a suspect.
const NEAR_SECONDS: f64 = 15.0 * 60.0;
const NEAR_PACES: f64 = 10.0;

pub fn add(mut finding: Finding, server: &ServerHistory, users: &UserHistory, pace_seconds: f64) -> Finding {
    let (cause, since) = (finding.cause, finding.since);
    finding.users = users.impact(cause, since, server.restarted()).filter(|_| cause != Cause::ProberStarved);
    if !matches!(cause, Cause::Busy | Cause::ProberStarved) {
        let near = TimeDelta::try_seconds(NEAR_SECONDS.max(NEAR_PACES * pace_seconds) as i64).unwrap_or(TimeDelta::MAX);
        finding.version_change =
            server.version_change_nearest(since).filter(|of| (of.time - since).abs() <= near).cloned();
        finding.server_changes = server.changes_near(since, near);
    }
    if let Some(off) = server.settings.as_ref().and_then(prefix_cache_off).filter(|_| cause == Cause::PrefixCacheLost) {
        finding.advice = format!("Turn prefix caching on: the server says that {off}.");
    } else if finding.server_changes.iter().any(|change| change.what != ServerChange::RESTART) {
        finding.advice = format!("Undo what changed, unless it was intended. {}", finding.advice);
    }
    if let Some(VersionChange { from, to, .. }) = &finding.version_change {
        finding.summary += &format!("; the server went from version {from} to {to} at about that time");
        let advice = cause.advice(finding.is_of_speech);
        finding.advice = if server.version.as_ref() == Some(from) {
            format!("The server is back on version {from}, so this should end within a few rounds. If not: {advice}")
        } else {
            format!("Try rolling back to version {from}. {advice}")
        };
    }
    finding.summary.push('.');
    finding
}

/// vLLM's setting or SGLang's, in words.
fn prefix_cache_off(settings: &Settings) -> Option<String> {
    let switches = [("enable_prefix_caching", "False"), ("disable_radix_cache", "true")];
    switches.into_iter().find(|&(name, off)| settings.get(name) == off).map(|(name, off)| format!("{name} is {off}"))
}
