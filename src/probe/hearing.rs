//! Has a round's speech transcribed, once its requests are over, and compares the words with the text.

use std::sync::Arc;

use crate::client::{Endpoint, Listener};
use crate::conformance::{WordErrors, word_errors};
use crate::model::{AudioFile, BadAnswer, Conformance, Generation, Sample};
use crate::os::compute;
use crate::reply::without_tags;

/// With these, what is spoken is not what is written, and only a rise of the errors says anything.
const RESPELLING_TAGS: [&str; 3] = ["<sub ", "<phoneme ", "<say-as "];

/// `is_private` keeps a customer's words out of the evidence.
pub(super) async fn check_words(endpoint: &Endpoint, asked: &Generation, samples: &mut [Sample], is_private: bool) {
    let (Some(transcriber), Generation::Speech(speech)) = (&endpoint.link.replica.target.transcriber, asked) else {
        return;
    };
    let (text, mut listener): (Arc<str>, _) = (without_tags(&speech.text).0.into(), None);
    let is_respelled = RESPELLING_TAGS.iter().any(|tag| speech.text.contains(tag));
    for sample in samples {
        let Some(file) = sample.audio_file.take().filter(|_| sample.conformance != Conformance::Violated) else {
            continue;
        };
        let opened = match listener.take() {
            Some(known) => known,
            None => Listener::open(transcriber).await,
        };
        let heard = match &opened {
            Ok(opened) => hear(opened, &file, text.clone()).await,
            Err(cause) => Err(cause.clone()),
        };
        // After one failure, the round's other replies do not wait for it too.
        listener = Some(heard.as_ref().map_err(String::clone).and(opened));
        match heard {
            Ok(errors) => record(sample, WordErrors { is_bad: errors.is_bad && !is_respelled, ..errors }, is_private),
            Err(cause) => {
                let words = format!("the words were not checked, because of {}: {cause}", transcriber.server.url);
                endpoint.identity.learned.note(words.clone());
                sample.conformance_detail = Some(words);
            }
        }
    }
}

async fn hear(listener: &Listener, file: &AudioFile, text: Arc<str>) -> Result<WordErrors, String> {
    let heard = listener.transcribe(file).await?;
    // A sound transcriber finds some words in anything that sounds like speech, however garbled.
    if !heard.contains(char::is_alphanumeric) && !file.is_tone {
        return Err("it hears no word at all in audio that sounds like speech".into());
    }
    let errors = compute(move || word_errors(&text, &heard)).await.flatten();
    errors.ok_or_else(|| "the text has no words, or too many".into())
}

fn record(sample: &mut Sample, WordErrors { ratio, is_bad, evidence }: WordErrors, is_private: bool) {
    (sample.word_error_ratio, sample.word_errors) = (Some(ratio), evidence.filter(|_| !is_private));
    if is_bad {
        let which = sample.word_errors.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
        sample.reject(BadAnswer::Violated, &format!("{:.0}% of the words are wrong{which}", 100.0 * ratio));
    }
}
