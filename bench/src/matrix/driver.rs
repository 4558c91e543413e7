//! Runs one case through one API, and checks every answer against the function that made the data.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::{Api, BASE, Case, Operation, Operation::*, Rival, Setup, TOP};
use crate::frame::item::{BATCH_ITEMS, Item, Size};
use crate::frame::{ACCOUNT, Bench, Certificate, Figure, Role, Row, Server, scatter};

const LOADING_CONNECTIONS: usize = 4;
const LATENCY_LIMIT: Duration = Duration::from_millis(10);
/// A scan keeps about half of the items.
const LEAST_AGES: [u64; 4] = [48, 49, 50, 51];
/// A warm-up of reads lasts long enough to read most items once at this rate.
const WARMING_READS_PER_SECOND: f64 = 40_000.0;
/// Coprime to any count of items, so that updates under way never meet on one item.
const UPDATE_STRIDE: u64 = 1_000_003;
const DISK_ITEMS: u64 = 200_000;

/// What one server holds.
struct Data {
    size: Size,
    loaded: u64,
    /// The items below this number have been inserted, and those below `deleted` deleted again.
    inserted: Cell<u64>,
    deleted: Cell<u64>,
    last_updated: Cell<u64>,
    /// For each of [`LEAST_AGES`].
    totals: [f64; 4],
}

fn take(counter: &Cell<u64>, count: u64) -> u64 {
    counter.replace(counter.get() + count)
}

impl Data {
    fn new(size: Size, items: u64) -> Data {
        let loaded = items.next_multiple_of(BATCH_ITEMS);
        let total = |least| (0..loaded).map(Item).filter(|item| item.age() >= least).map(Item::cost).sum();
        let (inserted, deleted, last_updated) = Default::default();
        Data { size, loaded, inserted, deleted, last_updated, totals: LEAST_AGES.map(total) }
    }

    async fn load<A: Api>(&self, server: &Server) -> Result<Duration> {
        A::create(server, self.size).await?;
        let started = Instant::now();
        let load_some = async |_| -> Result<()> {
            let mut client = A::open(server, self.size, Batch).await?;
            while self.inserted.get() < self.loaded {
                self.request(&mut client, Batch, 0).await?;
            }
            Ok(())
        };
        try_join_all((0..LOADING_CONNECTIONS).map(&load_some)).await?;
        let time = started.elapsed();
        A::settle(server).await.map(|()| time)
    }

    async fn request(&self, client: &mut impl Api, operation: Operation, turn: u64) -> Result<()> {
        let item = Item(scatter(turn, self.loaded));
        let sorted = |mut numbers: Vec<f64>| {
            numbers.sort_by(f64::total_cmp);
            numbers.into_iter().map(|number| number as u64)
        };
        match operation {
            Read => ensure!(client.holds(item).await?, "a wrong answer for item {}", item.0),
            Query => {
                let expected = item.bucket_mates().filter(|number| *number < self.loaded);
                ensure!(sorted(client.select(item.bucket()).await?).eq(expected), "wrong items by item {}", item.0);
            }
            Sort => {
                let first = item.batch() * BATCH_ITEMS;
                let mut costs: Vec<f64> = (first..first + BATCH_ITEMS).map(|number| Item(number).cost()).collect();
                costs.sort_by(|left, right| right.total_cmp(left));
                ensure!(client.sort(item.batch()).await? == costs[..TOP], "a wrong order in batch {}", item.batch());
            }
            Scan => {
                let at = turn as usize % LEAST_AGES.len();
                ensure!(client.sum(LEAST_AGES[at]).await? == self.totals[at], "a wrong sum");
            }
            Feed => ensure!(sorted(client.follow(self.loaded as usize).await?).eq(0..self.loaded), "wrong changes"),
            Update => {
                self.last_updated.set(turn * UPDATE_STRIDE % self.loaded);
                client.change(Item(self.last_updated.get()), Item(self.loaded + turn).detail(0, self.size)).await?;
            }
            Load | Batch => {
                let first = take(&self.inserted, self.size.batch_items);
                client.add_all(first..first + self.size.batch_items).await?;
            }
            Insert => client.add(Item(take(&self.inserted, 1))).await?,
            Delete => client.remove(Item(take(&self.deleted, 1))).await?,
        }
        Ok(())
    }

