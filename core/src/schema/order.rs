//! The order of each column type, as prefix-free bytes.

use std::cmp::Ordering;

use super::{ColumnType, map_entries};
use crate::value::{ClassOrder, Tag, ValueRef, ordered};

// The first byte of a value, or the byte after the last part of a compound one.
const END: u8 = 0;
const NULL: u8 = 1;
const EMPTY: u8 = 2;
const PRESENT: u8 = 3;

const SIGN: u64 = 1 << 63;

impl ColumnType {
    pub fn compare(&self, left: ValueRef<'_>, right: ValueRef<'_>) -> Ordering {
        match (left, right) {
            (ValueRef::I32(left), ValueRef::I32(right)) => left.cmp(&right),
            (ValueRef::I64(left), ValueRef::I64(right)) => left.cmp(&right),
            (ValueRef::F64(left), ValueRef::F64(right)) => float_rank(left).cmp(&float_rank(right)),
            (ValueRef::String(left), ValueRef::String(right)) => left.cmp(right),
            (ValueRef::Bytes(left), ValueRef::Bytes(right)) => left.cmp(right),
            (ValueRef::Bool(left), ValueRef::Bool(right)) => left.cmp(&right),
            (ValueRef::Instant(left), ValueRef::Instant(right)) => left.cmp(&right),
            _ => self.ordered(left).cmp(&self.ordered(right)),
        }
    }

    pub fn ordered(&self, value: ValueRef<'_>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(16);
        self.write_ordered(value, &mut bytes);
        bytes
    }

    /// Null sorts first, then the empty value.
    pub fn write_ordered(&self, value: ValueRef<'_>, out: &mut Vec<u8>) {
        match value {
            ValueRef::Null => return out.push(NULL),
            ValueRef::Tagged(tagged) if tagged.tag() == Tag::Empty => return out.push(EMPTY),
            _ => out.push(PRESENT),
        }
        match self {
            ColumnType::List { element, .. } | ColumnType::Set { element, .. } | ColumnType::Vector { element, .. } => {
                write_parts(std::iter::repeat(&**element), value, out);
            }
            ColumnType::Tuple(types) => write_parts(types.iter(), value, out),
            ColumnType::Record { shape, .. } => write_parts(shape.fields.iter().map(|(_, field)| field), value, out),
            ColumnType::Map { key: key_type, value: value_type, .. } => {
                for (key, value) in map_entries(value) {
                    key_type.write_ordered(key, out);
                    value_type.write_ordered(value, out);
                }
                out.push(END);
            }
            _ => self.write_atom(value, out),
        }
    }

    fn write_atom(&self, value: ValueRef<'_>, out: &mut Vec<u8>) {
        match value {
            ValueRef::I8(value) => out.push((value ^ i8::MIN) as u8),
            ValueRef::I16(value) => out.extend_from_slice(&(value ^ i16::MIN).to_be_bytes()),
            ValueRef::I32(value) => out.extend_from_slice(&(value ^ i32::MIN).to_be_bytes()),
            ValueRef::I64(value) => out.extend_from_slice(&(value ^ i64::MIN).to_be_bytes()),
            ValueRef::F32(value) => out.extend_from_slice(&float_rank(value.into()).to_be_bytes()),
            ValueRef::F64(value) => out.extend_from_slice(&float_rank(value).to_be_bytes()),
            ValueRef::Instant(instant) => self.write_atom(ValueRef::I64(instant.millis()), out),
            ValueRef::String(text) => ordered::write_bytes(text.as_bytes(), out),
            ValueRef::Uuid(bytes) => self.write_uuid(bytes, out),
            ValueRef::Tagged(tagged) => self.write_atom(tagged.value(), out),
            _ => ordered::write(value, &ClassOrder::DEFAULT, out),
        }
    }

    /// By version, then by time where there is one. A time UUID's last half compares as signed bytes.
    fn write_uuid(&self, bytes: [u8; 16], out: &mut Vec<u8>) {
        let version = bytes[6] >> 4;
        let first_half = if version == 1 { [6, 7, 4, 5, 0, 1, 2, 3] } else { [0, 1, 2, 3, 4, 5, 6, 7] };
        let sign = if *self == ColumnType::TimeUuid { 0x80 } else { 0 };
        out.push(version);
        out.extend(first_half.map(|at| bytes[at]));
        out.extend(bytes[8..].iter().map(|byte| byte ^ sign));
    }
}

/// Nulls at the end are left out, so that a value keeps its place when its record type gains a field.
fn write_parts<'t>(types: impl Iterator<Item = &'t ColumnType>, value: ValueRef<'_>, out: &mut Vec<u8>) {
    let mut end = out.len();
    for (part_type, part) in types.zip(value.parts()) {
        part_type.write_ordered(part, out);
        if !matches!(part, ValueRef::Null) {
            end = out.len();
        }
    }
    out.truncate(end);
    out.push(END);
}

/// Negative zero is below zero, and every NaN is the one greatest value.
fn float_rank(value: f64) -> u64 {
    match value.to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if bits & SIGN == 0 => bits | SIGN,
        bits => !bits,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    fn assert_ascending(column_type: ColumnType, values: &[Value]) {
        for pair in values.windows(2) {
            let (left, right) = (pair[0].view(), pair[1].view());
            assert!(column_type.ordered(left) < column_type.ordered(right), "{pair:?}");
            assert!(column_type.compare(left, right).is_lt(), "{pair:?}");
        }
    }

    fn uuids<const N: usize>(texts: [&str; N]) -> [Value; N] {
        texts.map(|text| Value::Uuid(uuid::Uuid::try_parse(text).unwrap().into_bytes()))
    }

    #[test]
    fn numbers_follow_null_and_the_empty_value() {
        let empty = Value::tagged(Tag::Empty, Value::Null);
        assert_ascending(ColumnType::I32, &[Value::Null, empty, i32::MIN.into(), 0.into(), 1.into()]);
        assert_ascending(ColumnType::F64, &[-f64::INFINITY, -1.0, -0.0, 0.0, f64::INFINITY, -f64::NAN].map(Value::F64));
    }

    #[test]
    fn uuids_sort_by_time_and_differ_in_the_sign_of_their_tail() {
        let [early, low_tail, high_tail, random] = uuids([
            "ffffffff-0000-1000-0000-000000000000",
            "00000000-0001-1000-7f00-000000000000",
            "00000000-0001-1000-8000-000000000000",
            "00000000-0000-4000-8000-000000000000",
        ]);
        assert_ascending(ColumnType::Uuid, &[early.clone(), low_tail.clone(), high_tail.clone(), random]);
        assert_ascending(ColumnType::TimeUuid, &[early, high_tail, low_tail]);
    }

    #[test]
    fn a_tuple_that_stops_early_equals_one_that_ends_in_null() {
        let tuple = ColumnType::Tuple([ColumnType::I32, ColumnType::Text].into());
        let [short, padded, full] =
            [vec![1.into()], vec![1.into(), Value::Null], vec![1.into(), "".into()]].map(Value::Sequence);
        assert!(tuple.compare(short.view(), padded.view()).is_eq());
        assert_ascending(tuple, &[vec![Value::Null, "z".into()].into(), short, full]);
    }
}
