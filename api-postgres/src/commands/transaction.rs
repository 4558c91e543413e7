//! Transaction blocks, savepoints and settings.
//!
//! The core locks nothing, and checks a transaction when it commits. Where PostgreSQL at READ COMMITTED would have made
//! a write wait and then applied it to the newer row, a commit here would fail. So such a block remembers its writes,
//! and the queries that read them, and after a conflict runs them again. That commits only if the client would have been
//! told just what it was told.

use std::sync::Arc;

use orrery_core::{Budget, Catalog, Savepoint, Transaction};

use super::staging::{Changes, Staged};
use super::{Prepared, Request, Scene, Session};
use crate::error::{Error, Result, bail, error, require};
use crate::execute;
use crate::execute::write::{self, Written};
use crate::language::check::{Command, Control, Modes, Plan};
use crate::language::expression::Frame;
use crate::settings::{Isolation, Settings};
use crate::types::Datum;
use crate::wire::Link;
use crate::wire::response::Tag;

const MAX_REMEMBERED_WRITES: usize = 1000;
const MAX_SAVEPOINTS: usize = 10_000;

pub struct Block {
    /// Whether BEGIN opened it. Otherwise it ends with the query, or at the next Sync.
    is_explicit: bool,
    has_failed: bool,
    pub began: i64,
    pub budget: Budget,
    /// Opened by the first statement that needs it.
    transaction: Option<Transaction>,
    has_read: bool,
    settings_before: Arc<Settings>,
    /// Without what SET LOCAL changed.
    settings_after: Arc<Settings>,
    pub changes: Changes,
    pub staged: Staged,
    marks: Vec<Mark>,
    /// Nothing once the block can no longer be run again.
    writes: Option<Vec<Remembered>>,
}

struct Remembered {
    prepared: Arc<Prepared>,
    parameters: Vec<Datum>,
    scene: Scene,
    written: Written,
}

/// A savepoint.
struct Mark {
    name: String,
    writes: Option<Savepoint>,
    remembered: usize,
    changes: Changes,
    settings: [Arc<Settings>; 2],
}

impl Block {
    pub fn remember(&mut self, request: Request<'_>, scene: &Scene, written: &Written) {
        let is_small = written.returned.len() <= MAX_REMEMBERED_WRITES
            && request.parameters.iter().all(|value| value.size_bytes() < 1 << 16);
        self.writes
            .take_if(|writes| writes.len() >= MAX_REMEMBERED_WRITES || request.prepared.plan.is_volatile || !is_small);
        if let Some(writes) = &mut self.writes {
            let (prepared, parameters) = (request.prepared.clone(), request.parameters.to_vec());
            writes.push(Remembered { prepared, parameters, scene: scene.clone(), written: written.clone() });
        }
    }

    /// That of its snapshot, once it has one.
    pub fn catalog(&self) -> Option<&Arc<Catalog>> {
        self.transaction.as_ref().map(|transaction| transaction.catalog())
    }

    pub fn forget_writes(&mut self) {
        self.writes = None;
    }
}

impl Session {
    /// The letter that tells a client whether it is in a block.
    pub fn status(&self) -> u8 {
        self.block.as_ref().map_or(b'I', |block| if block.has_failed { b'E' } else { b'T' })
    }

    pub fn check_not_failed(&self) -> Result<()> {
        let message = "current transaction is aborted, commands ignored until end of transaction block";
        require!(self.status() != b'E', IN_FAILED_TRANSACTION, "{message}");
        Ok(())
    }

    pub(super) fn isolation(&self) -> Isolation {
        self.settings.isolation
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.settings.is_read_only
    }

    pub(super) fn is_in_explicit_block(&self) -> bool {
        self.block.as_ref().is_some_and(|block| block.is_explicit)
    }

