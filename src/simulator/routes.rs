//! The routes of a vLLM server, and the simulator's own two.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, Request, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::engine::Engine;
use super::refusal::Refusal;
use super::{Mode, ask, speech, speech_socket, speech_vendors, text};
use crate::model::Api;

const REQUEST_LIMIT_BYTES: usize = 4 << 20;
const CHAT: &str = "/v1/chat/completions";
const COMPLETIONS: &str = "/v1/completions";
const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const SPEECH: &str = "/v1/audio/speech";
const SPEECH_SOCKET: &str = "/v1/audio/speech/stream";

type Shared = State<Arc<Engine>>;

pub fn router(engine: Arc<Engine>) -> Router {
    let text = |api| {
        post(move |State(engine): Shared, body: Bytes| async move {
            let request = parse(&engine, body)?;
            text::reply(engine, api, request).await
        })
    };
    Router::new()
        .route(CHAT, text(Api::Chat))
        .route(COMPLETIONS, text(Api::Completions))
        .route(RESPONSES, text(Api::Responses))
        .route(MESSAGES, text(Api::Messages))
        .route(SPEECH, post(speak))
        .route(SPEECH_SOCKET, get(converse))
        .route("/v1/models", get(models))
        .route("/version", get(async |engine: Shared| Json(json!({"version": engine.settings().version}))))
        .route("/health", get(async || ()))
        .route("/metrics", get(async |engine: Shared| engine.metrics()))
        .route("/truth", get(async |engine: Shared| Json(engine.take_truth())))
        .route("/set", get(set))
        .fallback(async || not_found())
        .layer(from_fn_with_state(engine.clone(), admit))
        .route("/v1/text-to-speech/{voice}/stream", post(speech_vendors::elevenlabs))
        .route("/tts/bytes", post(speech_vendors::cartesia))
        .route("/v1/speak", post(speech_vendors::deepgram))
        .layer(DefaultBodyLimit::max(REQUEST_LIMIT_BYTES))
        .with_state(engine)
}

fn not_found() -> Refusal {
    Refusal(StatusCode::NOT_FOUND, "Not Found".into())
}

/// Like vLLM, it asks for the key only under `/v1`.
async fn admit(engine: Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    let (settings, path) = (engine.settings(), request.uri().path());
    if let Some(key) = settings.api_key.as_deref().filter(|_| path.starts_with("/v1/")) {
        let header = |name| request.headers().get(name)?.to_str().ok();
        let bearer = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let given = bearer.or(header("x-api-key")).unwrap_or_default();
        if given != key {
            return Err(Refusal(StatusCode::UNAUTHORIZED, format!("Incorrect API key provided: {given}")));
        }
    }
    if matches!(
        (settings.mode, path),
        (Mode::Text, SPEECH | SPEECH_SOCKET) | (Mode::Speech, CHAT | COMPLETIONS | RESPONSES | MESSAGES)
    ) {
        return Err(not_found());
    }
    Ok(next.run(request).await)
}

fn parse(engine: &Engine, body: Bytes) -> Result<Value, Refusal> {
    let request: Value =
        serde_json::from_slice(&body).map_err(|error| Refusal::bad(format!("the body is not JSON: {error}")))?;
    match request["model"].as_str() {
        Some(model) if model != engine.settings().model => {
            Err(Refusal(StatusCode::NOT_FOUND, format!("The model `{model}` does not exist.")))
        }
        _ => Ok(request),
    }
}

async fn speak(State(engine): Shared, body: Bytes) -> Result<Response, Refusal> {
    let request = parse(&engine, body)?;
    speech::reply(engine, request).await
}

async fn converse(State(engine): Shared, upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |socket| speech_socket::converse(engine, socket).await.unwrap_or_default())
}

async fn models(engine: Shared) -> Json<Value> {
    let id = &engine.settings().model;
    let model = json!({"id": id, "object": "model", "owned_by": "vllm", "root": id, "max_model_len": ask::MAX_TOKENS});
    Json(json!({"object": "list", "data": [model]}))
}

/// Changes all of the given settings, or none.
async fn set(engine: Shared, Query(pairs): Query<Vec<(String, String)>>) -> Result<&'static str, Refusal> {
    engine.set(|settings| {
        let mut changed = settings.clone();
        pairs.iter().try_for_each(|(key, value)| changed.apply(key, value)).map_err(Refusal::bad)?;
        *settings = changed;
        Ok("ok\n")
    })
}
