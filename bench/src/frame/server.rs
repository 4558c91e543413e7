//! Server processes on loopback, and what Linux reports of them.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use super::Bench;

/// The account key of every server here that checks one.
pub const KEY: &str = "T3JyZXJ5IGJlbmNobWFya3MgcnVuIG9uIGxvb3BiYWNrIG9ubHku";
pub const ACCOUNT: &str = "bench";
const START_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Orrery,
    Peer,
    /// Orrery again, with less data.
    Smaller,
    /// Sends one canned reply to everything, to show the limit of the socket and the load generator.
    Floor,
}

impl Role {
    pub fn is_orrery(self) -> bool {
        matches!(self, Role::Orrery | Role::Smaller)
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

/// TLS may hold back the end of a large write, so flush before waiting for an answer.
pub type Socket = Box<dyn Stream>;

/// What a server's command line needs.
pub struct Launch<'a> {
    pub port: u16,
    /// An empty folder of the server's own.
    pub folder: &'a Path,
}

/// A running server. Dropping it kills the process and deletes its folder.
pub struct Server {
    pub name: String,
    pub role: Role,
    pub port: u16,
    /// When the process was last started.
    pub started: Instant,
    pub tls: Option<TlsConnector>,
    /// Killing only PostgreSQL's first process would leave its shared memory behind.
    pub needs_quit: bool,
    command: Command,
    process: Child,
    folder: TempDir,
}

impl Bench {
    /// Orrery with its defaults and `flags`. `api` names the port to use: sql, mongo, cassandra, gremlin, table or postgres.
    pub async fn start_orrery(&self, api: &str, flags: &[&str]) -> Result<Server> {
        let binary = self.orrery_binary()?;
        self.start("Orrery", Role::Orrery, |Launch { port, folder }| {
            let mut command = Command::new(binary);
            command.args(["serve", "--free-ports", "--key", KEY, &format!("--{api}-port={port}")]);
            command.arg("--data").arg(folder).args(flags);
            Ok(command)
        })
        .await
    }

    pub fn orrery_binary(&self) -> Result<PathBuf> {
        match &self.options.orrery {
            Some(binary) => Ok(binary.clone()),
            None => Ok(std::env::current_exe()?.with_file_name("orrery")),
        }
    }

    pub fn scratch_folder(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(std::path::absolute(&self.options.scratch)?)?)
    }

    /// Starts a server and waits for its port. The command must be the server itself, or `exec` it.
    pub async fn start(
        &self,
        name: &str,
        role: Role,
        launch: impl FnOnce(Launch) -> Result<Command>,
    ) -> Result<Server> {
        let folder = self.scratch_folder()?;
        let data = folder.path().join("data");
        fs::create_dir(&data)?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut command = launch(Launch { port, folder: &data })?;
        let log = File::create(folder.path().join("output.log"))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let started = Instant::now();
        let process = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let mut server = Server {
            name: name.to_owned(),
            role,
            port,
            started,
            tls: None,
            needs_quit: false,
            command,
            process,
            folder,
        };
        server.wait_for_port().await?;
        ensure!(!is_open_to_all(port), "{name} listens beyond loopback; see docs/benchmarks.md");
        Ok(server)
    }
}

impl Server {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub async fn connect(&self) -> Result<Socket> {
        self.secure(self.connect_plainly().await?).await
    }

    /// Begins TLS, if the row has it.
    pub async fn secure(&self, socket: TcpStream) -> Result<Socket> {
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect("localhost".try_into()?, socket).await?),
            None => Box::new(socket),
        })
    }

    pub async fn connect_plainly(&self) -> Result<TcpStream> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    /// Stops the server cleanly, and starts it again on the same data.
    pub async fn restart(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        self.process.wait()?;
        self.started = Instant::now();
        self.process = self.command.spawn()?;
        self.wait_for_port().await
    }

    /// Sends SIGQUIT, and waits for the end.
    pub fn quit(&mut self) -> Result<()> {
        self.signal(Signal::QUIT)?;
        Ok(self.process.wait().map(drop)?)
    }

    async fn wait_for_port(&mut self) -> Result<()> {
        while self.connect_plainly().await.is_err() {
            if self.process.try_wait()?.is_some() || self.started.elapsed() > START_PATIENCE {
                bail!("it did not start: {}", self.complaint());
            }
            tokio::time::sleep(Duration::from_millis(1).max(self.started.elapsed() / 100)).await;
        }
        Ok(())
    }

    /// The server's name and the last lines of its output.
    pub fn complaint(&self) -> String {
        let output = fs::read_to_string(self.folder.path().join("output.log")).unwrap_or_default();
        let lines: Vec<_> = output.lines().collect();
        format!("{}, which last printed {:?}", self.name, &lines[lines.len().saturating_sub(3)..])
    }

    /// With that of its children, since PostgreSQL has a process for each connection.
    pub fn cpu_time(&self) -> Result<Duration> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid())).unwrap_or_default();
        // In nanoseconds: the clock's ticks would lose most of what each of many short-lived processes used.
        let theirs = children.split_whitespace().filter_map(|child| {
            let times = fs::read_to_string(format!("/proc/{child}/schedstat")).ok()?;
            times.split(' ').next()?.parse().ok().map(Duration::from_nanos)
        });
        Ok(cpu_time(self.pid())? + theirs.sum::<Duration>())
    }

    /// Without mongod's journal, which has 300 MB set aside however little it holds.
    pub fn disk_bytes(&self) -> Result<u64> {
        let journal = self.data_folder().join("journal");
        let unused = if self.role == Role::Peer && journal.exists() { allocated_bytes(&journal)? } else { 0 };
        Ok(allocated_bytes(&self.data_folder())? - unused)
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        status_bytes(self.pid(), "VmRSS:")
    }

    pub(super) fn peak_bytes(&self) -> Result<u64> {
        status_bytes(self.pid(), "VmHWM:")
    }

    /// Where the kernel does not allow this, the peak is that of the server's whole life.
    pub(super) fn reset_peak_memory(&self) {
        let _ = fs::write(format!("/proc/{}/clear_refs", self.pid()), "5");
    }

    pub fn pause(&self) -> Result<Paused<'_>> {
        self.signal(Signal::STOP).map(|()| Paused(self))
    }

    pub fn pause_others<'a>(&self, servers: &'a [Server]) -> Result<Vec<Paused<'a>>> {
        servers.iter().filter(|other| other.pid() != self.pid()).map(Server::pause).collect()
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.process), signal)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.needs_quit {
            let _ = self.quit();
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Paused<'a>(&'a Server);

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let _ = self.0.signal(Signal::CONT);
    }
}

/// Whether something listens on this port of every address. The peers check no key.
fn is_open_to_all(port: u16) -> bool {
    let sockets = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let mut addresses =
        sockets.iter().flat_map(|table| table.lines()).filter_map(|line| line.split_whitespace().nth(1));
    addresses.any(|address| address.trim_start_matches('0') == format!(":{port:04X}"))
}

fn allocated_bytes(path: &Path) -> Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(metadata.blocks() * 512);
    }
    fs::read_dir(path)?.map(|entry| allocated_bytes(&entry?.path())).sum()
}

/// User and system time of all the threads of a process, and of its children that have ended.
pub(super) fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("unreadable process status")?;
    let ticks: u64 = after_name.split_whitespace().skip(11).take(4).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
}

/// A size in a process's status, such as `VmRSS:`.
pub fn status_bytes(pid: u32, field: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB"));
    Ok(kilobytes.context("the process has ended")?.parse::<u64>()? << 10)
}
