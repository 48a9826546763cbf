//! Small inputs that would take far more memory than their bytes, each under a cap of half the sidecar's limit.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::fixture::*;
use crate::scripted::{self, DONE, Script, Scripted, at_once, content};
use crate::support::{Ended, capped, finish};

const MIB: usize = 1 << 20;
const SPEECH: [&str; 4] = ["--workload", "tts", "--prompt", "Hi."];

fn run(args: &[&str]) -> Ended {
    finish(&mut capped(256, args))
}

/// The record of one request.
fn record(url: &str, flags: &[&str]) -> Value {
    let fixed = ["probe", "--url", url, "--backend", "vllm", "--model", "m", "--once", "--format", "json"];
    run(&[&fixed, flags].concat()).json()["requests"][0].take()
}

/// A server that answers any request with `head`, then sends `piece` until the client hangs up, and reads nothing.
fn flood(head: fn(&[String]) -> String, piece: &[u8]) -> String {
    let (listener, pieces) = (TcpListener::bind("127.0.0.1:0").unwrap(), piece.repeat(MIB / piece.len()));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let lines = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let _ = stream.write_all(head(&lines).as_bytes());
            while !head(&lines).contains("404") && stream.write_all(&pieces).is_ok() {}
        }
    });
    url
}

const NOT_FOUND: &str = "HTTP/1.1 404 X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

#[test]
fn a_websocket_server_that_pings_and_reads_nothing_is_cut_off() {
    let upgrade = |lines: &[String]| {
        let key =
            lines.iter().find_map(|line| line.to_lowercase().starts_with("sec-websocket-key: ").then(|| &line[19..]));
        let Some(accept) = key.map(|key| derive_accept_key(key.as_bytes())) else { return NOT_FOUND.into() };
        format!("HTTP/1.1 101 X\r\nupgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-accept: {accept}\r\n\r\n")
    };
    let url = flood(upgrade, &[&[0x89, 125], &[b'x'; 125][..]].concat());
    assert_eq!(record(&url, &[&SPEECH[..], &["--websocket"]].concat())["outcome"], "too_large");
}

#[test]
fn audio_in_tiny_chunks_is_too_large_like_any_other() {
    let head = |lines: &[String]| match lines[0].starts_with("POST") {
        true => "HTTP/1.1 200 X\r\ncontent-type: audio/pcm\r\ntransfer-encoding: chunked\r\n\r\n".into(),
        false => NOT_FOUND.into(),
    };
    assert_eq!(record(&flood(head, b"2\r\n\0\0\r\n"), &SPEECH)["outcome"], "too_large");
}

#[test]
fn audio_of_millions_of_empty_frames_is_refused() {
    let page = |flags: u8, granule: u64, segments: &[u8], body: &[u8]| {
        [b"OggS\0", &[flags][..], &granule.to_le_bytes(), &[0; 12], &[segments.len() as u8], segments, body].concat()
    };
    let mut ogg = page(2, 0, &[12], b"OpusHead\x01\x01\0\0");
    (1..50_000).for_each(|number| ogg.extend(page(0, 255 * number, &[0; 255], &[])));
    let record = record(&Scripted::posts(Script::of("audio/ogg", vec![(0, ogg)])).url, &SPEECH);
    assert!(record["error"].as_str().unwrap().contains("more frames than the limit"), "{record}");
}

