//! A grammar as a graph of nodes, and what its parsers share.

use std::collections::HashMap;
use std::fmt::Display;

use crate::conformance::{MAX_NESTING, Refusal};

pub(super) type NodeId = usize;

pub(super) enum Node {
    /// One character inside the ranges or, if negated, outside them.
    Class {
        ranges: Box<[(char, char)]>,
        negated: bool,
    },
    Sequence(Vec<NodeId>),
    Either(Vec<NodeId>),
    Repeat {
        node: NodeId,
        min: u32,
        max: Option<u32>,
    },
}

pub(super) struct Grammar {
    pub(super) nodes: Vec<Node>,
    /// For each node, whether it matches the empty text.
    pub(super) nullable: Vec<bool>,
    pub(super) root: NodeId,
}

impl Grammar {
    /// About the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let inner = |node: &Node| match node {
            Node::Class { ranges, .. } => size_of_val(&**ranges),
            Node::Sequence(parts) | Node::Either(parts) => size_of_val(&**parts),
            Node::Repeat { .. } => 0,
        };
        size_of_val(&*self.nodes) + self.nodes.iter().map(inner).sum::<usize>()
    }
}

/// A place in a grammar's text, and the nodes made so far.
pub(super) struct Reader<'a> {
    text: &'a str,
    pub rest: &'a str,
    nodes: Vec<Node>,
    letters: HashMap<char, NodeId>,
    rules: HashMap<&'a str, NodeId>,
    /// Rules that are used but not yet defined, with the text after their first use.
    undefined: HashMap<&'a str, &'a str>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        let (letters, rules, undefined) = Default::default();
        Self { text, rest: text, nodes: Vec::new(), letters, rules, undefined }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Refusal> {
        if self.eat(token) { Ok(()) } else { Err(self.invalid(format!("expected `{token}`"))) }
    }

    pub fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    pub fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next();
        self.rest = chars.as_str();
        c
    }

    /// The counts of a `*`, `+` or `?`, if one comes next.
    pub fn quantifier(&mut self) -> Option<(u32, Option<u32>)> {
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        signs.into_iter().find(|(sign, _)| self.eat(sign)).map(|(_, counts)| counts)
    }

    pub fn count(&mut self) -> Result<Option<u32>, Refusal> {
        match self.take_while(|c| c.is_ascii_digit()) {
            "" => Ok(None),
            digits => digits.parse().map(Some).map_err(|_| self.invalid("the count is too large")),
        }
    }

    /// One character of a literal or class, which may be an escape.
    pub fn character(&mut self, closer: char) -> Result<char, Refusal> {
        let escaped = self.eat("\\");
        let c = self.take_char().ok_or_else(|| self.invalid(format!("a closing `{closer}` is missing")))?;
        let digits = match c {
            _ if !escaped => return Ok(c),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return unescape(c).ok_or_else(|| self.invalid(format!("`\\{c}` is not a known escape"))),
        };
        let hex = self.rest.split_at_checked(digits).filter(|(hex, _)| hex.bytes().all(|b| b.is_ascii_hexdigit()));
        let (hex, rest) = hex.ok_or_else(|| self.invalid(format!("`\\{c}` needs {digits} hexadecimal digits")))?;
        self.rest = rest;
        let code = u32::from_str_radix(hex, 16).ok().and_then(char::from_u32);
        code.ok_or_else(|| self.uncheckable("an escape that is no Unicode character"))
    }

    /// The text up to the closing quote.
    pub fn quoted(&mut self) -> Result<String, Refusal> {
        let mut text = String::new();
        while !self.eat("\"") {
            text.push(self.character('"')?);
        }
        Ok(text)
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        if let Node::Sequence(parts) | Node::Either(parts) = &node
            && let [only] = parts[..]
        {
            return only;
        }
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn literal(&mut self, text: &str) -> NodeId {
        let letters = text.chars().map(|c| self.letter(c)).collect();
        self.add(Node::Sequence(letters))
    }

    fn letter(&mut self, c: char) -> NodeId {
        *self.letters.entry(c).or_insert_with(|| {
            self.nodes.push(Node::Class { ranges: Box::new([(c, c)]), negated: false });
            self.nodes.len() - 1
        })
    }

    pub fn repeat(&mut self, node: NodeId, min: u32, max: Option<u32>) -> Result<NodeId, Refusal> {
        if max.is_some_and(|max| max < min) {
            return Err(self.invalid("the repetition's maximum is below its minimum"));
        }
        Ok(self.add(Node::Repeat { node, min, max }))
    }

    pub fn rule(&mut self, name: &'a str) -> NodeId {
        *self.rules.entry(name).or_insert_with(|| {
            self.undefined.insert(name, self.rest);
            self.nodes.push(Node::Either(Vec::new()));
            self.nodes.len() - 1
        })
    }

    /// A later definition replaces an earlier one, as in llama.cpp.
    pub fn define(&mut self, name: &'a str, body: NodeId) {
        let id = self.rule(name);
        self.nodes[id] = Node::Either(vec![body]);
        self.undefined.remove(name);
    }

    pub fn deeper(&self, depth: usize) -> Result<usize, Refusal> {
        if depth >= MAX_NESTING {
            return Err(self.invalid(format!("groups are nested over {MAX_NESTING} deep; move some into rules")));
        }
        Ok(depth + 1)
    }

    pub fn finish(mut self, start: &str) -> Result<Grammar, Refusal> {
        let Some(&root) = self.rules.get(start) else {
            return Err(Refusal::Invalid(format!("the grammar has no rule `{start}`; name its first rule so")));
        };
        if let Some((name, rest)) = self.undefined.iter().max_by_key(|(_, rest)| rest.len()) {
            self.rest = rest;
            return Err(self.invalid(format!("the rule `{name}` is used but never defined")));
        }
        if !derives(&self.nodes, true)[root] {
            return Err(Refusal::Invalid(format!("the grammar's rule `{start}` can never end; add a base case")));
        }
        Ok(Grammar { nullable: derives(&self.nodes, false), nodes: self.nodes, root })
    }

    pub fn invalid(&self, cause: impl Display) -> Refusal {
        Refusal::Invalid(format!("the grammar is not valid at {}: {cause}", self.place()))
    }

    pub fn uncheckable(&self, what: impl Display) -> Refusal {
        Refusal::Uncheckable(format!("the grammar cannot be checked: at {} it has {what}", self.place()))
    }

    fn place(&self) -> String {
        let read = self.text.strip_suffix(self.rest).unwrap_or_default();
        let column = read.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("line {}, column {column}", read.matches('\n').count() + 1)
    }
}

