//! Batches as the .NET SDK sends and reads them: HybridRow rows in a RecordIO stream. All numbers are little-endian.
//!
//! ```text
//! stream = segment row, (record row, payload row)*
//! row    = 0x81, schema id (i32), presence bits, fixed columns, variable columns, sparse columns
//! ```
//!
//! A segment row holds its own length, and a record row the length and CRC-32 of the payload. A variable column is a
//! varint length and bytes. A sparse column is a type code, a varint for its name, and the value; the varint is the
//! column's position in the schema from 1, or the schema's number of names plus the length of a name that follows.

use std::borrow::Cow;

use crate::error::{Error, Result};

const VERSION: u8 = 0x81;
const SEGMENT_SCHEMA: i32 = 2_147_473_648;
const RECORD_SCHEMA: i32 = 2_147_473_649;
const OPERATION_SCHEMA: i32 = 2_145_473_648;
const RESULT_SCHEMA: i32 = 2_145_473_649;
const BARE_SEGMENT_BYTES: usize = 10;

const FALSE: u8 = 2;
const TRUE: u8 = 3;
const INT32: u8 = 7;
const UINT32: u8 = 11;
const FLOAT64: u8 = 16;
const UTF8: u8 = 20;

const IF_MATCH: usize = 9;
const IF_NONE_MATCH: usize = 10;
const MINIMAL_RETURN: usize = 12;
/// The operation schema's twelve names and the empty one.
const OPERATION_NAMES: usize = 13;
const RETRY_AFTER: u8 = 5;
const REQUEST_CHARGE: u8 = 6;

/// One operation of a batch, in either format.
#[derive(Debug, Default, PartialEq)]
pub struct OperationRow<'a> {
    pub kind: &'a str,
    pub partition_key: Option<Cow<'a, str>>,
    pub id: Option<&'a str>,
    pub body: Option<&'a [u8]>,
    /// A patch's condition, if it is not in the body.
    pub condition: Option<&'a str>,
    pub if_match: Option<&'a str>,
    pub if_none_match: Option<&'a str>,
    pub wants_no_body: bool,
}

#[derive(Default)]
pub struct ResultRow {
    pub status: u16,
    pub substatus: u32,
    pub etag: Option<String>,
    pub body: Option<Vec<u8>>,
    pub charge: f64,
    pub retry_after_ms: Option<u32>,
    /// Why it failed. Only JSON has a place for this.
    pub message: Option<String>,
}

pub fn is_hybrid_row(body: &[u8]) -> bool {
    body.first() == Some(&VERSION)
}

pub fn read_operations(stream: &[u8]) -> Result<Vec<OperationRow<'_>>> {
    Input(stream).operations().ok_or_else(|| Error::bad_request("The batch is not a valid HybridRow stream."))
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn int32(&mut self) -> Option<i32> {
        Some(i32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn varint(&mut self) -> Option<usize> {
        let length = self.0.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
        Some(self.take(length)?.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        self.varint().and_then(|length| self.take(length))
    }

    fn row_header(&mut self, schema: i32) -> Option<()> {
        (self.byte()? == VERSION && self.int32()? == schema).then_some(())
    }

    fn operations(mut self) -> Option<Vec<OperationRow<'a>>> {
        self.row_header(SEGMENT_SCHEMA)?;
        self.byte()?;
        let segment_bytes = usize::try_from(self.int32()?).ok()?;
        self.take(segment_bytes.checked_sub(BARE_SEGMENT_BYTES)?)?;
        let mut operations = Vec::new();
        while !self.0.is_empty() {
            self.row_header(RECORD_SCHEMA)?;
            let (length, checksum) = (self.int32()?.try_into().ok()?, self.int32()? as u32);
            operations.push(Input(self.take(length).filter(|row| crc32fast::hash(row) == checksum)?).operation()?);
        }
        Some(operations)
    }

    fn operation(mut self) -> Option<OperationRow<'a>> {
        self.row_header(OPERATION_SCHEMA)?;
        let (present, kind, _resource_type) = (self.byte()?, self.int32()?, self.int32()?);
        let kind = match kind {
            0 => "Create",
            1 => "Patch",
            2 => "Read",
            4 => "Delete",
            5 => "Replace",
            20 => "Upsert",
            _ => return None,
        };
        let mut variable = [None; 5];
        for (position, column) in variable.iter_mut().enumerate() {
            if present & 4 << position != 0 {
                *column = Some(self.sized()?);
            }
        }
        let [partition_key, _hash, id, _binary_id, body] = variable;
        let text = |column: Option<&'a [u8]>| column.map(str::from_utf8).transpose().ok();
        let mut row = OperationRow {
            kind,
            partition_key: text(partition_key)?.map(Cow::from),
            id: text(id)?,
            body,
            ..Default::default()
        };
        while let Some(code) = self.byte() {
            let name = self.varint()?;
            self.take(name.saturating_sub(OPERATION_NAMES))?;
            match (code, name) {
                (UTF8, IF_MATCH) => row.if_match = text(Some(self.sized()?))?,
                (UTF8, IF_NONE_MATCH) => row.if_none_match = text(Some(self.sized()?))?,
                (TRUE, MINIMAL_RETURN) => row.wants_no_body = true,
                (UTF8, _) => _ = self.sized()?,
                (INT32, _) => _ = self.int32()?,
                (FALSE | TRUE, _) => {}
                _ => return None,
            }
        }
        Some(row)
    }
}

pub fn write_results(results: &[ResultRow]) -> Vec<u8> {
    let mut stream = row_header(SEGMENT_SCHEMA);
    stream.push(1);
    stream.extend((BARE_SEGMENT_BYTES as u32).to_le_bytes());
    for row in results.iter().map(result_row) {
        stream.extend(row_header(RECORD_SCHEMA));
        stream.extend([row.len() as u32, crc32fast::hash(&row)].map(u32::to_le_bytes).as_flattened());
        stream.extend(row);
    }
    stream
}

fn row_header(schema: i32) -> Vec<u8> {
    [VERSION].into_iter().chain(schema.to_le_bytes()).collect()
}

fn result_row(result: &ResultRow) -> Vec<u8> {
    let mut row = row_header(RESULT_SCHEMA);
    row.push(0b11 | u8::from(result.etag.is_some()) << 2 | u8::from(result.body.is_some()) << 3);
    row.extend([result.status.into(), result.substatus].map(u32::to_le_bytes).as_flattened());
    for column in [result.etag.as_ref().map(String::as_bytes), result.body.as_deref()].into_iter().flatten() {
        let mut length = column.len();
        while length >= 0x80 {
            row.push(length as u8 | 0x80);
            length >>= 7;
        }
        row.push(length as u8);
        row.extend(column);
    }
    if let Some(wait) = result.retry_after_ms {
        row.extend([UINT32, RETRY_AFTER]);
        row.extend(wait.to_le_bytes());
    }
    row.extend([FLOAT64, REQUEST_CHARGE]);
    row.extend(result.charge.to_le_bytes());
    row
}
