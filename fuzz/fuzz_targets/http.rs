//! An HTTP response. Where the reads are cut must not change its body.
#![no_main]

use decodewatch::internals::Head;
use decodewatch_fuzz::read_size;

fn body(reply: &[u8], read_size: usize) -> Option<(Vec<u8>, bool)> {
    let (mut head, length) = Head::parse(reply).ok()??;
    let mut body = Vec::new();
    reply[length..].chunks(read_size).try_for_each(|read| head.body.feed(read, &mut |more| body.extend(more))).ok()?;
    Some((body, head.body.ended_exactly()))
}

libfuzzer_sys::fuzz_target!(|reply: &[u8]| assert_eq!(body(reply, read_size(reply)), body(reply, usize::MAX)));
