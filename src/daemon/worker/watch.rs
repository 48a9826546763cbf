//! Reads a server's own pages between its rounds, and beside a round that takes long. A server that is too busy to be
//! probed is still watched.

use std::time::{Duration, Instant};

use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::Worker;
use crate::client::{Counted, Endpoint};
use crate::daemon::now;
use crate::model::{EventState, Load, ServerReading, UserFigure};

const INTERVAL: Duration = Duration::from_secs(15);
/// With a sparse schedule, so many readings are taken for each round. The server may be one that sleeps when idle.
const READINGS_A_ROUND: u32 = 4;
/// Settings are read again after a restart, and after so many readings.
const READINGS_A_SETTINGS: u32 = 20;

/// Probes of a target that scales to zero go on for so long after its last user.
const USERS_STAY: Duration = Duration::from_secs(60);

pub type Looking = LocalBoxFuture<'static, (ServerReading, Option<Counted>)>;

pub struct Watch {
    /// When the last reading began. `None` before the first.
    last: Option<Instant>,
    /// When the job under way began.
    pub job_started: Instant,
    counted: Option<Counted>,
    readings_since_settings: Option<u32>,
    /// Of the last reading.
    pub is_overloaded: bool,
    /// The server has changed, and the worker has yet to act on that.
    has_changed: bool,
    /// Its page has stopped answering, and no round has run since.
    pub has_gone_silent: bool,
    /// When it last had requests of others. A replica that has just turned up was started for some.
    users_seen: Instant,
}

impl Watch {
    pub fn new() -> Self {
        let (last, counted, readings_since_settings, is_overloaded, has_changed, has_gone_silent) = Default::default();
        let now = Instant::now();
        Self {
            last,
            job_started: now,
            counted,
            readings_since_settings,
            is_overloaded,
            has_changed,
            has_gone_silent,
            users_seen: now,
        }
    }

    pub fn has_users(&self) -> bool {
        self.users_seen.elapsed() < USERS_STAY
    }
}

impl Worker {
    /// `None` if the server has no page to read.
    pub(super) fn next_look(&self) -> Option<Instant> {
        let shortest = self.probes.iter().map(|(_, cadence)| cadence.shortest).min()?;
        let is_urgent = self.watch.is_overloaded || self.server.replica.target.scales_to_zero;
        let interval = if is_urgent { INTERVAL } else { INTERVAL.max(shortest / READINGS_A_ROUND) };
        let due = self.watch.last.map_or(self.watch.job_started, |last| last + interval);
        // Writing the page takes the server's time, which a round should not be made to measure.
        let due = if self.running.is_some() { due.max(self.watch.job_started + INTERVAL) } else { due };
        (self.looking.is_none() && self.server.has_load_page).then_some(due)
    }

    pub(super) fn look(&mut self) {
        self.watch.last = Some(Instant::now());
        let is_paused = self.shared.recorder.is_paused(&self.server.replica.target.name);
        let opening = self.server.endpoint_anyhow();
        let wants_settings = self.watch.readings_since_settings.is_none_or(|count| count >= READINGS_A_SETTINGS);
        let (shared, last) = (self.shared.clone(), self.watch.counted);
        let reading = async move {
            let _permit = shared.descriptors.take(0).await;
            match opening.await.filter(|_| !is_paused) {
                Some(endpoint) => read(&endpoint, last, wants_settings).await,
                None => (ServerReading { time: Utc::now(), ..ServerReading::default() }, None),
            }
        };
        self.looking = Some(reading.boxed_local());
    }

    pub(super) fn take_reading(&mut self, (reading, counted): (ServerReading, Option<Counted>)) {
        let (watch, recorder) = (&mut self.watch, &self.shared.recorder);
        let entry = recorder.registry.borrow_mut().record_reading(&self.server.replica.key(), &reading);
        watch.has_changed |= entry.events.iter().any(|event| event.state == EventState::ServerChanged);
        recorder.commit_soon(entry);
        // A server that is still starting may give its metrics, and not yet its settings.
        let count = watch.readings_since_settings.filter(|_| !watch.has_changed).map(|count| count + 1);
        watch.readings_since_settings = reading.settings.as_ref().map(|_| 0).or(count);
        let is_paused = recorder.is_paused(&self.server.replica.target.name);
        watch.has_gone_silent |=
            !is_paused && self.server.status.load.running_requests.is_some() && reading.load.running_requests.is_none();
        (watch.counted, watch.is_overloaded) = (counted, reading.is_overloaded == Some(true));
        let Load { running_requests, waiting_requests, .. } = reading.load;
        if running_requests > Some(0.0) || waiting_requests > Some(0.0) || reading.users[UserFigure::Ttft].count > 0.0 {
            watch.users_seen = Instant::now();
        }
        self.follow_reading();
        if reading.load.running_requests.is_some() {
            self.server.hear(reading.load);
        } else {
            self.server.status.load = Load::default();
        }
        let outage = self.shared.recorder.registry.borrow_mut().record_outage(&self.server.status, false, now());
        self.shared.recorder.commit_soon(outage);
        self.post();
    }

    /// A job works on a copy of the server, so this is done again at its end.
    pub(super) fn follow_reading(&mut self) {
        if self.running.is_none() && std::mem::take(&mut self.watch.has_changed) {
            self.server.start_again();
        }
        self.server.is_overloaded = self.watch.is_overloaded;
    }
}

async fn read(endpoint: &Endpoint, last: Option<Counted>, wants_settings: bool) -> (ServerReading, Option<Counted>) {
    let look = endpoint.look().await;
    let (counted, time) = (look.counted(), Utc::now());
    let both = counted.zip(last);
    let is_same_run =
        both.is_some_and(|(now, last)| now.run().id == last.run().id && now.run().requests >= last.run().requests);
    let has_hung = both.is_some_and(|(now, last)| now.has_hung_since(&last));
    let reading = ServerReading {
        time,
        load: look.load,
        is_overloaded: endpoint.link.replica.target.is_overloaded(&look.load).map(|is_long| is_long && !has_hung),
        run: counted.as_ref().map(Counted::run),
        settings: if wants_settings || !is_same_run { endpoint.read_settings(&look).await } else { None },
        users: both.map(|(now, last)| now.users_since(&last)).unwrap_or_default(),
    };
    (reading, counted)
}
