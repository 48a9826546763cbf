//! A server's page of metrics, read for each dialect's names.
#![no_main]

use decodewatch::internals::{SERVERS, values};

libfuzzer_sys::fuzz_target!(|page: &[u8]| {
    let page = String::from_utf8_lossy(page);
    for names in SERVERS.iter().filter_map(|backend| backend.load_metrics()) {
        for name in names.waiting.iter().chain(names.kv_cache).chain([&names.running]) {
            assert!(values(&page, name).all(f64::is_finite));
        }
    }
});
