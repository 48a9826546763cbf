//! Replies that servers and gateways really send, each with the record that it must give.

use base64::Engine;
use serde_json::{Value, json};

use crate::scripted::*;
use crate::support::run;

const TEXT: &[&str] = &["--workload", "text"];
const WORDS: [&str; 4] = ["Ça", " coûte", " 5 €", " 🙂"];

fn record(server: Scripted, args: &[&str]) -> Value {
    let ca = tls_file("ca");
    let fixed = [
        "probe",
        "--url",
        &server.url,
        "--backend",
        "vllm",
        "--model",
        "m",
        "--once",
        "--ca-file",
        &ca,
        "--timeout",
        "4s",
        "--format",
        "json",
    ];
    let record = run(&[&fixed, args].concat()).json()["requests"][0].take();
    // Only a refusal of the request's fields is tried again, with other fields.
    let sent = server.asked().iter().filter(|asked| asked.line.starts_with("POST")).count();
    assert!(sent == 1 || matches!(record["status"].as_u64(), Some(400 | 422)), "{sent} requests for {record}");
    record
}

/// Each case is tried over plain HTTP and over TLS, which have a transport each.
///
/// All but the timings must be right every time. Times may be off by a third, and get three tries, as the machine is
/// noisy; each wrong method would be off by half or more.
fn check(args: &[&str], cases: Vec<(&str, Script, Value)>) {
    let is_right = |got: &Value, want: &Value| match (got.as_f64(), want.as_f64()) {
        (Some(got), Some(near)) if want.is_f64() => (got - near).abs() <= near / 3.0,
        _ => got == want,
    };
    let check_on = |serve: fn(Script) -> Scripted| {
        for (name, script, want) in &cases {
            let mut tries =
                (0..3).map(|_| record(serve(script.clone()), args)).inspect(|got| eprintln!("{name}: {got}"));
            let is_timed_right = |got: Value| {
                let mut wrong =
                    want.as_object().unwrap().iter().filter(|(key, want)| !is_right(&got[key], want)).peekable();
                let is_right = wrong.peek().is_none();
                wrong.for_each(|(key, want)| assert!(want.is_f64(), "{name}: wanted {key} to be {want}"));
                is_right
            };
            assert!(tries.any(is_timed_right), "{name}: wanted {want}");
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check_on(Scripted::posts_over_tls));
        check_on(Scripted::posts);
    });
}

/// The first at 300 ms and then one each 100 ms; `end` comes with the last.
fn paced(events: impl IntoIterator<Item = String>, end: &[&str]) -> Writes {
    let mut writes: Writes = (3..).map(|step| step * 100).zip(events.into_iter().map(Vec::from)).collect();
    writes.push((writes.last().unwrap().0, end.concat().into()));
    writes
}

fn words(end: &[&str]) -> Writes {
    paced(WORDS.map(content), end)
}

fn plain() -> Writes {
    words(&[&finish("stop"), &usage(4), DONE])
}

fn good(more: Value) -> Value {
    let mut want = json!({ "outcome": "ok", "text": WORDS.concat(), "output_tokens": 4, "ttft_seconds": 0.3, "tpot_seconds": 0.1, "buffered": false });
    want.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    want
}

fn failed(outcome: &str) -> Value {
    json!({ "outcome": outcome, "ttft_seconds": null, "tpot_seconds": null, "duration_seconds": null })
}

#[test]
fn framing_changes_nothing() {
    let replaced = |old: &str, new: &str| {
        plain()
            .into_iter()
            .map(|(at, bytes)| (at, String::from_utf8(bytes).unwrap().replace(old, new).into()))
            .collect()
    };
    let bytewise =
        plain().into_iter().flat_map(|(at, bytes)| bytes.into_iter().map(move |byte| (at, vec![byte]))).collect();
    let preceded = |first: &str| [at_once(&[first]), plain()].concat();
    let cases = [
        ("plain", plain()),
        ("CR", replaced("\n", "\r")),
        ("data over two lines", replaced("\"choices\":", "\r\ndata:\"choices\":")),
        ("a byte at a time", bytewise),
        ("no terminator", replaced(DONE, "")),
        ("keep-alives and other events", preceded("\u{feff}: ping\n\nevent: ping\ndata: pong\n\nretry: 5\ndata:\n\n")),
        ("a role first", preceded(&delta(json!({ "role": "assistant", "content": "" })))),
        ("a filter's verdict first", preceded(&event(json!({ "choices": [], "prompt_filter_results": [] })))),
        ("an event of 1 MiB", preceded(&event(json!({ "choices": [], "padding": "x".repeat(1 << 20) })))),
    ];
    check(TEXT, cases.map(|(name, writes)| (name, Script::events(writes), good(json!({})))).into());
}

