//! What a client sends to COPY: cut into lines, and these read as rows.

use bytes::Bytes;
use orrery_core::value::Encoded;
use orrery_core::{Budget, Clock};
use pgwire::messages::copy::CopyInResponse;

use crate::catalog::Table;
use crate::error::{Error, Field, Result, bail, code, error, excerpt, require};
use crate::execute::write::checked_body;
use crate::language::check::CopyIn;
use crate::language::expression::{Environment, Frame};
use crate::types::cast::{self, Coercion};
use crate::types::{Datum, Modifier, Row, text};
use crate::wire::copy::{Fields, Lines};
use crate::wire::response::put;
use crate::wire::{Decoder, Link, MAX_MESSAGE_BYTES};

/// So much is read between two chances for other clients.
pub const PIECE_BYTES: usize = 64 << 10;

pub fn in_line(error: Error, table: &Table, number: u64) -> Error {
    error.with(Field::Context, format!("COPY {}, line {number}", table.name()))
}

/// The client's data.
pub struct Input<'a> {
    pub copy: &'a CopyIn,
    pub budget: &'a Budget,
    link: &'a mut Link,
    lines: Lines,
    /// What is left of the last message.
    data: Bytes,
    is_complete: bool,
    skips_header: bool,
    pub rows: u64,
}

/// Whole lines.
#[derive(Default)]
pub struct Chunk {
    text: Vec<u8>,
    /// The length and the number of each.
    lines: Vec<(usize, u64)>,
    /// What is wrong with the line after them.
    fault: Option<Error>,
}

impl<'a> Input<'a> {
    pub async fn start(copy: &'a CopyIn, budget: &'a Budget, link: &'a mut Link) -> Result<Input<'a>> {
        put(&mut link.out, CopyInResponse::new(0, copy.targets.len() as i16, vec![0; copy.targets.len()]));
        link.flush().await?;
        let (lines, data, is_complete, rows) = Default::default();
        Ok(Input { copy, budget, link, lines, data, is_complete, skips_header: copy.format.has_header, rows })
    }

    /// About so many bytes, or nothing at the end.
    pub async fn next(&mut self, bytes: usize) -> Result<Option<Chunk>> {
        if self.is_complete {
            return Ok(None);
        }
        tokio::task::yield_now().await;
        let mut chunk = Chunk { text: Vec::with_capacity(bytes + 2 * PIECE_BYTES), ..Chunk::default() };
        while !self.is_complete && chunk.text.len() + chunk.lines.len() < bytes {
            if self.data.is_empty() {
                self.receive().await?;
            }
            self.budget.tick()?;
            self.lines.push(&self.data.split_to(self.data.len().min(PIECE_BYTES)));
            chunk.fault = self.take_lines(&mut chunk).err();
            self.is_complete |= chunk.fault.is_some();
        }
        self.rows += chunk.lines.len() as u64;
        Ok(self.budget.check().map(|()| Some(chunk))?)
    }

    fn take_lines(&mut self, chunk: &mut Chunk) -> Result<()> {
        loop {
            let (next, CopyIn { table, format, .. }) = (self.lines.number + 1, self.copy);
            let line = self.lines.next(format, self.is_complete).map_err(|error| in_line(error, table, next))?;
            let Some((line, number)) = line else { return Ok(()) };
            let decoded = format.decode.map(|decode| decode(line));
            let line = decoded.as_ref().map_or(line, |text| text.as_bytes());
            if !std::mem::take(&mut self.skips_header) {
                chunk.text.extend_from_slice(line);
                chunk.lines.push((line.len(), number));
            } else if format.matches_header {
                match_header(self.copy, line).map_err(|error| in_line(error, table, number))?;
            }
        }
    }

    async fn receive(&mut self) -> Result<()> {
        match self.link.receive(MAX_MESSAGE_BYTES).await? {
            (b'd', data) => self.data = data,
            (b'c', _) => self.is_complete = true,
            (b'f', reason) => bail!(QUERY_CANCELED, "COPY from stdin failed: {}", Decoder(&reason).string()?),
            (b'H' | b'S', _) => {}
            (letter, _) => bail!(PROTOCOL_VIOLATION, "unexpected message type 0x{letter:02X} during COPY from stdin"),
        }
        Ok(())
    }
}

fn match_header(CopyIn { table, targets, format, .. }: &CopyIn, line: &[u8]) -> Result<()> {
    let (mut fields, mut names, mut scratch) = (Fields { format, rest: Some(line) }, Vec::new(), Vec::new());
    while let Some(rest) = fields.rest.filter(|_| names.len() <= targets.len()) {
        names.push(fields.next(rest, usize::MAX, &mut scratch)?.map(|name| String::from_utf8_lossy(name).into_owned()));
    }
    let expected = targets.len();
    require!(names.len() == expected, BAD_COPY_FORMAT, "wrong number of fields in header line: expected {expected}");
    for (given, wanted) in names.iter().zip(targets.iter().map(|place| &table.columns[*place].name)) {
        let shown = excerpt(given.as_deref().unwrap_or_default());
        require!(
            given.as_ref() == Some(wanted),
            BAD_COPY_FORMAT,
            "column name mismatch in header line: got \"{shown}\", expected \"{wanted}\""
        );
    }
    Ok(())
}

pub struct Parser<'a> {
    copy: &'a CopyIn,
    frame: Frame<'a>,
    clock: &'a Clock,
    row: Row,
    scratch: Vec<u8>,
}

