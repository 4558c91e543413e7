//! Each type's text: what a literal, a text parameter and COPY give, and what a client is shown.

use std::io::Write;
use std::num::IntErrorKind;

use super::interval::Interval;
use super::numeric::Numeric;
use super::{Datum, Type, json, temporal};
use crate::catalog::system;
use crate::error::{Error, Result, bail, error, require, unsupported};
use crate::language::expression::Environment;

/// Longer names are cut, as in PostgreSQL.
pub const MAX_NAME_BYTES: usize = 63;

fn invalid(text: &str, of: Type) -> Error {
    error!(INVALID_TEXT, "invalid input syntax for type {of}: \"{text}\"")
}

/// Text from a client, which may not hold a zero.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    let at = match str::from_utf8(bytes) {
        Ok(text) if !bytes.iter().fold(false, |found, byte| found | (*byte == 0)) => return Ok(text),
        Ok(text) => text.find('\0').unwrap_or(0),
        Err(error) => error.valid_up_to(),
    };
    bail!(NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": 0x{:02x}", bytes[at])
}

pub fn parse(text: &str, of: Type, environment: &Environment<'_>) -> Result<Datum> {
    Ok(match of {
        Type::Text | Type::Varchar | Type::Unknown | Type::Void | Type::Any => text.into(),
        Type::Bpchar => Datum::padded(text),
        // Functions have no oids here, so one is known by its name.
        Type::Regproc => text.trim_start_matches("pg_catalog.").into(),
        Type::Record | Type::Int2Vector => unsupported!("reading the type {of}"),
        Type::Json => json::parse(text).map(|_| text.into())?,
        Type::Name => text[..text.floor_char_boundary(MAX_NAME_BYTES)].into(),
        Type::Char => text[..text.ceil_char_boundary(1)].into(),
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid => parse_integer(text, of)?.into(),
        Type::Bool => parse_bool(text).ok_or_else(|| invalid(text, of))?.into(),
        Type::Float4 | Type::Float8 => parse_float(text, of)?.into(),
        Type::Numeric => Numeric::parse(text)?.into(),
        Type::Bytea => Datum::Bytes(parse_bytes(text)?),
        Type::Uuid => Datum::Uuid(parse_uuid(text).ok_or_else(|| invalid(text, of))?),
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            temporal::parse(text, of, environment.settings, environment.now)?.into()
        }
        Type::Interval => Interval::parse(text)?.into(),
        Type::Jsonb => json::parse(text)?.into(),
        Type::Regclass | Type::Regtype | Type::Regnamespace => system::oid_of(text, of, environment.schema)?.into(),
        Type::Array(element) => {
            let parse = |text: Option<String>| text.map_or(Ok(Datum::Null), |text| parse(&text, *element, environment));
            Datum::Array(split_array(text)?.into_iter().map(parse).collect::<Result<_>>()?)
        }
    })
}

pub fn parse_integer(text: &str, of: Type) -> Result<i64> {
    match text.trim_ascii().parse::<i64>() {
        Ok(value) if super::cast::fits(value, of) => Ok(value),
        Err(error) if !matches!(error.kind(), IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
            Err(invalid(text, of))
        }
        _ => bail!(NUMERIC_OUT_OF_RANGE, "value \"{text}\" is out of range for type {of}"),
    }
}

pub fn parse_bool(text: &str) -> Option<bool> {
    let text = text.trim_ascii().to_ascii_lowercase();
    let begins = |word: &&str| word.starts_with(&text) && !text.is_empty() && text != "o";
    let is = |words: [&str; 4]| words.iter().any(begins);
    is(["true", "yes", "on", "1"]).then_some(true).or_else(|| is(["false", "no", "off", "0"]).then_some(false))
}

pub fn parse_float(text: &str, of: Type) -> Result<f64> {
    let trimmed = text.trim_ascii();
    let value = if of == Type::Float4 { trimmed.parse::<f32>().map(f64::from) } else { trimmed.parse() };
    let value = value.map_err(|_| invalid(text, of))?;
    let has_digits =
        || trimmed.split(['e', 'E']).next().is_some_and(|digits| digits.contains(|c| matches!(c, '1'..='9')));
    if (value.is_infinite() || value == 0.0) && has_digits() {
        bail!(NUMERIC_OUT_OF_RANGE, "\"{text}\" is out of range for type {of}");
    }
    Ok(value)
}