    /// Not every API's reply tells whether a write took effect, so the last one is read back.
    async fn check_last<A: Api>(&self, server: &Server, operation: Operation) -> Result<()> {
        let (number, is_as_inserted) = match operation {
            Update => (self.last_updated.get(), false),
            Batch | Insert => (self.inserted.get() - 1, true),
            Delete => (self.deleted.get() - 1, false),
            _ => return Ok(()),
        };
        let found = A::open(server, self.size, Read).await?.holds(Item(number)).await?;
        ensure!(found == is_as_inserted, "{} did not write item {number}", server.name);
        Ok(())
    }
}

pub async fn run<A: Api>(bench: &Bench, case: &Case) {
    let prefix = format!("matrix/{}/{}/", case.name, A::NAME);
    let name = |operation: Operation| format!("{prefix}{operation:?}").to_lowercase();
    let mut operations = if bench.options.quick { case.quick } else { case.operations }.to_vec();
    operations.retain(|operation| !A::LACKS.contains(operation) && bench.wants(&name(*operation)));
    if operations.is_empty() {
        return;
    }
    let run = async |bench: &Bench| {
        let mut trial = Trial::start::<A>(bench, case, &operations).await?;
        trial.load::<A>(bench, operations.contains(&Load).then(|| trial.row::<A>(bench, name(Load), Load))).await?;
        for operation in operations.iter().copied().filter(|operation| *operation != Load) {
            trial.measure::<A>(bench, name(operation), operation).await?;
        }
        Ok(())
    };
    bench.group(&prefix, run).await;
}

/// The size of each server's files after a load, some rest and a clean restart.
pub async fn disk<A: Api>(bench: &Bench) -> Result<()> {
    let items = if bench.options.quick { DISK_ITEMS / 2 } else { DISK_ITEMS };
    let mut trial = Trial::start::<A>(bench, &Case { items, ..BASE }, &[Load]).await?;
    trial.load::<A>(bench, None).await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let row = Row::new(format!("matrix/disk/{}", A::NAME), 1.0);
    for server in &mut trial.servers {
        server.restart().await?;
        bench.record(&row, &server.name, server.role, vec![Figure::Bytes(server.disk_bytes()?)]);
    }
    Ok(())
}

/// The servers of one case, of which the first is Orrery, and their data.
struct Trial {
    case: Case,
    servers: Vec<Server>,
    data: Vec<Data>,
    /// A server may read it after it has opened its port.
    _certificate: Option<Certificate>,
}

impl Trial {
    async fn start<A: Api>(bench: &Bench, case: &Case, operations: &[Operation]) -> Result<Trial> {
        let items = bench.scaled(case.items);
        let certificate = case.tls.then(|| Certificate::generate(bench)).transpose()?;
        let mut flags = vec![format!("--account={ACCOUNT}")];
        flags.extend(case.memory_megabytes.map(|megabytes| format!("--memory={megabytes}MiB")));
        if let Some(Certificate { chain, key, .. }) = &certificate {
            flags.extend([format!("--tls-cert={}", chain.display()), format!("--tls-key={}", key.display())]);
        }
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let (mut servers, mut data) =
            (vec![bench.start_orrery(A::NAME, &flags).await?], vec![Data::new(case.size, items)]);
        if case.rival == Rival::Tenth {
            let mut server = bench.start_orrery(A::NAME, &flags).await?;
            (server.name, server.role) = ("a tenth of the data".into(), Role::Smaller);
            servers.push(server);
            data.push(Data::new(case.size, items / 10));
        } else if case.rival == Rival::Peers && !bench.options.no_peers {
            let setup = Setup { items, tls: certificate.as_ref(), memory_megabytes: case.memory_megabytes, operations };
            servers.extend(A::start_peers(bench, &setup).await?);
            data.resize_with(servers.len(), || Data::new(case.size, items));
        }
        for server in &mut servers {
            server.tls = certificate.as_ref().map(|certificate| certificate.connector.clone());
        }
        Ok(Trial { case: *case, servers, data, _certificate: certificate })
    }

