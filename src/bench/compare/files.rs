//! Compares two result files, ours or those of vLLM's scripts.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Answers, Comparison, Figure, JUDGED};
use crate::bench::writer::List;
use crate::bench::{ResultFile, Run, Timing};
use crate::os::FileError;
use crate::stats::{Blocks, Change, Estimate};

/// The error of a mean is taken from this many stretches of a run: as many as it had batches, within these bounds.
const FEWEST_STRETCHES: f64 = 4.0;
const MOST_STRETCHES: f64 = 16.0;
/// Where these differ, the runs did not ask the same of their servers.
const SETTINGS: [&str; 9] = [
    "/model_id",
    "/request_rate",
    "/burstiness",
    "/max_concurrency",
    "/run/settings/dataset",
    "/run/settings/output_len",
    "/run/settings/load/structured_share",
    "/run/server/backend",
    "/run/server/api",
];

#[derive(Default)]
pub(super) struct Side {
    pub means: BTreeMap<Timing, Estimate>,
    pub throughput: Option<f64>,
    pub answers: Answers,
    pub warnings: Vec<String>,
}

impl Comparison {
    pub fn of_files(old: &Path, new: &Path, margin: f64) -> Result<Self, FileError> {
        let (old, new) = (ResultFile::open(old)?, ResultFile::open(new)?);
        let runs = [old.run()?, new.run()?];
        let side =
            |file, run: &Option<Run>| run.as_ref().map_or_else(|| Side::of_script(file), |run| Ok(Side::of_run(run)));
        let mut sides = [side(&old, &runs[0])?, side(&new, &runs[1])?];
        let mut warnings = differences(&old, &new);
        if runs[0].is_some() != runs[1].is_some() {
            sides[0].answers.incorrect = (0, 0);
            warnings.push("only one file is from vLLM's script, which has other prompts, token counts and checks; correctness is not compared".into());
        }
        let mut comparison = Self::of_sides([&old, &new].map(|file| file.path.display().to_string()), sides, margin);
        comparison.warnings.extend(warnings);
        if runs.iter().flatten().any(|run| run.measured.fell_behind().is_some()) {
            comparison.withhold_verdict();
        }
        Ok(comparison)
    }

    pub(super) fn of_sides(names: [String; 2], [old, new]: [Side; 2], margin: f64) -> Self {
        let timing = |timing| {
            Some((Figure::Mean(timing), Change::of_means(*old.means.get(&timing)?, *new.means.get(&timing)?)?))
        };
        let throughput = old.throughput.zip(new.throughput).and_then(|(old, new)| Change::plain(old, new));
        let changes =
            JUDGED.into_iter().filter_map(timing).chain(throughput.map(|change| (Figure::Throughput, change)));
        let mut comparison = Self::new(names, changes.collect(), [old.answers, new.answers], margin);
        for (name, side) in [("old", &old), ("new", &new)] {
            comparison.warnings.extend(side.warnings.iter().map(|warning| format!("{name}: {warning}")));
        }
        comparison
    }
}

impl Side {
    fn of_run(run: &Run) -> Self {
        let (measured, all) = (&run.measured, run.measured.all());
        let mut side = Self::of_blocks(&measured.blocks, measured.seconds);
        side.warnings.extend(run.warnings());
        Self { throughput: measured.output_throughput(&all), answers: Answers::of(&all), ..side }
    }

    /// Requests that were in flight together are one observation, so a run has as many as it has batches.
    pub(super) fn of_blocks(blocks: &BTreeMap<Timing, Blocks>, seconds: f64) -> Self {
        let batches = blocks.get(&Timing::E2el).and_then(|e2el| e2el.estimate(1)).map(|e2el| seconds / e2el.mean);
        let stretches =
            batches.filter(|batches| batches.is_finite()).unwrap_or(0.0).clamp(FEWEST_STRETCHES, MOST_STRETCHES)
                as usize;
        let means = blocks.iter().filter_map(|(&timing, blocks)| Some((timing, blocks.estimate(stretches)?)));
        let short = batches.filter(|&batches| batches < FEWEST_STRETCHES - 0.5).map(|_| {
            "the run is shorter than four batches, so its intervals may be too narrow; send more prompts, or cap the concurrency".into()
        });
        Self { means: means.collect(), warnings: short.into_iter().collect(), ..Self::default() }
    }

