//! Sorting by bytes, within a request's memory: only the best rows are kept if that is enough, and the rest spills.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use byteview::ByteView;
use smallvec::SmallVec;

use super::stream::{Context, Operator};
use super::{Position, Stream};
use crate::budget::Memory;
use crate::bytes::{put_sized, put_varint, take_sized, take_varint};
use crate::value::{Encoded, Record, Value, ValueRef};
use crate::{Budget, Error, Item, Result};

/// A sort that cannot keep this much in memory would write too many files.
const MIN_RUN_BYTES: usize = 32 << 10;

/// A row that can be put aside on disk.
pub trait Row: Clone + Send {
    /// Roughly the memory that it takes.
    fn size_bytes(&self) -> usize;

    fn write(&self, out: &mut Vec<u8>);

    /// Reads exactly what [`Row::write`] wrote.
    fn read(bytes: &[u8]) -> Result<Self>;
}

impl Row for Item {
    fn size_bytes(&self) -> usize {
        self.as_bytes().len()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }

    fn read(bytes: &[u8]) -> Result<Item> {
        Item::from_bytes(ByteView::new(bytes))
    }
}

impl Row for Vec<u8> {
    fn size_bytes(&self) -> usize {
        self.capacity()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn read(bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(bytes.to_vec())
    }
}

impl Row for Encoded {
    fn size_bytes(&self) -> usize {
        self.as_bytes().len()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }

    fn read(bytes: &[u8]) -> Result<Encoded> {
        Ok(Encoded::from_trusted(bytes.to_vec()))
    }
}

impl Row for Value {
    fn size_bytes(&self) -> usize {
        self.view().size_bytes()
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.encode().write(out);
    }

    fn read(bytes: &[u8]) -> Result<Value> {
        Ok(Encoded::read(bytes)?.view().to_value())
    }
}

impl Row for Record {
    fn size_bytes(&self) -> usize {
        ValueRef::Record(self.view()).size_bytes()
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.encode().write(out);
    }

    fn read(bytes: &[u8]) -> Result<Record> {
        Ok(Encoded::read(bytes)?.record().to_record())
    }
}

impl<A: Row, B: Row> Row for (A, B) {
    fn size_bytes(&self) -> usize {
        self.0.size_bytes() + self.1.size_bytes()
    }

    fn write(&self, out: &mut Vec<u8>) {
        let mut first = Vec::new();
        self.0.write(&mut first);
        put_sized(out, &first);
        self.1.write(out);
    }

    fn read(mut bytes: &[u8]) -> Result<(A, B)> {
        Ok((A::read(take_sized(&mut bytes).ok_or_else(damaged_run)?)?, B::read(bytes)?))
    }
}

fn damaged_run() -> Error {
    Error::Corrupt("a sort's scratch file is malformed".into())
}

pub(super) type SortKey = SmallVec<[u8; 24]>;
pub(super) type Keyed<'a, T> = Box<dyn Iterator<Item = Result<(SortKey, T)>> + Send + 'a>;

/// A stable sort that spills sorted runs to scratch files.
pub(super) struct Sorter<T> {
    rows: Vec<(SortKey, T)>,
    runs: Vec<BufReader<File>>,
    /// Only this many of the first rows are wanted.
    wanted: usize,
    /// No row from this key on can be among them.
    cutoff: Option<SortKey>,
    memory: Memory,
    budget: Budget,
}

impl<T: Row> Sorter<T> {
    pub fn new(budget: &Budget, wanted: usize) -> Sorter<T> {
        Sorter {
            rows: Vec::new(),
            runs: Vec::new(),
            wanted,
            cutoff: None,
            memory: budget.memory(),
            budget: budget.clone(),
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], row: Cow<'_, T>) -> Result<()> {
        if self.cutoff.as_deref().is_some_and(|cutoff| key >= cutoff) {
            Ok(())
        } else {
            self.keep(key, row.into_owned())
        }
    }

