//! What the store reads through a [`View`].

use std::sync::Arc;

use byteview::ByteView;
use futures_util::future::try_join_all;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::caches::{Edition, GraphKey, GraphPart};
use super::definitions::from_json;
use super::layout::{self, ENTRY};
use super::scan::{self, BY_KEY, BY_LISTING, BY_PLACE, Column, ENTRIES, Pages};
use super::view::View;
use crate::catalog::{Catalog, Container, GraphState, Order};
use crate::engine::merge::{Layer, merge};
use crate::engine::{LogEntry, Scan, Snapshot, Stats, Subject};
use crate::graph::Adjacency;
use crate::index::{Entry, Shapes};
use crate::partition::{HashRange, RangeId};
use crate::{ByteRange, Error, Item, Key, Result, Stamp};

const STATS: &str = "
    SELECT at, lsn, items, edges, bytes, NULL::bytea FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (log, at),
    LATERAL (SELECT * FROM orrery.log WHERE s = $1 AND key = wanted.log AND stamp <= $3 ORDER BY lsn DESC LIMIT 1) AS last
    UNION ALL SELECT 0, 0, 0, 0, 0, body FROM orrery.shape WHERE s = $1 AND key = $4 AND stamp > $5 AND stamp <= $3";

macro_rules! get_many_by {
    ($column:literal) => {
        concat!(
            "SELECT body, lsn, at FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (name, at), LATERAL (",
            concat!("SELECT body, lsn, born FROM orrery.item WHERE s = $1 AND ", $column, " = wanted.name"),
            " AND died > $3 ORDER BY died LIMIT 1) AS found WHERE born <= $3",
        )
    };
}

impl View {
    fn read_stats(&self, container: &Container) -> Result<(Arc<Stats>, Edition)> {
        if let Some(known) = self.stats.lock().get(&container.id) {
            return Ok(known.clone());
        }
        let (pins, logs) = (self.pin_container(container)?, self.shared.layout.logs_of(container));
        let known = self.shared.caches.container(self.definitions.generation(), container.id);
        let (read_until, shapes_key) = (known.lock().read_until.clone(), layout::prefix(container.id, &[]));
        let reads = pins.iter().map(|(shard, time)| {
            let ranges: Vec<_> = logs.iter().filter(|(at, _)| at == shard).map(|(_, range)| *range).collect();
            let keys: Vec<_> = ranges.iter().map(|range| layout::log_key(container.id, *range)).collect();
            let (since, shapes_key) = (read_until.get(shard).copied().unwrap_or(0), &shapes_key);
            async move {
                let rows = self.server.database.query(STATS, &[shard, &keys, time, shapes_key, &since]).await?;
                Ok::<_, Error>((ranges, rows))
            }
        });
        let (mut stats, mut narrowings) = (Stats::default(), Vec::<Shapes>::new());
        for (ranges, rows) in self.wait_for(try_join_all(reads))? {
            for row in rows {
                if let Some(shapes) = row.get(5) {
                    narrowings.push(from_json(shapes)?);
                    continue;
                }
                let [at, lsn, items, edges, bytes] = [0, 1, 2, 3, 4].map(|at| row.get::<_, i64>(at) as u64);
                stats.heads.push((ranges[at as usize - 1], lsn));
                // A range that has deleted what its parent wrote counts below zero.
                for (sum, part) in [(&mut stats.items, items), (&mut stats.edges, edges), (&mut stats.bytes, bytes)] {
                    *sum = sum.wrapping_add(part);
                }
            }
        }
        stats.heads.sort_unstable();
        let heads = stats.heads.iter().flat_map(|(range, lsn)| [u64::from(*range), *lsn]).flat_map(u64::to_be_bytes);
        let edition = xxh3_128_with_seed(&heads.collect::<Vec<_>>(), self.definitions.generation());

        let mut known = known.lock();
        narrowings.iter().for_each(|seen| Arc::make_mut(&mut known.shapes).narrow(seen));
        for (shard, time) in pins {
            let until = known.read_until.entry(shard).or_default();
            *until = time.max(*until);
        }
        let stats = Arc::new(Stats { shapes: known.shapes.clone(), ..stats });
        if self.is_on_primary() {
            known.keep_stats(Stats::clone(&stats));
        }
        self.stats.lock().insert(container.id, (stats.clone(), edition));
        Ok((stats, edition))
    }

    /// The rows of all the container's shards, merged.
    fn merged<T: Send>(
        self: Arc<Self>,
        container: &Container,
        (column, kind): (&'static Column<T>, &[u8]),
        keys: &ByteRange,
        reverse: bool,
    ) -> Scan<T> {
        let (bounds, keys) = (layout::stored_bounds(&layout::prefix(container.id, kind), keys), keys.clone());
        or_failing(self.pin_container(container).map(|pins| {
            let layer = |pin| -> Layer<T> {
                let pages = Pages::new(self.clone(), column, pin, bounds.clone(), reverse);
                Box::new(pages.map(|row| row.map(|(key, value)| (key, Some(value)))))
            };
            let rows = merge(pins.into_iter().map(layer).collect(), reverse);
            let within = rows.filter(move |row| row.as_ref().ok().is_none_or(|(key, _)| keys.contains(key)));
            Box::new(within.map(|row| row.map(|(_, value)| value))) as Scan<T>
        }))
    }
}

fn or_failing<T: Send + 'static>(scan: Result<Scan<T>>) -> Scan<T> {
    scan.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

impl Snapshot for View {
    fn catalog(&self) -> &Arc<Catalog> {
        &self.definitions.catalog
    }

