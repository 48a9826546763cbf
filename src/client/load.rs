//! Reads a server's load, counters and settings from its own pages. Their absence is no error.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::Instant;

use super::Endpoint;
use super::ledger::{Own, users_between};
use super::recent::{RESOLUTION, without_own};
use crate::model::{Load, Pin, Run, SecretUrl, Settings, Totals, UserFigure, parse_bytes};
use crate::server::{self, Counters, Published};
use crate::stats::mean;

const PATIENCE: Duration = Duration::from_secs(2);
/// Where gauges lag for longer, the prober's requests are subtracted from them.
const MAX_WAIT_FOR_GAUGES: Duration = Duration::from_millis(2500);
/// CPU time is counted in ticks of 10 ms, so over a shorter span its rate is mostly noise.
const SHORTEST_CPU_SPAN: Duration = Duration::from_millis(500);

/// The load at one moment.
#[derive(Clone, Copy)]
pub struct LoadReading {
    pub load: Load,
    /// Of the process that serves the page, and of the one that fills masks.
    cpu_seconds: [Option<f64>; 2],
    at: Instant,
}

/// All that one page of metrics says.
pub struct Look {
    /// Without the prober's own requests.
    pub load: Load,
    counters: Option<Counters>,
    own: Own,
    page: String,
}

impl Endpoint {
    /// For a time when none of this target's probes is in flight.
    pub async fn read_load(&self) -> LoadReading {
        let (mut page, mut load) = self.load_page().await;
        // A gauge that may still count the last probe is read again. On a server that has become idle it is soon right.
        let lag = self.lag(&page).filter(|&lag| lag <= MAX_WAIT_FOR_GAUGES);
        for wait in lag.into_iter().flat_map(|lag| [2 * RESOLUTION, lag]) {
            if self.load_of_others(&page, load, 0.0) != load {
                tokio::time::sleep(wait).await;
                (page, load) = self.load_page().await;
            }
        }
        let scheduler = server::scheduler_cpu_seconds(&page);
        let slow_cpu = server::dialect_of(&page).and_then(|names| server::total(&page, names.slow_cpu?));
        let cpu_cores = slow_cpu.and_then(|seconds| self.identity.ledger.slow_cpu_cores(seconds));
        LoadReading {
            load: Load { cpu_cores, ..self.load_of_others(&page, load, 0.0) },
            cpu_seconds: [server::total(&page, "process_cpu_seconds_total"), scheduler],
            at: Instant::now(),
        }
    }

    /// For any time.
    pub async fn look(&self) -> Look {
        let ledger = &self.identity.ledger;
        let before = ledger.read();
        let (page, load) = self.load_page().await;
        let own = before.until(ledger.read());
        Look {
            load: self.load_of_others(&page, load, own.in_flight()),
            counters: server::counters_on(&page),
            own,
            page,
        }
    }

    /// `live` of the prober's requests are in flight.
    fn load_of_others(&self, page: &str, load: Load, live: f64) -> Load {
        without_own(load, live, self.lag(page).map_or([live; 2], |lag| self.identity.ledger.counted_within(lag)))
    }

    fn lag(&self, page: &str) -> Option<Duration> {
        self.identity.ledger.time_of(server::dialect_of(page)?.lag)
    }

    /// `None` if it publishes none, or does not answer.
    pub async fn read_settings(&self, look: &Look) -> Option<Settings> {
        let mut found = Vec::new();
        match server::dialect_of(&look.page)?.settings.as_ref()? {
            Published::Labels(metric) => found = server::settings::in_labels(&look.page, metric),
            Published::BesideVersion => {
                for (route, _) in self.identity.backend.version_routes() {
                    if found.is_empty() {
                        let reply = self.page(Some(&self.identity.url.join(route))).await;
                        found = server::settings::in_fields(&parse_bytes(reply.as_bytes()).unwrap_or_default());
                    }
                }
            }
        }
        let masked = found.into_iter().map(|(name, value)| (self.link.redact(name), self.link.redact(value)));
        Some(Settings(std::sync::Arc::new(masked.collect()))).filter(|settings| !settings.0.is_empty())
    }

    /// Where its load is read, if anywhere.
    pub fn load_url(&self) -> Option<SecretUrl> {
        let model = utf8_percent_encode(self.identity.model_id.expose(), NON_ALPHANUMERIC).to_string();
        let route = self.identity.backend.load_metrics().map(|names| names.route.replace("{model}", &model));
        let url = self.link.replica.target.metrics_url.clone().or_else(|| Some(self.identity.url.join(&route?)));
        // A router's page has the load of all its workers.
        url.filter(|_| {
            matches!(self.link.replica.pin, None | Some(Pin::Rank(_))) && self.identity.mesh_trouble().is_none()
        })
    }

    async fn load_page(&self) -> (String, Load) {
        let (dcgm, url) = (self.link.replica.target.dcgm.as_ref(), self.load_url());
        let (own, gpu) = tokio::join!(self.page(url.as_ref()), self.page(dcgm.map(|dcgm| &dcgm.url)));
        let own = if let Some(Pin::Rank(rank)) = &self.link.replica.pin { server::of_rank(&own, *rank) } else { own };
        let gpu_ratio = dcgm.and_then(|dcgm| {
            let ratio = if gpu.is_empty() {
                Err("DCGM's exporter does not answer".into())
            } else {
                server::gpu_ratio(&gpu, &dcgm.metric)
            };
            ratio.map_err(|cause| self.identity.learned.note(format!("the GPU's load is unknown: {cause}"))).ok()
        });
        let load = Load { gpu_ratio, ..server::load_on(&own) };
        (own, load)
    }

    async fn page(&self, url: Option<&SecretUrl>) -> String {
        let Some(url) = url else { return String::new() };
        let page = self.link.get(self.identity.backend, url, PATIENCE).await.ok().filter(|page| page.status == 200);
        page.map(|page| String::from_utf8_lossy(&page.body).into_owned()).unwrap_or_default()
    }
}

/// What is kept of one [`Look`] for the next.
#[derive(Clone, Copy)]
pub struct Counted(Counters, Own);

impl Look {
    pub fn counted(&self) -> Option<Counted> {
        Some(Counted(self.counters?, self.own))
    }

    /// `None` if the page does not say.
    pub fn speculates(&self) -> Option<bool> {
        Some(self.counters?.speculates)
    }
}

impl Counted {
    pub fn run(&self) -> Run {
        self.0.run
    }

    /// Whether it has made no token since then. An engine that hangs goes on showing its last queue.
    pub fn has_hung_since(&self, earlier: &Self) -> bool {
        let made = |of: &Self| [UserFigure::Ttft, UserFigure::Itl].map(|figure| of.0.totals[figure].count);
        made(self) == made(earlier) && made(self) != [0.0; 2]
    }

    pub fn users_since(&self, earlier: &Self) -> Totals {
        users_between((&earlier.0, &earlier.1), (&self.0, &self.1))
    }
}

impl LoadReading {
    /// The load from this reading to a later one.
    pub fn until(self, later: Self) -> Load {
        let span = later.at - self.at;
        let [cpu_cores, scheduler_cpu_cores] = [0, 1].map(|at| {
            let used = later.cpu_seconds[at]? - self.cpu_seconds[at]?;
            // A counter that fell belongs to a server that restarted.
            (used >= 0.0 && span >= SHORTEST_CPU_SPAN).then(|| used / span.as_secs_f64())
        });
        Load {
            cpu_cores: cpu_cores.or(later.load.cpu_cores),
            scheduler_cpu_cores,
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
        ..Load::default()
    }
}
