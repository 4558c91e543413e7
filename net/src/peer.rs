//! The client at the other end of a connection.

use std::{
    net::SocketAddr,
    num::NonZeroU64,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::task::AtomicWaker;
use orrery_core::{Attendance, region::Endpoint};
use parking_lot::Mutex;
use tokio::{net::TcpStream, time::Instant};

use crate::{Address, Api, Credential, gate::Failures};

pub struct Peer {
    /// Unique in this process, counting from 1.
    pub id: u64,
    pub api: Api,
    /// Whether it came to the account's port or a region's.
    pub endpoint: Endpoint,
    pub remote: SocketAddr,
    /// The server's end of the socket.
    pub local: SocketAddr,
    pub attendance: Attendance,
    pub(crate) socket: Weak<Mutex<TcpStream>>,
    /// Whether a write is waiting for the client to take what was sent before.
    pub(crate) is_sending: AtomicBool,
    pub(crate) advertised: Option<Address>,
    /// Set by a TLS handshake, to the host name that the client asked for, if any.
    pub(crate) tls_name: OnceLock<Option<String>>,
    /// Zero until the client has signed in.
    pub(crate) credential: AtomicU64,
    pub(crate) expelled: AtomicBool,
    pub(crate) sign_in_by: Mutex<Instant>,
    pub(crate) failures: Arc<Failures>,
    pub(crate) draining: AtomicBool,
    pub(crate) reader: AtomicWaker,
}

impl Peer {
    pub fn is_tls(&self) -> bool {
        self.tls_name.get().is_some()
    }

    /// Where this client can reach this API, for protocols whose requests do not show it.
    pub fn address(&self) -> Address {
        match (&self.advertised, self.tls_name.get()) {
            (Some(advertised), _) => advertised.clone(),
            (None, Some(Some(name))) => Address { host: name.clone(), port: self.local.port() },
            (None, _) => self.local.into(),
        }
    }

    /// Lifts the deadline by which a connection must sign in. Cheap enough to call on every signed request.
    pub fn signed_in(&self, credential: Credential) {
        self.credential.store(credential.0.get(), Ordering::Relaxed);
    }

    /// The key that the client last showed.
    pub fn credential(&self) -> Option<Credential> {
        NonZeroU64::new(self.credential.load(Ordering::Relaxed)).map(Credential)
    }

    pub fn is_signed_in(&self) -> bool {
        self.credential().is_some()
    }

    /// Await this before refusing a wrong key. It returns at once, unless this address keeps failing.
    pub async fn sign_in_failed(&self) {
        let delay = self.failures.record(self.remote.ip(), Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }

    /// Moves the deadline to `time` from now, for a client that rightly has not signed in, such as a driver's monitor.
    pub fn extend_sign_in(&self, time: Duration) {
        *self.sign_in_by.lock() = Instant::now() + time;
    }

    /// Makes the connection read as closed once it has nothing more to read, so that it ends between requests.
    pub(crate) fn drain(&self) {
        self.draining.store(true, Ordering::Release);
        self.reader.wake();
    }
}
