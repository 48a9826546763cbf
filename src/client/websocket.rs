//! Speaks a text over a WebSocket. Opening it is timed apart: the request's clock starts with the first piece of text.

use std::ops::ControlFlow;

use futures_util::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, CONTENT_TYPE};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::exchange::{AFTER_TERMINATOR, Body, Clock};
use super::{Endpoint, Prepared};
use crate::api::speech::SpeechEvent;
use crate::api::speech_socket::{self, Session};
use crate::model::{Arm, AudioFormat, Deadlines, Fault, Generation, Outcome, Sample, Seconds, SpeechGeneration};
use crate::reply::{self, SpeechReader};
use crate::transport::connection::{Stream, needs_http1};
use crate::transport::fault;

/// What may wait to be sent, beside the longest message of our own. A server that pings and reads nothing fills it.
const MAX_UNSENT_BYTES: usize = 256 << 10;

const RATE_ASKED_AGAIN: std::time::Duration = std::time::Duration::from_secs(600);

type Socket = WebSocketStream<Stream>;

impl Endpoint {
    pub(super) async fn converse(
        &self,
        (request, session, generation): (&Prepared, &Session, &SpeechGeneration),
        deadlines: Deadlines,
        sample: &mut Sample,
        body: &mut Body,
    ) -> Result<(), Fault> {
        let mut reader = SpeechReader::new(generation, None, None).keeping_file(self.link.keeps_audio());
        if let Some(stated) = session.doubted_rate {
            reader = reader.doubting(stated, self.true_rate(generation, deadlines).await);
        }
        let opened =
            timeout(deadlines.total, self.open_session(request, session, SpeechReader::limit(generation), sample))
                .await;
        let mut socket = opened.map_err(|_| Clock::start(deadlines).late(None))??;
        let (clock, mut reader) = (Clock::start(deadlines), Box::new(reader));
        let heard = listen(&mut socket, session, &clock, &mut reader).await;
        *body = Body::Speech(reader);
        let _ = timeout(AFTER_TERMINATOR, socket.close(None)).await;
        heard
    }

    /// The user's, or else that of a WAV from the server's HTTP route.
    async fn true_rate(&self, like: &SpeechGeneration, deadlines: Deadlines) -> Option<u32> {
        let learned = &self.identity.learned;
        let known = like.sample_rate.map(Ok).or(learned.lock().sample_rate);
        if let Some(known) = known.filter(|known| known.err().is_none_or(|failed| failed.elapsed() < RATE_ASKED_AGAIN))
        {
            return known.ok();
        }
        let word =
            SpeechGeneration { text: "Hello.".into(), format: AudioFormat::Wav, websocket: false, ..like.clone() };
        let request = self.prepare(Generation::Speech(word), Arm::Control).ok()?;
        let rate = Box::pin(self.sample(&request, deadlines)).await.sample_rate;
        if rate.is_none() {
            learned.note(
                "the WebSocket may state a wrong rate, and /v1/audio/speech gives no WAV; set sample_rate".into(),
            );
        }
        learned.lock().sample_rate = Some(rate.ok_or(Instant::now()));
        rate
    }

    async fn open_session(
        &self,
        request: &Prepared,
        session: &Session,
        max_bytes: usize,
        sample: &mut Sample,
    ) -> Result<Socket, Fault> {
        let pool = self.link.direct.as_ref().ok_or_else(needs_http1)?;
        let connection = pool.dialer.open().await.map_err(|fault| self.link.note(fault))?.ok_or_else(needs_http1)?;
        let start = Instant::now();
        let mut upgrade =
            request.url.expose().as_str().replacen("http", "ws", 1).into_client_request().map_err(failed)?;
        let mut headers = request.headers.clone();
        [CONNECTION, CONTENT_TYPE].into_iter().for_each(|name| drop(headers.remove(name)));
        upgrade.headers_mut().extend(headers);
        let longest = session.messages.iter().map(String::len).fold(request.body.len(), usize::max);
        let limits = WebSocketConfig::default()
            .read_buffer_size(16 << 10)
            .max_message_size(Some(max_bytes))
            .max_write_buffer_size(longest + MAX_UNSENT_BYTES);
        let upgraded = tokio_tungstenite::client_async_with_config(upgrade, connection.stream, Some(limits)).await;
        let (mut socket, _) = upgraded.map_err(failed).inspect_err(|fault| sample.status = fault.status)?;
        sample.status = Some(101);
        socket.send(Message::text(String::from_utf8_lossy(&request.body).into_owned())).await.map_err(failed)?;
        while session.is_confirmed && !is_confirmation(socket.next().await)? {}
        if let Some(opening) = connection.opening {
            sample.connect = Some(Seconds(opening.connect.0 + start.elapsed().as_secs_f64()));
            sample.tls_handshake = opening.tls_handshake;
        }
        Ok(socket)
    }
}

