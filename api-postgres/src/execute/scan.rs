//! Tells the core what a scan's conditions imply, and turns the items that it selects into rows.

use std::borrow::Cow;

use orrery_core::identity::text_to_id;
use orrery_core::index::SortField;
use orrery_core::query::{Condition, Interval, JoinTable, Position, Query, Stream};
use orrery_core::value::{Class, ClassOrder, ClassSet, Finder, Path, Value, ordered};
use orrery_core::{ByteRange, Item, Key};
use smallvec::SmallVec;

use super::{Rows, stream};
use crate::catalog::definition::{self, id_of};
use crate::catalog::{Form, Table};
use crate::error::{Error, Result};
use crate::language::check::leads_a_path;
use crate::language::expression::{Comparison, Environment, Expr, Frame};
use crate::language::plan::{Bound, Scan, Target};
use crate::mapping;
use crate::types::{Datum, Row, Type, json};

/// How often a correlated subquery scans a table before it hashes it.
const SCANS_BEFORE_HASHING: usize = 2;

/// A bound, with its value in this run.
pub type Known<'a> = (&'a Bound, Datum);

/// The rows, and whether they come in the scan's wanted order.
pub fn open<'a>(scan: &'a Scan, frame: &Frame<'a>, outer: &[Datum], wanted: Option<usize>) -> Result<(Rows<'a>, bool)> {
    let (reader, container) = (frame.environment.reader()?, &scan.table.container);
    let lookups = if outer.is_empty() { &[][..] } else { &scan.lookups };
    let known = evaluate(scan.bounds.iter().chain(lookups), outer, frame)?;
    if known.iter().any(|(_, value)| value.is_null()) {
        return Ok((stream(frame, std::iter::empty())?, true));
    }
    if let Some(key) = key(&scan.table, &known) {
        let row = reader.get(container, &key)?.map_or(Ok(None), |item| row_of(scan, &item, frame))?;
        return Ok((stream(frame, row.into_iter().map(Ok))?, true));
    }
    let own = frame.clone();
    if let Some(items) = hashed(scan, &known, frame.environment)? {
        return Ok((
            stream(frame, items.into_iter().filter_map(move |item| row_of(scan, &item, &own).transpose()))?,
            false,
        ));
    }
    let (query, is_in_key_order) = query(scan, &known, wanted, frame.environment)?;
    let selection = reader.query(container, &query, &Position::default())?;
    let (items, is_sorted) = (selection.items, is_in_key_order || selection.sorted && !query.order.is_empty());
    let to_row = move |item: Cow<'_, Item>, row: &mut Row| fill(scan, &item, row, &own);
    // The filter meets the best items twice.
    match wanted.filter(|_| !is_sorted && !scan.order.is_empty() && !scan.filter.iter().any(Expr::is_volatile)) {
        Some(wanted) => Ok((best(items.errors(), scan, wanted, frame.clone()).refill(to_row), true)),
        None => Ok((items.refill(to_row), is_sorted)),
    }
}

/// If the bounds are a whole key: the row that it has, if any. This spares a point read the making of a stream.
#[inline]
pub fn by_key(scan: &Scan, frame: &Frame<'_>) -> Result<Option<Option<Row>>> {
    let is_plain = |bound: &Bound| matches!(bound.value, Expr::Constant(_) | Expr::Parameter(_));
    if scan.bounds.is_empty() || !scan.bounds.iter().all(is_plain) {
        return Ok(None);
    }
    let known = evaluate(scan.bounds.iter(), &[], frame)?;
    let has_null = known.iter().any(|(_, value)| value.is_null());
    let Some(key) = key(&scan.table, &known).filter(|_| !has_null) else { return Ok(None) };
    let item = frame.environment.reader()?.get(&scan.table.container, &key)?;
    item.map_or(Ok(None), |item| row_of(scan, &item, frame)).map(Some)
}

#[inline]
fn evaluate<'a>(
    bounds: impl Iterator<Item = &'a Bound>,
    outer: &[Datum],
    frame: &Frame<'_>,
) -> Result<SmallVec<[Known<'a>; 2]>> {
    let mut known = SmallVec::new();
    for bound in bounds {
        known.push((bound, bound.value.evaluate(outer, frame)?));
    }
    Ok(known)
}

