//! A server that is known well enough to be asked.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue};

use super::{Identity, Link, NotIdentified};
use crate::api::{Call, Decoder, Unsupported};
use crate::model::{Arm, Generation, SecretUrl};
use crate::server;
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
    pub(super) decoder: Decoder,
    pub(super) says_finish: bool,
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
        Ok(Self { link, identity })
    }

    pub fn prepare(&self, generation: Generation, arm: Arm) -> Result<Prepared, Unsupported> {
        let Identity { backend, model_id, version, .. } = &self.identity;
        let arm = if generation.constraint().is_some() { arm } else { Arm::Control };
        let call =
            Call { target: &self.link.replica.target, model: model_id.expose(), version: version.as_deref(), arm };
        let request = server::request(*backend, &call, &generation)?;
        let mut headers = usual_headers();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.identity.hangs_up {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        headers.extend(self.link.credentials(*backend));
        let (url, body) = (self.link.replica.url.join(&request.route), request.body.to_string());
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
            decoder: request.decoder,
            says_finish: request.says_finish,
            headers,
            generation,
            arm,
        })
    }
}
