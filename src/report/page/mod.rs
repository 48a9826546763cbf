//! The status page, and the report of a period, which looks the same.

mod cards;
mod charts;
mod incidents;
mod layout;
mod live;
mod narrowing;
mod parts;
mod past;
mod recent;
#[cfg(test)]
mod tests;
mod view;
mod words;

use chrono::{DateTime, Utc};
use maud::{PreEscaped, html};

pub use self::narrowing::Narrowing;
use super::Digest;
use super::html::shell;
use crate::model::{Series, Status};

/// To be served as `refresh.js`, beside the status page.
pub const SCRIPT: &str = include_str!("refresh.js");
const STYLE: &str = include_str!("page.css");

/// The series that [`status_page`] will chart. In a large fleet, the newest rounds of all hold too few of theirs.
pub fn charted<'a>(status: &'a Status, narrowing: &Narrowing, now: DateTime<Utc>) -> Vec<&'a Series> {
    layout::charted(&live::view(status, &Digest::new(), narrowing, now))
}

/// `status` is already narrowed.
pub fn status_page(status: &Status, digest: &Digest, narrowing: &Narrowing, now: DateTime<Utc>) -> String {
    let view = live::view(status, digest, narrowing, now);
    let refresh = refresh_seconds(status);
    let head = html! {
        style { (PreEscaped(STYLE)) }
        script src="refresh.js" defer {}
        noscript { meta http-equiv="refresh" content="30"; }
    };
    let body = html! {
        div #offline role="alert" {
            b { "decodewatch no longer answers." } " " span #offline-cause {}
            " This is how things stood at " (words::date(now)) "."
        }
        header {
            b.brand { "decodewatch" }
            @if *narrowing != Narrowing::default() { a #all-targets href="./" { "All targets" } }
            @if status.simulated { span.badge.warn { "Simulated: no model is running" } }
            span.stamp #updated data-refresh-seconds=(refresh) { "Updated " (words::date(now)) }
        }
        (layout::body(&view, digest))
        footer {
            (KEY)
            p { "decodewatch " (status.version) " · " a href="metrics" { "Metrics" } " · " a href="api/v1/status" { "JSON" } }
        }
    };
    shell(&format!("{} · decodewatch", view.headline), head, body)
}

/// One file with no script. `scope` says which part of the history it was narrowed to, if any.
pub fn history_page(digest: &Digest, scope: &[String], now: DateTime<Utc>) -> String {
    let view = past::view(digest);
    let series = || digest.series.values();
    let period = series().map(|found| found.first).min().zip(series().map(|found| found.last.time).max());
    let mut versions = series().filter_map(|found| found.last.server_version.as_deref());
    let simulated = versions.any(|version| version.contains("simulated"));
    let body = html! {
        header {
            b.brand { "decodewatch report" }
            @for part in scope { span.muted { (part) } }
            @if simulated { span.badge.warn { "Holds simulated figures" } }
            @if let Some((first, last)) = period { span.stamp { (words::date(first)) " to " (words::date(last)) } }
        }
        (layout::body(&view, digest))
        footer {
            (KEY)
            p {
                "The worst of an incident, and the highest overhead, are medians of five rounds in a row within the period. "
                "The worst is compared with what the 30 rounds before the start predict at its load."
            }
            p { "Written by decodewatch " (env!("CARGO_PKG_VERSION")) " on " (words::date(now)) "." }
        }
    };
    shell(&format!("{} · decodewatch report", view.headline), html! { style { (PreEscaped(STYLE)) } }, body)
}

const KEY: &str = "The control is the same request without its constraint; overhead is the share of its speed that the \
                   constraint costs. Where a point stands for several rounds, the line is their mean and the band \
                   their range. Times are UTC.";

/// As often as rounds come, within limits; a large fleet's page is too heavy to fetch that often.
fn refresh_seconds(status: &Status) -> u32 {
    let intervals = status.targets.iter().flat_map(|target| &target.series).filter_map(|series| series.interval);
    let shortest = intervals.map(|interval| interval.0).fold(f64::INFINITY, f64::min);
    (shortest as u32).max(status.targets.len() as u32 / 10).clamp(2, 10)
}
