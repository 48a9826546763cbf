//! What stands in front of a server: how to get past its cache and retries, and how to reach one server behind it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::model::{Answerer, AnswererKind, Pin};

const DYNAMO_WORKER: &str = "x-dynamo-worker-instance-id";

pub struct Gateway {
    pub name: &'static str,
    /// One that its completions carry.
    pub header: &'static str,
    /// Fields that turn off its cache, retries and fallbacks.
    pub bypass: fn() -> Value,
    /// A read-only route.
    pub deployments_route: &'static str,
    /// The ids of a model's deployments, by that route's reply.
    pub deployments: fn(&Value, &str) -> Vec<String>,
}

/// Has a request go to this server, where that takes a field.
pub(super) fn pin(body: &mut Value, to: &Answerer) {
    match to.kind {
        AnswererKind::Deployment => body["model"] = to.name.clone().into(),
        AnswererKind::Provider => body["provider"] = json!({ "only": [to.name], "allow_fallbacks": false }),
        AnswererKind::Worker | AnswererKind::Pod => {}
    }
}

/// Where it takes a header.
pub fn pin_header(to: &Answerer) -> Option<(&'static str, String)> {
    match to.kind {
        AnswererKind::Deployment | AnswererKind::Provider => None,
        AnswererKind::Worker => Some((DYNAMO_WORKER, to.name.clone())),
        AnswererKind::Pod => Some(("x-session-token", BASE64_STANDARD.encode(&to.name))),
    }
}

/// The header that takes a request to a replica, where a header does.
pub fn replica_header(pin: &Pin) -> Option<(&'static str, String)> {
    match pin {
        Pin::Rank(rank) => Some(("x-data-parallel-rank", rank.to_string())),
        Pin::Worker(id) => Some((DYNAMO_WORKER, id.to_string())),
        Pin::Engine(_) => None,
    }
}
