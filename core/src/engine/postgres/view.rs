//! A snapshot: for each shard a time, and the rows that were alive then. It holds no connection.
//!
//! A shard is *pinned* by the first read of it, which brings the shard's time along. So a point read is one statement.
//! If a later read needs another shard and the first has moved on meanwhile, the two may not fit together. The snapshot
//! then no longer holds, and the store starts again on an exact one, which pins all shards at once.
//!
//! Since the store asks in the end, two more reads can be guessed at until then: that a retry token is as this gateway
//! left it, and that a run of new items goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use byteview::ByteView;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio_postgres::Row;

use super::caches::Edition;
use super::database::Parameters;
use super::definitions::{Definitions, generation_of};
use super::layout::{self, Shard};
use super::presence::Era;
use super::{Server, Shared};
use crate::catalog::{Container, ContainerId};
use crate::engine::{Stats, Subject, SubjectKind};
use crate::{Error, Item, Result, Stamp};

/// With this as its time, a read finds current versions.
const NOW: i64 = i64::MAX - 1;
/// After this many items were looked for and none was found, the next are taken to be absent too.
const MISSES_BEFORE_GUESSING: usize = 4;

const PIN_ALL: &str = "SELECT s, stamp, fence FROM orrery.shard";
const PIN_SOME: &str = "SELECT s, stamp, fence FROM orrery.shard WHERE s = ANY ($1)";
const GET: &str =
    "SELECT body, lsn, born FROM orrery.item WHERE s = $1 AND key = $2 AND died > $3 ORDER BY died LIMIT 1";
const MARK: &str = "SELECT value, born FROM orrery.entry WHERE s = $1 AND key = $2 AND died > $3 ORDER BY died LIMIT 1";
const ANY_EXISTS: &str = "SELECT FROM unnest($2::bytea[]) AS wanted (name), LATERAL (
    SELECT born FROM orrery.item WHERE s = $1 AND key = wanted.name AND died > $3 ORDER BY died LIMIT 1
) AS found WHERE born <= $3 LIMIT 1";

/// By shard.
pub(super) type Pins = SmallVec<[(Shard, i64); 2]>;

pub(super) struct View {
    pub shared: Arc<Shared>,
    pub server: Arc<Server>,
    pub definitions: Arc<Definitions>,
    pub stats: Mutex<foldhash::HashMap<ContainerId, (Arc<Stats>, Edition)>>,
    /// Keeps the versions that it may read from being collected.
    era: Arc<Era>,
    reads: Mutex<Reads>,
    /// From when the store promises to ask whether it holds, until it does.
    is_on_trial: AtomicBool,
    is_broken: AtomicBool,
    /// Whether a shard was pinned under a newer catalog.
    is_outdated: AtomicBool,
}

#[derive(Default)]
struct Reads {
    pins: Pins,
    /// Whether all shards are pinned at one time, with no commit up to that time still in flight.
    is_sealed: bool,
    /// The stored key of the item that was read first, while nothing else has been.
    only_key: Option<Vec<u8>>,
    first_item: Option<Item>,
    misses: usize,
    has_hit: bool,
    guessed_absent: foldhash::HashMap<Shard, Vec<Vec<u8>>>,
    guessed_marks: Vec<(Subject, Option<ByteView>)>,
}

impl Reads {
    fn time_of(&self, shard: Shard) -> Option<i64> {
        self.pins.binary_search_by_key(&shard, |(pinned, _)| *pinned).ok().map(|at| self.pins[at].1)
    }
}

impl View {
    pub fn new(shared: Arc<Shared>, server: Arc<Server>, definitions: Arc<Definitions>) -> View {
        let era = server.eras.current();
        let (stats, reads, is_on_trial, is_broken, is_outdated) = Default::default();
        View { shared, server, definitions, stats, era, reads, is_on_trial, is_broken, is_outdated }
    }

    pub fn is_on_primary(&self) -> bool {
        Arc::ptr_eq(&self.server, &self.shared.primary)
    }

