//! What a replica's users have lately met, so that a finding can say what its onset did to them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::{Cause, Totals, UserFigure, UserImpact, Users};

const KEPT: TimeDelta = TimeDelta::minutes(30);
const MAX_READINGS: usize = 128;
/// What users meet now is the mean over this time.
const LATELY: TimeDelta = TimeDelta::minutes(2);
/// A fault begins up to a round's interval before the round that first shows it.
const UNSEEN: TimeDelta = TimeDelta::seconds(90);
/// No fewer requests make a mean that is compared.
const MIN_REQUESTS: f64 = 10.0;

#[derive(Clone, Default)]
pub struct UserHistory {
    /// Each is of the time since the one before. Those without users are left out.
    readings: VecDeque<(DateTime<Utc>, Totals)>,
    last_read: DateTime<Utc>,
    /// Of each open finding, which may outlast the readings.
    before: BTreeMap<Cause, Users>,
}

impl UserHistory {
    pub fn add(&mut self, time: DateTime<Utc>, users: Totals) {
        self.last_read = time;
        self.readings.retain(|(read, _)| *read <= time && time - *read < KEPT);
        self.readings.drain(..self.readings.len().saturating_sub(MAX_READINGS));
        self.readings.extend((!users.is_empty()).then_some((time, users)));
    }

    /// A new replica's users were those of the one before it.
    pub fn succeed(&mut self, other: &Self) {
        let first = self.readings.front().map_or(self.last_read, |(time, _)| *time);
        other
            .readings
            .iter()
            .rev()
            .filter(|(time, _)| *time < first - LATELY)
            .for_each(|&of| self.readings.push_front(of));
    }

    fn within(&self, span: impl RangeBounds<DateTime<Utc>>) -> impl DoubleEndedIterator<Item = Totals> {
        self.readings.iter().filter(move |(time, _)| span.contains(time)).map(|(_, users)| *users)
    }

    fn means(&self, span: impl RangeBounds<DateTime<Utc>>) -> Users {
        let all = self.within(span).fold(Totals::default(), Totals::plus);
        let requests = all[UserFigure::Ttft].count.max(all[UserFigure::Errors].count);
        if requests >= MIN_REQUESTS { all.means(MIN_REQUESTS) } else { Users::default() }
    }

    /// Each figure as of the last reading that gave it, unless that is old.
    pub fn latest(&self) -> Users {
        let lately = || self.within(self.last_read - LATELY..).rev();
        Totals::of(|figure| lately().map(|users| users[figure]).find(|of| of.count > 0.0).unwrap_or_default())
            .means(1.0)
    }

    /// `restart` is the server's last.
    fn before(&self, onset: DateTime<Utc>, restart: Option<DateTime<Utc>>) -> Users {
        let end = restart.filter(|&restart| (onset - restart).abs() < LATELY + UNSEEN).unwrap_or(onset - UNSEEN);
        self.means(end - KEPT / 3..end)
    }

    /// Keeps the figures from before the onsets of these findings, and of no others.
    pub fn hold(&mut self, open: impl Iterator<Item = (Cause, DateTime<Utc>)>, restart: Option<DateTime<Utc>>) {
        let held =
            |(cause, onset)| (cause, self.before.get(&cause).copied().unwrap_or_else(|| self.before(onset, restart)));
        self.before = open.map(held).collect();
    }

    /// `None` if nothing is known of the users since the onset.
    pub fn impact(&self, cause: Cause, onset: DateTime<Utc>, restart: Option<DateTime<Utc>>) -> Option<UserImpact> {
        let now = self.means(onset.max(self.last_read - LATELY)..);
        let before = self.before.get(&cause).copied().unwrap_or_else(|| self.before(onset, restart));
        let may_be_unseen = matches!(
            cause,
            Cause::RequestsFailing | Cause::MoreBadAnswers | Cause::NotEnforced | Cause::OutputHeldBack
        );
        (now != Users::default()).then_some(UserImpact { before, now, may_be_unseen })
    }
}
