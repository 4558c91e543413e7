//! Typed values as JSON. Reading goes by the type, and from each number's own text, so that no digit is lost.

use std::collections::BTreeMap;

use orrery_core::schema::{ColumnType, map_entries};
use orrery_core::value::{Value, ValueRef};
use orrery_net::json::write_string;
use serde_json::value::RawValue;

use super::types::Cql;
use super::{temporal, text};
use crate::error::{Result, invalid, refuse, require};

pub fn write(column_type: &ColumnType, value: ValueRef<'_>, out: &mut Vec<u8>) {
    match (column_type, value) {
        (_, ValueRef::Null) => out.extend_from_slice(b"null"),
        (_, ValueRef::F32(_) | ValueRef::F64(_)) if !value.as_f64().is_some_and(f64::is_finite) => {
            out.extend_from_slice(b"null");
        }
        (_, ValueRef::String(text)) => write_string(text, out),
        (_, ValueRef::Instant(instant)) => write_string(&temporal::format_timestamp(instant.millis(), ' '), out),
        (
            ColumnType::List { element, .. } | ColumnType::Set { element, .. } | ColumnType::Vector { element, .. },
            _,
        ) => {
            write_list(b"[]", value.parts(), out, |part, out| write(element, part, out));
        }
        (ColumnType::Tuple(types), _) => {
            write_list(b"[]", types.iter().zip(padded(value)), out, |(part_type, part), out| {
                write(part_type, part, out)
            });
        }
        (ColumnType::Record { shape, .. }, _) => {
            write_object(
                shape.fields.iter().zip(padded(value)).map(|((name, field), part)| (&**name, field, part)),
                out,
            );
        }
        (ColumnType::Map { key: key_type, value: value_type, .. }, _) => {
            write_list(b"{}", map_entries(value), out, |(key, value), out| {
                match to_string(key_type, key) {
                    quoted if quoted.starts_with('"') => out.extend_from_slice(quoted.as_bytes()),
                    bare => write_string(&bare, out),
                }
                out.extend_from_slice(b": ");
                write(value_type, value, out);
            });
        }
        _ if value.is_number() || value.as_bool().is_some() => out.extend_from_slice(text::format(value).as_bytes()),
        _ => write_string(&text::format(value), out),
    }
}

pub fn to_string(column_type: &ColumnType, value: ValueRef<'_>) -> String {
    let mut out = Vec::new();
    write(column_type, value, &mut out);
    String::from_utf8(out).expect("JSON is UTF-8")
}

/// A name that is not all lower case keeps its quotes inside the JSON string.
pub fn write_object<'a>(fields: impl Iterator<Item = (&'a str, &'a ColumnType, ValueRef<'a>)>, out: &mut Vec<u8>) {
    write_list(b"{}", fields, out, |(name, field_type, value), out| {
        if name.chars().any(char::is_uppercase) {
            write_string(&format!("\"{name}\""), out);
        } else {
            write_string(name, out);
        }
        out.extend_from_slice(b": ");
        write(field_type, value, out);
    });
}

