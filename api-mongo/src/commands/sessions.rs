//! Commands on sessions and their transactions, and the receipts that make a write safe to repeat.

use orrery_core::Transaction;
use orrery_core::value::{Encoded, Record, Value, ValueRef};

use super::access::no_such_transaction;
use super::call::{Call, Request};
use crate::error::{Result, bail};
use crate::language::types::record;
use crate::state::{SessionId, TransactionState};

/// The place in the store where a session's latest write keeps its number and its result.
pub struct Receipt {
    token: [u8; 22],
    number: i64,
}

impl Receipt {
    fn new(session: SessionId, number: i64) -> Receipt {
        let mut token = *b"mongo.________________";
        token[6..].copy_from_slice(&session);
        Receipt { token, number }
    }

    /// Nothing unless the request is a retryable write.
    pub fn of(request: &Request<'_>) -> Option<Receipt> {
        Some(Receipt::new(request.session?, request.transaction_number?)).filter(|_| !request.is_in_transaction)
    }

    /// What an earlier attempt with the same number committed.
    pub fn read(&self, transaction: &mut Transaction) -> Result<Option<Record>> {
        let Some(kept) = transaction.receipt(&self.token)? else { return Ok(None) };
        match kept.split_first_chunk().map(|(number, result)| (i64::from_le_bytes(*number), result)) {
            Some((newer, _)) if newer > self.number => {
                bail!(
                    TransactionTooOld,
                    "Retryable write with txnNumber {} is prohibited, because {newer} has started",
                    self.number
                )
            }
            Some((number, result)) if number == self.number => {
                Ok(Encoded::from_untrusted(result.to_vec()).map(|it| it.record().to_record()))
            }
            _ => Ok(None),
        }
    }

    pub fn keep(&self, transaction: &mut Transaction, result: &Record) {
        transaction.keep_receipt(&self.token, &[&self.number.to_le_bytes(), result.encode().as_bytes()].concat());
    }
}

/// The session's state if it is about this transaction, which leaves the session aborted.
fn conclude(call: &mut Call<'_>) -> Result<(Receipt, Option<TransactionState>)> {
    call.arguments.ignore(&["recoveryToken"]);
    call.arguments.finish()?;
    let (Some(session), Some(id), Some(number)) =
        (&mut call.access.session, call.request.session, call.request.transaction_number)
    else {
        bail!(InvalidOptions, "{} must be run within a transaction", call.request.command.name());
    };
    let state = (session.number == number).then(|| std::mem::replace(&mut session.state, TransactionState::Aborted));
    Ok((Receipt::new(id, number), state))
}

fn mark_committed(call: &mut Call<'_>, number: i64) {
    if let Some(session) = &mut call.access.session {
        (session.number, session.state) = (number, TransactionState::Committed);
    }
}

pub async fn commit(call: &mut Call<'_>) -> Result<Record> {
    let ((receipt, state), store) = (conclude(call)?, call.access.store());
    match state {
        Some(TransactionState::Open(mut open)) => {
            if open.has_written() {
                receipt.keep(open.parts().0, &Record::new());
                call.access.commit_time = Some(open.commit(store).await?);
            }
        }
        Some(TransactionState::Committed) => {}
        // The server may have restarted since a commit whose reply was lost.
        _ => match store.transact(&call.access.budget, |transaction| receipt.read(transaction)).await? {
            Some(result) if result.is_empty() => {}
            _ => return Err(no_such_transaction(receipt.number)),
        },
    }
    mark_committed(call, receipt.number);
    Ok(Record::new())
}

pub async fn abort(call: &mut Call<'_>) -> Result<Record> {
    match conclude(call)? {
        (_, Some(TransactionState::Open(_))) => Ok(Record::new()),
        (Receipt { number, .. }, Some(TransactionState::Committed)) => {
            mark_committed(call, number);
            bail!(TransactionCommitted, "Transaction {number} has been committed.")
        }
        (Receipt { number, .. }, _) => Err(no_such_transaction(number)),
    }
}

/// A session needs no opening: any new id is one.
pub async fn start(_: &mut Call<'_>) -> Result<Record> {
    Ok(record! { "id": record! { "id": Value::Uuid(uuid::Uuid::new_v4().into_bytes()) }, "timeoutMinutes": 30 })
}

pub async fn end(call: &mut Call<'_>) -> Result<Record> {
    let Value::Sequence(sessions) = &call.request.subject else { bail!(TypeMismatch, "the sessions must be an array") };
    let id = |session: &Value| if let Some(ValueRef::Uuid(id)) = session.view().get("id") { Some(id) } else { None };
    let ids: foldhash::HashSet<SessionId> = sessions.iter().filter_map(id).collect();
    call.server.sessions.end(call.access.budget.caller().read_only, |id| ids.contains(id));
    call.server.cursors.kill_sessions(|id| ids.contains(id));
    Ok(Record::new())
}

pub async fn kill_all(call: &mut Call<'_>) -> Result<Record> {
    call.server.sessions.end(call.access.budget.caller().read_only, |_| true);
    call.server.cursors.kill_sessions(|_| true);
    Ok(Record::new())
}
