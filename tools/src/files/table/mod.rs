//! CSV files. A first pass finds the header and the type of each column, and a second makes the items.

mod cells;
mod layout;
mod profile;
mod rows;
mod writer;

use std::io::BufRead;

pub use cells::Mark;
use cells::{Kind, unescape};
use layout::Layout;
use profile::{Profile, Style};
use rows::{Row, Rows};
pub use writer::{Headings, TableWriter};

use super::{Format, ReadOptions, Stop, Visit};
use crate::item::{Item, ObjectWriter, excerpt};
use crate::terminal::count;

pub const GRAPH_COLUMNS: [&str; 4] = ["~id", "~from", "~to", "~label"];
const MAX_COLUMNS: usize = 100_000;

pub struct Table {
    pub columns: Vec<Column>,
    pub is_graph: bool,
    layout: Layout,
    /// The line of a last row that only adds up the others.
    totals_line: Option<u64>,
    /// Whether the user, or a heading that no row of data would have, says that the header is one.
    has_sure_header: bool,
}

pub struct Column {
    pub name: String,
    /// Its cells hold several values, with semicolons between.
    pub is_list: bool,
    is_named: bool,
    /// Nothing until it has been declared or found.
    kind: Option<Kind>,
    mark: Mark,
}

impl Column {
    /// Reads a heading such as `city`, `runways:int` or `tags:string[]`.
    fn headed(cell: &str) -> Column {
        let heading = unescape(cell);
        let declared = heading.rsplit_once(':').and_then(|(name, kind)| {
            let kind = kind.trim().trim_end_matches("(single)").trim_end_matches("(set)");
            Some((name, Some(Kind::named(kind.trim_end_matches("[]"))?), kind.ends_with("[]")))
        });
        let (name, kind, is_list) = declared.unwrap_or((heading, None, false));
        Column { name: name.into(), is_list, is_named: !cell.is_empty(), kind, mark: Mark::Point }
    }

    fn write(&self, cell: &str, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let kind = self.kind.unwrap_or(Kind::Text);
        if !self.is_list {
            return kind.write(cell, self.mark, out);
        }
        out.push(b'[');
        let mut start = 0;
        let separators = cell.match_indices(';').map(|(at, _)| at).filter(|at| !cell[..*at].ends_with('\\'));
        for end in separators.chain([cell.len()]) {
            kind.write(&cell[start..end].trim().replace("\\;", ";"), self.mark, out)?;
            out.push(b',');
            start = end + 1;
        }
        orrery_net::json::close(b']', out);
        Ok(())
    }
}

fn is_totals_label(cell: &str) -> bool {
    let label = cell.trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|known| known.eq_ignore_ascii_case(label))
}

