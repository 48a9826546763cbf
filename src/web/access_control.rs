//! Decides who is let in: passwords, the rate of requests, and no page of another site.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::sync::Semaphore;

use super::caller::{Addresses, Caller, may_be_of_another_site};
use super::rate_limit::{Credentials, RateLimit};
use super::server::ReadAccess;
use crate::model::{Access, Secret};
use crate::os::FileStamps;
use crate::os::bounded::{bounded, reading};

/// bcrypt is slow on purpose, so only this many unknown passwords wait to be checked.
const CHECKS_WAITING: usize = 8;
const REMEMBERED: usize = 64;
/// For the files. A request waits meanwhile, so it is shorter than any health check's timeout.
const PATIENCE: std::time::Duration = std::time::Duration::from_millis(800);

const OTHER_SITE: &str = "this daemon listens on loopback, and the request's Host or Origin header names another site; \
    ask it at 127.0.0.1 or localhost, or set up TLS or passwords";

pub struct AccessControl {
    read: Option<ReadAccess>,
    rules: Mutex<Rules>,
    rereading: tokio::sync::Mutex<()>,
    checks: Semaphore,
    bcrypt: Semaphore,
}

struct Rules {
    access: Arc<Access>,
    stamps: FileStamps,
    /// Authorization headers that were wrong, and those that were right.
    checked: [VecDeque<Secret>; 2],
    rate_limit: RateLimit,
}

impl AccessControl {
    pub fn new(read: Option<ReadAccess>) -> Result<Self, String> {
        let access = read.as_ref().map(|read| read()).transpose()?.unwrap_or_default();
        let stamps = FileStamps::of(&access.files);
        let rules =
            Rules { access: access.into(), stamps, checked: Default::default(), rate_limit: RateLimit::default() };
        Ok(Self {
            read,
            rules: rules.into(),
            rereading: Default::default(),
            checks: Semaphore::new(CHECKS_WAITING),
            bcrypt: Semaphore::new(1),
        })
    }

    fn rules(&self) -> MutexGuard<'_, Rules> {
        self.rules.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_tls(&self) -> bool {
        self.rules().access.tls.is_some()
    }

    /// The rules in force, read again if their files have changed. Files that are bad, or hang, change nothing.
    pub async fn access(&self) -> Arc<Access> {
        let files = self.rules().access.files.clone();
        if let Some(read) = self.read.clone() {
            let (_turn, looked_at) = (self.rereading.lock().await, files.clone());
            if let Ok(stamps) =
                bounded("the web configuration".into(), PATIENCE, move || FileStamps::of(&looked_at)).await
                && stamps != self.rules().stamps
            {
                let access =
                    reading(files, PATIENCE, move || read()).await.unwrap_or_else(|hung| Err(hung.to_string()));
                let mut rules = self.rules();
                rules.stamps = stamps;
                match access {
                    Ok(access) => (rules.access, rules.checked) = (access.into(), Default::default()),
                    Err(error) => tracing::error!("reload failed; keeping the previous web configuration: {error}"),
                }
            }
        }
        self.rules().access.clone()
    }

    pub fn guard(self: Arc<Self>, routes: Router) -> Router {
        routes.layer(from_fn_with_state(self, admit))
    }

    async fn check(&self, access: &Access, peer: IpAddr, headers: &HeaderMap) -> Result<(), StatusCode> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_among = |known: &VecDeque<Secret>| known.iter().any(|known| is_same(known.expose(), given));
        let [is_wrong, is_right] = self.rules().checked.each_ref().map(is_among);
        let credentials = match basic_credentials(given) {
            _ if is_right || access.users.is_empty() => Credentials::Right,
            Some(_) if !is_wrong => Credentials::Unchecked,
            _ => Credentials::Wrong,
        };
        if !self.rules().rate_limit.allows(peer, credentials, std::time::Instant::now()) {
            return Err(StatusCode::TOO_MANY_REQUESTS);
        }
        match credentials {
            Credentials::Right => Ok(()),
            Credentials::Unchecked => self.check_password(access, given).await,
            Credentials::Wrong => Err(StatusCode::UNAUTHORIZED),
        }
    }

    async fn check_password(&self, access: &Access, given: &str) -> Result<(), StatusCode> {
        let ((user, password), any_hash) =
            basic_credentials(given).zip(access.users.values().next()).ok_or(StatusCode::UNAUTHORIZED)?;
        let _place = self.checks.try_acquire().map_err(|_| StatusCode::TOO_MANY_REQUESTS)?;
        let _turn = self.bcrypt.acquire().await;
        // An unknown user takes as long as a known one.
        let hash = access.users.get(&user).unwrap_or(any_hash).clone();
        let verified = tokio::task::spawn_blocking(move || bcrypt::verify(password, hash.expose())).await;
        let is_right = matches!(verified, Ok(Ok(true))) && access.users.contains_key(&user);
        let mut rules = self.rules();
        if std::ptr::eq(&*rules.access, access) {
            let alike = &mut rules.checked[usize::from(is_right)];
            alike.truncate(REMEMBERED - 1);
            alike.push_front(Secret::new(given));
        }
        if is_right { Ok(()) } else { Err(StatusCode::UNAUTHORIZED) }
    }
}

async fn admit(
    State(access_control): State<Arc<AccessControl>>,
    Extension(addresses): Extension<Addresses>,
    request: Request,
    next: Next,
) -> Response {
    let access = access_control.access().await;
    let (mut head, body) = request.into_parts();
    // Another site has neither the daemon's certificate nor a password for it.
    let is_unprotected = access.tls.is_none() && access.users.is_empty();
    let admitted = match head.uri.path() {
        // These two tell nothing, and an orchestrator that cannot reach them restarts the daemon.
        "/-/healthy" | "/-/ready" => Ok(()),
        _ if is_unprotected && may_be_of_another_site(addresses, &head) => Err(StatusCode::FORBIDDEN),
        _ => access_control.check(&access, addresses.peer, &head.headers).await,
    };
    head.extensions.insert(Caller::of(addresses, &head));
    let mut response = match admitted {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(status @ StatusCode::FORBIDDEN) => super::routes::refusal(status, OTHER_SITE),
        Err(status @ StatusCode::UNAUTHORIZED) => {
            (status, [(header::WWW_AUTHENTICATE, "Basic")], "a user and password are needed\n").into_response()
        }
        Err(status) => (status, [(header::RETRY_AFTER, "1")], "too many requests\n").into_response(),
    };
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().extend(access.headers.clone());
    response
}

fn basic_credentials(header: &str) -> Option<(String, String)> {
    let (_, encoded) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    decoded.split_once(':').map(|(user, password)| (user.into(), password.into()))
}

/// Takes as long wherever the two differ.
fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_without_the_password_refuses_no_scrape_from_the_same_address() {
        let users = [("sre".to_owned(), Secret::new(&bcrypt::hash("right", 4).unwrap()))].into_iter().collect();
        let (gate, peer) = (AccessControl::new(None).unwrap(), "127.0.0.1".parse().unwrap());
        gate.rules().access = Access { users, ..Access::default() }.into();
        let status = async |login: &str| {
            let value = format!("Basic {}", BASE64_STANDARD.encode(login)).parse().unwrap();
            gate.check(&*gate.access().await, peer, &HeaderMap::from_iter([(header::AUTHORIZATION, value)])).await
        };
        for flood in ["", "sre:wrong"] {
            while status(flood).await == Err(StatusCode::UNAUTHORIZED) {}
            assert_eq!(status("sre:right").await, Ok(()));
        }
    }
}