#[test]
fn a_character_that_is_cut_between_its_surrogates_is_joined() {
    let halves = [r"a\ud83d", r"\ude42b"].map(|half| content("half").replace("half", half));
    let script = Script::events(paced(halves, &[&finish("stop"), DONE]));
    check(&["--regex", "a🙂b"], vec![("cut", script, json!({ "text": "a🙂b", "conformance": "valid" }))]);
}

#[test]
fn tokens_are_counted_as_the_server_made_them() {
    let stop = finish("stop");
    let counted = (4..).zip(WORDS).map(|(count, word)| {
        event(json!({ "choices": [{ "delta": { "content": word } }], "usage": { "completion_tokens": count * 2 } }))
    });
    let thought =
        |thinking: [String; 2]| paced(thinking.into_iter().chain(WORDS.map(content)), &[&stop, &usage(6), DONE]);
    let hidden = event(
        json!({ "choices": [], "usage": { "completion_tokens": 104, "completion_tokens_details": { "reasoning_tokens": 100 } } }),
    );
    let whole = json!({ "choices": [{ "message": { "content": "all" }, "finish_reason": "stop" }], "usage": { "completion_tokens": 30 } });
    let unpaced =
        json!({ "outcome": "ok", "buffered": true, "tpot_seconds": null, "itl_seconds": null, "output_tokens": 30 });
    let reasoned = good(json!({ "output_tokens": 6, "answer_tokens": 4 }));
    let events = Script::events;
    check(
        TEXT,
        vec![
            ("no usage", events(words(&[&stop, DONE])), good(json!({ "token_source": "chunks" }))),
            (
                "late usage",
                events([words(&[&stop]), vec![(1500, (usage(4) + DONE).into())]].concat()),
                good(json!({ "token_source": "usage", "duration_seconds": 0.6 })),
            ),
            (
                "several a chunk",
                events(words(&[&stop, &usage(16), DONE])),
                good(json!({ "output_tokens": 16, "tpot_seconds": 0.02 })),
            ),
            (
                "the first held back",
                events(paced(counted, &[&stop, DONE])),
                good(json!({ "output_tokens": 14, "tpot_seconds": 0.05 })),
            ),
            (
                "reasoning",
                events(thought(["a", "b"].map(|text| delta(json!({ "reasoning": text }))))),
                reasoned.clone(),
            ),
            ("reasoning in the content", events(thought(["<think>a", "</think>\n"].map(content))), reasoned),
            ("hidden reasoning", events(words(&[&stop, &hidden, DONE])), good(json!({ "output_tokens": 104 }))),
            (
                "one token",
                events(at_once(&[&content("a"), &stop, &usage(1), DONE])),
                json!({ "outcome": "ok", "tpot_seconds": null, "buffered": false }),
            ),
            (
                "held back by a proxy",
                events(at_once(&[&content("a").repeat(30), &stop, &usage(30), DONE])),
                unpaced.clone(),
            ),
            ("not streamed", Script::json(200, whole), unpaced),
            ("left open after its end", events(plain()).ending(Ending::Hang), good(json!({}))),
        ],
    );
}

