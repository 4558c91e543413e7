//! A sorted run of index entries on disk. It is written once, and never changed.
//!
//! Entries are too small and too many for fjall, whose compactions would spend several times the cost of a write on
//! them. Here they are packed in blocks, and only the first bytes of each block's keys stay in memory.
//!
//! ```text
//! file       block ... | directory | the directory's length u64
//! block      for each entry: bytes shared with the last key | the rest of the key | 0 if removed, else 1 and the value
//! directory  removals | indexes | for each: container and index id, entries | for each block: length, lower bound
//! ```
//!
//! Numbers are varints, byte strings follow their length, and each block and the directory end in a 64-bit XXH3.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use byteview::ByteView;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::Cache;
use crate::bytes::{put_sized, put_varint, take_sized, take_u64, take_varint};
use crate::catalog::ContainerId;
use crate::engine::merge::{Layer, count_leading};
use crate::index::IndexId;
use crate::{ByteRange, Error, Result};

const BLOCK_BYTES: usize = 4 << 10;

/// Keys start with their container's id and their index's, which this reads as one number.
fn index_of(key: &[u8]) -> Option<u64> {
    take_u64(&mut &*key)
}

pub(super) fn path_of(folder: &Path, id: u64) -> PathBuf {
    folder.join(format!("{id}.run"))
}

pub(super) struct RunWriter {
    file: BufWriter<File>,
    block: Vec<u8>,
    last_key: Vec<u8>,
    lower_bound: Vec<u8>,
    blocks: Vec<u8>,
    indexes: Vec<(u64, u64)>,
    removals: u64,
}

impl RunWriter {
    pub fn create(path: &Path) -> Result<RunWriter> {
        let (block, last_key, lower_bound, blocks, indexes) = Default::default();
        let file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        Ok(RunWriter { file, block, last_key, lower_bound, blocks, indexes, removals: 0 })
    }

    /// Keys must ascend.
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let mut shared = key.iter().zip(&self.last_key).take_while(|(a, b)| a == b).count();
        if self.block.len() >= BLOCK_BYTES {
            self.end_block()?;
            self.lower_bound = key[..=shared].to_vec();
            shared = 0;
        }
        put_varint(&mut self.block, shared as u64);
        put_sized(&mut self.block, &key[shared..]);
        self.block.push(value.is_some().into());
        match value {
            Some(value) => put_sized(&mut self.block, value),
            None => self.removals += 1,
        }
        self.last_key.truncate(shared);
        self.last_key.extend_from_slice(&key[shared..]);
        match (index_of(key).expect("an entry names its index"), self.indexes.last_mut()) {
            (index, Some((last, entries))) if index == *last => *entries += 1,
            (index, _) => self.indexes.push((index, 1)),
        }
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        seal(&mut self.block);
        self.file.write_all(&self.block)?;
        put_varint(&mut self.blocks, self.block.len() as u64);
        put_sized(&mut self.blocks, &self.lower_bound);
        self.block.clear();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty()
    }

    /// Makes the file's content durable.
    pub fn finish(mut self) -> Result<()> {
        self.end_block()?;
        let mut directory = Vec::new();
        let indexes = self.indexes.iter().flat_map(|(index, entries)| [*index, *entries]);
        [self.removals, self.indexes.len() as u64]
            .into_iter()
            .chain(indexes)
            .for_each(|number| put_varint(&mut directory, number));
        directory.append(&mut self.blocks);
        seal(&mut directory);
        self.file.write_all(&directory)?;
        self.file.write_all(&(directory.len() as u64).to_be_bytes())?;
        Ok(self.file.into_inner().map_err(|error| error.into_error())?.sync_all()?)
    }
}

fn seal(bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(&xxh3_64(bytes).to_be_bytes());
}

pub(super) struct RunFile {
    pub id: u64,
    pub removals: u64,
    file: File,
    /// Sorted, each with its number of entries.
    indexes: Vec<(u64, u64)>,
    /// For each block, where it ends in the file, and where its lower bound is in `bounds`.
    blocks: Vec<(u64, Range<u32>)>,
    bounds: Vec<u8>,
}

impl RunFile {
    pub fn open(folder: &Path, id: u64) -> Result<RunFile> {
        let (indexes, blocks, bounds) = Default::default();
        let mut run = RunFile { id, removals: 0, file: File::open(path_of(folder, id))?, indexes, blocks, bounds };
        let end = run.file.metadata()?.len().checked_sub(8).ok_or_else(|| run.damaged())?;
        let length = take_u64(&mut run.read(end..end + 8)?.as_slice())
            .filter(|length| *length <= end)
            .ok_or_else(|| run.damaged())?;
        let directory = run.read_sealed(end - length..end)?;
        run.read_directory(&directory).ok_or_else(|| run.damaged())?;
        Ok(run)
    }

    fn read_directory(&mut self, mut bytes: &[u8]) -> Option<()> {
        self.removals = take_varint(&mut bytes)?;
        for _ in 0..take_varint(&mut bytes)? {
            self.indexes.push((take_varint(&mut bytes)?, take_varint(&mut bytes)?));
        }
        let mut end = 0;
        while !bytes.is_empty() {
            end += take_varint(&mut bytes)?;
            let bound_at = u32::try_from(self.bounds.len()).ok()?;
            self.bounds.extend_from_slice(take_sized(&mut bytes)?);
            self.blocks.push((end, bound_at..u32::try_from(self.bounds.len()).ok()?));
        }
        Some(())
    }

    pub fn size_bytes(&self) -> u64 {
        self.blocks.last().map_or(0, |(end, _)| *end)
    }

