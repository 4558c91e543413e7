//! INSERT, UPDATE and DELETE within a transaction. All rows are read before the first is written.

use orrery_core::query::{Position, Row as _};
use orrery_core::value::{Encoded, RecordRef};
use orrery_core::{Clock, Item, Transaction};

use super::{evaluate_all, open, scan};
use crate::catalog::{Table, TableIndex};
use crate::error::{Error, Field, Result, error, excerpt, require};
use crate::language::expression::{Comparison, Environment, Expr, Frame, Operation};
use crate::language::parse::quote;
use crate::language::plan::{Action, Bound, Node, OnConflict, RowExpressions, Target, Write};
use crate::mapping;
use crate::types::{Datum, Row, text};

/// How many rows were written, and what RETURNING made of them.
#[derive(Clone, Default, PartialEq)]
pub struct Written {
    pub count: u64,
    pub returned: Vec<Row>,
}

struct Writer<'a> {
    table: &'a Table,
    transaction: &'a mut Transaction,
    clock: &'a Clock,
    frame: Frame<'a>,
    /// The keys of the rows that this statement has written, where it matters.
    keys: foldhash::HashSet<Vec<u8>>,
}

/// `environment` needs no reader.
pub fn run(
    write: &Write,
    transaction: &mut Transaction,
    environment: &Environment<'_>,
    clock: &Clock,
) -> Result<Written> {
    let mut memory = transaction.budget().memory();
    let rows = {
        let environment = environment.reading(Some(transaction));
        let keep = |row: Result<Row>| row.and_then(|row| Ok(memory.grow(row.size_bytes()).map(|()| row)?));
        let frame = Frame::new(&environment);
        match &write.source {
            Node::Values(rows) => {
                rows.iter().map(|row| evaluate_all(row, &[], &frame)).map(keep).collect::<Result<Vec<_>>>()?
            }
            source => open(source, &frame)?.map(keep).collect::<Result<Vec<_>>>()?,
        }
    };
    // A subquery that runs between the writes must not see them.
    let on_conflict = if let Action::Insert(Some(clause)) = &write.action { clause.update.as_ref() } else { None };
    let mut later = write.returning.iter().chain(on_conflict).flat_map(|expressions| &expressions.values);
    let has_subquery = later.any(|value| value.any(&mut |part| matches!(part, Expr::Apply(Operation::Subquery(_), _))));
    let before = has_subquery.then(|| transaction.fork(transaction.budget()));
    let environment = environment.reading(before.as_ref());
    transaction.trust_layout(&write.table.container);
    let mut writer =
        Writer { table: &write.table, transaction, clock, frame: Frame::new(&environment), keys: Default::default() };
    let (mut written, is_join) =
        (Written::default(), !matches!(&write.source, Node::Project(input, _) if matches!(**input, Node::Scan(_))));
    for mut row in rows {
        memory.shrink(row.size_bytes());
        let affected = match &write.action {
            Action::Insert(None) => writer.store(&mut row.0, None).map(|_| Some(row))?,
            Action::Insert(Some(clause)) => writer.upsert(row, clause)?,
            _ if is_join && !writer.keys.insert(row[0].item().key_bytes().to_vec()) => None,
            Action::Update => {
                let (old, new) = row.0.split_at_mut(1);
                writer.store(&mut new[..write.table.columns.len()], Some(old[0].item())).map(|_| Some(row))?
            }
            Action::Delete => {
                writer.transaction.delete(&write.table.container, &row[0].item().key()).map(|_| Some(row))?
            }
        };
        written.count += u64::from(affected.is_some());
        if let Some((row, returning)) = affected.zip(write.returning.as_ref()) {
            let returned = evaluate_all(&returning.values, &slots(returning, &row), &writer.frame)?;
            memory.grow(returned.size_bytes())?;
            written.returned.push(returned);
        }
    }
    Ok(written)
}

fn slots(expressions: &RowExpressions, row: &[Datum]) -> Vec<Datum> {
    expressions.places.iter().map(|place| row[*place].clone()).collect()
}

pub fn whole_row(table: &Table, body: RecordRef<'_>) -> Row {
    let (mut row, mut fields) = (Row::nulls(table.columns.len()), orrery_core::value::Finder::new(body));
    row.0.iter_mut().zip(&table.columns).for_each(|(value, column)| mapping::read_into(value, &mut fields, column));
    row
}

fn listed<'a>(
    table: &Table,
    row: &[Datum],
    columns: impl Iterator<Item = &'a usize>,
    environment: &Environment<'_>,
) -> String {
    let shown = |column: &usize| match &row[*column] {
        Datum::Null => "null".into(),
        value => excerpt(&text::to_string(value, table.columns[*column].of, environment).unwrap_or_default()),
    };
    columns.map(shown).collect::<Vec<_>>().join(", ")
}

