//! An engine that behaves like a remote database: reads take time, several gateways share it, a gateway's catalog may
//! be stale, and the outcome of a commit is often unknown. It shares no code with the embedded engine.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use imbl::{OrdMap, Vector};
use orrery_core::catalog::ContainerId;
use orrery_core::engine::*;
use orrery_core::index::Entry;
use orrery_core::partition::{HashRange, RangeId};
use orrery_core::{ByteRange, Catalog, Clock, Container, Item, Key, Result, Stamp};
use rand::prelude::*;
use tokio::sync::watch;

#[derive(Clone, Default)]
struct Tables {
    items: OrdMap<Vec<u8>, Item>,
    order_keys: OrdMap<Vec<u8>, Vec<u8>>,
    entries: OrdMap<Vec<u8>, ByteView>,
    log: Vector<(RangeId, LogEntry)>,
    stats: Stats,
}

#[derive(Clone, Default)]
struct State {
    catalog: Arc<Catalog>,
    time: Stamp,
    containers: OrdMap<ContainerId, Tables>,
    marks: imbl::HashMap<Subject, ByteView>,
    touched: imbl::HashMap<Subject, Stamp>,
}

pub struct Server {
    state: State,
    clock: Clock,
    applied: HashMap<Stamp, Committed>,
    faults: StdRng,
    changed: watch::Sender<()>,
}

impl Server {
    pub fn start(seed: u64) -> Arc<Mutex<Server>> {
        let (state, clock, applied) = Default::default();
        Arc::new(Mutex::new(Server {
            state,
            clock,
            applied,
            faults: StdRng::seed_from_u64(seed),
            changed: watch::channel(()).0,
        }))
    }
}

pub struct Gateway {
    server: Arc<Mutex<Server>>,
    clock: Clock,
    last_seen: Mutex<Arc<Catalog>>,
}

impl Gateway {
    pub fn connect(server: &Arc<Mutex<Server>>, number: u8) -> Gateway {
        let last_seen = Mutex::new(server.lock().unwrap().state.catalog.clone());
        Gateway { server: server.clone(), clock: Clock::for_gateway(number), last_seen }
    }
}

impl Engine for Gateway {
    fn reads_inline(&self) -> bool {
        false
    }

    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.last_seen.lock().unwrap().clone()
    }

    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        let state = self.server.lock().unwrap().state.clone();
        *self.last_seen.lock().unwrap() = state.catalog.clone();
        round_trip();
        Ok(Arc::new(state))
    }

    fn commit(&self, commit: Commit) -> Pending<Result<Outcome>> {
        let server = &mut *self.server.lock().unwrap();
        let (is_lost, reply_is_lost) = (server.faults.random_ratio(1, 10), server.faults.random_ratio(1, 5));
        server.clock.observe(commit.id);
        let outcome = match server.state.conflict(&commit) {
            _ if is_lost => Outcome::Unknown,
            Some(conflict) => conflict,
            None => {
                let id = commit.id;
                let committed = server.state.apply(commit, server.clock.next());
                server.applied.insert(id, committed.clone());
                server.changed.send_replace(());
                if reply_is_lost { Outcome::Unknown } else { Outcome::Committed(committed) }
            }
        };
        Box::pin(async move {
            tokio::task::yield_now().await;
            Ok(outcome)
        })
    }

    fn resolve(&self, commit: Stamp) -> Pending<Result<Outcome>> {
        let applied = self.server.lock().unwrap().applied.get(&commit).cloned();
        Box::pin(async move { Ok(applied.map_or(Outcome::Conflict(None), Outcome::Committed)) })
    }

    fn settle(&self) -> Pending<Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn watch(&self) -> watch::Receiver<()> {
        self.server.lock().unwrap().changed.subscribe()
    }

    fn close(&self) -> Pending<()> {
        Box::pin(async {})
    }
}

fn round_trip() {
    std::thread::sleep(Duration::from_micros(1));
}

impl State {
    fn tables(&self, container: ContainerId) -> Tables {
        self.containers.get(&container).cloned().unwrap_or_default()
    }

    fn item(&self, container: ContainerId, key: &[u8]) -> Option<Item> {
        let tables = self.containers.get(&container)?;
        tables.items.get(tables.order_keys.get(key)?).cloned()
    }

    fn conflict(&self, commit: &Commit) -> Option<Outcome> {
        let mut planned = commit
            .changes
            .iter()
            .map(|change| &change.container)
            .chain(commit.fills.iter().map(|fill| &fill.container));
        let epoch = self.catalog.account().epoch;
        if planned.any(|container| {
            self.catalog.container_by_id(container.id).is_none_or(|now| now.version != container.version)
        }) || commit.catalog.as_ref().is_some_and(|change| change.catalog.account().epoch != epoch + 1)
        {
            return Some(Outcome::Conflict(None));
        }
        let seen = (&*commit.snapshot as &dyn Any).downcast_ref::<State>().unwrap().time;
        let implied = commit.changes.iter().map(|change| Condition::Version {
            container: change.container.id,
            key: change.item().key(),
            version: change.before.as_ref().map(Item::version),
        });
        let broken = implied.chain(commit.conditions.clone()).find_map(|condition| match condition {
            Condition::Version { container, key, version } => {
                (self.item(container, key.bytes()).map(|item| item.version()) != version)
                    .then(|| Subject::new(SubjectKind::Item, container, key.bytes()))
            }
            Condition::Mark(subject, value) => (self.marks.get(&subject) != value.as_ref()).then_some(subject),
            Condition::Unchanged(subject) => {
                self.touched.get(&subject).is_some_and(|time| *time > seen).then_some(subject)
            }
        });
        broken.map(|subject| Outcome::Conflict(Some(subject)))
    }

