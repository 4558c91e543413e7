//! Staged containers: filled out of sight, in as many commits as it takes, and then published by one. This is how a
//! change that is larger than the memory, or that also changes the catalog, can be all or nothing.

use std::sync::Arc;

use super::{MAX_ATTEMPTS, Store};
use crate::catalog::{CatalogEdit, Container};
use crate::engine::{Commit, Condition, Outcome, Stats, Subject, SubjectKind};
use crate::{Budget, Error, Result, Stamp, Transaction};

/// After this long, the gateway that staged a container is taken to be gone.
const ABANDONED_AFTER_SECONDS: i64 = 24 * 60 * 60;

impl Store {
    /// Creates a container that its database does not list, and the database too if need be.
    pub async fn stage(&self, budget: &Budget, database: &str, mut definition: Container) -> Result<Arc<Container>> {
        definition.staged = true;
        let abandoned = Stamp::at(self.clock().now().plus_seconds(-ABANDONED_AFTER_SECONDS));
        let stage = |catalog: &mut CatalogEdit<'_>| {
            catalog.drop_staged(|container| container.version < abandoned)?;
            catalog.ensure_database(database)?;
            catalog.create_container(database, definition.clone())
        };
        self.alter(budget, stage).await
    }

    /// Drops, in the background, the containers that are still staged and that `goes` picks.
    pub fn discard_staged(&self, goes: impl Fn(&Container) -> bool + Send + Sync + 'static) {
        let store = self.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // What a failure leaves is found again as abandoned.
            runtime.spawn(async move { store.edit_catalog(|catalog| catalog.drop_staged(&goes)).await.map(drop) });
        }
    }

    /// Commits a transaction from [`Store::begin`] and a change to the catalog as one. It conflicts unless each of the
    /// containers in `copied` is as it was when it had those stats. The change may add no index that needs a build.
    pub async fn commit_altering(
        &self,
        transaction: Transaction,
        copied: &[(Arc<Container>, Arc<Stats>)],
        mut edit: impl FnMut(&mut CatalogEdit<'_>) -> Result<()>,
    ) -> Result<()> {
        let caller = transaction.budget().caller().clone();
        caller.check_may_write()?;
        self.regions().check_writable(caller.endpoint)?;
        let writes = transaction.into_commit(true);
        let one_at_a_time = self.0.altering.lock().await;
        for _ in 0..MAX_ATTEMPTS {
            let (snapshot, id) = (self.briefly(|| self.0.engine.exact_snapshot()).await?, self.clock().next());
            let mut commit = Commit { read_ahead: true, ..Commit::empty(id, snapshot.clone()) };
            for (container, stats) in copied {
                let is_as_defined = snapshot.catalog().current(container)?.version == container.version;
                if !is_as_defined || self.briefly(|| snapshot.stats(container)).await?.heads != stats.heads {
                    return Err(Error::Conflict);
                }
                commit.conditions.push(Condition::Unchanged(Subject::new(SubjectKind::Partition, container.id, &[])));
            }
            let mut catalog = CatalogEdit::new(snapshot, id, &self.0.compilers, self.governor().policy().clone());
            edit(&mut catalog)?;
            if let Some(writes) = &writes {
                add_writes(&mut commit, writes, |id| id == 0 || catalog.container_by_id(id).is_some());
            }
            commit.catalog = catalog.finish();
            match self.submit(commit).await? {
                Outcome::Committed(_) => {
                    drop(one_at_a_time);
                    return self.regions().acknowledge(&caller).await;
                }
                Outcome::Conflict(None) => {}
                Outcome::Conflict(Some(_)) => break,
                Outcome::Unknown => return Err(Error::OutcomeUnknown),
            }
        }
        Err(Error::Conflict)
    }
}

/// Of a write to a container that is being dropped only the condition is left, since its copy may hold the result.
fn add_writes(commit: &mut Commit, writes: &Commit, remains: impl Fn(u32) -> bool) {
    commit.conditions.extend(writes.conditions.iter().cloned());
    for change in &writes.changes {
        let (container, version) = (change.container.id, change.before.as_ref().map(crate::Item::version));
        match remains(container) {
            true => commit.changes.push(change.clone()),
            false => commit.conditions.push(Condition::Version { container, key: change.item().key(), version }),
        }
    }
    let (kept, gone): (Vec<_>, Vec<_>) = writes.loads.iter().cloned().partition(|load| remains(load.container.id));
    commit.conditions.retain(|condition| !gone.iter().any(|load| load.is_needed_for(condition)));
    commit.loads = kept;
    commit.marks.extend(writes.marks.iter().filter(|(subject, _)| remains(subject.container)).cloned());
    commit.shapes.extend(writes.shapes.iter().filter(|(container, _)| remains(*container)).cloned());
}
