//! Runs a script or a traversal against the store: in one snapshot if it only reads, else in one transaction.

use std::sync::Arc;

use orrery_core::Container;

use super::delivery::{Delivery, Overflow};
use super::job::{Job, Work};
use super::session::Session;
use crate::error::{Error, Fault, Result};
use crate::graph::{Access, Graph};
use crate::language::plan;
use crate::language::script::{Interpreter, TransactionStep, Variables};

/// What a run leaves for its session.
#[derive(Default)]
pub struct Aftermath {
    pub assigned: Variables,
    pub transaction_step: Option<TransactionStep>,
}

/// Runs a request that belongs to no session.
pub async fn run_alone(job: &Job, delivery: &mut Delivery) -> Result<()> {
    match &job.work {
        // Whatever such a script leaves open is committed.
        Work::Script(script) if script.uses_transaction => {
            let mut session = Session::default();
            session.run(job, delivery).await?;
            session.end_transaction(TransactionStep::Commit, delivery).await
        }
        Work::Script(_) | Work::Bytecode(_) => run_atomically(job, &job.bindings, delivery).await.map(drop),
        Work::End(_) | Work::Close => {
            Err(Error::new(Fault::BadRequest, "This request has a meaning only in a session"))
        }
    }
}

pub async fn run_atomically(job: &Job, variables: &Variables, delivery: &mut Delivery) -> Result<Aftermath> {
    let (store, budget) = (delivery.client.context.store.clone(), delivery.budget.clone());
    let (may_write, mut runs) = (job.may_write(variables), 0);
    loop {
        let container = job.graph.open(&store, &budget).await?;
        budget.set_timeout(job.timeout);
        let outcome = if may_write {
            store
                .transact(&budget, |transaction| {
                    run(job, variables, Access::Write(transaction), &container, Overflow::Keep, delivery)
                })
                .await
        } else {
            let read = store.read(&budget, |reader| {
                // Only the first run is made inline, and only it can be made again.
                runs += 1;
                run(
                    job,
                    variables,
                    Access::Read(reader),
                    &container,
                    if runs == 1 { Overflow::Stop } else { Overflow::Send },
                    delivery,
                )
            });
            read.await
        };
        match outcome.as_ref().map_err(Error::fault) {
            Err(Fault::NeedsGraph) => job.graph.create(&store, &budget).await?,
            Err(Fault::NeedsExpiry) => job.graph.enable_expiry(&store, &budget).await?,
            Err(Fault::NeedsThread) => budget.expect_long(),
            _ => return outcome,
        }
        budget.reset_usage(Default::default());
    }
}

/// One run. It leaves its results in `delivery`.
pub fn run(
    job: &Job,
    variables: &Variables,
    access: Access,
    container: &Option<Arc<Container>>,
    overflow: Overflow,
    delivery: &mut Delivery,
) -> Result<Aftermath> {
    let dialect = delivery.dialect;
    let graph = &mut Graph::new(access, container.clone(), dialect);
    graph.is_inline = overflow == Overflow::Stop;
    let mut collector = delivery.collector(job.batch_size, job.wants_properties, overflow);
    let sink = &mut |result, bulk, graph: &mut Graph| collector.add(&result, bulk, graph).map(|()| true);
    let mut aftermath = Aftermath::default();
    match &job.work {
        Work::Bytecode(bytecode) => plan::run(bytecode, graph, dialect, sink)?,
        Work::Script(script) => {
            let mut interpreter = Interpreter::new(graph, dialect, variables);
            interpreter.run(script, sink)?;
            aftermath = Aftermath { assigned: interpreter.assigned, transaction_step: interpreter.transaction_step };
        }
        Work::End(_) | Work::Close => {}
    }
    collector.finish();
    if job.session.is_some() {
        for value in aftermath.assigned.values_mut() {
            *value = graph.detach(value, true)?;
        }
    }
    Ok(aftermath)
}
