//! Merges the logs of every range of some containers, and the journal, into one sequence in commit order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use orrery_core::catalog::ContainerId;
use orrery_core::engine::Scan;
use orrery_core::feed::{Changes, Event};
use orrery_core::partition::{HashRange, RangeId};
use orrery_core::{Catalog, Container, Reader, Stamp};

use super::journal::{self, Entry};
use super::token::{Phase, Token};
use crate::collection::Namespace;
use crate::error::{Error, Result};
use crate::state::Snapshots;

#[derive(Clone)]
pub enum Scope {
    Collection(Namespace),
    Database(String),
    Account,
}

impl Scope {
    pub fn covers(&self, namespace: &Namespace) -> bool {
        match self {
            Scope::Collection(own) => own == namespace,
            Scope::Database(name) => *name == namespace.database,
            Scope::Account => !matches!(namespace.database.as_str(), "admin" | "config" | "local"),
        }
    }

    fn containers<'a>(&self, catalog: &'a Catalog) -> Vec<&'a Arc<Container>> {
        match self {
            Scope::Collection(own) => catalog.container(&own.database, &own.name).into_iter().collect(),
            _ => catalog
                .containers()
                .filter(|container| !container.staged && self.covers(&Namespace::of(container)))
                .collect(),
        }
    }

    fn is_ended_by(&self, entry: &Entry) -> bool {
        match self {
            Scope::Collection(own) => {
                entry.ends_name() && entry.namespace == *own || entry.target().as_ref() == Some(own)
            }
            Scope::Database(name) => entry.kind == "dropDatabase" && *name == entry.namespace.database,
            Scope::Account => false,
        }
    }
}

pub enum Occurrence<'a> {
    /// With the name that the container had at the time.
    Item(&'a Arc<Container>, &'a Namespace, Event),
    Catalog(&'a Entry),
}

/// A log number for each range.
type Offsets = BTreeMap<(ContainerId, RangeId), u64>;

#[derive(Clone)]
pub struct Follower {
    scope: Scope,
    pub position: Token,
    /// The log numbers that stand for `position`, where they are known without a search.
    offsets: Offsets,
    /// The containers at the last look, by which a drop through another API is noticed.
    known: BTreeMap<ContainerId, Namespace>,
}

struct Log {
    container: Arc<Container>,
    commits: Scan<Changes>,
    next: Option<Changes>,
}

impl Follower {
    pub fn new(scope: Scope, position: Token, catalog: &Catalog) -> Follower {
        let known = scope.containers(catalog).into_iter().map(|it| (it.id, Namespace::of(it))).collect();
        Follower { scope, position, offsets: BTreeMap::new(), known }
    }

    /// The place after everything that the reader sees.
    pub fn present(reader: &Reader) -> Token {
        let sequence = journal::last_sequence(reader.catalog());
        Token {
            time: reader.stamp(),
            ordinal: Token::ALL_EVENTS,
            fragment: 0,
            sequence,
            phase: Phase::Running,
            range: None,
        }
    }

    pub fn position_at(time: Stamp, catalog: &Catalog) -> Token {
        let first_unread = journal::after(catalog, 0).into_iter().find(|entry| entry.time >= time);
        let sequence = first_unread.map_or(journal::last_sequence(catalog), |entry| entry.sequence - 1);
        Token { time, ordinal: 0, fragment: 0, sequence, phase: Phase::Running, range: None }
    }

