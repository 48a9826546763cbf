//! The cards at the top of a page: findings and outages.

use maud::{Markup, html};

use super::parts::{folded, id_of, name, prose};
use super::view::{FindingView, OutageView, Tone, View};
use super::words;

/// Any more findings of one cause, or outages, are folded away.
pub const MOST_FINDINGS: usize = 5;
/// A server that fails every other request has thousands.
const MOST_OUTAGES: usize = 200;

/// One card for each cause, so that a rollout to many replicas reads as one incident.
pub fn findings(view: &View<'_>) -> Markup {
    let mut groups: Vec<Vec<&FindingView<'_>>> = Vec::new();
    for found in &view.findings {
        match groups.iter_mut().find(|group| (group[0].cause, group[0].tone) == (found.cause, found.tone)) {
            Some(group) => group.push(found),
            None => groups.push(vec![found]),
        }
    }
    html! { @for (worst, others) in groups.iter().filter_map(|group| group.split_first()) { (finding(worst, others, view)) } }
}

fn finding(found: &FindingView<'_>, others: &[&FindingView<'_>], view: &View<'_>) -> Markup {
    let id = format!("{}-{}", found.cause, found.tone.class());
    let also = |others: &[&FindingView<'_>]| {
        html! {
            @for other in others {
                div.also id=[view.now.map(|_| id_of(&[&id, other.target, other.replica]))] {
                    "Also on " b { (name(other.target, other.replica, view)) }
                    @if let Some((share, word)) = words::size(other.cause, other.change) {
                        ", " (share) " " (word) @if let Some(note) = other.size_note { " " (note) }
                    }
                    ". " @if let Some(extent) = &other.extent { span.muted { (extent) } }
                    (steps(other))
                }
            }
        }
    };
    html! {
        article.card.finding.(found.tone.class()) id=(id) {
            @if let Some((share, word)) = words::size(found.cause, found.change) {
                div.size { b { (share) } " " (word) @if let Some(note) = found.size_note { br; small { (note) } } }
            }
            div {
                h3 { (words::title(found.cause, found.is_of_speech)) " on " (name(found.target, found.replica, view)) }
                @if let Some(extent) = &found.extent { p.extent { (extent) } }
                (steps(found))
                @if let Some(summary) = found.summary { p.muted { (words::clip(summary)) } }
                @if let Some(advice) = &found.advice { p { b { "What to try: " } (prose(&words::clip(advice))) } }
                (folded(&format!("more-{id}"), others, MOST_FINDINGS - 1, also))
            }
        }
    }
}

fn steps(found: &FindingView<'_>) -> Markup {
    html! { @if !found.steps.is_empty() { dl { @for (name, text) in &found.steps { dt { (name) } dd { (text) } } } } }
}

pub fn outages(view: &View<'_>) -> Markup {
    let table = |outages: &[OutageView<'_>]| {
        html! {
            table.stack.outages {
                thead { tr { th { "Target" } th { "Start" } th { "End" } th { "Cause" } } }
                tbody {
                    @for outage in outages {
                        tr {
                            td { b { (name(outage.target, outage.replica, view)) } }
                            td.time data-label="Start" { (words::clock(outage.since, None)) " UTC" }
                            td data-label="End" { (outage.end) }
                            td.wide.muted { (words::clip(outage.cause.unwrap_or_default())) }
                        }
                    }
                }
            }
        }
    };
    let tone = if view.outages.iter().any(|outage| outage.length.is_none()) { Tone::Bad } else { Tone::Warn };
    html! {
        @if !view.outages.is_empty() {
            article.card.(tone.class()) {
                h3 { (crate::report::counted(view.outages.len(), "outage")) }
                p.muted {
                    "An outage is counted until the next probe that was answered. "
                    "The server may have been back earlier, if probing was paused, stopped or backing off."
                }
                @if view.outages.len() > MOST_OUTAGES { p.muted { "The longest " (MOST_OUTAGES) " are listed." } }
                (folded("more-outages", &view.outages[..view.outages.len().min(MOST_OUTAGES)], MOST_FINDINGS, table))
            }
        }
    }
}
