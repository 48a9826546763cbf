//! What follows from a turn: the store, the counters and the log.

use std::time::{Duration, Instant};

use super::Worker;
use super::job::{Job, Outcome as JobOutcome};
use crate::daemon::now;
use crate::model::{Burst, Entry, Evidence, Kind, NoOverhead, Outcome, Round, Sample, Series, Skip};
use crate::probe::{Measured, Rounds, is_timed};
use crate::schedule::Turn;

/// What the log has last said of a series.
#[derive(Clone, Copy, Default)]
pub struct Logged {
    /// Of the last round that was neither discarded nor unanswered.
    round: (Option<Outcome>, Option<NoOverhead>),
    auxiliary_failure: bool,
}

impl Worker {
    pub(super) async fn conclude(&mut self, series: Option<Series>, mut job: Job, outcome: JobOutcome) {
        job.server.retarget(self.server.replica.clone());
        std::mem::swap(&mut self.server, &mut job.server);
        self.follow_reading();
        let (new, old) = (&self.server, &job.server);
        let has_changed = (&new.status.backend, &new.defaults) != (&old.status.backend, &old.defaults);
        if has_changed || old.endpoint().is_none() || matches!(outcome, JobOutcome::NoRound) {
            self.arrange();
        }
        if self.shared.descriptors.are_scarce() {
            self.server.disconnect();
        }
        drop(job);
        // One failed request among answered ones is no outage.
        let has_answered = matches!(&outcome, JobOutcome::Ran(ran, _) if ran.1.samples.iter().any(Sample::is_ok));
        let turn = match outcome {
            JobOutcome::Ran(ran, in_flight) => {
                let halted = ran.1.halted;
                self.watch.has_gone_silent = false;
                self.record(ran.0, ran.1).await;
                Turn::Ran { in_flight, halted, is_down: self.server.status.up == Some(false) }
            }
            JobOutcome::Skipped(reason) => Turn::Skipped(reason),
            JobOutcome::NoRound => Turn::Unsupported,
        };
        self.note_attendance(turn, has_answered);
        let outage = self.shared.recorder.registry.borrow_mut().record_outage(&self.server.status, has_answered, now());
        self.shared.recorder.commit(outage).await;
        series.inspect(|series| self.finish(series, turn));
        self.post();
    }

    fn note_attendance(&mut self, turn: Turn, has_answered: bool) {
        let (attendance, is_down) = (&mut self.attendance, self.server.status.up == Some(false) && !has_answered);
        let was_asked = matches!(turn, Turn::Ran { .. } | Turn::Skipped(Skip::NotReady | Skip::Backoff));
        attendance.has_answered |= has_answered;
        // The server may be mended during a pause.
        let is_counted = is_down && !matches!(turn, Turn::Skipped(Skip::Paused));
        attendance.unanswered_rounds =
            if is_counted { attendance.unanswered_rounds.saturating_add(was_asked.into()) } else { 0 };
        if is_down || matches!(turn, Turn::Skipped(Skip::Paused | Skip::Idle)) {
            attendance.excused = now().wall;
        }
    }

    pub(super) fn finish(&mut self, series: &Series, turn: Turn) {
        let Some(runner) = self.runners.get(series) else { return };
        if let Turn::Skipped(reason) = turn {
            let is_news = self.schedule.states.iter().all(|state| state.skipped() != Some(reason));
            if is_news && matches!(reason, Skip::Budget | Skip::Queue | Skip::Backoff | Skip::ProberLimit) {
                let (target, replica) = self.server.names();
                tracing::warn!(target, replica, %reason, "rounds are being skipped");
            }
            runner.count_skips(reason, 1);
        }
        runner.count_skips(Skip::Overlap, self.schedule.finish(series, turn, &self.firings.borrow(), Instant::now()));
        self.warn_if_restless();
    }

    /// Once for each target and set of schedules.
    fn warn_if_restless(&self) {
        let Some((warned, (share, schedules))) = self.shared.restless.as_ref().zip(self.schedule.restless()) else {
            return;
        };
        let target = &self.server.replica.target.name;
        if warned.borrow_mut().insert(target.clone(), schedules.clone()) != Some(schedules) {
            tracing::warn!(
                %target,
                "the schedule keeps probes in flight {:.0}% of the time or more, which slows the server's other \
                 requests; lengthen it, or leave it out to probe sparsely at rest and quickly on suspicion",
                100.0 * share
            );
        }
    }