    /// Whether the block may move on to a snapshot that has the containers that it stages.
    pub(super) fn may_stage(&self) -> bool {
        self.isolation() == Isolation::ReadCommitted
            || self.block.as_ref().is_none_or(|block| !block.is_explicit && !block.has_read)
    }

    pub(super) fn open_block(&mut self) -> &mut Block {
        let began = self.now();
        self.block.get_or_insert_with(|| Block {
            is_explicit: false,
            has_failed: false,
            began,
            budget: self.server.context.budget(&self.peer),
            transaction: None,
            has_read: false,
            settings_before: self.settings.clone(),
            settings_after: self.settings.clone(),
            changes: Changes::default(),
            staged: Staged::new(self.server.context.store.clone()),
            marks: Vec::new(),
            writes: Some(Vec::new()),
        })
    }

    /// Whether the plan reads a table that the block has written and may write again. What the client learns of its
    /// own writes might not hold then, so the query must be remembered too, or else the writes forgotten.
    pub(super) fn reads_own_writes(&self, plan: &Plan) -> bool {
        let is_read = |write: &Remembered| write.prepared.plan.containers.iter().any(|id| plan.containers.contains(id));
        self.block.iter().flat_map(|block| &block.writes).flatten().any(is_read)
    }

    /// Notes that a statement is about to read, and tells whether it needs the block's transaction for that.
    pub(super) fn reads_in_transaction(&mut self) -> bool {
        let isolation = self.isolation();
        let Some(block) = &mut self.block else { return false };
        block.has_read = true;
        block.transaction.is_some() || isolation != Isolation::ReadCommitted
    }

    /// The block's transaction, ready for the next statement.
    pub(super) async fn transaction(&mut self) -> Result<&mut Transaction> {
        let (isolation, store) = (self.isolation(), self.store().clone());
        let block = self.open_block();
        block.has_read = true;
        Ok(match &mut block.transaction {
            Some(transaction) => {
                if isolation == Isolation::ReadCommitted || !block.staged.is_empty() {
                    store.briefly(|| transaction.refresh()).await?;
                }
                transaction
            }
            none => {
                let transaction = none.insert(store.begin(&block.budget).await?);
                if isolation != Isolation::Serializable {
                    transaction.ignore_read_conflicts();
                }
                transaction
            }
        })
    }

    /// Runs `work` within the block, or without one as a transaction of its own, perhaps more than once.
    pub(super) async fn in_transaction<T>(
        &mut self,
        budget: &Budget,
        mut work: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        if self.block.is_some() {
            let store = self.store().clone();
            let transaction = self.transaction().await?;
            return store.blocking(|| work(transaction)).await;
        }
        let is_serializable = self.isolation() == Isolation::Serializable;
        let alone = |transaction: &mut Transaction| {
            if !is_serializable {
                transaction.ignore_read_conflicts();
            }
            work(transaction)
        };
        self.store().transact(budget, alone).await
    }

    /// After an error: an explicit block waits for ROLLBACK, and an implicit one is rolled back.
    pub fn fail(&mut self) {
        *self.running.lock() = None;
        self.server.assignments.lock().clear();
        match &mut self.block {
            Some(block) if block.is_explicit => block.has_failed = true,
            _ => self.roll_back(),
        }
    }

    fn roll_back(&mut self) {
        if let Some(block) = self.block.take() {
            self.settings = block.settings_before;
        }
    }

    pub async fn end_implicit(&mut self) -> Result<()> {
        if self.block.as_ref().is_some_and(|block| !block.is_explicit) { Box::pin(self.commit()).await } else { Ok(()) }
    }

