//! Generation requests over plain HTTP/1.1, with the socket and its reader in one task.
//!
//! reqwest passes each read from a connection's task to the reader's through a channel, and keeps a buffer for each
//! connection. Under load that is most of what the client itself costs, and so of its error: see docs/performance.md.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::header::{self, HeaderValue};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use url::Position;

use super::{IDLE, fault};
use crate::model::{Fault, Replica};
use crate::wire::http::{Body, Head};

/// An address that stays silent this long is raced by the name's next one.
const HEAD_START: Duration = Duration::from_millis(300);

thread_local! {
    /// A read is handled before the next begins, so one buffer serves all of a thread's connections.
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 << 10].into());
}

/// The connections to one server.
pub struct Pool {
    host: String,
    port: u16,
    address: Option<SocketAddr>,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// The most recently used is last.
    connections: Vec<(TcpStream, Instant)>,
    swept: bool,
}

pub struct Response {
    /// `None` once it has gone back to the pool.
    stream: Option<TcpStream>,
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
    /// `None` for a target that needs TLS or a proxy.
    pub fn of(replica: &Replica) -> Option<Arc<Self>> {
        let url = Some(replica.url.root()).filter(|url| url.scheme() == "http" && replica.target.proxy.is_none())?;
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        Some(Arc::new(Self {
            host,
            port: url.port_or_known_default()?,
            address: replica.address,
            idle: Mutex::default(),
        }))
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens connections until so many are waiting, and returns how many are new.
    pub async fn fill(self: &Arc<Self>, wanted: usize) -> usize {
        self.idle().connections.retain(|(stream, since)| is_usable(stream, *since));
        let missing = wanted.saturating_sub(self.idle().connections.len());
        let opened = futures_util::stream::iter(0..missing).map(|_| self.connect()).buffer_unordered(64);
        let opened = opened.filter_map(async |stream| stream.ok().map(|stream| self.put_back(stream)));
        opened.count().await
    }

    /// `keep` says whether the connection may be used again.
    pub async fn send(
        self: &Arc<Self>,
        request: &Bytes,
        keep: bool,
    ) -> Result<(u16, header::HeaderMap, Response), Fault> {
        let waiting =
            std::iter::from_fn(|| self.idle().connections.pop()).find(|(stream, since)| is_usable(stream, *since));
        let mut stream = match waiting {
            Some((stream, _)) => stream,
            None => Box::pin(self.connect()).await.map_err(|error| fault::cannot_connect(&error))?,
        };
        // A server that refuses a request may say why, and hang up, before it has read all of it.
        let written = stream.write_all(request).await.is_ok();
        let mut bytes = Vec::new();
        loop {
            let at =
                match read(&mut stream, |read, at| (!read.is_empty()).then(|| bytes.extend(read)).map(|()| at)).await {
                    Ok(Some(at)) => at,
                    Ok(None) => return Err(fault::no_reply("it ended before the reply's head")),
                    Err(error) => return Err(fault::no_reply(error)),
                };
            if let Some((Head { status, headers, keeps_alive, body }, length)) =
                Head::parse(&bytes).map_err(fault::not_http)?
            {
                let pool = (keep && written && keeps_alive).then(|| self.clone());
                return Ok((
                    status,
                    headers,
                    Response { stream: Some(stream), pool, body, early: Some((bytes.split_off(length), at)) },
                ));
            }
        }
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let mut addresses = match self.address {
            Some(address) => vec![address].into_iter(),
            None => tokio::net::lookup_host((&*self.host, self.port)).await?.collect::<Vec<_>>().into_iter(),
        };
        let (mut attempts, mut failure) = (FuturesUnordered::new(), io::Error::other("the name has no address"));
        loop {
            attempts.extend(addresses.next().map(TcpStream::connect));
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                    Some(Err(error)) => failure = error,
                    None => return Err(failure),
                },
                () = sleep(HEAD_START), if addresses.len() > 0 => {}
            }
        }
    }

    fn put_back(self: &Arc<Self>, stream: TcpStream) {
        let mut idle = self.idle();
        idle.connections.push((stream, Instant::now()));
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

/// The socket itself is asked whether the server has closed it, since the runtime may not have heard yet.
fn is_usable(stream: &TcpStream, idle_since: Instant) -> bool {
    idle_since.elapsed() < IDLE && rustix::io::read(stream, &mut [0]) == Err(rustix::io::Errno::AGAIN)
}

/// Hands one read, and the time at which it returned, to `take`. An empty one is the connection's end.
async fn read<T>(stream: &mut TcpStream, mut take: impl FnMut(&[u8], Instant) -> T) -> io::Result<T> {
    std::future::poll_fn(|context| {
        BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            ready!(Pin::new(&mut *stream).poll_read(context, &mut buffer))?;
            Poll::Ready(Ok(take(buffer.filled(), Instant::now())))
        })
    })
    .await
}

impl Response {
    /// Hands the body's bytes in the next read to `sink`, and says whether more may follow.
    pub async fn read(&mut self, sink: &mut impl FnMut(&[u8], Instant)) -> Result<bool, Fault> {
        let Some(stream) = &mut self.stream else { return Ok(false) };
        let mut feed = |read: &[u8], at| self.body.feed(read, &mut |bytes| sink(bytes, at)).map_err(fault::not_http);
        let fed = match self.early.take() {
            Some((early, at)) => Some(feed(&early, at)),
            None => {
                read(stream, |read, at| (!read.is_empty()).then(|| feed(read, at))).await.map_err(|_| fault::broke())?
            }
        };
        match fed {
            Some(fed) => fed?,
            None if self.body.ends_by_closing() => return Ok(false),
            None => return Err(fault::broke()),
        }
        if let Some(stream) = self.stream.take_if(|_| self.body.is_over())
            && let Some(pool) = self.pool.as_ref().filter(|_| self.body.ended_exactly())
        {
            pool.put_back(stream);
        }
        Ok(self.stream.is_some())
    }
}
