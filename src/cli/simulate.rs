//! `simulate`: the simulator alone.

use std::net::SocketAddr;

use anyhow::Context;

use super::Exit;
use crate::simulator::{Settings, Simulator};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "While it runs, GET /set?itl_ms=20&fault=cut changes settings, and GET /truth gives the \
                        counts and mean times since it was last asked. Neither needs the key.")]
pub struct Flags {
    /// The address to serve on
    #[arg(long, default_value = "127.0.0.1:8000", value_name = "ADDR")]
    listen: SocketAddr,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    super::block_on(async {
        let stop = super::stop_signal()?;
        let simulator = Simulator::start(flags.listen, flags.settings)
            .await
            .with_context(|| format!("cannot listen on {}; choose another address with --listen", flags.listen))?;
        tracing::info!("listening on http://{} as a simulated server: no model is run", simulator.address());
        stop.await;
        Ok(Exit::Fine)
    })
}