    fn time(&self) -> Stamp {
        self.closed_time()
    }

    fn put_on_trial(&self) {
        self.begin_trial();
    }

    fn holds(&self, commits: bool) -> bool {
        self.end_trial(commits)
    }

    fn forks(&self) -> &[Stamp] {
        &self.definitions.forks
    }

    fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        Ok(self.read_stats(container)?.0)
    }

    fn recent_stats(&self, container: &Container) -> Result<Arc<Stats>> {
        let recent = self.shared.caches.container(self.definitions.generation(), container.id).lock().recent_stats();
        // The primary's would be ahead of a standby.
        recent.filter(|_| self.is_on_primary()).map_or_else(|| self.stats(container), Ok)
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        let shard = self.shared.layout.shard_of(container, container.range_of(key.hash()));
        let item = self.item(shard, layout::stored_key(container.id, &[], key.bytes()))?;
        self.check_definition(container).map(|()| item)
    }

    fn get_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>> {
        let read = || self.get_many(container, &[order_key], usize::MAX).map(|mut found| found.pop().flatten());
        let Some(number) = order_key.try_into().ok().filter(|_| container.graph != GraphState::Off) else {
            return read();
        };
        let (key, edition) = (GraphKey::Item(container.id, u64::from_be_bytes(number)), self.read_stats(container)?.1);
        if let Some(GraphPart::Item(item)) = self.shared.caches.graph_part(key, edition) {
            return Ok(item);
        }
        read().inspect(|item| self.shared.caches.keep_graph_part(key, edition, GraphPart::Item(item.clone())))
    }

    fn get_many(&self, container: &Container, order_keys: &[&[u8]], _: usize) -> Result<Vec<Option<Item>>> {
        let mut items = vec![None; order_keys.len()];
        if order_keys.is_empty() {
            return Ok(items);
        }
        let statement = if container.order == Order::Insertion { get_many_by!("place") } else { get_many_by!("key") };
        let keys: &Vec<_> = &order_keys.iter().map(|key| layout::stored_key(container.id, &[], key)).collect();
        let reads = self
            .pin_container(container)?
            .into_iter()
            .map(|(shard, time)| async move { self.server.database.query(statement, &[&shard, keys, &time]).await });
        for row in self.wait_for(try_join_all(reads))?.iter().flatten() {
            items[row.get::<_, i64>(2) as usize - 1] = Some(layout::read_item(row.get(0), row.get(1))?);
        }
        Ok(items)
    }

    fn scan(self: Arc<Self>, container: &Container, order_keys: &ByteRange, reverse: bool) -> Scan<Item> {
        let column = if container.order == Order::Insertion { &BY_PLACE } else { &BY_KEY };
        self.merged(container, (column, &[]), order_keys, reverse)
    }

    fn entries(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
        self.merged(container, (&ENTRIES, ENTRY), keys, reverse)
    }

    fn adjacency(self: Arc<Self>, container: &Container, vertex: u64) -> Result<Arc<Adjacency>> {
        let (key, edition) = (GraphKey::Adjacency(container.id, vertex), self.read_stats(container)?.1);
        if let Some(GraphPart::Adjacency(adjacency)) = self.shared.caches.graph_part(key, edition) {
            return Ok(adjacency);
        }
        let adjacency = Arc::new(Adjacency::read(self.clone().entries(container, &Adjacency::keys(vertex), false))?);
        self.shared.caches.keep_graph_part(key, edition, GraphPart::Adjacency(adjacency.clone()));
        Ok(adjacency)
    }

    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>> {
        self.mark_value(subject)
    }

    fn log(self: Arc<Self>, container: &Container, range: RangeId, after_lsn: u64) -> Scan<LogEntry> {
        or_failing(self.stats(container).map(|stats| {
            let head = stats.heads.iter().find(|(id, _)| *id == range).map_or(0, |(_, head)| *head);
            let logs = self.shared.layout.logs_of(container);
            let shard = logs.iter().find(|(_, id)| *id == range).map_or(0, |(shard, _)| *shard);
            scan::log(self, shard, layout::log_key(container.id, range), after_lsn.min(head) as i64, head as i64)
        }))
    }

    fn latest(self: Arc<Self>, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<Item> {
        let (shard, range) = (self.shared.layout.shard_of(container, range), range.clone());
        let later = ByteRange::from_prefix(&after_lsn.to_be_bytes(), false);
        let bounds = layout::stored_bounds(&layout::feed_prefix(container.id, &range), &later);
        or_failing(self.pin(&[shard]).map(|pins| {
            let items = Pages::new(self, &BY_LISTING, pins[0], bounds, false).map(|row| row.map(|(_, item)| item));
            Box::new(items.filter(move |item| item.as_ref().ok().is_none_or(|item| range.contains(item.hash()))))
                as Scan<Item>
        }))
    }
}
