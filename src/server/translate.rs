//! One kind of constraint written as another, for servers that lack a field for it.

use std::collections::{HashMap, HashSet};

use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::model::{Shorthand, is_gbnf_name, parse_pattern};

/// The largest count that llama.cpp takes in a repetition.
const MAX_REPETITIONS: u32 = 2000;

/// A grammar for the texts that the whole regex matches. `\d`, `\w` and `\s` are ASCII, as in XGrammar.
pub fn regex_to_gbnf(pattern: &str) -> Result<String, String> {
    let body = parse_pattern(pattern, Shorthand::Ascii)
        .map_err(|error| error.to_string())
        .and_then(|hir| expression(&hir, true, true));
    body.map(|body| format!("root ::= {body}\n")).map_err(|why| format!("the regex cannot become a grammar: {why}"))
}

/// `first` and `last` say that no text can come before or after, so that an anchor there says nothing.
fn expression(hir: &Hir, first: bool, last: bool) -> Result<String, String> {
    Ok(match hir.kind() {
        HirKind::Empty => literal(""),
        HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF) if first => literal(""),
        HirKind::Look(Look::End | Look::EndLF | Look::EndCRLF) if last => literal(""),
        HirKind::Look(_) => return Err("it has a word boundary, or an anchor that is not at an end".into()),
        HirKind::Literal(bytes) => literal(&String::from_utf8_lossy(&bytes.0)),
        HirKind::Class(members) => class(members)?,
        HirKind::Capture(group) => expression(&group.sub, first, last)?,
        HirKind::Repetition(repeat) => {
            let once = repeat.max == Some(1);
            let inner = expression(&repeat.sub, first && once, last && once)?;
            format!("({inner}){}", quantifier(repeat.min, repeat.max)?)
        }
        HirKind::Concat(parts) => {
            let takes_text = |part: &Hir| part.properties().maximum_len() != Some(0);
            let from = parts.iter().position(takes_text).unwrap_or(parts.len());
            let to = parts.iter().rposition(takes_text).unwrap_or(0);
            let parts = parts.iter().enumerate().map(|(i, part)| expression(part, first && i <= from, last && i >= to));
            parts.collect::<Result<Vec<_>, _>>()?.join(" ")
        }
        HirKind::Alternation(options) => {
            let options = options.iter().map(|option| expression(option, first, last));
            format!("({})", options.collect::<Result<Vec<_>, _>>()?.join(" | "))
        }
    })
}

fn quantifier(min: u32, max: Option<u32>) -> Result<String, String> {
    Ok(match (min, max) {
        _ if max.unwrap_or(min) > MAX_REPETITIONS => return Err(format!("it has a count over {MAX_REPETITIONS}")),
        (0, None) => "*".into(),
        (1, None) => "+".into(),
        (0, Some(1)) => "?".into(),
        (_, None) => format!("{{{min},}}"),
        (_, Some(max)) if max == min => format!("{{{min}}}"),
        (_, Some(max)) => format!("{{{min},{max}}}"),
    })
}

fn class(members: &Class) -> Result<String, String> {
    let members = match members {
        Class::Unicode(members) => Some(members.clone()),
        Class::Bytes(members) => members.to_unicode_class(),
    };
    let mut members =
        members.filter(|members| !members.ranges().is_empty()).ok_or("it has a class with no character")?;
    let mut out = String::from("[");
    if members.ranges().len() > 1 && members.ranges().last().is_some_and(|range| range.end() == char::MAX) {
        members.negate();
        out.push('^');
    }
    let member = |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { code_point(c) };
    for range in members.iter() {
        out += &member(range.start());
        if range.end() > range.start() {
            out += &format!("-{}", member(range.end()));
        }
    }
    Ok(out + "]")
}

/// Never `\x`, which XGrammar reads on into any hexadecimal digits that follow.
fn code_point(c: char) -> String {
    match u32::from(c) {
        code @ ..=0xffff => format!("\\u{code:04X}"),
        code => format!("\\U{code:08X}"),
    }
}