    async fn commit(&mut self) -> Result<()> {
        let may_repeat = self.isolation() == Isolation::ReadCommitted;
        let Some(Block {
            transaction,
            settings_before,
            mut settings_after,
            changes,
            writes,
            staged: _kept_until_published,
            ..
        }) = self.block.take()
        else {
            return Ok(());
        };
        self.settings = settings_before;
        match transaction {
            Some(transaction) if !changes.replacements.is_empty() => {
                changes.publish(self.store(), &self.settings.database, transaction).await?
            }
            Some(transaction) => match (self.store().commit(transaction).await, writes.filter(|_| may_repeat)) {
                (Err(orrery_core::Error::Conflict), Some(writes)) => self.repeat(&writes).await?,
                (committed, _) => _ = committed?,
            },
            None => {}
        }
        if !Arc::ptr_eq(&settings_after, &self.settings) {
            Arc::make_mut(&mut settings_after).reset_modes();
        }
        self.settings = settings_after;
        Ok(())
    }

    async fn repeat(&self, writes: &[Remembered]) -> Result<()> {
        let all = |transaction: &mut Transaction| {
            transaction.ignore_read_conflicts();
            for Remembered { prepared, parameters, scene, written } in writes {
                let environment = scene.environment(parameters);
                let is_same = match &prepared.plan.command {
                    Command::Write(write) => {
                        write::run(write, transaction, &environment, self.store().clock())? == *written
                    }
                    Command::Query(node) => {
                        let environment = environment.reading(Some(transaction));
                        let rows = execute::open(node, &Frame::new(&environment))?.take(written.returned.len() + 1);
                        rows.collect::<Result<Vec<_>>>()? == written.returned
                    }
                    _ => false,
                };
                if !is_same {
                    return Err(Error::from(orrery_core::Error::Conflict));
                }
            }
            Ok(())
        };
        self.store().transact(&self.server.context.budget(&self.peer), all).await
    }

    pub(super) async fn control(&mut self, control: &Control, request: Request<'_>, link: &mut Link) -> Result<Tag> {
        let is_explicit = self.is_in_explicit_block();
        let warning = match control {
            Control::Begin(..) if is_explicit => {
                Some(error!(ACTIVE_TRANSACTION, "there is already a transaction in progress"))
            }
            Control::Commit | Control::Rollback if !is_explicit => {
                Some(error!(NO_ACTIVE_TRANSACTION, "there is no transaction in progress"))
            }
            Control::Set { is_local: true, .. } | Control::SetModes { is_for_session: false, .. }
                if self.block.is_none() =>
            {
                Some(error!(NO_ACTIVE_TRANSACTION, "this SET can only be used in transaction blocks"))
            }
            Control::Savepoint(_) | Control::Release(_) | Control::RollbackTo(_) if !is_explicit => {
                bail!(NO_ACTIVE_TRANSACTION, "savepoints can only be used in transaction blocks")
            }
            Control::DiscardAll if self.block.is_some() => {
                bail!(ACTIVE_TRANSACTION, "DISCARD ALL cannot run inside a transaction block")
            }
            _ => None,
        };
        warning.into_iter().for_each(|warning| self.notify(link, "WARNING", warning));
        let tag = match control {
            Control::Begin(tag, modes) => {
                self.open_block().is_explicit = true;
                self.set_modes(modes, "").map(|()| *tag)?
            }
            Control::Commit if self.status() != b'E' => self.commit().await.map(|()| "COMMIT")?,
            Control::Commit | Control::Rollback => {
                self.roll_back();
                "ROLLBACK"
            }
            Control::Savepoint(name) => self.mark(name).map(|()| "SAVEPOINT")?,
            Control::Release(name) => {
                self.find_mark(name).map(|at| self.open_block().marks.truncate(at)).map(|()| "RELEASE")?
            }
            Control::RollbackTo(name) => self.find_mark(name).map(|at| self.roll_back_to(at)).map(|()| "ROLLBACK")?,
            Control::Set { name, value, is_local } => self.set(name, value.as_deref(), *is_local).map(|()| "SET")?,
            Control::SetModes { modes, is_for_session } => {
                self.set_modes(modes, if *is_for_session { "default_" } else { "" }).map(|()| "SET")?
            }
            Control::Reset(Some(name)) => self.set(name, None, false).map(|()| "RESET")?,
            Control::Reset(None) | Control::DiscardAll => {
                let mut defaults = Settings::clone(&self.defaults);
                for mode in ["transaction_isolation", "transaction_read_only"] {
                    defaults.set(mode, self.settings.get(mode)?)?;
                }
                self.open_block().settings_after = Arc::new(Settings::clone(&self.defaults));
                self.settings = Arc::new(defaults);
                if matches!(control, Control::DiscardAll) { "DISCARD ALL" } else { "RESET" }
            }
            Control::Show(name) => {
                let (row, columns) =
                    ([self.settings.get(name)?.into()], request.prepared.plan.columns.as_deref().unwrap_or_default());
                request.encoding.write(&row, columns, &self.scene().environment(&[]), &mut link.out).map(|()| "SHOW")?
            }
            Control::Deallocate(name) => {
                if name.is_some() {
                    "DEALLOCATE"
                } else {
                    "DEALLOCATE ALL"
                }
            }
            Control::NothingToDo(tag) => tag,
        };
        Ok(Tag(tag, None))
    }