    async fn load<A: Api>(&self, bench: &Bench, row: Option<Row>) -> Result<()> {
        for (server, data) in self.servers.iter().zip(&self.data) {
            let _paused = server.pause_others(&self.servers)?;
            let time = data.load::<A>(server).await.with_context(|| server.complaint())?;
            if let Some(row) = row.as_ref().filter(|_| takes_part::<A>(server, Load)) {
                bench.record(row, &server.name, server.role, vec![Figure::Time(time)]);
            }
        }
        Ok(())
    }

    fn row<A: Api>(&self, bench: &Bench, name: String, operation: Operation) -> Row {
        let (case, loaded) = (&self.case, self.data[0].loaded);
        let target = match (case.rival, operation) {
            (Rival::Latency, _) => 1.0,
            (Rival::Tenth, Load | Scan) => 0.083,
            (Rival::Tenth, _) => 0.67,
            _ if case.name == BASE.name => A::target(operation),
            _ => A::target(operation).min(2.0),
        };
        // More connections would only queue on a long request, and a slow peer would take minutes to answer them all.
        let (most_connections, items_per_request) = match operation {
            Query | Sort => (8, 1),
            Batch => (8, case.size.batch_items),
            Scan => (2, 1),
            Feed => (2, loaded),
            _ => (usize::MAX, 1),
        };
        let warming_seconds = match operation {
            Read | Query | Sort => loaded as f64 / WARMING_READS_PER_SECOND,
            _ => 0.0,
        };
        let quota = |(server, data): (&Server, &Data)| match operation {
            _ if !takes_part::<A>(server, operation) => 0,
            Delete => data.inserted.get() / u64::from(bench.options.runs + 1),
            _ => u64::MAX,
        };
        Row {
            connections: case.connections.min(most_connections),
            items_per_request,
            warm_up: (warming_seconds / bench.options.seconds).max(0.5),
            peer_warm_up: A::PEER_WARM_UP,
            quotas: self.servers.iter().zip(&self.data).map(quota).collect(),
            at_half_load: case.rival == Rival::Latency,
            ..Row::new(name, target)
        }
    }

    async fn measure<A: Api>(&mut self, bench: &Bench, name: String, operation: Operation) -> Result<()> {
        let (row, size) = (self.row::<A>(bench, name, operation), self.case.size);
        if operation == Read && (self.case.name == BASE.name || self.case.connections == 1 && !self.case.stock_client) {
            let mut client = A::open(&self.servers[0], size, Read).await?;
            client.holds(Item(0)).await?;
            if let Some(reply) = client.cannable_reply() {
                self.servers.push(bench.start_canned(reply).await?);
            }
        }
        // The canned reply knows one item.
        let canned = Data { loaded: 1, ..Data::new(size, 0) };
        let connect = async |server: &Server| {
            let at = self.servers.iter().position(|other| other.pid() == server.pid());
            Ok((A::open(server, size, operation).await?, at.and_then(|at| self.data.get(at)).unwrap_or(&canned)))
        };
        let request = async |(client, data): &mut (A, &Data), turn| data.request(client, operation, turn).await;
        let has_run = bench.compare(row.clone(), &self.servers, connect, request).await;
        self.servers.truncate(self.data.len());
        if has_run && row.at_half_load {
            bench.record(&row, "the limit on p99", Role::Peer, vec![Figure::Time(LATENCY_LIMIT)]);
        }
        for (server, data) in self.servers.iter().zip(&self.data) {
            if has_run && takes_part::<A>(server, operation) {
                data.check_last::<A>(server, operation).await?;
            }
        }
        Ok(())
    }
}

fn takes_part<A: Api>(server: &Server, operation: Operation) -> bool {
    server.role != Role::Peer || A::peer_serves(server, operation)
}
