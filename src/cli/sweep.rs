//! `sweep`: what constraints cost over a range of loads, or the highest rate that meets a goodput target.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::Exit;
use super::load::{self, DatasetFlags, ServerFlags, values};
use super::output::{self, Format};
use crate::bench::{
    Cell, Dataset, Destination, Error, Goal, Limits, Load, Requests, Search, Session, Stop, Streams, Sweep, Timing,
};
use crate::model::{Api, Shard, number_within};
use crate::report::{figure, percent};

const USUAL_DATASETS: [&str; 3] = ["json-flat", "json-nested", "json-union"];
const USUAL_CONCURRENCY: [u32; 3] = [1, 8, 64];
const USUAL_TRIAL: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    server: ServerFlags,
    /// Any datasets that bench takes [default: json-flat,json-nested,json-union]
    #[arg(long, alias = "workload", help_heading = "Requests", num_args = 1.., value_delimiter = ',', value_name = "LIST")]
    dataset: Vec<String>,
    #[command(flatten)]
    shaping: DatasetFlags,
    #[command(flatten)]
    grid: GridFlags,
    #[command(flatten)]
    results: ResultFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Loads")]
struct GridFlags {
    /// Caps on the requests in flight [default: 1,8,64; for speech, a search for the most without a gap]
    #[arg(long, alias = "concurrency", num_args = 1.., value_delimiter = ',', value_name = "LIST")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_concurrency: Vec<u32>,
    /// Requests per second; a search starts at the first
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = |text: &str| number_within(text, 1e-6..=1e6), value_name = "LIST")]
    request_rate: Vec<f64>,
    /// Shares of requests that carry their constraint
    #[arg(long, default_value = "1.0", num_args = 1.., value_delimiter = ',', value_parser = values::share, value_name = "LIST")]
    structured_output_ratio: Vec<f64>,
    /// The number of rounds; in each, a load and its control both have one turn
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1000), value_name = "N")]
    rounds: u32,
    /// Requests per turn [default: twice the concurrency, or ten seconds' worth]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..), value_name = "N")]
    num_prompts: Option<u64>,
    /// How long a turn lasts, in place of a number of requests [default in a search: 30s]
    #[arg(long, conflicts_with = "num_prompts", value_parser = values::duration, value_name = "TIME")]
    duration: Option<Duration>,
    /// The limits that a good request meets, such as ttft:100 tpot:50; also e2el, rtf, first_audible and underrun
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = values::goodput, value_name = "KEY:MS")]
    goodput: Vec<(Timing, f64)>,
    /// Search for the highest rate at which enough requests are good
    #[arg(long, requires = "goodput", conflicts_with = "max_concurrency")]
    find_max_rate: bool,
    /// The share of requests that must be good
    #[arg(long, default_value = "95%", requires = "find_max_rate", value_parser = values::share, value_name = "SHARE")]
    good_share: f64,
    /// First check that the server enforces the constraints
    #[arg(long)]
    verify_enforcement: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct ResultFlags {
    /// Write the result as JSON, which capacity reads
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the result as a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The form of the result on standard output
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    let datasets = flags.shaping.load(&flags.dataset, &USUAL_DATASETS)?;
    let datasets: Vec<Dataset> = datasets.into_iter().map(Dataset::drawn_at_random).collect();
    let json = flags.results.output.clone().map(Destination::new).transpose()?;
    let html = flags.results.html.clone().map(Destination::new).transpose()?;
    load::run(async |stop| {
        let sweep = flags.sweep(&datasets, stop).await?;
        let saved = [
            json.map(|file| file.write(|out| Ok(serde_json::to_writer_pretty(out, &sweep)?))),
            html.map(|file| file.write(|out| out.write_all(sweep.page().as_bytes()))),
        ];
        let printed = match flags.results.format {
            Format::Text => output::print(&sweep),
            Format::Json => output::print_json(&sweep),
        };
        load::warn(sweep.warnings());
        saved.into_iter().flatten().collect::<Result<(), _>>()?;
        printed?;
        Ok(if sweep.completed_any() { Exit::Fine } else { Exit::Found })
    })
}

impl Flags {
    async fn sweep(&self, datasets: &[Dataset], stop: Stop) -> anyhow::Result<Sweep> {
        let mut session = self.server.access.open(self.server.target(Api::Chat)?, stop).await?;
        let prepared = self.get_ready(&mut session, datasets).await?;
        let mut sweep = Sweep::new(session.server(), Limits(self.grid.goodput.iter().copied().collect()));
        for requests in &prepared {
            for load in self.loads(requests.dataset) {
                if session.is_stopped() {
                    break;
                } else if self.grid.find_max_rate {
                    sweep.searches.push(self.search(&mut session, requests, &load, &sweep.goodput));
                } else {
                    self.measure(&mut session, requests, &load, &mut sweep);
                }
            }
            if requests.dataset.is_speech() {
                self.find_streams(&mut session, requests, &mut sweep);
            }
        }
        sweep.interrupted = session.is_stopped();
        Ok(sweep)
    }

