//! Sends one request and stamps each read of its reply.

use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::Instrument;

use super::backlog::Backlog;
use super::ledger::Posting;
use super::validator::Validator;
use super::{Endpoint, Link, Prepared};
use crate::model::{Deadlines, Fault, Generation, Outcome, Sample};
use crate::reply;
use crate::reply::{Reader, SpeechReader, TextReader};
use crate::transport::Response;

const ERROR_BODY_LIMIT: usize = 1 << 20;
const ERROR_BODY_TIME: Duration = Duration::from_secs(1);
/// How long to wait for the token counts and the terminator, once the server has said why it stopped.
const AFTER_FINISH: Duration = Duration::from_secs(5);
/// How long to wait, after the terminator, for the end of the body, which frees the connection.
pub(super) const AFTER_TERMINATOR: Duration = Duration::from_millis(250);
/// How long a read may wait to be parsed.
const LONGEST_BACKLOG: Duration = Duration::from_millis(500);
/// A burst holds dozens of short replies at once.
const MAX_FOLLOWED_BYTES: usize = 1 << 20;
const REQUEST_ID_HEADERS: [&str; 4] = ["x-request-id", "request-id", "apim-request-id", "x-litellm-call-id"];
const CHANNEL_HEADERS: [&str; 3] = ["x-channels", "x-audio-channels", "x-num-channels"];
const SAMPLE_RATE_HEADERS: [&str; 3] = ["x-sample-rate", "x-audio-sample-rate", "sample-rate"];

/// A reply that has been timed but not yet worked out. [`super::Validator`] makes a sample of it.
pub struct Reply {
    /// From sending until the reply was over, however it ended.
    pub elapsed: Duration,
    pub(super) link: Link,
    pub(super) sample: Sample,
    pub(super) fault: Option<Fault>,
    pub(super) body: Body,
    pub(super) posting: Posting,
}

/// Follows a reply while it comes, and ends it when it has been heard for long enough.
pub struct Follower {
    /// The reads since the first output, which are about the server's steps.
    pub reads: watch::Sender<u32>,
    /// Soon after this the connection is closed, and what has come is the reply.
    pub until: Instant,
}

pub(super) enum Body {
    None,
    Text(Box<TextReader>),
    Speech(Box<SpeechReader>),
}

impl Endpoint {
    /// Sends the request once, and checks the answer. For many requests, share one [`Validator`] instead.
    pub async fn sample(&self, request: &Prepared, deadlines: Deadlines) -> Sample {
        Validator::new(&request.generation).sample(self.send(request, deadlines).await).await
    }

    /// Sends the request once. It is never retried, since a retry hides the failure.
    pub async fn send(&self, request: &Prepared, deadlines: Deadlines) -> Reply {
        self.send_followed(request, deadlines, None).await
    }

    pub async fn send_followed(&self, request: &Prepared, deadlines: Deadlines, follower: Option<&Follower>) -> Reply {
        let (mut sample, mut body) = (Sample::new(request.arm, Outcome::Ok), Body::None);
        sample.trace_id.clone_from(&request.trace_id);
        let (start, span) = (Instant::now(), tracing::debug_span!("request", arm = %request.arm));
        let max_tokens = if let Generation::Text(text) = &request.generation { text.max_tokens } else { 0 };
        let posting = self.identity.ledger.post(max_tokens);
        let exchange = async {
            match (&request.session, &request.generation) {
                (Some(session), Generation::Speech(speech)) => {
                    Box::pin(self.converse((request, session, speech), deadlines, &mut sample, &mut body)).await
                }
                _ => self.exchange(request, deadlines, follower, &mut sample, &mut body).await,
            }
        };
        let fault = exchange.instrument(span.clone()).await.err();
        self.link.note_status(sample.status);
        let outcome = fault.as_ref().map_or(Outcome::Ok, |fault| fault.outcome);
        tracing::debug!(parent: &span, status = sample.status, %outcome, elapsed = ?start.elapsed(), "the reply ended");
        Reply { elapsed: start.elapsed(), link: self.link.masking(&request.generation), sample, fault, body, posting }
    }

