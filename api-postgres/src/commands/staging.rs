//! Changes that are too large for one commit, or that change the catalog within a transaction.
//!
//! Such a change makes a staged container, which nobody else can see, and fills it in batches. The transaction's commit
//! then puts it in the table's place. So it is all or nothing, and its size does not depend on the memory.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use orrery_core::catalog::ContainerId;
use orrery_core::engine::Stats;
use orrery_core::identity::ID;
use orrery_core::query::{Position, Query};
use orrery_core::value::{ClassOrder, Encoded, ordered};
use orrery_core::{Budget, Container, Item, Memory, RefusedLoad, Store, Transaction};
use tokio::task::JoinHandle;

use super::{Scene, Session};
use crate::catalog::{Replacements, Table, sequence};
use crate::error::{Error, Result};
use crate::execute::write::{refusal, whole_row};

/// From this many rows on, a rewrite is quicker as a load.
const LOAD_ROWS: u64 = 25_000;
const BATCH_BYTES: usize = 1 << 20;
/// What a hash takes in a set that has just grown.
const SEEN_ID_BYTES: usize = 24;
/// One is being committed while the next is made.
const BATCHES_IN_FLIGHT: usize = 3;

/// What a transaction will do to the catalog.
#[derive(Clone, Default)]
pub struct Changes {
    pub replacements: Replacements,
    /// By name, the containers that will go. One whose rows were copied must still have these sizes and log heads.
    originals: BTreeMap<String, (Arc<Container>, Option<Arc<Stats>>)>,
}

impl Changes {
    pub async fn publish(&self, store: &Store, database: &str, transaction: Transaction) -> Result<()> {
        let copied: Vec<_> = self
            .originals
            .values()
            .filter_map(|(container, stats)| Some((container.clone(), stats.clone()?)))
            .collect();
        let swap = |catalog: &mut orrery_core::CatalogEdit<'_>| {
            self.originals.values().try_for_each(|(container, _)| catalog.drop_container(container))?;
            self.replacements.values().flatten().try_for_each(|id| catalog.publish_container(*id))?;
            sequence::forget_unused(catalog, database)
        };
        Ok(store.commit_altering(transaction, &copied, swap).await?)
    }
}

/// The containers that a transaction has staged. Those that it has not published go when this does.
pub struct Staged {
    store: Store,
    ids: Vec<ContainerId>,
}

impl Staged {
    pub fn new(store: Store) -> Staged {
        Staged { store, ids: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.ids.is_empty() {
            let ids = std::mem::take(&mut self.ids);
            self.store.discard_staged(move |container| ids.contains(&container.id));
        }
    }
}

/// Bodies, each with the number of its line in a COPY, or else zero.
pub type Batch = Vec<(u64, Encoded)>;

/// Fills a staged container.
pub struct Loader {
    pub table: Arc<Table>,
    batch: Batch,
    batch_bytes: usize,
    /// Whether the batch may repeat a key, so that each of its rows must be looked for.
    may_repeat: bool,
    /// The hashes of all ids so far, while they fit in memory.
    seen: Option<(foldhash::HashSet<u64>, Memory)>,
    most_seen_bytes: usize,
    scratch: Vec<u8>,
    in_flight: VecDeque<JoinHandle<Result<()>>>,
}

impl Loader {
    pub fn push(&mut self, line: u64, body: Encoded) {
        self.seen
            .take_if(|(_, memory)| memory.used_bytes() > self.most_seen_bytes || memory.grow(SEEN_ID_BYTES).is_err());
        self.scratch.clear();
        ordered::write_key(body.record().get(ID), &ClassOrder::DEFAULT, false, &mut self.scratch);
        self.may_repeat |=
            self.seen.as_mut().is_none_or(|(seen, _)| !seen.insert(seen.hasher().hash_one(&self.scratch)));
        self.batch_bytes += body.as_bytes().len() + size_of::<(u64, Encoded)>();
        self.batch.push((line, body));
    }

    pub fn is_full(&self) -> bool {
        self.batch_bytes >= BATCH_BYTES
    }
}

pub fn insert_all(
    transaction: &mut Transaction,
    table: &Table,
    bodies: &[(u64, Encoded)],
    scene: &Scene,
) -> Result<()> {
    transaction.trust_layout(&table.container);
    for (line, body) in bodies {
        if let Err(error) = transaction.insert(&table.container, body.record()) {
            let error = refusal(error, table, &whole_row(table, body.record()), &scene.environment(&[]));
            return Err(if *line > 0 { super::copy_input::in_line(error, table, *line) } else { error });
        }
    }
    Ok(())
}

/// Also gives the number of the row that is to blame, if one is.
pub fn refused_load(RefusedLoad { error, row }: RefusedLoad, table: &Table, scene: &Scene) -> (Error, Option<u64>) {
    let Some((number, item)) = row else { return (error.into(), None) };
    (refusal(error, table, &whole_row(table, item.body()), &scene.environment(&[])), Some(number))
}

impl Session {
    /// Takes a table out of this transaction's sight, and drops it at the commit.
    pub(super) async fn retire(&mut self, table: &Table, copied: Option<Arc<Stats>>) -> Result<()> {
        self.transaction().await?;
        let block = self.open_block();
        block.forget_writes();
        if !table.container.staged {
            block.changes.originals.insert(table.name().into(), (table.container.clone(), copied));
        }
        block.changes.replacements.insert(table.name().into(), None);
        self.schema();
        Ok(())
    }

