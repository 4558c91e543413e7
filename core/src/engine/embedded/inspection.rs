//! What is checked before fjall opens its files, because fjall would repair some damage by dropping data in silence.
//!
//! It deletes a keyspace that has lost its file `current`, trusts the list of tables unchecked, and cuts a journal off
//! at the first entry that it cannot decode. It also refuses a last batch that a power cut left with a hole in it,
//! though nobody was promised that batch. This module reads these parts of fjall's format 3, all little-endian:
//!
//! ```text
//! current   the number N of the file vN that lists the tables u64 | that file's XXH3 u128
//! batch     01 | items u32 | sequence number u64 | item ... | 03 | the items' XXH3 u64 | "FJL" 03
//! item      02 | kind | compression | keyspace u64 | key length u16 | value length u32 | stored length u32 | key | value
//! ```

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use positioned_io::{ReadAt, WriteAt};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use super::layout::{Space, meta};
use super::witness;
use crate::bytes::take_array;
use crate::{Error, Result, Stamp};

const BUFFER_BYTES: usize = 256 << 10;
const TRAILER: &[u8; 4] = b"FJL\x03";

/// Fails on damage, and then has changed nothing. Otherwise it cuts off a batch that a crash left unfinished.
pub(super) fn prepare(store: &Path, acknowledged: Option<Stamp>) -> Result<()> {
    if !store.join("version").is_file() {
        return Err(damaged(&store.join("version")));
    }
    // fjall has one keyspace of its own.
    let keyspaces = numbered(&store.join("keyspaces"), "")?;
    if keyspaces.len() <= Space::ALL.len() {
        return Err(damaged(&store.join("keyspaces")));
    }
    keyspaces.iter().try_for_each(|(_, keyspace)| check_table_list(keyspace))?;

    let journals = numbered(store, ".jnl")?;
    if journals.is_empty() || journals.windows(2).any(|pair| pair[0].0 + 1 != pair[1].0) {
        return Err(Error::Corrupt("a journal is missing".into()));
    }
    let mut torn: Option<(&Path, u64)> = None;
    for (_, path) in &journals {
        let whole_bytes = whole_bytes(path)?;
        if let Some((earlier, _)) = torn.filter(|_| whole_bytes > 0) {
            return Err(damaged(earlier));
        }
        let tail = tail(path, whole_bytes)?;
        let last_record = acknowledged.map(|time| [meta::TIME, &time.0.to_be_bytes()].concat());
        if last_record.is_some_and(|record| memchr::memmem::find(&tail, &record).is_some()) {
            return Err(witness::writes_are_missing());
        }
        torn = torn.or((!tail.is_empty()).then_some((path.as_path(), whole_bytes)));
    }
    if let Some((path, whole_bytes)) = torn {
        let journal = File::options().write(true).open(path)?;
        journal.set_len(whole_bytes)?;
        journal.sync_all()?;
    }
    Ok(())
}

/// Writes the newest journals over themselves, and syncs them. It takes no new space.
///
/// After a failed fsync the system may drop the data and still show it to readers. Later commits would then stand
/// behind a hole. fjall may have begun another journal since the failure, so two are rewritten.
pub(super) fn rewrite_journals(store: &Path) -> Result<()> {
    numbered(store, ".jnl")?.iter().rev().take(2).try_for_each(|(_, path)| Ok(rewrite(path, whole_bytes(path)?)?))
}

/// Only for when the tables hold every write, and no other will come. The newest file stays, because without a journal
/// fjall would number its next writes from zero.
pub(super) fn empty_journal(store: &Path) -> io::Result<()> {
    let journal = File::options().write(true).open(newest_journal(store).ok_or(io::ErrorKind::NotFound)?)?;
    journal.set_len(0)?;
    journal.sync_all()
}

pub(super) fn newest_journal(store: &Path) -> Option<PathBuf> {
    Some(numbered(store, ".jnl").ok()?.pop()?.1)
}

pub(super) fn rewrite(path: &Path, length: u64) -> io::Result<()> {
    let (mut file, mut buffer) = (File::options().read(true).write(true).open(path)?, vec![0; BUFFER_BYTES]);
    for at in (0..length).step_by(BUFFER_BYTES) {
        let piece = &mut buffer[..(length - at).min(BUFFER_BYTES as u64) as usize];
        file.read_exact_at(at, piece)?;
        file.write_all_at(at, piece)?;
    }
    file.sync_all()
}

