//! The list of run files: adding one for each generation of index entries, and merging them so that they stay few.
//!
//! The list is stored in `meta` together with the watermark, after the files that it names are durable.

use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use fjall::{OwnedWriteBatch, PersistMode};

use super::disk::Disk;
use super::folder::sync_folder;
use super::layout::{self, meta};
use super::recent::Generation;
use super::run_file::{RunFile, RunWriter, path_of};
use crate::bytes::take_array;
use crate::engine::merge::newest_of;
use crate::index::Entry;
use crate::{Catalog, Result, Stamp};

const MIN_MERGED_RUNS: usize = 4;
const ENTRIES_PER_STEP: usize = 50_000;

pub(super) struct Runs {
    /// The oldest first.
    pub files: Vec<Arc<RunFile>>,
    /// The entries of all commits up to this time are in the files.
    pub watermark: Stamp,
    /// The files before this one are being merged, or are older than those.
    pub first_free: usize,
    next_id: u64,
    disk: Arc<Disk>,
}

impl Runs {
    /// Also removes the files that a crash left behind.
    pub fn open(disk: Arc<Disk>) -> Result<Runs> {
        let list = disk.meta.get(meta::RUNS)?.unwrap_or_else(|| [0; 8].into());
        let (watermark, ids) = list.as_chunks().0.split_first().ok_or_else(|| layout::damaged("the list of runs"))?;
        let ids: Vec<_> = ids.iter().copied().map(u64::from_be_bytes).collect();
        let folder = disk.folder.runs();
        let files = ids.iter().map(|id| RunFile::open(&folder, *id).map(Arc::new)).collect::<Result<_>>()?;
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            if !ids.iter().any(|id| path == path_of(&folder, *id)) {
                fs::remove_file(path)?;
            }
        }
        let (watermark, next_id) = (Stamp(u64::from_be_bytes(*watermark)), ids.iter().max().map_or(0, |id| id + 1));
        disk.watermark.store(watermark.0, SeqCst);
        Ok(Runs { files, watermark, first_free: 0, next_id, disk })
    }

    /// Adds the entries of the commits up to `time`.
    pub fn write_out(&mut self, generation: &Generation, time: Stamp, catalog: Arc<Catalog>) -> Result<()> {
        let mut draft = self.draft(catalog, self.files.is_empty())?;
        generation.each_final(|key, value| draft.push(key, value))?;
        self.replace(self.files.len()..self.files.len(), draft, time)
    }

    /// Adds a finished file, in one step with `batch`.
    pub fn adopt(&mut self, run: tempfile::TempPath, watermark: Stamp, batch: OwnedWriteBatch) -> Result<()> {
        let (id, folder) = (self.next_id, self.disk.folder.runs());
        self.next_id += 1;
        run.persist(path_of(&folder, id)).map_err(|refusal| refusal.error)?;
        sync_folder(&folder)?;
        let added = Arc::new(RunFile::open(&folder, id)?);
        self.list(self.files.len()..self.files.len(), Some(added), watermark, batch)
    }

    /// The files that are worth merging now.
    pub fn due_for_merge(&self, catalog: &Catalog) -> Option<Range<usize>> {
        let (mut entries, mut dead) = (0, 0);
        for file in &self.files {
            for (container, index, count) in file.indexes() {
                entries += count;
                dead += if is_live(catalog, container, index) { 0 } else { count };
            }
            // A removal is dead, and so is the entry that it removes.
            dead += 2 * file.removals;
        }
        if self.first_free == 0 && dead * 2 > entries {
            return Some(0..self.files.len());
        }
        // The newest files join the one before them once they have about its size together.
        let mut first = self.files.len().checked_sub(1)?;
        let mut bytes = self.files[first].size_bytes();
        while first > self.first_free && self.files[first - 1].size_bytes() <= bytes + bytes / 2 {
            first -= 1;
            bytes += self.files[first].size_bytes();
        }
        (self.files.len() - first >= MIN_MERGED_RUNS).then_some(first..self.files.len())
    }

    pub fn begin_merge(&mut self, files: Range<usize>, catalog: Arc<Catalog>) -> Result<Merge> {
        let entries = Box::new(newest_of(self.files[files.clone()].iter().rev().map(RunFile::all).collect(), false));
        Ok(Merge { draft: self.draft(catalog, files.start == 0)?, entries, files })
    }

    pub fn finish_merge(&mut self, merge: Merge) -> Result<()> {
        self.replace(merge.files, merge.draft, self.watermark)
    }

    fn draft(&mut self, catalog: Arc<Catalog>, is_oldest: bool) -> Result<Draft> {
        let id = self.next_id;
        self.next_id += 1;
        let path = tempfile::TempPath::try_from_path(path_of(&self.disk.folder.runs(), id))?;
        Ok(Draft { id, writer: RunWriter::create(&path)?, path, catalog, is_oldest, last_index: ([0; 8], false) })
    }

    fn replace(&mut self, replaced: Range<usize>, mut draft: Draft, watermark: Stamp) -> Result<()> {
        let folder = self.disk.folder.runs();
        let mut added = None;
        if !draft.writer.is_empty() {
            draft.writer.finish()?;
            sync_folder(&folder)?;
            added = Some(Arc::new(RunFile::open(&folder, draft.id)?));
            draft.path.disable_cleanup(true);
        }
        self.list(replaced, added, watermark, self.disk.database.batch())
    }

    fn list(
        &mut self,
        replaced: Range<usize>,
        added: Option<Arc<RunFile>>,
        watermark: Stamp,
        batch: OwnedWriteBatch,
    ) -> Result<()> {
        let (folder, mut files) = (self.disk.folder.runs(), self.files.clone());
        let retired: Vec<_> = files.splice(replaced, added).collect();

        // The sync also covers every earlier commit, so no entry is more durable than its item.
        let list: Vec<_> =
            [watermark.0].into_iter().chain(files.iter().map(|file| file.id)).flat_map(u64::to_be_bytes).collect();
        let mut batch = batch.durability(Some(PersistMode::SyncData));
        batch.insert(&self.disk.meta, meta::RUNS, list);
        self.disk.write(batch)?;
        self.disk.watermark.store(watermark.0, SeqCst);
        (self.files, self.watermark) = (files, watermark);
        // Older snapshots go on reading them through their open handles. One that stays is removed at the next start.
        retired.iter().for_each(|file| _ = fs::remove_file(path_of(&folder, file.id)));
        Ok(())
    }
}

