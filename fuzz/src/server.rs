//! A server in this process, with one client.

use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io};

use orrery_core::{Durability, Store, StoreOptions};
use orrery_explorer::Explorer;
use orrery_net::files::Persist;
use orrery_net::tls::Identity;
use orrery_net::{Account, Adapter, Admission, Api, Context, Keyring, Server, Shutdown};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::clients::{Protocol, Request, Wire};

const MEMORY_BYTES: u64 = 256 << 20;
const STACK_BYTES: usize = 8 << 20;
/// Inputs change the data, so it is put back now and then.
const INPUTS_PER_SETUP: u64 = 250;
const INPUTS_PER_SERVER: u64 = 5000;
/// A slower input is not kept, or its variants would take all the time.
const SLOW: Duration = Duration::from_millis(40);

pub struct Running {
    context: Arc<Context>,
    address: SocketAddr,
    _server: Server,
    runtime: Runtime,
    _folder: TempDir,
}

pub fn start<A: Adapter>() -> io::Result<Running> {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_stack_size(STACK_BYTES).enable_all().build()?;
    let (folder, entered) = (tempfile::tempdir()?, runtime.enter());
    let path = folder.path().to_owned();
    let (durability, compilers) = (Durability::Buffered, A::compilers());
    let options = StoreOptions { path: path.clone(), durability, memory_bytes: MEMORY_BYTES, compilers };
    let store = Store::open(options).map_err(|error| io::Error::other(error.to_string()))?;
    let keyring = Keyring::open(&path, Persist::Lazily, None).map_err(|error| io::Error::other(error.to_string()))?;
    let (identity, listener) = (Identity::kept_in(&path, &[])?, orrery_net::listen(([127, 0, 0, 1], 0).into())?);
    let (address, sign_in_time) = (listener.local_addr()?, Duration::from_secs(30));
    let admission = Admission { allowed: Default::default(), allow_plaintext: true, max_connections: 64, sign_in_time };
    let mut server = Server::new(admission, identity.config);
    let context = Arc::new(Context {
        store,
        account: Account::new(keyring, None, false),
        gate: server.gate(),
        endpoints: server.endpoints(),
        shutdown: Shutdown::default(),
        listening: [(A::API, address.into())].into(),
        advertised: Default::default(),
        prefers_tls: false,
        certificate: identity.certificate,
        folder: path,
        console: OnceLock::new(),
    });
    if A::API == Api::Sql {
        context.console.get_or_init(|| Box::new(Explorer::new(context.clone())));
    }
    server.serve(listener, None, Arc::new(A::new(context.clone())));
    drop(entered);
    Ok(Running { context, address, _server: server, runtime, _folder: folder })
}

/// Cancels all work, and the runtime then waits for it. So libFuzzer's time-out finds just what cannot be stopped.
impl Drop for Running {
    fn drop(&mut self) {
        self.context.shutdown.begin();
        self.runtime.block_on(self.context.store.close());
    }
}

pub struct Session {
    protocol: &'static Protocol,
    setup: Vec<Vec<u8>>,
    shows_replies: bool,
    inputs: u64,
    wire: Option<Wire>,
    server: Option<Running>,
}

impl Session {
    pub fn new(protocol: &'static Protocol, corpus: &Path, shows_replies: bool) -> Session {
        let step = |number| fs::read(corpus.join(format!("{}.setup/{number}", protocol.api.name()))).ok();
        let setup = (0..).map_while(step).collect();
        Session { protocol, setup, shows_replies, inputs: 0, wire: None, server: None }
    }

    /// Says whether the input is worth keeping.
    pub fn run(&mut self, send: Request, input: &[u8]) -> bool {
        let server = self.server.get_or_insert_with(|| (self.protocol.start)().expect("cannot start a server"));
        let key = server.context.account.key();
        let wire = self.wire.take().map_or_else(|| Wire::open(server.address, key, self.protocol.sign_in), Ok);
        let mut started = Instant::now();
        let outcome = wire.and_then(|mut wire| {
            if self.inputs.is_multiple_of(INPUTS_PER_SETUP) {
                self.setup.iter().try_for_each(|step| (self.protocol.send)(&mut wire, step).map(drop))?;
            }
            started = Instant::now();
            Ok((send(&mut wire, input)?, wire))
        });
        let is_quick = started.elapsed() < SLOW;
        if self.shows_replies {
            println!("{:?}", outcome.as_ref().map(|(reply, _)| String::from_utf8_lossy(reply)));
        }
        self.inputs += 1;
        let is_stuck = outcome.as_ref().is_err_and(|error| matches!(error.kind(), WouldBlock | TimedOut));
        self.wire = outcome.ok().map(|(_, wire)| wire);
        if is_stuck || self.inputs == INPUTS_PER_SERVER {
            (self.wire, self.server, self.inputs) = (None, None, 0);
        }
        is_quick
    }
}
