//! The WebSocket for speech, as vLLM-Omni and SGLang-Omni have it.

use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::engine::Engine;
use super::speech::{Form, speak};
use super::voice::Voice;

/// Not the usual one, so that a client must read it from `audio.start`.
const RATE: u32 = 16_000;
const TEXT_LIMIT_BYTES: usize = 1 << 20;

pub async fn converse(engine: Arc<Engine>, mut socket: WebSocket) -> Option<()> {
    let mut text = String::new();
    while text.len() < TEXT_LIMIT_BYTES {
        let Message::Text(message) = socket.recv().await?.ok()? else { continue };
        let message: Value = serde_json::from_str(&message).unwrap_or_default();
        match message["type"].as_str() {
            Some("session.config") if message["response_format"] == "pcm" && message["stream_audio"] == true => {
                say(&mut socket, json!({ "type": "session.configured" })).await?;
            }
            Some("input.text") => text += message["text"].as_str().unwrap_or_default(),
            Some("input.done") => break,
            _ => return say(&mut socket, json!({ "type": "error", "message": "the message is not understood" })).await,
        }
    }
    let model_rate = engine.settings().model_rate;
    let stated = if model_rate == 0 { RATE } else { Voice::USUAL.rate };
    let form = Form { voice: Voice::USUAL.at(RATE).at(model_rate), wav: false, events: false };
    let Some(reply) = speak(engine.clone(), &text.into(), form).await.ok().filter(|reply| reply.status().is_success())
    else {
        return say(&mut socket, json!({ "type": "error", "message": engine.settings().error_text })).await;
    };
    say(&mut socket, json!({ "type": "audio.start", "format": "pcm", "sample_rate": stated })).await?;
    let mut sentences = reply.into_body().into_data_stream();
    while let Some(audio) = sentences.next().await {
        socket.send(Message::Binary(audio.ok()?)).await.ok()?;
    }
    say(&mut socket, json!({ "type": "audio.done" })).await?;
    say(&mut socket, json!({ "type": "session.done" })).await
}

async fn say(socket: &mut WebSocket, message: Value) -> Option<()> {
    socket.send(Message::text(message.to_string())).await.ok()
}
