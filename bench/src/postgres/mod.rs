//! The PostgreSQL API beside PostgreSQL, both with fsync, on the tables of Azure's loading exercise. Orrery's are
//! distributed, and PostgreSQL's are plain.

mod client;
mod matrix;

use std::time::Instant;

use anyhow::{Result, ensure};
use client::Client;
pub use matrix::Items;

use crate::engine::postgres::launch;
use crate::frame::{Bench, Figure, Role, Row, Server, scatter};

const USERS: u64 = 250_000;
const EVENTS: u64 = 1_000_000;
const MERCHANTS: u64 = 1_000;
const EVENT_TYPES: [&str; 4] = ["SendFunds", "RequestFunds", "CreateAccount", "CloseAccount"];
const USER_COLUMNS: &str = "user_id bigint PRIMARY KEY, url text, login text, avatar_url text";
const EVENT_COLUMNS: &str = "event_id bigint, event_type text, user_id bigint, merchant_id bigint, event_details jsonb, \
    created_at timestamp, PRIMARY KEY (event_id, user_id)";
const JOIN: &str = "SELECT m.name, count(*), min(u.login) FROM events e JOIN users u USING (user_id) \
    JOIN merchants m USING (merchant_id) GROUP BY m.name ORDER BY m.name";

struct Servers(Vec<Server>);

impl Drop for Servers {
    /// Killing only PostgreSQL's first process would leave its shared memory behind.
    fn drop(&mut self) {
        self.0.iter_mut().filter(|server| server.role == Role::Peer).for_each(|server| _ = server.quit());
    }
}

fn user(number: u64) -> [String; 4] {
    let login = format!("user{:012x}", scatter(number, 1 << 48));
    [
        number.to_string(),
        format!("https://example.com/users/{login}"),
        login,
        format!("https://example.com/avatars/{number}"),
    ]
}

fn event(number: u64, users: u64) -> [String; 6] {
    let draw = |field: u64, bound| scatter(number * 8 + field, bound);
    let details = format!(r#"{{"code": {}, "amount": {}, "note": "payment {number}"}}"#, draw(0, 10), draw(1, 100_000));
    let time = format!("2016-01-{:02} {:02}:{:02}:00", 1 + draw(2, 28), draw(3, 24), draw(4, 60));
    let kind = EVENT_TYPES[draw(5, 4) as usize].into();
    [number.to_string(), kind, draw(6, users).to_string(), draw(7, MERCHANTS).to_string(), details, time]
}

fn csv<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.for_each(|row| writer.write_record(row).expect("memory takes every write"));
    writer.into_inner().expect("memory takes every write")
}

async fn create(server: &Server, table: &str, columns: &str) -> Result<Client> {
    let mut client = Client::connect(server).await?;
    client.query(&format!("DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")).await?;
    if server.role == Role::Orrery {
        client.query(&format!("SELECT create_distributed_table('{table}', 'user_id')")).await?;
    }
    Ok(client)
}

pub async fn run(bench: &Bench) -> Result<()> {
    let mut servers = Servers(vec![bench.start_orrery("postgres", &[]).await?]);
    if !bench.options.no_peers {
        servers.0.push(launch(bench, None).await?.0);
    }
    let (servers, users) = (&servers.0[..], bench.scaled(USERS));
    let all_users = csv((0..users).map(user));
    for server in servers {
        let mut client = create(server, "users", USER_COLUMNS).await?;
        client.copy("users", &all_users).await?;
        settle(server, &mut client).await?;
    }
    point_read(bench, servers, users).await;
    bench.group("postgres/insert", async |bench| insert(bench, servers, users).await).await;
    if bench.wants("postgres/copy") || bench.wants("postgres/join") {
        copy(bench, servers, users).await?;
    }
    bench.group("postgres/join", async |bench| join(bench, servers).await).await;
    Ok(())
}

/// Does now what a load has left for PostgreSQL's background processes.
async fn settle(server: &Server, client: &mut Client) -> Result<()> {
    for statement in ["VACUUM ANALYZE", "CHECKPOINT"].iter().filter(|_| server.role == Role::Peer) {
        client.query(statement).await?;
    }
    Ok(())
}

async fn point_read(bench: &Bench, servers: &[Server], users: u64) {
    let wanted: Vec<String> = (0..users).map(|number| user(number).join("|") + "|\n").collect();
    let read = async |client: &mut Client, turn| {
        let number = scatter(turn, users);
        let found = client.execute(&[itoa::Buffer::new().format(number)]).await?;
        ensure!(found == wanted[number as usize].as_bytes(), "a wrong answer for user {number}");
        Ok(())
    };
    let connect = async |server: &Server| Client::prepared(server, "SELECT * FROM users WHERE user_id = $1").await;
    // Long enough to read nearly every row once.
    bench.compare(Row { warm_up: 4.0, ..Row::new("postgres/point-read", 2.0) }, servers, connect, read).await;
}

async fn insert(bench: &Bench, servers: &[Server], users: u64) -> Result<()> {
    let insert = async |client: &mut Client, number| {
        client.execute(&event(number, users).each_ref().map(String::as_str)).await?;
        ensure!(client.tag == "INSERT 0 1", "the answer was {}", client.tag);
        Ok(())
    };
    let connect =
        async |server: &Server| Client::prepared(server, "INSERT INTO inserted VALUES ($1, $2, $3, $4, $5, $6)").await;
    for (name, connections) in [("postgres/insert", 32), ("postgres/insert-alone", 1)] {
        for server in servers {
            create(server, "inserted", EVENT_COLUMNS).await?;
        }
        bench.compare(Row { connections, ..Row::new(name, 1.0) }, servers, connect, insert).await;
    }
    Ok(())
}

async fn copy(bench: &Bench, servers: &[Server], users: u64) -> Result<()> {
    let events = bench.scaled(EVENTS);
    let (data, mut times) = (csv((0..events).map(|number| event(number, users))), vec![Vec::new(); servers.len()]);
    eprintln!("postgres/copy");
    for _ in 0..bench.options.runs {
        for (server, times) in servers.iter().zip(&mut times) {
            let others = servers.iter().filter(|other| other.pid() != server.pid());
            let _paused: Vec<_> = others.map(Server::pause).collect::<Result<_>>()?;
            let mut client = create(server, "events", EVENT_COLUMNS).await?;
            let start = Instant::now();
            client.copy("events", &data).await?;
            times.push(Figure::Time(start.elapsed()));
            ensure!(
                client.query("SELECT count(*) FROM events").await? == format!("{events}|\n").as_bytes(),
                "rows are missing"
            );
            settle(server, &mut client).await?;
        }
    }
    for (server, times) in servers.iter().zip(times) {
        bench.record(&Row::new("postgres/copy", 1.0), &server.name, server.role, times);
    }
    Ok(())
}

async fn join(bench: &Bench, servers: &[Server]) -> Result<()> {
    let mut wanted = Vec::new();
    for server in servers {
        let mut client = Client::connect(server).await?;
        client.query("CREATE TABLE merchants (merchant_id bigint PRIMARY KEY, name text)").await?;
        client
            .query("INSERT INTO merchants SELECT DISTINCT merchant_id, concat('merchant_', merchant_id) FROM events")
            .await?;
        settle(server, &mut client).await?;
        wanted = client.query(JOIN).await?.to_vec();
    }
    let join = async |client: &mut Client, _| {
        ensure!(client.query(JOIN).await? == wanted, "the servers' answers differ");
        Ok(())
    };
    bench.compare(Row { connections: 1, ..Row::new("postgres/join", 1.0) }, servers, Client::connect, join).await;
    Ok(())
}
