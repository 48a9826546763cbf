//! An audit in words, which the terminal, Markdown and the page share.

use std::collections::BTreeMap;

use super::cost::{Priced, Remedy};
use super::{Audit, AuditedServer, Enforcement, Outcome};
use crate::model::{Batch, FieldCosts, Keyword, KeywordVerdict, NoOverhead, SchemaVerdict, Seconds, one_line};
use crate::report::{Cost, counted, percent};

/// Of the keywords in one line.
const MAX_NAMED: usize = 6;

/// One thing to say of a schema on a server.
pub(super) struct Line {
    pub label: &'static str,
    pub words: String,
}

fn listed(all: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = all.len().saturating_sub(MAX_NAMED);
    let named = all.take(MAX_NAMED).map(|one| one_line(&one.to_string()));
    Vec::from_iter(named.chain((more > 0).then(|| format!("and {more} more")))).join(", ")
}

impl Audit {
    pub(super) fn result(&self) -> String {
        let count = |verdict| self.outcomes().filter(|of| of.enforcement.verdict == verdict).count();
        let counts = SchemaVerdict::ALL
            .iter()
            .filter(|&&verdict| count(verdict) > 0)
            .map(|&verdict| format!("{} {verdict}", count(verdict)));
        let (schemas, servers) = (counted(self.schemas.len(), "schema"), counted(self.servers.len(), "server"));
        let end = if self.interrupted { " It was stopped before its end." } else { "" };
        format!("{schemas} on {servers}: {}.{end}", Vec::from_iter(counts).join(", "))
    }

    pub(super) fn next(&self) -> Option<&'static str> {
        let any = |verdict| self.outcomes().any(|of| of.enforcement.verdict == verdict);
        [
            (SchemaVerdict::Ignored, "Check the server's structured-output options, a tool's `strict`, and whether a gateway drops the constraint."),
            (SchemaVerdict::Refused, "Leave the refused keywords out and validate them in your client, or try another grammar engine."),
            (SchemaVerdict::Partial, "Validate the broken keywords in your client, or try another grammar engine."),
        ]
        .into_iter()
        .find_map(|(verdict, advice)| any(verdict).then_some(advice))
    }
}

impl AuditedServer {
    pub(super) fn in_words(&self) -> String {
        let model = self.model.as_ref().map(|model| format!("model {model}"));
        one_line(&Vec::from_iter([self.server.clone(), model, self.error.clone()].into_iter().flatten()).join(", "))
    }
}

impl Enforcement {
    /// Such as `partial: 11 held, 2 broken`.
    pub fn summary(&self) -> String {
        let count = |test: fn(&KeywordVerdict) -> bool| self.keywords.iter().filter(|one| test(&one.verdict)).count();
        let counts = [
            (count(|verdict| *verdict == KeywordVerdict::Held), "held"),
            (count(KeywordVerdict::is_broken), "broken"),
            (count(KeywordVerdict::is_untested), "untested"),
        ];
        let counts = Vec::from_iter(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")),
        );
        if counts.is_empty() || self.is_settled_as_whole() {
            self.verdict.to_string()
        } else {
            format!("{}: {}", self.verdict, counts.join(", "))
        }
    }

    fn is_settled_as_whole(&self) -> bool {
        self.reason.is_some() && self.keywords.iter().all(|one| one.verdict.is_untested())
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::from_iter(
            self.reason.iter().map(|reason| Line { label: self.verdict.as_str(), words: one_line(reason) }),
        );
        if !self.refused_keywords.is_empty() {
            lines.push(Line {
                label: "cause",
                words: format!("the server takes it without {}", listed(self.refused_keywords.iter())),
            });
        }
        let place = |keyword: &Keyword| {
            let alike = self
                .keywords
                .iter()
                .filter(|of| (&of.keyword.path, &of.keyword.name) == (&keyword.path, &keyword.name));
            if alike.count() > 1 { format!(" ({})", one_line(&keyword.pointer)) } else { String::new() }
        };
        let mut untested = BTreeMap::<_, Vec<_>>::new();
        for one in self.keywords.iter().filter(|_| !self.is_settled_as_whole()) {
            match &one.verdict {
                KeywordVerdict::Held => {}
                KeywordVerdict::Broken { answer, .. } => {
                    let words = format!(
                        "{}{}, in the answer {}",
                        one_line(&one.keyword.to_string()),
                        place(&one.keyword),
                        one_line(answer)
                    );
                    lines.push(Line { label: "broken", words });
                }
                KeywordVerdict::Untested { reason } => untested.entry(reason).or_default().push(&one.keyword),
            }
        }
        let line = |(reason, all): (&String, Vec<_>)| Line {
            label: "untested",
            words: format!("{}: {}", listed(all.into_iter()), one_line(reason)),
        };
        lines.into_iter().chain(untested.into_iter().map(line)).collect()
    }

