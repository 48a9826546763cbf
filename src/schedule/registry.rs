//! The one owner of every series' life.
//!
//! ```text
//!     stored ──→ absent ⇄ present ←── new
//!                  │
//!                  └──→ forgotten, once the retention has passed
//! ```
//!
//! An absent series shows nowhere, and keeps all that is known of it. Each change returns what is to be stored, with
//! the events that open and close findings, so the store and the status cannot differ.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Now;
use crate::detect::{BurstNeed, Detector, Ending, GateQuestion, Imported, Key, RestoreError, TurnedOff, key};
use crate::model::{
    Answerer, BaselineFile, DetectorOptions, Entry, Event, Evidence, FieldCosts, LastBurst, Outcome, Replica,
    ReplicaKey, Restored, Round, Series, ServerReading, Subject, TargetName, TargetStatus, stable_hash,
};
use crate::rollout::Gate;
use crate::step::Profile;

/// Past this many absent series, those that have been away longest are forgotten, but none before `LEAST_KEPT`.
const MOST_ABSENT: usize = 5000;
const LEAST_KEPT: Duration = Duration::from_secs(3600);
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
enum Phase {
    /// `saved` is when its state last went to the store.
    Present {
        saved: Option<Instant>,
    },
    Absent {
        since: Instant,
    },
}

struct Life {
    series: Series,
    phase: Phase,
    last_failure: Option<Arc<Evidence>>,
    last_bad_answer: Option<Arc<Evidence>>,
}

pub struct Registry {
    detector: Detector,
    lives: BTreeMap<ReplicaKey, BTreeMap<Key, Life>>,
    retention: Duration,
    swept: Option<Instant>,
}

impl Life {
    fn keep(&mut self, evidence: Evidence) {
        let evidence = Arc::new(evidence);
        if evidence.failure.outcome == Outcome::Ok {
            self.last_bad_answer = Some(evidence.clone());
        }
        self.last_failure = Some(evidence);
    }

    fn is_present(&self) -> bool {
        matches!(self.phase, Phase::Present { .. })
    }
}

impl Registry {
    pub fn new(options: DetectorOptions, retention: Duration) -> Self {
        Self { detector: Detector::new(options), lives: BTreeMap::new(), retention, swept: None }
    }

    pub fn set_options(&mut self, options: DetectorOptions, retention: Duration) {
        (self.detector.options, self.retention) = (options, retention);
    }

    /// A series that is new starts absent.
    fn life(&mut self, series: &Series, now: Now) -> &mut Life {
        let phase = Phase::Absent { since: now.instant };
        let new = || Life { series: series.clone(), phase, last_failure: None, last_bad_answer: None };
        self.lives.entry(series.replica_key()).or_default().entry(key(series)).or_insert_with(new)
    }

    fn is_probed(&self, replica: &ReplicaKey) -> bool {
        self.lives.get(replica).is_some_and(|lives| lives.values().any(Life::is_present))
    }

    fn all(&self) -> impl Iterator<Item = &Life> {
        self.lives.values().flat_map(BTreeMap::values)
    }

    /// Takes in what was stored, in place of anything learned meanwhile. Also returns the baselines that are damaged.
    pub fn restore(&mut self, mut restored: Restored, now: Now) -> (Entry, Vec<(Series, RestoreError)>) {
        let mut damaged = Vec::new();
        for (series, text) in restored.baselines {
            match self.detector.restore(&series, &text) {
                Ok(()) => _ = self.life(&series, now),
                Err(error) => damaged.push((series, error)),
            }
        }
        restored.evidence.sort_by_key(|evidence| evidence.time);
        for evidence in restored.evidence {
            let life = self.life(&evidence.series, now);
            if life.last_failure.as_ref().is_none_or(|kept| kept.time <= evidence.time) {
                life.keep(evidence);
            }
        }
        self.detector.open = restored.open;
        let present = self.lives.iter().filter(|(_, lives)| lives.values().any(Life::is_present));
        let events = present.flat_map(|(replica, _)| self.detector.announce(replica, now.wall, Ending::Restored));
        (Entry { events: events.collect(), ..Entry::default() }, damaged)
    }

    /// Says which series are probed on a replica from now on. Its others become absent.
    pub fn set_probed(&mut self, replica: &ReplicaKey, probed: &[(Series, TurnedOff)], now: Now) -> Entry {
        let staying: BTreeSet<Key> = probed.iter().map(|(series, _)| key(series)).collect();
        let lives = self.lives.get_mut(replica).into_iter().flatten();
        let mut left = Vec::new();
        for (_, life) in lives.filter(|(key, life)| life.is_present() && !staying.contains(key)) {
            life.phase = Phase::Absent { since: now.instant };
            self.detector.suspend(&life.series);
            left.push(life.series.clone());
        }
        for (series, turned_off) in probed {
            self.detector.resume(series, *turned_off, now.wall);
            let life = self.life(series, now);
            life.series = series.clone();
            if !life.is_present() {
                life.phase = Phase::Present { saved: None };
            }
        }
        let ending = if probed.is_empty() { Ending::ReplicaGone } else { Ending::Reconfigured };
        Entry { events: self.detector.announce(replica, now.wall, ending), ..self.save(&left) }
    }

