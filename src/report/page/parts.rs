//! Small pieces of markup.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::view::{Note, ReplicaView, State, View};
use crate::model::{place, stable_hash};

pub fn badge(state: State) -> Markup {
    html! { span.badge.(state.tone().class()) { (state.label()) } }
}

pub fn badges(replica: &ReplicaView<'_>) -> Markup {
    html! { (badge(replica.state)) @if let Some(also) = replica.also { " " (badge(also)) } }
}

/// A query for the status page. Empty values are left out.
pub fn link(pairs: &[(&str, &str)]) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let pairs = pairs.iter().filter(|(_, value)| !value.is_empty());
    format!(
        "?{}",
        Vec::from_iter(pairs.map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, KEPT)))).join("&")
    )
}

/// The script knows an element by its `id` from one refresh to the next.
pub fn id_of(parts: &[&str]) -> String {
    format!("i{:x}", stable_hash(parts))
}

/// A link to the replica's own page, except in a report.
pub fn name(target: &str, replica: &str, view: &View<'_>) -> Markup {
    html! {
        @if view.now.is_some() {
            a href=(link(&[("target", target), ("replica", replica)])) { (place(target, replica)) }
        } @else {
            (place(target, replica))
        }
    }
}

/// Backquotes set a key or command apart.
pub fn prose(text: &str) -> Markup {
    html! {
        @if text.matches('`').count().is_multiple_of(2) {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

pub fn notes(notes: &[Note]) -> Markup {
    html! { @for note in notes { p.note.(note.tone.class()) { (prose(&note.text)) } } }
}

pub fn facts(facts: &[String]) -> Markup {
    html! { span.facts.muted { @for fact in facts { span { (fact) } } } }
}

/// Shows the first items and folds the rest away. The `id` keeps the fold open when the page refreshes.
pub fn folded<T>(id: &str, items: &[T], shown: usize, render: impl Fn(&[T]) -> Markup) -> Markup {
    let (first, more) = items.split_at(items.len().min(shown));
    html! {
        (render(first))
        @if !more.is_empty() { details id=(id) { summary { (more.len()) " more" } (render(more)) } }
    }
}
