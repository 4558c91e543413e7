//! Who may connect, how many at once, and for how long without signing in.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use orrery_core::region::Endpoint;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::AbortHandle, time::Instant};

use crate::{Address, AllowedAddresses, Api, Credential, Network, Peer, socket::Socket};

const FREE_FAILURES: u32 = 10;
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const FAILURES_FORGOTTEN_AFTER: Duration = Duration::from_secs(30);
const REMEMBERED_ADDRESSES: usize = 10_000;

/// The rules for new connections.
pub struct Admission {
    pub allowed: AllowedAddresses,
    /// Whether clients beyond loopback may go without TLS.
    pub allow_plaintext: bool,
    /// Over all ports.
    pub max_connections: usize,
    pub sign_in_time: Duration,
}

impl Admission {
    pub(crate) fn allows_plaintext(&self, ip: IpAddr) -> bool {
        self.allow_plaintext || ip.to_canonical().is_loopback()
    }
}

/// The open connections. One sweep enforces every deadline, so that a request pays for no timer.
pub struct Gate {
    pub(crate) admission: Admission,
    failures: Arc<Failures>,
    open: Mutex<Open>,
    emptied: Notify,
}

#[derive(Default)]
struct Open {
    last_id: u64,
    connections: BTreeMap<u64, Entry>,
    /// The keys that have been replaced.
    retired: HashSet<Credential>,
}

struct Entry {
    peer: Arc<Peer>,
    task: Option<AbortHandle>,
}

impl Entry {
    fn abort(&self) {
        // An abort takes effect only when the task next waits, which a client that keeps sending can put off.
        self.peer.expelled.store(true, Ordering::Relaxed);
        self.peer.attendance.leave();
        self.task.iter().for_each(AbortHandle::abort);
    }
}

/// A connection's place at the gate, given up on drop.
pub(crate) struct Pass {
    gate: Arc<Gate>,
    pub peer: Arc<Peer>,
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.peer.attendance.leave();
        let mut open = self.gate.open.lock();
        open.connections.remove(&self.peer.id);
        if open.connections.is_empty() {
            self.gate.emptied.notify_one();
        }
    }
}

impl Gate {
    pub(crate) fn new(admission: Admission) -> Gate {
        Gate { admission, failures: Arc::default(), open: Mutex::default(), emptied: Notify::new() }
    }

    /// When the server is full, the oldest connection that has not signed in makes room, so that strangers cannot
    /// lock users out. `None` means that there is no such connection.
    pub(crate) fn admit(
        self: &Arc<Self>,
        api: Api,
        endpoint: Endpoint,
        socket: &Socket,
        remote: SocketAddr,
        local: SocketAddr,
        advertised: Option<Address>,
    ) -> Option<Pass> {
        let mut open = self.open.lock();
        if open.connections.len() >= self.admission.max_connections {
            let stranger = open.connections.values().find(|entry| !entry.peer.is_signed_in())?.peer.id;
            open.connections.remove(&stranger)?.abort();
        }
        open.last_id += 1;
        let peer = Arc::new(Peer {
            id: open.last_id,
            api,
            endpoint,
            remote,
            local,
            attendance: Default::default(),
            socket: socket.downgrade(),
            is_sending: false.into(),
            advertised,
            tls_name: Default::default(),
            credential: 0.into(),
            expelled: false.into(),
            sign_in_by: Mutex::new(Instant::now() + self.admission.sign_in_time),
            failures: self.failures.clone(),
            draining: false.into(),
            reader: Default::default(),
        });
        open.connections.insert(peer.id, Entry { peer: peer.clone(), task: None });
        Some(Pass { gate: self.clone(), peer })
    }

    /// Records the task that serves a connection, unless it has already ended.
    pub(crate) fn attach(&self, id: u64, task: AbortHandle) {
        match self.open.lock().connections.get_mut(&id) {
            Some(entry) => entry.task = Some(task),
            None => task.abort(),
        }
    }

    pub fn allowed(&self) -> &AllowedAddresses {
        &self.admission.allowed
    }

    /// Replaces the list, and closes the connections that it no longer allows. It waits for the disk.
    pub fn allow_only(&self, networks: Vec<Network>) -> io::Result<()> {
        self.admission.allowed.replace(networks)?;
        self.close_unwelcome();
        tracing::info!(networks = self.allowed().networks().len(), "the allowed addresses were changed");
        Ok(())
    }

