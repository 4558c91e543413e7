//! Transactions: read from one snapshot, see your own writes, and commit all or nothing.
//!
//! Nothing is locked. A commit carries conditions instead: every item that was written or read by key is still at the
//! version that was seen, and no partition or adjacency list that was scanned has changed. So work within one logical
//! partition is serializable, and wider work is snapshot-isolated.
//!
//! Every write ends in [`Transaction::write`], where rules, unique keys, indexes and the charge happen once. A write
//! that a rule refuses leaves the transaction usable.

mod load;
mod overlay;
mod reader;
mod statements;
mod view;

use std::ops::Deref;
use std::sync::Arc;

use byteview::ByteView;
pub use load::RefusedLoad;
pub(crate) use overlay::{Sorted, entries_over, items_over, subject_of};
use parking_lot::MutexGuard;
use reader::Pending;
pub use reader::Reader;
pub use statements::Savepoint;
pub(crate) use view::{View, by_itself};

use crate::budget::Memory;
use crate::catalog::{Container, GraphState, Order};
use crate::charge::Work;
use crate::engine::{Change, Commit, Condition, Engine, Fill, Snapshot, Subject, SubjectKind};
use crate::index::Entries;
use crate::index::terms::{Claim, Indexed};
use crate::item::Draft;
use crate::load::Loaded;
use crate::throughput::Growth;
use crate::value::{MAX_DEPTH, RecordRef, nests_deeper_than};
use crate::{Budget, Error, Item, Key, Result, Stamp, graph, row};

/// Each API states its own limit below this.
pub const MAX_ITEM_BYTES: usize = 32 << 20;
const RECEIPT_LIFE_SECONDS: i64 = 30 * 60;

pub struct Transaction {
    reader: Reader,
    engine: Arc<dyn Engine>,
    marks: foldhash::HashMap<Subject, Option<ByteView>>,
    fills: Vec<Fill>,
    memory: Memory,
    growth: Growth,
    read_ahead: bool,
    skips_checks: bool,
    has_refreshed: bool,
    /// The version of a container whose layout need not be applied.
    trusted: Option<(crate::catalog::ContainerId, Stamp)>,
    mark_changes: statements::MarkChanges,
}

impl Deref for Transaction {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl Transaction {
    pub(crate) fn begin(engine: &Arc<dyn Engine>, budget: &Budget, is_exact: bool) -> Result<Transaction> {
        let snapshot = if is_exact { engine.exact_snapshot() } else { engine.snapshot() };
        Ok(Transaction::begin_on(engine, snapshot?, budget))
    }

    pub(crate) fn begin_on(engine: &Arc<dyn Engine>, snapshot: Arc<dyn Snapshot>, budget: &Budget) -> Transaction {
        let mut reader = Reader::new(snapshot, engine.clock().now(), budget.clone());
        reader.pending = Some(Box::default());
        budget.begin_writing();
        let (marks, fills) = Default::default();
        Transaction {
            reader,
            engine: engine.clone(),
            marks,
            fills,
            memory: budget.memory(),
            growth: Growth::default(),
            read_ahead: false,
            skips_checks: false,
            has_refreshed: false,
            trusted: None,
            mark_changes: None,
        }
    }

    /// Weakens the transaction to snapshot isolation: from now on, what it only reads cannot make it conflict.
    pub fn ignore_read_conflicts(&mut self) {
        self.pending().ignores_reads = true;
    }

    /// Whether the following writes skip the container's checks. Keys, column types and unique keys always hold.
    pub fn skip_checks(&mut self, skip: bool) {
        self.skips_checks = skip;
    }

    /// Stores a new item. `body` holds its id under [`crate::identity::ID`], and its partition key.
    pub fn insert(&mut self, container: &Container, body: RecordRef<'_>) -> Result<Item> {
        self.put_if(container, body, |_, current| if current.is_some() { Err(Error::ItemExists) } else { Ok(()) })
    }

    /// Stores the item, in place of any with the same key. [`Item::is_first_version`] tells whether there was one.
    pub fn put(&mut self, container: &Container, body: RecordRef<'_>) -> Result<Item> {
        self.put_if(container, body, |_, _| Ok(()))
    }

