//! Writes the journal's empty space ahead of small commits.
//!
//! fjall's journal starts as a hole. An fsync that fills a part of one must also record the new blocks, which is a
//! second write to the disk. Paving writes back the very bytes that it has read, so it cannot change what the file holds.

use std::fs::File;
use std::path::{Path, PathBuf};

use positioned_io::{ReadAt, WriteAt};

use super::disk::Disk;
use super::inspection;

/// Larger groups take longer to write twice than their new blocks take to record.
const MAX_GROUP_BYTES: usize = 8 << 10;
const BYTES_BETWEEN_LOOKS: usize = 16 << 10;
const STRETCH_BYTES: usize = 512 << 10;
/// The system keeps a larger write in larger pages, and then writes a whole one for each fsync.
const PAGE_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Paver {
    bytes_since_look: usize,
    /// The journal, and the end of the last stretch in it.
    paved: Option<(PathBuf, u64)>,
}

impl Paver {
    /// A failure only leaves later commits slower. The next of them syncs what is written here.
    pub fn follow(&mut self, disk: &Disk, group_bytes: usize) {
        self.bytes_since_look = if group_bytes > MAX_GROUP_BYTES { 0 } else { self.bytes_since_look + group_bytes };
        if self.bytes_since_look >= BYTES_BETWEEN_LOOKS
            && let Some(_no_other_writer) = disk.journal.try_lock()
        {
            self.bytes_since_look = 0;
            self.pave(&disk.folder.store());
        }
    }

    fn pave(&mut self, store: &Path) -> Option<()> {
        let path = inspection::newest_journal(store)?;
        let mut journal = File::options().read(true).write(true).open(&path).ok()?;
        let paved = self.paved.as_ref().filter(|(journal, _)| *journal == path).map_or(0, |(_, end)| *end);
        let start = next_hole(&journal, paved).filter(|hole| *hole > paved)?;
        let mut stretch = vec![0; STRETCH_BYTES];
        let length = journal.read_at(start, &mut stretch).ok()?;
        self.paved = Some((path, start + length as u64));
        let mut pages = (start..).step_by(PAGE_BYTES).zip(stretch[..length].chunks(PAGE_BYTES));
        pages.try_for_each(|(at, page)| journal.write_all_at(at, page)).ok()
    }
}

#[cfg(target_os = "linux")]
fn next_hole(file: &File, from: u64) -> Option<u64> {
    rustix::fs::seek(file, rustix::fs::SeekFrom::Hole(from)).ok()
}

#[cfg(not(target_os = "linux"))]
fn next_hole(_: &File, _: u64) -> Option<u64> {
    None
}
