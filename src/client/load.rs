//! Reads how busy a server is from its own metrics. Their absence is no error.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::Instant;

use super::Endpoint;
use crate::model::{Load, Pin, SecretUrl};
use crate::server;
use crate::stats::mean;

const PATIENCE: Duration = Duration::from_secs(2);
/// CPU time is counted in ticks of 10 ms, so over a shorter span its rate is mostly noise.
const SHORTEST_CPU_SPAN: Duration = Duration::from_millis(500);

/// The load at one moment, taken while none of this target's probes is in flight.
#[derive(Clone, Copy)]
pub struct LoadReading {
    pub load: Load,
    cpu_seconds: Option<f64>,
    at: Instant,
}

impl Endpoint {
    pub async fn read_load(&self) -> LoadReading {
        let target = &self.link.replica.target;
        let model = utf8_percent_encode(self.identity.model_id.expose(), NON_ALPHANUMERIC).to_string();
        let route = self.identity.backend.load_metrics().map(|names| names.route.replace("{model}", &model));
        let own_url = target.metrics_url.clone().or_else(|| Some(self.identity.url.join(&route?)));
        // A router's page has the load of all its workers.
        let pin = &self.link.replica.pin;
        let own_url = own_url.filter(|_| matches!(pin, None | Some(Pin::Rank(_))));
        let (own, gpu) =
            tokio::join!(self.page(own_url.as_ref()), self.page(target.dcgm.as_ref().map(|dcgm| &dcgm.url)));
        let own = if let Some(Pin::Rank(rank)) = pin { server::of_rank(&own, *rank) } else { own };
        let gpu_ratio = target.dcgm.as_ref().and_then(|dcgm| {
            let ratio = if gpu.is_empty() {
                Err("DCGM's exporter does not answer".into())
            } else {
                server::gpu_ratio(&gpu, &dcgm.metric)
            };
            ratio.map_err(|cause| self.identity.learned.note(format!("the GPU's load is unknown: {cause}"))).ok()
        });
        let cpu_seconds = server::total(&own, "process_cpu_seconds_total");
        LoadReading { load: Load { gpu_ratio, ..server::load_on(&own) }, cpu_seconds, at: Instant::now() }
    }

    async fn page(&self, url: Option<&SecretUrl>) -> String {
        let Some(url) = url else { return String::new() };
        let page = self.link.get(self.identity.backend, url, PATIENCE).await.ok().filter(|page| page.status == 200);
        page.map(|page| String::from_utf8_lossy(&page.body).into_owned()).unwrap_or_default()
    }
}

impl LoadReading {
    /// Whether the server's process has been replaced since an earlier reading, as far as its CPU time shows.
    pub fn follows_restart(&self, earlier: &Self) -> bool {
        self.cpu_seconds.zip(earlier.cpu_seconds).is_some_and(|(now, before)| now < before)
    }

    /// The load from this reading to a later one.
    pub fn until(self, later: Self) -> Load {
        let span = later.at - self.at;
        let cpu = later.cpu_seconds.zip(self.cpu_seconds).map(|(after, before)| after - before);
        Load {
            // A counter that fell belongs to a server that restarted.
            cpu_cores: cpu
                .filter(|&used| used >= 0.0 && span >= SHORTEST_CPU_SPAN)
                .map(|used| used / span.as_secs_f64()),
            ..both_ends(&self.load, &later.load)
        }
    }
}

/// The mean of the gauges at a round's start and end.
pub fn both_ends(start: &Load, end: &Load) -> Load {
    let both = |field: fn(&Load) -> Option<f64>| mean([field(start), field(end)].into_iter().flatten());
    Load {
        running_requests: both(|load| load.running_requests),
        waiting_requests: both(|load| load.waiting_requests),
        kv_cache_ratio: both(|load| load.kv_cache_ratio),
        gpu_ratio: both(|load| load.gpu_ratio),
        cpu_cores: None,
    }
}
