//! A daemon without I/O: the real registry and admission, made-up rounds, and a store in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::at;
use crate::detect::TurnedOff;
use crate::metrics::Metrics;
use crate::model::*;
use crate::report::{Digest, explanation, history_page, status_page};
use crate::schedule::{Admission, Now, Registry};

pub const RETENTION: Duration = Duration::from_secs(7 * 86_400);

/// What a replica does, and how it is probed.
#[derive(Clone, Debug)]
pub struct Pod {
    /// Those that are probed.
    pub workloads: Vec<&'static str>,
    pub model: &'static str,
    /// With one, its rounds have step times.
    pub revision: Option<&'static str>,
    pub speed: f64,
    pub overhead: f64,
    pub compile_seconds: f64,
    pub enforces: bool,
    pub is_up: bool,
    pub turned_off: TurnedOff,
}

impl Default for Pod {
    fn default() -> Self {
        let (workloads, turned_off) = (vec!["flat"], TurnedOff::default());
        Self {
            workloads,
            model: "m",
            revision: None,
            speed: 248.0,
            overhead: 0.1,
            compile_seconds: 0.1,
            enforces: true,
            is_up: true,
            turned_off,
        }
    }
}

pub struct Daemon {
    pub registry: Registry,
    pub admission: Admission,
    pub pods: BTreeMap<&'static str, Pod>,
    pub seconds: u64,
    pub stored: Restored,
    digest: Digest,
    /// Every event so far.
    pub events: Vec<Event>,
}

fn series(replica: &str, workload: &str) -> Series {
    Series {
        target: "chat".into(),
        replica: replica.into(),
        probe: "p".into(),
        workload: workload.into(),
        kind: Kind::Json,
    }
}

/// Such as "regressed overhead" or "finding busy".
pub fn said(events: &[Event]) -> Vec<String> {
    let about = |event: &Event| event.signal.map(SignalGroup::as_str).or(event.cause.map(Cause::as_str));
    events.iter().map(|event| format!("{} {}", event.state, about(event).unwrap_or_default()).trim().into()).collect()
}

impl Daemon {
    /// With baselines for these replicas.
    pub fn learned(pods: impl IntoIterator<Item = (&'static str, Pod)>) -> Self {
        let (registry, admission) =
            (Registry::new(Default::default(), RETENTION), Admission::new(&Default::default(), at(0)));
        let (pods, stored, digest) = (pods.into_iter().collect(), Restored::default(), Digest::new());
        let mut daemon = Self { registry, admission, pods, seconds: 0, stored, digest, events: Vec::new() };
        daemon.configure();
        assert_eq!(daemon.run(45), []);
        daemon
    }

    pub fn now(&self) -> Now {
        at(self.seconds)
    }

    pub fn store(&mut self, entry: Entry) -> Vec<Event> {
        self.stored.baselines.retain(|(kept, _)| entry.baselines.iter().all(|(series, _)| series != kept));
        self.stored.baselines.extend(entry.baselines);
        self.stored.notes.extend(self.admission.notes(None));
        entry.round.into_iter().for_each(|round| self.digest.add_round(round));
        for event in &entry.events {
            self.stored.open.apply(event);
            self.digest.add_event(event.clone());
        }
        self.events.extend(entry.events.clone());
        entry.events
    }

    fn configure(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for (name, pod) in self.pods.clone() {
            let probed = Vec::from_iter(pod.workloads.iter().map(|workload| (series(name, workload), pod.turned_off)));
            let entry = self.registry.set_probed(&series(name, "").replica_key(), &probed, self.now());
            events.extend(self.store(entry));
        }
        events
    }

    /// Changes a replica or its probe, as a reload or a look-up does.
    pub fn change(&mut self, name: &'static str, change: impl FnOnce(&mut Pod)) -> Vec<Event> {
        change(self.pods.entry(name).or_default());
        self.configure()
    }

    pub fn wait(&mut self, seconds: u64) -> Vec<Event> {
        self.seconds += seconds;
        self.admission.tick(self.now());
        let entry = self.registry.tick(|_| false, self.now());
        self.store(entry)
    }

    /// Starts again from the store alone, or from nothing if that cannot be read yet.
    pub fn restart(&mut self, stored: Restored) -> Vec<Event> {
        (self.registry, self.admission) =
            (Registry::new(Default::default(), RETENTION), Admission::new(&stored.notes, self.now()));
        let mut events = self.restore(stored);
        self.pods.retain(|_, pod| !pod.workloads.is_empty());
        events.extend(self.configure());
        events.extend(self.wait(1));
        events
    }

    pub fn restore(&mut self, stored: Restored) -> Vec<Event> {
        self.stored = stored.clone();
        let (entry, damaged) = self.registry.restore(stored, self.now());
        assert!(damaged.is_empty(), "{damaged:?}");
        self.store(entry)
    }

    pub fn accept(&mut self) -> Vec<Event> {
        let entry = self.registry.accept(|_| true, Some("planned"), self.now());
        self.store(entry)
    }

    pub fn undo(&mut self) -> Vec<Event> {
        let entry = self.registry.undo(|_| true, None, self.now());
        self.store(entry)
    }

    /// A round of each series every ten seconds, unless it is paused.
    pub fn run(&mut self, rounds: u32) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..rounds {
            events.extend(self.wait(10));
            for (name, pod) in self.pods.clone() {
                let status = TargetStatus {
                    target: "chat".into(),
                    replica: name.into(),
                    up: Some(pod.is_up),
                    ..Default::default()
                };
                let entry = self.registry.record_outage(&status, false, self.now());
                events.extend(self.store(entry));
                for workload in pod.workloads.iter().filter(|_| pod.is_up) {
                    if self.admission.allows(&"chat".into(), super::tokens(1)).is_ok() {
                        let entry = self.registry.record(
                            self.round(series(name, workload), &pod),
                            (None, None),
                            None,
                            self.now(),
                        );
                        events.extend(self.store(entry));
                    }
                }
            }
        }
        events
    }

