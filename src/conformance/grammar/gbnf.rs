//! Reads GBNF as llama.cpp does, and also as XGrammar does: names may hold `_`, and a rule may run over lines.

use super::rules::{Grammar, Node, NodeId, Reader};
use crate::conformance::Refusal;
use crate::model::is_gbnf_name;

pub(super) fn parse(text: &str) -> Result<Grammar, Refusal> {
    let mut reader = Reader::new(text);
    skip_space(&mut reader);
    while !reader.rest.is_empty() {
        let name = reader.take_while(is_gbnf_name);
        if name.is_empty() {
            return Err(reader.invalid("expected a rule's name, a \"literal\", a [class] or a (group)"));
        }
        skip_space(&mut reader);
        reader.expect("::=")?;
        let body = alternatives(&mut reader, 0)?;
        reader.define(name, body);
    }
    reader.finish("root")
}

fn skip_space(reader: &mut Reader<'_>) {
    reader.take_while(char::is_whitespace);
    while reader.eat("#") {
        reader.take_while(|c| c != '\n' && c != '\r');
        reader.take_while(char::is_whitespace);
    }
}

fn alternatives(reader: &mut Reader<'_>, depth: usize) -> Result<NodeId, Refusal> {
    let mut options = Vec::new();
    loop {
        let mut parts = Vec::new();
        while let Some(node) = atom(reader, depth)? {
            parts.push(repetitions(reader, node)?);
        }
        options.push(reader.add(Node::Sequence(parts)));
        if !reader.eat("|") {
            return Ok(reader.add(Node::Either(options)));
        }
    }
}

fn atom(reader: &mut Reader<'_>, depth: usize) -> Result<Option<NodeId>, Refusal> {
    skip_space(reader);
    if reader.rest.starts_with(['<', '!']) {
        return Err(reader.uncheckable("a token, which only the model's vocabulary can match"));
    }
    if reader.rest.starts_with("(=") || reader.rest.starts_with("TagDispatch(") {
        return Err(reader.uncheckable("a look-ahead or a macro"));
    }
    Ok(Some(if reader.eat("\"") {
        let text = reader.quoted()?;
        reader.literal(&text)
    } else if reader.eat("[") {
        class(reader)?
    } else if reader.eat(".") {
        reader.add(Node::Class { ranges: Box::new([]), negated: true })
    } else if reader.eat("(") {
        let group = alternatives(reader, reader.deeper(depth)?)?;
        reader.expect(")")?;
        group
    } else {
        return Ok(reference(reader));
    }))
}

/// A rule's name, unless it begins the next rule.
fn reference(reader: &mut Reader<'_>) -> Option<NodeId> {
    let start = reader.rest;
    let name = reader.take_while(is_gbnf_name);
    if name.is_empty() || reader.rest.trim_start().starts_with("::=") {
        reader.rest = start;
        return None;
    }
    Some(reader.rule(name))
}

fn class(reader: &mut Reader<'_>) -> Result<NodeId, Refusal> {
    let negated = reader.eat("^");
    let mut ranges = Vec::new();
    while !reader.eat("]") {
        if ["\\d", "\\w", "\\s", "\\D", "\\W", "\\S"].iter().any(|shorthand| reader.rest.starts_with(shorthand)) {
            return Err(reader.uncheckable("a regex's shorthand in a class"));
        }
        let low = reader.character(']')?;
        let is_range = !reader.rest.starts_with("-]") && reader.eat("-");
        ranges.push((low, if is_range { reader.character(']')? } else { low }));
    }
    Ok(reader.add(Node::Class { ranges: ranges.into(), negated }))
}

fn repetitions(reader: &mut Reader<'_>, mut node: NodeId) -> Result<NodeId, Refusal> {
    loop {
        skip_space(reader);
        let (min, max) = match reader.quantifier() {
            Some(counts) => counts,
            None if reader.eat("{") => bounds(reader)?,
            None => return Ok(node),
        };
        node = reader.repeat(node, min, max)?;
    }
}

fn bounds(reader: &mut Reader<'_>) -> Result<(u32, Option<u32>), Refusal> {
    let count = |reader: &mut Reader<'_>| {
        skip_space(reader);
        let count = reader.count();
        skip_space(reader);
        count
    };
    let min = count(reader)?;
    let max = if reader.eat(",") { count(reader)? } else { min };
    if min.or(max).is_none() {
        return Err(reader.invalid("expected a count, as in {2} or {2,5}"));
    }
    reader.expect("}")?;
    Ok((min.unwrap_or(0), max))
}
