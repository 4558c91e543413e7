//! Filling an empty store from a backup, as of its own time or an earlier one.
//!
//! Each stored version carries the log number of the commit that wrote it. In each range, the commits up to a time are
//! those up to some number, the cut. A version existed at that time if it was written at or before the cut, and either
//! is still current or was superseded after the cut. The history comes first and in order, so one pass picks them all.

use std::sync::Arc;

use super::{Header, Record};
use crate::catalog::{Catalog, Container};
use crate::engine::Scan;
use crate::index::{Index, Uniqueness};
use crate::partition::RangeId;
use crate::{Error, Item, Result, RuleCompiler, Stamp, Store, row};

const BATCH_ITEMS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Restored {
    /// The moment that the store now shows.
    pub time: Stamp,
    pub containers: usize,
    pub items: u64,
    /// What could not be brought back as it is in the backup.
    pub notices: Vec<String>,
}

/// It reads `records` on the calling thread, so run it outside the runtime's workers.
pub async fn restore(
    mut records: Scan<Record>,
    until: Option<Stamp>,
    store: &Store,
    compilers: &[Arc<dyn RuleCompiler>],
) -> Result<Restored> {
    let Record::Header(mut header) = records.next().ok_or_else(malformed)?? else { return Err(malformed()) };
    let mut restored = Restored { time: until.unwrap_or(header.time), ..Restored::default() };
    let mut doubtful = Vec::new();
    if let Some(until) = until {
        doubtful = go_back(&mut header, until, &mut restored.notices)?;
    }
    let Header { time: backup_time, account, databases, containers, .. } = *header;
    let catalog = Catalog::assemble(account, databases, containers, compilers)?;
    restored.containers = catalog.containers().count();

    let mut loader = store.load(&catalog, backup_time).await?;
    let mut next = records.next();
    while let Record::Container(id) = next.take().ok_or_else(malformed)?? {
        let container = catalog.container_by_id(id);
        let mut picker = container.map(|container| Picker::new(container, until, backup_time));
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while next.is_none() {
            let picked = match (records.next().ok_or_else(malformed)??, &mut picker) {
                (boundary @ (Record::Container(_) | Record::End), picker) => {
                    next = Some(Ok(boundary));
                    picker.iter_mut().try_for_each(Picker::end_range).map(|()| None)?
                }
                (record, Some(picker)) => picker.pick(record)?,
                (_, None) => None,
            };
            if let Some(item) = picked {
                let is_row = container.is_some_and(|container| container.schema.is_some());
                if is_row && (!item.is_hidden() || item.decays_at().is_some()) && !row::has_sound_sidecar(&item) {
                    return Err(Error::Corrupt(format!("row {} of the backup is malformed", item.number())));
                }
                restored.items += u64::from(!item.is_hidden());
                batch_bytes += item.as_bytes().len();
                batch.push(item);
            }
            let is_due = next.is_some() || batch.len() >= BATCH_ITEMS || batch_bytes >= BATCH_BYTES;
            if let Some(container) = container.filter(|_| is_due && !batch.is_empty()) {
                loader.add(container, std::mem::take(&mut batch)).await?;
                batch_bytes = 0;
            }
        }
    }
    loader.finish().await?;
    for (container, indexes) in doubtful {
        rebuild(store, &container, &indexes, &mut restored.notices).await?;
    }
    Ok(restored)
}

fn malformed() -> Error {
    Error::Corrupt("the backup's records are out of order".into())
}

