//! One pass over a result file's JSON, which keeps no long list.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::writer::List;

/// Any other list or object is passed over, so that a large file of another kind takes no memory.
const KEPT_WHOLE: [&str; 6] = ["run", "server", "goodput", "cells", "searches", "streams"];
const MOST_KEPT_BYTES: usize = 8 << 20;
const MOST_KEYS: usize = 10_000;

pub type OnItem<'a> = &'a mut dyn FnMut(List, &RawValue);

/// A file's last run, and how many it holds: some tools append each run to the same file.
pub struct Scanned {
    /// Those that hold a single value, and those of [`KEPT_WHOLE`].
    pub keys: Map<String, Value>,
    pub runs: usize,
}

/// The per-request lists of the run with the given index go to its `OnItem`.
pub fn scan<'de>(
    source: impl serde_json::de::Read<'de>,
    mut items: Option<(usize, OnItem<'_>)>,
) -> serde_json::Result<Scanned> {
    let (mut parser, mut runs) = (serde_json::Deserializer::new(source), 0);
    loop {
        let keys = parser.deserialize_map(Keys(items.take_if(|(run, _)| *run == runs).map(|(_, on_item)| on_item)))?;
        runs += 1;
        match parser.end() {
            Ok(()) => return Ok(Scanned { keys, runs }),
            Err(error) if error.is_io() => return Err(error),
            Err(_) => {}
        }
    }
}

struct Keys<'a>(Option<OnItem<'a>>);

impl<'de> Visitor<'de> for Keys<'_> {
    type Value = Map<String, Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut keys = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            match (key.parse(), &mut self.0) {
                (Ok(list), Some(on_item)) => map.next_value_seed(Items(list, *on_item))?,
                (Ok(_), None) => drop(map.next_value::<IgnoredAny>()?),
                (Err(_), _) if KEPT_WHOLE.contains(&key.as_str()) => {
                    let raw = map.next_value::<Box<RawValue>>()?;
                    if raw.get().len() > MOST_KEPT_BYTES {
                        return Err(A::Error::custom(format!(
                            "its `{key}` is over the limit of {} MiB",
                            MOST_KEPT_BYTES >> 20
                        )));
                    }
                    keys.insert(key, serde_json::from_str(raw.get()).map_err(A::Error::custom)?);
                }
                (Err(_), _) => drop(keys.insert(key, map.next_value_seed(Single)?)),
            }
            if keys.len() > MOST_KEYS {
                return Err(A::Error::custom(format!("it has more keys than the limit of {MOST_KEYS}")));
            }
        }
        Ok(keys)
    }
}

/// Reads a number, text or flag. All else is null.
struct Single;

impl<'de> DeserializeSeed<'de> for Single {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! keep {
    ($($visit:ident: $type:ty),+) => {
        $(fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        })+
    };
}

impl<'de> Visitor<'de> for Single {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    keep!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Value, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Value::Null)
    }
}

struct Items<'a>(List, OnItem<'a>);

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list for {}", self.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            (self.1)(self.0, &item);
        }
        Ok(())
    }
}
