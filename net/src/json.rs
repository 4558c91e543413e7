//! JSON text to and from core values, with no tree in between.
//!
//! A whole number is read as the narrower of `I32` and `I64` that holds it, and any other as `F64`. A value that JSON
//! has no type for is written in its [plain](ValueRef::plain) form, and a number that is not finite as a string.

use std::{borrow::Cow, fmt, hash::BuildHasher, io::Write};

use orrery_core::value::{Decimal128, Encoded, RawText, RawValue, Value, ValueRef, Writer, compare_numbers};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
pub use serde_json::Error;

/// Maps a top-level name to the one that is stored. `None` drops the field.
pub type Rename = for<'a> fn(&'a str) -> Option<Cow<'a, str>>;

/// Reads one value. Repeated names in an object, and nesting beyond 127 levels, are errors.
pub fn read(text: &[u8]) -> Result<Encoded, Error> {
    transcode(text, None)
}

/// Like [`read`], renaming the fields of the outermost object.
pub fn read_renaming(text: &[u8], rename: Rename) -> Result<Encoded, Error> {
    transcode(text, Some(rename))
}

pub fn read_value(text: &[u8]) -> Result<Value, Error> {
    read(text).map(|encoded| encoded.view().to_value())
}

fn transcode(text: &[u8], rename: Option<Rename>) -> Result<Encoded, Error> {
    // Checking all the text at once is faster than checking each string in it.
    let text = str::from_utf8(text).map_err(de::Error::custom)?;
    let mut output = Output { writer: Writer::with_capacity(text.len() + 16), names: Vec::with_capacity(32) };
    let mut input = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    Transcoder { output: &mut output, rename }.deserialize(&mut input)?;
    input.end()?;
    Ok(output.writer.finish())
}

struct Output {
    writer: Writer,
    /// The hashes of the names in each object that is still open.
    names: Vec<u64>,
}

struct Transcoder<'a> {
    output: &'a mut Output,
    rename: Option<Rename>,
}

