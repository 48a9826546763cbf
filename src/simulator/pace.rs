//! Sends a reply's pieces when they are due, or breaks it as its fault says.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::time::{Instant, sleep_until};

use super::Fault;
use super::engine::Job;
use super::refusal::Refusal;

pub const EVENT_STREAM: &str = "text/event-stream; charset=utf-8";
const REQUEST_ID: header::HeaderName = header::HeaderName::from_static("x-request-id");
/// How late an idle runtime's timer may be.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A reply, as timed pieces: tokens or sentences.
pub trait Script: Send + 'static {
    fn content_type(&self) -> &'static str;
    /// Whether pieces leave as they are made.
    fn streams(&self) -> bool;
    fn pieces(&self) -> usize;
    /// The time from the previous piece, or for the first, from the request. `start` is when that was due.
    fn gap(&self, piece: usize, start: Instant, job: &mut Job) -> Duration;
    /// What is sent at once, and holds no output.
    fn opening(&self) -> Vec<u8>;
    fn write_piece(&self, piece: usize, job: &mut Job, out: &mut Vec<u8>);
    fn write_closing(&self, out: &mut Vec<u8>);
    /// The end of a reply that fails halfway, where its format can say so.
    fn error_event(&self, error: &Refusal) -> Option<String>;
}

pub async fn respond(script: impl Script, job: Job) -> Response {
    let refusal = |status| Refusal(status, job.settings.error_text.clone());
    let error = refusal(StatusCode::INTERNAL_SERVER_ERROR);
    match job.fault {
        Fault::Error500 => return error.into_response(),
        Fault::ErrorEvent if script.error_event(&error).is_none() => return error.into_response(),
        Fault::RateLimit => return refusal(StatusCode::TOO_MANY_REQUESTS).into_response(),
        Fault::Unavailable => return refusal(StatusCode::SERVICE_UNAVAILABLE).into_response(),
        Fault::Hang => return std::future::pending().await,
        _ => {}
    }
    let headers =
        [(header::CONTENT_TYPE, script.content_type().to_owned()), (REQUEST_ID, format!("simulated-{}", job.number))];
    let body = futures_util::stream::unfold(Some(Playing::new(script, job)), |playing| async {
        let mut playing = playing?;
        let bytes = playing.next().await;
        Some((bytes, (!playing.ended).then_some(playing)))
    });
    (headers, Body::from_stream(body)).into_response()
}

struct Playing<S> {
    script: S,
    job: Job,
    unsent: Vec<u8>,
    piece: usize,
    /// When `piece` leaves. Counted from the last one's due time, so a late wake-up delays no later piece.
    due: Instant,
    ended: bool,
}

impl<S: Script> Playing<S> {
    fn new(script: S, mut job: Job) -> Self {
        let due = job.arrived + script.gap(0, job.arrived, &mut job);
        Self { unsent: script.opening(), script, job, piece: 0, due, ended: false }
    }

    async fn next(&mut self) -> io::Result<Vec<u8>> {
        let held = !self.script.streams() || self.job.fault == Fault::Buffered;
        while !self.ended && (held || self.unsent.is_empty()) {
            if self.due > Instant::now() {
                sleep_until(self.due).await;
            }
            // Catching up on a late first token would shorten the TPOT.
            if self.piece == 0 && self.due.elapsed() > TIMER_SLACK {
                self.due = Instant::now();
            }
            if self.piece == self.script.pieces() / 2 {
                self.break_off().await?;
            }
            if !self.ended {
                self.advance();
            }
        }
        Ok(std::mem::take(&mut self.unsent))
    }

    fn advance(&mut self) {
        if self.piece < self.script.pieces() {
            self.script.write_piece(self.piece, &mut self.job, &mut self.unsent);
            self.piece += 1;
        }
        self.ended = self.piece == self.script.pieces();
        if self.ended {
            self.script.write_closing(&mut self.unsent);
        } else {
            self.due += self.script.gap(self.piece, self.due, &mut self.job);
        }
    }

    async fn break_off(&mut self) -> io::Result<()> {
        let ending = match self.job.fault {
            Fault::Stall => std::future::pending().await,
            Fault::Cut => {
                // What is not yet flushed would be lost with the connection.
                tokio::time::sleep(Duration::from_millis(1)).await;
                self.ended = true;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            Fault::ErrorEvent => self
                .script
                .error_event(&Refusal(StatusCode::INTERNAL_SERVER_ERROR, self.job.settings.error_text.clone())),
            Fault::Garbage => Some("data: {\"simulated\": <garbage>\n\n".to_owned()),
            _ => None,
        };
        if let Some(ending) = ending {
            self.unsent.extend(ending.bytes());
            self.ended = true;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::super::engine::Engine;
    use super::super::{Settings, speech, text};
    use super::*;
    use crate::model::Api;

    async fn chat(engine: &Arc<Engine>, constrained: bool) {
        let mut request = json!({"messages": [], "stream": true, "max_tokens": 41});
        if constrained {
            request["guided_regex"] = "[0-9]{40}".into();
        }
        let response = text::reply(engine.clone(), Api::Chat, request).await.unwrap();
        axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
    }

    #[track_caller]
    fn assert_times(truth: Value, ttft_ms: f64, tpot_ms: f64) {
        let millis = |name: &str| truth[name].as_f64().unwrap() * 1e3;
        assert!((millis("mean_ttft_seconds") - ttft_ms).abs() <= 1.0, "{truth}");
        assert!((millis("mean_tpot_seconds") - tpot_ms).abs() < 0.05, "{truth}");
    }

    #[tokio::test(start_paused = true)]
    async fn tokens_keep_the_set_pace_even_between_timer_ticks() {
        let engine = Arc::new(Engine::new(Settings { itl_ms: 2.4, compile_ms: 120.0, ..Settings::default() }));
        for (constrained, ttft_ms, tpot_ms) in [(false, 50.0, 2.4), (true, 170.0, 3.0), (true, 50.0, 3.0)] {
            chat(&engine, constrained).await;
            assert_times(engine.take_truth(), ttft_ms, tpot_ms);
        }
        engine.set(|settings| (settings.busy, settings.batch_slowdown) = (10, 0.1));
        chat(&engine, false).await;
        assert_times(engine.take_truth(), 50.0, 4.8);
    }

    #[tokio::test(start_paused = true)]
    async fn a_constrained_request_slows_the_free_one_beside_it() {
        let engine = Arc::new(Engine::new(Settings { interference: 0.5, ..Settings::default() }));
        let neighbour = Job::start(engine.clone(), engine.settings(), Instant::now(), true);
        chat(&engine, false).await;
        assert_times(engine.take_truth(), 50.0, 20.0);
        drop(neighbour);
        chat(&engine, false).await;
        assert_times(engine.take_truth(), 50.0, 10.0);
    }

    #[tokio::test(start_paused = true)]
    async fn speech_takes_its_real_time_factor() {
        let (engine, start) = (Arc::new(Engine::new(Settings::default())), Instant::now());
        let request = json!({"input": "One sentence. And then another, longer one.", "response_format": "pcm"});
        let response = speech::reply(engine, request).await.unwrap();
        let audio = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        let rtf = start.elapsed().as_secs_f64() / (audio.len() as f64 / 48_000.0);
        assert!((rtf - 0.2).abs() < 0.001, "{rtf}");
    }
}
