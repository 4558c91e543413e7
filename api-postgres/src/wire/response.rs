//! The server's messages.

use bytes::BytesMut;
use orrery_net::json::{close, write_integer, write_name};
use pgwire::messages::Message;
use pgwire::messages::data::{FieldDescription, NoData, RowDescription};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use smallvec::SmallVec;

use super::{copy, sized};
use crate::error::{Error, Result, require};
use crate::language::check::CopyFormat;
use crate::language::expression::Environment;
use crate::language::plan::OutputColumn;
use crate::types::{Datum, binary, cast, json, text};

const MAX_REPORT_FIELD_BYTES: usize = 2000;
const MAX_ROW_BYTES: usize = 1 << 30;

pub fn put(out: &mut Vec<u8>, message: impl Message) {
    let mut bytes = BytesMut::new();
    match message.encode(&mut bytes) {
        Ok(()) => out.extend_from_slice(&bytes),
        Err(reason) => report(out, "ERROR", &crate::error::error!(PROGRAM_LIMIT, "{reason}")),
    }
}

/// For the messages that every prepared statement is answered with, and for rows. After an error none of it is written.
#[inline]
pub fn put_directly(out: &mut Vec<u8>, letter: u8, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    let start = out.len();
    out.extend_from_slice(&[letter, 0, 0, 0, 0]);
    write(out).inspect_err(|_| out.truncate(start))?;
    let length = (out.len() - start - 1) as u32;
    out[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// An error, or at a lower severity a notice.
pub fn report(out: &mut Vec<u8>, severity: &str, error: &Error) {
    let main = [(b'S', severity), (b'V', severity), (b'C', error.code()), (b'M', error.message())];
    let fields = main.into_iter().chain(error.fields().iter().map(|(field, text)| (*field as u8, text.as_str())));
    let fields = fields
        .map(|(field, text)| (field, text[..text.floor_char_boundary(MAX_REPORT_FIELD_BYTES)].replace('\0', "")))
        .collect();
    if matches!(severity, "ERROR" | "FATAL") {
        put(out, ErrorResponse::new(fields))
    } else {
        put(out, NoticeResponse::new(fields))
    }
}

/// What a statement says that it did.
#[derive(Clone, Copy)]
pub struct Tag(pub &'static str, pub Option<u64>);

impl Tag {
    pub fn write(self, out: &mut Vec<u8>) -> Result<()> {
        put_directly(out, if self.0.is_empty() { b'I' } else { b'C' }, |out| {
            out.extend_from_slice(self.0.as_bytes());
            if let Some(rows) = self.1 {
                out.extend_from_slice(if self.0 == "INSERT" { b" 0 " } else { b" " });
                write_integer(rows, out);
            }
            out.extend((!self.0.is_empty()).then_some(0));
            Ok(())
        })
    }
}

/// Which values are binary: none, all alike, or each as it says.
#[derive(Clone, Default)]
pub struct Formats(pub SmallVec<[bool; 16]>);

impl Formats {
    #[inline]
    pub fn is_binary(&self, at: usize) -> bool {
        self.0.get(at).or(self.0.first()).is_some_and(|is_binary| *is_binary)
    }
}

pub fn describe(out: &mut Vec<u8>, columns: Option<&[OutputColumn]>, formats: &Formats) {
    let Some(columns) = columns else { return put(out, NoData::new()) };
    let field = |(at, OutputColumn { name, of, modifier }): (usize, &OutputColumn)| {
        FieldDescription::new(name.clone(), 0, 0, of.oid(), of.size(), modifier.packed(), formats.is_binary(at).into())
    };
    put(out, RowDescription::new(columns.iter().enumerate().map(field).collect()));
}

/// How rows are written.
#[derive(Clone, Copy)]
pub enum Encoding<'a> {
    Rows(&'a Formats),
    Copy(&'a CopyFormat),
    /// One line each, for the web console.
    Json,
}

impl Encoding<'_> {
    pub fn write(
        self,
        row: &[Datum],
        columns: &[OutputColumn],
        environment: &Environment<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match self {
            Encoding::Rows(formats) => put_directly(out, b'D', |out| {
                let start = out.len();
                out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
                for (at, (value, column)) in row.iter().zip(columns).enumerate() {
                    let write = if formats.is_binary(at) { binary::write } else { text::write };
                    sized(value, out, |out| write(value, column.of, environment, out))?;
                    require!(
                        out.len() - start <= MAX_ROW_BYTES,
                        PROGRAM_LIMIT,
                        "a row may take {MAX_ROW_BYTES} bytes at most"
                    );
                }
                Ok(())
            }),
            Encoding::Copy(format) => put_directly(out, b'd', |out| {
                let write = |at: usize, out: &mut Vec<u8>| {
                    text::write(&row[at], columns[at].of, environment, out).map(|()| !row[at].is_null())
                };
                copy::write_line(format, columns.len(), write, out)
            }),
            Encoding::Json => {
                out.push(b'{');
                for (at, (value, column)) in row.iter().zip(columns).enumerate() {
                    // An object keeps only one field of a name.
                    match columns[..at].iter().filter(|earlier| earlier.name == column.name).count() {
                        0 => write_name(&column.name, out),
                        repeats => write_name(&format!("{} ({})", column.name, repeats + 1), out),
                    }
                    json::write(cast::to_json(value, column.of, environment)?.view(), None, out);
                    out.push(b',');
                }
                close(b'}', out);
                out.push(b'\n');
                Ok(())
            }
        }
    }
}
