//! Items as entities.
//!
//! A table is a container of the database [`DATABASE`]. An entity is a flat item: its RowKey is the id, its
//! PartitionKey the field of that name, and each property a field that holds the core value of its EDM type.
//!
//! Other APIs may have made the container, or written the item. Then the keys show as [`keys`] says, and a value of no
//! EDM type as [`show`] says. Neither is ever stored in its shown form unless the client changes it.

pub mod annotation;
mod body;
pub mod keys;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use orrery_core::Item;
use orrery_core::catalog::{Catalog, Container, Order};
use orrery_core::identity::{ID, Naming, id_to_text};
use orrery_core::index::Index;
use orrery_core::value::{Instant, Path, RecordRef, Value, ValueCow, ValueRef};
use orrery_net::json;

pub use self::body::{Change, MAX_PROPERTIES};
use crate::error::{Error, Result};
use crate::language::Properties;
use crate::wire::entity::is_annotation;

pub const DATABASE: &str = "TablesDB";
pub const PARTITION_KEY: &str = "PartitionKey";
pub const ROW_KEY: &str = "RowKey";
pub const TIMESTAMP: &str = "Timestamp";

/// The field that holds the value in Azure's form of a vertex property: `"name": [{"id": …, "_value": "Ann"}]`.
pub const VERTEX_VALUE: &str = "_value";

const NAMING: Naming = Naming {
    id: ROW_KEY,
    reserved: &[PARTITION_KEY, TIMESTAMP, "odata.editLink", "odata.etag", "odata.id", "odata.metadata", "odata.type"],
};

/// The years 1 to 9999, in seconds since 1970.
const SHOWN_TIMES: Range<i64> = -62_135_596_800..253_402_300_800;

pub fn new_table(name: &str) -> Container {
    let mut table = Container::new(name, vec![Path::field(PARTITION_KEY)]);
    table.order = Order::Key;
    table.indexes.push(Index::automatic());
    table
}

/// In the order of their names.
pub fn tables(catalog: &Catalog) -> impl Iterator<Item = &Arc<Container>> {
    catalog.database(DATABASE).into_iter().flat_map(|database| database.containers())
}

/// The table of exactly this name, as in Cosmos DB, or else of this name in another letter case, as in Table Storage.
pub fn find_table<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<Container>> {
    let in_any_case = || tables(catalog).find(|table| table.name.eq_ignore_ascii_case(name));
    catalog.container(DATABASE, name).ok().or_else(in_any_case).ok_or_else(Error::table_not_found)
}

/// The stored name of a property other than the three system ones.
pub fn stored_name<'a>(table: &Container, property: &'a str) -> Option<Cow<'a, str>> {
    NAMING.store(property).filter(|name| !keys::is_key_field(table, name))
}

#[derive(Clone, Copy)]
pub struct Entity<'a> {
    table: &'a Container,
    body: RecordRef<'a>,
    timestamp: Instant,
}

impl<'a> Entity<'a> {
    pub fn new(table: &'a Container, item: &'a Item) -> Self {
        Self { table, body: item.body(), timestamp: item.version().time() }
    }

    pub fn partition_key(&self) -> Cow<'a, str> {
        match keys::partition_value(self.table, self.body) {
            ValueCow::Borrowed(value) => id_to_text(value),
            ValueCow::Owned(value) => id_to_text(value.view()).into_owned().into(),
        }
    }

    pub fn row_key(&self) -> Cow<'a, str> {
        self.body.get(ID).map(id_to_text).unwrap_or_default()
    }

    pub fn timestamp(&self) -> Instant {
        self.timestamp
    }

    /// Every property but the three system ones, as the client sees it.
    pub fn properties(&self) -> impl Iterator<Item = (Cow<'a, str>, ValueCow<'a>)> {
        self.body.iter().filter_map(|(name, value)| Some((shown_name(self.table, name)?, show(self.table, value)?)))
    }

    /// One property, as the client sees it.
    pub fn property(&self, name: &str) -> Option<ValueCow<'a>> {
        self.system_property(name).or_else(|| show(self.table, self.field(name)?))
    }

    fn system_property(&self, name: &str) -> Option<ValueCow<'a>> {
        let text = match name {
            PARTITION_KEY => self.partition_key(),
            ROW_KEY => self.row_key(),
            TIMESTAMP => return Some(ValueRef::Instant(self.timestamp).into()),
            _ => return None,
        };
        Some(match text {
            Cow::Borrowed(text) => ValueRef::String(text).into(),
            Cow::Owned(text) => Value::from(text).into(),
        })
    }

    fn field(&self, property: &str) -> Option<ValueRef<'a>> {
        self.body.get(&stored_name(self.table, property)?)
    }
}

