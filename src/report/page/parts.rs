//! Small pieces of markup.

use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::view::{Note, State, View};
use crate::model::place;

pub fn badge(state: State) -> Markup {
    html! { span.badge.(state.tone().class()) { (state.label()) } }
}

/// A link to the replica's own page, where there is one to go to.
pub fn name(target: &str, replica: &str, view: &View<'_>) -> Markup {
    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    html! {
        @if view.now.is_some() && view.replicas.len() > 1 {
            a href={ "?target=" (encode(target)) @if !replica.is_empty() { "&replica=" (encode(replica)) } } {
                (place(target, replica))
            }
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