impl Table {
    /// `start` is the beginning of `text`. Also returns notes on what was decided.
    pub fn survey(start: &[u8], text: impl BufRead, options: &ReadOptions) -> Result<(Table, Vec<String>), Stop> {
        let layout = Layout::of(start, options);
        let mut rows = Rows::new(text, layout.delimiter).starting_at(layout.header_line)?;
        let mut row = Row::default();
        if !rows.read(&mut row)? {
            return Err(Stop::At(layout.header_line, "there is no row of column names".into()));
        }
        let (mut table, header) = (Table::headed(&row, layout, options)?, row.clone());
        let mut profiles: Vec<_> = table.columns.iter().map(|_| Profile::default()).collect();
        let (mut first_row, mut next) = (None, Row::default());
        // The first column whose heading is also a cell of it, and that cell's line.
        let mut echo = None;
        let mut has_row = rows.read(&mut row)?;
        while has_row {
            has_row = rows.read(&mut next)?;
            if !has_row && is_totals(&row, &profiles) {
                table.totals_line = Some(row.line);
                break;
            }
            table.check_width(&row)?;
            if repeats(&row, &header) {
                let cause = "the column names come again here, as when files are joined; remove this row";
                return Err(Stop::At(row.line, cause.into()));
            }
            if !table.has_sure_header && echo.is_none() {
                let is_echo = |(cell, heading): (&str, &str)| !cell.is_empty() && cell == heading;
                echo = row.cells().zip(header.cells()).position(is_echo).map(|column| (column, row.line));
            }
            first_row.get_or_insert_with(|| row.clone());
            for ((profile, column), cell) in profiles.iter_mut().zip(&table.columns).zip(row.cells()) {
                if !matches!(column.kind, Some(Kind::Text | Kind::Json)) {
                    profile.add(row.line, cell);
                }
            }
            std::mem::swap(&mut row, &mut next);
        }
        first_row.iter().try_for_each(|row| check_first_row(row, &profiles))?;
        let mut notes = table.settle_types(&profiles, options)?;
        let header_line = layout.header_line;
        // Words above numbers are names. Above other words they may be a row like the rest.
        if !table.has_sure_header && table.columns.iter().all(|column| column.kind == Some(Kind::Text)) {
            if let Some((column, line)) = echo {
                return Err(no_header(&header, header.cell(column), &format!("is also a value, on line {line}")));
            }
            let names = excerpt(&header.cells().take(header.width()).collect::<Vec<_>>().join(", "));
            notes.push(format!(
                "line {header_line} ({names}) is taken to name the columns; if it is an item, add a row of names above it"
            ));
        }
        notes.extend(layout.skips_rows.then(|| {
            format!(
                "the column names are taken from line {header_line}, and what is above is left out; \
                     --header-line names another line"
            )
        }));
        notes.extend(table.totals_line.map(|line| format!("line {line} adds up the rows above it, and is left out")));
        Ok((table, notes))
    }

