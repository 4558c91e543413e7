//! Cached columns: a container's items, cut down to the few fields that a repeated scan reads, packed in memory.
//!
//! The second whole scan for the same fields keeps what it reads. Later ones bring that up to date from the change
//! log, so it is right whichever gateway wrote, and a trickle of writes does not throw it away. Of a container
//! that is too large, the first part is kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use byteview::ByteView;

use super::access::Found;
use crate::catalog::{Container, ContainerId};
use crate::engine::{LoggedChange, Scan, Stats};
use crate::item::Draft;
use crate::transaction::View;
use crate::value::Writer;
use crate::{ByteRange, Error, Item, Result, Stamp};

const CHUNK_ITEMS: usize = 256;
/// So much is lent at a time, since a reader may decode it all, and checks its budget only in between.
const LENT_ITEMS: usize = 64;
const LENT_BYTES: usize = 64 << 10;
/// Catching up costs about as much for one change as reading this many items afresh.
const CHANGE_COST: u64 = 8;

/// The container, the fields, and whether edges are left out.
type Name = (ContainerId, Vec<String>, bool);

/// The last word on each order key, cut down.
type Changes = BTreeMap<Vec<u8>, Option<Item>>;

/// Nothing under a name means that it was scanned for once.
pub(crate) struct Columns(quick_cache::sync::Cache<Name, Option<Arc<Table>>, BySize>);

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<Name, Option<Arc<Table>>> for BySize {
    fn weight(&self, (_, fields, _): &Name, table: &Option<Arc<Table>>) -> u64 {
        256 + fields.iter().map(String::len).sum::<usize>() as u64 + table.as_deref().map_or(0, Table::size_bytes)
    }
}

#[derive(Clone)]
struct Table {
    /// The container's version, and the generation.
    edition: (Stamp, usize),
    /// The log number of each range that it is up to date with.
    heads: Vec<u64>,
    /// In the container's order, and none empty.
    chunks: Vec<Arc<Chunk>>,
    /// The order keys that there was no room for.
    left_out: Option<ByteRange>,
}

struct Chunk {
    items: Vec<Item>,
    size_bytes: usize,
    /// Whether none of them is hidden or decays.
    is_plain: bool,
}

/// The items of a table from a place on, and then those that it leaves out.
pub(super) struct Cached {
    table: Arc<Table>,
    chunk: usize,
    at: usize,
    left_out: Option<Scan<Item>>,
}

impl Cached {
    /// The next few items, unless one of their chunk's may not show as it is stored.
    pub fn take_plain(&mut self) -> &[Item] {
        let Some(chunk) = self.table.chunks.get(self.chunk).filter(|chunk| chunk.is_plain) else { return &[] };
        let most = (LENT_BYTES * chunk.items.len() / chunk.size_bytes).clamp(1, LENT_ITEMS);
        let taken = self.at..chunk.items.len().min(self.at + most);
        (self.chunk, self.at) =
            if taken.end < chunk.items.len() { (self.chunk, taken.end) } else { (self.chunk + 1, 0) };
        &chunk.items[taken]
    }
}

impl Iterator for Cached {
    type Item = Result<Item>;

    #[inline]
    fn next(&mut self) -> Option<Result<Item>> {
        let Some(chunk) = self.table.chunks.get(self.chunk) else { return self.left_out.as_mut()?.next() };
        let (items, at) = (&chunk.items, self.at);
        (self.chunk, self.at) = if at + 1 < items.len() { (self.chunk, at + 1) } else { (self.chunk + 1, 0) };
        Some(Ok(items[at].clone()))
    }
}

impl Chunk {
    /// Puts the items side by side in memory.
    fn pack(items: &[Item]) -> Arc<Chunk> {
        let bytes = ByteView::from(items.iter().map(|item| &**item.as_bytes()).collect::<Vec<_>>().concat());
        let mut end = 0;
        let moved = items.iter().map(|item| {
            end += item.as_bytes().len();
            item.moved_to(bytes.slice(end - item.as_bytes().len()..end))
        });
        let is_plain = items.iter().all(|item| !item.is_hidden() && item.decays_at().is_none());
        Arc::new(Chunk { items: moved.collect(), size_bytes: bytes.len() + size_of_val(items), is_plain })
    }
}

