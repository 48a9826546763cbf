//! What the simulated model says: free text, or an answer generated from the request's constraint.

mod gbnf;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::Value;

use super::engine::lock;
use crate::example::grammar::Grammar;
use crate::example::{Dice, PROSE, SIZES, schema};

/// Each is escaped for a JSON string.
pub type Tokens = Arc<[Box<str>]>;

/// An answer grows until it has this many tokens, which is enough to time.
const ENOUGH_TOKENS: usize = 64;
const RULE_LIMIT_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Hash)]
pub enum Rule {
    /// As JSON text.
    Schema(String),
    Regex(String),
    Grammar(String),
    Choice(Vec<String>),
}

impl Rule {
    /// The constraint of a request, in the standard spelling or either of vLLM's.
    pub fn of(request: &Value) -> Result<Option<Self>, String> {
        let field = |kind: &str| {
            let spellings = [&request["structured_outputs"][kind], &request[format!("guided_{kind}")]];
            spellings.into_iter().find(|value| !value.is_null())
        };
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let format = &request["response_format"];
        Ok(Some(if format["type"] == "json_schema" {
            Self::Schema(text(format["json_schema"].get("schema").ok_or("json_schema has no schema")?))
        } else if let Some(schema) = field("json") {
            Self::Schema(text(schema))
        } else if format["type"] == "json_object" || field("json_object").is_some_and(|on| on == true) {
            Self::Schema(r#"{"type":"object"}"#.into())
        } else if let Some(regex) = field("regex") {
            Self::Regex(text(regex))
        } else if let Some(grammar) = field("grammar") {
            Self::Grammar(text(grammar))
        } else if let Some(choices) = field("choice") {
            Self::Choice(choices.as_array().ok_or("choice must be a list")?.iter().map(text).collect())
        } else {
            return Ok(None);
        }))
    }

    /// The same rule and limit always give the same answer. It is within the limit if any attempt was.
    pub fn answer(&self, max_tokens: usize) -> Result<String, String> {
        let from_grammar = |grammar: Grammar| best(max_tokens, |size| grammar.write(size, &mut Dice::new(size)));
        match self {
            Self::Schema(text) | Self::Regex(text) | Self::Grammar(text) if text.len() > RULE_LIMIT_BYTES => {
                Err(format!("the constraint is over the simulator's limit of {} KiB", RULE_LIMIT_BYTES >> 10))
            }
            Self::Schema(text) => {
                let schema = serde_json::from_str(text).map_err(|error| format!("the schema is not JSON: {error}"))?;
                best(max_tokens, |size| schema::write(&schema, size))
            }
            Self::Regex(pattern) => from_grammar(Grammar::from_regex(pattern)?),
            Self::Grammar(text) => from_grammar(gbnf::parse(text)?),
            Self::Choice(choices) => {
                let choice = |size: usize| choices.get(size % choices.len().max(1)).cloned();
                best(max_tokens, |size| choice(size).ok_or_else(|| "choice is empty".into()))
            }
        }
    }
}

fn best(max_tokens: usize, mut attempt: impl FnMut(usize) -> Result<String, String>) -> Result<String, String> {
    let mut attempts = Vec::new();
    for size in SIZES {
        let text = match attempt(size) {
            Ok(text) => text,
            Err(error) if attempts.is_empty() && size > 0 => return Err(error),
            Err(_) => continue,
        };
        let tokens = split(&text).count();
        attempts.push((tokens, text));
        if tokens >= ENOUGH_TOKENS {
            break;
        }
    }
    let merit = |tokens: usize| if tokens <= max_tokens { (true, tokens) } else { (false, usize::MAX - tokens) };
    Ok(attempts.into_iter().max_by_key(|(tokens, _)| merit(*tokens)).map(|(_, text)| text).unwrap_or_default())
}

/// A token is a digit, up to four letters or up to two other characters, with any one space before it.
pub fn split(mut text: &str) -> impl Iterator<Item = &str> {
    let longest = |c: char| match c {
        _ if c.is_numeric() || c.is_whitespace() => 1,
        _ if c.is_alphabetic() => 4,
        _ => 2,
    };
    std::iter::from_fn(move || {
        let word = text.strip_prefix(' ').filter(|rest| !rest.is_empty()).unwrap_or(text);
        let class = longest(word.chars().next()?);
        let bytes: usize = word.chars().take(class).take_while(|&c| longest(c) == class).map(char::len_utf8).sum();
        let token;
        (token, text) = text.split_at(text.len() - word.len() + bytes);
        Some(token)
    })
}

pub fn tokens(text: &str) -> Tokens {
    let escaped = |token| {
        let quoted = Value::from(token).to_string();
        quoted[1..quoted.len() - 1].into()
    };
    split(text).map(escaped).collect()
}

/// A sentence, to be repeated for as long as needed.
pub fn free_text() -> Tokens {
    static SENTENCE: LazyLock<Tokens> = LazyLock::new(|| tokens(&format!(" {PROSE}.")));
    SENTENCE.clone()
}

/// The first token of an answer, and then only whitespace.
pub fn runaway(answer: &Tokens, length: usize) -> Tokens {
    let first = answer.first().map(|token| if token.starts_with('{') { "{".into() } else { token.clone() });
    first.into_iter().chain(std::iter::repeat("\\n   ".into())).take(length).collect()
}

/// The constraints seen lately, as an engine's grammar cache holds them, with their answers; and the prompts' prefixes.
#[derive(Default)]
pub struct Answers {
    hasher: RandomState,
    compiled: Mutex<Recent<()>>,
    written: Mutex<Recent<Tokens>>,
    prefixes: Mutex<Recent<()>>,
}

impl Answers {
    const LONGEST_KEPT: usize = 1024;

    /// From now on it has.
    pub fn has_seen_prefix(&self, prefix: &str) -> bool {
        let (key, mut prefixes) = (self.hasher.hash_one(prefix), lock(&self.prefixes));
        let has_seen = prefixes.get(key).is_some();
        prefixes.put(key, ());
        has_seen
    }

    /// The answer, and whether the rule is new.
    pub async fn get(&self, rule: Rule, max_tokens: usize) -> Result<(Tokens, bool), String> {
        let rule_key = self.hasher.hash_one(&rule);
        let key = self.hasher.hash_one((rule_key, max_tokens));
        let known = lock(&self.written).get(key);
        let answer = match known {
            Some(answer) => answer,
            None => tokio::task::spawn_blocking(move || rule.answer(max_tokens).map(|text| tokens(&text)))
                .await
                .map_err(|error| error.to_string())??,
        };
        if answer.len() <= Self::LONGEST_KEPT {
            lock(&self.written).put(key, answer.clone());
        }
        let mut compiled = lock(&self.compiled);
        let is_new = compiled.get(rule_key).is_none();
        compiled.put(rule_key, ());
        Ok((answer, is_new))
    }
}

/// Keeps what was put in its last two generations.
#[derive(Default)]
struct Recent<T> {
    young: HashMap<u64, T>,
    old: HashMap<u64, T>,
}

impl<T: Clone> Recent<T> {
    const GENERATION: usize = 512;

    fn get(&self, key: u64) -> Option<T> {
        self.young.get(&key).or_else(|| self.old.get(&key)).cloned()
    }

    fn put(&mut self, key: u64, value: T) {
        if self.young.len() >= Self::GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }
}
