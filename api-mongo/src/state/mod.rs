//! What the server remembers between requests. None of it is needed after a restart.

mod client;
mod cursors;
mod operations;
mod sessions;
mod snapshots;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use client::{Client, RequestStatistics, SignIn};
pub use cursors::{Cursor, Cursors, Source, Tail};
pub use operations::{Activity, Operations};
pub use sessions::{OpenTransaction, Session, SessionId, Sessions, TransactionState};
pub use snapshots::Snapshots;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Server {
    pub context: Arc<orrery_net::Context>,
    pub credentials: orrery_net::scram::Verifiers,
    pub cursors: Cursors,
    pub sessions: Sessions,
    pub snapshots: Snapshots,
    pub operations: Operations,
    pub started: Instant,
}

impl Server {
    pub fn start(context: Arc<orrery_net::Context>) -> Arc<Server> {
        let (credentials, cursors, sessions, snapshots, operations) = Default::default();
        let server = Arc::new(Server {
            context,
            credentials,
            cursors,
            sessions,
            snapshots,
            operations,
            started: Instant::now(),
        });
        tokio::spawn(upkeep(Arc::downgrade(&server)));
        server
    }
}

/// Lets go of what clients have abandoned, since each cursor and transaction holds on to a snapshot.
async fn upkeep(server: Weak<Server>) {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        let Some(server) = server.upgrade() else { return };
        server.cursors.expire();
        server.sessions.expire();
        server.snapshots.expire();
    }
}
