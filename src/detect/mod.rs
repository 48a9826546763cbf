//! Rounds in, findings out. It has no I/O and no clock, so the daemon and `backtest` share it.
