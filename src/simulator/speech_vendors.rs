//! The streaming routes of ElevenLabs, Cartesia and Deepgram. Each wants the key in its own header.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde_json::Value;

use super::engine::Engine;
use super::refusal::Refusal;
use super::speech::{Form, speak};
use super::voice::{Encoding, Voice};

type Shared = State<Arc<Engine>>;
type Parameters = Query<HashMap<String, String>>;

pub async fn elevenlabs(
    State(engine): Shared,
    Query(query): Parameters,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Result<Response, Refusal> {
    check_key(&engine, &headers, "xi-api-key", "")?;
    let (encoding, rate) = query.get("output_format").and_then(|format| format.split_once('_')).unwrap_or_default();
    speak(engine, &body["text"], raw(["pcm", "ulaw", "alaw"], encoding, rate)?).await
}

pub async fn cartesia(State(engine): Shared, headers: HeaderMap, Json(body): Json<Value>) -> Result<Response, Refusal> {
    check_key(&engine, &headers, "authorization", "Bearer ")?;
    let (output, voice) = (&body["output_format"], body["voice"].get("id").unwrap_or(&body["voice"]));
    if !(headers.contains_key("cartesia-version")
        && body["model_id"].is_string()
        && voice.is_string()
        && output["container"] == "raw")
    {
        return Err(Refusal::bad("it needs Cartesia-Version, model_id, voice and the container raw"));
    }
    let (encoding, rate) = (output["encoding"].as_str().unwrap_or_default(), output["sample_rate"].to_string());
    speak(engine, &body["transcript"], raw(["pcm_s16le", "pcm_mulaw", "pcm_alaw"], encoding, &rate)?).await
}

pub async fn deepgram(
    State(engine): Shared,
    Query(query): Parameters,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Result<Response, Refusal> {
    check_key(&engine, &headers, "authorization", "Token ")?;
    let [container, encoding, rate] =
        ["container", "encoding", "sample_rate"].map(|key| query.get(key).map_or("", String::as_str));
    if container != "none" {
        return Err(Refusal::bad("the simulator has only the container none"));
    }
    speak(engine, &body["text"], raw(["linear16", "mulaw", "alaw"], encoding, rate)?).await
}

fn check_key(engine: &Engine, headers: &HeaderMap, header: &str, scheme: &str) -> Result<(), Refusal> {
    match &engine.settings().api_key {
        Some(key) if headers.get(header).is_none_or(|given| *given != format!("{scheme}{key}")) => {
            Err(Refusal(StatusCode::UNAUTHORIZED, format!("the header {header} lacks the key")))
        }
        _ => Ok(()),
    }
}

/// `names` are the vendor's for 16-bit PCM, μ-law and A-law.
fn raw(names: [&str; 3], encoding: &str, rate: &str) -> Result<Form, Refusal> {
    let mut known = names.into_iter().zip([Encoding::Linear16, Encoding::MuLaw, Encoding::ALaw]);
    let rate = rate.parse().ok().filter(|rate| (8000..=48_000).contains(rate));
    let voice =
        known.find(|(name, _)| *name == encoding).zip(rate).map(|((_, encoding), rate)| Voice { encoding, rate });
    let voice =
        voice.ok_or_else(|| Refusal::bad(format!("the simulator speaks {} at 8 to 48 kHz", names.join(", "))))?;
    Ok(Form { voice, wav: false, events: false })
}
