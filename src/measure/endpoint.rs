//! A server that is known well enough to be asked.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use super::{Identity, Link, NotIdentified};
use crate::backend::{self, Call, Decoder, Unsupported};
use crate::model::{Arm, Ask, SecretUrl};

#[derive(Clone)]
pub struct Endpoint {
    pub link: Link,
    pub identity: Identity,
}

/// A request that is ready to go, any number of times.
pub struct Prepared {
    pub ask: Ask,
    pub arm: Arm,
    pub(super) url: SecretUrl,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) decoder: Decoder,
    pub(super) says_finish: bool,
}

impl Endpoint {
    /// The longest wait for a read-only route, however long a generation may take.
    pub const PATIENCE: Duration = Duration::from_secs(10);

    /// Asks the server what it is. If it does not say, but the configuration does, that serves.
    pub async fn open(link: Link, timeout: Duration) -> Result<Self, NotIdentified> {
        let asked = Identity::ask(&link, None, timeout.min(Self::PATIENCE)).await;
        let identity = asked.or_else(|error| Identity::configured(&link).ok_or(error))?;
        Ok(Self { link, identity })
    }

    pub fn prepare(&self, ask: Ask, arm: Arm) -> Result<Prepared, Unsupported> {
        let Identity { backend, model, version, .. } = &self.identity;
        let arm = if ask.constraint().is_some() { arm } else { Arm::Control };
        let call = Call { target: &self.link.target, model, version: version.as_deref(), arm };
        let request = backend::request(*backend, &call, &ask)?;
        let mut headers = self.link.credentials(*backend);
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        Ok(Prepared {
            url: self.link.target.url.join(&request.route),
            body: request.body.to_string().into(),
            decoder: request.decoder,
            says_finish: request.says_finish,
            headers,
            ask,
            arm,
        })
    }
}
