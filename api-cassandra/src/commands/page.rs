//! Turns rows into one page of a result: groups and aggregates them, sorts them where keys cannot, and stops in time.

use orrery_core::schema::ColumnType;
use orrery_core::value::{Value, ValueRef, ordered};
use orrery_core::{ByteRange, Item, Memory, Reader};

use super::source::{Found, row_values};
use super::{invalid_paging_state, limit};
use crate::error::{Result, require};
use crate::language::expression::{Bound, Scope, evaluate_all};
use crate::language::functions::Accumulator;
use crate::language::json;
use crate::language::plan::select::{Grouping, SelectPlan, Sorting};
use crate::wire::response::Rows;
use crate::wire::{Decoder, Encode};

/// A page ends early once it is this large, which drivers allow.
const FULL_PAGE_BYTES: usize = 8 << 20;
const MAX_RESULT_BYTES: usize = 250 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Continue,
    NextPartition,
    Stop,
}

/// The paging state. It holds no more than a key and counts, so it works on any connection and after a restart.
pub struct Resume<'a> {
    rows_left: u32,
    rows_in_partition: u32,
    partition_bytes: usize,
    last_key: &'a [u8],
}

impl<'a> Resume<'a> {
    pub fn decode(state: &'a [u8]) -> Result<Resume<'a>> {
        let input = &mut Decoder::new(state);
        let mut number = || input.int().map(|number| number as u32).map_err(|_| invalid_paging_state());
        let (rows_left, rows_in_partition, partition_bytes) = (number()?, number()?, number()? as usize);
        let resume = Resume { rows_left, rows_in_partition, partition_bytes, last_key: input.rest() };
        if rows_left > 0 && partition_bytes < resume.last_key.len() { Ok(resume) } else { Err(invalid_paging_state()) }
    }

    fn encode(&self) -> Vec<u8> {
        let mut state = Vec::with_capacity(12 + self.last_key.len());
        [self.rows_left, self.rows_in_partition, self.partition_bytes as u32]
            .into_iter()
            .for_each(|number| state.int(number as i32));
        state.extend_from_slice(self.last_key);
        state
    }

    pub fn partition(&self) -> &[u8] {
        &self.last_key[..self.partition_bytes]
    }

    pub fn remaining_keys(&self, reversed: bool) -> ByteRange {
        match reversed {
            true => ByteRange::to_prefix(self.last_key, false),
            false => ByteRange { start: [self.last_key, &[0]].concat(), end: None },
        }
    }
}

/// The rows of a group so far. Columns that are not aggregated come from its first row.
struct Group {
    key: Vec<u8>,
    first: Found,
    head: Option<Item>,
    last: Found,
    accumulators: Vec<Accumulator>,
}

pub struct Page<'a> {
    plan: &'a SelectPlan,
    scope: Scope<'a>,
    rows: Rows,
    page_size: Option<usize>,
    rows_left: u32,
    per_partition_limit: u32,
    /// Rows, or groups, of the current partition.
    rows_in_partition: u32,
    group: Option<Group>,
    group_key: Vec<u8>,
    /// Rows that wait to be sorted: each one's sort key and cells.
    unsorted: Vec<(Vec<u8>, Vec<u8>)>,
    nearest_to: Value,
    memory: Memory,
}