fn is_confirmation(message: Option<Result<Message, Error>>) -> Result<bool, Fault> {
    match message.ok_or_else(fault::broke)?.map_err(failed)? {
        Message::Text(text) => match speech_socket::decode(text.as_bytes()) {
            Ok(SpeechEvent::Failed(words)) => Err(Fault::new(Outcome::Rejected, words)),
            event => Ok(matches!(event, Ok(SpeechEvent::Configured))),
        },
        Message::Close(frame) => Err(closed(frame)),
        _ => Ok(false),
    }
}

async fn listen(socket: &mut Socket, session: &Session, clock: &Clock, reader: &mut SpeechReader) -> Result<(), Fault> {
    let (mut sink, mut stream) = socket.split();
    let pieces: Vec<_> = session.messages.iter().map(|message| Ok(Message::text(message))).collect();
    let mut pieces = futures_util::stream::iter(pieces);
    let speak = async {
        // If the server has hung up, what it said before that tells why.
        let _ = sink.send_all(&mut pieces).await;
        std::future::pending().await
    };
    let hear = async {
        loop {
            let due = clock.sent + clock.due(reader);
            let message = timeout_at(due, stream.next()).await.ok().filter(|_| Instant::now() < due);
            let message = message.ok_or_else(|| clock.late(reply::Reader::last_output(reader)))?;
            let flow = match message.transpose().map_err(failed)? {
                Some(Message::Binary(audio)) => reader.take_audio(&audio, clock.sent.elapsed()),
                Some(Message::Text(text)) => reader.take_message(text.as_bytes(), clock.sent.elapsed()),
                Some(Message::Close(frame)) => return Err(closed(frame)),
                None => return Err(closed(None)),
                Some(other) => reader.count(&other.into_data()),
            };
            if let ControlFlow::Break(ending) = flow {
                return ending;
            }
        }
    };
    tokio::select! {
        biased;
        never = speak => never,
        heard = hear => heard,
    }
}

fn closed(frame: Option<CloseFrame>) -> Fault {
    let outcome = match frame.as_ref().map(|frame| frame.code) {
        Some(CloseCode::Policy | CloseCode::Unsupported | CloseCode::Invalid) => Outcome::Rejected,
        Some(CloseCode::Error | CloseCode::Restart | CloseCode::Again) => Outcome::ServerError,
        _ => Outcome::Incomplete,
    };
    let why = frame.map(|frame| format!(" (code {}) {}", frame.code, frame.reason)).unwrap_or_default();
    Fault::new(outcome, format!("the WebSocket closed before session.done{}", why.trim_end()))
}

fn failed(error: Error) -> Fault {
    match error {
        Error::Http(response) if response.status().is_success() => {
            Fault::new(Outcome::Malformed, "the server answers in plain HTTP, and opens no WebSocket on this route")
        }
        Error::Http(response) => {
            reply::refusal(response.status().as_u16(), response.body().as_deref().unwrap_or_default())
        }
        Error::Capacity(_) => Fault::new(Outcome::TooLarge, "a WebSocket message is past the limit"),
        Error::Io(error) if fault::of_rustls(&error).is_some() => fault::tls(&error),
        Error::Utf8(_) | Error::HttpFormat(_) | Error::Url(_) => {
            Fault::new(Outcome::Malformed, "the WebSocket cannot be read")
        }
        _ => fault::broke(),
    }
}
