//! Follows a target's pods through the Kubernetes API's watch.

mod objects;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use k8s_openapi::api::core::v1;
use kube::core::ApiResource;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use self::objects::{Pod, Port, Service, ServiceSpec, member};
use super::{Failure, Member};
use crate::model::{Pods, PodsOf, one_line};

/// For the first list.
const PATIENCE: Duration = Duration::from_secs(10);
/// The API server ends each watch after this long. One that stays silent for the second time has lost its connection.
const WATCH_SECONDS: u32 = 50;
const LONGEST_SILENCE: Duration = Duration::from_secs(65);
/// The wait after a failure doubles from the first to the second.
const RETRY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(15)];
/// The status of a watch that began too long ago.
const EXPIRED: u16 = 410;

/// Long lists of pods are parsed here, off the thread that times streams.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("kubernetes").enable_all().build()
});

type Latest = Option<Result<Arc<[Member]>, Failure>>;

/// It ends when it is dropped.
#[derive(Debug)]
pub struct Watch {
    /// The pods, and the URL's port.
    pub of: (Pods, u16),
    latest: watch::Receiver<Latest>,
    task: AbortHandle,
}

impl Watch {
    pub fn start(pods: Pods, port: u16) -> Result<Self, Failure> {
        crate::os::crypto_provider();
        let (runtime, (sender, latest)) = (RUNTIME.as_ref()?, watch::channel(None));
        let task = runtime.spawn(keep_following(pods.clone(), port, sender)).abort_handle();
        Ok(Self { of: (pods, port), latest, task })
    }

    pub async fn members(&self) -> Result<Arc<[Member]>, Failure> {
        let mut latest = self.latest.clone();
        let found =
            timeout(PATIENCE, latest.wait_for(Option::is_some)).await.ok().and_then(|found| found.ok()?.clone());
        found.unwrap_or_else(|| Err(failure("the Kubernetes API does not answer".into())))
    }
}

