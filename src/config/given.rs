//! What stands under a key, or in the file that `<key>_file` names.

use std::path::PathBuf;

use serde_json::Value;

use super::ConfigError;
use super::error::Key;
use super::values::Text;
use crate::model::{MAX_TEXT_BYTES, check_text_size, parse_json};

pub(super) struct Given<'a> {
    pub text: String,
    at: Key<'a>,
    file: Option<PathBuf>,
}

impl<'a> Given<'a> {
    pub fn read(
        at: &Key<'a>,
        key: &str,
        inline: &Option<Text>,
        file: &Option<PathBuf>,
    ) -> Result<Option<Self>, ConfigError> {
        let file_key = format!("{key}_file");
        let given = match (inline, file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => return Err(at.invalid(format!("give {key} or a file, not both"))),
            (Some(text), None) => Self { text: text.0.clone(), at: at.field(key), file: None },
            (None, Some(file)) => {
                let (file, text) = at.read(&file_key, file, MAX_TEXT_BYTES as u64)?;
                Self { text, at: at.field(&file_key), file: Some(file) }
            }
        };
        check_text_size("it", given.text.len()).map_err(|cause| given.invalid(&cause))?;
        if given.text.trim().is_empty() { Err(given.invalid("it is empty")) } else { Ok(Some(given)) }
    }

    /// The same for a key that takes JSON text, or the configuration's own lists and tables.
    pub fn read_data(
        at: &Key<'a>,
        key: &str,
        inline: &Option<Value>,
        file: &Option<PathBuf>,
    ) -> Result<Option<Self>, ConfigError> {
        let text = |value: &Value| Text(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        Self::read(at, key, &inline.as_ref().map(text), file)
    }

    pub fn json(&self) -> Result<Value, ConfigError> {
        parse_json(&self.text).map_err(|cause| self.invalid(&cause))
    }

    pub fn invalid(&self, cause: &str) -> ConfigError {
        self.at
            .invalid(self.file.as_ref().map_or_else(|| cause.to_owned(), |file| format!("{}: {cause}", file.display())))
    }
}
