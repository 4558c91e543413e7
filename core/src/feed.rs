//! Reading the change log. Each range has its own, numbered without gaps, one number for each commit.
//!
//! A range that was split off carries on its parent's numbers, so a position in the parent is one in both children.

use byteview::ByteView;

use crate::catalog::Container;
use crate::charge::Work;
use crate::engine::{LogEntry, LoggedChange, Scan};
use crate::partition::HashRange;
use crate::transaction::by_itself;
use crate::{Error, Item, Reader, Result, Stamp};

/// A position is a log number below this bit, and above it the generation in which that was given out.
const GENERATION_SHIFT: u32 = 48;

/// What one commit did to the items of one range.
#[derive(Clone, Debug)]
pub struct Changes {
    pub lsn: u64,
    /// The same in every range and container that the commit wrote to.
    pub commit: Stamp,
    /// Rises in commit order, across containers too.
    pub time: Stamp,
    /// May be empty, when the commit changed nothing that users see in this range.
    pub events: Vec<Event>,
}

/// A creation has only `after`, and a deletion only `before`.
#[derive(Clone, Debug)]
pub struct Event {
    pub before: Option<Item>,
    pub after: Option<Item>,
    /// Whether it is a deletion by expiry.
    pub expired: bool,
    /// See [`crate::Transaction::note`].
    pub note: ByteView,
}

impl Reader {
    /// The range's last log number.
    pub fn head(&self, container: &Container, range: &HashRange) -> Result<u64> {
        Ok(self.stats(container)?.head(range))
    }

    /// A log number that an item which was read has reached: the range's last, where that costs no round trip.
    pub fn head_with(&self, container: &Container, range: &HashRange, item: &Item) -> Result<u64> {
        Ok(self.snapshot.recent_stats(self.catalog().current(container)?)?.head(range).max(item.lsn()))
    }

    /// The form in which a log number is given to clients. Until the first failover it is the number itself.
    pub fn position_of(&self, lsn: u64) -> u64 {
        (self.snapshot.forks().len() as u64) << GENERATION_SHIFT | lsn
    }

    /// The number to read after. If a failover has lost commits that the position had passed, it is the last that stayed.
    pub fn lsn_at(&self, container: &Container, range: &HashRange, position: u64) -> Result<u64> {
        let lsn = position % (1 << GENERATION_SHIFT);
        match self.snapshot.forks().get((position >> GENERATION_SHIFT) as usize..) {
            Some([]) => Ok(lsn),
            Some([fork, ..]) => Ok(lsn.min(self.lsn_before(container, range, Stamp(fork.0 + 1))?)),
            None => Err(Error::InvalidPosition),
        }
    }

    /// Every commit to the range after that number. It fails with [`Error::LogTrimmed`] where the log has a gap.
    pub fn changes(&self, container: &Container, range: &HashRange, after_lsn: u64) -> Result<Scan<Changes>> {
        let container = self.catalog().current(container)?.clone();
        self.visit_hashes(&container, &range.hashes())?;
        let (range, budget, head) = (range.clone(), self.budget().clone(), self.head(&container, range)?);
        let mut entries = self.log(&container, &range, after_lsn);
        let mut last = after_lsn;
        Ok(Box::new(std::iter::from_fn(move || {
            (last < head).then(|| {
                budget.tick()?;
                let entry =
                    entries.next().transpose()?.filter(|entry| entry.lsn == last + 1).ok_or(Error::LogTrimmed)?;
                last = entry.lsn;
                let mut events = Vec::new();
                for change in entry.changes {
                    if change.before.iter().chain(&change.after).any(|item| range.contains(item.hash())) {
                        budget.pay(Work::ItemExamined { bytes: change.after.as_ref().map_or(0, Item::size_bytes) });
                        push_events(&container, change, entry.time, &mut events);
                    }
                }
                Ok(Changes { lsn: entry.lsn, commit: entry.commit, time: entry.time, events })
            })
        })))
    }

    /// The number to read [`Reader::changes`] after, to get the commits from `time` on that the log still has.
    pub fn lsn_before(&self, container: &Container, range: &HashRange, time: Stamp) -> Result<u64> {
        let container = self.catalog().current(container)?;
        let (mut low, mut high) = (0, self.head(container, range)?);
        while low < high {
            let middle = low.midpoint(high);
            match self.log(container, range, middle).next().transpose() {
                Ok(Some(entry)) if entry.lsn == middle + 1 && entry.time >= time => high = middle,
                Ok(_) | Err(Error::LogTrimmed) => low = middle + 1,
                Err(error) => return Err(error),
            }
        }
        Ok(low)
    }

    /// The range's live items that were last written after that number, by [`Item::lsn`]. This feed never expires.
    pub fn latest_versions(&self, container: &Container, range: &HashRange, after_lsn: u64) -> Result<Scan<Item>> {
        let view = self.view(self.catalog().current(container)?, false);
        self.visit_hashes(&view.container, &range.hashes())?;
        let stored = self.snapshot.clone().latest(&view.container, range, after_lsn);
        let visible = stored.map(move |item| {
            let item = item?;
            view.budget.tick()?;
            view.budget.pay(Work::ItemExamined { bytes: item.size_bytes() });
            view.visible(item)
        });
        Ok(Box::new(visible.filter_map(Result::transpose)))
    }

    fn log(&self, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<LogEntry> {
        let lineage = range.parents.iter().chain([&range.id]);
        let logs: Vec<_> = lineage.map(|range| self.snapshot.clone().log(container, *range, after_lsn)).collect();
        Box::new(logs.into_iter().flatten())
    }
}

fn push_events(container: &Container, change: LoggedChange, time: Stamp, events: &mut Vec<Event>) {
    let [mut before, after] = [change.before, change.after].map(|item| item.filter(|item| !item.is_hidden()));
    // One commit may delete an item and create another under its key.
    let outlived = |before: &mut Item| after.as_ref().is_none_or(|after| after.number() != before.number());
    if let Some(deleted) = before.take_if(outlived) {
        let expired = by_itself(container, deleted.clone(), time.time()).is_none();
        events.push(Event { before: Some(deleted), after: None, expired, note: change.note.clone() });
    }
    if after.is_some() {
        events.push(Event { before, after, expired: false, note: change.note });
    }
}
