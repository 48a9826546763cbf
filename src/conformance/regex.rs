//! A regex that the whole answer must match.

use std::sync::{Arc, Mutex, OnceLock};

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Hir, Look};

use super::{Fit, Refusal, character_at, within_size};
use crate::model::{PatternError, Shorthand, parse_pattern};

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_AUTOMATON_BYTES: usize = 4 << 20;
const TOO_COSTLY: &str = "the regex is too costly to check";

pub(super) struct Regex {
    pattern: Arc<str>,
    ascii: Automaton,
    /// Other engines' readings. They can be large, so they are built only for an answer that needs them.
    unicode: OnceLock<Result<Automaton, Refusal>>,
    dot_all: OnceLock<Result<Automaton, Refusal>>,
}

impl Regex {
    pub(super) fn new(pattern: &Arc<str>) -> Result<Self, Refusal> {
        within_size("regex", pattern.len(), MAX_PATTERN_BYTES)?;
        if pattern.is_empty() {
            return Err(Refusal::Invalid("the regex is empty; give a pattern for the whole answer".into()));
        }
        let ascii = Automaton::new(pattern, Shorthand::Ascii)?;
        Ok(Self { pattern: pattern.clone(), ascii, unicode: OnceLock::new(), dot_all: OnceLock::new() })
    }

    pub(super) fn fit(&self, text: &str) -> Fit {
        let mut fit = self.ascii.fit(text);
        if fit != Fit::Whole && !text.is_ascii() && self.pattern.contains('\\') {
            match fit_if_built(self.unicode.get_or_init(|| Automaton::new(&self.pattern, Shorthand::Unicode)), text) {
                Fit::Broken(_) => {}
                better => fit = better,
            }
        }
        if matches!(fit, Fit::Broken(_)) && text.contains('\n') && self.pattern.contains('.') {
            let build = || Automaton::new(&format!("(?s){}", self.pattern), Shorthand::Ascii);
            if !matches!(fit_if_built(self.dot_all.get_or_init(build), text), Fit::Broken(_)) {
                return Fit::Unknown("engines differ on whether `.` matches a line break".into());
            }
        }
        fit
    }
}

fn fit_if_built(automaton: &Result<Automaton, Refusal>, text: &str) -> Fit {
    automaton.as_ref().map_or_else(|_| Fit::Unknown(TOO_COSTLY.into()), |automaton| automaton.fit(text))
}

struct Automaton {
    dfa: DFA,
    /// The states that earlier answers needed. A check takes them, so that checks never wait for each other.
    spare: Mutex<Option<Cache>>,
}

impl Automaton {
    fn new(pattern: &str, shorthand: Shorthand) -> Result<Self, Refusal> {
        let hir = parse_pattern(pattern, shorthand).map_err(|error| match error {
            PatternError::Invalid(why) => Refusal::Invalid(format!("the regex is not valid at {why}")),
            PatternError::Unsupported(why) => Refusal::Uncheckable(format!("the regex cannot be checked: {why}")),
        })?;
        // With the end anchored, the automaton dies at the very byte that spoils the answer.
        let whole = Hir::concat(vec![hir, Hir::look(Look::End)]);
        let limits =
            thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(Some(MAX_AUTOMATON_BYTES));
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .unicode_word_boundary(true)
            .cache_capacity(MAX_AUTOMATON_BYTES)
            .minimum_cache_clear_count(Some(2));
        let nfa = thompson::Compiler::new().configure(limits).build_from_hir(&whole).ok();
        let dfa = nfa.and_then(|nfa| DFA::builder().configure(config).build_from_nfa(nfa).ok());
        Ok(Self { dfa: dfa.ok_or_else(|| Refusal::Uncheckable(TOO_COSTLY.into()))?, spare: Mutex::new(None) })
    }

    fn fit(&self, text: &str) -> Fit {
        let spare = self.spare.lock().ok().and_then(|mut spare| spare.take());
        let mut cache = spare.unwrap_or_else(|| self.dfa.create_cache());
        let fit = self.walk(&mut cache, text).unwrap_or(Fit::TooCostly("regex"));
        if cache.clear_count() == 0
            && let Ok(mut spare) = self.spare.lock()
        {
            *spare = Some(cache);
        }
        fit
    }

    /// Gives up once the answer has filled the cache of states several times.
    fn walk(&self, cache: &mut Cache, text: &str) -> Option<Fit> {
        let mut state = self.dfa.start_state(cache, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        for (at, byte) in text.bytes().enumerate() {
            state = self.dfa.next_state(cache, state, byte).ok()?;
            if state.is_dead() {
                return Some(Fit::Broken(format!("character {} does not fit the regex", character_at(text, at))));
            }
            if state.is_quit() {
                return Some(Fit::Unknown("a word boundary can be checked only in ASCII text".into()));
            }
        }
        Some(if self.dfa.next_eoi_state(cache, state).ok()?.is_match() { Fit::Whole } else { Fit::Beginning })
    }
}
