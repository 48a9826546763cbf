//! `run`: the daemon.

use std::path::PathBuf;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::record_flag::RecordFlag;
use super::target_flags::TargetFlags;
use super::{Exit, block_on, stop_signal};
use crate::config::Overrides;
use crate::daemon::{self, Launch};

/// Under the ten seconds after which Docker kills.
const LONGEST_STOP: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Flags {
    /// The address of /metrics and the status page [default: 127.0.0.1:9847]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where rounds and baselines are kept [default: ~/.local/state/decodewatch]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// For every probe: a duration such as 30s, a cron line in UTC, or auto, which is sparse at rest and quick on
    /// suspicion [default: auto]
    #[arg(long)]
    schedule: Option<String>,
    /// Probe only this share of the replicas: I/N, or auto/N in a StatefulSet
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// Prometheus's web-config file, for TLS and passwords
    #[arg(long, alias = "web.config.file", value_name = "FILE")]
    web_config_file: Option<PathBuf>,
    /// For every probe: auto, burst or a number, as for `probe` [default: auto]
    #[arg(long, value_name = "N")]
    concurrency: Option<String>,
    #[command(flatten)]
    record: RecordFlag,
    #[command(flatten)]
    target: TargetFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let Flags { listen, state_dir, schedule, shard, web_config_file, concurrency, record, target } = flags;
    let source = target.source(Overrides {
        listen,
        state_dir,
        schedule,
        shard,
        web_config_file,
        concurrency,
        ..Overrides::default()
    })?;
    serve(Launch { plan: source.plan()?, source, simulated_history: None, recording: record.open()?.0 })
}

pub fn serve(launch: Launch) -> anyhow::Result<Exit> {
    exit_if_a_stop_hangs()?;
    block_on(async {
        daemon::run(launch, stop_signal()?).await?;
        Ok(Exit::Fine)
    })
}

/// A signal must end the daemon even while the thread that would heed it is stuck.
fn exit_if_a_stop_hangs() -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let watchdog = move || {
        signals.forever().next();
        std::thread::sleep(LONGEST_STOP);
        signal_hook::low_level::exit(2)
    };
    std::thread::Builder::new().name("watchdog".into()).spawn(watchdog).map(drop)
}
