//! Asks a server what words a file of audio holds.

use std::time::Duration;

use reqwest::multipart::{Form, Part};

use super::Link;
use crate::model::{Api, AudioFile, Transcriber, parse_bytes};
use crate::server::{GENERIC, Listing};
use crate::transport::{Response, fault};

const PATIENCE: Duration = Duration::from_secs(60);
const REPLY_LIMIT: usize = 4 << 20;
/// Most servers take OpenAI's name for whatever model they have.
const USUAL_MODEL: &str = "whisper-1";

pub struct Listener {
    link: Link,
    model: String,
    language: Option<String>,
}

impl Listener {
    pub async fn open(Transcriber { server, language }: &Transcriber) -> Result<Self, String> {
        let link = Link::open(crate::model::Replica::only(server.clone()).into()).await?;
        let model = match &server.model {
            Some(model) => model.clone(),
            None => {
                let listing = Listing { body: link.json("/v1/models").await.unwrap_or_default(), headers: Vec::new() };
                if let [only] = listing.base_models()[..] { only.into() } else { USUAL_MODEL.into() }
            }
        };
        Ok(Self { link, model, language: language.clone() })
    }

    /// It is given no prompt, which would lead it to the right words.
    pub async fn transcribe(&self, file: &AudioFile) -> Result<String, String> {
        let Self { link, model, language } = self;
        let part = Part::bytes(file.bytes.to_vec()).file_name(file.name).mime_str(file.media_type);
        let form = Form::new().text("model", model.clone()).text("response_format", "json").text("temperature", "0");
        let form = language.iter().fold(form, |form, language| form.text("language", language.clone()));
        let request = link.client.post(link.replica.url.join("/v1/audio/transcriptions").expose().clone());
        let request = request.headers(link.credentials(GENERIC, Api::Chat, None)).timeout(PATIENCE);
        let sent = request.multipart(form.part("file", part.map_err(|error| error.to_string())?)).send().await;
        let response = sent.map_err(|error| link.tidy(fault::from_reqwest(&error).message))?;
        let (status, mut body) = (response.status().as_u16(), Vec::new());
        Response::Library(response.into()).read_rest(&mut body, REPLY_LIMIT).await.map_err(|fault| fault.message)?;
        if status != 200 {
            return Err(link.tidy(crate::reply::refusal(status, &body).message));
        }
        let reply: serde_json::Value = parse_bytes(&body).unwrap_or_default();
        Ok(link.redact(reply["text"].as_str().ok_or("its reply has no text")?.into()))
    }
}
