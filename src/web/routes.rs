//! What each route answers.

use std::io;
use std::path::PathBuf;

use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use chrono::Utc;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::caller::Caller;
use super::pages::page;
use super::past::Filter;
use super::rollouts::{baselines, gate, import};
use crate::control::{Change, Command, CommandError, CommandRequest, Selection, StatusCache};
use crate::metrics::Metrics;
use crate::model::{BaselineFile, ReplicaName, Status, TargetName, WorkloadName, one_line, parse_duration};
use crate::report::{self, Narrowing};

pub(super) const JSON: &str = "application/json";
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; script-src 'self'";
const OTHER_ROWS_ON_PAGE: usize = 500;

/// All that the daemon's routes show and reach.
#[derive(Clone)]
pub struct Site {
    pub status_cache: StatusCache,
    pub metrics: Metrics,
    pub state_dir: Option<PathBuf>,
    pub commands: mpsc::Sender<CommandRequest>,
}

/// `/metrics` alone, for a command that is no daemon.
pub fn metrics_only(metrics: Metrics) -> Router {
    metrics_route(metrics, StatusCache::default())
}

fn metrics_route(metrics: Metrics, status_cache: StatusCache) -> Router {
    let scrape = async move |headers: HeaderMap| {
        page(&headers, "text/plain; version=0.0.4; charset=utf-8", move |out| {
            metrics.render(&status_cache.status(), out)
        })
        .await
    };
    Router::new().route("/metrics", get(scrape))
}

impl Site {
    pub fn routes(self) -> Router {
        let changing = Router::new()
            .route("/-/reload", post(async |State(site): State<Site>| site.send(Command::Reload).await))
            .route("/api/v1/pause", post(pause))
            .route("/api/v1/resume", post(resume))
            .route("/api/v1/accept", post(accept))
            .route("/api/v1/undo", post(undo))
            .route("/api/v1/baselines", get(baselines))
            .route("/api/v1/import", post(import).layer(DefaultBodyLimit::max(BaselineFile::LIMIT_BYTES as usize)))
            .route(
                "/api/v1/run",
                post(async |State(site): State<Site>, Query(chosen)| site.change(Change::RunNow(chosen)).await),
            )
            .route_layer(from_fn_with_state(self.clone(), control));
        Router::new()
            .route("/", get(status_page))
            .route("/refresh.js", get(([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], report::SCRIPT)))
            .route("/-/healthy", get(healthy))
            .route("/-/ready", get(ready))
            .route("/api/v1/status", get(status))
            .route("/api/v1/rounds", get(rounds))
            .route("/api/v1/events", get(events))
            .route("/api/v1/gate", get(gate).post(gate))
            .merge(changing)
            .with_state(self.clone())
            .merge(metrics_route(self.metrics, self.status_cache))
    }

    fn status_for(&self, caller: &Caller) -> Status {
        let status = self.status_cache.status();
        if *caller == Caller::Local { status } else { status.without_customer_text() }
    }

    pub(super) async fn change(&self, change: Change) -> Response {
        self.send(Command::Change(change)).await
    }

    async fn send(&self, command: Command) -> Response {
        self.ask(command).await.map(|message| Json(json!({ "message": message }))).into_response()
    }

