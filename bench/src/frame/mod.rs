//! The method: the same requests to each server in turn, after a warm-up, and the median of several runs.

pub mod canned;
pub mod http;
pub mod item;
mod load;
mod report;
mod server;
mod tls;

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
pub use load::scatter;
pub use report::Figure;
use report::Report;
pub use server::{ACCOUNT, KEY, Launch, Role, Server, Socket, status_bytes};
pub use tls::Certificate;

/// Runs Orrery and its peers side by side, and prints one table.
#[derive(Parser)]
pub struct Options {
    /// Run only the rows whose names start like this, such as matrix/base/ or mongo/ycsb/a
    rows: Vec<String>,
    /// A part of the matrix, in single short runs: under ten minutes on two cores
    #[arg(long)]
    pub quick: bool,
    /// Keep the table in this file, and bring it up to date after each row
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The length of one run
    #[arg(long, default_value_t = 3.0, default_value_if("quick", "true", "0.5"))]
    pub seconds: f64,
    /// Runs for each server; the median is reported
    #[arg(long, default_value_t = 3, default_value_if("quick", "true", "1"))]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: u32,
    /// Multiplies the size of the data sets
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Measure Orrery alone, as for profiling
    #[arg(long)]
    pub no_peers: bool,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, env = "ORRERY_BINARY")]
    orrery: Option<PathBuf>,
    /// Where peers are installed
    #[arg(long, env = "ORRERY_PEERS", default_value = "target/peers")]
    peers: PathBuf,
    /// Where servers keep their data; it must be on a real disk, or fsync costs nothing
    #[arg(long, default_value = "target/bench-data")]
    scratch: PathBuf,
    #[arg(long, hide = true)]
    pub canned_reply: Option<PathBuf>,
}

/// One workload. Write `Row { connections: 1, ..Row::new("api/name", 2.0) }` to depart from the defaults.
#[derive(Clone)]
pub struct Row {
    pub name: String,
    /// The lead over each peer that Orrery aims at.
    pub target: f64,
    pub connections: usize,
    /// Throughput is reported in items, for requests that carry several.
    pub items_per_request: u64,
    /// The length of each server's warm-up, in runs.
    pub warm_up: f64,
    /// What a peer's warm-up lasts at least.
    pub peer_warm_up: f64,
    /// For each server, the most requests in one run. With none it takes no part.
    pub quotas: Vec<u64>,
    /// Find the peak rate, send at half of it, and report p99.
    pub at_half_load: bool,
}

impl Row {
    pub fn new(name: impl Into<String>, target: f64) -> Row {
        Row {
            name: name.into(),
            target,
            connections: 32,
            items_per_request: 1,
            warm_up: 0.3,
            peer_warm_up: 0.0,
            quotas: Vec::new(),
            at_half_load: false,
        }
    }
}

pub struct Bench {
    pub options: Options,
    report: RefCell<Report>,
    failures: Cell<u32>,
}

impl Bench {
    pub fn new(options: Options) -> Result<Bench> {
        std::fs::create_dir_all(&options.scratch)?;
        Ok(Bench { options, report: RefCell::default(), failures: Cell::new(0) })
    }

    /// Whether any row that starts with `prefix` is to run. Ask before costly set-up.
    pub fn wants(&self, prefix: &str) -> bool {
        let rows = &self.options.rows;
        rows.is_empty() || rows.iter().any(|row| row.starts_with(prefix) || prefix.starts_with(row))
    }

    fn wants_row(&self, row: &Row) -> bool {
        self.options.rows.is_empty() || self.options.rows.iter().any(|prefix| row.name.starts_with(prefix))
    }

    /// The size of a data set under `--scale`.
    pub fn scaled(&self, items: u64) -> u64 {
        ((items as f64 * self.options.scale) as u64).max(1)
    }

    /// Runs the rows that start with `prefix`. A failure there does not stop other groups.
    pub async fn group(&self, prefix: &str, run: impl AsyncFnOnce(&Bench) -> Result<()>) {
        if self.wants(prefix) {
            self.note_failure(prefix, run(self).await);
        }
    }

    /// Measures one row on `servers`, of which the first is Orrery, and tells whether it ran to its end.
    ///
    /// `connect` opens one connection. `request` sends one request and checks the answer; its number counts up from
    /// zero for each server, and never repeats within the row.
    pub async fn compare<Client>(
        &self,
        row: Row,
        servers: &[Server],
        connect: impl AsyncFn(&Server) -> Result<Client>,
        request: impl AsyncFn(&mut Client, u64) -> Result<()>,
    ) -> bool {
        if !self.wants_row(&row) {
            return false;
        }
        let length = Duration::from_secs_f64(self.options.seconds);
        let samples = load::take_turns(&row, servers, length, self.options.runs, &connect, &request).await;
        let figure =
            |sample: load::Sample| if row.at_half_load { Figure::Time(sample.p99) } else { Figure::Load(sample) };
        let recorded = samples.map(|samples| {
            for (server, runs) in servers.iter().zip(samples).filter(|(_, runs)| !runs.is_empty()) {
                self.record(&row, &server.name, server.role, runs.into_iter().map(figure).collect());
            }
        });
        let has_run = recorded.is_ok();
        self.note_failure(&row.name, recorded);
        has_run
    }

    /// Adds the median of `runs` to the table. Record Orrery's before those of its peers.
    pub fn record(&self, row: &Row, server: &str, role: Role, runs: Vec<Figure>) {
        if self.wants_row(row) {
            self.report.borrow_mut().add(row, server, role, runs);
            if let Some(path) = &self.options.output {
                self.note_failure(
                    "--output",
                    std::fs::write(path, self.report.borrow().to_string()).map_err(Into::into),
                );
            }
        }
    }

    /// The path of `file` in the peer's own folder. If it is missing, `install` is given the folder and its command is run.
    pub fn peer_file(&self, peer: &str, file: &str, install: impl FnOnce(&Path) -> Command) -> Result<PathBuf> {
        let path = self.peer_folder(peer)?.join(file);
        if !path.exists() {
            eprintln!("installing {peer}");
            let mut command = install(&self.peer_folder(peer)?);
            let status =
                command.stdout(std::io::stderr()).status().with_context(|| format!("cannot run {command:?}"))?;
            ensure!(status.success() && path.exists(), "{command:?} did not install {}", path.display());
        }
        Ok(path)
    }

    pub fn peer_folder(&self, peer: &str) -> Result<PathBuf> {
        Ok(std::path::absolute(self.options.peers.join(peer))?)
    }

    fn note_failure(&self, name: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            eprintln!("{name} failed: {error:#}");
            self.failures.set(self.failures.get() + 1);
        }
    }

    pub fn finish(&self) -> Result<()> {
        let report = self.report.borrow();
        print!("{report}");
        ensure!(self.failures.get() == 0, "{} of the rows failed", self.failures.get());
        ensure!(!report.is_empty(), "no row has such a name");
        Ok(())
    }
}
