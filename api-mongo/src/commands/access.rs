//! A command's way into the store: by itself, in its session's transaction, or at an earlier snapshot.

use std::sync::Arc;
use std::time::Duration;

use orrery_core::region::Consistency;
use orrery_core::value::{Class, Record};
use orrery_core::{Budget, CatalogEdit, Reader, Stamp, Store};
use tokio::sync::OwnedMutexGuard;

use super::call::{ReadConcern, Request};
use super::{Command, Usage as CommandUsage};
use crate::changes::journal;
use crate::collection::write::Writer;
use crate::collection::{Collection, Namespace, define};
use crate::error::{Code, Error, Result, bail, error};
use crate::state::{Client, OpenTransaction, Server, Session, TransactionState};

const SNAPSHOT_SESSION_LIFE: Duration = Duration::from_secs(300);
/// How long change streams can still read the last events of a dropped collection.
const DROPPED_LOG_LIFE: Duration = Duration::from_secs(60);

pub struct Access<'a> {
    server: &'a Server,
    pub budget: Budget,
    /// Held for the whole of a command that is part of a transaction.
    pub session: Option<OwnedMutexGuard<Session>>,
    /// Whether a failure of this command aborts the session's transaction.
    is_statement: bool,
    /// Whether the statement is known to take microseconds. Work in a transaction cannot be stopped and run again on
    /// another thread.
    is_brief: bool,
    /// The snapshot that the read concern asks for, and its cluster time.
    pub snapshot: Option<(Box<Reader>, u64)>,
    pub commit_time: Option<Stamp>,
}

impl<'a> Access<'a> {
    pub fn new(server: &'a Server, budget: Budget) -> Access<'a> {
        Access {
            server,
            budget,
            session: None,
            is_statement: false,
            is_brief: false,
            snapshot: None,
            commit_time: None,
        }
    }

    pub fn store(&self) -> &'a Store {
        &self.server.context.store
    }

    pub async fn enter(&mut self, request: &Request<'_>, client: &Client) -> Result<()> {
        request.read_concern.into_iter().for_each(|concern| self.take_read_concern(concern, request.is_causal));
        if request.is_in_transaction {
            Box::pin(self.join_transaction(request)).await?;
            client.activity.switch_to(&self.budget);
        } else if request.starts_transaction || request.transaction_number.is_some() && request.session.is_none() {
            bail!(InvalidOptions, "A transaction needs a session, a transaction number, and autocommit: false");
        } else if let Some(ReadConcern::Snapshot(time)) = request.read_concern
            && request.command != Command::GetMore
        {
            Box::pin(self.pin_snapshot(request.command, time)).await?;
        }
        // For `getMore`, the limit is on the wait for new data.
        if request.command != Command::GetMore && (request.time_limit.is_some() || request.is_in_transaction) {
            self.budget.set_timeout(request.time_limit);
        }
        Ok(())
    }

    fn take_read_concern(&self, concern: ReadConcern, is_causal: bool) {
        let reading = &self.budget.caller().reading;
        match concern {
            ReadConcern::Available => reading.ask_for(Consistency::Eventual),
            ReadConcern::Local => {
                reading.ask_for(self.store().regions().consistency().min(Consistency::ConsistentPrefix))
            }
            ReadConcern::Linearizable => reading.ask_for(Consistency::Strong),
            ReadConcern::Majority | ReadConcern::Snapshot(_) => {}
        }
        // The latest data is past any cluster time, so there is never one to wait for.
        if is_causal {
            reading.ask_for_latest();
        }
    }

    async fn join_transaction(&mut self, request: &Request<'_>) -> Result<()> {
        let (Some(id), Some(number)) = (request.session, request.transaction_number) else {
            bail!(
                InvalidOptions,
                "'autocommit' field requires a session and a transaction number to also be specified"
            );
        };
        let store = self.store();
        let session = self.session.insert(self.server.sessions.check_out(id, self.budget.caller().read_only).await?);
        if number < session.number {
            bail!(
                TransactionTooOld,
                "Cannot use transaction {number}, because a newer transaction {} has started",
                session.number
            );
        }
        if request.command.usage() == CommandUsage::Concluding {
            return Ok(());
        }
        if request.starts_transaction {
            if number == session.number && !matches!(session.state, TransactionState::Aborted) {
                bail!(
                    117,
                    "Cannot start transaction {number}, because a transaction with that number has already started"
                );
            }
            self.server.sessions.begin(id, session, number, store.begin(&self.budget).await?);
        }
        match &session.state {
            TransactionState::Open(open) if number == session.number => self.budget = open.reader().budget().clone(),
            TransactionState::Committed if number == session.number => {
                bail!(TransactionCommitted, "Transaction {number} has been committed.")
            }
            _ => return Err(no_such_transaction(number)),
        }
        self.budget.restart();
        self.is_statement = true;
        match request.command.usage() {
            CommandUsage::Transactional | CommandUsage::Open if request.has_write_concern => {
                bail!(InvalidOptions, "writeConcern is not allowed within a multi-statement transaction")
            }
            _ if request.read_concern.is_some() && !request.starts_transaction => {
                bail!(InvalidOptions, "Only the first command in a transaction may specify a readConcern")
            }
            CommandUsage::Transactional | CommandUsage::Open => Ok(()),
            _ => bail!(
                OperationNotSupportedInTransaction,
                "Cannot run '{}' in a multi-document transaction.",
                request.command.name()
            ),
        }
    }

