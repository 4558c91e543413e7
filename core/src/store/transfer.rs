//! Filling an empty store with another's account, on any engine.
//!
//! Ids, ranges, item numbers and versions are kept, so etags stay valid and edges keep their ends. Index entries and
//! claims are made anew, and the logs start again.

use std::sync::Arc;

use byteview::ByteView;

use super::Store;
use crate::catalog::{Catalog, CatalogChange, Container};
use crate::engine::{Change, Commit, Outcome, Snapshot, Subject, SubjectKind};
use crate::index::terms::Indexed;
use crate::index::{Entry, Shapes};
use crate::transaction::by_itself;
use crate::value::Value;
use crate::{ByteRange, Error, Item, Result, Stamp};

/// An annotation of the account, from the first commit of a load to its last.
const LOADING: &str = "core.loading";
const BATCH_ITEMS: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyStage {
    Copying,
    Verifying,
}

pub struct Loader {
    store: Store,
}

impl Store {
    /// Whether a load was begun and never finished.
    pub fn is_half_loaded(&self) -> bool {
        self.catalog().account().annotations.contains_key(LOADING)
    }

    /// Gives the store this catalog. No item that follows may be later than `time`.
    pub async fn load(&self, catalog: &Catalog, time: Stamp) -> Result<Loader> {
        self.clock().observe(time);
        let snapshot = self.briefly(|| self.engine().snapshot()).await?;
        if snapshot.catalog().last_id() != 0 {
            return Err(Error::Invalid("the target has held data; give a new folder or database".into()));
        }
        let mut account = catalog.account().clone();
        account.epoch = snapshot.catalog().account().epoch + 1;
        // Log numbers start again, so the old account's session tokens mean nothing here.
        (account.born, account.topology) = (self.clock().next(), Arc::new(account.topology.in_one_region()));
        account.annotations.insert(LOADING.into(), Value::Bool(true));
        let change = CatalogChange {
            databases: catalog.databases().map(|database| database.id).collect(),
            containers: catalog.containers().map(|container| container.id).collect(),
            catalog: Arc::new(catalog.with_account(account)),
        };
        let loader = Loader { store: self.clone() };
        loader.commit(Commit { catalog: Some(change), ..Commit::empty(self.clock().next(), snapshot) }).await?;
        Ok(loader)
    }

    /// Copies the account as it is now, reads both sides again to compare them, and returns the number of items.
    /// `progress` is told how many items of how many each stage has done.
    pub async fn copy_to(&self, target: &Store, mut progress: impl FnMut(CopyStage, u64, u64)) -> Result<u64> {
        let source = self.blocking(|| self.engine().exact_snapshot()).await?;
        let containers: Vec<_> = source.catalog().containers().cloned().collect();
        let count = || containers.iter().map(|container| Ok(source.stats(container)?.items)).sum::<Result<u64>>();
        let (total, mut done) = (self.blocking(count).await?, 0);

        let mut loader = target.load(source.catalog(), source.time()).await?;
        for container in &containers {
            let mut items = self.blocking(|| source.clone().scan(container, &ByteRange::ALL, false)).await;
            while let batch @ [_, ..] = &self.blocking(|| next_batch(&mut items)).await?[..] {
                loader.add(container, batch.to_vec()).await?;
                done += batch.iter().filter(|item| !item.is_hidden()).count() as u64;
                progress(CopyStage::Copying, done, total);
            }
        }
        let copy = target.blocking(|| target.engine().exact_snapshot()).await?;
        done = 0;
        for container in &containers {
            let mut step = || {
                done += 1;
                progress(CopyStage::Verifying, done, total);
            };
            self.blocking(|| verify(container, [&source, &copy], &mut step)).await?;
        }
        loader.finish().await.map(|()| total)
    }
}

