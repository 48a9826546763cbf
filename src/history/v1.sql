-- Times are nanoseconds since 1970. The id of a round or an event is its place in the order of things:
-- its time in microseconds, raised where the clock stepped back or two fell together.

CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    target TEXT NOT NULL, replica TEXT NOT NULL, probe TEXT NOT NULL, workload TEXT NOT NULL, kind TEXT NOT NULL,
    UNIQUE (target, replica, probe, workload, kind)
) STRICT;

CREATE TABLE rounds (
    id INTEGER PRIMARY KEY, series INTEGER NOT NULL, time INTEGER NOT NULL,
    control_tokens_per_second REAL, constrained_tokens_per_second REAL,
    control_ttft_seconds REAL, constrained_ttft_seconds REAL, running_requests REAL, rtf REAL,
    overhead_ratio REAL, overhead_seconds_per_token REAL, no_overhead TEXT,
    enforced INTEGER, discarded INTEGER, setup TEXT, server_version TEXT,
    control_requests INTEGER, control_ok INTEGER, control_good INTEGER, control_violated INTEGER,
    control_timeouts_before_output INTEGER, control_timeouts_during_output INTEGER,
    control_goodput_requests_per_second REAL, control_slowing_ratio REAL, control_longest_stall_seconds REAL,
    constrained_requests INTEGER, constrained_ok INTEGER, constrained_good INTEGER, constrained_violated INTEGER,
    constrained_timeouts_before_output INTEGER, constrained_timeouts_during_output INTEGER,
    constrained_goodput_requests_per_second REAL, constrained_slowing_ratio REAL,
    constrained_longest_stall_seconds REAL,
    compile_seconds REAL, interference_ratio REAL, token_expansion_ratio REAL,
    underrun_seconds REAL, silence_ratio REAL, audio_seconds_per_character REAL,
    waiting_requests REAL, kv_cache_ratio REAL, cpu_cores REAL, gpu_ratio REAL, prober_lag_seconds REAL,
    failure_arm TEXT, failure_outcome TEXT, failure_message TEXT, failure_request_id TEXT
) STRICT;
CREATE INDEX rounds_in_order ON rounds (series);
CREATE INDEX rounds_by_time ON rounds (series, time);

CREATE TABLE events (
    id INTEGER PRIMARY KEY, time INTEGER NOT NULL,
    target TEXT NOT NULL, replica TEXT NOT NULL, probe TEXT NOT NULL, workload TEXT NOT NULL, json TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_time ON events (time, target);

CREATE TABLE baselines (series INTEGER PRIMARY KEY, seen INTEGER NOT NULL, state TEXT NOT NULL) STRICT;

CREATE TABLE evidence (id INTEGER PRIMARY KEY, series INTEGER NOT NULL, time INTEGER NOT NULL, json TEXT NOT NULL) STRICT;
CREATE INDEX evidence_in_order ON evidence (series);

CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- The time that retention last believed.
CREATE TABLE clock (id INTEGER PRIMARY KEY CHECK (id = 1), time INTEGER NOT NULL) STRICT;
