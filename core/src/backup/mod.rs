//! Backups: one snapshot of the whole account, from any engine, with what is needed to go back from it.
//!
//! A backup holds the catalog, the items, and from the change log each version that a commit superseded. It holds no
//! index, and no key. [`restore`] says how an earlier moment is picked from it, and [`archive`] how it is written down.

mod archive;
mod restore;

use std::iter::once;
use std::sync::Arc;

pub use archive::{Blocks, read_archive};
pub use restore::{Restored, restore};
use serde::{Deserialize, Serialize};

use crate::catalog::{Account, Container, ContainerId, Database};
use crate::engine::{LogEntry, Scan, Snapshot};
use crate::partition::{HashRange, RangeId};
use crate::value::Instant;
use crate::{ByteRange, Error, Item, Result, Stamp, Store};

/// A backup is a header, then each container's history range by range followed by its items, then an end.
pub enum Record {
    Header(Box<Header>),
    Container(ContainerId),
    /// With the range's last log number.
    Range(RangeId, u64),
    /// A commit in that range, by its log number and time.
    Commit(u64, Stamp),
    /// What that commit replaced or deleted.
    Superseded(Item),
    Item(Item),
    End,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The backup has every commit up to this time.
    pub time: Stamp,
    has_history: bool,
    account: Account,
    databases: Vec<Database>,
    containers: Vec<Container>,
}

impl Header {
    /// Whether it holds what the rest of the core takes for granted.
    fn is_sound(&self) -> bool {
        self.time < Stamp::END && self.containers.iter().all(|container| !container.ranges.is_empty())
    }
}

/// `now` is a time at which the snapshot was the latest.
pub fn records(snapshot: Arc<dyn Snapshot>, now: Instant, has_history: bool) -> Scan<Record> {
    let catalog = snapshot.catalog().clone();
    let containers: Vec<_> = catalog.containers().filter(|container| !container.staged).cloned().collect();
    let header = Header {
        time: snapshot.time().max(Stamp::at(now)),
        has_history,
        account: catalog.account().clone(),
        databases: catalog.databases().map(|database| Database::clone(database)).collect(),
        containers: containers.iter().map(|container| Container::clone(container)).collect(),
    };
    let contents = containers.into_iter().flat_map(move |container| {
        let ranges = if has_history { container.ranges.clone() } else { Vec::new() };
        let (source, logged) = (snapshot.clone(), container.clone());
        let history = ranges.into_iter().flat_map(move |range| history(&source, &logged, range));
        let items = snapshot.clone().scan(&container, &ByteRange::ALL, false).map(|item| item.map(Record::Item));
        once(Ok(Record::Container(container.id))).chain(history).chain(items)
    });
    Box::new(once(Ok(Record::Header(Box::new(header)))).chain(contents).chain(once(Ok(Record::End))))
}

fn history(snapshot: &Arc<dyn Snapshot>, container: &Container, range: HashRange) -> Scan<Record> {
    let start = snapshot.stats(container).map(|stats| Record::Range(range.id, stats.head(&range)));
    let lineage = range.parents.iter().chain([&range.id]);
    let logs: Vec<_> = lineage.map(|id| snapshot.clone().log(container, *id, 0)).collect();
    let commits = logs.into_iter().flatten().flat_map(move |entry| match entry {
        Ok(LogEntry { lsn, time, changes, .. }) => {
            let superseded = changes.into_iter().filter_map(|change| change.before);
            let own = superseded.filter(|item| range.contains(item.hash())).map(Record::Superseded);
            once(Record::Commit(lsn, time)).chain(own).map(Ok).collect()
        }
        // A restore sees the gap in the numbers.
        Err(Error::LogTrimmed) => Vec::new(),
        Err(error) => vec![Err(error)],
    });
    Box::new(once(start).chain(commits))
}

impl Store {
    /// A backup of this moment, which is read as its blocks are asked for. It may block, and so may they.
    pub fn backup(&self, with_history: bool) -> Result<Blocks> {
        let now = self.clock().now();
        Ok(Blocks::new(records(self.engine().exact_snapshot()?, now, with_history)))
    }
}
