//! Bytes that sort as values do, for keys, index terms, sorting and grouping.
//!
//! A value becomes the rank of its class, then its ordered bytes. No result is a prefix of another, so results can be
//! joined into a compound key, or inverted for descending order. Equal numbers give equal bytes whatever their width.

use serde::{Deserialize, Serialize};

use super::{ValueRef, number};

/// The values that compare with one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Missing,
    Null,
    Bool,
    Number,
    String,
    Sequence,
    Record,
    Bytes,
    Instant,
    Uuid,
    ObjectId,
    Tagged,
}

impl Class {
    pub const ALL: [Class; 12] = {
        use Class::*;
        [Missing, Null, Bool, Number, String, Sequence, Record, Bytes, Instant, Uuid, ObjectId, Tagged]
    };
}

impl ValueRef<'_> {
    #[inline]
    pub fn class(self) -> Class {
        use ValueRef::*;
        match self {
            Null => Class::Null,
            Bool(_) => Class::Bool,
            I8(_) | I16(_) | I32(_) | I64(_) | F32(_) | F64(_) | BigInt(_) | Decimal(_) | Decimal128(_) => {
                Class::Number
            }
            String(_) => Class::String,
            Bytes(_) => Class::Bytes,
            Instant(_) => Class::Instant,
            Uuid(_) => Class::Uuid,
            ObjectId(_) => Class::ObjectId,
            Tagged(_) => Class::Tagged,
            Record(_) => Class::Record,
            Sequence(_) => Class::Sequence,
        }
    }

    pub fn is_number(self) -> bool {
        self.class() == Class::Number
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassSet(u16);

impl ClassSet {
    pub const NONE: ClassSet = ClassSet(0);
    /// The classes that [`ValueRef::plain`] shows as another class.
    pub const NOT_PLAIN: ClassSet =
        ClassSet::of(&[Class::Bytes, Class::Instant, Class::Uuid, Class::ObjectId, Class::Tagged]);

    pub const fn of(classes: &[Class]) -> ClassSet {
        match classes {
            [] => ClassSet::NONE,
            [first, rest @ ..] => ClassSet::of(rest).with(*first),
        }
    }

    pub const fn with(self, class: Class) -> ClassSet {
        ClassSet(self.0 | 1 << class as u16)
    }

    pub const fn contains(self, class: Class) -> bool {
        self.0 & 1 << class as u16 != 0
    }

    pub const fn union(self, other: ClassSet) -> ClassSet {
        ClassSet(self.0 | other.0)
    }

    pub const fn intersection(self, other: ClassSet) -> ClassSet {
        ClassSet(self.0 & other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Class> {
        Class::ALL.into_iter().filter(move |class| self.contains(*class))
    }
}

/// A language's order of the classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassOrder([u8; Class::ALL.len()]);

impl ClassOrder {
    /// The order of [`Class::ALL`]. Keys and the index of all paths use it.
    pub const DEFAULT: ClassOrder = ClassOrder::new(Class::ALL);

    /// `classes` lists every class once, the least first.
    pub const fn new(classes: [Class; Class::ALL.len()]) -> ClassOrder {
        let mut ranks = [0; Class::ALL.len()];
        let mut at = 0;
        while at < classes.len() {
            assert!(ranks[classes[at] as usize] == 0, "a class is listed twice");
            ranks[classes[at] as usize] = at as u8 + 1;
            at += 1;
        }
        ClassOrder(ranks)
    }

    /// Makes a missing value equal to null.
    pub const fn missing_as_null(mut self) -> ClassOrder {
        self.0[Class::Missing as usize] = self.0[Class::Null as usize];
        self
    }

    /// The first byte of the class's values, from 1 up.
    #[inline]
    pub const fn rank(&self, class: Class) -> u8 {
        self.0[class as usize]
    }
}

impl Default for ClassOrder {
    fn default() -> ClassOrder {
        ClassOrder::DEFAULT
    }
}

const END: u8 = 0;

/// Records compare field by field, name first; a tagged atom by its tag, then its value.
pub fn write(value: ValueRef<'_>, order: &ClassOrder, out: &mut Vec<u8>) {
    out.push(order.rank(value.class()));
    match value {
        ValueRef::Null => {}
        ValueRef::Bool(value) => out.push(value.into()),
        ValueRef::String(text) => write_bytes(text.as_bytes(), out),
        ValueRef::Bytes(bytes) => write_bytes(bytes, out),
        ValueRef::Instant(instant) => {
            out.extend_from_slice(&(instant.millis() as u64 ^ 1 << 63).to_be_bytes());
            out.extend_from_slice(&instant.sub_ticks().to_be_bytes());
        }
        ValueRef::Uuid(bytes) => out.extend_from_slice(&bytes),
        ValueRef::ObjectId(bytes) => out.extend_from_slice(&bytes),
        ValueRef::Tagged(tagged) => {
            out.push(tagged.tag() as u8);
            write(tagged.value(), order, out);
        }
        ValueRef::Record(record) => {
            for (name, field) in record {
                out.push(END + 1);
                write_bytes(name.as_bytes(), out);
                write(field, order, out);
            }
            out.push(END);
        }
        ValueRef::Sequence(sequence) => {
            sequence.iter().for_each(|element| write(element, order, out));
            out.push(END);
        }
        number => number::write_ordered(number, out),
    }
}

/// Like [`write`], for a value that may be missing and an order that may be descending.
pub fn write_key(value: Option<ValueRef<'_>>, order: &ClassOrder, descending: bool, out: &mut Vec<u8>) {
    let start = out.len();
    match value {
        Some(value) => write(value, order, out),
        None => out.push(order.rank(Class::Missing)),
    }
    if descending {
        invert(&mut out[start..]);
    }
}

/// Any bytes, made prefix-free: a zero becomes `00 FF`, and `00 00` ends them.
#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_unterminated(bytes, out);
    out.extend_from_slice(&[0, 0]);
}

#[inline]
pub(crate) fn write_unterminated(bytes: &[u8], out: &mut Vec<u8>) {
    if !bytes.contains(&0) {
        return out.extend_from_slice(bytes);
    }
    for &byte in bytes {
        out.push(byte);
        if byte == 0 {
            out.push(0xff);
        }
    }
}

/// Reverses the order of prefix-free bytes.
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}