fn is_live(catalog: &Catalog, container: u32, index: u32) -> bool {
    catalog.container_by_id(container).is_some_and(|container| container.has_index_id(index))
}

/// A file that is being written, and is removed unless it is finished. It leaves out what nobody can read any more.
struct Draft {
    id: u64,
    writer: RunWriter,
    path: tempfile::TempPath,
    catalog: Arc<Catalog>,
    is_oldest: bool,
    last_index: ([u8; 8], bool),
}

impl Draft {
    fn push(&mut self, mut key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let whole_key = key;
        if !key.starts_with(&self.last_index.0) {
            self.last_index.0.copy_from_slice(&key[..8]);
            let container = u32::from_be_bytes(take_array(&mut key).expect("an entry names its container"));
            self.last_index.1 = is_live(&self.catalog, container, Entry::index_id(key));
        }
        if self.last_index.1 && (value.is_some() || !self.is_oldest) {
            self.writer.push(whole_key, value)
        } else {
            Ok(())
        }
    }
}

/// A merge goes in steps, so that generations can be written out meanwhile.
pub(super) struct Merge {
    pub files: Range<usize>,
    entries: crate::engine::merge::Layer<byteview::ByteView>,
    draft: Draft,
}

impl Merge {
    /// Returns whether there is more to do.
    pub fn step(&mut self) -> Result<bool> {
        for _ in 0..ENTRIES_PER_STEP {
            let Some((key, value)) = self.entries.next().transpose()? else { return Ok(false) };
            self.draft.push(&key, value.as_deref())?;
        }
        Ok(true)
    }
}
