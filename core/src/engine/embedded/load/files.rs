//! Gives a load's rows their log numbers, and writes its files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};

use byteview::ByteView;
use tempfile::TempPath;

use super::super::disk::Disk;
use super::super::layout::{self, Block, key_in};
use super::super::run_file::RunWriter;
use super::Marker;
use crate::catalog::{Container, ContainerId};
use crate::engine::{Snapshot, Stats};
use crate::index::BY_POSITION;
use crate::load::{Load, Pile, Record, Run, RunBuilder};
use crate::partition::RangeId;
use crate::{Error, Item, Result, Stamp};

/// A reader of the log holds all the items of one number at once.
const ROWS_PER_LSN: usize = 1000;
const BYTES_PER_LSN: usize = 1 << 20;
const HANDED_BYTES: usize = 256 << 10;
const LSN_BYTES: usize = size_of::<u64>();

/// What the committer needs to finish a load.
pub(in super::super) struct Files {
    pub marker: Marker,
    /// With the load in them.
    pub stats: Vec<(ContainerId, Stats)>,
    /// How many log numbers it takes.
    pub numbers: usize,
    /// The index entries, as a run file that has no id yet.
    pub run: TempPath,
    /// In the order of the log's keys: each row's log number and key, with its hash. Its version stands for its row.
    logs: Vec<(ContainerId, RangeId, Arc<Run>)>,
}

/// Also gives what makes fjall take in the items and the claims.
pub(super) fn write<'a>(
    loads: &[Arc<Load>],
    state: &Arc<dyn Snapshot>,
    disk: &'a Disk,
    is_stopping: &AtomicBool,
) -> Result<(Files, impl FnOnce() -> Result<()> + use<'a>)> {
    let mut loads = loads.to_vec();
    loads.sort_by_key(|load| load.container.id);
    let (mut items, mut claims) = (disk.items.start_ingestion()?, disk.keys.start_ingestion()?);
    let run = tempfile::NamedTempFile::new_in(disk.folder.runs())?.into_temp_path();
    let mut entries = RunWriter::create(&run)?;
    let mut files = Files { marker: Marker::default(), stats: Vec::new(), numbers: 0, run, logs: Vec::new() };
    let (to_fjall, handed) = sync_channel::<Vec<(ByteView, ByteView)>>(4);
    std::thread::scope(|scope| {
        let (files, loads) = (&mut files, &loads);
        let merge = move || {
            for loads in loads.chunk_by(|a, b| a.container.id == b.container.id) {
                let id = loads[0].container.id;
                let positions = number(loads, &*state.stats(&loads[0].container)?, files, &to_fjall, is_stopping)?;
                write_entries(id, &positions, &Pile::together(loads.iter().map(|load| &load.entries)), &mut entries)?;
            }
            drop(to_fjall);
            entries.finish()
        };
        let merging = std::thread::Builder::new().spawn_scoped(scope, merge)?;
        let written = handed.into_iter().flatten().try_for_each(|(key, item)| items.write(key, item));
        let merged = merging.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        written.map_err(Error::from).and(merged)
    })?;
    for loads in loads.chunk_by(|a, b| a.container.id == b.container.id) {
        let id = loads[0].container.id;
        each_key(&Pile::together(loads.iter().map(|load| &load.claims)), |claim| {
            Ok(claims.write(&*key_in(id, &[b"u", claim.key]), claim.value)?)
        })?;
    }
    Ok((files, move || Ok(items.finish().and_then(|()| claims.finish())?)))
}

/// One range's share of a load.
struct Share {
    lsn: u64,
    /// Of those with that number.
    rows: usize,
    bytes: usize,
    positions: RunBuilder,
}

