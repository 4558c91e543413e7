//! A session: it plans statements and runs them, alone or within its transaction.

mod copy;
mod copy_input;
pub mod cursor;
mod define;
mod read;
mod staging;
mod transaction;

use std::sync::Arc;

use orrery_core::{Budget, Store, Transaction};
use orrery_net::{Context, Peer};
use parking_lot::Mutex;
use transaction::Block;

use crate::PostgresAdapter;
use crate::catalog::sequence::{Drawn, Sequences};
use crate::catalog::{Schema, Table};
use crate::error::{Error, Field, Result, code, require};
use crate::execute::write::{self, Written};
use crate::language::check::{self, Command, Control, Plan};
use crate::language::expression::{Assignments, Environment};
use crate::language::parse::Parsed;
use crate::language::plan::Write;
use crate::settings::{Isolation, Settings};
use crate::types::{Datum, Type};
use crate::wire::Link;
use crate::wire::response::{Encoding, Tag, report};

/// The budget of the statement that a session is running, through which it can be cancelled.
pub type Running = Arc<Mutex<Option<Budget>>>;

/// What a session's statements reach beyond it. Each session has its own, so that they touch no count that other threads do.
struct Server {
    context: Arc<Context>,
    sequences: Arc<Sequences>,
    assignments: Assignments,
}

pub struct Session {
    server: Arc<Server>,
    peer: Arc<Peer>,
    pub settings: Arc<Settings>,
    /// As the client started with them.
    defaults: Arc<Settings>,
    schema: Arc<Schema>,
    block: Option<Block>,
    pub running: Running,
    pub last_charge: f64,
}

/// A plan, and the schema in which it holds.
pub struct Prepared {
    pub plan: Plan,
    pub schema: Arc<Schema>,
}

/// One run of a statement.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub prepared: &'a Arc<Prepared>,
    pub parameters: &'a [Datum],
    pub encoding: Encoding<'a>,
    /// Whether no other statement will follow in the same implicit transaction.
    pub is_last: bool,
}

/// What a statement sees of its session, apart from it, so that the session can change meanwhile.
#[derive(Clone)]
pub struct Scene {
    settings: Arc<Settings>,
    schema: Arc<Schema>,
    server: Arc<Server>,
    now: i64,
    is_serializable: bool,
}

impl Scene {
    pub fn environment<'a>(&'a self, parameters: &'a [Datum]) -> Environment<'a> {
        let Scene { settings, schema, server, now, is_serializable } = self;
        Environment {
            settings,
            schema,
            now: *now,
            parameters,
            reader: None,
            sequences: Some(&server.sequences),
            drawn: None,
            assignments: Some(&server.assignments),
            is_serializable: *is_serializable,
            memo: Mutex::default(),
        }
    }
}

impl Session {
    pub fn new(adapter: &PostgresAdapter, peer: Arc<Peer>, settings: Settings) -> Session {
        let (context, sequences) = (adapter.context.clone(), adapter.sequences.clone());
        let schema = Arc::new(Schema::new(context.store.catalog(), &settings.database, Default::default()));
        let settings = Arc::new(settings);
        Session {
            server: Arc::new(Server { context, sequences, assignments: Assignments::default() }),
            peer,
            defaults: settings.clone(),
            settings,
            schema,
            block: None,
            running: Running::default(),
            last_charge: 0.0,
        }
    }

    pub fn store(&self) -> &Store {
        &self.server.context.store
    }

    /// The latest catalog, whichever API changed it last, with this transaction's own changes. A transaction that keeps
    /// to one snapshot keeps its catalog too.
    pub fn schema(&mut self) -> &Arc<Schema> {
        let (store, none) = (&self.server.context.store, Default::default());
        let replacements = self.block.as_ref().map_or(&none, |block| &block.changes.replacements);
        let kept =
            self.block.as_ref().filter(|_| self.isolation() != Isolation::ReadCommitted).and_then(Block::catalog);
        let epoch = kept.map_or_else(|| store.catalog_epoch(), |catalog| catalog.account().epoch);
        if epoch != self.schema.catalog.account().epoch || *replacements != self.schema.replacements {
            let catalog = kept.cloned().unwrap_or_else(|| store.catalog());
            self.schema = Arc::new(Schema::new(catalog, &self.settings.database, replacements.clone()));
        }
        &self.schema
    }

    pub fn scene(&self) -> Scene {
        let now = self.block.as_ref().map_or_else(|| self.now(), |block| block.began);
        let is_serializable = self.isolation() == Isolation::Serializable;
        Scene {
            settings: self.settings.clone(),
            schema: self.schema.clone(),
            server: self.server.clone(),
            now,
            is_serializable,
        }
    }

    fn now(&self) -> i64 {
        (self.store().clock().now().ticks() / 10) as i64
    }

