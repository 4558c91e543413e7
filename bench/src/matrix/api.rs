//! What each API's client does for the matrix.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::frame::{
    Bench, Certificate, Server,
    item::{Item, Size},
};

/// How many items a sort returns.
pub const TOP: usize = 10;

/// In the order in which they run: the reads first, while the data is as it was loaded.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operation {
    Load,
    Read,
    Query,
    Sort,
    Scan,
    Feed,
    Update,
    Batch,
    Insert,
    Delete,
}

/// What the servers of one case need to know.
pub struct Setup<'a> {
    pub items: u64,
    pub tls: Option<&'a Certificate>,
    pub memory_megabytes: Option<u32>,
    pub operations: &'a [Operation],
}

/// One connection to a table of items, which has indexes on `bucket` and `batch`.
pub trait Api: Sized {
    /// As in `--NAME-port`.
    const NAME: &str;
    /// What the API cannot express.
    const LACKS: &[Operation] = &[];
    /// In runs. A JVM has to compile each kind of request.
    const PEER_WARM_UP: f64 = 0.0;

    /// The lead that Orrery aims at in the base case.
    fn target(_: Operation) -> f64 {
        2.0
    }

    /// Those that can hold the data.
    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>>;

    fn peer_serves(_: &Server, operation: Operation) -> bool {
        operation != Operation::Feed
    }

    async fn create(server: &Server, size: Size) -> Result<()>;

    /// Does now what a load has left for a peer's background work.
    async fn settle(_: &Server) -> Result<()> {
        Ok(())
    }

    /// The connection serves only `operation`, for which it may prepare a statement.
    async fn open(server: &Server, size: Size, operation: Operation) -> Result<Self>;

    /// Reads an item, and tells whether it is there, with all the values that it was inserted with.
    async fn holds(&mut self, item: Item) -> Result<bool>;

    /// The last reply as it came over the wire, if this client can talk to a server that only repeats it.
    fn cannable_reply(&self) -> Option<&[u8]> {
        None
    }

    async fn add(&mut self, item: Item) -> Result<()>;

    /// In one request. The items have one `batch`.
    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()>;

    /// Sets `detail0`.
    async fn change(&mut self, item: Item, detail: &str) -> Result<()>;

    async fn remove(&mut self, item: Item) -> Result<()>;

    /// Reads the whole items of a bucket, and gives their counters.
    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>>;

    /// Reads the [`TOP`] whole items of a batch by falling cost, and gives their costs.
    async fn sort(&mut self, _batch: u64) -> Result<Vec<f64>> {
        bail!("the API cannot sort")
    }

    /// The total cost of the items of at least this age.
    async fn sum(&mut self, _least_age: u64) -> Result<f64> {
        bail!("the API has no aggregates")
    }

    /// Reads the change feed from its start until it has `count` whole items, and gives their counters.
    async fn follow(&mut self, _count: usize) -> Result<Vec<f64>> {
        bail!("the API has no change feed")
    }
}
