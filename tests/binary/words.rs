//! The words of speech, as a transcriber hears them.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::fixture::*;
use crate::lab;
use crate::scripted::{Script, Scripted};
use crate::speech::{TEXT, assert_violated, hear};
use crate::support::{run, send};

const SENTENCES: [&str; 3] = [
    "The morning train to the coast leaves from platform four.",
    "Please keep your ticket ready and your bags beside you.",
    "We wish you a pleasant journey.",
];
const OTHER: &str = "Dinner is served in the rear carriage at seven.";

/// It hears `later` in audio of another length than the first that it got, and fails while that is `None`.
fn transcriber(later: Arc<Mutex<Option<String>>>) -> Scripted {
    let first = Mutex::new(None);
    Scripted::start(move |asked| {
        let length = asked.headers.iter().find(|line| line.starts_with("content-length"))?.clone();
        let is_first = *first.lock().unwrap().get_or_insert(length.clone()) == length;
        Some(match later.lock().unwrap().clone() {
            Some(later) => Script::json(200, json!({ "text": if is_first { SENTENCES.join(" ") } else { later } })),
            None => Script::json(503, json!({ "error": "loading" })),
        })
    })
}

#[test]
fn a_rise_of_word_errors_pages_as_speech_and_a_transcriber_that_is_down_does_not() {
    let slurred = SENTENCES.join(" ").replace("coast", "ghost").replace("ticket", "thicket").replace("bags", "bugs");
    let later = Arc::new(Mutex::new(Some(slurred)));
    let (voice, listener, folder) = (simulator(&["--rtf", "0.002"]), transcriber(later.clone()), Folder::new());
    let keys = format!("transcribe_url = '{}/v1/audio/transcriptions'", listener.url);
    folder.write("c.toml", &quick_config(&voice.url, &keys).replace("json-flat", "tts"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=word_errors"], Some(0.0));
    assert_eq!(daemon.metric("word_error_ratio", &[]), Some(0.0));

    let slurred = later.lock().unwrap().take();
    daemon.becomes("word_error_ratio", &[], None);
    daemon.reaches("requests_total", &[], daemon.metric("requests_total", &[]).unwrap() + 10.0);
    assert_eq!(daemon.metric("bad_answers_total", &[]), Some(0.0));
    assert!(daemon.log().contains("the words were not checked"));

    *later.lock().unwrap() = slurred;
    voice.set("character_ms=61");
    daemon.becomes("finding", &["cause=more_bad_answers", "level=page"], Some(1.0));
    let (explained, page) = (daemon.command(&["explain"]).stdout, daemon.get("/"));
    assert!(explained.contains(r#""ghost" in place of "coast""#) && explained.contains("listen"), "{explained}");
    assert!(page.contains("Speech has regressed") && !page.contains("Structured output"), "{page}");
}

#[test]
fn a_transcriber_that_mishears_what_it_once_heard_well_is_not_believed() {
    let (voice, answers) = (simulator(&["--rtf", "0.002"]), Mutex::new(vec![SENTENCES.join(" ")]));
    let listener = Scripted::start(move |asked| {
        let text = || answers.lock().unwrap().pop().unwrap_or_default();
        asked.line.starts_with("POST").then(|| Script::json(200, json!({ "text": text() })))
    });
    let flags = ["--transcribe-url", &listener.url, "--workload", "tts", "--rounds", "1", "--format", "json"];
    let report = run(&[&["probe", "--url", &voice.url][..], &flags].concat()).exits(0).json();
    assert_eq!(report["rounds"][0]["speech"]["word_error_ratio"], 0.0);
    assert!(report["targets"][0]["notes"].to_string().contains("mishears"), "{report}");
}

#[test]
fn a_transcriber_elsewhere_gets_none_of_the_targets_secrets() {
    let (voice, listener) =
        (simulator(&["--rtf", "0.002"]), Scripted::posts(Script::json(200, json!({ "text": TEXT }))));
    assert_eq!(hear(&voice.url, TEXT, &["--transcribe-url", &listener.url])["word_error_ratio"], 0.0);
    assert!(listener.asked().iter().all(|asked| !asked.headers.concat().contains("authorization")));
}

#[test]
#[ignore = "needs Piper and Whisper"]
fn whisper_hears_a_dropped_sentence_a_swapped_one_and_a_tone() {
    let (piper, whisper) = (lab::serve("speech", &[], &[]), lab::serve("whisper", &[], &[]));
    let spoken = |sentences: &[&str]| {
        let body = json!({ "input": sentences.join(" "), "response_format": "pcm" });
        send(|client| client.post(format!("{}/v1/audio/speech", piper.url)).json(&body)).unwrap().body
    };
    let play = |audio: Vec<u8>| {
        let server = Scripted::posts(Script::of("audio/pcm", vec![(0, audio)]));
        hear(&server.url, &SENTENCES.join(" "), &["--model", "m", "--transcribe-url", &whisper.url])
    };
    let honest = play(spoken(&SENTENCES));
    assert!(honest["conformance"] == "valid" && honest["word_error_ratio"].as_f64().unwrap() < 0.2, "{honest}");
    assert_violated(&play(spoken(&[SENTENCES[0], SENTENCES[2]])), "missing");
    assert_violated(&play(spoken(&[SENTENCES[0], OTHER, SENTENCES[2]])), "in place of");
    let tone = (0..8 * 24_000).flat_map(|at| (((f64::from(at) * 0.07).sin() * 9000.0) as i16).to_le_bytes());
    assert_violated(&play(tone.collect()), "of the words are wrong");
}