    /// Pins all shards of the primary at one time. Returns whether the catalog was still the one of that time.
    pub fn seal(&self) -> Result<bool> {
        let (time, fence) = self.shared.block_on(self.shared.seal())?;
        let mut reads = self.reads.lock();
        (reads.pins, reads.is_sealed) = (self.shared.layout.all().map(|shard| (shard, time)).collect(), true);
        self.check_fence(fence)?;
        Ok(fence == self.definitions.fence)
    }

    /// A standby cannot be sealed. It gives the time up to which it has every commit.
    pub fn closed_time(&self) -> Stamp {
        let (is_sealed, is_unread) = {
            let reads = self.reads.lock();
            (reads.is_sealed, reads.pins.is_empty())
        };
        let is_closed = match self.is_on_primary() {
            true => is_sealed || is_unread && self.seal().is_ok(),
            false => self.pin(&Vec::from_iter(self.shared.layout.all())).is_ok(),
        };
        self.is_broken.fetch_or(!is_closed, Relaxed);
        Stamp(self.reads.lock().pins.iter().map(|(_, time)| *time as u64).min().unwrap_or(0))
    }

    pub fn begin_trial(&self) {
        self.is_on_trial.store(!self.reads.lock().is_sealed, Relaxed);
    }

    /// A commit's conditions test the guessed marks, and cost no round trip.
    pub fn end_trial(&self, commits: bool) -> bool {
        self.is_on_trial.store(false, Relaxed);
        let reads = self.reads.lock();
        let are_absent = |(shard, keys): (&Shard, &Vec<Vec<u8>>)| {
            self.query(ANY_EXISTS, &[shard, keys, &reads.time_of(*shard)]).is_ok_and(|found| found.is_empty())
        };
        let is_right = |(subject, guess): &(Subject, Option<ByteView>)| {
            let is_right = self.mark_at(subject, NOW).is_ok_and(|value| value == *guess);
            if !is_right {
                self.shared.caches.forget_mark(subject);
            }
            is_right
        };
        !self.is_broken.load(Relaxed)
            && reads.guessed_absent.iter().all(are_absent)
            && (commits || reads.guessed_marks.iter().all(is_right))
    }

    pub fn pinned(&self, shard: Shard) -> Option<i64> {
        self.reads.lock().time_of(shard)
    }

    pub fn is_readable(&self) -> bool {
        self.shared.presence.protects(&self.era)
            && self.shared.definitions.load().generation() == self.definitions.generation()
    }