    async fn pin_snapshot(&mut self, command: Command, time: Option<u64>) -> Result<()> {
        if !matches!(command, Command::Find | Command::Aggregate | Command::Distinct) {
            bail!(InvalidOptions, "Command {} does not support {{ level: \"snapshot\" }}", command.name());
        }
        let snapshots = &self.server.snapshots;
        let time = match time {
            Some(time) => time,
            None => self.read(|reader| Ok(snapshots.keep(reader, SNAPSHOT_SESSION_LIFE))).await?,
        };
        let reader = snapshots.at(time, &self.budget);
        self.snapshot = Some((
            Box::new(reader.ok_or_else(|| error!(SnapshotTooOld, "No snapshot is kept for that atClusterTime"))?),
            time,
        ));
        Ok(())
    }

    /// In a transaction, any failure aborts it, and one that a new attempt may not meet is labelled so.
    pub fn leave(&mut self, result: Result<Record>) -> Result<Record> {
        let Some(session) = &mut self.session else { return result };
        if self.is_statement && result.as_ref().map_or(true, |reply| reply.get("writeErrors").is_some()) {
            session.state = TransactionState::Aborted;
        }
        result.map_err(|error| match error.code() {
            Code::WriteConflict | Code::NoSuchTransaction => error.labelled("TransientTransactionError"),
            _ => error,
        })
    }

    fn transaction(&mut self) -> Option<&mut OpenTransaction> {
        match &mut self.session.as_mut()?.state {
            TransactionState::Open(open) => Some(open),
            _ => None,
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.session.is_some()
    }

    /// Tells a transaction that the statement is about one document, which the filter may name by its key.
    pub fn expect_one(&mut self, namespace: &Namespace, filter: &Record) {
        let id_class = filter.get("_id").filter(|_| filter.len() == 1).map(|id| id.view().class());
        let is_key = matches!(id_class, Some(Class::String | Class::Number | Class::ObjectId | Class::Uuid));
        let is_keyed_by_id = |collection: Arc<Collection>| {
            collection.container.partition_key.is_empty() && collection.collation.is_simple()
        };
        self.is_brief = is_key
            && self.transaction().is_some_and(|open| {
                Collection::find(open.reader().catalog(), namespace).ok().flatten().is_some_and(is_keyed_by_id)
            });
    }

    /// `work` may be run more than once.
    pub async fn read<T>(&mut self, mut work: impl FnMut(&Reader) -> Result<T>) -> Result<T> {
        let (store, is_brief) = (self.store(), self.is_brief);
        if let Some(open) = self.transaction() {
            return run_once(store, is_brief, || work(open.reader())).await;
        }
        match &self.snapshot {
            Some((reader, _)) => store.blocking(|| work(reader)).await,
            None => store.read(&self.budget, work).await,
        }
    }

    /// `work` may be run more than once.
    pub async fn write<T>(&mut self, mut work: impl FnMut(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        let (store, is_brief) = (self.store(), self.is_brief);
        if let Some(open) = self.transaction() {
            let (transaction, touched) = open.parts();
            let result = run_once(store, is_brief, || work(&mut Writer::new(transaction, Some(touched)))).await?;
            return open.claim_writes(store).await.map(|()| result);
        }
        let (result, committed) =
            store.transact_logged(&self.budget, |transaction| work(&mut Writer::new(transaction, None))).await?;
        self.commit_time = (!committed.positions.is_empty()).then_some(committed.time).or(self.commit_time);
        Ok(result)
    }

    /// Changes the catalog at once, even from inside a transaction, which then goes on from the new snapshot.
    pub async fn alter<T>(&mut self, mut edit: impl FnMut(&mut CatalogEdit<'_>) -> Result<T>) -> Result<T> {
        let store = self.store();
        let stamped =
            |catalog: &mut CatalogEdit<'_>| edit(catalog).inspect(|_| journal::stamp(catalog, store.clock().next()));
        let result = Box::pin(store.alter(&self.budget, stamped)).await?;
        if let Some(open) = self.transaction() {
            Box::pin(open.refresh(store)).await?;
        }
        Ok(result)
    }

    /// Like [`Access::alter`], for an edit that may drop collections.
    pub async fn alter_dropping<T>(&mut self, edit: impl FnMut(&mut CatalogEdit<'_>) -> Result<T>) -> Result<T> {
        let snapshots = &self.server.snapshots;
        self.read(|reader| Ok(snapshots.keep(reader, DROPPED_LOG_LIFE))).await?;
        self.alter(edit).await
    }

    /// Runs `work` on a collection, which is created first if there is none and `creates` says so.
    pub async fn write_to<T>(
        &mut self,
        namespace: &Namespace,
        creates: bool,
        mut work: impl FnMut(&mut Writer<'_>, Option<&Arc<Collection>>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let attempt = self.write(|writer| match Collection::find(writer.transaction.catalog(), namespace)? {
                None if creates => Ok(None),
                collection => work(writer, collection.as_ref()).map(Some),
            });
            match attempt.await? {
                Some(result) => return Ok(result),
                None => self.alter(|catalog| define::ensure(catalog, namespace)).await?,
            };
            self.budget.check()?;
        }
    }
}

async fn run_once<T>(store: &Store, is_brief: bool, work: impl FnOnce() -> T) -> T {
    if is_brief { store.briefly(work).await } else { store.blocking(work).await }
}

pub fn no_such_transaction(number: i64) -> Error {
    error!(NoSuchTransaction, "Transaction with {{ txnNumber: {number} }} has been aborted, or was never started.")
}
