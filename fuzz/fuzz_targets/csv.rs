//! A CSV file of rounds, in any encoding. No figure that is read may be infinite.
#![no_main]

use decodewatch::internals::CsvReader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for round in CsvReader::from_bytes(bytes.to_vec()).into_iter().flatten().flatten() {
        assert!(round.overhead.is_none_or(|cost| cost.ratio.is_finite() && cost.per_token.0.is_finite()), "{round:?}");
        assert!(round.arms().filter_map(|(_, arm)| arm.tokens_per_second).all(|speed| speed.0.is_finite()));
    }
});
