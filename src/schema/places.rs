//! The places of a schema that an answer can reach, and the keywords that restrict a value there.

use std::collections::HashSet;

use serde_json::Value;

use crate::example::Dice;
use crate::example::grammar::Grammar;
use crate::example::schema::{referred, replaced};
use crate::model::{Keyword, pointer_token};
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
const MAX_REFERENCES: usize = 32;
/// The name that a subschema `false` has as a keyword.
pub(super) const FORBIDDEN: &str = "false";
const OTHER_KEY: &str = "other";

/// From an object or a list to one of its members.
#[derive(Clone)]
pub(super) enum Member {
    Key(String),
    Item(usize),
}

/// From one subschema to another.
#[derive(Clone)]
enum Link {
    /// Through `$ref` or `allOf`.
    Same,
    /// To a branch of this union.
    Branch(&'static str),
    /// With the rest of its pointer.
    Member(String, Member),
}

/// One subschema, by the shortest way that leads to it.
pub(super) struct Place<'a> {
    pointer: String,
    own: &'a Value,
    path: Vec<Segment>,
    from: Option<(usize, Link)>,
    /// A value of another type would only choose another branch of a union.
    is_branch: bool,
}

/// What applies to the value at a place, and to those around it, with references followed and unions' branches chosen.
pub(super) struct Setting<'a> {
    pub own: &'a Value,
    pub whole: Value,
    /// The objects and lists that hold it, the outermost first.
    pub outer: Vec<(Value, Member)>,
}

impl<'a> Setting<'a> {
    pub fn of(root: &Value, places: &[Place<'a>], keyword: &Keyword) -> Option<Self> {
        let place = places.iter().find(|place| place.pointer_of(&keyword.name) == keyword.pointer)?;
        let way = Vec::from_iter(std::iter::successors(Some(place), |place| places.get(place.from.as_ref()?.0)));
        let (mut whole, mut outer) = (flat(root, root), Vec::new());
        for (own, (_, link)) in way.into_iter().rev().filter_map(|place| Some((place.own, place.from.as_ref()?))) {
            match link {
                Link::Same => {}
                Link::Branch(union) => whole = flat(root, &replaced(&whole, union, std::slice::from_ref(own))),
                Link::Member(rest, member) => {
                    let inner = flat(root, whole.pointer(&format!("/{rest}")).unwrap_or(own));
                    let member = match member {
                        // Its path shows the pattern, which is costly to parse.
                        Member::Key(pattern) if rest.starts_with("patternProperties/") => {
                            Member::Key(Grammar::from_regex(pattern).ok()?.write(2, &mut Dice::new(0)).ok()?)
                        }
                        _ => member.clone(),
                    };
                    outer.push((std::mem::replace(&mut whole, inner), member));
                }
            }
        }
        Some(Self { own: place.own, whole, outer })
    }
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
    let top = Place { pointer: String::new(), own: root, path: Vec::new(), from: None, is_branch: false };
    let (mut all, mut seen, mut next) = (vec![top], HashSet::from([String::new()]), 0);
    while next < all.len() && all.len() < MAX_PLACES {
        let mut inner = all[next].inner(root, next, MAX_PLACES - all.len());
        inner.retain(|place| {
            (place.own.is_object() || place.own == false && !place.is_branch) && seen.insert(place.pointer.clone())
        });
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

impl<'a> Place<'a> {
    fn pointer_of(&self, keyword: &str) -> String {
        if keyword == FORBIDDEN && self.own == false {
            format!("#{}", self.pointer)
        } else {
            format!("#{}/{keyword}", self.pointer)
        }
    }

    fn keywords(&self, root: &Value) -> Vec<Keyword> {
        let restricts = |(name, value): &(&String, &Value)| match name.as_str() {
            // The test that a schema is applied at all shows that its answer is an object.
            "type" if self.is_branch || self.path.is_empty() && *value == "object" => false,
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
        let keyword =
            |name: &str| Keyword { path: show_path(&self.path), name: name.into(), pointer: self.pointer_of(name) };
        let names = self.own.as_object().into_iter().flatten().filter(restricts).map(|(name, _)| name.as_str());
        names.chain((self.own == false).then_some(FORBIDDEN)).map(keyword).collect()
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
        self.own.get("const").is_some_and(fits) || self.own["enum"].as_array().is_some_and(|all| all.iter().all(fits))
    }

    /// Up to `most` of the subschemas that it holds or refers to. `index` is its own among all places.
    fn inner(&self, root: &'a Value, index: usize, most: usize) -> Vec<Self> {
        let own = self.own;
        let listed = |key: &'static str| own[key].as_array().into_iter().flatten().enumerate().map(move |of| (key, of));
        let named = |key: &'static str| own[key].as_object().into_iter().flatten();
        let below = |rest: String| format!("{}/{rest}", self.pointer);
        let beside = |pointer: String, own: &'a Value, link: Link| {
            let is_branch = self.is_branch || matches!(link, Link::Branch(_));
            Self { pointer, own, path: self.path.clone(), from: Some((index, link)), is_branch }
        };
        let member = |rest: String, own: &'a Value, member: Member| {
            let segment = if let Member::Key(key) = &member { Segment::Key(key.clone()) } else { Segment::Item };
            let path = self.path.iter().cloned().chain([segment]).collect();
            Self {
                pointer: below(rest.clone()),
                own,
                path,
                from: Some((index, Link::Member(rest, member))),
                is_branch: false,
            }
        };

        let target =
            referred(own).and_then(|pointer| root.pointer(&pointer).map(|own| beside(pointer, own, Link::Same)));
        let parts = listed("allOf").map(|(key, (at, own))| beside(below(format!("{key}/{at}")), own, Link::Same));
        let branches = listed("anyOf").chain(listed("oneOf"));
        let branches = branches.map(|(key, (at, own))| beside(below(format!("{key}/{at}")), own, Link::Branch(key)));
        let properties = named("properties")
            .map(|(name, own)| member(format!("properties/{}", pointer_token(name)), own, Member::Key(name.clone())));
        let patterned = named("patternProperties").map(|(pattern, own)| {
            member(format!("patternProperties/{}", pointer_token(pattern)), own, Member::Key(pattern.clone()))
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
