//! Sessions: variables that outlive a request, and transactions that span several.
//!
//! A script commits by itself unless a transaction is open. Bytecode is only ever sent in a session by `g.tx()`, so
//! it opens one.

use std::time::Duration;

use orrery_core::{Attendance, Memory, Transaction};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::delivery::{Delivery, Overflow};
use super::evaluation::{self, Aftermath};
use super::job::{Job, Work};
use crate::error::{Error, Fault, Result};
use crate::graph::Access;
use crate::language::script::{TransactionStep, Variables};

/// An open transaction holds a snapshot, which keeps old data on disk.
const TRANSACTION_IDLE_LIMIT: Duration = Duration::from_secs(10 * 60);

/// One request, waiting for its turn in a session.
pub struct Turn {
    pub job: Job,
    pub delivery: Delivery,
    pub _permit: OwnedSemaphorePermit,
}

#[derive(Default)]
pub struct Session {
    variables: Variables,
    /// What the variables take.
    memory: Option<Memory>,
    transaction: State,
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Open(Box<Transaction>),
    /// Rolled back for this reason, which the client has to hear of before it goes on.
    Aborted(&'static str),
}

/// Starts a session, which lasts until the sender is dropped. Its permits bound the queue.
pub fn start() -> mpsc::UnboundedSender<Turn> {
    let (sender, mut turns) = mpsc::unbounded_channel();
    Attendance::spawn(async move {
        let mut session = Session::default();
        loop {
            match tokio::time::timeout(TRANSACTION_IDLE_LIMIT, turns.recv()).await {
                Ok(Some(Turn { job, mut delivery, _permit })) => {
                    let outcome = session.run(&job, &mut delivery).await;
                    delivery.finish(outcome).await;
                }
                Ok(None) => return,
                Err(_) if matches!(session.transaction, State::Open(_)) => {
                    session.transaction = State::Aborted("it was idle too long")
                }
                Err(_) => {}
            }
        }
    });
    sender
}

fn aborted(reason: &str) -> Error {
    Error::new(Fault::Conflict, format!("The transaction was rolled back, because {reason}; end it with rollback()"))
}

impl Session {
    pub async fn run(&mut self, job: &Job, delivery: &mut Delivery) -> Result<()> {
        let needs_transaction = match &job.work {
            Work::End(step) => return self.end_transaction(*step, delivery).await,
            Work::Close => return self.end_transaction(TransactionStep::Rollback, delivery).await,
            Work::Script(script) => script.uses_transaction,
            Work::Bytecode(_) => true,
        };
        self.keep(job.bindings.clone(), delivery)?;
        let was_open = !matches!(self.transaction, State::Closed);
        if !was_open && !needs_transaction {
            let aftermath = evaluation::run_atomically(job, &self.variables, delivery).await?;
            return self.keep(aftermath.assigned, delivery);
        }
        let is_script = matches!(job.work, Work::Script(_));
        let aftermath = match self.run_in_transaction(job, delivery).await {
            Err(error) if is_script && !was_open => {
                return self.end_transaction(TransactionStep::Rollback, delivery).await.and(Err(error));
            }
            outcome => outcome?,
        };
        match aftermath.transaction_step {
            None if is_script && !was_open => self.end_transaction(TransactionStep::Commit, delivery).await?,
            None | Some(TransactionStep::Begin) => {}
            Some(end) => self.end_transaction(end, delivery).await?,
        }
        self.keep(aftermath.assigned, delivery)
    }

    async fn run_in_transaction(&mut self, job: &Job, delivery: &mut Delivery) -> Result<Aftermath> {
        let store = delivery.client.context.store.clone();
        // A transaction cannot see a graph that is made after it began.
        if matches!(self.transaction, State::Closed) && job.graph.open(&store, &delivery.budget).await?.is_none() {
            job.graph.create(&store, &delivery.budget).await?;
        }
        let container = job.graph.open(&store, &delivery.budget).await?;
        if let State::Aborted(reason) = self.transaction {
            // The script is run, without a graph, only to see whether it is the `rollback()`.
            let variables = &self.variables;
            let run = store
                .read(&delivery.budget.clone(), |reader| {
                    evaluation::run(job, variables, Access::Read(reader), &None, Overflow::Keep, delivery)
                })
                .await;
            return run
                .ok()
                .filter(|run| run.transaction_step.is_some_and(|step| step != TransactionStep::Begin))
                .ok_or_else(|| aborted(reason));
        }
        let mut transaction = match std::mem::take(&mut self.transaction) {
            State::Open(transaction) => transaction,
            _ => Box::new(store.begin(&delivery.client.context.budget(&delivery.client.peer)).await?),
        };
        delivery.budget = transaction.budget().clone();
        delivery.budget.restart();
        delivery.budget.set_timeout(job.timeout);
        let written_bytes = transaction.size_bytes();
        let run = || {
            evaluation::run(job, &self.variables, Access::Write(&mut transaction), &container, Overflow::Keep, delivery)
        };
        let outcome = store.blocking(run).await;
        self.transaction = match outcome.is_err() && transaction.size_bytes() != written_bytes {
            true => State::Aborted("one of its traversals failed after it had begun to write"),
            false => State::Open(transaction),
        };
        outcome
    }

    pub async fn end_transaction(&mut self, step: TransactionStep, delivery: &Delivery) -> Result<()> {
        match (std::mem::take(&mut self.transaction), step) {
            (State::Open(transaction), TransactionStep::Commit) => {
                Ok(delivery.client.context.store.commit(*transaction).await.map(drop)?)
            }
            (State::Aborted(reason), TransactionStep::Commit) => Err(aborted(reason)),
            _ => Ok(()),
        }
    }

    fn keep(&mut self, variables: Variables, delivery: &Delivery) -> Result<()> {
        let memory = self.memory.get_or_insert_with(|| delivery.client.context.store.budget().memory());
        for (name, value) in variables {
            memory.grow(value.extent().bytes as usize)?;
            memory.shrink(self.variables.insert(name, value).map_or(0, |replaced| replaced.extent().bytes as usize));
        }
        Ok(())
    }
}
