//! What the fuzz targets share.

use decodewatch::internals::{Checker, Conformance, Constraint, Finish};

/// A size for the reads, which changes as the input does.
pub fn read_size(bytes: &[u8]) -> usize {
    1 + bytes.len() % 17
}

/// A constraint's text, and an answer: the last line.
pub fn rule_and_answer(bytes: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(bytes).ok()?.rsplit_once('\n')
}

/// Judges the answer. If it is valid, then no beginning of it may be a violation.
pub fn judge(constraint: &Constraint, answer: &str) -> Option<Conformance> {
    let checker = Checker::new(constraint).ok()?;
    let [whole, _] = [Finish::Stop, Finish::Length].map(|finish| checker.check(answer, finish).conformance);
    if whole == Conformance::Valid {
        for (end, _) in answer.char_indices().step_by(1 + answer.len() / 8) {
            let verdict = checker.check(&answer[..end], Finish::Length);
            assert_ne!(verdict.conformance, Conformance::Violated, "{:?}: {verdict:?}", &answer[..end]);
        }
    }
    Some(whole)
}
