//! The PostgreSQL engine: any number of gateways on one database, which Citus may spread over many servers.
//!
//! The data is cut into a fixed number of *shards* ([`layout`]). A commit is one call of a function ([`committer`],
//! `schema.sql`), which locks its shards' rows, checks the conditions, and takes a time later than those shards' last.
//! So a shard's commits are ordered and its logs have no gaps, and commits to other shards run beside them.
//!
//! Rows are versioned by those times, and not by PostgreSQL's own snapshots, which would hold a connection for as long
//! as a cursor lives and cannot span servers. A snapshot ([`view`]) is only a time for each shard, and every read is a
//! statement by itself, on any connection and on a [`standby`] too. The [`janitor`] removes the versions that no
//! gateway can still need ([`presence`]).

mod caches;
mod committer;
mod database;
mod definitions;
mod gatherer;
mod janitor;
mod layout;
mod plan;
mod presence;
mod scan;
mod setup;
mod snapshot;
mod standby;
mod view;

use std::sync::Arc;

use arc_swap::ArcSwap;
use caches::Caches;
use committer::Committer;
pub use database::is_url;
use database::{Address, Database};
use definitions::Definitions;
use gatherer::Gatherer;
use presence::{Eras, Presence};
use setup::Layout;
use standby::Standby;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use view::View;

use super::{Commit, Engine, Outcome, Pending, Snapshot, Standbys};
use crate::{Catalog, Clock, Error, Result, RuleCompiler, Stamp};

/// An exact snapshot is taken again if the catalog changes at that very moment.
const MAX_SEALS: usize = 100;

pub struct PostgresOptions {
    pub url: String,
    /// The name of a read region, and the URL of the standby that serves it.
    pub standbys: Vec<(String, String)>,
    /// Whether a database without an account gets one.
    pub creates: bool,
    pub cache_bytes: u64,
    pub compilers: Vec<Arc<dyn RuleCompiler>>,
}

pub struct Postgres {
    shared: Arc<Shared>,
    tasks: Vec<JoinHandle<()>>,
}

/// The primary, or a standby.
struct Server {
    database: Database,
    gatherer: Gatherer,
    eras: Eras,
}

impl Server {
    fn new(database: Database, layout: Layout) -> Arc<Server> {
        Arc::new(Server { database, gatherer: Gatherer::new(layout), eras: Eras::new() })
    }
}

struct Shared {
    primary: Arc<Server>,
    standbys: Vec<Arc<Standby>>,
    /// Tells this account from every other.
    account_id: String,
    layout: Layout,
    definitions: ArcSwap<Definitions>,
    /// Held while definitions are loaded or replaced, so that older ones never replace newer ones.
    defining: tokio::sync::Mutex<()>,
    compilers: Vec<Arc<dyn RuleCompiler>>,
    presence: Presence,
    committer: Committer,
    caches: Caches,
    clock: Clock,
    changed: watch::Sender<()>,
    runtime: Handle,
}

impl Postgres {
    /// An error is one line that says what is wrong, and never holds the password.
    pub async fn open(options: PostgresOptions) -> Result<Postgres, String> {
        let address = Address::parse(&options.url)?.writable();
        let standbys = options.standbys.iter().map(|(region, url)| Ok((region, Address::parse(url)?)));
        let standbys = standbys.collect::<Result<Vec<_>, String>>()?;
        let unusable = |reason: String| format!("cannot use PostgreSQL at {}: {reason}", address.name());
        let layout = setup::prepare(&address, options.creates).await.map_err(unusable)?;
        let standbys = standbys.iter().map(|(region, at)| Arc::new(Standby::new(region, at, layout))).collect();
        let shared =
            Shared::join(&address, layout, standbys, options).await.map_err(|error| unusable(error.to_string()))?;
        let mut tasks = vec![
            tokio::spawn(shared.clone().follow()),
            tokio::spawn(shared.clone().renew_eras()),
            tokio::spawn(shared.clone().tidy()),
        ];
        tasks.extend(shared.standbys.iter().map(|standby| tokio::spawn(standby.clone().follow(shared.clone()))));
        Ok(Postgres { shared, tasks })
    }

