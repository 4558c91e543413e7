//! Fits a body that was written without regard to the schema to its columns.
//!
//! A value is accepted in its stored form, or in the form that [`ValueRef::plain`] shows it in.

use std::net::IpAddr;

use base64::prelude::*;
use bigdecimal::num_bigint::ToBigInt;

use super::{Column, ColumnType, RecordType, Schema, map_entries};
use crate::identity::ID;
use crate::value::{BigDecimal, Decimal128, Instant, Record, RecordRef, Tag, Value, ValueRef};

const MILLIS_PER_DAY: i64 = 86_400_000;
const NANOS_PER_DAY: i64 = MILLIS_PER_DAY * 1_000_000;
/// Keeps a short number with a huge exponent from being multiplied out.
const MAX_WHOLE_EXPONENT: u64 = 10_000;

impl Schema {
    /// The body with each field in its column's type, key columns first. A null or an empty collection is left out.
    /// Whether the key is whole is for the caller to check.
    pub fn conform(&self, body: RecordRef<'_>) -> Result<Record, String> {
        if let Some((name, _)) = body.iter().find(|(name, _)| *name != ID && self.column(name).is_none()) {
            return Err(format!("the table has no column '{name}'"));
        }
        let mut row: Record = body.get(ID).map(|id| (ID, id.to_value())).into_iter().collect();
        for column in self.columns() {
            if let Some(value) = column.conform(body)? {
                row.push(column.name.as_str(), value);
            }
        }
        if let [column] = self.partition.as_slice()
            && row.get(&column.name).is_some_and(|key| column.column_type.packed(key.view()).is_empty())
        {
            return Err(format!("the partition key '{}' may not be empty", column.name));
        }
        Ok(row)
    }
}

impl Column {
    fn conform(&self, body: RecordRef<'_>) -> Result<Option<Value>, String> {
        let Some(value) = body.get(&self.name).filter(|value| *value != ValueRef::Null) else { return Ok(None) };
        let fitted = self.column_type.coerce(value);
        let fitted =
            fitted.ok_or_else(|| format!("the column '{}' takes {}", self.name, self.column_type.describe()))?;
        let is_absent = self.column_type.is_multi_cell() && fitted.view().parts().all(|part| part == ValueRef::Null);
        Ok((!is_absent).then_some(fitted))
    }
}

impl ColumnType {
    /// The value in this type's stored form, if it has one. Null has none.
    pub fn coerce(&self, value: ValueRef<'_>) -> Option<Value> {
        let plain = match value {
            ValueRef::Tagged(tagged) if tagged.tag() == Tag::Empty && !self.is_collection() => {
                return Some(value.to_value());
            }
            ValueRef::Tagged(tagged) => tagged.value(),
            _ => value,
        };
        let elements = |element: &ColumnType| -> Option<Vec<Value>> {
            plain.as_sequence()?.iter().map(|part| element.coerce(part)).collect()
        };
        match self {
            ColumnType::List { element, .. } => elements(element).map(Value::Sequence),
            ColumnType::Set { element, .. } => Some(element.set_of(elements(element)?)),
            ColumnType::Vector { element, dimensions } => {
                elements(element).filter(|parts| parts.len() == *dimensions).map(Value::Sequence)
            }
            ColumnType::Map { key, value, .. } => coerce_map(key, value, plain),
            ColumnType::Tuple(types) => {
                let parts = plain.as_sequence().filter(|parts| parts.len() <= types.len())?;
                let parts = types.iter().zip(parts).map(|(part_type, part)| part_type.coerce_or_null(part));
                parts.collect::<Option<_>>().map(Value::Sequence)
            }
            ColumnType::Record { shape, .. } => coerce_record(shape, plain.as_record()?),
            _ => self.coerce_atom(plain),
        }
    }

    fn coerce_or_null(&self, value: ValueRef<'_>) -> Option<Value> {
        if value == ValueRef::Null { Some(Value::Null) } else { self.coerce(value) }
    }

