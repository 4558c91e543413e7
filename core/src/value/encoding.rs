//! The one binary encoding of values. Numbers are little-endian, and a value has exactly one encoding.
//!
//! | Type byte | Then |
//! |---|---|
//! | null, false, true | nothing |
//! | integers, floats, decimal128, UUID, object id | their bytes |
//! | instant | `i64` milliseconds, `u16` ticks |
//! | string, bytes, big integer, decimal | a varint length, the bytes |
//! | tagged | the tag, a value |
//! | sequence | a `u32` length in bytes, the values |
//! | record | a `u32` length in bytes, then for each field a varint length, the name and a value |
//!
//! Only a [`Writer`] makes these bytes and the engine checksums them, so reading treats a malformed value as a broken
//! invariant. Bytes that come back from a client go through [`Encoded::from_untrusted`].

use super::view::Backing;
use super::{
    BigIntRef, DecimalRef, Instant, MAX_DEPTH, RawText, RawValue, RecordRef, SequenceRef, Tag, TaggedRef, ValueRef,
};
use crate::bytes::{put_sized, take_array, take_sized};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const I8: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const F32: u8 = 7;
const F64: u8 = 8;
const DECIMAL128: u8 = 9;
const INSTANT: u8 = 10;
const UUID: u8 = 11;
const OBJECT_ID: u8 = 12;
const STRING: u8 = 13;
const BYTES: u8 = 14;
const BIG_INT: u8 = 15;
const DECIMAL: u8 = 16;
const RECORD: u8 = 17;
const SEQUENCE: u8 = 18;
const TAGGED: u8 = 19;

/// The payload length of each type byte up to [`OBJECT_ID`].
const FIXED_LENGTHS: [u8; 13] = [0, 0, 0, 1, 2, 4, 8, 4, 8, 16, 10, 16, 12];

const MALFORMED: &str = "an encoded value is well formed";

/// One whole encoded value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Encoded(Vec<u8>);

impl Encoded {
    pub fn from_untrusted(bytes: Vec<u8>) -> Option<Encoded> {
        let mut rest = bytes.as_slice();
        check(&mut rest, MAX_DEPTH)?;
        rest.is_empty().then_some(Encoded(bytes))
    }

    pub(crate) fn from_trusted(bytes: Vec<u8>) -> Encoded {
        Encoded(bytes)
    }

    pub fn view(&self) -> ValueRef<'_> {
        take_value(&mut self.0.as_slice())
    }

    /// The value as a record, which is empty if it is anything else.
    pub fn record(&self) -> RecordRef<'_> {
        self.view().as_record().unwrap_or(RecordRef::EMPTY)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl std::fmt::Debug for Encoded {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.view().fmt(formatter)
    }
}

impl<'a> RecordRef<'a> {
    /// Views what [`Writer::fields`] wrote.
    #[inline]
    pub(crate) fn from_encoded_fields(fields: &'a [u8]) -> RecordRef<'a> {
        RecordRef(Backing::Encoded(fields))
    }

    /// Appends the fields in their encoding, without the record's header.
    pub(crate) fn append_fields(self, out: &mut Vec<u8>) {
        let mut writer = Writer(std::mem::take(out));
        writer.fields(self);
        *out = writer.0;
    }
}

/// Streams one value into its encoding. Inside a record, a [`Writer::name`] comes before each value.
#[derive(Default)]
pub struct Writer(Vec<u8>);

/// A record or sequence that awaits its [`Writer::end`].
#[must_use]
pub struct Open(usize);

impl Writer {
    pub fn new() -> Writer {
        Writer::with_capacity(64)
    }

    pub fn with_capacity(bytes: usize) -> Writer {
        Writer(Vec::with_capacity(bytes))
    }

    pub fn len_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn begin_record(&mut self) -> Open {
        self.fixed(RECORD, [0; 4]);
        Open(self.0.len())
    }

    pub fn begin_sequence(&mut self) -> Open {
        self.fixed(SEQUENCE, [0; 4]);
        Open(self.0.len())
    }

