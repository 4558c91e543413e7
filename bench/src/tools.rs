//! The commands that take a file: `orrery import` beside mongoimport, and `orrery advise` beside jq.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bson::rawdoc;

use crate::{
    frame::{Bench, Figure, KEY, Role, Row, Server, item::CATEGORIES, scatter},
    mongo::{
        self, ITEMS, Topology,
        client::{Client, DATABASE, number},
    },
};

const LINES: u64 = 1_000_000;
const COUNTRIES: [&str; 10] = ["US", "US", "US", "DE", "DE", "FR", "JP", "BR", "IN", "AU"];
const STATES: [&str; 4] = ["placed", "paid", "shipped", "delivered"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Indexes {
    EveryPath,
    /// mongod still has its index on `_id`, and Orrery its key.
    None,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let (folder, lines) = (bench.scratch_folder()?, bench.scaled(LINES));
    for (name, indexes) in [("tools/import/indexed", Indexes::EveryPath), ("tools/import/unindexed", Indexes::None)] {
        bench.group(name, async |bench| import(bench, &Row::new(name, 2.0), folder.path(), lines, indexes).await).await;
    }
    bench.group("tools/advise", async |bench| advise(bench, folder.path(), lines).await).await;
    Ok(())
}

/// A shop's orders, about 300 bytes each. The two servers have their own names for the id.
fn orders(folder: &Path, id_name: &str, lines: u64) -> Result<std::path::PathBuf> {
    let path = folder.join(format!("orders-{id_name}.jsonl"));
    if path.exists() {
        return Ok(path);
    }
    let mut file = BufWriter::new(File::create(&path)?);
    for number in 0..lines {
        let draw = |field: u64, bound: u64| scatter(number * 16 + field, bound);
        let (customer, second) = (draw(0, (lines / 20).max(1)), number / 10);
        let (day, hour, minute) = (1 + second / 86_400 % 28, second / 3_600 % 24, second / 60 % 60);
        let country = COUNTRIES[scatter(customer, COUNTRIES.len() as u64) as usize];
        write!(file, r#"{{"{id_name}":"{:016x}","customer":"c{customer:07}","#, scatter(number, u64::MAX))?;
        write!(file, r#""placed":"2026-03-{day:02}T{hour:02}:{minute:02}:{:02}Z","#, second % 60)?;
        write!(
            file,
            r#""state":"{}","category":"{}","#,
            STATES[draw(1, 4) as usize],
            CATEGORIES[draw(2, 10) as usize]
        )?;
        write!(file, r#""sku":"s{:05}","quantity":{},"total":{}.25,"#, draw(3, 20_000), 1 + draw(4, 9), draw(5, 900))?;
        write!(file, r#""gift":{},"ship":{{"country":"{country}","zip":"{:05}"}},"#, draw(6, 9) == 0, draw(7, 99_999))?;
        writeln!(
            file,
            r#""tags":["t{}","t{}"],"receipt":"{:016x}{:016x}"}}"#,
            draw(8, 50),
            draw(9, 50),
            draw(10, u64::MAX),
            draw(11, u64::MAX)
        )?;
    }
    file.into_inner()?.sync_all()?;
    Ok(path)
}

/// Every run has a new server. Both tools write on four connections, and wait for the fsync.
async fn import(bench: &Bench, row: &Row, folder: &Path, lines: u64, indexes: Indexes) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..bench.options.runs {
        ours.push(Figure::Time(orrery_import(bench, folder, lines, indexes).await?));
        if !bench.options.no_peers {
            theirs.push(Figure::Time(mongoimport(bench, folder, lines, indexes).await?));
        }
    }
    bench.record(row, "Orrery", Role::Orrery, ours);
    if !theirs.is_empty() {
        bench.record(row, "mongoimport, mongod 7.0", Role::Peer, theirs);
    }
    Ok(())
}

async fn orrery_import(bench: &Bench, folder: &Path, lines: u64, indexes: Indexes) -> Result<Duration> {
    let (file, server) = (orders(folder, "id", lines)?, bench.start_orrery("sql", &[]).await?);
    let tool = |name: &str| {
        let mut command = Command::new(bench.orrery_binary()?);
        command.args([name, "--key", KEY, &format!("--url=http://127.0.0.1:{}/", server.port)]);
        anyhow::Ok(command)
    };
    let mut command = tool("import")?;
    command.arg(file).args(["shop/orders", "--partition-key=/id"]);
    if indexes == Indexes::None {
        std::fs::write(folder.join("policy.json"), r#"{"indexingMode": "none", "automatic": false}"#)?;
        command.arg("--indexing-policy").arg(folder.join("policy.json"));
    }
    let time = timed(&mut command).await?.time;
    let count = timed(tool("export")?.args(["shop/orders", "--query=SELECT VALUE COUNT(1) FROM c"])).await?.output;
    ensure!(count.trim() == lines.to_string(), "Orrery holds {count} items");
    Ok(time)
}

async fn mongoimport(bench: &Bench, folder: &Path, lines: u64, indexes: Indexes) -> Result<Duration> {
    let program = bench.peer_file("mongo-tools", "bin/mongoimport", |folder| {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", "mongo-tools=100", "--prefix"]).arg(folder);
        install
    })?;
    let (file, server) = (orders(folder, "_id", lines)?, mongo::start_mongod(bench, Topology::Standalone).await?);
    if indexes == Indexes::EveryPath {
        Client::connect(&server).await?.run(mongo::create_index("$**")).await?;
    }
    let mut command = Command::new(program);
    command.args(["--quiet", "--host=127.0.0.1", &format!("--port={}", server.port), "--numInsertionWorkers=4"]);
    command.args(["--db", DATABASE, "--collection", ITEMS, r#"--writeConcern={"w":1,"j":true}"#]).arg(file);
    let time = timed(&mut command).await?.time;
    ensure!(count(&server).await? == lines as f64, "mongod lacks items");
    Ok(time)
}

async fn count(server: &Server) -> Result<f64> {
    number(Client::connect(server).await?.run(rawdoc! { "count": ITEMS }).await?, "n")
}

/// The advisor finds its own candidates, which is its slowest use. jq only parses, and prints nothing.
async fn advise(bench: &Bench, folder: &Path, lines: u64) -> Result<()> {
    let file = orders(folder, "id", lines)?;
    let (mut times, mut peaks, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.options.runs {
        let run = timed(Command::new(bench.orrery_binary()?).args(["advise", "--json"]).arg(&file)).await?;
        let advice: serde_json::Value = serde_json::from_str(&run.output)?;
        ensure!(advice["items"] == lines && advice["recommended"] == "/customer", "it advised {}", advice["reason"]);
        times.push(Figure::Time(run.time));
        peaks.push(Figure::Bytes(run.peak_bytes));
        if !bench.options.no_peers {
            theirs.push(Figure::Time(timed(Command::new("jq").arg("empty").arg(&file)).await?.time));
        }
    }
    let row = Row::new("tools/advise/time", 1.0);
    bench.record(&row, "Orrery", Role::Orrery, times);
    if !theirs.is_empty() {
        bench.record(&row, "jq empty", Role::Peer, theirs);
    }
    bench.record(&Row::new("tools/advise/memory", 1.0), "Orrery", Role::Orrery, peaks);
    Ok(())
}

struct Run {
    time: Duration,
    /// As last seen, up to a poll before the end.
    peak_bytes: u64,
    output: String,
}

async fn timed(command: &mut Command) -> Result<Run> {
    const POLL: Duration = Duration::from_millis(5);
    let output = tempfile::NamedTempFile::new()?;
    let (started, mut peak_bytes) = (Instant::now(), 0);
    let spawning = command.stdin(Stdio::null()).stdout(output.reopen()?).spawn();
    let mut process = spawning.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    loop {
        if let Some(status) = process.try_wait()? {
            ensure!(status.success(), "{:?} failed", command.get_program());
            return Ok(Run { time: started.elapsed(), peak_bytes, output: std::fs::read_to_string(output)? });
        }
        peak_bytes = crate::frame::status_bytes(process.id(), "VmHWM:").unwrap_or(peak_bytes);
        tokio::time::sleep(POLL).await;
    }
}
