//! SGLang-Omni's speech, which streams only raw PCM and states its rate in a header.

use super::sglang::Sglang;
use super::{Backend, Listing};
use crate::api::{Call, Request, Unsupported, speech, speech_socket};
use crate::model::{AudioFormat, SpeechGeneration, TextGeneration};

pub struct SglangOmni;

impl Backend for SglangOmni {
    fn name(&self) -> &'static str {
        "sglang-omni"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        Sglang.text(call, generation)
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        let format = speech::raw_format(self.name(), generation, &[AudioFormat::Pcm])?;
        let mut request = speech::request(call, &SpeechGeneration { format, ..generation.clone() }, None);
        request.body["stream"] = true.into();
        Ok(Request { audio: Some((format, generation.sample_rate)), ..request })
    }

    fn speech_socket(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        speech_socket::request(call, generation, true)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("sglang-omni")
    }
}
