//! A gateway among others: its number, its signs of life, and how far back its snapshots reach.
//!
//! Each gateway reports a *horizon*, before which none of its snapshots lies. Versions that died before all horizons
//! are collected. A gateway that has not reported for a lease is left out, and finds its snapshots lost if it returns.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::Shared;
use super::database::Database;
use crate::{Error, Result};

pub(super) const POLL_PAUSE: Duration = Duration::from_millis(100);
const REPORT_PAUSE: Duration = Duration::from_secs(1);
/// A gateway that has been silent for this long has no share of the throughput, and nobody waits for it.
const LIVE_SECONDS: i32 = 3;
pub(super) const LEASE_SECONDS: i32 = 120;
/// A gateway stops trusting its lease well before the others do.
pub(super) const TRUSTED: Duration = Duration::from_secs(LEASE_SECONDS as u64 / 2);

/// The snapshots that were taken between two readings of a server's time. None is pinned before the first.
pub(super) struct Era(i64);

pub(super) struct Eras {
    current: ArcSwap<Era>,
    earlier: Mutex<Vec<Weak<Era>>>,
}

impl Eras {
    pub fn new() -> Eras {
        Eras { current: ArcSwap::from_pointee(Era(0)), earlier: Mutex::default() }
    }

    pub fn current(&self) -> Arc<Era> {
        self.current.load_full()
    }

    pub fn begin(&self, time: i64) {
        let mut earlier = self.earlier.lock();
        earlier.retain(|era| era.strong_count() > 0);
        earlier.push(Arc::downgrade(&self.current.swap(Arc::new(Era(time)))));
    }

    /// Eras that are lost already hold nothing back.
    fn horizon(&self, collected: i64) -> Option<i64> {
        let earlier = self.earlier.lock();
        let eras = earlier.iter().filter_map(Weak::upgrade).chain([self.current()]);
        eras.map(|era| era.0).filter(|time| *time >= collected).min()
    }
}

pub(super) struct Presence {
    pub number: i32,
    token: i64,
    started: Instant,
    reported_millis: AtomicU64,
    collected: AtomicI64,
    gateways: AtomicU32,
    leads: AtomicBool,
    is_displaced: AtomicBool,
}

impl Presence {
    pub async fn register(database: &Database) -> Result<Presence> {
        let token = uuid::Uuid::new_v4().as_u64_pair().1 as i64;
        let row = database.query_one("SELECT orrery.register($1, $2)", &[&token, &LEASE_SECONDS]).await?;
        let number = row.get::<_, Option<i32>>(0);
        let number = number.ok_or_else(|| Error::Unavailable("255 gateways are using it, which is the most".into()))?;
        database.query("DELETE FROM orrery.outcome WHERE gateway = $1", &[&number]).await?;
        let (reported_millis, collected, gateways, leads, is_displaced) = Default::default();
        Ok(Presence {
            number,
            token,
            started: Instant::now(),
            reported_millis,
            collected,
            gateways,
            leads,
            is_displaced,
        })
    }

    pub fn gateways(&self) -> u32 {
        self.gateways.load(Relaxed).max(1)
    }

    pub fn leads(&self) -> bool {
        self.leads.load(Relaxed)
    }

    pub fn protects(&self, era: &Era) -> bool {
        era.0 >= self.collected.load(Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_displaced.load(Relaxed) {
            return Err(Error::Unavailable(
                "this gateway was away so long that its number is taken; restart it".into(),
            ));
        }
        match self.silence() < TRUSTED {
            true => Ok(()),
            false => Err(Error::Unavailable("this gateway has lost touch with PostgreSQL".into())),
        }
    }

    fn silence(&self) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_millis(self.reported_millis.load(Relaxed)))
    }
}

/// What the last poll saw.
#[derive(Default)]
struct Polled {
    reported_fence: i64,
    commits: i64,
}