fn unescape(c: char) -> Option<char> {
    Some(match c {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'f' => '\x0c',
        'v' => '\x0b',
        'a' => '\x07',
        'b' => '\x08',
        'e' => '\x1b',
        '0' => '\0',
        _ if c.is_alphanumeric() => return None,
        _ => c,
    })
}

/// For each node, whether it matches some text or, without `characters`, the empty text. Linear in the grammar.
fn derives(nodes: &[Node], characters: bool) -> Vec<bool> {
    let mut parents = vec![Vec::new(); nodes.len()];
    let mut missing = Vec::with_capacity(nodes.len());
    for (id, node) in nodes.iter().enumerate() {
        let (children, needed) = match node {
            Node::Class { .. } => (&[][..], usize::from(!characters)),
            Node::Sequence(parts) => (&parts[..], parts.len()),
            Node::Either(parts) => (&parts[..], 1),
            Node::Repeat { node, min, .. } => (std::slice::from_ref(node), usize::from(*min > 0)),
        };
        children.iter().for_each(|&child| parents[child].push(id));
        missing.push(needed);
    }
    let mut settled: Vec<NodeId> = (0..nodes.len()).filter(|&id| missing[id] == 0).collect();
    while let Some(id) = settled.pop() {
        for &parent in &parents[id] {
            if missing[parent] == 1 {
                settled.push(parent);
            }
            missing[parent] = missing[parent].saturating_sub(1);
        }
    }
    missing.into_iter().map(|count| count == 0).collect()
}
