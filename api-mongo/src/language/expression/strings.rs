//! Operators on strings, regular expressions included.

use std::borrow::Cow;

use orrery_core::value::Value;

use super::convert::coerce_to_text;
use super::evaluate::check_size;
use super::function::{ANY, Function, OPTIONAL, Operands, Signature, between, eager, exactly, named, strict};
use crate::error::{Result, bail};
use crate::language::regex::Regex;
use crate::language::types::{Bson, array, count, record};

const TRIM: Signature = named(50696, 50694, &[("input", 50695), ("chars", OPTIONAL)]);
const REPLACE: Signature = named(51751, 51750, &[("input", 51749), ("find", 51748), ("replacement", 51747)]);
const REGEX: Signature = named(51103, 31024, &[("input", 31022), ("regex", 31023), ("options", OPTIONAL)]);

pub const FUNCTIONS: &[Function] = &[
    eager("$concat", ANY, concatenate),
    eager("$toUpper", exactly(1), |operands| Ok(coerced(operands, 0)?.to_ascii_uppercase().into())),
    eager("$toLower", exactly(1), |operands| Ok(coerced(operands, 0)?.to_ascii_lowercase().into())),
    eager("$strcasecmp", exactly(2), |operands| {
        Ok((coerced(operands, 0)?.to_ascii_uppercase().cmp(&coerced(operands, 1)?.to_ascii_uppercase()) as i32).into())
    }),
    eager("$strLenBytes", exactly(1), |operands| Ok(count(operands.text(0, 34473)?.len()))),
    eager("$strLenCP", exactly(1), |operands| Ok(count(operands.text(0, 34471)?.chars().count()))),
    eager("$substr", exactly(3), bytes_between),
    eager("$substrBytes", exactly(3), bytes_between),
    eager("$substrCP", exactly(3), characters_between),
    eager("$indexOfBytes", between(2, 4), |operands| {
        index_of(operands, [40091, 40092], |text| (0..=text.len()).collect())
    }),
    eager("$indexOfCP", between(2, 4), |operands| {
        index_of(operands, [40093, 40094], |text| text.char_indices().map(|(at, _)| at).chain([text.len()]).collect())
    }),
    strict("$split", exactly(2), split),
    eager("$trim", TRIM, |operands| trim(operands, true, true)),
    eager("$ltrim", TRIM, |operands| trim(operands, true, false)),
    eager("$rtrim", TRIM, |operands| trim(operands, false, true)),
    eager("$replaceOne", REPLACE, |operands| replace(operands, 1)),
    eager("$replaceAll", REPLACE, |operands| replace(operands, usize::MAX)),
    eager("$regexMatch", REGEX, |operands| {
        Ok(search(operands)?.map_or(Ok(false), |(regex, text)| regex.is_match(text))?.into())
    }),
    eager("$regexFind", REGEX, |operands| Ok(matches(operands, 1)?.pop().unwrap_or_default())),
    eager("$regexFindAll", REGEX, |operands| Ok(matches(operands, usize::MAX)?.into())),
];

fn coerced<'a>(operands: &'a Operands<'_>, index: usize) -> Result<Cow<'a, str>> {
    coerce_to_text(operands.at(index))
}

fn concatenate(operands: &Operands<'_>) -> Result<Value> {
    let mut text = String::new();
    for (index, operand) in operands.iter().enumerate() {
        if operand.is_nullish() {
            return Ok(Value::Null);
        }
        text.push_str(operands.text(index, 16702)?);
        check_size(text.len())?;
    }
    Ok(text.into())
}

fn bytes_between(operands: &Operands<'_>) -> Result<Value> {
    let text = coerced(operands, 0)?;
    let number = |index, code| match operands.at(index).number() {
        Some(number) if !number.is_decimal() => Ok(number.to_f64() as i64),
        _ => Err(operands.mismatch(code, index, "numeric")),
    };
    let (start, length) = (number(1, 16034)?, number(2, 16035)?);
    let start = usize::try_from(start).map_err(|_| operands.mismatch(50752, 1, "non-negative"))?.min(text.len());
    let end = usize::try_from(length).map_or(text.len(), |length| text.len().min(start + length));
    match text.get(start..end) {
        Some(part) => Ok(part.into()),
        None if !text.is_char_boundary(start) => bail!(28656, "$substrBytes: the start is inside a UTF-8 character"),
        None => bail!(28657, "$substrBytes: the end is inside a UTF-8 character"),
    }
}

fn characters_between(operands: &Operands<'_>) -> Result<Value> {
    let text = coerced(operands, 0)?;
    let (start, length) = (operands.whole(1, 34450, 34451)?, operands.whole(2, 34452, 34453)?);
    let length = usize::try_from(length).map_err(|_| operands.mismatch(34454, 2, "non-negative"))?;
    let start = usize::try_from(start).map_err(|_| operands.mismatch(34455, 1, "non-negative"))?;
    Ok(text.chars().skip(start).take(length).collect::<String>().into())
}

