//! Reads GBNF.

use std::collections::HashMap;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::example::grammar::{Expr, Grammar};

const NESTING_LIMIT: usize = 64;

pub fn parse(text: &str) -> Result<Grammar, String> {
    if !text.contains("::=") {
        return Err("the simulator reads only GBNF grammars, and this one has no ::=".into());
    }
    let mut parser = Parser { rest: text, names: HashMap::from([("root", 0)]), rules: vec![None] };
    parser.rules().map_err(|why| {
        let line = 1 + text[..text.len() - parser.rest.len()].matches('\n').count();
        format!("line {line} of the grammar: {why}")
    })?;
    if let Some(name) =
        parser.names.iter().filter(|(_, index)| parser.rules[**index].is_none()).map(|(name, _)| name).min()
    {
        return Err(format!("the grammar does not define {name}"));
    }
    Grammar::new(parser.rules.into_iter().flatten().collect())
}

struct Parser<'a> {
    rest: &'a str,
    names: HashMap<&'a str, usize>,
    rules: Vec<Option<Expr>>,
}

type Parsed<T> = Result<T, &'static str>;

impl<'a> Parser<'a> {
    fn rules(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while !self.rest.is_empty() {
            let name = self.name();
            if name.is_empty() || !self.symbol("::=") {
                return Err("expected a rule's name and ::=");
            }
            let index = self.index(name);
            self.rules[index] = Some(self.options(0)?);
        }
        Ok(())
    }

    fn options(&mut self, depth: usize) -> Parsed<Expr> {
        let mut options = Vec::new();
        loop {
            let mut parts = Vec::new();
            while let Some(part) = self.atom(depth)? {
                parts.push(self.repeated(part)?);
            }
            options.push(Expr::Sequence(parts));
            if !self.symbol("|") {
                return Ok(if options.len() == 1 { options.remove(0) } else { Expr::Either(options) });
            }
        }
    }

    fn atom(&mut self, depth: usize) -> Parsed<Option<Expr>> {
        Ok(Some(if depth > NESTING_LIMIT {
            return Err("brackets nest too deeply");
        } else if self.symbol("(") {
            let inner = self.options(depth + 1)?;
            self.symbol(")").then_some(inner).ok_or("expected )")?
        } else if self.eat("\"") {
            let mut text = String::new();
            while !self.eat("\"") {
                text.push(self.character()?);
            }
            Expr::Literal(text)
        } else if self.eat("[") {
            self.class()?
        } else if self.eat(".") {
            Expr::Class(('a'..='z').collect())
        } else {
            let (before, name) = (self.rest, self.name());
            if name.is_empty() || self.symbol("::=") {
                self.rest = before;
                return Ok(None);
            }
            Expr::Rule(self.index(name))
        }))
    }

    fn repeated(&mut self, part: Expr) -> Parsed<Expr> {
        let (least, most) = if self.symbol("*") {
            (0, None)
        } else if self.symbol("+") {
            (1, None)
        } else if self.symbol("?") {
            (0, Some(1))
        } else if self.symbol("{") {
            let least = self.name().parse().map_err(|_| "expected a count")?;
            let most = if self.symbol(",") { self.name().parse().ok() } else { Some(least) };
            self.symbol("}").then_some((least, most)).ok_or("expected }")?
        } else {
            return Ok(part);
        };
        Ok(Expr::Repeat(part.into(), least, most))
    }

    fn class(&mut self) -> Parsed<Expr> {
        let (negated, mut ranges) = (self.eat("^"), Vec::new());
        while !self.eat("]") {
            let first = self.character()?;
            let last = if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { first };
            ranges.push(ClassUnicodeRange::new(first, last));
        }
        let mut class = ClassUnicode::new(ranges);
        if negated {
            class.negate();
        }
        Ok(Expr::class(&class))
    }

    fn character(&mut self) -> Parsed<char> {
        let escaped = self.eat("\\");
        let mut characters = self.rest.chars();
        let character = characters.next().ok_or("a string or class is not closed")?;
        self.rest = characters.as_str();
        let digits = match character {
            _ if !escaped => return Ok(character),
            'n' => return Ok('\n'),
            'r' => return Ok('\r'),
            't' => return Ok('\t'),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return Ok(character),
        };
        let (hex, rest) = self.rest.split_at_checked(digits).ok_or("an escape is too short")?;
        self.rest = rest;
        u32::from_str_radix(hex, 16).ok().and_then(char::from_u32).ok_or("an escape names no character")
    }

    fn index(&mut self, name: &'a str) -> usize {
        *self.names.entry(name).or_insert_with(|| {
            self.rules.push(None);
            self.rules.len() - 1
        })
    }

    fn name(&mut self) -> &'a str {
        self.skip_blanks();
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
        let name;
        (name, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        name
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        self.skip_blanks();
        self.eat(symbol)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
    }
}
