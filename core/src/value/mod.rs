//! The values that every API stores: atoms, records and sequences.
//!
//! [`Value`] owns a tree. [`ValueRef`] is a `Copy` view of either such a tree or of encoded bytes, which it reads in
//! place, so code that only looks at values is written once, over views. Equality is bit for bit: `1` differs from
//! `1.0`, and a NaN equals itself. Each language's own equality and order live in its adapter.

mod decimal128;
mod encoding;
mod instant;
mod number;
pub mod ordered;
mod path;
mod plain;
mod raw;
mod record;
mod view;

pub use bigdecimal::BigDecimal;
pub use bigdecimal::num_bigint::BigInt;
pub use decimal128::Decimal128;
pub use encoding::{Encoded, Finder, Open, Writer};
pub(crate) use encoding::{is_well_formed, nests_deeper_than};
pub use instant::Instant;
pub use number::compare_numbers;
pub use ordered::{Class, ClassOrder, ClassSet};
pub use path::Path;
pub use plain::keep_unchanged;
pub use raw::{RawText, RawValue};
pub use record::Record;
pub use view::{BigIntRef, DecimalRef, Elements, Fields, RecordRef, SequenceRef, TaggedRef, ValueCow, ValueRef};

/// A string that holds up to 24 bytes without allocating.
pub type Text = compact_str::CompactString;

/// The deepest nesting of a stored value. Each API states a limit below it.
pub const MAX_DEPTH: usize = 256;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    BigInt(BigInt),
    Decimal(BigDecimal),
    /// IEEE 754 decimal128 with a binary coefficient, little-endian. [`Decimal128`] reads it.
    Decimal128([u8; 16]),
    String(Text),
    Bytes(Vec<u8>),
    Instant(Instant),
    Uuid([u8; 16]),
    ObjectId([u8; 12]),
    Tagged(Tag, Box<Value>),
    Record(Record),
    Sequence(Vec<Value>),
}

macro_rules! tags {
    ($($(#[$doc:meta])* $tag:ident = $code:literal $name:literal,)*) => {
        /// What a tagged atom means. Each variant names the value that it wraps. The codes are stored.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Tag { $($(#[$doc])* $tag = $code,)* }

        impl Tag {
            pub const ALL: &[Tag] = &[$(Tag::$tag,)*];

            pub fn name(self) -> &'static str {
                match self { $(Tag::$tag => $name,)* }
            }

            fn from_code(code: u8) -> Option<Tag> {
                match code { $($code => Some(Tag::$tag),)* _ => None }
            }
        }
    };
}

tags! {
    /// `I32` days since 1970-01-01.
    Date = 1 "date",
    /// `I64` nanoseconds since midnight.
    Time = 2 "time",
    /// A sequence of months, days and nanoseconds.
    Duration = 3 "duration",
    /// The 4 or 16 bytes of an IP address.
    Inet = 4 "inet",
    /// A sequence of `I64` seconds since 1970, `I32` nanoseconds and `I32` seconds east of UTC.
    OffsetInstant = 5 "offsetinstant",
    /// `I64`: seconds in the high half, a counter in the low half.
    LogicalTime = 6 "logicaltime",
    /// A sequence of the pattern and its flags.
    Regex = 7 "regex",
    /// A sequence of the `I32` subtype and the bytes.
    Binary = 8 "binary",
    /// Source text, or a sequence of the text and its scope.
    Code = 9 "code",
    /// A string.
    Symbol = 10 "symbol",
    /// A sequence of a namespace and an object id.
    Pointer = 11 "pointer",
    /// Null; sorts below every value.
    Least = 12 "least",
    /// Null; sorts above every value.
    Greatest = 13 "greatest",
    /// Null; a stored "undefined".
    Undefined = 14 "undefined",
    /// Null; a value of no bytes in a type that otherwise has some.
    Empty = 15 "empty",
    /// A string of one character.
    Char = 16 "char",
    /// A sequence without repeats.
    Set = 17 "set",
    /// A sequence of key and value pairs, each a sequence.
    Map = 18 "map",
}

impl Value {
    pub fn view(&self) -> ValueRef<'_> {
        match self {
            Value::Null => ValueRef::Null,
            Value::Bool(value) => ValueRef::Bool(*value),
            Value::I8(value) => ValueRef::I8(*value),
            Value::I16(value) => ValueRef::I16(*value),
            Value::I32(value) => ValueRef::I32(*value),
            Value::I64(value) => ValueRef::I64(*value),
            Value::F32(value) => ValueRef::F32(*value),
            Value::F64(value) => ValueRef::F64(*value),
            Value::BigInt(value) => ValueRef::BigInt(BigIntRef::Owned(value)),
            Value::Decimal(value) => ValueRef::Decimal(DecimalRef::Owned(value)),
            Value::Decimal128(bytes) => ValueRef::Decimal128(*bytes),
            Value::String(text) => ValueRef::String(text),
            Value::Bytes(bytes) => ValueRef::Bytes(bytes),
            Value::Instant(instant) => ValueRef::Instant(*instant),
            Value::Uuid(bytes) => ValueRef::Uuid(*bytes),
            Value::ObjectId(bytes) => ValueRef::ObjectId(*bytes),
            Value::Tagged(tag, value) => ValueRef::Tagged(TaggedRef::owned(*tag, value)),
            Value::Record(record) => ValueRef::Record(record.view()),
            Value::Sequence(elements) => ValueRef::Sequence(SequenceRef::from(elements.as_slice())),
        }
    }

    pub fn tagged(tag: Tag, value: impl Into<Value>) -> Value {
        Value::Tagged(tag, Box::new(value.into()))
    }

    pub fn as_str(&self) -> Option<&str> {
        self.view().as_str()
    }

    pub fn encode(&self) -> Encoded {
        self.view().encode()
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.view() == other.view()
    }
}

impl Eq for Value {}

macro_rules! value_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64,
    &str => String, String => String, Text => String,
    Instant => Instant, Record => Record, Vec<Value> => Sequence,
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Value {
        value.to_value()
    }
}

/// The catalog keeps values as base64 of their encoding, so that they too come back bit for bit.
impl serde::Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use base64::prelude::*;
        serializer.serialize_str(&BASE64_STANDARD.encode(self.encode().as_bytes()))
    }
}

impl<'de> serde::Deserialize<'de> for Value {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        use base64::prelude::*;
        use serde::de::Error;
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        let encoded = Encoded::from_untrusted(bytes).ok_or_else(|| D::Error::custom("not an encoded value"))?;
        Ok(encoded.view().to_value())
    }
}
