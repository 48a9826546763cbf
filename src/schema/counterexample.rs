//! A whole answer that breaks one keyword of a schema and no other. The validator checks both.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::bad_values::{Relaxation, breaks_at_end, ways};
use super::places::{FORBIDDEN, Member, Setting, places};
use crate::conformance::Checker;
use crate::example::schema::{replaced, smallest};
use crate::model::{Conformance, Constraint, Finish, Keyword};

/// A model is not asked to copy more.
const MAX_BYTES: usize = 4096;
/// Of the words in a generated text, with the quote and the comma after it.
const MAX_TOKEN_BYTES: usize = 10;
const SEEDS: usize = 8;
/// It stands for the bad value while the answer around it is written. No schema allows its escape in a key.
const MARK: &str = "\u{1}\u{2}";

#[derive(Clone, Debug)]
pub struct Counterexample {
    pub value: Value,
    /// Its keyword has a part, such as an `else`, for which there is no counterexample.
    pub misses_a_part: bool,
    /// Where a mask can first refuse it, in the bytes of its JSON without any whitespace. The end lies just past the
    /// bad value, since a number is too small only once it ends.
    span: RangeInclusive<usize>,
}

fn dense(text: &str) -> String {
    text.split_whitespace().collect()
}

impl Counterexample {
    /// Whether the answer follows it up to its bad value, and goes another way inside that.
    pub fn is_stopped_in(&self, answer: &str) -> bool {
        let (asked, answer) = (dense(&self.value.to_string()), dense(answer));
        asked.bytes().zip(answer.bytes()).position(|(a, b)| a != b).is_some_and(|at| self.span.contains(&at))
    }

    /// Whether the text has it up to the end of its bad value, perhaps among other words.
    pub fn is_written_in(&self, text: &str) -> bool {
        let asked = dense(&self.value.to_string());
        let needed = &asked.as_bytes()[..asked.len().min(self.span.end() + 1)];
        memchr::memmem::find(dense(text).as_bytes(), needed).is_some()
    }
}

/// For each keyword, one for each way to break it, or else why there is none.
pub fn counterexamples(schema: &Value, keywords: &[Keyword]) -> Vec<Result<Vec<Counterexample>, &'static str>> {
    let (places, whole) = (places(schema), checker(schema.clone()));
    let of = |keyword: &Keyword| {
        let (whole, setting) = whole
            .as_ref()
            .and_then(|whole| Some((whole, Setting::of(schema, &places, keyword)?)))
            .ok_or("the validator cannot check it")?;
        Search { schema, whole, setting, keyword }.run()
    };
    keywords.iter().map(of).collect()
}

/// The schema without these keywords.
pub fn without<'a>(schema: &Value, keywords: impl IntoIterator<Item = &'a Keyword>) -> Value {
    let mut schema = schema.clone();
    keywords.into_iter().for_each(|keyword| _ = relax(&mut schema, keyword, &Relaxation::WithoutKeyword));
    schema
}

fn relax(schema: &mut Value, keyword: &Keyword, relaxation: &Relaxation) -> Option<()> {
    let pointer = keyword.pointer.strip_prefix('#')?;
    if keyword.name == FORBIDDEN {
        return schema.pointer_mut(pointer).map(|forbidden| *forbidden = true.into());
    }
    let owner = schema.pointer_mut(pointer.rsplit_once('/')?.0)?;
    match relaxation {
        Relaxation::WithoutKeyword => owner.as_object_mut()?.shift_remove(&keyword.name).map(drop),
        Relaxation::OneOfAsAnyOf => {
            owner.as_object_mut()?.shift_remove("oneOf").map(|branches| owner["anyOf"] = branches)
        }
        Relaxation::WithoutPart(path) => {
            let (last, way) = path.split_last()?;
            way.iter().try_fold(owner, |outer, key| outer.get_mut(key))?.as_object_mut()?.shift_remove(last).map(drop)
        }
    }
}

fn checker(schema: Value) -> Option<Checker> {
    Checker::if_checkable(&Constraint::Schema(schema.into()))
}

