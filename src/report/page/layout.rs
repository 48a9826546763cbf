//! Lays a view out: the verdict, the findings, then the targets.

use maud::{Markup, html};

use super::parts::{badge, badges, facts, folded, id_of, link, name, notes, prose};
use super::view::{Note, ReplicaView, SeriesView, Tone, View};
use super::{Narrowing, cards, charts, recent, words};
use crate::model::{Evidence, Repeat, Series};
use crate::report::{Digest, percent};

/// Any more notes or rows than these are folded away.
const MOST_NOTES: usize = 4;
const MOST_ROWS: usize = 10;

/// How much is drawn in full. The rest has a row in the table of targets.
struct Room {
    replicas: usize,
    /// Charted on each replica.
    series: usize,
}

impl Room {
    fn of(view: &View<'_>) -> Self {
        let (replicas, series) = match view.now {
            Some(_) if !view.is_of_one_target() => (4, 12),
            _ => (20, 60),
        };
        let replicas = view.replicas.len().clamp(1, replicas);
        Self { replicas, series: series / replicas }
    }
}

pub fn charted<'a>(view: &View<'a>) -> Vec<&'a Series> {
    let room = Room::of(view);
    let shown = view.replicas.iter().take(room.replicas).flat_map(|replica| replica.series.iter().take(room.series));
    shown.map(|shown| shown.series).collect()
}

pub fn body(view: &View<'_>, digest: &Digest) -> Markup {
    let room = Room::of(view);
    html! {
        section.verdict.(view.tone.class()) {
            h1 { (view.headline) }
            @if view.replicas.len() > 1 || view.narrowing.state.is_some() { (tally(view)) }
            @if let Some(remark) = view.remark { p.remark { (remark) } }
        }
        (cards::findings(view))
        (cards::outages(view))
        @if !view.notes.is_empty() { (own_trouble(&view.notes)) }
        @if view.replicas.len() > 3 { (fleet(view)) }
        @for shown in view.replicas.iter().take(room.replicas) { (replica(shown, view, digest, room.series)) }
        @if view.replicas.len() > room.replicas {
            p.muted {
                "Charts are drawn for the first " (room.replicas) " of " (view.replicas.len()) ". "
                @if view.now.is_some() { "Follow a name in the table for its charts." } @else { "Choose another with --target." }
            }
        }
        (recent::events(digest, view.now))
        (recent::rounds(digest, view.now))
    }
}

/// On the status page each count is a filter, and a second click clears it.
fn tally(view: &View<'_>) -> Markup {
    let Narrowing { target, state: chosen, .. } = &view.narrowing;
    html! {
        p.facts {
            @for (state, count) in &view.tally {
                @let (is_chosen, class) = (chosen.as_deref() == Some(state.label()), state.tone().class());
                @if view.now.is_some() {
                    @let pairs = [("target", target.as_deref().unwrap_or_default()), ("state", if is_chosen { "" } else { state.label() })];
                    a.badge.(class) id=(id_of(&[state.label()])) href=(link(&pairs)) aria-current=[is_chosen.then_some("true")] {
                        (count) " " (state.label())
                    }
                } @else {
                    span.badge.(class) { (count) " " (state.label()) }
                }
            }
        }
    }
}

