//! String functions. Positions and lengths count characters, from 0.

use orrery_core::value::{Text, Value};

use super::{Arguments, Function, MANY, simple};
use crate::language::evaluate::MAX_VALUE_BYTES;

const MAX_REPLICATED_CHARACTERS: usize = 10_000;

pub const FUNCTIONS: &[Function] = &[
    simple("CONCAT", 2..=MANY, |a| Some(Text::from_iter(a.rest(0, Arguments::string)?).into())),
    simple("CONTAINS", 2..=3, |a| search(a, |text, part| text.contains(part))),
    simple("ENDSWITH", 2..=3, |a| search(a, |text, part| text.ends_with(part))),
    simple("STARTSWITH", 2..=3, |a| search(a, |text, part| text.starts_with(part))),
    simple("StringEquals", 2..=3, |a| search(a, |text, other| text == other)),
    simple("ContainsAllCi", 2..=MANY, |a| Some((!occurrences(a, true)?.contains(&false)).into())),
    simple("ContainsAllCs", 2..=MANY, |a| Some((!occurrences(a, false)?.contains(&false)).into())),
    simple("ContainsAnyCi", 2..=MANY, |a| Some(occurrences(a, true)?.contains(&true).into())),
    simple("ContainsAnyCs", 2..=MANY, |a| Some(occurrences(a, false)?.contains(&true).into())),
    simple("SubstringAfter", 2..=2, |a| Some(a.string(0)?.split_once(a.string(1)?).unwrap_or_default().1.into())),
    simple("SubstringBefore", 2..=2, |a| Some(a.string(0)?.split_once(a.string(1)?).unwrap_or_default().0.into())),
    simple("LastSubstringAfter", 2..=2, |a| Some(a.string(0)?.rsplit_once(a.string(1)?).unwrap_or_default().1.into())),
    simple("LastSubstringBefore", 2..=2, |a| Some(a.string(0)?.rsplit_once(a.string(1)?).unwrap_or_default().0.into())),
    simple("LastIndexOf", 2..=2, |a| {
        Some(a.string(0)?.rsplit_once(a.string(1)?).map_or(-1, |(head, _)| length(head)).into())
    }),
    simple("INDEX_OF", 2..=3, index_of),
    simple("LEFT", 2..=2, |a| Some(split(a.string(0)?, a.truncated(1)?).0.into())),
    simple("RIGHT", 2..=2, |a| {
        Some(split(a.string(0)?, length(a.string(0)?).saturating_sub(a.truncated(1)?)).1.into())
    }),
    simple("SUBSTRING", 2..=3, substring),
    simple("LENGTH", 1..=1, |a| Some(length(a.string(0)?).into())),
    simple("LOWER", 1..=1, |a| Some(Text::from_str_to_lowercase(a.string(0)?).into())),
    simple("UPPER", 1..=1, |a| Some(Text::from_str_to_uppercase(a.string(0)?).into())),
    simple("LTRIM", 1..=2, |a| trim(a, true, false)),
    simple("RTRIM", 1..=2, |a| trim(a, false, true)),
    simple("TRIM", 1..=2, |a| trim(a, true, true)),
    simple("REPLACE", 3..=3, replace),
    simple("REPLICATE", 2..=2, replicate),
    simple("REVERSE", 1..=1, |a| Some(Text::from_iter(a.string(0)?.chars().rev()).into())),
    simple("StringJoin", 2..=2, join),
    simple("StringSplit", 2..=2, split_by),
];

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Splits after that many characters, or at the nearer end.
fn split(text: &str, characters: i64) -> (&str, &str) {
    let boundary = text.char_indices().nth(characters.max(0) as usize);
    text.split_at(boundary.map_or(text.len(), |(at, _)| at))
}

fn search(arguments: Arguments<'_>, test: fn(&str, &str) -> bool) -> Option<Value> {
    let (text, part) = (arguments.string(0)?, arguments.string(1)?);
    let ignores_case = arguments.or(2, Arguments::boolean, false)?;
    let upper = Text::from_str_to_uppercase;
    Some(if ignores_case { test(&upper(text), &upper(part)) } else { test(text, part) }.into())
}

/// For each argument after the text, whether the text holds it.
fn occurrences(arguments: Arguments<'_>, ignores_case: bool) -> Option<Vec<bool>> {
    let folded = |text: &str| if ignores_case { text.to_uppercase() } else { text.into() };
    let text = folded(arguments.string(0)?);
    Some(arguments.rest(1, Arguments::string)?.into_iter().map(|part| text.contains(&folded(part))).collect())
}

fn index_of(arguments: Arguments<'_>) -> Option<Value> {
    let (skipped, rest) = split(arguments.string(0)?, arguments.or(2, Arguments::truncated, 0)?);
    Some(rest.find(arguments.string(1)?).map_or(-1, |at| length(skipped) + length(&rest[..at])).into())
}

fn substring(arguments: Arguments<'_>) -> Option<Value> {
    let (_, rest) = split(arguments.string(0)?, arguments.truncated(1)?);
    Some(split(rest, arguments.or(2, Arguments::truncated, i64::MAX)?).0.into())
}

fn trim(arguments: Arguments<'_>, start: bool, end: bool) -> Option<Value> {
    let characters = arguments.or(1, |a, at| a.string(at).map(Some), None)?;
    let unwanted = |c: char| characters.map_or(c.is_whitespace(), |characters| characters.contains(c));
    let text = arguments.string(0)?;
    let text = if start { text.trim_start_matches(unwanted) } else { text };
    Some(if end { text.trim_end_matches(unwanted) } else { text }.into())
}

fn replace(arguments: Arguments<'_>) -> Option<Value> {
    let (text, old, new) = (arguments.string(0)?, arguments.string(1)?, arguments.string(2)?);
    if old.is_empty() {
        return Some(text.into());
    }
    (text.matches(old).count() * new.len() <= MAX_VALUE_BYTES).then(|| text.replace(old, new).into())
}

fn replicate(arguments: Arguments<'_>) -> Option<Value> {
    let (text, times) = (arguments.string(0)?, usize::try_from(arguments.truncated(1)?).ok()?);
    (text.chars().count().checked_mul(times)? <= MAX_REPLICATED_CHARACTERS).then(|| text.repeat(times).into())
}

fn join(arguments: Arguments<'_>) -> Option<Value> {
    let parts: Vec<_> = arguments.array(0)?.iter().map(|part| part.plain()).collect();
    let parts: Vec<_> = parts.iter().map(|part| part.view().as_str()).collect::<Option<_>>()?;
    let separator = arguments.string(1)?;
    (parts.len() * separator.len() <= MAX_VALUE_BYTES).then(|| parts.join(separator).into())
}

fn split_by(arguments: Arguments<'_>) -> Option<Value> {
    let (text, separator) = (arguments.string(0)?, arguments.string(1)?);
    let parts = if separator.is_empty() { vec![text.into()] } else { text.split(separator).map(Value::from).collect() };
    Some(Value::Sequence(parts))
}
