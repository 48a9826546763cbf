//! Finds the answers that go bad only beside other constrained requests, as when one gets its neighbour's mask.

use crate::model::{BadAnswer, Burst, Outcome, Sample};

/// A plain answer is garbled if it is less like the free burst's than this. A batch's rounding may change a word.
const MIN_LIKENESS: f64 = 0.5;
/// So many characters are compared.
const COMPARED: std::ops::Range<usize> = 16..200;

/// The constrained burst's bad answers. Each has its reason as an error or as a violation.
pub fn bad_answers(control: &Burst, constrained: &Burst) -> Vec<Sample> {
    let violated = constrained.own.iter().filter(|sample| sample.bad_answer == Some(BadAnswer::Violated));
    let violated = violated.map(|sample| {
        let detail = sample.conformance_detail.as_deref().unwrap_or_default();
        rejected(sample, &format!("in a burst, an answer broke its constraint: {detail}"))
    });
    let garbled = constrained.plain.iter().filter_map(|sample| match sample.outcome {
        Outcome::ServerError | Outcome::Empty | Outcome::Malformed => Some(Sample {
            error: sample
                .error
                .as_ref()
                .map(|error| format!("a plain request beside constrained ones failed: {error}")),
            ..sample.clone()
        }),
        Outcome::Ok if is_garbled(sample, control)? => {
            Some(rejected(sample, "a plain request beside constrained ones wrote other text than beside free ones"))
        }
        _ => None,
    });
    garbled.chain(violated).collect()
}

fn rejected(sample: &Sample, detail: &str) -> Sample {
    let mut sample = sample.clone();
    sample.reject(BadAnswer::Violated, detail);
    sample
}

/// `None` unless the free burst's plain answers agree, and so show what the model writes.
fn is_garbled(sample: &Sample, control: &Burst) -> Option<bool> {
    let usual = control.plain.first()?.text.as_deref()?;
    let length = usual.chars().take(COMPARED.end).count();
    let is_steady = length >= COMPARED.start && control.plain.iter().all(|other| other.text.as_deref() == Some(usual));
    // One that was cut short has nothing wrong with the part that is missing.
    let text = sample.text.as_deref().filter(|text| sample.finish.is_some() || text.len() >= usual.len())?;
    let [usual, text] = [usual, text].map(|text| String::from_iter(text.chars().take(length)));
    is_steady.then(|| strsim::normalized_levenshtein(&usual, &text) < MIN_LIKENESS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arm, Finish};

    fn burst(texts: [&str; 2]) -> Burst {
        let sample = |text: &str| Sample {
            text: Some(text.into()),
            finish: Some(Finish::Stop),
            ..Sample::new(Arm::Control, Outcome::Ok)
        };
        Burst { own: Vec::new(), plain: texts.map(sample).into() }
    }

    #[test]
    fn a_plain_answer_is_garbled_only_if_it_is_far_from_a_steady_one() {
        let usual = "The ferry left the harbour before sunrise";
        for (control, text, bad) in [
            ([usual, usual], "The ferry left the harbour before sunrise, and the town", 0),
            ([usual, usual], "The ferry left the harbor before sunset", 0),
            ([usual, usual], r#"{"name": "The ferry", "age": 18}"#, 1),
            ([usual, usual], "The", 1),
            ([usual, "Sure! Here is the text that you asked for"], "!!!!", 0),
            (["Yes.", "Yes."], "!!!!", 0),
        ] {
            assert_eq!(bad_answers(&burst(control), &burst([usual, text])).len(), bad, "{text}");
        }
    }
}
