//! Where a table's rows come from. Whatever the source, they come in the order of the table's own keys.

use std::net::SocketAddr;
use std::ops::Bound;

use orrery_core::identity::ID;
use orrery_core::query::{Condition, Interval, Position, Query};
use orrery_core::value::{Record, RecordRef, Value, ValueRef};
use orrery_core::{ByteRange, Item, Key, Reader, row};
use smallvec::SmallVec;

use crate::catalog::system::SystemRows;
use crate::catalog::{Role, Schemas, Storage, Table, index};
use crate::error::{Error, Result};
use crate::language::plan::Keys;
use crate::language::plan::restrictions::indexes_for;
use crate::language::plan::test::{BoundTest, Target};

/// The value of each column of a table.
pub type RowValues<'a> = SmallVec<[ValueRef<'a>; 12]>;

#[derive(Clone)]
pub enum Found {
    /// A row or a partition's head.
    Stored(Item),
    /// A row of another table, under a view's key.
    Viewed(Box<Key>, Item),
    Made(Box<Key>, Record),
}

impl Found {
    pub fn key(&self) -> &[u8] {
        match self {
            Found::Stored(item) => item.key_bytes(),
            Found::Viewed(key, _) | Found::Made(key, _) => key.bytes(),
        }
    }

    pub fn partition(&self) -> &[u8] {
        match self {
            Found::Stored(item) => item.partition_bytes(),
            Found::Viewed(key, _) | Found::Made(key, _) => key.partition_bytes(),
        }
    }

    pub fn body(&self) -> RecordRef<'_> {
        match self {
            Found::Stored(item) | Found::Viewed(_, item) => item.body(),
            Found::Made(_, record) => record.view(),
        }
    }

    pub fn item(&self) -> Option<&Item> {
        match self {
            Found::Stored(item) | Found::Viewed(_, item) => Some(item),
            Found::Made(..) => None,
        }
    }

    pub fn is_head(&self) -> bool {
        self.item().is_some_and(row::is_head)
    }
}

/// Spreads the fields of a head and of a row over the table's columns.
pub fn row_values<'a>(table: &Table, head: Option<&'a Item>, row: Option<RecordRef<'a>>) -> RowValues<'a> {
    let columns = &table.columns;
    let mut values = RowValues::from_elem(ValueRef::Null, columns.len());
    for body in head.map(Item::body).into_iter().chain(row) {
        // A table's fields are stored in the order of its columns, so the search mostly ends where it starts.
        let mut next = 0;
        for (name, value) in body.iter().filter(|(name, _)| *name != ID) {
            if let Some(position) = (next..columns.len()).chain(0..next).find(|at| columns[*at].stored.name == name) {
                (values[position], next) = (value, position + 1);
            }
        }
    }
    values
}

type Rows<'a> = Box<dyn Iterator<Item = Result<Found>> + 'a>;

pub struct Source<'a> {
    pub reader: &'a Reader,
    pub table: &'a Table,
    /// What secondary indexes can select. Rows that are read by it come without their heads.
    pub condition: Condition,
    /// The only fields that are read, if that is known. Then, too, rows come without their heads.
    pub fields: Option<&'a Vec<String>>,
    /// For a system table: all its rows that may be wanted, in order.
    pub made: &'a [Found],
}

impl<'a> Source<'a> {
    pub fn scan(&self, keys: ByteRange, reverse: bool) -> Result<Rows<'a>> {
        let Source { reader, table, .. } = *self;
        let stored = |item: orrery_core::Result<Item>| Ok(Found::Stored(item?));
        Ok(match &table.storage {
            Storage::View { base, .. } => {
                let runs = reader.rows_by_term(&base.container, &index::view_index(&table.name), &keys, reverse)?;
                Box::new(runs.flat_map(move |run| match run {
                    Ok(run) => viewed(table, run, &keys, reverse).into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(Error::from(error))],
                }))
            }
            Storage::System(_) => {
                let rows = self.made.iter().filter(move |row| keys.contains(row.key())).cloned().map(Ok);
                if reverse { Box::new(rows.rev()) } else { Box::new(rows) }
            }
            _ if self.condition == Condition::Always && self.fields.is_none() => {
                Box::new(reader.rows(&table.container, None, &keys, reverse)?.map(stored))
            }
            _ => {
                let (condition, fields) = (self.condition.clone(), self.fields.cloned());
                let query = Query { keys: Some(keys), condition, fields, reverse, ..Query::default() };
                Box::new(reader.query(&table.container, &query, &Position::default())?.items.map(stored))
            }
        })
    }
}

fn viewed(view: &Table, rows: Vec<Item>, keys: &ByteRange, reverse: bool) -> Vec<Found> {
    let keyed =
        rows.into_iter().filter_map(|row| Some(Found::Viewed(view.container.key_of(row.body()).ok()?.into(), row)));
    let mut rows: Vec<_> = keyed.filter(|row| keys.contains(row.key())).collect();
    rows.sort_by(|left, right| if reverse { right.key().cmp(left.key()) } else { left.key().cmp(right.key()) });
    rows
}

/// The rows of a system table that may be wanted, in order.
pub fn system_rows(rows: SystemRows, keys: &Keys<'_>, schemas: &Schemas, address: SocketAddr) -> Result<Vec<Found>> {
    let named = keys.partitions()?;
    let only = if let [key] = &named[..] { key.first().and_then(Value::as_str) } else { None };
    let keyed = |row: Record| Ok(Found::Made(keys.table.container.key_of(row.view())?.into(), row));
    let mut rows = rows.make(schemas, address, only).into_iter().map(keyed).collect::<Result<Vec<_>>>()?;
    rows.sort_by(|left, right| left.key().cmp(right.key()));
    Ok(rows)
}

/// What one of the table's secondary indexes can make of the test.
pub fn index_condition(table: &Table, bound: &BoundTest<'_>) -> Option<Condition> {
    let column = &table.columns[bound.test.columns.start];
    // No index holds a head, so none can find a partition that has only static cells.
    let needs_heads = table.has_statics() && matches!(column.role, Role::Partition | Role::Static);
    let index = indexes_for(table, bound.test, bound.test.columns.start).next();
    let index = index.filter(|_| !needs_heads && !matches!(bound.test.target, Target::Tuple))?;
    let value = bound.values[0].view();
    let key = if let Target::Element(_) = bound.test.target { bound.key.view() } else { value };
    let term = index::ColumnTerms::new(&column.stored, index).term(key, value);
    let interval = match bound.test.operator {
        operator if operator.is_upper_bound() => Interval::Range(Bound::Unbounded, Bound::Included(term)),
        operator if operator.is_lower_bound() => Interval::Range(Bound::Included(term), Bound::Unbounded),
        _ => Interval::Equal(term),
    };
    Some(Condition::Terms(index.name.clone(), vec![interval]))
}
