//! A document on its way through a query.
//!
//! A stored item is read in place for as long as possible. It becomes a tree only when a stage changes it, needs all
//! of it, or reads a field that holds another API's types.

use std::cell::OnceCell;

use orrery_core::query::{Position, Row, Stream};
use orrery_core::value::{Record, RecordRef, ValueRef};
use orrery_core::{Budget, Item};

use super::expression::check_bounds;
use crate::error::{Error, Result};
use crate::mapping;
use crate::wire::encode::BsonWriter;

#[derive(Clone, Default)]
pub struct Document {
    item: Option<Item>,
    shown: OnceCell<Record>,
    /// How well it matched a `$text` search.
    pub score: Option<f64>,
}

impl Document {
    /// A document that a stage built out of others, unless it has grown too large or too deep.
    pub fn bounded(record: Record) -> Result<Document> {
        check_bounds(&record).map(|()| record.into())
    }

    pub fn root(&self) -> Root<'_> {
        match (self.shown.get(), &self.item) {
            (None, Some(item)) => Root::Stored(item.body(), &self.shown),
            (shown, _) => Root::Shown(shown.map_or(RecordRef::EMPTY, Record::view)),
        }
    }

    /// The stored item, unless a stage has changed the document.
    pub fn item(&self) -> Option<&Item> {
        self.item.as_ref()
    }

    #[inline]
    pub fn write_fields(&self, writer: &mut BsonWriter) {
        match &self.item {
            Some(item) => mapping::write_body(item.body(), writer),
            None => writer.fields(self.root().whole()),
        }
    }

    pub fn into_record(self) -> Record {
        self.root().whole();
        self.shown.into_inner().unwrap_or_default()
    }

    /// A document with other contents and the same score.
    pub fn replaced(&self, record: Record) -> Document {
        Document { score: self.score, ..record.into() }
    }

    pub fn edit(self, change: impl FnOnce(&mut Record)) -> Document {
        let score = self.score;
        let mut record = self.into_record();
        change(&mut record);
        Document { score, ..record.into() }
    }
}

/// The documents of a query, computed as they are pulled.
pub type Documents = Stream<'static, Document, Error>;

pub fn stream_of(budget: &Budget, documents: impl Iterator<Item = Result<Document>> + Send + 'static) -> Documents {
    Stream::from_rows(budget, &Position::default(), documents)
}

pub fn stream_of_records(budget: &Budget, records: Vec<Record>) -> Documents {
    stream_of(budget, records.into_iter().map(|record| Ok(record.into())))
}

/// On disk: whether it is a stored item, the score or a NaN, and then the item or the record.
impl Row for Document {
    fn size_bytes(&self) -> usize {
        self.item.as_ref().map_or(0, Row::size_bytes) + self.shown.get().map_or(0, Row::size_bytes)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.item.is_some().into());
        out.extend_from_slice(&self.score.unwrap_or(f64::NAN).to_le_bytes());
        match &self.item {
            Some(item) => item.write(out),
            None => ValueRef::Record(self.root().whole()).encode().write(out),
        }
    }

    fn read(bytes: &[u8]) -> orrery_core::Result<Document> {
        let Some((&[is_item, score @ ..], rest)) = bytes.split_first_chunk::<9>() else {
            return Err(orrery_core::Error::Corrupt("a sort's scratch file is cut short".into()));
        };
        let document: Document = if is_item == 1 { Item::read(rest)?.into() } else { Record::read(rest)?.into() };
        Ok(Document { score: Some(f64::from_le_bytes(score)).filter(|score| !score.is_nan()), ..document })
    }
}

impl From<Item> for Document {
    fn from(item: Item) -> Document {
        Document { item: Some(item), shown: OnceCell::new(), score: None }
    }
}

impl From<Record> for Document {
    fn from(record: Record) -> Document {
        Document { item: None, shown: record.into(), score: None }
    }
}

/// The top level of a document, as filters and expressions read it.
#[derive(Clone, Copy)]
pub enum Root<'a> {
    Shown(RecordRef<'a>),
    /// An item's body, and a place for its shown form should that be needed.
    Stored(RecordRef<'a>, &'a OnceCell<Record>),
}

impl<'a> Root<'a> {
    #[inline]
    pub fn get(self, name: &str) -> Option<ValueRef<'a>> {
        match self {
            Root::Shown(record) => record.get(name),
            Root::Stored(body, _) => {
                let value = body.get(&mapping::stored_name(name))?;
                if mapping::is_native(value) { Some(value) } else { self.whole().get(name) }
            }
        }
    }

    pub fn whole(self) -> RecordRef<'a> {
        match self {
            Root::Shown(record) => record,
            Root::Stored(body, shown) => shown.get_or_init(|| mapping::show_body(body)).view(),
        }
    }
}

impl<'a> From<&'a Record> for Root<'a> {
    fn from(record: &'a Record) -> Root<'a> {
        Root::Shown(record.view())
    }
}
