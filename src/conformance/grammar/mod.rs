//! Context-free grammars over characters.

mod earley;
mod gbnf;
mod lark;
mod rules;

use super::{Fit, MAX_TEXT_BYTES, Refusal, within_size};
use crate::model::is_lark;
pub(super) use rules::Grammar;

impl Grammar {
    pub(super) fn new(text: &str) -> Result<Self, Refusal> {
        within_size("grammar", text.len(), MAX_TEXT_BYTES)?;
        let text = text.trim_start_matches('\u{feff}');
        if is_lark(text) { lark::parse(text) } else { gbnf::parse(text) }
    }

    pub(super) fn fit(&self, text: &str) -> Fit {
        earley::recognise(self, text)
    }
}
