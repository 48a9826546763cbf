//! Rounds, events and baselines, kept in SQLite.
