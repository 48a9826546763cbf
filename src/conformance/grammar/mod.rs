//! Context-free grammars over characters.

mod earley;
mod gbnf;
mod lark;
mod rules;

use std::sync::Arc;

use super::automata::Cached;
use super::{Fit, MAX_TEXT_BYTES, Refusal, within_size};
use crate::model::is_lark;

pub(super) struct Grammar {
    text: Arc<str>,
    rules: Cached<rules::Grammar>,
}

impl Grammar {
    pub(super) fn new(text: &Arc<str>) -> Result<Self, Refusal> {
        within_size("grammar", text.len(), MAX_TEXT_BYTES)?;
        parse(text).map(|_| Self { text: text.clone(), rules: Cached::empty() })
    }

    pub(super) fn fit(&self, text: &str) -> Fit {
        let build = || {
            let rules = parse(&self.text).ok()?;
            let bytes = rules.bytes();
            Some((rules, bytes))
        };
        self.rules.with(build, |rules| earley::recognise(rules, text)).unwrap_or(Fit::TooCostly("grammar"))
    }
}

fn parse(text: &str) -> Result<rules::Grammar, Refusal> {
    let text = text.trim_start_matches('\u{feff}');
    if is_lark(text) { lark::parse(text) } else { gbnf::parse(text) }
}