    /// Workloads that start with the same letter send the same requests.
    fn round(&self, series: Series, pod: &Pod) -> Round {
        let wobble = |turn: f64| 1.0 + 0.002 * (self.seconds as f64 * turn).sin();
        let arm = |speed| ArmSummary {
            requests: 2,
            ok: 2,
            tokens_per_second: Some(TokensPerSecond(speed)),
            step: pod.revision.map(|_| Seconds(1.0 / speed)),
            ..Default::default()
        };
        let mut round =
            Round { setup: format!("{} {}", pod.model, &series.workload[..1]), ..Round::new(self.now().wall, series) };
        round.is_of_sidecar = pod.revision.is_some() && round.series.replica.is_empty();
        (round.model, round.revision, round.requests_digest) =
            (Some(pod.model.into()), pod.revision.map(Into::into), Some(1));
        round.control = arm(pod.speed * wobble(1.7));
        round.constrained = Some(arm(pod.speed * (1.0 - pod.overhead) * wobble(2.9)));
        round.overhead = round.overhead_of_arms();
        round.no_batch = Some(NoBatch::FixedConcurrency);
        round.load.running_requests = Some(0.0);
        round.enforced = Some(pod.enforces).filter(|_| !pod.turned_off.enforcement);
        round.costs.compile = Some(Seconds(pod.compile_seconds * wobble(0.7))).filter(|_| !pod.turned_off.compile_time);
        round
    }

    pub fn status(&self) -> Status {
        let replica = |(name, pod): (&&str, &Pod)| {
            let of_series = |workload: &&str| SeriesStatus::new(series(name, workload), 1);
            let series = pod.workloads.iter().map(of_series).collect();
            let mut status =
                TargetStatus { target: "chat".into(), replica: (*name).into(), series, ..Default::default() };
            self.registry.describe(&mut status);
            Arc::new(status)
        };
        Status {
            targets: self.pods.iter().filter(|(_, pod)| !pod.workloads.is_empty()).map(replica).collect(),
            ..Default::default()
        }
    }

    /// An incident that comes back with its old onset is the same one, so only its last event counts.
    fn assert_incidents_are_those_of_the_events(&self, report: &str) {
        let incidents = self
            .events
            .iter()
            .filter(|event| event.signal.is_none() && (event.opens().is_some() || !event.closes().is_empty()));
        let incidents = incidents.filter(|event| event.state != EventState::NewBaseline);
        let last: BTreeMap<_, _> =
            incidents.map(|event| ((&event.replica, event.subject(), event.since), event)).collect();
        for (how, words) in [
            (Conclusion::Recovered, "It recovered."),
            (Conclusion::Accepted, "It was accepted as normal: “planned”"),
            (Conclusion::Removed, "It was removed"),
            (Conclusion::NewBaseline, "Its baseline was replaced"),
        ] {
            let ended = last.values().filter(|event| event.conclusion() == Some(how));
            assert_eq!(report.matches(words).count(), ended.count(), "{words} in {report}");
        }
    }

    /// The open findings, such as "a constraints_slower page", once every view has been seen to agree on them.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let (status, mut metrics) = (self.status(), Vec::new());
        Metrics::default().render(&status, &mut metrics).unwrap();
        let (metrics, findings) = (String::from_utf8(metrics).unwrap(), Vec::from_iter(status.findings()));
        let mut shown = Vec::from_iter(findings.iter().map(|of| (of.replica.clone(), Subject::Finding(of.cause))));
        for of in status.targets.iter().flat_map(|target| &target.series) {
            let Series { replica, probe, workload, .. } = &of.series;
            let regressed = of.signals.iter().filter(|signal| signal.regressed);
            shown.extend(
                regressed.map(|of| (replica.clone(), Subject::Regression(probe.clone(), workload.clone(), of.signal))),
            );
        }
        shown.sort();
        let stored = self.stored.open.all().map(|event| (event.replica.clone(), event.opens().unwrap()));
        let (outages, stored): (Vec<_>, Vec<_>) = stored.partition(|(_, subject)| *subject == Subject::Outage);
        assert_eq!(shown, stored, "the status and the store");

        let raised = |family| metrics.lines().filter(|row| row.starts_with(family) && row.ends_with(" 1")).count();
        assert_eq!(raised("decodewatch_finding{") + raised("decodewatch_regression{"), shown.len(), "{metrics}");
        let (explained, page) =
            (explanation(&status), status_page(&status, &self.digest, &Default::default(), self.now().wall));
        assert_eq!(explained.matches("  Since: ").count(), findings.len(), "{explained}");
        assert!(findings.iter().all(|finding| explained.contains(&finding.summary)), "{explained}");
        let is_red = page.contains("has regressed on");
        assert!(is_red || findings.iter().all(|finding| !finding.pages), "{page}");
        assert!(!is_red || !shown.is_empty(), "{page}");
        let report = history_page(&self.digest, &[], self.now().wall);
        assert_eq!(report.matches("It had not ended").count(), findings.len() + outages.len(), "{report}");
        self.assert_incidents_are_those_of_the_events(&report);
        findings.iter().map(|of| format!("{} {} {}", of.replica, of.cause, of.level()).trim().into()).collect()
    }
}
