//! `compare`: two result files, or two running servers.

use std::path::Path;

use anyhow::bail;

use super::Exit;
use super::load::{self, AccessFlags, DatasetFlags, values};
use super::output::{self, ReviewFormat};
use crate::bench::{Comparison, Load, Stop, Verdict};
use crate::model::{Api, Target};

const USUAL_CONCURRENCY: u32 = 4;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if the new side is worse. The flags under Rounds, Server and Requests are for two URLs."
)]
pub struct Flags {
    /// A result file of bench or of vLLM's script, or a server's URL
    old: String,
    /// The result file or URL of the new side
    new: String,
    /// The smallest change that matters
    #[arg(long, default_value = "5%", value_parser = values::share, value_name = "SHARE")]
    margin: f64,
    /// Also exit with 1 if there is too little data
    #[arg(long)]
    strict: bool,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: ReviewFormat,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    access: AccessFlags,
    /// The new server's model, if it differs from the old server's
    #[arg(long, help_heading = "Server", value_name = "MODEL")]
    new_model: Option<String>,
    /// Any dataset that bench takes [default: json]
    #[arg(long, help_heading = "Requests", value_name = "NAME")]
    dataset: Option<String>,
    #[command(flatten)]
    shaping: DatasetFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rounds")]
struct TurnFlags {
    /// The number of rounds; in each, both servers have one turn
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..=1000), value_name = "N")]
    rounds: u32,
    /// Requests per turn [default: twice the concurrency, or ten seconds' worth]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..), value_name = "N")]
    num_prompts: Option<u64>,
    /// The most requests in flight [default: 4, unless there is a rate]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    max_concurrency: Option<u32>,
    /// Requests per second
    #[arg(long, default_value = "inf", value_parser = values::positive, value_name = "RATE")]
    request_rate: f64,
    /// The share of requests that carry their constraint
    #[arg(long, default_value = "1.0", value_parser = values::share, value_name = "SHARE")]
    structured_output_ratio: f64,
}

pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    match [&flags.old, &flags.new].map(|side| side.contains("://")) {
        [false, false] => {
            flags.report(&Comparison::of_files(Path::new(&flags.old), Path::new(&flags.new), flags.margin)?)
        }
        [true, true] => load::run(async |stop| flags.report(&flags.compare_servers(stop).await?)),
        _ => bail!("give two result files, or two URLs that start with http:// or https://"),
    }
}

impl Flags {
    async fn compare_servers(&self, stop: Stop) -> anyhow::Result<Comparison> {
        let dataset = self.shaping.load_one(&self.dataset)?.drawn_at_random();
        let (old, new) = (self.access.target_at(&self.old, Api::Chat)?, self.access.target_at(&self.new, Api::Chat)?);
        let new = Target { model: self.new_model.clone().or(new.model), ..new };
        let sessions = [self.access.open(old, stop.clone()).await?, self.access.open(new, stop).await?];
        let TurnFlags { rounds, num_prompts, max_concurrency, request_rate, structured_output_ratio } = self.turn;
        let rate = values::finite(request_rate);
        let concurrency = max_concurrency.or(rate.is_none().then_some(USUAL_CONCURRENCY));
        let base = self.shaping.base_load();
        let turn = Load { requests: num_prompts, rate, concurrency, structured_share: structured_output_ratio, ..base }
            .with_turn_length();
        let progress =
            load::progress(turn.requests.map(|requests| requests.saturating_mul(2 * u64::from(rounds))), false);
        let comparison =
            Comparison::of_servers(sessions, &dataset, &turn, rounds, self.margin, &mut |_| progress.inc(1)).await;
        progress.finish_and_clear();
        Ok(comparison?)
    }

    fn report(&self, comparison: &Comparison) -> anyhow::Result<Exit> {
        let failed =
            comparison.verdict == Verdict::Worse || self.strict && comparison.verdict == Verdict::TooLittleData;
        let printed = match self.format {
            ReviewFormat::Text => output::print(comparison),
            ReviewFormat::Markdown => output::print(comparison.markdown()),
            ReviewFormat::Json => output::print_json(comparison),
        };
        load::warn(&comparison.warnings);
        // A closed pipe must not turn a regression into a pass.
        if failed { Ok(Exit::Found) } else { Ok(printed.map(|()| Exit::Fine)?) }
    }
}
