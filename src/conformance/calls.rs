//! A reply to a request that offers tools: each of its calls, and the text beside them.

use std::sync::Arc;

use serde_json::Value;

use super::{Checker, InvalidConstraint, Verdict};
use crate::model::{BadAnswer, Conformance, Constraint, Finish, ToolCall, ToolChoice, Tools, parse_bounded};

/// How models begin or end a call. A server's parser should have taken these out of the text.
const MARKUP: [&str; 16] = [
    "<tool_call>",
    "</tool_call>",
    "<tool_calls>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<｜tool▁call",
    "<｜DSML｜",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    ":tool_call>",
    "<arg_key>",
    "<|channel|>",
    "to=functions.",
    "<start_function_call>",
];

/// The most that stands between a code span's start and a tool's name.
const NAMESPACE_BYTES: usize = 64;
const CALL_ENDS: [&str; 5] = ["</tool_call>", "</function>", "</invoke>", "<|tool_call_end|>", "<｜tool▁call▁end｜>"];

pub struct CallChecker {
    tools: Arc<Tools>,
    /// One for each tool, in their order.
    arguments: Vec<Checker>,
}

impl CallChecker {
    pub fn new(tools: &Arc<Tools>) -> Result<Self, InvalidConstraint> {
        let has_several = tools.all().count() > 1;
        let compiled = tools.all().map(|tool| {
            let named = |error| if has_several { InvalidConstraint(format!("{}: {error}", tool.name)) } else { error };
            Checker::new(&Constraint::Schema(Arc::new(tool.parameters.clone()))).map_err(named)
        });
        Ok(Self { arguments: compiled.collect::<Result<_, _>>()?, tools: tools.clone() })
    }

    /// `content` is the text beside the calls. The token limit can have cut only the last of them.
    pub fn check(&self, calls: &[ToolCall], content: &str, finish: Finish) -> Verdict {
        let cut = finish == Finish::Length;
        let has_markup = self.has_markup(content);
        // A parser cannot take out a call that has no end.
        if has_markup && (!cut || CALL_ENDS.iter().any(|end| content.contains(end))) {
            return Verdict::bad(BadAnswer::LeakedMarkup, "tool markup leaked into the text".into());
        }
        let mut verdict = Verdict::plain(Conformance::Valid);
        for (number, call) in (1..).zip(calls) {
            let mut own = self.check_call(call, if number == calls.len() { finish } else { Finish::Stop });
            if calls.len() > 1 {
                own.detail = own.detail.map(|detail| format!("call {number} of {}: {detail}", calls.len()));
            }
            match own.conformance {
                Conformance::Violated => return own,
                Conformance::Valid => {}
                Conformance::Truncated | Conformance::Unchecked => verdict = own,
            }
        }
        let runaway_whitespace = cut && super::ends_in_runaway(content);
        if has_markup || runaway_whitespace {
            let bad = verdict.bad.or(runaway_whitespace.then_some(BadAnswer::Runaway));
            return Verdict { runaway_whitespace, bad, ..Verdict::plain(Conformance::Truncated) };
        }
        // Under auto a model may talk first, so its call may have been still to come.
        let may_follow = cut && (self.tools.choice == ToolChoice::Auto || content.trim().is_empty());
        match self.unmet(calls).filter(|_| verdict.conformance != Conformance::Truncated) {
            Some(_) if may_follow => Verdict::plain(Conformance::Truncated),
            Some(bad) => bad,
            None => verdict,
        }
    }

    /// Those of the tools' arguments.
    pub fn checkers(&self) -> &[Checker] {
        &self.arguments
    }

    fn check_call(&self, call: &ToolCall, finish: Finish) -> Verdict {
        let (cut, is_forced) = (finish == Finish::Length, self.tools.choice == ToolChoice::Named);
        let allowed =
            || self.tools.all().zip(&self.arguments).filter(|(tool, _)| !is_forced || **tool == self.tools.main);
        // Some servers leave out the name of a tool that was forced.
        let found = allowed().find(|(tool, _)| tool.name == call.name || (call.name.is_empty() && is_forced));
        match found.or_else(|| allowed().find(|(tool, _)| cut && tool.name.starts_with(&call.name))) {
            Some((_, checker)) if !cut && call.arguments.trim().is_empty() => checker.check("{}", finish),
            Some((_, checker)) => checker.check(&call.arguments, finish),
            None if is_forced => Verdict::bad(BadAnswer::WrongTool, "another tool was called".into()),
            None => Verdict::bad(BadAnswer::WrongTool, "a tool that was not offered was called".into()),
        }
    }

    /// What the workload needs or expects of the calls as a whole, if they lack it.
    fn unmet(&self, calls: &[ToolCall]) -> Option<Verdict> {
        if calls.is_empty() {
            return self.tools.needs_call().then(|| Verdict::bad(BadAnswer::NoCall, "no tool was called".into()));
        }
        let (expected, name) = (self.tools.expected_arguments.as_ref()?, &self.tools.main.name);
        let first_wrong = |call: &ToolCall| {
            let given: Value = parse_bounded(&call.arguments).unwrap_or_default();
            expected.iter().find(|&(key, value)| !given.get(key).is_some_and(|given| holds(given, value)))
        };
        let wrong: Vec<_> =
            calls.iter().filter(|call| call.name == *name || call.name.is_empty()).map(first_wrong).collect();
        match wrong.iter().copied().collect::<Option<Vec<_>>>()?.first() {
            None => Some(Verdict::bad(BadAnswer::WrongTool, format!("the expected tool, {name}, was not called"))),
            Some((key, _)) => {
                Some(Verdict::bad(BadAnswer::WrongArguments, format!("the argument {key} is not the expected one")))
            }
        }
    }

