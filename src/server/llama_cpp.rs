//! llama.cpp's llama-server.

use serde_json::{Value, json};

use super::{Backend, Listing, LoadMetrics, translate};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported, messages, responses};
use crate::model::{Constraint, TextGeneration, is_lark, subschemas};

pub struct LlamaCpp;

impl Backend for LlamaCpp {
    fn name(&self) -> &'static str {
        "llama.cpp"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        // It takes a named tool choice for "auto".
        let mut request = openai::base(call, generation, Forcing::Required)?;
        openai::switch_thinking(&mut request, call, generation);
        // Under a schema it swallows the first tokens, so without a running count TPOT reads 10-17% low.
        request.body["timings_per_token"] = true.into();
        let schema = |schema: &Value| {
            if call.is_chat() {
                ("response_format", openai::schema_format(schema))
            } else {
                ("json_schema", schema.clone())
            }
        };
        let (field, value) = match call.constraint(generation) {
            None | Some(Constraint::Tool(_)) => return Ok(request),
            Some(Constraint::Schema(own)) => schema(own),
            // It ignores json_object.
            Some(Constraint::JsonObject) => schema(&json!({ "type": "object" })),
            Some(Constraint::Regex(regex)) => {
                let untranslatable =
                    |cause| Unsupported(format!("llama.cpp takes a regex only as a grammar, and {cause}"));
                ("grammar", translate::regex_to_gbnf(regex).map_err(untranslatable)?.into())
            }
            Some(Constraint::Choice(choices)) => ("grammar", translate::choice_to_gbnf(choices).into()),
            Some(Constraint::Grammar(grammar)) if is_lark(grammar) => {
                return Err(Unsupported("llama.cpp takes GBNF grammars, not Lark ones".into()));
            }
            Some(Constraint::Grammar(grammar)) => ("grammar", translate::gbnf_for_llama(grammar).into()),
        };
        request.body[field] = value;
        Ok(request)
    }

    /// Only the API's own fields are sent, as its users' clients send them.
    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = responses::standard(self.name(), call, generation, Forcing::Required)?;
        openai::switch_thinking(&mut request, call, generation);
        Ok(request)
    }

    fn messages(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = messages::request(self.name(), call, generation, Forcing::Required)?;
        openai::switch_thinking(&mut request, call, generation);
        Ok(request)
    }

    fn may_overlap_masks(&self) -> bool {
        false
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("llamacpp") || listing.header("server") == Some("llama.cpp")
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/props", "/build_info")]
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            // A router needs the model, and would load it. A single server ignores both.
            route: "/metrics?model={model}&autoload=false",
            running: "llamacpp:requests_processing",
            waiting: &["llamacpp:requests_deferred"],
            ..LoadMetrics::NONE
        })
    }

    fn caveats(&self, constraint: &Constraint) -> Vec<String> {
        let caveat = |(place, schema): (String, &Value)| {
            let pattern = schema["pattern"].as_str()?;
            let mut escapes = pattern.split(r"\\").flat_map(|part| part.split('\\').skip(1));
            if let Some(class) = escapes.find_map(|rest| rest.chars().next().filter(|&c| "dDwWsS".contains(c))) {
                return Some(format!(
                    "llama.cpp drops the whole schema, because #{place}/pattern holds \\{class}; write the class out, \
                     as in [0-9]"
                ));
            }
            let is_anchored = pattern.starts_with('^') && pattern.ends_with('$');
            (!is_anchored)
                .then(|| format!("llama.cpp refuses #{place}/pattern unless it starts with ^ and ends with $"))
        };
        constraint.schema().into_iter().flat_map(subschemas).find_map(caveat).into_iter().collect()
    }

    /// A proxy in front puts its own name in the header, and keeps the connection.
    fn hangs_up(&self, listing: &Listing) -> bool {
        listing.header("server") == Some("llama.cpp")
    }

    fn crashes_on_pinned_length(&self) -> bool {
        true
    }
}
