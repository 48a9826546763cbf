//! What a schema costs on a realistic answer, and whether leaving a keyword out helps.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::client::Endpoint;
use crate::model::{Constraint, Generation, Keyword, Method, TextGeneration, Workload};
use crate::probe::{Caller, Look, Room, Rounds, Tester, Verdicts};
use crate::report::{Cost, ProbedWorkload};
use crate::schema::{Example, Notation, keywords, without};

const MAX_ROUNDS: u32 = 3;
const MAX_REMEDIES: usize = 3;
/// These can make a grammar large, and leaving them out keeps the answer's shape. The likeliest come first.
const COSTLY: [&str; 8] = ["maxLength", "minLength", "pattern", "format", "maxItems", "minItems", "maximum", "minimum"];
/// A remedy must take at least this share off the cost.
const MIN_GAIN: f64 = 1.0 / 3.0;
/// Where no burst is sent, a lone request's overhead is worth a remedy from here on.
const MIN_OVERHEAD: f64 = 0.05;

#[derive(Serialize)]
pub struct Priced {
    #[serde(flatten)]
    pub cost: Cost,
    /// In the order in which they were tried. Only the last can have helped.
    pub remedies: Vec<Remedy>,
}

#[derive(Serialize)]
pub struct Remedy {
    pub without: Vec<Keyword>,
    pub helps: bool,
    pub cost: Cost,
}

struct Pricing<'a> {
    endpoint: &'a Endpoint,
    method: Method,
    example: Example,
    notation: Notation,
    room: &'a mut Room,
    largest_burst: u32,
}

/// `None` if no valid answer could be written for the model to copy.
pub async fn price(
    tester: &Tester<'_>,
    constraint: &Constraint,
    (room, largest_burst): (&mut Room, u32),
) -> Option<Priced> {
    // The audit has tested the enforcement already.
    let method = Method { verify_enforcement: false, ..tester.method.clone() };
    let (endpoint, notation) = (tester.endpoint, tester.notation(constraint));
    let mut pricing = Pricing { endpoint, method, notation, example: Example::of(constraint)?, room, largest_burst };
    let (cost, schema) = (pricing.measure(constraint.clone(), true).await, constraint.schema()?);
    let mut remedies = Vec::<Remedy>::new();
    let Some(before) = size(&cost) else { return Some(Priced { cost, remedies }) };
    for left_out in candidates(&cost, keywords(schema)).into_iter().take(MAX_REMEDIES) {
        let after = pricing.measure(constraint.with_schema(without(schema, &left_out)), false).await;
        let helps = match (cost.batch, after.batch) {
            (Some(_), Some(batch)) => batch
                .mask
                .or(batch.mask_at_most)
                .is_some_and(|mask| batch.hides_masks() || mask.0 < (1.0 - MIN_GAIN) * before),
            (None, None) => after.overhead_interval.is_some_and(|interval| interval.high < (1.0 - MIN_GAIN) * before),
            _ => false,
        };
        remedies.push(Remedy { without: left_out, helps, cost: after });
        if helps {
            break;
        }
    }
    Some(Priced { cost, remedies })
}

/// The time of a mask, or with no burst a lone request's overhead. `None` unless it is sure to matter.
fn size(cost: &Cost) -> Option<f64> {
    match cost.batch {
        Some(batch) => Some(batch.mask?.0),
        None => {
            cost.overhead_ratio.filter(|_| cost.overhead_interval.is_some_and(|interval| interval.low > MIN_OVERHEAD))
        }
    }
}

/// First each keyword of the costliest field, and then each sort of keyword wherever it stands.
fn candidates(cost: &Cost, all: Vec<Keyword>) -> Vec<Vec<Keyword>> {
    let costliest = cost.fields.as_ref().and_then(|fields| fields.places.first()?.path.as_ref());
    let named = |name: &'static str| all.iter().filter(move |keyword| keyword.name == name).cloned();
    let of_field = COSTLY.map(|name| Vec::from_iter(named(name).filter(|keyword| Some(&keyword.path) == costliest)));
    let (everywhere, mut seen) = (COSTLY.map(|name| Vec::from_iter(named(name))), BTreeSet::new());
    let is_new =
        |some: &Vec<Keyword>| !some.is_empty() && seen.insert(Vec::from_iter(some.iter().map(|of| of.pointer.clone())));
    of_field.into_iter().chain(everywhere).filter(is_new).collect()
}

impl Pricing<'_> {
    async fn measure(&mut self, constraint: Constraint, compile_time: bool) -> Cost {
        let (endpoint, prompt) = (self.endpoint, self.notation.prompt(&self.example.0, &constraint));
        let generation = Generation::Text(TextGeneration::new(&prompt, Some(constraint), self.example.tokens()));
        let method = Method { compile_time, ..self.method.clone() };
        let mut rounds =
            Rounds::new(&endpoint.link.replica, &"audit".into(), Workload::new("audit", generation).into(), method);
        let (mut probed, mut verdicts) =
            (ProbedWorkload::new(rounds.series.clone(), None, MAX_ROUNDS), Verdicts::default());
        while probed.wants_round() {
            let Ok(mut measured) = rounds.next(endpoint, &mut verdicts, endpoint.read_load().await).await else {
                break;
            };
            let is_hopeless = measured.halted || measured.round.overhead.is_none() && !measured.round.discarded;
            let has_bursts = rounds.may_burst(endpoint, &mut measured.round, Caller::Probe);
            if has_bursts && !is_hopeless {
                rounds.burst(endpoint, &mut measured, self.room, (Look::Asked, self.largest_burst)).await;
            }
            probed.add(&rounds, measured);
            if is_hopeless || has_bursts && !probed.wants_burst() {
                break;
            }
        }
        probed.cost()
    }
}
