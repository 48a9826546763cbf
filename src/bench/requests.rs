//! A dataset in one server's dialect.

use std::collections::HashMap;
use std::sync::Arc;

use super::Dataset;
use super::load::Planned;
use crate::client::{Endpoint, Prepared, Validator};
use crate::model::{Arm, Constraint};
use crate::workload::made_unique;

/// The bodies of a longer dataset are built again as they are needed, to save memory.
const MOST_KEPT: usize = 4096;

pub struct Requests<'a> {
    pub dataset: &'a Dataset,
    /// Whether any will carry its constraint.
    pub(super) constrained: bool,
    endpoint: Endpoint,
    validators: Vec<Validator>,
    /// By entry, then by arm.
    kept: Vec<[Option<Arc<Prepared>>; 2]>,
}

impl<'a> Requests<'a> {
    /// Builds every request once, so that one which the server cannot take is found before any is sent.
    pub(super) fn new(dataset: &'a Dataset, endpoint: &Endpoint, constrained: bool) -> Result<Self, String> {
        let mut requests =
            Self { dataset, constrained, endpoint: endpoint.clone(), validators: Vec::new(), kept: Vec::new() };
        let mut validators = HashMap::new();
        for entry in &dataset.entries {
            let prepare = |arm| match endpoint.prepare(entry.generation.clone(), arm) {
                Ok(request) => Ok(Arc::new(request)),
                Err(unsupported) => Err(format!("{}: {}", dataset.place(entry), unsupported.0)),
            };
            let arms = [Some(prepare(Arm::Control)?), constrained.then(|| prepare(Arm::Constrained)).transpose()?];
            if dataset.unique && made_unique(&entry.generation, 0).is_none() {
                return Err(format!("{}: the schema cannot be varied; give it `properties`", dataset.place(entry)));
            }
            let validator = validators
                .entry(entry.generation.constraint().map(address))
                .or_insert_with(|| Validator::new(arms[1].as_ref().map_or(&entry.generation, |sent| &sent.generation)));
            requests.validators.push(validator.clone());
            if requests.kept.len() < MOST_KEPT {
                requests.kept.push(arms);
            }
        }
        Ok(requests)
    }

    pub(super) fn build(&self, planned: &Planned) -> Option<(Arc<Prepared>, Validator)> {
        let (generation, validator) =
            (&self.dataset.entries.get(planned.entry)?.generation, self.validators.get(planned.entry)?);
        if self.dataset.unique && planned.arm == Arm::Constrained {
            // Not from the seed: the server's cache outlives a run.
            let request = self.endpoint.prepare(made_unique(generation, rand::random())?, planned.arm).ok()?;
            let validator = Validator::new(&request.generation);
            return Some((Arc::new(request), validator));
        }
        let kept = self.kept.get(planned.entry).and_then(|arms| arms[planned.arm as usize].clone());
        let kept = kept.filter(|request| self.endpoint.is_current(request));
        Some((
            kept.or_else(|| self.endpoint.prepare(generation.clone(), planned.arm).ok().map(Arc::new))?,
            validator.clone(),
        ))
    }
}

/// Equal constraints of one dataset share their memory, so its address tells them apart.
pub(super) fn address(constraint: &Constraint) -> usize {
    match constraint {
        Constraint::JsonObject => 0,
        Constraint::Schema(schema) => Arc::as_ptr(schema).addr(),
        Constraint::Regex(text) | Constraint::Grammar(text) => Arc::as_ptr(text).addr(),
        Constraint::Choice(choices) => Arc::as_ptr(choices).addr(),
        Constraint::Tool(tool) => Arc::as_ptr(tool).addr(),
    }
}
