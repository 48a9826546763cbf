//! SSE and NDJSON. Where the reads are cut must not change the frames.
#![no_main]

use decodewatch::internals::{Frame, Framer, TooLarge};
use decodewatch_fuzz::read_size;

fn frames(body: &[u8], read_size: usize) -> Result<Vec<[Vec<u8>; 2]>, TooLarge> {
    let (mut framer, mut frames) = (Framer::new(512), Vec::new());
    let mut emit = |frame: Frame<'_>| frames.push([frame.name.to_vec(), frame.data.to_vec()]);
    body.chunks(read_size).try_for_each(|read| framer.feed(read, &mut emit))?;
    framer.finish(&mut emit)?;
    Ok(frames)
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| assert_eq!(frames(body, read_size(body)), frames(body, usize::MAX)));
