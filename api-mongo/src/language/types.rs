//! Core values seen as BSON's types.
//!
//! The language only meets values that BSON has a type for: [`crate::mapping`] converts the rest as they are read.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use orrery_core::value::{Instant, RecordRef, SequenceRef, Tag, Value, ValueRef};

use super::number::Number;

macro_rules! types {
    ($($variant:ident = $code:literal $name:literal,)*) => {
        /// A BSON type, with its byte on the wire.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i8)]
        pub enum Type { $($variant = $code,)* }

        impl Type {
            pub const ALL: &[Type] = &[$(Type::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Type::$variant => $name,)* }
            }
        }
    };
}

types! {
    MinKey = -1 "minKey", Missing = 0 "missing", Double = 1 "double", String = 2 "string", Object = 3 "object",
    Array = 4 "array", Binary = 5 "binData", Undefined = 6 "undefined", ObjectId = 7 "objectId", Bool = 8 "bool",
    Date = 9 "date", Null = 10 "null", Regex = 11 "regex", DbPointer = 12 "dbPointer", Code = 13 "javascript",
    Symbol = 14 "symbol", CodeWithScope = 15 "javascriptWithScope", Int = 16 "int", Timestamp = 17 "timestamp",
    Long = 18 "long", Decimal = 19 "decimal", MaxKey = 127 "maxKey",
}

impl Type {
    pub const NUMBERS: [Type; 4] = [Type::Int, Type::Long, Type::Double, Type::Decimal];

    pub fn from_name(name: &str) -> Option<Type> {
        Type::ALL.iter().copied().find(|kind| *kind != Type::Missing && kind.name() == name)
    }

    pub fn from_code(code: i64) -> Option<Type> {
        Type::ALL.iter().copied().find(|kind| *kind != Type::Missing && *kind as i64 == code)
    }

