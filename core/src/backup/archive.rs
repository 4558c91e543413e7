//! The backup file.
//!
//! ```text
//! file    "Orrery backup 1\n" | block ...
//! block   length u32 | XXH3 of the rest, seeded with the block's number u64 | records, as LZ4 after their size
//! record  a letter | its payload, after a varint length
//! ```
//!
//! The letters are `H` header (JSON), `C` container, `R` range, `L` commit (varints), `S` superseded item, `I` item
//! (as stored), and `E` end. So a block that is changed, lost or moved, and a file that is cut short, are all noticed.

use std::io::{self, Read};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Header, Record};
use crate::bytes::{put_sized, put_varint, take_sized, take_varint};
use crate::engine::Scan;
use crate::{Error, Item, Result, Stamp};

const MAGIC: &[u8; 16] = b"Orrery backup 1\n";
const BLOCK_BYTES: usize = 2 << 20;
/// LZ4 cannot shrink anything further.
const MAX_COMPRESSION: usize = 256;

/// The pieces of a file, to be written one after another.
pub struct Blocks {
    records: Scan<Record>,
    number: u64,
}

impl Blocks {
    pub(super) fn new(records: Scan<Record>) -> Blocks {
        Blocks { records, number: 0 }
    }
}

impl Iterator for Blocks {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Result<Vec<u8>>> {
        let mut records = Vec::new();
        while records.len() < BLOCK_BYTES {
            match self.records.next() {
                Some(Ok(record)) => write_record(&record, &mut records),
                Some(Err(error)) => {
                    // Whatever came next would follow a hole, so the file gets no end.
                    self.records = Box::new(std::iter::empty());
                    return Some(Err(error));
                }
                None if records.is_empty() => return None,
                None => break,
            }
        }
        let packed = lz4_flex::block::compress_prepend_size(&records);
        let (length, sum) = (packed.len() as u32, xxh3_64_with_seed(&packed, self.number));
        let magic: &[u8] = if self.number == 0 { MAGIC } else { &[] };
        self.number += 1;
        Some(Ok([magic, &length.to_be_bytes(), &sum.to_be_bytes(), &packed].concat()))
    }
}

fn write_record(record: &Record, out: &mut Vec<u8>) {
    let mut put = |letter: u8, payload: &[u8]| {
        out.push(letter);
        put_sized(out, payload);
    };
    let varints = |numbers: &[u64]| {
        let mut bytes = Vec::new();
        numbers.iter().for_each(|number| put_varint(&mut bytes, *number));
        bytes
    };
    match record {
        Record::Header(header) => put(b'H', &serde_json::to_vec(header).expect("the catalog's types are all JSON")),
        Record::Container(id) => put(b'C', &varints(&[u64::from(*id)])),
        Record::Range(id, head) => put(b'R', &varints(&[u64::from(*id), *head])),
        Record::Commit(lsn, time) => put(b'L', &varints(&[*lsn, time.0])),
        Record::Superseded(item) => put(b'S', item.as_bytes()),
        Record::Item(item) => put(b'I', item.as_bytes()),
        Record::End => put(b'E', &[]),
    }
}

fn take_record(bytes: &mut &[u8]) -> Option<Record> {
    let (letter, mut payload) = (*bytes.split_off_first()?, take_sized(bytes)?);
    let payload = &mut payload;
    Some(match letter {
        b'H' => Record::Header(serde_json::from_slice(payload).ok().filter(Header::is_sound)?.into()),
        b'C' => Record::Container(take_varint(payload)?.try_into().ok()?),
        b'R' => Record::Range(take_varint(payload)?.try_into().ok()?, take_varint(payload)?),
        b'L' => Record::Commit(take_varint(payload)?, Stamp(take_varint(payload)?)),
        b'S' => Record::Superseded(Item::from_untrusted(payload)?),
        b'I' => Record::Item(Item::from_untrusted(payload)?),
        b'E' => Record::End,
        _ => return None,
    })
}

/// The records of a file. They stop after [`Record::End`], or after an error.
pub fn read_archive(mut file: impl Read + Send + 'static) -> Result<Scan<Record>> {
    let mut magic = Vec::new();
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic != MAGIC {
        let is_other_version = magic.starts_with(b"Orrery backup ") && magic.len() == MAGIC.len();
        let problem = if is_other_version { "it was made by a newer Orrery" } else { "it is not an Orrery backup" };
        return Err(Error::Invalid(problem.into()));
    }
    let mut reader = Reader { file, number: 0, block: Vec::new(), at: 0 };
    let mut has_ended = false;
    Ok(Box::new(std::iter::from_fn(move || {
        let record = (!has_ended).then(|| reader.next_record())?;
        has_ended = matches!(record, Ok(Record::End) | Err(_));
        Some(record)
    })))
}

struct Reader<R> {
    file: R,
    /// Of the next block.
    number: u64,
    block: Vec<u8>,
    at: usize,
}

impl<R: Read> Reader<R> {
    fn next_record(&mut self) -> Result<Record> {
        if self.at == self.block.len() {
            (self.block, self.at) = (self.next_block()?, 0);
        }
        let mut rest = &self.block[self.at..];
        let record = take_record(&mut rest).ok_or_else(|| self.damaged())?;
        self.at = self.block.len() - rest.len();
        Ok(record)
    }

    fn next_block(&mut self) -> Result<Vec<u8>> {
        let cut_short = || Error::Corrupt("the backup is cut short".into());
        let mut head = [0; 12];
        self.file.read_exact(&mut head).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => cut_short(),
            _ => error.into(),
        })?;
        let ([a, b, c, d, sum @ ..], mut packed) = (head, Vec::new());
        let length = u32::from_be_bytes([a, b, c, d]);
        if (&mut self.file).take(length.into()).read_to_end(&mut packed)? < length as usize {
            return Err(cut_short());
        }
        let is_sound = xxh3_64_with_seed(&packed, self.number) == u64::from_be_bytes(sum);
        self.number += 1;
        let size = lz4_flex::block::uncompressed_size(&packed).ok();
        let size = size.filter(|(size, _)| is_sound && *size <= packed.len() * MAX_COMPRESSION);
        size.and_then(|(size, rest)| lz4_flex::block::decompress(rest, size).ok()).ok_or_else(|| self.damaged())
    }

    fn damaged(&self) -> Error {
        Error::Corrupt(format!("block {} of the backup fails its checks", self.number))
    }
}