    pub(super) fn make_assignments(&mut self) -> Result<()> {
        let assignments = std::mem::take(&mut *self.server.assignments.lock());
        assignments.into_iter().try_for_each(|((is_local, name), value)| self.set(&name, Some(&value), is_local))
    }

    fn set_modes(&mut self, modes: &Modes, prefix: &str) -> Result<()> {
        modes.iter().try_for_each(|(mode, value)| self.set(&format!("{prefix}transaction_{mode}"), Some(value), false))
    }

    fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let (defaults, mut settings) = (self.defaults.clone(), Settings::clone(&self.settings));
        let value = value.map_or_else(
            || defaults.get(name).or_else(|error| if name.contains('.') { Ok("") } else { Err(error) }),
            Ok,
        )?;
        settings.set(name, value)?;
        let is_stricter = settings.isolation == self.isolation() && settings.is_read_only >= self.is_read_only();
        let block = self.open_block();
        require!(is_stricter || !block.has_read, ACTIVE_TRANSACTION, "SET TRANSACTION must be called before any query");
        if !is_local && !name.starts_with("transaction_") {
            Arc::make_mut(&mut block.settings_after).set(name, value)?;
        }
        self.settings = Arc::new(settings);
        Ok(())
    }

    fn mark(&mut self, name: &str) -> Result<()> {
        let settings = self.settings.clone();
        let block = self.open_block();
        require!(
            block.marks.len() < MAX_SAVEPOINTS,
            PROGRAM_LIMIT,
            "a transaction may hold {MAX_SAVEPOINTS} savepoints at most"
        );
        block.marks.push(Mark {
            name: name.into(),
            writes: block.transaction.as_mut().map(Transaction::savepoint),
            remembered: block.writes.as_ref().map_or(0, Vec::len),
            changes: block.changes.clone(),
            settings: [settings, block.settings_after.clone()],
        });
        Ok(())
    }

    fn find_mark(&mut self, name: &str) -> Result<usize> {
        let found = self.open_block().marks.iter().rposition(|mark| mark.name == name);
        found.ok_or_else(|| error!(INVALID_SAVEPOINT, "savepoint \"{name}\" does not exist"))
    }

    fn roll_back_to(&mut self, at: usize) {
        let Some(block) = &mut self.block else { return };
        block.marks.truncate(at + 1);
        let mark = &block.marks[at];
        block
            .transaction
            .iter_mut()
            .for_each(|transaction| transaction.roll_back_to(mark.writes.as_ref().unwrap_or(&Savepoint::default())));
        block.writes.iter_mut().for_each(|writes| writes.truncate(mark.remembered));
        (block.has_failed, block.changes) = (false, mark.changes.clone());
        [self.settings, block.settings_after] = mark.settings.clone();
    }
}