    /// Offers what has happened since, each with the position after it, until `take` declines one.
    pub fn follow(
        &mut self,
        reader: &Reader,
        earlier: &Snapshots,
        mut take: impl FnMut(Token, Occurrence<'_>) -> Result<bool>,
    ) -> Result<()> {
        let entries = self.catalog_changes(reader);
        let (mut logs, heads) = self.open_logs(reader, earlier, &entries)?;
        let mut queue = BinaryHeap::new();
        for (index, log) in logs.iter_mut().enumerate() {
            queue.extend(log.advance()?.map(|time| Reverse((time, index))));
        }
        let (start, mut entries_left) = (self.position, entries.as_slice());
        let mut counted = (Stamp::default(), 0);
        self.offsets.clear();
        while self.position.phase == Phase::Running {
            if let Some((entry, rest)) = entries_left.split_first()
                && queue.peek().is_none_or(|Reverse((time, _))| entry.time < *time)
            {
                if !self.offer_entry(entry, &mut take)? {
                    return Ok(());
                }
                entries_left = rest;
                continue;
            }
            let Some(Reverse((time, index))) = queue.pop() else {
                self.position = self.position.at_least(reader.stamp());
                self.offsets = if self.position.time == reader.stamp() { heads } else { BTreeMap::new() };
                self.known = Follower::new(self.scope.clone(), self.position, reader.catalog()).known;
                break;
            };
            let log = &mut logs[index];
            let renamed =
                entries_left.iter().find(|entry| entry.ends_name() && entry.container == Some(log.container.id));
            let namespace = renamed.map_or_else(|| Namespace::of(&log.container), |entry| entry.namespace.clone());
            for event in
                log.next.take().into_iter().flat_map(|changes| changes.events).filter(|_| self.scope.covers(&namespace))
            {
                counted = (time, if counted.0 == time { counted.1 + 1 } else { 1 });
                if counted > (start.time, start.ordinal) {
                    let after = Token { time, ordinal: counted.1, fragment: 0, ..self.position };
                    if !take(after, Occurrence::Item(&log.container, &namespace, event))? {
                        return Ok(());
                    }
                    self.position = after;
                }
            }
            queue.extend(log.advance()?.map(|time| Reverse((time, index))));
        }
        Ok(())
    }

    fn offer_entry(
        &mut self,
        entry: &Entry,
        take: &mut impl FnMut(Token, Occurrence<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let is_event = entry.kind != journal::REPLACED && !self.position.starts_after(entry.time);
        let phase = if is_event && self.scope.is_ended_by(entry) { Phase::Ending } else { Phase::Running };
        let after = Token { sequence: entry.sequence, phase, ..self.position.at_least(entry.time) };
        let is_covered = self.scope.covers(&entry.namespace) || entry.target().is_some_and(|it| self.scope.covers(&it));
        if is_event && is_covered && !take(after, Occurrence::Catalog(entry))? {
            return Ok(false);
        }
        self.position = after;
        self.known.retain(|id, _| !entry.ends_name() || Some(*id) != entry.container);
        Ok(true)
    }

    fn catalog_changes(&self, reader: &Reader) -> Vec<Entry> {
        let mut entries = journal::after(reader.catalog(), self.position.sequence);
        let sequence = journal::last_sequence(reader.catalog());
        for (id, namespace) in self.known.iter().filter(|(id, _)| reader.catalog().container_by_id(**id).is_none()) {
            if !entries.iter().any(|entry| entry.ends_name() && entry.container == Some(*id)) {
                entries.push(Entry {
                    sequence,
                    time: reader.stamp(),
                    container: Some(*id),
                    ..Entry::new("drop", namespace.clone())
                });
            }
        }
        entries
    }

    /// The logs that have something new, and the head of every log.
    fn open_logs(&self, reader: &Reader, earlier: &Snapshots, entries: &[Entry]) -> Result<(Vec<Log>, Offsets)> {
        let departed =
            entries.iter().filter(|entry| self.scope.covers(&entry.namespace)).filter_map(|entry| entry.container);
        let mut ids: Vec<_> = self.scope.containers(reader.catalog()).iter().map(|it| it.id).chain(departed).collect();
        ids.sort_unstable();
        ids.dedup();
        let (mut logs, mut heads) = (Vec::new(), BTreeMap::new());
        for id in ids {
            // The log of a dropped container lives on for a while, in the snapshot from just before the drop.
            let before_drop = reader
                .catalog()
                .container_by_id(id)
                .is_none()
                .then(|| earlier.last_with(id, reader.budget()))
                .flatten();
            let reader = before_drop.as_ref().unwrap_or(reader);
            let Some(container) = reader.catalog().container_by_id(id) else { continue };
            let is_followed = |range: &&HashRange| {
                self.position.range.is_none_or(|own| own == range.id || range.parents.contains(&own))
            };
            for range in container.ranges.iter().filter(is_followed) {
                let (head, offset) = (reader.head(container, range)?, self.offset(reader, container, range)?);
                heads.insert((id, range.id), head);
                if offset < head {
                    logs.push(Log {
                        container: container.clone(),
                        commits: reader.changes(container, range, offset)?,
                        next: None,
                    });
                }
            }
        }
        Ok((logs, heads))
    }

    fn offset(&self, reader: &Reader, container: &Container, range: &HashRange) -> Result<u64> {
        if let Some(offset) = self.offsets.get(&(container.id, range.id)) {
            return Ok(*offset);
        }
        // Nothing is missed then, however long ago the account's last commit was.
        if (self.position.time, self.position.ordinal) >= (reader.stamp(), Token::ALL_EVENTS) {
            return Ok(reader.head(container, range)?);
        }
        let offset = reader.lsn_before(container, range, self.position.time)?;
        let is_old = self.position.time < container.history_start(reader.now());
        // If the commit before is still there, then none after it was trimmed.
        if is_old && offset > 0 && reader.changes(container, range, offset - 1)?.next().transpose()?.is_none() {
            return Err(Error::history_lost());
        }
        Ok(offset)
    }
}

impl Log {
    /// Reads the next commit, and tells its time.
    fn advance(&mut self) -> Result<Option<Stamp>> {
        self.next = self.commits.next().transpose()?;
        Ok(self.next.as_ref().map(|changes| changes.time))
    }
}

impl Token {
    /// Whether this is a start that was asked for by its time, and that is later.
    fn starts_after(self, time: Stamp) -> bool {
        (self.ordinal, self.fragment) == (0, 0) && time < self.time
    }

    fn at_least(self, time: Stamp) -> Token {
        if time < self.time { self } else { Token { time, ordinal: Token::ALL_EVENTS, fragment: 0, ..self } }
    }
}
