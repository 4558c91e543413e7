//! Borrowed views of values, whether encoded or owned.

use std::fmt;

use super::encoding::{self, Writer};
use super::{BigDecimal, BigInt, Encoded, Instant, Record, Tag, Text, Value};

#[derive(Clone, Copy, Debug)]
pub enum ValueRef<'a> {
    Null,
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    BigInt(BigIntRef<'a>),
    Decimal(DecimalRef<'a>),
    Decimal128([u8; 16]),
    String(&'a str),
    Bytes(&'a [u8]),
    Instant(Instant),
    Uuid([u8; 16]),
    ObjectId([u8; 12]),
    Tagged(TaggedRef<'a>),
    Record(RecordRef<'a>),
    Sequence(SequenceRef<'a>),
}

impl<'a> ValueRef<'a> {
    pub fn to_value(self) -> Value {
        match self {
            ValueRef::Null => Value::Null,
            ValueRef::Bool(value) => Value::Bool(value),
            ValueRef::I8(value) => Value::I8(value),
            ValueRef::I16(value) => Value::I16(value),
            ValueRef::I32(value) => Value::I32(value),
            ValueRef::I64(value) => Value::I64(value),
            ValueRef::F32(value) => Value::F32(value),
            ValueRef::F64(value) => Value::F64(value),
            ValueRef::BigInt(value) => Value::BigInt(value.get()),
            ValueRef::Decimal(value) => Value::Decimal(value.get()),
            ValueRef::Decimal128(bytes) => Value::Decimal128(bytes),
            ValueRef::String(text) => Value::String(text.into()),
            ValueRef::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            ValueRef::Instant(instant) => Value::Instant(instant),
            ValueRef::Uuid(bytes) => Value::Uuid(bytes),
            ValueRef::ObjectId(bytes) => Value::ObjectId(bytes),
            ValueRef::Tagged(tagged) => Value::tagged(tagged.tag(), tagged.value()),
            ValueRef::Record(record) => Value::Record(record.to_record()),
            ValueRef::Sequence(sequence) => Value::Sequence(sequence.to_vec()),
        }
    }

    pub fn encode(self) -> Encoded {
        let mut writer = Writer::new();
        writer.value(self);
        writer.finish()
    }

    pub fn as_bool(self) -> Option<bool> {
        if let ValueRef::Bool(value) = self { Some(value) } else { None }
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let ValueRef::String(text) = self { Some(text) } else { None }
    }

    pub fn as_record(self) -> Option<RecordRef<'a>> {
        if let ValueRef::Record(record) = self { Some(record) } else { None }
    }

    pub fn as_sequence(self) -> Option<SequenceRef<'a>> {
        if let ValueRef::Sequence(sequence) = self { Some(sequence) } else { None }
    }

    /// The field of a record; nothing for any other value.
    #[inline]
    pub fn get(self, name: &str) -> Option<ValueRef<'a>> {
        self.as_record()?.get(name)
    }

    /// Roughly the memory that holding the value takes.
    pub fn size_bytes(self) -> usize {
        size_of::<Value>()
            + match self {
                ValueRef::String(text) => text.len(),
                ValueRef::Bytes(bytes) => bytes.len(),
                ValueRef::BigInt(value) => value.get().bits() as usize / 8,
                ValueRef::Tagged(tagged) => tagged.value().size_bytes(),
                ValueRef::Record(RecordRef(Backing::Encoded(bytes))) => bytes.len(),
                ValueRef::Sequence(SequenceRef(Backing::Encoded(bytes))) => bytes.len(),
                ValueRef::Record(record) => {
                    record.iter().map(|(_, field)| size_of::<Text>() + field.size_bytes()).sum()
                }
                ValueRef::Sequence(sequence) => sequence.iter().map(ValueRef::size_bytes).sum(),
                _ => 0,
            }
    }
}

impl<'b> PartialEq<ValueRef<'b>> for ValueRef<'_> {
    fn eq(&self, other: &ValueRef<'b>) -> bool {
        use ValueRef::*;
        match (*self, *other) {
            (Null, Null) => true,
            (Bool(a), Bool(b)) => a == b,
            (I8(a), I8(b)) => a == b,
            (I16(a), I16(b)) => a == b,
            (I32(a), I32(b)) => a == b,
            (I64(a), I64(b)) => a == b,
            (F32(a), F32(b)) => a.to_bits() == b.to_bits(),
            (F64(a), F64(b)) => a.to_bits() == b.to_bits(),
            (BigInt(a), BigInt(b)) => a.get() == b.get(),
            (Decimal(a), Decimal(b)) => a.get().into_bigint_and_scale() == b.get().into_bigint_and_scale(),
            (Decimal128(a), Decimal128(b)) | (Uuid(a), Uuid(b)) => a == b,
            (String(a), String(b)) => a == b,
            (Bytes(a), Bytes(b)) => a == b,
            (Instant(a), Instant(b)) => a == b,
            (ObjectId(a), ObjectId(b)) => a == b,
            (Tagged(a), Tagged(b)) => a.tag() == b.tag() && a.value() == b.value(),
            (Record(a), Record(b)) => a == b,
            (Sequence(a), Sequence(b)) => a.iter().eq(b.iter()),
            _ => false,
        }
    }
}

impl Eq for ValueRef<'_> {}

#[derive(Clone, Copy, Debug)]
pub enum BigIntRef<'a> {
    /// Two's complement, big-endian.
    Encoded(&'a [u8]),
    Owned(&'a BigInt),
}

impl BigIntRef<'_> {
    pub fn get(self) -> BigInt {
        match self {
            BigIntRef::Encoded(bytes) => BigInt::from_signed_bytes_be(bytes),
            BigIntRef::Owned(value) => value.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum DecimalRef<'a> {
    /// A little-endian `i64` scale, then the unscaled value as in [`BigIntRef::Encoded`].
    Encoded(&'a [u8]),
    Owned(&'a BigDecimal),
}

impl DecimalRef<'_> {
    pub fn get(self) -> BigDecimal {
        match self {
            DecimalRef::Encoded(bytes) => {
                let (scale, unscaled) = bytes.split_first_chunk().expect("an encoded decimal starts with its scale");
                BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), i64::from_le_bytes(*scale))
            }
            DecimalRef::Owned(value) => value.clone(),
        }
    }
}

pub(super) enum Backing<'a, T: ?Sized> {
    Encoded(&'a [u8]),
    Owned(&'a T),
}

impl<T: ?Sized> Clone for Backing<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Backing<'_, T> {}

#[derive(Clone, Copy)]
pub struct TaggedRef<'a>(pub(super) Tag, pub(super) Backing<'a, Value>);

impl<'a> TaggedRef<'a> {
    pub(super) fn owned(tag: Tag, value: &'a Value) -> TaggedRef<'a> {
        TaggedRef(tag, Backing::Owned(value))
    }

    pub fn tag(self) -> Tag {
        self.0
    }

    pub fn value(self) -> ValueRef<'a> {
        match self.1 {
            Backing::Encoded(mut bytes) => encoding::take_value(&mut bytes),
            Backing::Owned(value) => value.view(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct RecordRef<'a>(pub(super) Backing<'a, [(Text, Value)]>);

impl<'a> RecordRef<'a> {
    pub const EMPTY: RecordRef<'static> = RecordRef(Backing::Encoded(&[]));

    /// The first field of that name. No other field is decoded.
    #[inline]
    pub fn get(self, name: &str) -> Option<ValueRef<'a>> {
        match self.0 {
            Backing::Encoded(bytes) => encoding::find_field(bytes, name),
            Backing::Owned(fields) => fields.iter().find(|(field, _)| field == name).map(|(_, value)| value.view()),
        }
    }

    pub fn iter(self) -> Fields<'a> {
        Fields(self.0)
    }

    /// Walks the fields of an encoded record.
    pub fn len(self) -> usize {
        match self.0 {
            Backing::Encoded(_) => self.iter().count(),
            Backing::Owned(fields) => fields.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }

    pub fn to_record(self) -> Record {
        self.iter().map(|(name, value)| (name, value.to_value())).collect()
    }
}

impl<'b> PartialEq<RecordRef<'b>> for RecordRef<'_> {
    fn eq(&self, other: &RecordRef<'b>) -> bool {
        if let (Backing::Encoded(a), Backing::Encoded(b)) = (self.0, other.0) {
            return a == b;
        }
        let mut others = other.iter();
        self.iter().all(|(name, value)| others.next().is_some_and(|other| name == other.0 && value == other.1))
            && others.next().is_none()
    }
}

impl<'a> From<&'a [(Text, Value)]> for RecordRef<'a> {
    fn from(fields: &'a [(Text, Value)]) -> RecordRef<'a> {
        RecordRef(Backing::Owned(fields))
    }
}

impl<'a> IntoIterator for RecordRef<'a> {
    type Item = (&'a str, ValueRef<'a>);
    type IntoIter = Fields<'a>;

    fn into_iter(self) -> Fields<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct Fields<'a>(Backing<'a, [(Text, Value)]>);

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a str, ValueRef<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Backing::Encoded([]) => None,
            Backing::Encoded(bytes) => Some((encoding::take_str(bytes), encoding::take_value(bytes))),
            Backing::Owned(fields) => fields.split_off_first().map(|(name, value)| (name.as_str(), value.view())),
        }
    }
}

#[derive(Clone, Copy)]
pub struct SequenceRef<'a>(pub(super) Backing<'a, [Value]>);