pub fn parse_hex(digits: &str) -> Result<Vec<u8>> {
    let digits: String = digits.split_ascii_whitespace().collect();
    if let Some(char) = digits.chars().find(|char| !char.is_ascii_hexdigit()) {
        bail!(INVALID_PARAMETER, "invalid hexadecimal digit: \"{char}\"");
    }
    hex::decode(digits).map_err(|_| error!(INVALID_PARAMETER, "invalid hexadecimal data: odd number of digits"))
}

fn parse_bytes(text: &str) -> Result<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return parse_hex(digits);
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', ..] => bail!(INVALID_TEXT, "invalid input syntax for type bytea"),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// A hyphen may follow any four digits.
fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let groups = text.strip_prefix('{').map_or(Some(text), |inner| inner.strip_suffix('}'))?.split('-');
    let digits: String =
        groups.map(|group| (!group.is_empty() && group.len() % 4 == 0).then_some(group)).collect::<Option<_>>()?;
    hex::decode(digits).ok()?.try_into().ok()
}

/// The elements of `{a,"b c",NULL}`.
fn split_array(text: &str) -> Result<Vec<Option<String>>> {
    let malformed = || error!(INVALID_TEXT, "malformed array literal: \"{text}\"");
    let inner = text.trim_ascii().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).ok_or_else(malformed)?;
    let (mut chars, mut elements) = (inner.trim_ascii().chars().peekable(), Vec::new());
    let mut has_more = chars.peek().is_some();
    while has_more {
        // `literal` is the length up to the last character that was quoted or escaped.
        let (mut element, mut in_quotes, mut literal) = (String::new(), false, None);
        has_more = loop {
            match chars.next() {
                None if in_quotes => return Err(malformed()),
                None => break false,
                Some('"') => (in_quotes, literal) = (!in_quotes, Some(element.len())),
                Some('\\') => {
                    element.push(chars.next().ok_or_else(malformed)?);
                    literal = Some(element.len());
                }
                Some(char) if in_quotes => element.push(char),
                Some(',') => break true,
                Some('{' | '}') => unsupported!("an array of several dimensions"),
                Some(char) if char.is_ascii_whitespace() && element.is_empty() => {}
                Some(char) => element.push(char),
            }
        };
        element.truncate(element.trim_ascii_end().len().max(literal.unwrap_or(0)));
        require!(literal.is_some() || !element.is_empty(), INVALID_TEXT, "malformed array literal: \"{text}\"");
        elements.push((literal.is_some() || !element.eq_ignore_ascii_case("null")).then_some(element));
    }
    Ok(elements)
}

/// Null has no text, and writes nothing.
#[inline]
pub fn write(value: &Datum, of: Type, environment: &Environment<'_>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Datum::Null | Datum::Item(_) => {}
        Datum::Text(text) => out.extend_from_slice(text.as_bytes()),
        Datum::Padded(text, spaces) => {
            out.extend_from_slice(text.as_bytes());
            out.resize(out.len() + *spaces as usize, b' ');
        }
        Datum::Int(value) => match of {
            Type::Date => temporal::write_date(*value, out)?,
            Type::Timestamp => temporal::write_timestamp(*value, None, false, out)?,
            Type::TimestampTz => temporal::write_timestamp(*value, Some(&environment.settings.time_zone), false, out)?,
            Type::Regclass | Type::Regtype | Type::Regnamespace => {
                out.extend_from_slice(system::name_of(*value, of, environment.schema).as_bytes());
            }
            _ => orrery_net::json::write_integer(*value, out),
        },
        Datum::Bool(value) => out.push(if *value { b't' } else { b'f' }),
        Datum::Float(value) => write_float(*value, of, out),
        Datum::Numeric(value) => _ = write!(out, "{value}"),
        Datum::Bytes(bytes) => _ = write!(out, "\\x{}", hex::encode(bytes)),
        Datum::Uuid(bytes) => _ = write!(out, "{}", uuid::Uuid::from_bytes(*bytes)),
        Datum::Interval(value) => value.write(out),
        Datum::Json(value) => json::write(value.view(), None, out),
        Datum::Array(_) if of == Type::Record => unsupported!("showing a record"),
        Datum::Array(numbers) if of == Type::Int2Vector => {
            out.extend(numbers.iter().map(|number| number.int().to_string()).collect::<Vec<_>>().join(" ").bytes())
        }
        Datum::Array(elements) => write_array(elements, of.element().unwrap_or(of), environment, out)?,
    }
    Ok(())
}