    fn has_markup(&self, content: &str) -> bool {
        // Some models write a call as bare JSON.
        let is_bare_call = content.contains("\"name\"")
            && ["\"arguments\"", "\"parameters\"", "\"input\""].iter().any(|key| content.contains(key))
            && self.tools.all().any(|tool| content.contains(&format!("\"{}\"", tool.name)));
        is_bare_call
            || self.tools.all().any(|tool| has_written_call(content, &tool.name))
            || MARKUP.iter().any(|markup| content.contains(markup))
    }
}

/// Such as `[name(`, `default_api:name{` or `functions.name(city=`. A sentence or a code span may name a tool too.
fn has_written_call(content: &str, name: &str) -> bool {
    content.match_indices(name).any(|(at, _)| {
        let (before, after) = (&content[..at], &content[at + name.len()..]);
        let inside =
            after.strip_prefix('(').map(|inside| inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_'));
        let has_arguments = after.starts_with('{') || inside.is_some_and(|rest| rest.starts_with(['=', '{', ':', ')']));
        let starts_a_call = before.is_empty() || before.ends_with([':', '.', '\n', '>']);
        let is_quoted = || {
            before
                .bytes()
                .rev()
                .take(NAMESPACE_BYTES)
                .take_while(|byte| !byte.is_ascii_whitespace())
                .any(|byte| byte == b'`')
        };
        before.ends_with('[') && inside.is_some() || starts_a_call && has_arguments && !is_quoted()
    })
}

/// An object may have more keys than the expected one, and 2.0 is 2.
fn holds(given: &Value, expected: &Value) -> bool {
    match (given, expected) {
        (Value::Number(given), Value::Number(expected)) => given.as_f64() == expected.as_f64(),
        (Value::Object(given), Value::Object(expected)) => {
            expected.iter().all(|(key, value)| given.get(key).is_some_and(|given| holds(given, value)))
        }
        (Value::Array(given), Value::Array(expected)) => {
            given.len() == expected.len() && given.iter().zip(expected).all(|(given, value)| holds(given, value))
        }
        _ => given == expected,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Tool;

    fn checker(choice: ToolChoice, expected: Value) -> CallChecker {
        let parameters = json!({ "type": "object", "properties": { "n": { "type": "number" } }, "required": ["n"] });
        let tool = |name: &str| Tool {
            strict: None,
            name: name.into(),
            description: String::new(),
            parameters: parameters.clone(),
        };
        let (before, expected_arguments) = (vec![tool("find")], expected.as_object().cloned());
        CallChecker::new(&Arc::new(Tools { before, choice, expected_arguments, ..Tools::forced(tool("book")) }))
            .unwrap()
    }

    #[test]
    fn every_call_and_the_text_beside_them_is_checked() {
        use Finish::{Length, Stop};
        use ToolChoice::{Auto, Named, Required};
        let (free, two) = (Value::Null, json!({ "n": 2 }));
        for (choice, expected, calls, content, finish, want) in [
            (Auto, &free, r#"find {"n":1}|book {"n":2}"#, "Booking.", Stop, "valid"),
            (Auto, &free, r#"find {"n":1}|book {"n":"2"}"#, "", Stop, "violated"),
            (Auto, &free, r#"find {"n":|book {"n":"#, "", Length, "violated"),
            (Auto, &free, r#"find {"n":1}|book {"n":"#, "", Length, "truncated"),
            (Auto, &free, r#"find {"n":1}|pay {"n":1}"#, "", Stop, "wrong_tool"),
            (Auto, &free, "", "It is booked.", Stop, "valid"),
            (Auto, &free, r#"book {"n":2}"#, "</tool_call>", Stop, "leaked_markup"),
            (Auto, &free, "", r#"{"name": "book", "arguments": {}}"#, Stop, "leaked_markup"),
            (Auto, &free, "", "<tool_call>{", Length, "truncated"),
            (Auto, &free, "", "<tool_call>{}</tool_call><tool_call>{", Length, "leaked_markup"),
            (Auto, &free, r#"pay {"n":1}"#, "<tool_call>{", Length, "wrong_tool"),
            (Auto, &free, "", "[book(n=1)]", Stop, "leaked_markup"),
            (Auto, &two, "", &format!("Sure{}", "\n".repeat(40)), Length, "runaway"),
            (Auto, &two, "", "It is booked.", Stop, "no_call"),
            (Auto, &two, "", "Let me", Length, "truncated"),
            (Auto, &two, r#"find {"n":2}"#, "", Stop, "wrong_tool"),
            (Auto, &two, r#"book {"n":3}"#, "", Stop, "wrong_arguments"),
            (Auto, &two, r#"book {"n":3}|book {"n":2.0,"m":1}"#, "", Stop, "valid"),
            (Required, &free, "", "It is", Length, "no_call"),
            (Required, &free, r#"find {"n":1}"#, "", Stop, "valid"),
            (Named, &free, r#"find {"n":1}"#, "", Stop, "wrong_tool"),
            (Named, &free, "bo ", "", Length, "truncated"),
        ] {
            let parts = calls.split('|').filter_map(|call| call.split_once(' '));
            let made: Vec<_> =
                parts.map(|(name, json)| ToolCall { name: name.into(), arguments: json.into() }).collect();
            let verdict = checker(choice, expected.clone()).check(&made, content, finish);
            let got = verdict.bad.map_or(verdict.conformance.as_str(), BadAnswer::as_str);
            assert_eq!(got, want, "{choice:?} {expected} {calls} {content}");
        }
    }
}
