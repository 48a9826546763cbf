//! Writes an instance of a JSON Schema. Like a real engine, it ignores `not`, `if` and their kin.

use serde_json::{Map, Value, json};

use super::grammar::Grammar;
use super::{Dice, PROSE, SIZES};

/// Below this depth nothing optional is written, which ends recursive schemas.
const DEEP: usize = 8;
const DEPTH_LIMIT: usize = 48;
/// In a realistic instance, a string has so many words, or this share of its `maxLength` up to so many characters.
const ORDINARY_WORDS: usize = 4;
const ORDINARY_SHARE: f64 = 0.6;
const MAX_ORDINARY_LENGTH: usize = 240;

type Written = Result<Value, String>;

/// Strings have about `size` words, and arrays a few items.
pub fn write(schema: &Value, size: usize) -> Result<String, String> {
    Writer::new(schema, Style::Sized, size, size).value(schema, 0).map(|value| value.to_string())
}

/// For a part of `root`, with nothing optional.
pub fn smallest(root: &Value, part: &Value, seed: usize) -> Written {
    Writer::new(root, Style::Smallest, 0, seed).value(part, 0)
}

/// With every field, and text of ordinary length. Even seeds take the values that the schema gives as examples.
pub fn realistic(schema: &Value, seed: usize) -> Written {
    Writer::new(schema, Style::Realistic { takes_examples: seed.is_multiple_of(2) }, ORDINARY_WORDS, seed)
        .value(schema, 0)
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Sized,
    Smallest,
    Realistic { takes_examples: bool },
}

struct Writer<'a> {
    root: &'a Value,
    style: Style,
    size: usize,
    dice: Dice,
    /// The references that are being followed, the outermost first.
    references: Vec<String>,
}

fn count(schema: &Value, key: &str) -> Option<usize> {
    schema[key].as_f64().map(|count| count as usize)
}

fn list<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema[key].as_array().map_or(&[], Vec::as_slice)
}

/// Adds one schema's demands to another's.
pub fn merge(into: &mut Value, from: &Value) {
    let (Value::Object(into), Value::Object(from)) = (into, from) else { return };
    for (key, new) in from {
        match (into.get_mut(key), new) {
            (Some(Value::Array(old)), Value::Array(new)) if key == "required" || key == "allOf" => {
                old.extend_from_slice(new)
            }
            (Some(old), Value::Object(_)) => merge(old, new),
            (Some(old), _) if key == "$ref" && old != new => {
                into.entry("allOf")
                    .or_insert(json!([]))
                    .as_array_mut()
                    .into_iter()
                    .for_each(|all| all.push(json!({ "$ref": new })));
            }
            _ => drop(into.insert(key.clone(), new.clone())),
        }
    }
}

/// `schema` with `parts` in place of its `key`.
pub fn replaced(schema: &Value, key: &str, parts: &[Value]) -> Value {
    let others = schema.as_object().into_iter().flatten();
    let others = others.filter(|(name, _)| ![key, "$defs", "definitions"].contains(&name.as_str()));
    let mut whole = Value::Object(others.map(|(name, value)| (name.clone(), value.clone())).collect());
    parts.iter().for_each(|part| merge(&mut whole, part));
    whole
}

/// The JSON Pointer in a `$ref` to the same document.
pub fn referred(schema: &Value) -> Option<String> {
    let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
    Some(percent_encoding::percent_decode_str(pointer).decode_utf8_lossy().into())
}

impl<'a> Writer<'a> {
    fn new(root: &'a Value, style: Style, size: usize, seed: usize) -> Self {
        Self { root, style, size, dice: Dice::new(seed), references: Vec::new() }
    }

    fn value(&mut self, schema: &Value, depth: usize) -> Written {
        self.dice.spend(8)?;
        if depth > DEPTH_LIMIT || schema == false {
            return Err("no answer of a sensible depth meets the schema".into());
        }
        if let Some(example) = list(schema, "examples").first()
            && self.style == (Style::Realistic { takes_examples: true })
        {
            return self.dice.spend(example.to_string().len()).map(|()| example.clone());
        }
        if let Some(reference) = schema["$ref"].as_str() {
            let target = referred(schema).and_then(|pointer| self.root.pointer(&pointer));
            let target = target.ok_or_else(|| format!("the schema has nothing at $ref {reference}"))?;
            self.references.push(reference.into());
            let written = self.merged(schema, "$ref", std::slice::from_ref(target), depth);
            self.references.pop();
            return written;
        }
        if schema["allOf"].is_array() {
            return self.merged(schema, "allOf", list(schema, "allOf"), depth);
        }
        if let Some(constant) = schema.get("const").or_else(|| self.dice.pick(list(schema, "enum"))) {
            self.dice.spend(constant.to_string().len())?;
            return Ok(constant.clone());
        }
        if let Some(key) = ["anyOf", "oneOf"].into_iter().find(|key| schema[key].is_array()) {
            return self.either(schema, key, depth);
        }
        match self.type_of(schema, depth) {
            "object" => self.object(schema, depth),
            "array" => self.array(schema, depth),
            "string" => self.string(schema).map(Value::from),
            "integer" => Ok(self.number(schema, true)),
            "number" => Ok(self.number(schema, false)),
            "boolean" => Ok((self.dice.below(2) == 0).into()),
            "null" => Ok(Value::Null),
            other => Err(format!("the schema has the unknown type {other:?}")),
        }
    }