    fn keep(&mut self, key: &[u8], row: T) -> Result<()> {
        let bytes = Self::cost(key, &row);
        // Half of the request's memory is left to the operators around this one.
        let is_full = self.memory.used_bytes() > self.budget.memory_limit_bytes() / 2;
        if let Err(refusal) = if is_full { Err(Error::OutOfMemory) } else { self.memory.grow(bytes) } {
            if self.memory.used_bytes() < MIN_RUN_BYTES {
                return Err(refusal);
            }
            self.spill()?;
            self.memory.grow(bytes)?;
        }
        self.rows.push((SortKey::from_slice(key), row));
        if self.rows.len() >= self.wanted.saturating_mul(2).max(16) {
            self.keep_best();
        }
        Ok(())
    }

    fn cost(key: &[u8], row: &T) -> usize {
        2 * size_of::<(SortKey, T)>() + key.len() + row.size_bytes()
    }

    fn keep_best(&mut self) {
        self.rows.sort_by(|a, b| a.0.cmp(&b.0));
        if self.rows.len() > self.wanted {
            self.memory.shrink(self.rows.drain(self.wanted..).map(|(key, row)| Self::cost(&key, &row)).sum());
            self.cutoff = Some(self.rows.last().map(|(key, _)| key.clone()).unwrap_or_default());
        }
    }

    fn spill(&mut self) -> Result<()> {
        self.budget.check()?;
        self.keep_best();
        let mut file = BufWriter::new(self.budget.scratch_file()?);
        let mut record = Vec::new();
        for (key, row) in self.rows.drain(..) {
            record.clear();
            put_sized(&mut record, &key);
            row.write(&mut record);
            file.write_all(&(record.len() as u64).to_le_bytes())?;
            file.write_all(&record)?;
        }
        let mut file = file.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        self.runs.push(BufReader::new(file));
        self.memory.shrink(self.memory.used_bytes());
        Ok(())
    }