/// A filter sees numbers exactly as they are stored, as an index does, and does not see into JSON text.
impl Properties for Entity<'_> {
    fn get(&self, name: &str) -> Option<ValueCow<'_>> {
        self.system_property(name).or_else(|| {
            let field = self.field(name)?;
            Some(match vertex_property(self.table, field).map_or(field, |(_, value)| value) {
                foreign @ (ValueRef::ObjectId(_) | ValueRef::Tagged(_)) => foreign.plain(),
                value => value.into(),
            })
        })
    }

    /// The text of a key that is not a string does not sort as the key does, so only an escaped bound compares with it.
    fn has_order(&self, name: &str, literal: &Value) -> bool {
        match name {
            _ if literal.as_str().is_some_and(keys::may_be_escaped) => true,
            PARTITION_KEY => keys::partition_value(self.table, self.body).view().as_str().is_some(),
            ROW_KEY => self.body.get(ID).and_then(ValueRef::as_str).is_some(),
            _ => true,
        }
    }
}

/// The property that a stored field shows as, unless it shows as a key or OData leaves no way to name it.
fn shown_name<'a>(table: &Container, stored: &'a str) -> Option<Cow<'a, str>> {
    Some(NAMING.show(stored)).filter(|shown| !keys::is_key_field(table, stored) && !is_annotation(shown))
}

/// A stored value as one of an EDM type. A null does not show.
fn show<'a>(table: &Container, stored: ValueRef<'a>) -> Option<ValueCow<'a>> {
    use ValueRef::*;
    Some(match stored {
        Null => return None,
        String(_) | Bool(_) | I32(_) | I64(_) | F64(_) | Bytes(_) | Uuid(_) => stored.into(),
        Instant(time) if SHOWN_TIMES.contains(&time.seconds()) => stored.into(),
        I8(number) => I32(number.into()).into(),
        I16(number) => I32(number.into()).into(),
        BigInt(_) => stored.as_i64().map(I64).or_else(|| stored.as_f64().map(F64))?.into(),
        F32(_) | Decimal(_) | Decimal128(_) => F64(stored.as_f64()?).into(),
        Record(_) | Sequence(_) => match vertex_property(table, stored) {
            Some((_, value)) => return show(table, value),
            None => Value::from(json::to_string(stored)).into(),
        },
        Instant(_) | ObjectId(_) | Tagged(_) => match stored.plain() {
            ValueCow::Borrowed(wrapped) => return show(table, wrapped),
            text => text,
        },
    })
}

/// Whether fields may have Azure's form of a vertex property. In other containers a vertex is stored flat.
pub fn may_hold_vertices(table: &Container) -> bool {
    table.order == Order::Insertion
}

/// The record and the value of a vertex property that has just one value.
fn vertex_property<'a>(table: &Container, field: ValueRef<'a>) -> Option<(RecordRef<'a>, ValueRef<'a>)> {
    let mut values = field.as_sequence().filter(|_| may_hold_vertices(table))?.iter();
    let property = values.next()?.as_record().filter(|_| values.next().is_none())?;
    Some((property, property.get(VERTEX_VALUE)?))
}