    /// Makes an empty container, which this transaction sees under its name from now on.
    pub(super) async fn stage(&mut self, definition: Container, budget: &Budget) -> Result<Loader> {
        let container = self.store().stage(budget, &self.settings.database, definition).await?;
        let block = self.open_block();
        block.forget_writes();
        block.staged.ids.push(container.id);
        block.changes.replacements.insert(container.name.clone(), Some(container.id));
        self.transaction().await?;
        let table = self.schema().table(&container.name)?;
        let (batch, batch_bytes, may_repeat, scratch, in_flight) = Default::default();
        let (seen, most_seen_bytes) = (Some((Default::default(), budget.memory())), budget.memory_limit_bytes() / 4);
        Ok(Loader { table, batch, batch_bytes, may_repeat, seen, most_seen_bytes, scratch, in_flight })
    }

    /// Puts a staged container in a table's place, with what `convert` makes of each of its rows.
    pub(super) async fn rewrite(
        &mut self,
        old: &Table,
        definition: Container,
        budget: &Budget,
        convert: impl Fn(&Table, &Item) -> Result<Encoded>,
    ) -> Result<Loader> {
        let store = self.store().clone();
        let transaction = self.transaction().await?;
        transaction.ignore_read_conflicts();
        let start = || {
            Ok::<_, Error>((
                transaction.stats(&old.container)?,
                transaction.query(&old.container, &Query::default(), &Position::default())?,
            ))
        };
        let (stats, mut selection) = store.blocking(start).await?;
        let is_large = stats.items >= LOAD_ROWS || stats.bytes > budget.memory_limit_bytes() as u64;
        self.retire(old, Some(stats)).await?;
        let (mut loader, scene) = (self.stage(definition, budget).await?, self.scene());
        let (table, transaction) = (&loader.table, self.transaction().await?);
        if is_large && let Some(mut loading) = transaction.begin_load(&table.container)? {
            let load = || {
                for (item, number) in selection.items.zip(0..) {
                    budget.tick()?;
                    loading.push(number, convert(table, &item?)?.record())?;
                }
                transaction.add_load(loading.finish()?).map_err(|refused| refused_load(refused, table, &scene).0)
            };
            return store.blocking(load).await.map(|()| loader);
        }
        loop {
            let fill = || {
                while let Some(item) = (!loader.is_full()).then(|| selection.items.next()).flatten().transpose()? {
                    loader.push(0, convert(&loader.table, &item)?);
                }
                Ok::<_, Error>(loader.is_full())
            };
            if !store.blocking(fill).await? {
                return Ok(loader);
            }
            self.send_batch(&mut loader, budget).await?;
        }
    }

    /// Starts to commit the loader's rows, once few enough others are under way.
    pub(super) async fn send_batch(&self, loader: &mut Loader, budget: &Budget) -> Result<()> {
        budget.check()?;
        if !loader.batch.is_empty() {
            let may_repeat = std::mem::take(&mut loader.may_repeat);
            // A batch that does not look must not be overtaken by a row that repeats one of its own.
            wait(loader, if may_repeat { 0 } else { BATCHES_IN_FLIGHT - 1 }).await?;
            let (store, own_budget, scene) =
                (self.store().clone(), self.server.context.budget(&self.peer), self.scene());
            let (table, batch) = (loader.table.clone(), std::mem::take(&mut loader.batch));
            loader.batch_bytes = 0;
            // The batches are one request, which is not throttled halfway.
            own_budget.carry_on();
            own_budget.expect_long();
            loader.in_flight.push_back(tokio::spawn(async move {
                let load = |transaction: &mut Transaction| {
                    transaction.load(&table.container, batch.iter().map(|(_, body)| body.record()))
                };
                if !may_repeat {
                    match store.transact(&own_budget, load).await {
                        // The slower way tells which row it was.
                        Err(
                            orrery_core::Error::UniqueViolation { .. }
                            | orrery_core::Error::RuleViolation { .. }
                            | orrery_core::Error::TooLarge(_),
                        ) => {}
                        loaded => return Ok(loaded?),
                    }
                }
                let insert = |transaction: &mut Transaction| {
                    transaction.ignore_read_conflicts();
                    insert_all(transaction, &table, &batch, &scene)
                };
                store.transact(&own_budget, insert).await
            }));
        }
        Ok(())
    }

    pub(super) async fn finish_loading(&self, mut loader: Loader, budget: &Budget) -> Result<()> {
        self.send_batch(&mut loader, budget).await?;
        wait(&mut loader, 0).await
    }
}

async fn wait(loader: &mut Loader, most_left: usize) -> Result<()> {
    while let Some(batch) = (loader.in_flight.len() > most_left).then(|| loader.in_flight.pop_front()).flatten() {
        batch.await.map_err(|_| Error::from(orrery_core::Error::Cancelled))??;
    }
    Ok(())
}