    /// Types of one rank compare by value; others by rank.
    pub fn rank(self) -> u8 {
        match self {
            Type::MinKey => 1,
            Type::Missing | Type::Undefined => 2,
            Type::Null => 3,
            Type::Int | Type::Long | Type::Double | Type::Decimal => 4,
            Type::String | Type::Symbol => 5,
            Type::Object => 6,
            Type::Array => 7,
            Type::Binary => 8,
            Type::ObjectId => 9,
            Type::Bool => 10,
            Type::Date => 11,
            Type::Timestamp => 12,
            Type::Regex => 13,
            Type::DbPointer => 14,
            Type::Code => 15,
            Type::CodeWithScope => 16,
            Type::MaxKey => 17,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A view of a value, or of its absence.
#[derive(Clone, Copy, Debug)]
pub enum Bson<'a> {
    Missing,
    MinKey,
    Undefined,
    Null,
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal([u8; 16]),
    String(&'a str),
    Symbol(&'a str),
    Object(RecordRef<'a>),
    Array(SequenceRef<'a>),
    Binary(Binary<'a>),
    ObjectId([u8; 12]),
    Bool(bool),
    /// Milliseconds since 1970.
    Date(i64),
    /// Seconds in the high half, a counter in the low half.
    Timestamp(u64),
    Regex {
        pattern: &'a str,
        options: &'a str,
    },
    DbPointer {
        namespace: &'a str,
        id: [u8; 12],
    },
    Code(&'a str),
    CodeWithScope {
        code: &'a str,
        scope: RecordRef<'a>,
    },
    MaxKey,
}

#[derive(Clone, Copy, Debug)]
pub enum Binary<'a> {
    Uuid([u8; 16]),
    Other(u8, &'a [u8]),
}

impl Binary<'_> {
    pub fn subtype(&self) -> u8 {
        match self {
            Binary::Uuid(_) => 4,
            Binary::Other(subtype, _) => *subtype,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Binary::Uuid(bytes) => bytes,
            Binary::Other(_, bytes) => bytes,
        }
    }
}

impl<'a> Bson<'a> {
    /// Nothing if BSON has no type for the value. What is nested in it is not examined.
    #[inline]
    pub fn try_from_native(value: ValueRef<'a>) -> Option<Bson<'a>> {
        Some(match value {
            ValueRef::Null => Bson::Null,
            ValueRef::Bool(flag) => Bson::Bool(flag),
            ValueRef::I32(number) => Bson::Int(number),
            ValueRef::I64(number) => Bson::Long(number),
            ValueRef::F64(number) => Bson::Double(number),
            ValueRef::Decimal128(bytes) => Bson::Decimal(bytes),
            ValueRef::String(text) => Bson::String(text),
            ValueRef::Bytes(bytes) => Bson::Binary(Binary::Other(0, bytes)),
            ValueRef::Instant(instant) if instant.sub_ticks() == 0 => Bson::Date(instant.millis()),
            ValueRef::Uuid(bytes) => Bson::Binary(Binary::Uuid(bytes)),
            ValueRef::ObjectId(bytes) => Bson::ObjectId(bytes),
            ValueRef::Record(record) => Bson::Object(record),
            ValueRef::Sequence(elements) => Bson::Array(elements),
            ValueRef::Tagged(tagged) => return Bson::from_tagged(tagged.tag(), tagged.value()),
            _ => return None,
        })
    }

    fn from_tagged(tag: Tag, value: ValueRef<'a>) -> Option<Bson<'a>> {
        let pair = value.as_sequence().and_then(|parts| parts.get(0).zip(parts.get(1)));
        Some(match (tag, value, pair) {
            (Tag::Least, ..) => Bson::MinKey,
            (Tag::Greatest, ..) => Bson::MaxKey,
            (Tag::Undefined, ..) => Bson::Undefined,
            (Tag::LogicalTime, ValueRef::I64(time), _) => Bson::Timestamp(time as u64),
            (Tag::Symbol, ValueRef::String(text), _) => Bson::Symbol(text),
            (Tag::Code, ValueRef::String(code), _) => Bson::Code(code),
            (Tag::Code, _, Some((ValueRef::String(code), ValueRef::Record(scope)))) => {
                Bson::CodeWithScope { code, scope }
            }
            (Tag::Regex, _, Some((ValueRef::String(pattern), ValueRef::String(options)))) => {
                Bson::Regex { pattern, options }
            }
            (Tag::Binary, _, Some((ValueRef::I32(subtype), ValueRef::Bytes(bytes)))) => {
                Bson::Binary(Binary::Other(subtype as u8, bytes))
            }
            (Tag::Pointer, _, Some((ValueRef::String(namespace), ValueRef::ObjectId(id)))) => {
                Bson::DbPointer { namespace, id }
            }
            _ => return None,
        })
    }

    #[inline]
    pub fn kind(self) -> Type {
        match self {
            Bson::Missing => Type::Missing,
            Bson::MinKey => Type::MinKey,
            Bson::Undefined => Type::Undefined,
            Bson::Null => Type::Null,
            Bson::Int(_) => Type::Int,
            Bson::Long(_) => Type::Long,
            Bson::Double(_) => Type::Double,
            Bson::Decimal(_) => Type::Decimal,
            Bson::String(_) => Type::String,
            Bson::Symbol(_) => Type::Symbol,
            Bson::Object(_) => Type::Object,
            Bson::Array(_) => Type::Array,
            Bson::Binary(_) => Type::Binary,
            Bson::ObjectId(_) => Type::ObjectId,
            Bson::Bool(_) => Type::Bool,
            Bson::Date(_) => Type::Date,
            Bson::Timestamp(_) => Type::Timestamp,
            Bson::Regex { .. } => Type::Regex,
            Bson::DbPointer { .. } => Type::DbPointer,
            Bson::Code(_) => Type::Code,
            Bson::CodeWithScope { .. } => Type::CodeWithScope,
            Bson::MaxKey => Type::MaxKey,
        }
    }

    pub fn is_missing(self) -> bool {
        matches!(self, Bson::Missing)
    }

    pub fn is_nullish(self) -> bool {
        matches!(self, Bson::Missing | Bson::Null | Bson::Undefined)
    }

    pub fn is_truthy(self) -> bool {
        match self {
            Bson::Bool(flag) => flag,
            _ => !self.is_nullish() && self.number().is_none_or(|number| !number.is_zero()),
        }
    }

    #[inline]
    pub fn number(self) -> Option<Number> {
        Some(match self {
            Bson::Int(number) => Number::Int(number),
            Bson::Long(number) => Number::Long(number),
            Bson::Double(number) => Number::Double(number),
            Bson::Decimal(bytes) => Number::Decimal(bytes),
            _ => return None,
        })
    }

    /// A number of any type, if it is whole.
    pub fn whole(self) -> Option<i64> {
        self.number()?.view().as_i64()
    }

    /// A number of any type, if it is whole and fits 32 bits.
    pub fn whole_i32(self) -> Option<i32> {
        self.whole()?.try_into().ok()
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Bson::String(text) = self { Some(text) } else { None }
    }
}

/// Whatever can be seen as a [`Bson`].
pub trait AsBson<'a> {
    fn bson(self) -> Bson<'a>;
}

impl<'a> AsBson<'a> for Bson<'a> {
    #[inline]
    fn bson(self) -> Bson<'a> {
        self
    }
}

impl<'a> AsBson<'a> for ValueRef<'a> {
    #[inline]
    fn bson(self) -> Bson<'a> {
        Bson::try_from_native(self).expect("values are mapped to BSON's types as they are read")
    }
}

impl<'a> AsBson<'a> for &'a Value {
    #[inline]
    fn bson(self) -> Bson<'a> {
        self.view().bson()
    }
}

impl<'a, T: AsBson<'a>> AsBson<'a> for Option<T> {
    #[inline]
    fn bson(self) -> Bson<'a> {
        self.map_or(Bson::Missing, T::bson)
    }
}