pub(super) fn file_checksum(path: &Path) -> io::Result<u128> {
    let (file, mut sum) = (File::open(path)?, Xxh3Default::new());
    let length = file.metadata()?.len();
    digest(&mut BufReader::with_capacity(BUFFER_BYTES, file), length, &mut sum)?;
    Ok(sum.digest128())
}

fn damaged(path: &Path) -> Error {
    Error::Corrupt(format!("{} is missing or fails its checks", path.display()))
}

/// The entries of a folder that are named by a number and `suffix`, in order.
fn numbered(folder: &Path, suffix: &str) -> Result<Vec<(u64, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.strip_suffix(suffix)?.parse::<u64>().ok());
        found.extend(number.map(|number| (number, entry.path())));
    }
    found.sort();
    Ok(found)
}

fn check_table_list(keyspace: &Path) -> Result<()> {
    let read = |path: &Path| match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(damaged(path)),
        outcome => Ok(outcome?),
    };
    let current = read(&keyspace.join("current"))?;
    let mut rest = current.as_slice();
    let (number, sum) = take_array(&mut rest).zip(take_array(&mut rest)).ok_or_else(|| damaged(keyspace))?;
    let list = keyspace.join(format!("v{}", u64::from_le_bytes(number)));
    if xxh3_128(&read(&list)?) == u128::from_le_bytes(sum) { Ok(()) } else { Err(damaged(&list)) }
}

/// The length of the sound batches with which a journal starts.
fn whole_bytes(path: &Path) -> Result<u64> {
    let mut journal = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let (mut whole_bytes, mut last_number, mut sum) = (0, None, Xxh3Default::new());
    loop {
        match read_batch(&mut journal, &mut sum) {
            // No checksum covers the sequence number, which decides whether a batch is replayed.
            Ok(Some((number, bytes))) if Some(number) > last_number => {
                (whole_bytes, last_number) = (whole_bytes + bytes, Some(number));
            }
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error.into()),
            _ => return Ok(whole_bytes),
        }
    }
}

/// Gives the sequence number and the length of a sound batch.
fn read_batch(journal: &mut impl BufRead, sum: &mut Xxh3Default) -> io::Result<Option<(u64, u64)>> {
    let [1, a, b, c, d, number @ ..] = read_array::<13>(journal)? else { return Ok(None) };
    let mut bytes = 26;
    sum.reset();
    for _ in 0..u32::from_le_bytes([a, b, c, d]) {
        let header = read_array::<21>(journal)?;
        let [2, .., key_low, key_high, _, _, _, _, a, b, c, d] = header else { return Ok(None) };
        let length = u64::from(u16::from_le_bytes([key_low, key_high])) + u64::from(u32::from_le_bytes([a, b, c, d]));
        sum.update(&header);
        digest(journal, length, sum)?;
        bytes += header.len() as u64 + length;
    }
    let end = read_array::<13>(journal)?;
    let is_sound = end[0] == 3 && end[1..9] == sum.digest().to_le_bytes() && end.ends_with(TRAILER);
    Ok(is_sound.then_some((u64::from_le_bytes(number), bytes)))
}

fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

fn digest(reader: &mut impl BufRead, mut length: u64, sum: &mut Xxh3Default) -> io::Result<()> {
    while length > 0 {
        let buffered = reader.fill_buf()?;
        let taken = length.min(buffered.len() as u64) as usize;
        if taken == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        sum.update(&buffered[..taken]);
        reader.consume(taken);
        length -= taken as u64;
    }
    Ok(())
}

/// What follows the sound batches, or nothing if that is the zeros with which a journal is created.
fn tail(path: &Path, start: u64) -> io::Result<Vec<u8>> {
    let (mut journal, mut tail) = (File::open(path)?, Vec::new());
    journal.seek(SeekFrom::Start(start))?;
    (&mut journal).take(BUFFER_BYTES as u64).read_to_end(&mut tail)?;
    if tail == vec![0; tail.len()] {
        return Ok(Vec::new());
    }
    journal.read_to_end(&mut tail).map(|_| tail)
}