    /// Closes the connections that signed in with this key.
    pub(crate) fn retire(&self, credential: Credential) {
        self.open.lock().retired.insert(credential);
        self.close_unwelcome();
    }

    /// The regular sweep also catches a sign-in or a connection that raced a change of the rules.
    pub(crate) fn close_unwelcome(&self) {
        let (now, open, networks) = (Instant::now(), self.open.lock(), self.allowed().networks());
        let mut verdicts = HashMap::new();
        for entry in open.connections.values() {
            let (peer, ip) = (&entry.peer, entry.peer.remote.ip());
            // Where each request is signed, the connection itself has no rights to lose.
            let signs_each_request = matches!(peer.api, Api::Sql | Api::Table);
            let has_access = match peer.credential() {
                Some(credential) => signs_each_request || !open.retired.contains(&credential),
                None => now < *peer.sign_in_by.lock(),
            };
            if !has_access || !*verdicts.entry(ip).or_insert_with(|| AllowedAddresses::would_allow(&networks, ip)) {
                entry.abort();
            }
        }
    }

    /// Cancels the long requests of clients that have hung up. A connection's task cannot see that while it computes.
    pub(crate) fn cancel_abandoned(&self) {
        let open = self.open.lock();
        let gone = open.connections.values().filter(|entry| Socket::has_hung_up(&entry.peer.socket));
        gone.for_each(|entry| entry.peer.attendance.leave());
    }

    /// Gives requests under way the time `grace` to finish, then ends what is left.
    pub(crate) async fn close_all(&self, grace: Duration) {
        self.open.lock().connections.values().for_each(|entry| entry.peer.drain());
        let emptied = async {
            while !self.open.lock().connections.is_empty() {
                self.emptied.notified().await;
            }
        };
        if tokio::time::timeout(grace, emptied).await.is_err() {
            self.open.lock().connections.values().for_each(Entry::abort);
        }
    }
}

/// Recent failed sign-ins by address. Only refusals are delayed, so a stranger cannot slow a user who shares an address.
#[derive(Default)]
pub(crate) struct Failures(Mutex<HashMap<IpAddr, (u32, Instant)>>);

impl Failures {
    /// Counts a failure, and returns how long its refusal should wait.
    pub fn record(&self, ip: IpAddr, now: Instant) -> Duration {
        let mut failures = self.0.lock();
        if failures.len() >= REMEMBERED_ADDRESSES {
            failures.clear();
        }
        let (count, last) = failures.entry(ip).or_insert((0, now));
        *count = if now - *last > FAILURES_FORGOTTEN_AFTER { 1 } else { count.saturating_add(1) };
        *last = now;
        match count.checked_sub(FREE_FAILURES + 1) {
            Some(doublings) => FIRST_DELAY.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_DELAY),
            None => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_failures_wait_longer_and_are_then_forgotten() {
        let (failures, now) = (Failures::default(), Instant::now());
        let (guesser, other) = ("10.0.0.1".parse().unwrap(), "10.0.0.2".parse().unwrap());
        let delays: Vec<_> = (0..100).map(|_| failures.record(guesser, now)).collect();
        assert_eq!(delays[9..12], [Duration::ZERO, FIRST_DELAY, FIRST_DELAY * 2]);
        assert_eq!(delays[99], LONGEST_DELAY);
        assert_eq!(failures.record(other, now), Duration::ZERO);
        assert_eq!(failures.record(guesser, now + FAILURES_FORGOTTEN_AFTER * 2), Duration::ZERO);
    }

    #[test]
    fn only_loopback_escapes_the_address_and_tls_rules() {
        let admission = Admission {
            allowed: AllowedAddresses::given(vec!["10.0.0.0/8".parse().unwrap()]),
            allow_plaintext: false,
            max_connections: 1,
            sign_in_time: Duration::ZERO,
        };
        let rights =
            |ip: &str| ip.parse().map(|ip| (admission.allowed.allows(ip), admission.allows_plaintext(ip))).unwrap();
        assert_eq!(rights("127.0.0.1"), (true, true));
        assert_eq!(rights("::ffff:127.0.0.1"), (true, true));
        assert_eq!(rights("10.1.1.1"), (true, false));
        assert_eq!(rights("192.0.2.1"), (false, false));
    }
}
