//! What a validator's complaint means for an answer, whole or cut.

use std::mem::discriminant;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use crate::conformance::Fit;
use crate::conformance::json_prefix::{Cut, Tail};

/// Past this, a float no longer holds every integer.
const EXACT_INTEGERS: f64 = 9_007_199_254_740_992.0;
/// Whether these apply depends on parts of the answer that may not be written yet.
const CONDITIONAL: [&str; 4] = ["then", "else", "unevaluatedProperties", "unevaluatedItems"];

pub(super) fn judge(error: &ValidationError<'_>) -> Fit {
    let place = place(error);
    if in_doubt(error) {
        return Fit::Unknown(format!("the value at {place} is too costly or too large to check"));
    }
    let rule = error.schema_path().as_str();
    Fit::Broken(match error.kind() {
        Kind::Required { property } => format!("the object at {place} lacks the required property {property}"),
        Kind::AdditionalProperties { .. } => format!("the object at {place} has a property that #{rule} forbids"),
        _ => format!("the value at {place} breaks the schema's #{rule}"),
    })
}

/// The places of the keywords that a fault breaks. Of a union, those of the branches that have the value's type.
pub(super) fn keywords(error: &ValidationError<'_>) -> Vec<String> {
    if in_doubt(error) {
        return Vec::new();
    }
    if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
        let has_the_type =
            |branch: &&Vec<ValidationError>| !branch.iter().any(|of| matches!(of.kind(), Kind::Type { .. }));
        if let [only] = context.iter().filter(has_the_type).collect::<Vec<_>>()[..] {
            return only.iter().flat_map(keywords).collect();
        }
    }
    vec![format!("#{}", error.schema_path().as_str())]
}

fn in_doubt(error: &ValidationError<'_>) -> bool {
    match error.kind() {
        Kind::BacktrackLimitExceeded { .. } | Kind::Referencing(_) => true,
        Kind::MultipleOf { .. } => error.instance().as_f64().is_some_and(|number| number.abs() > EXACT_INTEGERS),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => context.iter().flatten().any(in_doubt),
        _ => false,
    }
}

/// The JSON Pointer of the fault, with `*` for keys that the model made up, since they are part of the answer.
fn place(error: &ValidationError<'_>) -> String {
    let is_index = |step: &str| step.len() <= 4 && step.bytes().all(|byte| byte.is_ascii_digit());
    let is_declared = |step: &str| error.evaluation_path().as_str().split('/').any(|known| known == step);
    let steps = error.instance_path().as_str().split('/').skip(1);
    let shown: String =
        steps.flat_map(|step| ["/", if is_index(step) || is_declared(step) { step } else { "*" }]).collect();
    if shown.is_empty() { "the root".into() } else { shown }
}

/// Whether the fault stays, however the cut answer goes on.
pub(super) fn lasts(error: &ValidationError<'_>, cut: &Cut, schema: &Value) -> bool {
    if is_conditional(error.evaluation_path().as_str()) {
        return false;
    }
    let below = cut.pointer.strip_prefix(error.instance_path().as_str());
    let Some(below) = below.filter(|below| below.is_empty() || below.starts_with('/')) else {
        return true; // The value is finished.
    };
    let tail = if below.is_empty() { &cut.tail } else { &Tail::Container };
    let open_key = match &cut.tail {
        Tail::Key(key) if below.matches('/').count() == 1 => Some(key),
        _ => None,
    };
    match (error.kind(), tail) {
        (_, Tail::Key(_)) => false,
        (Kind::FalseSchema, _) | (_, Tail::Word) => true,
        (_, Tail::Missing) => false,
        (Kind::AnyOf { context } | Kind::OneOfNotValid { context }, _) => {
            context.iter().all(|branch| branch.iter().any(|error| lasts(error, cut, schema)))
        }
        (Kind::Constant { expected_value }, _) => !may_become(error.instance(), expected_value),
        (Kind::Enum { options }, _) => {
            options.as_array().is_some_and(|options| !options.iter().any(|option| may_become(error.instance(), option)))
        }
        (Kind::AdditionalProperties { unexpected }, _) => {
            unexpected.iter().any(|key| Some(key) != open_key || begins_no_property(key, error, schema))
        }
        (Kind::PropertyNames { .. }, _) => open_key.is_none(),
        (Kind::Type { .. } | Kind::AdditionalItems { .. }, _) => true,
        (Kind::MaxItems { .. } | Kind::MaxLength { .. } | Kind::MaxProperties { .. }, _) => true,
        _ => false,
    }
}

fn is_conditional(path: &str) -> bool {
    let mut steps = path.split('/');
    while let Some(step) = steps.next() {
        if CONDITIONAL.contains(&step) {
            return true;
        }
        if step == "properties" {
            steps.next(); // A name, not a keyword.
        }
    }
    false
}

fn may_become(unfinished: &Value, wanted: &Value) -> bool {
    match (unfinished, wanted) {
        (Value::String(beginning), Value::String(wanted)) => wanted.starts_with(beginning),
        _ => discriminant(unfinished) == discriminant(wanted),
    }
}

fn begins_no_property(beginning: &str, error: &ValidationError<'_>, schema: &Value) -> bool {
    // A path that passed a reference may belong to an embedded resource, and cannot be looked up from the root.
    let path = error.schema_path().as_str();
    let owner = path.strip_suffix("/additionalProperties").filter(|_| path == error.evaluation_path().as_str());
    let owner = owner.and_then(|path| schema.pointer(path)).filter(|owner| owner.get("patternProperties").is_none());
    let properties = owner.and_then(|owner| owner.get("properties")?.as_object());
    properties.is_some_and(|properties| !properties.keys().any(|name| name.starts_with(beginning)))
}
