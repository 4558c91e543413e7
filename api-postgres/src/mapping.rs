//! Between rows and the core's items.

use orrery_core::identity::{ID, Naming, id_to_text, text_to_id};
use orrery_core::schema::ColumnType;
use orrery_core::value::{Encoded, Finder, Instant, Path, Record, RecordRef, Tag, Value, ValueCow, ValueRef, Writer};
use orrery_core::{Clock, Item};

use crate::catalog::{Column, Form, Layout, Table};
use crate::error::{Field, Result, error, require};
use crate::types::cast::{self, Coercion};
use crate::types::numeric::Numeric;
use crate::types::{Datum, Modifier, Type, json, temporal};

/// A document names its fields as the NoSQL API does, and has no system properties.
pub const DOCUMENT_NAMING: Naming = Naming { id: "id", reserved: &[] };
const TICKS_PER_MICRO: i64 = 10;
const REUSED_BYTES: usize = 256;
/// CQL has times beyond the subset's. They are refused only when shown, so that their rows can still be changed.
const FURTHEST_MILLIS: i64 = i64::MAX / 20_000;

#[inline]
pub fn read(body: RecordRef<'_>, column: &Column) -> Datum {
    match &column.form {
        // It is stored without its spaces, so that keys and indexes compare it rightly.
        Form::Typed if let (Type::Bpchar, Modifier::Characters(length)) = (column.of, column.modifier) => {
            let padded = |text: &str| Datum::Padded(text.into(), length.saturating_sub(text.chars().count() as u32));
            body.get(&column.name).and_then(ValueRef::as_str).map(padded).into()
        }
        Form::Typed => body.get(&column.name).map_or(Datum::Null, |value| read_typed(value, column.of)),
        Form::Json => body.get(&column.name).map(|value| json::from_stored(value).encode()).into(),
        Form::Text(path) => {
            let text = path.get(body).and_then(|value| json::unquoted(json::from_stored(value).view()));
            text.map_or(Datum::Null, Datum::Text)
        }
        Form::Id => body.get(ID).map(|id| Datum::from(&*id_to_text(id))).into(),
        Form::Document => {
            let field = |(name, value)| {
                let value = if name == ID { Value::from(&*id_to_text(value)) } else { json::from_stored(value) };
                (DOCUMENT_NAMING.show(name).into(), value)
            };
            json::object(body.iter().map(field).collect()).encode().into()
        }
    }
}

/// Like [`read`], for several columns in their order, and into a value that is most often of the same kind.
#[inline(always)]
pub fn read_into(target: &mut Datum, fields: &mut Finder<'_>, column: &Column) {
    if !matches!(column.form, Form::Typed) || matches!(column.of, Type::Jsonb | Type::Bpchar) {
        return target.set(read(fields.record, column));
    }
    match (fields.get(&column.name), target) {
        (Some(ValueRef::I32(value)), Datum::Int(old)) => *old = value.into(),
        (Some(ValueRef::I64(value)), Datum::Int(old)) => *old = value,
        (Some(ValueRef::F64(value)), Datum::Float(old)) => *old = value,
        // No budget counts what a text has to spare.
        (Some(ValueRef::String(text)), Datum::Text(old))
            if old.is_heap_allocated() && old.capacity() <= REUSED_BYTES =>
        {
            old.clear();
            old.push_str(text);
        }
        (value, target) => target.set(value.map_or(Datum::Null, |value| read_typed(value, column.of))),
    }
}

#[inline]
fn read_typed(value: ValueRef<'_>, of: Type) -> Datum {
    match value {
        // A field that is null stands for SQL's null, so JSON's is tagged.
        ValueRef::Tagged(_) if of == Type::Jsonb => ValueRef::Null.encode().into(),
        _ if of == Type::Jsonb => value.encode().into(),
        ValueRef::I64(value) => value.into(),
        ValueRef::String(text) => text.into(),
        ValueRef::I32(value) => value.into(),
        ValueRef::I16(value) => Datum::Int(value.into()),
        ValueRef::I8(value) => Datum::Int(value.into()),
        ValueRef::Bool(value) => value.into(),
        ValueRef::F32(value) => Datum::Float(value.into()),
        ValueRef::F64(value) => value.into(),
        ValueRef::Bytes(bytes) => Datum::Bytes(bytes.to_vec()),
        ValueRef::Uuid(bytes) => Datum::Uuid(bytes),
        ValueRef::Instant(instant) => {
            let micros = i64::from(instant.sub_ticks()) / TICKS_PER_MICRO;
            (instant.millis().clamp(-FURTHEST_MILLIS, FURTHEST_MILLIS) * 1000 + micros).into()
        }
        ValueRef::Tagged(tagged) => tagged.value().as_i64().into(),
        other => Numeric::from_stored(other).into(),
    }
}

