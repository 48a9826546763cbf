//! The baselines of a file, checked.

use std::collections::BTreeMap;

use super::saved;
use super::series::{Key, SeriesDetector, key};
use crate::model::{BaselineFile, Series, SharedBaseline, TargetName};

#[derive(Default)]
pub struct Imported(BTreeMap<(TargetName, Key), SeriesDetector>);

impl Imported {
    pub fn read(file: &BaselineFile) -> Result<Self, String> {
        let read = |SharedBaseline { target, probe, workload, state }: &SharedBaseline| {
            let (detector, _) =
                saved::read(&state.to_string()).map_err(|error| format!("{workload} on {target}: {error}"))?;
            Ok(((target.clone(), (probe.clone(), workload.clone())), detector))
        };
        file.baselines.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(&self, series: &Series) -> Option<&SeriesDetector> {
        self.0.get(&(series.target.clone(), key(series)))
    }
}