    async fn exchange(
        &self,
        request: &Prepared,
        deadlines: Deadlines,
        follower: Option<&Follower>,
        sample: &mut Sample,
        body: &mut Body,
    ) -> Result<(), Fault> {
        let mut clock = Clock::start(deadlines);
        let (status, content_type, [rate, channels], response) = {
            let opened = timeout(deadlines.total, self.connection()).await.map_err(|_| clock.late(None))?;
            let mut connection = opened.map_err(|fault| self.link.note(fault))?;
            if let Some(opening) = connection.as_mut().and_then(|connection| connection.opening.take()) {
                (sample.connect, sample.tls_handshake) = (Some(opening.connect), opening.tls_handshake);
            }
            // The request's own time begins only now.
            clock.sent = Instant::now();
            let posted = timeout_at(clock.sent + deadlines.total, self.post(request, connection)).await;
            let (status, headers, response) =
                posted.map_err(|_| clock.late(None))?.map_err(|fault| self.link.note(fault))?;
            sample.status = Some(status);
            self.notice_gateway(&headers);
            let number =
                |names: [&str; 3]| names.into_iter().find_map(|name| headers.get(name)?.to_str().ok()?.parse().ok());
            (status, note_headers(sample, &headers)?, [SAMPLE_RATE_HEADERS, CHANNEL_HEADERS].map(number), response)
        };
        if !(200..300).contains(&status) {
            return Err(self.refusal(status, response, &clock).await);
        }
        let (read, reader) = match &request.generation {
            Generation::Text(generation) => {
                let mut reader = Box::new(TextReader::new(request.protocol, generation, content_type.as_deref()));
                (clock.read(response, &mut *reader, follower).await, Body::Text(reader))
            }
            Generation::Speech(generation) => {
                let mut reader = Box::new(
                    SpeechReader::new(generation, content_type.as_deref(), rate)
                        .with_channels(channels)
                        .keeping_file(self.link.keeps_audio()),
                );
                (clock.read(response, &mut *reader, follower).await, Body::Speech(reader))
            }
        };
        *body = reader;
        read
    }

    /// A proxy further in front may pass on completions alone, and so hide a gateway's own routes.
    fn notice_gateway(&self, headers: &HeaderMap) {
        let mut gateways = crate::server::ALL.iter().filter_map(|backend| backend.gateway());
        if let Some(gateway) = gateways.find(|gateway| headers.contains_key(gateway.header)) {
            self.identity.learned.lock().adjustments.gateway = Some(gateway);
        }
    }

    async fn refusal(&self, status: u16, response: Response, clock: &Clock) -> Fault {
        // Whatever came is worth showing, however the body ends.
        let (mut body, due) = (Vec::new(), (clock.sent + clock.deadlines.total).min(Instant::now() + ERROR_BODY_TIME));
        let _ = timeout_at(due, response.read_rest(&mut body, ERROR_BODY_LIMIT)).await;
        let mut fault = reply::refusal(status, &body);
        if let Some(advice) = self.identity.unlisted_model().filter(|_| fault.outcome == Outcome::Rejected) {
            fault.message = format!("{} ({advice})", fault.message);
        }
        if let Some(pin) = self.adjustments().pin.filter(|_| status >= 500) {
            fault.message = format!("{} (pinned to {pin})", fault.message);
        }
        fault
    }
}

/// Returns the content type.
fn note_headers(sample: &mut Sample, headers: &HeaderMap) -> Result<Option<String>, Fault> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    sample.request_id = REQUEST_ID_HEADERS.into_iter().find_map(text).map(str::to_owned);
    sample.retry_after = retry_after(headers, chrono::Utc::now());
    reply::note_gateway(sample, text)?;
    match text("content-encoding")
        .filter(|coding| ["gzip", "br", "zstd", "deflate"].contains(coding) && sample.status < Some(300))
    {
        Some(coding) => Err(Fault::new(
            Outcome::Malformed,
            format!("the reply is compressed ({coding}), which was not requested; turn that off in any proxy"),
        )),
        None => Ok(text("content-type").map(str::to_ascii_lowercase)),
    }
}

