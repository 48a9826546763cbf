//! Carries out what the operator asks.

use std::collections::BTreeSet;

use chrono::Utc;

use super::now;
use super::supervisor::Supervisor;
use crate::control::{Answer, Change, CommandError, Question, Selection};
use crate::detect::{GateQuestion, Key};
use crate::model::{DiscoveryStatus, Entry, Pause, REVISION_LABEL, TargetName};
use crate::rollout::{Gate, GateVerdict};

impl Supervisor {
    /// A change succeeds only if it would outlast a kill.
    pub(super) async fn execute(&mut self, change: Change) -> Answer {
        let is_lasting = !matches!(change, Change::RunNow(_));
        let said = self.apply(change).await?;
        let Some(cause) = self.shared.recorder.unsaved().filter(|_| is_lasting) else { return Ok(said) };
        let warning = format!(
            "the daemon cannot store its state: {cause}. Any change holds for now and is stored as soon as possible, but \
             a restart would undo it."
        );
        tracing::warn!("{warning}");
        Err(CommandError::NotStored(format!("{warning}\n{said}")))
    }

    async fn apply(&mut self, change: Change) -> Answer {
        let registry = &self.shared.recorder.registry;
        match change {
            Change::Pause { target, lasting } => {
                let until = lasting
                    .map(|lasting| Utc::now().checked_add_signed(lasting).ok_or("`for` is too long"))
                    .transpose()?;
                let end = until.map_or_else(
                    || "`decodewatch resume`".into(),
                    |until| until.format("%Y-%m-%d %H:%M:%S UTC").to_string(),
                );
                Ok(logged(format!("Paused {} until {end}.", self.set_pause(target, Some(Pause { until })).await?)))
            }
            Change::Resume { target } => Ok(logged(format!("Resumed {}.", self.set_pause(target, None).await?))),
            Change::Accept { chosen, reason } => {
                self.count(&chosen)?;
                let entry = registry.borrow_mut().accept(|series| chosen.has(series), reason.as_deref(), now());
                let said =
                    self.publish(entry).await.map(|said| format!("{said}\n`decodewatch baseline undo` reverts this."));
                Ok(said.unwrap_or_else(|| "None of the selected series is regressed, so nothing changed.".into()))
            }
            Change::Undo { chosen, reason } => {
                self.check_target(chosen.target.as_ref())?;
                let entry = registry.borrow_mut().undo(|series| chosen.has(series), reason.as_deref(), now());
                self.publish(entry).await.ok_or_else(|| "nothing there has an acceptance to undo".into())
            }
            Change::Import { chosen, file } => {
                self.count(&chosen)?;
                let (entry, passed_over) = registry.borrow_mut().import(|series| chosen.has(series), &file, now());
                match self.publish(entry).await {
                    Some(said) => Ok([vec![said], passed_over].concat().join("\n")),
                    None => Err(format!("no baseline was imported:\n{}", passed_over.join("\n")).into()),
                }
            }
            Change::RunNow(selection) => {
                let count = self.count(&selection)?;
                self.fleet.run_now(&selection);
                Ok(format!("A round is now due in {count} series."))
            }
        }
    }

    pub(super) fn answer(&self, question: Question) -> Answer {
        let registry = self.shared.recorder.registry.borrow();
        let json = match question {
            Question::Gate { target, revisions, is_canary, margin } => {
                self.check_target(Some(&target))?;
                let status = self.shared.status_cache.status();
                let is_lost = |of: &DiscoveryStatus| of.target == target && (of.pending || of.error.is_some());
                if revisions[1].is_none() && status.discovery.iter().any(is_lost) {
                    let reason = "The list of replicas is not up to date, so the newest revision is unknown.".into();
                    let gate = Gate::because(GateVerdict::Undecided, reason, revisions, margin);
                    return Ok(serde_json::to_string(&gate).map_err(|error| error.to_string())?);
                }
                let replicas = status.targets.iter().filter(|replica| replica.target == target);
                let overhead_ceiling = |(name, _): &Key| {
                    self.plan.probes_of(&target).find(|probe| probe.name == *name)?.method.slo.overhead
                };
                let mut gate = registry.gate(&GateQuestion {
                    target: &target,
                    revisions: revisions.each_ref().map(Option::as_deref),
                    series: BTreeSet::from_iter(
                        replicas
                            .clone()
                            .flat_map(|of| &of.series)
                            .map(|of| (of.series.probe.clone(), of.series.workload.clone())),
                    ),
                    is_canary,
                    listed: replicas
                        .clone()
                        .filter_map(|of| Some(of.labels.get(REVISION_LABEL)?.as_str()))
                        .filter(|name| !name.is_empty())
                        .collect(),
                    margin,
                    overhead_ceiling: &overhead_ceiling,
                });
                gate.check_replicas(&Vec::from_iter(replicas.map(|of| &**of)));
                serde_json::to_string(&gate)
            }
            Question::Baselines(chosen) => {
                self.count(&chosen)?;
                let file = registry.export(|series| chosen.has(series));
                if file.baselines.is_empty() {
                    return Err("there is no baseline yet; `decodewatch explain` shows what is still learning".into());
                }
                serde_json::to_string(&file)
            }
        };
        Ok(json.map_err(|error| error.to_string())?)
    }

    /// Returns what was paused or resumed, in words.
    async fn set_pause(&self, target: Option<TargetName>, pause: Option<Pause>) -> Answer {
        self.check_target(target.as_ref())?;
        let words = target.as_ref().map_or_else(|| "all targets".into(), ToString::to_string);
        let admission = &self.shared.recorder.admission;
        admission.borrow_mut().pauses.set(target, pause, now());
        let notes = admission.borrow().notes(None);
        self.publish(Entry { notes, ..Entry::default() }).await;
        Ok(words)
    }

    /// Stores a change and shows it. Returns its events' messages, if it has any.
    async fn publish(&self, entry: Entry) -> Option<String> {
        let lines: Vec<String> = entry.events.iter().map(|event| event.message.clone()).collect();
        self.shared.recorder.commit(entry).await;
        self.repost_targets();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn check_target(&self, target: Option<&TargetName>) -> Result<(), String> {
        let Some(name) = target.filter(|name| !self.plan.targets.contains_key(name)) else { return Ok(()) };
        let some: Vec<&str> = self.plan.targets.keys().take(10).map(|name| &**name).collect();
        Err(format!("there is no target {:?}; there are: {}", &**name, some.join(", ")))
    }

    fn count(&self, selection: &Selection) -> Result<usize, String> {
        self.check_target(selection.target.as_ref())?;
        let status = self.shared.status_cache.status();
        match status.targets.iter().flat_map(|target| &target.series).filter(|of| selection.has(&of.series)).count() {
            0 => Err("no series of this daemon matches; `decodewatch explain` lists them".into()),
            count => Ok(count),
        }
    }
}

fn logged(sentence: String) -> String {
    tracing::info!("{sentence}");
    sentence
}
