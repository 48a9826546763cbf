//! What waits to be written. It is bounded, and outlasts a failure of the store.

use std::collections::{BTreeMap, VecDeque};

use rusqlite::{Connection, TransactionBehavior, params};

use super::{Error, rows};
use crate::model::{Entry, Event, Evidence, Round, Series};

/// Of rounds, and of events. Past it the oldest are lost.
pub const MOST_WAITING: usize = 4096;
const MOST_WAITING_EVIDENCE: usize = 256;
const EVIDENCE_A_SERIES: u32 = 3;

#[derive(Default)]
pub struct Pending {
    rounds: VecDeque<Round>,
    pub events: VecDeque<Event>,
    evidence: VecDeque<Evidence>,
    pub baselines: BTreeMap<Series, String>,
    pub notes: BTreeMap<String, String>,
    /// Some of it comes from the reserve, which a kill may have kept from being cleared after a commit.
    pub may_be_stored: bool,
}

impl From<Entry> for Pending {
    fn from(entry: Entry) -> Self {
        Self {
            rounds: entry.round.into_iter().collect(),
            events: entry.events.into(),
            evidence: entry.evidence.into_iter().collect(),
            baselines: entry.baselines.into_iter().collect(),
            notes: entry.notes.into_iter().collect(),
            may_be_stored: false,
        }
    }
}

impl Pending {
    pub fn add(&mut self, later: Self) {
        append(&mut self.rounds, later.rounds, MOST_WAITING);
        append(&mut self.events, later.events, MOST_WAITING);
        append(&mut self.evidence, later.evidence, MOST_WAITING_EVIDENCE);
        self.baselines.extend(later.baselines);
        self.notes.extend(later.notes);
    }

    /// Drops what would replace something that is stored.
    pub fn drop_state(&mut self) {
        (self.baselines, self.notes) = Default::default();
    }

    /// What is worth the reserve's space. Baselines are large, and matter only where an event tells of their change.
    pub fn essentials(&self) -> Vec<Entry> {
        let mut entries: Vec<_> =
            self.rounds.iter().map(|round| Entry { round: Some(round.clone()), ..Entry::default() }).collect();
        let mut last = entries.pop().unwrap_or_default();
        last.notes = self.notes.clone().into_iter().collect();
        if !self.events.is_empty() {
            (last.events, last.baselines) = (self.events.clone().into(), self.baselines.clone().into_iter().collect());
        }
        let is_empty = last.round.is_none() && last.notes.is_empty() && last.events.is_empty();
        entries.extend((!is_empty).then_some(last));
        entries
    }

    /// `now` is when the baselines count as last seen.
    pub fn commit(&self, db: &mut Connection, now: i64) -> Result<(), Error> {
        let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for round in &self.rounds {
            let series = rows::series_id(&change, &round.series)?;
            if !self.may_be_stored || rows::count_rounds(&change, series, round.time)? == 0 {
                rows::insert_round(&change, rows::next_place(&change, "rounds", round.time)?, series, round)?;
            }
        }
        for event in &self.events {
            if self.may_be_stored && rows::has_event(&change, event)? {
                continue;
            }
            // After the rounds too, so that retention can tell its age whatever the clock said.
            let place = rows::next_place(&change, "events", event.time)?;
            rows::insert_event(&change, place.max(rows::next_place(&change, "rounds", event.time)? - 1), event)?;
        }
        for evidence in &self.evidence {
            insert_evidence(&change, evidence)?;
        }
        for (series, state) in &self.baselines {
            let row = params![rows::series_id(&change, series)?, now, state];
            change.prepare_cached("INSERT OR REPLACE INTO baselines VALUES (?, ?, ?)")?.execute(row)?;
        }
        for (key, value) in &self.notes {
            match value.as_str() {
                "" => change.prepare_cached("DELETE FROM notes WHERE key = ?")?.execute([key])?,
                _ => change.prepare_cached("INSERT OR REPLACE INTO notes VALUES (?, ?)")?.execute([key, value])?,
            };
        }
        Ok(change.commit()?)
    }
}

fn append<T>(queue: &mut VecDeque<T>, later: VecDeque<T>, limit: usize) {
    for item in later {
        if queue.len() >= limit {
            queue.pop_front();
        }
        queue.push_back(item);
    }
}

fn insert_evidence(db: &Connection, evidence: &Evidence) -> Result<(), Error> {
    let series = rows::series_id(db, &evidence.series)?;
    let row = params![series, rows::nanos(evidence.time), rows::to_json(evidence)?];
    db.execute("INSERT INTO evidence VALUES (NULL, ?, ?, ?)", row)?;
    db.execute(
        "DELETE FROM evidence WHERE id IN (SELECT id FROM evidence WHERE series = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        params![series, EVIDENCE_A_SERIES],
    )?;
    Ok(())
}
