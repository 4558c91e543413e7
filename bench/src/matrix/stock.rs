//! Reads and inserts through the vendors' Python clients, one request at a time. `stock.py` is the other half.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Api, Operation, Setup};
use crate::frame::item::{Item, Size, append};
use crate::frame::{ACCOUNT, Bench, KEY, Server};

const SCRIPT: &str = include_str!("stock.py");

/// The load generator's own client does all else.
pub struct Stock<A> {
    own: A,
    python: Option<Child>,
    size: Size,
}

impl<A> Stock<A> {
    /// This blocks, which holds up nothing, as there is one connection.
    fn ask(&mut self, verb: &str, item: Item) -> Result<bool> {
        let mut line = Vec::with_capacity(1200);
        append(&mut line, &[verb, " ", &item.id(), " {"]);
        item.write_json_fields(self.size, &mut line);
        append(&mut line, &["}\n"]);
        let python = self.python.as_mut().context("Python was not started")?;
        python.stdin.as_mut().context("no pipe to Python")?.write_all(&line)?;
        let mut answer = String::new();
        BufReader::new(python.stdout.as_mut().context("no pipe from Python")?).read_line(&mut answer)?;
        ensure!(!answer.is_empty(), "the client has ended");
        Ok(answer == "True\n")
    }
}

impl<A> Drop for Stock<A> {
    fn drop(&mut self) {
        if let Some(python) = &mut self.python {
            let _ = python.kill().and_then(|()| python.wait());
        }
    }
}

impl<A: Api> Api for Stock<A> {
    const NAME: &str = A::NAME;
    const PEER_WARM_UP: f64 = A::PEER_WARM_UP;

    /// Most of the time is the client's.
    fn target(_: Operation) -> f64 {
        1.0
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        A::start_peers(bench, setup).await
    }

    async fn create(server: &Server, size: Size) -> Result<()> {
        A::create(server, size).await
    }

    async fn open(server: &Server, size: Size, operation: Operation) -> Result<Self> {
        let mut stock = Stock { own: A::open(server, size, operation).await?, python: None, size };
        if matches!(operation, Operation::Read | Operation::Insert) {
            let mut command = Command::new(std::env::var_os("ORRERY_PYTHON").unwrap_or(".venv/bin/python".into()));
            let owner = if server.role.is_orrery() { "orrery" } else { "peer" };
            command.args(["-c", SCRIPT, A::NAME, owner, &server.port.to_string(), ACCOUNT, KEY]);
            command.env("COSMOS_DISABLE_IMDS_ACCESS", "true").env("NO_PROXY", "127.0.0.1");
            let python = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
            stock.python = Some(python.context("cannot run Python: run tests/install-clients, or set ORRERY_PYTHON")?);
            // Its start is no part of a run.
            stock.holds(Item(0)).await?;
        }
        Ok(stock)
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        self.ask("read", item)
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        self.ask("insert", item).map(drop)
    }

    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        self.own.add_all(numbers).await
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        self.own.change(item, detail).await
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        self.own.remove(item).await
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        self.own.select(bucket).await
    }
}
