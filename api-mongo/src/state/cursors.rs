//! Open cursors. One belongs to its session, and may be continued on any connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use orrery_core::{Budget, Key};
use parking_lot::Mutex;

use super::SessionId;
use crate::changes::{ChangeStream, Follower};
use crate::collection::Namespace;
use crate::error::{Result, bail};
use crate::language::document::{Document, Documents};
use crate::language::filter::Matcher;
use crate::language::projection::Projection;

const IDLE_LIFE: Duration = Duration::from_secs(10 * 60);
/// `noCursorTimeout` lets a cursor idle for as long as its session would.
const PATIENT_IDLE_LIFE: Duration = Duration::from_secs(30 * 60);
const MAX_OPEN: usize = 100_000;

pub struct Cursor {
    pub namespace: Namespace,
    pub source: Source,
    /// The budget that the source was built with.
    pub budget: Budget,
    /// What is left of `maxTimeMS`, which counts only while a batch is being filled.
    pub time_left: Option<Duration>,
    pub session: Option<SessionId>,
    pub transaction: Option<i64>,
    pub is_patient: bool,
}

pub enum Source {
    Query {
        documents: Box<Documents>,
        /// A document that did not fit in the last batch.
        held_over: Option<Document>,
        /// How many more the query's limit allows.
        left: usize,
        then: Option<Box<Tail>>,
    },
    Tail(Box<Tail>),
    Changes(Box<ChangeStream>),
}

/// What a tailable cursor does once it has read what there was: it follows the inserts in the log.
#[derive(Clone)]
pub struct Tail {
    pub follower: Follower,
    pub matcher: Arc<Matcher>,
    pub projection: Option<Arc<Projection>>,
    pub awaits_data: bool,
    /// The newest document that it has passed. If the cap pushes that out, the reader has fallen too far behind.
    pub newest: Option<Key>,
}

impl Source {
    pub fn of(documents: Documents) -> Source {
        Source::Query { documents: Box::new(documents), held_over: None, left: usize::MAX, then: None }
    }

    /// A copy of a source that follows the log, for a read that may be run again.
    pub fn following_copy(&self) -> Source {
        match self {
            Source::Tail(tail) => Source::Tail(tail.clone()),
            Source::Changes(stream) => Source::Changes(stream.clone()),
            Source::Query { .. } => unreachable!("a query is read from its own snapshot"),
        }
    }
}

struct Entry {
    /// Absent while a request is using it.
    cursor: Option<Cursor>,
    namespace: Namespace,
    session: Option<SessionId>,
    budget: Budget,
    expires: Instant,
}

#[derive(Default)]
pub struct Cursors(Mutex<HashMap<i64, Entry>>);

impl Cursors {
    pub fn add(&self, cursor: Cursor) -> Result<i64> {
        let (id, mut open) = (rand::random_range(1..i64::MAX), self.0.lock());
        if open.len() >= MAX_OPEN {
            bail!(ExceededMemoryLimit, "there are {MAX_OPEN} open cursors; close some, or read them to their end");
        }
        let (namespace, session, budget) = (cursor.namespace.clone(), cursor.session, cursor.budget.clone());
        open.insert(id, Entry { expires: cursor.expiry(), cursor: Some(cursor), namespace, session, budget });
        Ok(id)
    }

    /// Takes a cursor for one request, which then gives it back or kills it.
    pub fn take(
        &self,
        id: i64,
        namespace: &Namespace,
        session: Option<SessionId>,
        transaction: Option<i64>,
    ) -> Result<Cursor> {
        let mut open = self.0.lock();
        let Some(entry) = open.get_mut(&id) else { bail!(CursorNotFound, "cursor id {id} not found") };
        match &entry.cursor {
            _ if entry.namespace != *namespace => bail!(
                Unauthorized,
                "Requested getMore on namespace '{namespace}', but cursor belongs to {}",
                entry.namespace
            ),
            _ if entry.session != session => {
                bail!(50738, "Cannot run getMore on cursor {id}, which was created in another session")
            }
            Some(cursor) if cursor.transaction != transaction => {
                bail!(50741, "Cannot run getMore on cursor {id}, which was created in another transaction")
            }
            _ => entry.cursor.take().map_or_else(|| bail!(CursorInUse, "cursor id {id} is already in use"), Ok),
        }
    }

    pub fn give_back(&self, id: i64, cursor: Cursor) {
        if let Some(entry) = self.0.lock().get_mut(&id) {
            (entry.expires, entry.cursor) = (cursor.expiry(), Some(cursor));
        }
    }

    /// Says whether there was such a cursor.
    pub fn kill(&self, id: i64) -> bool {
        let entry = self.0.lock().remove(&id);
        entry.inspect(Entry::interrupt).is_some()
    }

    pub fn remove(&self, id: i64) {
        self.0.lock().remove(&id);
    }

    pub fn kill_sessions(&self, is_killed: impl Fn(&SessionId) -> bool) {
        self.0
            .lock()
            .extract_if(|_, entry| entry.session.as_ref().is_some_and(&is_killed))
            .for_each(|(_, entry)| entry.interrupt());
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn expire(&self) {
        self.0.lock().retain(|_, entry| entry.cursor.is_none() || entry.expires > Instant::now());
    }
}

impl Entry {
    /// An idle cursor's budget may be that of a transaction, which goes on.
    fn interrupt(&self) {
        if self.cursor.is_none() {
            self.budget.cancel();
        }
    }
}

impl Cursor {
    fn expiry(&self) -> Instant {
        Instant::now() + if self.is_patient { PATIENT_IDLE_LIFE } else { IDLE_LIFE }
    }
}
