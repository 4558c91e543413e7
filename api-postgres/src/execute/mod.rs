//! Runs plans on the core's access paths and streaming operators.

mod aggregate;
pub mod explain;
mod hashed;
mod join;
mod recursion;
mod scan;
pub mod subquery;
pub mod write;

use std::borrow::Cow;

use orrery_core::query::{Position, Stream};
use orrery_core::value::ordered;

use crate::error::{Error, Result, require};
use crate::language::expression::{Expr, Frame};
use crate::language::plan::{Node, Ranking, SortKey, Window};
use crate::types::{Datum, Row};

pub type Rows<'a> = Stream<'a, Row, Error>;

fn stream<'a>(frame: &Frame<'a>, rows: impl Iterator<Item = Result<Row>> + Send + 'a) -> Result<Rows<'a>> {
    Ok(Stream::from_rows(frame.environment.reader()?.budget(), &Position::default(), rows))
}

fn evaluate_all(values: &[Expr], row: &[Datum], frame: &Frame<'_>) -> Result<Row> {
    let mut result = Vec::with_capacity(values.len());
    for value in values {
        result.push(value.evaluate(row, frame)?);
    }
    Ok(Row(result))
}

fn write_key(values: &[Expr], row: &[Datum], frame: &Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
    for value in values {
        match value.standing(row, frame) {
            Some(value) => value.write_key(out),
            None => value.evaluate(row, frame)?.write_key(out),
        }
    }
    Ok(())
}

fn write_sort_key(keys: &[SortKey], row: &[Datum], frame: &Frame<'_>, out: &mut Vec<u8>) -> Result<()> {
    for key in keys {
        let (value, start) = (key.value.view(row, frame)?, out.len());
        match &*value {
            Datum::Null => out.push(if key.has_nulls_first { 0 } else { u8::MAX }),
            value => {
                value.write_key(out);
                if key.descends {
                    ordered::invert(&mut out[start..]);
                }
            }
        }
    }
    Ok(())
}

pub fn open<'a>(node: &'a Node, frame: &Frame<'a>) -> Result<Rows<'a>> {
    open_beside(node, frame, &[])
}

/// If the query only reads a row by its key: its result, which is that row or none.
#[inline]
pub fn point_read(node: &Node, frame: &Frame<'_>) -> Result<Option<Option<Row>>> {
    let Node::Project(input, values) = node else { return Ok(None) };
    let Node::Scan(scan) = &**input else { return Ok(None) };
    Ok(match scan::by_key(scan, frame)? {
        Some(Some(row)) if !are_first_slots(values) => Some(Some(evaluate_all(values, &row, frame)?)),
        Some(Some(mut row)) => {
            row.0.truncate(values.len());
            Some(Some(row))
        }
        other => other,
    })
}

/// Slots are given out as they are first used, so most often the outputs are just the first of them.
fn are_first_slots(values: &[Expr]) -> bool {
    values.iter().enumerate().all(|(at, value)| matches!(value, Expr::Slot(slot) if *slot == at))
}

