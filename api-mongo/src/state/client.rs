//! What one connection remembers.

use std::sync::Arc;
use std::time::Duration;

use orrery_net::Peer;
use orrery_net::scram::Conversation;

use super::{Activity, Server};

pub struct Client {
    pub peer: Arc<Peer>,
    pub activity: Activity,
    pub sign_in: SignIn,
    /// The user and the database that were signed in with.
    pub user: Option<(String, String)>,
    pub last_request: Option<RequestStatistics>,
}

impl Client {
    pub fn new(server: &Server, peer: Arc<Peer>) -> Client {
        let activity = server.operations.register(peer.clone());
        Client { peer, activity, sign_in: SignIn::Idle, user: None, last_request: None }
    }
}

#[derive(Default)]
pub enum SignIn {
    #[default]
    Idle,
    Challenged {
        conversation: Conversation,
        database: String,
        skips_empty_exchange: bool,
    },
    /// The proof was good, and the client will send one more, empty, message.
    Proven,
}

pub struct RequestStatistics {
    pub command: &'static str,
    pub charge: f64,
    pub duration: Duration,
}
