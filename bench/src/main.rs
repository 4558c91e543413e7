//! Runs Orrery and its peers side by side, and prints one table. It reads `/proc`, so it needs Linux.
//!
//! `frame` starts servers, applies load and reports. `matrix` puts the same operations to every API. Each other module
//! holds one API's client and peers, and the rows that are particular to it.

mod cassandra;
mod engine;
mod frame;
mod gremlin;
mod matrix;
mod mongo;
mod postgres;
mod sql;
mod table;
mod tools;

use anyhow::{Result, anyhow};
use clap::Parser;
use frame::{Bench, Options};
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

async fn run_all(bench: &Bench) {
    bench.group("matrix/", matrix::run).await;
    if bench.options.quick {
        return;
    }
    bench.group("mongo/", mongo::run).await;
    bench.group("process/", mongo::process::run).await;
    bench.group("accounting/", mongo::accounting::run).await;
    bench.group("sql/", sql::run).await;
    bench.group("gremlin/", gremlin::run).await;
    bench.group("cassandra/", cassandra::run).await;
    bench.group("postgres/", postgres::run).await;
    bench.group("tools/", tools::run).await;
    bench.group("engine/", engine::run).await;
}

// One thread, so that the load generator never takes more than one core from the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(reply) = &options.canned_reply {
        return frame::canned::serve(reply).await;
    }
    let bench = Bench::new(options)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the run ends its servers and deletes their data.
    let outcome = tokio::select! {
        () = run_all(&bench) => Ok(()),
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
    };
    bench.finish().and(outcome)
}
