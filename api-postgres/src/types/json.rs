//! `jsonb`, as core values in one form: an object's names are unique, the shorter first and then by their bytes, and a
//! number is a plain integer or a decimal. No other kinds of value occur.
//!
//! The text is read here because a number must keep every digit, and its scale.

use std::cmp::Ordering;
use std::io::Write;

use orrery_core::value::{Encoded, Record, Text, Value, ValueRef, compare_numbers, ordered};
use orrery_net::json::{integer, non_finite_name, write_integer, write_string};

use super::numeric::Numeric;
use crate::error::{Error, Field, Result, error, excerpt, require};
use crate::language::expression::Environment;

const MAX_DEPTH: usize = 128;

fn name_order(left: &str, right: &str) -> Ordering {
    left.len().cmp(&right.len()).then_with(|| left.cmp(right))
}

/// Of two fields with one name, the later counts.
pub fn object(mut fields: Vec<(Text, Value)>) -> Value {
    fields.reverse();
    fields.sort_by(|left, right| name_order(&left.0, &right.0));
    fields.dedup_by(|left, right| left.0 == right.0);
    Value::Record(Record(fields))
}

/// Any stored value, as it shows in JSON.
pub fn from_stored(value: ValueRef<'_>) -> Value {
    match value.plain().view() {
        ValueRef::Record(record) => {
            object(record.iter().map(|(name, field)| (name.into(), from_stored(field))).collect())
        }
        ValueRef::Sequence(elements) => Value::Sequence(elements.iter().map(from_stored).collect()),
        ValueRef::I64(whole) => integer(whole).to_value(),
        ValueRef::I32(whole) => Value::I32(whole),
        number if number.is_number() => match Numeric::from_stored(number) {
            Some(exact) => exact.to_narrowest(),
            None => number.as_f64().and_then(non_finite_name).map_or(Value::Null, Value::from),
        },
        atom => atom.to_value(),
    }
}

/// Encodes what a function has put together, which may be deeper than its parts.
pub fn finish(value: &Value) -> Result<Encoded> {
    fn fits(value: ValueRef<'_>, depth_left: usize) -> bool {
        value.parts().all(|part| depth_left > 0 && fits(part, depth_left - 1))
    }
    if fits(value.view(), MAX_DEPTH) { Ok(value.encode()) } else { Err(too_deep()) }
}

fn too_deep() -> Error {
    error!(TOO_COMPLEX, "jsonb may nest {MAX_DEPTH} levels deep at most")
}

pub fn parse(text: &str) -> Result<Encoded> {
    let mut input = Input(text);
    let value = input.value(MAX_DEPTH)?;
    if input.0.trim_ascii_start().is_empty() { Ok(value.encode()) } else { Err(input.invalid()) }
}

struct Input<'a>(&'a str);

impl Input<'_> {
    fn invalid(&self) -> Error {
        let detail = match self.0.trim_ascii() {
            "" => "The input string ended unexpectedly.".into(),
            rest => format!("Unexpected text at \"{}\".", excerpt(rest)),
        };
        error!(INVALID_TEXT, "invalid input syntax for type json").with(Field::Detail, detail)
    }

    #[inline(always)]
    fn eat(&mut self, token: &str) -> bool {
        let rest = self.0.trim_ascii_start();
        let is_next = rest.len() >= token.len() && rest.bytes().zip(token.bytes()).all(|(a, b)| a == b);
        if is_next {
            self.0 = &rest[token.len()..];
        }
        is_next
    }

    #[inline(always)]
    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.invalid()) }
    }

    #[inline(always)]
    fn list<T>(&mut self, end: &str, mut member: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut members = Vec::new();
        while !self.eat(end) {
            if !members.is_empty() {
                self.expect(",")?;
            }
            members.push(member(self)?);
        }
        Ok(members)
    }

    fn value(&mut self, depth_left: usize) -> Result<Value> {
        let inner = || depth_left.checked_sub(1).ok_or_else(too_deep);
        Ok(match () {
            _ if self.eat("\"") => Value::String(self.string()?),
            _ if self.eat("{") => object(self.list("}", |input| {
                input.expect("\"")?;
                let name = input.string()?;
                input.expect(":")?;
                Ok((name, input.value(inner()?)?))
            })?),
            _ if self.eat("[") => Value::Sequence(self.list("]", |input| input.value(inner()?))?),
            _ if self.eat("true") => Value::Bool(true),
            _ if self.eat("false") => Value::Bool(false),
            _ if self.eat("null") => Value::Null,
            _ => self.number()?,
        })
    }

    fn number(&mut self) -> Result<Value> {
        let text = self.0.trim_ascii_start();
        let end = text.bytes().position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'));
        let (number, rest) = text.split_at(end.unwrap_or(text.len()));
        let starts_with_digit = |text: &str| text.starts_with(|char: char| char.is_ascii_digit());
        let unsigned = number.strip_prefix('-').unwrap_or(number);
        if !starts_with_digit(unsigned)
            || unsigned.strip_prefix('0').is_some_and(starts_with_digit)
            || unsigned.bytes().position(|byte| byte == b'.').is_some_and(|at| !starts_with_digit(&unsigned[at + 1..]))
        {
            return Err(self.invalid());
        }
        self.0 = rest;
        number
            .parse()
            .map_or_else(|_| Ok(Numeric::parse(number)?.to_narrowest()), |whole| Ok(integer(whole).to_value()))
    }

    /// After its opening quote.
    fn string(&mut self) -> Result<Text> {
        let (bytes, mut end, mut is_plain) = (self.0.as_bytes(), 0, true);
        loop {
            match bytes.get(end) {
                Some(b'"') => break,
                Some(b'\\') => (end, is_plain) = (end + 2, false),
                Some(b' '..) => end += 1,
                _ => return Err(self.invalid()),
            }
        }
        let text = match is_plain {
            true => Text::from(&self.0[..end]),
            false => {
                let text: String =
                    serde_json::from_str(&format!("\"{}", &self.0[..=end])).map_err(|_| self.invalid())?;
                require!(!text.contains('\0'), UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence");
                text.into()
            }
        };
        self.0 = &self.0[end + 1..];
        Ok(text)
    }
}

