//! Reads JSON that may stop anywhere, and closes it so that a validator can look at it.

pub(super) enum Scan {
    Blank,
    Whole,
    Cut(Cut),
    /// No JSON text has the byte at this offset.
    Broken(usize),
}

pub(super) struct Cut {
    /// The text, ended in the shortest way.
    pub closed: String,
    /// The JSON Pointer of the innermost unfinished value. All that holds it is unfinished too.
    pub pointer: String,
    pub tail: Tail,
}

/// What the innermost unfinished value is.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Tail {
    Container,
    /// Its key is whole; `null` stands in for it.
    Missing,
    /// Even its key is unfinished, and begins like this.
    Key(String),
    String,
    /// `0` stands in for it.
    Number,
    /// `true`, `false` or `null`, which the first letter settles.
    Word,
}

enum Frame<'a> {
    Array(usize),
    /// The latest key, with its quotes.
    Object(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
enum Want {
    Value,
    FirstItem,
    FirstKey,
    Key,
    Colon,
    Separator,
}

/// How a token at the start of a text ends.
enum Token {
    Length(usize),
    /// The text ran out; this many bytes are worth keeping.
    Cut(usize),
    Broken(usize),
}

pub(super) fn scan(text: &str) -> Scan {
    let (mut stack, mut want, mut at) = (Vec::new(), Want::Value, 0);
    while let Some(rest @ [byte, ..]) = text.as_bytes().get(at..) {
        let mut length = 1;
        want = match (byte, want, stack.last_mut()) {
            (b' ' | b'\t' | b'\n' | b'\r', ..) => want,
            (b':', Want::Colon, _) => Want::Value,
            (b',', Want::Separator, Some(Frame::Object(_))) => Want::Key,
            (b',', Want::Separator, Some(Frame::Array(index))) => {
                *index += 1;
                Want::Value
            }
            (b']', Want::Separator | Want::FirstItem, Some(Frame::Array(_)))
            | (b'}', Want::Separator | Want::FirstKey, Some(Frame::Object(_))) => {
                stack.pop();
                Want::Separator
            }
            (b'[', Want::Value | Want::FirstItem, _) => {
                stack.push(Frame::Array(0));
                Want::FirstItem
            }
            (b'{', Want::Value | Want::FirstItem, _) => {
                stack.push(Frame::Object(""));
                Want::FirstKey
            }
            (b'"', Want::Key | Want::FirstKey, Some(Frame::Object(key))) => {
                match string(rest) {
                    Token::Length(n) => length = n,
                    Token::Cut(n) => return cut_in_key(text, at, n, stack),
                    Token::Broken(n) => return Scan::Broken(at + n),
                }
                *key = &text[at..at + length];
                Want::Colon
            }
            (_, Want::Value | Want::FirstItem, _) => {
                let (token, ending, tail) = scalar(rest);
                match token {
                    Token::Length(n) => length = n,
                    Token::Cut(n) => return close(&text[..at + n], ending, &stack, tail),
                    Token::Broken(n) => return Scan::Broken(at + n),
                }
                Want::Separator
            }
            _ => return Scan::Broken(at),
        };
        at += length;
    }
    match want {
        Want::Value if stack.is_empty() => Scan::Blank,
        Want::Separator if stack.is_empty() => Scan::Whole,
        Want::Value => close(text, "null", &stack, Tail::Missing),
        Want::Colon => close(text, ":null", &stack, Tail::Missing),
        _ => close(text.trim_end().trim_end_matches(','), "", &stack, Tail::Container),
    }
}

fn cut_in_key(text: &str, at: usize, length: usize, stack: Vec<Frame<'_>>) -> Scan {
    let key = format!("{}\"", &text[at..at + length]);
    let mut stack = stack;
    stack.pop();
    stack.push(Frame::Object(&key));
    close(&text[..at + length], "\":null", &stack, Tail::Key(unquote(&key)))
}

fn close(kept: &str, ending: &str, stack: &[Frame<'_>], tail: Tail) -> Scan {
    let mut closed = format!("{kept}{ending}");
    closed.extend(stack.iter().rev().map(|frame| if matches!(frame, Frame::Array(_)) { ']' } else { '}' }));
    let depth = stack.len().saturating_sub(usize::from(tail == Tail::Container));
    let step = |frame: &Frame<'_>| match frame {
        Frame::Array(index) => format!("/{index}"),
        Frame::Object(key) => format!("/{}", crate::model::pointer_token(&unquote(key))),
    };
    Scan::Cut(Cut { closed, pointer: stack.iter().take(depth).map(step).collect(), tail })
}

fn unquote(key: &str) -> String {
    serde_json::from_str(key).unwrap_or_default()
}

/// The token, with what would end it and what it is, should it be cut.
fn scalar(bytes: &[u8]) -> (Token, &'static str, Tail) {
    let word = match bytes.first() {
        Some(b'"') => return (string(bytes), "\"", Tail::String),
        Some(b't') => "true",
        Some(b'f') => "false",
        Some(b'n') => "null",
        _ => return (number(bytes), "0", Tail::Number),
    };
    let token = match word.bytes().zip(bytes).position(|(want, &got)| want != got) {
        Some(at) => Token::Broken(at),
        None if bytes.len() < word.len() => Token::Cut(0),
        None => Token::Length(word.len()),
    };
    (token, word, Tail::Word)
}

fn string(bytes: &[u8]) -> Token {
    let (mut at, mut kept) = (1, 1);
    loop {
        let mut half_pair = false;
        at += match bytes.get(at..).unwrap_or_default() {
            [] | [b'\\'] => return Token::Cut(kept),
            [b'"', ..] => return Token::Length(at + 1),
            [b'\\', b'u', digits @ ..] => {
                if let Some(bad) = digits.iter().take(4).position(|digit| !digit.is_ascii_hexdigit()) {
                    return Token::Broken(at + 2 + bad);
                }
                if digits.len() < 4 {
                    return Token::Cut(kept);
                }
                half_pair = matches!(digits, [b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..]);
                6
            }
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\' | 0..0x20, ..] => return Token::Broken(at),
            _ => 1,
        };
        if !half_pair {
            kept = at;
        }
    }
}

fn number(bytes: &[u8]) -> Token {
    #[derive(Clone, Copy)]
    enum After {
        Nothing,
        Minus,
        Zero,
        Integer,
        Point,
        Fraction,
        E,
        Sign,
        Exponent,
    }
    use After::*;
    let mut state = Nothing;
    for (at, byte) in bytes.iter().enumerate() {
        state = match (state, byte) {
            (Nothing, b'-') => Minus,
            (Nothing | Minus, b'0') => Zero,
            (Nothing | Minus | Integer, b'0'..=b'9') => Integer,
            (Zero | Integer, b'.') => Point,
            (Point | Fraction, b'0'..=b'9') => Fraction,
            (Zero | Integer | Fraction, b'e' | b'E') => E,
            (E, b'+' | b'-') => Sign,
            (E | Sign | Exponent, b'0'..=b'9') => Exponent,
            (Zero | Integer | Fraction | Exponent, _) => return Token::Length(at),
            _ => return Token::Broken(at),
        };
    }
    Token::Cut(0)
}