/// The stored form of a value. An integer beyond its column's type, as a condition may have, stays wide.
#[inline(always)]
pub fn stored(value: &Datum, of: Type) -> ValueCow<'_> {
    ValueCow::Borrowed(match (value, of) {
        (Datum::Int(value), Type::Int4) if cast::fits(*value, of) => ValueRef::I32(*value as i32),
        (Datum::Int(value), Type::Int2) if cast::fits(*value, of) => ValueRef::I16(*value as i16),
        (Datum::Int(days), Type::Date) => return Value::tagged(Tag::Date, *days as i32).into(),
        (Datum::Int(micros), Type::Timestamp | Type::TimestampTz) => {
            ValueRef::Instant(Instant::from_ticks(micros * TICKS_PER_MICRO))
        }
        (Datum::Int(value), _) => ValueRef::I64(*value),
        (Datum::Text(text) | Datum::Padded(text, _), _) => ValueRef::String(text),
        (Datum::Bool(value), _) => ValueRef::Bool(*value),
        (Datum::Float(value), Type::Float4) => ValueRef::F32(*value as f32),
        (Datum::Float(value), _) => ValueRef::F64(*value),
        (Datum::Numeric(value), _) => return value.to_stored().into(),
        (Datum::Bytes(bytes), _) => ValueRef::Bytes(bytes),
        (Datum::Uuid(bytes), _) => ValueRef::Uuid(*bytes),
        (Datum::Json(value), _) => match value.view() {
            ValueRef::Null => return Value::tagged(Tag::Empty, Value::Null).into(),
            value => value,
        },
        (Datum::Null | Datum::Interval(_) | Datum::Array(_) | Datum::Item(_), _) => ValueRef::Null,
    })
}

/// What another API wrote, in the column's stored form; nothing for null.
pub fn fit(value: ValueRef<'_>, column: &Column) -> std::result::Result<Option<Value>, String> {
    if value == ValueRef::Null {
        return Ok(None);
    }
    let coerced = match (column.of, value) {
        (Type::Jsonb, _) => json::finish(&json::from_stored(value)).ok().map(Datum::Json),
        (Type::Numeric, ValueRef::String(text)) => Numeric::parse(text).ok().map(Datum::from),
        (Type::Numeric, _) => Numeric::from_stored(value).map(Datum::from),
        (Type::Float4 | Type::Float8, ValueRef::String(text @ ("NaN" | "Infinity" | "-Infinity"))) => {
            text.parse().ok().map(Datum::Float)
        }
        (Type::Timestamp | Type::TimestampTz, ValueRef::Instant(_)) => Some(read_typed(value, column.of)),
        (Type::Timestamp | Type::TimestampTz, _) => {
            value.as_str().and_then(Instant::parse).map(|time| read_typed(ValueRef::Instant(time), column.of))
        }
        (_, ValueRef::String(text)) if text.contains('\0') => None,
        (Type::Bpchar, _) => ColumnType::Text.coerce(value).and_then(|text| text.view().as_str().map(Datum::padded)),
        (of, _) => {
            let core_type = match of {
                Type::Bool => ColumnType::Bool,
                Type::Bytea => ColumnType::Bytes,
                Type::Int2 => ColumnType::I16,
                Type::Int4 => ColumnType::I32,
                Type::Int8 => ColumnType::I64,
                Type::Float4 => ColumnType::F32,
                Type::Float8 => ColumnType::F64,
                Type::Date => ColumnType::Date,
                Type::Uuid => ColumnType::Uuid,
                _ => ColumnType::Text,
            };
            core_type.coerce(value).map(|value| read_typed(value.view(), of))
        }
    };
    let coerced = coerced.filter(|value| match (value, column.of) {
        (Datum::Int(days), Type::Date) => temporal::checked_days(*days).is_ok(),
        (Datum::Int(micros), Type::Timestamp | Type::TimestampTz) => temporal::checked(*micros).is_ok(),
        _ => true,
    });
    let fitted = coerced.and_then(|value| cast::modify(value, column.modifier, Coercion::Assignment).ok());
    let refusal = || format!("the column '{}' takes {}", column.name, column.of.with_modifier(column.modifier));
    let fitted = fitted.ok_or_else(refusal)?;
    Ok(fitted.non_null().map(|value| stored(value, column.of).into_value()))
}

/// The body that stores a row, in place of `old` if it is given.
pub fn body(table: &Table, row: &[Datum], old: Option<&Item>, clock: &Clock) -> Result<Encoded> {
    match table.layout {
        Layout::Table(_) => Ok(table_body(table, row, old, clock)),
        Layout::Cells => Ok(cells_body(table, row, old)),
        Layout::Documents => document_body(table, row, old),
    }
}

fn table_body(table: &Table, row: &[Datum], old: Option<&Item>, clock: &Clock) -> Encoded {
    let value = |column: usize| stored(&row[column], table.columns[column].of);
    let guess = |(column, value): (&Column, &Datum)| match value {
        Datum::Text(text) => column.name.len() + text.len(),
        Datum::Json(value) => column.name.len() + value.as_bytes().len(),
        _ => column.name.len(),
    };
    let mut body = Writer::with_capacity(64 + 12 * row.len() + table.columns.iter().zip(row).map(guess).sum::<usize>());
    let record = body.begin_record();
    body.name(ID);
    match table.id_columns[..] {
        [] => body.value(old.map_or_else(|| ValueRef::I64(clock.next().0 as i64), Item::id)),
        [only] => body.value(value(only).view()),
        _ => {
            let parts = body.begin_sequence();
            table.id_columns.iter().for_each(|column| body.value(value(*column).view()));
            body.end(parts);
        }
    }
    for (place, column) in table.columns.iter().enumerate().filter(|(place, _)| !row[*place].is_null()) {
        body.field(&column.name, value(place).view());
    }
    body.end(record);
    body.finish()
}

