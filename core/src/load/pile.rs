//! Sorted records in a scratch file. Each has a key, a value, and the number of the row that it came from.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use byteview::ByteView;
use positioned_io::{RandomAccessFile, ReadAt, WriteAt};

use crate::bytes::{put_sized, put_varint, take_sized, take_varint};
use crate::engine::merge::Layer;
use crate::{Budget, ByteRange, Error, Result};

const BLOCK_BYTES: usize = 16 << 10;
/// A merge holds a block of each run.
const MAX_FRESH_RUNS: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub row: u64,
}

impl<'a> Record<'a> {
    #[inline]
    fn put(self, out: &mut Vec<u8>) {
        put_varint(out, self.row);
        put_sized(out, self.value);
        put_sized(out, self.key);
    }

    #[inline(always)]
    fn take(bytes: &mut &'a [u8]) -> Option<Record<'a>> {
        Some(Record { row: take_varint(bytes)?, value: take_sized(bytes)?, key: take_sized(bytes)? })
    }
}

#[cold]
fn malformed() -> Error {
    Error::Corrupt("a scratch file is malformed".into())
}

/// A key's first bytes, which settle most comparisons.
#[inline]
fn head_of(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}

/// Several threads may add to it at once.
pub(crate) struct Scratch {
    file: RandomAccessFile,
    end: AtomicU64,
}

impl Scratch {
    pub fn new(budget: &Budget) -> Result<Arc<Scratch>> {
        Ok(Arc::new(Scratch { file: RandomAccessFile::try_new(budget.scratch_file()?)?, end: 0.into() }))
    }

    fn append(&self, bytes: &[u8]) -> Result<u64> {
        let start = self.end.fetch_add(bytes.len() as u64, Relaxed);
        (&self.file).write_all_at(start, bytes)?;
        Ok(start)
    }
}

/// Records in the order of their keys, and then of their rows.
pub(crate) struct Run {
    scratch: Arc<Scratch>,
    /// Each block's first key, and its place in the file.
    blocks: Vec<(ByteView, Range<u64>)>,
}

impl Run {
    fn read(&self, block: usize, out: &mut Vec<u8>) -> Result<()> {
        let place = &self.blocks[block].1;
        out.resize((place.end - place.start) as usize, 0);
        Ok(self.scratch.file.read_exact_at(place.start, out)?)
    }

    /// The keys must be distinct.
    fn layer(self: Arc<Self>, keys: ByteRange, reverse: bool) -> Layer<ByteView> {
        let first = self.blocks.partition_point(|(key, _)| **key <= *keys.start).saturating_sub(1);
        let end = self.blocks.partition_point(|(key, _)| keys.end.as_ref().is_none_or(|end| **key < **end));
        let found_in = move |block| {
            let (mut bytes, mut found) = (Vec::new(), Vec::new());
            self.read(block, &mut bytes)?;
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let Record { key, value, .. } = Record::take(&mut rest).ok_or_else(malformed)?;
                found.extend(keys.contains(key).then(|| Ok((key.into(), Some(value.into())))));
            }
            if reverse {
                found.reverse();
            }
            Ok(found)
        };
        let blocks = (first..end).map(move |block| if reverse { first + end - 1 - block } else { block });
        Box::new(blocks.map(found_in).flat_map(|found: Result<_>| found.unwrap_or_else(|error| vec![Err(error)])))
    }
}

pub(crate) struct RunBuilder {
    run: Run,
    /// The blocks from `first_unwritten` on, whose places count from its start.
    unwritten: Vec<u8>,
    first_unwritten: usize,
    buffer_bytes: usize,
}

impl RunBuilder {
    pub fn new(scratch: &Arc<Scratch>, buffer_blocks: usize) -> RunBuilder {
        let run = Run { scratch: scratch.clone(), blocks: Vec::new() };
        RunBuilder { run, unwritten: Vec::new(), first_unwritten: 0, buffer_bytes: buffer_blocks * BLOCK_BYTES }
    }

    /// Records must come in order.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) -> Result<()> {
        if self.run.blocks.last().is_none_or(|(_, place)| place.end - place.start >= BLOCK_BYTES as u64) {
            if self.unwritten.len() >= self.buffer_bytes {
                self.write()?;
            }
            self.run.blocks.push((record.key.into(), self.unwritten.len() as u64..0));
        }
        record.put(&mut self.unwritten);
        self.run.blocks.last_mut().into_iter().for_each(|(_, place)| place.end = self.unwritten.len() as u64);
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        let start = self.run.scratch.append(&self.unwritten)?;
        for (_, place) in &mut self.run.blocks[self.first_unwritten..] {
            *place = start + place.start..start + place.end;
        }
        self.first_unwritten = self.run.blocks.len();
        self.unwritten.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Arc<Run>> {
        self.write().map(|()| Arc::new(self.run))
    }
}

/// Records in memory, on their way to a run.
#[derive(Default)]
pub(crate) struct Unsorted {
    bytes: Vec<u8>,
    /// Each key's head, and where its record starts.
    slots: Vec<(u128, usize)>,
}

