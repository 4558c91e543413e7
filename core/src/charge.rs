//! The price of work in request units. It depends on the work alone, so the same request on the same data costs the same.

use crate::catalog::Container;
use crate::index::terms::Indexed;
use crate::item::Draft;
use crate::value::RecordRef;
use crate::{Item, Result, Stamp};

/// Work that has a price.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    PointRead {
        bytes: usize,
    },
    Write {
        bytes: usize,
        index_terms: usize,
        replaces: bool,
    },
    /// The start of a query, within one logical partition or over so many ranges.
    Query {
        ranges: Option<usize>,
    },
    ItemExamined {
        bytes: usize,
    },
    /// Like so many of [`Work::ItemExamined`], with this many bytes in all.
    ItemsExamined {
        count: usize,
        bytes: usize,
    },
    /// Index entries that stand for items, as in a count or a vertex's list of edges.
    IndexEntriesUsed(usize),
    /// Index entries that lead to items. They are free, so that a price never shows how the planner came to its choice.
    IndexEntriesRead(usize),
    /// Much work whose prices have been added up.
    Priced {
        milliunits: u64,
    },
}

/// Microsoft's published charges for items of 1, 2, 4 ... 2048 KB.
const READ_UNITS: [f64; 12] = [1.0, 1.04, 1.14, 1.33, 1.67, 2.19, 4.76, 9.95, 20.28, 40.95, 145.9, 291.8];
const WRITE_UNITS: [f64; 12] = [4.95, 6.29, 6.67, 7.04, 9.52, 11.23, 22.67, 48.19, 98.29, 184.57, 625.0, 1250.0];

impl Work {
    /// In request units. A read costs twice this at the two strongest levels of consistency.
    pub fn units(self) -> f64 {
        self.milliunits() as f64 / 1_000.0
    }

    /// In thousandths of a request unit.
    #[inline]
    pub(crate) fn milliunits(self) -> u64 {
        match self {
            Work::PointRead { bytes } => by_size(&READ_UNITS, bytes),
            Work::Write { bytes, index_terms, replaces } => {
                by_size(&WRITE_UNITS, bytes) * if replaces { 2 } else { 1 } + 300 * index_terms as u64
            }
            Work::Query { ranges: None } => 2_260,
            Work::Query { ranges: Some(ranges) } => 2_500 * ranges as u64,
            Work::ItemExamined { bytes } => 15 + bytes as u64 / 64,
            Work::ItemsExamined { count, bytes } => 15 * count as u64 + bytes as u64 / 64,
            Work::IndexEntriesUsed(entries) => entries as u64,
            Work::IndexEntriesRead(_) => 0,
            Work::Priced { milliunits } => milliunits,
        }
    }
}

/// The `bytes` and `index_terms` of a [`Work::Write`] that puts this body in the container.
pub fn measure(container: &Container, body: RecordRef<'_>) -> Result<(usize, usize)> {
    let row = container.schema.is_some().then(|| container.complete_row(body)).transpose()?;
    let body = row.as_ref().map_or(body, |row| row.view());
    let item = Item::new(&container.key_of(body)?, true, 0, Stamp::default(), Draft::of(body));
    // A definition that no catalog holds has no ids to tell its indexes apart.
    let mut indexed = Indexed::default();
    container.indexes.iter().try_for_each(|index| indexed.add_terms(container, index, &item))?;
    Ok((item.size_bytes(), indexed.priced))
}

fn by_size(table: &[f64; 12], bytes: usize) -> u64 {
    let kilobytes = (bytes as f64 / 1024.0).max(1.0);
    let row = ((kilobytes as u64).ilog2() as usize).min(table.len() - 2);
    let past_row = kilobytes / f64::from(1 << row) - 1.0;
    ((table[row] + (table[row + 1] - table[row]) * past_row) * 1000.0).round() as u64
}
