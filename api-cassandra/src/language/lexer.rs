//! Cuts a statement into tokens.

use std::borrow::Cow;

use crate::error::{Error, Result};

const MAX_TOKENS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A keyword or an unquoted name.
    Word,
    QuotedName,
    String,
    Integer,
    Float,
    Hex,
    Uuid,
    Duration,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// As written, with any quotes.
    pub text: &'a str,
    pub offset: usize,
}

impl<'a> Token<'a> {
    /// Whether this is the keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    /// What a string or a quoted name stands for.
    pub fn unquoted(&self) -> Cow<'a, str> {
        let inner = |quote_bytes: usize| &self.text[quote_bytes..self.text.len() - quote_bytes];
        match self.text.as_bytes()[0] {
            b'$' => inner(2).into(),
            b'"' => inner(1).replace("\"\"", "\"").into(),
            _ => inner(1).replace("''", "'").into(),
        }
    }
}

/// A syntax error at a byte of the statement. Lines count from 1 and columns from 0.
pub fn error_at(source: &str, offset: usize, message: &str) -> Error {
    let before = &source[..offset];
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
    Error::syntax(format!("line {}:{column} {message}", before.matches('\n').count() + 1))
}

/// Every token, and then one of [`Kind::End`].
pub fn tokenize(source: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::with_capacity(32);
    let mut rest = source;
    loop {
        rest = rest.trim_ascii_start();
        let offset = source.len() - rest.len();
        if rest.starts_with("--") || rest.starts_with("//") {
            rest = rest.trim_start_matches(|letter| letter != '\n' && letter != '\r');
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/").ok_or_else(|| error_at(source, offset, "the comment does not end"))?.1;
        } else if rest.is_empty() {
            tokens.push(Token { kind: Kind::End, text: "<EOF>", offset });
            return Ok(tokens);
        } else if tokens.len() == MAX_TOKENS {
            return Err(error_at(source, offset, &format!("a statement may have at most {MAX_TOKENS} tokens")));
        } else {
            let (kind, length) = scan(rest).map_err(|message| error_at(source, offset, &message))?;
            tokens.push(Token { kind, text: &rest[..length], offset });
            rest = &rest[length..];
        }
    }
}

fn scan(text: &str) -> std::result::Result<(Kind, usize), String> {
    let bytes = text.as_bytes();
    let unending = || "the quoted text does not end".to_owned();
    Ok(match bytes {
        [b'\'', ..] => (Kind::String, quoted(bytes).ok_or_else(unending)?),
        [b'"', ..] => (Kind::QuotedName, quoted(bytes).ok_or_else(unending)?),
        [b'$', b'$', ..] => (Kind::String, text[2..].find("$$").ok_or_else(unending)? + 4),
        _ if is_uuid(bytes) => (Kind::Uuid, 36),
        [b'0', b'x' | b'X', digits @ ..] => (Kind::Hex, 2 + run(digits, u8::is_ascii_hexdigit)),
        [b'0'..=b'9', ..] => number(text),
        [b'P', ..] if is_alternative_duration(bytes) => (Kind::Duration, 20),
        [b'a'..=b'z' | b'A'..=b'Z', ..] => {
            (Kind::Word, run(bytes, |byte| byte.is_ascii_alphanumeric() || *byte == b'_'))
        }
        [b'<' | b'>' | b'!' | b'+' | b'-', b'=', ..] | [b'.', b'.', ..] => (Kind::Symbol, 2),
        [symbol, ..] if b"()[]{},;.:?=<>+-*/%".contains(symbol) => (Kind::Symbol, 1),
        _ => return Err(format!("no viable alternative at character '{}'", text.chars().next().unwrap_or_default())),
    })
}

fn run(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| belongs(byte)).count()
}

/// The length up to the closing quote. A doubled quote stands for itself.
fn quoted(bytes: &[u8]) -> Option<usize> {
    let mut end = 0;
    while bytes.get(end) == Some(&bytes[0]) {
        end += 2 + bytes[end + 1..].iter().position(|byte| *byte == bytes[0])?;
    }
    Some(end)
}

/// In the pattern, `x` is a hexadecimal digit and `9` a decimal one.
fn starts_like(bytes: &[u8], pattern: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'x' => byte.is_ascii_hexdigit(),
        b'9' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    bytes.len() >= pattern.len() && bytes.iter().zip(pattern).all(fits)
}

fn is_uuid(bytes: &[u8]) -> bool {
    starts_like(bytes, b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")
}

fn is_alternative_duration(bytes: &[u8]) -> bool {
    starts_like(bytes, b"P9999-99-99T99:99:99")
}

fn number(text: &str) -> (Kind, usize) {
    let bytes = text.as_bytes();
    let digits_at = |at: usize| run(bytes.get(at..).unwrap_or_default(), u8::is_ascii_digit);
    let mut duration_end = 0;
    while let digits @ 1.. = digits_at(duration_end)
        && let Some((unit, _)) = super::temporal::unit_at_start(&text[duration_end + digits..])
    {
        duration_end += digits + unit.len();
    }
    if duration_end > 0 {
        return (Kind::Duration, duration_end);
    }
    let whole = digits_at(0);
    let mut end = whole;
    // In the slice `1..3` the dots belong to neither number, but in `1...3` the first does.
    if text[end..].starts_with('.') && (!text[end..].starts_with("..") || text[end..].starts_with("...")) {
        end += 1 + digits_at(end + 1);
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if let digits @ 1.. = digits_at(exponent) {
            end = exponent + digits;
        }
    }
    (if end == whole { Kind::Integer } else { Kind::Float }, end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_that_start_alike_are_told_apart() {
        let source = "12 1.5e-3 1h30m 0x1f 12345678-1234-1234-1234-123456789abc 'it''s' $$a'b$$ 1..3 -- rest";
        let kinds: Vec<_> = tokenize(source).unwrap().iter().map(|token| token.kind).collect();
        use Kind::*;
        assert_eq!(kinds, [Integer, Float, Duration, Hex, Uuid, String, String, Integer, Symbol, Integer, End]);
    }

    #[test]
    fn an_error_gives_line_and_column() {
        assert_eq!(tokenize("SELECT\n  é").unwrap_err().message(), "line 2:2 no viable alternative at character 'é'");
    }
}