impl Columns {
    pub fn new(bytes: usize) -> Columns {
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(64)
            .weight_capacity(bytes as u64)
            .build();
        Columns(quick_cache::sync::Cache::with_options(
            options.expect("the options are in range"),
            BySize,
            Default::default(),
            Default::default(),
        ))
    }

    /// All of the container's stored items, with these fields at least. `read` gives the whole items of a range.
    pub(super) fn scan(
        self: &Arc<Self>,
        view: &View,
        stats: &Stats,
        fields: &[String],
        vertices_only: bool,
        read: impl FnOnce(ByteRange) -> Scan<Item>,
    ) -> Result<Found> {
        let container = &view.container;
        let name = (container.id, fields_to_keep(container, fields), vertices_only);
        let heads: Vec<_> = container.ranges.iter().map(|range| stats.head(range)).collect();
        let Some(cached) = self.0.get(&name) else {
            self.0.insert(name, None);
            return Ok(Found::InOrder(read(ByteRange::ALL)));
        };
        let could_hold_more = |table: &Table| table.left_out.is_some() && table.size_bytes() < self.room_bytes() / 2;
        let is_current = |table: &Table| table.edition == (container.version, view.generation());
        let Some(mut table) = cached.filter(|table| is_current(table) && !could_hold_more(table)) else {
            return Ok(Found::InOrder(self.clone().scan_and_keep(view, name, heads, read(ByteRange::ALL))));
        };
        if table.heads.iter().zip(&heads).any(|(cached, seen)| cached > seen) {
            return Ok(Found::InOrder(read(ByteRange::ALL)));
        }
        if table.heads != heads {
            let spared_items = if table.left_out.is_some() { table.len() } else { stats.items };
            let most = (spared_items / CHANGE_COST, self.room_bytes());
            let Some(changes) = table.changes_until(view, &name, &heads, most)? else {
                return Ok(Found::InOrder(self.clone().scan_and_keep(view, name, heads, read(ByteRange::ALL))));
            };
            Arc::make_mut(&mut table).apply(changes, heads);
            self.0.insert(name, Some(table.clone()));
        }
        Ok(Found::Cached(Cached { left_out: table.left_out.clone().map(read), table, chunk: 0, at: 0 }))
    }

    /// For one table.
    fn room_bytes(&self) -> u64 {
        self.0.capacity() / 2
    }

    fn scan_and_keep(self: Arc<Self>, view: &View, name: Name, heads: Vec<u64>, mut items: Scan<Item>) -> Scan<Item> {
        let edition = (view.container.version, view.generation());
        let mut table = Some(Table { edition, heads, chunks: Vec::new(), left_out: None });
        let (mut unpacked, mut bytes) = (Vec::new(), 0);
        Box::new(std::iter::from_fn(move || {
            let next = items.next();
            if let Some(kept) = &mut table {
                unpacked.extend(next.iter().flatten().filter_map(|item| cut_down(item, &name)));
                if unpacked.len() == CHUNK_ITEMS || next.is_none() && !unpacked.is_empty() {
                    kept.chunks.push(Chunk::pack(&std::mem::take(&mut unpacked)));
                    bytes += kept.chunks[kept.chunks.len() - 1].size_bytes as u64;
                }
                match &next {
                    None => self.0.insert(name.clone(), table.take().map(Arc::new)),
                    Some(Ok(_)) if bytes < self.room_bytes() => {}
                    // The room has run out with the chunk that this item completed.
                    Some(Ok(last)) => {
                        kept.left_out = Some(ByteRange::remaining(last.order_key(), false, false));
                        self.0.insert(name.clone(), table.take().map(Arc::new));
                    }
                    Some(Err(_)) => table = None,
                }
            }
            next
        }))
    }
}

