//! One file a server dialect: a request out, events in. Nothing here sends or reads the clock.

mod translate;