    /// Stores a new version of `item`, which must keep its key.
    pub fn replace(&mut self, container: &Container, item: &Item, body: RecordRef<'_>) -> Result<Item> {
        self.put_if(container, body, |key, _| match key.bytes() == item.key_bytes() {
            true => Ok(()),
            false => Err(Error::Invalid("an item's id and partition key cannot be changed".into())),
        })
    }

    /// Stores the item if `allow` accepts its key and the item that it would replace.
    pub fn put_if<E: From<Error>>(
        &mut self,
        container: &Container,
        body: RecordRef<'_>,
        allow: impl FnOnce(&Key, Option<&Item>) -> Result<(), E>,
    ) -> Result<Item, E> {
        self.budget().caller().check_may_write()?;
        let container = self.catalog().current(container)?.clone();
        let layout = container.layout.as_ref().filter(|_| self.trusted != Some((container.id, container.version)));
        let fitted =
            layout.map_or(Ok(None), |layout| layout.compiled().fit(body)).map_err(crate::key::column_violation)?;
        let body = fitted.as_ref().map_or(body, |fitted| fitted.record());
        let row = container.schema.is_some().then(|| container.complete_row(body)).transpose()?;
        let key = container.key_of(row.as_ref().map_or(body, |row| row.view()))?;
        let mut stored = self.stored(&container, &key)?;
        let current = stored.clone().map_or(Ok(None), |item| self.visible(&container, item))?;
        allow(&key, current.as_ref())?;
        if let Some(row) = row {
            return Ok(row::put_whole(self, &container, &key, stored, row)?);
        }
        if let Some(expired) = stored.take_if(|_| current.is_none()) {
            self.erase(&container, expired)?;
        }
        let ends = self.find_ends(&container, body, &key)?;
        Ok(self.write(&container, &key, stored, Draft { ends, ..Draft::of(body) })?)
    }

    /// Returns what was deleted. A vertex takes its edges with it.
    pub fn delete(&mut self, container: &Container, key: &Key) -> Result<Option<Item>> {
        self.budget().caller().check_may_write()?;
        let container = self.catalog().current(container)?.clone();
        let Some(stored) = self.stored(&container, key)? else { return Ok(None) };
        let Some(current) = self.visible(&container, stored.clone())? else { return Ok(None) };
        match container.schema {
            Some(_) => row::delete_whole(self, &container, stored)?,
            None => self.erase(&container, stored)?,
        }
        Ok(Some(current))
    }

    /// Leaves a few bytes in the log beside the last write, unless the transaction writes that item again.
    pub fn note(&mut self, note: &[u8]) {
        if let Some(step) = self.pending().overlay.last_step_mut() {
            step.note = ByteView::new(note);
        }
    }

    /// The reply that an earlier commit kept under this retry token. The transaction depends on it.
    pub fn receipt(&mut self, token: &[u8]) -> Result<Option<ByteView>> {
        let receipt = self.mark(&receipt_subject(token))?;
        Ok(receipt.map(|receipt| receipt.slice(size_of::<Stamp>()..)))
    }

    /// Commits a reply along with the writes, for 30 minutes at least. A read-only caller has no writes to repeat.
    pub fn keep_receipt(&mut self, token: &[u8], reply: &[u8]) {
        if self.budget().caller().read_only {
            return;
        }
        let until = Stamp::at(self.now().plus_seconds(RECEIPT_LIFE_SECONDS));
        let receipt = ByteView::fused(&until.0.to_be_bytes(), reply);
        self.set_mark(receipt_subject(token), Some(receipt));
    }

    /// Roughly the memory that its writes take.
    pub fn size_bytes(&self) -> usize {
        self.memory.used_bytes()
    }

