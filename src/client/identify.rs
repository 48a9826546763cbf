//! Finds out what a server is, by read-only routes alone.

use std::time::Duration;

use serde_json::Value;

use super::ledger::Ledger;
use super::{Learned, Link};
use crate::model::{BaseUrl, Fault, Outcome, Secret, SecretUrl, TargetName, parse_bytes};
use crate::reply;
use crate::server;
use crate::server::{Backend, Fingerprint, Gateway, Listing};

/// A model's name and a version become label values.
const LONGEST_NAME: usize = 200;
const LISTING: &str = "/v1/models";
const MODELS_SHOWN: usize = 8;

#[derive(Clone)]
pub struct Identity {
    /// What is behind any gateway, or the gateway's own dialect where that is unknown.
    pub backend: &'static dyn Backend,
    /// The replica's, read in the way that the server answers to.
    pub(super) url: BaseUrl,
    /// What is in front.
    pub(super) gateway: Option<&'static Gateway>,
    /// The ids of the model's deployments, where the gateway lists them.
    pub(super) deployments: Vec<String>,
    pub learned: Learned,
    pub(super) ledger: Ledger,
    /// Fit to show. Like `version` and `instead`, it has had any secret masked.
    pub model: String,
    /// As requests must spell it.
    pub model_id: Secret,
    pub version: Option<String>,
    /// The models that the server lists, where it lists some and `model` is not among them.
    pub(super) instead: Option<String>,
    /// See [`Backend::hangs_up`].
    pub(super) hangs_up: bool,
    /// It was asked at its own address, and a mesh routed the request by its `Host`.
    is_rerouted: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NotIdentified {
    #[error("{url}: {fault}")]
    Failed { url: SecretUrl, fault: Fault },
    #[error("{url} serves several models ({served}); choose one with --model or targets.{target}.model")]
    SeveralModels { url: SecretUrl, served: String, target: TargetName },
    #[error("{url}: {cause}")]
    Rerouted { url: SecretUrl, cause: String },
    #[error("{url} lists no models; check the URL, or name the model with --model or targets.{target}.model")]
    NoModel { url: SecretUrl, target: TargetName },
}

impl Identity {
    /// What the configuration alone says, if it names both the backend and the model.
    pub fn configured(link: &Link) -> Option<Self> {
        let backend = server::configured(&link.replica.target, &link.replica.url)?;
        let model = link.replica.target.model.clone().or_else(|| backend.usual_model(&link.replica.url))?;
        Some(Self::new(link, backend, &model, None))
    }

    /// What a server says of itself comes in here, and may be a key that it echoes.
    fn new(link: &Link, backend: &'static dyn Backend, model: &str, version: Option<String>) -> Self {
        let is_users = link.replica.target.model.is_some();
        Self {
            backend,
            url: link.replica.url.clone(),
            gateway: backend.gateway(),
            deployments: Vec::new(),
            learned: Learned::default(),
            ledger: Ledger::default(),
            model: if is_users { model.into() } else { link.redact(model.into()) },
            model_id: Secret::new(model),
            version: version.map(|version| link.tidy(version)),
            instead: None,
            hangs_up: false,
            is_rerouted: false,
        }
    }

