//! How an API shows a value that it has no type for, and how such a value survives being written back.

use std::net::IpAddr;

use base64::prelude::*;
use compact_str::ToCompactString;

use super::{Instant, Record, Tag, TaggedRef, Value, ValueCow, ValueRef};

impl<'a> ValueRef<'a> {
    /// The value as null, a boolean, a number, a string, a record or a sequence. Nested values are left as they are.
    ///
    /// Instants, dates and times become RFC 3339 text, bytes base64, UUIDs, object ids and addresses their usual
    /// text, and any other tagged atom the value that it wraps.
    pub fn plain(self) -> ValueCow<'a> {
        let text = match self {
            ValueRef::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            ValueRef::Instant(instant) => instant.to_compact_string(),
            ValueRef::Uuid(bytes) => uuid::Uuid::from_bytes(bytes).to_compact_string(),
            ValueRef::ObjectId(bytes) => hex::encode(bytes).into(),
            ValueRef::Tagged(tagged) => return plain_tagged(tagged).unwrap_or_else(|| tagged.value().plain()),
            plain => return plain.into(),
        };
        Value::String(text).into()
    }
}

fn plain_tagged(tagged: TaggedRef<'_>) -> Option<ValueCow<'_>> {
    let part = |at| tagged.value().as_sequence()?.get(at);
    let text = match (tagged.tag(), tagged.value()) {
        (Tag::Date, ValueRef::I32(days)) => {
            Instant::from_millis(i64::from(days) * 86_400_000).civil()?.date().to_string()
        }
        (Tag::Time, ValueRef::I64(nanos)) => {
            let time = jiff::civil::Time::midnight().checked_add(jiff::SignedDuration::from_nanos(nanos)).ok()?;
            format!("{time:.9}")
        }
        (Tag::Inet, ValueRef::Bytes(bytes)) => match <[u8; 4]>::try_from(bytes) {
            Ok(v4) => IpAddr::from(v4).to_string(),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_string(),
        },
        (Tag::OffsetInstant, _) => {
            let time = jiff::Timestamp::new(part(0)?.as_i64()?, part(1)?.as_i64()?.try_into().ok()?).ok()?;
            let offset = jiff::tz::Offset::from_seconds(part(2)?.as_i64()?.try_into().ok()?).ok()?;
            time.display_with_offset(offset).to_string()
        }
        (Tag::Regex, _) => format!("/{}/{}", part(0)?.as_str()?, part(1)?.as_str()?),
        (Tag::Binary, _) => return Some(part(1)?.plain()),
        _ => return None,
    };
    Some(Value::from(text).into())
}

/// Gives back to `written` the stored form of whatever the client returned unchanged, at any depth.
///
/// `shows_as(stored, written)` says whether the API shows the stored atom as the written value.
pub fn keep_unchanged(
    stored: ValueRef<'_>,
    written: &mut Value,
    shows_as: &impl Fn(ValueRef<'_>, ValueRef<'_>) -> bool,
) {
    match (stored, written) {
        (ValueRef::Record(stored), Value::Record(Record(fields))) => {
            let stored: foldhash::HashMap<&str, ValueRef<'_>> = stored.iter().collect();
            for (name, field) in fields {
                if let Some(stored) = stored.get(name.as_str()) {
                    keep_unchanged(*stored, field, shows_as);
                }
            }
        }
        (ValueRef::Sequence(stored), Value::Sequence(elements)) => {
            stored.iter().zip(elements).for_each(|(stored, element)| keep_unchanged(stored, element, shows_as));
        }
        (ValueRef::Record(_) | ValueRef::Sequence(_), _) => {}
        (_, written) => {
            if stored != written.view() && shows_as(stored, written.view()) {
                *written = stored.to_value();
            }
        }
    }
}
