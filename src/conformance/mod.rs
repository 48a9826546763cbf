//! Checks an answer against its constraint. One file a kind of constraint.