pub fn to_string(value: &Datum, of: Type, environment: &Environment<'_>) -> Result<String> {
    let mut out = Vec::new();
    write(value, of, environment, &mut out)?;
    Ok(String::from_utf8(out).expect("values are written as UTF-8"))
}

/// The shortest digits that read back exactly, with an exponent where C's `%g` would have one.
fn write_float(value: f64, of: Type, out: &mut Vec<u8>) {
    if let Some(name) = orrery_net::json::non_finite_name(value) {
        return out.extend_from_slice(name.as_bytes());
    }
    let (is_narrow, size, mut buffer) = (of == Type::Float4, value.abs(), ryu::Buffer::new());
    let shortest = if is_narrow { buffer.format_finite(size as f32) } else { buffer.format_finite(size) };
    out.extend(value.is_sign_negative().then_some(b'-'));
    if size == 0.0 || !shortest.contains('e') && (1e-4..if is_narrow { 1e6 } else { 1e15 }).contains(&size) {
        return out.extend_from_slice(shortest.strip_suffix(".0").unwrap_or(shortest).as_bytes());
    }
    // PostgreSQL takes no digits that lie exactly between two floats, which only large whole numbers can.
    let neighbours = match is_narrow {
        true => [(size as f32).next_down(), (size as f32).next_up()].map(f64::from),
        false => [size.next_down(), size.next_up()],
    };
    let is_halfway = |(digits, exponent): &(String, i32)| {
        let whole = u32::try_from(exponent + 1 - digits.len() as i32).ok();
        let whole = whole.and_then(|zeros| digits.parse::<u128>().ok()?.checked_mul(10u128.checked_pow(zeros)?));
        size < 1e37
            && size - neighbours[0] > 1.0
            && neighbours.iter().any(|next| whole == Some((size as u128).midpoint(*next as u128)))
    };
    let first = significant(shortest);
    let longer = (first.0.len()..).map(|decimals| significant(&format!("{size:.decimals$e}")));
    let (digits, exponent) = [first].into_iter().chain(longer).find(|digits| !is_halfway(digits)).unwrap_or_default();
    _ = match digits.split_at(1) {
        _ if exponent == -4 => write!(out, "0.000{digits}"),
        (first, "") => write!(out, "{first}e{exponent:+03}"),
        (first, rest) => write!(out, "{first}.{rest}e{exponent:+03}"),
    };
}

/// A number's digits without zeros at either end, and the power of ten of the first.
fn significant(number: &str) -> (String, i32) {
    let (mantissa, exponent) = number.split_once('e').unwrap_or((number, "0"));
    let digits = mantissa.replace('.', "");
    let (whole, zeros) = (mantissa.find('.').unwrap_or(mantissa.len()), digits.find(|digit| digit != '0').unwrap_or(0));
    (digits.trim_matches('0').into(), exponent.parse().unwrap_or(0) + whole as i32 - zeros as i32 - 1)
}

fn write_array(elements: &[Datum], of: Type, environment: &Environment<'_>, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'{');
    for element in elements {
        let text = to_string(element, of, environment)?;
        let is_special = |char: char| char.is_ascii_whitespace() || matches!(char, '{' | '}' | ',' | '"' | '\\');
        _ = match () {
            _ if element.is_null() => write!(out, "NULL,"),
            _ if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) => {
                write!(out, "\"{}\",", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            _ => write!(out, "{text},"),
        };
    }
    orrery_net::json::close(b'}', out);
    Ok(())
}
