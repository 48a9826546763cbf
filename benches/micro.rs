//! What each step of the measuring path costs: `cargo bench`.

use std::hint::black_box;

use chrono::{DateTime, TimeDelta};
use decodewatch::internals::*;
use divan::Bencher;

const CHUNK: &str = r#"{"id":"chatcmpl-5f1c0a9e7b3d4e62","object":"chat.completion.chunk","created":1798190000,"model":"m","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":{"prompt_tokens":37,"total_tokens":61,"completion_tokens":24}}"#;

fn main() {
    divan::main();
}

fn series(target: usize) -> Series {
    Series {
        target: target.to_string().as_str().into(),
        replica: "".into(),
        probe: "p".into(),
        workload: "w".into(),
        kind: Kind::Json,
    }
}

/// One event, as it comes in a read.
#[divan::bench]
fn framing(bencher: Bencher) {
    let (mut framer, read) = (Framer::new(1 << 20), format!("data: {CHUNK}\n\n"));
    bencher.bench_local(|| framer.feed(black_box(read.as_bytes()), &mut |frame| _ = black_box(frame.data)));
}

/// One of vLLM's chunks.
#[divan::bench]
fn event_decoding(bencher: Bencher) {
    let target = Target::new("t".into(), "localhost".parse().unwrap());
    let call = Call::to(&target, Arm::Control);
    let decode = request(GENERIC, &call, &Generation::Text(TextGeneration::new("p", None, 1)), &Fitted::default())
        .unwrap()
        .decoder;
    bencher.bench(|| decode(black_box(CHUNK.as_bytes()), &mut |event| _ = black_box(event)).unwrap());
}

/// One valid answer of about 250 bytes.
#[divan::bench(args = ["schema", "cut schema", "regex", "grammar"])]
fn conformance(bencher: Bencher, kind: &str) {
    let item = r#"{"name":"a brass lamp","count":12}"#;
    let answer = format!("[{}]", [item; 7].join(","));
    let properties =
        serde_json::json!({ "name": { "type": "string", "maxLength": 30 }, "count": { "type": "integer" } });
    let constraint = match kind {
        "regex" => Constraint::Regex(r#"\[(\{"name":"[a-z ]+","count":[0-9]+\},?)+\]"#.into()),
        "grammar" => {
            let rules = [
                r#"root ::= "[" item ("," item)* "]""#,
                r#"item ::= "{\"name\":\"" [a-z ]+ "\",\"count\":" [0-9]+ "}""#,
            ];
            Constraint::Grammar(rules.join("\n").into())
        }
        _ => Constraint::Schema(serde_json::json!({ "type": "array", "items": { "properties": properties } }).into()),
    };
    let (answer, finish) =
        if kind == "cut schema" { (&answer[..answer.len() - 9], Finish::Length) } else { (&*answer, Finish::Stop) };
    let checker = Checker::new(&constraint).unwrap();
    assert!(matches!(checker.check(answer, finish).conformance, Conformance::Valid | Conformance::Truncated));
    bencher.bench(|| checker.check(black_box(answer), finish));
}

/// One round of a series that has been learned.
#[divan::bench]
fn detector(bencher: Bencher) {
    let (mut detector, mut round) = (Detector::new(Default::default()), Round::new(DateTime::UNIX_EPOCH, series(0)));
    let mut observe = || {
        let noisy = |value: f64| value * rand::random_range(0.98..1.02);
        let (free, constrained) = (TokensPerSecond(noisy(80.0)), TokensPerSecond(noisy(60.0)));
        let arm = |speed| ArmSummary {
            tokens_per_second: Some(speed),
            ttft: Some(Seconds(noisy(0.1))),
            ..Default::default()
        };
        (round.control, round.constrained, round.overhead) =
            (arm(free), Some(arm(constrained)), Some(Overhead::between(free, constrained)));
        (round.time, round.load.running_requests) = (round.time + TimeDelta::minutes(1), Some(noisy(20.0)));
        detector.observe(&round)
    };
    (0..1000).for_each(|_| drop(observe()));
    bencher.bench_local(observe);
}

/// The counters and histograms of so many series.
#[divan::bench(args = [100, 1000], sample_count = 5)]
fn scrape(bencher: Bencher, count: usize) {
    let metrics = Metrics::default();
    let _held: Vec<_> = (0..count).map(|target| metrics.series(&series(target))).collect();
    bencher.bench(|| metrics.render(&Status::default(), &mut std::io::sink()).unwrap());
}