    fn may_grow(&self, depth: usize) -> bool {
        let is_recursing = || (1..self.references.len()).any(|at| self.references[..at].contains(&self.references[at]));
        match self.style {
            Style::Realistic { .. } => depth < DEPTH_LIMIT - DEEP && !is_recursing(),
            _ => self.size > 0 && depth < DEEP,
        }
    }

    fn type_of<'s>(&self, schema: &'s Value, depth: usize) -> &'s str {
        let implied = [("properties", "object"), ("required", "object"), ("items", "array"), ("prefixItems", "array")];
        let implied = implied.into_iter().find(|(key, _)| schema.get(key).is_some()).map(|(_, name)| name);
        let listed = list(schema, "type").iter().filter_map(Value::as_str);
        let listed = listed.min_by_key(|&name| (name == "null") == self.may_grow(depth));
        schema["type"].as_str().or(listed).or(implied).unwrap_or("string")
    }

    fn merged(&mut self, schema: &Value, key: &str, parts: &[Value], depth: usize) -> Written {
        let whole = replaced(schema, key, parts);
        self.dice.spend(whole.to_string().len() / 8)?;
        self.value(&whole, depth + 1)
    }

    fn either(&mut self, schema: &Value, key: &str, depth: usize) -> Written {
        let mut options: Vec<&Value> = list(schema, key).iter().collect();
        let first = self.dice.below(options.len());
        options.rotate_left(first);
        if !self.may_grow(depth) {
            options.sort_by_cached_key(|option| option.to_string().contains("$ref"));
        } else if self.style != Style::Sized {
            options.sort_by_key(|option| option["type"] == "null");
        }
        let mut written = Err(format!("{key} is empty"));
        for option in options {
            self.dice.spend(1)?;
            written = self.merged(schema, key, std::slice::from_ref(option), depth);
            if written.is_ok() {
                break;
            }
        }
        written
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Written {
        let required: std::collections::BTreeSet<&str> =
            list(schema, "required").iter().filter_map(Value::as_str).collect();
        let (least, most) = (count(schema, "minProperties").unwrap_or(0), count(schema, "maxProperties"));
        let wanted = if self.may_grow(depth) { most.unwrap_or(usize::MAX) } else { least };
        let mut optional = wanted.saturating_sub(required.len());
        let mut object = Map::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.dice.spend(name.len())?;
            let needed = required.contains(name.as_str());
            if needed || (optional > 0 && property != false) {
                optional -= usize::from(!needed);
                object.insert(name.clone(), self.value(property, depth + 1)?);
            }
        }
        let others = &schema["additionalProperties"];
        let bare = ["properties", "patternProperties", "propertyNames"].iter().all(|key| schema.get(key).is_none());
        let filled = least.max(usize::from(bare && optional > 0 && others != false));
        let made_up = (0..filled).map(|index| format!("note{index}"));
        for (index, name) in required.iter().map(|&name| name.to_owned()).chain(made_up).enumerate() {
            if index >= required.len() && object.len() >= filled {
                break;
            }
            if !object.contains_key(&name) {
                self.dice.spend(name.len())?;
                object.insert(name, self.value(others, depth + 1)?);
            }
        }
        Ok(object.into())
    }

    fn array(&mut self, schema: &Value, depth: usize) -> Written {
        let (leading, rest) = match &schema["items"] {
            Value::Array(leading) => (&leading[..], &schema["additionalItems"]),
            rest => (list(schema, "prefixItems"), rest),
        };
        let contained = schema.get("contains").filter(|_| self.style != Style::Sized);
        let matches = contained.map_or(0, |_| count(schema, "minContains").unwrap_or(1));
        let matching = contained.map(|contained| replaced(rest, "", std::slice::from_ref(contained)));
        let least = count(schema, "minItems").unwrap_or(0).max(matches);
        let most = count(schema, "maxItems").unwrap_or(usize::MAX);
        let usual = if self.style != Style::Sized && depth > 1 { 1 } else { self.size.div_ceil(2) };
        let extra = if self.may_grow(depth) && rest != false { usual } else { 0 };
        let mut items = Vec::new();
        for index in 0..(leading.len() + extra).min(most).max(least) {
            let (mut fresh, rest) = (None, matching.as_ref().filter(|_| index < matches).unwrap_or(rest));
            for _ in 0..32 {
                let item = self.value(leading.get(index).unwrap_or(rest), depth + 1)?;
                if schema["uniqueItems"] != true || self.dice.spend(items.len()).is_ok() && !items.contains(&item) {
                    fresh = Some(item);
                    break;
                }
            }
            match fresh {
                Some(item) => items.push(item),
                None if index >= least => break,
                None => return Err("too few unique items were found".into()),
            }
        }
        Ok(items.into())
    }

    fn string(&mut self, schema: &Value) -> Result<String, String> {
        let (least, most) = (count(schema, "minLength").unwrap_or(0), count(schema, "maxLength").unwrap_or(usize::MAX));
        if let Some(pattern) = schema["pattern"].as_str().or_else(|| format_pattern(schema["format"].as_str()?)) {
            self.dice.spend(pattern.len() * 4)?;
            // Look-around cannot be written, but the schema may show a string that fits.
            let shown = list(schema, "examples").iter().chain([&schema["default"]]).find_map(Value::as_str);
            let grammar = match Grammar::from_regex(pattern) {
                Ok(grammar) => grammar,
                Err(cause) => return shown.map(Into::into).ok_or(cause),
            };
            for size in [self.size].into_iter().chain(0..64).chain(SIZES).chain([least]) {
                let text = grammar.write(size.min(1 << 16), &mut self.dice)?;
                if (least..=most).contains(&text.chars().count()) {
                    return Ok(text);
                }
            }
            return Err(format!("no string of the right length was found for {pattern}"));
        }
        self.dice.spend(least.saturating_add(self.size * 4))?;
        let is_bounded = matches!(self.style, Style::Realistic { .. }) && most < usize::MAX;
        let ordinary = is_bounded.then(|| ((ORDINARY_SHARE * most as f64) as usize).min(MAX_ORDINARY_LENGTH));
        let (words, least) = ordinary.map_or((self.size.max(1), least), |length| (1, length.max(least)));
        let mut text = String::new();
        for (index, word) in PROSE.split(' ').cycle().skip(self.dice.below(20)).enumerate() {
            if index >= words && text.len() >= least {
                break;
            }
            text.extend([if index == 0 { "" } else { " " }, word]);
        }
        text.truncate(most);
        Ok(text)
    }

    fn number(&mut self, schema: &Value, integer: bool) -> Value {
        let step = schema["multipleOf"].as_f64().filter(|&step| step > 0.0 && (!integer || step.fract() == 0.0));
        let bound = |key: &str, exclusive_key: &str| match schema[exclusive_key].as_f64() {
            Some(bound) => Some((bound, true)),
            None => schema[key].as_f64().map(|bound| (bound, schema[exclusive_key] == true)),
        };
        let (low, high) = (bound("minimum", "exclusiveMinimum"), bound("maximum", "exclusiveMaximum"));
        // In whole steps, which for a free number are halves: they are exact in binary.
        let step = step.unwrap_or(if integer { 1.0 } else { 0.5 });
        let first = low.map(|(low, open)| if open { (low / step).floor() + 1.0 } else { (low / step).ceil() });
        let last = high.map(|(high, open)| if open { (high / step).ceil() - 1.0 } else { (high / step).floor() });
        let start = first.unwrap_or(last.unwrap_or(f64::MAX).min(100.0) - 99.0);
        let room = (last.unwrap_or(f64::MAX) - start).min(900.0);
        let number = match low.zip(high) {
            Some(((low, _), (high, _))) if room < 0.0 => f64::midpoint(low, high),
            _ => (start + self.dice.below(room as usize + 1) as f64) * step,
        };
        plain_number(number)
    }
}