    fn coerce_atom(&self, value: ValueRef<'_>) -> Option<Value> {
        use ColumnType as Type;
        Some(match (self, value) {
            (Type::Text, ValueRef::String(text)) => text.into(),
            (Type::Ascii, ValueRef::String(text)) if text.is_ascii() => text.into(),
            (Type::Bytes, ValueRef::Bytes(bytes)) => Value::Bytes(bytes.to_vec()),
            (Type::Bytes, ValueRef::String(text)) => Value::Bytes(BASE64_STANDARD.decode(text).ok()?),
            (Type::Bool, ValueRef::Bool(value)) => value.into(),
            (Type::I8, _) => Value::I8(value.as_i64()?.try_into().ok()?),
            (Type::I16, _) => Value::I16(value.as_i64()?.try_into().ok()?),
            (Type::I32, _) => Value::I32(value.as_i64()?.try_into().ok()?),
            (Type::I64 | Type::Counter, _) => Value::I64(value.as_i64()?),
            (Type::F32, _) => {
                let wide = value.as_f64()?;
                Value::F32(Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite())?)
            }
            (Type::F64, _) => Value::F64(value.as_f64()?),
            (Type::Decimal, _) => Value::Decimal(decimal(value)?),
            (Type::BigInt, _) => {
                let is_modest =
                    |exact: &BigDecimal| exact.fractional_digit_count().unsigned_abs() <= MAX_WHOLE_EXPONENT;
                Value::BigInt(decimal(value).filter(|exact| is_modest(exact) && exact.is_integer())?.to_bigint()?)
            }
            (Type::Instant, _) => Instant::from_millis(millis(value)?).into(),
            (Type::Date, _) => Value::tagged(Tag::Date, days(value)?),
            (Type::Time, _) => Value::tagged(Tag::Time, nanos_of_day(value)?),
            (Type::Duration, _) => duration(value)?,
            (Type::Uuid, _) => Value::Uuid(uuid(value)?),
            (Type::TimeUuid, _) => Value::Uuid(uuid(value).filter(|bytes| bytes[6] >> 4 == 1)?),
            (Type::Inet, _) => Value::tagged(Tag::Inet, Value::Bytes(address(value)?)),
            _ => return None,
        })
    }

    fn describe(&self) -> String {
        use ColumnType::*;
        let text = match self {
            Ascii => "an ASCII string",
            Text => "a string",
            Bytes => "bytes or base64 text",
            Bool => "a boolean",
            I8 => "an 8-bit integer",
            I16 => "a 16-bit integer",
            I32 => "a 32-bit integer",
            I64 | Counter => "a 64-bit integer",
            BigInt => "an integer",
            Decimal | F32 | F64 => "a number",
            Instant => "a point in time",
            Date => "a date",
            Time => "a time of day",
            Duration => "an array of months, days and nanoseconds",
            Uuid => "a UUID",
            TimeUuid => "a UUID of version 1",
            Inet => "an IP address",
            List { element, .. } | Set { element, .. } => &format!("an array, each element {}", element.describe()),
            Vector { element, dimensions } => &format!("an array of {dimensions}, each {}", element.describe()),
            Map { key, value, .. } => &format!("a map from {} to {}", key.describe(), value.describe()),
            Tuple(types) => &format!("an array of {}", types.iter().map(Self::describe).collect::<Vec<_>>().join(", ")),
            Record { shape, .. } => &format!("an object of the type '{}'", shape.name),
        };
        text.to_owned()
    }
}

fn coerce_map(key_type: &ColumnType, value_type: &ColumnType, map: ValueRef<'_>) -> Option<Value> {
    let is_pair = |pair: ValueRef<'_>| pair.as_sequence().is_some_and(|pair| pair.len() == 2);
    if map.as_record().is_none() && !map.as_sequence()?.iter().all(is_pair) {
        return None;
    }
    // An object can spell a number only as a name.
    let key = |key: ValueRef<'_>| {
        key_type.coerce(key).or_else(|| key_type.coerce(Value::Decimal(key.as_str()?.parse().ok()?).view()))
    };
    let entries = map_entries(map).map(|(name, value)| key(name).zip(value_type.coerce(value)));
    Some(key_type.map_of(entries.collect::<Option<_>>()?))
}

fn coerce_record(shape: &RecordType, record: RecordRef<'_>) -> Option<Value> {
    if !record.iter().all(|(name, _)| shape.fields.iter().any(|(field, _)| field == name)) {
        return None;
    }
    let fields =
        shape.fields.iter().map(|(name, field)| field.coerce_or_null(record.get(name).unwrap_or(ValueRef::Null)));
    Some(shape.assemble(fields.collect::<Option<Vec<_>>>()?))
}

fn decimal(value: ValueRef<'_>) -> Option<BigDecimal> {
    let exact: BigDecimal = match value {
        ValueRef::Decimal(exact) => exact.get(),
        ValueRef::BigInt(whole) => whole.get().into(),
        ValueRef::Decimal128(bytes) => match Decimal128::from_bytes(bytes) {
            Decimal128::Finite(exact) => exact,
            _ => return None,
        },
        ValueRef::F32(float) => float.to_string().parse().ok()?,
        ValueRef::F64(float) => float.to_string().parse().ok()?,
        ValueRef::String(text) => text.parse().ok()?,
        _ => value.as_i64()?.into(),
    };
    i32::try_from(exact.fractional_digit_count()).is_ok().then_some(exact)
}

