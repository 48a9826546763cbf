//! Values that may break one keyword of a subschema. The validator decides whether they do.

use serde_json::{Value, json};

use super::places::{Setting, flat};
use crate::example::schema::{merge, plain_number, replaced, smallest};

/// No longer string, list or object could be copied.
const MAX_COUNT: f64 = 4096.0;
const MAX_PAIRS: usize = 16;

/// One way to break a keyword. The first of its values that breaks nothing else is tried on the server.
pub(super) struct Way {
    pub values: Vec<Value>,
    pub relaxation: Relaxation,
}

/// The change to the schema after which a bad value must be valid.
pub(super) enum Relaxation {
    WithoutKeyword,
    OneOfAsAnyOf,
    /// Without this part of the keyword's subschema, as a path of keys. The keyword holds only if each part does.
    WithoutPart(Vec<String>),
}

struct Values<'a> {
    root: &'a Value,
    place: &'a Setting<'a>,
    keyword: &'a str,
    seed: usize,
}

/// The same ways for every seed, with other values.
pub(super) fn ways(root: &Value, place: &Setting<'_>, keyword: &str, seed: usize) -> Vec<Way> {
    let of = Values { root, place, keyword, seed };
    let (given, way) = (&place.own[keyword], |values| Way { values, relaxation: Relaxation::WithoutKeyword });
    let part = |path: &[&str], values| Way {
        values,
        relaxation: Relaxation::WithoutPart(path.iter().map(|&key| key.into()).collect()),
    };
    match keyword {
        "minimum" | "exclusiveMinimum" => of.beyond(given, "minimum", -1.0).map(way).into(),
        "maximum" | "exclusiveMaximum" => of.beyond(given, "maximum", 1.0).map(way).into(),
        "oneOf" => vec![way(of.any()), Way { values: of.overlaps(given), relaxation: Relaxation::OneOfAsAnyOf }],
        "if" => ["then", "else"]
            .into_iter()
            .filter(|arm| place.own.get(arm).is_some())
            .map(|arm| part(&[arm], of.other(given)))
            .collect(),
        "dependentRequired" | "dependentSchemas" | "dependencies" => {
            let entry = |(at, key): (usize, &String)| {
                part(&[keyword, key], if at < MAX_PAIRS { of.with_key(key) } else { Vec::new() })
            };
            keys(given).into_iter().enumerate().take(MAX_PAIRS + 1).map(entry).collect()
        }
        _ => {
            let values = of.text(given).or_else(|| of.list(given)).or_else(|| of.object(given));
            vec![way(values.unwrap_or_default().into_iter().chain(of.other(given)).collect())]
        }
    }
}

/// Whether only the end of a bad list or object is wrong.
pub(super) fn breaks_at_end(keyword: &str) -> bool {
    keyword.ends_with("Items")
        || keyword.ends_with("Properties")
        || ["required", "items", "propertyNames"].contains(&keyword)
}

fn count(given: &Value) -> Option<usize> {
    given.as_f64().filter(|count| (0.0..MAX_COUNT).contains(count)).map(|count| count as usize)
}

fn with_member(mut value: Value, key: &str, member: Value) -> Value {
    match &mut value {
        Value::Object(object) => drop(object.insert(key.into(), member)),
        Value::Array(items) => items.push(member),
        _ => {}
    }
    value
}

fn without_member(mut value: Value, key: &str) -> Value {
    value.as_object_mut().map(|object| object.shift_remove(key));
    value
}

fn keys(value: &Value) -> Vec<&String> {
    value.as_object().into_iter().flat_map(|object| object.keys()).collect()
}

