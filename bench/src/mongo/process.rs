//! What a server costs before it does any work: the time to its first answer, and its memory at rest.

use std::time::Duration;

use anyhow::Result;
use bson::rawdoc;

use super::{Topology, client::Client, start_mongod};
use crate::frame::{Bench, Figure, Row, Server};

const SETTLING_TIME: Duration = Duration::from_secs(2);

pub async fn run(bench: &Bench) -> Result<()> {
    measure(bench, async || bench.start_orrery("mongo", &[]).await).await?;
    if !bench.options.no_peers {
        measure(bench, async || start_mongod(bench, Topology::Standalone).await).await?;
    }
    Ok(())
}

async fn measure(bench: &Bench, start: impl AsyncFn() -> Result<Server>) -> Result<()> {
    let (mut first_starts, mut restarts, mut idle_memory) = (Vec::new(), Vec::new(), Vec::new());
    for run in 1.. {
        let mut server = start().await?;
        first_starts.push(time_to_answer(&server).await?);
        tokio::time::sleep(SETTLING_TIME).await;
        idle_memory.push(Figure::Bytes(server.resident_bytes()?));
        server.restart().await?;
        restarts.push(time_to_answer(&server).await?);
        if run == bench.options.runs {
            bench.record(&Row::new("process/first-start", 5.0), &server.name, server.role, first_starts);
            bench.record(&Row::new("process/restart", 5.0), &server.name, server.role, restarts);
            bench.record(&Row::new("process/idle-memory", 4.0), &server.name, server.role, idle_memory);
            break;
        }
    }
    Ok(())
}

async fn time_to_answer(server: &Server) -> Result<Figure> {
    Client::connect_anonymously(server).await?.run_in("admin", rawdoc! { "hello": 1 }).await?;
    Ok(Figure::Time(server.started.elapsed()))
}
