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
/// The digits, and then 10, 100, 1,000 and 10,000.
const HAN_NUMERALS: &str = "零一二三四五六七八九十百千万";
/// After a number, a transcriber may write a symbol or nothing for these.
const AFTER_NUMBERS: &str = "dollar dollars euro euros pound pounds pence cent cents per percent and point oclock \
    degree degrees prozent pour por ciento cento procent uhr";
/// Speech is bad by itself if so many words in a row are missing or added, or so many and this share are wrong.
/// Characters count as half a word, and nearly all must be wrong: they may have been written in a script's other form.
const BAD_WORDS: usize = 5;
const BAD_SHARE: f64 = 0.3;
const BAD_CHARACTER_SHARE: f64 = 0.8;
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
    let (scale, bad_share, space) = if is_unspaced { (2, BAD_CHARACTER_SHARE, "") } else { (1, BAD_SHARE, " ") };
    let changes = capture_diff_slices(Algorithm::Myers, &text, &heard).into_iter().map(|change| change.as_tag_tuple());
    let changes = changes.filter(|(tag, ..)| *tag != DiffTag::Equal);
    let mut places = Vec::from_iter(changes.map(|(_, old, new)| (&text[old], &heard[new])));
    let has_long_run = places.iter().any(|(old, new)| old.len().abs_diff(new.len()) >= scale * BAD_WORDS);
    let are_many = errors >= (scale * BAD_WORDS).min(text.len().max(2)) && ratio >= bad_share;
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

/// In lower case and without punctuation. Each digit of a number is a word, and what a symbol can stand for is left out:
/// "nine dollars and five cents" and "$9.5" are both `9` `5`.
fn words(text: &str, language: &str) -> Vec<String> {
    let text = ComposingNormalizerBorrowed::new_nfkc().normalize(text).to_lowercase().replace('’', "'");
    let text = text.replace("&amp;", "&").replace('&', " and ");
    let numbers = text2num::get_interpreter_for(language);
    let text = numbers.map(|numbers| text2num::replace_numbers_in_text(&text, &numbers, 0.0)).unwrap_or(text);
    let text = with_han_numbers(&text).replace('\'', "");
    let is_alone = |character: char| character.is_ascii_digit() || is_unspaced(character);
    let mut words = Vec::<String>::new();
    for run in text.split(|character: char| !character.is_alphanumeric()) {
        let characters = Vec::from_iter(run.chars());
        words.extend(characters.chunk_by(|&a, &b| !is_alone(a) && !is_alone(b)).map(String::from_iter));
    }
    let mut follows_number = false;
    words.retain_mut(|word| {
        if follows_number && word == "oh" {
            *word = "0".into();
        }
        let is_symbol = follows_number && AFTER_NUMBERS.split(' ').any(|symbol| symbol == word);
        follows_number = is_symbol || word.starts_with(|first: char| first.is_ascii_digit());
        !is_symbol
    });
    words
}

/// Writes 一百二十 as 120, and 二零二七 as 2027.
fn with_han_numbers(text: &str) -> String {
    let value = |character: char| HAN_NUMERALS.chars().position(|numeral| numeral == character).map(|at| at as u32);
    let characters = Vec::from_iter(text.chars());
    let written = characters.chunk_by(|&a, &b| value(a).is_some() == value(b).is_some()).map(|run| {
        let Some(numerals) = run.iter().map(|&character| value(character)).collect::<Option<Vec<_>>>() else {
            return String::from_iter(run);
        };
        if numerals.iter().all(|&numeral| numeral < 10) {
            return numerals.iter().map(u32::to_string).collect();
        }
        let (mut total, mut digit) = (0_u64, 0);
        for numeral in numerals {
            (total, digit) = match numeral {
                0..10 => (total, numeral.into()),
                13 => (total.saturating_add(digit).max(1).saturating_mul(10_000), 0),
                _ => (total.saturating_add(digit.max(1) * 10_u64.pow(numeral - 9)), 0),
            };
        }
        total.saturating_add(digit).to_string()
    });
    written.collect()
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
            ("Twenty-five dollars and fifty cents, or five percent, at nine oh five.", "$25.50, or 5%, at 9:05"),
            ("Tom &amp; Sue", "Tom and Sue"),
            ("十点二十分，一百元", "10点20分,100元"),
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
        assert!(word_errors("一百元", "一万元").unwrap().ratio > 0.0);
        assert!(word_errors("Your card is 4111 2222 3333", "Your card is 4").unwrap().is_bad);
        assert_eq!([word_errors("…", "a"), word_errors(&"a ".repeat(MAX_WORDS + 1), "a")], [None, None]);
    }
}
