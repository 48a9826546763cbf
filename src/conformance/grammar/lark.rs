//! Reads the core of Lark: rules, terminals, strings, ranges, regexes, repetition, `%ignore` and the usual imports.
//!
//! Terminals are matched in every possible way, not greedily, so whatever a Lark lexer takes is taken here. Engines
//! extend the syntax freely, so what is not understood makes the grammar uncheckable rather than invalid.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::rules::{Grammar, Node, NodeId, Reader};
use crate::conformance::Refusal;
use crate::model::{PatternError, Shorthand, parse_pattern};

/// A rule for any run of ignored text. No user's rule can have this name.
const IGNORED: &str = "%ignore";
/// Each class in a regex is a copy, and Unicode ones are large.
const MAX_RANGES: usize = 500_000;

const COMMON: [(&str, &str); 15] = [
    ("DIGIT", "[0-9]"),
    ("HEXDIGIT", "[0-9a-fA-F]"),
    ("INT", "[0-9]+"),
    ("SIGNED_INT", "[+-]?[0-9]+"),
    ("NUMBER", r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"),
    ("SIGNED_NUMBER", r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"),
    ("ESCAPED_STRING", r#""([^"\\]|\\.)*""#),
    ("LCASE_LETTER", "[a-z]"),
    ("UCASE_LETTER", "[A-Z]"),
    ("LETTER", "[a-zA-Z]"),
    ("WORD", "[a-zA-Z]+"),
    ("CNAME", "[a-zA-Z_][a-zA-Z0-9_]*"),
    ("WS_INLINE", r"[ \t]+"),
    ("WS", r"[ \t\f\r\n]+"),
    ("NEWLINE", r"(\r?\n)+"),
];

struct Lark<'a> {
    reader: Reader<'a>,
    ignored: Vec<NodeId>,
    /// Whether ignored text may follow each token of the definition being read. Inside a terminal it may not.
    spaced: bool,
    ranges: usize,
}

pub(super) fn parse(text: &str) -> Result<Grammar, Refusal> {
    let names = || text.lines().filter_map(rule_defined_on);
    // Some converters start at the first rule where none is called start.
    let Some(first) = names().find(|&name| name == "start").or(names().next()) else {
        return Err(Refusal::Invalid(
            "the grammar has no rule; begin GBNF with `root ::=`, or Lark with `start:`".into(),
        ));
    };
    let mut lark = Lark { reader: Reader::new(text), ignored: Vec::new(), spaced: false, ranges: 0 };
    while lark.skip_lines() {
        lark.statement()?;
    }
    let Lark { mut reader, ignored, .. } = lark;
    let any = reader.add(Node::Either(ignored));
    let run = reader.repeat(any, 0, None)?;
    reader.define(IGNORED, run);
    let start = reader.rule(first);
    // Ignored text may also come first.
    let whole = reader.add(Node::Sequence(vec![run, start]));
    Ok(Grammar { root: whole, ..reader.finish(first)? })
}

fn rule_defined_on(line: &str) -> Option<&str> {
    let (head, _) = line.trim_start_matches([' ', '\t', '?', '!']).split_once(':')?;
    let name = head.split(['.', '[']).next()?.trim_end();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_name && !is_terminal(name)).then_some(name)
}

fn is_terminal(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(|c: char| c.is_ascii_uppercase())
}

impl<'a> Lark<'a> {
    fn skip_space(&mut self) {
        self.reader.take_while(|c| c == ' ' || c == '\t' || c == '\r');
        if self.reader.eat("//") || self.reader.eat("#") {
            self.reader.take_while(|c| c != '\n');
        }
    }

    /// Says whether any text is left.
    fn skip_lines(&mut self) -> bool {
        self.skip_space();
        while self.reader.eat("\n") {
            self.skip_space();
        }
        !self.reader.rest.is_empty()
    }

    fn name(&mut self) -> &'a str {
        self.skip_space();
        self.reader.take_while(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    fn unknown(&self) -> Refusal {
        self.reader.uncheckable("Lark syntax that is not known here")
    }

    fn too_large(&self) -> Refusal {
        self.reader.uncheckable("too many Unicode classes")
    }

    fn statement(&mut self) -> Result<(), Refusal> {
        if self.reader.eat("%ignore") {
            self.spaced = false;
            let ignored = self.alternatives(0)?;
            self.ignored.push(ignored);
            return Ok(());
        }
        if self.reader.eat("%import common.") {
            let name = self.name();
            let (_, pattern) = COMMON.iter().find(|(known, _)| *known == name).ok_or_else(|| self.unknown())?;
            let body = self.pattern(pattern)?;
            self.reader.define(name, body);
            return Ok(());
        }
        self.reader.take_while(|c| c == '?' || c == '!');
        let name = self.name();
        self.reader.take_while(|c| c == '.' || c == '-' || c == ' ' || c.is_ascii_digit()); // A priority.
        if name.is_empty() || !self.reader.eat(":") {
            return Err(self.unknown());
        }
        self.spaced = !is_terminal(name);
        let body = self.alternatives(0)?;
        self.reader.define(name, body);
        Ok(())
    }

    fn alternatives(&mut self, depth: usize) -> Result<NodeId, Refusal> {
        let mut options = Vec::new();
        loop {
            let mut parts = Vec::new();
            while let Some(node) = self.atom(depth)? {
                parts.push(self.repetition(node)?);
            }
            options.push(self.reader.add(Node::Sequence(parts)));
            if self.reader.eat("->") {
                self.name();
            }
            self.skip_lines();
            if !self.reader.eat("|") {
                return Ok(self.reader.add(Node::Either(options)));
            }
        }
    }

    fn atom(&mut self, depth: usize) -> Result<Option<NodeId>, Refusal> {
        let token = match self.name() {
            "" if self.reader.eat("(") => return self.group(")", depth).map(Some),
            "" if self.reader.eat("[") => {
                let group = self.group("]", depth)?;
                return self.reader.repeat(group, 0, Some(1)).map(Some);
            }
            "" if self.reader.eat("\"") => self.string()?,
            "" if self.reader.eat("/") => self.regex()?,
            "" => return Ok(None),
            name if is_terminal(name) => self.reader.rule(name),
            name => return Ok(Some(self.reader.rule(name))),
        };
        let parts = if self.spaced { vec![token, self.reader.rule(IGNORED)] } else { vec![token] };
        Ok(Some(self.reader.add(Node::Sequence(parts))))
    }

    fn group(&mut self, closer: &str, depth: usize) -> Result<NodeId, Refusal> {
        let group = self.alternatives(self.reader.deeper(depth)?)?;
        if self.reader.eat(closer) { Ok(group) } else { Err(self.unknown()) }
    }

    fn repetition(&mut self, node: NodeId) -> Result<NodeId, Refusal> {
        self.skip_space();
        if let Some((min, max)) = self.reader.quantifier() {
            return self.reader.repeat(node, min, max);
        }
        if !self.reader.eat("~") {
            return Ok(node);
        }
        let min = self.count()?;
        let max = if self.reader.eat("..") { self.count()? } else { min };
        self.reader.repeat(node, min, Some(max))
    }

    fn count(&mut self) -> Result<u32, Refusal> {
        self.skip_space();
        self.reader.count()?.ok_or_else(|| self.unknown())
    }

    fn string(&mut self) -> Result<NodeId, Refusal> {
        let text = self.reader.quoted().map_err(|_| self.unknown())?;
        if self.reader.eat("..\"") {
            let (low, high) = (regex_syntax::escape(&text), regex_syntax::escape(&self.reader.quoted()?));
            self.pattern(&format!("[{low}-{high}]"))
        } else if self.reader.eat("i") {
            self.pattern(&format!("(?i){}", regex_syntax::escape(&text)))
        } else {
            Ok(self.reader.literal(&text))
        }
    }

    fn regex(&mut self) -> Result<NodeId, Refusal> {
        let mut pattern = String::new();
        while !self.reader.eat("/") {
            if self.reader.eat("\\") {
                pattern.push('\\');
            }
            pattern.push(self.reader.take_char().ok_or_else(|| self.reader.invalid("a closing `/` is missing"))?);
        }
        let flags = self.reader.take_while(|c| "imsux".contains(c));
        self.pattern(&if flags.is_empty() { pattern } else { format!("(?{flags}){pattern}") })
    }

    /// Takes both readings of `\w` and its kin, since engines differ.
    fn pattern(&mut self, pattern: &str) -> Result<NodeId, Refusal> {
        let read = |shorthand| {
            parse_pattern(pattern, shorthand)
                .map_err(|error| if error == PatternError::TooLarge { self.too_large() } else { self.unknown() })
        };
        let mut readings = vec![read(Shorthand::Ascii)?, read(Shorthand::Unicode)?];
        readings.dedup();
        let options = self.lower_all(&readings)?;
        Ok(self.reader.add(Node::Either(options)))
    }

    fn lower_all(&mut self, parts: &[Hir]) -> Result<Vec<NodeId>, Refusal> {
        parts.iter().map(|part| self.lower(part)).collect()
    }

    fn lower(&mut self, hir: &Hir) -> Result<NodeId, Refusal> {
        let node = match hir.kind() {
            HirKind::Empty => Node::Sequence(Vec::new()),
            HirKind::Literal(bytes) => return Ok(self.reader.literal(&String::from_utf8_lossy(&bytes.0))),
            HirKind::Class(Class::Unicode(class)) if self.ranges < MAX_RANGES => {
                self.ranges += class.ranges().len();
                Node::Class { ranges: class.iter().map(|range| (range.start(), range.end())).collect(), negated: false }
            }
            HirKind::Class(Class::Unicode(_)) => return Err(self.too_large()),
            HirKind::Class(_) | HirKind::Look(_) => return Err(self.unknown()),
            HirKind::Capture(group) => return self.lower(&group.sub),
            HirKind::Repetition(repeat) => {
                Node::Repeat { node: self.lower(&repeat.sub)?, min: repeat.min, max: repeat.max }
            }
            HirKind::Concat(parts) => Node::Sequence(self.lower_all(parts)?),
            HirKind::Alternation(options) => Node::Either(self.lower_all(options)?),
        };
        Ok(self.reader.add(node))
    }
}