fn padded(value: ValueRef<'_>) -> impl Iterator<Item = ValueRef<'_>> {
    value.parts().chain(std::iter::repeat(ValueRef::Null))
}

fn write_list<T>(
    brackets: &[u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for (at, item) in items.enumerate() {
        out.extend_from_slice(if at > 0 { b", " } else { b"" });
        write(item, out);
    }
    out.push(brackets[1]);
}

fn decode<'a, T: serde::Deserialize<'a>>(json: &'a str, wanted: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| invalid!("Could not decode JSON string as {wanted}: {error}"))
}

/// The members of an object by their CQL names: lower case, unless in quotes.
pub fn read_object(json: &str) -> Result<BTreeMap<String, &str>> {
    let members: BTreeMap<String, &RawValue> = decode(json, "a map")?;
    let cql_name = |name: String| match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(quoted) => quoted.to_owned(),
        None => name.to_lowercase(),
    };
    Ok(members.into_iter().map(|(name, value)| (cql_name(name), value.get())).collect())
}

pub fn read(column_type: &ColumnType, json: &str) -> Result<Value> {
    let json = decode::<&RawValue>(json, "a value")?.get();
    match json.as_bytes()[0] {
        b'n' => Ok(Value::Null),
        b'"' => read_string(column_type, &decode::<String>(json, "a string")?),
        b'[' | b'{' => read_compound(column_type, json),
        b't' | b'f' if *column_type == ColumnType::Bool => text::parse(column_type, json),
        b'-' | b'0'..=b'9' if super::functions::is_numeric(column_type) || *column_type == ColumnType::Instant => {
            text::parse(column_type, json)
        }
        _ => refuse!("Expected a value of type {}, but got {json}", Cql(column_type)),
    }
}

/// Any value may come as a string, and a map's keys must.
fn read_string(column_type: &ColumnType, text: &str) -> Result<Value> {
    if super::types::parts(column_type).is_empty() {
        text::parse(column_type, text)
    } else {
        read_compound(column_type, text)
    }
}

fn read_compound(column_type: &ColumnType, json: &str) -> Result<Value> {
    let array = || decode::<Vec<&RawValue>>(json, "a list");
    let element = |element_type: &ColumnType, json: &RawValue| match read(element_type, json.get())? {
        Value::Null => refuse!("Invalid null element in {}", Cql(column_type).family()),
        value => Ok(value),
    };
    let elements =
        |element_type| array()?.into_iter().map(|json| element(element_type, json)).collect::<Result<Vec<_>>>();
    Ok(match column_type {
        ColumnType::List { element, .. } => elements(element)?.into(),
        ColumnType::Set { element, .. } => element.set_of(elements(element)?),
        ColumnType::Vector { element, dimensions } => {
            let elements = elements(element)?;
            require!(
                elements.len() == *dimensions,
                "List had incorrect size: expected {dimensions} but given {}",
                elements.len()
            );
            elements.into()
        }
        ColumnType::Tuple(types) => {
            let parts = array()?;
            require!(parts.len() <= types.len(), "Tuple contains extra items (expected {}): {json}", types.len());
            require!(parts.len() == types.len(), "Tuple is missing items (expected {}): {json}", types.len());
            types
                .iter()
                .zip(parts)
                .map(|(part_type, part)| read(part_type, part.get()))
                .collect::<Result<Vec<_>>>()?
                .into()
        }
        ColumnType::Map { key, value, .. } => {
            let members: BTreeMap<String, &RawValue> = decode(json, "a map")?;
            let entries = members.into_iter().map(|(name, json)| Ok((read_string(key, &name)?, element(value, json)?)));
            key.map_of(entries.collect::<Result<_>>()?)
        }
        ColumnType::Record { shape, .. } => {
            let mut members = read_object(json)?;
            let fields = shape.fields.iter().map(|(name, field)| read(field, members.remove(name).unwrap_or("null")));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            if let Some(name) = members.keys().next() {
                refuse!("Unknown field '{name}' in value of user defined type {}", shape.name);
            }
            shape.assemble(fields)
        }
        _ => refuse!("Expected a value of type {}, but got {json}", Cql(column_type)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::parser::parse_type;
    use crate::language::types::TypeScope;

    #[test]
    fn values_are_written_as_they_are_read() {
        for (type_name, json) in [
            ("varint", "123456789012345678901234567890"),
            ("decimal", "1.100000000000000000000001"),
            ("map<frozen<list<int>>, timestamp>", r#"{"[1, 2]": "2014-01-01 12:15:45.000Z"}"#),
            ("tuple<text, blob, int>", r#"["a\"b", "0x01", null]"#),
        ] {
            let column_type =
                TypeScope { keyspace: "", user_types: &[] }.resolve(&parse_type(type_name).unwrap()).unwrap();
            assert_eq!(to_string(&column_type, read(&column_type, json).unwrap().view()), json);
        }
    }
}
