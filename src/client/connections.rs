//! Opens connections, and hands a request to its transport.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::header::{CONNECTION, HeaderMap};
use tokio::time::{sleep, timeout};

use super::{Endpoint, Prepared};
use crate::model::Fault;
use crate::transport;
use crate::transport::Response;
use crate::transport::connection::Connection;
use crate::transport::direct::Pool;

/// Under the time for which a connection is kept idle, or the first would be gone before the last was open.
const OPENING: Duration = Duration::from_secs(2);
/// A connection is open before the server has taken it up, which takes about this long for each.
const TAKING_UP: Duration = Duration::from_micros(250);

impl Endpoint {
    /// Whether generation requests go beneath reqwest.
    pub fn is_direct(&self) -> bool {
        self.pool().is_some()
    }

    fn pool(&self) -> Option<&Arc<Pool>> {
        self.link.direct.as_ref().filter(|pool| !pool.dialer.speaks_only_http2())
    }

    /// `None` where reqwest opens its own.
    pub(super) async fn connection(&self) -> Result<Option<Connection>, Fault> {
        let Some(pool) = self.pool() else { return Ok(None) };
        pool.connection().await
    }

    /// Opens connections before any clock starts, so that the time to open them does not pass for the server's.
    /// One that fails is left for a request to find.
    pub async fn open_connections(&self, count: usize) {
        match self.pool() {
            Some(pool) => {
                let opened = timeout(OPENING, pool.fill(count)).await.unwrap_or(0);
                if opened > 0 {
                    sleep((TAKING_UP * u32::try_from(opened).unwrap_or(0)).min(OPENING / 4)).await;
                }
            }
            // reqwest opens one only for a request. Asking what the server is has left the first open.
            None if count > 1 => {
                let url = self.identity.url.join("/v1/models");
                join_all((0..count).map(|_| self.link.get(self.identity.backend, &url, OPENING))).await;
            }
            None => {}
        }
    }

    /// For after a burst, whose connections will not be needed again soon.
    pub fn close_idle_connections(&self) {
        self.pool().into_iter().for_each(|pool| pool.close_idle());
    }

    pub(super) async fn post(
        &self,
        request: &Prepared,
        connection: Option<Connection>,
    ) -> Result<(u16, HeaderMap, Response), Fault> {
        if let Some((pool, connection)) = self.link.direct.as_ref().zip(connection) {
            let (status, headers, response) =
                pool.send(connection, &request.wire, !request.headers.contains_key(CONNECTION)).await?;
            return Ok((status, headers, Response::Direct(response)));
        }
        let post = self
            .link
            .client
            .post(request.url.expose().clone())
            .headers(request.headers.clone())
            .body(request.body.clone());
        let mut response = Box::pin(post.send()).await.map_err(|error| transport::fault::from_reqwest(&error))?;
        // Dropping the headers later also frees the read buffer that they point into.
        Ok((response.status().as_u16(), std::mem::take(response.headers_mut()), Response::Library(response.into())))
    }
}
