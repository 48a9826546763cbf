//! Prometheus's text format, as far as is needed to read a server's load.

use regex_automata::meta::Regex;

/// One line with a finite value.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// All that follows the opening brace.
    labels: &'a str,
    pub value: f64,
}

impl<'a> Reading<'a> {
    /// Names and values, which are left escaped.
    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut rest = self.labels;
        std::iter::from_fn(move || next_label(&mut rest))
    }

    pub fn label(self, name: &str) -> Option<&'a str> {
        self.labels().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

/// The series of one metric. Gateways and collectors write `_` for the `:` in a name, so either serves.
pub fn readings<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = Reading<'a>> + 'a {
    let same = |(found, wanted): (u8, u8)| found == wanted || (found, wanted) == (b'_', b':');
    text.lines().filter_map(move |line| {
        let (start, rest) = line.trim_start().split_at_checked(name.len())?;
        start.bytes().zip(name.bytes()).all(same).then(|| reading(rest))?
    })
}

fn reading(after_name: &str) -> Option<Reading<'_>> {
    let (labels, rest) = match after_name.strip_prefix('{') {
        Some(labels) => {
            let mut rest = labels;
            while next_label(&mut rest).is_some() {}
            (labels, rest.trim_start_matches([',', ' ']).strip_prefix('}')?)
        }
        None => ("", after_name.strip_prefix([' ', '\t'])?),
    };
    let value = rest.split_ascii_whitespace().next()?.parse().ok().filter(|value: &f64| value.is_finite())?;
    Some(Reading { labels, value })
}

/// Takes `name="value"` off the front. A value may hold braces and escaped quotes.
fn next_label<'a>(rest: &mut &'a str) -> Option<(&'a str, &'a str)> {
    let (name, quoted) = rest.trim_start_matches([',', ' ']).split_once('"').filter(|(name, _)| !name.contains('}'))?;
    let mut escaped = false;
    let end = quoted.bytes().position(|byte| {
        let is_plain = !escaped;
        escaped = is_plain && byte == b'\\';
        is_plain && byte == b'"'
    })?;
    *rest = &quoted[end + 1..];
    Some((name.trim_end_matches(['=', ' ']), &quoted[..end]))
}

/// `name`, `name{label="value"}` or `{label=~"regex"}`, with any number of labels.
pub struct Selector<'a> {
    /// It may be empty.
    pub name: &'a str,
    matchers: Vec<(&'a str, Regex)>,
}

impl<'a> Selector<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let (name, mut rest) = text.split_once('{').unwrap_or((text, "}"));
        let mut matchers = Vec::new();
        while let Some((label, value)) = next_label(&mut rest) {
            let (label, pattern) = match label.strip_suffix("=~") {
                Some(label) => (label.trim_end(), value.replace(r"\\", r"\")),
                None => (label, regex_syntax::escape(value)),
            };
            let regex = Regex::new(&format!("^(?:{pattern})$")).ok().filter(|_| !label.contains('!'));
            matchers
                .push((label, regex.ok_or_else(|| format!("{label} needs = and a text, or =~ and a valid regex"))?));
        }
        match rest.trim_matches([',', ' ']) {
            "}" => Ok(Self { name: name.trim(), matchers }),
            _ => Err(r#"write it as NAME, NAME{label="value"} or {label=~"regex"}"#.into()),
        }
    }

    pub fn has_labels(&self) -> bool {
        !self.matchers.is_empty()
    }

    pub fn matches(&self, reading: Reading<'_>) -> bool {
        self.matchers.iter().all(|(label, regex)| regex.is_match(reading.label(label).unwrap_or("")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str, selector: &str) -> Vec<f64> {
        let selector = Selector::parse(selector).unwrap();
        readings(text, selector.name).filter(|&of| selector.matches(of)).map(|of| of.value).collect()
    }

    #[test]
    fn only_the_named_metric_is_read() {
        let text = "# TYPE a:b gauge\na:b 1\r\na:b{x=\"} 9 \\\"\"} 2.5e0 1700000000\na:b_by_reason{} 7\na:b NaN\n\
                    a_b{} 3\na:b{x=\"";
        assert_eq!(values(text, "a:b"), [1.0, 2.5, 3.0]);
    }

    #[test]
    fn labels_are_matched_whole() {
        let text = "a{m=\"x\",t=\"on\",} 1\na{t=\"off\"} 2\na{at=\"on\"} 3";
        assert_eq!(values(text, r#"a{t="on"}"#), [1.0]);
        assert_eq!(values(text, r#"a{t=~"o.*", m=""}"#), [2.0]);
        for bad in ["a{t=on}", r#"a{t=~"("}"#, r#"a{t!="on"}"#] {
            assert!(Selector::parse(bad).is_err(), "{bad}");
        }
    }
}