/// `offsets` gives where each unit of the text starts, in bytes, and then where the text ends.
fn index_of(operands: &Operands<'_>, codes: [i32; 2], offsets: fn(&str) -> Vec<usize>) -> Result<Value> {
    if operands.at(0).is_nullish() {
        return Ok(Value::Null);
    }
    let (text, sought) = (operands.text(0, codes[0])?, operands.text(1, codes[1])?);
    let (start, end) = operands.search_range()?;
    let offsets = offsets(text);
    let found = offsets.get(start..=end.min(offsets.len() - 1)).and_then(|offsets| {
        let (first, last) = (*offsets.first()?, *offsets.last()?);
        let at = first + memchr::memmem::find(&text.as_bytes()[first..last], sought.as_bytes())?;
        offsets.binary_search(&at).ok()
    });
    Ok(found.map_or(-1, |index| (start + index) as i32).into())
}

fn split(operands: &Operands<'_>) -> Result<Value> {
    match (operands.text(0, 40085)?, operands.text(1, 40086)?) {
        (_, "") => bail!(40087, "$split requires a non-empty separator"),
        (text, separator) => Ok(array(text.split(separator))),
    }
}

fn trim(operands: &Operands<'_>, start: bool, end: bool) -> Result<Value> {
    if operands.at(0).is_nullish() {
        return Ok(Value::Null);
    }
    let text = operands.text(0, 50699)?;
    let listed: Option<foldhash::HashSet<char>> = match operands.given(1) {
        None => None,
        Some(characters) if characters.is_nullish() => return Ok(Value::Null),
        Some(_) => Some(operands.text(1, 50700)?.chars().collect()),
    };
    let unwanted = |character: char| match &listed {
        Some(listed) => listed.contains(&character),
        None => matches!(character, '\0' | '\t'..='\r' | ' ' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}'),
    };
    let text = if start { text.trim_start_matches(unwanted) } else { text };
    Ok(if end { text.trim_end_matches(unwanted) } else { text }.into())
}

fn replace(operands: &Operands<'_>, most: usize) -> Result<Value> {
    let text = |index, code| (!operands.at(index).is_nullish()).then(|| operands.text(index, code)).transpose();
    let (Some(input), Some(sought), Some(replacement)) = (text(0, 51746)?, text(1, 51745)?, text(2, 51744)?) else {
        return Ok(Value::Null);
    };
    check_size(input.matches(sought).take(most).count() * replacement.len())?;
    Ok(input.replacen(sought, replacement, most).into())
}

/// The expression and the text to search; nothing if either is null.
fn search<'a>(operands: &'a Operands<'_>) -> Result<Option<(Regex, &'a str)>> {
    let options = (!operands.at(2).is_nullish()).then(|| operands.text(2, 51106)).transpose()?;
    let regex = match (operands.at(1), options) {
        (Bson::Regex { options: own, .. }, Some(_)) if !own.is_empty() => {
            bail!(51107, "{} found regex option(s) specified in both 'regex' and 'option' fields", operands.name())
        }
        (Bson::Regex { pattern, options: own }, _) => Some(Regex::new(pattern, options.unwrap_or(own))),
        (Bson::String(pattern), _) => Some(Regex::new(pattern, options.unwrap_or_default())),
        (other, _) if other.is_nullish() => None,
        _ => return Err(operands.mismatch(51105, 1, "a string or a regex")),
    };
    let regex = regex.transpose().map_err(|error| error.renumbered(51091, 51111))?;
    Ok(regex.zip((!operands.at(0).is_nullish()).then(|| operands.text(0, 51104)).transpose()?))
}

fn matches(operands: &Operands<'_>, most: usize) -> Result<Vec<Value>> {
    let Some((regex, text)) = search(operands)? else { return Ok(Vec::new()) };
    let (mut results, mut bytes) = (Vec::new(), 0);
    let (mut offset, mut characters) = (0, 0);
    for found in regex.find_all(text).take(most) {
        let found = found?;
        // mongod does not search again once it has reached the end.
        if found.start == text.len() && !results.is_empty() {
            break;
        }
        characters += text[offset..found.start].chars().count();
        offset = found.start;
        let captures = array(found.captures.into_iter().map(|group| group.map_or(Value::Null, Value::from)));
        let result = Value::from(record! { "match": found.text, "idx": count(characters), "captures": captures });
        bytes += result.view().size_bytes();
        check_size(bytes)?;
        results.push(result);
    }
    Ok(results)
}
