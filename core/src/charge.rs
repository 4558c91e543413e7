//! The price of work in request units. It depends on the work alone, so the same request on the same data costs the same.

/// Work that has a price.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    PointRead { bytes: usize },
    Write { bytes: usize, index_terms: usize, replaces: bool },
    Query,
    ItemExamined { bytes: usize },
    IndexEntriesRead(usize),
}

/// Microsoft's published charges for items of 1, 2, 4 ... 2048 KB.
const READ_UNITS: [f64; 12] = [1.0, 1.04, 1.14, 1.33, 1.67, 2.19, 4.76, 9.95, 20.28, 40.95, 145.9, 291.8];
const WRITE_UNITS: [f64; 12] = [4.95, 6.29, 6.67, 7.04, 9.52, 11.23, 22.67, 48.19, 98.29, 184.57, 625.0, 1250.0];

impl Work {
    /// In thousandths of a request unit.
    #[inline]
    pub(crate) fn milliunits(self) -> u64 {
        match self {
            Work::PointRead { bytes } => by_size(&READ_UNITS, bytes),
            Work::Write { bytes, index_terms, replaces } => {
                by_size(&WRITE_UNITS, bytes) * if replaces { 2 } else { 1 } + 300 * index_terms as u64
            }
            Work::Query => 2_260,
            Work::ItemExamined { bytes } => 15 + bytes as u64 / 64,
            Work::IndexEntriesRead(entries) => entries as u64,
        }
    }
}

fn by_size(table: &[f64; 12], bytes: usize) -> u64 {
    let kilobytes = (bytes as f64 / 1024.0).max(1.0);
    let row = ((kilobytes as u64).ilog2() as usize).min(table.len() - 2);
    let past_row = kilobytes / f64::from(1 << row) - 1.0;
    ((table[row] + (table[row + 1] - table[row]) * past_row) * 1000.0).round() as u64
}
