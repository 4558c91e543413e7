//! Runs planned statements against the store.

mod conditions;
mod define;
mod describe;
mod documents;
mod feed;
mod mutation;
mod page;
mod read;
mod source;
mod write;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use orrery_core::region;
use orrery_core::value::{Value, ValueRef};
use orrery_core::{Budget, Store};
use smallvec::SmallVec;

pub use self::documents::whole_document;
pub use self::source::row_values;
use crate::CassandraAdapter;
use crate::error::{Error, Kind, Result, refuse, require};
use crate::language::ast::Statement;
use crate::language::expression::{Bound, Expr, Scope};
use crate::language::plan::{Plan, Work, modify};
use crate::prepared::{self, Prepared};
use crate::wire::request::{BatchKind, Consistency, Invocation, Parameters, Source};
use crate::wire::response::{Body, Id, Metadata, Response, Rows};

/// Far longer than a driver waits, so it only ends work that nobody is waiting for.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const MAX_PLANNINGS: usize = 16;

/// A request with its statements planned and their values decoded. It borrows nothing from its connection.
pub struct Job {
    batch: Option<BatchKind>,
    invocations: SmallVec<[BoundInvocation; 1]>,
    options: Options,
    skip_metadata: bool,
    /// The result columns that the client says it knows.
    known_result: Option<Id>,
}

struct BoundInvocation {
    prepared: Arc<Prepared>,
    plan: Arc<Plan>,
    bound: Vec<Option<Value>>,
}

struct Options {
    consistency: Consistency,
    page_size: Option<usize>,
    paging_state: Option<Vec<u8>>,
    timestamp_micros: Option<i64>,
    address: SocketAddr,
}

/// What every command is given.
struct Call<'a> {
    adapter: &'a CassandraAdapter,
    store: &'a Store,
    budget: &'a Budget,
    options: &'a Options,
}

impl Job {
    pub fn new(
        adapter: &CassandraAdapter,
        batch: Option<BatchKind>,
        invocations: &[Invocation<'_>],
        parameters: &Parameters<'_>,
        keyspace: Option<Arc<str>>,
        address: SocketAddr,
    ) -> Result<Job> {
        let mut known_result = None;
        let bind = |invocation: &Invocation<'_>| {
            let prepared = match invocation.source {
                Source::Text(text) => Arc::new(Prepared::new(adapter, text, keyspace.clone())?),
                Source::Prepared { id, result_metadata_id } => {
                    known_result = result_metadata_id.map(|id| id.try_into().unwrap_or_default());
                    adapter.prepared.get(id)?
                }
            };
            let plan = prepared.plan(adapter)?;
            Ok(BoundInvocation { bound: prepared::bind(&plan, invocation)?, prepared, plan })
        };
        let invocations = invocations.iter().map(bind).collect::<Result<_>>()?;
        let Parameters { consistency, skip_metadata, page_size, timestamp_micros, .. } = *parameters;
        let options = Options {
            consistency,
            page_size,
            paging_state: parameters.paging_state.map(Vec::from),
            timestamp_micros,
            address,
        };
        Ok(Job { batch, invocations, options, skip_metadata, known_result })
    }

    /// Nothing for a batch of the protocol.
    pub fn statement(&self) -> Option<&Statement> {
        self.batch.is_none().then(|| &self.invocations[0].prepared.statement)
    }

    pub fn may_run_long(&self) -> bool {
        self.invocations.iter().any(|invocation| match &invocation.plan.work {
            Work::Select(select) => select.may_run_long(),
            Work::Modify(modify) => modify.deletes_rows() && !modify.restrictions.names_rows(&modify.table),
            Work::Batch { .. } => false,
            Work::Documents(_) | Work::Direct => true,
        })
    }