impl<'a> Page<'a> {
    pub fn new(
        reader: &Reader,
        plan: &'a SelectPlan,
        bound: &'a Bound,
        page_size: Option<usize>,
        resume: Option<&Resume<'_>>,
    ) -> Result<Page<'a>> {
        let scope = Scope { now_seconds: reader.now().seconds(), ..Scope::of(bound) };
        let rows_left = limit(plan.limit.as_ref(), bound)?;
        let mut nearest_to = Value::Null;
        match &plan.sorting {
            Sorting::None => {}
            Sorting::Columns(_) => {
                require!(
                    page_size.is_none(),
                    "Cannot page queries with both ORDER BY and a IN restriction on the partition key; \
                     remove one of them and sort in the client, or disable paging for this query"
                );
            }
            Sorting::Nearest { to, similarity, .. } => {
                nearest_to = to.evaluate(&scope)?.into_value();
                let is_usable =
                    nearest_to != Value::Null && !similarity.score(nearest_to.view(), nearest_to.view()).is_nan();
                require!(
                    is_usable,
                    "Null and non-finite vectors, and zero vectors with cosine similarity, cannot be queried"
                );
            }
        }
        Ok(Page {
            plan,
            scope,
            rows: Rows::new(plan.columns.clone()),
            page_size,
            rows_left: resume.map_or(rows_left, |resume| resume.rows_left),
            per_partition_limit: limit(plan.per_partition_limit.as_ref(), bound)?,
            rows_in_partition: resume.map_or(0, |resume| resume.rows_in_partition),
            group: None,
            group_key: Vec::new(),
            unsorted: Vec::new(),
            nearest_to,
            memory: reader.budget().memory(),
        })
    }

    pub fn len(&self) -> usize {
        self.rows.count
    }

    pub fn enter_partition(&mut self, is_resumed: bool) -> Flow {
        if is_resumed {
            return self.flow_in_partition();
        }
        // An open group still needs the count of its own partition for the paging state.
        if self.group.is_none() {
            self.rows_in_partition = 0;
        }
        Flow::Continue
    }

    fn flow_in_partition(&self) -> Flow {
        let is_done =
            self.plan.distinct || (self.group.is_none() && self.rows_in_partition >= self.per_partition_limit);
        if is_done { Flow::NextPartition } else { Flow::Continue }
    }

    pub fn accept(&mut self, row: &Found, head: Option<&Item>, values: &[ValueRef<'_>]) -> Result<Flow> {
        let scope = Scope { columns: values, row: row.item().filter(|_| !row.is_head()), head, ..self.scope };
        let flow = match &self.plan.grouping {
            Grouping::None => self.emit(&scope, row)?,
            Grouping::Whole => self.accumulate(&scope, row)?,
            Grouping::Within(shared) => {
                row.partition().clone_into(&mut self.group_key);
                for (value, value_type) in shared {
                    value_type.write_ordered(value.evaluate(&scope)?.view(), &mut self.group_key);
                }
                if let Some(ended) = self.group.take_if(|group| group.key != self.group_key) {
                    let is_same_partition = ended.last.partition() == row.partition();
                    if self.emit_group(ended)? == Flow::Stop {
                        return Ok(Flow::Stop);
                    } else if !is_same_partition {
                        self.rows_in_partition = 0;
                    } else if self.rows_in_partition >= self.per_partition_limit {
                        return Ok(Flow::NextPartition);
                    }
                }
                self.accumulate(&scope, row)?
            }
        };
        Ok(if flow == Flow::Stop { flow } else { self.flow_in_partition() })
    }

    fn accumulate(&mut self, scope: &Scope<'_>, row: &Found) -> Result<Flow> {
        let aggregates = &self.plan.aggregates;
        let group = self.group.get_or_insert_with(|| Group {
            key: self.group_key.clone(),
            first: row.clone(),
            head: scope.head.cloned(),
            last: row.clone(),
            accumulators: aggregates.iter().map(|_| Accumulator::default()).collect(),
        });
        if let Grouping::Within(_) = self.plan.grouping {
            group.last = row.clone();
        }
        for ((aggregate, argument), accumulator) in aggregates.iter().zip(&mut group.accumulators) {
            accumulator.add(aggregate, argument.evaluate(scope)?.view())?;
        }
        Ok(Flow::Continue)
    }

    fn results(&self, accumulators: impl IntoIterator<Item = Accumulator>) -> Vec<Value> {
        self.plan
            .aggregates
            .iter()
            .zip(accumulators)
            .map(|((aggregate, _), accumulator)| accumulator.finish(aggregate))
            .collect()
    }

    fn emit_group(&mut self, Group { first, head, last, accumulators, .. }: Group) -> Result<Flow> {
        let (values, aggregates) =
            (row_values(&self.plan.table, head.as_ref(), Some(first.body())), self.results(accumulators));
        let row = first.item().filter(|_| !first.is_head());
        self.emit(&Scope { columns: &values, aggregates: &aggregates, row, head: head.as_ref(), ..self.scope }, &last)
    }

    /// Adds a row of the result, the last of whose source rows is `last`.
    fn emit(&mut self, scope: &Scope<'_>, last: &Found) -> Result<Flow> {
        let start = self.rows.cells.len();
        self.write_cells(scope)?;
        self.rows_in_partition += 1;
        if !matches!(self.plan.sorting, Sorting::None) {
            let cells = self.rows.cells.split_off(start);
            return self.hold(scope, cells).map(|()| Flow::Continue);
        }
        self.rows.count += 1;
        self.rows_left -= u32::from(self.rows_left != u32::MAX);
        let is_full =
            self.page_size.is_some_and(|size| self.rows.count >= size || self.rows.cells.len() >= FULL_PAGE_BYTES);
        if is_full && self.rows_left > 0 && !matches!(self.plan.grouping, Grouping::Whole) {
            let Page { rows_left, rows_in_partition, .. } = *self;
            self.rows.paging_state = Some(
                Resume { rows_left, rows_in_partition, partition_bytes: last.partition().len(), last_key: last.key() }
                    .encode(),
            );
        }
        Ok(if is_full || self.rows_left == 0 { Flow::Stop } else { Flow::Continue })
    }

    fn write_cells(&mut self, scope: &Scope<'_>) -> Result<()> {
        let (plan, cells) = (self.plan, &mut self.rows.cells);
        let start = cells.len();
        cells.reserve(scope.row.map_or(0, Item::size_bytes));
        if plan.json {
            let values = evaluate_all(&plan.selectors, scope)?;
            let mut text = Vec::new();
            json::write_object(
                plan.selected.iter().zip(&values).map(|(spec, value)| (&*spec.name, &spec.column_type, value.view())),
                &mut text,
            );
            cells.sized(&text);
        } else {
            for (selector, spec) in plan.selectors.iter().zip(&plan.selected) {
                spec.column_type.pack_sized(selector.evaluate(scope)?.view(), cells);
                require!(
                    cells.len() <= MAX_RESULT_BYTES,
                    "The result is larger than {MAX_RESULT_BYTES} bytes; read it in pages"
                );
            }
        }
        Ok(self.memory.grow(cells.len() - start)?)
    }

    /// Keeps a row for sorting, and of all those kept no more than twice the limit.
    fn hold(&mut self, scope: &Scope<'_>, cells: Vec<u8>) -> Result<()> {
        let mut key = Vec::new();
        let mut add = |column_type: &ColumnType, value: ValueRef<'_>, descending: bool| {
            let start = key.len();
            column_type.write_ordered(value, &mut key);
            if descending {
                ordered::invert(&mut key[start..]);
            }
        };
        match &self.plan.sorting {
            Sorting::Nearest { column, similarity, .. } => {
                let score = similarity.score(scope.columns[*column], self.nearest_to.view());
                if score.is_nan() || scope.columns[*column] == ValueRef::Null {
                    self.memory.shrink(cells.len());
                    return Ok(());
                }
                add(&ColumnType::F32, ValueRef::F32(score), true);
            }
            Sorting::Columns(columns) => {
                // A row of only static cells comes first in the table's own order, as its head does.
                add(&ColumnType::Bool, ValueRef::Bool(scope.row.is_some() || scope.head.is_none()), self.plan.reversed);
                for (at, descending) in columns {
                    add(self.plan.table.columns[*at].column_type(), scope.columns[*at], *descending);
                }
            }
            Sorting::None => {}
        }
        self.unsorted.push((key, cells));
        if self.unsorted.len() / 2 > self.rows_left as usize {
            self.keep_the_first();
        }
        Ok(())
    }

    fn keep_the_first(&mut self) {
        self.unsorted.sort_by(|left, right| left.0.cmp(&right.0));
        for (_, cells) in self.unsorted.drain(self.unsorted.len().min(self.rows_left as usize)..) {
            self.memory.shrink(cells.len());
        }
    }

    pub fn finish(mut self) -> Result<Rows> {
        if let Some(group) = self.group.take() {
            self.emit_group(group)?;
        } else if let Grouping::Whole = self.plan.grouping {
            let aggregates = self.results(std::iter::repeat_with(Accumulator::default));
            self.write_cells(&Scope { aggregates: &aggregates, ..self.scope })?;
            self.rows.count += 1;
        }
        self.keep_the_first();
        self.rows.count += self.unsorted.len();
        self.unsorted.iter().for_each(|(_, cells)| self.rows.cells.extend_from_slice(cells));
        Ok(self.rows)
    }
}
