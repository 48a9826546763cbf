//! A duration as users write it, in a file, a flag or a route.

use std::time::Duration;

/// In any letter case, but a capital M alone is refused: it can mean minutes or months.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("{text:?} would be months; write minutes as m, and longer times in days"));
    }
    humantime::parse_duration(&text.to_ascii_lowercase())
        .map_err(|_| format!("{text:?} is not a duration; write it with a unit, such as 500ms, 30s or 5m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_is_free_unless_it_is_ambiguous() {
        for text in ["90m", " 1H 30MIN ", "5400S"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(5400)));
        }
        for text in ["10M", "1M30s"] {
            assert!(parse_duration(text).unwrap_err().contains("months"));
        }
    }
}
