//! Values while a statement runs. A plan knows the type of each, so a value holds only its representation.

use std::cmp::Ordering;

use orrery_core::Item;
use orrery_core::value::{Encoded, Text, ValueRef, ordered};

use super::interval::Interval;
use super::json;
use super::numeric::Numeric;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    /// Any integer or object id, a date as days since 1970, or a timestamp as microseconds since then.
    Int(i64),
    /// Of either width.
    Float(f64),
    Numeric(Box<Numeric>),
    Text(Text),
    /// A `character(n)`: its text, and how many spaces follow. Those show, and count in no comparison.
    Padded(Text, u32),
    Bytes(Vec<u8>),
    Uuid([u8; 16]),
    Interval(Interval),
    /// In the form that [`json`] describes.
    Json(Encoded),
    Array(Vec<Datum>),
    /// The stored item behind a row that is to be changed. No expression sees it.
    Item(Box<Item>),
}

macro_rules! accessors {
    ($($name:ident: $variant:ident($value:ident) -> $output:ty = $result:expr,)*) => {$(
        #[inline]
        pub fn $name(&self) -> $output {
            match self {
                Datum::$variant($value) => $result,
                _ => unreachable!("the plan gave this value another type"),
            }
        }
    )*};
}

impl Datum {
    accessors! {
        bool: Bool(value) -> bool = *value,
        int: Int(value) -> i64 = *value,
        float: Float(value) -> f64 = *value,
        numeric: Numeric(value) -> &Numeric = value,
        text: Text(value) -> &str = value,
        bytes: Bytes(value) -> &[u8] = value,
        interval: Interval(value) -> Interval = *value,
        json: Json(value) -> ValueRef<'_> = value.view(),
        array: Array(value) -> &[Datum] = value,
        item: Item(value) -> &Item = value,
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Datum::Null)
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Datum::Bool(true))
    }

    pub fn padded(text: &str) -> Datum {
        let trimmed = text.trim_end_matches(' ');
        Datum::Padded(trimmed.into(), (text.len() - trimmed.len()) as u32)
    }

    /// Like an assignment, without the call that dropping a null would be.
    #[inline(always)]
    pub fn set(&mut self, value: Datum) {
        let old = std::mem::replace(self, value);
        if old.is_null() {
            std::mem::forget(old);
        }
    }

    pub fn non_null(&self) -> Option<&Datum> {
        (!self.is_null()).then_some(self)
    }

    /// Of two values of one type. Null is the greatest, and NaN comes just before it.
    #[inline]
    pub fn compare(&self, other: &Datum) -> Ordering {
        match (self, other) {
            (Datum::Int(left), Datum::Int(right)) => left.cmp(right),
            (Datum::Text(left), Datum::Text(right)) | (Datum::Padded(left, _), Datum::Padded(right, _)) => {
                left.cmp(right)
            }
            (Datum::Float(left), Datum::Float(right)) => ordered_float(*left).cmp(&ordered_float(*right)),
            (Datum::Bool(left), Datum::Bool(right)) => left.cmp(right),
            (Datum::Numeric(left), Datum::Numeric(right)) => left.compare(right),
            (Datum::Uuid(left), Datum::Uuid(right)) => left.cmp(right),
            _ => self.key().cmp(&other.key()),
        }
    }

    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(&mut key);
        key
    }

    /// Prefix-free bytes in the order of [`Datum::compare`].
    #[inline]
    pub fn write_key(&self, out: &mut Vec<u8>) {
        out.push(if self.is_null() { 2 } else { 1 });
        match self {
            Datum::Null => {}
            Datum::Bool(value) => out.push(u8::from(*value)),
            Datum::Int(value) => out.extend_from_slice(&(*value as u64 ^ 1 << 63).to_be_bytes()),
            Datum::Float(value) => out.extend_from_slice(&ordered_float(*value).to_be_bytes()),
            Datum::Numeric(value) => ordered::write(value.to_narrowest().view(), &Default::default(), out),
            Datum::Text(value) | Datum::Padded(value, _) => ordered::write_bytes(value.as_bytes(), out),
            Datum::Bytes(value) => ordered::write_bytes(value, out),
            Datum::Uuid(value) => out.extend_from_slice(value),
            Datum::Interval(value) => out.extend_from_slice(&(value.span() as u128 ^ 1 << 127).to_be_bytes()),
            Datum::Json(value) => json::write_key(value.view(), out),
            Datum::Array(elements) => {
                elements.iter().for_each(|element| element.write_key(out));
                out.push(0);
            }
            Datum::Item(item) => ordered::write_bytes(item.key_bytes(), out),
        }
    }

    /// Roughly the memory that it takes.
    pub fn size_bytes(&self) -> usize {
        size_of::<Datum>()
            + match self {
                Datum::Numeric(value) => value.size_bytes(),
                Datum::Text(value) if value.is_heap_allocated() => value.len(),
                // With the spaces, which take memory as soon as it is shown.
                Datum::Padded(text, spaces) => text.len() + *spaces as usize,
                Datum::Bytes(value) => value.len(),
                Datum::Json(value) => value.as_bytes().len().max(64),
                Datum::Array(elements) => elements.iter().map(Datum::size_bytes).sum(),
                Datum::Item(item) => size_of::<Item>() + item.as_bytes().len(),
                _ => 0,
            }
    }

    /// For a scratch file: a kind, a length and the bytes.
    fn spill(&self, out: &mut Vec<u8>) {
        let mut put = |kind: u8, bytes: &[u8]| {
            out.push(kind);
            out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            out.extend_from_slice(bytes);
        };
        match self {
            Datum::Null => put(0, &[]),
            Datum::Bool(value) => put(1, &[u8::from(*value)]),
            Datum::Int(value) => put(2, &value.to_le_bytes()),
            Datum::Float(value) => put(3, &value.to_le_bytes()),
            Datum::Numeric(value) => put(4, value.to_string().as_bytes()),
            Datum::Text(value) => put(5, value.as_bytes()),
            Datum::Bytes(value) => put(6, value),
            Datum::Uuid(value) => put(7, value),
            Datum::Interval(value) => put(8, &value.to_bytes()),
            Datum::Json(value) => put(9, value.as_bytes()),
            Datum::Array(elements) => {
                let mut bytes = Vec::new();
                elements.iter().for_each(|element| element.spill(&mut bytes));
                put(10, &bytes);
            }
            Datum::Padded(text, spaces) => put(12, &[&spaces.to_le_bytes(), text.as_bytes()].concat()),
            Datum::Item(item) => put(11, item.as_bytes()),
        }
    }

    fn unspill(mut rest: &[u8]) -> Option<Vec<Datum>> {
        let mut values = Vec::new();
        while let Some(kind) = rest.split_off_first() {
            let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            let bytes = rest.split_off(..length as usize)?;
            values.push(match kind {
                0 => Datum::Null,
                1 => Datum::Bool(bytes == [1]),
                2 => Datum::Int(i64::from_le_bytes(bytes.try_into().ok()?)),
                3 => Datum::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
                4 => Numeric::parse(str::from_utf8(bytes).ok()?).ok()?.into(),
                5 => str::from_utf8(bytes).ok()?.into(),
                6 => Datum::Bytes(bytes.to_vec()),
                7 => Datum::Uuid(bytes.try_into().ok()?),
                8 => Datum::Interval(Interval::from_bytes(bytes.try_into().ok()?)),
                9 => Datum::Json(Encoded::from_untrusted(bytes.to_vec())?),
                10 => Datum::Array(Datum::unspill(bytes)?),
                12 => {
                    let (spaces, text) = bytes.split_first_chunk()?;
                    Datum::Padded(str::from_utf8(text).ok()?.into(), u32::from_le_bytes(*spaces))
                }
                _ => Datum::Item(Box::new(Item::from_bytes(bytes.into()).ok()?)),
            });
        }
        Some(values)
    }
}