    pub fn end(&mut self, Open(start): Open) {
        let length = u32::try_from(self.0.len() - start).expect("a value is smaller than 4 GiB");
        self.0[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }

    #[inline]
    pub fn name(&mut self, name: &str) {
        put_sized(&mut self.0, name.as_bytes());
    }

    /// Tags the value that is written next.
    pub fn tag(&mut self, tag: Tag) {
        self.fixed(TAGGED, [tag as u8]);
    }

    #[inline]
    pub fn field(&mut self, name: &str, value: ValueRef<'_>) {
        self.name(name);
        self.value(value);
    }

    /// Adds every field of `record` to the open record.
    pub fn fields(&mut self, record: RecordRef<'_>) {
        match record.0 {
            Backing::Encoded(bytes) => self.0.extend_from_slice(bytes),
            Backing::Owned(_) => record.iter().for_each(|(name, value)| self.field(name, value)),
        }
    }

    pub fn value(&mut self, value: ValueRef<'_>) {
        match value {
            ValueRef::Null => self.0.push(NULL),
            ValueRef::Bool(value) => self.0.push(if value { TRUE } else { FALSE }),
            ValueRef::I8(value) => self.fixed(I8, value.to_le_bytes()),
            ValueRef::I16(value) => self.fixed(I16, value.to_le_bytes()),
            ValueRef::I32(value) => self.fixed(I32, value.to_le_bytes()),
            ValueRef::I64(value) => self.fixed(I64, value.to_le_bytes()),
            ValueRef::F32(value) => self.fixed(F32, value.to_le_bytes()),
            ValueRef::F64(value) => self.fixed(F64, value.to_le_bytes()),
            ValueRef::Decimal128(bytes) => self.fixed(DECIMAL128, bytes),
            ValueRef::Uuid(bytes) => self.fixed(UUID, bytes),
            ValueRef::ObjectId(bytes) => self.fixed(OBJECT_ID, bytes),
            ValueRef::Instant(instant) => {
                self.fixed(INSTANT, instant.millis().to_le_bytes());
                self.0.extend_from_slice(&instant.sub_ticks().to_le_bytes());
            }
            ValueRef::String(text) => self.sized(STRING, text.as_bytes()),
            ValueRef::Bytes(bytes) => self.sized(BYTES, bytes),
            ValueRef::BigInt(value) => self.sized(BIG_INT, &value.get().to_signed_bytes_be()),
            ValueRef::Decimal(value) => {
                let (unscaled, scale) = value.get().into_bigint_and_scale();
                self.sized(DECIMAL, &[&scale.to_le_bytes()[..], &unscaled.to_signed_bytes_be()].concat());
            }
            ValueRef::Tagged(tagged) => {
                self.tag(tagged.tag());
                self.value(tagged.value());
            }
            ValueRef::Record(record) => {
                let open = self.begin_record();
                self.fields(record);
                self.end(open);
            }
            ValueRef::Sequence(sequence) => {
                let open = self.begin_sequence();
                match sequence.0 {
                    Backing::Encoded(bytes) => self.0.extend_from_slice(bytes),
                    Backing::Owned(elements) => elements.iter().for_each(|element| self.value(element.view())),
                }
                self.end(open);
            }
        }
    }

    pub fn finish(self) -> Encoded {
        debug_assert!(check(&mut self.0.as_slice(), usize::MAX).is_some(), "{MALFORMED}");
        Encoded(self.0)
    }

    #[inline]
    fn fixed<const N: usize>(&mut self, kind: u8, payload: [u8; N]) {
        self.0.push(kind);
        self.0.extend_from_slice(&payload);
    }

    #[inline]
    fn sized(&mut self, kind: u8, payload: &[u8]) {
        self.0.push(kind);
        put_sized(&mut self.0, payload);
    }
}

#[inline]
pub(super) fn take_str<'a>(bytes: &mut &'a [u8]) -> &'a str {
    try_take_str(bytes).expect(MALFORMED)
}

