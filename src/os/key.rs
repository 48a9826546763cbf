//! Reads an API key.

use crate::model::{KeySource, Secret};

const FILE_LIMIT: u64 = 64 << 10;

pub fn read_key(source: &KeySource) -> Result<Secret, String> {
    let (text, place) = match source {
        // The name is not shown unless it looks like one: people paste the key itself here.
        KeySource::Variable(name)
            if name.len() > 48 || !name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_') =>
        {
            let hint = "the key's variable is not set; give the name of a variable that holds the key, not the key";
            (std::env::var(name).map_err(|_| hint)?, "the key's variable".to_owned())
        }
        KeySource::Variable(name) => (
            std::env::var(name).map_err(|_| format!("the variable {name} is not set; put the API key in it"))?,
            format!("the variable {name}"),
        ),
        KeySource::Given(key) => return Ok(key.clone()),
        KeySource::File(path)
            if !path.exists() && path.file_name().is_some_and(|name| name.len() > 20) && path.extension().is_none() =>
        {
            return Err("there is no such file; give the path of a file that holds the key, not the key".into());
        }
        KeySource::File(path) => {
            (super::read_text_file(path, FILE_LIMIT).map_err(|error| error.to_string())?, path.display().to_string())
        }
    };
    match text.trim() {
        "" => Err(format!("{place} is empty; put the API key in it")),
        key if key.bytes().all(|b| b.is_ascii_graphic()) => Ok(Secret::new(key)),
        _ => Err(format!("{place} must hold the API key alone, on one line and without spaces")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_pasted_for_its_variable_is_not_repeated() {
        assert!(!read_key(&KeySource::File("sk-hunter22-0123456789abcdef".into())).unwrap_err().contains("hunter22"));
        assert!(!read_key(&KeySource::Variable("sk-hunter22".into())).unwrap_err().contains("hunter22"));
    }
}