/// The core gives the values their CQL types, and derives the id.
fn cells_body(table: &Table, row: &[Datum], old: Option<&Item>) -> Encoded {
    let (old, mut body) = (old.map_or(RecordRef::EMPTY, Item::body), Record::new());
    for (column, value) in table.columns.iter().zip(row) {
        let value = match value {
            _ if read(old, column) == *value => old.get(&column.name).map(ValueRef::to_value),
            Datum::Json(value) => Some(value.view().to_value()),
            _ => Some(stored(value, column.of).into_value()),
        };
        body.0.extend(value.map(|value| (column.name.as_str().into(), value)));
    }
    body.encode()
}

/// The key columns and the document fill each other in. Of two that differ, the one that was changed wins.
fn document_body(table: &Table, row: &[Datum], old: Option<&Item>) -> Result<Encoded> {
    let old = old.map_or(RecordRef::EMPTY, Item::body);
    let (document, keys) = row.split_last().expect("a document's table has columns");
    let fields = document.non_null().map_or(Some(RecordRef::EMPTY), |document| document.json().as_record());
    let fields = fields.ok_or_else(|| error!(CHECK_VIOLATION, "a document must be a JSON object"))?;
    let renamed = fields.iter().filter_map(|(name, value)| Some((DOCUMENT_NAMING.store(name)?, value.to_value())));
    let mut body = restore(ValueRef::Record(old), Value::Record(renamed.collect()));
    let Value::Record(record) = &mut body else { unreachable!("a record stays one") };
    if let Some(id) = fields.get(DOCUMENT_NAMING.id) {
        record.set(ID, id.as_str().map_or_else(|| id.to_value(), text_to_id));
    }
    for (column, given) in table.columns.iter().zip(keys).filter(|(_, given)| !given.is_null()) {
        let (inside, before) = (read(record.view(), column), read(old, column));
        if inside == *given || !inside.is_null() && before == *given {
            continue;
        }
        let name = &column.name;
        require!(
            inside.is_null() || inside == before,
            CHECK_VIOLATION,
            "the document disagrees with column \"{name}\""
        );
        let path = column.path();
        let new = || if path.is_id() { text_to_id(given.text()) } else { given.text().into() };
        set(record, &path, path.get(old).filter(|_| before == *given).map_or_else(new, ValueRef::to_value));
    }
    let Some(id) = record.position(ID) else {
        return Err(error!(NOT_NULL_VIOLATION, "a document needs an id").with(Field::Column, "id"));
    };
    record.0[..=id].rotate_right(1);
    Ok(body.encode())
}

fn set(record: &mut Record, path: &Path, value: Value) {
    let (name, parents) = path.0.split_last().expect("a key's path names a field");
    let mut record = record;
    for parent in parents {
        if !matches!(record.get(parent), Some(Value::Record(_))) {
            record.set(parent, Record::new());
        }
        let Some(Value::Record(inner)) = record.get_mut(parent) else { unreachable!("it was just set") };
        record = inner;
    }
    record.set(name, value);
}

/// Gives back their stored types and order to the parts of a document that came back as they were shown. A new
/// fraction becomes a float, as in the other APIs, if that loses nothing.
fn restore(stored: ValueRef<'_>, written: Value) -> Value {
    match written {
        Value::Record(Record(fields)) => {
            let known: foldhash::HashMap<&str, (usize, ValueRef<'_>)> = stored
                .as_record()
                .into_iter()
                .flatten()
                .enumerate()
                .map(|(at, (name, value))| (name, (at, value)))
                .collect();
            let restored = fields.into_iter().map(|(name, value)| {
                let (at, stored) = known.get(name.as_str()).copied().unwrap_or((usize::MAX, ValueRef::Null));
                (at, (name, restore(stored, value)))
            });
            let mut restored: Vec<_> = restored.collect();
            restored.sort_by_key(|(at, _)| *at);
            Value::Record(restored.into_iter().map(|(_, field)| field).collect())
        }
        _ if stored.as_sequence().is_none() && json::from_stored(stored) == written => stored.to_value(),
        Value::Sequence(elements) => {
            let mut stored = stored.as_sequence().into_iter().flatten();
            Value::Sequence(
                elements.into_iter().map(|new| restore(stored.next().unwrap_or(ValueRef::Null), new)).collect(),
            )
        }
        Value::Decimal(_) => {
            let float = ValueRef::F64(written.view().as_f64().unwrap_or_default());
            let [exact, rounded] = [written.view(), float].map(Numeric::from_stored);
            let is_same = exact.zip(rounded).is_some_and(|(exact, rounded)| exact.compare(&rounded).is_eq());
            if is_same { float.to_value() } else { written }
        }
        _ => written,
    }
}
