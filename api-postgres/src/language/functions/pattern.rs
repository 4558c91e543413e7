//! LIKE, and regular expressions.

use std::borrow::Cow;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};

use super::strings::lower;
use super::{Call, Functions, check_size};
use crate::error::{Result, bail, error, not_supported, require, unsupported};
use crate::types::Datum;
use crate::types::Type::{Bool, Bpchar, Text};

const MAX_KEPT_REGEXES: usize = 32;

pub(super) fn define(all: &mut Functions) {
    for of in [Text, Bpchar] {
        for parameters in [&[of, Text][..], &[of, Text, Text]] {
            all.add("~~", parameters, Bool, |call| like(call, |char| char).map(Datum::from));
            all.add("~~*", parameters, Bool, |call| like(call, lower).map(Datum::from));
        }
        all.add("~", &[of, Text], Bool, |call| Ok(regex(call, false)?.is_match(&subject(call)?).into()));
        all.add("~*", &[of, Text], Bool, |call| Ok(regex(call, true)?.is_match(&subject(call)?).into()));
    }
    all.add("substring", &[Text, Text], Text, |call| {
        let found = regex(call, false)?.captures(call[0].text());
        Ok(found.and_then(|groups| groups.get(usize::from(groups.len() > 1))).map(|found| found.as_str()).into())
    });
    for parameters in [&[Text, Text, Text][..], &[Text, Text, Text, Text]] {
        all.add("regexp_replace", parameters, Text, replace);
    }
}

/// A pattern sees the spaces at the end of a `character(n)`.
fn subject<'a>(call: &'a Call<'_>) -> Result<Cow<'a, str>> {
    if call.types[0] == Bpchar { call.shown(0).map(Cow::Owned) } else { Ok(call[0].text().into()) }
}

#[derive(PartialEq)]
enum Piece {
    Char(char),
    AnyOne,
    AnyRun,
    /// An escape with nothing after it, which is an error only if it is reached.
    Dangling,
}

/// A failed match goes back only to the last `%`, so it never takes exponential time.
fn like(call: &Call<'_>, fold: impl Fn(char) -> char) -> Result<bool> {
    let mut escapes = call.get(2).map_or("\\", Datum::text).chars();
    let escape = escapes.next();
    require!(escapes.next().is_none(), INVALID_ESCAPE, "invalid escape string");
    let next_piece = |pattern: &mut std::str::Chars<'_>| {
        Some(match pattern.next()? {
            char if Some(char) == escape => pattern.next().map_or(Piece::Dangling, |char| Piece::Char(fold(char))),
            '%' => Piece::AnyRun,
            '_' => Piece::AnyOne,
            char => Piece::Char(fold(char)),
        })
    };
    let subject = subject(call)?;
    let (mut text, mut pattern, mut retry) = (subject.chars(), call[1].text().chars(), None);
    loop {
        let matches = match next_piece(&mut pattern) {
            None if text.as_str().is_empty() => return Ok(true),
            Some(Piece::AnyRun) if pattern.as_str().is_empty() => return Ok(true),
            Some(Piece::AnyRun) => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some(Piece::Dangling) if !text.as_str().is_empty() => {
                bail!(INVALID_ESCAPE, "LIKE pattern must not end with escape character")
            }
            Some(Piece::AnyOne) => text.next().is_some(),
            Some(Piece::Char(wanted)) => text.next().map(&fold) == Some(wanted),
            None | Some(Piece::Dangling) => false,
        };
        if !matches {
            let Some((from, after_run)) = &mut retry else { return Ok(false) };
            if from.next().is_none() {
                return Ok(false);
            }
            call.environment.tick()?;
            (text, pattern) = (from.clone(), after_run.clone());
        }
    }
}

/// The second argument, compiled once for each run of the statement.
fn regex(call: &Call<'_>, ignores_case: bool) -> Result<Arc<Regex>> {
    let (pattern, kept) = (call[1].text(), &mut call.environment.memo.lock().regexes);
    if let Some((.., regex)) = kept.iter().find(|(known, case, _)| known == pattern && *case == ignores_case) {
        return Ok(regex.clone());
    }
    let built =
        RegexBuilder::new(&translate(pattern)?).case_insensitive(ignores_case).dot_matches_new_line(true).build();
    let regex = Arc::new(built.map_err(|error| match error.to_string() {
        reason if reason.contains("not supported") => not_supported("looking around or back in a regular expression"),
        reason => {
            error!(INVALID_REGEX, "invalid regular expression: {}", reason.rsplit("error: ").next().unwrap_or_default())
        }
    })?);
    kept.truncate(MAX_KEPT_REGEXES);
    kept.push((pattern.into(), ignores_case, regex.clone()));
    Ok(regex)
}

/// Rewrites the escapes and brackets that the library reads otherwise.
fn translate(pattern: &str) -> Result<String> {
    let (mut chars, mut out, mut set_start) = (pattern.chars().peekable(), String::new(), None);
    while let Some(char) = chars.next() {
        match (char, set_start) {
            ('\\', _) => match chars.next() {
                Some('y') => out += r"\b",
                Some('Y') => out += r"\B",
                Some('m') => out += r"\b{start}",
                Some('M') => out += r"\b{end}",
                Some('Z') => out += r"\z",
                Some('b') => out += r"\x08",
                Some('B') => out += r"\\",
                Some('d') => out += "[0-9]",
                Some('D') => out += "[^0-9]",
                Some(other) if other.is_ascii_alphanumeric() => out.extend(['\\', other]),
                Some(other) => out += &regex::escape(&other.to_string()),
                None => out.push('\\'),
            },
            ('[', None) => {
                out.push('[');
                out.extend(chars.next_if_eq(&'^'));
                set_start = Some(out.len());
            }
            ('[', Some(_)) if chars.peek() == Some(&':') => {
                let name: String = chars.by_ref().take_while(|char| *char != ']').collect();
                out += match name.trim_matches(':') {
                    "alpha" => r"\p{Alphabetic}",
                    "alnum" => r"\p{Alphabetic}0-9",
                    "upper" => r"\p{Uppercase}",
                    "lower" => r"\p{Lowercase}",
                    "digit" => "0-9",
                    "space" => r"\s",
                    "punct" => "[:punct:]",
                    "xdigit" => "[:xdigit:]",
                    other => unsupported!("the character class {other}"),
                };
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                set_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', char]),
            ('{', None) if !chars.peek().is_some_and(char::is_ascii_digit) => out += r"\{",
            _ => out.push(char),
        }
    }
    Ok(out)
}

fn replace(call: &Call<'_>) -> Result<Datum> {
    let (text, flags) = (call[0].text(), call.get(3).map_or("", Datum::text));
    if let Some(flag) = flags.chars().find(|flag| !matches!(flag, 'g' | 'i')) {
        unsupported!("the regular expression option \"{flag}\"");
    }
    let regex = regex(call, flags.contains('i'))?;
    let (mut out, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(groups) = (from <= text.len()).then(|| regex.captures_at(text, from)).flatten() {
        let whole = groups.get_match();
        out += &text[copied..whole.start()];
        let mut template = call[2].text().chars().peekable();
        while let Some(char) = template.next() {
            match template.next_if(|next| char == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
                None | Some('\\') => out.push(char),
                Some(group) => out += groups.get(group.to_digit(10).unwrap_or(0) as usize).map_or("", |it| it.as_str()),
            }
            check_size(out.len())?;
        }
        call.environment.tick()?;
        copied = whole.end();
        let step = if whole.is_empty() { text[copied..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        from = if flags.contains('g') { copied + step } else { usize::MAX };
    }
    Ok((out + &text[copied..]).into())
}
