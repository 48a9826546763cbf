//! A stand-in server for tests and `demo`. It shares no parsing code with the client, so that it can disagree with it.
