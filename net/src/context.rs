//! What every adapter is given.

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use orrery_core::{Budget, Caller, Store};
use tokio::sync::watch;

use crate::{Account, Address, Api, Credential, Endpoints, Gate, KeyError, KeyName, Peer, console::Console, files};

pub struct Context {
    pub store: Store,
    pub account: Account,
    pub gate: Arc<Gate>,
    pub endpoints: Arc<Endpoints>,
    pub shutdown: Shutdown,
    /// Where each API listens.
    pub listening: BTreeMap<Api, Address>,
    /// Where the user says that clients reach an API, if that is somewhere else.
    pub advertised: BTreeMap<Api, Address>,
    /// Whether connection strings should ask for TLS, because plain text may not reach the server.
    pub prefers_tls: bool,
    /// The PEM file that clients trust.
    pub certificate: PathBuf,
    /// The data folder.
    pub folder: PathBuf,
    /// Set before any port accepts a connection.
    pub console: OnceLock<Box<dyn Console>>,
}

impl Context {
    /// The budget of one request from this client.
    pub fn budget(&self, peer: &Peer) -> Budget {
        self.budget_as(peer, peer.credential())
    }

    /// For a connection whose requests run at once, each with a signature of its own.
    pub fn budget_as(&self, peer: &Peer, credential: Option<Credential>) -> Budget {
        let read_only = credential.is_none_or(Credential::is_read_only);
        let (api, client, endpoint) = (peer.api.name(), Some(peer.remote), peer.endpoint);
        self.store.budget_for(Caller { api, client, read_only, endpoint, ..Caller::default() })
    }

    /// Replaces a key, and closes the connections that signed in with the old one. It waits for the disk.
    pub fn regenerate_key(&self, name: KeyName) -> Result<(), KeyError> {
        self.account.keyring().regenerate(name)?.into_iter().for_each(|old| self.gate.retire(old.credential()));
        tracing::info!(key = name.as_str(), "a key was regenerated");
        Ok(())
    }

    /// Takes the keys that other gateways have made, as they were read at that [`crate::Keyring::edition`].
    pub fn adopt_keys(&self, kept: Vec<(KeyName, crate::Key)>, edition: u64) {
        self.account.keyring().adopt(kept, edition).into_iter().for_each(|old| self.gate.retire(old.credential()));
    }

    /// The address for connection strings. In a reply, use [`crate::Peer::address`] or the request's own host.
    pub fn address(&self, api: Api) -> &Address {
        self.advertised.get(&api).unwrap_or_else(|| &self.listening[&api])
    }

    /// Of an API that speaks HTTP, for connection strings, without a final slash.
    pub fn url(&self, api: Api) -> String {
        format!("{}://{}", if self.prefers_tls { "https" } else { "http" }, self.address(api))
    }

    /// Writes a client's settings into the data folder, for its owner's eyes only, and returns the path.
    pub fn write_client_file(&self, name: &str, contents: &str) -> io::Result<PathBuf> {
        let path = self.folder.join(name);
        match files::write_private(&path, contents.as_bytes(), files::Persist::Lazily) {
            // A server must start on a full disk, to serve reads and to be told what to delete.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => tracing::warn!(%error, "cannot write {name}"),
            outcome => outcome?,
        }
        Ok(path)
    }
}

/// Tells background tasks and long waits that the server is stopping.
#[derive(Clone, Default)]
pub struct Shutdown(watch::Sender<bool>);

impl Shutdown {
    pub fn begin(&self) {
        self.0.send_replace(true);
    }

    pub async fn begun(&self) {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(|begun| *begun).await;
    }
}