    fn apply(&mut self, commit: Commit, time: Stamp) -> Committed {
        self.time = time;
        let mut committed = Committed { time, ..Committed::default() };
        for change in commit.changes {
            let (id, key) = (change.container.id, change.item().key_bytes().to_vec());
            change.touches(|kind, key| _ = self.touched.insert(Subject::new(kind, id, key), time));
            let before = self.item(id, &key);
            let tables = self.containers.entry(id).or_default();
            let range = change.container.range_of(change.item().hash());
            let logged = tables
                .log
                .iter()
                .rposition(|(logged, entry)| *logged == range.id && entry.commit == commit.id)
                .unwrap_or_else(|| {
                    let lsn = tables.stats.advance(range);
                    committed.positions.push((id, range.id, lsn));
                    tables.log.push_back((range.id, LogEntry { lsn, commit: commit.id, time, changes: Vec::new() }));
                    tables.log.len() - 1
                });
            let after = change.after.map(|item| item.with_lsn(tables.log[logged].1.lsn));
            if let Some(order_key) = tables.order_keys.remove(&key) {
                tables.items.remove(&order_key);
            }
            if let Some(item) = &after {
                tables.order_keys.insert(key, item.order_key().to_vec());
                tables.items.insert(item.order_key().to_vec(), item.clone());
            }
            tables.stats.count(before.as_ref(), after.as_ref());
            tables.write_entries(&change.entries);
            tables.log[logged].1.changes.push(LoggedChange { before, after, note: change.note });
        }
        for (subject, value) in commit.marks {
            self.marks = self.marks.alter(|_| value, subject);
        }
        for fill in commit.fills {
            if self
                .item(fill.container.id, fill.item.key_bytes())
                .is_some_and(|item| item.version() == fill.item.version())
            {
                self.containers.entry(fill.container.id).or_default().write_entries(&fill.entries);
                self.marks.extend(fill.claims.into_iter().map(|claim| (claim, ByteView::new(fill.item.order_key()))));
            }
        }
        for (container, shapes) in commit.shapes {
            Arc::make_mut(&mut self.containers.entry(container).or_default().stats.shapes).narrow(&shapes);
        }
        self.catalog = commit.catalog.map_or(self.catalog.clone(), |change| change.catalog);
        committed
    }
}

impl Tables {
    fn write_entries(&mut self, entries: &orrery_core::index::Entries) {
        for (key, value) in entries.iter() {
            self.entries = self.entries.alter(|_| value.map(ByteView::new), key.to_vec());
        }
    }
}

fn fetched<T: Send + 'static>(rows: impl Iterator<Item = T>, reverse: bool) -> Scan<T> {
    round_trip();
    let mut rows: Vec<_> = rows.collect();
    if reverse {
        rows.reverse();
    }
    Box::new(rows.into_iter().map(Ok))
}

impl Snapshot for State {
    fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    fn time(&self) -> Stamp {
        self.time
    }

    fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        Ok(Arc::new(self.tables(container.id).stats))
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        round_trip();
        Ok(self.item(container.id, key.bytes()))
    }

    fn get_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>> {
        Ok(self.containers.get(&container.id).and_then(|tables| tables.items.get(order_key).cloned()))
    }

    fn scan(self: Arc<Self>, container: &Container, order_keys: &ByteRange, reverse: bool) -> Scan<Item> {
        fetched(
            self.tables(container.id).items.range::<_, [u8]>(order_keys.bounds()).map(|(_, item)| item.clone()),
            reverse,
        )
    }

    fn entries(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
        let entries = self.tables(container.id).entries;
        fetched(
            entries
                .range::<_, [u8]>(keys.bounds())
                .map(|(key, value)| Entry { key: ByteView::new(key), value: value.clone() }),
            reverse,
        )
    }

    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>> {
        Ok(self.marks.get(subject).cloned())
    }

    fn log(self: Arc<Self>, container: &Container, range: RangeId, after_lsn: u64) -> Scan<LogEntry> {
        let log = self.tables(container.id).log.into_iter();
        fetched(log.filter(|(logged, entry)| *logged == range && entry.lsn > after_lsn).map(|(_, entry)| entry), false)
    }

    fn latest(self: Arc<Self>, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<Item> {
        let mut items: Vec<_> = self.tables(container.id).items.values().cloned().collect();
        items.retain(|item| range.contains(item.hash()) && item.lsn() > after_lsn && !item.is_hidden());
        items.sort_by_key(Item::lsn);
        fetched(items.into_iter(), false)
    }
}
