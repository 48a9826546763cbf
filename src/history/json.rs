//! The history as one JSON object, written and read as a stream.

use std::fmt;
use std::io::{self, BufReader, Write};
use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize};

use super::text::Text;
use super::{Archive, Error, Query};
use crate::model::{Event, Round};

const VERSION: u64 = 1;

/// Writes one round or event a line, and returns the number of rounds.
pub fn write(archive: &Archive, query: &Query, mut out: impl Write) -> Result<u64, Error> {
    let (mut rounds, mut events) = (0, 0);
    write!(out, "{{\"version\":{VERSION},\"rounds\":[")?;
    archive.rounds(query, |round| write_item(&mut out, &round, &mut rounds))?;
    write!(out, "\n],\"events\":[")?;
    archive.events(query, |event| write_item(&mut out, &event, &mut events))?;
    writeln!(out, "\n]}}")?;
    out.flush()?;
    Ok(rounds)
}

fn write_item(out: &mut impl Write, item: &impl Serialize, count: &mut u64) -> Result<(), Error> {
    out.write_all(if *count == 0 { b"\n" } else { b",\n" })?;
    *count += 1;
    Ok(serde_json::to_writer(out, item).map_err(io::Error::from)?)
}

/// Takes what a file holds. An error stops the reading.
pub(super) trait Sink {
    fn round(&mut self, round: Round) -> Result<(), String>;
    fn event(&mut self, event: Event) -> Result<(), String>;
}

pub(super) fn read(text: Text, sink: &mut impl Sink) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(text));
    json.deserialize_map(Document(sink))?;
    json.end()
}

struct Document<'a, S>(&'a mut S);

impl<'de, S: Sink> Visitor<'de> for Document<'_, S> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the object that `history export --format json` writes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut has_rounds = false;
        while let Some(key) = map.next_key::<String>()? {
            has_rounds |= key == "rounds";
            match key.as_str() {
                "rounds" => map.next_value_seed(List(|round| self.0.round(round), PhantomData))?,
                "events" => map.next_value_seed(List(|event| self.0.event(event), PhantomData))?,
                "version" => {
                    if map.next_value::<u64>()? > VERSION {
                        return Err(de::Error::custom("the file is from a newer decodewatch, by its version"));
                    }
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if has_rounds { Ok(()) } else { Err(de::Error::missing_field("rounds")) }
    }
}

/// Hands each item of an array to a function.
struct List<F, T>(F, PhantomData<T>);

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result<(), String>> DeserializeSeed<'de> for List<F, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result<(), String>> Visitor<'de> for List<F, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0(item).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