    /// Stores a draft over `before`, which is what [`Reader::stored`] gave for the key. `container` is this snapshot's.
    pub(crate) fn write(
        &mut self,
        container: &Arc<Container>,
        key: &Key,
        before: Option<Item>,
        draft: Draft<'_>,
    ) -> Result<Item> {
        let clock = self.engine.clock();
        before.iter().for_each(|before| clock.observe(before.version()));
        let version = clock.next();
        let number = before.as_ref().filter(|before| !before.is_hidden()).map_or(version.0, Item::number);
        self.write_as(container, key, before, draft, (number, version))
    }

    pub(crate) fn next_stamp(&self) -> Stamp {
        self.engine.clock().next()
    }

    /// Like [`Transaction::write`], for an item whose number and version are settled.
    pub(crate) fn write_as(
        &mut self,
        container: &Arc<Container>,
        key: &Key,
        before: Option<Item>,
        draft: Draft<'_>,
        (number, version): (u64, Stamp),
    ) -> Result<Item> {
        self.budget().caller().check_may_write()?;
        let previous = before.as_ref().filter(|before| !before.is_hidden());
        let item = Item::new(key, container.order == Order::Insertion, number, version, draft);
        check_rules(container, &item, previous, self.skips_checks)?;
        self.reader.check_room(&mut self.growth, container, &item, previous)?;

        let new = Indexed::of(container, &item)?;
        let old = before.as_ref().map(|before| Indexed::of_stored(container, before));
        self.memory.grow(item.as_bytes().len() + new.entries.size_bytes())?;
        new.claims.iter().try_for_each(|claim| self.make_way_for(container, claim, &item))?;
        if let Some(vertex) = previous.filter(|previous| previous.ends().is_none() && draft.ends.is_some()) {
            self.erase_edges(container, vertex)?;
        }
        if let Some((old, before)) = old.as_ref().zip(before.as_ref()) {
            let kept: foldhash::HashSet<_> = new.claims.iter().map(|claim| &claim.key).collect();
            self.release(container, old.claims.iter().filter(|claim| !kept.contains(&claim.key)), before)?;
        }
        for claim in &new.claims {
            let (subject, holder) = (claim_subject(container, claim), ByteView::new(item.order_key()));
            if self.mark(&subject)?.as_ref() != Some(&holder) {
                self.set_mark(subject, Some(holder));
            }
        }
        self.narrow_shapes(container, &new)?;

        let (entries, index_terms) = match &old {
            Some(old) => Indexed::difference(container, old, &new),
            None => (new.entries, new.priced),
        };
        self.visit_written(container, &item);
        self.budget().pay(Work::Write { bytes: item.size_bytes(), index_terms, replaces: previous.is_some() });
        self.pending().overlay.push(overlay::step(container, before, Some(item.clone()), entries));
        Ok(item)
    }

    /// Removes a stored item, leaving no tombstone. `container` is this snapshot's.
    pub(crate) fn erase(&mut self, container: &Arc<Container>, stored: Item) -> Result<()> {
        self.budget().caller().check_may_write()?;
        self.budget().tick()?;
        if stored.ends().is_none() {
            self.erase_edges(container, &stored)?;
        }
        let old = Indexed::of_stored(container, &stored);
        self.memory.grow(stored.as_bytes().len() + old.entries.size_bytes())?;
        self.release(container, old.claims.iter(), &stored)?;
        let mut entries = Entries::with_capacity(old.entries.size_bytes());
        old.entries.iter().for_each(|(key, _)| entries.push(key, None));
        self.visit_written(container, &stored);
        self.budget().pay(Work::Write { bytes: stored.size_bytes(), index_terms: old.priced, replaces: false });
        self.pending().overlay.push(overlay::step(container, Some(stored), None, entries));
        Ok(())
    }

    /// Adds an existing item's entries and claims to indexes that are being built.
    pub(crate) fn fill(&mut self, container: &Arc<Container>, item: Item, indexed: Indexed) -> Result<()> {
        indexed.claims.iter().try_for_each(|claim| self.make_way_for(container, claim, &item))?;
        self.narrow_shapes(container, &indexed)?;
        let claims = indexed.claims.iter().map(|claim| claim_subject(container, claim)).collect();
        self.fills.push(Fill { container: container.clone(), item, entries: indexed.entries, claims });
        Ok(())
    }