    /// Asks the server. `previous` saves asking again the routes that told it from other servers.
    pub async fn ask(link: &Link, previous: Option<&Self>, patience: Duration) -> Result<Self, NotIdentified> {
        let known = server::configured(&link.replica.target, &link.replica.url);
        let first = previous.map_or(&link.replica.url, |previous| &previous.url);
        let found = RouteReader { link, base: first, patience }.find_listing(known.unwrap_or(server::GENERIC)).await;
        let (base, listing) = found.map_err(|fault| NotIdentified::Failed { url: first.join(LISTING), fault })?;
        let (url, reader) = (base.join(LISTING), RouteReader { link, base: &base, patience });
        let by_listing = || server::ALL.iter().copied().find(|backend| backend.owns_listing(&listing));
        let backend = match known.or_else(by_listing).or(previous.map(|previous| previous.backend)) {
            Some(backend) => backend,
            None => reader.by_fingerprint().await,
        };
        let mut version = reader.version(backend).await;
        let backend = match reader.wrapper(backend, known.is_none() && version.is_none(), previous).await {
            Some(wrapper) => {
                version = reader.version(wrapper).await;
                wrapper
            }
            None => backend,
        };
        let served: Vec<&str> = listing.models().iter().filter_map(|model| model["id"].as_str()).collect();
        let names = || link.tidy(name_list(&served));
        let target = link.replica.target.name.clone();
        let model =
            match (&link.replica.target.model, backend.usual_model(&link.replica.url), &listing.base_models()[..]) {
                (Some(model), ..) => model.clone(),
                (None, Some(usual), _) => usual,
                (None, None, [only]) if only.len() <= LONGEST_NAME && !only.contains(char::is_control) => {
                    (*only).to_owned()
                }
                (None, None, [] | [_]) => return Err(NotIdentified::NoModel { url, target }),
                (None, None, _) => return Err(NotIdentified::SeveralModels { url, served: names(), target }),
            };
        let listed = served.iter().any(|name| {
            [name.trim_end_matches(":latest"), name.trim_start_matches("models/"), name].contains(&&*model)
        });
        let instead = (!listed && !served.is_empty() && link.replica.target.model.is_some()).then(names);
        // It holds whatever dialect the user has forced.
        let hangs_up = server::ALL.iter().any(|backend| backend.hangs_up(&listing));
        let gateway = match (backend.gateway(), previous) {
            (Some(gateway), _) => Some(gateway),
            // Its own listing would have come through any other.
            (None, _) if known.is_none() || by_listing().is_some_and(|owner| owner.gateway().is_none()) => None,
            (None, Some(previous)) => previous.gateway,
            (None, None) => reader.gateway(&listing).await,
        };
        let mut deployments = Vec::new();
        if let Some(Gateway { deployments_route: route, deployments: read, .. }) = gateway {
            deployments = read(&reader.json(backend, route).await.unwrap_or_default(), &model);
            deployments = deployments.into_iter().map(|id| link.tidy(id)).collect();
        }
        let has_shared_host = link.replica.address.is_some() && link.replica.url.root().domain().is_some();
        let is_rerouted =
            has_shared_host && !link.replica.target.mesh_keeps_address && listing.came_through_outbound_mesh();
        let named = Self::new(link, backend, &model, version);
        Ok(Self { url: base, gateway, deployments, instead, hangs_up, is_rerouted, ..named })
    }

    /// Why nothing that is measured would be this replica's own, if that is so.
    pub fn mesh_trouble(&self) -> Option<String> {
        self.is_rerouted.then(|| {
            "its replies come through a service mesh, which may send each request to another pod; let this port \
             bypass the mesh, or set mesh_keeps_address = true if it has a headless Service"
                .into()
        })
    }

    /// Keeps what was learned of the same model on the same server.
    pub fn continue_from(&mut self, previous: Self) {
        self.version = self.version.take().or(previous.version.clone());
        if self.version != previous.version {
            previous.learned.forget_fields();
        }
        (self.learned, self.ledger) = (previous.learned, previous.ledger);
    }

    /// The name of the gateway in front, if one is known.
    pub fn gateway(&self) -> Option<&'static str> {
        self.gateway.or(self.learned.adjustments().gateway).map(|gateway| gateway.name)
    }

    /// Such as "vllm 0.35.0 behind litellm".
    pub fn server(&self) -> String {
        let front = self.gateway().filter(|&name| name != self.backend.name()).map(|name| format!("behind {name}"));
        [Some(self.backend.name().to_owned()), self.version.clone(), front]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Advice for a model that the server does not list. It is no error: gateways list only some.
    pub fn unlisted_model(&self) -> Option<String> {
        let served = self.instead.as_ref()?;
        Some(format!("the server lists {served}, not {}; check --model or the target's model", self.model))
    }
}

fn name_list(names: &[&str]) -> String {
    let shown = names[..names.len().min(MODELS_SHOWN)].join(", ");
    if names.len() > MODELS_SHOWN { format!("{shown} and {} more", names.len() - MODELS_SHOWN) } else { shown }
}

struct RouteReader<'a> {
    link: &'a Link,
    base: &'a BaseUrl,
    patience: Duration,
}

