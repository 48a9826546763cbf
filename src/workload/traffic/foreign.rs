//! Finds the request in a line of another tool's log or trace. A log's other keys say who asked, and are never sent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::line::Fields;

/// Under these, a line holds its whole request.
const ENVELOPES: [&str; 7] =
    ["body", "request", "request_body", "requestbody", "proxy_server_request", "payload", "kwargs"];
/// Under these, it holds the request's fields other than its prompt.
const PARAMETERS: &str = "extra_body extra model_parameters modelparameters invocation_parameters optional_params \
                          sampling_params parameters params";
/// Of AIPerf's and Mooncake's traces, which count milliseconds.
const TRACE_KEYS: [&str; 5] = ["session_id", "hash_ids", "input_length", "output_length", "delay"];
/// Other tools' notes on a request.
const NOTES: [&str; 11] = [
    "input_tokens",
    "input_len",
    "prompt_len",
    "prompt_tokens",
    "conversation_id",
    "turn",
    "turn_index",
    "timestamp_ms",
    "answer",
    "output",
    "generated_text",
];
const OUTPUT_LENGTHS: [&str; 7] = [
    "max_output_tokens",
    "max_new_tokens",
    "output_length",
    "output_tokens",
    "output_len",
    "output_tokens_count",
    "expected_output_len",
];
/// No request has these, so a line that does is a log's.
const LOG_KEYS: &str = "model_parameters modelparameters response responses usage status status_code call_type \
                        api_base starttime start_time endtime end_time created_at completion_tokens total_tokens \
                        end_user ip remote_addr user_agent headers request_headers trace_id traceid span_id";
const PRIVATE_PARTS: &str = "ipaddr clientip sourceip remoteip remoteaddr forwardedfor email enduser userid username \
                             customer apikey keyhash hashedtoken accesstoken authtoken authorization cookie password \
                             secret";
/// Of the keys that were left out, in a message.
const MOST_NAMED: usize = 24;
/// All that is taken from a log, besides the keys that begin with `guided_`.
const REQUEST_KEYS: &str = "messages prompt input voice max_tokens max_completion_tokens schema json_schema regex \
                            grammar ebnf choice response_format structured_outputs tools tool_choice \
                            parallel_tool_calls temperature top_p top_k min_p seed stop stop_token_ids logit_bias \
                            logprobs top_logprobs frequency_penalty presence_penalty repetition_penalty ignore_eos \
                            min_tokens reasoning_effort reasoning thinking enable_thinking chat_template_kwargs \
                            lora_path priority bad_words nvext skip_special_tokens verbosity service_tier \
                            system instructions output_config output_format";
/// These say who asked, or how the logging gateway did.
const CALLER_KEYS: &str = "user metadata litellm_metadata safety_identifier extra_headers headers api_key max_retries";
const CONSTRAINT_KEYS: [&str; 5] =
    ["response_format", "structured_outputs", "json_schema", "tool_choice", "guided_json"];
/// Servers read these themselves, whatever they hold.
const OPAQUE: [&str; 3] = ["nvext", "metadata", "chat_template_kwargs"];

fn is_among(words: &str, key: &str) -> bool {
    words.split(' ').any(|word| word == key)
}

pub(super) fn is_trace(fields: &Fields) -> bool {
    TRACE_KEYS.iter().any(|&key| fields.0.contains_key(key))
}

