//! A regex that the whole answer must match.

use std::sync::{Arc, Mutex};

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Hir, Look};

use super::automata::Cached;
use super::{Fit, Refusal, character_at, within_size};
use crate::model::{PatternError, Shorthand, parse_pattern};

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_AUTOMATON_BYTES: usize = 4 << 20;
const TOO_COSTLY: &str = "the regex is too costly to check";
/// States that take more than this, beyond the size of their automaton, are not kept for the next answer.
const MAX_SPARE_BYTES: usize = 256 << 10;

pub(super) struct Regex {
    pattern: Arc<str>,
    ascii: Cached<Automaton>,
    /// Other engines' readings.
    unicode: Cached<Automaton>,
    dot_all: Cached<Automaton>,
}

impl Regex {
    pub(super) fn new(pattern: &Arc<str>) -> Result<Self, Refusal> {
        within_size("regex", pattern.len(), MAX_PATTERN_BYTES)?;
        if pattern.is_empty() {
            return Err(Refusal::Invalid("the regex is empty; give a pattern for the whole answer".into()));
        }
        parse_pattern(pattern, Shorthand::Ascii).map_err(|error| match error {
            PatternError::Invalid(why) => Refusal::Invalid(format!("the regex is not valid at {why}")),
            why => Refusal::Uncheckable(format!("the regex cannot be checked: {why}")),
        })?;
        Ok(Self {
            pattern: pattern.clone(),
            ascii: Cached::empty(),
            unicode: Cached::empty(),
            dot_all: Cached::empty(),
        })
    }

    pub(super) fn fit(&self, text: &str) -> Fit {
        let fit_as = |cached: &Cached<Automaton>, flags: &str, shorthand| {
            let build = || Automaton::new(&format!("{flags}{}", self.pattern), shorthand);
            cached.with(build, |automaton| automaton.fit(text)).unwrap_or_else(|| Fit::Unknown(TOO_COSTLY.into()))
        };
        let mut fit = fit_as(&self.ascii, "", Shorthand::Ascii);
        if fit != Fit::Whole && !text.is_ascii() && self.pattern.contains('\\') {
            match fit_as(&self.unicode, "", Shorthand::Unicode) {
                Fit::Broken(_) => {}
                better => fit = better,
            }
        }
        if matches!(fit, Fit::Broken(_))
            && text.contains('\n')
            && self.pattern.contains('.')
            && !matches!(fit_as(&self.dot_all, "(?s)", Shorthand::Ascii), Fit::Broken(_))
        {
            return Fit::Unknown("engines differ on whether `.` matches a line break".into());
        }
        fit
    }
}

struct Automaton {
    dfa: DFA,
    /// The states that earlier answers needed. A check takes them, so that checks never wait for each other.
    spare: Mutex<Option<Cache>>,
}

impl Automaton {
    /// With the most bytes that it holds. `None` if it is too large.
    fn new(pattern: &str, shorthand: Shorthand) -> Option<(Self, usize)> {
        // With the end anchored, the automaton dies at the very byte that spoils the answer.
        let whole = Hir::concat(vec![parse_pattern(pattern, shorthand).ok()?, Hir::look(Look::End)]);
        let limits =
            thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(Some(MAX_AUTOMATON_BYTES));
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .unicode_word_boundary(true)
            .cache_capacity(MAX_AUTOMATON_BYTES)
            .minimum_cache_clear_count(Some(2));
        let nfa = thompson::Compiler::new().configure(limits).build_from_hir(&whole).ok()?;
        let bytes = 2 * nfa.memory_usage() + MAX_SPARE_BYTES;
        Some((Self { dfa: DFA::builder().configure(config).build_from_nfa(nfa).ok()?, spare: Mutex::new(None) }, bytes))
    }

    fn fit(&self, text: &str) -> Fit {
        let spare = self.spare.lock().ok().and_then(|mut spare| spare.take());
        let mut cache = spare.unwrap_or_else(|| self.dfa.create_cache());
        let fit = self.walk(&mut cache, text).unwrap_or(Fit::TooCostly("regex"));
        if cache.clear_count() == 0
            && cache.memory_usage() <= self.dfa.get_nfa().memory_usage() + MAX_SPARE_BYTES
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