/// Without the error that a product of decimal fractions has, and without `.0`.
pub fn plain_number(number: f64) -> Value {
    let rounded = format!("{number:.14e}").parse().unwrap_or(number);
    if number.fract() == 0.0 && number.abs() < 9e18 { json!(number as i64) } else { json!(rounded) }
}

fn format_pattern(format: &str) -> Option<&'static str> {
    Some(match format {
        "date-time" => "202[0-9]-0[1-9]-1[0-9]T1[0-9]:[0-5][0-9]:00Z",
        "date" => "202[0-9]-0[1-9]-1[0-9]",
        "time" => "1[0-9]:[0-5][0-9]:00Z",
        "duration" => "P[1-9]D",
        "email" | "idn-email" => r"[a-z]{4,8}@example\.com",
        "hostname" | "idn-hostname" => r"[a-z]{4,8}\.example",
        "uri" | "uri-reference" | "iri" | "iri-reference" | "url" => r"https://example\.com/[a-z]{4,8}",
        "uuid" => "[0-9]{8}-[a-f]{4}-4[0-9]{3}-a[0-9]{3}-[a-f]{12}",
        "ipv4" => r"192\.0\.2\.[1-9][0-9]",
        "ipv6" => "2001:db8::[1-9]{4}",
        "json-pointer" => "/[a-z]{4}",
        "relative-json-pointer" => "0/[a-z]{4}",
        _ => return None,
    })
}
