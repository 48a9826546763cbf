//! The newest events and rounds.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::parts::{folded, id_of};
use super::view::Tone;
use super::words;
use crate::model::{Arm, Event, EventState, Figure, NoOverhead, Round};
use crate::report::Digest;
use crate::report::trend::Plotted;

/// Any more are folded away.
const MOST_EVENTS: usize = 6;
const COLUMNS: [(&str, Plotted); 6] = [
    ("Control", Plotted(Figure::SPEED, Arm::Control)),
    ("Constrained", Plotted(Figure::SPEED, Arm::Constrained)),
    ("Overhead", Plotted::OVERHEAD),
    ("Stalls", Plotted(Figure::STALLS, Arm::Control)),
    ("First output", Plotted(Figure::TTFT, Arm::Control)),
    ("RTF", Plotted::RTF),
];

pub fn events(digest: &Digest, now: Option<DateTime<Utc>>) -> Markup {
    let newest: Vec<_> = digest.events.iter().rev().collect();
    let table = |events: &[&Event]| html! { table.stack.events { tbody { @for one in events { (event(one, now)) } } } };
    html! {
        @if !newest.is_empty() {
            h2 #events-title { "Latest events" }
            section #events .card.list { (folded("more-events", &newest, MOST_EVENTS, table)) }
        }
    }
}

fn event(event: &Event, now: Option<DateTime<Utc>>) -> Markup {
    let tone = match event.state {
        EventState::Regressed | EventState::Down => Tone::Bad,
        EventState::Finding => Tone::Warn,
        EventState::Recovered | EventState::Resolved | EventState::Improved | EventState::Up => Tone::Good,
        EventState::Accepted
        | EventState::Undone
        | EventState::Removed
        | EventState::NewBaseline
        | EventState::ModelChanged
        | EventState::ServerChanged
        | EventState::VersionChanged => Tone::Idle,
    };
    html! {
        tr id=(id_of(&[&event.time.to_string(), &event.message])) {
            td.time { (words::clock(event.time, now)) }
            td { span.badge.(tone.class()) { (event.state.as_str().replace('_', " ")) } }
            td.wide { (words::clip(&event.message)) }
        }
    }
}

pub fn rounds(digest: &Digest, now: Option<DateTime<Utc>>) -> Markup {
    let newest: Vec<_> = digest.rounds.iter().rev().collect();
    let failed: Vec<_> = digest.failures.iter().rev().filter(|round| !newest.contains(round)).collect();
    html! {
        @for (title, rounds) in [("Latest rounds", &newest), ("Earlier failures", &failed)] {
            @if !rounds.is_empty() { h2 id=(id_of(&["title", title])) { (title) } section.card.list id=(id_of(&[title])) { (round_table(rounds, now)) } }
        }
    }
}

/// A column that no round has a figure for is left out.
fn round_table(rounds: &[&Round], now: Option<DateTime<Utc>>) -> Markup {
    let measured = |(_, figure): &(&str, Plotted)| rounds.iter().any(|round| figure.of(round).is_some());
    let columns: Vec<_> = COLUMNS.into_iter().filter(measured).collect();
    html! {
        table.stack.rounds {
            thead { tr { th { "UTC" } th { "Workload" } @for (name, _) in &columns { th.num { (name) } } th { "Result" } } }
            tbody {
                @for round in rounds {
                    tr id=(id_of(&[&round.time.to_string(), &round.series.to_string()])) {
                        td.time { (words::clock(round.time, now)) }
                        td.what { (round.series) }
                        @for &(name, figure) in &columns {
                            td.num data-label=(name) { @if let Some(value) = figure.of(round) { (figure.show(value)) } }
                        }
                        (result(round))
                    }
                }
            }
        }
    }
}

fn result(round: &Round) -> Markup {
    let spoiled = round.no_overhead.or(round.discarded.then_some(NoOverhead::ProberStarved));
    html! {
        @match (&round.failure, spoiled) {
            (Some(failure), _) => td.wide.bad { (words::failure(failure)) },
            (None, Some(why)) => td.wide.warn { (why.advice().split(';').next().unwrap_or_default()) },
            (None, None) => td.muted { "ok" },
        }
    }
}
