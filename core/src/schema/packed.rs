//! The packed form of a typed value: big-endian bytes with no type marks.
//!
//! Tokens hash it, and of two cells with one write time the greater packed form wins. Clients compute both, so it
//! cannot change. Inside another value, a part is an `i32` length (-1 for null) and its bytes, and a collection
//! starts with an `i32` count.

use super::{ColumnType, map_entries};
use crate::value::{Tag, ValueRef};

impl ColumnType {
    pub fn pack(&self, value: ValueRef<'_>, out: &mut Vec<u8>) {
        match self {
            ColumnType::List { element, .. } | ColumnType::Set { element, .. } if value.as_sequence().is_some() => {
                out.extend_from_slice(&(value.parts().count() as i32).to_be_bytes());
                value.parts().for_each(|part| element.pack_sized(part, out));
            }
            ColumnType::Map { key: key_type, value: value_type, .. } if !matches!(value, ValueRef::Tagged(_)) => {
                out.extend_from_slice(&(map_entries(value).count() as i32).to_be_bytes());
                for (key, value) in map_entries(value) {
                    key_type.pack_sized(key, out);
                    value_type.pack_sized(value, out);
                }
            }
            ColumnType::Tuple(types) => {
                types.iter().zip(value.parts()).for_each(|(part_type, part)| part_type.pack_sized(part, out));
            }
            ColumnType::Record { shape, .. } => {
                shape.fields.iter().zip(value.parts()).for_each(|((_, field), part)| field.pack_sized(part, out));
            }
            ColumnType::Vector { element, .. } if element.packed_bytes().is_some() => {
                value.parts().for_each(|part| element.pack(part, out));
            }
            ColumnType::Vector { element, .. } => {
                for part in value.parts() {
                    let packed = element.packed(part);
                    put_varint(packed.len() as u64, out);
                    out.extend_from_slice(&packed);
                }
            }
            _ => pack_atom(value, out),
        }
    }

    pub fn packed(&self, value: ValueRef<'_>) -> Vec<u8> {
        let mut packed = Vec::new();
        self.pack(value, &mut packed);
        packed
    }

    /// Packs a value, or null, behind its length.
    #[inline]
    pub fn pack_sized(&self, value: ValueRef<'_>, out: &mut Vec<u8>) {
        match value {
            ValueRef::Null => out.extend_from_slice(&(-1i32).to_be_bytes()),
            ValueRef::String(text) => {
                out.extend_from_slice(&(text.len() as i32).to_be_bytes());
                out.extend_from_slice(text.as_bytes());
            }
            _ => {
                out.extend_from_slice(&[0; 4]);
                let start = out.len();
                self.pack(value, out);
                let length = (out.len() - start) as i32;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
    }

    /// The packed length of the types that a vector holds without lengths.
    pub fn packed_bytes(&self) -> Option<usize> {
        match self {
            ColumnType::Bool => Some(1),
            ColumnType::I32 | ColumnType::F32 => Some(4),
            ColumnType::I64 | ColumnType::F64 | ColumnType::Instant => Some(8),
            ColumnType::Uuid | ColumnType::TimeUuid => Some(16),
            ColumnType::Vector { element, dimensions } => element.packed_bytes()?.checked_mul(*dimensions),
            _ => None,
        }
    }
}

fn pack_atom(value: ValueRef<'_>, out: &mut Vec<u8>) {
    match value {
        ValueRef::Bool(value) => out.push(value.into()),
        ValueRef::I8(value) => out.extend_from_slice(&value.to_be_bytes()),
        ValueRef::I16(value) => out.extend_from_slice(&value.to_be_bytes()),
        ValueRef::I32(value) => out.extend_from_slice(&value.to_be_bytes()),
        ValueRef::I64(value) => out.extend_from_slice(&value.to_be_bytes()),
        ValueRef::F32(value) => out.extend_from_slice(&value.to_be_bytes()),
        ValueRef::F64(value) => out.extend_from_slice(&value.to_be_bytes()),
        ValueRef::BigInt(value) => out.extend_from_slice(&value.get().to_signed_bytes_be()),
        ValueRef::Decimal(value) => {
            let (unscaled, scale) = value.get().into_bigint_and_scale();
            out.extend_from_slice(&(scale as i32).to_be_bytes());
            out.extend_from_slice(&unscaled.to_signed_bytes_be());
        }
        ValueRef::String(text) => out.extend_from_slice(text.as_bytes()),
        ValueRef::Bytes(bytes) => out.extend_from_slice(bytes),
        ValueRef::Instant(instant) => out.extend_from_slice(&instant.millis().to_be_bytes()),
        ValueRef::Uuid(bytes) => out.extend_from_slice(&bytes),
        ValueRef::Tagged(tagged) => match (tagged.tag(), tagged.value()) {
            (Tag::Date, ValueRef::I32(days)) => out.extend_from_slice(&(days ^ i32::MIN).to_be_bytes()),
            (Tag::Duration, parts) => {
                let numbers = parts.parts().filter_map(ValueRef::as_i64);
                numbers.for_each(|number| put_varint((number << 1 ^ number >> 63) as u64, out));
            }
            (_, inner) => pack_atom(inner, out),
        },
        _ => {}
    }
}

/// The first byte's leading ones count the bytes that follow it.
fn put_varint(number: u64, out: &mut Vec<u8>) {
    let extra = ((number | 1).ilog2() as usize / 7).min(8);
    let bytes = u128::from(number).to_be_bytes();
    out.push(bytes[15 - extra] | !(0xffu16 >> extra) as u8);
    out.extend_from_slice(&bytes[16 - extra..]);
}

/// Reads the length of a vector's element.
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let extra = first.leading_ones() as usize;
    let rest = bytes.split_off(..extra)?;
    Some(rest.iter().fold(u64::from(first) & 0xff >> extra, |number, &byte| number << 8 | u64::from(byte)))
}

/// Reads one part of a duration.
pub fn take_signed_varint(bytes: &mut &[u8]) -> Option<i64> {
    take_varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_take_a_byte_for_each_seven_bits() {
        for (number, length) in [(0, 1), (127, 1), (128, 2), (16_383, 2), (16_384, 3), (1 << 55, 8), (u64::MAX, 9)] {
            let mut bytes = Vec::new();
            put_varint(number, &mut bytes);
            assert_eq!((bytes.len(), take_varint(&mut bytes.as_slice())), (length, Some(number)));
        }
    }
}
