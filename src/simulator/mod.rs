//! A stand-in server for tests and `demo`. It shares no parsing code with the client, so that it can disagree with it.

mod answer;
mod ask;
mod chat;
mod engine;
mod messages;
mod offline;
mod pace;
mod refusal;
mod responses;
mod routes;
mod settings;
mod speech;
mod speech_socket;
mod speech_vendors;
mod text;
mod timing;
mod users;
mod voice;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;

use engine::Engine;
pub use offline::{Answer, OfflineEngine};
pub use settings::{Fault, Mode, Settings};

/// The model's name, unless the settings give another.
pub const MODEL: &str = "simulated-model";

/// A load test opens all of its connections at once.
const BACKLOG: u32 = 16_384;

/// A running server. Once dropped, it finishes the replies under way and takes no more.
pub struct Simulator {
    address: SocketAddr,
    engine: Arc<Engine>,
    _stop: oneshot::Sender<()>,
}

impl Simulator {
    /// Serves on the current runtime.
    pub async fn start(address: SocketAddr, settings: Settings) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let (address, engine) = (listener.local_addr()?, Arc::new(Engine::new(settings)));
        let counter = engine.clone();
        let listener = listener.tap_io(move |connection| {
            // This fails only on a connection that has already gone.
            let _ = connection.set_nodelay(true);
            counter.count_connection();
        });
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener, routes::router(engine.clone()).into_make_service());
        tokio::spawn(server.with_graceful_shutdown(async { stopped.await.unwrap_or_default() }).into_future());
        Ok(Self { address, engine, _stop: stop })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Changes the settings of the requests that arrive from now on.
    pub fn set(&self, change: impl FnOnce(&mut Settings)) {
        self.engine.set(change);
    }
}
