//! Regular expressions and `LIKE`. A search takes time linear in the text.

use orrery_core::value::{Value, ValueRef};
use regex::{Regex, RegexBuilder};

use super::{Arguments, Function, Routine, Site, prepared};

const MAX_COMPILED_BYTES: usize = 1 << 20;

pub const FUNCTIONS: &[Function] = &[
    prepared("RegexMatch", 2..=3, |site| searcher(site, regex, is_match)),
    prepared("RegexExtract", 2..=4, |site| searcher(site, regex, |regex, a| extracts(regex, a)?.next())),
    prepared("RegexExtractAll", 2..=4, |site| {
        searcher(site, regex, |regex, a| Some(Value::Sequence(extracts(regex, a)?.collect())))
    }),
];

/// `text LIKE pattern ESCAPE escape`, as a function of three arguments.
pub const LIKE: Function =
    prepared("LIKE", 2..=3, |site| plain_like(site).map_or_else(|| searcher(site, like, is_match), Ok));

/// Most patterns have a `%` at one end or both and no other wildcard, and need no regular expression.
fn plain_like(site: Site<'_>) -> Option<Routine> {
    let pattern = site.constant(1)?.as_str().filter(|_| site.constant(2) == Some(ValueRef::String("")))?;
    let literal = pattern.trim_matches('%').to_owned();
    let test: fn(&str, &str) -> bool = match (pattern.starts_with('%'), pattern.ends_with('%')) {
        _ if literal.contains(['%', '_', '[']) => return None,
        (true, true) => |text, literal| text.contains(literal),
        (true, false) => |text, literal| text.ends_with(literal),
        (false, true) => |text, literal| text.starts_with(literal),
        (false, false) => |text, literal| text == literal,
    };
    Some(Box::new(move |arguments| Some(test(arguments.string(0)?, &literal).into())))
}

/// The third argument, if any, says how to read the pattern.
fn searcher(
    site: Site<'_>,
    compile: fn(&str, &str) -> Result<Regex, String>,
    search: fn(&Regex, Arguments<'_>) -> Option<Value>,
) -> Result<Routine, String> {
    let text = |position| site.constant(position).and_then(ValueRef::as_str);
    if let Some((pattern, options)) = text(1).zip(if site.arguments.len() > 2 { text(2) } else { Some("") }) {
        let regex = compile(pattern, options)?;
        return Ok(Box::new(move |arguments| search(&regex, arguments)));
    }
    Ok(Box::new(move |arguments| {
        search(&compile(arguments.string(1)?, arguments.or(2, Arguments::string, "")?).ok()?, arguments)
    }))
}

fn is_match(regex: &Regex, arguments: Arguments<'_>) -> Option<Value> {
    Some(regex.is_match(arguments.string(0)?).into())
}

/// Of each match, the group that the fourth argument numbers.
fn extracts(regex: &Regex, arguments: Arguments<'_>) -> Option<impl Iterator<Item = Value>> {
    let group = usize::try_from(arguments.or(3, Arguments::integer, 0)?).ok()?;
    let matches = (group < regex.captures_len()).then_some(regex.captures_iter(arguments.string(0)?))?;
    Some(matches.filter_map(move |groups| Some(groups.get(group)?.as_str().into())))
}

fn regex(pattern: &str, modifiers: &str) -> Result<Regex, String> {
    if let Some(unknown) = modifiers.chars().find(|modifier| !"imsx".contains(*modifier)) {
        return Err(format!("'{unknown}' is not a regular expression modifier."));
    }
    RegexBuilder::new(pattern)
        .case_insensitive(modifiers.contains('i'))
        .multi_line(modifiers.contains('m'))
        .dot_matches_new_line(modifiers.contains('s'))
        .ignore_whitespace(modifiers.contains('x'))
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .map_err(|error| format!("The pattern is invalid: {error}"))
}

fn like(pattern: &str, escape: &str) -> Result<Regex, String> {
    if escape.chars().count() > 1 {
        return Err("The escape of a LIKE must be one character.".into());
    }
    let literal = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
    let mut translated = String::from("^");
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        match next {
            _ if escape.starts_with(next) => {
                translated += &literal(rest.next().ok_or("The pattern of a LIKE must not end with its escape.")?);
            }
            '%' => translated += ".*",
            '_' => translated += ".",
            '[' if let Some((set, after)) =
                rest.as_str().split_once(']').filter(|(set, _)| !matches!(*set, "" | "^")) =>
            {
                let last = set.len() - 1;
                let keeps_meaning = |at, c| (at == 0 && c == '^') || (c == '-' && at > 0 && at < last);
                translated.push('[');
                translated
                    .extend(set.char_indices().map(|(at, c)| if keeps_meaning(at, c) { c.into() } else { literal(c) }));
                translated.push(']');
                rest = after.chars();
            }
            _ => translated += &literal(next),
        }
    }
    regex(&(translated + "$"), "s")
}

/// The text that every match of a `LIKE` pattern starts with, and whether the pattern is only that.
pub fn like_prefix(pattern: &str, escape: &str) -> (String, bool) {
    let mut prefix = String::new();
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        match next {
            _ if escape.starts_with(next) => prefix.extend(rest.next()),
            '%' | '_' | '[' => return (prefix, false),
            _ => prefix.push(next),
        }
    }
    (prefix, true)
}