    /// Reads the item as a transaction that is queued ahead of this one wrote it.
    pub(crate) fn read_ahead(&mut self, ahead: &Change) -> Result<()> {
        let current = self.catalog().container_by_id(ahead.container.id);
        let Some(container) = current.filter(|current| current.version == ahead.container.version).cloned() else {
            return Ok(());
        };
        let key = ahead.item().key();
        let stored = self.snapshot.get(&container, &key)?;
        self.read_ahead = true;
        self.pending().depend_on(&container, key, ahead.after.as_ref());
        if stored.is_some() || ahead.after.is_some() {
            let index = |item: &Option<Item>| {
                item.as_ref().map(|item| Indexed::of_stored(&container, item)).unwrap_or_default()
            };
            let (old, new) = (index(&stored), index(&ahead.after));
            self.narrow_shapes(&container, &new)?;
            let (entries, _) = Indexed::difference(&container, &old, &new);
            self.pending().overlay.push_foreign(overlay::step(&container, stored, ahead.after.clone(), entries));
        }
        Ok(())
    }

    /// See [`crate::engine::Snapshot::holds`].
    pub(crate) fn holds(&self, with_writes: bool) -> bool {
        self.snapshot.holds(with_writes && (!self.marks.is_empty() || self.pending().overlay.has_own_steps()))
    }

    /// What there is to commit. Without `with_writes` it only checks what was read ahead.
    pub(crate) fn into_commit(self, with_writes: bool) -> Option<Commit> {
        let pending = self.reader.pending.expect("a transaction's reader has its writes").into_inner();
        let (snapshot, loads) = Loaded::parts(self.reader.snapshot);
        let has_writes = with_writes
            && (pending.overlay.has_own_steps()
                || !self.marks.is_empty()
                || !self.fills.is_empty()
                || !loads.is_empty());
        if !has_writes && !self.read_ahead {
            return None;
        }
        let mut commit = Commit::empty(self.engine.clock().next(), snapshot);
        commit.read_ahead = self.read_ahead || self.has_refreshed;
        commit.conditions = pending.conditions;
        commit.conditions.extend(pending.unchanged.into_iter().map(Condition::Unchanged));
        if has_writes {
            (commit.changes, commit.loads) = (pending.overlay.into_changes(), loads);
            (commit.marks, commit.fills, commit.shapes) =
                (self.marks.into_iter().collect(), self.fills, pending.shapes);
        }
        Some(commit)
    }

    fn find_ends(
        &mut self,
        container: &Arc<Container>,
        body: RecordRef<'_>,
        own_key: &Key,
    ) -> Result<Option<(u64, u64)>> {
        let Some([source, sink]) = graph::end_keys(container, body)? else { return Ok(None) };
        let number = |key: Key, role: &str| {
            let stored = self.stored(container, &key)?.filter(|item| item.ends().is_none() && key != *own_key);
            let vertex = stored.and_then(|item| by_itself(container, item, self.now()));
            let vertex =
                vertex.ok_or_else(|| graph::missing_end(format!("the vertex that it {role} does not exist")))?;
            self.pending().depend_on(container, key, Some(&vertex));
            Ok::<_, Error>(vertex.number())
        };
        Ok(Some((number(source, "leaves")?, number(sink, "enters")?)))
    }

    fn erase_edges(&mut self, container: &Arc<Container>, vertex: &Item) -> Result<()> {
        if container.graph == GraphState::Off {
            return Ok(());
        }
        self.pending().unchanged.insert(Subject::new(SubjectKind::Adjacency, container.id, vertex.order_key()));
        for link in self.stored_adjacency(container, vertex.number())?.links() {
            // A loop is listed twice.
            if let Some(edge) = self.stored_at(container, &link.edge.to_be_bytes())? {
                self.erase(container, edge)?;
            }
        }
        Ok(())
    }