/// Hands on the items of one container, and gives their positions in the log.
fn number(
    loads: &[Arc<Load>],
    stats: &Stats,
    files: &mut Files,
    to_fjall: &SyncSender<Vec<(ByteView, ByteView)>>,
    is_stopping: &AtomicBool,
) -> Result<Pile> {
    let (container, mut stats): (&Container, _) = (&loads[0].container, stats.clone());
    let heads = container.ranges.iter().map(|range| (range.clone(), stats.head(range)));
    files.marker.0.push((container.id, heads.collect()));
    let share = |_| Share { lsn: 0, rows: ROWS_PER_LSN, bytes: 0, positions: RunBuilder::new(&loads[0].scratch, 1) };
    let mut shares: Vec<Share> = container.ranges.iter().map(share).collect();
    let (mut batch, mut batch_bytes, mut position) = (Vec::new(), 0, Vec::new());
    let hand_on = |batch| to_fjall.send(batch).ok().filter(|()| !is_stopping.load(Relaxed)).ok_or(Error::Cancelled);
    each_key(&Pile::together(loads.iter().map(|load| &load.items)), |record| {
        let item = Item::from_bytes(record.value.into())?;
        let (at, hash) = (container.position_of(item.hash()), item.hash());
        let share = &mut shares[at];
        if share.rows >= ROWS_PER_LSN || share.bytes >= BYTES_PER_LSN {
            (share.lsn, share.rows, share.bytes) = (stats.advance(&container.ranges[at]), 0, 0);
            files.numbers += 1;
        }
        (share.rows, share.bytes) = (share.rows + 1, share.bytes + record.value.len());
        share.lsn.to_be_bytes().as_slice().clone_into(&mut position);
        position.extend_from_slice(record.key);
        share.positions.push(Record { key: &position, value: hash, row: item.version().0 })?;
        stats.count(None, Some(&item));
        batch.push((ByteView::fused(&container.id.to_be_bytes(), record.key), item.with_lsn(share.lsn).into_bytes()));
        batch_bytes += record.value.len();
        if batch_bytes >= HANDED_BYTES {
            batch_bytes = 0;
            let next = Vec::with_capacity(batch.len() * 5 / 4);
            hand_on(std::mem::replace(&mut batch, next))?;
        }
        Ok(())
    })?;
    hand_on(batch)?;
    files.stats.push((container.id, stats));
    let first = files.logs.len();
    for (range, share) in container.ranges.iter().zip(shares) {
        files.logs.push((container.id, range.id, share.positions.finish()?));
    }
    files.logs[first..].sort_by_key(|(_, range, _)| *range);
    Ok(Pile::of(files.logs[first..].iter().map(|(.., run)| run.clone())))
}

fn write_entries(container: ContainerId, positions: &Pile, others: &Pile, out: &mut RunWriter) -> Result<()> {
    positions
        .each(|entry| out.push(&key_in(container, &[&BY_POSITION.to_be_bytes(), entry.key]), Some(entry.value)))?;
    each_key(others, |entry| out.push(&key_in(container, &[entry.key]), Some(entry.value)))
}

/// A row may give an entry or a claim twice. No two rows do, once their transaction has taken them in.
fn each_key(pile: &Pile, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
    let (mut last_key, mut last_row) = (Vec::new(), 0);
    pile.each(|record| {
        if last_key == record.key {
            return if last_row == record.row { Ok(()) } else { Err(Error::ItemExists) };
        }
        record.key.clone_into(&mut last_key);
        last_row = record.row;
        visit(record)
    })
}

impl Files {
    /// Has fjall take in the log, with one time for each number. It is written last, since these must follow every
    /// commit that readers have seen.
    pub fn take_in_log(&self, disk: &Disk, commit: Stamp, times: &[Stamp]) -> Result<()> {
        let (mut log, mut times) = (disk.log.start_ingestion()?, times.iter());
        for (container, range, positions) in &self.logs {
            let mut block = Block::default();
            let mut end = |block: &mut Block| {
                let key = layout::block_key(*container, *range, block.last_lsn);
                let written = if block.bytes.is_empty() { Ok(()) } else { log.write(&*key, &block.bytes[..]) };
                block.bytes.clear();
                written
            };
            Pile::of([positions.clone()].into_iter()).each(|position| {
                let (lsn, key) = position.key.split_first_chunk::<LSN_BYTES>().expect("it starts with its number");
                if u64::from_be_bytes(*lsn) != block.last_lsn {
                    end(&mut block)?;
                    block.begin_record(u64::from_be_bytes(*lsn), commit, *times.next().expect("each number has one"));
                }
                block.push_insertion(Stamp(position.row), key);
                Ok(())
            })?;
            end(&mut block)?;
        }
        Ok(log.finish()?)
    }
}
