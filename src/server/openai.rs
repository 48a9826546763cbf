//! OpenAI's own service. It refuses fields that it does not know.

use serde_json::Value;

use super::{Backend, Listing, translate};
use crate::api::openai_request::Forcing;
use crate::api::{Call, Request, Unsupported, openai_request, responses};
use crate::model::{Api, BaseUrl, Constraint, TextGeneration, subschemas};

pub(super) const APIS: &[Api] = &[Api::Chat, Api::Completions, Api::Responses];

pub struct OpenAi;

impl Backend for OpenAi {
    fn name(&self) -> &'static str {
        "openai"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        request(self, call, generation)
    }

    fn apis(&self) -> &'static [Api] {
        APIS
    }

    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        response(call, generation)
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        url.root().host_str().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.header("openai-version").is_some()
    }

    fn may_be_hosted(&self) -> bool {
        true
    }

    fn caveats(&self, constraint: &Constraint) -> Vec<String> {
        strict_mode_caveats(constraint)
    }
}

/// The first breach of each rule.
pub(super) fn strict_mode_caveats(constraint: &Constraint) -> Vec<String> {
    const REFUSED: &str = "allOf oneOf not if dependentRequired dependentSchemas uniqueItems contains";
    let is_strict = !matches!(constraint, Constraint::Tool(tools) if !tools.is_strict(&tools.main));
    let Some(schema) = constraint.schema().filter(|_| is_strict) else { return Vec::new() };
    let all = subschemas(schema);
    let objects = || all.iter().filter(|(_, schema)| schema["type"] == "object" || schema["properties"].is_object());
    let optional = |(place, schema): &(String, &Value)| {
        let required: std::collections::HashSet<_> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let name = schema["properties"].as_object()?.keys().find(|name| !required.contains(name.as_str()))?;
        Some(format!("#{place}/required lacks {name:?}"))
    };
    let refused = |(place, schema): &(String, &Value)| {
        Some(format!("it has #{place}/{}", REFUSED.split(' ').find(|keyword| schema.get(keyword).is_some())?))
    };
    let breaches = [
        (schema["type"] != "object").then(|| "its root is not an object".to_owned()),
        objects()
            .find(|(_, schema)| schema["additionalProperties"] != false)
            .map(|(place, _)| format!("#{place}/additionalProperties is not false")),
        objects().find_map(optional),
        all.iter().find_map(refused),
    ];
    breaches.into_iter().flatten().map(|breach| format!("OpenAI's strict mode refuses this schema: {breach}")).collect()
}

/// Reasoning models refuse `max_tokens`, and often any temperature.
pub(super) fn request(
    backend: &dyn Backend,
    call: &Call<'_>,
    generation: &TextGeneration,
) -> Result<Request, Unsupported> {
    let mut request = openai_request::standard(backend.name(), call, generation)?;
    if let Some(body) = request.body.as_object_mut().filter(|_| call.is_chat()) {
        body.shift_remove("temperature");
        body.shift_remove("max_tokens");
        body.insert("max_completion_tokens".into(), generation.max_tokens.into());
    }
    Ok(request)
}

pub(super) fn response(call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
    let mut request = responses::base(call, generation, Forcing::Named)?;
    responses::fit_to_service(&mut request, generation);
    request.body.as_object_mut().map(|body| body.shift_remove("temperature"));
    let rule = match &generation.constraint {
        Some(rule @ (Constraint::Regex(_) | Constraint::Grammar(_))) => rule.clone(),
        Some(Constraint::Choice(choices)) => Constraint::Regex(translate::choice_to_regex(choices).into()),
        _ => return Ok(request),
    };
    responses::through_custom_tool(&mut request, &rule, call.arm)?;
    Ok(request)
}