    async fn record(&mut self, rounds: Rounds, measured: Measured) {
        let billed = rounds.billed(measured.all_samples());
        let Measured { mut round, mut samples, timings, profile, mask_fields, mut evidence, .. } = measured;
        if let Some(Evidence { line: Some(line), curl, series, failure, .. }) = &mut evidence {
            *curl = self.line_command(series, line, failure.arm);
        }
        self.shared.recorder.registry.borrow().describe_server(&mut self.server.status);
        round.load.users = self.server.status.load.users;
        let (recorder, series) = (&self.shared.recorder, &round.series);
        let Some(runner) = self.runners.get_mut(series).filter(|runner| runner.unsupported.is_none()) else { return };
        let notes = recorder.admission.borrow().notes(Some(&series.target));
        let entry =
            recorder.registry.borrow_mut().record(round.clone(), (profile.as_ref(), mask_fields), evidence, now());
        if rounds.workload.is_traffic() {
            self.shared.recordings.add_if_asked(&round, &timings);
        } else {
            let is_suspected = recorder.registry.borrow().is_confirming(series);
            self.shared.recordings.add((&round, &timings), &entry.events, is_suspected, &mut runner.suspects);
        }
        recorder.commit(Entry { notes, ..entry }).await;
        if let Some(tally) = &runner.tally {
            tally.round(&round);
            tally.bill(billed, self.server.replica.target.prices);
            timings.bursts.iter().flat_map(Burst::samples).for_each(|sample| tally.spend(sample));
            // An outage has its own alert, and a start is none.
            let is_out =
                round.is_unanswered() && (self.attendance.unanswered_rounds > 0 || !self.attendance.has_answered);
            for sample in samples.iter().filter(|_| !is_out && !round.discarded) {
                tally.hold_to_slo(sample, rounds.method.slo.is_met_by(sample));
            }
            for sample in &samples {
                // Whether a request was late, or even timed out, cannot be said of a spoiled round.
                if round.discarded {
                    tally.spend(sample)
                } else {
                    tally.record(sample, rounds.method.slo.is_met_by(sample), is_timed(sample, &round))
                }
            }
        }
        samples.retain(|sample: &Sample| !(round.discarded && sample.outcome == Outcome::Timeout));
        let state = self.schedule.states.iter().find(|state| state.series == *series);
        self.server.observe(&samples, state.map_or(Duration::ZERO, |state| state.timetable.cadence.shortest));
        self.server.status.load = round.load;
        if !round.discarded && self.server.status.up == Some(true) {
            log_change(&mut runner.logged, &round);
        }
        let auxiliary = samples.iter().find(|sample| sample.is_side_failure());
        let is_news = !std::mem::replace(&mut runner.logged.auxiliary_failure, auxiliary.is_some());
        if let Some(Sample { purpose, error: Some(error), .. }) =
            auxiliary.filter(|_| is_news && round.failure.is_none())
        {
            tracing::warn!(%purpose, "{series}: an auxiliary request, such as a warm-up, failed: {error}");
        }
        runner.recent.add(round.failure.as_ref().is_some_and(|failure| failure.outcome != Outcome::Ok));
        (runner.rounds, runner.last_round) = (rounds, Some(round));
    }
}

/// The log is quiet while rounds go as the last one did.
fn log_change(logged: &mut Logged, round: &Round) {
    let was = logged.round;
    logged.round = (round.failure.as_ref().map(|failure| failure.outcome), round.no_overhead);
    let series = &round.series;
    match (&round.failure, round.no_overhead) {
        _ if was == logged.round => {}
        (Some(failure), _) => {
            tracing::warn!(outcome = %failure.outcome, request_id = failure.request_id, "{series}: {}", failure.message)
        }
        // Choice answers are too short for an overhead, so there is nothing to warn of.
        (None, Some(why)) if series.kind != Kind::Choice => {
            tracing::warn!(reason = %why, "{series} gives no overhead: {}", why.advice())
        }
        (None, _) if was.0.is_some() => tracing::info!("{series} succeeds again"),
        (None, _) => {}
    }
}
