//! The file `ACKNOWLEDGED`: the time of a recent commit that is known to be durable, then its XXH3.
//!
//! A journal that has lost its end looks just like one that a crash cut short. This second record tells them apart.
//! It is written after the commit's fsync and never synced itself, so it may be behind the journal, but never ahead.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use positioned_io::WriteAt;
use xxhash_rust::xxh3::xxh3_64;

use super::folder::Folder;
use crate::bytes::{take_array, take_u64};
use crate::{Error, Result, Stamp};

const INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn read(folder: &Folder) -> Option<Stamp> {
    let bytes = fs::read(folder.witness_file()).ok()?;
    let mut rest = bytes.as_slice();
    let time = take_array(&mut rest)?;
    (take_u64(&mut rest)? == xxh3_64(&time)).then_some(Stamp(u64::from_be_bytes(time)))
}

pub(super) fn writes_are_missing() -> Error {
    Error::Corrupt(
        "the journal lacks writes that were acknowledged (to go on without them, copy the folder, delete its file \
         ACKNOWLEDGED and run `orrery check`)"
            .into(),
    )
}

pub(super) struct Witness {
    file: File,
    unwritten: Option<Stamp>,
    next_write: Instant,
}

impl Witness {
    pub fn open(folder: &Folder) -> Result<Witness> {
        let file = File::options().create(true).write(true).truncate(false).open(folder.witness_file())?;
        Ok(Witness { file, unwritten: None, next_write: Instant::now() })
    }

    pub fn note(&mut self, durable: Stamp) {
        self.unwritten = Some(durable);
    }

    /// How long the caller may sleep before it calls [`Witness::write_if_due`], if that matters.
    pub fn patience(&self) -> Option<Duration> {
        self.unwritten.map(|_| INTERVAL)
    }

    pub fn write_if_due(&mut self, now: Instant) {
        if now >= self.next_write {
            self.write();
            self.next_write = now + INTERVAL;
        }
    }

    /// A failure only leaves the record behind, which it is allowed to be.
    fn write(&mut self) {
        if let Some(time) = self.unwritten.take().map(|time| time.0.to_be_bytes()) {
            _ = self.file.write_all_at(0, [time, xxh3_64(&time).to_be_bytes()].as_flattened());
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.write();
    }
}
