//! Cuts a script into lexemes.

use crate::error::{Error, Result};
use crate::object::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Lexeme<'a> {
    Name(&'a str),
    Number(&'a str),
    String(Text),
    /// Literal text and source code in turn, beginning and ending with text.
    Template(Vec<Text>),
    Symbol(&'static str),
    End,
}

/// Longer symbols come before those that begin them.
const SYMBOLS: &[&str] = &[
    "(", ")", ",", "..<", "..", ".", "[", "]", "{", "}", ":", ";", "?", "==", "!=", "<=", ">=", "&&", "||", "->", "++",
    "--", "+=", "-=", "*=", "=", "<", ">", "+", "-", "*", "/", "%", "!",
];

#[derive(Clone)]
pub struct Lexer<'a> {
    source: &'a str,
    unread: &'a str,
    /// Whether `$` has a meaning between double quotes.
    pub interpolates: bool,
    /// The byte at which the latest lexeme starts.
    start: usize,
    /// Whether a line ended before the latest lexeme.
    pub follows_newline: bool,
}

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, interpolates: bool) -> Lexer<'a> {
        Lexer { source, unread: source, interpolates, start: 0, follows_newline: false }
    }

    /// An error at the latest lexeme.
    pub fn error(&self, problem: &str) -> Error {
        let before = &self.source[..self.start];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        Error::invalid(format!("Gremlin query syntax error at line {line}, column {column}: {problem}"))
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.unread) = self.unread.split_at(bytes);
        taken
    }

    fn take_while(&mut self, mut test: impl FnMut(char) -> bool) -> &'a str {
        self.take(self.unread.find(|character| !test(character)).unwrap_or(self.unread.len()))
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.unread.strip_prefix(prefix).map(|rest| self.unread = rest).is_some()
    }

    pub fn next(&mut self) -> Result<Lexeme<'a>> {
        self.follows_newline = false;
        loop {
            self.follows_newline |= self.take_while(char::is_whitespace).contains('\n');
            self.start = self.source.len() - self.unread.len();
            if self.skip("//") {
                self.take_while(|character| character != '\n');
            } else if self.skip("/*") {
                self.take(self.unread.find("*/").ok_or_else(|| self.error("the comment never ends"))? + 2);
            } else {
                break;
            }
        }
        match self.unread.chars().next() {
            None => Ok(Lexeme::End),
            Some('0'..='9') => Ok(Lexeme::Number(self.number())),
            Some('\'' | '"') => self.string(),
            Some(first) if is_name_part(first) => Ok(Lexeme::Name(self.take_while(is_name_part))),
            Some(first) => match SYMBOLS.iter().find(|symbol| self.skip(symbol)) {
                Some(symbol) => Ok(Lexeme::Symbol(symbol)),
                None => Err(self.error(&format!("unexpected character '{first}'"))),
            },
        }
    }

    fn number(&mut self) -> &'a str {
        let bytes = self.unread.as_bytes();
        let is_hex = self.unread.starts_with("0x");
        let belongs = |at: usize| match bytes[at] {
            b'.' => bytes.get(at + 1).is_some_and(u8::is_ascii_digit) && bytes[at - 1] != b'.',
            b'+' | b'-' => !is_hex && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
            other => other.is_ascii_alphanumeric() || other == b'_',
        };
        self.take((1..bytes.len()).find(|at| !belongs(*at)).unwrap_or(bytes.len()))
    }

    fn string(&mut self) -> Result<Lexeme<'a>> {
        let is_triple = self.unread.starts_with("'''") || self.unread.starts_with("\"\"\"");
        let quote = self.take(if is_triple { 3 } else { 1 });
        let interpolates = self.interpolates && quote.starts_with('"');
        let (mut parts, mut text) = (Vec::new(), Text::default());
        loop {
            text.push_str(self.take_while(|character| !matches!(character, '\'' | '"' | '\\' | '$')));
            if self.skip(quote) {
                break;
            } else if self.skip("\\") {
                text.extend(self.escape()?);
            } else if interpolates && let Some(code) = self.placeholder() {
                parts.extend([std::mem::take(&mut text), code.into()]);
            } else if self.unread.is_empty() {
                return Err(self.error("the string never ends"));
            } else {
                text.push_str(self.take(1));
            }
        }
        if parts.is_empty() {
            return Ok(Lexeme::String(text));
        }
        parts.push(text);
        Ok(Lexeme::Template(parts))
    }

    /// The code of a `${code}` that comes next, or the whole of a `$name`.
    fn placeholder(&mut self) -> Option<&'a str> {
        let after = self.unread.strip_prefix('$')?;
        if let Some(inside) = after.strip_prefix('{') {
            let end = inside.find(['}', '$'])?;
            self.unread = inside[end..].strip_prefix('}')?;
            return Some(&inside[..end]);
        }
        let name_bytes = after.find(|character| !is_name_part(character)).unwrap_or(after.len());
        after.starts_with(char::is_alphabetic).then(|| self.take(1 + name_bytes))
    }

    /// What the escape after a backslash stands for. A line break after a backslash stands for nothing.
    fn escape(&mut self) -> Result<Option<char>> {
        let escaped = self.unread.chars().next().ok_or_else(|| self.error("the string never ends"))?;
        self.take(escaped.len_utf8());
        Ok(Some(match escaped {
            '\n' => return Ok(None),
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'b' => '\u{8}',
            'f' => '\u{c}',
            'u' => self.unicode_escape().ok_or_else(|| self.error("the string has a faulty \\u escape"))?,
            '\\' | '\'' | '"' | '$' | '/' => escaped,
            _ => return Err(self.error(&format!("the string has the unknown escape \\{escaped}"))),
        }))
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let unit =
            |lexer: &mut Self| u16::from_str_radix(lexer.unread.get(..4)?, 16).ok().inspect(|_| _ = lexer.take(4));
        let first = unit(self)?;
        let second = if (0xD800..0xDC00).contains(&first) && self.skip("\\u") { unit(self) } else { None };
        char::decode_utf16([first].into_iter().chain(second)).next()?.ok()
    }
}
