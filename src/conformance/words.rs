//! Compares the words that were heard with those of a text.
//!
//! word error ratio = (substitutions + deletions + insertions) / the text's words, by Levenshtein distance.

use std::ops::RangeInclusive;

use icu_normalizer::ComposingNormalizerBorrowed;
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// The comparison takes time as the square of this. It is about half an hour of speech.
pub const MAX_WORDS: usize = 5000;
/// Those whose number words are read.
const LANGUAGES: [&str; 7] = ["en", "fr", "es", "de", "it", "nl", "pt"];
/// Thai, Lao and Tibetan; Myanmar; Khmer; kana; and Han. Each of their characters counts as a word.
const UNSPACED: [RangeInclusive<char>; 7] = [
    '\u{e00}'..='\u{fff}',
    '\u{1000}'..='\u{109f}',
    '\u{1780}'..='\u{17ff}',
    '\u{3040}'..='\u{30ff}',
    '\u{3400}'..='\u{9fff}',
    '\u{f900}'..='\u{faff}',
    '\u{20000}'..='\u{3ffff}',
];
const HAN_DIGITS: &str = "零一二三四五六七八九";
/// Speech is bad by itself if so many words in a row are missing or added, or so many and this share are wrong.
/// Where characters are counted, it takes twice as much.
const BAD_WORDS: usize = 5;
const BAD_SHARE: f64 = 0.25;
/// The evidence names so many places, and so many words of each.
const MAX_PLACES: usize = 3;
const MAX_SHOWN: usize = 12;

#[derive(Debug, PartialEq)]
pub struct WordErrors {
    pub ratio: f64,
    /// More is wrong than a transcriber's own mistakes explain.
    pub is_bad: bool,
    /// Such as `missing "from platform 4"`. `None` if there are no errors.
    pub evidence: Option<String>,
}

/// `None` if the text has no words, or more than [`MAX_WORDS`].
pub fn word_errors(text: &str, heard: &str) -> Option<WordErrors> {
    let readings = LANGUAGES.iter().filter_map(|language| {
        let [text, mut heard] = [text, heard].map(|text| words(text, language));
        heard.truncate(2 * MAX_WORDS);
        (1..=MAX_WORDS).contains(&text.len()).then(|| (strsim::generic_levenshtein(&text, &heard), text, heard))
    });
    // The reading of the numbers that fits best is that of the text's language.
    let (errors, text, heard) = readings.min_by_key(|(errors, ..)| *errors)?;
    let ratio = errors as f64 / text.len() as f64;
    let is_unspaced = 2 * text.iter().filter(|word| word.starts_with(is_unspaced)).count() > text.len();
    let (scale, space) = if is_unspaced { (2, "") } else { (1, " ") };
    let changes = capture_diff_slices(Algorithm::Myers, &text, &heard).into_iter().map(|change| change.as_tag_tuple());
    let changes = changes.filter(|(tag, ..)| *tag != DiffTag::Equal);
    let mut places = Vec::from_iter(changes.map(|(_, old, new)| (&text[old], &heard[new])));
    let has_long_run = places.iter().any(|(old, new)| old.len().abs_diff(new.len()) >= scale * BAD_WORDS);
    let are_many = errors >= (scale * BAD_WORDS).min(text.len().max(2)) && ratio >= scale as f64 * BAD_SHARE;
    places.sort_by_key(|(old, new)| std::cmp::Reverse(old.len().max(new.len())));
    let quoted = |words: &[String]| {
        let more = if words.len() > MAX_SHOWN { "…" } else { "" };
        format!("\"{}{more}\"", words[..words.len().min(MAX_SHOWN)].join(space))
    };
    let named = places.iter().take(MAX_PLACES).map(|&(old, new)| match (old, new) {
        (_, []) => format!("missing {}", quoted(old)),
        ([], _) => format!("added {}", quoted(new)),
        _ => format!("{} in place of {}", quoted(new), quoted(old)),
    });
    let evidence = named.reduce(|all, one| format!("{all}; {one}"));
    Some(WordErrors { ratio, is_bad: has_long_run || are_many, evidence })
}

