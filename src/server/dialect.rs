//! Puts a request in a server's dialect.

use serde_json::{Map, Value};

use super::Backend;
use crate::api::{Call, Request, Unsupported};
use crate::model::{Generation, LENGTH_PINS};

/// The request in the server's dialect, with the user's own route and fields.
pub fn request(backend: &dyn Backend, call: &Call<'_>, generation: &Generation) -> Result<Request, Unsupported> {
    let mut request = match generation {
        Generation::Text(text) => backend.text(call, text)?,
        Generation::Speech(speech) => backend.speech(call, speech)?,
    };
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
    if let Some(endpoint) = &call.target.endpoint {
        request.route.clone_from(endpoint);
    }
    Ok(request)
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
