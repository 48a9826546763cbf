//! An Earley recogniser. It takes any grammar, ambiguous or left-recursive, and knows the first character that no
//! sentence can have. It never recurses, and gives up after a fixed amount of work.

use std::collections::HashSet;

use super::rules::{Grammar, Node, NodeId};
use crate::conformance::Fit;

const MAX_STEPS: usize = 4_000_000;
/// Bounds the memory of a check, at 24 MB.
const MAX_WAITING: usize = 1_000_000;

/// A node that is partly matched.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Item {
    node: NodeId,
    /// The parts or repetitions matched so far.
    done: u32,
    /// The position at which it began.
    origin: u32,
}

struct Chart<'a> {
    grammar: &'a Grammar,
    position: u32,
    /// Items of this position that are still to be looked at.
    agenda: Vec<Item>,
    /// Items of this position that a finished child has moved on.
    resumed: HashSet<Item>,
    /// Items that took this position's character.
    scanned: Vec<Item>,
    /// For each node, the last position at which it was begun.
    begun: Vec<Option<u32>>,
    /// A child, and its parent as it will be once the child is finished. Sorted by position, then child.
    waiting: Vec<(NodeId, Item)>,
    /// Where each position's part of `waiting` starts.
    starts: Vec<usize>,
    steps: usize,
}

pub(super) fn recognise(grammar: &Grammar, text: &str) -> Fit {
    let mut chart = Chart {
        grammar,
        position: 0,
        agenda: vec![Item { node: grammar.root, done: 0, origin: 0 }],
        resumed: HashSet::new(),
        scanned: Vec::new(),
        begun: vec![None; grammar.nodes.len()],
        waiting: Vec::new(),
        starts: vec![0],
        steps: 0,
    };
    let mut chars = text.chars();
    loop {
        let next = chars.next();
        match (chart.work_through(next), next) {
            (None, _) => return Fit::TooCostly("grammar"),
            (Some(true), None) => return Fit::Whole,
            (Some(false), None) => return Fit::Beginning,
            _ if chart.scanned.is_empty() => {
                return Fit::Broken(format!("character {} does not fit the grammar", chart.position + 1));
            }
            _ => chart.advance(),
        }
    }
}

impl Chart<'_> {
    /// Whether the text up to this position is a sentence; `None` past the limits.
    fn work_through(&mut self, next: Option<char>) -> Option<bool> {
        let mut whole = false;
        while let Some(item) = self.agenda.pop() {
            self.steps += 1;
            if self.steps > MAX_STEPS || self.waiting.len() > MAX_WAITING {
                return None;
            }
            if self.expand(item, next) {
                whole |= item.node == self.grammar.root && item.origin == 0;
                self.resume_parents(item);
            }
        }
        Some(whole)
    }

    /// Looks for whatever may come next in the item, and says whether it may also end here.
    fn expand(&mut self, item: Item, next: Option<char>) -> bool {
        let grammar = self.grammar;
        let moved = Item { done: item.done + 1, ..item };
        match &grammar.nodes[item.node] {
            Node::Class { .. } => false, // Its parent matches it; the root is never a class.
            Node::Sequence(parts) => {
                let Some(&part) = parts.get(item.done as usize) else { return true };
                self.seek(part, moved, next);
                if grammar.nullable[part] {
                    self.resume(moved);
                }
                false
            }
            Node::Either(options) if item.done == 0 => {
                options.iter().for_each(|&option| self.seek(option, moved, next));
                grammar.nullable[item.node]
            }
            Node::Either(_) => true,
            &Node::Repeat { node, min, max } => {
                let min = if grammar.nullable[node] { 0 } else { min };
                match max {
                    // Past the minimum all counts are alike, which keeps the items few.
                    None => self.seek(node, Item { done: moved.done.min(min), ..item }, next),
                    Some(max) if item.done < max => self.seek(node, moved, next),
                    Some(_) => {}
                }
                item.done >= min
            }
        }
    }

    fn seek(&mut self, child: NodeId, parent: Item, next: Option<char>) {
        let Some(next) = next else { return };
        self.steps += 1;
        if let Node::Class { ranges, negated } = &self.grammar.nodes[child] {
            self.steps += ranges.len() / 32;
            if ranges.iter().any(|&(low, high)| (low..=high).contains(&next)) != *negated {
                self.scanned.push(parent);
            }
            return;
        }
        self.waiting.push((child, parent));
        if self.begun[child].replace(self.position) != Some(self.position) {
            self.agenda.push(Item { node: child, done: 0, origin: self.position });
        }
    }

    fn resume_parents(&mut self, child: Item) {
        // An empty match has no finished position yet; `expand` has stepped over it already.
        let Some(&[start, end, ..]) = self.starts.get(child.origin as usize..) else { return };
        let first = start + self.waiting[start..end].partition_point(|&(node, _)| node < child.node);
        for index in first..end {
            let (node, parent) = self.waiting[index];
            if node != child.node {
                break;
            }
            self.resume(parent);
        }
    }

    fn resume(&mut self, item: Item) {
        self.steps += 1;
        if self.resumed.insert(item) {
            self.agenda.push(item);
        }
    }

    fn advance(&mut self) {
        self.waiting[self.starts[self.position as usize]..].sort_unstable_by_key(|&(node, _)| node);
        self.starts.push(self.waiting.len());
        self.position += 1;
        // Clearing takes time in proportion to capacity, so one crowded position must not slow the rest.
        self.resumed.shrink_to(64.max(2 * self.resumed.len()));
        self.resumed.clear();
        while let Some(item) = self.scanned.pop() {
            self.resume(item);
        }
    }
}