impl RouteReader<'_> {
    /// Where the URL's usual reading lists nothing and the other does, the other is the right one.
    async fn find_listing(&self, backend: &dyn Backend) -> Result<(BaseUrl, Listing), Fault> {
        let base = self.base;
        let listing = self.listing(backend, &base.join(LISTING)).await?;
        if let Some(other) = base.other_reading().filter(|_| listing.models().is_empty() && !backend.owns_url(base))
            && let Ok(found) = self.listing(backend, &other.join(LISTING)).await
            && !found.models().is_empty()
        {
            return Ok((other, found));
        }
        Ok((base.clone(), listing))
    }

    async fn listing(&self, backend: &dyn Backend, url: &SecretUrl) -> Result<Listing, Fault> {
        let page = self.link.get(backend, url, self.patience).await?;
        if !(200..300).contains(&page.status) {
            let fault = reply::refusal(page.status, &page.body);
            // Some servers have no such route, and a key may allow generation alone.
            let knows_model = self.link.replica.target.model.is_some()
                || (backend.may_be_hosted() && backend.usual_model(self.base).is_some());
            let needless = knows_model && matches!(page.status, 401 | 403);
            let absent = fault.outcome == Outcome::Rejected && page.status >= 400 || page.status == 501;
            if !absent && !needless {
                let retry_after = super::exchange::retry_after(&page.headers, chrono::Utc::now());
                return Err(Fault { message: self.link.tidy(fault.message), retry_after, ..fault });
            }
        }
        let headers =
            page.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        Ok(Listing { headers: headers.collect(), body: parse_bytes(&page.body).unwrap_or_default() })
    }

    async fn json(&self, backend: &dyn Backend, route: &str) -> Option<Value> {
        let page = self.link.get(backend, &self.base.join(route), self.patience).await.ok()?;
        parse_bytes(&page.body).filter(|_| page.status == 200)
    }

    async fn is_shown(&self, backend: &dyn Backend) -> bool {
        self.shows(backend, backend.fingerprint()).await
    }

    async fn shows(&self, backend: &dyn Backend, fingerprint: Option<Fingerprint>) -> bool {
        let Some(fingerprint) = fingerprint else { return false };
        self.json(backend, fingerprint.route).await.is_some_and(|reply| (fingerprint.is_shown_by)(&reply))
    }

    async fn by_fingerprint(&self) -> &'static dyn Backend {
        for &backend in server::ALL {
            if self.is_shown(backend).await {
                return backend;
            }
        }
        server::GENERIC
    }

    /// What stands around an engine whose own route gave no version.
    async fn wrapper(
        &self,
        engine: &dyn Backend,
        may_be: bool,
        previous: Option<&Identity>,
    ) -> Option<&'static dyn Backend> {
        let wrapper = *server::ALL.iter().find(|outer| may_be && outer.wraps() == Some(engine.name()))?;
        let is_there = match previous {
            Some(previous) => previous.backend.name() == wrapper.name(),
            None => self.is_shown(wrapper).await,
        };
        is_there.then_some(wrapper)
    }

    async fn gateway(&self, listing: &Listing) -> Option<&'static Gateway> {
        for &front in server::ALL.iter().filter(|backend| backend.gateway().is_some()) {
            if front.owns_listing(listing) || self.is_shown(front).await {
                return front.gateway();
            }
        }
        None
    }

    async fn version(&self, backend: &dyn Backend) -> Option<String> {
        for (route, pointer) in backend.version_routes() {
            let reply = self.json(backend, route).await.unwrap_or_default();
            if let Some(version) =
                reply.pointer(pointer).and_then(Value::as_str).filter(|text| text.len() <= LONGEST_NAME)
            {
                return (!self.shows(backend, backend.router_with(version)).await).then(|| version.to_owned());
            }
        }
        None
    }
}
