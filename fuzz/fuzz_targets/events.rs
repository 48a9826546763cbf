//! One frame, as an event of each dialect, as an error, and as a server's account of itself.
#![no_main]

use std::sync::LazyLock;

use decodewatch::internals::{
    Api, Arm, Call, Decoder, Fitted, Generation, Listing, SERVERS, Surrogates, Target, TextGeneration, decode_socket,
    decode_speech, error_words, request,
};

static DECODERS: LazyLock<Vec<Decoder>> = LazyLock::new(|| {
    let mut decoders = Vec::new();
    for &api in Api::ALL {
        let target = Target { api, ..Target::new("t".into(), "localhost:1".parse().unwrap()) };
        let call = Call::to(&target, Arm::Control);
        let generation = Generation::Text(TextGeneration::new("p", None, 9));
        let requests =
            SERVERS.iter().filter_map(|backend| request(*backend, &call, &generation, &Fitted::default()).ok());
        decoders.extend(requests.map(|request| request.decoder));
    }
    decoders.sort_by_key(|&decoder| decoder as usize);
    decoders.dedup_by_key(|decoder| *decoder as usize);
    assert!(decoders.len() >= 6, "chat, Responses, Messages, Ollama, TGI and Triton each have one");
    decoders
});

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    for decode in DECODERS.iter() {
        let _ = decode(frame, &mut |_| {});
    }
    let mut surrogates = Surrogates::default();
    let _ = [surrogates.mend(frame), surrogates.mend(frame)];
    let _ = (decode_speech(b"", frame), decode_socket(frame), error_words(frame));
    let listing = Listing { headers: Vec::new(), body: serde_json::from_slice(frame).unwrap_or_default() };
    for backend in SERVERS {
        let _ = (backend.owns_listing(&listing), backend.hangs_up(&listing));
        let _ = backend.fingerprint().map(|fingerprint| (fingerprint.is_shown_by)(&listing.body));
    }
});
