//! Verifies that a snapshot agrees with itself: items, sizes, indexes, unique keys, edges and the change log.
//!
//! An index is compared with what its items should give by a sum of hashes, so memory does not grow with the data.

use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::catalog::Container;
use crate::engine::{Snapshot, Stats, Subject, SubjectKind};
use crate::index::terms::Indexed;
use crate::index::{BY_PARTITION, BY_VERTEX, Entry, IndexId};
use crate::transaction::by_itself;
use crate::value::{Instant, is_well_formed};
use crate::{ByteRange, Item, Result};

/// For each container; more would only repeat themselves.
const MAX_PROBLEMS: usize = 20;

#[derive(Default)]
pub struct Findings {
    pub containers: usize,
    pub items: u64,
    pub edges: u64,
    pub index_entries: u64,
    pub commits: u64,
    pub problems: Vec<String>,
}

pub fn check(snapshot: &Arc<dyn Snapshot>, now: Instant) -> Findings {
    let mut findings = Findings::default();
    for container in snapshot.catalog().containers() {
        let (problems, findings) = (Vec::new(), &mut findings);
        let mut check = Check { snapshot, container, now, findings, problems, expected: BTreeMap::new() };
        if let Err(error) = check.items().and_then(|()| check.indexes()).and_then(|()| check.logs()) {
            check.problems.push(error.to_string());
        }
        let Container { database, name, .. } = &**container;
        let problems: Vec<_> = check.problems.iter().map(|problem| format!("{database}/{name}: {problem}")).collect();
        findings.problems.extend(problems);
        findings.containers += 1;
    }
    findings
}

/// Stands for a set of index entries.
#[derive(Clone, Copy, Default, PartialEq)]
struct Digest {
    entries: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        self.entries += 1;
        self.sum = self.sum.wrapping_add(xxh3_64_with_seed(key, xxh3_64(value)));
    }
}

struct Check<'a> {
    snapshot: &'a Arc<dyn Snapshot>,
    container: &'a Container,
    now: Instant,
    findings: &'a mut Findings,
    problems: Vec<String>,
    expected: BTreeMap<IndexId, Digest>,
}

impl Check<'_> {
    fn expect(&mut self, holds: bool, problem: impl FnOnce() -> String) {
        if !holds && self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem());
        }
    }

    fn items(&mut self) -> Result<()> {
        let (stats, mut counted) = (self.snapshot.stats(self.container)?, Stats::default());
        for item in self.snapshot.clone().scan(self.container, &ByteRange::ALL, false) {
            let item = item?;
            counted.count(None, Some(&item));
            let problem = self.problem_of(&item, &stats)?;
            self.expect(problem.is_none(), || format!("item {} {}", item.number(), problem.unwrap_or_default()));
        }
        let [found, recorded] = [&counted, &*stats].map(|stats| (stats.items, stats.edges, stats.bytes));
        self.expect(found == recorded, || format!("its items, edges and bytes come to {found:?}, not {recorded:?}"));
        self.findings.items += counted.items;
        self.findings.edges += counted.edges;
        Ok(())
    }

    fn problem_of(&mut self, item: &Item, stats: &Stats) -> Result<Option<&'static str>> {
        let (snapshot, container) = (self.snapshot, self.container);
        if !is_well_formed(item.body_bytes()) {
            return Ok(Some("has a malformed body"));
        }
        let indexed = Indexed::of_stored(container, item);
        let distinct: foldhash::HashMap<_, _> = indexed.entries.iter().collect();
        for (key, value) in distinct {
            self.expected.entry(Entry::index_id(key)).or_default().add(key, value.unwrap_or_default());
        }
        if !item.is_hidden() && container.key_of(item.body()).ok() != Some(item.key()) {
            return Ok(Some("is stored under another key than its own"));
        }
        if snapshot.get(container, &item.key())?.as_ref() != Some(item) {
            return Ok(Some("is not found by its key"));
        }
        if item.lsn() == 0 || item.lsn() > stats.head(container.range_of(item.hash())) {
            return Ok(Some("has a log number that no commit had"));
        }
        for end in item.ends().into_iter().flat_map(<[u64; 2]>::from) {
            if snapshot.get_at(container, &end.to_be_bytes())?.is_none_or(|vertex| vertex.ends().is_some()) {
                return Ok(Some("is an edge that lacks one of its ends"));
            }
        }
        // An item that has expired, wholly or in part, may have given up its unique terms.
        if by_itself(container, item.clone(), self.now).as_ref() == Some(item) {
            let is_ready = |id: IndexId| container.indexes.iter().any(|index| index.id == id && index.is_ready());
            for claim in indexed.claims.iter().filter(|claim| is_ready(claim.index)) {
                let holder = snapshot.mark(&Subject::new(SubjectKind::Claim, container.id, &claim.key))?;
                if holder.as_deref() != Some(item.order_key()) {
                    return Ok(Some("does not hold its unique key"));
                }
            }
        }
        Ok(None)
    }

    fn indexes(&mut self) -> Result<()> {
        let container = self.container;
        let ready = container.built_indexes().filter(|index| index.is_ready());
        let fixed = [(BY_PARTITION, "partitions"), (BY_VERTEX, "adjacency")];
        for (id, name) in fixed.into_iter().chain(ready.map(|index| (index.id, index.name.as_str()))) {
            let mut found = Digest::default();
            for entry in self.snapshot.clone().entries(container, &ByteRange::prefix(&id.to_be_bytes()), false) {
                entry.map(|entry| found.add(&entry.key, &entry.value))?;
            }
            let expected = self.expected.get(&id).copied().unwrap_or_default();
            self.findings.index_entries += found.entries;
            self.expect(found == expected, || {
                let (found, expected) = (found.entries, expected.entries);
                format!("the index '{name}' differs from the items: it has {found} entries, and they give {expected}")
            });
        }
        Ok(())
    }

    fn logs(&mut self) -> Result<()> {
        let (stats, mut in_feed) = (self.snapshot.stats(self.container)?, 0);
        for range in &self.container.ranges {
            for item in self.snapshot.clone().latest(self.container, range, 0) {
                in_feed += item.map(|_| 1)?;
            }
            let mut last = None;
            for entry in self.snapshot.clone().log(self.container, range.id, 0) {
                let lsn = entry?.lsn;
                self.expect(last.is_none_or(|last| lsn == last + 1), || format!("the log has a gap before {lsn}"));
                last = Some(lsn);
                self.findings.commits += 1;
            }
            let head = stats.head(range);
            self.expect(last.is_none_or(|last| last == head), || format!("the log stops short of {head}"));
        }
        self.expect(in_feed == stats.items, || format!("the change feed has {in_feed} of {} items", stats.items));
        Ok(())
    }
}
