//! Sessions, which matter only for their transactions. A retryable write needs no state here: its receipt is in the
//! store.
//!
//! The core finds conflicts at commit, but MongoDB's clients expect the second writer of a document to fail at once. So
//! open transactions also claim what they write, in a table that correctness does not rest on.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use orrery_core::catalog::ContainerId;
use orrery_core::{Key, Reader, Store, Transaction};
use parking_lot::Mutex;

use crate::collection::write::Touched;
use crate::error::{Error, Result, error};

pub type SessionId = [u8; 16];
type SharedSession = Arc<tokio::sync::Mutex<Session>>;

const TRANSACTION_LIFE: Duration = Duration::from_secs(60);
const MAX_SESSIONS: usize = 100_000;
const SESSION_LIFE: Duration = Duration::from_secs(30 * 60);

type Claims = Arc<Mutex<HashMap<(ContainerId, Key), SessionId>>>;

#[derive(Default)]
pub struct Sessions {
    /// By id, and by whether the key is read-only: such a client must not reach the transactions of the others.
    sessions: Mutex<HashMap<(SessionId, bool), SharedSession>>,
    claims: Claims,
}

pub struct Session {
    /// The number of its latest transaction.
    pub number: i64,
    pub state: TransactionState,
    started: Instant,
}

pub enum TransactionState {
    Open(Box<OpenTransaction>),
    Committed,
    Aborted,
}

impl Sessions {
    /// Waits until no other request is using the session.
    pub async fn check_out(&self, id: SessionId, read_only: bool) -> Result<tokio::sync::OwnedMutexGuard<Session>> {
        let new = || Arc::new(Session { number: -1, state: TransactionState::Aborted, started: Instant::now() }.into());
        let session = {
            let mut sessions = self.sessions.lock();
            if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(&(id, read_only)) {
                return Err(error!(
                    261,
                    "{MAX_SESSIONS} sessions have had a transaction lately; end some, or reuse them"
                ));
            }
            sessions.entry((id, read_only)).or_insert_with(new).clone()
        };
        Ok(session.lock_owned().await)
    }

    pub fn begin(&self, id: SessionId, session: &mut Session, number: i64, mut transaction: Transaction) {
        transaction.ignore_read_conflicts();
        // The earlier transaction must let go of its claims first.
        session.state = TransactionState::Aborted;
        let open = OpenTransaction {
            transaction: Some(transaction),
            touched: Vec::new(),
            claimed: 0,
            session: id,
            claims: self.claims.clone(),
        };
        *session = Session { number, state: TransactionState::Open(Box::new(open)), started: Instant::now() };
    }

    /// Forgets sessions, which aborts their transactions.
    pub fn end(&self, read_only: bool, is_ended: impl Fn(&SessionId) -> bool) {
        self.sessions.lock().retain(|(id, of_reader), _| !is_ended(id) || read_only && !of_reader);
    }

    pub fn ids(&self) -> Vec<SessionId> {
        self.sessions.lock().keys().map(|(id, _)| *id).collect()
    }

    pub fn expire(&self) {
        self.sessions.lock().retain(|_, session| {
            let Ok(mut session) = session.try_lock() else { return true };
            if matches!(session.state, TransactionState::Open(_)) && session.started.elapsed() > TRANSACTION_LIFE {
                session.state = TransactionState::Aborted;
            }
            session.started.elapsed() < SESSION_LIFE
        });
    }
}

pub struct OpenTransaction {
    /// Taken for the commit, during which the claims still hold.
    transaction: Option<Transaction>,
    touched: Vec<Touched>,
    /// How many of `touched` have been claimed.
    claimed: usize,
    session: SessionId,
    claims: Claims,
}

fn write_conflict() -> Error {
    error!(WriteConflict, "Write conflict: another operation has changed the document. Please retry your transaction.")
}

impl OpenTransaction {
    pub fn reader(&self) -> &Reader {
        self.transaction.as_ref().expect("it is open")
    }

    pub fn parts(&mut self) -> (&mut Transaction, &mut Vec<Touched>) {
        (self.transaction.as_mut().expect("it is open"), &mut self.touched)
    }

    pub fn has_written(&self) -> bool {
        !self.touched.is_empty()
    }

    /// Claims the latest writes. It fails if another transaction has one of them, or has committed a change to it.
    pub async fn claim_writes(&mut self, store: &Store) -> Result<()> {
        let mut first_writes = Vec::new();
        for touched in &self.touched[self.claimed..] {
            match self.claims.lock().entry((touched.container.id, touched.key.clone())) {
                Entry::Occupied(claim) if *claim.get() == self.session => {}
                Entry::Occupied(_) => return Err(write_conflict()),
                Entry::Vacant(claim) => first_writes.push((touched, claim.insert(self.session)).0),
            }
        }
        self.claimed = self.touched.len();
        // The look is not the client's work, so it has a budget of its own.
        store
            .read(&store.budget(), |latest| {
                first_writes.iter().try_for_each(|touched| check_unchanged(latest, touched))
            })
            .await
    }

    /// Moves the writes onto the latest snapshot, so that the transaction can use a collection that it has just made.
    pub async fn refresh(&mut self, store: &Store) -> Result<()> {
        let mut fresh = store.begin(self.reader().budget()).await?;
        fresh.ignore_read_conflicts();
        fresh.skip_checks(true);
        let mut replay = || {
            let mut seen = foldhash::HashSet::default();
            for touched in self.touched.iter().filter(|touched| seen.insert((touched.container.id, &touched.key))) {
                check_unchanged(&fresh, touched)?;
                match self.reader().get(&touched.container, &touched.key)? {
                    Some(item) => fresh.put(&touched.container, item.body()).map(drop)?,
                    None => fresh.delete(&touched.container, &touched.key).map(drop)?,
                }
            }
            Ok::<_, Error>(())
        };
        store.blocking(&mut replay).await.map_err(|_| write_conflict())?;
        self.transaction = Some(fresh);
        Ok(())
    }

    pub async fn commit(mut self, store: &Store) -> Result<orrery_core::Stamp> {
        Ok(store.commit(self.transaction.take().expect("it is open")).await?.time)
    }
}

fn check_unchanged(latest: &Reader, touched: &Touched) -> Result<()> {
    let current = latest.get(&touched.container, &touched.key).map_err(|cause| match cause {
        orrery_core::Error::ContainerNotFound(_) => write_conflict(),
        cause => cause.into(),
    })?;
    if current.map(|item| item.version()) == touched.before { Ok(()) } else { Err(write_conflict()) }
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        let mut claims = self.claims.lock();
        for touched in self.touched.drain(..) {
            if let Entry::Occupied(claim) = claims.entry((touched.container.id, touched.key))
                && *claim.get() == self.session
            {
                claim.remove();
            }
        }
    }
}