#[inline]
pub(super) fn take_value<'a>(bytes: &mut &'a [u8]) -> ValueRef<'a> {
    try_take_value(bytes).expect(MALFORMED)
}

#[inline]
pub(super) fn take_raw_field<'a>(bytes: &mut &'a [u8]) -> (RawText<'a>, RawValue<'a>) {
    let name = RawText(take_sized(bytes).expect(MALFORMED));
    let [STRING, rest @ ..] = *bytes else { return (name, RawValue::Other(take_value(bytes))) };
    *bytes = rest;
    (name, RawValue::Text(RawText(take_sized(bytes).expect(MALFORMED))))
}

pub(super) fn find_field<'a>(fields: &'a [u8], name: &str) -> Option<ValueRef<'a>> {
    seek(fields, 0, name).map(|mut rest| take_value(&mut rest))
}

/// What follows the name, if a field has it before the last `unsearched_bytes`.
#[inline(always)]
fn seek<'a>(mut fields: &'a [u8], unsearched_bytes: usize, name: &str) -> Option<&'a [u8]> {
    while fields.len() > unsearched_bytes {
        let field = take_sized(&mut fields).expect(MALFORMED);
        // Names are short and mostly differ at their end, so this is quicker than a call to `memcmp`.
        if field.len() == name.len() && field.iter().zip(name.as_bytes()).rev().all(|(a, b)| a == b) {
            return Some(fields);
        }
        skip(&mut fields).expect(MALFORMED);
    }
    None
}

/// Finds several fields of a record whose names are distinct: in one pass, if they are asked for in their order.
pub struct Finder<'a> {
    pub record: RecordRef<'a>,
    /// The fields after the last that was found.
    rest: &'a [u8],
}

impl<'a> Finder<'a> {
    #[inline]
    pub fn new(record: RecordRef<'a>) -> Finder<'a> {
        Finder { record, rest: if let Backing::Encoded(fields) = record.0 { fields } else { &[] } }
    }

    #[inline(always)]
    pub fn get(&mut self, name: &str) -> Option<ValueRef<'a>> {
        let Backing::Encoded(fields) = self.record.0 else { return self.record.get(name) };
        self.rest = seek(self.rest, 0, name).or_else(|| seek(fields, self.rest.len(), name))?;
        // The commonest numbers are read here, so that the caller's match on them joins this one.
        let mut payload = self.rest.get(1..).expect(MALFORMED);
        let value = match self.rest[0] {
            I32 => ValueRef::I32(i32::from_le_bytes(take_array(&mut payload).expect(MALFORMED))),
            I64 => ValueRef::I64(i64::from_le_bytes(take_array(&mut payload).expect(MALFORMED))),
            F64 => ValueRef::F64(f64::from_le_bytes(take_array(&mut payload).expect(MALFORMED))),
            _ => {
                payload = self.rest;
                take_value(&mut payload)
            }
        };
        self.rest = payload;
        Some(value)
    }
}

#[inline]
fn try_take_str<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_sized(bytes)?).ok()
}

#[inline]
fn take_nested<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take_array(bytes)?);
    bytes.split_off(..length as usize)
}

