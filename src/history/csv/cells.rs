//! The spellings of numbers, flags and text in a cell. An error follows the cell's text in a sentence.

use std::borrow::Cow;

/// Whether a trimmed cell says that nothing was measured.
pub fn is_blank(cell: &str) -> bool {
    const WORDS: [&str; 11] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "–"];
    !cell.starts_with(|c: char| c.is_ascii_digit()) && WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

pub fn flag(cell: &str) -> Result<bool, &'static str> {
    let among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    match (among(["true", "t", "yes", "y", "1", "1.0"]), among(["false", "f", "no", "n", "0", "0.0"])) {
        (false, false) => Err("is neither true nor false"),
        (yes, _) => Ok(yes),
    }
}

/// Reads the numbers of one file, and learns from them which decimal mark it has.
pub struct Numbers {
    /// Whether the cells are separated by semicolons, which go with decimal commas.
    semicolons: bool,
    mark: Option<char>,
    /// A number such as 1.234 has been read by that mark.
    relied_on: bool,
}

impl Numbers {
    const NOT_A_NUMBER: &str = "is not a number";
    const AMBIGUOUS: &str = "may have a decimal mark or a thousands separator; save the file with one decimal mark \
                             and no thousands separators";

    pub fn new(separator: u8) -> Self {
        Self { semicolons: separator == b';', mark: None, relied_on: false }
    }

    /// Looks over a row before it is read, since a later cell may settle an earlier one.
    pub fn survey<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        if self.mark.is_none() {
            self.mark = cells.filter(|cell| !could_be_thousands(cell)).find_map(decimal_mark);
        }
    }

    pub fn read(&mut self, cell: &str) -> Result<f64, &'static str> {
        let Some(mark) = decimal_mark(cell) else {
            return cell.parse().or_else(|_| respell(cell, None));
        };
        if could_be_thousands(cell) {
            let usual = (mark == '.' || self.semicolons).then_some(mark);
            if self.mark.or(usual) != Some(mark) {
                return Err(Self::AMBIGUOUS);
            }
            self.relied_on = true;
        } else if self.relied_on && self.mark != Some(mark) {
            respell(cell, Some(mark))?;
            return Err("has another decimal mark than the numbers before it; save the file with one decimal mark");
        }
        self.mark = Some(mark);
        cell.parse().or_else(|_| respell(cell, Some(mark)))
    }
}

/// The last point or comma, unless it comes twice and so separates thousands.
fn decimal_mark(cell: &str) -> Option<char> {
    let mut marks = cell.bytes().rev().filter(|byte| matches!(byte, b'.' | b','));
    marks.next().filter(|&last| marks.next() != Some(last)).map(char::from)
}

fn could_be_thousands(cell: &str) -> bool {
    match cell.trim_start_matches(['-', '+']).as_bytes() {
        [b'1'..=b'9', more @ .., b'.' | b',', a, b, c] if more.len() < 3 => {
            more.iter().chain([a, b, c]).all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// Reads a number with thousands separators, a decimal comma or a typographic minus.
fn respell(cell: &str, mark: Option<char>) -> Result<f64, &'static str> {
    let (whole, fraction) = mark.and_then(|mark| cell.rsplit_once(mark)).unwrap_or((cell, ""));
    let mut groups = whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let mut plain = groups.next().unwrap_or_default().replace('−', "-");
    for group in groups {
        if group.len() != 3 || plain.is_empty() {
            return Err(Numbers::NOT_A_NUMBER);
        }
        plain.push_str(group);
    }
    plain.extend([".", fraction]);
    plain.parse().map_err(|_| Numbers::NOT_A_NUMBER)
}

/// A spreadsheet that splits at another separator than ours begins a cell after any of these.
const CELL_ENDS: [char; 3] = [';', '\t', '\n'];

fn needs_guard(piece: &str) -> bool {
    piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '\'', '\t'])
}

/// Text that would be trimmed, or taken for a blank.
fn would_be_lost(text: &str) -> bool {
    !text.is_empty() && (is_blank(text) || text.trim() != text)
}

/// Puts an apostrophe before whatever a spreadsheet could take for a formula. [`text`] undoes it.
pub fn guard(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut guarded = String::with_capacity(text.len());
    for (index, piece) in text.split_inclusive(CELL_ENDS).enumerate() {
        if needs_guard(piece) || (index == 0 && would_be_lost(&text)) {
            guarded.push('\'');
        }
        guarded.push_str(piece);
    }
    guarded
}

/// The text of an untrimmed cell.
pub fn text(cell: &str) -> Cow<'_, str> {
    if !cell.contains('\'') {
        return bare(cell).into();
    }
    let pieces = cell.split_inclusive(CELL_ENDS);
    let plain: String =
        pieces.map(|piece| piece.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(piece)).collect();
    match plain.strip_prefix('\'') {
        Some(rest) if !cell.starts_with("''") && would_be_lost(rest) => rest.to_owned().into(),
        _ if cell.starts_with('\'') => plain.into(),
        _ => bare(&plain).to_owned().into(),
    }
}

/// A cell without its padding, and without quotes that the padding hid from the CSV parser.
pub fn bare(cell: &str) -> &str {
    let trimmed = cell.trim();
    let quoted = || trimmed.strip_prefix('"')?.strip_suffix('"');
    if cell.starts_with(' ') { quoted().unwrap_or(trimmed) } else { trimmed }
}

/// The start of a cell, fit to be shown.
pub fn quoted(cell: &str) -> String {
    let start: String = cell.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < cell.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_number_is_read_or_refused_but_never_guessed() {
        for (separator, cells, last) in [
            (b',', &["1.234"][..], Some(1.234)),
            (b',', &["1,234.5"], Some(1234.5)),
            (b',', &["1,234"], None),
            (b',', &["0,5", "1,234"], Some(1.234)),
            (b';', &["1,234"], Some(1.234)),
            (b';', &["1.234,5"], Some(1234.5)),
            (b';', &["−1 234,5"], Some(-1234.5)),
            (b';', &["1,5E-03"], Some(0.0015)),
            (b';', &["0,5", "1.234"], None),
            (b';', &["1.234", "0,5"], None),
            (b';', &["1.2.3"], None),
            (b',', &["12 ms"], None),
        ] {
            let mut numbers = Numbers::new(separator);
            let read: Vec<_> = cells.iter().map(|cell| numbers.read(cell).ok()).collect();
            assert_eq!(read.last(), Some(&last), "{cells:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 4000, ..ProptestConfig::default()
        })]

        #[test]
        fn guarded_text_is_no_formula_and_comes_back(original in "[-=+@'\"; \t\nna]{0,7}") {
            let guarded = guard(&original);
            prop_assert!(guarded.split(CELL_ENDS).all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
            prop_assert_eq!(text(&guarded), original);
        }
    }
}