    /// How many entries each index has here.
    pub fn indexes(&self) -> impl Iterator<Item = (ContainerId, IndexId, u64)> {
        self.indexes.iter().map(|(index, entries)| ((index >> 32) as ContainerId, *index as IndexId, *entries))
    }

    /// The entries in a range of one index's keys, if the run may have any.
    pub fn layer(
        self: &Arc<Self>,
        keys: &Arc<ByteRange>,
        reverse: bool,
        cache: &Arc<Cache>,
    ) -> Option<Layer<ByteView>> {
        if index_of(&keys.start)
            .is_some_and(|wanted| self.indexes.binary_search_by_key(&wanted, |(index, _)| *index).is_err())
        {
            return None;
        }
        let bound = |(_, bound): &(u64, Range<u32>)| &self.bounds[bound.start as usize..bound.end as usize];
        let first = self.blocks.partition_point(|block| bound(block) <= keys.start.as_slice()).saturating_sub(1);
        let starts_before_end = |block: &_| keys.end.as_deref().is_none_or(|end| bound(block) < end);
        let more = count_leading(&self.blocks[first + 1..], starts_before_end);
        Some(Box::new(self.reading(first..first + 1 + more, keys.clone(), reverse, Some(cache.clone()))))
    }

    /// Every entry, read past the cache.
    pub fn all(self: &Arc<Self>) -> Layer<ByteView> {
        Box::new(self.reading(0..self.blocks.len(), Arc::new(ByteRange::ALL), false, None))
    }

    fn reading(
        self: &Arc<Self>,
        blocks: Range<usize>,
        keys: Arc<ByteRange>,
        reverse: bool,
        cache: Option<Arc<Cache>>,
    ) -> Reading {
        Reading { run: self.clone(), blocks, keys, reverse, cache, current: None }
    }

    fn block(&self, number: usize) -> Result<Block> {
        let start = number.checked_sub(1).map_or(0, |before| self.blocks[before].0);
        Block::unpack(&self.read_sealed(start..self.blocks[number].0)?).ok_or_else(|| self.damaged())
    }

    fn read_sealed(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = self.read(range)?;
        let (content, _) = bytes
            .split_last_chunk()
            .filter(|(content, sum)| xxh3_64(content).to_be_bytes() == **sum)
            .ok_or_else(|| self.damaged())?;
        bytes.truncate(content.len());
        Ok(bytes)
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        positioned_io::ReadAt::read_exact_at(&self.file, range.start, &mut bytes)?;
        Ok(bytes)
    }

    fn damaged(&self) -> Error {
        Error::Corrupt(format!("the index run {} fails its checks", self.id))
    }
}

/// A block with its keys written out in full.
pub(super) struct Block {
    bytes: ByteView,
    /// For each entry: where its key starts and ends, and where its value ends or zero if it is removed.
    slots: Vec<[u32; 3]>,
}

impl Block {
    fn unpack(mut packed: &[u8]) -> Option<Block> {
        let (mut bytes, mut slots) =
            (Vec::with_capacity(packed.len() * 3), Vec::<[u32; 3]>::with_capacity(packed.len() / 12));
        while !packed.is_empty() {
            let (start, shared) = (bytes.len() as u32, take_varint(&mut packed)? as usize);
            let last_start = slots.last().map_or(0, |[start, ..]| *start as usize);
            bytes.get(last_start..last_start.checked_add(shared)?)?;
            bytes.extend_from_within(last_start..last_start + shared);
            bytes.extend_from_slice(take_sized(&mut packed)?);
            let key_end = bytes.len() as u32;
            let is_present = *packed.split_off_first()? == 1;
            if is_present {
                bytes.extend_from_slice(take_sized(&mut packed)?);
            }
            slots.push([start, key_end, if is_present { bytes.len() as u32 } else { 0 }]);
        }
        Some(Block { bytes: ByteView::new(&bytes), slots })
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len() + self.slots.capacity() * size_of::<[u32; 3]>()
    }

    fn slots_in(&self, keys: &ByteRange) -> Range<usize> {
        let key = |[start, end, _]: &[u32; 3]| &self.bytes[*start as usize..*end as usize];
        let first = self.slots.partition_point(|slot| key(slot) < keys.start.as_slice());
        let rest = &self.slots[first..];
        first..first + keys.end.as_deref().map_or(rest.len(), |end| count_leading(rest, |slot| key(slot) < end))
    }

    fn entry(&self, slot: usize) -> (ByteView, Option<ByteView>) {
        let [start, key_end, value_end] = self.slots[slot].map(|at| at as usize);
        (self.bytes.slice(start..key_end), (value_end != 0).then(|| self.bytes.slice(key_end..value_end)))
    }
}

struct Reading {
    run: Arc<RunFile>,
    blocks: Range<usize>,
    keys: Arc<ByteRange>,
    reverse: bool,
    cache: Option<Arc<Cache>>,
    current: Option<(Arc<Block>, Range<usize>)>,
}

impl Iterator for Reading {
    type Item = Result<(ByteView, Option<ByteView>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = |range: &mut Range<usize>| if self.reverse { range.next_back() } else { range.next() };
        loop {
            if let Some((block, slots)) = &mut self.current
                && let Some(slot) = step(slots)
            {
                return Some(Ok(block.entry(slot)));
            }
            let number = step(&mut self.blocks)?;
            let block = match &self.cache {
                Some(cache) => cache.block(self.run.id, number, || self.run.block(number)),
                None => self.run.block(number).map(Arc::new),
            };
            match block {
                Ok(block) => self.current = Some((block.clone(), block.slots_in(&self.keys))),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