#[inline]
fn try_take_value<'a>(bytes: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    Some(match *bytes.split_off_first()? {
        NULL => ValueRef::Null,
        FALSE => ValueRef::Bool(false),
        TRUE => ValueRef::Bool(true),
        I8 => ValueRef::I8(i8::from_le_bytes(take_array(bytes)?)),
        I16 => ValueRef::I16(i16::from_le_bytes(take_array(bytes)?)),
        I32 => ValueRef::I32(i32::from_le_bytes(take_array(bytes)?)),
        I64 => ValueRef::I64(i64::from_le_bytes(take_array(bytes)?)),
        F32 => ValueRef::F32(f32::from_le_bytes(take_array(bytes)?)),
        F64 => ValueRef::F64(f64::from_le_bytes(take_array(bytes)?)),
        DECIMAL128 => ValueRef::Decimal128(take_array(bytes)?),
        UUID => ValueRef::Uuid(take_array(bytes)?),
        OBJECT_ID => ValueRef::ObjectId(take_array(bytes)?),
        INSTANT => {
            let millis = i64::from_le_bytes(take_array(bytes)?);
            ValueRef::Instant(Instant::from_parts(millis, u16::from_le_bytes(take_array(bytes)?))?)
        }
        STRING => ValueRef::String(try_take_str(bytes)?),
        BYTES => ValueRef::Bytes(take_sized(bytes)?),
        BIG_INT => ValueRef::BigInt(BigIntRef::Encoded(take_sized(bytes)?)),
        DECIMAL => ValueRef::Decimal(DecimalRef::Encoded(take_sized(bytes).filter(|payload| payload.len() >= 8)?)),
        RECORD => ValueRef::Record(RecordRef(Backing::Encoded(take_nested(bytes)?))),
        SEQUENCE => ValueRef::Sequence(SequenceRef(Backing::Encoded(take_nested(bytes)?))),
        TAGGED => {
            let tag = Tag::from_code(*bytes.split_off_first()?)?;
            let inner = *bytes;
            skip(bytes)?;
            ValueRef::Tagged(TaggedRef(tag, Backing::Encoded(&inner[..inner.len() - bytes.len()])))
        }
        _ => return None,
    })
}

#[inline]
fn skip(bytes: &mut &[u8]) -> Option<()> {
    loop {
        match *bytes.split_off_first()? {
            kind @ NULL..=OBJECT_ID => {
                return bytes.split_off(..usize::from(FIXED_LENGTHS[usize::from(kind)])).map(drop);
            }
            STRING..=DECIMAL => return take_sized(bytes).map(drop),
            RECORD | SEQUENCE => return take_nested(bytes).map(drop),
            TAGGED => bytes.split_off_first()?,
            _ => return None,
        };
    }
}

fn check(bytes: &mut &[u8], depth_left: usize) -> Option<()> {
    match try_take_value(bytes)? {
        ValueRef::Tagged(TaggedRef(_, Backing::Encoded(mut inner))) => check(&mut inner, depth_left.checked_sub(1)?)?,
        ValueRef::Record(RecordRef(Backing::Encoded(mut fields))) => {
            while !fields.is_empty() {
                try_take_str(&mut fields)?;
                check(&mut fields, depth_left.checked_sub(1)?)?;
            }
        }
        ValueRef::Sequence(SequenceRef(Backing::Encoded(mut elements))) => {
            while !elements.is_empty() {
                check(&mut elements, depth_left.checked_sub(1)?)?;
            }
        }
        _ => {}
    }
    Some(())
}

/// Whether these are the fields of a record, as [`Writer::fields`] wrote them.
pub(crate) fn is_well_formed(mut fields: &[u8]) -> bool {
    let mut is_sound = true;
    while is_sound && !fields.is_empty() {
        is_sound = try_take_str(&mut fields).is_some() && check(&mut fields, MAX_DEPTH).is_some();
    }
    is_sound
}

/// Whether encoded fields nest deeper than `depth_left` allows. Nothing but the nesting is decoded.
pub(crate) fn nests_deeper_than(mut bytes: &[u8], named: bool, depth_left: usize) -> bool {
    // Each level takes two bytes at least, so most values are too short to matter.
    while bytes.len() / 2 > depth_left {
        if named {
            take_sized(&mut bytes).expect(MALFORMED);
        }
        if bytes[0] < RECORD {
            skip(&mut bytes).expect(MALFORMED);
            continue;
        }
        let (inner, named) = match take_value(&mut bytes) {
            ValueRef::Record(RecordRef(Backing::Encoded(inner))) => (inner, true),
            ValueRef::Sequence(SequenceRef(Backing::Encoded(inner)))
            | ValueRef::Tagged(TaggedRef(_, Backing::Encoded(inner))) => (inner, false),
            _ => unreachable!("{MALFORMED}"),
        };
        if depth_left == 0 || nests_deeper_than(inner, named, depth_left - 1) {
            return true;
        }
    }
    false
}