pub fn date(millis: i64) -> Value {
    Value::Instant(Instant::from_millis(millis))
}

pub fn timestamp(time: u64) -> Value {
    Value::tagged(Tag::LogicalTime, time as i64)
}

/// The current time as a timestamp that this process has not given out before.
pub fn next_timestamp() -> Value {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let first_of_this_second = (now_millis() as u64 / 1000) << 32 | 1;
    let next = |last: u64| first_of_this_second.max(last + 1);
    timestamp(next(LAST.update(Relaxed, Relaxed, next)))
}

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A count, in the narrowest integer type that holds it.
pub fn count(number: impl TryInto<i64>) -> Value {
    Number::narrowest(number.try_into().unwrap_or(i64::MAX)).into()
}

/// The shell's notation, for error messages and index names.
impl fmt::Display for Bson<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { "," };
        match *self {
            _ if let Some(number) = self.number() => number.fmt(formatter),
            Bson::String(text) | Bson::Symbol(text) | Bson::Code(text) => write!(formatter, "{text:?}"),
            Bson::Bool(flag) => flag.fmt(formatter),
            Bson::ObjectId(id) => write!(formatter, "ObjectId('{}')", hex::encode(id)),
            Bson::Date(millis) => write!(formatter, "new Date({millis})"),
            Bson::Timestamp(time) => write!(formatter, "Timestamp({}, {})", time >> 32, time as u32),
            Bson::Regex { pattern, options } => write!(formatter, "/{pattern}/{options}"),
            Bson::Binary(binary) => {
                write!(formatter, "BinData({}, {})", binary.subtype(), hex::encode_upper(binary.bytes()))
            }
            Bson::Object(record) => {
                formatter.write_str("{")?;
                for (index, (name, field)) in record.iter().enumerate() {
                    write!(formatter, "{} {name}: {}", separator(index), field.bson())?;
                }
                formatter.write_str(" }")
            }
            Bson::Array(elements) => {
                formatter.write_str("[")?;
                for (index, element) in elements.iter().enumerate() {
                    write!(formatter, "{} {}", separator(index), element.bson())?;
                }
                formatter.write_str(" ]")
            }
            _ => self.kind().fmt(formatter),
        }
    }
}

/// Builds a [`orrery_core::value::Record`] from names and whatever converts to values.
macro_rules! record {
    ($($name:literal: $value:expr),* $(,)?) => {
        orrery_core::value::Record(vec![$(($name.into(), orrery_core::value::Value::from($value))),*])
    };
}

pub(crate) use record;

pub fn array<T: Into<Value>>(elements: impl IntoIterator<Item = T>) -> Value {
    Value::Sequence(elements.into_iter().map(Into::into).collect())
}
