//! The rows of a CSV file. Spaces round a cell are dropped, but not those inside its quotes.

use std::io::BufRead;
use std::ops::Range;

use csv_core::ReadFieldResult;

use crate::files::{NOT_UTF8, Stop};

const MAX_ROW_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
pub struct Row {
    /// Where it starts.
    pub line: u64,
    text: String,
    cells: Vec<Range<usize>>,
    pub starts_with_quote: bool,
}

impl Row {
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.cells.iter().map(|range| &self.text[range.clone()])
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |range| &self.text[range.clone()])
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|range| !range.is_empty()).count()
    }

    /// The number of cells up to the last that holds anything.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|range| !range.is_empty()).map_or(0, |last| last + 1)
    }
}

pub struct Rows<R> {
    input: R,
    parser: csv_core::Reader,
    line: LineCount,
    /// The cell being read, as it is in the file and without its quotes.
    raw: Vec<u8>,
    unquoted: Vec<u8>,
}

struct LineCount {
    number: u64,
    last_byte: u8,
}

impl LineCount {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.number += u64::from(byte == b'\r' || byte == b'\n' && self.last_byte != b'\r');
            self.last_byte = byte;
        }
    }
}

impl<R: BufRead> Rows<R> {
    pub fn new(input: R, delimiter: u8) -> Rows<R> {
        let parser = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        Rows { input, parser, line: LineCount { number: 1, last_byte: 0 }, raw: Vec::new(), unquoted: vec![0; 1024] }
    }

    /// Passes over whatever comes before this line, CSV or not.
    pub fn starting_at(mut self, line: u64) -> Result<Rows<R>, Stop> {
        while self.line.number < line
            && let Some(&byte) = self.input.fill_buf()?.first()
        {
            self.line.pass(&[byte]);
            self.input.consume(1);
        }
        Ok(self)
    }

    /// Reads the next row that holds anything, and says whether there was one.
    pub fn read(&mut self, row: &mut Row) -> Result<bool, Stop> {
        while self.skip(b" \r\n")?.is_some() {
            row.line = self.line.number;
            row.text.clear();
            row.cells.clear();
            while !self.cell(row)? {}
            if !row.text.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the first byte that is not one of these.
    fn skip(&mut self, unwanted: &[u8]) -> Result<Option<u8>, Stop> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(byte) if unwanted.contains(&byte) => self.line.pass(&[byte]),
                other => return Ok(other),
            }
            self.input.consume(1);
        }
    }

    /// Adds a cell to the row, and says whether it was the last.
    fn cell(&mut self, row: &mut Row) -> Result<bool, Stop> {
        let is_quoted = self.skip(b" ")? == Some(b'"');
        let (line, mut length) = (self.line.number, 0);
        let fault = |cause: &str| Stop::At(line, cause.into());
        self.raw.clear();
        let (is_last, ends_file) = loop {
            if row.text.len() + row.cells.len() + length > MAX_ROW_BYTES {
                return Err(fault("the row is longer than 16 MB; is a quote never closed?"));
            }
            let input = self.input.fill_buf()?;
            let (result, read, written) = self.parser.read_field(input, &mut self.unquoted[length..]);
            let ends_file = input.is_empty();
            self.line.pass(&input[..read]);
            self.raw.extend_from_slice(&input[..read]);
            self.input.consume(read);
            length += written;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.unquoted.resize(2 * self.unquoted.len(), 0),
                ReadFieldResult::Field { record_end } => break (record_end, ends_file),
                ReadFieldResult::End => break (true, true),
            }
        };
        if is_quoted {
            // The parser takes any bytes at all, and would run an open quote on to the end of the file.
            let raw = &self.raw[..self.raw.len() - usize::from(!ends_file)];
            let closed = raw.trim_ascii_end();
            let inside = closed[1..].strip_suffix(b"\"");
            if !inside.is_some_and(has_only_doubled_quotes) {
                return Err(fault("a quote is not closed at the end of its cell; inside quotes, write \" as \"\""));
            }
            length -= raw.len() - closed.len();
        }
        let text = str::from_utf8(&self.unquoted[..length]).map_err(|_| fault(NOT_UTF8))?;
        if row.text.is_empty() {
            row.starts_with_quote = is_quoted;
        }
        let start = row.text.len();
        row.text.push_str(if is_quoted { text } else { text.trim() });
        row.cells.push(start..row.text.len());
        Ok(is_last)
    }
}

fn has_only_doubled_quotes(text: &[u8]) -> bool {
    text.split(|byte| *byte != b'"').all(|quotes| quotes.len() % 2 == 0)
}
