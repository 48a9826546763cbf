//! The program's parsers, taken by path because its library offers only `main`.

// `model` wants only `axum::http`, which is not worth building axum for.
extern crate self as axum;
use reqwest as http;

#[path = "../../src/backend/mod.rs"]
pub mod backend;
#[path = "../../src/conformance/mod.rs"]
pub mod conformance;
#[path = "../../src/model/mod.rs"]
pub mod model;
#[path = "../../src/backend/translate.rs"]
#[expect(clippy::duplicate_mod, reason = "it is private in `backend`")]
pub mod translate;
#[path = "../../src/wire/mod.rs"]
pub mod wire;
#[path = "../../src/workload/mod.rs"]
pub mod workload;

/// The CSV reader, without the SQLite that the rest of its folder needs.
#[path = "../../src/history"]
#[expect(dead_code, reason = "the writing half is left out")]
pub mod history {
    mod columns;
    mod text;

    pub mod csv {
        mod cells;
        mod header;
        mod lookalikes;
        mod reader;
        mod row;
        mod times;

        pub use reader::Reader;
        pub use times::Times;
    }

    pub fn read_csv(bytes: &[u8]) -> Option<csv::Reader> {
        csv::Reader::new(text::Text::new(std::io::Cursor::new(bytes.to_vec())).ok()?, "fuzz.csv".as_ref()).ok()
    }
}

use conformance::Checker;
use model::{Conformance, Constraint, Finish};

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