    /// `parameters` are the types that the client declared, if the statement may have any.
    pub async fn prepare(
        &mut self,
        statement: Option<&Parsed>,
        parameters: Option<&[Type]>,
        is_long: bool,
    ) -> Result<Arc<Prepared>> {
        if !statement.is_none_or(Parsed::ends_transaction) {
            self.check_not_failed()?;
        }
        let schema = self.schema().clone();
        let scene = self.scene();
        let environment = scene.environment(&[]);
        let plan =
            |reader: &orrery_core::Reader| check::plan(statement, parameters, &environment.reading(Some(reader)));
        let budget = self.store().budget();
        if is_long {
            budget.expect_long();
        }
        let plan = self.store().read(&budget, plan).await.map_err(|error| self.unless_newer(error))?;
        Ok(Arc::new(Prepared { plan, schema }))
    }

    /// A table or a column that was made after the transaction's snapshot is a reason to try again, not a mistake.
    fn unless_newer(&self, error: Error) -> Error {
        let is_missing = matches!(error.code(), code::UNDEFINED_TABLE | code::UNDEFINED_COLUMN);
        if !is_missing || self.isolation() == Isolation::ReadCommitted {
            return error;
        }
        let (seen, latest) = (&self.schema.catalog, self.store().catalog());
        let tables = latest.database(&self.settings.database).into_iter().flat_map(|database| database.containers());
        let mut changed = tables.filter(|now| seen.container_by_id(now.id).is_none_or(|it| it.version != now.version));
        let is_named = |name: &str| error.message().contains(&format!("\"{name}\""));
        let has_it = |table: Table| is_named(table.name()) || table.columns.iter().any(|column| is_named(&column.name));
        match changed.any(|container| has_it(Table::of(container))) {
            true => Error::from(orrery_core::Error::Conflict).with(Field::Detail, error.message()),
            false => error,
        }
    }

    /// Its rows go to the link. After an error the caller must call [`Session::fail`].
    pub async fn execute(&mut self, request: Request<'_>, link: &mut Link) -> Result<Tag> {
        let command = &request.prepared.plan.command;
        if !matches!(
            command,
            Command::Empty | Command::Control(Control::Commit | Control::Rollback | Control::RollbackTo(_))
        ) {
            self.check_not_failed()?;
        }
        if self.block.is_none() && !request.is_last {
            self.open_block();
        }
        let budget = self.start_statement();
        // The rarer commands are boxed, so that they do not enlarge the future of every statement.
        let tag = match command {
            Command::Empty => Ok(Tag("", None)),
            Command::Query(node) => {
                self.query(node, request, &budget, link).await.map(|rows| Tag("SELECT", Some(rows)))
            }
            Command::Write(write) => self.write(write, request, &budget, link).await,
            Command::Explain(command) => Box::pin(self.explain(command, request, &budget, link)).await,
            Command::CopyIn(copy) => Box::pin(self.copy_in(copy, request, &budget, link)).await,
            Command::CopyOut(node, columns, format) => {
                Box::pin(self.copy_out(node, columns, format, request, &budget, link)).await
            }
            Command::Define(define) => Box::pin(self.define(define, request, &budget, link)).await,
            Command::Control(control) => Box::pin(self.control(control, request, link)).await,
        };
        self.last_charge = budget.settle();
        *self.running.lock() = None;
        if request.prepared.plan.is_volatile && tag.is_ok() {
            self.make_assignments()?;
        }
        if request.is_last && tag.is_ok() {
            self.end_implicit().await?;
        }
        tag
    }

    fn start_statement(&mut self) -> Budget {
        let budget = match &self.block {
            None => self.server.context.budget(&self.peer),
            Some(block) => {
                block.budget.restart();
                block.budget.forget_cancellation();
                block.budget.clone()
            }
        };
        budget.set_timeout(self.settings.statement_timeout);
        *self.running.lock() = Some(budget.clone());
        budget
    }

    async fn write(&mut self, write: &Write, request: Request<'_>, budget: &Budget, link: &mut Link) -> Result<Tag> {
        self.check_may_write(write.action.name())?;
        if request.prepared.plan.uses_sequences {
            // Taking numbers writes to the catalog, before the core has seen the caller.
            budget.caller().check_may_write()?;
        }
        let (scene, drawn) = (self.scene(), Drawn::default());
        let context = &scene.server.context;
        let environment = Environment { drawn: Some(&drawn), ..scene.environment(request.parameters) };
        let run = |transaction: &mut Transaction| {
            drawn.rewind();
            write::run(write, transaction, &environment, context.store.clock())
        };
        let written: Written = self.in_transaction(budget, run).await?;
        for row in &written.returned {
            request.encoding.write(
                row,
                request.prepared.plan.columns.as_deref().unwrap_or_default(),
                &environment,
                &mut link.out,
            )?;
        }
        let tag = Tag(write.action.name(), Some(written.count));
        self.block.iter_mut().for_each(|block| block.remember(request, &scene, &written));
        Ok(tag)
    }

    fn notify(&self, link: &mut Link, severity: &str, notice: Error) {
        let least = self.settings.get("client_min_messages").unwrap_or_default();
        if least != "error" && (least != "warning" || severity == "WARNING") {
            report(&mut link.out, severity, &notice);
        }
    }

    fn check_may_write(&self, command: &str) -> Result<()> {
        require!(!self.is_read_only(), READ_ONLY_TRANSACTION, "cannot execute {command} in a read-only transaction");
        Ok(())
    }
}