impl PartialEq for Watch {
    fn eq(&self, other: &Self) -> bool {
        self.of == other.of
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Each try starts with a new client and a new list. So it takes a rotated token or certificate, and its success shows.
async fn keep_following(pods: Pods, port: u16, latest: watch::Sender<Latest>) {
    let mut wait = RETRY[0];
    loop {
        let started = Instant::now();
        let Err(failure) = follow(&pods, port, &latest).await;
        latest.send_replace(Some(Err(failure)));
        wait = if started.elapsed() > RETRY[1] { RETRY[0] } else { (2 * wait).min(RETRY[1]) };
        sleep(wait).await;
    }
}

async fn follow(pods: &Pods, port: u16, latest: &watch::Sender<Latest>) -> Result<Infallible, Failure> {
    let mut config = kube::Config::infer().await.map_err(|_| {
        failure("there is no access to Kubernetes: the pod has no service account token, and KUBECONFIG names no usable file".into())
    })?;
    (config.read_timeout, config.proxy_url, config.default_retry) = (Some(LONGEST_SILENCE), None, false);
    let namespace = pods.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
    let client = Client::try_from(config).map_err(|error| failure(words(&error)))?;
    let pod_api = Api::<Pod>::namespaced_with(client.clone(), &namespace, &ApiResource::erase::<v1::Pod>(&()));
    let name = match &pods.of {
        PodsOf::Selector(selector) => return follow_pods(&pod_api, selector, &Port::Number(port), latest).await,
        PodsOf::Service(name) => name,
    };
    let api = Api::<Service>::namespaced_with(client, &namespace, &ApiResource::erase::<v1::Service>(&()));
    let mut services = Objects::new(api, watcher::Config::default().fields(&format!("metadata.name={name}")));
    let spec = |service: Service| Some(service.spec);
    let mut now: Option<ServiceSpec> = services.next(spec).await?.pop();
    loop {
        // A Service that is gone or has changed no longer vouches for its old pods.
        let chosen = now.as_ref().map_or_else(|| Err("does not exist".into()), |spec| spec.pods(port));
        let (selector, port) = chosen
            .map_err(|cause| Failure { cause: format!("the Service {namespace}/{name} {cause}"), is_gone: true })?;
        now = tokio::select! {
            failed = follow_pods(&pod_api, &selector, &port, latest) => return failed,
            changed = services.next(spec) => changed?.pop(),
        };
    }
}

async fn follow_pods(
    api: &Api<Pod>,
    selector: &str,
    port: &Port,
    latest: &watch::Sender<Latest>,
) -> Result<Infallible, Failure> {
    let mut pods = Objects::new(api.clone(), watcher::Config::default().labels(selector));
    loop {
        let all = pods.next(|pod| member(&pod, port)).await?;
        let members: Arc<[Member]> = all.iter().flatten().cloned().collect();
        let found = match all.into_iter().find_map(Result::err) {
            Some(cause) if members.is_empty() => Err(Failure { cause, is_gone: true }),
            lack => {
                lack.inspect(|cause| tracing::warn!("{cause}, so it is not probed"));
                Ok(members)
            }
        };
        latest.send_replace(Some(found));
    }
}

/// What matters of each watched object, by its name.
struct Objects<K, T> {
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    known: Option<BTreeMap<String, T>>,
}

impl<K, T: Clone + PartialEq> Objects<K, T>
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    fn new(api: Api<K>, config: watcher::Config) -> Self {
        Self { events: watcher(api, config.timeout(WATCH_SECONDS)).boxed(), known: None }
    }

    /// Waits for the first list, or for a change in what `read` takes from it.
    async fn next(&mut self, read: impl Fn(K) -> Option<T>) -> Result<Vec<T>, Failure> {
        let mut all = self.known.clone().unwrap_or_default();
        while let Some(event) = self.events.next().await {
            let is_whole = matches!(event, Ok(Event::Apply(_) | Event::Delete(_) | Event::InitDone));
            match event {
                Ok(Event::Init) => all.clear(),
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let name = object.name_any();
                    all.remove(&name);
                    all.extend(read(object).map(|value| (name, value)));
                }
                Ok(Event::Delete(object)) => drop(all.remove(&object.name_any())),
                Ok(Event::InitDone) => {}
                Err(watcher::Error::WatchError(status)) if status.code == EXPIRED => {
                    tracing::info!("a watch of Kubernetes has expired, so its objects are listed again");
                }
                Err(error) => return Err(failure(watch_words(&error))),
            }
            if is_whole && self.known.as_ref() != Some(&all) {
                return Ok(self.known.insert(all).values().cloned().collect());
            }
        }
        Err(failure("the watch has ended".into()))
    }
}

fn failure(cause: String) -> Failure {
    Failure { cause: one_line(&cause), is_gone: false }
}

fn watch_words(error: &watcher::Error) -> String {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => words(error),
        WatchError(status) => refusal(status.code),
        NoResourceVersion => error.to_string(),
    }
}

/// Never those of the API server, a proxy or a credential plugin. They can hold the token, which only the library knows.
fn words(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => refusal(status.code),
        kube::Error::Auth(_) => "the credentials for Kubernetes cannot be read".into(),
        kube::Error::SerdeError(_) => "the Kubernetes API's reply cannot be read; check its address".into(),
        other => {
            let causes = std::iter::successors(Some(other as &dyn std::error::Error), |error| error.source());
            format!("the Kubernetes API cannot be reached: {}", causes.last().unwrap_or(other))
        }
    }
}

fn refusal(code: u16) -> String {
    let advice = match code {
        400 | 422 => "check the selector, the Service's name and the namespace",
        401 => "it does not take the token or certificate",
        403 => {
            "listing and watching the namespace's pods, or the Service, is forbidden; check the Role and its binding"
        }
        _ => "`kubectl get pods` shows its message",
    };
    format!("the Kubernetes API answered {code}: {advice}")
}
