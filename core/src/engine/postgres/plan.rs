//! A commit, in the form that `orrery.apply` takes.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use bytes::{BufMut, BytesMut};
use foldhash::{HashMap, HashSet};
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};

use super::definitions::{Alteration, Definitions, to_json};
use super::layout::{self, ENTRY, KEPT_KEY_BYTES, Shard};
use super::setup::Layout;
use super::view::View;
use crate::catalog::{Container, ContainerId, Order};
use crate::engine::{Change, Commit, Condition, Subject, SubjectKind};
use crate::index::Entries;
use crate::partition::RangeId;
use crate::{Catalog, Item, Stamp};

type Bytes = Vec<u8>;
type Encoded = Result<IsNull, Box<dyn std::error::Error + Sync + Send>>;

/// Declares a struct that is sent as the composite type of `schema.sql` with the same fields.
macro_rules! composite {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(Debug, Default)]
        pub(super) struct $name { $($field: $type),* }

        impl ToSql for $name {
            fn to_sql(&self, composite: &Type, out: &mut BytesMut) -> Encoded {
                write_record(composite, &[$(&self.$field),*], out)
            }

            fn accepts(candidate: &Type) -> bool {
                matches!(candidate.kind(), Kind::Composite(_))
            }

            to_sql_checked!();
        }
    };
}