    /// Each with its label.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.lines().into_iter().map(|line| format!("{}: {}", line.label, line.words))
    }
}

impl Outcome {
    pub(super) fn lines(&self) -> Vec<Line> {
        self.enforcement.lines().into_iter().chain(self.cost.iter().flat_map(Priced::lines)).collect()
    }

    /// The compile time, the time of a mask, and the headroom. A dash stands for what was not measured.
    pub(super) fn figures(&self) -> [String; 3] {
        let cost = self.cost.as_ref().map(|priced| &priced.cost);
        let batch = cost.and_then(|cost| cost.batch);
        let mask = batch.and_then(|batch| {
            Some(batch.mask.map_or(format!("under {}", batch.mask_at_most?), |mask| mask.to_string()))
        });
        // The difference of two first tokens' times is below zero only by noise.
        let compile = cost.and_then(|cost| cost.compile_seconds).map(|time| Seconds(time.max(0.0)).to_string());
        [compile, mask, batch.and_then(headroom)].map(crate::report::figure)
    }
}

fn headroom(batch: Batch) -> Option<String> {
    let hidden = batch.hides_masks().then(|| format!("over {}", batch.constrained_requests()));
    batch.headroom.map(|requests| requests.to_string()).or(hidden)
}

impl Priced {
    /// What the table's figures do not say.
    fn lines(&self) -> Vec<Line> {
        let Cost { batch, no_batch, no_overhead, reach, fields, .. } = &self.cost;
        let words = match (batch, no_overhead, overhead(&self.cost)) {
            (Some(batch), ..) if batch.hides_masks() => None,
            (Some(batch), ..) => Some(batch.to_string()),
            (None, Some(NoOverhead::PartialAnswer), _) => reach.map(|reach| {
                format!("not measured, because the answers {reach}; give the schema `examples` that the model copies")
            }),
            (None, Some(NoOverhead::TooFewTokens), _) => {
                Some("not measured, because its answer is too short to time".into())
            }
            (None, Some(why), _) => Some(format!("not measured, because {}", why.advice())),
            (None, None, lone) => {
                let why = no_batch
                    .filter(|why| why.may_hide_cost())
                    .map(|why| format!("; at a batch it is not measured: {}", why.advice()));
                lone.map(|lone| format!("a lone request's overhead is {lone}{}", why.unwrap_or_default()))
            }
        };
        let fields =
            fields.iter().filter(|_| !self.remedies.is_empty() || batch.is_some_and(|batch| batch.mask.is_some()));
        let costs = words
            .into_iter()
            .chain(fields.flat_map(FieldCosts::sentences))
            .map(|words| Line { label: "cost", words: one_line(&words) });
        costs.chain(self.remedies.iter().map(|remedy| remedy.line(&self.cost))).collect()
    }
}

fn overhead(cost: &Cost) -> Option<String> {
    let interval =
        cost.overhead_interval.map(|of| format!(" (95% interval: {} to {})", percent(of.low), percent(of.high)));
    Some(format!("{}{}", percent(cost.overhead_ratio?), interval.unwrap_or_default()))
}

impl Remedy {
    fn line(&self, before: &Cost) -> Line {
        let pair = |figure: fn(&Cost) -> Option<String>| figure(before).zip(figure(&self.cost));
        // "From 99 to over 62" would say nothing.
        let is_beyond_burst = before
            .batch
            .zip(self.cost.batch)
            .is_some_and(|(old, new)| new.mask.is_none() && old.headroom >= Some(new.constrained_requests()));
        let mask =
            |cost: &Cost| Some(cost.batch?.mask.map_or("hidden by the forward pass".into(), |mask| mask.to_string()));
        let change = [
            ("headroom", pair(|cost| headroom(cost.batch?)).filter(|_| !is_beyond_burst)),
            ("a mask", pair(mask)),
            (
                "a lone request's overhead",
                pair(|cost| Some(percent(cost.overhead_ratio?))).filter(|_| before.batch.is_none()),
            ),
        ];
        let change = change
            .into_iter()
            .find_map(|(what, pair)| pair.map(|(old, new)| format!("{what} goes from {old} to {new}")));
        let words = format!(
            "without {}, {}",
            listed(self.without.iter()),
            change.as_deref().unwrap_or("the cost was not measured")
        );
        Line { label: if self.helps { "remedy" } else { "tried" }, words }
    }
}
