//! `demo`: the daemon against the simulator.

use anyhow::Context;

use super::Exit;
use crate::config::{Overrides, Source};
use crate::daemon::{Launch, demo};

#[derive(clap::Args)]
pub struct Flags {
    /// The address of /metrics and the status page [default: 127.0.0.1:9847]
    #[arg(long, value_name = "ADDR", env = "DECODEWATCH_LISTEN")]
    listen: Option<String>,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    // Simulated rounds must never mix with real ones.
    let folder =
        tempfile::Builder::new().prefix("decodewatch-demo-").tempdir().context("cannot make a temporary folder")?;
    let file = folder.path().join("demo.toml");
    std::fs::write(&file, demo::start_servers()?).with_context(|| file.display().to_string())?;
    let source = Source::without_variables(
        file,
        Overrides { listen: flags.listen, state_dir: Some(folder.path().into()), ..Overrides::default() },
    );
    let plan = source.plan()?;
    tracing::info!("demo: every figure is simulated; open the address below, or run `decodewatch explain`");
    super::run::serve(Launch {
        simulated_history: Some(demo::history(&plan, chrono::Utc::now())),
        plan,
        source,
        recording: None,
    })
}