fn write_record(composite: &Type, values: &[&dyn ToSql], out: &mut BytesMut) -> Encoded {
    let Kind::Composite(fields) = composite.kind() else { return Err("not a composite type".into()) };
    out.put_i32(values.len() as i32);
    for (field, value) in fields.iter().zip(values) {
        out.put_u32(field.type_().oid());
        out.put_i32(-1);
        let start = out.len();
        if let IsNull::No = value.to_sql_checked(field.type_(), out)? {
            let length = i32::try_from(out.len() - start)?;
            out[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    Ok(IsNull::No)
}

const ITEM_VERSION: i32 = 0;
const MARK_VALUE: i32 = 1;
const UNTOUCHED: i32 = 2;

composite!(Check { kind: i32, s: Shard, key: Bytes, number: Option<i64>, value: Option<Bytes>, touched: Vec<i64> });
composite!(RangeWrite {
    s: Shard,
    log: Bytes,
    parents: Vec<Bytes>,
    feed: Bytes,
    items: i64,
    edges: i64,
    bytes: i64,
    touched: Vec<i64>,
    changes: Bytes,
    ahead: Option<Bytes>,
    ended: Vec<Bytes>,
    keys: Vec<Bytes>,
    places: Vec<Option<Bytes>>,
    versions: Vec<i64>,
    listed: Vec<bool>,
    bodies: Vec<Bytes>,
});
composite!(EntryWrite {
    s: Shard,
    ended: Vec<Bytes>,
    keys: Vec<Bytes>,
    contents: Vec<Bytes>,
    wholes: Vec<Option<Bytes>>
});
composite!(ShapeWrite { s: Shard, key: Bytes, body: Bytes });
composite!(CommitPlan {
    id: i64,
    conditions: Vec<Check>,
    ranges: Vec<RangeWrite>,
    entries: Vec<EntryWrite>,
    shapes: Vec<ShapeWrite>,
});

/// What it means that a condition has failed.
pub(super) enum Failure {
    Conflict(Subject),
    /// The item of the fill at this place has changed.
    StaleFill(usize),
}

#[derive(Default)]
pub(super) struct Plan {
    /// Of the definitions that it was checked against.
    pub fence: i64,
    pub shards: BTreeSet<Shard>,
    pub commit: CommitPlan,
    pub alteration: Option<Alteration>,
    /// One for each condition.
    pub failures: Vec<Failure>,
    /// One for each log number in the answer.
    pub ranges: Vec<(ContainerId, RangeId)>,
    pub size_bytes: usize,
}

impl Plan {
    /// Nothing if the catalog has moved on under the commit.
    pub fn of(commit: &Commit, definitions: &Definitions, layout: Layout) -> Option<Plan> {
        let (catalog, view) = (&*definitions.catalog, (&*commit.snapshot as &dyn Any).downcast_ref::<View>()?);
        let planned = commit.changes.iter().map(|change| &change.container);
        let is_current = planned
            .chain(commit.fills.iter().map(|fill| &fill.container))
            .all(|container| catalog.container_by_id(container.id).is_some_and(|now| now.version == container.version));
        let is_next = commit.catalog.iter().all(|change| change.catalog.account().epoch == catalog.account().epoch + 1);
        if !is_current || !is_next || !view.is_readable() {
            return None;
        }
        let plan = Plan { fence: definitions.fence, ..Plan::default() };
        let (checked, ranges, entries) = Default::default();
        let mut builder = Builder { plan, catalog, layout, checked, ranges, entries };
        commit.changes.iter().for_each(|change| builder.change(change));
        for (subject, value) in &commit.marks {
            builder.mark(subject, value.as_deref())?;
        }
        builder.fills(commit)?;
        builder.conditions(commit, view)?;
        builder.shapes(commit);
        let mut plan = builder.finish(commit.id);
        if let Some(change) = &commit.catalog {
            plan.alteration = Some(Alteration::of(change, catalog));
            plan.shards.extend(layout.all());
        }
        if plan.shards.is_empty() {
            plan.shards.insert(0);
        }
        Some(plan)
    }
}

struct Builder<'a> {
    plan: Plan,
    catalog: &'a Catalog,
    layout: Layout,
    /// The items' versions that have a condition already.
    checked: HashSet<(Bytes, Option<Stamp>)>,
    ranges: BTreeMap<(ContainerId, RangeId), RangeWrite>,
    /// By stored key. Of two writes to one key, the later counts.
    entries: BTreeMap<Shard, HashMap<Bytes, EntryRow<'a>>>,
}

struct EntryRow<'a> {
    value: Option<&'a [u8]>,
    whole: Option<&'a [u8]>,
    /// Whether the key may have a current version.
    may_exist: bool,
}

impl<'a> Builder<'a> {
    fn shard_at(&self, container: &Container, hash: &[u8]) -> Shard {
        self.layout.shard_of(container, container.range_of(hash))
    }

    fn shard_of_mark(&self, subject: &Subject) -> Option<Shard> {
        let container = match subject.kind {
            SubjectKind::Claim => Some(&**self.catalog.container_by_id(subject.container)?),
            _ => None,
        };
        Some(self.layout.shard_of_mark(container, subject))
    }

    fn check(&mut self, check: Check, failure: Failure) {
        self.plan.shards.insert(check.s);
        self.plan.commit.conditions.push(check);
        self.plan.failures.push(failure);
    }

    fn check_version(&mut self, container: &Container, (hash, key): (&[u8], &[u8]), version: Option<Stamp>) {
        let stored = layout::stored_key(container.id, &[], key);
        if self.checked.insert((stored.clone(), version)) {
            let failure = Failure::Conflict(Subject::new(SubjectKind::Item, container.id, key));
            self.check(version_check(self.shard_at(container, hash), stored, version), failure);
        }
    }

    fn change(&mut self, change: &'a Change) {
        let (container, item) = (&*change.container, change.item());
        self.check_version(container, (item.hash(), item.key_bytes()), change.before.as_ref().map(Item::version));
        let range = container.range_of(item.hash());
        let shard = self.layout.shard_of(container, range);
        let write = self.ranges.entry((container.id, range.id)).or_insert_with(|| RangeWrite {
            s: shard,
            log: layout::log_key(container.id, range.id),
            parents: range.parents.iter().rev().map(|parent| layout::log_key(container.id, *parent)).collect(),
            feed: layout::feed_prefix(container.id, range),
            ..RangeWrite::default()
        });
        change.touches(|kind, key| write.touched.push(layout::touched_hash(kind, key)));
        layout::write_change(change, &mut write.changes);
        for (item, sign) in [(&change.before, -1), (&change.after, 1)] {
            if let Some(item) = item.as_ref().filter(|item| !item.is_hidden()) {
                write.items += sign;
                write.edges += sign * i64::from(item.ends().is_some());
                write.bytes += sign * item.size_bytes() as i64;
            }
        }
        let key = layout::stored_key(container.id, &[], item.key_bytes());
        if let Some(before) = &change.before {
            write.ended.push(key.clone());
            if before.lsn() == 0 {
                write.ahead = Some(key.clone());
            }
        }
        if let Some(after) = &change.after {
            let has_place = container.order == Order::Insertion;
            write.keys.push(key);
            write.places.push(has_place.then(|| layout::stored_key(container.id, &[], after.order_key())));
            write.versions.push(after.version().0 as i64);
            write.listed.push(!after.is_hidden());
            write.bodies.push(after.as_bytes().to_vec());
        }
        self.index(shard, container.id, &change.entries, change.before.is_some());
    }

    fn index(&mut self, shard: Shard, container: ContainerId, entries: &'a Entries, may_exist: bool) {
        let rows = self.entries.entry(shard).or_default();
        for (key, value) in entries.iter() {
            let whole = (key.len() > KEPT_KEY_BYTES).then_some(key);
            rows.insert(layout::stored_key(container, ENTRY, key), EntryRow { value, whole, may_exist });
        }
    }

    fn mark(&mut self, subject: &Subject, value: Option<&'a [u8]>) -> Option<()> {
        let shard = self.shard_of_mark(subject)?;
        let row = EntryRow { value, whole: None, may_exist: true };
        self.entries.entry(shard).or_default().insert(layout::mark_key(subject), row);
        Some(())
    }

    fn fills(&mut self, commit: &'a Commit) -> Option<()> {
        let changes = commit.changes.iter().filter(|_| !commit.fills.is_empty());
        let changed: HashSet<_> = changes.map(|change| change.item().key_bytes()).collect();
        for (at, fill) in commit.fills.iter().enumerate().filter(|(_, fill)| !changed.contains(fill.item.key_bytes())) {
            let (container, item) = (&*fill.container, &fill.item);
            let (shard, key) = (self.shard_at(container, item.hash()), item.key_bytes());
            let check = version_check(shard, layout::stored_key(container.id, &[], key), Some(item.version()));
            self.check(check, Failure::StaleFill(at));
            self.index(shard, container.id, &fill.entries, true);
            fill.claims.iter().try_for_each(|claim| self.mark(claim, Some(item.order_key())))?;
        }
        Some(())
    }

    fn conditions(&mut self, commit: &Commit, view: &View) -> Option<()> {
        let mut written_partitions = None::<HashMap<_, _>>;
        for condition in &commit.conditions {
            match condition {
                Condition::Version { container, key, version } => {
                    self.check_version(self.catalog.container_by_id(*container)?, (key.hash(), key.bytes()), *version);
                }
                Condition::Mark(subject, value) => {
                    let (s, key) = (self.shard_of_mark(subject)?, layout::mark_key(subject));
                    let value = value.as_deref().map(<[u8]>::to_vec);
                    let check = Check { kind: MARK_VALUE, s, key, value, ..Check::default() };
                    self.check(check, Failure::Conflict(subject.clone()));
                }
                Condition::Unchanged(subject) => {
                    let hashes = written_partitions.get_or_insert_with(|| {
                        let items = commit.changes.iter().map(|change| (change.container.id, change.item()));
                        items.map(|(container, item)| ((container, item.partition_bytes()), item.hash())).collect()
                    });
                    let is_partition = subject.kind == SubjectKind::Partition && !subject.key.is_empty();
                    let hash = hashes.get(&(subject.container, &subject.key[..])).filter(|_| is_partition);
                    self.check_unchanged(subject, hash.copied(), view)?;
                }
            }
        }
        Some(())
    }

    /// Looks through the logs since the snapshot: those of the partition's shard if its hash is known, or else all.
    fn check_unchanged(&mut self, subject: &Subject, hash: Option<&[u8]>, view: &View) -> Option<()> {
        let container = self.catalog.container_by_id(subject.container)?;
        let only = hash.map(|hash| self.shard_at(container, hash));
        for (s, range) in self.layout.logs_of(container).into_iter().filter(|(s, _)| only.is_none_or(|only| only == *s))
        {
            // Nothing was read from a shard that is not pinned.
            if let Some(since) = view.pinned(s) {
                let (key, touched) =
                    (layout::log_key(container.id, range), layout::touched_hash(subject.kind, &subject.key));
                let check = Check { kind: UNTOUCHED, s, key, number: Some(since), value: None, touched: vec![touched] };
                self.check(check, Failure::Conflict(subject.clone()));
            }
        }
        Some(())
    }

    fn shapes(&mut self, commit: &Commit) {
        for (container, shapes) in &commit.shapes {
            if let Some(container) = self.catalog.container_by_id(*container) {
                let shards = self.layout.shards_of(container);
                let s = *shards.iter().find(|shard| self.plan.shards.contains(shard)).unwrap_or(&shards[0]);
                self.plan.shards.insert(s);
                let key = layout::prefix(container.id, &[]);
                self.plan.commit.shapes.push(ShapeWrite { s, key, body: to_json(&**shapes) });
            }
        }
    }

    fn finish(self, id: Stamp) -> Plan {
        let mut plan = self.plan;
        plan.commit.id = id.0 as i64;
        for (range, mut write) in self.ranges {
            write.touched.sort_unstable();
            write.touched.dedup();
            plan.size_bytes += 2 * write.changes.len();
            plan.ranges.push(range);
            plan.commit.ranges.push(write);
        }
        for (s, rows) in self.entries.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            let (mut write, mut rows) = (EntryWrite { s, ..EntryWrite::default() }, Vec::from_iter(rows));
            // Neighbouring keys go to the same page of the B-tree.
            rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            for (key, EntryRow { value, whole, may_exist }) in rows {
                plan.size_bytes += key.len() + value.map_or(0, <[u8]>::len);
                write.ended.extend(may_exist.then(|| key.clone()));
                if let Some(value) = value {
                    write.keys.push(key);
                    write.contents.push(value.to_vec());
                    write.wholes.push(whole.map(<[u8]>::to_vec));
                }
            }
            plan.shards.insert(s);
            plan.commit.entries.push(write);
        }
        plan
    }
}

fn version_check(s: Shard, key: Bytes, version: Option<Stamp>) -> Check {
    Check { kind: ITEM_VERSION, s, key, number: version.map(|version| version.0 as i64), ..Check::default() }
}