    fn measure(&self, session: &mut Session, requests: &Requests<'_>, load: &Load, sweep: &mut Sweep) {
        if let Some(cell) = Cell::measure(session, requests, load, self.grid.rounds, &sweep.goodput.slo()) {
            output::note(format_args!("{cell}: {}", cell.gist()));
            sweep.cells.push(cell);
        }
    }

    /// It tries further concurrencies only if the user has named no loads.
    fn find_streams(&self, session: &mut Session, requests: &Requests<'_>, sweep: &mut Sweep) {
        let (dataset, first) =
            (requests.dataset, sweep.cells.iter().take_while(|cell| cell.workload != requests.dataset.name).count());
        while let Some(streams) = Streams::of(&dataset.name, &sweep.cells) {
            let next = streams.next().filter(|_| self.grid.is_usual() && !session.is_stopped());
            match next.map(|streams| self.load(Some(streams), None, 0.0)) {
                Some(load) if session.admit(dataset, &load, Shard::WHOLE).is_ok() => {
                    self.measure(session, requests, &load, sweep);
                }
                _ => {
                    sweep.cells[first..].sort_by_key(|cell| cell.concurrency);
                    return sweep.streams.push(streams);
                }
            }
        }
    }

    /// One turn's.
    fn load(&self, concurrency: Option<u32>, rate: Option<f64>, structured_share: f64) -> Load {
        Load { concurrency, rate, structured_share, ..self.base_load() }.with_turn_length()
    }

    fn base_load(&self) -> Load {
        Load { requests: self.grid.num_prompts, duration: self.grid.duration, ..self.shaping.base_load() }
    }

    /// Finds whatever would end the sweep halfway, before its first load.
    async fn get_ready<'a>(&self, session: &mut Session, datasets: &'a [Dataset]) -> anyhow::Result<Vec<Requests<'a>>> {
        let constrained = self.grid.structured_output_ratio.iter().any(|&share| share > 0.0);
        let mut prepared =
            datasets.iter().map(|dataset| session.prepare(dataset, constrained)).collect::<Result<Vec<_>, Error>>()?;
        for dataset in datasets {
            for load in self.loads(dataset).into_iter().filter(|_| !self.grid.find_max_rate) {
                session.admit(dataset, &load, Shard::WHOLE)?;
            }
        }
        for requests in &mut prepared {
            if self.grid.verify_enforcement && constrained {
                session.verify_enforcement(requests.dataset).await?;
            }
            let load = Load { structured_share: f64::from(u8::from(constrained)), ..self.shaping.base_load() };
            session.get_ready(requests, &load, 1).await.map_err(|error| error.of(&requests.dataset.name))?;
        }
        Ok(prepared)
    }

    fn loads(&self, dataset: &Dataset) -> Vec<Load> {
        let GridFlags { max_concurrency, request_rate, .. } = &self.grid;
        let shares = if dataset.has_constraints() { &self.grid.structured_output_ratio[..] } else { &[0.0] };
        if self.grid.find_max_rate {
            let with_control = std::iter::once(0.0).chain(shares.iter().copied().filter(|&share| share > 0.0));
            return with_control
                .map(|structured_share| Load {
                    rate: request_rate.first().copied(),
                    structured_share,
                    ..self.base_load()
                })
                .collect();
        }
        let usual = if dataset.is_speech() { &[1][..] } else { &USUAL_CONCURRENCY };
        let mut loads = Vec::new();
        for concurrency in each_or_none(if self.grid.is_usual() { usual } else { max_concurrency }) {
            for rate in each_or_none(request_rate) {
                loads.extend(shares.iter().map(|&share| self.load(concurrency, rate, share)));
            }
        }
        loads
    }

    fn search(&self, session: &mut Session, requests: &Requests<'_>, load: &Load, goodput: &Limits) -> Search {
        let goal =
            Goal { slo: goodput.slo(), good_share: self.grid.good_share, trial: load.duration.unwrap_or(USUAL_TRIAL) };
        Search::run(session, requests, load, &goal, &|search, trial| {
            let good = figure(trial.figures.good_share.map(percent));
            output::note(format_args!("{search}, {:.2} req/s: {good} good", trial.request_rate));
        })
    }
}

impl GridFlags {
    fn is_usual(&self) -> bool {
        self.max_concurrency.is_empty() && self.request_rate.is_empty()
    }
}

fn each_or_none<T: Copy>(values: &[T]) -> Vec<Option<T>> {
    if values.is_empty() { vec![None] } else { values.iter().copied().map(Some).collect() }
}
