//! Carries out what the operator asks.

use chrono::Utc;

use super::now;
use super::supervisor::Supervisor;
use crate::control::{Answer, Change, Selection};
use crate::model::{Entry, Pause, TargetName};

impl Supervisor {
    pub(super) async fn execute(&mut self, change: Change) -> Answer {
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
                let said = self
                    .publish(entry)
                    .await
                    .map(|said| format!("{said}\n`decodewatch baseline undo` takes this back."));
                Ok(said.unwrap_or_else(|| "Nothing there is regressed, so nothing changed.".into()))
            }
            Change::Undo { chosen, reason } => {
                self.check_target(chosen.target.as_ref())?;
                let entry = registry.borrow_mut().undo(|series| chosen.has(series), reason.as_deref(), now());
                self.publish(entry).await.ok_or_else(|| "nothing there has an acceptance to undo".into())
            }
            Change::RunNow(selection) => {
                let count = self.count(&selection)?;
                self.fleet.run_now(&selection);
                Ok(format!("A round is now due in {count} series."))
            }
        }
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
