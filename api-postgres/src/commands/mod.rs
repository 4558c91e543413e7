//! A session: it plans statements and runs them, alone or within its transaction.

mod copy;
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
use crate::catalog::Schema;
use crate::catalog::sequence::{Drawn, Sequences};
use crate::error::{Error, Result, require};
use crate::execute::write::{self, Written};
use crate::language::check::{self, Command, Control, Plan};
use crate::language::expression::Environment;
use crate::language::parse::Parsed;
use crate::language::plan::Write;
use crate::settings::{Isolation, Settings};
use crate::types::{Datum, Type};
use crate::wire::Link;
use crate::wire::response::{Encoding, Tag, report};

/// The budget of the statement that a session is running, through which it can be cancelled.
pub type Running = Arc<Mutex<Option<Budget>>>;

pub struct Session {
    context: Arc<Context>,
    sequences: Arc<Sequences>,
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
    sequences: Arc<Sequences>,
    now: i64,
    is_serializable: bool,
}

impl Scene {
    pub fn environment<'a>(&'a self, parameters: &'a [Datum]) -> Environment<'a> {
        let Scene { settings, schema, sequences, now, is_serializable } = self;
        Environment {
            settings,
            schema,
            now: *now,
            parameters,
            reader: None,
            sequences: Some(sequences),
            drawn: None,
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
            context,
            sequences,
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
        &self.context.store
    }

    /// The latest catalog, whichever API changed it last, with this transaction's own changes.
    pub fn schema(&mut self) -> &Arc<Schema> {
        let (catalog, none) = (self.context.store.catalog(), Default::default());
        let replacements = self.block.as_ref().map_or(&none, |block| &block.changes.replacements);
        if catalog.account().epoch != self.schema.catalog.account().epoch || *replacements != self.schema.replacements {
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
            sequences: self.sequences.clone(),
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
        Ok(Arc::new(Prepared { plan: self.store().read(&budget, plan).await?, schema }))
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
        if request.is_last && tag.is_ok() {
            self.end_implicit().await?;
        }
        tag
    }

    fn start_statement(&mut self) -> Budget {
        let budget = match &self.block {
            None => self.context.budget(&self.peer),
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
        let (scene, context) = (self.scene(), self.context.clone());
        let drawn = Drawn::default();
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
