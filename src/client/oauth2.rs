//! Gets tokens by OAuth 2.0's client credentials grant (RFC 6749, section 4.4), and renews them in the background.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use url::form_urlencoded;

use super::{Endpoint, secrets};
use crate::model::{OAuth2, Redactor, Replica, Secret, Target, one_line, parse_bytes};
use crate::os::read_key;
use crate::transport::{self, Response, library};

const REPLY_LIMIT: usize = 1 << 20;
/// For a token that does not say when it expires.
const USUAL_RENEWAL: Duration = Duration::from_secs(5 * 60);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// The wait after a failure doubles from the first to the second.
const RETRY: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(30)];
/// A server may still quote an earlier token.
const TOKENS_MASKED: usize = 4;

/// The tokens of one client. All its replicas share them, and renewal ends when the last has gone.
pub struct Tokens {
    client: Arc<OAuth2>,
    state: watch::Receiver<State>,
    refused: Arc<Notify>,
}

#[derive(Default)]
struct State {
    /// The newest last.
    tokens: VecDeque<Secret>,
    /// How many there have been.
    count: u64,
    expires: Option<Instant>,
    /// Of the last attempt.
    failure: Option<String>,
    redactor: Redactor,
}

impl Tokens {
    pub fn of(client: &Arc<OAuth2>) -> Result<Arc<Self>, String> {
        static ALL: Mutex<Vec<Weak<Tokens>>> = Mutex::new(Vec::new());
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|tokens| tokens.strong_count() > 0);
        if let Some(known) = all.iter().filter_map(Weak::upgrade).find(|known| known.client == *client) {
            return Ok(known);
        }
        // A thread of its own keeps handshakes and files away from the one that times streams.
        let (sender, state) = watch::channel(State::default());
        let refused = Arc::new(Notify::new());
        let (own, heard) = (client.clone(), refused.clone());
        let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
            std::thread::Builder::new()
                .name("oauth2".into())
                .spawn(move || runtime.block_on(renew(&own, &sender, &heard)))
        });
        started.map_err(|error| format!("cannot start renewing OAuth2 tokens: {error}"))?;
        let tokens = Arc::new(Self { client: client.clone(), state, refused });
        all.push(Arc::downgrade(&tokens));
        Ok(tokens)
    }

    /// Waits for the first attempt, and says why there is no valid token.
    pub async fn ready(&self) -> Result<(), String> {
        let mut state = self.state.clone();
        let first = state.wait_for(|state| state.count > 0 || state.failure.is_some());
        drop(tokio::time::timeout(Endpoint::PATIENCE * 2, first).await);
        self.valid()
    }

    /// A token that a server refuses may have been revoked, so it is renewed early.
    pub fn note_refusal(&self) {
        self.refused.notify_one();
    }

    pub fn valid(&self) -> Result<(), String> {
        let state = self.state.borrow();
        if state.count > 0 && state.expires.is_none_or(|end| Instant::now() < end) {
            return Ok(());
        }
        let cause = state.failure.as_deref().unwrap_or("it does not answer");
        Err(format!("decodewatch has no valid OAuth2 token from {}: {cause}", self.client.token_url))
    }

    pub fn newest(&self) -> Option<Secret> {
        self.state.borrow().tokens.back().cloned()
    }

    pub fn count(&self) -> u64 {
        self.state.borrow().count
    }

    pub fn redact(&self, text: String) -> String {
        self.state.borrow().redactor.clean(text)
    }
}

/// A token is renewed halfway through its life, which leaves the other half for further attempts.
async fn renew(client: &OAuth2, state: &watch::Sender<State>, refused: &Notify) {
    let mut retry = RETRY[0];
    loop {
        let asked = Instant::now();
        let next = match fetch(client).await {
            Ok((token, lifetime)) => {
                state.send_modify(|state| state.add(token, lifetime.map(|lifetime| asked + lifetime)));
                retry = RETRY[0];
                asked + lifetime.map_or(USUAL_RENEWAL, |lifetime| RETRY[0].max(lifetime / 2))
            }
            Err(cause) => {
                let cause = one_line(&state.borrow().redactor.clean(cause));
                if state.borrow().count > 0 && state.borrow().failure.is_none() {
                    tracing::warn!(
                        "cannot renew the OAuth2 token from {}, and keeps trying: {cause}",
                        client.token_url
                    );
                }
                state.send_modify(|state| state.failure = Some(cause));
                retry = RETRY[1].min(retry * 2);
                Instant::now() + retry
            }
        };
        let early = async {
            refused.notified().await;
            sleep_until(asked + RETRY[1]).await;
        };
        tokio::select! {
            () = state.closed() => return,
            () = sleep_until(next) => {}
            () = early => {}
        }
    }
}

