//! Carries out what the operator asks.

use chrono::Utc;

use super::supervisor::Supervisor;
use crate::control::{Answer, Command, Selection};
use crate::model::{Pause, Series, TargetName};

impl Supervisor {
    pub(super) async fn execute(&mut self, command: Command) -> Answer {
        match command {
            Command::Reload => self.reload().await,
            Command::Pause { target, lasting } => {
                let until = lasting
                    .map(|lasting| Utc::now().checked_add_signed(lasting).ok_or("`for` is too long"))
                    .transpose()?;
                let end = until.map_or_else(
                    || "`decodewatch resume`".into(),
                    |until| until.format("%Y-%m-%d %H:%M:%S UTC").to_string(),
                );
                Ok(logged(format!("Paused {} until {end}.", self.set_pause(target, Some(Pause { until })).await?)))
            }
            Command::Resume { target } => Ok(logged(format!("Resumed {}.", self.set_pause(target, None).await?))),
            Command::Accept(selection) => {
                let accepted = self.shared.recorder.accept(&self.series(&selection)?).await;
                self.repost_targets();
                Ok(match accepted {
                    0 => "Nothing there is regressed, so nothing changed.".into(),
                    1 => "The present level of 1 signal is now its normal.".into(),
                    _ => format!("The present levels of {accepted} signals are now their normal."),
                })
            }
            Command::RunNow(selection) => {
                let count = self.series(&selection)?.len();
                self.fleet.run_now(&selection);
                Ok(format!("A round is now due in {count} series."))
            }
        }
    }

    /// Returns what was paused or resumed, in words.
    async fn set_pause(&self, target: Option<TargetName>, pause: Option<Pause>) -> Answer {
        self.check_target(target.as_ref())?;
        let words = target.as_ref().map_or_else(|| "all targets".into(), ToString::to_string);
        self.shared.pauses.borrow_mut().set(target, pause, Utc::now());
        self.publish_pauses().await;
        Ok(words)
    }

    pub(super) async fn publish_pauses(&self) {
        let notes = self.shared.pauses.borrow().notes();
        self.shared.recorder.note(notes).await;
        self.repost_targets();
    }

    fn check_target(&self, target: Option<&TargetName>) -> Result<(), String> {
        let Some(name) = target.filter(|name| !self.plan.targets.contains_key(name)) else { return Ok(()) };
        let some: Vec<&str> = self.plan.targets.keys().take(10).map(|name| &**name).collect();
        Err(format!("there is no target {:?}; there are: {}", &**name, some.join(", ")))
    }

    fn series(&self, selection: &Selection) -> Result<Vec<Series>, String> {
        self.check_target(selection.target.as_ref())?;
        let status = self.shared.status_cache.status();
        let all = status.targets.iter().flat_map(|target| &target.series).map(|series| &series.series);
        let chosen: Vec<Series> = all.filter(|series| selection.has(series)).cloned().collect();
        if chosen.is_empty() {
            Err("no series of this daemon matches; `decodewatch explain` lists them".into())
        } else {
            Ok(chosen)
        }
    }
}

fn logged(sentence: String) -> String {
    tracing::info!("{sentence}");
    sentence
}