/// Seconds, or a date.
pub(super) fn retry_after(headers: &HeaderMap, now: chrono::DateTime<chrono::Utc>) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match value.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (chrono::DateTime::parse_from_rfc2822(value).ok()?.to_utc() - now).to_std().ok(),
    }
}

pub(super) struct Clock {
    pub sent: Instant,
    deadlines: Deadlines,
}

impl Clock {
    pub fn start(deadlines: Deadlines) -> Self {
        Self { sent: Instant::now(), deadlines }
    }

    async fn read(
        &self,
        mut response: Response,
        reader: &mut impl Reader,
        follower: Option<&Follower>,
    ) -> Result<(), Fault> {
        let mut timer = pin!(sleep_until(self.sent + self.deadlines.total));
        let (mut backlog, mut is_mid_stream, mut received) = (Backlog::default(), false, 0);
        loop {
            let mut at = None;
            let mut keep = |bytes: &[u8], read_at: Instant| {
                received += bytes.len();
                backlog.push(bytes, *at.insert(read_at - self.sent));
            };
            let more = tokio::select! {
                biased;
                more = response.read(&mut keep) => more,
                () = &mut timer => Ok(true),
            };
            if follower.is_some() && received > MAX_FOLLOWED_BYTES {
                let message = format!("a reply in a burst is over the limit of {} MiB", MAX_FOLLOWED_BYTES >> 20);
                return Err(Fault::new(Outcome::TooLarge, message));
            }
            if let Some(follower) = follower.filter(|_| is_mid_stream && at.is_some()) {
                follower.reads.send_modify(|reads| *reads = reads.saturating_add(1));
            }
            if is_mid_stream && at.is_some() && matches!(more, Ok(true)) && backlog.has_room() {
                continue;
            }
            let (at, flow) = (at.unwrap_or_else(|| self.sent.elapsed()), backlog.parse(reader));
            match (flow, more) {
                (ControlFlow::Break(Ok(())), Ok(true)) => {
                    let _ = timeout(AFTER_TERMINATOR, response.read_rest(&mut Vec::new(), ERROR_BODY_LIMIT)).await;
                    return Ok(());
                }
                (ControlFlow::Break(ending), _) => return ending,
                (_, Ok(true)) => {}
                (_, Ok(false)) => return reader.end(at),
                (_, Err(_)) if reader.finished().is_some() => return Ok(()),
                (_, Err(fault)) => return Err(fault),
            }
            if reader.last_output().is_some() && follower.is_some_and(|follower| self.sent + at >= follower.until) {
                return Ok(());
            }
            let due = self.due(reader);
            if at >= due {
                return if reader.finished().is_some() { Ok(()) } else { Err(self.late(reader.last_output())) };
            }
            is_mid_stream = reader.last_output().is_some() && reader.finished().is_none();
            timer.as_mut().reset(self.sent + if is_mid_stream { due.min(at + LONGEST_BACKLOG) } else { due });
        }
    }

    /// Only output moves this, so keep-alives cannot hold a request open.
    pub fn due(&self, reader: &impl Reader) -> Duration {
        let stalled = reader.last_output().map(|at| at + self.deadlines.stall);
        let over = reader.finished().map(|at| at + AFTER_FINISH);
        [stalled, over].into_iter().flatten().fold(self.deadlines.total, Duration::min)
    }

    pub fn late(&self, last_output: Option<Duration>) -> Fault {
        let Deadlines { total, stall } = self.deadlines;
        let (what, limit) = match last_output {
            None => ("no output within", total),
            Some(at) if at + stall < total => ("the output stalled for", stall),
            Some(_) => ("the reply did not finish within", total),
        };
        Fault::new(Outcome::Timeout, format!("{what} {}", humantime::format_duration(limit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-01-05T10:00:00Z".parse().unwrap();
        for (value, seconds) in [
            ("30", Some(30)),
            ("Mon, 05 Jan 2026 10:02:00 GMT", Some(120)),
            ("-1", None),
            ("NaN", None),
            ("soon", None),
        ] {
            assert_eq!(
                retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]), now),
                seconds.map(Duration::from_secs),
                "{value}"
            );
        }
    }
}
