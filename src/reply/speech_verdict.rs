//! Whether audio can be the speech of its text.
//!
//! The bounds must hold for any language, voice and speed. Smaller changes are for the detector, which knows a
//! series' own normal length.

use crate::model::Seconds;
use crate::wire::audio::Sound;

/// Seconds for a letter or space. Ordinary English takes 0.06.
const FASTEST: f64 = 0.008;
const SLOWEST: f64 = 0.25;
/// A loop is looked for only in speech that is slower than this.
const SLOW: f64 = 0.08;
/// A single word may be drawn out by this many seconds.
const SLACK_SECONDS: f64 = 2.0;

/// Why the audio is no speech of the text, if it is not. Without `sound`, only its length is known.
pub(super) fn fault(text: &str, audio: Seconds, sound: Option<Sound>) -> Option<String> {
    if let Some(why) = sound.and_then(no_voice) {
        return Some(why.into());
    }
    // Silence before the first sound has a figure of its own. Silence after the last would flatter the RTF.
    let (sounding, length) = match sound.and_then(|sound| sound.speech) {
        None => (audio, audio),
        Some(speech) => (speech.sounding, Seconds(audio.0 - speech.start.0)),
    };
    // A voice may obey a tag, or read it out.
    let (words, pauses) = without_tags(text);
    let (fewest, most) =
        (words.chars().filter(|c| c.is_alphanumeric()).count(), text.chars().map(most_letters).sum::<f64>());
    let characters = text.chars().count();
    if sounding.0 < FASTEST * fewest as f64 {
        Some(format!("the speech is far too short for its text: {sounding} for {characters} characters"))
    } else if length.0 > SLOWEST * most + SLACK_SECONDS + pauses {
        Some(format!("the speech is far too long for its text: {length} for {characters} characters"))
    } else {
        let is_loop = sound.and_then(|sound| sound.speech).is_some_and(|speech| speech.is_loop);
        (is_loop && length.0 - pauses > SLOW * characters as f64 && !repeats(&words))
            .then(|| "the audio repeats itself".into())
    }
}

/// The faults that show whatever the audio's rate is.
pub(super) fn no_voice(sound: Sound) -> Option<&'static str> {
    sound
        .speech
        .map_or(Some("the audio is silent"), |speech| speech.is_noise.then_some("the audio is noise, not speech"))
}

/// The text outside tags such as `[pause:20s]` and `<break time="500ms"/>`, and the seconds that those name.
pub fn without_tags(text: &str) -> (String, f64) {
    let (mut words, mut pauses) = (String::new(), 0.0);
    for piece in text.split_inclusive(['>', ']']) {
        let start = piece.rfind(['<', '[']).filter(|_| piece.ends_with(['>', ']']));
        let (said, tag) = piece.split_at(start.unwrap_or(piece.len()));
        words.extend([said, " "]);
        let values = tag.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        let seconds = |value: &str| match value.strip_suffix("ms") {
            Some(millis) => Some(millis.parse::<f64>().ok()? / 1e3),
            None => value.strip_suffix('s').unwrap_or(value).parse().ok(),
        };
        pauses += values.filter_map(seconds).filter(|seconds| seconds.is_finite()).sum::<f64>();
    }
    (words, pauses)
}

/// The most letters that a character may be spoken as.
fn most_letters(character: char) -> f64 {
    match character {
        _ if character.is_numeric() => 9.0,
        // Abbreviations are spelled out.
        _ if character.is_uppercase() => 2.0,
        ' '..='z' | '\n' if character.is_ascii_alphabetic() || " \n.,;:!?'\"-()".contains(character) => 1.0,
        // From here on, scripts write a syllable or a word as one character.
        '\u{900}'.. if character.is_alphabetic() => 4.0,
        _ if character.is_alphabetic() => 1.5,
        _ => 9.0,
    }
}

/// Whether the text itself is one piece, written twice or more.
fn repeats(text: &str) -> bool {
    let letters: String = text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let rotated: String =
        letters.chars().skip(1).chain(letters.chars().take(letters.chars().count().saturating_sub(1))).collect();
    rotated.contains(&letters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_fit_other_scripts_and_numbers_at_any_usual_speed() {
        // Each with the seconds that an ordinary speaker takes.
        for (text, seconds) in [
            ("The morning train to the coast leaves from platform four.", 3.2),
            ("开往海边的早班火车从四号站台出发。", 4.0),
            ("해안으로 가는 아침 기차는 4번 승강장에서 출발합니다.", 4.0),
            ("يغادر قطار الصباح إلى الساحل من الرصيف الرابع", 4.2),
            ("$1,777,777.77", 6.5),
            ("No.", 0.4),
        ] {
            for speed in [0.3, 1.0, 4.0] {
                assert_eq!(fault(text, Seconds(seconds / speed), None), None, "{text} at {speed}");
            }
            assert!(fault(text, Seconds(seconds / 100.0), None).is_some_and(|why| why.contains("short")), "{text}");
            assert!(fault(text, Seconds(seconds * 12.0), None).is_some_and(|why| why.contains("long")), "{text}");
        }
    }

    #[test]
    fn a_voice_may_obey_tags() {
        let marked =
            r#"<speak><prosody rate="fast" volume="loud"><emphasis level="strong">Go.</emphasis></prosody></speak>"#;
        for (text, seconds) in
            [("In. [pause:20s] Out.", 21.0), (r#"In. <break time="90000ms"/> Out."#, 91.0), (marked, 0.3)]
        {
            assert_eq!(fault(text, Seconds(seconds), None), None, "{text}");
        }
        assert!(fault("In. [pause:2s] Out.", Seconds(40.0), None).is_some());
    }

    #[test]
    fn a_text_may_repeat_itself() {
        assert_eq!(["Go on. Go on!", "Go on. Go off.", "a"].map(repeats), [true, false, false]);
    }
}
