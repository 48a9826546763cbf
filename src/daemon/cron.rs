//! Cron lines fire here. A job only counts; the workers see the count move and run the rounds.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use tokio::sync::watch;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::model::Schedule;
use crate::schedule::{Fired, Firings};

#[derive(Default)]
pub struct Cron {
    pub firings: watch::Sender<Firings>,
    schedules: BTreeMap<String, Vec<String>>,
    /// It wakes twice a second, so it is created only for the first cron line. It is kept, since a shutdown
    /// leaves its tasks behind.
    scheduler: Option<JobScheduler>,
    jobs: Vec<Job>,
    last_seen: DateTime<Utc>,
}

impl Cron {
    pub async fn follow<'a>(&mut self, schedules: impl Iterator<Item = &'a Schedule>) {
        let lines = |schedule: &Schedule| match schedule {
            Schedule::Cron { written, lines } => Some((written.clone(), lines.clone())),
            Schedule::Adaptive | Schedule::Every(_) => None,
        };
        let schedules: BTreeMap<String, Vec<String>> = schedules.filter_map(lines).collect();
        if schedules != self.schedules {
            self.schedules = schedules;
            self.renew().await;
        }
    }

    /// A job waits for the time that it worked out when it last fired, however far back the clock has stepped since.
    pub async fn mind_the_clock(&mut self, now: DateTime<Utc>) {
        if now < std::mem::replace(&mut self.last_seen, now) && !self.jobs.is_empty() {
            self.renew().await;
        }
    }

    async fn renew(&mut self) {
        if let Err(error) = self.replace_jobs().await {
            tracing::error!("cron schedules will not run: {error}");
        }
    }

    async fn replace_jobs(&mut self) -> Result<(), JobSchedulerError> {
        let scheduler = match &self.scheduler {
            Some(scheduler) => scheduler,
            None => {
                let scheduler = JobScheduler::new().await?;
                scheduler.start().await?;
                self.scheduler.insert(scheduler)
            }
        };
        while let Some(job) = self.jobs.pop() {
            scheduler.remove(&job.guid()).await?;
        }
        for (written, lines) in &self.schedules {
            for line in lines {
                let (firings, written) = (self.firings.clone(), written.clone());
                let job = Job::new(line.as_str(), move |_, _| firings.send_modify(|all| fire(all, &written)))?;
                scheduler.add(job.clone()).await?;
                self.jobs.push(job);
            }
        }
        Ok(())
    }
}

/// Two lines of one schedule that fire in the same second fire once.
fn fire(all: &mut Firings, written: &str) {
    let (fired, second) = (all.entry(written.into()).or_default(), Utc::now().timestamp());
    *fired = Fired { count: fired.count + u64::from(fired.second != second), second };
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use chrono::TimeDelta;

    use super::*;

    fn schedule(line: &str) -> Schedule {
        Schedule::Cron { written: line.into(), lines: vec![line.into()] }
    }

    #[tokio::test]
    async fn only_a_step_back_of_the_clock_makes_the_jobs_anew() {
        let (mut cron, now) = (Cron::default(), Utc::now());
        cron.follow([schedule("* * * * * *")].iter()).await;
        for (hours, is_new) in [(0, false), (24, false), (0, true), (0, false)] {
            let old = cron.jobs[0].guid();
            cron.mind_the_clock(now + TimeDelta::hours(hours)).await;
            assert_eq!((cron.jobs.len(), cron.jobs[0].guid() != old), (1, is_new), "at {hours} h");
        }
        tokio::time::timeout(Duration::from_secs(60), cron.firings.subscribe().changed()).await.unwrap().unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn changing_the_lines_leaves_no_task_behind() {
        let (mut cron, mut tasks) = (Cron::default(), Vec::new());
        for minute in 0..4 {
            cron.follow([schedule(&format!("0 {minute} 0 29 2 *"))].iter()).await;
            tokio::time::sleep(Duration::from_secs(5)).await;
            tasks.push(tokio::runtime::Handle::current().metrics().num_alive_tasks());
        }
        assert_eq!(tasks, [tasks[0]; 4]);
    }
}
