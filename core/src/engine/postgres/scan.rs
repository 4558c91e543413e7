//! Reading a range of one shard's rows, page by page.

use std::collections::VecDeque;
use std::sync::Arc;

use byteview::ByteView;
use tokio_postgres::Row;

use super::layout::{self, DIGEST_BYTES, KEPT_KEY_BYTES, Shard};
use super::view::View;
use crate::engine::{LogEntry, Scan};
use crate::index::Entry;
use crate::{Item, Result, Stamp};

const MAX_PAGE_ROWS: usize = 4096;
const PAGE_BYTES: usize = 2 << 20;

/// A column that rows are read in the order of.
pub(super) struct Column<T> {
    /// The statements for reading forwards and backwards. Both give the column first.
    statements: [&'static str; 2],
    first_page_rows: usize,
    /// Gives the uncut key, the value and its size.
    decode: fn(&Row) -> Result<(ByteView, T, usize)>,
}

macro_rules! statements {
    ($table:literal, $column:literal, $others:literal) => {
        [statements!($table, $column, $others, "ASC"), statements!($table, $column, $others, "DESC")]
    };
    ($table:literal, $column:literal, $others:literal, $direction:literal) => {
        concat!(
            concat!("SELECT ", $column, ", ", $others, " FROM orrery.", $table, " WHERE s = $1"),
            concat!(" AND ", $column, " >= $2 AND ", $column, " < $3 AND died > $4 AND born <= $4"),
            concat!(" ORDER BY ", $column, " ", $direction, " LIMIT $5"),
        )
    };
}

const fn items(statements: [&'static str; 2]) -> Column<Item> {
    Column { statements, first_page_rows: 16, decode: decode_item }
}

pub(super) static BY_KEY: Column<Item> = items(statements!("item", "key", "body, lsn"));
pub(super) static BY_PLACE: Column<Item> = items(statements!("item", "place", "body, lsn"));
pub(super) static BY_LISTING: Column<Item> = items(statements!("item", "listing", "body, lsn"));
pub(super) static ENTRIES: Column<Entry> =
    Column { statements: statements!("entry", "key", "value, whole"), first_page_rows: 64, decode: decode_entry };

fn decode_item(row: &Row) -> Result<(ByteView, Item, usize)> {
    let item = layout::read_item(row.get(1), row.get(2))?;
    Ok((ByteView::new(item.order_key()), item.clone(), item.as_bytes().len()))
}

fn decode_entry(row: &Row) -> Result<(ByteView, Entry, usize)> {
    let uncut = row.get::<_, &[u8]>(0).get(size_of::<u32>() + layout::ENTRY.len()..).unwrap_or_default();
    let (key, value) = (ByteView::new(row.get::<_, Option<&[u8]>>(2).unwrap_or(uncut)), ByteView::new(row.get(1)));
    let size = key.len() + value.len();
    Ok((key.clone(), Entry { key, value }, size))
}

/// Pages start small, since a caller may want only the first row, and grow while their bytes allow.
fn next_page_rows(rows: usize, bytes: usize) -> usize {
    (rows * 4).min(rows * PAGE_BYTES / bytes.max(1)).clamp(1, MAX_PAGE_ROWS)
}

/// The rows between two stored keys, with their uncut keys, in the order of those.
pub(super) struct Pages<T: 'static> {
    view: Arc<View>,
    column: &'static Column<T>,
    shard: (Shard, i64),
    /// What is still to be fetched.
    bounds: Option<(Vec<u8>, Vec<u8>)>,
    reverse: bool,
    page_rows: usize,
    ready: VecDeque<(ByteView, T)>,
    /// Rows whose keys were cut alike come in the order of their digests. They wait here until all have come.
    ties: Vec<(ByteView, T)>,
    tied_key: Vec<u8>,
}

impl<T> Pages<T> {
    pub fn new(
        view: Arc<View>,
        column: &'static Column<T>,
        shard: (Shard, i64),
        bounds: (Vec<u8>, Vec<u8>),
        reverse: bool,
    ) -> Pages<T> {
        let (ready, ties, tied_key) = Default::default();
        let (bounds, page_rows) = (Some(bounds), column.first_page_rows);
        Pages { view, column, shard, bounds, reverse, page_rows, ready, ties, tied_key }
    }

    fn fetch(&mut self, (start, end): (Vec<u8>, Vec<u8>)) -> Result<()> {
        let (statement, (shard, time)) = (self.column.statements[usize::from(self.reverse)], self.shard);
        let rows = self.view.query(statement, &[&shard, &start, &end, &time, &(self.page_rows as i64)])?;
        let mut bytes = 0;
        for row in &rows {
            let (stored, (key, value, size)) = (row.get::<_, &[u8]>(0), (self.column.decode)(row)?);
            bytes += size;
            let cut = (key.len() > KEPT_KEY_BYTES).then(|| &stored[..stored.len() - DIGEST_BYTES]);
            if cut != Some(&self.tied_key[..]) {
                self.release_ties();
                self.tied_key = cut.unwrap_or_default().to_vec();
            }
            if cut.is_some() { self.ties.push((key, value)) } else { self.ready.push_back((key, value)) }
        }
        match rows.get(self.page_rows - 1).map(|last| last.get::<_, &[u8]>(0)) {
            Some(last) if self.reverse => self.bounds = Some((start, last.to_vec())),
            Some(last) => self.bounds = Some(([last, &[0]].concat(), end)),
            None => self.release_ties(),
        }
        self.page_rows = next_page_rows(self.page_rows, bytes);
        Ok(())
    }

    fn release_ties(&mut self) {
        let reverse = self.reverse;
        self.ties.sort_unstable_by(|(a, _), (b, _)| if reverse { (**b).cmp(a) } else { (**a).cmp(b) });
        self.ready.extend(self.ties.drain(..));
    }
}

impl<T> Iterator for Pages<T> {
    type Item = Result<(ByteView, T)>;

    /// After an error it asks for the same page again, so a cursor that goes on skips nothing.
    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let bounds = self.bounds.take()?;
            if let Err(error) = self.fetch(bounds.clone()) {
                self.bounds = Some(bounds);
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// The entries of one log from after `after_lsn` up to `head`.
pub(super) fn log(view: Arc<View>, shard: Shard, key: Vec<u8>, mut after_lsn: i64, head: i64) -> Scan<LogEntry> {
    const STATEMENT: &str = "SELECT lsn, id, stamp, changes, prior FROM orrery.log
        WHERE s = $1 AND key = $2 AND lsn > $3 AND lsn <= $4 ORDER BY lsn LIMIT $5";
    // One entry may be a large commit, and a search by time wants only one.
    let (mut ready, mut page_rows) = (VecDeque::<Row>::new(), 1);
    let mut next = move || -> Result<Option<LogEntry>> {
        if ready.is_empty() && after_lsn < head {
            ready = view.query(STATEMENT, &[&shard, &key, &after_lsn, &head, &(page_rows as i64)])?.into();
            after_lsn = ready.back().map_or(head, |last| last.get(0));
            page_rows = next_page_rows(page_rows, ready.iter().map(|row| row.get::<_, &[u8]>(3).len()).sum());
        }
        let Some(row) = ready.pop_front() else { return Ok(None) };
        let [lsn, commit, time] = [0, 1, 2].map(|at| row.get::<_, i64>(at) as u64);
        let changes = layout::read_changes(row.get(3), lsn as i64, row.get(4))?;
        Ok(Some(LogEntry { lsn, commit: Stamp(commit), time: Stamp(time), changes }))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}
