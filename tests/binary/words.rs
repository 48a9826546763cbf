//! The words of speech, as a transcriber hears them.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::fixture::*;
use crate::lab;
use crate::scripted::{Script, Scripted};
use crate::speech::{TEXT, assert_violated, hear};
use crate::support::send;

const SENTENCES: [&str; 3] = [
    "The morning train to the coast leaves from platform four.",
    "Please keep your ticket ready and your bags beside you.",
    "We wish you a pleasant journey.",
];
const OTHER: &str = "Dinner is served in the rear carriage at seven.";

/// It fails while it has nothing to say.
fn transcriber(says: Arc<Mutex<Option<String>>>) -> Scripted {
    Scripted::start(move |_| {
        let heard = says.lock().unwrap().clone().map(|text| Script::json(200, json!({ "text": text })));
        heard.or(Some(Script::json(503, json!({ "error": "loading" }))))
    })
}

#[test]
fn a_rise_of_word_errors_pages_as_speech_and_a_transcriber_that_is_down_does_not() {
    let slurred = SENTENCES.join(" ").replace("coast", "ghost").replace("ticket", "thicket").replace("bags", "bugs");
    let later = Arc::new(Mutex::new(Some(SENTENCES.join(" "))));
    let (voice, listener, folder) = (simulator(&["--rtf", "0.002"]), transcriber(later.clone()), Folder::new());
    let keys = format!("transcribe_url = '{}/v1/audio/transcriptions'", listener.url);
    folder.write("c.toml", &quick_config(&voice.url, &keys).replace("json-flat", "tts"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=word_errors"], Some(0.0));
    assert_eq!(daemon.metric("word_error_ratio", &[]), Some(0.0));

    later.lock().unwrap().take();
    daemon.becomes("word_error_ratio", &[], None);
    daemon.reaches("requests_total", &[], daemon.metric("requests_total", &[]).unwrap() + 10.0);
    assert_eq!(daemon.metric("bad_answers_total", &[]), Some(0.0));
    assert!(daemon.log().contains("the words were not checked"));

    *later.lock().unwrap() = Some(slurred);
    daemon.becomes("finding", &["cause=more_bad_answers", "level=page"], Some(1.0));
    let (explained, page) = (daemon.command(&["explain"]).stdout, daemon.get("/"));
    assert!(explained.contains(r#""ghost" in place of "coast""#) && explained.contains("listen"), "{explained}");
    assert!(page.contains("Speech has regressed") && !page.contains("Structured output"), "{page}");
}

#[test]
fn no_words_are_a_fault_of_a_tone_and_else_of_the_transcriber() {
    let listener = Scripted::posts(Script::json(200, json!({ "text": " ." })));
    let play = |syllables: f64| {
        let sample = |at: f64| (at * 0.07).sin() * 9000.0 * (syllables * at * at / 1e9).cos();
        let audio = (0..60_000).flat_map(|at| (sample(at.into()) as i16).to_le_bytes());
        let server = Scripted::posts(Script::of("audio/pcm", vec![(0, audio.collect())]));
        hear(&server.url, TEXT, &["--model", "m", "--transcribe-url", &listener.url])
    };
    assert_violated(&play(0.0), "100% of the words are wrong");
    let spoken = play(9.0);
    assert!(spoken["word_error_ratio"].is_null() && spoken["conformance"] == "valid", "{spoken}");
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
