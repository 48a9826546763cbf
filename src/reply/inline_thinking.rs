//! A server without a reasoning parser leaves the model's thinking in the content.

use crate::model::Chunk;

const TAGS: [(&str, &str); 8] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("<reasoning>", "</reasoning>"),
    ("<|channel>thought", "<channel|>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];
const HARMONY: (&str, &str) = ("<|channel|>analysis", "<|channel|>final<|message|>");

/// Whether a regex or grammar may make such a tag part of the answer itself.
pub fn mentions_thinking(rule: &str) -> bool {
    ["think", "THINK", "thought", "<reasoning", "channel|"].iter().any(|word| rule.contains(word))
}

/// Returns the thinking, without its opening tag.
pub(super) fn split_off(answer: &mut String, chunks: &mut [Chunk]) -> Option<String> {
    let rest = after_thinking(answer)?;
    let thought = answer.len() - rest.trim_start().len();
    for chunk in chunks {
        chunk.reasoning |= chunk.end_byte as usize <= thought;
        chunk.end_byte = chunk.end_byte.saturating_sub(thought as u32);
    }
    let thought: String = answer.drain(..thought).collect();
    Some(TAGS.iter().find_map(|(open, _)| thought.trim_start().strip_prefix(open)).unwrap_or(&thought).into())
}

fn after_block(text: &str) -> Option<&str> {
    let (_, close) = TAGS.iter().find(|(open, _)| text.starts_with(open))?;
    Some(text.split_once(close).map_or("", |(_, rest)| rest))
}

fn after_thinking(text: &str) -> Option<&str> {
    let text = text.trim_start();
    // Some servers wrap each chunk of it in tags of its own.
    if let Some(rest) = std::iter::successors(after_block(text), |rest| after_block(rest.trim_start())).last() {
        return Some(rest);
    }
    // Without its final channel, this is a call that a parser has missed.
    if let Some((_, rest)) = text.strip_prefix(HARMONY.0).and_then(|thought| thought.split_once(HARMONY.1)) {
        return Some(rest);
    }
    // Some templates open the thinking in the prompt, so that only its end shows. An answer may also quote the tag.
    let (open, close) = TAGS[0];
    let (before, rest) = text.split_once(close)?;
    let is_in_a_sentence = before.ends_with([' ', '`', '"', '\'']) && rest.starts_with([' ', '`', '"', '\'', '.', ',']);
    (!is_in_a_sentence && !before.contains(open) && !before.starts_with(['{', '[', '"'])).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_told_from_an_answer_that_quotes_its_tag() {
        for (text, want) in [
            ("\n<think>a</think>b", Some("b")),
            ("[THINK]a[/THINK]b", Some("b")),
            ("<think>cut", Some("")),
            ("<reasoning>a</reasoning><reasoning>b</reasoning>c", Some("c")),
            ("<|channel>thought\na<channel|>b", Some("b")),
            ("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", Some("b")),
            ("<|channel|>analysis<|message|>a<|end|><|channel|>commentary to=functions.f", None),
            ("Hm.\n</think>b", Some("b")),
            ("The tag </think> ends it.", None),
            (r#"{"tag":"x</think>y"}"#, None),
            ("Write <think>a</think>b", None),
        ] {
            assert_eq!(after_thinking(text), want, "{text}");
        }
    }
}
