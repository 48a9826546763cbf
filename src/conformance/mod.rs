//! Checks an answer against its constraint. One file a kind of constraint.
//!
//! A good answer is never called a violation: in doubt, or past a limit of work, it is unchecked.

mod automata;
mod calls;
mod choice;
mod grammar;
mod json;
mod json_prefix;
mod regex;
mod schema;
#[cfg(test)]
mod tests;
mod words;

use std::sync::Arc;

pub use self::calls::CallChecker;
pub use self::words::{WordErrors, word_errors};
use crate::model::{BadAnswer, Conformance, Constraint, Finish, MAX_NESTING, MAX_TEXT_BYTES, check_size};

/// This much whitespace at the end of a cut answer is more than any indentation.
const RUNAWAY_WHITESPACE: usize = 32;

fn ends_in_runaway(text: &str) -> bool {
    text.len() - text.trim_end().len() >= RUNAWAY_WHITESPACE
}

/// A constraint that no server should be sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidConstraint(String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub conformance: Conformance,
    /// The place of a violation, or why there was no check. It never quotes the answer.
    pub detail: Option<String>,
    /// The model wrote whitespace until the token limit.
    pub runaway_whitespace: bool,
    pub bad: Option<BadAnswer>,
    /// The check used up its limit of work.
    pub too_costly: bool,
}

impl Verdict {
    pub fn plain(conformance: Conformance) -> Self {
        Self { conformance, detail: None, runaway_whitespace: false, bad: None, too_costly: false }
    }

    pub fn bad(reason: BadAnswer, detail: String) -> Self {
        Self { bad: Some(reason), detail: Some(detail), ..Self::plain(Conformance::Violated) }
    }

    pub fn unchecked(reason: &str) -> Self {
        Self { detail: Some(reason.into()), ..Self::plain(Conformance::Unchecked) }
    }
}

/// A compiled constraint. Of tools, it checks the main one's arguments.
pub struct Checker(Rule);

enum Rule {
    Schema(schema::Schema),
    JsonObject,
    Regex(Box<regex::Regex>),
    Grammar(grammar::Grammar),
    Choice(Arc<[String]>),
    Uncheckable(String),
}

/// Why a constraint was not compiled.
#[derive(Debug)]
enum Refusal {
    Invalid(String),
    /// It may be legal, so it is sent, but its answers cannot be judged.
    Uncheckable(String),
}

/// How a text stands to a constraint, whatever ended it.
#[derive(Debug, PartialEq, Eq)]
enum Fit {
    Whole,
    /// Not an answer yet, but it may become one.
    Beginning,
    Broken(String),
    Unknown(String),
    /// The limit of work was reached on this kind of constraint.
    TooCostly(&'static str),
}

/// Says what is wrong with a constraint that no server should be sent.
pub fn validate(constraint: &Constraint) -> Result<(), String> {
    let compiled = match constraint {
        Constraint::Tool(tools) => CallChecker::new(tools).map(drop),
        _ => Checker::new(constraint).map(drop),
    };
    compiled.map_err(|error| error.to_string())
}

impl Checker {
    pub fn new(constraint: &Constraint) -> Result<Self, InvalidConstraint> {
        let rule = match constraint {
            Constraint::Schema(schema) => schema::Schema::new(schema).map(Rule::Schema),
            Constraint::Tool(tools) => schema::Schema::new(&tools.main.parameters).map(Rule::Schema),
            Constraint::JsonObject => Ok(Rule::JsonObject),
            Constraint::Regex(pattern) => regex::Regex::new(pattern).map(|regex| Rule::Regex(Box::new(regex))),
            Constraint::Grammar(text) => grammar::Grammar::new(text).map(Rule::Grammar),
            Constraint::Choice(choices) => choice::validate(choices).map(|()| Rule::Choice(choices.clone())),
        };
        match rule {
            Ok(rule) => Ok(Self(rule)),
            Err(Refusal::Uncheckable(reason)) => Ok(Self(Rule::Uncheckable(reason))),
            Err(Refusal::Invalid(message)) => Err(InvalidConstraint(message)),
        }
    }

    /// `None` too if the constraint is past a limit of what can be checked.
    pub fn if_checkable(constraint: &Constraint) -> Option<Self> {
        Self::new(constraint).ok().filter(|checker| !matches!(checker.0, Rule::Uncheckable(_)))
    }

    /// Blocks for a bounded time, so it belongs off the threads that time streams.
    pub fn check(&self, text: &str, finish: Finish) -> Verdict {
        let cut = finish == Finish::Length;
        // The limit can fall inside a character, which the server then replaces.
        let text = if cut { text.trim_end_matches(char::REPLACEMENT_CHARACTER) } else { text };
        let fit = self.fit(text, finish);
        let too_costly = matches!(fit, Fit::TooCostly(_));
        let (conformance, detail) = match fit {
            _ if cut && text.is_empty() => (Conformance::Truncated, None),
            Fit::Whole => (Conformance::Valid, None),
            Fit::Beginning if cut => (Conformance::Truncated, None),
            Fit::Beginning if text.is_empty() => (Conformance::Violated, Some("the answer is empty".into())),
            Fit::Beginning => {
                let detail = format!("the answer stops unfinished after character {}", text.chars().count());
                (Conformance::Violated, Some(detail))
            }
            Fit::Broken(place) => (Conformance::Violated, Some(place)),
            Fit::Unknown(reason) => (Conformance::Unchecked, Some(reason)),
            Fit::TooCostly(kind) => {
                (Conformance::Unchecked, Some(format!("the {kind} is too costly to check on this answer")))
            }
        };
        let runaway_whitespace = cut && ends_in_runaway(text);
        let violated = (conformance == Conformance::Violated).then_some(BadAnswer::Violated);
        let bad = violated.or(runaway_whitespace.then_some(BadAnswer::Runaway));
        Verdict { conformance, detail, runaway_whitespace, bad, too_costly }
    }

    /// The places of a schema's keywords that this JSON, or the beginning of it, breaks.
    pub fn broken_keywords(&self, text: &str) -> Vec<String> {
        if let Rule::Schema(schema) = &self.0 { json::broken_keywords(schema, text) } else { Vec::new() }
    }

    fn fit(&self, text: &str, finish: Finish) -> Fit {
        match &self.0 {
            Rule::Schema(schema) => json::fit_schema(schema, text, finish),
            Rule::JsonObject => json::fit_object(text),
            Rule::Regex(regex) => regex.fit(text),
            Rule::Grammar(grammar) => grammar.fit(text),
            Rule::Choice(choices) => choice::fit(choices, text),
            Rule::Uncheckable(reason) => Fit::Unknown(reason.clone()),
        }
    }
}

impl std::fmt::Debug for Checker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checker").finish_non_exhaustive()
    }
}

fn within_size(what: &str, bytes: usize, limit: usize) -> Result<(), Refusal> {
    check_size(&format!("the {what}"), bytes, limit).map_err(Refusal::Invalid)
}

/// The number, from 1, of the character that holds this byte.
fn character_at(text: &str, byte: usize) -> usize {
    text.char_indices().take_while(|&(index, _)| index <= byte).count()
}