struct Search<'a> {
    schema: &'a Value,
    whole: &'a Checker,
    setting: Setting<'a>,
    keyword: &'a Keyword,
}

impl Search<'_> {
    fn run(&self) -> Result<Vec<Counterexample>, &'static str> {
        let (mut found, mut is_too_long, mut misses_a_part) = (Vec::<Counterexample>::new(), false, false);
        let of_seed = |seed| ways(self.schema, &self.setting, &self.keyword.name, seed);
        for (index, way) in of_seed(0).iter().enumerate() {
            let mut relaxed = self.schema.clone();
            relax(&mut relaxed, self.keyword, &way.relaxation);
            let Some(relaxed) = checker(relaxed) else { continue };
            let mut breaks_only_it = |example: &Counterexample| {
                let text = example.value.to_string();
                let is = |checker: &Checker, wanted| checker.check(&text, Finish::Stop).conformance == wanted;
                is_too_long |= text.len() > MAX_BYTES;
                text.len() <= MAX_BYTES && is(&relaxed, Conformance::Valid) && is(self.whole, Conformance::Violated)
            };
            let first = (0..SEEDS).find_map(|seed| {
                let values = of_seed(seed).into_iter().nth(index)?.values;
                values.into_iter().filter_map(|bad| self.around(bad, seed)).find(&mut breaks_only_it)
            });
            misses_a_part |= first.is_none() && matches!(way.relaxation, Relaxation::WithoutPart(_));
            found.extend(first.filter(|new| found.iter().all(|known| known.value != new.value)));
        }
        let is_limit = self.keyword.name.starts_with("max") && self.keyword.name != "maximum";
        is_too_long |= is_limit && self.setting.own[&self.keyword.name].as_f64() >= Some(MAX_BYTES as f64);
        match (found.is_empty(), is_too_long) {
            (false, _) => Ok(found.into_iter().map(|example| Counterexample { misses_a_part, ..example }).collect()),
            (true, true) => Err("an answer that breaks it is too long to copy"),
            (true, false) => Err("no value was found that breaks only this keyword"),
        }
    }

    /// The smallest answer that has this value at the place.
    fn around(&self, bad: Value, seed: usize) -> Option<Counterexample> {
        let length = |value: &Value| dense(&value.to_string()).len();
        let mut sound = bad.clone();
        let has_sound_start = breaks_at_end(&self.keyword.name)
            && match &mut sound {
                Value::Array(items) => items.pop().is_some(),
                Value::Object(object) => {
                    object.keys().next_back().cloned().and_then(|last| object.shift_remove(&last)).is_some()
                }
                _ => false,
            };
        // The token that a mask refuses may hold the punctuation that ends the member before.
        let before = dense(&sound.to_string()).trim_end_matches(|c: char| c.is_ascii_punctuation()).len();
        let sound_bytes = match has_sound_start {
            true => before,
            // A model that loses its place in a long text is not stopped by a limit.
            false if self.keyword.name.ends_with("Length") => length(&bad).saturating_sub(MAX_TOKEN_BYTES),
            false => 0,
        };
        let marked = dense(&self.wrap(MARK.into(), seed)?.to_string());
        let start = marked.find(&Value::from(MARK).to_string())?;
        Some(Counterexample {
            span: start + sound_bytes..=start + length(&bad),
            value: self.wrap(bad, seed)?,
            misses_a_part: false,
        })
    }

    fn wrap(&self, mut value: Value, seed: usize) -> Option<Value> {
        for (whole, member) in self.setting.outer.iter().rev() {
            let demands = match member {
                // Its own value is replaced, so it need not be one that can be written.
                Member::Key(key) => json!({ "type": "object", "required": [key], "properties": { key: true } }),
                Member::Item(at) => {
                    json!({ "type": "array", "minItems": whole["minItems"].as_u64().unwrap_or(0).max(*at as u64 + 1) })
                }
            };
            let mut outer = smallest(self.schema, &replaced(whole, "", &[demands]), seed).ok()?;
            *match member {
                Member::Key(key) => outer.get_mut(key)?,
                Member::Item(at) => outer.get_mut(at)?,
            } = value;
            value = outer;
        }
        Some(value)
    }
}
