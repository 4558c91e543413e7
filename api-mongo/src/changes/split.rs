//! `$changeStreamSplitLargeEvent`: an event that is too large for one document goes out in fragments.

use orrery_core::value::{Record, RecordRef};

use super::Token;
use crate::language::types::{count, record};
use crate::wire::encode::{MAX_DOCUMENT_BYTES, size_bytes};

/// The event's fragments, each with the position after it; nothing if it fits whole. `after` is the event's own token.
pub fn fragments(event: RecordRef<'_>, after: Token) -> Option<Vec<(Token, Record)>> {
    if size_bytes(event) <= MAX_DOCUMENT_BYTES {
        return None;
    }
    let field = |(name, value)| {
        let field = Record::new().with(name, value);
        (size_bytes(field.view()), field)
    };
    let mut fields: Vec<(usize, Record)> = event.iter().filter(|(name, _)| *name != "_id").map(field).collect();
    // The small fields, which say what happened, come first.
    fields.sort_by_key(|(bytes, _)| *bytes);
    let mut parts: Vec<(usize, Record)> = Vec::new();
    for (bytes, field) in fields {
        match parts.last_mut() {
            Some((filled, part)) if *filled + bytes <= MAX_DOCUMENT_BYTES => {
                *filled += bytes;
                part.0.extend(field);
            }
            _ => parts.push((bytes, field)),
        }
    }
    let total = parts.len();
    let number = |((_, part), fragment): ((usize, Record), u16)| {
        let is_last = usize::from(fragment) == total;
        let token = if is_last { after } else { Token { ordinal: after.ordinal - 1, fragment, ..after } };
        let place = record! { "fragment": count(fragment), "of": count(total) };
        (token, record! { "_id": token.to_value(), "splitEvent": place }.into_iter().chain(part).collect())
    };
    Some(parts.into_iter().zip(1..).map(number).collect())
}
