//! What requests share: the settings, the running batch, and the record of what really happened.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::answer::Answers;
use super::timing::{Luck, Token};
use super::users::{FULL_BATCH, Users};
use super::{Fault, Settings};

const CPU_SECONDS_PER_TOKEN: f64 = 1e-4;
const GPU_ACTIVITY: f64 = 0.7;

pub struct Engine {
    settings: Mutex<Arc<Settings>>,
    pub answers: Answers,
    arrivals: AtomicU64,
    running: AtomicU32,
    running_constrained: AtomicU32,
    /// Of the running requests, those that have a slot.
    admitted: AtomicU32,
    /// The sum of their masks in the present step.
    mask_nanos: AtomicU64,
    tokens: AtomicU64,
    truth: Mutex<Truth>,
    users: Mutex<Users>,
    /// Until then no step ends.
    compiles_until: Mutex<Instant>,
    /// Other users' time is counted from this.
    started: Instant,
}

/// What has happened since it was last asked for.
#[derive(Default)]
struct Truth {
    requests: u64,
    constrained: u64,
    tokens: u64,
    peak_running: u32,
    connections: u64,
    ttft: Mean,
    tpot: Mean,
}

#[derive(Default)]
struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    fn get(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self {
            users: Mutex::new(Users::new(settings.seed)),
            compiles_until: Instant::now().into(),
            started: Instant::now(),
            settings: Mutex::new(Arc::new(settings)),
            answers: Answers::default(),
            arrivals: 0.into(),
            running: 0.into(),
            running_constrained: 0.into(),
            admitted: 0.into(),
            mask_nanos: 0.into(),
            tokens: 0.into(),
            truth: Mutex::default(),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    pub fn set<T>(&self, change: impl FnOnce(&mut Settings) -> T) -> T {
        change(Arc::make_mut(&mut lock(&self.settings)))
    }

    pub fn count_connection(&self) {
        lock(&self.truth).connections += 1;
    }

    pub fn take_truth(&self) -> Value {
        let running = self.running.load(Relaxed);
        let truth = std::mem::replace(&mut *lock(&self.truth), Truth { peak_running: running, ..Truth::default() });
        json!({
            "requests": truth.requests,
            "constrained": truth.constrained,
            "tokens": truth.tokens,
            "peak_running": truth.peak_running,
            "connections": truth.connections,
            "mean_ttft_seconds": truth.ttft.get(),
            "mean_tpot_seconds": truth.tpot.get(),
        })
    }

    pub fn metrics(&self) -> String {
        let settings = self.settings();
        let model = settings.model.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels = format!("{{engine=\"0\",model_name=\"{model}\"}}");
        let users = lock(&self.users).batch(self.started.elapsed().as_secs_f64(), &settings);
        let all = f64::from(self.running.load(Relaxed)) + f64::from(settings.busy);
        let own = all.min(settings.slots.into());
        let tokens = self.tokens.load(Relaxed) as f64;
        [
            ("vllm:num_requests_running", "gauge", &labels[..], own + f64::from(users.running)),
            (
                "vllm:num_requests_waiting",
                "gauge",
                &labels,
                all - own + f64::from(settings.waiting) + f64::from(users.waiting),
            ),
            ("vllm:kv_cache_usage_perc", "gauge", &labels, (own / FULL_BATCH as f64 + users.kv_cache).min(1.0)),
            ("vllm:generation_tokens_total", "counter", &labels, tokens),
            (
                "vllm:spec_decode_num_drafts_total",
                "counter",
                &labels,
                if settings.draft_acceptance > 0.0 { tokens } else { 0.0 },
            ),
            ("process_cpu_seconds_total", "counter", "", tokens * CPU_SECONDS_PER_TOKEN),
            // A DCGM exporter's. The GPU waits for as long as masks are being built.
            ("DCGM_FI_PROF_SM_ACTIVE", "gauge", "{gpu=\"0\"}", GPU_ACTIVITY * (1.0 - settings.overhead.max(0.0))),
        ]
        .map(|(name, kind, labels, value)| {
            format!("# HELP {name} Simulated.\n# TYPE {name} {kind}\n{name}{labels} {value:?}\n")
        })
        .concat()
    }
}

/// One generation request, which is in the batch until it is dropped.
pub struct Job {
    engine: Arc<Engine>,
    pub settings: Arc<Settings>,
    pub number: u64,
    pub arrived: Instant,
    pub fault: Fault,
    pub luck: Luck,
    constrained: bool,
    has_slot: bool,
    mask_nanos: u64,
    tokens: u32,
    /// When the first and the latest token left.
    span: Option<(Instant, Instant)>,
}

impl Job {
    pub fn start(engine: Arc<Engine>, settings: Arc<Settings>, arrived: Instant, constrained: bool) -> Self {
        let number = engine.arrivals.fetch_add(1, Relaxed);
        let mut random = StdRng::seed_from_u64(settings.seed.rotate_left(32) ^ number);
        let fault = if random.random::<f64>() < settings.fault_rate { settings.fault } else { Fault::None };
        let luck = Luck::new(&mut random, &settings);
        let running = engine.running.fetch_add(1, Relaxed) + 1;
        engine.running_constrained.fetch_add(constrained.into(), Relaxed);
        let mut truth = lock(&engine.truth);
        truth.requests += 1;
        truth.constrained += u64::from(constrained);
        truth.peak_running = truth.peak_running.max(running);
        drop(truth);
        Self {
            engine,
            settings,
            number,
            arrived,
            fault,
            luck,
            constrained,
            has_slot: false,
            mask_nanos: 0,
            tokens: 0,
            span: None,
        }
    }

    /// Waits until the batch has room for it. Its time to the first token starts then.
    pub async fn take_slot(&mut self) {
        let free = self.settings.slots.saturating_sub(self.settings.busy).max(1);
        while self.engine.admitted.fetch_update(Relaxed, Relaxed, |taken| (taken < free).then_some(taken + 1)).is_err()
        {
            tokio::time::sleep(Duration::from_millis(1)).await;
            self.arrived = Instant::now();
        }
        self.has_slot = true;
    }

    pub fn is_beside_mask(&self) -> bool {
        !self.constrained && self.engine.running_constrained.load(Relaxed) > 0
    }

    pub fn is_among_masks(&self) -> bool {
        self.constrained && self.engine.running_constrained.load(Relaxed) > 1
    }

    /// The wait for other users' prefills, before this request's own.
    pub fn queue_time(&self) -> Duration {
        let now = (self.arrived - self.engine.started).as_secs_f64();
        millis(1e3 * lock(&self.engine.users).queue(now, &self.settings))
    }

    /// The time that a token takes whose step starts at `start`, in the batch as it now is. Thinking has no `mask_ms`.
    pub fn token_time(&mut self, start: Instant, mask_ms: Option<f64>) -> Duration {
        let mask_ms = mask_ms.filter(|_| self.constrained);
        let (is_masked, own) = (mask_ms.is_some(), (1e6 * mask_ms.unwrap_or_default()) as u64);
        let change = own.wrapping_sub(std::mem::replace(&mut self.mask_nanos, own));
        let token = Token {
            neighbours: f64::from(self.engine.running.load(Relaxed).min(self.settings.slots)) - 1.0,
            is_masked,
            is_beside_mask: self.is_beside_mask(),
            masks_ms: self.engine.mask_nanos.fetch_add(change, Relaxed).wrapping_add(change) as f64 / 1e6,
        };
        let now = (start - self.engine.started).as_secs_f64();
        let stall = lock(&self.engine.compiles_until).saturating_duration_since(start);
        stall + millis(1e3 * self.luck.token_seconds(token, now, &mut lock(&self.engine.users), &self.settings))
    }

    /// Returns how many milliseconds its first token waits for that.
    pub fn compile(&self, ms: f64) -> f64 {
        if !self.settings.compile_stalls {
            return ms;
        }
        let mut until = lock(&self.engine.compiles_until);
        *until = self.arrived.max(*until) + millis(ms);
        1e3 * (*until - self.arrived).as_secs_f64()
    }

    pub fn count_token(&mut self) {
        let now = Instant::now();
        self.span = Some((self.span.map_or(now, |(first, _)| first), now));
        self.tokens += 1;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.engine.running.fetch_sub(1, Relaxed);
        self.engine.running_constrained.fetch_sub(self.constrained.into(), Relaxed);
        self.engine.admitted.fetch_sub(self.has_slot.into(), Relaxed);
        self.engine.mask_nanos.fetch_sub(self.mask_nanos, Relaxed);
        self.engine.tokens.fetch_add(self.tokens.into(), Relaxed);
        let Some((first, last)) = self.span else { return };
        let mut truth = lock(&self.engine.truth);
        truth.tokens += u64::from(self.tokens);
        truth.ttft.add((first - self.arrived).as_secs_f64());
        if self.tokens > 1 {
            truth.tpot.add((last - first).as_secs_f64() / f64::from(self.tokens - 1));
        }
    }
}

/// Any number as a time from nothing to a day.
pub fn millis(millis: f64) -> Duration {
    Duration::try_from_secs_f64((millis / 1e3).clamp(0.0, 86_400.0)).unwrap_or_default()
}