impl Loader {
    /// Takes items as they are stored, hidden ones too.
    pub async fn add(&mut self, container: &Container, items: Vec<Item>) -> Result<()> {
        let (engine, now) = (self.store.engine(), self.store.clock().now());
        let snapshot = self.store.briefly(|| engine.snapshot()).await?;
        let container = snapshot.catalog().current(container)?.clone();
        items.iter().for_each(|item| engine.clock().observe(item.version()));
        let (mut commit, mut shapes) = (Commit::empty(engine.clock().next(), snapshot), Shapes::default());
        for item in items {
            let indexed = Indexed::of_stored(&container, &item);
            indexed.shapes.iter().for_each(|(index, shape)| shapes.narrow_one(*index, shape));
            // What has expired holds no unique term, and an index that is being built takes up its own.
            if let Some(live) = by_itself(&container, item.clone(), now) {
                let held = item.decays_at().map_or(indexed.claims, |_| Indexed::of_stored(&container, &live).claims);
                let is_ready = |id| container.built_indexes().any(|index| index.id == id && index.is_ready());
                commit.marks.extend(held.iter().filter(|claim| is_ready(claim.index)).map(|claim| {
                    (Subject::new(SubjectKind::Claim, container.id, &claim.key), Some(ByteView::new(item.order_key())))
                }));
            }
            let (container, entries, note) = (container.clone(), indexed.entries, ByteView::default());
            commit.changes.push(Change { container, before: None, after: Some(item), entries, note });
        }
        let known = self.store.briefly(|| commit.snapshot.recent_stats(&container)).await?.shapes.clone();
        shapes.narrow(&known);
        commit.shapes.extend((shapes != *known).then(|| (container.id, Arc::new(shapes))));
        self.commit(commit).await
    }

    /// The logs so far tell of the load and not of the account, so its history begins here.
    pub async fn finish(self) -> Result<()> {
        let finish = self.store.edit_catalog(|catalog| {
            let history_since = self.store.clock().next();
            for container in catalog.containers().cloned().collect::<Vec<_>>() {
                let mut container = Container::clone(&container);
                container.history_since = history_since;
                catalog.replace(container)?;
            }
            Ok::<_, Error>(catalog.annotate_account().remove(LOADING))
        });
        finish.await?;
        self.store.engine().settle().await
    }

    async fn commit(&self, commit: Commit) -> Result<()> {
        match self.store.submit(commit).await? {
            Outcome::Committed(_) => Ok(()),
            Outcome::Conflict(_) => Err(Error::Invalid("something else is writing to the target; stop it".into())),
            Outcome::Unknown => Err(Error::OutcomeUnknown),
        }
    }
}

fn next_batch(items: &mut impl Iterator<Item = Result<Item>>) -> Result<Vec<Item>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ITEMS && bytes < BATCH_BYTES {
        let Some(item) = items.next().transpose()? else { break };
        bytes += item.as_bytes().len();
        batch.push(item);
    }
    Ok(batch)
}

/// Compares the items byte for byte, and the entries of every index that is ready.
fn verify(container: &Container, sides: [&Arc<dyn Snapshot>; 2], step: &mut impl FnMut()) -> Result<()> {
    let differs =
        |what| Error::Corrupt(format!("the {what} of {}/{} differ in the copy", container.database, container.name));
    let [mut originals, mut copies] = sides.map(|side| side.clone().scan(container, &ByteRange::ALL, false));
    loop {
        let [original, copy] =
            [originals.next().transpose()?, copies.next().transpose()?].map(|item| Some(item?.with_lsn(0)));
        match original {
            _ if original != copy => return Err(differs("items")),
            Some(item) if item.is_hidden() => {}
            Some(_) => step(),
            None => break,
        }
    }
    let ready = container.built_indexes().filter(|index| index.is_ready()).map(|index| index.id);
    for index in [crate::index::BY_PARTITION, crate::index::BY_VERTEX].into_iter().chain(ready) {
        let keys = ByteRange::prefix(&index.to_be_bytes());
        let [mut originals, mut copies] = sides.map(|side| side.clone().entries(container, &keys, false));
        loop {
            let original: Option<Entry> = originals.next().transpose()?;
            if original != copies.next().transpose()? {
                return Err(differs("index entries"));
            }
            if original.is_none() {
                break;
            }
        }
    }
    let [original, copy] = sides.map(|side| side.stats(container).map(|stats| (stats.items, stats.edges, stats.bytes)));
    if original? == copy? { Ok(()) } else { Err(differs("sizes")) }
}