/// Reads into `row` only the columns that the filter needs.
#[inline(always)]
fn passes(scan: &Scan, item: &Item, row: &mut Row, frame: &Frame<'_>) -> Result<bool> {
    if row.len() != scan.width {
        *row = Row::nulls(scan.width);
    }
    read_into(row, &scan.slots[..scan.filtered_slots], &scan.table, item);
    Expr::all_hold(&scan.filter, row, frame)
}

#[inline(always)]
fn read_into(row: &mut Row, slots: &[(usize, usize)], table: &Table, item: &Item) {
    let mut fields = Finder::new(item.body());
    for (column, slot) in slots {
        mapping::read_into(&mut row.0[*slot], &mut fields, &table.columns[*column]);
    }
}

/// The first items in the scan's order, so that only those are made into rows.
fn best<'a>(
    items: Stream<'a, Item, Error>,
    scan: &'a Scan,
    wanted: usize,
    frame: Frame<'a>,
) -> Stream<'a, Item, Error> {
    let (mut row, mut value) = (Row::default(), Datum::Null);
    items.filter_and_sort(Some(wanted), move |item, out| {
        if !passes(scan, item, &mut row, &frame)? {
            return Ok(false);
        }
        let mut fields = Finder::new(item.body());
        for (column, descends) in &scan.order {
            let start = out.len();
            mapping::read_into(&mut value, &mut fields, &scan.table.columns[*column]);
            value.write_key(out);
            if *descends {
                ordered::invert(&mut out[start..]);
            }
        }
        Ok(true)
    })
}

/// Whether the item passes the filter. If so, `row` is now its row.
#[inline(always)]
fn fill(scan: &Scan, item: &Item, row: &mut Row, frame: &Frame<'_>) -> Result<bool> {
    if !passes(scan, item, row, frame)? {
        return Ok(false);
    }
    read_into(row, &scan.slots[scan.filtered_slots..], &scan.table, item);
    if let Some(slot) = scan.item_slot {
        row.0[slot] = Datum::Item(Box::new(item.clone()));
    }
    Ok(true)
}

fn row_of(scan: &Scan, item: &Item, frame: &Frame<'_>) -> Result<Option<Row>> {
    let mut row = Row::default();
    Ok(fill(scan, item, &mut row, frame)?.then_some(row))
}

fn bounds_on<'k>(known: &'k [Known<'k>], column: usize) -> impl Iterator<Item = &'k Known<'k>> {
    known.iter().filter(move |(bound, _)| bound.target == Target::Column(column))
}