    fn headed(header: &Row, layout: Layout, options: &ReadOptions) -> Result<Table, Stop> {
        let fault = |cause: String| Err(Stop::At(header.line, cause));
        if header.width() > MAX_COLUMNS {
            return fault(format!("a table may have {}", count(MAX_COLUMNS as u64, "column")));
        }
        let mut columns: Vec<_> = header.cells().take(header.width()).map(Column::headed).collect();
        // Data frames write their index under an empty heading.
        if !columns[0].is_named {
            (columns[0].name, columns[0].is_named) = ("column1".into(), true);
        }
        let has_column = |name: &str| columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let is_graph = columns[0].name != "id" && (has_column("~id") || has_column("~from"));
        if options.format == Some(Format::Graph) && !is_graph {
            return fault("a graph's table has the column ~id, or ~from and ~to".into());
        }
        let declares_type = columns.iter().any(|column| column.kind.is_some());
        let has_sure_header = is_graph || declares_type || options.header_line.is_some() || has_column("id");
        if let Some(value) = header.cells().find(|cell| !has_sure_header && cells::is_value(cell)) {
            return Err(no_header(header, value, "looks like a value"));
        }
        let text_columns: &[&str] = if is_graph { &GRAPH_COLUMNS } else { &["id"] };
        for name in text_columns {
            let exact = columns.iter().position(|column| column.name == *name);
            if let Some(at) = exact.or(columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))) {
                columns[at].name = (*name).into();
                columns[at].kind.get_or_insert(Kind::Text);
            }
        }
        let mut seen = foldhash::HashSet::default();
        if let Some(column) = columns.iter().find(|column| column.is_named && !seen.insert(&column.name)) {
            return fault(format!(
                "two columns are named '{}'; if these are not the column names, give --header-line",
                excerpt(&column.name)
            ));
        }
        Ok(Table { columns, is_graph, layout, totals_line: None, has_sure_header })
    }

    fn check_width(&self, row: &Row) -> Result<(), Stop> {
        let (expected, header_line) = (self.columns.len(), self.layout.header_line);
        let mut unnamed = self.columns.iter().zip(row.cells());
        let cause = if row.cell(0).starts_with("```") && row.cells().len() == 1 && !row.starts_with_quote {
            "this is a Markdown code fence; remove it, and the one above the table".into()
        } else if row.cells().len() < expected || row.width() > expected {
            format!(
                "the row has {}, but line {header_line} names {}; put quotes round a cell that holds {:?}, or give \
                 --delimiter or --header-line",
                count(row.cells().len() as u64, "cell"),
                count(expected as u64, "column"),
                char::from(self.layout.delimiter)
            )
        } else if let Some(at) = unnamed.position(|(column, cell)| !column.is_named && !cell.is_empty()) {
            format!("column {} has a value, but no name on line {header_line}; name it, or give --header-line", at + 1)
        } else {
            return Ok(());
        };
        Err(Stop::At(row.line, cause))
    }

    fn settle_types(&mut self, profiles: &[Profile], options: &ReadOptions) -> Result<Vec<String>, Stop> {
        let mut proven = profiles.iter().filter_map(Profile::proven_mark);
        let agreed = proven.next().filter(|first| proven.all(|other| other == *first));
        let style =
            Style { delimiter: self.layout.delimiter, given: options.decimal, known: options.decimal.or(agreed) };
        let mut notes = Vec::new();
        for (column, profile) in self.columns.iter_mut().zip(profiles) {
            let name = excerpt(&column.name);
            if column.kind.is_some() {
                column.mark = profile.mark(&name, style)?.or(style.known).unwrap_or(Mark::Point);
            } else {
                let verdict = profile.verdict(&name, style)?;
                (column.kind, column.mark) = (Some(verdict.kind), verdict.mark);
                notes.extend(verdict.note);
            }
        }
        Ok(notes)
    }

    pub fn read(&self, text: impl BufRead, visit: &mut Visit<'_>) -> Result<(), Stop> {
        let mut rows = Rows::new(text, self.layout.delimiter).starting_at(self.layout.header_line)?;
        let mut row = Row::default();
        rows.read(&mut row)?;
        while rows.read(&mut row)? && Some(row.line) != self.totals_line {
            let mut item = ObjectWriter::default();
            for (column, cell) in self.columns.iter().zip(row.cells()).filter(|(_, cell)| !cell.is_empty()) {
                column.write(cell, item.name(&column.name)).map_err(|expected| {
                    let (cell, name) = (excerpt(cell), excerpt(&column.name));
                    Stop::At(row.line, format!("'{cell}' in column '{name}' is not {expected}"))
                })?;
            }
            let text = item.finish();
            if !visit(row.line, &Item::parse(&text).map_err(|cause| Stop::At(row.line, cause))?)? {
                break;
            }
        }
        Ok(())
    }
}

fn no_header(row: &Row, cell: &str, evidence: &str) -> Stop {
    let cause = format!(
        "'{}' {evidence}, so this row does not seem to name the columns; add a row of names above it, or give \
         --header-line {} if it does",
        excerpt(cell),
        row.line
    );
    Stop::At(row.line, cause)
}

/// An export puts quotes round such a label, so that no item is ever taken for a row of totals.
fn is_totals(row: &Row, profiles: &[Profile]) -> bool {
    let is_labelled = row.cells().find(|cell| !cell.is_empty()).is_some_and(is_totals_label);
    is_labelled
        && !row.starts_with_quote
        && profiles.iter().zip(row.cells()).any(|(above, cell)| above.adds_up_to(cell))
}

fn check_first_row(row: &Row, profiles: &[Profile]) -> Result<(), Stop> {
    let line = row.line;
    if profiles.iter().filter(|profile| profile.is_spoiled_only_by(line)).count() < row.filled().min(2) {
        return Ok(());
    }
    let cause = format!(
        "this row has words where all below it have numbers, like a row of units or a second header; remove it, or \
         give --header-line {line} if it names the columns"
    );
    Err(Stop::At(line, cause))
}

/// An export puts quotes round the cells of an item that equals the header. Each joined file may bring a byte-order mark.
fn repeats(row: &Row, header: &Row) -> bool {
    let cells = row.cells().map(|cell| cell.trim_start_matches('\u{feff}'));
    row.starts_with_quote == header.starts_with_quote && cells.eq(header.cells())
}
