//! An audit as one HTML page.

use maud::{Markup, html};

use super::text::COST_HEADER;
use super::{Audit, Outcome};
use crate::model::{KeywordVerdict, SchemaVerdict};
use crate::report::document;

fn tone(verdict: SchemaVerdict) -> &'static str {
    match verdict {
        SchemaVerdict::Enforced => "good",
        SchemaVerdict::Partial => "warn",
        SchemaVerdict::Ignored | SchemaVerdict::Refused => "bad",
        SchemaVerdict::Untested => "idle",
    }
}

impl Audit {
    pub fn page(&self) -> String {
        let has_costs = self.has_costs();
        let body = html! {
            header { h1 { "Schema audit" } span.muted { (self.result()) } }
            @if let Some(next) = self.next() { p { (next) } }
            @for server in &self.servers { p.muted { code { (server.url) } ": " (server.in_words()) } }
            @for note in &self.notes { p.muted { "Note: " (note) "." } }
            div.card.scroll {
                table {
                    tr {
                        th { "schema" }
                        @for server in &self.servers {
                            th { (Self::short_name(&server.url)) }
                            @if has_costs { @for title in COST_HEADER { th.num { (title) } } }
                        }
                    }
                    @for (number, schema) in self.schemas.iter().enumerate() {
                        tr {
                            td { a href={ "#schema-" (number) } { (schema.name) } }
                            @for outcome in &schema.servers {
                                td class=(tone(outcome.enforcement.verdict)) { (outcome.enforcement.summary()) }
                                @if has_costs { @for figure in outcome.figures() { td.num { (figure) } } }
                            }
                        }
                    }
                }
            }
            @for (number, schema) in self.schemas.iter().enumerate() {
                h2 id={ "schema-" (number) } { (schema.name) " " small { (schema.file) } }
                @for outcome in &schema.servers { (card(outcome)) }
            }
        };
        document("Schema audit", body)
    }
}

fn card(outcome: &Outcome) -> Markup {
    let (enforcement, tone) = (&outcome.enforcement, tone(outcome.enforcement.verdict));
    let held = enforcement.keywords.iter().filter(|one| one.verdict == KeywordVerdict::Held);
    let held = Vec::from_iter(held.map(|one| one.keyword.to_string()));
    html! {
        div class={ "card " (tone) } {
            h3 { (Audit::short_name(&outcome.url)) " " span class={ "badge " (tone) } { (enforcement.summary()) } }
            @for line in outcome.lines() { p { b { (line.label) ": " } (line.words) } }
            @if !held.is_empty() { p.muted { b { "held: " } (held.join(", ")) } }
        }
    }
}
