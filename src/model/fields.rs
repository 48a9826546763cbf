//! Where in an answer a constraint's extra time goes.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Seconds;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldCosts {
    /// The time is what a standing regression added, not the whole overhead.
    pub of_regression: bool,
    /// The time is that of the masks, which a burst showed. The forward pass hides it from a lone request.
    #[serde(default)]
    pub of_masks: bool,
    /// Of one answer.
    #[serde(rename = "seconds")]
    pub total: Seconds,
    /// The places that stand out, the costliest first. With none and no `peaks`, the time is spread evenly.
    pub places: Vec<FieldCost>,
    pub peaks: Option<Peaks>,
}

/// Slow chunks that lie in no one place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    pub chunks: usize,
    /// Of the total.
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldCost {
    /// Such as `$.items[*].name`. `None` in an answer that is not JSON.
    pub path: Option<String>,
    /// The schema has every key of that path. Any other key is the answer's own text.
    #[serde(skip)]
    pub is_in_schema: bool,
    /// What the schema asks of the field, such as `maxLength 20`.
    pub keywords: Option<String>,
    /// The first and last token, from 1, where the place is not a whole field.
    pub tokens: Option<[u32; 2]>,
    /// What an answer that is not JSON has there.
    pub excerpt: Option<String>,
    /// In one answer.
    #[serde(rename = "seconds")]
    pub time: Seconds,
    /// Of the total.
    pub share: f64,
}

impl FieldCosts {
    /// The same costs, quoting nothing of a customer's answer.
    pub fn without_answer(mut self) -> Self {
        for place in self.places.iter_mut().filter(|place| !place.is_in_schema) {
            (place.path, place.excerpt) = (None, None);
        }
        self
    }

    /// One for each place, or one that says that none stands out.
    pub fn sentences(&self) -> Vec<String> {
        let (whole, more) = match self {
            Self { of_masks: true, .. } => ("mask time", ""),
            Self { of_regression: true, .. } => ("slowdown", " more"),
            _ => ("overhead", ""),
        };
        if let Some(Peaks { chunks, share }) = self.peaks {
            let (share, total) = (100.0 * share, self.total);
            return vec![format!(
                "{share:.0}% of the {whole} of {total} per answer falls on {chunks} of its tokens, in no one place"
            )];
        }
        if self.places.is_empty() {
            return vec![format!("the {whole} of {} per answer is spread evenly over the answer", self.total)];
        }
        let sentence = |cost: &FieldCost| {
            format!("{cost} takes {}{more} per answer, {:.0}% of the {whole}", cost.time, 100.0 * cost.share)
        };
        self.places.iter().map(sentence).collect()
    }
}

/// Such as `$.email (maxLength 20)`.
impl fmt::Display for FieldCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, &self.excerpt) {
            (Some(path), _) => f.write_str(path)?,
            // Quoted, so that no answer can steer the terminal.
            (None, Some(excerpt)) => write!(f, "{excerpt:?}")?,
            (None, None) => f.write_str("a part of the answer")?,
        }
        let tokens = self.tokens.map(|[first, last]| match first == last {
            true => format!("token {first}"),
            false => format!("tokens {first} to {last}"),
        });
        let details: Vec<&str> = self.keywords.iter().chain(&tokens).map(String::as_str).collect();
        if details.is_empty() { Ok(()) } else { write!(f, " ({})", details.join(", ")) }
    }
}