    pub async fn run(mut self, adapter: &CassandraAdapter, budget: Budget) -> Response {
        let budget = budget.with_timeout(TIME_LIMIT);
        match self.options.consistency {
            Consistency::One => budget.caller().reading.ask_for(region::Consistency::Eventual),
            Consistency::Global | Consistency::Serial => budget.caller().reading.ask_for(region::Consistency::Strong),
            Consistency::Any | Consistency::Other => {}
        }
        let mut outcome = self.attempt(adapter, &budget).await;
        for _ in 1..MAX_PLANNINGS {
            if !outcome.as_ref().is_err_and(|error| *error.kind() == Kind::StalePlan) {
                break;
            }
            outcome = match self
                .invocations
                .iter_mut()
                .try_for_each(|invocation| invocation.prepared.plan(adapter).map(|plan| invocation.plan = plan))
            {
                Ok(()) => self.attempt(adapter, &budget).await,
                Err(error) => Err(error),
            };
        }
        let mut response = outcome.unwrap_or_else(Response::from);
        if let Body::Rows(rows, metadata) = &mut response.body {
            *metadata = self.metadata(rows);
        }
        Response { request_charge: Some(budget.settle()), ..response }
    }

    fn metadata(&self, rows: &Rows) -> Metadata {
        match self.known_result {
            _ if self.batch.is_some() || self.invocations[0].plan.result.is_none() => Metadata::Full,
            Some(known) if known != rows.columns.id => Metadata::Changed,
            _ if self.skip_metadata => Metadata::Skipped,
            _ => Metadata::Full,
        }
    }

    async fn attempt(&self, adapter: &CassandraAdapter, budget: &Budget) -> Result<Response> {
        let call = &Call { adapter, store: adapter.store(), budget, options: &self.options };
        if let Some(kind) = self.batch {
            let statements = self.invocations.iter().map(|invocation| match &invocation.plan.work {
                Work::Modify(modify) => Ok((&**modify, invocation.bound.as_slice())),
                _ => refuse!(
                    "Invalid statement in batch: only UPDATE, INSERT and DELETE statements on CQL tables are allowed."
                ),
            });
            let statements = statements.collect::<Result<Vec<_>>>()?;
            modify::check_batch(kind, false, statements.iter().map(|(plan, _)| *plan))?;
            return Box::pin(write::batch(call, &statements, None)).await;
        }
        let BoundInvocation { prepared, plan, bound } = &self.invocations[0];
        // All but the two common cases are boxed, which keeps the future of every request small.
        match &plan.work {
            Work::Select(select) => read::select(call, select, bound).await.map(Response::from),
            Work::Modify(modify) => write::statement(call, modify, bound).await,
            Work::Batch { timestamp, statements } => {
                let statements: Vec<_> = statements.iter().map(|plan| (plan, bound.as_slice())).collect();
                Box::pin(write::batch(call, &statements, mutation::timestamp(timestamp.as_ref(), bound)?)).await
            }
            Work::Documents(plan) => Box::pin(documents::run(call, plan, bound)).await,
            Work::Direct => Box::pin(direct(call, &prepared.statement, prepared.keyspace.as_deref())).await,
        }
    }
}

async fn direct(call: &Call<'_>, statement: &Statement, keyspace: Option<&str>) -> Result<Response> {
    match statement {
        Statement::Describe(describe) => describe::run(call, describe, keyspace).map(Response::from),
        Statement::Truncate(table) => define::truncate(call, table, keyspace).await.map(|()| Body::Void.into()),
        Statement::Define(definition) => define::run(call, definition, keyspace).await.map(Response::from),
        _ => Err(Error::new(Kind::Server, "The statement has no plan")),
    }
}

impl From<Rows> for Response {
    fn from(rows: Rows) -> Response {
        Body::Rows(rows, Metadata::Full).into()
    }
}

/// A LIMIT, which an unset value leaves out.
fn limit(limit: Option<&Expr>, bound: &Bound) -> Result<u32> {
    let Some(limit) = limit.filter(|limit| !limit.is_unset(bound)) else { return Ok(u32::MAX) };
    let ValueRef::I32(limit) = limit.evaluate(&Scope::of(bound))?.view() else {
        refuse!("Invalid null value of limit")
    };
    require!(limit > 0, "LIMIT must be strictly positive");
    Ok(limit as u32)
}

fn invalid_paging_state() -> Error {
    Error::protocol("Invalid value for the paging state")
}
