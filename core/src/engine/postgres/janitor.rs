//! Upkeep, by the leading gateway: removing dead versions, dropped data, old log entries and old receipts.
//!
//! Each statement removes a bounded number of rows from one shard, and two gateways at once would do no harm.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shared;
use super::database::Parameters;
use super::layout::{self, RECEIPT};
use super::presence::LEASE_SECONDS;
use crate::{ByteRange, Result, Stamp};

const ERA: Duration = Duration::from_secs(2);
const TRIM_INTERVAL: Duration = Duration::from_secs(60);

const RAISE_HORIZON: &str = "
    WITH oldest AS (SELECT min(horizon) FROM orrery.gateway WHERE seen > now() - make_interval(secs => $1::int))
    UPDATE orrery.account SET collected = oldest.min FROM oldest WHERE oldest.min > collected RETURNING collected";

/// Deletes the first rows that match, in the order of a column, and tells whether there were any.
macro_rules! delete_some {
    ($table:literal, $column:literal, $condition:literal) => {
        concat!(
            concat!("WITH gone AS (DELETE FROM orrery.", $table, " WHERE s = $1 AND ", $condition),
            concat!(" AND ", $column, " <= (SELECT ", $column, " FROM (SELECT ", $column, " FROM orrery.", $table),
            concat!(" WHERE s = $1 AND ", $condition, " ORDER BY ", $column, " LIMIT 5000) AS first"),
            concat!(" ORDER BY ", $column, " DESC LIMIT 1) RETURNING 1) SELECT count(*) > 0 FROM gone"),
        )
    };
}

const DEAD: [&str; 2] = [
    delete_some!("item", "died", "died <= $2 AND died < 9223372036854775807"),
    delete_some!("entry", "died", "died <= $2 AND died < 9223372036854775807"),
];
/// The entries come first: they are all that a dropped index has.
const DROPPED: [&str; 4] = [
    delete_some!("entry", "key", "key >= $2 AND key < $3"),
    delete_some!("item", "key", "key >= $2 AND key < $3"),
    "WITH gone AS (
        DELETE FROM orrery.log WHERE s = $1 AND (key, lsn) IN (
            SELECT key, lsn FROM orrery.log WHERE s = $1 AND key >= $2 AND key < $3 ORDER BY key, lsn LIMIT 1000
        ) AND key >= $2 AND key < $3 RETURNING 1
    ) SELECT count(*) > 0 FROM gone",
    delete_some!("shape", "key", "key >= $2 AND key < $3"),
];
/// The last of the old entries stays, since it has the sizes and the log number that later ones count on from.
const OLD_LOG: &str = "
    WITH gone AS (
        DELETE FROM orrery.log WHERE s = $1 AND key = $2 AND lsn < (
            SELECT max(lsn) FROM (
                SELECT lsn, stamp FROM orrery.log WHERE s = $1 AND key = $2 ORDER BY lsn LIMIT 1000
            ) AS first WHERE stamp <= $3
        ) RETURNING 1
    ) SELECT count(*) > 0 FROM gone";
const OLD_RECEIPTS: &str = delete_some!("entry", "key", "key >= $2 AND key < $3 AND substr(value, 1, 8) < $4");

impl Shared {
    pub(super) async fn tidy(self: Arc<Self>) {
        let (mut trimmed, mut last_failure) = (Instant::now(), None);
        loop {
            tokio::time::sleep(ERA).await;
            if !self.presence.leads() {
                continue;
            }
            let mut outcome = self.collect().await;
            if trimmed.elapsed() > TRIM_INTERVAL {
                outcome = outcome.and(self.trim().await);
                trimmed = Instant::now();
            }
            if let Err(error) = outcome
                && last_failure.replace(error.clone()).as_ref() != Some(&error)
            {
                tracing::warn!("the store's upkeep failed, and will be tried again: {error}");
            }
        }
    }

    /// Lets this gateway's horizon move on. It has a task of its own, since a seal may have to wait.
    pub(super) async fn renew_eras(self: Arc<Self>) {
        loop {
            tokio::time::sleep(ERA).await;
            if let Ok((time, _)) = self.seal().await {
                self.primary.eras.begin(time);
            }
        }
    }

    /// Does a round of everything now, as far as the gateways' snapshots allow. PostgreSQL's vacuum does the rest.
    pub(super) async fn compact(self: Arc<Self>) -> Result<()> {
        self.primary.eras.begin(self.seal().await?.0);
        self.report().await?;
        self.collect().await?;
        self.trim().await
    }

    async fn collect(&self) -> Result<()> {
        let database = &self.primary.database;
        if let Some(raised) = database.query(RAISE_HORIZON, &[&LEASE_SECONDS]).await?.pop() {
            let horizon: i64 = raised.get(0);
            for shard in self.layout.all() {
                for statement in DEAD {
                    self.delete_all(statement, &[&shard, &horizon]).await?;
                }
            }
        }
        let due = "SELECT prefix FROM orrery.garbage, orrery.account WHERE stamp <= collected LIMIT 16";
        for row in database.query(due, &[]).await? {
            let prefix: &[u8] = row.get(0);
            let (start, end) = layout::stored_bounds(prefix, &ByteRange::ALL);
            let tables = if prefix.len() == size_of::<u32>() { &DROPPED[..] } else { &DROPPED[..1] };
            for shard in self.layout.all() {
                for statement in tables {
                    self.delete_all(statement, &[&shard, &start, &end]).await?;
                }
            }
            database.query("DELETE FROM orrery.garbage WHERE prefix = $1", &[&prefix]).await?;
        }
        Ok(())
    }

    async fn trim(&self) -> Result<()> {
        let collected: i64 = self.primary.database.query_one("SELECT collected FROM orrery.account", &[]).await?.get(0);
        let (containers, now) =
            (Vec::from_iter(self.definitions.load().catalog.containers().cloned()), self.clock.now());
        for container in containers {
            let until = collected.min(container.history_start(now).0 as i64);
            for (shard, range) in self.layout.logs_of(&container) {
                self.delete_all(OLD_LOG, &[&shard, &layout::log_key(container.id, range), &until]).await?;
            }
        }
        let (start, end) = layout::stored_bounds(&layout::prefix(0, RECEIPT), &ByteRange::ALL);
        let now = Stamp::at(now).0.to_be_bytes().to_vec();
        for shard in self.layout.all() {
            self.delete_all(OLD_RECEIPTS, &[&shard, &start, &end, &now]).await?;
        }
        Ok(())
    }

    async fn delete_all(&self, statement: &str, parameters: Parameters<'_>) -> Result<()> {
        while self.primary.database.query_one(statement, parameters).await?.get(0) {}
        Ok(())
    }
}