    /// Lets a replica's series be found again under another target's name.
    pub fn locate(&mut self, replica: &Replica) {
        let parts = [replica.address.map(|address| address.to_string()), replica.pin.as_ref().map(ToString::to_string)];
        let address = String::from_iter(parts.into_iter().flatten());
        self.detector.locate(&replica.key(), stable_hash(&[&replica.url.to_string(), &address]));
    }

    pub fn record(
        &mut self,
        round: Round,
        (profile, of_masks): (Option<&Profile>, Option<FieldCosts>),
        evidence: Option<Evidence>,
        now: Now,
    ) -> Entry {
        let events = self.detector.observe(&round);
        self.detector.observe_profile(&round.series, profile, of_masks);
        let life = self.life(&round.series, now);
        life.phase = Phase::Present { saved: Some(now.instant) };
        evidence.iter().for_each(|evidence| life.keep(evidence.clone()));
        let saved = self.save([&round.series]);
        Entry { round: Some(round), events, evidence: evidence.as_ref().map(Evidence::without_customer_text), ..saved }
    }

    pub fn record_reading(&mut self, replica: &ReplicaKey, reading: &ServerReading) -> Entry {
        let events = self.detector.observe_reading(replica, reading);
        // Each series stores what is known of its server, and the newest copy counts.
        let present = self.lives.get(replica).into_iter().flat_map(BTreeMap::values).filter(|life| life.is_present());
        let saved = present
            .filter(|_| !events.is_empty())
            .find_map(|life| Some((life.series.clone(), self.detector.save(&life.series)?)));
        Entry { events, baselines: saved.into_iter().collect(), ..Entry::default() }
    }

    /// Whether a request of the series has ever been timed.
    pub fn has_measured(&self, series: &Series) -> bool {
        self.detector.has_measured(series)
    }

    /// Begins or ends a replica's outage, as its status says. `has_answered` is of the round that has just ended.
    pub fn record_outage(&mut self, status: &TargetStatus, has_answered: bool, now: Now) -> Entry {
        let replica = (status.target.clone(), status.replica.clone());
        let up = status.up.filter(|_| self.is_probed(&replica)).map(|up| up || has_answered);
        let event = up.and_then(|up| self.detector.set_up(&replica, up, status.problem.as_deref(), now.wall));
        Entry { events: event.into_iter().collect(), ..Entry::default() }
    }

    /// Takes the present levels of the chosen series as normal.
    pub fn accept(&mut self, is_chosen: impl Fn(&Series) -> bool, reason: Option<&str>, now: Now) -> Entry {
        let chosen = self.chosen(|life| life.is_present() && is_chosen(&life.series));
        let events = self.detector.accept(&chosen, now.wall);
        Entry { events: with_reason(events, reason), ..self.save(&chosen) }
    }

    /// Undoes the latest acceptance among the chosen series.
    pub fn undo(&mut self, is_chosen: impl Fn(&Series) -> bool, reason: Option<&str>, now: Now) -> Entry {
        let mut chosen = self.chosen(|life| is_chosen(&life.series));
        let events = self.detector.undo(&chosen, now.wall);
        let named = |event: &Event| {
            ((event.target.clone(), event.replica.clone()), (event.probe.clone(), event.workload.clone()))
        };
        let undone: BTreeSet<_> = events.iter().map(named).collect();
        chosen.retain(|series| undone.contains(&(series.replica_key(), key(series))));
        Entry { events: with_reason(events, reason), ..self.save(&chosen) }
    }

    pub fn export(&self, is_chosen: impl Fn(&Series) -> bool) -> BaselineFile {
        self.detector.export(&self.chosen(|life| life.is_present() && is_chosen(&life.series)))
    }

    /// Replaces the baselines of the chosen series. Also says why any of them kept its own.
    pub fn import(&mut self, is_chosen: impl Fn(&Series) -> bool, file: &Imported, now: Now) -> (Entry, Vec<String>) {
        let chosen = self.chosen(|life| life.is_present() && is_chosen(&life.series));
        let (events, passed_over) = self.detector.import(&chosen, file, now.wall);
        (Entry { events, ..self.save(&chosen) }, passed_over)
    }

    /// Series that have no baseline start from these.
    pub fn start_from(&mut self, file: Imported) {
        self.detector.imported = file;
    }

    pub fn gate(&self, question: &GateQuestion<'_>) -> Gate {
        self.detector.gate(question)
    }

    fn chosen(&self, is_chosen: impl Fn(&Life) -> bool) -> Vec<Series> {
        self.all().filter(|life| is_chosen(life)).map(|life| life.series.clone()).collect()
    }