#[test]
fn json_of_millions_of_values_is_not_built() {
    let (values, folder) = ("[[[[0]]]],".repeat(MIB / 10), Folder::new());
    let page = format!(r#"{{"data": [{}0]}}"#, values.repeat(7));
    let listing = Scripted::start(move |_| Some(Script::of("application/json", at_once(&[&page]))));
    assert!(run(&["probe", "--url", &listing.url]).code.is_some_and(|code| code == 1 || code == 2));

    let answer =
        [content("["), content(&values).repeat(7), content("0]"), scripted::finish("stop"), DONE.into()].concat();
    let schema = folder.write("s.json", r#"{"type": "array", "minItems": 1}"#);
    let record = record(&Scripted::posts(Script::events(at_once(&[&answer]))).url, &["--schema", &schema]);
    assert_eq!((&record["outcome"], &record["conformance"]), (&json!("ok"), &json!("unchecked")));
}

/// Its automaton takes about 8 MB.
fn costly_schema(index: usize) -> Value {
    let name = json!({ "type": "string", "pattern": format!(r"^\p{{L}}{{2,30}} \p{{L}}{{2,{}}}$", 40 + index % 20) });
    json!({ "type": "object", "properties": { "name": name }, "required": ["name"], "description": index.to_string() })
}

#[test]
fn each_of_many_tools_with_costly_patterns_is_checked() {
    let tool = |index| json!({ "type": "function", "function": { "name": format!("tool{index}"), "parameters": costly_schema(index) } });
    let folder = Folder::new();
    let tools = folder.write("tools.json", &Value::from_iter((0..128).map(tool)).to_string());
    for (name, want) in [("Ada Lovelace", "valid"), ("R2 D2", "violated")] {
        let call =
            json!({ "index": 0, "function": { "name": "tool127", "arguments": json!({ "name": name }).to_string() } });
        let reply =
            at_once(&[&scripted::delta(json!({ "tool_calls": [call] })), &scripted::finish("tool_calls"), DONE]);
        assert_eq!(record(&Scripted::posts(Script::events(reply)).url, &["--tools", &tools])["conformance"], want);
    }
}

#[test]
fn the_costly_schemas_of_a_traffic_file_are_not_all_held() {
    let line = |index| format!("{}\n", json!({ "prompt": "Name someone.", "schema": costly_schema(index) }));
    let folder = Folder::new();
    let traffic = folder.write("traffic.jsonl", &String::from_iter((0..48).map(line)));
    let server =
        Scripted::posts(Script::events(at_once(&[&content(r#"{"name": "R2 D2"}"#), &scripted::finish("stop"), DONE])));
    let flags = ["--backend", "vllm", "--model", "m", "--dataset-path", &traffic];
    let ended = run(&[&["bench", "--base-url", &server.url, "--format", "json"], &flags[..]].concat());
    assert_eq!(ended.json()["conformance"]["violated"], 48, "{ended:?}");
}

#[test]
fn thousands_of_unicode_classes_are_not_parsed() {
    let folder = Folder::new();
    let grammar = folder.write("g.lark", &format!("start: /{}/", r"\w".repeat(100_000)));
    let schema = folder
        .write("s.json", &json!({ "type": "string", "pattern": format!("(?i){}", r"\PL".repeat(3000)) }).to_string());
    let server = Scripted::posts(Script::events(at_once(&[&content(r#""é""#), &scripted::finish("stop"), DONE])));
    for flags in [["--grammar", &grammar], ["--schema", &schema], ["--regex", &r"\w".repeat(30_000)]] {
        assert_eq!(record(&server.url, &flags)["conformance"], "unchecked", "{}", flags[0]);
    }
}

#[test]
fn the_large_grammars_of_a_traffic_file_are_not_all_held() {
    let line = |index| {
        format!(
            "{}\n",
            json!({ "prompt": "Say it.", "grammar": format!(r#"start: "{index}" /{}/"#, r"\w".repeat(490)) })
        )
    };
    let folder = Folder::new();
    let traffic = folder.write("traffic.jsonl", &String::from_iter((0..100).map(line)));
    let server = Scripted::posts(Script::events(at_once(&[&content("no"), &scripted::finish("stop"), DONE])));
    let flags = ["--backend", "vllm", "--model", "m", "--dataset-path", &traffic, "--format", "json"];
    let ended = run(&[&["bench", "--base-url", &server.url], &flags[..]].concat());
    assert_eq!(ended.json()["conformance"]["violated"], 100, "{ended:?}");
}