#[inline]
fn ordered_float(value: f64) -> u64 {
    // Adding zero turns -0.0 into 0.0.
    let bits = (value + 0.0).to_bits();
    match bits >> 63 {
        _ if value.is_nan() => u64::MAX,
        0 => bits | 1 << 63,
        _ => !bits,
    }
}

macro_rules! datum_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Datum {
            #[inline]
            fn from(value: $source) -> Datum {
                Datum::$variant(value.into())
            }
        }
    )*};
}

datum_from! {
    bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, Numeric => Numeric, &str => Text, String => Text,
    Interval => Interval, Encoded => Json, Vec<Datum> => Array,
}

impl From<usize> for Datum {
    fn from(count: usize) -> Datum {
        Datum::Int(count as i64)
    }
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Datum {
        value.map_or(Datum::Null, Into::into)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row(pub Vec<Datum>);

impl Row {
    pub fn nulls(width: usize) -> Row {
        Row(std::iter::repeat_with(Datum::default).take(width).collect())
    }
}

impl std::ops::Deref for Row {
    type Target = [Datum];

    #[inline]
    fn deref(&self) -> &[Datum] {
        &self.0
    }
}

impl orrery_core::query::Row for Row {
    fn size_bytes(&self) -> usize {
        self.iter().map(Datum::size_bytes).sum()
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|value| value.spill(out));
    }

    fn read(bytes: &[u8]) -> orrery_core::Result<Row> {
        Datum::unspill(bytes).map(Row).ok_or_else(|| orrery_core::Error::Corrupt("a spilled row is malformed".into()))
    }
}
