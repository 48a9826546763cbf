//! An answer that must be JSON: any object, or a value under a schema.

use serde_json::Value;

use super::json_prefix::{self, Scan};
use super::schema::Schema;
use super::{Fit, character_at};
use crate::model::{Finish, parse_bounded};

pub(super) fn fit_object(text: &str) -> Fit {
    match json_prefix::scan(text) {
        Scan::Broken(at) => not_json(text, at),
        _ if text.trim_start().starts_with(|c| c != '{') => Fit::Broken("the answer is not a JSON object".into()),
        Scan::Whole => Fit::Whole,
        Scan::Blank | Scan::Cut(_) => Fit::Beginning,
    }
}

pub(super) fn fit_schema(schema: &Schema, text: &str, finish: Finish) -> Fit {
    if let Ok(value) = parse_bounded::<Value>(text) {
        let may_grow = finish == Finish::Length && value.is_number() && text.ends_with(|c: char| c.is_ascii_digit());
        let fit = schema.fit(&value, None);
        if fit == Fit::Whole || !may_grow {
            return fit;
        }
    }
    match json_prefix::scan(text) {
        Scan::Broken(at) => not_json(text, at),
        Scan::Blank => Fit::Beginning,
        Scan::Whole => unreadable(),
        Scan::Cut(_) if finish == Finish::Stop => Fit::Beginning,
        Scan::Cut(cut) => parse_bounded(&cut.closed).map_or_else(|_| unreadable(), |v| schema.fit(&v, Some(&cut))),
    }
}

pub(super) fn broken_keywords(schema: &Schema, text: &str) -> Vec<String> {
    let broken = |text, cut| parse_bounded(text).map(|value| schema.broken_keywords(&value, cut)).unwrap_or_default();
    match &json_prefix::scan(text) {
        Scan::Cut(cut) => broken(&cut.closed, Some(cut)),
        _ => broken(text, None),
    }
}

fn not_json(text: &str, at: usize) -> Fit {
    Fit::Broken(format!("character {} is not valid JSON", character_at(text, at)))
}

fn unreadable() -> Fit {
    Fit::Unknown(
        "the answer is JSON, but too large or nested too deeply, or holds a huge number or half a surrogate pair"
            .into(),
    )
}
