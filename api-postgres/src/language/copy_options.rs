//! COPY's options, in both of their syntaxes. sqlparser knows only some of each, so they are taken out of its way.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parse;
use crate::error::{Error, Result, error, unsupported};

/// Each by its name in the syntax with brackets.
pub type CopyOptions = Vec<(String, Argument)>;

pub enum Argument {
    None,
    Text(String),
    Columns(Vec<String>),
    AllColumns,
}

/// Removes the options of each COPY among the statements, and gives them in order.
pub fn take_out(tokens: &mut Vec<TokenWithSpan>) -> Result<Vec<CopyOptions>> {
    let is = |token: &TokenWithSpan, words: &[Keyword]| matches!(&token.token, Token::Word(word) if words.contains(&word.keyword));
    let (mut all, mut gone, mut start) = (Vec::new(), Vec::new(), 0);
    for statement in tokens.split(|token| token.token == Token::SemiColon) {
        if statement.first().is_some_and(|first| is(first, &[Keyword::COPY])) {
            let is_end = |pair: &[TokenWithSpan]| {
                is(&pair[0], &[Keyword::FROM, Keyword::TO]) && is(&pair[1], &[Keyword::STDIN, Keyword::STDOUT])
            };
            let first = statement.windows(2).rposition(is_end).map_or(statement.len(), |at| at + 2);
            all.push(Input(&statement[first..]).options()?);
            gone.push(start + first..start + statement.len());
        }
        start += statement.len() + 1;
    }
    let (mut gone, mut places) = (gone.into_iter().peekable(), 0..);
    if gone.peek().is_some() {
        tokens.retain(|_| {
            let at = places.next().unwrap_or_default();
            while gone.next_if(|options| options.end <= at).is_some() {}
            gone.peek().is_none_or(|options| !options.contains(&at))
        });
    }
    Ok(all)
}

struct Input<'a>(&'a [TokenWithSpan]);

impl Input<'_> {
    fn unexpected(&self) -> Error {
        match self.0.first() {
            Some(next) => error!(SYNTAX_ERROR, "syntax error at or near \"{}\"", next.token),
            None => error!(SYNTAX_ERROR, "syntax error at end of input"),
        }
    }

    fn take<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Option<T> {
        read(&self.0.first()?.token).inspect(|_| self.0 = &self.0[1..])
    }

    fn eat(&mut self, wanted: Token) -> bool {
        self.take(|token| (*token == wanted).then_some(())).is_some()
    }

    fn eat_word(&mut self, wanted: &str) -> bool {
        self.take(|token| name(token).filter(|word| word == wanted)).is_some()
    }

    fn name(&mut self) -> Result<String> {
        self.take(name).ok_or_else(|| self.unexpected())
    }

    fn list<T>(&mut self, mut member: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut members = vec![member(self)?];
        while self.eat(Token::Comma) {
            members.push(member(self)?);
        }
        Ok(members)
    }

    /// After the opening bracket.
    fn bracketed<T>(&mut self, member: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.list(member).and_then(|members| if self.eat(Token::RParen) { Ok(members) } else { Err(self.unexpected()) })
    }

    fn options(mut self) -> Result<CopyOptions> {
        let mut options = Vec::new();
        if self.eat_word("using") | self.eat_word("delimiters") {
            options.push(("delimiter".into(), self.string()?));
        }
        self.eat_word("with");
        let has_brackets = self.eat(Token::LParen);
        if has_brackets {
            options.extend(self.bracketed(Input::option)?);
        }
        while !self.0.is_empty() {
            if self.eat_word("where") {
                unsupported!("WHERE in COPY");
            }
            options.push(if has_brackets { Err(self.unexpected()) } else { self.old_option() }?);
        }
        Ok(options)
    }

    fn option(&mut self) -> Result<(String, Argument)> {
        let number = |token: &Token| if let Token::Number(digits, _) = token { Some(digits.clone()) } else { None };
        let option = self.name()?;
        let argument = match () {
            _ if self.eat(Token::Mul) => Argument::AllColumns,
            _ if self.eat(Token::LParen) => {
                Argument::Columns(self.bracketed(|input| input.take(string).map_or_else(|| input.name(), Ok))?)
            }
            _ => self.take(|it| string(it).or(name(it)).or(number(it))).map_or(Argument::None, Argument::Text),
        };
        Ok((option, argument))
    }

    fn old_option(&mut self) -> Result<(String, Argument)> {
        let refusal = self.unexpected();
        let option = self.name()?;
        let (option, argument) = match &*option {
            "binary" | "csv" => ("format", Argument::Text(option.clone())),
            same @ ("freeze" | "header") => (same, Argument::None),
            same @ ("delimiter" | "null" | "quote" | "escape" | "encoding") => {
                self.eat_word("as");
                (same, self.string()?)
            }
            "force" => {
                let option = match () {
                    _ if self.eat_word("quote") => "force_quote",
                    _ if self.eat_word("null") => "force_null",
                    _ if self.eat_word("not") && self.eat_word("null") => "force_not_null",
                    _ => return Err(self.unexpected()),
                };
                (
                    option,
                    if self.eat(Token::Mul) {
                        Argument::AllColumns
                    } else {
                        Argument::Columns(self.list(Input::name)?)
                    },
                )
            }
            _ => return Err(refusal),
        };
        Ok((option.into(), argument))
    }

    fn string(&mut self) -> Result<Argument> {
        self.take(string).map(Argument::Text).ok_or_else(|| self.unexpected())
    }
}

fn name(token: &Token) -> Option<String> {
    if let Token::Word(word) = token {
        Some(parse::name(&word.to_ident(sqlparser::tokenizer::Span::empty())))
    } else {
        None
    }
}

fn string(token: &Token) -> Option<String> {
    match token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) => {
            Some(text.clone())
        }
        Token::DollarQuotedString(quoted) => Some(quoted.value.clone()),
        _ => None,
    }
}