    /// The error is the reply that refuses.
    pub(super) async fn ask(&self, command: Command) -> Result<String, Response> {
        let (answer, answered) = oneshot::channel();
        let _ = self.commands.send(CommandRequest { command, answer }).await;
        let answer = answered.await.map_err(|_| refusal(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping"))?;
        answer.map_err(|failure| match failure {
            CommandError::Refused(cause) => refusal(StatusCode::BAD_REQUEST, &cause),
            CommandError::NotStored(cause) => refusal(StatusCode::INSUFFICIENT_STORAGE, &cause),
        })
    }
}

pub(super) fn refusal(status: StatusCode, cause: &str) -> Response {
    (status, Json(json!({ "error": cause }))).into_response()
}

async fn control(
    State(site): State<Site>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    match site.status_cache.control().map(|control| caller.may_control(control, &head)) {
        Some(Ok(())) => next.run(Request::from_parts(head, body)).await,
        Some(Err(cause)) => refusal(StatusCode::FORBIDDEN, &cause),
        None => refusal(StatusCode::SERVICE_UNAVAILABLE, "the daemon is starting"),
    }
}

async fn healthy(State(site): State<Site>) -> (StatusCode, &'static str) {
    if site.status_cache.is_stuck(std::time::Instant::now()) {
        (StatusCode::SERVICE_UNAVAILABLE, "probing is stuck\n")
    } else {
        (StatusCode::OK, "healthy\n")
    }
}

/// Ready does not depend on any target: a sidecar must never make its pod unready.
async fn ready(State(site): State<Site>) -> (StatusCode, &'static str) {
    if site.status_cache.control().is_some() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
    }
}

async fn status(State(site): State<Site>, Extension(caller): Extension<Caller>, headers: HeaderMap) -> Response {
    page(&headers, JSON, move |out| Ok(serde_json::to_writer(out, &site.status_for(&caller))?)).await
}

async fn rounds(State(site): State<Site>, Query(filter): Query<Filter>, headers: HeaderMap) -> Response {
    page(&headers, JSON, move |out| {
        let mut rounds = Vec::new();
        site.rounds(&filter, |round| rounds.push(round))?;
        write_list(out, "rounds", &rounds)
    })
    .await
}

async fn events(State(site): State<Site>, Query(filter): Query<Filter>, headers: HeaderMap) -> Response {
    page(&headers, JSON, move |out| {
        let mut events = Vec::new();
        site.events(&filter, |event| events.push(event))?;
        write_list(out, "events", &events)
    })
    .await
}

fn write_list(out: &mut dyn io::Write, name: &str, items: &[impl serde::Serialize]) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &std::collections::BTreeMap::from([(name, items)]))?)
}

async fn status_page(
    State(site): State<Site>,
    Extension(caller): Extension<Caller>,
    Query(narrowing): Query<Narrowing>,
    headers: HeaderMap,
) -> Response {
    let page = page(&headers, "text/html; charset=utf-8", move |out| {
        let mut status = site.status_for(&caller);
        narrowing.apply(&mut status);
        let Narrowing { target, replica, probe, workload, .. } = narrowing.clone();
        let filter = Filter { target, replica, probe, workload, since: None, limit: Some(OTHER_ROWS_ON_PAGE) };
        let digest = site.digest(&report::charted(&status, &narrowing, Utc::now()), &filter);
        out.write_all(report::status_page(&status, &digest, &narrowing, Utc::now()).as_bytes())
    });
    ([(header::CONTENT_SECURITY_POLICY, POLICY)], page.await).into_response()
}

/// A misspelt name is refused: taken for no name, it would mean every target.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PauseQuery {
    target: Option<TargetName>,
    #[serde(rename = "for")]
    lasting: Option<String>,
}

async fn pause(State(site): State<Site>, Query(PauseQuery { target, lasting }): Query<PauseQuery>) -> Response {
    let parse = |lasting: &str| chrono::TimeDelta::from_std(parse_duration(lasting).ok()?).ok();
    match lasting.as_deref().map(parse) {
        Some(None) => refusal(StatusCode::BAD_REQUEST, "`for` must be a duration, such as 30m"),
        lasting => site.change(Change::Pause { target, lasting: lasting.flatten() }).await,
    }
}

async fn resume(State(site): State<Site>, Query(PauseQuery { target, .. }): Query<PauseQuery>) -> Response {
    site.change(Change::Resume { target }).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BaselineQuery {
    target: Option<TargetName>,
    replica: Option<ReplicaName>,
    workload: Option<WorkloadName>,
    reason: Option<String>,
}

impl BaselineQuery {
    fn parts(self) -> (Selection, Option<String>) {
        let Self { target, replica, workload, reason } = self;
        (Selection { target, replica, workload }, reason.as_deref().map(one_line))
    }
}

async fn accept(State(site): State<Site>, Query(query): Query<BaselineQuery>) -> Response {
    let (chosen, reason) = query.parts();
    site.change(Change::Accept { chosen, reason }).await
}

async fn undo(State(site): State<Site>, Query(query): Query<BaselineQuery>) -> Response {
    let (chosen, reason) = query.parts();
    site.change(Change::Undo { chosen, reason }).await
}