fn literal(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => code_point(c),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn choice_to_gbnf(choices: &[String]) -> String {
    format!("root ::= {}\n", choices.iter().map(|choice| literal(choice)).collect::<Vec<_>>().join(" | "))
}

pub fn choice_to_regex(choices: &[String]) -> String {
    // Only what every dialect lets one escape.
    let escape = |c: char| match c {
        '\n' => r"\n".into(),
        '\r' => r"\r".into(),
        '\t' => r"\t".into(),
        _ if r"\.+*?()|[]{}^$".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    let choices: Vec<String> = choices.iter().map(|choice| choice.chars().map(escape).collect()).collect();
    format!("({})", choices.join("|"))
}

/// Renames rules that hold `_`: llama.cpp cannot read them, and then answers with no grammar at all.
pub fn gbnf_for_llama(grammar: &str) -> String {
    let mut taken: HashSet<String> =
        pieces(grammar).filter(|piece| piece.starts_with(is_gbnf_name)).map(Into::into).collect();
    let mut renamed: HashMap<&str, String> = HashMap::new();
    let mut out = String::with_capacity(grammar.len());
    for piece in pieces(grammar) {
        if !piece.starts_with(is_gbnf_name) || !piece.contains('_') {
            out += piece;
            continue;
        }
        out += renamed.entry(piece).or_insert_with(|| {
            let mut name = piece.replace('_', "-");
            while !taken.insert(name.clone()) {
                name += &format!("-{}", taken.len());
            }
            name
        });
    }
    out
}

/// Splits GBNF into names, literals, classes, tokens, comments and single characters, losing nothing.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match rest.chars().next()? {
            '"' => closed_by(rest, '"'),
            '[' => closed_by(rest, ']'),
            '<' => closed_by(rest, '>'),
            '#' => rest.find(['\n', '\r']),
            c if is_gbnf_name(c) => rest.find(|c| !is_gbnf_name(c)),
            c => Some(c.len_utf8()),
        };
        let piece;
        (piece, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(piece)
    })
}

fn closed_by(text: &str, closer: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1);
    loop {
        match chars.next()? {
            (_, '\\') => drop(chars.next()),
            (at, c) if c == closer => return Some(at + 1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::conformance::Checker;
    use crate::model::{Conformance, Constraint, Finish};

    fn judge(constraint: Constraint, text: &str) -> [Conformance; 2] {
        let checker = Checker::new(&constraint).unwrap();
        [Finish::Stop, Finish::Length].map(|finish| checker.check(text, finish).conformance)
    }

    #[test]
    fn a_regex_becomes_a_grammar_that_llama_reads() {
        let want = "root ::= \"\" ([0-9]){2,3} (\"a\\\"\" | \"é\") ([^\\u000A])* \"\"\n";
        assert_eq!(regex_to_gbnf(r#"^\d{2,3}(a"|é).*$"#).unwrap(), want);
    }

    #[test]
    fn what_no_grammar_can_say_is_named() {
        for (pattern, want) in
            [(r"a\b", "word boundary"), ("a^b", "anchor"), ("(?=a)", "look-around"), ("a{2001}", "2000")]
        {
            assert!(regex_to_gbnf(pattern).unwrap_err().contains(want), "{pattern}");
        }
    }

    #[test]
    fn choices_stay_literal() {
        let choices = ["a.b|c", "say \"é\"\\\n", "[x]{2} #1-^$"].map(String::from);
        let translations =
            [Constraint::Grammar(choice_to_gbnf(&choices).into()), Constraint::Regex(choice_to_regex(&choices).into())];
        for constraint in translations {
            for choice in &choices {
                assert_eq!(judge(constraint.clone(), choice), [Conformance::Valid; 2]);
            }
            assert_eq!(judge(constraint, "axb"), [Conformance::Violated; 2]);
        }
    }

    #[test]
    fn only_rule_names_lose_their_underscores() {
        let grammar = "root ::= a_b a-b \"a_b\\\"_\" [\\]_] <a_b> # a_b \"\na_b ::= c_d\n";
        let want = "root ::= a-b-4 a-b \"a_b\\\"_\" [\\]_] <a_b> # a_b \"\na-b-4 ::= c-d\n";
        assert_eq!(gbnf_for_llama(grammar), want);
    }

    fn patterns() -> impl Strategy<Value = String> {
        let atom = prop::sample::select(&["a", "b", "ab", ".", r"\d", r"\W", "[^a]", "[a-]", "\"", "(?i:A)", ""][..]);
        atom.prop_map(String::from).prop_recursive(3, 12, 2, |inner| {
            let count = prop::sample::select(&["*", "+", "?", "{2}", "{2,}", "{1,2}", "*?"][..]);
            prop_oneof![
                (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("{a}{b}")),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a}|{b})")),
                (inner, count).prop_map(|(a, count)| format!("({a}){count}")),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_translated_regex_judges_as_the_original(
            pattern in patterns(),
            texts in prop::collection::vec("[aab1\"-]{0,4}", 4),
        ) {
            let pattern = format!("^{pattern}$");
            let grammar = Constraint::Grammar(regex_to_gbnf(&pattern).unwrap().into());
            for text in texts {
                prop_assert_eq!(judge(grammar.clone(), &text), judge(Constraint::Regex(pattern.as_str().into()), &text));
            }
        }
    }
}
