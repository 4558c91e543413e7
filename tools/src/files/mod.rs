//! The files that users bring, as a stream of items. Every command reads them through [`Input`].

mod json;
pub mod policy;
pub mod table;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

use clap::ValueEnum;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use serde::de::DeserializeOwned;
use table::{Mark, Table};

use crate::Result;
use crate::item::Item;

const BUFFER_BYTES: usize = 256 << 10;
const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8, or name its encoding, as in --encoding \
                        windows-1252 (a workbook must be saved as CSV, and an archive unpacked)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// An array of objects
    Json,
    /// One object on each line
    Jsonl,
    /// A table under a row of column names
    Csv,
    /// Tables of vertices and edges, with the columns ~id, ~label, ~from and ~to
    Graph,
}

impl Format {
    pub fn of_name(name: &Path) -> Option<Format> {
        match name.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Format::Json),
            "jsonl" | "ndjson" => Some(Format::Jsonl),
            "csv" | "tsv" => Some(Format::Csv),
            _ => None,
        }
    }
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct ReadOptions {
    /// The file's format [default: by its name, or else its first character]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// The encoding of a file without a byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// What separates the cells of a CSV file: one character, or "tab" [default: found from the first rows]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The decimal mark in a CSV file [default: found from its numbers]
    #[arg(long, value_name = "MARK", ignore_case = true)]
    pub decimal: Option<Mark>,
    /// The line of a CSV file that names its columns [default: the first that is mostly filled]
    #[arg(long, value_name = "LINE")]
    pub header_line: Option<u64>,
}

fn encoding(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label(name.as_bytes()).ok_or_else(|| "give a name such as windows-1252 or shift_jis".into())
}

fn delimiter(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [only] if only.is_ascii_punctuation() && *only != b'"' || *only == b'\t' => Ok(*only),
        _ => Err("give one punctuation mark, or \"tab\"".into()),
    }
}

/// Why reading ended early.
pub enum Stop {
    /// The file is at fault on this line.
    At(u64, String),
    Unreadable(io::Error),
    /// The visitor failed.
    Failed(String),
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Stop {
        Stop::Unreadable(cause)
    }
}

/// Takes an item and the line that it starts on, and says whether to go on.
pub type Visit<'v> = dyn FnMut(u64, &Item<'_>) -> std::result::Result<bool, Stop> + 'v;

trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

pub struct Input<'a> {
    pub name: String,
    pub size_bytes: u64,
    /// What was decided about the file that its user should know.
    pub notes: Vec<String>,
    pub table: Option<Table>,
    source: Box<dyn Source + 'a>,
    encoding: Option<&'static Encoding>,
}

impl<'a> Input<'a> {
    /// `-` is standard input. A table is checked to its end here, since its types depend on every row.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Input<'a>> {
        let name = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        let file = rereadable(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        Input::new(name, Box::new(file), options)
    }

    pub fn of_bytes(name: &str, bytes: &'a [u8]) -> Result<Input<'a>> {
        Input::new(name.into(), Box::new(Cursor::new(bytes)), &ReadOptions::default())
    }

    fn new(name: String, source: Box<dyn Source + 'a>, options: &ReadOptions) -> Result<Input<'a>> {
        let mut input =
            Input { name, size_bytes: 0, notes: Vec::new(), table: None, source, encoding: options.encoding };
        input.survey(options).map_err(|stop| input.explain(stop))?;
        Ok(input)
    }

    fn survey(&mut self, options: &ReadOptions) -> std::result::Result<(), Stop> {
        self.size_bytes = self.source.seek(io::SeekFrom::End(0))?;
        let mut start = Vec::new();
        self.text(&ProgressBar::hidden())?.take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
        let Some(first) = start.trim_ascii_start().first() else {
            return Err(Stop::Failed(format!("{} is empty", self.name)));
        };
        let by_content = if matches!(first, b'{' | b'[') { Format::Json } else { Format::Csv };
        let format = options.format.or(Format::of_name(Path::new(&self.name))).unwrap_or(by_content);
        if matches!(format, Format::Csv | Format::Graph) {
            let (table, notes) = Table::survey(&start, self.text(&ProgressBar::hidden())?, options)?;
            self.notes = notes.into_iter().map(|note| format!("{}: {note}", self.name)).collect();
            self.table = Some(table);
        }
        Ok(())
    }

    /// Reads from the start. The bar follows the bytes that have been read.
    pub fn read(&mut self, bar: &ProgressBar, visit: &mut Visit<'_>) -> Result<()> {
        let table = self.table.take();
        let outcome = self.text(bar).map_err(Stop::from).and_then(|text| match &table {
            Some(table) => table.read(text, visit),
            None => json::read(text, visit),
        });
        self.table = table;
        outcome.map_err(|stop| self.explain(stop))
    }

    pub fn explain(&self, stop: Stop) -> String {
        match stop {
            Stop::At(line, cause) => format!("{}, line {line}: {cause}", self.name),
            Stop::Unreadable(cause) => format!("cannot read {}: {cause}", self.name),
            Stop::Failed(message) => message,
        }
    }

    fn text(&mut self, bar: &ProgressBar) -> io::Result<Box<dyn BufRead + '_>> {
        self.source.rewind()?;
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoded(bar.wrap_read(&mut self.source), self.encoding))))
    }
}

/// Bytes that are not UTF-8 pass through, so that the reader can name their line.
fn decoded(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .bom_override(true)
        .build(bytes)
}

/// A pipe is copied to a temporary file.
fn rereadable(path: &Path) -> io::Result<File> {
    let mut pipe: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => match File::open(path)? {
            file if file.metadata()?.is_file() => return Ok(file),
            pipe => Box::new(pipe),
        },
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy)?;
    Ok(copy)
}

/// A small file, such as a script.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let reading = File::open(path).and_then(|file| decoded(file, None).read_to_string(&mut text));
    reading.map(|_| text).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// A small JSON file, such as a policy.
pub fn read_document<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| {
        let hint = if error.is_data() { "" } else { "; it must be plain JSON, with no comments or last commas" };
        format!("{}: {error}{hint}", path.display())
    })
}
