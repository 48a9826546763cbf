//! A server that is known well enough to be asked.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CACHE_CONTROL, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::{Identity, Link, NotIdentified};
use crate::api::speech_socket::Session;
use crate::api::{Call, Request, Unsupported};
use crate::model::{Arm, Generation, Pin, SecretUrl};
use crate::reply::Protocol;
use crate::server::{self, Adjustments, Shape};
use crate::transport::direct;
use crate::transport::library::usual_headers;

#[derive(Clone)]
pub struct Endpoint {
    pub link: Link,
    pub identity: Identity,
}

/// A request that is ready to go, any number of times.
pub struct Prepared {
    pub generation: Generation,
    pub arm: Arm,
    pub(super) url: SecretUrl,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// The whole request in HTTP/1.1. The body is its end.
    pub(super) wire: Bytes,
    pub(super) protocol: Protocol,
    pub(super) session: Option<Session>,
    pub(super) trace_id: Option<String>,
    key_number: u64,
}

impl Endpoint {
    /// The longest wait for a read-only route, however long a generation may take.
    pub const PATIENCE: Duration = Duration::from_secs(10);

    /// Asks the server what it is. If it does not say, but the configuration does, that serves.
    pub async fn open(link: Link, timeout: Duration) -> Result<Self, NotIdentified> {
        let asked = Identity::ask(&link, None, timeout.min(Self::PATIENCE)).await;
        let identity = match asked {
            Ok(identity) => identity,
            Err(error) => Identity::configured(&link).ok_or(error)?,
        };
        match identity.mesh_trouble() {
            Some(cause) => Err(NotIdentified::Rerouted { url: link.replica.url.join(""), cause }),
            None => Ok(Self { link, identity }),
        }
    }

    pub fn prepare(&self, generation: Generation, arm: Arm) -> Result<Prepared, Unsupported> {
        self.prepare_with(generation, arm, &self.adjustments())
    }

    /// Whether it may be sent again: it has the newest token, and no trace of its own.
    pub fn is_current(&self, request: &Prepared) -> bool {
        request.key_number == self.link.key_number() && request.trace_id.is_none()
    }

    pub(super) fn adjustments(&self) -> Adjustments {
        let learned = self.identity.learned.adjustments();
        Adjustments { gateway: self.identity.gateway.or(learned.gateway), ..learned }
    }

    pub(super) fn shape(&self, generation: &Generation) -> Shape {
        Shape::of(&self.link.replica.target, generation, !self.link.sends_traffic)
    }

    /// With the generation as the server's concessions leave it.
    pub(super) fn request(
        &self,
        generation: Generation,
        arm: Arm,
        adjustments: &Adjustments,
    ) -> Result<(Request, Generation), Unsupported> {
        let Identity { backend, model_id, version, .. } = &self.identity;
        let (model, version) = (model_id.expose(), version.as_deref());
        let call = Call { model, version, ..Call::to(&self.link.replica.target, arm) };
        let fitted = adjustments.fit(|| self.shape(&generation));
        let generation = fitted.generation(generation, arm);
        Ok((server::request(*backend, &call, &generation, &fitted)?, generation))
    }

    pub(super) fn prepare_with(
        &self,
        generation: Generation,
        arm: Arm,
        adjustments: &Adjustments,
    ) -> Result<Prepared, Unsupported> {
        let arm = if generation.constraint().is_some() { arm } else { Arm::Control };
        let (request, mut generation) = self.request(generation, arm, adjustments)?;
        if let (Generation::Speech(speech), Some(audio)) = (&mut generation, request.audio) {
            (speech.format, speech.sample_rate) = audio;
        }
        let mut headers = usual_headers();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // A probe repeats itself, and would time a gateway's cache of replies.
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        if self.identity.hangs_up {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let pin = self.link.replica.pin.as_ref();
        for (name, value) in
            adjustments.pin.iter().filter_map(server::pin_header).chain(pin.and_then(server::replica_header))
        {
            headers.extend(HeaderValue::try_from(value).ok().map(|value| (HeaderName::from_static(name), value)));
        }
        let trace_id = self.link.replica.target.traceparent.then(|| format!("{:032x}", rand::random::<u128>().max(1)));
        if let Some(id) = &trace_id {
            // W3C Trace Context: the version, the trace, the parent span, and the flag that has it sampled.
            let value = HeaderValue::try_from(format!("00-{id}-{:016x}-01", rand::random::<u64>().max(1)));
            headers.extend(value.ok().map(|value| (HeaderName::from_static("traceparent"), value)));
        }
        let key_number = self.link.key_number();
        headers.extend(self.link.credentials(self.identity.backend, request.api, adjustments.key_header));
        let (mut url, body) = (self.identity.url.join(&request.route), request.body.to_string());
        if let Some(Pin::Engine(id)) = pin {
            url = url.with_query("id", id);
        }
        // reqwest turns a password in the URL into a header.
        let built = self.link.client.post(url.expose().clone()).headers(headers.clone()).build();
        let mut wire =
            direct::head_of(&built.map_err(|error| Unsupported(error.without_url().to_string()))?, body.len());
        wire.extend(body.as_bytes());
        let wire = Bytes::from(wire);
        Ok(Prepared {
            url,
            body: wire.slice(wire.len() - body.len()..),
            wire,
            protocol: Protocol { api: request.api, decoder: request.decoder, says_finish: request.says_finish },
            session: request.session,
            headers,
            key_number,
            trace_id,
            generation,
            arm,
        })
    }
}