/// The request's own fields, flat, with any output length as `max_tokens`. A log's other keys join `left_out`.
pub(super) fn request(mut fields: Fields, mut is_log: bool, left_out: &mut BTreeSet<String>) -> Result<Fields, String> {
    is_log |= has_log_keys(&fields);
    let length = fields.take(&OUTPUT_LENGTHS).filter(|length| !is_log || *length != 0);
    if let Some(inner) = envelope(&mut fields) {
        // Only a batch file's lines wrap a request that was written to be sent.
        fields = request(Fields::of(inner, "the request")?, is_log || !fields.has("body"), left_out)?;
    } else {
        fields.take(&TRACE_KEYS);
        fields.take(&NOTES);
        let parameters = parameters(&mut fields)?;
        if let Some((key, inner)) = fields.0.iter().find_map(hidden_constraint) {
            return Err(format!(
                "its `{key}` holds a `{inner}`, which would not be sent as one; move that beside the prompt"
            ));
        }
        let mut keeps = |key: &str, is_kept: bool| {
            left_out.extend((!is_kept && left_out.len() < MOST_NAMED).then(|| key.to_owned()));
            is_kept
        };
        fields.0.retain(|key, value| keeps(key, !is_log || is_request_field(key, value)));
        let is_callers = |key: &str| is_private(key) || is_log && is_among(CALLER_KEYS, key);
        fields.0.extend(parameters.0.into_iter().filter(|(key, _)| keeps(key, !is_callers(key))));
    }
    let is_limited = ["max_tokens", "max_completion_tokens"].iter().any(|&key| fields.has(key));
    fields.0.extend(length.filter(|_| !is_limited).map(|length| ("max_tokens".into(), length)));
    Ok(fields)
}

fn is_request_field(key: &str, value: &Value) -> bool {
    is_among(REQUEST_KEYS, key)
        || key.starts_with("guided_")
        || key == "choices" && value[0].is_string()
        || key == "text" && value["format"].is_object()
}

/// Whether a key's name says that it holds who asked, or a credential.
fn is_private(key: &str) -> bool {
    let letters = key.to_lowercase().replace(['_', '-', '.'], "");
    key.split(['_', '-', '.']).any(|word| word == "ip") || PRIVATE_PARTS.split(' ').any(|part| letters.contains(part))
}

fn has_log_keys(fields: &Fields) -> bool {
    let answers = fields.0.get("choices").is_some_and(|choices| choices[0].is_object());
    let is_logs =
        |key: &str| is_among(LOG_KEYS, key) || is_private(key) || key.contains("latency") || key.contains("_cost");
    let in_metadata = fields.0.get("metadata").and_then(Value::as_object).into_iter().flat_map(|inner| inner.keys());
    answers || fields.0.keys().any(|key| is_logs(key)) || in_metadata.into_iter().any(|key| is_private(key))
}

/// Logs often keep the body as a text.
fn envelope(fields: &mut Fields) -> Option<Value> {
    let parsed = |value: &Value| value.as_str().map_or(Some(value.clone()), |text| serde_json::from_str(text).ok());
    let is_request = |value: &Value| ["messages", "prompt", "input", "body"].iter().any(|key| value.get(key).is_some());
    let found = ENVELOPES.iter().chain(&["input"]).find_map(|&key| parsed(fields.0.get(key)?).filter(is_request));
    if found.is_none() && fields.0.get("input").is_some_and(Value::is_array) && !fields.has("messages") {
        let messages = fields.take(&["input"]);
        fields.0.extend(messages.map(|messages| ("messages".into(), messages)));
    }
    found
}

fn parameters(fields: &mut Fields) -> Result<Fields, String> {
    let mut found = Fields(Default::default());
    for key in PARAMETERS.split(' ') {
        if fields.0.get(key).is_some_and(|value| value.is_object() || key == "extra_body")
            && let Some(inner) = fields.take(&[key])
        {
            let mut inner = Fields::of(inner, key)?;
            let nested = parameters(&mut inner)?;
            let length = inner.take(&OUTPUT_LENGTHS).map(|length| ("max_tokens".to_owned(), length));
            found.0.extend(length.into_iter().chain(inner.0).chain(nested.0));
        }
    }
    Ok(found)
}

/// A constraint under a key that is not known here. Sending the rest would measure free text.
fn hidden_constraint<'a>((key, value): (&'a String, &Value)) -> Option<(&'a str, &'static str)> {
    fn within(value: &Value) -> Option<&'static str> {
        let object = value.as_object()?;
        let own = CONSTRAINT_KEYS.into_iter().find(|&key| object.get(key).is_some_and(Value::is_object));
        own.or_else(|| object.values().find_map(within))
    }
    let is_known = is_among(REQUEST_KEYS, key) || key.starts_with("guided_") || OPAQUE.contains(&&**key);
    Some((key, within(value).filter(|_| !is_known && key != "response")?))
}
