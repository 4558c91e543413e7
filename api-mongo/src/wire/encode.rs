//! Core values to BSON, written straight into a reply.

use orrery_core::value::{RawText, RawValue, RecordRef, ValueRef};

use super::frame::patch_length;
use crate::language::types::{Bson, Type};
use crate::mapping;

pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// The binary subtype that repeats its length inside the data.
const OLD_BINARY: u8 = 2;

/// Appends BSON to a buffer. Documents and arrays are opened, filled and ended in turn.
#[derive(Default)]
pub struct BsonWriter {
    pub bytes: Vec<u8>,
}

/// A document or array that awaits its [`BsonWriter::end`].
#[must_use]
pub struct Open(usize);

impl BsonWriter {
    pub fn begin(&mut self) -> Open {
        self.bytes.extend_from_slice(&[0; 4]);
        Open(self.bytes.len() - 4)
    }

    pub fn begin_document(&mut self, name: &str) -> Open {
        self.name(Type::Object, name.into());
        self.begin()
    }

    pub fn begin_array(&mut self, name: &str) -> Open {
        self.name(Type::Array, name.into());
        self.begin()
    }

    pub fn end(&mut self, Open(start): Open) {
        self.bytes.push(0);
        patch_length(&mut self.bytes, start);
    }

    pub fn fields(&mut self, record: RecordRef<'_>) {
        record.raw_fields().for_each(|(name, value)| self.raw_field(name, value));
    }

    #[inline]
    pub fn field(&mut self, name: &str, value: ValueRef<'_>) {
        self.raw_field(name.into(), value.into());
    }

    /// The commonest types take a short way, since this runs for every field of every reply.
    #[inline]
    pub fn raw_field(&mut self, name: RawText<'_>, value: RawValue<'_>) {
        match value {
            RawValue::Text(text) => {
                self.name(Type::String, name);
                self.string(text);
            }
            RawValue::Other(ValueRef::I32(number)) => self.fixed(Type::Int, name, number.to_le_bytes()),
            RawValue::Other(ValueRef::I64(number)) => self.fixed(Type::Long, name, number.to_le_bytes()),
            RawValue::Other(ValueRef::F64(number)) => self.fixed(Type::Double, name, number.to_le_bytes()),
            RawValue::Other(ValueRef::Bool(flag)) => self.fixed(Type::Bool, name, [flag.into()]),
            RawValue::Other(value) => self.any_field(name, value),
        }
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, kind: Type, name: RawText<'_>, payload: [u8; N]) {
        self.name(kind, name);
        self.bytes.extend_from_slice(&payload);
    }

    fn any_field(&mut self, name: RawText<'_>, value: ValueRef<'_>) {
        let Some(value) = Bson::try_from_native(value) else {
            return self.any_field(name, mapping::show(value).view());
        };
        self.name(value.kind(), name);
        match value {
            Bson::Double(number) => self.bytes.extend_from_slice(&number.to_le_bytes()),
            Bson::Int(number) => self.bytes.extend_from_slice(&number.to_le_bytes()),
            Bson::Long(number) | Bson::Date(number) => self.bytes.extend_from_slice(&number.to_le_bytes()),
            Bson::Timestamp(time) => self.bytes.extend_from_slice(&time.to_le_bytes()),
            Bson::Decimal(bytes) => self.bytes.extend_from_slice(&bytes),
            Bson::ObjectId(bytes) => self.bytes.extend_from_slice(&bytes),
            Bson::Bool(flag) => self.bytes.push(flag.into()),
            Bson::String(text) | Bson::Symbol(text) | Bson::Code(text) => self.string(text.into()),
            Bson::Object(record) => self.document(record),
            Bson::Array(elements) => {
                let open = self.begin();
                for (index, element) in elements.iter().enumerate() {
                    self.field(itoa::Buffer::new().format(index), element);
                }
                self.end(open);
            }
            Bson::Binary(binary) => self.binary(binary.subtype(), binary.bytes()),
            Bson::Regex { pattern, options } => {
                self.terminated(pattern.into());
                self.terminated(options.into());
            }
            Bson::DbPointer { namespace, id } => {
                self.string(namespace.into());
                self.bytes.extend_from_slice(&id);
            }
            Bson::CodeWithScope { code, scope } => {
                let Open(start) = self.begin();
                self.string(code.into());
                self.document(scope);
                patch_length(&mut self.bytes, start);
            }
            Bson::Missing | Bson::Null | Bson::Undefined | Bson::MinKey | Bson::MaxKey => {}
        }
    }

    pub fn timestamp(&mut self, name: &str, time: u64) {
        self.fixed(Type::Timestamp, name.into(), time.to_le_bytes());
    }

    /// A string, from its parts.
    pub fn joined(&mut self, name: &str, parts: &[&str]) {
        self.name(Type::String, name.into());
        self.bytes.extend_from_slice(&(parts.iter().map(|part| part.len() as u32).sum::<u32>() + 1).to_le_bytes());
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part.as_bytes()));
        self.bytes.push(0);
    }

    pub fn document(&mut self, record: RecordRef<'_>) {
        let open = self.begin();
        self.fields(record);
        self.end(open);
    }

    #[inline]
    fn name(&mut self, kind: Type, name: RawText<'_>) {
        self.bytes.push(kind as u8);
        self.terminated(name);
    }

    #[inline]
    fn terminated(&mut self, text: RawText<'_>) {
        if text.as_bytes().iter().fold(false, |found, byte| found | (*byte == 0)) {
            self.bytes.extend_from_slice(mapping::without_nul(text.as_str()).as_bytes());
        } else {
            self.bytes.extend_from_slice(text.as_bytes());
        }
        self.bytes.push(0);
    }

    #[inline]
    fn string(&mut self, text: RawText<'_>) {
        self.bytes.extend_from_slice(&(text.as_bytes().len() as u32 + 1).to_le_bytes());
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0);
    }

    fn binary(&mut self, subtype: u8, bytes: &[u8]) {
        let length = (bytes.len() as u32).to_le_bytes();
        let inner_length: &[u8] = if subtype == OLD_BINARY { &length } else { &[] };
        self.bytes.extend_from_slice(&((inner_length.len() + bytes.len()) as u32).to_le_bytes());
        self.bytes.push(subtype);
        self.bytes.extend_from_slice(inner_length);
        self.bytes.extend_from_slice(bytes);
    }
}

/// The length of a record as BSON.
pub fn size_bytes(record: RecordRef<'_>) -> usize {
    let mut writer = BsonWriter::default();
    writer.document(record);
    writer.bytes.len()
}
