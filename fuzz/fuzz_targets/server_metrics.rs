//! A server's page of metrics, read for each dialect's names and for DCGM's.
#![no_main]

use decodewatch::internals::{gpu_ratio, load_on};

libfuzzer_sys::fuzz_target!(|page: &[u8]| {
    let page = String::from_utf8_lossy(page);
    let load = load_on(&page);
    let figures = [load.running_requests, load.waiting_requests, load.kv_cache_ratio, gpu_ratio(&page, "").ok()];
    assert!(figures.into_iter().flatten().all(f64::is_finite));
});
