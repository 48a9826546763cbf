//! A small simulated fleet with a past, in which constrained decoding regresses and recovers.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::sleep;

use crate::config::Plan;
use crate::model::{ArmSummary, Kind, Overhead, Round, Seconds, Series, SpeechSummary, TokensPerSecond};
use crate::simulator::{Mode, Settings, Simulator};

const NAMES: [&str; 3] = ["chat-east", "chat-west", "speech"];
const INTERVAL: Duration = Duration::from_secs(3);
const ROUNDS_OF_HISTORY: i32 = 100;
const OLD_VERSION: &str = "0.35.0-simulated";
const NEW_VERSION: &str = "0.36.0-simulated";

fn settings(name: &str) -> Settings {
    let usual = Settings { noise: 0.02, version: OLD_VERSION.into(), ..Settings::default() };
    match name {
        "speech" => {
            // Longer than the first sentence takes, so that the made-up past has the same first audio.
            Settings { mode: Mode::Speech, model: "simulated-voice".into(), ttft_ms: 600.0, rtf: 0.15, ..usual }
        }
        _ => Settings {
            mode: Mode::Text,
            ttft_ms: 80.0,
            itl_ms: 4.0,
            overhead: 0.15,
            compile_ms: 90.0,
            interference: 0.1,
            busy: 12,
            ..usual
        },
    }
}

/// Starts the servers and their story on a thread of their own, and returns the configuration that probes them.
pub fn start_servers() -> io::Result<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let start = |name| runtime.block_on(Simulator::start(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), settings(name)));
    let servers = [start(NAMES[0])?, start(NAMES[1])?, start(NAMES[2])?];
    let mut config = String::new();
    for (name, server) in NAMES.iter().zip(&servers) {
        config += &format!("[targets.{name}]\nurl = \"{0}\"\ndcgm_url = \"http://{0}/metrics\"\n", server.address());
    }
    config += &include_str!("demo.toml").replace("INTERVAL", &humantime::format_duration(INTERVAL).to_string());
    std::thread::Builder::new().name("simulator".into()).spawn(move || runtime.block_on(story(&servers[1])))?;
    Ok(config)
}

async fn story(server: &Simulator) {
    let usual = settings(NAMES[1]).overhead;
    sleep(Duration::from_secs(6)).await;
    loop {
        tracing::info!("demo: {} is upgraded, and its constraints get slower (simulated)", NAMES[1]);
        server.set(|settings| (settings.version, settings.overhead) = (NEW_VERSION.into(), 0.4));
        sleep(Duration::from_secs(27)).await;
        tracing::info!("demo: {} is rolled back (simulated)", NAMES[1]);
        server.set(|settings| (settings.version, settings.overhead) = (OLD_VERSION.into(), usual));
        sleep(Duration::from_secs(63)).await;
    }
}

/// Rounds as the servers would have given them before `now`, oldest first.
pub fn history(plan: &Plan, now: DateTime<Utc>) -> Vec<Round> {
    let mut all = Vec::new();
    for probe in &plan.probes {
        for (target, workload) in probe
            .targets
            .iter()
            .flat_map(|target| probe.workloads.iter().flatten().map(move |workload| (target, workload)))
        {
            let (target, probe, kind) = (target.clone(), probe.name.clone(), workload.ask.kind());
            all.push(Series { target, replica: "".into(), probe, workload: workload.name.clone(), kind });
        }
    }
    let (mut random, step) = (StdRng::seed_from_u64(1), TimeDelta::from_std(INTERVAL).unwrap_or_default());
    let times = (1..=ROUNDS_OF_HISTORY).rev().map(|ago| now - step * ago);
    times
        .flat_map(|time| all.iter().map(move |series| Round::new(time, series.clone())))
        .map(|round| fill(round, &mut random))
        .collect()
}

fn fill(mut round: Round, random: &mut StdRng) -> Round {
    let settings = settings(&round.series.target);
    let mut noisy = |value: f64| value * (1.0 + settings.noise * random.sample::<f64, _>(rand_distr::StandardNormal));
    let mut arm = |speed: Option<f64>| ArmSummary {
        requests: 1,
        ok: 1,
        good: 1,
        ttft: Some(Seconds(noisy(settings.ttft_ms + 2.0) / 1e3)),
        tokens_per_second: speed.map(|speed| TokensPerSecond(noisy(speed))),
        ..ArmSummary::default()
    };
    let (kind, free) = (round.series.kind, 1e3 / settings.itl_ms);
    round.control = arm(Some(free).filter(|_| kind != Kind::Tts));
    round.constrained = kind.is_constrained().then(|| arm(Some(free * (1.0 - settings.overhead))));
    let speeds = round.control.tokens_per_second.zip(round.constrained.as_ref().and_then(|arm| arm.tokens_per_second));
    round.overhead = speeds.map(|(control, constrained)| Overhead::between(control, constrained));
    round.speech =
        (kind == Kind::Tts).then(|| SpeechSummary { rtf: Some(noisy(settings.rtf)), ..SpeechSummary::default() });
    round.load.running_requests = Some(settings.busy.into());
    round.server_version = Some(settings.version);
    round
}