    /// The account's keys, by name.
    pub async fn keys(&self) -> Result<Vec<(String, String)>> {
        let rows = self.shared.primary.database.query("SELECT name, key FROM orrery.secret", &[]).await?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// Returns the key that is kept under the name: an earlier one, unless this one `replaces` it.
    pub async fn keep_key(&self, name: &str, key: &str, replaces: bool) -> Result<String> {
        let statement = "INSERT INTO orrery.secret AS kept VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET key = CASE WHEN $3 THEN excluded.key ELSE kept.key END RETURNING key";
        Ok(self.shared.primary.database.query_one(statement, &[&name, &key, &replaces]).await?.get(0))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

impl Shared {
    async fn join(
        address: &Address,
        layout: Layout,
        standbys: Vec<Arc<Standby>>,
        options: PostgresOptions,
    ) -> Result<Arc<Shared>> {
        let database = Database::new(address, "SELECT orrery.enter()");
        let presence = Presence::register(&database).await?;
        let shared = Arc::new(Shared {
            standbys,
            account_id: database.query_one("SELECT id FROM orrery.account", &[]).await?.get(0),
            layout,
            definitions: ArcSwap::from_pointee(Definitions::load(&database, &options.compilers).await?),
            defining: tokio::sync::Mutex::default(),
            compilers: options.compilers,
            clock: Clock::for_gateway(presence.number as u8),
            presence,
            committer: Committer::default(),
            caches: Caches::new(options.cache_bytes),
            changed: watch::channel(()).0,
            runtime: Handle::current(),
            primary: Server::new(database, layout),
        });
        shared.primary.eras.begin(shared.seal().await?.0);
        for standby in &shared.standbys {
            if let Err(error) = standby.poll(&shared).await {
                tracing::warn!("the region {} serves nothing until this passes: {error}", standby.region);
            }
        }
        shared.report().await?;
        Ok(shared)
    }

    /// The store reads on threads that may block, where this costs nothing more.
    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(work))
    }

    /// A time up to which every commit is visible and after which all others will lie, and the fence of that time.
    async fn seal(&self) -> Result<(i64, i64)> {
        let shards = self.layout.shards as i32;
        let row = self.primary.database.query_one("SELECT * FROM orrery.seal($1)", &[&shards]).await?;
        self.clock.observe(Stamp(row.get::<_, i64>(0) as u64));
        Ok((row.get(0), row.get(1)))
    }

    /// Loads the definitions, unless those with the fence `stale` have been replaced meanwhile.
    async fn refresh(&self, stale: i64) -> Result<Arc<Definitions>> {
        let _one_at_a_time = self.defining.lock().await;
        if self.definitions.load().fence == stale {
            self.definitions.store(Arc::new(Definitions::load(&self.primary.database, &self.compilers).await?));
            self.changed.send_replace(());
        }
        Ok(self.definitions.load_full())
    }

    async fn install(&self, definitions: Definitions) {
        let _one_at_a_time = self.defining.lock().await;
        if definitions.fence > self.definitions.load().fence {
            self.definitions.store(Arc::new(definitions));
        }
    }

    fn view(self: &Arc<Self>) -> View {
        View::new(self.clone(), self.primary.clone(), self.definitions.load_full())
    }
}

impl Engine for Postgres {
    fn reads_inline(&self) -> bool {
        false
    }

    fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.shared.definitions.load().catalog.clone()
    }

    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(Arc::new(self.shared.view()))
    }

    fn exact_snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        for _ in 0..MAX_SEALS {
            let view = self.shared.view();
            if view.seal()? {
                return Ok(Arc::new(view));
            }
        }
        Err(Error::Conflict)
    }

    fn commit(&self, commit: Commit) -> Pending<Result<Outcome>> {
        let (reply, outcome) = oneshot::channel();
        self.shared.enqueue(commit, reply);
        Box::pin(async move { outcome.await.unwrap_or(Ok(Outcome::Unknown)) })
    }

    /// The committer resolves whole groups itself. It gives up only when PostgreSQL stays away.
    fn resolve(&self, _commit: Stamp) -> Pending<Result<Outcome>> {
        Box::pin(async { Ok(Outcome::Unknown) })
    }

    fn settle(&self) -> Pending<Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn compact(&self) -> Pending<Result<()>> {
        Box::pin(self.shared.clone().compact())
    }

    fn watch(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }

    fn gateways(&self) -> usize {
        self.shared.presence.gateways() as usize
    }

    fn leads(&self) -> bool {
        self.shared.presence.leads()
    }

    fn generation(&self) -> u64 {
        self.shared.definitions.load().generation()
    }

    fn standbys(&self) -> Option<&dyn Standbys> {
        Some(self)
    }

    fn close(&self) -> Pending<()> {
        let (shared, tasks) = (self.shared.clone(), Vec::from_iter(self.tasks.iter().map(JoinHandle::abort_handle)));
        Box::pin(async move {
            shared.committer.close().await;
            tasks.iter().for_each(|task| task.abort());
            // If this fails, the lease runs out instead.
            _ = shared.leave().await;
            shared.primary.database.close();
        })
    }
}