#[test]
fn other_shapes_of_a_reply_give_the_same_record() {
    let closed = |choice: Value, usage: Value| event(json!({ "choices": [choice], "usage": usage }));
    let thought = |shape: Value| paced([delta(shape)].into_iter().chain(WORDS.map(content)), &[&finish("stop"), DONE]);
    let after_thought = || good(json!({ "output_tokens": 5, "reasoning_tokens": 1 }));
    let cumulative = (1..=4).map(|count| content(&WORDS[..count].concat()));
    let whole = json!({ "message": { "content": WORDS.concat() }, "finish_reason": "stop" });
    let unseen = json!({ "prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 33 });
    let cases = [
        (thought(json!({ "content": [{ "type": "thinking", "thinking": "Hm" }] })), after_thought()),
        (thought(json!({ "reasoning_details": [{ "type": "reasoning.summary", "summary": "Hm" }] })), after_thought()),
        (thought(json!({ "content": "Hm.</think>" })), after_thought()),
        (
            words(&[&closed(json!({ "finish_reason": "stop" }), unseen)]),
            good(json!({ "output_tokens": 24, "answer_tokens": 4 })),
        ),
        (
            words(&[&closed(json!({ "finish_reason": "stop", "usage": { "completion_tokens": 4 } }), Value::Null)]),
            good(json!({ "token_source": "usage", "sent_twice": false })),
        ),
        (words(&[&closed(whole, Value::Null)]), good(json!({ "sent_twice": true }))),
        (paced(cumulative, &[&finish("stop"), DONE]), good(json!({ "sent_twice": true }))),
        (words(&[&finish("MAX_TOKENS")]), good(json!({ "finish": "length" }))),
        (words(&[&finish("end_turn")]), good(json!({ "finish": "stop" }))),
        (words(&[&finish("insufficient_system_resource")]), failed("server_error")),
    ];
    check(
        &["--workload", "text"],
        cases.into_iter().map(|(writes, want)| ("shape", Script::events(writes), want)).collect(),
    );
    let cut = Script::events(at_once(&[&content("12"), &finish("stop"), &usage(2), DONE]));
    check(&["--regex", "[0-9]{3}", "--max-tokens", "2"], vec![("cut", cut, json!({ "conformance": "truncated" }))]);
}

#[test]
fn every_failure_has_its_outcome_and_no_timings() {
    let begun = |end: &[&str]| Script::events(at_once(&[&content("a"), &end.concat()]));
    let refusal = |status| Script::json(status, json!({ "error": { "message": "no" } }));
    let pings = Script::events(
        (0..60).map(|n| (n * 100, if n == 0 { content("a") } else { ": ping\n\n".into() }.into())).collect(),
    );
    let endless = |piece: String| Script::events(vec![(0, piece.into()); 64]).ending(Ending::Hang);
    let died = event(json!({ "error": { "message": "engine died" } }));
    check(
        TEXT,
        vec![
            (
                "an error event",
                begun(&[&died, DONE]),
                json!({ "outcome": "server_error", "error": "engine died", "request_id": "c1" }),
            ),
            ("a named error event", begun(&["event: error\ndata: overloaded\n\n"]), failed("server_error")),
            ("an abort", begun(&[&finish("abort"), DONE]), failed("server_error")),
            ("an early end", begun(&[]), failed("incomplete")),
            ("an end inside an event", begun(&["data: {\"choi"]), failed("incomplete")),
            ("a terminator without a finish reason", begun(&[DONE]), failed("incomplete")),
            ("a cut connection", begun(&[]).ending(Ending::Cut), failed("incomplete")),
            ("nothing but keep-alives", pings, failed("timeout")),
            ("a garbled event", begun(&["data: {\"choi\n\n", &finish("stop"), DONE]), failed("malformed")),
            ("a web page", Script::of("text/html", at_once(&["<html>Sign in</html>"])), failed("malformed")),
            ("an endless line", endless("x".repeat(1 << 20)), failed("too_large")),
            ("an endless reply", endless(content(&"x".repeat(1 << 19))), failed("too_large")),
            ("no tokens", Script::events(at_once(&[&finish("stop"), &usage(0), DONE])), failed("empty")),
            ("an error with status 200", refusal(200), failed("server_error")),
            ("403", refusal(403), failed("auth")),
            ("429", refusal(429), failed("rate_limited")),
            (
                "422",
                refusal(422).header("x-request-id", "r7"),
                json!({ "outcome": "rejected", "error": "HTTP 422: no", "request_id": "r7" }),
            ),
            ("a redirect", refusal(307).header("location", "/elsewhere"), failed("rejected")),
            ("an error that never ends", refusal(500).ending(Ending::Hang), json!({ "error": "HTTP 500: no" })),
            ("compressed", begun(&[]).header("content-encoding", "gzip"), failed("malformed")),
            ("502", refusal(502), failed("server_error")),
        ],
    );
}

#[test]
fn an_answer_is_judged_by_its_constraint_and_its_ending() {
    let judged = |output: String, reason: &str, conformance: &str| {
        (
            "judged",
            Script::events(at_once(&[&output, &finish(reason), DONE])),
            json!({ "outcome": "ok", "conformance": conformance }),
        )
    };
    let thinking = || delta(json!({ "reasoning_content": "hm" }));
    check(
        &["--regex", "[0-9]{3}"],
        vec![
            judged(content("123"), "length", "valid"),
            judged(content("12"), "length", "truncated"),
            judged(content("12"), "stop", "violated"),
            judged(content("123 and more"), "length", "violated"),
            judged(content("Hm.</think> 123"), "stop", "valid"),
            judged(thinking(), "length", "truncated"),
            judged(thinking(), "stop", "violated"),
        ],
    );
    let call = |name: &str, arguments: &str| {
        delta(json!({ "tool_calls": [{ "index": 0, "function": { "name": name, "arguments": arguments } }] }))
    };
    let whole = |id: &str| {
        delta(json!({ "tool_calls": [{ "id": id, "function": { "name": "f", "arguments": "{\"a\":1}" } }] }))
    };
    let folder = tempfile::tempdir().unwrap();
    let tool = folder.path().join("tool.json");
    std::fs::write(&tool, r#"{"name": "f", "parameters": {"type": "object", "required": ["a"]}}"#).unwrap();
    check(
        &["--tool", tool.to_str().unwrap()],
        vec![
            judged(call("f", "{\"a\"") + &call("", ":1}"), "tool_calls", "valid"),
            judged(whole("1") + &whole("2"), "tool_calls", "valid"),
            judged(call("f", "{}"), "tool_calls", "violated"),
            judged(call("g", "{\"a\":1}"), "tool_calls", "violated"),
            judged(content("{\"a\":1}"), "stop", "violated"),
        ],
    );
}

#[test]
fn speech_is_timed_from_its_first_sample() {
    let second: Vec<u8> =
        (0..24_000).flat_map(|n| (((f64::from(n) / 17.0).sin() * 9000.0) as i16).to_le_bytes()).collect();
    let header =
        b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\x01\0\x01\0\xc0\x5d\0\0\x80\xbb\0\0\x02\0\x10\0data\xff\xff\xff\xff"
            .to_vec();
    let encoded =
        event(json!({ "type": "speech.audio.delta", "audio": base64::prelude::BASE64_STANDARD.encode(&second) }));
    let events =
        |end: String| Script::events(vec![(300, encoded.clone().into()), (800, (encoded.clone() + &end).into())]);
    let wav = |samples: Writes| Script::of("audio/wav", [vec![(0, header.clone())], samples].concat());
    let spoken = json!({ "outcome": "ok", "conformance": "valid", "ttft_seconds": 0.3, "audio_seconds": 2.0, "rtf": 0.4, "tpot_seconds": null });
    check(
        &["--workload", "tts", "--audio-format", "pcm"],
        vec![
            ("a header long before", wav(vec![(300, second.clone()), (800, second.clone())]), spoken.clone()),
            ("raw", Script::of("audio/pcm", vec![(300, second.clone()), (800, second.clone())]), spoken.clone()),
            ("events", events(event(json!({ "type": "speech.audio.done" }))), spoken),
            (
                "a rate in a header",
                Script::of("audio/pcm", vec![(0, second.clone())]).header("x-sample-rate", "12000"),
                json!({ "audio_seconds": 2.0 }),
            ),
            ("events that just stop", events(String::new()), failed("incomplete")),
            (
                "a player that runs dry",
                wav(vec![(0, second[..4800].into()), (1100, second.clone())]),
                json!({ "underrun_seconds": 1.0 }),
            ),
            ("silence", wav(vec![(0, vec![0; 48_000])]), json!({ "outcome": "ok", "conformance": "violated" })),
            ("an error with status 200", Script::json(200, json!({ "error": "died" })), failed("server_error")),
            ("mislabelled", Script::events(vec![(0, [&header[..], &second].concat())]), json!({ "outcome": "ok" })),
            ("a header alone", wav(Vec::new()), failed("empty")),
            ("no audio", Script::json(200, json!({ "detail": "no such voice" })), failed("malformed")),
        ],
    );
}

#[test]
fn a_call_that_was_lost_is_a_bad_answer_and_one_that_came_twice_is_not() {
    let folder = crate::fixture::Folder::new();
    let tools = folder.write("tools.json", r#"[{"name": "find", "parameters": {"type": "object"}}, {"name": "book"}]"#);
    let reply = |deltas: &[String], reason| Script::events(paced(deltas.to_vec(), &[&finish(reason), DONE]));
    let said = |text: &str, reason| reply(&[content(text)], reason);
    let piece = |index: u32, arguments: &str| {
        delta(json!({ "tool_calls": [{ "index": index, "function": { "name": "find", "arguments": arguments } }] }))
    };
    let twice = [0, 1].map(|index| [piece(index, "{\"a\":"), piece(index, "1}"), piece(index, "{\"a\": 1}")]).concat();
    let bad = |reason: Option<&str>| json!({ "outcome": "ok", "bad_answer": reason });
    let routed = json!({ "error": { "message": "Provider returned error", "metadata": { "raw": "{\"error\":{\"message\":\"No such tool.\"}}" } } });
    check(
        &["--tool", &tools],
        vec![
            ("announced", said("I will look.", "tool_calls"), bad(Some("no_call"))),
            ("own notation", said("call:default_api:find{a:1}", "stop"), bad(Some("leaked_markup"))),
            ("as code", said("functions.find(a=1)", "stop"), bad(Some("leaked_markup"))),
            (
                "named in words",
                said("I could find (or book) it, with `api.find(a=1)` or find(a=1).", "stop"),
                bad(None),
            ),
            ("other spacing", reply(&twice, "tool_calls"), json!({ "conformance": "valid", "sent_twice": true })),
            (
                "a router's error",
                Script::events(at_once(&[&event(routed)])),
                json!({ "error": "Provider returned error: No such tool." }),
            ),
        ],
    );
}