/// The one value that a column must have, in its stored form.
fn fixed(table: &Table, known: &[Known<'_>], column: usize) -> Option<Value> {
    let (_, value) = bounds_on(known, column).find(|(bound, _)| bound.comparison == Some(Comparison::Equal))?;
    let column = &table.columns[column];
    (column.form == Form::Typed).then(|| mapping::stored(value, column.of).into_value())
}

/// The key of the one row that can match.
pub fn key(table: &Table, known: &[Known<'_>]) -> Option<Key> {
    if !table.is_native() || table.id_columns.is_empty() {
        return None;
    }
    let id = match table.id_columns[..] {
        [only] => fixed(table, known, only)?,
        _ => id_of(table.id_columns.iter().map(|column| fixed(table, known, *column)).collect::<Option<_>>()?),
    };
    match table.distribution[..] {
        [column] => table.container.key(&[Some(fixed(table, known, column)?.view())], id.view()).ok(),
        _ => table.container.key(&[], id.view()).ok(),
    }
}

/// Also tells whether the container's own order is the wanted one.
pub fn query(
    scan: &Scan,
    known: &[Known<'_>],
    wanted: Option<usize>,
    environment: &Environment<'_>,
) -> Result<(Query, bool)> {
    let table = &*scan.table;
    let mut query = restricting(table, known);
    if environment.is_serializable {
        query.partition = whole(table);
    }
    if scan.item_slot.is_none() {
        query.fields = scan.slots.iter().map(|(column, _)| table.columns[*column].field().map(String::from)).collect();
    }
    // The core puts NaN first, and PostgreSQL last.
    if scan.order.is_empty()
        || !table.is_native()
        || scan.order.iter().any(|(column, _)| table.columns[*column].of.is_float())
    {
        return Ok((query, false));
    }
    query.limit = wanted.map(|rows| rows as u64);
    if let Some(reverse) = key_order(table, known, &scan.order) {
        return Ok((Query { reverse, ..query }, true));
    }
    let field = |(column, descending): &(usize, bool)| SortField {
        path: table.columns[*column].path(),
        descending: *descending,
    };
    Ok((Query { order: scan.order.iter().map(field).collect(), classes: definition::CLASSES, ..query }, false))
}

/// As a query's partition, this makes a transaction depend on the whole container.
pub fn whole(table: &Table) -> Option<orrery_core::Partition> {
    table.container.partition(&[]).ok()
}

/// The query for the items within these bounds.
pub fn restricting(table: &Table, known: &[Known<'_>]) -> Query {
    let mut conditions = Vec::new();
    for (bound, value) in known {
        let Some((path, intervals)) = intervals(table, bound, value) else { continue };
        if matches!(bound.target, Target::Column(column) if table.id_columns == [column]) && !path.is_id() {
            conditions.push(Condition::Within(Path::id(), intervals.clone()));
        }
        conditions.push(Condition::Within(path, intervals));
    }
    let is_bounded = |name: &Path| {
        conditions.iter().any(|condition| matches!(condition, Condition::Within(path, _) if path == name))
    };
    let covers_all_matches = |index: &&orrery_core::index::Index| match &index.kind {
        orrery_core::index::IndexKind::Fields(fields) if definition::lacks_only_nulls(index) => {
            let is_required =
                |path: &Path| table.columns.iter().any(|column| column.is_required && column.path() == *path);
            fields.iter().all(|field| is_bounded(&field.path) || is_required(&field.path))
        }
        _ => false,
    };
    Query {
        partial_indexes: table
            .container
            .indexes
            .iter()
            .filter(covers_all_matches)
            .map(|index| index.name.clone())
            .collect(),
        keys: key_prefix(table, known),
        single_valued: true,
        foreign: if table.is_native() { ClassSet::NONE } else { ClassSet::NOT_PLAIN },
        condition: Condition::all(conditions),
        ..Query::default()
    }
}

fn intervals(table: &Table, bound: &Bound, value: &Datum) -> Option<(Path, Vec<Interval>)> {
    let (path, form, of) = match &bound.target {
        Target::Column(column) => {
            (table.columns[*column].path(), table.columns[*column].form.clone(), table.columns[*column].of)
        }
        Target::Field(path) => (path.clone(), Form::Text(path.clone()), Type::Text),
    };
    let stored = |value: &Datum| mapping::stored(value, of).into_value();
    let equals = match bound.comparison {
        _ if of == Type::Jsonb => return None,
        None => value.array(),
        Some(Comparison::Equal) => std::slice::from_ref(value),
        Some(_) if form != Form::Typed || of.is_float() => return None,
        Some(comparison) => return Some((path, comparison.intervals(stored(value)))),
    };
    let mut values = Vec::new();
    for value in equals.iter().filter_map(Datum::non_null) {
        match form {
            Form::Id => values.push(text_to_id(value.text())),
            // The text may be a string, or how a number or a boolean shows.
            Form::Text(_) if table.container.schema.is_some() => return None,
            Form::Text(_)
                if value.text().starts_with(['{', '['])
                    || value.text().parse::<f64>().is_ok_and(|it| !it.is_finite()) =>
            {
                return None;
            }
            Form::Text(_) => {
                let other = json::parse(value.text()).ok().map(|parsed| parsed.view().to_value());
                let float = other.as_ref().and_then(|number| number.view().as_f64());
                let floats = float.into_iter().flat_map(|float| [Value::F64(float), Value::F32(float as f32)]);
                values.extend([stored(value)].into_iter().chain(other).chain(floats));
            }
            _ => values.push(stored(value)),
        }
    }
    Some((path, values.into_iter().map(Interval::Equal).collect()))
}

/// The keys that the leading columns of a compound primary key allow. The core cannot look inside such an id.
fn key_prefix(table: &Table, known: &[Known<'_>]) -> Option<ByteRange> {
    if !table.is_native() || table.id_columns.len() < 2 {
        return None;
    }
    let partition: Vec<Value> =
        table.distribution.iter().map(|column| fixed(table, known, *column)).collect::<Option<_>>()?;
    let partition =
        table.container.partition(&partition.iter().map(|value| Some(value.view())).collect::<Vec<_>>()).ok()?;
    let mut prefix = [partition.bytes(), &[ClassOrder::DEFAULT.rank(Class::Sequence)]].concat();
    let start = prefix.len();
    for column in &table.id_columns {
        if let Some(value) = fixed(table, known, *column) {
            ordered::write(value.view(), &ClassOrder::DEFAULT, &mut prefix);
            continue;
        }
        let (of, mut keys) = (table.columns[*column].of, ByteRange::prefix(&prefix));
        for (bound, value) in bounds_on(known, *column).filter(|_| !of.is_float()) {
            let Some(comparison) = bound.comparison else { continue };
            let mut end = prefix.clone();
            ordered::write(mapping::stored(value, of).view(), &ClassOrder::DEFAULT, &mut end);
            keys = keys.intersect(&match comparison {
                Comparison::Less | Comparison::LessOrEqual => {
                    ByteRange::to_prefix(&end, comparison == Comparison::LessOrEqual)
                }
                _ => ByteRange::from_prefix(&end, comparison == Comparison::GreaterOrEqual),
            });
        }
        return (prefix.len() > start || keys != ByteRange::prefix(&prefix)).then_some(keys);
    }
    None
}

/// If the keys are in the wanted order or its reverse: whether it is the reverse.
fn key_order(table: &Table, known: &[Known<'_>], wanted: &[(usize, bool)]) -> Option<bool> {
    let varies = |column: &usize| fixed(table, known, *column).is_none();
    // A key holds its distribution column as JSON shows it, and not every type keeps its order there.
    if table
        .distribution
        .iter()
        .any(|column| varies(column) && !matches!(table.columns[*column].of.category(), 'N' | 'S' | 'B'))
    {
        return None;
    }
    let rest = table.id_columns.iter().filter(|column| !table.distribution.contains(column));
    let mut stored = table.distribution.iter().chain(rest).filter(|column| varies(column));
    let mut wanted = wanted.iter().filter(|(column, _)| varies(column)).peekable();
    let reverse = wanted.peek().is_some_and(|(_, descends)| *descends);
    let follows = |(column, descends): &(usize, bool)| {
        stored.next().map_or(!table.id_columns.is_empty(), |own| own == column && *descends == reverse)
    };
    wanted.all(follows).then_some(reverse)
}

/// The matches of a correlated subquery's equalities, from a hash table, if no access path serves them.
fn hashed(scan: &Scan, known: &[Known<'_>], environment: &Environment<'_>) -> Result<Option<Vec<Item>>> {
    let is_correlated = |bound: &Bound| bound.value.any(&mut |part| matches!(part, Expr::Argument(_)));
    let column = |bound: &Bound| if let Target::Column(column) = bound.target { Some(column) } else { None };
    let is_key = |bound: &Bound| bound.comparison == Some(Comparison::Equal) && is_correlated(bound);
    let keys: Vec<_> = known
        .iter()
        .filter(|(bound, _)| is_key(bound))
        .filter_map(|(bound, value)| Some((column(bound)?, value)))
        .collect();
    let has_path = known.iter().any(|(bound, _)| {
        bound.comparison == Some(Comparison::Equal) && column(bound).is_some_and(|it| leads_a_path(&scan.table, it))
    });
    if keys.is_empty() || has_path {
        return Ok(None);
    }
    let mut memo = environment.memo.lock();
    let (scans, table) = memo.scans.entry(std::ptr::from_ref(scan).addr()).or_default();
    *scans += 1;
    if *scans == SCANS_BEFORE_HASHING + 1 {
        let (reader, mut key) = (environment.reader()?, Vec::new());
        let mut items = JoinTable::new(reader.budget());
        for item in
            reader.query(&scan.table.container, &query(scan, &[], None, environment)?.0, &Position::default())?.items
        {
            let item = item?;
            key.clear();
            for (column, _) in &keys {
                mapping::read(item.body(), &scan.table.columns[*column]).write_key(&mut key);
            }
            if items.insert(&key, item.detached()).is_err() {
                return Ok(None);
            }
        }
        *table = Some(items);
    }
    let key: Vec<u8> = keys.iter().flat_map(|(_, value)| value.key()).collect();
    Ok(table.as_ref().map(|table| table.matches(&key).to_vec()))
}
