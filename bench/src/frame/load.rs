//! Closed-loop load: each connection sends its next request when the last one is answered.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::{TryStreamExt, stream::FuturesUnordered};

use super::{Role, Row, Server, server::cpu_time};

/// How long after the end of a run its last answers may take.
const PATIENCE: Duration = Duration::from_secs(120);

/// One run on one server.
#[derive(Clone, Copy)]
pub struct Sample {
    pub items_per_second: f64,
    pub median: Duration,
    pub p99: Duration,
    /// CPU time for each request.
    pub server_cpu: Duration,
    pub generator_cpu: Duration,
    pub peak_bytes: u64,
}

/// Spreads request numbers evenly over `0..bound`, the same way for every server (SplitMix64).
pub fn scatter(number: u64, bound: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((u128::from(bits ^ (bits >> 31)) * u128::from(bound)) >> 64) as u64
}

/// The runs of each server. The others are paused meanwhile, so each pays for its own background work.
pub async fn take_turns<Client>(
    row: &Row,
    servers: &[Server],
    length: Duration,
    runs: u32,
    connect: &impl AsyncFn(&Server) -> Result<Client>,
    request: &impl AsyncFn(&mut Client, u64) -> Result<()>,
) -> Result<Vec<Vec<Sample>>> {
    let mut samples = vec![Vec::new(); servers.len()];
    let numbers = vec![Cell::new(0); servers.len()];
    for round in 0..runs {
        for (turn, server) in servers.iter().enumerate() {
            let quota = row.quotas.get(turn).copied().unwrap_or(u64::MAX);
            if quota == 0 {
                continue;
            }
            let _paused = server.pause_others(servers)?;
            let measure = async {
                let mut clients = Vec::new();
                for _ in 0..row.connections {
                    clients.push(connect(server).await?);
                }
                let mut plan = Plan { length, quota, interval: None };
                let warm_up = if server.role == Role::Peer { row.warm_up.max(row.peer_warm_up) } else { row.warm_up };
                if round == 0 && warm_up > 0.0 {
                    let plan = Plan { length: length.mul_f64(warm_up), ..plan };
                    run(row, server, plan, &mut clients, &numbers[turn], request).await?;
                }
                if row.at_half_load {
                    let peak = run(row, server, plan, &mut clients, &numbers[turn], request).await?.items_per_second;
                    plan.interval = Some(Duration::from_secs_f64(2.0 * row.items_per_request as f64 / peak));
                    plan.length *= 2;
                }
                run(row, server, plan, &mut clients, &numbers[turn], request).await
            };
            samples[turn].push(measure.await.with_context(|| server.complaint())?);
        }
    }
    Ok(samples)
}

#[derive(Clone, Copy)]
struct Plan {
    length: Duration,
    quota: u64,
    /// The time from one request to the next, over all connections. Without it they follow at once.
    interval: Option<Duration>,
}

async fn run<Client>(
    row: &Row,
    server: &Server,
    Plan { length, quota, interval }: Plan,
    clients: &mut [Client],
    next_number: &Cell<u64>,
    request: &impl AsyncFn(&mut Client, u64) -> Result<()>,
) -> Result<Sample> {
    let latencies = RefCell::new(Vec::new());
    server.reset_peak_memory();
    let (server_before, generator_before) = (server.cpu_time()?, cpu_time(std::process::id())?);
    let (start, first_number) = (Instant::now(), next_number.get());
    let drive = async |client: &mut Client| -> Result<()> {
        let mut sent = Instant::now();
        while next_number.get() - first_number < quota {
            let number = next_number.replace(next_number.get() + 1);
            if let Some(interval) = interval {
                // A request that is late because all connections were waiting counts from when it was due.
                let due = start + interval * (number - first_number) as u32;
                if due > sent {
                    tokio::time::sleep_until(due.into()).await;
                }
                sent = if due > sent { Instant::now() } else { due };
            }
            request(client, number).await?;
            let answered = Instant::now();
            latencies.borrow_mut().push(answered - sent);
            if answered - start >= length {
                break;
            }
            sent = answered;
        }
        Ok(())
    };
    let connections: FuturesUnordered<_> = clients.iter_mut().map(&drive).collect();
    tokio::time::timeout(length + PATIENCE, connections.try_collect::<()>()).await.context("no answer")??;
    let elapsed = start.elapsed();
    let server_cpu = server.cpu_time()?.saturating_sub(server_before);
    let generator_cpu = cpu_time(std::process::id())? - generator_before;

    let mut latencies = latencies.into_inner();
    latencies.sort_unstable();
    let requests = latencies.len();
    Ok(Sample {
        items_per_second: (requests as u64 * row.items_per_request) as f64 / elapsed.as_secs_f64(),
        median: latencies[requests / 2],
        p99: latencies[requests * 99 / 100],
        server_cpu: server_cpu / requests as u32,
        generator_cpu: generator_cpu / requests as u32,
        peak_bytes: server.peak_bytes()?,
    })
}