    fn of_script(file: &ResultFile) -> Result<Self, FileError> {
        let number = |key: &str| file.keys.get(key)?.as_f64();
        let (Some(completed), Some(seconds)) = (number("completed"), number("duration")) else {
            return Err(file.error("is not a benchmark's result file: it has no `completed` and `duration`"));
        };
        let Lists { blocks, requests } = Lists::of(file)?;
        let mut side = Self::of_blocks(&blocks, seconds);
        if file.runs > 1 {
            side.warnings.push(format!("the file holds {} runs, and the last is compared", file.runs));
        }
        if blocks.is_empty() && completed > 0.0 {
            side.warnings.push("the file has no per-request lists, so its intervals may be too narrow".into());
            side.means.extend(JUDGED.into_iter().filter_map(|timing| {
                let (mean, deviation) = (number(&format!("mean_{timing}_ms"))?, number(&format!("std_{timing}_ms"))?);
                let standard_error = deviation / 1e3 / completed.sqrt();
                let estimate = Estimate { mean: mean / 1e3, standard_error, degrees_of_freedom: completed - 1.0 };
                (mean > 0.0).then_some((timing, estimate))
            }));
        }
        // The scripts write 0, or NaN, for what they could not measure.
        let is_stated = |timing: &Timing| file.keys.contains_key(&format!("mean_{timing}_ms"));
        let unmeasured = JUDGED.into_iter().filter(|timing| is_stated(timing) && !side.means.contains_key(timing));
        let unmeasured: Vec<_> =
            unmeasured.filter(|timing| number(&format!("mean_{timing}_ms")) <= Some(0.0)).collect();
        side.warnings.extend(
            unmeasured.iter().map(|timing| format!("mean_{timing}_ms was not measured, so it is not compared")),
        );
        let counts = [number("num_prompts"), number("failed").map(|failed| completed + failed), requests];
        // Without any of them, nobody knows how many failed.
        let sent = counts.into_iter().flatten().reduce(f64::max).map_or(0.0, |sent| sent.max(completed));
        let checked = sent.max(completed);
        let incorrect = number("correct_rate(%)").map(|rate| (checked * (1.0 - rate / 100.0)).round().min(checked));
        side.answers = Answers {
            failed: ((sent - completed) as u64, sent as u64),
            incorrect: incorrect.map_or((0, 0), |incorrect| (incorrect as u64, checked as u64)),
            // The script counts a cut answer as incorrect.
            cut: (0, 0),
            output_tokens: number("total_output_tokens")
                .filter(|&tokens| tokens > 0.0 && completed > 0.0)
                .map(|tokens| tokens / completed),
        };
        Ok(Self { throughput: number("output_throughput").filter(|&speed| speed > 0.0), ..side })
    }
}

/// What the per-request lists of a script's file show.
struct Lists {
    blocks: BTreeMap<Timing, Blocks>,
    /// Failed ones included.
    requests: Option<f64>,
}

impl Lists {
    /// The script gives a failed request no tokens, and one that was not streamed a TTFT of 0.
    fn of(file: &ResultFile) -> Result<Self, FileError> {
        let (mut ttfts, mut decodes, mut tokens, mut errors) = (Vec::new(), Vec::new(), Vec::new(), 0);
        file.each_item(&mut |list, item| {
            let number = || serde_json::from_str::<f64>(item.get()).unwrap_or(0.0);
            match list {
                List::Ttfts => ttfts.push(number()),
                List::OutputLens => tokens.push(number()),
                List::Itls => {
                    decodes.push(serde_json::from_str::<Vec<f64>>(item.get()).unwrap_or_default().iter().sum::<f64>())
                }
                List::Errors => errors += 1,
                _ => {}
            }
        })?;
        let requests = Some(errors.max(ttfts.len()).max(tokens.len()) as f64).filter(|&count| count > 0.0);
        let mut blocks = BTreeMap::<Timing, Blocks>::new();
        for ((ttft, decode), tokens) in ttfts.into_iter().zip(decodes).zip(tokens) {
            let values = [(Timing::Ttft, ttft), (Timing::Tpot, decode / (tokens - 1.0)), (Timing::E2el, ttft + decode)];
            for (timing, value) in
                values.into_iter().filter(|&(_, value)| tokens > 0.0 && value > 0.0 && value.is_finite())
            {
                blocks.entry(timing).or_default().push(value);
            }
        }
        Ok(Self { blocks, requests })
    }
}

fn differences(old: &ResultFile, new: &ResultFile) -> Vec<String> {
    let [old, new] = [old, new].map(|file| serde_json::Value::from(file.keys.clone()));
    let difference = |pointer: &str| {
        let (old, new) = (old.pointer(pointer)?, new.pointer(pointer)?);
        let same = old == new || old.is_number() && old.as_f64() == new.as_f64();
        (!same)
            .then(|| format!("the runs differ in {}: {old} and {new}", pointer.rsplit('/').next().unwrap_or(pointer)))
    };
    let requests = difference("/run/settings/requests_digest")
        .map(|_| "the runs differ in their requests: a prompt, a constraint or the traffic".to_owned());
    SETTINGS.into_iter().filter_map(difference).chain(requests).collect()
}