/// `outer` is the row on the left, if the node is the right side of a join that reads it for each.
fn open_beside<'a>(node: &'a Node, frame: &Frame<'a>, outer: &[Datum]) -> Result<Rows<'a>> {
    let own = frame.clone();
    Ok(match node {
        Node::Scan(scan) => scan::open(scan, frame, outer, None)?.0,
        Node::Values(rows) => stream(frame, rows.iter().map(move |row| evaluate_all(row, &[], &own)))?,
        Node::System(table) => stream(frame, (table.rows)(frame.environment)?.into_iter().map(Ok))?,
        Node::Function { invocation, arguments, with_ordinality } => {
            let values = invocation.rows(&evaluate_all(arguments, outer, frame)?, frame.environment)?;
            let row = move |(value, number): (Result<Datum>, i64)| {
                let mut row = match value? {
                    Datum::Array(columns) if invocation.function.columns.len() > 1 => columns,
                    value => vec![value],
                };
                row.extend(with_ordinality.then_some(number.into()));
                Ok(Row(row))
            };
            stream(frame, values.zip(1..).map(row))?
        }
        Node::Place { input, slots, width, arguments } => {
            let rows = match (&**input, arguments) {
                (_, Some(arguments)) => open(input, &frame.enter(arguments, outer)?)?,
                (Node::Function { .. } | Node::Zip(_), None) => open_beside(input, frame, outer)?,
                _ => open(input, frame)?,
            };
            rows.project(move |mut columns| {
                let mut row = Row::nulls(*width);
                slots.iter().for_each(|(column, slot)| row.0[*slot] = std::mem::take(&mut columns.0[*column]));
                Ok(Some(row))
            })
        }
        Node::Filter(input, conditions) => {
            open_beside(input, frame, outer)?.filter(move |row| Expr::all_hold(conditions, row, &own))
        }
        Node::Project(input, values) => project(input, open(input, frame)?, values, own),
        Node::Join(join) => join::open(join, frame)?,
        Node::Aggregate { input, keys, aggregates, width } => aggregate::open(input, keys, aggregates, *width, frame)?,
        Node::Rank { input, window } => rank(open(input, frame)?, window, own),
        Node::Sort { input, keys, wanted } => sort(input, keys, wanted.as_deref(), own)?,
        Node::Distinct { input, keys, keeps_order } => {
            let (rows, key) =
                (open(input, frame)?, move |row: &Row, out: &mut Vec<u8>| write_key(keys, row, &own, out));
            if *keeps_order { rows.distinct(key) } else { rows.group(key, |_| Ok(Row::default()), keep_first) }
        }
        Node::Limit { input, limit, offset } => {
            let (limit, offset) = (count(limit, frame)?, count(offset, frame)?);
            require!(offset.is_none_or(|rows| rows >= 0), INVALID_OFFSET, "OFFSET must not be negative");
            require!(limit.is_none_or(|rows| rows >= 0), INVALID_LIMIT, "LIMIT must not be negative");
            open(input, frame)?.skip(offset.unwrap_or(0) as u64).limit(limit.map_or(u64::MAX, |rows| rows as u64))
        }
        Node::Append(inputs) => {
            Stream::from_rows(frame.environment.reader()?.budget(), &Position::default(), inputs.iter().map(Ok))
                .unnest(move |input| open(input, &own))
        }
        Node::Zip(inputs) => {
            let mut inputs = inputs.iter().map(|input| open_beside(input, frame, outer)).collect::<Result<Vec<_>>>()?;
            let mut next = move || {
                let rows = inputs.iter_mut().map(|rows| rows.next().transpose()).collect::<Result<Vec<_>>>()?;
                let has_ended = rows.iter().all(Option::is_none);
                Ok((!has_ended)
                    .then(|| Row(rows.into_iter().map(|row| row.and_then(|mut row| row.0.pop()).into()).collect())))
            };
            stream(frame, std::iter::from_fn(move || next().transpose()))?
        }
        Node::Recursion(recursion) => recursion::open(recursion, frame)?,
        Node::LastRound(id) => {
            let rows = frame.last_round(*id);
            stream(frame, (0..rows.len()).map(move |at| Ok(rows[at].clone())))?
        }
        Node::Compare { sides, keeps_shared, keeps_repeats } => compare(sides, *keeps_shared, *keeps_repeats, frame)?,
    })
}

fn project<'a>(input: &Node, rows: Rows<'a>, values: &'a [Expr], frame: Frame<'a>) -> Rows<'a> {
    if are_first_slots(values) {
        if matches!(input, Node::Scan(scan) if scan.width == values.len()) {
            return rows;
        }
        return rows.project(move |mut row| {
            row.0.truncate(values.len());
            Ok(Some(row))
        });
    }
    rows.project(move |row| evaluate_all(values, &row, &frame).map(Some))
}