fn millis(value: ValueRef<'_>) -> Option<i64> {
    match value {
        ValueRef::Instant(instant) => Some(instant.millis()),
        ValueRef::String(text) => Instant::parse(text).map(Instant::millis),
        _ => value.as_i64(),
    }
}

fn days(value: ValueRef<'_>) -> Option<i32> {
    let days = match value {
        ValueRef::String(text) => Instant::parse(&format!("{text}T00:00:00Z"))?.millis() / MILLIS_PER_DAY,
        ValueRef::Instant(instant) if instant.millis() % MILLIS_PER_DAY == 0 => instant.millis() / MILLIS_PER_DAY,
        _ => value.as_i64()?,
    };
    days.try_into().ok()
}

fn nanos_of_day(value: ValueRef<'_>) -> Option<i64> {
    let Some(text) = value.as_str() else { return value.as_i64().filter(|nanos| (0..NANOS_PER_DAY).contains(nanos)) };
    let time: jiff::civil::Time = text.parse().ok()?;
    time.duration_since(jiff::civil::Time::midnight()).as_nanos().try_into().ok()
}

fn duration(value: ValueRef<'_>) -> Option<Value> {
    let parts: Vec<i64> = value.as_sequence()?.iter().map(ValueRef::as_i64).collect::<Option<_>>()?;
    let [months, days, nanos] = parts[..] else { return None };
    let has_one_sign = parts.iter().all(|part| *part >= 0) || parts.iter().all(|part| *part <= 0);
    let parts = vec![Value::I32(months.try_into().ok()?), Value::I32(days.try_into().ok()?), Value::I64(nanos)];
    has_one_sign.then(|| Value::tagged(Tag::Duration, parts))
}

fn uuid(value: ValueRef<'_>) -> Option<[u8; 16]> {
    match value {
        ValueRef::Uuid(bytes) => Some(bytes),
        _ => Some(uuid::Uuid::try_parse(value.as_str()?).ok()?.into_bytes()),
    }
}

fn address(value: ValueRef<'_>) -> Option<Vec<u8>> {
    match value {
        ValueRef::Bytes(bytes) => matches!(bytes.len(), 4 | 16).then(|| bytes.to_vec()),
        _ => match value.as_str()?.parse().ok()? {
            IpAddr::V4(address) => Some(address.octets().to_vec()),
            IpAddr::V6(address) => Some(address.octets().to_vec()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema() -> Schema {
        let tags = ColumnType::Set { element: ColumnType::Text.into(), frozen: false };
        Schema {
            partition: vec![Column::new("k", ColumnType::I16)],
            regular: vec![Column::new("tags", tags)],
            ..Schema::default()
        }
    }

    #[test]
    fn numbers_take_the_width_of_their_column_and_sets_are_sorted() {
        let body = Record::new().with("tags", vec!["b".into(), "a".into(), "b".into()]).with("k", 7.0);
        let row = Record::new().with("k", 7i16).with("tags", vec!["a".into(), "b".into()]);
        assert_eq!(schema().conform(body.view()), Ok(row));
    }

    #[test]
    fn a_refusal_names_the_column() {
        for (body, reason) in [
            (Record::new().with("k", 70_000), "the column 'k' takes a 16-bit integer"),
            (Record::new().with("k", 1).with("other", 1), "the table has no column 'other'"),
        ] {
            assert_eq!(schema().conform(body.view()), Err(reason.to_owned()));
        }
    }

    #[test]
    fn the_plain_form_of_a_value_comes_back_as_the_value() {
        for (column_type, value) in [
            (ColumnType::Bytes, Value::Bytes(vec![0, 255])),
            (ColumnType::Instant, Instant::from_millis(-1234).into()),
            (ColumnType::Date, Value::tagged(Tag::Date, -400)),
            (ColumnType::Time, Value::tagged(Tag::Time, 3_600_000_000_001i64)),
            (ColumnType::Duration, Value::tagged(Tag::Duration, vec![1.into(), 2.into(), 3i64.into()])),
            (ColumnType::Inet, Value::tagged(Tag::Inet, Value::Bytes(vec![10, 0, 0, 1]))),
            (ColumnType::Uuid, Value::Uuid([7; 16])),
        ] {
            assert_eq!(column_type.coerce(value.view().plain().view()), Some(value));
        }
    }
}
