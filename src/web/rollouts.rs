//! The routes of the gate, and of baselines in a file.

use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::routes::{JSON, Site, refusal};
use crate::control::{Change, Command, Question, Selection};
use crate::detect::Imported;
use crate::model::{BaselineFile, TargetName, share};
use crate::rollout::GateVerdict;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateQuery {
    target: TargetName,
    old: Option<String>,
    new: Option<String>,
    #[serde(default)]
    canary: bool,
    margin: Option<String>,
    /// For a caller that reads only the status: any other verdict is 412.
    expect: Option<GateVerdict>,
}

#[derive(Deserialize)]
struct Judged {
    verdict: GateVerdict,
}

pub async fn gate(State(site): State<Site>, Query(query): Query<GateQuery>) -> Result<Response, Response> {
    let margin = share(query.margin.as_deref().unwrap_or("5%"))
        .map_err(|cause| refusal(StatusCode::BAD_REQUEST, &format!("`margin` {cause}")))?;
    let revisions = [query.old, query.new].map(|name| name.filter(|name| !name.is_empty()));
    let json = site
        .ask(Command::Read(Question::Gate { target: query.target, revisions, is_canary: query.canary, margin }))
        .await?;
    let verdict = serde_json::from_str(&json).ok().map(|Judged { verdict }| verdict);
    let status = if query.expect.is_none() || query.expect == verdict {
        StatusCode::OK
    } else {
        StatusCode::PRECONDITION_FAILED
    };
    Ok((status, [(header::CONTENT_TYPE, JSON)], json).into_response())
}

pub async fn baselines(State(site): State<Site>, Query(chosen): Query<Selection>) -> Result<Response, Response> {
    let json = site.ask(Command::Read(Question::Baselines(chosen))).await?;
    Ok(([(header::CONTENT_TYPE, JSON)], json).into_response())
}

pub async fn import(State(site): State<Site>, Query(chosen): Query<Selection>, body: String) -> Response {
    match BaselineFile::parse(&body).and_then(|file| Imported::read(&file)) {
        Ok(file) => site.change(Change::Import { chosen, file }).await,
        Err(cause) => refusal(StatusCode::BAD_REQUEST, &format!("the body: {cause}")),
    }
}
