//! Joins the results of a load's shards.

use std::path::{Path, PathBuf};

use super::{ResultFile, ResultWriter, Run};
use crate::os::FileError;

/// Shards whose starts differ by more than this share of the whole did not load the server together.
const START_SPREAD: f64 = 0.05;

pub struct Merged {
    pub run: Run,
    pub warning: Option<String>,
}

/// Also copies the shards' per-request lists to the writer.
pub fn merge(first: &Path, others: &[PathBuf], mut writer: Option<&mut ResultWriter>) -> Result<Merged, FileError> {
    let mut read = |path: &Path| {
        let file = ResultFile::open(path)?;
        let run =
            file.run()?.ok_or_else(|| file.error("was not written by decodewatch bench, so has no histograms"))?;
        if let Some(writer) = &mut writer {
            file.each_item(&mut |list, item| writer.push(list, item))?;
        }
        Ok((run, file))
    };
    let (mut run, _) = read(first)?;
    let mut last_start = run.measured.started;
    for path in others {
        let (part, file) = read(path)?;
        if let Some(cause) = misfit(&run, &part) {
            return Err(file.error(cause));
        }
        last_start = last_start.max(part.measured.started);
        run.measured.merge(&part.measured);
        run.settings.requests_digest = run.settings.requests_digest.or(part.settings.requests_digest);
        run.shards.extend(part.shards);
    }
    let spread = (last_start - run.measured.started).as_seconds_f64();
    let warning = (spread > run.measured.seconds * START_SPREAD).then(|| {
        format!(
            "the shards started up to {spread:.1} s apart, so the server did not get their full load; use --start-at"
        )
    });
    Ok(Merged { run, warning })
}

fn misfit(whole: &Run, part: &Run) -> Option<String> {
    let (ours, theirs) = (&whole.settings, &part.settings);
    let count = |run: &Run| run.shards.first().map(|shard| shard.of);
    let digests = ours.requests_digest.as_ref().zip(theirs.requests_digest.as_ref());
    let differences = [
        ("model", whole.server.model != part.server.model),
        ("backend", whole.server.backend != part.server.backend),
        ("route", whole.server.api != part.server.api),
        ("dataset", ours.dataset != theirs.dataset),
        ("--output-len", ours.output_len != theirs.output_len),
        ("load or seed", ours.load != theirs.load),
        ("prompt, constraint or traffic", digests.is_some_and(|(ours, theirs)| ours != theirs)),
        ("--goodput", ours.goodput != theirs.goodput),
        ("number of shards", count(whole) != count(part)),
    ];
    if let Some((what, _)) = differences.into_iter().find(|&(_, differs)| differs) {
        return Some(format!("its {what} differs from the first file's; only shards of one load merge"));
    }
    let twice = part.shards.iter().find(|shard| whole.shards.contains(shard))?;
    Some(format!("shard {}/{} is given twice; run each machine with its own --shard I/N", twice.index, twice.of))
}