fn is_unspaced(character: char) -> bool {
    UNSPACED.iter().any(|script| script.contains(&character))
}

/// In lower case and without punctuation. Numbers are digits, and those in a row are one word: "nine forty-five" and
/// "9:45" are both `945`.
fn words(text: &str, language: &str) -> Vec<String> {
    let text = ComposingNormalizerBorrowed::new_nfkc().normalize(text).to_lowercase().replace('’', "'");
    let numbers = text2num::get_interpreter_for(language);
    let text = numbers.map(|numbers| text2num::replace_numbers_in_text(&text, &numbers, 0.0)).unwrap_or(text);
    let (mut words, mut is_apart) = (Vec::<String>::new(), true);
    for character in text.chars().filter(|character| !"'十百千万".contains(*character)) {
        let digit = HAN_DIGITS.chars().zip('0'..).find(|(han, _)| *han == character);
        let character = digit.map_or(character, |(_, digit)| digit);
        if !character.is_alphanumeric() {
            is_apart = true;
            continue;
        }
        let continues = |last: &&mut String| {
            let is_number = character.is_ascii_digit() && last.ends_with(|end: char| end.is_ascii_digit());
            is_number || !is_apart && !is_unspaced(character) && !last.ends_with(is_unspaced)
        };
        match words.last_mut().filter(continues) {
            Some(last) => last.push(character),
            None => words.push(character.into()),
        }
        is_apart = false;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "The morning train to the coast leaves from platform four. Please keep your ticket ready and \
                        your bags beside you. We wish you a pleasant journey.";

    #[test]
    fn spellings_of_the_same_speech_are_no_errors() {
        for (text, heard) in [
            ("Platform four, twenty-first of May!", " platform 4 21st of may"),
            ("It’s 9:45, and costs 1,777.", "Its nine forty five and costs one thousand seven hundred seventy-seven"),
            ("Call 555-1234.", "call five five five one two three four"),
            ("Gleis einundzwanzig", "Gleis 21."),
            ("火车从二十一号站台出发。", "火车从 ２１ 号站台出发"),
        ] {
            assert_eq!(
                word_errors(text, heard),
                Some(WordErrors { ratio: 0.0, is_bad: false, evidence: None }),
                "{text}"
            );
        }
    }

    #[test]
    fn errors_are_counted_and_named() {
        let other = "Dinner is served in the rear carriage at seven.";
        for (heard, errors, is_bad, evidence) in [
            (TEXT.replace("coast", "cost"), 1, false, r#""cost" in place of "coast""#),
            (
                TEXT.replace("We wish you a pleasant journey.", ""),
                6,
                true,
                r#"missing "we wish you a pleasant journey""#,
            ),
            (format!("{TEXT} {other}"), 9, true, r#"added "dinner is served in the rear carriage at 7""#),
            (TEXT.replace("Please keep your ticket ready and your bags beside you.", other), 10, true, r#""dinner is"#),
            (String::new(), 26, true, r#"missing "the morning train"#),
        ] {
            let found = word_errors(TEXT, &heard).unwrap();
            assert_eq!((found.ratio, found.is_bad), (f64::from(errors) / 26.0, is_bad), "{heard}");
            assert!(found.evidence.as_ref().unwrap().starts_with(evidence), "{found:?}");
        }
    }

    #[test]
    fn characters_are_counted_where_a_script_has_no_spaces() {
        let found = word_errors("开往海边的早班火车出发", "开往海边的火车出发").unwrap();
        assert_eq!(found, WordErrors { ratio: 2.0 / 11.0, is_bad: false, evidence: Some("missing \"早班\"".into()) });
        assert_eq!([word_errors("…", "a"), word_errors(&"a ".repeat(MAX_WORDS + 1), "a")], [None, None]);
    }
}
