//! Bounds the time, memory and stack of a validation, which the validator itself cannot be asked to do.
//!
//! Every subschema gains a keyword that counts its visits and unwinds when the allowance is spent.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use jsonschema::{Keyword, ValidationError};
use serde_json::Value;

pub(super) const KEYWORD: &str = "x-decodewatch-meter";
const MAX_TIME: Duration = Duration::from_secs(1);
/// Ample stack for one subschema within another, even in a debug build.
const STACK_PER_LEVEL: usize = 8 << 10;
const LEVELS_ON_ANY_THREAD: usize = 128;
const MAX_LEVELS: usize = 30_000;

/// Keywords whose value would mean something else with one more key.
const HOLDS_DATA: [&str; 4] = ["const", "enum", "dependentRequired", "$vocabulary"];
/// Keywords whose value maps names to subschemas.
const NAMES_SCHEMAS: [&str; 6] =
    ["properties", "patternProperties", "dependencies", "dependentSchemas", "$defs", "definitions"];
/// Keywords that apply another subschema to the same value.
const STAYS_IN_PLACE: [&str; 10] = [
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "dependencies",
    "dependentSchemas",
];

thread_local! {
    static ALLOWANCE: Cell<Option<(usize, Instant)>> = const { Cell::new(None) };
}

pub(super) struct Meter;

impl<'i> Keyword<'i> for Meter {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        if let Some((visits, deadline)) = ALLOWANCE.get() {
            if visits == 0 || Instant::now() > deadline {
                resume_unwind(Box::new(())); // Unlike a panic, this prints nothing.
            }
            ALLOWANCE.set(Some((visits - 1, deadline)));
        }
        true
    }
}

/// Puts the keyword in every subschema. A `$ref` can make one of any object, so unknown keywords are entered too.
pub(super) fn install(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(install),
        Value::Object(keywords) => {
            for (keyword, value) in keywords.iter_mut().filter(|(key, _)| !HOLDS_DATA.contains(&key.as_str())) {
                match value {
                    Value::Object(named) if NAMES_SCHEMAS.contains(&keyword.as_str()) => {
                        named.values_mut().for_each(install);
                    }
                    value => install(value),
                }
            }
            keywords.insert(KEYWORD.into(), true.into());
        }
        _ => {}
    }
}

/// Whether a reference in `part` leads to an object that [`install`] had to leave alone.
pub(super) fn is_escaped(part: &Value, root: &Value) -> bool {
    let escapes = |reference: &str| {
        let Some((_, pointer)) = reference.split_once('#') else { return false };
        let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
        match root.pointer(&pointer) {
            Some(target) => target.is_object() && target.get(KEYWORD).is_none(),
            // It starts at an embedded resource.
            None => {
                pointer.split('/').any(|step| HOLDS_DATA.contains(&step))
                    || pointer.rsplit_once('/').is_some_and(|(_, last)| NAMES_SCHEMAS.contains(&last))
            }
        }
    };
    match part {
        Value::Array(items) => items.iter().any(|item| is_escaped(item, root)),
        Value::Object(map) => {
            ["$ref", "$dynamicRef"].iter().filter_map(|&keyword| map.get(keyword)?.as_str()).any(escapes)
                || map.values().any(|value| is_escaped(value, root))
        }
        _ => false,
    }
}

/// The most subschemas that can be open at once on one value, less one.
pub(super) fn longest_chain(schema: &Value) -> usize {
    match schema {
        Value::Array(items) => items.iter().map(longest_chain).sum(),
        Value::Object(map) => {
            let link = STAYS_IN_PLACE.iter().any(|&keyword| map.contains_key(keyword));
            usize::from(link) + map.values().map(longest_chain).sum::<usize>()
        }
        _ => 0,
    }
}

/// Runs a validation that may nest `levels` deep; `None` if it needs more visits or time than allowed.
pub(super) fn run<T: Send>(visits: usize, levels: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    let metered = move || {
        ALLOWANCE.set(Some((visits, Instant::now() + MAX_TIME)));
        let result = catch_unwind(AssertUnwindSafe(work)).ok();
        ALLOWANCE.set(None);
        result
    };
    match levels {
        ..=LEVELS_ON_ANY_THREAD => metered(),
        MAX_LEVELS.. => None,
        _ => std::thread::scope(|scope| {
            let roomy = std::thread::Builder::new().stack_size((levels + LEVELS_ON_ANY_THREAD) * STACK_PER_LEVEL);
            roomy.spawn_scoped(scope, metered).ok()?.join().ok()?
        }),
    }
}
