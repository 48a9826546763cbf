//! Accepts connections, on threads of its own, so that no scraper can disturb a measurement.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::access_control::AccessControl;
use super::caller::Addresses;
use crate::model::Access;

/// Past this, the oldest connection makes room, so that idle ones cannot lock Prometheus out.
const MOST_CONNECTIONS: usize = 256;
/// For a TLS handshake, and for a request's head.
const SLOWEST_START: Duration = Duration::from_secs(20);
/// A connection is asked to close at this age, and is closed at twice that.
const OLDEST: Duration = Duration::from_secs(60);
const NICENESS: i32 = 5;

/// As the standard library has it.
const BACKLOG: i32 = 128;

/// Reads a web-config file.
pub type ReadAccess = Arc<dyn Fn() -> Result<Access, String> + Send + Sync>;

/// Serves until the process ends, and returns the URL.
pub fn serve(address: SocketAddr, routes: Router, access: Option<ReadAccess>) -> io::Result<String> {
    let access_control = Arc::new(AccessControl::new(access).map_err(io::Error::other)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build()?;
    let listener = bind(address)?;
    listener.set_nonblocking(true)?;
    let scheme = if access_control.has_tls() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr()?);
    let listener = {
        let _inside = runtime.enter();
        TcpListener::from_std(listener)?
    };
    std::thread::Builder::new().name("web".into()).spawn(move || {
        // On Linux this holds for this thread and its children alone, so the probes win a contested CPU.
        if cfg!(target_os = "linux") {
            let _ = rustix::process::nice(NICENESS);
        }
        runtime.block_on(accept(listener, address.ip(), access_control.clone().guard(routes), access_control));
    })?;
    Ok(url)
}

/// `[::]` takes IPv4 too, and only that on a machine without IPv6.
fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    if address.ip() != Ipv6Addr::UNSPECIFIED {
        return std::net::TcpListener::bind(address);
    }
    let Ok(socket) = Socket::new(Domain::IPV6, Type::STREAM, None) else {
        return std::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port()));
    };
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

async fn accept(listener: TcpListener, own: IpAddr, routes: Router, access_control: Arc<AccessControl>) {
    let mut open: Vec<AbortHandle> = Vec::new();
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            // The descriptors have run out, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MOST_CONNECTIONS {
            open.remove(0).abort();
        }
        let routes = routes.clone().layer(Extension(Addresses { peer: address.ip(), listener: own }));
        open.push(tokio::spawn(timeout(2 * OLDEST, handshake(stream, routes, access_control.clone()))).abort_handle());
    }
}

async fn handshake(stream: TcpStream, routes: Router, access_control: Arc<AccessControl>) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = access_control.access().await.tls.clone() else { return serve_connection_on(stream, routes).await };
    if let Ok(Ok(stream)) = timeout(SLOWEST_START, tokio_rustls::TlsAcceptor::from(tls).accept(stream)).await {
        serve_connection_on(stream, routes).await;
    }
}

async fn serve_connection_on(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(SLOWEST_START).max_buf_size(64 << 10);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    // A client's broken connection is its own affair.
    if timeout(OLDEST, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
