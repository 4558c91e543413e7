//! Creates the schema, checks its version, and distributes it if the database has Citus.

use tokio_postgres::Transaction;

use super::database::{Address, describe};

/// The version of `schema.sql`, and of the keys and values that are stored under it.
const FORMAT: i32 = 1;
const OLDEST_SERVER: i32 = 15;
const DEFAULT_SHARDS: usize = 16;
/// Gateways that start together take turns under this advisory lock.
const LOCK: i64 = i64::from_be_bytes(*b"\0\0orrery");

const DISTRIBUTE: &str = "
    SELECT create_distributed_table('orrery.shard', 's', shard_count => (SELECT 4 * shards FROM orrery.account));
    SELECT create_distributed_table('orrery.' || name, 's', colocate_with => 'orrery.shard')
    FROM unnest(ARRAY['outcome', 'item', 'entry', 'log', 'shape']) AS name;
    SELECT create_distributed_function(
        'orrery.apply_within(int, int[], int, bigint, bigint, orrery.commit_plan[])', '_first',
        colocate_with => 'orrery.shard')";

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub shards: u32,
    pub is_distributed: bool,
}

/// Unless it `creates`, a database without an account is refused.
pub(super) async fn prepare(address: &Address, creates: bool) -> Result<Layout, String> {
    let mut client = address.connect().await?;
    let failed = |error| describe(&error);
    client.execute("SELECT pg_advisory_lock($1)", &[&LOCK]).await.map_err(failed)?;
    let builder = client.build_transaction().isolation_level(tokio_postgres::IsolationLevel::ReadCommitted);
    let transaction = builder.start().await.map_err(failed)?;
    let facts = "SELECT current_setting('server_version_num')::int / 10000, to_regclass('orrery.account') IS NOT NULL,
        EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";
    let facts = transaction.query_one(facts, &[]).await.map_err(failed)?;
    let (version, exists, is_distributed): (i32, bool, bool) = (facts.get(0), facts.get(1), facts.get(2));
    if version < OLDEST_SERVER {
        return Err(format!("it is version {version}, and Orrery needs {OLDEST_SERVER} or later"));
    }
    if !exists && !creates {
        return Err("it holds no account".into());
    }
    if !exists {
        create(&transaction, address.shards.unwrap_or(DEFAULT_SHARDS) as i32).await.map_err(failed)?;
    }
    let account = transaction.query_one("SELECT * FROM orrery.account", &[]).await.map_err(failed)?;
    let format: i32 = account.try_get("format").map_err(failed)?;
    if format != FORMAT {
        return Err(format!(
            "its schema has format {format}, but this version reads format {FORMAT}; use a newer Orrery"
        ));
    }
    let shards: i32 = account.get("shards");
    if address.shards.is_some_and(|wanted| wanted != shards as usize) {
        return Err(format!("its account has {shards} shards, which cannot be changed; copy it with `orrery copy`"));
    }
    transaction.commit().await.map_err(failed)?;
    if is_distributed {
        let is_done = "SELECT FROM pg_dist_partition WHERE logicalrelid = 'orrery.shard'::regclass";
        if client.query(is_done, &[]).await.map_err(failed)?.is_empty() {
            // Types and functions can only be sent to the workers over one connection each.
            let sequential = "SET LOCAL citus.multi_shard_modify_mode = sequential";
            client.batch_execute(&format!("BEGIN; {sequential}; {DISTRIBUTE}; COMMIT")).await.map_err(failed)?;
        }
    }
    Ok(Layout { shards: shards as u32, is_distributed })
}

async fn create(transaction: &Transaction<'_>, shards: i32) -> Result<(), tokio_postgres::Error> {
    transaction.batch_execute(include_str!("schema.sql")).await?;
    let account = "INSERT INTO orrery.account (format, shards, timeline) VALUES ($1, $2, orrery.timeline())";
    transaction.execute(account, &[&FORMAT, &shards]).await?;
    transaction.execute("INSERT INTO orrery.shard SELECT generate_series(0, $1::int - 1)", &[&shards]).await.map(drop)
}
