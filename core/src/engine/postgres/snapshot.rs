//! A snapshot: for each shard a time, and the rows that were alive then. It holds no connection.
//!
//! A shard is *pinned* by the first read of it, which brings the shard's time along. So a point read is one statement.
//! If a later read needs another shard and the first has moved on meanwhile, the two may not fit together. The snapshot
//! then no longer [holds](Snapshot::holds), and the store starts again on an exact one, which pins all shards at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use byteview::ByteView;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio_postgres::Row;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::caches::{Edition, GraphKey, GraphPart};
use super::database::Parameters;
use super::definitions::{Definitions, from_json, generation_of};
use super::layout::{self, ENTRY, Shard};
use super::presence::Era;
use super::scan::{self, BY_KEY, BY_LISTING, BY_PLACE, Column, ENTRIES, Pages};
use super::{Server, Shared};
use crate::catalog::{Catalog, Container, ContainerId, GraphState, Order};
use crate::engine::merge::{Layer, merge};
use crate::engine::{LogEntry, Scan, Snapshot, Stats, Subject, SubjectKind};
use crate::graph::Adjacency;
use crate::index::{Entry, Shapes};
use crate::partition::{HashRange, RangeId};
use crate::{ByteRange, Error, Item, Key, Result, Stamp};

/// With this as its time, a read finds current versions.
const NOW: i64 = i64::MAX - 1;

const PIN_ALL: &str = "SELECT s, stamp, fence FROM orrery.shard";
const PIN_SOME: &str = "SELECT s, stamp, fence FROM orrery.shard WHERE s = ANY ($1)";
const PIN_AND_GET: &str = "SELECT body, lsn, stamp, fence FROM orrery.shard
    LEFT JOIN orrery.item ON item.s = shard.s AND key = $2 AND died = 9223372036854775807 WHERE shard.s = $1";
const GET: &str =
    "SELECT body, lsn, born FROM orrery.item WHERE s = $1 AND key = $2 AND died > $3 ORDER BY died LIMIT 1";
const MARK: &str = "SELECT value, born FROM orrery.entry WHERE s = $1 AND key = $2 AND died > $3 ORDER BY died LIMIT 1";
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

type Pins = SmallVec<[(Shard, i64); 2]>;

pub(super) struct View {
    shared: Arc<Shared>,
    server: Arc<Server>,
    definitions: Arc<Definitions>,
    /// Keeps the versions that it may read from being collected.
    era: Arc<Era>,
    pins: Mutex<Pins>,
    /// The time of all shards, if it is exact.
    sealed: Mutex<Option<Stamp>>,
    is_broken: AtomicBool,
    /// Whether a shard was pinned under a newer catalog.
    is_outdated: AtomicBool,
    guesses: Mutex<Vec<(Subject, Option<ByteView>)>>,
    stats: Mutex<foldhash::HashMap<ContainerId, (Arc<Stats>, Edition)>>,
}

impl View {
    pub fn new(shared: Arc<Shared>, server: Arc<Server>, definitions: Arc<Definitions>) -> View {
        let era = server.eras.current();
        let (pins, sealed, is_broken, is_outdated, guesses, stats) = Default::default();
        View { shared, server, definitions, era, pins, sealed, is_broken, is_outdated, guesses, stats }
    }

    /// Pins all shards of the primary at one time. Returns whether the catalog was still the one of that time.
    pub fn seal(&self) -> Result<bool> {
        let (time, fence) = self.shared.block_on(self.shared.seal())?;
        *self.pins.lock() = self.shared.layout.all().map(|shard| (shard, time)).collect();
        *self.sealed.lock() = Some(Stamp(time as u64));
        self.check_fence(fence)?;
        Ok(fence == self.definitions.fence)
    }

    pub fn pinned(&self, shard: Shard) -> Option<i64> {
        time_of(&self.pins.lock(), shard)
    }

    pub fn is_readable(&self) -> bool {
        self.shared.presence.protects(&self.era)
            && self.shared.definitions.load().generation() == self.definitions.generation()
    }

