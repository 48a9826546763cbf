//! Makes replies that can be large, off the thread that serves connections and within a bound on memory.

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, LazyLock};

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The bytes that slow readers may keep waiting for them.
const UNREAD_BYTES: u32 = 96 << 20;

static UNREAD: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(UNREAD_BYTES as usize)));
/// One page is made at a time. A request that is given up while it waits costs nothing.
static RENDERING: Semaphore = Semaphore::const_new(1);

struct Unread {
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The page that `write` makes, gzipped if the request allows.
pub async fn page(
    request: &HeaderMap,
    content_type: &'static str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Response {
    let gzip = accepts_gzip(request);
    let turn = RENDERING.acquire().await;
    let made = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let mut bytes = Vec::new();
        if gzip {
            let mut encoder = BufWriter::new(GzEncoder::new(&mut bytes, Compression::fast()));
            write(&mut encoder)?;
            encoder.into_inner()?.finish()?;
        } else {
            write(&mut bytes)?;
        }
        io::Result::Ok(bytes)
    });
    let bytes = match made.await.unwrap_or_else(|error| Err(error.into())) {
        Ok(bytes) => bytes,
        Err(error) => return (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    };
    let size = u32::try_from(bytes.len()).map_or(UNREAD_BYTES, |size| size.min(UNREAD_BYTES));
    let Ok(room) = UNREAD.clone().try_acquire_many_owned(size) else {
        return (StatusCode::SERVICE_UNAVAILABLE, "too many replies are still being read; ask for gzip\n")
            .into_response();
    };
    let headers =
        [(header::CONTENT_TYPE, content_type), (header::VARY, "accept-encoding"), (header::CACHE_CONTROL, "no-store")];
    let mut response = (headers, Bytes::from_owner(Unread { bytes, _room: room })).into_response();
    if gzip {
        response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let codings = request
        .get_all(header::ACCEPT_ENCODING)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','));
    codings.map(|coding| coding.split_once(';').unwrap_or((coding, ""))).any(|(name, weight)| {
        name.trim().eq_ignore_ascii_case("gzip")
            && weight.trim().strip_prefix("q=").and_then(|q| q.parse().ok()) != Some(0.0)
    })
}
