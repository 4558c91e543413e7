//! Writes items as CSV that reads back unchanged, and that a spreadsheet cannot run.
//!
//! The header depends on every item, so they wait in a temporary file. A heading gains a type only where the reader
//! would otherwise judge the column differently.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use super::cells::{Kind, is_json, is_value, needs_escape, unescape};
use super::profile::{Profile, Style};
use super::{Column, is_totals_label};
use crate::item::{Item, is_number, text_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Headings {
    TypedWhereNeeded,
    /// As other graph databases expect.
    AlwaysTyped,
}

pub struct TableWriter {
    headings: Headings,
    /// These come first, and hold text.
    leading: &'static [&'static str],
    columns: Vec<Found>,
    positions: foldhash::HashMap<String, usize>,
    items: BufWriter<File>,
}

/// What the values of one property have been.
#[derive(Default)]
struct Found {
    name: String,
    kind: Option<Kind>,
    is_long: bool,
    holds_own_name: bool,
    profile: Profile,
}

impl Found {
    fn add(&mut self, value: &str) {
        let kind = match value.as_bytes()[0] {
            b'"' => Kind::Text,
            b't' | b'f' => Kind::Bool,
            _ if !is_number(value) => Kind::Json,
            _ if value.contains(['.', 'e', 'E']) => Kind::Number,
            _ => Kind::Integer,
        };
        self.is_long |= kind == Kind::Integer && value.parse::<i32>().is_err();
        self.kind = Some(match (self.kind.unwrap_or(kind), kind) {
            (before, now) if before == now => kind,
            (Kind::Integer | Kind::Number, Kind::Integer | Kind::Number) => Kind::Number,
            _ => Kind::Json,
        });
        if self.kind != Some(Kind::Json) {
            let cell = cell(value, kind);
            self.holds_own_name |= unescape(&cell) == self.name;
            self.profile.add(0, &cell);
        }
    }

    /// `has_id` says whether the table has a column by which a reader knows its header.
    fn heading(&self, headings: Headings, is_leading: bool, has_id: bool) -> String {
        let kind = self.kind.unwrap_or(Kind::Text);
        let style = Style { delimiter: b',', given: None, known: None };
        let verdict = self.profile.verdict(&self.name, style).ok().filter(|verdict| verdict.note.is_none());
        let is_evident =
            verdict.is_some_and(|found| found.kind == if kind == Kind::Integer { Kind::Number } else { kind });
        let is_name =
            Column::headed(&self.name).kind.is_none() && (has_id || !self.holds_own_name && !is_value(&self.name));
        let is_bare = headings == Headings::TypedWhereNeeded && is_evident && is_name;
        let suffix = match kind {
            Kind::Text if is_leading => "",
            _ if is_bare => "",
            Kind::Text => ":string",
            Kind::Bool => ":bool",
            Kind::Integer if !self.is_long => ":int",
            Kind::Integer => ":long",
            Kind::Number if headings == Headings::AlwaysTyped && !self.is_long => ":double",
            Kind::Number | Kind::Double => ":number",
            Kind::Json => ":json",
        };
        escaped(format!("{}{suffix}", self.name).into()).into_owned()
    }
}

fn escaped(text: Cow<'_, str>) -> Cow<'_, str> {
    if needs_escape(&text) { format!("'{text}").into() } else { text }
}

fn cell(value: &str, column: Kind) -> Cow<'_, str> {
    match text_of(value).map(escaped) {
        Some(text) if column != Kind::Json || !is_json(&text) => text,
        _ => value.into(),
    }
}

impl TableWriter {
    pub fn new(leading: &'static [&'static str], headings: Headings) -> io::Result<TableWriter> {
        let items = BufWriter::new(tempfile::tempfile()?);
        let mut writer = TableWriter { headings, leading, columns: Vec::new(), positions: Default::default(), items };
        leading.iter().for_each(|name| _ = writer.column(name));
        Ok(writer)
    }

    fn column(&mut self, name: &str) -> &mut Found {
        let position = self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.into(), self.columns.len());
            self.columns.push(Found { name: name.into(), ..Found::default() });
            self.columns.len() - 1
        });
        &mut self.columns[position]
    }

    pub fn add(&mut self, item: &Item<'_>) -> io::Result<()> {
        item.iter().for_each(|(name, value)| self.column(name).add(value));
        // JSON may hold line ends, but never a NUL.
        [item.text.as_bytes(), b"\0"].iter().try_for_each(|bytes| self.items.write_all(bytes))
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        let has_id = self.positions.contains_key("id");
        let heading =
            |(at, column): (usize, &Found)| column.heading(self.headings, at < self.leading.len(), has_id).into();
        let header: Vec<Cow<'_, str>> = self.columns.iter().enumerate().map(heading).collect();
        write_row(&header, false, out)?;
        let mut items = self.items.into_inner()?;
        items.rewind()?;
        for text in BufReader::new(items).split(0) {
            let text = String::from_utf8(text?).map_err(io::Error::other)?;
            let mut cells = vec![Cow::from(""); self.columns.len()];
            for (name, value) in Item::parse(&text).map_err(io::Error::other)?.iter() {
                let position = self.positions[name];
                cells[position] = cell(value, self.columns[position].kind.unwrap_or(Kind::Text));
            }
            write_row(&cells, cells == header, out)?;
        }
        Ok(())
    }
}

/// Quotes also go round the separators of other locales, where the rest of a cell would become a cell of its own.
fn write_row(cells: &[Cow<'_, str>], quotes_all: bool, out: &mut dyn Write) -> io::Result<()> {
    for (at, cell) in cells.iter().enumerate() {
        out.write_all(if at == 0 { b"" } else { b"," })?;
        let is_plain = !cell.contains([',', '"', '\r', '\n', ';', '\t', '|', '`']) && cell.trim() == cell;
        if is_plain && !quotes_all && !is_totals_label(cell) {
            out.write_all(cell.as_bytes())?;
        } else {
            write!(out, "\"{}\"", cell.replace('"', "\"\""))?;
        }
    }
    out.write_all(b"\r\n")
}
