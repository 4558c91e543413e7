//! Accepts connections and hands each to its adapter.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use orrery_core::region::Endpoint;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    Adapter, Address, Admission, Connection, Endpoints,
    gate::{Gate, Pass},
    socket::Socket,
};

const BACKLOG: u32 = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Opens a port. Clients wait in its queue until [`Server::serve`] takes it.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    // On Unix this lets a restart take its port back at once; on Windows it would let two servers share one.
    socket.set_reuseaddr(cfg!(unix))?;
    // Accepted sockets inherit this. It ends the connections of a client that has lost its power or its network.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Every port of one process.
pub struct Server {
    gate: Arc<Gate>,
    tls: TlsAcceptor,
    tasks: JoinSet<()>,
    endpoints: Arc<Endpoints>,
}

impl Server {
    pub fn new(admission: Admission, tls: Arc<rustls::ServerConfig>) -> Server {
        let gate = Arc::new(Gate::new(admission));
        let mut tasks = JoinSet::new();
        tasks.spawn(sweep(gate.clone()));
        Server { gate, tls: tls.into(), tasks, endpoints: Arc::default() }
    }

    pub fn gate(&self) -> Arc<Gate> {
        self.gate.clone()
    }

    pub fn endpoints(&self) -> Arc<Endpoints> {
        self.endpoints.clone()
    }

    pub fn serve<A: Adapter>(&mut self, listener: TcpListener, advertised: Option<Address>, adapter: Arc<A>) {
        let (gate, tls) = (self.gate.clone(), self.tls.clone());
        let port = Arc::new(Port { gate, tls, endpoint: Endpoint::Account, advertised, adapter });
        if let Ok(local) = listener.local_addr() {
            let main = port.clone();
            let serve = move |listener, region, number| {
                let advertised = main.advertised.as_ref().map(|address| address.shifted(local.port(), number));
                let (gate, tls, adapter) = (main.gate.clone(), main.tls.clone(), main.adapter.clone());
                let port = Port { gate, tls, endpoint: Endpoint::Region(region), advertised, adapter };
                tokio::spawn(Arc::new(port).accept(listener)).abort_handle()
            };
            self.endpoints.offer(A::API, local, Box::new(serve));
        }
        self.tasks.spawn(port.accept(listener));
    }

    /// A server under the same rules, whose ports close when it is dropped.
    pub fn sibling(&self) -> Server {
        Server { gate: self.gate.clone(), tls: self.tls.clone(), tasks: JoinSet::new(), endpoints: Arc::default() }
    }

    /// Closes the ports, lets requests under way finish, and closes the connections.
    pub async fn stop(mut self) {
        self.endpoints.close();
        self.tasks.shutdown().await;
        self.gate.close_all(STOP_GRACE).await;
    }
}

async fn sweep(gate: Arc<Gate>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        gate.close_unwelcome();
        gate.cancel_abandoned();
    }
}

struct Port<A> {
    gate: Arc<Gate>,
    tls: TlsAcceptor,
    endpoint: Endpoint,
    advertised: Option<Address>,
    adapter: Arc<A>,
}

impl<A: Adapter> Port<A> {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((socket, remote)) => self.admit(socket, remote),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    // Most likely the process is out of file descriptors, and trying again at once would spin.
                    tracing::warn!(api = A::API.name(), %error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn admit(self: &Arc<Self>, socket: TcpStream, remote: SocketAddr) {
        let api = A::API.name();
        if !self.gate.allowed().allows(remote.ip()) {
            return tracing::info!(api, %remote, "refused an address that is not allowed");
        }
        let Ok(local) = socket.local_addr() else { return };
        let socket = Socket::new(socket);
        let Some(pass) = self.gate.admit(A::API, self.endpoint, &socket, remote, local, self.advertised.clone()) else {
            return tracing::warn!(api, %remote, "refused a connection beyond --max-connections");
        };
        let (id, attendance, port) = (pass.peer.id, pass.peer.attendance.clone(), self.clone());
        let task = tokio::spawn(attendance.attend(async move {
            if let Err(error) = port.serve(socket, &pass).await {
                tracing::debug!(api, %remote, %error, "connection ended");
            }
        }));
        self.gate.attach(id, task.abort_handle());
    }

    async fn serve(&self, socket: Socket, pass: &Pass) -> io::Result<()> {
        let peer = &pass.peer;
        let connection = Connection::open(socket, &self.tls, A::GREETINGS, peer.clone()).await?;
        if peer.is_tls() || self.gate.admission.allows_plaintext(peer.remote.ip()) {
            return self.adapter.clone().serve(connection).await;
        }
        tracing::info!(api = A::API.name(), remote = %peer.remote, "refused plain text; use TLS or --allow-plaintext");
        Box::pin(self.adapter.clone().refuse_plain_text(connection)).await
    }
}