fn own_trouble(all: &[Note]) -> Markup {
    html! { section #own-trouble .card.warn { h3 { "decodewatch itself needs attention" } (folded("more-notes", all, MOST_NOTES, notes)) } }
}

fn fleet(view: &View<'_>) -> Markup {
    let table = |replicas: &[ReplicaView<'_>]| {
        html! {
            table.stack.fleet {
                thead { tr { th { "Target" } th { "State" } th.num { "Highest overhead" } th { "Detail" } } }
                tbody { @for replica in replicas { (fleet_row(replica, view)) } }
            }
        }
    };
    html! {
        h2 #targets-title { "Targets" }
        section #targets .card.list { (folded("more-targets", &view.replicas, MOST_ROWS, table)) }
    }
}

fn fleet_row(replica: &ReplicaView<'_>, view: &View<'_>) -> Markup {
    let overhead = replica.series.iter().filter_map(|series| series.overhead).reduce(f64::max);
    let own = replica.notes.first().map(|note| note.text.clone());
    let troubled = replica.series.iter().filter(|series| series.state.tone() <= Tone::Warn);
    let of_series =
        || troubled.clone().find_map(|one| Some(format!("{}: {}", one.series.workload, one.notes.first()?.text)));
    let detail = replica.gist.clone().or(own).or_else(of_series).or_else(|| replica.facts.first().cloned());
    html! {
        tr id=(id_of(&["row", replica.target, replica.replica])) {
            td { b { (name(replica.target, replica.replica, view)) } }
            td { (badges(replica)) }
            td.num data-label="overhead" { @if let Some(overhead) = overhead { (percent(overhead)) } }
            td.wide.muted { (prose(&detail.unwrap_or_default())) }
        }
    }
}

fn replica(replica: &ReplicaView<'_>, view: &View<'_>, digest: &Digest, charted: usize) -> Markup {
    let baseline = if view.now.is_some() { "baseline" } else { "before onset" };
    let uncharted = replica.series.len() > charted;
    let mut probes = std::collections::HashMap::<_, usize>::new();
    replica.series.iter().for_each(|one| *probes.entry(&one.series.workload).or_default() += 1);
    html! {
        section.card.target id=(id_of(&["card", replica.target, replica.replica])) {
            div.heading {
                h2 { (name(replica.target, replica.replica, view)) } (badges(replica)) (facts(&replica.facts))
            }
            (notes(&replica.notes))
            @for (index, one) in replica.series.iter().enumerate() {
                @let twin = probes.get(&one.series.workload) > Some(&1);
                @let drawn = (index < charted).then(|| charts::charts(one, digest, baseline)).flatten();
                (series(one, twin, view.now.is_some(), drawn))
            }
            @if uncharted {
                p.muted {
                    @if view.now.is_some() && view.replicas.len() > 1 {
                        "The other charts are on the page of " (name(replica.target, replica.replica, view)) "."
                    } @else {
                        "Charts are drawn for the first " (charted) ". For another, run " code { "decodewatch report" }
                        " with --target and --workload."
                    }
                }
            }
        }
    }
}

/// A `twin` shares its workload with another probe.
fn series(view: &SeriesView<'_>, twin: bool, is_live: bool, charts: Option<Markup>) -> Markup {
    let Series { target, replica, probe, workload, .. } = view.series;
    let id = id_of(&[target, replica, probe, workload]);
    let href = link(&[("target", target), ("replica", replica), ("probe", probe), ("workload", workload)]);
    html! {
        div.series id=(id) {
            div.heading {
                h3 {
                    @if is_live { a href=(href) { (workload) } } @else { (workload) }
                    @if twin { " " small { (probe) } }
                }
                (badge(view.state))
                (facts(&view.facts))
            }
            (notes(&view.notes))
            @if let Some(charts) = charts { (charts) }
            @if let Some(found) = view.repeat { (repeat(found, &id)) }
            @if let Some(found) = view.evidence { (evidence(found, &id)) }
        }
    }
}

fn repeat(repeat: &Repeat, id: &str) -> Markup {
    html! {
        details.repeat id={ "repeat-" (id) } {
            summary { "Repeat this measurement" }
            @if let Some(needs) = repeat.needs() { p { (prose(&needs)) } }
            @for (title, command) in repeat.commands() { p.muted { (title) ":" } pre { (command) } }
        }
    }
}

fn evidence(Evidence { time, failure, answer, curl, server_message, .. }: &Evidence, id: &str) -> Markup {
    html! {
        details.evidence id={ "failure-" (id) } {
            summary { "Last failure, " (words::clock(*time, None)) " UTC" }
            p { (words::failure(failure)) }
            @if let Some(words) = server_message { p.muted { "The server said:" } pre { (words) } }
            @if let Some(answer) = answer { p.muted { "The answer began:" } pre { (answer) } }
            p.muted { "To repeat the request:" }
            pre { (curl) }
        }
    }
}
