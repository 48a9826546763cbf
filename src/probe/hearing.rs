//! Has a round's speech transcribed, once its requests are over, and compares the words with the text.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::client::{Endpoint, Listener};
use crate::conformance::{WordErrors, word_errors};
use crate::model::{AudioFile, BadAnswer, Conformance, Generation, Sample, Transcriber};
use crate::os::compute;
use crate::reply::without_tags;

/// A word error ratio that is higher than the reference's by this much puts the transcriber in doubt.
const DOUBTFUL_RISE: f64 = 0.1;

/// The recording that a transcriber has heard best. If it no longer hears that one well, the voice is not at fault.
struct Reference {
    file: AudioFile,
    text: Arc<str>,
    ratio: f64,
}

/// By the transcriber's URL, model and language, so that a fleet holds one.
static REFERENCES: Mutex<BTreeMap<String, Arc<Reference>>> = Mutex::new(BTreeMap::new());

/// `is_private` keeps a customer's words out of the evidence.
pub(super) async fn check_words(endpoint: &Endpoint, asked: &Generation, samples: &mut [Sample], is_private: bool) {
    let (Some(transcriber), Generation::Speech(speech)) = (&endpoint.link.replica.target.transcriber, asked) else {
        return;
    };
    let (text, mut listener): (Arc<str>, _) = (without_tags(&speech.text).0.into(), None);
    for sample in samples {
        let Some(file) = sample.audio_file.take().filter(|_| sample.conformance != Conformance::Violated) else {
            continue;
        };
        let opened = match listener.take() {
            Some(known) => known,
            None => Listener::open(transcriber).await,
        };
        let heard = match &opened {
            Ok(opened) => hear(opened, transcriber, *file, &text).await,
            Err(cause) => Err(cause.clone()),
        };
        // After one failure, the round's other replies do not wait for it too.
        listener = Some(heard.as_ref().map_err(String::clone).and(opened));
        match heard {
            Ok(errors) => record(sample, errors, is_private),
            Err(cause) => {
                let words = format!("the words were not checked, because of {}: {cause}", transcriber.server.url);
                endpoint.identity.learned.note(words.clone());
                sample.conformance_detail = Some(words);
            }
        }
    }
}

async fn hear(listener: &Listener, of: &Transcriber, file: AudioFile, text: &Arc<str>) -> Result<WordErrors, String> {
    let compare = async |file: &AudioFile, text: &Arc<str>| {
        let (heard, text) = (listener.transcribe(file).await?, text.clone());
        let errors = compute(move || word_errors(&text, &heard)).await.flatten();
        errors.ok_or_else(|| "the text has no words, or too many".to_owned())
    };
    let errors = compare(&file, text).await?;
    let key = format!("{} {:?} {:?}", of.server.url, of.server.model, of.language);
    let references = || REFERENCES.lock().unwrap_or_else(PoisonError::into_inner);
    let reference = references().get(&key).cloned();
    match reference {
        Some(best) if errors.ratio > best.ratio + DOUBTFUL_RISE => {
            if compare(&best.file, &best.text).await?.ratio > best.ratio + DOUBTFUL_RISE {
                return Err("it now mishears a recording that it had heard well".into());
            }
        }
        Some(best) if errors.ratio >= best.ratio => {}
        _ => drop(references().insert(key, Arc::new(Reference { file, text: text.clone(), ratio: errors.ratio }))),
    }
    Ok(errors)
}

fn record(sample: &mut Sample, WordErrors { ratio, is_bad, evidence }: WordErrors, is_private: bool) {
    (sample.word_error_ratio, sample.word_errors) = (Some(ratio), evidence.filter(|_| !is_private));
    if is_bad {
        let which = sample.word_errors.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
        sample.reject(BadAnswer::Violated, &format!("{:.0}% of the words are wrong{which}", 100.0 * ratio));
    }
}
