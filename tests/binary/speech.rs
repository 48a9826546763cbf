//! Speech as a listener hears it, and the protocols that carry it.

use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::fixture::*;
use crate::lab;
use crate::scripted::{Script, Scripted};
use crate::support::{finish, program, run, send};

const KEY: &str = "sk-made-up-key";
/// It has 40 characters, which the simulator speaks in 2.4 s.
pub const TEXT: &str = "Your order has left. It comes on Friday.";

pub fn hear(url: &str, text: &str, flags: &[&str]) -> Value {
    let usual = [
        "probe",
        "--url",
        url,
        "--once",
        "--format",
        "json",
        "--api-key-env",
        "KEY",
        "--workload",
        "tts",
        "--prompt",
        text,
    ];
    finish(program(&[&usual[..], flags].concat()).env("KEY", KEY)).json()["requests"][0].take()
}

fn lead(record: &Value) -> Value {
    json!(record["first_audible_seconds"].as_f64().unwrap() - record["ttft_seconds"].as_f64().unwrap())
}

#[track_caller]
pub fn assert_violated(record: &Value, why: &str) {
    assert!(record["conformance"] == "violated" && record.to_string().contains(why), "{why}: {record}");
}

#[test]
fn audio_that_cannot_be_its_text_is_violated_and_says_why() {
    let server = simulator(&["--rtf", "0.001"]);
    for (settings, why) in
        [("character_ms=3", "too short"), ("character_ms=500", "too long"), ("character_ms=60&fault=noise", "noise")]
    {
        server.set(settings);
        assert_violated(&hear(&server.url, TEXT, &[]), why);
    }
}

#[test]
fn leading_silence_delays_the_first_sound_and_misses_its_slo() {
    let (server, folder) = (simulator(&["--rtf", "0.01", "--lead-silence-ms", "1500"]), Folder::new());
    assert_near(&lead(&hear(&server.url, TEXT, &[])), 1.5, 0.02);
    let config = quick_config(&server.url, "").replace("json-flat", "tts") + "slo.first_audible = '1s'";
    folder.write("c.toml", &config);
    let daemon = folder.daemon(&[]);
    daemon.reaches("first_audible_seconds_count", &[], 2.0);
    assert_eq!(daemon.metric("good_requests_total", &[]), Some(0.0));
}

