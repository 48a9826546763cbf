//! A small simulated fleet with a past, in which one server loses its headroom for masks, and gets it back.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::sleep;

use crate::config::Plan;
use crate::model::{Answers, ArmSummary, Bursts, DAEMON_BURST, Round, Seconds, Series, SpeechSummary};
use crate::probe::{Look, Measured, Room, SimulatedRounds};
use crate::simulator::{Mode, OfflineEngine, Settings, Simulator};

const NAMES: [&str; 3] = ["chat-east", "chat-west", "speech"];
const INTERVAL: Duration = Duration::from_secs(3);
const ROUNDS_OF_HISTORY: i32 = 100;
/// The new version's masks are slower everywhere, and most of all in this field. No lone request shows that.
const SLOW_FIELD: &str = "email";
/// What a real socket adds to the first token.
const NETWORK_MS: f64 = 2.0;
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
            overhead: 0.0,
            mask_ms: 0.02,
            compile_ms: 90.0,
            interference: 0.1,
            arrivals: 4.0,
            prefill_ms: 25.0,
            own_prefill_ms: 25.0,
            batch_slowdown: 0.005,
            jitter: 0.02,
            slow_field_ms: 2.5,
            ..usual
        },
    }
}

/// Starts the servers and their scripted changes on a thread of their own, and returns the configuration that
/// probes them.
pub fn start_servers() -> io::Result<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let start = |name| runtime.block_on(Simulator::start(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)), settings(name)));
    let servers = [start(NAMES[0])?, start(NAMES[1])?, start(NAMES[2])?];
    let mut config = String::new();
    for (name, server) in NAMES.iter().zip(&servers) {
        config += &format!("[targets.{name}]\nurl = \"{0}\"\ndcgm_url = \"http://{0}/metrics\"\n", server.address());
        config += "self_hosted = true\n";
        config +=
            "prices = { million_input_tokens = 0.1, million_output_tokens = 0.4, million_speech_characters = 4 }\n";
    }
    config += &include_str!("demo.toml").replace("INTERVAL", &humantime::format_duration(INTERVAL).to_string());
    std::thread::Builder::new().name("simulator".into()).spawn(move || runtime.block_on(story(&servers[1])))?;
    Ok(config)
}

async fn story(server: &Simulator) {
    sleep(Duration::from_secs(6)).await;
    loop {
        tracing::info!("demo: {} is upgraded, and its masks get slower (simulated)", NAMES[1]);
        server.set(|settings| {
            (settings.version, settings.mask_ms, settings.slow_field) = (NEW_VERSION.into(), 0.3, SLOW_FIELD.into());
        });
        sleep(Duration::from_secs(45)).await;
        tracing::info!("demo: {} is rolled back (simulated)", NAMES[1]);
        server.set(|changed| *changed = settings(NAMES[1]));
        sleep(Duration::from_secs(45)).await;
    }
}

/// Rounds as the servers would have given them before `now`, oldest first.
pub fn history(plan: &Plan, now: DateTime<Utc>) -> Vec<Measured> {
    let (mut all, mut random) = (Vec::new(), StdRng::seed_from_u64(1));
    for (probe, target) in plan.probes.iter().flat_map(|probe| probe.targets.iter().map(move |name| (probe, name))) {
        for workload in probe.workloads.iter().flatten() {
            let (name, kind) = (workload.name.clone(), workload.generation.kind());
            let series =
                Series { target: target.clone(), replica: "".into(), probe: probe.name.clone(), workload: name, kind };
            let settings = Settings { seed: random.random(), ..settings(target) };
            // The live server has these prompts in its cache.
            let ttft_ms = settings.ttft_ms + NETWORK_MS;
            let mut engine = OfflineEngine::new(Settings { ttft_ms, own_prefill_ms: 0.0, ..settings });
            let mut text =
                SimulatedRounds::new(series.clone(), &workload.generation, probe.method.requests as usize).ok();
            for ago in (1..=ROUNDS_OF_HISTORY).rev() {
                let mut measured = match &mut text {
                    Some(rounds) => rounds.next(&mut engine, now),
                    None => Measured::of(
                        speech_round(Round::new(now, series.clone()), &engine.settings, &mut random),
                        Vec::new(),
                    ),
                };
                if let Some(rounds) = text.as_mut().filter(|_| probe.method.bursts != Bursts::Never && ago % 4 == 0) {
                    rounds.burst(&mut engine, &mut measured, &mut Room::default(), (Look::Asked, DAEMON_BURST));
                }
                let Measured { mut round, profile, .. } = measured;
                round.time = now - TimeDelta::from_std(INTERVAL).unwrap_or_default() * ago;
                if kind.is_constrained() {
                    round.answers = Answers {
                        checked: Some(probe.method.requests.into()),
                        bad_ratio: Some(0.0),
                        cut_ratio: Some(0.0),
                    };
                }
                round.server_version = Some(OLD_VERSION.into());
                all.push(Measured { profile, ..Measured::of(round, Vec::new()) });
            }
        }
    }
    all.sort_by_key(|measured| measured.round.time);
    all
}

fn speech_round(mut round: Round, settings: &Settings, random: &mut StdRng) -> Round {
    let mut noisy = |value: f64| value * (1.0 + settings.noise * random.sample::<f64, _>(rand_distr::StandardNormal));
    let ttft = Some(Seconds(noisy(settings.ttft_ms) / 1e3));
    round.control = ArmSummary { requests: 1, ok: 1, good: 1, ttft, ..ArmSummary::default() };
    round.speech = Some(SpeechSummary {
        rtf: Some(noisy(settings.rtf)),
        first_audible: ttft,
        audio_per_character: Some(Seconds(settings.character_ms / 1e3)),
        ..SpeechSummary::default()
    });
    round.load.running_requests = Some(settings.busy.into());
    round
}
