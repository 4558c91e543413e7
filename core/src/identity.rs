//! How one item's id and field names show in every API.
//!
//! A body holds its id in the field [`ID`], and each API shows that field under its own name. The escape character
//! is `~`, and both mappings are one to one:
//!
//! - A stored top-level name that the API reserves gains a `~` in front, as does one that already looks escaped. For
//!   an API that calls the id `id`, the stored `id` shows as `~id` and the stored `~id` as `~~id`.
//! - Where ids are strings, a string shows as itself and any other id as a typed literal: `~int(7)`,
//!   `~oid(65f1…)`, `~seq(str(eu),long(7))`. A string that would read as such a literal gains a `~` in front.

use std::borrow::Cow;
use std::fmt::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::value::{Instant, MAX_DEPTH, Record, Tag, Value, ValueRef};

/// The stored name of the field that holds an item's id.
pub const ID: &str = "~";

const ESCAPE: char = '~';

/// The top-level names that have a meaning in one API.
#[derive(Clone, Copy, Debug)]
pub struct Naming {
    /// What the API calls the id.
    pub id: &'static str,
    /// The API's system fields, which are not in the body.
    pub reserved: &'static [&'static str],
}

impl Naming {
    #[inline]
    pub fn show<'a>(&self, stored: &'a str) -> Cow<'a, str> {
        match stored.trim_start_matches(ESCAPE) {
            "" if stored == ID => self.id.into(),
            "" if !stored.is_empty() => stored[1..].into(),
            bare if self.has_meaning(bare) => format!("{ESCAPE}{stored}").into(),
            _ => stored.into(),
        }
    }

    /// Whether the name is stored and shown alike, as nearly all are.
    #[inline]
    pub fn keeps(&self, name: &[u8]) -> bool {
        let is = |other: &&str| other.as_bytes() == name;
        name.first().is_some_and(|first| char::from(*first) != ESCAPE) && !is(&self.id) && !self.reserved.iter().any(is)
    }

    /// The stored name behind a shown one; nothing for a reserved name.
    #[inline]
    pub fn store<'a>(&self, shown: &'a str) -> Option<Cow<'a, str>> {
        Some(match shown.trim_start_matches(ESCAPE) {
            "" if !shown.is_empty() => format!("{ESCAPE}{shown}").into(),
            _ if shown == self.id => ID.into(),
            bare if self.has_meaning(bare) => shown.strip_prefix(ESCAPE)?.into(),
            _ => shown.into(),
        })
    }

    #[inline]
    fn has_meaning(&self, name: &str) -> bool {
        name == self.id || self.reserved.contains(&name)
    }
}

