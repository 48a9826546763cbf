//! The places of a schema that an answer can reach, and the keywords that restrict a value there.

use std::collections::HashSet;

use serde_json::Value;

use crate::example::Dice;
use crate::example::grammar::Grammar;
use crate::example::schema::{referred, replaced};
use crate::model::Keyword;
use crate::step::{Segment, show_path};

/// Each of these is tested as a whole, with whatever subschemas it holds.
const RESTRICTING: &str = "type enum const minLength maxLength pattern minimum maximum exclusiveMinimum \
                           exclusiveMaximum multipleOf minItems maxItems uniqueItems contains minContains maxContains \
                           required minProperties maxProperties propertyNames dependentRequired dependentSchemas \
                           dependencies anyOf oneOf not if $dynamicRef $recursiveRef";
/// These forbid more members if they are `false`.
const CLOSING: [&str; 5] =
    ["additionalProperties", "unevaluatedProperties", "items", "additionalItems", "unevaluatedItems"];
/// The validator takes any other format as a remark.
const FORMATS: &str = "date date-time time duration email idn-email hostname idn-hostname ipv4 ipv6 uri uri-reference \
                       iri iri-reference uri-template uuid json-pointer relative-json-pointer regex";
/// What lies beyond is one keyword, which stays untested.
const MAX_PLACES: usize = 4096;
/// References that lead to each other without a value in between are followed so far.
const MAX_REFERENCES: usize = 16;
const OTHER_KEY: &str = "other";

/// From an object or a list to one of its members.
#[derive(Clone)]
pub(super) enum Member {
    Key(String),
    Item(usize),
}

/// One subschema, by the shortest way that leads to it.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pointer: String,
    pub own: &'a Value,
    /// All that applies to the value there, with references followed and a union's branch chosen.
    pub whole: Value,
    path: Vec<Segment>,
    /// The place of the object or list that holds the value.
    pub parent: Option<(usize, Member)>,
    /// A value of another type would only choose another branch of a union.
    is_branch: bool,
}

/// In the order of their places, the outermost first.
pub fn keywords(schema: &Value) -> Vec<Keyword> {
    let places = places(schema);
    let beyond = Keyword { path: "$".into(), name: format!("all beyond {MAX_PLACES} subschemas"), pointer: "#".into() };
    places
        .iter()
        .flat_map(|place| place.keywords(schema))
        .chain((places.len() >= MAX_PLACES).then_some(beyond))
        .collect()
}

pub(super) fn places(root: &Value) -> Vec<Place<'_>> {
    let top = Place {
        pointer: String::new(),
        own: root,
        whole: flat(root, root),
        path: Vec::new(),
        parent: None,
        is_branch: false,
    };
    let (mut all, mut seen, mut next) = (vec![top], HashSet::from([String::new()]), 0);
    while next < all.len() && all.len() < MAX_PLACES {
        let mut inner = all[next].inner(root, next, MAX_PLACES - all.len());
        inner.retain(|place| place.own.is_object() && seen.insert(place.pointer.clone()));
        all.append(&mut inner);
        next += 1;
    }
    all
}

/// With its `$ref` and `allOf` merged in.
pub(super) fn flat(root: &Value, schema: &Value) -> Value {
    let mut whole = replaced(schema, "", &[]);
    for _ in 0..MAX_REFERENCES {
        whole = match (referred(&whole).and_then(|pointer| root.pointer(&pointer)), whole["allOf"].as_array()) {
            (Some(target), _) => replaced(&whole, "$ref", std::slice::from_ref(target)),
            (None, Some(parts)) => replaced(&whole, "allOf", parts),
            (None, None) => break,
        };
    }
    whole
}