#[test]
fn the_daemon_notices_shorter_audio_and_a_later_first_sound() {
    let (server, folder) = (simulator(&["--rtf", "0.002"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, "").replace("json-flat", "tts"));
    let daemon = folder.daemon(&[]);
    for signal in ["signal=audio_length", "signal=first_audible"] {
        daemon.becomes("signal_learning", &[signal], Some(0.0));
    }
    server.set("character_ms=35");
    daemon.becomes("finding", &["cause=audio_length_changed", "level=warning"], Some(1.0));
    assert!(daemon.command(&["explain"]).stdout.contains("shorter"));
    server.set("lead_silence_ms=1000");
    daemon.becomes("regression", &["signal=first_audible"], Some(1.0));
    daemon.becomes("finding", &["cause=first_token_later"], Some(1.0));
}

#[test]
fn each_vendor_gets_its_own_route_key_and_telephone_formats() {
    let server = simulator(&["--rtf", "0.01", "--api-key", KEY]);
    for backend in ["elevenlabs", "cartesia", "deepgram"] {
        for format in ["pcm", "mulaw", "alaw"] {
            let record = hear(&server.url, TEXT, &["--backend", backend, "--audio-format", format, "--voice", "v"]);
            assert_eq!(record["conformance"], "valid", "{backend}, {format}: {record}");
            assert_near(&record["audio_seconds"], 2.4, 0.01);
        }
    }
}

#[test]
fn a_websocket_is_opened_before_the_clock_starts_and_its_faults_are_named() {
    let server = simulator(&["--rtf", "0.01", "--api-key", KEY]);
    for backend in ["vllm", "sglang-omni"] {
        let record = hear(&server.url, TEXT, &["--backend", backend, "--websocket"]);
        assert!(record["conformance"] == "valid" && record["connect_seconds"].is_f64(), "{record}");
        assert_near(&record["audio_seconds"], 2.4, 0.01);
    }
    server.set("fault=error-500");
    assert_eq!(hear(&server.url, TEXT, &["--websocket"])["outcome"], "server_error");
    let without = Scripted::start(|_| None);
    assert_eq!(hear(&without.url, TEXT, &["--backend", "vllm", "--model", "m", "--websocket"])["outcome"], "rejected");
}

#[test]
fn a_websocket_that_always_says_24_khz_has_the_rate_of_the_servers_wav() {
    let server = simulator(&["--rtf", "0.01", "--model-rate", "44100"]);
    assert_near(&hear(&server.url, TEXT, &["--websocket"])["audio_seconds"], 2.4, 0.01);
}

#[test]
fn a_sweep_finds_the_most_streams_that_play_without_a_gap() {
    let (voice, body) = (simulator(&["--rtf", "0.01"]), json!({ "input": TEXT.repeat(2) }));
    let audio = send(|client| client.post(format!("{}/v1/audio/speech", voice.url)).json(&body)).unwrap().body;
    let ends = Mutex::new(Vec::new());
    // A fourth stream gets the rest of its audio long after its first second has played.
    let server = Scripted::start(move |asked| {
        let (mut ends, (first, rest)) = (ends.lock().unwrap(), audio.split_at(48_000));
        ends.retain(|end| *end > Instant::now());
        let millis = if ends.len() < 3 { 300 } else { 1800 };
        ends.push(Instant::now() + Duration::from_millis(millis - 50));
        asked.line.starts_with("POST").then(|| Script::of("audio/wav", vec![(0, first.into()), (millis, rest.into())]))
    });
    let line = format!("--base-url {} --model m --dataset tts", server.url);
    let swept = run(&Vec::from_iter(format!("sweep {line} --rounds 1").split(' '))).exits(0).stdout;
    assert!(swept.contains("plays 3 streams at once without a gap. At 4 streams,"), "{swept}");
    let result = run(&Vec::from_iter(format!("bench {line} --num-prompts 4 --format json").split(' '))).json();
    assert!(result["gapless_share"].as_f64() < Some(1.0) && result["mean_first_audible_ms"].is_f64(), "{result}");
    assert_near(&result["p99_underrun_ms"], 800.0, 400.0);
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_sdks_of_the_speech_vendors_hear_the_simulator() {
    let server = simulator(&["--rtf", "0.01", "--api-key", KEY]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lab.d/hear_with_sdks.py");
    let heard = finish(Command::new(lab::path("sdks").join("python")).args([script, &server.url, KEY, TEXT]));
    assert_eq!(heard.exits(0).json(), json!({ "elevenlabs": 19_200, "cartesia": 19_200, "deepgram": 19_200 }));
}

#[test]
#[ignore = "needs Piper"]
fn real_voices_are_valid_until_they_are_cut_repeated_or_replaced() {
    let (programs, folder) = (lab::path("speech"), Folder::new());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lab.d/record_voices.py");
    let mut record = Command::new(programs.join("python"));
    let recordings = finish(record.arg(script).arg(programs.join("../en")).arg(folder.path(""))).exits(0).json();
    assert_eq!(recordings.as_array().unwrap().len(), 9);
    for recording in recordings.as_array().unwrap() {
        let (file, rate) = (recording["file"].as_str().unwrap(), recording["rate"].as_u64().unwrap() as usize);
        let play = |audio: Vec<u8>| {
            let server = Scripted::posts(Script::of(&format!("audio/pcm; rate={rate}"), vec![(0, audio)]));
            let flags = ["--backend", "generic", "--model", "m", "--audio-format", "pcm"];
            hear(&server.url, recording["text"].as_str().unwrap(), &flags)
        };
        let (audio, mut random) = (std::fs::read(file).unwrap(), StdRng::seed_from_u64(1));
        let whole = play(audio.clone());
        eprintln!("{file}: {} s, first sound after {} s", whole["audio_seconds"], lead(&whole));
        assert_eq!(whole["conformance"], "valid", "{whole}");
        let sizes: Vec<u16> =
            audio.chunks(2).map(|pair| i16::from_le_bytes([pair[0], pair[1]]).unsigned_abs()).collect();
        let loudest = sizes.iter().max().unwrap();
        let onset = sizes.iter().position(|size| *size > loudest / 30).unwrap();

        let led = play([vec![0; 3 * rate], audio.clone()].concat());
        assert_near(&lead(&led), lead(&whole).as_f64().unwrap() + 1.5, 0.02);
        assert_violated(&play(audio[..2 * (onset + rate / 8)].to_vec()), "too short");
        assert_eq!(play(audio.repeat(5))["conformance"], "violated", "five times");
        let (start, phrase) = (&audio[..2 * (onset + 2 * rate)], &audio[2 * (onset + rate / 2)..][..rate / 2 * 6]);
        assert_eq!(play([start, &phrase.repeat(12)].concat())["conformance"], "violated", "stuck on a phrase");
        assert_violated(&play([audio.clone(), vec![0; 120 * rate]].concat()), "too long");
        let hiss: Vec<u8> = (0..3 * rate / 2).flat_map(|_| random.random_range(-200..200_i16).to_le_bytes()).collect();
        let hissing = play([hiss, audio.clone()].concat());
        assert!(hissing["conformance"] == "valid" && lead(&hissing).as_f64() > Some(1.48), "{hissing}");
        let noise = sizes.iter().flat_map(|_| random.random_range(-8000..8000_i16).to_le_bytes());
        assert_violated(&play(noise.collect()), "noise");
    }
}
