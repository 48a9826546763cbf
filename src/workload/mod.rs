//! What to ask.
