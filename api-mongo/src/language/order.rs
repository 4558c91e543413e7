//! MongoDB's order of values, as a comparison and as bytes that sort the same way.

use std::cmp::Ordering;

use orrery_core::value::ordered::{self, write_bytes};
use orrery_core::value::{ClassOrder, RecordRef, compare_numbers};

use super::collation::Collation;
use super::types::{AsBson, Bson};

/// Ends a record or an array in a key. It is below every rank, so a prefix sorts first.
const END: u8 = 0;

impl Collation {
    #[inline]
    pub fn compare<'l, 'r>(&self, left: impl AsBson<'l>, right: impl AsBson<'r>) -> Ordering {
        match (left.bson(), right.bson()) {
            (Bson::Int(left), Bson::Int(right)) => left.cmp(&right),
            (Bson::String(left), Bson::String(right)) => self.compare_text(left, right),
            (left, right) => self.compare_any(left, right),
        }
    }

    #[inline]
    pub fn equal<'l, 'r>(&self, left: impl AsBson<'l>, right: impl AsBson<'r>) -> bool {
        self.compare(left, right).is_eq()
    }

    fn compare_any(&self, left: Bson<'_>, right: Bson<'_>) -> Ordering {
        left.kind().rank().cmp(&right.kind().rank()).then_with(|| match (left, right) {
            _ if let (Some(left), Some(right)) = (left.number(), right.number()) => {
                compare_numbers(left.view(), right.view()).expect("both are numbers")
            }
            (Bson::Date(left), Bson::Date(right)) => left.cmp(&right),
            (Bson::ObjectId(left), Bson::ObjectId(right)) => left.cmp(&right),
            (Bson::Bool(left), Bson::Bool(right)) => left.cmp(&right),
            (Bson::Null, _) => Ordering::Equal,
            (Bson::Array(left), Bson::Array(right)) => {
                let mut orders = left.iter().zip(right).map(|(left, right)| self.compare(left, right));
                orders.find(|order| order.is_ne()).unwrap_or_else(|| left.len().cmp(&right.len()))
            }
            _ => self.key(left).cmp(&self.key(right)),
        })
    }

    /// Bytes that are equal for equal values and sort as the values do. No key is a prefix of another.
    pub fn key<'a>(&self, value: impl AsBson<'a>) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(value.bson(), &mut key);
        key
    }

    #[inline]
    pub fn write_key(&self, value: Bson<'_>, key: &mut Vec<u8>) {
        key.push(value.kind().rank());
        match value {
            Bson::String(text) => self.write_text_key(text, key),
            _ => self.write_payload(value, key),
        }
    }

    fn write_payload(&self, value: Bson<'_>, key: &mut Vec<u8>) {
        match value {
            _ if let Some(number) = value.number() => ordered::write(number.view(), &ClassOrder::DEFAULT, key),
            Bson::String(text) | Bson::Symbol(text) => self.write_text_key(text, key),
            Bson::Object(record) => self.write_fields(record, key),
            Bson::Array(elements) => {
                elements.iter().for_each(|element| self.write_key(element.bson(), key));
                key.push(END);
            }
            Bson::Binary(binary) => {
                key.extend_from_slice(&(binary.bytes().len() as u32).to_be_bytes());
                key.push(binary.subtype());
                key.extend_from_slice(binary.bytes());
            }
            Bson::ObjectId(id) => key.extend_from_slice(&id),
            Bson::Bool(flag) => key.push(flag.into()),
            Bson::Date(millis) => key.extend_from_slice(&(millis as u64 ^ 1 << 63).to_be_bytes()),
            Bson::Timestamp(time) => key.extend_from_slice(&time.to_be_bytes()),
            Bson::Regex { pattern, options } => {
                write_bytes(pattern.as_bytes(), key);
                write_bytes(options.as_bytes(), key);
            }
            Bson::DbPointer { namespace, id } => {
                write_bytes(namespace.as_bytes(), key);
                key.extend_from_slice(&id);
            }
            Bson::Code(code) => write_bytes(code.as_bytes(), key),
            Bson::CodeWithScope { code, scope } => {
                write_bytes(code.as_bytes(), key);
                self.write_fields(scope, key);
            }
            _ => {}
        }
    }

    /// Fields compare by the rank of their value first, then by name, then by value.
    fn write_fields(&self, record: RecordRef<'_>, key: &mut Vec<u8>) {
        for (name, field) in record {
            key.push(field.bson().kind().rank());
            write_bytes(name.as_bytes(), key);
            self.write_payload(field.bson(), key);
        }
        key.push(END);
    }
}