fn escaped(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

impl<'a> Place<'a> {
    pub fn holds(&self, keyword: &Keyword) -> bool {
        keyword.pointer == format!("#{}/{}", self.pointer, keyword.name)
    }

    fn keywords(&self, root: &Value) -> Vec<Keyword> {
        let restricts = |(name, value): &(&String, &Value)| match name.as_str() {
            // The test that a schema is applied at all covers the type of the whole answer.
            "type" if self.is_branch || self.parent.is_none() => false,
            "type" => !self.lists_only_its_type(),
            "minLength" | "minItems" | "minProperties" | "minContains" => value.as_f64() > Some(0.0),
            "uniqueItems" | "exclusiveMinimum" | "exclusiveMaximum" => *value != false,
            "required" => value.as_array().is_some_and(|names| !names.is_empty()),
            "format" => FORMATS.split_whitespace().any(|format| *value == format),
            "$ref" => referred(self.own).and_then(|pointer| root.pointer(&pointer)).is_none(),
            "unevaluatedProperties" | "unevaluatedItems" => *value != true,
            name if CLOSING.contains(&name) => *value == false,
            name => RESTRICTING.split_whitespace().any(|known| known == name),
        };
        let keyword = |(name, _): (&String, _)| Keyword {
            path: show_path(&self.path),
            name: name.clone(),
            pointer: format!("#{}/{name}", self.pointer),
        };
        self.own.as_object().into_iter().flatten().filter(restricts).map(keyword).collect()
    }

    /// Then no value breaks `type` without breaking `enum` or `const` too.
    fn lists_only_its_type(&self) -> bool {
        let allows = |name: &str| {
            self.own["type"] == name || self.own["type"].as_array().is_some_and(|all| all.iter().any(|of| of == name))
        };
        let fits = |value: &Value| match value {
            Value::Null => allows("null"),
            Value::Bool(_) => allows("boolean"),
            Value::Number(number) => allows("number") || !number.is_f64() && allows("integer"),
            Value::String(_) => allows("string"),
            Value::Array(_) => allows("array"),
            Value::Object(_) => allows("object"),
        };
        self.whole.get("const").is_some_and(fits)
            || self.whole["enum"].as_array().is_some_and(|all| all.iter().all(fits))
    }

    /// Up to `most` of the subschemas that it holds or refers to. `index` is its own among all places.
    fn inner(&self, root: &'a Value, index: usize, most: usize) -> Vec<Self> {
        let own = self.own;
        let listed = |key: &'static str| own[key].as_array().into_iter().flatten().enumerate().map(move |of| (key, of));
        let named = |key: &'static str| own[key].as_object().into_iter().flatten();
        let below = |rest: String| format!("{}/{rest}", self.pointer);
        let member = |rest: String, own: &'a Value, member: Member| {
            let whole = flat(root, self.whole.pointer(&format!("/{rest}")).unwrap_or(own));
            let segment = if let Member::Key(key) = &member { Segment::Key(key.clone()) } else { Segment::Item };
            let path = self.path.iter().cloned().chain([segment]).collect();
            Self { pointer: below(rest), own, whole, path, parent: Some((index, member)), is_branch: false }
        };

        let target =
            referred(own).and_then(|pointer| Some(Self { own: root.pointer(&pointer)?, pointer, ..self.clone() }));
        let parts =
            listed("allOf").map(|(key, (at, own))| Self { pointer: below(format!("{key}/{at}")), own, ..self.clone() });
        let others = ["anyOf", "oneOf"].map(|key| own.get(key).map(|_| replaced(&self.whole, key, &[])));
        let branches = listed("anyOf").chain(listed("oneOf")).map(|(key, (at, own))| {
            let others = others[usize::from(key == "oneOf")].as_ref().unwrap_or(&Value::Null);
            let (pointer, whole) =
                (below(format!("{key}/{at}")), flat(root, &replaced(others, "", std::slice::from_ref(own))));
            Self { pointer, own, whole, path: self.path.clone(), parent: self.parent.clone(), is_branch: true }
        });
        let properties = named("properties")
            .map(|(name, own)| member(format!("properties/{}", escaped(name)), own, Member::Key(name.clone())));
        let patterned = named("patternProperties").map(|(pattern, own)| {
            let key = Grammar::from_regex(pattern).and_then(|grammar| grammar.write(2, &mut Dice::new(0)));
            member(format!("patternProperties/{}", escaped(pattern)), own, Member::Key(key.unwrap_or_default()))
        });
        let leading =
            || listed("prefixItems").chain(listed("items")).map(|(key, (at, own))| (format!("{key}/{at}"), own, at));
        let rest = [
            ("additionalProperties", Member::Key(OTHER_KEY.into())),
            ("items", Member::Item(leading().count())),
            ("additionalItems", Member::Item(leading().count())),
        ];
        let rest =
            rest.into_iter().filter(|(key, _)| own[key].is_object()).map(|(key, at)| member(key.into(), &own[key], at));
        let leading = leading().map(|(rest, own, at)| member(rest, own, Member::Item(at)));
        let all = target.into_iter().chain(parts).chain(branches).chain(properties).chain(patterned);
        all.chain(leading).chain(rest).take(most).collect()
    }
}
