//! Generation requests over HTTP/1.1, with the socket and its reader in one task.
//!
//! reqwest passes each read from a connection's task to the reader's through a channel, and keeps a buffer for each
//! connection. Under load that is most of what the client itself costs, and so of its error: see docs/performance.md.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;
use futures_util::StreamExt;
use reqwest::header::{self, HeaderValue};
use rustls::ClientConfig;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep};
use url::Position;

use super::connection::{Connection, Dialer};
use super::{IDLE, fault};
use crate::model::{Fault, Replica};
use crate::wire::http::{Body, Head};

/// The connections to one server.
pub struct Pool {
    pub dialer: Dialer,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The most recently used is last.
    connections: Vec<(Connection, Instant)>,
    swept: bool,
}

pub struct Response {
    /// `None` once it has gone back to the pool.
    connection: Option<Connection>,
    /// `None` if the connection is not to be used again.
    pool: Option<Arc<Pool>>,
    body: Body,
    /// The start of the body, which came with the head, and when.
    early: Option<(Vec<u8>, Instant)>,
}

/// A request as it goes on the wire, without its body of `length` bytes.
pub fn head_of(request: &reqwest::Request, length: usize) -> Vec<u8> {
    let (url, mut headers) = (request.url(), request.headers().clone());
    if let Ok(host) = HeaderValue::try_from(&url[Position::BeforeHost..Position::AfterPort]) {
        headers.entry(header::HOST).or_insert(host);
    }
    headers.insert(header::CONTENT_LENGTH, length.into());
    let mut head = format!("POST {} HTTP/1.1\r\n", &url[Position::BeforePath..Position::AfterQuery]).into_bytes();
    for (name, value) in &headers {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

impl Pool {
    /// `None` for a target behind a proxy.
    pub fn of(replica: &Replica, tls: Option<&ClientConfig>) -> Option<Arc<Self>> {
        let dialer = Dialer::new(replica, tls).filter(|_| replica.target.proxy.is_none())?;
        Some(Arc::new(Self { dialer, idle: Mutex::default() }))
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens connections until so many are waiting, and returns how many are new.
    pub async fn fill(self: &Arc<Self>, wanted: usize) -> usize {
        self.idle().connections.retain_mut(is_usable);
        let missing = wanted.saturating_sub(self.idle().connections.len());
        let opened = futures_util::stream::iter(0..missing).map(|_| self.dialer.open()).buffer_unordered(64);
        let opened =
            opened.filter_map(async |opened| opened.ok().flatten().map(|connection| self.put_back(connection)));
        opened.count().await
    }

    pub fn close_idle(&self) {
        self.idle().connections.clear();
    }

    /// A waiting connection, or else a new one. `None` if the server speaks only HTTP/2.
    pub async fn connection(&self) -> Result<Option<Connection>, Fault> {
        let mut waiting = std::iter::from_fn(|| self.idle().connections.pop());
        match waiting.find_map(|mut idle| is_usable(&mut idle).then_some(idle.0)) {
            Some(connection) => Ok(Some(connection)),
            None if self.dialer.speaks_only_http2() => Ok(None),
            None => Box::pin(self.dialer.open()).await,
        }
    }

    /// `keep` says whether the connection may be used again.
    pub async fn send(
        self: &Arc<Self>,
        mut connection: Connection,
        request: &Bytes,
        keep: bool,
    ) -> Result<(u16, header::HeaderMap, Response), Fault> {
        // A server that refuses a request may say why, and hang up, before it has read all of it.
        let written = connection.stream.write_all(request).await.is_ok() && connection.stream.flush().await.is_ok();
        let mut bytes = Vec::new();
        loop {
            let at = match connection.read(|read, at| (!read.is_empty()).then(|| bytes.extend(read)).map(|()| at)).await
            {
                Ok(Some(at)) => at,
                Ok(None) => return Err(fault::no_reply("it ended before the response headers")),
                // In TLS 1.3 a server refuses a client's certificate only after the handshake.
                Err(error) if fault::of_rustls(&error).is_some() => return Err(fault::tls(&error)),
                Err(error) => return Err(fault::no_reply(error)),
            };
            if let Some((Head { status, headers, keeps_alive, body }, length)) =
                Head::parse(&bytes).map_err(fault::not_http)?
            {
                let pool = (keep && written && keeps_alive).then(|| self.clone());
                return Ok((
                    status,
                    headers,
                    Response { connection: Some(connection), pool, body, early: Some((bytes.split_off(length), at)) },
                ));
            }
        }
    }

    fn put_back(self: &Arc<Self>, connection: Connection) {
        let mut idle = self.idle();
        idle.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut idle.swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes idle connections, and ends when there are none, so that nothing wakes between rounds.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(IDLE).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle();
        idle.connections.retain(|(_, since)| since.elapsed() < IDLE);
        idle.swept = !idle.connections.is_empty();
        if !idle.swept {
            return;
        }
    }
}

fn is_usable((connection, idle_since): &mut (Connection, Instant)) -> bool {
    idle_since.elapsed() < IDLE && connection.is_quiet()
}

impl Response {
    /// Hands the body's bytes in the next read to `sink`, and says whether more may follow.
    pub async fn read(&mut self, sink: &mut impl FnMut(&[u8], Instant)) -> Result<bool, Fault> {
        let Some(connection) = &mut self.connection else { return Ok(false) };
        let mut feed = |read: &[u8], at| self.body.feed(read, &mut |bytes| sink(bytes, at)).map_err(fault::not_http);
        let fed = match self.early.take() {
            Some((early, at)) => Some(feed(&early, at)),
            None => connection
                .read(|read, at| (!read.is_empty()).then(|| feed(read, at)))
                .await
                .map_err(|_| fault::broke())?,
        };
        match fed {
            Some(fed) => fed?,
            None if self.body.ends_by_closing() => return Ok(false),
            None => return Err(fault::broke()),
        }
        if let Some(connection) = self.connection.take_if(|_| self.body.is_over())
            && let Some(pool) = self.pool.as_ref().filter(|_| self.body.ended_exactly())
        {
            pool.put_back(connection);
        }
        Ok(self.connection.is_some())
    }
}