pub fn id_to_text(id: ValueRef<'_>) -> Cow<'_, str> {
    match id {
        ValueRef::String(text) if escaped_literal(text).is_none() => text.into(),
        ValueRef::String(text) => format!("{ESCAPE}{text}").into(),
        _ => {
            let mut text = ESCAPE.to_string();
            write_literal(id, &mut text);
            text.into()
        }
    }
}

pub fn text_to_id(text: &str) -> Value {
    match escaped_literal(text) {
        None => text.into(),
        Some(_) if text[1..].starts_with(ESCAPE) => text[1..].into(),
        Some(id) => id,
    }
}

/// The id that `text` spells after one or more escape characters, in exactly the way that it would be written.
fn escaped_literal(text: &str) -> Option<Value> {
    let literal = text.strip_prefix(ESCAPE)?.trim_start_matches(ESCAPE);
    let id = read_literal(&mut &*literal, MAX_DEPTH).filter(|id| id.as_str().is_none())?;
    let mut canonical = String::new();
    write_literal(id.view(), &mut canonical);
    (canonical == literal).then_some(id)
}

/// Leaves only characters that every API allows in a key.
const UNSAFE_IN_LITERAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@').remove(b':');

fn write_literal(value: ValueRef<'_>, out: &mut String) {
    let written = match value {
        ValueRef::Null => write!(out, "null("),
        ValueRef::Bool(value) => write!(out, "bool({value}"),
        ValueRef::I8(value) => write!(out, "byte({value}"),
        ValueRef::I16(value) => write!(out, "short({value}"),
        ValueRef::I32(value) => write!(out, "int({value}"),
        ValueRef::I64(value) => write!(out, "long({value}"),
        ValueRef::F32(value) => write!(out, "float({value:?}"),
        ValueRef::F64(value) => write!(out, "double({value:?}"),
        ValueRef::BigInt(value) => write!(out, "bigint({}", value.get()),
        ValueRef::Decimal(value) => {
            let (unscaled, scale) = value.get().into_bigint_and_scale();
            write!(out, "decimal({unscaled}e{}", -i128::from(scale))
        }
        ValueRef::Decimal128(bytes) => write!(out, "decimal128({}", hex::encode(bytes)),
        ValueRef::String(text) => write!(out, "str({}", utf8_percent_encode(text, UNSAFE_IN_LITERAL)),
        ValueRef::Bytes(bytes) => write!(out, "bytes({}", hex::encode(bytes)),
        ValueRef::Instant(instant) => write!(out, "instant({instant}"),
        ValueRef::Uuid(bytes) => write!(out, "uuid({}", uuid::Uuid::from_bytes(bytes)),
        ValueRef::ObjectId(bytes) => write!(out, "oid({}", hex::encode(bytes)),
        ValueRef::Tagged(tagged) => write_list(tagged.tag().name(), [tagged.value()], out),
        ValueRef::Sequence(elements) => write_list("seq", elements, out),
        ValueRef::Record(record) => {
            write_list("record", record.iter().flat_map(|(name, field)| [ValueRef::String(name), field]), out)
        }
    };
    written.expect("writing to a string succeeds");
    out.push(')');
}

fn write_list<'a>(name: &str, values: impl IntoIterator<Item = ValueRef<'a>>, out: &mut String) -> fmt::Result {
    write!(out, "{name}(")?;
    for (at, value) in values.into_iter().enumerate() {
        if at > 0 {
            out.push(',');
        }
        write_literal(value, out);
    }
    Ok(())
}

fn read_literal(text: &mut &str, depth_left: usize) -> Option<Value> {
    let (name, rest) = text.split_once('(')?;
    *text = rest;
    let tag = Tag::ALL.iter().find(|tag| tag.name() == name);
    if tag.is_none() && name != "seq" && name != "record" {
        let (atom, rest) = text.split_once(')')?;
        *text = rest;
        return read_atom(name, atom);
    }
    let mut values = Vec::new();
    while !text.starts_with(')') {
        values.push(read_literal(text, depth_left.checked_sub(1)?)?);
        *text = text.strip_prefix(',').unwrap_or(text);
    }
    *text = &text[1..];
    match tag {
        Some(tag) => Some(Value::tagged(*tag, values.pop()?)),
        None if name == "seq" => Some(values.into()),
        None => {
            let fields = values.chunks_exact(2).map(|pair| Some((pair[0].as_str()?, pair[1].clone())));
            fields.collect::<Option<Record>>().map(Value::Record)
        }
    }
}

fn read_atom(name: &str, text: &str) -> Option<Value> {
    Some(match name {
        "null" => Value::Null,
        "bool" => Value::Bool(text.parse().ok()?),
        "byte" => Value::I8(text.parse().ok()?),
        "short" => Value::I16(text.parse().ok()?),
        "int" => Value::I32(text.parse().ok()?),
        "long" => Value::I64(text.parse().ok()?),
        "float" => Value::F32(text.parse().ok()?),
        "double" => Value::F64(text.parse().ok()?),
        "bigint" => Value::BigInt(text.parse().ok()?),
        "decimal" => Value::Decimal(text.parse().ok()?),
        "decimal128" => Value::Decimal128(hex::decode(text).ok()?.try_into().ok()?),
        "str" => Value::String(percent_decode_str(text).decode_utf8().ok()?.into()),
        "bytes" => Value::Bytes(hex::decode(text).ok()?),
        "instant" => Value::Instant(match text.strip_suffix("ms") {
            Some(millis) => Instant::from_millis(millis.parse().ok()?),
            None => Instant::parse(text)?,
        }),
        "uuid" => Value::Uuid(uuid::Uuid::try_parse(text).ok()?.into_bytes()),
        "oid" => Value::ObjectId(hex::decode(text).ok()?.try_into().ok()?),
        _ => return None,
    })
}
