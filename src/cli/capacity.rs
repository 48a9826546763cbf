//! `capacity`: the GPUs that a traffic mix needs.

use std::path::PathBuf;

use anyhow::{anyhow, bail};

use super::Exit;
use super::load::{self, values};
use super::output::{self, Format};
use crate::bench::{Capacity, Fleet, Part, Sweep};
use crate::model::number_within;
use crate::stats::Interval;

type Overhead = (f64, Option<Interval>);

#[derive(clap::Args)]
#[command(
    after_help = "Example: decodewatch capacity --gpus 1000 --mix flat=60%,nested=40% --overhead flat=15%,nested=30%"
)]
pub struct Flags {
    /// The GPUs that the traffic needs according to a free-text benchmark
    #[arg(long, value_parser = |text: &str| number_within(text, 0.001..=1e9), value_name = "N")]
    gpus: f64,
    /// Each workload's share of the traffic; the rest is free text
    #[arg(long, required = true, num_args = 1.., value_delimiter = ',', value_name = "NAME=SHARE")]
    #[arg(value_parser = |text: &str| named(text, |share| Ok(values::share(share)?)))]
    mix: Vec<(String, f64)>,
    /// The JSON of a sweep, to take the measured mix or the knee from
    #[arg(long, requires = "batch_size", value_name = "FILE")]
    sweep: Option<PathBuf>,
    /// The requests that one replica runs at once in production
    #[arg(long, value_parser = |text: &str| number_within(text, 0.01..=1e6), value_name = "N")]
    batch_size: Option<f64>,
    /// Overheads, in place of the sweep's: such as 15%, or 12%..18% for an interval
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = |text: &str| named(text, overhead), value_name = "NAME=SHARE")]
    overhead: Vec<(String, Overhead)>,
    /// The batch size at which those were measured; a probe's is the server's load at the time, plus one
    #[arg(long, requires_all = ["batch_size", "overhead"], value_parser = |text: &str| number_within(text, 0.01..=1e6), value_name = "N")]
    overhead_batch_size: Option<f64>,
    /// How many times as many tokens a workload writes as the same content in free text
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "NAME=FACTOR")]
    #[arg(value_parser = |text: &str| named(text, |factor| number_within(factor, 0.01..=100.0)))]
    token_expansion: Vec<(String, f64)>,
    /// Give each workload, and free text, replicas of its own
    #[arg(long)]
    separate_pools: bool,
    /// The price of one GPU for an hour
    #[arg(long, value_parser = |text: &str| number_within(text, 0.0..=1e9), value_name = "PRICE")]
    gpu_hour_price: Option<f64>,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    flags.check_names()?;
    let sweep = flags.sweep.as_deref().map(Sweep::open).transpose()?;
    let (sweep, mut mix) = (sweep.as_ref().zip(flags.batch_size), Vec::new());
    for (workload, share) in &flags.mix {
        let token_expansion = find(&flags.token_expansion, workload).unwrap_or(1.0);
        let ((overhead, overhead_interval), measured_share) = match (find(&flags.overhead, workload), sweep) {
            (Some(given), _) => (given, None),
            (None, _) if workload == "text" => ((0.0, None), None),
            (None, Some((sweep, size))) => {
                let swept =
                    flags.mix.iter().filter(|(name, _)| name != "text" && find(&flags.overhead, name).is_none());
                let share = if flags.separate_pools { 1.0 } else { swept.map(|(_, share)| share).sum() };
                let cell = sweep.nearest(workload, share, size).map_err(anyhow::Error::msg)?.cell;
                (cell.overhead.map_or((0.0, None), |cost| (cost.ratio, cost.interval)), Some(cell.structured_share))
            }
            (None, None) => bail!("{workload} has no overhead; give --overhead {workload}=SHARE, or --sweep"),
        };
        let (workload, share) = (workload.clone(), *share);
        mix.push(Part { workload, share, overhead, overhead_interval, measured_share, token_expansion });
    }
    let (has_separate_pools, gpu_hour_price) = (flags.separate_pools, flags.gpu_hour_price);
    let fleet = Fleet { free_text_gpus: flags.gpus, sweep, has_separate_pools, gpu_hour_price };
    let mut capacity = Capacity::plan(mix, fleet).map_err(anyhow::Error::msg)?;
    capacity.warnings.splice(..0, flags.doubt_about_given_overheads());
    match flags.format {
        Format::Text => output::print(&capacity)?,
        Format::Json => output::print_json(&capacity)?,
    }
    load::warn(&capacity.warnings);
    Ok(Exit::Fine)
}

impl Flags {
    fn check_names(&self) -> anyhow::Result<()> {
        let mut names =
            self.overhead.iter().map(|(name, _)| name).chain(self.token_expansion.iter().map(|(name, _)| name));
        names.find(|name| find(&self.mix, name).is_none()).map_or(Ok(()), |name| Err(anyhow!("{name} is not in --mix")))
    }

    fn doubt_about_given_overheads(&self) -> Option<String> {
        match (self.overhead.first()?, self.overhead_batch_size.zip(self.batch_size)) {
            (_, Some((measured, production))) => crate::bench::unlike_sizes("--overhead", measured, production),
            (_, None) => Some(
                "--overhead is valid only at the batch size at which it was measured, and a lone probe's is not a full \
                 batch's; have that checked with --batch-size and --overhead-batch-size"
                    .into(),
            ),
        }
    }
}

fn find<T: Copy>(values: &[(String, T)], name: &str) -> Option<T> {
    values.iter().rfind(|(key, _)| key == name).map(|&(_, value)| value)
}

fn named<T>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as json-flat=60%")?;
    Ok((name.trim().into(), parse(value)?))
}

fn overhead(text: &str) -> Result<Overhead, String> {
    let one = |text: &str| {
        // A bare -5 more likely means -5% than -500%.
        let meant = |ratio: &f64| *ratio > -1.0 || text.contains('%');
        values::ratio(text)
            .filter(|ratio| (-10.0..1.0).contains(ratio) && meant(ratio))
            .ok_or("must be below 100%, written as 15% or 0.15; a gain is written as -5% or -0.05")
    };
    let Some((from, to)) = text.split_once("..") else { return Ok((one(text)?, None)) };
    let (from, to) = (one(from)?, one(to)?);
    Ok((from.midpoint(to), Some(Interval { low: from.min(to), high: from.max(to) })))
}