impl<'a> SequenceRef<'a> {
    pub fn iter(self) -> Elements<'a> {
        Elements(self.0)
    }

    /// Walks the elements of an encoded sequence.
    pub fn get(self, index: usize) -> Option<ValueRef<'a>> {
        match self.0 {
            Backing::Encoded(_) => self.iter().nth(index),
            Backing::Owned(elements) => elements.get(index).map(Value::view),
        }
    }

    /// Walks the elements of an encoded sequence.
    pub fn len(self) -> usize {
        match self.0 {
            Backing::Encoded(_) => self.iter().count(),
            Backing::Owned(elements) => elements.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }

    pub fn to_vec(self) -> Vec<Value> {
        self.iter().map(ValueRef::to_value).collect()
    }
}

impl<'a> From<&'a [Value]> for SequenceRef<'a> {
    fn from(elements: &'a [Value]) -> SequenceRef<'a> {
        SequenceRef(Backing::Owned(elements))
    }
}

impl<'a> IntoIterator for SequenceRef<'a> {
    type Item = ValueRef<'a>;
    type IntoIter = Elements<'a>;

    fn into_iter(self) -> Elements<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct Elements<'a>(Backing<'a, [Value]>);

impl<'a> Iterator for Elements<'a> {
    type Item = ValueRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<ValueRef<'a>> {
        match &mut self.0 {
            Backing::Encoded([]) => None,
            Backing::Encoded(bytes) => Some(encoding::take_value(bytes)),
            Backing::Owned(elements) => elements.split_off_first().map(Value::view),
        }
    }
}

/// The result of an expression: part of its input, or something new.
#[derive(Clone, Debug)]
pub enum ValueCow<'a> {
    Borrowed(ValueRef<'a>),
    Owned(Value),
}

impl ValueCow<'_> {
    #[inline]
    pub fn view(&self) -> ValueRef<'_> {
        match self {
            ValueCow::Borrowed(value) => *value,
            ValueCow::Owned(value) => value.view(),
        }
    }

    pub fn into_value(self) -> Value {
        match self {
            ValueCow::Borrowed(value) => value.to_value(),
            ValueCow::Owned(value) => value,
        }
    }
}

impl<'a> From<ValueRef<'a>> for ValueCow<'a> {
    fn from(value: ValueRef<'a>) -> ValueCow<'a> {
        ValueCow::Borrowed(value)
    }
}

impl From<Value> for ValueCow<'_> {
    fn from(value: Value) -> Self {
        ValueCow::Owned(value)
    }
}

impl fmt::Debug for TaggedRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple(self.tag().name()).field(&self.value()).finish()
    }
}

impl fmt::Debug for RecordRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl fmt::Debug for SequenceRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}