impl Shared {
    /// Follows the other gateways' changes, for as long as the engine is open.
    pub(super) async fn follow(self: Arc<Self>) {
        let (mut polled, mut is_away) = (Polled::default(), false);
        loop {
            tokio::time::sleep(POLL_PAUSE).await;
            let outcome = self.poll(&mut polled).await;
            match &outcome {
                Err(error) if !is_away => tracing::warn!("requests are refused until this passes: {error}"),
                Ok(()) if is_away => tracing::info!("PostgreSQL is back"),
                _ => {}
            }
            is_away = outcome.is_err();
        }
    }

    async fn poll(&self, polled: &mut Polled) -> Result<()> {
        let database = &self.primary.database;
        let (known, row) = (self.definitions.load().fence, database.query_one("SELECT fence FROM orrery.account", &[]));
        if row.await?.get::<_, i64>(0) != known {
            self.refresh(known).await?;
        }
        if self.definitions.load().fence != polled.reported_fence || self.presence.silence() >= REPORT_PAUSE {
            polled.reported_fence = self.report().await?;
        }
        if self.changed.receiver_count() > 0 {
            let commits = database.query_one("SELECT sum(commits)::bigint FROM orrery.shard", &[]).await?.get(0);
            if std::mem::replace(&mut polled.commits, commits) != commits {
                self.changed.send_replace(());
            }
        }
        Ok(())
    }

    /// Returns the fence that it reported.
    pub(super) async fn report(&self) -> Result<i64> {
        let (presence, database, fence) = (&self.presence, &self.primary.database, self.definitions.load().fence);
        let (now, collected) = (presence.started.elapsed(), presence.collected.load(Relaxed));
        let standbys = self.standbys.iter().filter(|standby| standby.is_in_touch()).map(|standby| &standby.server);
        let horizons = standbys.filter_map(|server| server.eras.horizon(collected));
        let horizon = horizons.fold(self.primary.eras.horizon(collected).unwrap_or(collected), i64::min);
        let statement = "SELECT orrery.report($1, $2, $3, $4, $5), collected FROM orrery.account";
        let row = database
            .query_one(statement, &[&presence.number, &presence.token, &fence, &horizon, &LIVE_SECONDS])
            .await?;
        let live = row.get::<_, Option<Vec<i32>>>(0).unwrap_or_default();
        presence.is_displaced.store(live.is_empty(), Relaxed);
        presence.leads.store(live.first() == Some(&presence.number), Relaxed);
        presence.gateways.store(live.len() as u32, Relaxed);
        presence.collected.store(row.get(1), Relaxed);
        presence.reported_millis.store(now.as_millis() as u64, Relaxed);
        presence.check().map(|()| fence)
    }

    /// Adapters look names up in their gateway's catalog, so a change is acknowledged only when all have it. One that
    /// is too slow cannot do harm: the fence stops its reads and commits.
    pub(super) async fn wait_for_gateways(&self, fence: i64) {
        const BEHIND: &str = "SELECT FROM orrery.gateway
            WHERE number <> $1 AND fence < $2 AND seen > now() - make_interval(secs => $3::int)";
        let started = Instant::now();
        while started.elapsed().as_secs() <= LIVE_SECONDS as u64 {
            match self.primary.database.query(BEHIND, &[&self.presence.number, &fence, &LIVE_SECONDS]).await {
                Ok(behind) if !behind.is_empty() => tokio::time::sleep(POLL_PAUSE / 10).await,
                _ => return,
            }
        }
    }

    /// Frees the number, and lets the others go on without waiting for the lease.
    pub(super) async fn leave(&self) -> Result<()> {
        let statement =
            "UPDATE orrery.gateway SET seen = now() - make_interval(secs => $3::int) WHERE number = $1 AND token = $2";
        let Presence { number, token, .. } = &self.presence;
        self.primary.database.query(statement, &[number, token, &LEASE_SECONDS]).await.map(drop)
    }
}