impl Values<'_> {
    /// It meets the place's other keywords, and `demands`.
    fn write(&self, demands: Value) -> Option<Value> {
        let mut schema = replaced(&self.place.whole, self.keyword, &[]);
        merge(&mut schema, &demands);
        smallest(self.root, &schema, self.seed).ok()
    }

    /// It meets this keyword too.
    fn valid(&self, mut demands: Value) -> Option<Value> {
        demands[self.keyword] = self.place.whole[self.keyword].clone();
        self.write(demands)
    }

    /// One of each type. A tool's arguments can only be an object, so that comes first for a whole answer.
    fn any(&self) -> Vec<Value> {
        let top = self.place.outer.is_empty().then(|| json!({}));
        top.into_iter()
            .chain([json!("seven"), json!(7.5), json!(7), json!(true), json!({}), json!([]), Value::Null])
            .collect()
    }

    /// Just beyond a bound, and far beyond it: engines turn bounds into patterns of digits.
    fn beyond(&self, given: &Value, inclusive: &str, direction: f64) -> [Vec<Value>; 2] {
        let Some(bound) = given.as_f64().or(self.place.own[inclusive].as_f64()) else { return Default::default() };
        let step = self.place.whole["multipleOf"].as_f64().unwrap_or(1.0);
        let multiple = |after: f64| direction * ((direction * after / step).floor() + 1.0) * step;
        let far = bound + direction * (9.0 * bound.abs() + 6.0);
        let numbers = |all: &[f64]| all.iter().copied().map(plain_number).collect();
        [numbers(&[bound, bound + direction * 0.5, multiple(bound)]), numbers(&[far + direction * 0.5, multiple(far)])]
    }

    fn overlaps(&self, given: &Value) -> Vec<Value> {
        let branches = given.as_array().map_or(&[][..], Vec::as_slice);
        let pairs =
            branches.iter().enumerate().flat_map(|(at, one)| branches[..at].iter().map(move |other| [one, other]));
        pairs.take(MAX_PAIRS).filter_map(|pair| self.write(json!({ "allOf": pair }))).collect()
    }

    fn text(&self, given: &Value) -> Option<Vec<Value>> {
        let valid = || self.valid(json!({ "type": "string" })).and_then(|text| Some(text.as_str()?.to_owned()));
        let texts: Vec<String> = match self.keyword {
            "maxLength" => return Some(vec![self.write(json!({ "type": "string", "minLength": count(given)? + 1 }))?]),
            "minLength" => {
                let most = count(given)?.checked_sub(1)?;
                let written = [most, 0]
                    .map(|least| self.write(json!({ "type": "string", "minLength": least, "maxLength": most })));
                return Some(written.into_iter().flatten().collect());
            }
            "pattern" => {
                let text = valid().unwrap_or_default();
                let stem: String = text.chars().take(text.chars().count().saturating_sub(1)).collect();
                let (marks, digits) = ("!".repeat(text.len().max(1)), "7".repeat(text.len().max(1)));
                let free = self.write(json!({ "type": "string" })).and_then(|free| Some(free.as_str()?.to_owned()));
                [format!("{stem}!"), format!("{text}!"), format!("!{text}"), marks, digits, stem]
                    .into_iter()
                    .chain(free)
                    .collect()
            }
            // Where it can, it has the right shape, which is all that a pattern checks.
            "format" => {
                let near = match given.as_str()? {
                    "date" => "2024-02-31",
                    "date-time" => "2024-02-31T10:00:00Z",
                    "time" => "25:61:00Z",
                    "ipv4" => "192.0.2.256",
                    "uuid" => "123e4567-e89b-12d3-a456-42661417400z",
                    _ => "nobody",
                };
                [near, "not one", "(~ \\{"].map(Into::into).into()
            }
            _ => return None,
        };
        Some(texts.into_iter().map(Value::from).collect())
    }

    fn list(&self, given: &Value) -> Option<Vec<Value>> {
        let of_length = |length: usize| self.write(json!({ "type": "array", "minItems": length, "maxItems": length }));
        let whole = &self.place.whole;
        let value = match self.keyword {
            "maxItems" => of_length(count(given)? + 1)?,
            "minItems" => of_length(count(given)?.checked_sub(1)?)?,
            "uniqueItems" => {
                let mut items = of_length(count(&whole["minItems"]).unwrap_or(0).max(2))?;
                let first = items.get(0)?.clone();
                *items.as_array_mut()?.last_mut()? = first;
                items
            }
            "items" | "additionalItems" | "unevaluatedItems" => {
                let leading = whole["prefixItems"].as_array().or(whole["items"].as_array()).map_or(0, Vec::len);
                with_member(of_length(leading)?, "", json!(7))
            }
            "contains" => return Some([1, 0].into_iter().filter_map(of_length).collect()),
            "minContains" => self.write(json!({ "type": "array", "minContains": count(given)?.checked_sub(1)? }))?,
            "maxContains" => self.write(json!({ "type": "array", "minContains": count(given)? + 1 }))?,
            _ => return None,
        };
        Some(vec![value])
    }

    fn object(&self, given: &Value) -> Option<Vec<Value>> {
        let object = json!({ "type": "object" });
        let of_size =
            |size: usize| self.write(json!({ "type": "object", "minProperties": size, "maxProperties": size }));
        Some(match self.keyword {
            "required" => {
                let valid = self.valid(object)?;
                keys(&valid).into_iter().rev().map(|key| without_member(valid.clone(), key)).take(MAX_PAIRS).collect()
            }
            "minProperties" => vec![of_size(count(given)?.checked_sub(1)?)?],
            "maxProperties" => vec![of_size(count(given)? + 1)?],
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
                let valid = self.write(object)?;
                let member =
                    smallest(self.root, &self.place.whole["additionalProperties"], self.seed).unwrap_or(json!(7));
                let long = "key".repeat(count(&given["maxLength"]).unwrap_or(0) / 3 + 1);
                ["extra", "Not a key!", "7", &long].map(|key| with_member(valid.clone(), key, member.clone())).into()
            }
            _ => return None,
        })
    }

    fn allowed_keys(&self) -> Vec<&String> {
        let properties = &self.place.whole["properties"];
        keys(properties).into_iter().filter(|key| properties[key] != false).collect()
    }

    /// Objects that have it: with nothing else that is optional, and with everything.
    fn with_key(&self, key: &String) -> Vec<Value> {
        let all = self.allowed_keys().into_iter().chain([key]).collect();
        [vec![key], all]
            .into_iter()
            .filter_map(|keys| self.write(json!({ "type": "object", "required": keys })))
            .collect()
    }

    /// For the keywords that apply to any type, and after the values of those that do not.
    fn other(&self, given: &Value) -> Vec<Value> {
        let whole = &self.place.whole;
        let chosen = match self.keyword {
            "type" if given == "integer" => vec![json!(7.5)],
            "enum" | "const" => {
                let listed = given.as_array().filter(|_| self.keyword == "enum").and_then(|all| all.first());
                let near = match listed.unwrap_or(given) {
                    Value::String(text) => Some(format!("{text}s").into()),
                    Value::Bool(flag) => Some((!flag).into()),
                    _ => None,
                };
                near.into_iter().chain(self.write(json!({}))).collect()
            }
            "multipleOf" => {
                let (valid, step) = (self.valid(json!({})).and_then(|valid| valid.as_f64()), given.as_f64());
                let (valid, step) = (valid.unwrap_or(0.0), step.unwrap_or(1.0));
                [1.0, -1.0, step / 2.0, -step / 2.0].map(|offset| plain_number(valid + offset)).into()
            }
            "not" => {
                [flat(self.root, given), json!({})].into_iter().filter_map(|demands| self.write(demands)).collect()
            }
            "if" => {
                let (condition, all) = (flat(self.root, given), json!({ "required": self.allowed_keys() }));
                let with_all = replaced(&condition, "", std::slice::from_ref(&all));
                let asked = json!({ "required": keys(&condition["properties"]) });
                let with_asked = replaced(&condition, "", &[asked]);
                [with_asked, with_all, json!({}), all].into_iter().filter_map(|demands| self.write(demands)).collect()
            }
            _ => Vec::new(),
        };
        let listed = whole["enum"].as_array().into_iter().flatten().take(MAX_PAIRS).cloned();
        chosen.into_iter().chain(listed).chain(self.any()).collect()
    }
}