/// Leaves out the containers that are younger than `until`. Where a definition has changed since then, the items of
/// that time may break a unique index: such a container loses those for the load, and is returned with all its indexes.
fn go_back(header: &mut Header, until: Stamp, notices: &mut Vec<String>) -> Result<Vec<(Container, Vec<Index>)>> {
    if !header.has_history {
        return Err(Error::Invalid("the backup was made without history, so it has no time but its own".into()));
    }
    if until > header.time {
        return Err(Error::Invalid(format!("the backup ends at {}, before that time", header.time.time())));
    }
    for Container { database, name, .. } in header.containers.extract_if(.., |container| container.created > until) {
        notices.push(format!(
            "{database}/{name} is left out: its history begins after that time, when it was created, truncated or \
             rewritten (as by SQL's ALTER TABLE); an earlier backup may have it"
        ));
    }
    let is_unique = |index: &Index| index.uniqueness != Uniqueness::None;
    let mut doubtful = Vec::new();
    for container in &mut header.containers {
        if container.version > until && container.indexes.iter().any(is_unique) {
            doubtful.push((container.clone(), container.indexes.clone()));
            container.indexes.retain(|index| !is_unique(index));
        }
    }
    Ok(doubtful)
}

async fn rebuild(store: &Store, container: &Container, indexes: &[Index], notices: &mut Vec<String>) -> Result<()> {
    let budget = store.budget();
    let built = store.alter(&budget, |catalog| {
        catalog.alter_container(container, |container| {
            container.indexes = indexes.to_vec();
            Ok::<_, Error>(())
        })
    });
    match built.await {
        Ok(_) | Err(Error::UniqueViolation { .. } | Error::RuleViolation { .. }) => {}
        Err(error) => return Err(error),
    }
    let now = store.catalog().current(container)?.clone();
    for Index { name: index, .. } in indexes.iter().filter(|index| now.index(&index.name).is_none()) {
        let Container { database, name, .. } = container;
        notices.push(format!("{database}/{name} lacks its unique index '{index}': the items of that time break it"));
    }
    Ok(())
}

/// Picks one container's versions.
struct Picker<'a> {
    container: &'a Container,
    until: Option<Stamp>,
    /// Whether the log's retention vouches that nothing after `until` has been trimmed.
    is_retained: bool,
    /// For each range with commits after `until`, the last number before them.
    cuts: foldhash::HashMap<RangeId, u64>,
    /// The range that is being read, its head, and the last number seen.
    reading: Option<(RangeId, u64, u64)>,
}

impl<'a> Picker<'a> {
    fn new(container: &'a Container, until: Option<Stamp>, backup_time: Stamp) -> Picker<'a> {
        let is_retained = until.is_none_or(|until| until >= container.history_start(backup_time.time()));
        Picker { container, until, is_retained, cuts: Default::default(), reading: None }
    }

    fn pick(&mut self, record: Record) -> Result<Option<Item>> {
        match record {
            Record::Range(id, head) => {
                self.end_range()?;
                self.reading = Some((id, head, 0));
            }
            Record::Commit(lsn, time) => {
                let (range, head, last) = self.reading.ok_or_else(malformed)?;
                if self.until.is_some_and(|until| time > until) {
                    self.require(lsn.checked_sub(1) == Some(last))?;
                    self.cuts.entry(range).or_insert(lsn.saturating_sub(1));
                }
                self.reading = Some((range, head, lsn));
            }
            Record::Superseded(item) => return Ok(self.cut_for(&item).filter(|cut| item.lsn() <= *cut).map(|_| item)),
            Record::Item(item) => return Ok(self.cut_for(&item).is_none_or(|cut| item.lsn() <= cut).then_some(item)),
            Record::Header(_) | Record::Container(_) | Record::End => return Err(malformed()),
        }
        Ok(None)
    }

    fn cut_for(&self, item: &Item) -> Option<u64> {
        self.cuts.get(&self.container.range_of(item.hash()).id).copied()
    }

    fn end_range(&mut self) -> Result<()> {
        self.reading.take().map_or(Ok(()), |(_, head, last)| self.require(last == head))
    }

    /// A time beyond the retention can still be reached if the log happens to be whole.
    fn require(&self, is_whole: bool) -> Result<()> {
        let Container { database, name, history_since, .. } = self.container;
        if self.is_retained || is_whole && self.until >= Some(*history_since) {
            return Ok(());
        }
        Err(Error::Invalid(format!("the change log of {database}/{name} does not reach back to that time")))
    }
}