impl Transcoder<'_> {
    fn nested(&mut self) -> Transcoder<'_> {
        Transcoder { output: self.output, rename: None }
    }

    fn atom<E>(self, value: ValueRef<'_>) -> Result<(), E> {
        self.output.writer.value(value);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Transcoder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Transcoder<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.atom(ValueRef::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.atom(ValueRef::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.atom(integer(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.atom(i64::try_from(value).map_or(ValueRef::F64(value as f64), integer))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.atom(ValueRef::F64(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.atom(ValueRef::String(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let open = self.output.writer.begin_sequence();
        while elements.next_element_seed(self.nested())?.is_some() {}
        self.output.writer.end(open);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let open = self.output.writer.begin_record();
        let first_name = self.output.names.len();
        while let Some(kept) = fields.next_key_seed(Name { output: self.output, rename: self.rename })? {
            if kept {
                fields.next_value_seed(self.nested())?;
            } else {
                fields.next_value::<de::IgnoredAny>()?;
            }
        }
        let names = &mut self.output.names[first_name..];
        names.sort_unstable();
        if names.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(de::Error::custom("an object has two properties of the same name"));
        }
        self.output.names.truncate(first_name);
        self.output.writer.end(open);
        Ok(())
    }
}

/// Writes a field's name, and says whether the field is kept.
struct Name<'a> {
    output: &'a mut Output,
    rename: Option<Rename>,
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<bool, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a property name")
    }

    fn visit_str<E>(self, name: &str) -> Result<bool, E> {
        let Some(name) = self.rename.map_or(Some(name.into()), |rename| rename(name)) else { return Ok(false) };
        self.output.names.push(foldhash::quality::FixedState::default().hash_one(&name));
        self.output.writer.name(&name);
        Ok(true)
    }
}

/// A whole number in the width that reading gives it.
pub fn integer(value: i64) -> ValueRef<'static> {
    i32::try_from(value).map_or(ValueRef::I64(value), ValueRef::I32)
}

pub fn to_string(value: ValueRef<'_>) -> String {
    let mut text = Vec::new();
    write(value, &mut text);
    String::from_utf8(text).expect("JSON text is UTF-8")
}

pub fn write(value: ValueRef<'_>, out: &mut Vec<u8>) {
    match value {
        ValueRef::String(text) => write_string(text, out),
        ValueRef::Null => out.extend_from_slice(b"null"),
        ValueRef::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        ValueRef::I8(value) => write_integer(value, out),
        ValueRef::I16(value) => write_integer(value, out),
        ValueRef::I32(value) => write_integer(value, out),
        ValueRef::I64(value) => write_integer(value, out),
        ValueRef::F32(value) => write_float(value.into(), out),
        ValueRef::F64(value) => write_float(value, out),
        ValueRef::BigInt(value) => write_displayed(value.get(), out),
        ValueRef::Decimal(value) => write_displayed(value.get(), out),
        ValueRef::Decimal128(bytes) => match Decimal128::from_bytes(bytes) {
            Decimal128::Finite(exact) => write_displayed(exact, out),
            _ => write_float(value.as_f64().unwrap_or(f64::NAN), out),
        },
        ValueRef::Record(record) => {
            out.push(b'{');
            record.raw_fields().for_each(|(name, field)| write_field(name, field, out));
            close(b'}', out);
        }
        ValueRef::Sequence(sequence) => {
            out.push(b'[');
            for element in sequence {
                write(element, out);
                out.push(b',');
            }
            close(b']', out);
        }
        foreign => write(foreign.plain().view(), out),
    }
}

/// Writes `"name":value,`.
#[inline]
pub fn write_field(name: RawText<'_>, value: RawValue<'_>, out: &mut Vec<u8>) {
    write_text(name, out);
    out.push(b':');
    match value {
        RawValue::Text(text) => write_text(text, out),
        RawValue::Other(value) => write(value, out),
    }
    out.push(b',');
}

/// Ends a list in which a comma follows every member.
#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// Writes `"name":`.
#[inline]
pub fn write_name(name: &str, out: &mut Vec<u8>) {
    write_string(name, out);
    out.push(b':');
}

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    write_text(text.into(), out);
}

#[inline]
fn write_text(text: RawText<'_>, out: &mut Vec<u8>) {
    // With no early exit this loop is vectorised, and few strings need an escape.
    if text.as_bytes().iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return serde_json::to_writer(out, text.as_str()).expect("writing to memory succeeds");
    }
    out.reserve(text.as_bytes().len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

#[inline]
pub fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// A whole number has no fraction, so that typed clients can read it into an integer.
fn write_float(value: f64, out: &mut Vec<u8>) {
    const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    if let Some(name) = non_finite_name(value) {
        write_string(name, out);
    } else if value.fract() == 0.0 && value.abs() <= EXACT_INTEGERS && value.to_bits() != (-0.0_f64).to_bits() {
        write_integer(value as i64, out);
    } else {
        serde_json::to_writer(out, &value).expect("writing to memory succeeds");
    }
}

fn write_displayed(number: impl fmt::Display, out: &mut Vec<u8>) {
    write!(out, "{number}").expect("writing to memory succeeds");
}

pub fn non_finite_name(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ => value.is_nan().then_some("NaN"),
    }
}

/// Whether a client that was shown `stored` and changed nothing could have sent `written` back.
pub fn shows_as(stored: ValueRef<'_>, written: ValueRef<'_>) -> bool {
    match (stored.plain().view(), written) {
        (ValueRef::Record(stored), ValueRef::Record(written)) => {
            stored.len() == written.len()
                && stored.iter().all(|(name, field)| written.get(name).is_some_and(|written| shows_as(field, written)))
        }
        (ValueRef::Sequence(stored), ValueRef::Sequence(written)) => {
            stored.len() == written.len() && stored.iter().zip(written).all(|(a, b)| shows_as(a, b))
        }
        (number, ValueRef::String(text)) if number.is_number() => {
            number.as_f64().and_then(non_finite_name) == Some(text)
        }
        // A number with more digits than an `f64` comes back rounded.
        (number, ValueRef::F64(rounded)) => number.as_f64() == Some(rounded),
        (plain, _) => compare_numbers(plain, written).map_or(plain == written, |order| order.is_eq()),
    }
}

#[cfg(test)]
mod tests {
    use orrery_core::value::{Instant, Tag};

    use super::*;

    #[test]
    fn text_survives_a_round_trip() {
        let text = r#"{"a":[1,-2.5,9007199254740993,1e+300,true,null,[],{}],"é\n":"\"\\\u0001😀"}"#;
        assert_eq!(to_string(read(text.as_bytes()).unwrap().view()), text);
    }

    #[test]
    fn numbers_take_the_narrowest_width() {
        let expected = Value::from(vec![1.into(), (1i64 << 31).into(), 1.0.into(), 2f64.powi(63).into()]);
        assert_eq!(read_value(b"[1, 2147483648, 1.0, 9223372036854775808]").unwrap(), expected);
    }

    #[test]
    fn only_the_outermost_names_are_renamed() {
        let encoded = read_renaming(br#"{"x":[1],"a":{"x":2}}"#, |name| (name != "x").then(|| name.repeat(2).into()));
        assert_eq!(to_string(encoded.unwrap().view()), r#"{"aa":{"x":2}}"#);
    }

    #[test]
    fn bad_text_is_refused() {
        let deep = "[".repeat(100_000);
        for text in [&b"{"[..], b"1 2", b"\"\xff\"", br#"{"a":1,"b":{"a":1},"a":2}"#, b"1e999", deep.as_bytes()] {
            assert!(read(text).is_err());
        }
    }

    #[test]
    fn foreign_values_are_recognised_when_they_come_back() {
        let values = [
            Value::F32(0.1),
            Value::I8(3),
            Value::F64(f64::NAN),
            Value::Decimal("0.1000000000000000000000001".parse().unwrap()),
            Value::Instant(Instant::from_millis(5)),
            Value::tagged(Tag::Set, vec![Value::Uuid([7; 16])]),
        ];
        for value in values {
            let returned = read(to_string(value.view()).as_bytes()).unwrap();
            assert!(shows_as(value.view(), returned.view()), "{value:?}");
            assert!(!shows_as(value.view(), ValueRef::F64(4.5)));
        }
    }
}
