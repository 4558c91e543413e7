//! Grouping and aggregation.

use orrery_core::query::Row as _;
use smallvec::SmallVec;

use super::{Rows, evaluate_all, scan, stream, write_key, write_sort_key};
use crate::error::{Error, Result};
use crate::language::expression::{Expr, Frame};
use crate::language::functions::aggregate::State;
use crate::language::plan::{Aggregate, Node};
use crate::types::{Datum, Row};

struct Group {
    /// Its first row, which has the values that it is grouped by.
    row: Row,
    accumulators: Vec<Accumulator>,
    is_counted: bool,
}

#[derive(Default)]
struct Accumulator {
    state: State,
    seen: Option<Box<foldhash::HashSet<Vec<u8>>>>,
    /// Arguments that must be sorted first, with their keys.
    waiting: Vec<(Vec<u8>, Row)>,
}

/// Whether the aggregates are all `count(*)` of a whole table, which the core knows without reading it.
pub fn counts_all<'a>(
    input: &'a Node,
    keys: &[Expr],
    aggregates: &[Aggregate],
) -> Option<&'a crate::language::plan::Scan> {
    let Node::Scan(scan) = input else { return None };
    let only_counts = aggregates.iter().all(|aggregate| aggregate.arguments.is_empty() && aggregate.filter.is_empty());
    (keys.is_empty() && scan.filter.is_empty() && only_counts).then_some(scan)
}

pub fn open<'a>(
    input: &'a Node,
    keys: &'a [Expr],
    aggregates: &'a [Aggregate],
    width: usize,
    frame: &Frame<'a>,
) -> Result<Rows<'a>> {
    let reader = frame.environment.reader()?;
    if let Some(scan) = counts_all(input, keys, aggregates) {
        let whole = scan::whole(&scan.table).filter(|_| frame.environment.is_serializable);
        let (count, mut row) = (reader.count(&scan.table.container, whole.as_ref())?, Row::nulls(width));
        aggregates.iter().for_each(|aggregate| row.0[aggregate.slot] = Datum::Int(count as i64));
        return stream(frame, [Ok(row)].into_iter());
    }
    let start = move |row: Row| Group {
        row,
        accumulators: aggregates.iter().map(|_| Accumulator::default()).collect(),
        is_counted: false,
    };
    let (rows, [for_keys, for_rows, for_results]) = (super::open(input, frame)?, [(); 3].map(|()| frame.clone()));
    if keys.is_empty() {
        let whole = std::iter::once_with(move || {
            let (mut group, mut memory) = (start(Row::nulls(width)), reader.budget().memory());
            rows.visit_all(|row| Ok::<_, Error>(memory.grow(group.add(aggregates, &row, &for_rows)?)?))?;
            group.finish(aggregates, &for_rows)
        });
        return stream(frame, whole);
    }
    let groups = rows.group(
        move |row, out| write_key(keys, row, &for_keys, out),
        move |row| Ok(start(row.clone())),
        move |group, row| group.add(aggregates, &row, &for_rows),
    );
    Ok(groups.project(move |group| group.finish(aggregates, &for_results).map(Some)))
}

impl Group {
    /// Returns by how many bytes it grew.
    #[inline(always)]
    fn add(&mut self, aggregates: &[Aggregate], row: &Row, frame: &Frame<'_>) -> Result<usize> {
        let is_first = !std::mem::replace(&mut self.is_counted, true);
        let mut bytes = if is_first { self.row.size_bytes() + size_of_val(&self.accumulators[..]) } else { 0 };
        for (aggregate, accumulator) in aggregates.iter().zip(&mut self.accumulators) {
            if Expr::all_hold(&aggregate.filter, row, frame)? {
                bytes += accumulator.add(aggregate, row, frame)?;
            }
        }
        Ok(bytes)
    }

    fn finish(mut self, aggregates: &[Aggregate], frame: &Frame<'_>) -> Result<Row> {
        for (aggregate, Accumulator { mut state, mut waiting, .. }) in aggregates.iter().zip(self.accumulators) {
            waiting.sort_by(|left, right| left.0.cmp(&right.0));
            for (_, arguments) in waiting {
                aggregate.invocation.step(&mut state, &arguments, frame.environment)?;
            }
            self.row.0[aggregate.slot] = aggregate.invocation.finish(state, frame.environment)?;
        }
        Ok(self.row)
    }
}

impl Accumulator {
    #[inline(always)]
    fn add(&mut self, aggregate: &Aggregate, row: &Row, frame: &Frame<'_>) -> Result<usize> {
        let column = match &aggregate.arguments[..] {
            _ if aggregate.is_distinct || !aggregate.order.is_empty() => None,
            [] => Some(&[][..]),
            [Expr::Slot(slot)] => Some(std::slice::from_ref(&row[*slot])),
            _ => None,
        };
        match column {
            Some(column) => aggregate.invocation.step(&mut self.state, column, frame.environment),
            None => self.add_computed(aggregate, row, frame),
        }
    }

    #[inline(never)]
    fn add_computed(&mut self, aggregate: &Aggregate, row: &Row, frame: &Frame<'_>) -> Result<usize> {
        let Aggregate { invocation, arguments, is_distinct, order, .. } = aggregate;
        if !is_distinct && order.is_empty() {
            if let [only] = &arguments[..] {
                return invocation.step(
                    &mut self.state,
                    std::slice::from_ref(&*only.view(row, frame)?),
                    frame.environment,
                );
            }
            let arguments = arguments.iter().map(|argument| argument.evaluate(row, frame));
            return invocation.step(
                &mut self.state,
                &arguments.collect::<Result<SmallVec<[Datum; 2]>>>()?,
                frame.environment,
            );
        }
        let (arguments, mut key) = (evaluate_all(arguments, row, frame)?, Vec::new());
        write_sort_key(order, row, frame, &mut key)?;
        if *is_distinct {
            arguments.iter().for_each(|argument| argument.write_key(&mut key));
            if self.seen.get_or_insert_default().contains(&key) {
                return Ok(0);
            }
            self.seen.get_or_insert_default().insert(key.clone());
        }
        let bytes = 2 * (size_of::<Vec<u8>>() + key.len());
        if invocation.function.name == "count" {
            return invocation.step(&mut self.state, &arguments, frame.environment).map(|_| bytes);
        }
        // PostgreSQL sorts to find the distinct values, which shows in a list or in a sum of floats.
        let bytes = bytes + arguments.size_bytes();
        self.waiting.push((key, arguments));
        Ok(bytes)
    }
}
