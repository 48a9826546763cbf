//! What a reply says of where it came from: who answered, and whether a gateway replayed or replaced it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::model::{Answerer, AnswererKind, Fault, Outcome, Sample, parse_bytes};

/// Each has the word "hit" on a replayed reply.
const CACHE_STATUS_HEADERS: [&str; 7] = [
    "x-cache",
    "x-cache-status",
    "cf-aig-cache-status",
    "helicone-cache",
    "x-portkey-cache-status",
    "x-litellm-cache-status",
    "x-openrouter-cache-status",
];

/// From a stream's first frame.
#[derive(Default)]
pub struct Head {
    id: Option<String>,
    model: Option<String>,
    fingerprint: Option<String>,
    answerer: Option<Answerer>,
}

impl Head {
    pub(super) fn of(frame: &[u8]) -> Self {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Fields {
            id: Value,
            model: Value,
            system_fingerprint: Value,
            provider: Value,
            nvext: Value,
            /// Responses and Messages have the fields one level down.
            response: Value,
            message: Value,
        }
        let Fields { id, model, system_fingerprint, provider, nvext, response, message } =
            parse_bytes(frame).unwrap_or_default();
        let [id, model] = [("id", id), ("model", model)]
            .map(|(key, own)| response.get(key).or(message.get(key)).cloned().unwrap_or(own));
        let text = |value: Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let worker = nvext["worker_id"]["decode_worker_id"].as_u64().or(nvext["worker_id"].as_u64());
        let worker = worker.map(|id| Answerer { kind: AnswererKind::Worker, name: id.to_string() });
        let provider = text(provider).map(|name| Answerer { kind: AnswererKind::Provider, name });
        Self { id: text(id), model: text(model), fingerprint: text(system_fingerprint), answerer: provider.or(worker) }
    }

    pub(super) fn lacks_model(&self) -> bool {
        self.model.is_none()
    }

    /// vLLM gives its fingerprint only in its last frame, and Azure's first frame has no id or model.
    pub(super) fn complete(&mut self, late_frame: &[u8]) {
        if self.fingerprint.is_none() || self.lacks_model() {
            let late = Self::of(late_frame);
            self.fingerprint = self.fingerprint.take().or(late.fingerprint);
            (self.id, self.model) = (self.id.take().or(late.id), self.model.take().or(late.model));
        }
    }

    /// What the headers have said counts for more.
    pub(super) fn record(self, sample: &mut Sample) {
        sample.request_id = sample.request_id.take().or(self.id);
        sample.answered_by = sample.answered_by.take().or(self.answerer);
        (sample.served_model, sample.fingerprint) = (self.model, self.fingerprint);
    }
}

/// Notes what a gateway's headers say. The fault is a failure that the gateway covered up.
pub fn note_gateway<'a>(sample: &mut Sample, header: impl Fn(&str) -> Option<&'a str>) -> Result<(), Fault> {
    let filled = |name| header(name).filter(|value| !["", "None"].contains(value));
    let named = |kind, name: String| Answerer { kind, name };
    let deployment = filled("x-litellm-model-id").map(|id| named(AnswererKind::Deployment, id.into()));
    sample.answered_by = deployment.or_else(|| Some(named(AnswererKind::Pod, pod(filled("x-session-token")?)?)));
    let is_hit = |name| header(name).is_some_and(|status| status.to_ascii_lowercase().contains("hit"));
    sample.cached = filled("x-litellm-cache-key").is_some() || CACHE_STATUS_HEADERS.into_iter().any(is_hit);

    let happened = |name| header(name).is_some_and(|count| count.parse::<u32>().is_ok_and(|count| count > 0));
    let cover_up = if happened("x-litellm-attempted-fallbacks") {
        format!("fell back to {}", filled("x-litellm-model-group").unwrap_or("another"))
    } else if happened("x-litellm-attempted-retries") || happened("x-portkey-retry-attempt-count") {
        "sent the request again".into()
    } else {
        return Ok(());
    };
    match sample.status {
        Some(200..300) => {
            Err(Fault::new(Outcome::ServerError, format!("the model failed, and the gateway {cover_up}")))
        }
        _ => Ok(()),
    }
}

/// llm-d's token is `namespace/pod` in base64. Any other token may be a secret, and says nothing of a server.
fn pod(token: &str) -> Option<String> {
    let name = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
    let is_name =
        |part: &str| !part.is_empty() && part.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    name.split_once('/').is_some_and(|(namespace, pod)| is_name(namespace) && is_name(pod)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Arm;

    fn noted(headers: &[(&str, &str)]) -> (Option<String>, bool, Option<String>) {
        let mut sample = Sample { status: Some(200), ..Sample::new(Arm::Control, Outcome::Ok) };
        let fault = note_gateway(&mut sample, |name| headers.iter().find(|(key, _)| *key == name).map(|pair| pair.1));
        (sample.answered_by.map(|who| who.to_string()), sample.cached, fault.err().map(|fault| fault.message))
    }

    #[test]
    fn headers_say_who_answered_and_what_the_gateway_did() {
        let honest = [("x-litellm-model-id", "a"), ("x-litellm-attempted-retries", "0"), ("x-cache", "Miss from edge")];
        assert_eq!(noted(&honest), (Some("deployment a".into()), false, None));
        assert_eq!(noted(&[("x-session-token", "bGxtL2NoYXQtMA==")]).0.unwrap(), "pod llm/chat-0");
        assert_eq!(noted(&[("x-session-token", "c2VjcmV0LXRva2Vu")]).0, None);
        assert!(noted(&[("x-litellm-cache-key", "5e")]).1 && noted(&[("x-portkey-cache-status", "SEMANTIC HIT")]).1);
        let replaced = noted(&[("x-litellm-attempted-fallbacks", "1"), ("x-litellm-model-group", "small")]);
        assert_eq!(replaced.2.unwrap(), "the model failed, and the gateway fell back to small");
    }
}
