//! An audit for a terminal, and for a pull request.

use super::words::Line;
use super::{Audit, AuditedSchema};
use crate::report::{code, table};

pub(super) const COST_HEADER: [&str; 3] = ["compile", "mask", "headroom"];

impl Audit {
    /// A server's URL without its scheme.
    pub(super) fn short_name(url: &str) -> &str {
        url.split_once("://").map_or(url, |(_, rest)| rest)
    }

    pub(super) fn has_costs(&self) -> bool {
        self.outcomes().any(|outcome| outcome.cost.is_some())
    }

    fn header(&self) -> Vec<&str> {
        let of_server =
            |url| [Self::short_name(url)].into_iter().chain(COST_HEADER.into_iter().filter(|_| self.has_costs()));
        ["schema"].into_iter().chain(self.servers.iter().flat_map(|server| of_server(&server.url))).collect()
    }

    /// After the schema's name.
    fn cells(schema: &AuditedSchema, has_costs: bool) -> impl Iterator<Item = String> {
        let figures = move |outcome: &super::Outcome| outcome.figures().into_iter().filter(move |_| has_costs);
        schema
            .servers
            .iter()
            .flat_map(move |outcome| [outcome.enforcement.summary()].into_iter().chain(figures(outcome)))
    }

    /// Each schema and server of which there is more to say, under its heading.
    fn details(&self) -> impl Iterator<Item = (String, Vec<Line>)> {
        let all = self.schemas.iter().flat_map(|schema| schema.servers.iter().map(move |outcome| (schema, outcome)));
        let heading = |schema: &AuditedSchema, url| match self.servers.len() {
            1 => schema.name.clone(),
            _ => format!("{} on {}", schema.name, Self::short_name(url)),
        };
        all.map(move |(schema, outcome)| (heading(schema, &outcome.url), outcome.lines()))
            .filter(|(_, lines)| !lines.is_empty())
    }

    pub fn text(&self) -> String {
        let servers = self.servers.iter().map(|server| format!("{}: {}", server.url, server.in_words()));
        let (header, has_costs) = (self.header(), self.has_costs());
        let rows = self
            .schemas
            .iter()
            .map(|schema| [schema.name.clone()].into_iter().chain(Self::cells(schema, has_costs)).collect());
        let details = self.details().map(|(heading, lines)| {
            lines.iter().fold(heading, |all, Line { label, words }| format!("{all}\n  {label:9} {words}"))
        });
        let notes = self.notes.iter().map(|note| format!("Note: {note}.\n"));
        let end = notes
            .chain([format!("Result: {}", self.result())])
            .chain(self.next().map(|next| format!("\nNext: {next}")));
        let parts = [Vec::from_iter(servers).join("\n")].into_iter().chain(details);
        Vec::from_iter(parts.chain([table(&header, header.len(), rows), end.collect()])).join("\n\n")
    }

    pub fn markdown(&self) -> String {
        // A bar ends a table's cell even inside a code span.
        let name = |text: &str| code(text).replace('|', "\\|");
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let header = Vec::from_iter(self.header().into_iter().map(|title| {
            match title == "schema" || COST_HEADER.contains(&title) {
                true => title.into(),
                false => name(title),
            }
        }));
        let has_costs = self.has_costs();
        let rows = self
            .schemas
            .iter()
            .map(|schema| [name(&schema.name)].into_iter().chain(Self::cells(schema, has_costs)).collect());
        let table = [header.clone(), vec!["---".into(); header.len()]].into_iter().chain(rows).map(row);
        let servers =
            self.servers.iter().map(|server| format!("- {}: {}\n", code(&server.url), code(&server.in_words())));
        let details = self.details().map(|(heading, lines)| {
            let lines = lines.iter().map(|Line { label, words }| format!("- {label}: {}\n", code(words)));
            format!("\n**{}**\n{}", code(&heading), String::from_iter(lines))
        });
        let notes = self.notes.iter().map(|note| format!("\nNote: {}\n", code(note)));
        let head = format!("### Schema audit\n\n{} {}\n\n", self.result(), self.next().unwrap_or_default());
        let all = [head].into_iter().chain(servers).chain(["\n".into()]).chain(table).chain(details).chain(notes);
        String::from_iter(all).trim_end().into()
    }
}
