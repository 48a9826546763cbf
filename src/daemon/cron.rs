//! Cron lines fire here. A job only counts; the workers see the count move and run the rounds.

use std::collections::BTreeMap;

use chrono::Utc;
use tokio::sync::watch;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::model::Schedule;

/// For each schedule as it was written, how often it has fired.
pub type Firings = BTreeMap<String, Fired>;

#[derive(Clone, Copy, Default)]
pub struct Fired {
    pub count: u64,
    second: i64,
}

#[derive(Default)]
pub struct Cron {
    pub firings: watch::Sender<Firings>,
    schedules: BTreeMap<String, Vec<String>>,
    /// It wakes twice a second, so it exists only while a cron line does.
    scheduler: Option<JobScheduler>,
}

impl Cron {
    pub async fn follow<'a>(&mut self, schedules: impl Iterator<Item = &'a Schedule>) -> Result<(), JobSchedulerError> {
        let lines = |schedule: &Schedule| match schedule {
            Schedule::Cron { written, lines } => Some((written.clone(), lines.clone())),
            Schedule::Every(_) => None,
        };
        let schedules: BTreeMap<String, Vec<String>> = schedules.filter_map(lines).collect();
        if schedules == self.schedules {
            return Ok(());
        }
        if let Some(mut old) = self.scheduler.take() {
            old.shutdown().await?;
        }
        if !schedules.is_empty() {
            let scheduler = JobScheduler::new().await?;
            for (written, line) in
                schedules.iter().flat_map(|(written, lines)| lines.iter().map(move |line| (written, line)))
            {
                let (firings, written) = (self.firings.clone(), written.clone());
                scheduler
                    .add(Job::new(line.as_str(), move |_, _| firings.send_modify(|all| fire(all, &written)))?)
                    .await?;
            }
            scheduler.start().await?;
            self.scheduler = Some(scheduler);
        }
        self.schedules = schedules;
        Ok(())
    }
}

/// Two lines of one schedule that fire in the same second fire once.
fn fire(all: &mut Firings, written: &str) {
    let (fired, second) = (all.entry(written.into()).or_default(), Utc::now().timestamp());
    *fired = Fired { count: fired.count + u64::from(fired.second != second), second };
}
