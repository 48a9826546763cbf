//! Who may reach the daemon's own routes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::HeaderMap;

use super::{Secret, spelled_enum};

spelled_enum! {
    /// Whom the routes that change things answer. A browser's requests are always refused.
    pub enum Control {
        Loopback = "loopback",
        Any = "any",
        Off = "off",
    }
}

/// What a web-config file says. The default is plain HTTP, open to all.
#[derive(Default)]
pub struct Access {
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Names, and the bcrypt hashes of their passwords.
    pub users: BTreeMap<String, Secret>,
    /// Added to every reply.
    pub headers: HeaderMap,
    /// The files that it was made from.
    pub files: Vec<PathBuf>,
}