impl Table {
    fn size_bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.size_bytes as u64).sum()
    }

    fn len(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.items.len() as u64).sum()
    }

    /// Nothing if the log no longer has them, or if they are more than `most` in number or in bytes.
    fn changes_until(&self, view: &View, name: &Name, heads: &[u64], most: (u64, u64)) -> Result<Option<Changes>> {
        let (mut changes, mut count, mut bytes, (most_changes, most_bytes)) = (Changes::new(), 0, 0, most);
        if heads.iter().zip(&self.heads).map(|(to, from)| to - from).sum::<u64>() > most_changes {
            return Ok(None);
        }
        let is_kept = |item: &Item| self.left_out.as_ref().is_none_or(|left_out| !left_out.contains(item.order_key()));
        for (range, (from, to)) in view.container.ranges.iter().zip(self.heads.iter().zip(heads)) {
            let mut log = view.log(range.id, *from);
            for lsn in from + 1..=*to {
                view.budget.tick()?;
                let entry = match log.next().transpose() {
                    Ok(Some(entry)) if entry.lsn == lsn => entry,
                    Ok(_) | Err(Error::LogTrimmed) => return Ok(None),
                    Err(error) => return Err(error),
                };
                count += entry.changes.len() as u64;
                for LoggedChange { before, after, .. } in entry.changes {
                    changes.extend(before.filter(is_kept).map(|item| (item.order_key().to_vec(), None)));
                    if let Some(item) = after.filter(is_kept).and_then(|item| cut_down(&item, name)) {
                        bytes += item.as_bytes().len() as u64;
                        changes.insert(item.order_key().to_vec(), Some(item));
                    }
                }
                if count > most_changes || bytes > most_bytes {
                    return Ok(None);
                }
            }
        }
        Ok(Some(changes))
    }

    fn apply(&mut self, mut changes: Changes, heads: Vec<u64>) {
        self.heads = heads;
        // From the last chunk to the first, each taking the changes from its first item on.
        while let Some((last_key, _)) = changes.last_key_value() {
            let after = self.chunks.partition_point(|chunk| chunk.items[0].order_key() <= last_key.as_slice());
            let place = after.saturating_sub(1)..after.max(1).min(self.chunks.len());
            let old = self.chunks[place.clone()].iter().flat_map(|chunk| &chunk.items);
            let own =
                changes.split_off(old.clone().next().filter(|_| place.start > 0).map_or(&[][..], Item::order_key));
            let mut items: Vec<_> = old.filter(|item| !own.contains_key(item.order_key())).cloned().collect();
            items.extend(own.into_values().flatten());
            items.sort_by(|a, b| a.order_key().cmp(b.order_key()));
            let even_items = items.len().div_ceil(items.len().div_ceil(CHUNK_ITEMS).max(1)).max(1);
            self.chunks.splice(place, items.chunks(even_items).map(Chunk::pack));
        }
    }
}

/// Those that the query reads, and those that expiry does.
fn fields_to_keep(container: &Container, fields: &[String]) -> Vec<String> {
    let own_life = container.expiry.after_write.iter().map(|policy| &policy.field);
    let times = container.expiry.after_fields.iter().filter_map(|policy| policy.path.0.first());
    let mut kept: Vec<_> = fields.iter().chain(own_life).chain(times).cloned().collect();
    kept.sort();
    kept.dedup();
    kept
}

/// Whether [`fields_to_keep`] is enough to tell which items have expired.
pub(super) fn can_serve(container: &Container) -> bool {
    container.expiry.after_fields.iter().all(|policy| policy.filter.is_none())
}

fn cut_down(item: &Item, (_, fields, vertices_only): &Name) -> Option<Item> {
    if *vertices_only && item.ends().is_some() {
        return None;
    }
    // A row that decays is read through its sidecar, which describes the whole body.
    if item.decays_at().is_some() || item.is_hidden() {
        return Some(item.detached());
    }
    let mut body = Writer::new();
    let record = body.begin_record();
    item.body()
        .iter()
        .filter(|(name, _)| fields.iter().any(|field| field == name))
        .for_each(|(name, value)| body.field(name, value));
    body.end(record);
    Some(item.redrafted(Draft { ends: item.ends(), ..Draft::of(body.finish().record()) }).sized_as(item))
}
