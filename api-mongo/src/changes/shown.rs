//! An event as clients get it. Its document is most of it, and goes from the store to the reply without becoming a tree.

use orrery_core::Item;
use orrery_core::value::{Record, Value};

use crate::mapping;
use crate::wire::encode::BsonWriter;

const FULL_DOCUMENT: &str = "fullDocument";

pub struct ShownEvent {
    pub fields: Record,
    /// With the number of fields that come before it.
    full_document: Option<(usize, Item)>,
}

impl ShownEvent {
    /// Nothing shows as null.
    pub fn push_full_document(&mut self, item: Option<Item>) {
        match item {
            Some(item) => self.full_document = Some((self.fields.0.len(), item)),
            None => self.fields.push(FULL_DOCUMENT, Value::Null),
        }
    }

    pub fn write_fields(&self, writer: &mut BsonWriter) {
        let Some((place, item)) = &self.full_document else { return writer.fields(self.fields.view()) };
        let (before, after) = self.fields.0.split_at(*place);
        before.iter().for_each(|(name, value)| writer.field(name, value.view()));
        let open = writer.begin_document(FULL_DOCUMENT);
        mapping::write_body(item.body(), writer);
        writer.end(open);
        after.iter().for_each(|(name, value)| writer.field(name, value.view()));
    }

    pub fn into_record(mut self) -> Record {
        if let Some((place, item)) = self.full_document {
            self.fields.0.insert(place, (FULL_DOCUMENT.into(), mapping::show_body(item.body()).into()));
        }
        self.fields
    }
}

impl From<Record> for ShownEvent {
    fn from(fields: Record) -> ShownEvent {
        ShownEvent { fields, full_document: None }
    }
}