impl State {
    fn add(&mut self, token: Secret, expires: Option<Instant>) {
        self.tokens.drain(..self.tokens.len().saturating_sub(TOKENS_MASKED - 1));
        self.tokens.push_back(token);
        (self.count, self.expires, self.failure, self.redactor) = (self.count + 1, expires, None, Redactor::default());
        self.tokens.iter().for_each(|token| self.redactor.add(token.expose()));
    }
}

/// The token and its lifetime. The secret and the certificates are read again each time.
async fn fetch(client: &OAuth2) -> Result<(Secret, Option<Duration>), String> {
    let secret = read_key(&client.secret)?;
    let url = client.token_url.expose();
    let (tls, proxy) = (client.tls.clone(), client.proxy.clone());
    let issuer = Replica::only(Target { tls, proxy, ..Target::new("oauth2".into(), url.as_str().parse()?) });
    let http = library::client(&issuer, transport::tls::client_config(&issuer)?.as_ref())?;
    let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
    let (id, password) = (encoded(&client.id), encoded(secret.expose()));
    let mut redactor = secrets::redactor(&issuer, Some(&secret));
    redactor.add(&secrets::basic_login(&id, &password));
    client.parameters.iter().for_each(|(name, value)| secrets::mask_field(&mut redactor, name, value));
    let ask = async |is_in_header: bool| {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(&client.parameters);
        let mut request = http.post(url.clone()).timeout(Endpoint::PATIENCE).header(ACCEPT, "application/json");
        if is_in_header {
            request = request.basic_auth(&id, Some(&password));
        } else {
            form.append_pair("client_id", &client.id).append_pair("client_secret", secret.expose());
        }
        let sent = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish()).send().await;
        let response = sent.map_err(|error| transport::fault::from_reqwest(&error).message)?;
        let (status, mut body) = (response.status().as_u16(), Vec::new());
        Response::Library(response.into()).read_rest(&mut body, REPLY_LIMIT).await.map_err(|fault| fault.message)?;
        Ok::<_, String>((status, parse_bytes(&body).unwrap_or_default()))
    };
    // The standard has the credentials in a header, and some issuers read only the form.
    let reply = match ask(true).await {
        Ok((400..=403, _)) => ask(false).await,
        reply => reply,
    };
    reply.and_then(|(status, reply)| token_in(status, &reply)).map_err(|cause| redactor.clean(cause))
}

fn token_in(status: u16, reply: &Value) -> Result<(Secret, Option<Duration>), String> {
    let token = reply["access_token"].as_str().filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
    let Some(token) = token.filter(|token| !token.is_empty() && status == 200) else {
        let words = ["error", "error_description"].into_iter().filter_map(|key| reply[key].as_str());
        let words = words.map(str::to_owned).reduce(|code, words| format!("{code}: {words}"));
        return Err(format!("HTTP {status}: {}", words.as_deref().unwrap_or("the reply has no access_token")));
    };
    // Entra ID's older route gives it as a text.
    let seconds = reply["expires_in"].as_f64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    let lifetime = seconds.filter(|&seconds| seconds > 0.0).map(|seconds| seconds.min(MAX_LIFETIME.as_secs_f64()));
    Ok((Secret::new(token), lifetime.map(Duration::from_secs_f64)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_lifetime_that_an_issuer_sends_is_safe() {
        let day = Some(MAX_LIFETIME.as_secs());
        for (given, want) in
            [(json!(60), Some(60)), (json!("3599"), Some(3599)), (json!(1e300), day), (json!(-1), None)]
        {
            let (_, lifetime) = token_in(200, &json!({ "access_token": "t", "expires_in": given })).unwrap();
            assert_eq!(lifetime.map(|lifetime| lifetime.as_secs()), want);
        }
        assert!(token_in(200, &json!({ "access_token": "a\r\nb" })).is_err());
    }
}