    /// Fails if a live item other than `item` holds the term. One that has expired is removed.
    fn make_way_for(&mut self, container: &Arc<Container>, claim: &Claim, item: &Item) -> Result<()> {
        let holder = self.mark(&claim_subject(container, claim))?.filter(|holder| **holder != *item.order_key());
        let Some(holder) = holder.map_or(Ok(None), |holder| self.stored_at(container, &holder))? else { return Ok(()) };
        let visible = self.visible(container, holder.clone())?;
        let holds = |live: &Item| Indexed::of_stored(container, live).claims.iter().any(|held| held.key == claim.key);
        if visible.as_ref().is_some_and(holds) {
            return Err(claim.violation(container));
        }
        self.sweep(container, holder)
    }

    /// Removes what has expired of a stored item.
    pub(crate) fn sweep(&mut self, container: &Arc<Container>, stored: Item) -> Result<()> {
        match container.schema {
            Some(_) if stored.is_hidden() || !container.expiry.has_expired(&stored, self.now()) => {
                row::sweep(self, container, stored)
            }
            _ => self.erase(container, stored),
        }
    }

    /// While an index is being built, an item may not have claimed its terms yet, and another may have.
    fn release<'a>(
        &mut self,
        container: &Container,
        claims: impl Iterator<Item = &'a Claim>,
        holder: &Item,
    ) -> Result<()> {
        for subject in claims.map(|claim| claim_subject(container, claim)) {
            if self.mark(&subject)?.is_some_and(|held_by| *held_by == *holder.order_key()) {
                self.set_mark(subject, None);
            }
        }
        Ok(())
    }

    fn mark(&mut self, subject: &Subject) -> Result<Option<ByteView>> {
        if let Some(own) = self.marks.get(subject) {
            return Ok(own.clone());
        }
        let mut pending = self.pending();
        if let Some(Condition::Mark(last, value)) = pending.conditions.last()
            && last == subject
        {
            return Ok(value.clone());
        }
        let value = self.snapshot.mark(subject)?;
        pending.conditions.push(Condition::Mark(subject.clone(), value.clone()));
        Ok(value)
    }

    fn narrow_shapes(&mut self, container: &Container, indexed: &Indexed) -> Result<()> {
        if indexed.shapes.is_empty() {
            return Ok(());
        }
        // Older shapes allow less, so they can only cause a needless narrowing.
        let own = self.own_shapes(container);
        let mut shapes =
            own.map_or_else(|| self.snapshot.recent_stats(container).map(|stats| stats.shapes.clone()), Ok)?;
        if !indexed.shapes.iter().all(|(index, shape)| shapes.allows(*index, shape)) {
            indexed.shapes.iter().for_each(|(index, shape)| Arc::make_mut(&mut shapes).narrow_one(*index, shape));
            let mut pending = self.pending();
            pending.shapes.retain(|(id, _)| *id != container.id);
            pending.shapes.push((container.id, shapes));
        }
        Ok(())
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.reader.pending.as_ref().expect("a transaction's reader has its writes").lock()
    }
}

pub(crate) fn check_rules(
    container: &Container,
    item: &Item,
    previous: Option<&Item>,
    skips_checks: bool,
) -> Result<()> {
    if item.as_bytes().len() > MAX_ITEM_BYTES {
        return Err(Error::TooLarge(format!("an item may take {MAX_ITEM_BYTES} bytes at most")));
    }
    if nests_deeper_than(item.body_bytes(), true, MAX_DEPTH - 1) {
        return Err(Error::Invalid(format!("an item may nest {MAX_DEPTH} levels deep at most")));
    }
    container.checks.iter().filter(|_| !skips_checks && !item.is_hidden()).try_for_each(|check| {
        let verdict = check.rule.compiled().check(item.body(), previous.map(Item::body));
        verdict.map_err(|reason| Error::RuleViolation { rule: check.name.clone(), reason })
    })
}

fn claim_subject(container: &Container, claim: &Claim) -> Subject {
    Subject::new(SubjectKind::Claim, container.id, &claim.key)
}

fn receipt_subject(token: &[u8]) -> Subject {
    let mut token = token.to_vec();
    crate::key::shorten(&mut token);
    Subject::new(SubjectKind::Receipt, 0, &token)
}