impl Unsorted {
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// Rows must come in order.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        self.slots.push((head_of(record.key), self.bytes.len()));
        record.put(&mut self.bytes);
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Leaves itself empty.
    pub fn sort_into(&mut self, pile: &mut Pile, scratch: &Arc<Scratch>) -> Result<()> {
        if self.slots.is_empty() {
            return Ok(());
        }
        let record = |at: usize| Record::take(&mut &self.bytes[at..]).expect("it was just written");
        self.slots.sort_unstable_by(|(head, at), (other_head, other)| {
            head.cmp(other_head).then_with(|| (record(*at).key, at).cmp(&(record(*other).key, other)))
        });
        let mut run = RunBuilder::new(scratch, 8);
        run.unwritten.reserve(self.bytes.len().min(10 * BLOCK_BYTES));
        self.slots.drain(..).try_for_each(|(_, at)| run.push(record(at)))?;
        self.bytes.clear();
        pile.runs.push(run.finish()?);
        Ok(())
    }
}

/// Runs that are read as one.
#[derive(Default)]
pub(crate) struct Pile {
    runs: Vec<Arc<Run>>,
    /// How many of the runs, at the start, have come from a merge.
    merged_runs: usize,
    /// Made for the first look-up.
    whole: OnceLock<Result<Arc<Run>>>,
}

impl Pile {
    pub fn of(runs: impl Iterator<Item = Arc<Run>>) -> Pile {
        Pile { runs: runs.collect(), ..Pile::default() }
    }

    pub fn together<'a>(piles: impl Iterator<Item = &'a Pile>) -> Pile {
        Pile::of(piles.flat_map(|pile| pile.runs.iter().cloned()))
    }

    pub fn is_empty(&self) -> bool {
        self.runs.iter().all(|run| run.blocks.is_empty())
    }

    pub fn size_bytes(&self) -> u64 {
        self.runs.iter().flat_map(|run| &run.blocks).map(|(_, place)| place.end - place.start).sum()
    }

    /// Before any look-up.
    pub fn absorb(&mut self, other: Pile) -> Result<()> {
        self.runs.extend(other.runs);
        if self.runs.len() - self.merged_runs >= MAX_FRESH_RUNS {
            let fresh = Pile::of(self.runs.drain(self.merged_runs..));
            self.runs.push(fresh.merged(|_| Ok(true))?);
            self.merged_runs += 1;
        }
        Ok(())
    }

    pub fn retain(&mut self, keeps: impl FnMut(Record<'_>) -> Result<bool>) -> Result<()> {
        if !self.is_empty() {
            *self = Pile::of([self.merged(keeps)?].into_iter());
        }
        Ok(())
    }

    fn merged(&self, mut keeps: impl FnMut(Record<'_>) -> Result<bool>) -> Result<Arc<Run>> {
        let mut run = RunBuilder::new(&self.runs[0].scratch, 16);
        self.each(|record| if keeps(record)? { run.push(record) } else { Ok(()) })?;
        run.finish()
    }

    /// The keys in a range, with their values.
    pub fn layer(&self, keys: &ByteRange, reverse: bool) -> Layer<ByteView> {
        let whole = match &self.runs[..] {
            [] => return Box::new(std::iter::empty()),
            [only] => Ok(only.clone()),
            _ => self.whole.get_or_init(|| self.merged(|_| Ok(true))).clone(),
        };
        match whole {
            Ok(run) => run.layer(keys.clone(), reverse),
            Err(error) => Box::new([Err(error)].into_iter()),
        }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<ByteView>> {
        let only = ByteRange { start: key.to_vec(), end: Some([key, &[0]].concat()) };
        Ok(self.layer(&only, false).next().transpose()?.and_then(|(_, value)| value))
    }

    /// Visits every record in order.
    pub fn each(&self, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let mut cursors = BinaryHeap::new();
        for run in &self.runs {
            let mut cursor = Cursor { head: 0, place: Box::new(Place { run, block: 0, bytes: Vec::new(), at: 0..0 }) };
            cursors.extend(cursor.advance()?.then_some(cursor));
        }
        while let Some(mut cursor) = cursors.peek_mut() {
            visit(cursor.record())?;
            if !cursor.advance()? {
                PeekMut::pop(cursor);
            }
        }
        Ok(())
    }
}

/// The greatest is the one that comes first.
struct Cursor<'a> {
    head: u128,
    place: Box<Place<'a>>,
}

struct Place<'a> {
    run: &'a Run,
    /// The next to read.
    block: usize,
    bytes: Vec<u8>,
    at: Range<usize>,
}

impl Cursor<'_> {
    #[inline]
    fn record(&self) -> Record<'_> {
        Record::take(&mut &self.place.bytes[self.place.at.start..]).expect("it has been read before")
    }

    /// Returns whether there is another record.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        let Place { run, block, bytes, at } = &mut *self.place;
        if at.end == bytes.len() {
            if *block == run.blocks.len() {
                return Ok(false);
            }
            run.read(*block, bytes)?;
            (*block, at.end) = (*block + 1, 0);
        }
        let mut rest = &bytes[at.end..];
        self.head = head_of(Record::take(&mut rest).ok_or_else(malformed)?.key);
        *at = at.end..bytes.len() - rest.len();
        Ok(true)
    }
}

impl Ord for Cursor<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.head.cmp(&self.head).then_with(|| {
            let (own, other) = (self.record(), other.record());
            (other.key, other.row).cmp(&(own.key, own.row))
        })
    }
}

impl PartialOrd for Cursor<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor<'_> {}
