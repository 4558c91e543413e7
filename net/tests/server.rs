//! The server's promises to every adapter, checked over loopback with a small HTTP adapter.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use orrery_net::{
    Adapter, Admission, Api, Connection, Context, Invitation, Server,
    http::{self, Handler, Request, Response},
    tls::Identity,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::Notify,
};

const BODY_LIMIT: usize = 100_000;
const NEVER: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Echo {
    slow_request_began: Notify,
}

impl Adapter for Echo {
    const API: Api = Api::Table;

    fn new(_: Arc<Context>) -> Echo {
        Echo::default()
    }

    fn invitation(&self) -> io::Result<Invitation> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn serve(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        assert!(b"POST".starts_with(connection.stream.peek(4).await?));
        assert!(b"PO".starts_with(connection.stream.peek(2).await?));
        http::serve(connection, &*self).await
    }
}

impl Handler for Echo {
    async fn handle(&self, request: &mut Request) -> Response {
        let text = match request.head.uri.path() {
            "/panic" => panic!("as asked"),
            "/origin" => request.origin(),
            "/sign-in" => {
                request.peer.signed_in(orrery_net::Key::generate().credential());
                "welcome".to_owned()
            }
            "/slow" => {
                self.slow_request_began.notify_one();
                tokio::time::sleep(Duration::from_millis(100)).await;
                "finished".to_owned()
            }
            _ => match request.body.read(BODY_LIMIT).await {
                Ok(body) => format!("{} bytes", body.len()),
                Err(error) => error.to_string(),
            },
        };
        Response::new(format!("<{text}>").into())
    }
}

fn start(max_connections: usize, sign_in_time: Duration) -> (Server, SocketAddr, Arc<Echo>) {
    start_as(Identity::kept_in(tempfile::tempdir().unwrap().path(), &[]).unwrap(), max_connections, sign_in_time)
}

fn start_as(identity: Identity, max_connections: usize, sign_in_time: Duration) -> (Server, SocketAddr, Arc<Echo>) {
    let admission = Admission { allowed: Default::default(), allow_plaintext: false, max_connections, sign_in_time };
    let listener = orrery_net::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, echo) = (listener.local_addr().unwrap(), Arc::new(Echo::default()));
    let mut server = Server::new(admission, identity.config);
    server.serve(listener, None, echo.clone());
    (server, address, echo)
}

struct Client<Socket>(Socket);

impl Client<TcpStream> {
    async fn connect(address: SocketAddr) -> Self {
        Client(TcpStream::connect(address).await.unwrap())
    }
}

impl<Socket: AsyncRead + AsyncWrite + Unpin> Client<Socket> {
    async fn post(&mut self, path: &str, body_bytes: usize) -> Option<String> {
        let head = format!("POST {path} HTTP/1.1\r\nHost: mapped:1234\r\nContent-Length: {body_bytes}\r\n\r\n");
        self.send(&(head + &"x".repeat(body_bytes))).await
    }

    /// The text of the answer, or `None` if the server closed the connection.
    async fn send(&mut self, request: &str) -> Option<String> {
        self.0.write_all(request.as_bytes()).await.ok()?;
        let mut answer = Vec::new();
        while !answer.ends_with(b">") {
            answer.push(self.0.read_u8().await.ok()?);
        }
        Some(String::from_utf8(answer).unwrap().split(['<', '>']).nth(1)?.to_owned())
    }

    async fn is_closed(&mut self) -> bool {
        self.0.read_u8().await.is_err()
    }
}

#[tokio::test]
async fn a_panic_ends_one_connection_and_frees_its_place() {
    let (_server, address, _) = start(2, NEVER);
    let mut bystander = Client::connect(address).await;
    bystander.post("/sign-in", 0).await.unwrap();
    for _ in 0..3 {
        let mut victim = Client::connect(address).await;
        victim.post("/sign-in", 0).await.unwrap();
        assert_eq!(victim.post("/panic", 0).await, None);
    }
    assert_eq!(bystander.post("/origin", 0).await.unwrap(), "http://mapped:1234");
}

/// Most of these are read directly, while the worker stays awake for them.
#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_never_pauses_gets_every_answer_and_lets_others_in() {
    let (_server, address, _) = start(2, NEVER);
    let mut client = Client(tokio::io::BufReader::new(TcpStream::connect(address).await.unwrap()));
    let other = tokio::spawn(async move { Client::connect(address).await.post("/", 1).await });
    for turn in (0..).take_while(|turn| *turn < 2_000 || !other.is_finished()) {
        let bytes = if turn % 50 == 49 { turn * 997 % BODY_LIMIT } else { turn % 100 };
        assert_eq!(client.post("/", bytes).await.unwrap(), format!("{bytes} bytes"));
    }
    assert_eq!(other.await.unwrap().unwrap(), "1 bytes");
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_and_the_connection_goes_on() {
    let (_server, address, _) = start(1, NEVER);
    let mut client = Client::connect(address).await;
    assert_eq!(client.post("/", BODY_LIMIT).await.unwrap(), "100000 bytes");
    for bytes in [BODY_LIMIT + 1, 20 << 20] {
        assert!(client.post("/", bytes).await.unwrap().contains("larger than 100000"));
    }
    let chunks = format!("8000\r\n{}\r\n", "x".repeat(0x8000)).repeat(4);
    let chunked = format!("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n");
    assert!(client.send(&chunked).await.unwrap().contains("larger than 100000"));
    assert_eq!(client.post("/", 0).await.unwrap(), "0 bytes");
    let endless = "POST / HTTP/1.1\r\nContent-Length: 1000000000000\r\n\r\n";
    assert!(client.send(endless).await.unwrap().contains("larger than 100000"));
}

#[tokio::test]
async fn only_those_who_signed_in_outlast_the_deadline() {
    let (_server, address, _) = start(10, Duration::from_secs(4));
    let (mut user, mut stranger) = (Client::connect(address).await, Client::connect(address).await);
    user.post("/sign-in", 0).await.unwrap();
    assert!(stranger.is_closed().await);
    assert_eq!(user.post("/", 1).await.unwrap(), "1 bytes");
}

#[tokio::test]
async fn a_full_server_drops_strangers_and_never_users() {
    let (_server, address, _) = start(1, NEVER);
    let (mut stranger, mut user) = (Client::connect(address).await, Client::connect(address).await);
    user.post("/sign-in", 0).await.unwrap();
    assert!(stranger.is_closed().await);
    assert!(Client::connect(address).await.is_closed().await);
    assert_eq!(user.post("/", 1).await.unwrap(), "1 bytes");
}

#[tokio::test]
async fn stopping_lets_a_request_finish() {
    let (server, address, echo) = start(10, NEVER);
    let (mut busy, mut idle) = (Client::connect(address).await, Client::connect(address).await);
    let stop = async {
        echo.slow_request_began.notified().await;
        server.stop().await;
    };
    assert_eq!(tokio::join!(busy.post("/slow", 0), stop).0.unwrap(), "finished");
    assert!(busy.is_closed().await && idle.is_closed().await);
}

#[tokio::test]
async fn the_same_port_takes_tls() {
    let folder = tempfile::tempdir().unwrap();
    let identity = Identity::kept_in(folder.path(), &[]).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&identity.certificate).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(identity.config.crypto_provider().clone());
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config.with_no_client_auth()));

    let (_server, address, _) = start_as(identity, 10, NEVER);
    let socket = TcpStream::connect(address).await.unwrap();
    let mut client = Client(connector.connect("localhost".try_into().unwrap(), socket).await.unwrap());
    assert_eq!(client.post("/origin", 0).await.unwrap(), "https://mapped:1234");
}
