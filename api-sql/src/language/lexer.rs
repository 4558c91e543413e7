//! Cuts query text into tokens.

use super::diagnostic::{Checked, Diagnostic, Span};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword or an identifier: only the parser can tell, since `c.first` and `FIRST(...)` both occur.
    Word(&'a str),
    /// A name with its `@`.
    Parameter(&'a str),
    Number(&'a str),
    String(String),
    Symbol(&'static str),
    End,
}

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 31] = [
    ">>>", "<<", ">>", "<=", ">=", "!=", "<>", "||", "??", "(", ")", "[", "]", "{", "}", ",", ".", ":", "?", "*", "/",
    "%", "+", "-", "~", "&", "|", "^", "=", "<", ">",
];

/// The last token is always [`Token::End`].
pub fn tokenize(text: &str) -> Checked<Vec<(Token<'_>, Span)>> {
    let mut lexer = Lexer { text, at: 0 };
    let mut tokens = Vec::with_capacity(32);
    loop {
        lexer.skip_blanks();
        let start = lexer.at;
        let token = lexer.token()?;
        let finished = token == Token::End;
        tokens.push((token, Span { start, end: lexer.at }));
        if finished {
            return Ok(tokens);
        }
    }
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn take_one_of(&mut self, wanted: &[char]) -> bool {
        let found = self.rest().starts_with(wanted);
        self.at += usize::from(found);
        found
    }

    fn skip_blanks(&mut self) {
        self.take_while(char::is_whitespace);
        while self.rest().starts_with("--") {
            self.take_while(|c| c != '\n');
            self.take_while(char::is_whitespace);
        }
    }

    fn token(&mut self) -> Checked<Token<'a>> {
        let start = self.at;
        let mut ahead = self.rest().chars();
        match (ahead.next(), ahead.next()) {
            (None, _) => Ok(Token::End),
            (Some('0'..='9'), _) | (Some('.'), Some('0'..='9')) => self.number(),
            (Some(quote @ ('"' | '\'')), _) => self.string(quote),
            (Some('@'), Some(next)) if is_word_character(next) => {
                self.at += 1;
                self.take_while(is_word_character);
                Ok(Token::Parameter(&self.text[start..self.at]))
            }
            (Some(first), _) if is_word_character(first) => Ok(Token::Word(self.take_while(is_word_character))),
            (Some(first), _) => {
                let symbol = SYMBOLS.into_iter().find(|symbol| self.rest().starts_with(symbol));
                self.at += symbol.map_or(first.len_utf8(), str::len);
                symbol.map(Token::Symbol).ok_or_else(|| self.invalid("SC1010", "token", start))
            }
        }
    }

    fn number(&mut self) -> Checked<Token<'a>> {
        let start = self.at;
        let mut complete = true;
        if self.rest().starts_with("0x") || self.rest().starts_with("0X") {
            self.at += 2;
            complete = !self.take_while(|c| c.is_ascii_hexdigit()).is_empty();
        } else {
            self.take_while(|c| c.is_ascii_digit());
            if self.take_one_of(&['.']) {
                self.take_while(|c| c.is_ascii_digit());
            }
            if self.take_one_of(&['e', 'E']) {
                self.take_one_of(&['+', '-']);
                complete = !self.take_while(|c| c.is_ascii_digit()).is_empty();
            }
        }
        if self.take_while(is_word_character).is_empty() && complete {
            Ok(Token::Number(&self.text[start..self.at]))
        } else {
            Err(self.invalid("SC1011", "numeric value token", start))
        }
    }

    fn string(&mut self, quote: char) -> Checked<Token<'a>> {
        let start = self.at;
        self.at += 1;
        let mut value = String::new();
        loop {
            value.push_str(self.take_while(|c| c != quote && c != '\\'));
            if self.take_one_of(&[quote]) {
                return Ok(Token::String(value));
            }
            match self.take_one_of(&['\\']).then(|| self.escape()).flatten() {
                Some(escaped) => value.push(escaped),
                None => return Err(self.invalid("SC1012", "string literal token", start)),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let letter = self.rest().chars().next()?;
        self.at += letter.len_utf8();
        match letter {
            '"' | '\'' | '\\' | '/' => Some(letter),
            'b' => Some('\u{8}'),
            'f' => Some('\u{c}'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'u' => {
                let first = self.code_unit()?;
                char::from_u32(first.into()).or_else(|| {
                    let second =
                        (self.take_one_of(&['\\']) && self.take_one_of(&['u'])).then(|| self.code_unit())??;
                    char::decode_utf16([first, second]).next()?.ok()
                })
            }
            _ => None,
        }
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.rest().get(..4).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))?;
        self.at += 4;
        u16::from_str_radix(digits, 16).ok()
    }

    fn invalid(&self, code: &'static str, what: &str, start: usize) -> Diagnostic {
        let shown: String = self.text[start..self.at].chars().take(80).collect();
        Diagnostic::new(code, Span { start, end: self.at }, format!("Syntax error, invalid {what} '{shown}'."))
    }
}