    pub fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.wait_for(self.server.database.query(statement, parameters))
    }

    pub fn wait_for<T>(&self, reading: impl Future<Output = Result<T>>) -> Result<T> {
        // The work will be done again, so it may as well stop.
        if self.is_broken.load(Relaxed) && self.is_on_trial.load(Relaxed) {
            return Err(Error::Conflict);
        }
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
    pub fn check_definition(&self, container: &Container) -> Result<()> {
        let is_current = || {
            let latest = self.shared.definitions.load();
            latest.catalog.container_by_id(container.id).is_some_and(|now| now.version == container.version)
        };
        if !self.is_outdated.load(Relaxed) || is_current() { Ok(()) } else { Err(Error::Conflict) }
    }

    pub fn pin_container(&self, container: &Container) -> Result<Pins> {
        let pins = self.pin(&self.shared.layout.shards_of(container))?;
        self.check_definition(container).map(|()| pins)
    }

    /// The times at which to read these shards.
    pub fn pin(&self, shards: &[Shard]) -> Result<Pins> {
        let reads = &mut *self.reads.lock();
        if shards.iter().any(|shard| reads.time_of(*shard).is_none()) {
            self.pin_more(reads, shards)?;
        }
        reads.only_key = None;
        let missing = || Error::Unavailable("a shard of the database is missing".into());
        shards.iter().map(|shard| Ok((*shard, reads.time_of(*shard).ok_or_else(missing)?))).collect()
    }

    fn pin_more(&self, reads: &mut Reads, shards: &[Shard]) -> Result<()> {
        // On one server it costs no more to pin them all.
        let rows = if self.shared.layout.is_distributed {
            let wanted: Vec<_> = shards.iter().copied().chain(reads.pins.iter().map(|(shard, _)| *shard)).collect();
            self.query(PIN_SOME, &[&wanted])?
        } else {
            self.query(PIN_ALL, &[])?
        };
        for row in &rows {
            let (shard, time) = (row.get(0), row.get(1));
            self.check_fence(row.get(2))?;
            self.shared.clock.observe(Stamp(time as u64));
            match (reads.pins.binary_search_by_key(&shard, |(pinned, _)| *pinned), &reads.only_key) {
                (Err(at), _) => reads.pins.insert(at, (shard, time)),
                (Ok(at), _) if reads.pins[at].1 == time => {}
                (Ok(at), Some(key)) if self.item_at(shard, key, time)? == reads.first_item => reads.pins[at].1 = time,
                (Ok(_), _) => self.is_broken.store(true, Relaxed),
            }
        }
        Ok(())
    }

    pub fn item(&self, shard: Shard, key: Vec<u8>) -> Result<Option<Item>> {
        let mut reads = self.reads.lock();
        let item = if reads.pins.is_empty() {
            let row = self.wait_for(self.server.point_read(shard, key.clone()))?;
            self.check_fence(row.get(3))?;
            self.shared.clock.observe(Stamp(row.get::<_, i64>(2) as u64));
            let item = row.get::<_, Option<&[u8]>>(0).map(|body| layout::read_item(body, row.get(1))).transpose()?;
            reads.pins.push((shard, row.get(2)));
            (reads.only_key, reads.first_item) = (Some(key), item.clone());
            item
        } else {
            let time = parking_lot::MutexGuard::unlocked(&mut reads, || self.pin(&[shard]))?[0].1;
            if reads.misses >= MISSES_BEFORE_GUESSING && !reads.has_hit && self.is_on_trial.load(Relaxed) {
                reads.guessed_absent.entry(shard).or_default().push(key);
                return Ok(None);
            }
            self.item_at(shard, &key, time)?
        };
        (reads.misses, reads.has_hit) = (reads.misses + usize::from(item.is_none()), reads.has_hit || item.is_some());
        Ok(item)
    }

    fn item_at(&self, shard: Shard, key: &[u8], time: i64) -> Result<Option<Item>> {
        let found = self.query(GET, &[&shard, &key, &time])?.pop().filter(|row| row.get::<_, i64>(2) <= time);
        found.map(|row| layout::read_item(row.get(0), row.get(1))).transpose()
    }

    /// A mark's shard is seldom an item's, so it is pinned only where a commit's condition would not be enough.
    pub fn mark_value(&self, subject: &Subject) -> Result<Option<ByteView>> {
        let shard = self.shard_of_mark(subject);
        let is_unread = self.reads.lock().pins.is_empty();
        let is_pinned = self.pinned(shard).is_some();
        if subject.kind == SubjectKind::Receipt && is_unread && self.is_on_trial.load(Relaxed) {
            let guess = self.shared.caches.guess_mark(subject).map_or_else(|| self.mark_at(subject, NOW), Ok)?;
            self.reads.lock().guessed_marks.push((subject.clone(), guess.clone()));
            return Ok(guess);
        }
        if subject.kind == SubjectKind::Claim && !is_pinned && self.mark_at(subject, NOW)?.is_none() {
            return Ok(None);
        }
        let value = self.mark_at(subject, self.pin(&[shard])?[0].1)?;
        // Between the two phases of a commit, one worker may show a claim whose holder another does not show yet.
        let reads = self.reads.lock();
        let is_of_another =
            |holder: &ByteView| reads.first_item.as_ref().is_none_or(|item| item.order_key() != &**holder);
        if subject.kind == SubjectKind::Claim && self.shared.layout.is_distributed && !reads.is_sealed {
            self.is_broken.fetch_or(value.as_ref().is_some_and(is_of_another), Relaxed);
        }
        Ok(value)
    }

    fn shard_of_mark(&self, subject: &Subject) -> Shard {
        let container = self.definitions.catalog.container_by_id(subject.container);
        self.shared.layout.shard_of_mark(container.map(|container| &**container), subject)
    }

    fn mark_at(&self, subject: &Subject, time: i64) -> Result<Option<ByteView>> {
        let found = self.query(MARK, &[&self.shard_of_mark(subject), &layout::mark_key(subject), &time])?.pop();
        Ok(found.filter(|row| row.get::<_, i64>(1) <= time).map(|row| ByteView::new(row.get(0))))
    }
}