impl<'a> Parser<'a> {
    pub fn new(copy: &'a CopyIn, environment: &'a Environment<'a>, clock: &'a Clock) -> Parser<'a> {
        let row = Row::nulls(copy.table.columns.len());
        Parser { copy, frame: Frame::new(environment), clock, row, scratch: Vec::new() }
    }

    pub fn each_body(&mut self, chunk: Chunk, mut visit: impl FnMut(u64, Encoded) -> Result<()>) -> Result<()> {
        let (mut rest, copy) = (&chunk.text[..], self.copy);
        for (length, number) in chunk.lines {
            let line;
            (line, rest) = rest.split_at(length);
            let explained = |error: Error| match likely_cause(copy, line, number, &error) {
                Some(hint) => error.with(Field::Hint, hint),
                None => error,
            };
            visit(number, self.body(line, number).map_err(explained)?)?;
        }
        chunk.fault.map_or(Ok(()), Err)
    }

    fn body(&mut self, line: &[u8], number: u64) -> Result<Encoded> {
        let (CopyIn { table, targets, defaults, format }, environment) = (self.copy, self.frame.environment);
        let context = |error: Error, part: &str, text: &[u8]| {
            let text = excerpt(&String::from_utf8_lossy(text));
            error.with(Field::Context, format!("COPY {}, line {number}{part}: \"{text}\"", table.name()))
        };
        let in_line = |error: Error| context(error, "", line);
        let mut fields = Fields { format, rest: Some(line) };
        for (at, place) in targets.iter().enumerate() {
            let column = &table.columns[*place];
            let rest = fields
                .rest
                .ok_or_else(|| in_line(error!(BAD_COPY_FORMAT, "missing data for column \"{}\"", column.name)))?;
            self.row.0[*place] = match fields.next(rest, at, &mut self.scratch).map_err(in_line)? {
                None => Datum::Null,
                Some(field) => {
                    let mut value = text::utf8(field).and_then(|field| text::parse(field, column.of, environment));
                    if column.modifier != Modifier::None {
                        value = value.and_then(|value| cast::modify(value, column.modifier, Coercion::Assignment));
                    }
                    value.map_err(|error| context(error, &format!(", column {}", column.name), field))?
                }
            };
        }
        let mut finish = || {
            require!(fields.rest.is_none(), BAD_COPY_FORMAT, "extra data after last expected column");
            for (place, default) in defaults {
                self.row.0[*place] = default.evaluate(&[], &self.frame)?;
            }
            checked_body(table, &self.row, None, self.clock, environment)
        };
        finish().map_err(in_line)
    }
}

/// What a file that people saved often has, if that may be why its line is refused.
fn likely_cause(
    CopyIn { table, targets, format, .. }: &CopyIn,
    line: &[u8],
    number: u64,
    error: &Error,
) -> Option<String> {
    let (text, is_first) = (String::from_utf8_lossy(line).to_lowercase(), number == 1 + u64::from(format.has_header));
    let fields = |delimiter: u8| text.split(char::from(delimiter)).count();
    let is_named = |place: &usize| text.contains(&table.columns[*place].name.to_lowercase());
    let other_delimiter =
        [(b',', "','"), (b';', "';'"), (b'\t', "E'\\t'"), (b'|', "'|'")].into_iter().find(|(byte, _)| {
            fields(format.delimiter) != targets.len() && targets.len() > 1 && fields(*byte) == targets.len()
        });
    Some(match () {
        _ if error.code() == code::NOT_IN_REPERTOIRE && line.contains(&0) => {
            "The data may be UTF-16. Save it as UTF-8.".into()
        }
        _ if error.code() == code::NOT_IN_REPERTOIRE => "Save the data as UTF-8, or give ENCODING 'WIN1252'.".into(),
        _ if text.starts_with('\u{feff}') => "The data starts with a byte order mark. Save it without one.".into(),
        _ if line.iter().all(|byte| *byte == format.delimiter || byte.is_ascii_whitespace()) => {
            "The line is empty. Remove the empty lines.".into()
        }
        _ if let Some((_, written)) = other_delimiter => {
            format!("The fields may be separated otherwise. Give DELIMITER {written}.")
        }
        _ if targets.iter().all(is_named) && number == 1 => "The line looks like a header. Give HEADER.".into(),
        _ if targets.iter().all(is_named) => "The line looks like a header. HEADER skips only the first line.".into(),
        _ if is_first && fields(format.delimiter) == 1 && targets.len() > 1 => {
            "If the line is a title, remove it.".into()
        }
        _ if error.code() == code::DATETIME_OVERFLOW => "Perhaps you need a different \"datestyle\" setting.".into(),
        _ => return None,
    })
}