    /// Closes what was open on replicas that disappeared while the daemon was down, and applies the retention.
    /// `is_awaited` says of a target that its replicas are not known yet.
    pub fn tick(&mut self, is_awaited: impl Fn(&TargetName) -> bool, now: Now) -> Entry {
        let gone = self.detector.open.replicas().filter(|replica| !self.is_probed(replica) && !is_awaited(&replica.0));
        let gone: Vec<ReplicaKey> = gone.cloned().collect();
        let events = gone.iter().flat_map(|gone| self.detector.announce(gone, now.wall, Ending::ReplicaGone)).collect();
        let interval = (self.retention / 8).min(LONGEST_SWEEP_INTERVAL);
        if self.swept.is_some_and(|swept| now.instant - swept < interval) {
            return Entry { events, ..Entry::default() };
        }
        self.swept = Some(now.instant);
        self.forget_old(&is_awaited, now.instant);
        // The store drops a baseline that is not written within the retention, as during a long pause.
        let mut unsaved = Vec::new();
        for life in self.lives.values_mut().flat_map(BTreeMap::values_mut) {
            let is_due = match life.phase {
                Phase::Present { saved } => saved.is_none_or(|saved| now.instant - saved >= self.retention / 4),
                Phase::Absent { .. } => false,
            };
            if is_due {
                life.phase = Phase::Present { saved: Some(now.instant) };
                unsaved.push(life.series.clone());
            }
        }
        Entry { events, ..self.save(&unsaved) }
    }

    fn forget_old(&mut self, is_awaited: impl Fn(&TargetName) -> bool, now: Instant) {
        let away = |life: &Life| match life.phase {
            Phase::Absent { since } if !is_awaited(&life.series.target) => Some((now - since, life.series.clone())),
            _ => None,
        };
        let mut absent: Vec<(Duration, Series)> = self.all().filter_map(away).collect();
        absent.sort();
        for (rank, (away, series)) in absent.into_iter().enumerate() {
            if away > self.retention || (rank >= MOST_ABSENT && away > LEAST_KEPT) {
                self.detector.forget(&series);
                self.lives.get_mut(&series.replica_key()).map(|lives| lives.remove(&key(&series)));
            }
        }
        self.lives.retain(|_, lives| !lives.is_empty());
    }

    fn save<'a>(&self, all: impl IntoIterator<Item = &'a Series>) -> Entry {
        let baselines = all.into_iter().filter_map(|series| Some((series.clone(), self.detector.save(series)?)));
        Entry { baselines: baselines.collect(), ..Entry::default() }
    }

    /// For a store that may have lost them.
    pub fn all_baselines(&self) -> Vec<(Series, String)> {
        self.save(self.all().map(|life| &life.series)).baselines
    }

    pub fn answered_by(&self, replica: &ReplicaKey) -> Option<Answerer> {
        self.detector.answered_by(replica)?.parse().ok()
    }

    pub fn knows(&self, series: &Series) -> bool {
        self.lives.get(&series.replica_key()).is_some_and(|lives| lives.contains_key(&key(series)))
    }

    pub fn wants_round(&self, series: &Series) -> bool {
        self.detector.wants_round(series)
    }

    pub fn burst_need(&self, series: &Series) -> BurstNeed {
        self.detector.burst_need(series)
    }

    pub fn last_burst(&self, replica: &ReplicaKey) -> Option<&LastBurst> {
        self.detector.last_burst(replica)
    }

    pub fn is_confirming(&self, series: &Series) -> bool {
        self.detector.is_confirming(series)
    }

    pub fn describe_server(&self, status: &mut TargetStatus) {
        self.detector.describe_server(status);
    }

    /// Adds a replica's findings to its status, and each series' signals, costly fields and last failure.
    pub fn describe(&self, status: &mut TargetStatus) {
        let replica = (status.target.clone(), status.replica.clone());
        // It takes a diagnosis, and most replicas have no alarm.
        let unpaged = LazyCell::new(|| {
            let alarms = self.detector.unpaged(&replica).into_iter();
            BTreeMap::from_iter(alarms.map(|(workload, signal, why)| ((workload, signal), why)))
        });
        for of in &mut status.series {
            (of.signals, of.fields) = (self.detector.status(&of.series), self.detector.fields(&of.series));
            for signal in of.signals.iter_mut().filter(|signal| signal.regressed) {
                signal.no_page = unpaged.get(&(of.series.workload.clone(), signal.signal)).copied();
            }
            self.detector.describe_bursts(of);
            of.revision = self.detector.revision(&of.series);
            if let Some(life) = self.lives.get(&replica).and_then(|lives| lives.get(&key(&of.series))) {
                (of.last_failure, of.last_bad_answer) = (life.last_failure.clone(), life.last_bad_answer.clone());
            }
        }
        self.detector.describe_server(status);
        status.findings = self.detector.findings(&replica);
        let outage = self.detector.open.of(&replica).get(&Subject::Outage);
        status.attendance.had_rounds = self.detector.had_rounds(&replica);
        status.down_since = outage.map(|event| event.time).filter(|_| status.up == Some(false));
    }
}

fn with_reason(events: Vec<Event>, reason: Option<&str>) -> Vec<Event> {
    events.into_iter().map(|event| Event { reason: reason.map(Into::into), ..event }).collect()
}