fn keep_first(kept: &mut Row, row: Cow<'_, Row>) -> Result<usize> {
    if !kept.is_empty() {
        return Ok(0);
    }
    *kept = row.into_owned();
    Ok(orrery_core::query::Row::size_bytes(kept))
}

fn count(value: &Expr, frame: &Frame<'_>) -> Result<Option<i64>> {
    Ok(value.evaluate(&[], frame)?.non_null().map(Datum::int))
}

/// How many rows a limit and an offset read, if that is known.
fn wanted_rows(counts: Option<&[Expr]>, frame: &Frame<'_>) -> Result<Option<usize>> {
    let Some([limit, offset]) = counts else { return Ok(None) };
    let offset = count(offset, frame)?.unwrap_or(0);
    Ok(count(limit, frame)?.and_then(|limit| usize::try_from(limit.checked_add(offset)?).ok()))
}

fn sort<'a>(input: &'a Node, keys: &'a [SortKey], counts: Option<&[Expr]>, frame: Frame<'a>) -> Result<Rows<'a>> {
    let wanted = wanted_rows(counts, &frame)?;
    let (rows, is_sorted) = match input {
        Node::Project(source, values) if let Node::Scan(scan) = &**source => {
            let (rows, is_sorted) = scan::open(scan, &frame, &[], wanted)?;
            (project(source, rows, values, frame.clone()), is_sorted)
        }
        _ => (open(input, &frame)?, false),
    };
    Ok(if is_sorted { rows } else { rows.sort(wanted, move |row, out| write_sort_key(keys, row, &frame, out)) })
}

fn rank<'a>(rows: Rows<'a>, window: &'a Window, frame: Frame<'a>) -> Rows<'a> {
    let (mut last, mut ranks) = (None::<[Vec<u8>; 2]>, [0i64; 3]);
    rows.project(move |mut row| {
        let [mut partition, mut order] = [Vec::new(), Vec::new()];
        write_key(&window.partition, &row, &frame, &mut partition)?;
        write_sort_key(&window.order, &row, &frame, &mut order)?;
        let [number, rank, dense] = ranks;
        ranks = match &last {
            Some([same, tied]) if *same == partition && *tied == order => [number + 1, rank, dense],
            Some([same, _]) if *same == partition => [number + 1, number + 1, dense + 1],
            _ => [1; 3],
        };
        last = Some([partition, order]);
        row.0[window.slot] = Datum::Int(match window.ranking {
            Ranking::RowNumber => ranks[0],
            Ranking::Rank => ranks[1],
            Ranking::DenseRank => ranks[2],
        });
        Ok(Some(row))
    })
}

/// Groups the rows of both sides, and counts each side's.
fn compare<'a>(sides: &'a [Node; 2], keeps_shared: bool, keeps_repeats: bool, frame: &Frame<'a>) -> Result<Rows<'a>> {
    let marked = |side: usize| {
        Ok::<_, Error>(open(&sides[side], frame)?.project(move |mut row| {
            row.0.push(side.into());
            Ok(Some(row))
        }))
    };
    let groups = stream(frame, marked(0)?.chain(marked(1)?))?.group(
        |row, out| {
            row[..row.len() - 1].iter().for_each(|value| value.write_key(out));
            Ok(())
        },
        |_| Ok((Row::default(), [0usize; 2])),
        |(kept, counts), row| {
            let mut row = row.into_owned();
            counts[row.0.pop().unwrap_or_default().int() as usize] += 1;
            keep_first(kept, Cow::Owned(row))
        },
    );
    Ok(groups.unnest(move |(row, counts)| {
        let [left, right] = counts.map(|count| if keeps_repeats { count } else { count.min(1) });
        Ok(std::iter::repeat_n(row, if keeps_shared { left.min(right) } else { left.saturating_sub(right) }).map(Ok))
    }))
}