    pub fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.wait_for(self.server.database.query(statement, parameters))
    }

    fn wait_for<T>(&self, reading: impl Future<Output = Result<T>>) -> Result<T> {
        let rows = self.shared.block_on(reading)?;
        self.shared.presence.check()?;
        if self.is_readable() { Ok(rows) } else { Err(Error::Unavailable("the snapshot has been lost".into())) }
    }

    fn check_fence(&self, fence: i64) -> Result<()> {
        if generation_of(fence) < self.definitions.generation() {
            return Err(Error::Unavailable("this server has not followed the last failover yet".into()));
        }
        if fence > self.definitions.fence {
            self.is_broken.store(true, Relaxed);
            self.is_outdated.store(true, Relaxed);
            self.shared.block_on(self.shared.refresh(self.definitions.fence))?;
        }
        Ok(())
    }

    /// A cursor may make its first read after the store has stopped asking whether the snapshot holds.
    fn check_definition(&self, container: &Container) -> Result<()> {
        let is_current = || {
            let latest = self.shared.definitions.load();
            latest.catalog.container_by_id(container.id).is_some_and(|now| now.version == container.version)
        };
        if !self.is_outdated.load(Relaxed) || is_current() { Ok(()) } else { Err(Error::Conflict) }
    }

    fn pin(&self, shards: &[Shard]) -> Result<Pins> {
        let mut pins = self.pins.lock();
        if shards.iter().any(|shard| time_of(&pins, *shard).is_none()) {
            // On one server it costs no more to pin them all.
            let rows = if self.shared.layout.is_distributed {
                let wanted: Vec<_> = shards.iter().copied().chain(pins.iter().map(|(shard, _)| *shard)).collect();
                self.query(PIN_SOME, &[&wanted])?
            } else {
                self.query(PIN_ALL, &[])?
            };
            for row in &rows {
                self.check_fence(row.get(2))?;
                self.take_pin(&mut pins, row.get(0), row.get(1));
            }
        }
        let missing = || Error::Unavailable("a shard of the database is missing".into());
        shards.iter().map(|shard| Ok((*shard, time_of(&pins, *shard).ok_or_else(missing)?))).collect()
    }

    fn take_pin(&self, pins: &mut Pins, shard: Shard, time: i64) {
        self.shared.clock.observe(Stamp(time as u64));
        match pins.binary_search_by_key(&shard, |(pinned, _)| *pinned) {
            Ok(at) if pins[at].1 != time => self.is_broken.store(true, Relaxed),
            Ok(_) => {}
            Err(at) => pins.insert(at, (shard, time)),
        }
    }

    fn pin_container(&self, container: &Container) -> Result<Pins> {
        let pins = self.pin(&self.shared.layout.shards_of(container))?;
        self.check_definition(container).map(|()| pins)
    }

    /// The current item, unless some shard is pinned already.
    fn pin_and_get(&self, shard: Shard, key: &[u8]) -> Result<Option<Option<Item>>> {
        let mut pins = self.pins.lock();
        if !pins.is_empty() {
            return Ok(None);
        }
        let Some(row) = self.query(PIN_AND_GET, &[&shard, &key])?.pop() else { return Ok(None) };
        self.check_fence(row.get(3))?;
        self.take_pin(&mut pins, shard, row.get(2));
        row.get::<_, Option<&[u8]>>(0).map(|body| layout::read_item(body, row.get(1))).transpose().map(Some)
    }

    fn shard_of_mark(&self, subject: &Subject) -> Shard {
        let container = self.definitions.catalog.container_by_id(subject.container);
        self.shared.layout.shard_of_mark(container.map(|container| &**container), subject)
    }

    fn mark_at(&self, subject: &Subject, time: i64) -> Result<Option<ByteView>> {
        let found = self.query(MARK, &[&self.shard_of_mark(subject), &layout::mark_key(subject), &time])?.pop();
        Ok(found.filter(|row| row.get::<_, i64>(1) <= time).map(|row| ByteView::new(row.get(0))))
    }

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
        if Arc::ptr_eq(&self.server, &self.shared.primary) {
            known.stats = Some((Instant::now(), stats.clone()));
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

fn time_of(pins: &Pins, shard: Shard) -> Option<i64> {
    pins.binary_search_by_key(&shard, |(pinned, _)| *pinned).ok().map(|at| pins[at].1)
}

fn or_failing<T: Send + 'static>(scan: Result<Scan<T>>) -> Scan<T> {
    scan.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

impl Snapshot for View {
    fn catalog(&self) -> &Arc<Catalog> {
        &self.definitions.catalog
    }

    /// A standby cannot be sealed. It gives the time up to which it has every commit.
    fn time(&self) -> Stamp {
        if let Some(time) = *self.sealed.lock() {
            return time;
        }
        let is_unread = self.pins.lock().is_empty();
        let is_settled = match Arc::ptr_eq(&self.server, &self.shared.primary) {
            true => is_unread && self.seal().is_ok(),
            false => self.pin(&Vec::from_iter(self.shared.layout.all())).is_ok(),
        };
        self.is_broken.fetch_or(!is_settled, Relaxed);
        Stamp(self.pins.lock().iter().map(|(_, time)| *time as u64).min().unwrap_or(0))
    }

    fn holds(&self, commits: bool) -> bool {
        let is_right = |(subject, guess): &(Subject, Option<ByteView>)| {
            let is_right = self.mark_at(subject, NOW).is_ok_and(|value| value == *guess);
            if !is_right {
                self.shared.caches.forget_mark(subject);
            }
            is_right
        };
        !self.is_broken.load(Relaxed) && (commits || self.guesses.lock().iter().all(is_right))
    }

    fn forks(&self) -> &[Stamp] {
        &self.definitions.forks
    }

    fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        Ok(self.read_stats(container)?.0)
    }

    fn recent_stats(&self, container: &Container) -> Result<Arc<Stats>> {
        let recent = self.shared.caches.container(self.definitions.generation(), container.id).lock().recent_stats();
        recent.map_or_else(|| self.stats(container), Ok)
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        let shard = self.shared.layout.shard_of(container, container.range_of(key.hash()));
        let key = layout::stored_key(container.id, &[], key.bytes());
        let item = match self.pin_and_get(shard, &key)? {
            Some(current) => current,
            None => {
                let time = self.pin(&[shard])?[0].1;
                let found = self.query(GET, &[&shard, &key, &time])?.pop().filter(|row| row.get::<_, i64>(2) <= time);
                found.map(|row| layout::read_item(row.get(0), row.get(1))).transpose()?
            }
        };
        self.check_definition(container).map(|()| item)
    }

    fn get_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>> {
        let read = || self.get_many(container, &[order_key]).map(|mut found| found.pop().flatten());
        let Some(number) = order_key.try_into().ok().filter(|_| container.graph != GraphState::Off) else {
            return read();
        };
        let (key, edition) = (GraphKey::Item(container.id, u64::from_be_bytes(number)), self.read_stats(container)?.1);
        if let Some(GraphPart::Item(item)) = self.shared.caches.graph_part(key, edition) {
            return Ok(item);
        }
        read().inspect(|item| self.shared.caches.keep_graph_part(key, edition, GraphPart::Item(item.clone())))
    }

    fn get_many(&self, container: &Container, order_keys: &[&[u8]]) -> Result<Vec<Option<Item>>> {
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

    /// A mark's shard is seldom an item's, so it is pinned only where a commit's condition would not be enough.
    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>> {
        let shard = self.shard_of_mark(subject);
        if let Some(time) = self.pinned(shard) {
            return self.mark_at(subject, time);
        }
        if subject.kind == SubjectKind::Receipt && self.pins.lock().is_empty() {
            let guess = self.shared.caches.guess_mark(subject).map_or_else(|| self.mark_at(subject, NOW), Ok)?;
            self.guesses.lock().push((subject.clone(), guess.clone()));
            return Ok(guess);
        }
        if subject.kind == SubjectKind::Claim && self.mark_at(subject, NOW)?.is_none() {
            return Ok(None);
        }
        self.mark_at(subject, self.pin(&[shard])?[0].1)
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
