//! A PostgreSQL with its defaults, but for memory. Its programs are in `ORRERY_POSTGRES_BIN`, or where `pg_config` says.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::frame::{Bench, Launch, Role, Server};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    server: Server,
    programs: PathBuf,
}

/// The server, which must be ended with [`Server::quit`], and the folder of its programs.
pub async fn launch(bench: &Bench, buffer_megabytes: Option<u32>) -> Result<(Server, PathBuf)> {
    let programs: PathBuf = match env::var_os("ORRERY_POSTGRES_BIN") {
        Some(folder) => folder.into(),
        None => output(Command::new("pg_config").arg("--bindir"))?.trim().into(),
    };
    let command = |Launch { port, folder }: Launch| {
        let is_root = rustix::process::geteuid().is_root();
        if is_root {
            fs::set_permissions(folder.parent().unwrap_or(folder), fs::Permissions::from_mode(0o755))?;
            chown(folder, Some(NOBODY), Some(NOBODY))?;
        }
        let [mut create, mut serve] = ["initdb", "postgres"].map(|name| {
            let mut command = Command::new(programs.join(name));
            command.arg("-D").arg(folder).current_dir(Path::new("/"));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        });
        output(create.args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]))?;
        serve.args([
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &port.to_string(),
            &format!("--shared_buffers={}MB", buffer_megabytes.unwrap_or(2048)),
            "--max_wal_size=8GB",
        ]);
        Ok(serve)
    };
    Ok((bench.start("PostgreSQL", Role::Peer, command).await?, programs))
}

impl Postgres {
    pub async fn start(bench: &Bench) -> Result<Postgres> {
        let (server, programs) = launch(bench, None).await?;
        let postgres = Postgres { server, programs };
        for _ in 0..100 {
            if postgres.run("pg_isready", &[]).is_ok() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(postgres)
    }

    pub fn port(&self) -> u16 {
        self.server.port
    }

    /// Runs one of its client programs.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(self.programs.join(program));
        output(command.args(["-h", "127.0.0.1", "-p", &self.port().to_string(), "-U", "postgres"]).args(arguments))
    }

    /// Does now what a load has left for its background processes.
    pub fn settle(&self, database: &str) -> Result<()> {
        self.run("psql", &["-X", "-c", "VACUUM ANALYZE", "-c", "CHECKPOINT", database]).map(drop)
    }

    pub fn account_bytes(&self) -> Result<u64> {
        let query = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relnamespace = 'orrery'::regnamespace AND relkind = 'r'";
        Ok(self.run("psql", &["-XAt", "-c", query])?.trim().parse()?)
    }

    /// Its CPU time for each of pgbench's point reads.
    pub fn pgbench_cpu(&self, sessions: usize, seconds: f64) -> Result<Duration> {
        let (before, sessions, seconds) = (self.cpu_time()?, sessions.to_string(), seconds.ceil().to_string());
        let report =
            self.run("pgbench", &["-n", "-S", "-M", "prepared", "-c", &sessions, "-T", &seconds, "postgres"])?;
        let count = report.lines().find_map(|line| line.strip_prefix("number of transactions actually processed: "));
        // Its sessions' time counts once they have been waited for.
        std::thread::sleep(Duration::from_millis(200));
        Ok(self.cpu_time()?.saturating_sub(before) / count.context("pgbench gave no count")?.parse::<u32>()?)
    }

    /// Of all its processes, also those that have ended.
    pub fn cpu_time(&self) -> Result<Duration> {
        let (pid, mut ticks) = (u64::from(self.server.pid()), 0);
        for process in fs::read_dir("/proc")?.flatten() {
            let stat = fs::read_to_string(process.path().join("stat")).unwrap_or_default();
            let Some((_, after_name)) = stat.rsplit_once(')') else { continue };
            let fields: Vec<u64> = after_name.split_whitespace().map(|field| field.parse().unwrap_or(0)).collect();
            if fields[1] == pid || process.file_name() == pid.to_string().as_str() {
                ticks += fields[11..15].iter().sum::<u64>();
            }
        }
        Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }
}

impl Drop for Postgres {
    /// Killing only its first process would leave its shared memory behind.
    fn drop(&mut self) {
        _ = self.server.quit();
    }
}

fn output(command: &mut Command) -> Result<String> {
    let done = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(done.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8(done.stdout)?)
}