/// With an indent it is written over several lines, at that depth.
pub fn write(value: ValueRef<'_>, indent: Option<usize>, out: &mut Vec<u8>) {
    let new_line = |depth: Option<usize>, out: &mut Vec<u8>| {
        if let Some(depth) = depth {
            out.push(b'\n');
            out.resize(out.len() + 4 * depth, b' ');
        }
    };
    let inner = indent.map(|depth| depth + 1);
    let before_member = |at: usize, out: &mut Vec<u8>| {
        if at > 0 {
            out.extend_from_slice(if indent.is_some() { b"," } else { b", " });
        }
        new_line(inner, out);
    };
    match value {
        ValueRef::String(text) => write_string(text, out),
        ValueRef::I32(whole) => write_integer(whole, out),
        ValueRef::I64(whole) => write_integer(whole, out),
        ValueRef::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        ValueRef::Record(record) => {
            out.push(b'{');
            for (at, (name, field)) in record.iter().enumerate() {
                before_member(at, out);
                write_string(name, out);
                out.extend_from_slice(b": ");
                write(field, inner, out);
            }
            new_line(indent, out);
            out.push(b'}');
        }
        ValueRef::Sequence(elements) => {
            out.push(b'[');
            for (at, element) in elements.iter().enumerate() {
                before_member(at, out);
                write(element, inner, out);
            }
            new_line(indent, out);
            out.push(b']');
        }
        other => match Numeric::from_stored(other) {
            Some(number) => _ = write!(out, "{number}"),
            None => out.extend_from_slice(b"null"),
        },
    }
}

pub fn to_text(value: ValueRef<'_>, indent: Option<usize>) -> Text {
    let mut out = Vec::new();
    write(value, indent, &mut out);
    Text::from_utf8_lossy(&out)
}

/// What `->>` gives: a string without its quotes, and nothing for null.
pub fn unquoted(value: ValueRef<'_>) -> Option<Text> {
    match value {
        ValueRef::Null => None,
        ValueRef::String(text) => Some(text.into()),
        _ => Some(to_text(value, None)),
    }
}

pub fn kind(value: ValueRef<'_>) -> &'static str {
    match value {
        ValueRef::Null => "null",
        ValueRef::String(_) => "string",
        ValueRef::Bool(_) => "boolean",
        ValueRef::Sequence(_) => "array",
        ValueRef::Record(_) => "object",
        _ => "number",
    }
}

/// Null, then strings, numbers, booleans, arrays and objects, the last two by their size first. An empty array that is
/// the whole value comes before everything.
pub fn write_key(value: ValueRef<'_>, out: &mut Vec<u8>) {
    fn write(value: ValueRef<'_>, out: &mut Vec<u8>) {
        match value {
            ValueRef::Null => out.push(1),
            ValueRef::String(text) => {
                out.push(2);
                ordered::write_bytes(text.as_bytes(), out);
            }
            ValueRef::Bool(value) => out.extend([4, u8::from(value)]),
            ValueRef::Sequence(elements) => {
                out.push(5);
                out.extend((elements.len() as u32).to_be_bytes());
                elements.iter().for_each(|element| write(element, out));
            }
            ValueRef::Record(record) => {
                out.push(6);
                out.extend((record.len() as u32).to_be_bytes());
                record
                    .iter()
                    .flat_map(|(name, field)| [ValueRef::String(name), field])
                    .for_each(|part| write(part, out));
            }
            number => {
                out.push(3);
                ordered::write(number, &Default::default(), out);
            }
        }
    }
    if value.as_sequence().is_some_and(|elements| elements.is_empty()) { out.push(0) } else { write(value, out) }
}

/// `@>`. Only at the top does an array contain a bare scalar.
pub fn contains(whole: ValueRef<'_>, part: ValueRef<'_>, environment: &Environment<'_>) -> Result<bool> {
    fn holds(whole: ValueRef<'_>, part: ValueRef<'_>, environment: &Environment<'_>) -> Result<bool> {
        environment.tick()?;
        match (whole, part) {
            (ValueRef::Record(whole), ValueRef::Record(part)) => {
                for (name, field) in part {
                    if !whole.get(name).map_or(Ok(false), |held| holds(held, field, environment))? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            (ValueRef::Sequence(whole), ValueRef::Sequence(part)) => {
                for element in part {
                    let mut verdicts = whole.iter().map(|held| holds(held, element, environment));
                    if verdicts.find(|verdict| !matches!(verdict, Ok(false))).transpose()?.is_none() {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            _ => Ok(compare_numbers(whole, part).map_or(whole == part, Ordering::is_eq)),
        }
    }
    let is_scalar = part.as_record().is_none() && part.as_sequence().is_none();
    match whole {
        ValueRef::Sequence(_) if is_scalar => holds(whole, Value::Sequence(vec![part.to_value()]).view(), environment),
        _ => holds(whole, part, environment),
    }
}
