//! Finds out what a server is, by read-only routes alone.

use std::time::Duration;

use serde_json::Value;

use super::Link;
use crate::model::{Fault, Outcome, Secret, SecretUrl, TargetName};
use crate::reply;
use crate::server;
use crate::server::{Backend, Listing};

/// A model's name and a version become label values.
const LONGEST_NAME: usize = 200;
const MODELS_SHOWN: usize = 8;

#[derive(Clone)]
pub struct Identity {
    pub backend: &'static dyn Backend,
    /// Fit to show. Like `version` and `instead`, it has had any secret masked.
    pub model: String,
    /// As requests must spell it.
    pub model_id: Secret,
    pub version: Option<String>,
    /// The models that the server lists, where it lists some and `model` is not among them.
    pub(super) instead: Option<String>,
    /// See [`Backend::hangs_up`].
    pub(super) hangs_up: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NotIdentified {
    #[error("{url}: {fault}")]
    Failed { url: SecretUrl, fault: Fault },
    #[error("{url} serves several models ({served}); choose one with --model or targets.{target}.model")]
    SeveralModels { url: SecretUrl, served: String, target: TargetName },
    #[error("{url} lists no models; check the URL, or name the model with --model or targets.{target}.model")]
    NoModel { url: SecretUrl, target: TargetName },
}

impl Identity {
    /// What the configuration alone says, if it names both the backend and the model.
    pub fn configured(link: &Link) -> Option<Self> {
        let backend = known_backend(link)?;
        let model = link.replica.target.model.clone().or_else(|| backend.usual_model(&link.replica.url))?;
        Some(Self::new(link, backend, &model, None))
    }

    /// What a server says of itself comes in here, and may be a key that it echoes.
    fn new(link: &Link, backend: &'static dyn Backend, model: &str, version: Option<String>) -> Self {
        let is_users = link.replica.target.model.is_some();
        Self {
            backend,
            model: if is_users { model.into() } else { link.redact(model.into()) },
            model_id: Secret::new(model),
            version: version.map(|version| link.tidy(version)),
            instead: None,
            hangs_up: false,
        }
    }

    /// Asks the server. `previous` saves asking again the routes that told it from other servers.
    pub async fn ask(link: &Link, previous: Option<&Self>, patience: Duration) -> Result<Self, NotIdentified> {
        let reader = RouteReader { link, patience };
        let url = link.replica.url.join("/v1/models");
        let known = known_backend(link);
        let listing = reader.listing(known.unwrap_or(server::GENERIC), &url).await;
        let listing = listing.map_err(|fault| NotIdentified::Failed { url: url.clone(), fault })?;
        let by_listing = || server::ALL.iter().copied().find(|backend| backend.owns_listing(&listing));
        let backend = match known.or_else(by_listing).or(previous.map(|previous| previous.backend)) {
            Some(backend) => backend,
            None => reader.by_fingerprint().await,
        };
        let served: Vec<&str> = listing.models().iter().filter_map(|model| model["id"].as_str()).collect();
        let names = || link.tidy(name_list(&served));
        let target = link.replica.target.name.clone();
        let model = match (&link.replica.target.model, backend.usual_model(&link.replica.url), &served[..]) {
            (Some(model), ..) => model.clone(),
            (None, Some(usual), _) => usual,
            (None, None, [only]) if only.len() <= LONGEST_NAME && !only.contains(char::is_control) => {
                (*only).to_owned()
            }
            (None, None, [] | [_]) => return Err(NotIdentified::NoModel { url, target }),
            (None, None, _) => return Err(NotIdentified::SeveralModels { url, served: names(), target }),
        };
        let listed = served.iter().any(|name| name.strip_suffix(":latest").unwrap_or(name) == model || *name == model);
        let instead = (!listed && !served.is_empty() && link.replica.target.model.is_some()).then(names);
        // It holds whatever dialect the user has forced.
        let hangs_up = server::ALL.iter().any(|backend| backend.hangs_up(&listing));
        Ok(Self { instead, hangs_up, ..Self::new(link, backend, &model, reader.version(backend).await) })
    }

    /// Advice for a model that the server does not list. It is no error: gateways list only some.
    pub fn unlisted_model(&self) -> Option<String> {
        let served = self.instead.as_ref()?;
        Some(format!("the server lists {served}, not {}; check --model or the target's model", self.model))
    }
}

fn known_backend(link: &Link) -> Option<&'static dyn Backend> {
    let by_url = || server::ALL.iter().copied().find(|backend| backend.owns_url(&link.replica.url));
    link.replica.target.backend.and_then(server::named).or_else(by_url)
}

fn name_list(names: &[&str]) -> String {
    let shown = names[..names.len().min(MODELS_SHOWN)].join(", ");
    if names.len() > MODELS_SHOWN { format!("{shown} and {} more", names.len() - MODELS_SHOWN) } else { shown }
}

struct RouteReader<'a> {
    link: &'a Link,
    patience: Duration,
}

impl RouteReader<'_> {
    async fn listing(&self, backend: &dyn Backend, url: &SecretUrl) -> Result<Listing, Fault> {
        let page = self.link.get(backend, url, self.patience).await?;
        if !(200..300).contains(&page.status) {
            let fault = reply::refusal(page.status, &page.body);
            // Some servers have no such route, and a key may allow generation alone.
            let needless = self.link.replica.target.model.is_some() && page.status == 403;
            let absent = fault.outcome == Outcome::Rejected && page.status >= 400 || page.status == 501;
            if !absent && !needless {
                let retry_after = super::exchange::retry_after(&page.headers, chrono::Utc::now());
                return Err(Fault { message: self.link.tidy(fault.message), retry_after, ..fault });
            }
        }
        let headers =
            page.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        Ok(Listing { headers: headers.collect(), body: serde_json::from_slice(&page.body).unwrap_or_default() })
    }

    async fn json(&self, backend: &dyn Backend, route: &str) -> Option<Value> {
        let page = self.link.get(backend, &self.link.replica.url.join(route), self.patience).await.ok()?;
        serde_json::from_slice(&page.body).ok().filter(|_| page.status == 200)
    }

    async fn by_fingerprint(&self) -> &'static dyn Backend {
        for &backend in server::ALL {
            if let Some(fingerprint) = backend.fingerprint()
                && self.json(backend, fingerprint.route).await.is_some_and(|reply| (fingerprint.is_shown_by)(&reply))
            {
                return backend;
            }
        }
        server::GENERIC
    }

    async fn version(&self, backend: &dyn Backend) -> Option<String> {
        for (route, pointer) in backend.version_routes() {
            let reply = self.json(backend, route).await.unwrap_or_default();
            if let Some(version) =
                reply.pointer(pointer).and_then(Value::as_str).filter(|text| text.len() <= LONGEST_NAME)
            {
                return Some(version.to_owned());
            }
        }
        None
    }
}
