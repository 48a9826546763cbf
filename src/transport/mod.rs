//! Carries requests and replies: directly over HTTP/1.1, with or without TLS, and by reqwest through a proxy or over HTTP/2.

pub mod connection;
pub mod direct;
pub mod fault;
pub mod library;
pub mod tls;

use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Fault, Outcome};

/// Under the five seconds after which uvicorn and llama.cpp close an idle connection: a request
/// that crossed with that close would count as the server's failure.
const IDLE: Duration = Duration::from_secs(3);

/// A reply's body.
pub enum Response {
    Direct(direct::Response),
    Library(Box<reqwest::Response>),
}

impl Response {
    /// Hands the bytes of the next read, and the time at which it returned, to `sink`. Says whether more may follow.
    pub async fn read(&mut self, sink: &mut impl FnMut(&[u8], Instant)) -> Result<bool, Fault> {
        match self {
            Self::Direct(response) => response.read(sink).await,
            Self::Library(response) => {
                let read = response.chunk().await.map_err(|_| fault::broke())?;
                Ok(read.map(|bytes| sink(&bytes, Instant::now())).is_some())
            }
        }
    }

    pub async fn read_rest(mut self, body: &mut Vec<u8>, limit: usize) -> Result<(), Fault> {
        loop {
            let more = self.read(&mut |bytes, _| body.extend_from_slice(bytes)).await?;
            if body.len() > limit {
                return Err(Fault::new(Outcome::TooLarge, format!("the reply is over {} KiB", limit >> 10)));
            }
            if !more {
                return Ok(());
            }
        }
    }
}
