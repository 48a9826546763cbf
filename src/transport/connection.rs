//! One connection, plain or over TLS, and how long it took to open.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, ClientConfig};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::{fault, tls};
use crate::model::{Fault, Outcome, Replica, Seconds};

/// An address that stays silent this long is raced by the name's next one.
const HEAD_START: Duration = Duration::from_millis(300);

thread_local! {
    /// A read is handled before the next begins, so one buffer serves all of a thread's connections.
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 << 10].into());
}

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Connection {
    pub stream: Stream,
    /// Until a request has taken it.
    pub opening: Option<Opening>,
}

#[derive(Clone, Copy)]
pub struct Opening {
    /// The name's look-up and the TCP handshake.
    pub connect: Seconds,
    pub tls_handshake: Option<Seconds>,
}

/// Opens connections to one server.
pub struct Dialer {
    host: String,
    port: u16,
    address: Option<SocketAddr>,
    /// It offers HTTP/1.1 alone, since most servers would choose HTTP/2 if they could.
    tls: Option<Arc<ClientConfig>>,
    /// One of the three below.
    version: AtomicU8,
}

const UNKNOWN: u8 = 0;
const HTTP_1: u8 = 1;
const ONLY_HTTP_2: u8 = 2;

impl Dialer {
    pub fn new(replica: &Replica, tls: Option<&ClientConfig>) -> Option<Self> {
        let url = replica.url.root();
        Some(Self {
            host: url.host_str()?.trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default()?,
            address: replica.address,
            tls: tls.filter(|_| url.scheme() == "https").map(|config| tls::offering(config, &["http/1.1"]).into()),
            version: UNKNOWN.into(),
        })
    }

    pub fn speaks_only_http2(&self) -> bool {
        self.version.load(Relaxed) == ONLY_HTTP_2
    }

    /// `None` if the server turns out to speak only HTTP/2.
    pub async fn open(&self) -> Result<Option<Connection>, Fault> {
        let start = Instant::now();
        let socket = self.connect().await.map_err(|error| fault::cannot_connect(&error))?;
        let mut opening = Opening { connect: start.elapsed().into(), tls_handshake: None };
        let Some(config) = &self.tls else {
            return Ok(Some(Connection { stream: Either::Left(socket), opening: Some(opening) }));
        };
        let start = Instant::now();
        let shaken = self.shake_hands(socket, config.clone()).await;
        opening.tls_handshake = Some(start.elapsed().into());
        if self.version.load(Relaxed) == UNKNOWN && may_want_http2(&shaken) {
            self.version.store(if self.takes_http2(config).await { ONLY_HTTP_2 } else { HTTP_1 }, Relaxed);
        }
        if self.speaks_only_http2() {
            return Ok(None);
        }
        let stream = shaken.map_err(|error| fault::tls(&error))?;
        Ok(Some(Connection { stream: Either::Right(stream.into()), opening: Some(opening) }))
    }

    async fn takes_http2(&self, config: &ClientConfig) -> bool {
        let Ok(socket) = self.connect().await else { return false };
        let shaken = self.shake_hands(socket, tls::offering(config, &["h2"]).into()).await;
        shaken.is_ok_and(|stream| stream.get_ref().1.alpn_protocol().is_some())
    }

    async fn shake_hands(&self, socket: TcpStream, config: Arc<ClientConfig>) -> io::Result<TlsStream<TcpStream>> {
        TlsConnector::from(config)
            .connect(ServerName::try_from(self.host.clone()).map_err(io::Error::other)?, socket)
            .await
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
}

/// A server without HTTP/1.1 either refuses the offer, or chooses no protocol, as one that knows no ALPN does too.
fn may_want_http2(shaken: &io::Result<TlsStream<TcpStream>>) -> bool {
    match shaken {
        Ok(stream) => stream.get_ref().1.alpn_protocol().is_none(),
        Err(error) => {
            fault::of_rustls(error) == Some(&rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol))
        }
    }
}

/// Reads a socket itself, whatever the runtime has heard of it.
struct Unbuffered<'a>(&'a TcpStream);

impl io::Read for Unbuffered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(self.0, buffer)?)
    }
}

impl Connection {
    /// Whether the server has neither closed it nor sent anything. TLS's session tickets are not anything.
    pub fn is_quiet(&mut self) -> bool {
        let is_empty = |read: io::Result<usize>| read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        let (socket, tls) = match &mut self.stream {
            Either::Left(socket) => return is_empty(io::Read::read(&mut Unbuffered(socket), &mut [0])),
            Either::Right(stream) => stream.get_mut(),
        };
        loop {
            let read = tls.read_tls(&mut Unbuffered(socket));
            let is_open = tls
                .process_new_packets()
                .is_ok_and(|state| state.plaintext_bytes_to_read() == 0 && !state.peer_has_closed());
            if !is_open || !matches!(read, Ok(1..)) {
                return is_open && is_empty(read);
            }
        }
    }

    /// Hands all that has come, and the time at which the read returned, to `take`. Nothing is the connection's end.
    pub async fn read<T>(&mut self, mut take: impl FnMut(&[u8], Instant) -> T) -> io::Result<T> {
        std::future::poll_fn(|context| {
            BUFFER.with_borrow_mut(|buffer| {
                let mut buffer = ReadBuf::new(buffer);
                match ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer)) {
                    // Many servers close without TLS's own farewell. HTTP's framing shows whether anything was lost.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                    read => read?,
                }
                Poll::Ready(Ok(take(buffer.filled(), Instant::now())))
            })
        })
        .await
    }
}

/// For a protocol that HTTP/2 cannot carry here.
pub fn needs_http1() -> Fault {
    Fault::new(Outcome::Connect, "a WebSocket needs HTTP/1.1 and no proxy, and this server is reached in another way")
}
