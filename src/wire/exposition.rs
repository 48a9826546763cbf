//! Prometheus's text format, as far as is needed to read a server's load.

/// The finite values of every series that a selector matches: `name`, or `name{label="value"}`.
pub fn values<'a>(text: &'a str, selector: &'a str) -> impl Iterator<Item = f64> + 'a {
    let (name, label) = selector.trim_end_matches('}').split_once('{').unwrap_or((selector, ""));
    text.lines()
        .filter_map(move |line| value(line.trim_start().strip_prefix(name).filter(|rest| rest.contains(label))?))
}

fn value(after_name: &str) -> Option<f64> {
    let rest = match after_name.chars().next()? {
        '{' => after_labels(after_name)?,
        ' ' | '\t' => after_name,
        _ => return None,
    };
    rest.split_ascii_whitespace().next()?.parse().ok().filter(|value: &f64| value.is_finite())
}

/// A label's value may hold braces and escaped quotes.
fn after_labels(text: &str) -> Option<&str> {
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'}' if !quoted => return Some(&text[at + 1..]),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_metric_is_read() {
        let text =
            "# TYPE a:b gauge\na:b 1\r\na:b{x=\"} 9 \\\"\"} 2.5e0 1700000000\na:b_by_reason{} 7\na:b NaN\na:b{x=\"";
        assert_eq!(values(text, "a:b").collect::<Vec<_>>(), [1.0, 2.5]);
        assert_eq!(values("a{m=\"x\",t=\"on\"} 1\na{t=\"off\"} 2", "a{t=\"on\"}").collect::<Vec<_>>(), [1.0]);
    }
}
