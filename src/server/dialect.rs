//! Puts a request in a server's dialect.

use serde_json::{Map, Value};

use super::{Backend, Fitted, may_switch_thinking};
use crate::api::{Call, Request, Unsupported};
use crate::model::{Api, Arm, Constraint, Generation, LENGTH_PINS, Target};

/// The request in the server's dialect, with the user's own route and fields.
pub fn request(
    backend: &dyn Backend,
    call: &Call<'_>,
    generation: &Generation,
    adjustments: &Fitted<'_>,
) -> Result<Request, Unsupported> {
    let call = &Call { api: generation.api().unwrap_or(call.api), ..*call };
    let mut request = match (generation, call.api) {
        (Generation::Speech(speech), _) if speech.websocket => backend.speech_socket(call, speech)?,
        (Generation::Speech(speech), _) => backend.speech(call, speech)?,
        (_, api) if !backend.apis().contains(&api) => {
            return Err(Unsupported(format!("{} has no {api} API", backend.name())));
        }
        (Generation::Text(text), Api::Chat | Api::Completions) => backend.text(call, text)?,
        (Generation::Text(text), Api::Responses) => backend.responses(call, text)?,
        (Generation::Text(text), Api::Messages) => backend.messages(call, text)?,
    };
    let is_text = matches!(generation, Generation::Text(_));
    adjustments.apply(&mut request, is_text, may_switch_thinking(call.target, generation));
    // The control of a constrained workload goes without the pins too, to stay like the other arm.
    let allowed = |key: &str| generation.constraint().is_none() || !LENGTH_PINS.contains(&key);
    merge(&mut request.body, call.target.extra_body.iter().filter(|(key, _)| allowed(key)));
    if let Generation::Text(text) = generation {
        let pinned = LENGTH_PINS.iter().any(|pin| text.extra.contains_key(*pin));
        if pinned && call.constraint(text).is_some() && backend.crashes_on_pinned_length() {
            return Err(Unsupported(format!(
                "{} crashes on ignore_eos or min_tokens with a constraint",
                backend.name()
            )));
        }
        merge(&mut request.body, text.extra.iter());
    }
    if let Some(endpoint) = call.target.endpoint.as_ref().filter(|_| call.api == call.target.api) {
        request.route.clone_from(endpoint);
    }
    Ok(request)
}

/// What to tell a user about their constraint on this server: what it drops or refuses, and any rewriting.
pub fn caveats(backend: &dyn Backend, target: &Target, generation: &Generation) -> Vec<String> {
    let call = Call::to(target, Arm::Constrained);
    let sent = request(backend, &call, generation, &Fitted::default()).ok();
    let Some((constraint, sent)) = generation.constraint().zip(sent) else { return Vec::new() };
    let written = match constraint {
        Constraint::Regex(text) | Constraint::Grammar(text) => Some(Value::from(&**text)),
        Constraint::Choice(choices) => Some(Value::from(&**choices)),
        Constraint::Schema(_) | Constraint::JsonObject | Constraint::Tool(_) => None,
    };
    let mut caveats = backend.caveats(constraint);
    if written.is_some_and(|written| !sent.body.to_string().contains(&written.to_string())) {
        let (name, kind) = (backend.name(), constraint.kind());
        caveats.push(format!("{name} cannot read this {kind} as it is written, so it is sent a translation"));
    }
    caveats
}

/// Objects merge, and null removes a field.
fn merge<'a>(body: &mut Value, fields: impl Iterator<Item = (&'a String, &'a Value)>) {
    let Some(body): Option<&mut Map<_, _>> = body.as_object_mut() else { return };
    for (key, value) in fields {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.shift_remove(key)),
            (Some(old @ Value::Object(_)), Value::Object(new)) => {
                merge(old, new.iter().collect::<Vec<_>>().into_iter())
            }
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}