/// The body for a row, if the row has all that it must.
pub fn checked_body(
    table: &Table,
    row: &[Datum],
    old: Option<&Item>,
    clock: &Clock,
    environment: &Environment<'_>,
) -> Result<Encoded> {
    if let Some((column, _)) =
        table.columns.iter().zip(row).find(|(column, value)| column.is_required && value.is_null())
    {
        let (name, all) = (table.name(), (0..row.len()).collect::<Vec<_>>());
        let error = error!(
            NOT_NULL_VIOLATION,
            "null value in column \"{}\" of relation \"{name}\" violates not-null constraint", column.name
        );
        let detail = format!("Failing row contains ({}).", listed(table, row, all.iter(), environment));
        return Err(error.with(Field::Detail, detail).with(Field::Table, name).with(Field::Column, &column.name));
    }
    let has_partition = !table.is_native() || table.distribution.iter().all(|column| !row[*column].is_null());
    require!(has_partition, NULL_NOT_ALLOWED, "the partition column value cannot be NULL");
    mapping::body(table, row, old, clock)
}

/// Names the constraint and the key, if the core refused a row as a duplicate.
pub fn refusal(error: orrery_core::Error, table: &Table, row: &[Datum], environment: &Environment<'_>) -> Error {
    let index = match &error {
        orrery_core::Error::ItemExists => table.primary_key(),
        orrery_core::Error::UniqueViolation { index, .. } => table.indexes.iter().find(|known| known.name == *index),
        _ => None,
    };
    let Some(TableIndex { name, columns, .. }) = index else { return error.into() };
    let names: Vec<String> = columns.iter().map(|(column, _)| quote(&table.columns[*column].name)).collect();
    let values = listed(table, row, columns.iter().map(|(column, _)| column), environment);
    let error = error!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{name}\"");
    let detail = format!("Key ({})=({values}) already exists.", names.join(", "));
    error.with(Field::Detail, detail).with(Field::Table, table.name()).with(Field::Constraint, name)
}

impl Writer<'_> {
    /// Inserts the row, or puts it in place of `old`, whose key it need not keep. It becomes the row as stored.
    fn store(&mut self, row: &mut [Datum], old: Option<&Item>) -> Result<Item> {
        let (container, environment) = (&self.table.container, self.frame.environment);
        let (body, mut has_moved) = (checked_body(self.table, row, old, self.clock, environment)?, false);
        let mut stored = self.transaction.put_if(container, body.record(), |key, current| {
            has_moved = old.is_some_and(|old| old.key_bytes() != key.bytes());
            if has_moved || old.is_none() && current.is_some() { Err(orrery_core::Error::ItemExists) } else { Ok(()) }
        });
        if let Some(old) = old.filter(|_| has_moved) {
            self.transaction.delete(container, &old.key())?;
            stored = self.transaction.insert(container, body.record());
        }
        let item = stored.map_err(|error| refusal(error, self.table, row, environment))?;
        if !self.table.is_native() {
            row.swap_with_slice(&mut whole_row(self.table, item.body()).0);
        }
        Ok(item)
    }

    /// Gives the row that was inserted or updated, if any was.
    fn upsert(&mut self, mut row: Row, clause: &OnConflict) -> Result<Option<Row>> {
        let body = checked_body(self.table, &row, None, self.clock, self.frame.environment)?;
        let holders = clause.arbiters.iter().map(|index| self.holder(&self.table.indexes[*index], &row, &body));
        let old = holders.filter_map(Result::transpose).next().transpose()?;
        if let Some(old) = &old {
            let Some(update) = &clause.update else { return Ok(None) };
            let is_first = !self.keys.contains(old.key_bytes());
            require!(is_first, CARDINALITY_VIOLATION, "ON CONFLICT DO UPDATE command cannot affect row a second time");
            let both = slots(update, &[whole_row(self.table, old.body()).0, row.0].concat());
            if !Expr::all_hold(&update.values[..1], &both, &self.frame)? {
                return Ok(None);
            }
            row = evaluate_all(&update.values[1..], &both, &self.frame)?;
        }
        let item = self.store(&mut row.0, old.as_ref())?;
        self.keys.extend(clause.update.as_ref().map(|_| item.key_bytes().to_vec()));
        Ok(Some(row))
    }

    /// The stored row that has this one's key in a unique index.
    fn holder(&mut self, index: &TableIndex, row: &[Datum], body: &Encoded) -> Result<Option<Item>> {
        let container = &self.table.container;
        if index.is_primary {
            // Only the core can tell the key of a row with CQL types, and it does so when asked to write one.
            let mut found = None;
            let refused = self.transaction.put_if(container, body.record(), |_, current| {
                found = Some(current.cloned());
                Err(orrery_core::Error::ItemExists)
            });
            return Ok(found.map_or_else(|| refused.map(Some), Ok)?);
        }
        let columns = || index.columns.iter().map(|(column, _)| *column);
        if columns().any(|column| row[column].is_null()) {
            return Ok(None);
        }
        let bound =
            |column| Bound { target: Target::Column(column), comparison: Some(Comparison::Equal), value: Expr::NULL };
        let bounds: Vec<Bound> = columns().map(bound).collect();
        let known: Vec<_> = bounds.iter().zip(columns().map(|column| row[column].clone())).collect();
        for item in
            self.transaction.query(container, &scan::restricting(self.table, &known), &Position::default())?.items
        {
            let item = item?;
            let stored = whole_row(self.table, item.body());
            if columns().all(|column| stored[column].compare(&row[column]).is_eq()) {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }
}
