//! Lays a view out: the verdict, the findings, then the targets.

use maud::{Markup, html};

use super::parts::{badge, facts, folded, name, notes, prose};
use super::view::{FindingView, Note, ReplicaView, SeriesView, Tone, View};
use super::{charts, recent, words};
use crate::model::{Evidence, Series, stable_hash};
use crate::report::{Digest, percent};

/// Any more findings of one cause, notes or rows than these are folded away.
pub const MOST_FINDINGS: usize = 5;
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
            @if view.replicas.len() > 1 { (tally(&view.replicas)) }
        }
        (findings(view))
        @if !view.notes.is_empty() { (own_trouble(&view.notes)) }
        @if view.replicas.len() > 3 { (fleet(view)) }
        @for shown in view.replicas.iter().take(room.replicas) { (replica(shown, view, digest, room.series)) }
        @if view.replicas.len() > room.replicas {
            p.muted {
                "Charts are drawn for the first " (room.replicas) " of " (view.replicas.len()) ". "
                @if view.now.is_some() { "A name in the table leads to its own." } @else { "Choose another with --target." }
            }
        }
        (recent::events(digest, view.now))
        (recent::rounds(digest, view.now))
    }
}

fn tally(replicas: &[ReplicaView<'_>]) -> Markup {
    html! {
        p.facts {
            @for alike in replicas.chunk_by(|a, b| a.state == b.state) {
                span.badge.(alike[0].state.tone().class()) { (alike.len()) " " (alike[0].state.label()) }
            }
        }
    }
}

/// One card for each cause, so that a roll-out to many replicas reads as the one thing that it is.
fn findings(view: &View<'_>) -> Markup {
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
    let also = |others: &[&FindingView<'_>]| {
        html! {
            @for other in others {
                p.also {
                    "Also on " b { (name(other.target, other.replica, view)) }
                    @if let Some((share, word)) = words::size(other.cause, other.change) { ", " (share) " " (word) }
                    ". " span.muted { (other.extent) }
                }
            }
        }
    };
    let id = format!("more-{}-{}", found.cause, found.tone.class());
    html! {
        article.card.finding.(found.tone.class()) {
            @if let Some((share, word)) = words::size(found.cause, found.change) { div.size { b { (share) } " " (word) } }
            div {
                h3 { (words::title(found.cause)) " on " (name(found.target, found.replica, view)) }
                p.extent { (found.extent) }
                @if let Some(summary) = found.summary { p.muted { (words::clip(summary)) } }
                p { b { "What to try: " } (prose(&words::clip(found.advice))) }
                (folded(&id, others, MOST_FINDINGS - 1, also))
            }
        }
    }
}

fn own_trouble(all: &[Note]) -> Markup {
    html! { section.card.warn { h3 { "decodewatch itself needs attention" } (folded("more-notes", all, MOST_NOTES, notes)) } }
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
        h2 { "Targets" }
        section.card { (folded("more-targets", &view.replicas, MOST_ROWS, table)) }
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
        tr {
            td { b { (name(replica.target, replica.replica, view)) } }
            td { (badge(replica.state)) }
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
        section.card.target {
            div.heading {
                h2 { (name(replica.target, replica.replica, view)) } (badge(replica.state)) (facts(&replica.facts))
            }
            (notes(&replica.notes))
            @for (index, one) in replica.series.iter().enumerate() {
                @let twin = probes.get(&one.series.workload) > Some(&1);
                @let drawn = (index < charted).then(|| charts::charts(one, digest, baseline)).flatten();
                (series(one, twin, drawn))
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
fn series(view: &SeriesView<'_>, twin: bool, charts: Option<Markup>) -> Markup {
    html! {
        div.series {
            div.heading {
                h3 { (view.series.workload) @if twin { " " small { (view.series.probe) } } }
                (badge(view.state))
                (facts(&view.facts))
            }
            (notes(&view.notes))
            @if let Some(charts) = charts { (charts) }
            @if let Some(found) = view.evidence { (evidence(found)) }
        }
    }
}

fn evidence(Evidence { time, series, failure, answer, curl }: &Evidence) -> Markup {
    let id = stable_hash(&[&series.target, &series.replica, &series.probe, &series.workload]);
    html! {
        details.evidence id={ "failure-" (id) } {
            summary { "Last failure, " (words::clock(*time, None)) " UTC" }
            p { (words::failure(failure)) }
            @if let Some(answer) = answer { p.muted { "The answer began:" } pre { (answer) } }
            p.muted { "To repeat the request:" }
            pre { (curl) }
        }
    }
}
