//! The status page.

use chrono::{DateTime, Utc};
use maud::html;

use super::{Digest, document};
use crate::model::Status;

/// To be served as `refresh.js`, beside the status page.
pub const SCRIPT: &str = include_str!("refresh.js");

pub fn status_page(status: &Status, digest: &Digest, now: DateTime<Utc>) -> String {
    let body = html! {
        h1 { "decodewatch" @if status.simulated { " (simulated)" } }
        @for finding in status.findings() { p { (finding.summary) " " (finding.advice) } }
        p.muted { (digest.series.len()) " series at " (now) }
    };
    document("decodewatch", body)
}