    pub fn finish<'a>(mut self) -> Keyed<'a, T>
    where
        T: 'a,
    {
        self.keep_best();
        let memory = self.memory;
        let in_memory = self.rows.into_iter().map(move |row| {
            let _reserved_until_the_last_row = &memory;
            Ok(row)
        });
        let spilled = self
            .runs
            .into_iter()
            .map(|mut run| Box::new(std::iter::from_fn(move || read_row(&mut run).transpose())) as Keyed<'a, T>);
        Box::new(merge_runs(spilled.chain([Box::new(in_memory) as Keyed<'a, T>]).collect()).take(self.wanted))
    }
}

fn read_row<T: Row>(run: &mut BufReader<File>) -> Result<Option<(SortKey, T)>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 8];
    run.read_exact(&mut length)?;
    let mut record = vec![0; u64::from_le_bytes(length) as usize];
    run.read_exact(&mut record)?;
    let mut rest = record.as_slice();
    Ok(Some((SortKey::from_slice(take_sized(&mut rest).ok_or_else(damaged_run)?), T::read(rest)?)))
}

/// Of equal keys, those of an earlier run come first.
pub(super) fn merge_runs<'a, T: Send + 'a>(mut runs: Vec<Keyed<'a, T>>) -> Keyed<'a, T> {
    if runs.len() == 1 {
        return runs.remove(0);
    }
    let mut heads: Vec<Option<T>> = runs.iter().map(|_| None).collect();
    let mut to_advance: Vec<usize> = (0..runs.len()).collect();
    let mut order = BinaryHeap::new();
    Box::new(std::iter::from_fn(move || {
        while let Some(run) = to_advance.pop() {
            match runs[run].next() {
                Some(Ok((key, row))) => {
                    heads[run] = Some(row);
                    order.push(Reverse((key, run)));
                }
                Some(Err(error)) => return Some(Err(error)),
                None => {}
            }
        }
        let Reverse((key, run)) = order.pop()?;
        to_advance.push(run);
        Some(Ok((key, heads[run].take()?)))
    }))
}

/// Where a sorted stream resumes: at this key, after so many rows that have it.
#[derive(Clone, Default)]
pub(super) struct Resume {
    pub key: SortKey,
    ties: u64,
}

type KeyedRows<'a, T, E> = Box<dyn Iterator<Item = Result<(SortKey, T), E>> + Send + 'a>;
type Prepare<'a, T, E> = Box<dyn FnOnce(&Resume) -> Result<KeyedRows<'a, T, E>, E> + Send + 'a>;

/// Reads all its input when the first row is asked for, and gives rows in key order. Its input saves no position.
pub(super) struct InKeyOrder<'a, T, E> {
    prepare: Option<Prepare<'a, T, E>>,
    rows: Option<KeyedRows<'a, T, E>>,
    start: Resume,
    last: Resume,
    budget: Budget,
    depth: usize,
}

impl<'a, T, E> InKeyOrder<'a, T, E> {
    /// `prepare` gives the rows from the key of the [`Resume`] on.
    pub fn new(context: &Context, prepare: Prepare<'a, T, E>) -> InKeyOrder<'a, T, E> {
        let resume = |mut frame: &[u8]| Some(Resume { ties: take_varint(&mut frame)?, key: frame.into() });
        let start = context.frame().and_then(resume).unwrap_or_default();
        let (budget, depth) = (context.budget.clone(), context.depth);
        InKeyOrder { prepare: Some(prepare), rows: None, start, last: Resume::default(), budget, depth }
    }
}

impl<T, E: From<Error>> Operator<T, E> for InKeyOrder<'_, T, E> {
    fn next(&mut self) -> Result<Option<T>, E> {
        if let Some(prepare) = self.prepare.take() {
            self.rows = Some(prepare(&self.start)?);
        }
        while let Some((key, row)) = self.rows.as_mut().and_then(Iterator::next).transpose()? {
            self.budget.tick()?;
            self.last = Resume { ties: if key == self.last.key { self.last.ties + 1 } else { 1 }, key };
            if self.last.key != self.start.key || self.last.ties > self.start.ties {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn save(&self, again: bool, position: &mut Position) {
        let mut frame = Vec::new();
        put_varint(&mut frame, self.last.ties - u64::from(again));
        frame.extend_from_slice(&self.last.key);
        position.set_frame(self.depth, frame);
    }
}

impl<'a, T: Row + 'a, E: From<Error> + 'a> Stream<'a, T, E> {
    /// A stable sort by the bytes that `key_of` appends; see [`crate::value::ordered`].
    ///
    /// With `wanted`, it ends after that many rows from where it starts, and keeps no others. Count the row that
    /// [`Stream::continuation`] looks at. End the key with the item's order key, so that ties resume exactly even if
    /// items change between pages.
    pub fn sort(
        self,
        wanted: Option<usize>,
        mut key_of: impl FnMut(&T, &mut Vec<u8>) -> Result<(), E> + Send + 'a,
    ) -> Stream<'a, T, E> {
        self.filter_and_sort(wanted, move |row, key| key_of(row, key).map(|()| true))
    }

    /// Like [`Stream::sort`], of the rows for which `key_of` gives true. It copies only rows that may be wanted.
    pub fn filter_and_sort(
        self,
        wanted: Option<usize>,
        mut key_of: impl FnMut(&T, &mut Vec<u8>) -> Result<bool, E> + Send + 'a,
    ) -> Stream<'a, T, E> {
        self.stack(1, |input, context| {
            let prepare = move |start: &Resume| {
                let wanted = wanted.map_or(usize::MAX, |wanted| wanted.saturating_add(start.ties as usize));
                let (mut sorter, mut key) = (Sorter::new(input.budget(), wanted), Vec::new());
                input.visit_all(|row| {
                    key.clear();
                    if key_of(&row, &mut key)? && (start.key.is_empty() || *key >= *start.key) {
                        sorter.push(&key, row)?;
                    }
                    Ok::<_, E>(())
                })?;
                Ok(Box::new(sorter.finish().map(|row| Ok(row?))) as KeyedRows<'a, T, E>)
            };
            InKeyOrder::new(context, Box::new(prepare))
        })
    }
}
