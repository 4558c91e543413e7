//! Where the table is in a CSV file, and what separates its cells. Both are judged from its first rows.

use super::rows::{Row, Rows};
use crate::files::ReadOptions;

const DELIMITERS: [u8; 4] = *b"|\t;,";
const SAMPLE_ROWS: usize = 40;

#[derive(Clone, Copy)]
pub struct Layout {
    pub delimiter: u8,
    pub header_line: u64,
    /// Whether rows that hold something were found above the header.
    pub skips_rows: bool,
}

impl Layout {
    pub fn of(start: &[u8], options: &ReadOptions) -> Layout {
        // Excel's way of naming the separator.
        let declared = match start {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..] => Some(*delimiter),
            _ => None,
        };
        let first_line = options.header_line.unwrap_or(1 + u64::from(declared.is_some()));
        let likeliest = || DELIMITERS.into_iter().max_by_key(|delimiter| order(&sample(start, *delimiter, first_line)));
        let delimiter = options.delimiter.or(declared).or_else(likeliest).unwrap_or(b',');
        let rows = sample(start, delimiter, first_line);
        let (_, width) = order(&rows);
        let is_header = |row: &Row| options.header_line.is_some() || 2 * row.filled() > width.min(widest(&rows));
        let above = rows.iter().position(is_header).unwrap_or(0);
        Layout { delimiter, header_line: rows.get(above).map_or(first_line, |row| row.line), skips_rows: above > 0 }
    }
}

fn sample(start: &[u8], delimiter: u8, first_line: u64) -> Vec<Row> {
    let Ok(mut rows) = Rows::new(start, delimiter).starting_at(first_line) else { return Vec::new() };
    let mut row = Row::default();
    std::iter::from_fn(|| rows.read(&mut row).ok()?.then(|| row.clone())).take(SAMPLE_ROWS).collect()
}

/// How many rows share the commonest number of cells above one, and that number. Nothing if fewer than half do.
fn order(rows: &[Row]) -> (usize, usize) {
    let widths = || rows.iter().map(|row| row.cells().len()).filter(|width| *width > 1);
    let commonest = widths().map(|width| (widths().filter(|other| *other == width).count(), width)).max();
    commonest.filter(|_| 2 * widths().count() >= rows.len()).unwrap_or_default()
}

fn widest(rows: &[Row]) -> usize {
    rows.iter().map(Row::filled).max().unwrap_or(0)
}
