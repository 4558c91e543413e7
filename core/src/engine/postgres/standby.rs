//! Streaming standbys, as read regions. How far one has come is read from its copy of the shards' rows, since a
//! position in the write-ahead log would say nothing of Citus's workers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::database::{Address, Database};
use super::definitions::Definitions;
use super::presence::{POLL_PAUSE, TRUSTED};
use super::setup::Layout;
use super::view::View;
use super::{Postgres, Server, Shared};
use crate::engine::{Lag, Pending, Snapshot, Standbys};
use crate::{Error, Result};

const MAX_TARGETS: usize = 1000;
const FIRST_CATCH_UP_PAUSE: Duration = Duration::from_millis(1);

/// For each shard, its fence and its count of commits.
struct Progress(Vec<(i64, i64)>);

impl Progress {
    /// Also gives the time of the shard that is furthest back.
    async fn read(database: &Database) -> Result<(Progress, i64)> {
        let rows = database.query("SELECT fence, commits, stamp FROM orrery.shard ORDER BY s", &[]).await?;
        let time = rows.iter().map(|row| row.get(2)).min().unwrap_or(0);
        Ok((Progress(rows.iter().map(|row| (row.get(0), row.get(1))).collect()), time))
    }

    fn has_reached(&self, target: &Progress) -> bool {
        self.0.len() == target.0.len() && self.0.iter().zip(&target.0).all(|(own, wanted)| own >= wanted)
    }

    fn commits_behind(&self, target: &Progress) -> u64 {
        self.0.iter().zip(&target.0).map(|(own, wanted)| (wanted.1 - own.1).max(0) as u64).max().unwrap_or(0)
    }
}

pub(super) struct Standby {
    pub region: String,
    pub server: Arc<Server>,
    seen: Mutex<Seen>,
    /// Its own definitions, while they are older than the primary's, and what its snapshots get meanwhile.
    definitions: Mutex<Option<Behind>>,
}

#[derive(Clone)]
struct Behind {
    own: Arc<Definitions>,
    adapted: Option<Arc<Definitions>>,
}

struct Seen {
    /// When it last answered as a copy of this account.
    answered: Option<Instant>,
    progress: Progress,
    /// Where the primary stood at each poll that it has not reached yet.
    targets: VecDeque<(Instant, Progress)>,
    had_everything: Instant,
    versions_behind: u64,
    /// How many commits this gateway had made when that was measured.
    own_commits: u64,
}

impl Standby {
    pub fn new(region: &str, address: &Address, layout: Layout) -> Standby {
        let server = Server::new(Database::new(address, ""), layout);
        let (progress, targets, had_everything) = (Progress(Vec::new()), VecDeque::new(), Instant::now());
        let seen = Seen { answered: None, progress, targets, had_everything, versions_behind: 0, own_commits: 0 };
        Standby { region: region.into(), server, seen: Mutex::new(seen), definitions: Mutex::default() }
    }

    pub fn is_in_touch(&self) -> bool {
        self.seen.lock().answered.is_some_and(|answered| answered.elapsed() < TRUSTED)
    }

    pub async fn follow(self: Arc<Self>, shared: Arc<Shared>) {
        loop {
            tokio::time::sleep(POLL_PAUSE).await;
            // Its lag grows, and requests to it give the reason.
            _ = self.poll(&shared).await;
        }
    }

    pub async fn poll(&self, shared: &Shared) -> Result<()> {
        let (asked, own_commits) = (Instant::now(), shared.committer.count.load(Relaxed));
        let target = Progress::read(&shared.primary.database).await.ok();
        let own = self.read_progress(shared).await;
        let seen = &mut *self.seen.lock();
        let outcome = own.map(|(progress, time)| {
            self.server.eras.begin(time);
            (seen.answered, seen.progress) = (Some(asked), progress);
        });
        if let Some((target, _)) = target {
            (seen.versions_behind, seen.own_commits) = (seen.progress.commits_behind(&target), own_commits);
            seen.targets.truncate(MAX_TARGETS);
            seen.targets.push_back((asked, target));
        }
        while let Some((time, _)) = seen.targets.pop_front_if(|(_, target)| seen.progress.has_reached(target)) {
            seen.had_everything = time;
        }
        outcome
    }

    async fn read_progress(&self, shared: &Shared) -> Result<(Progress, i64)> {
        let database = &self.server.database;
        if database.query("SELECT FROM orrery.account WHERE id = $1", &[&shared.account_id]).await?.is_empty() {
            return Err(Error::Unavailable(format!("the standby of {} is a copy of another account", self.region)));
        }
        Progress::read(database).await
    }

    /// The primary's definitions, but an index is not used until its entries have arrived. Nothing if its data will
    /// not do for them.
    async fn definitions(&self, shared: &Shared) -> Result<Option<Arc<Definitions>>> {
        let (latest, database) = (shared.definitions.load_full(), &self.server.database);
        if self.seen.lock().progress.0.iter().all(|(fence, _)| *fence >= latest.fence) {
            return Ok(Some(latest));
        }
        let fence: i64 = database.query_one("SELECT min(fence) FROM orrery.shard", &[]).await?.get(0);
        if fence >= latest.fence {
            return Ok(Some(latest));
        }
        let kept = self.definitions.lock().clone().filter(|kept| kept.own.fence == fence);
        let own = match kept {
            Some(Behind { adapted: Some(adapted), .. }) if adapted.fence == latest.fence => return Ok(Some(adapted)),
            Some(kept) => kept.own,
            None => Arc::new(Definitions::load(database, &shared.compilers).await?),
        };
        // On Citus the catalog may arrive before the shards do.
        let adapted = (own.fence <= fence && latest.catalog.fits_data_of(&own.catalog)).then(|| {
            let catalog = latest.catalog.over_data_of(&own.catalog).into();
            Arc::new(Definitions { fence: latest.fence, catalog, forks: latest.forks.clone() })
        });
        *self.definitions.lock() = Some(Behind { own, adapted: adapted.clone() });
        Ok(adapted)
    }
}

impl Postgres {
    fn standby(&self, region: &str) -> Result<Arc<Standby>> {
        let found = self.shared.standbys.iter().find(|standby| standby.region == region).cloned();
        found.ok_or_else(|| Error::Invalid(format!("the region '{region}' has no standby; name one with --standby")))
    }
}

impl Standbys for Postgres {
    fn has(&self, region: &str) -> bool {
        self.standby(region).is_ok()
    }

    fn snapshot(&self, region: &str) -> Result<Arc<dyn Snapshot>> {
        let (standby, shared) = (self.standby(region)?, &self.shared);
        if !standby.is_in_touch() {
            shared.block_on(standby.poll(shared))?;
        }
        Ok(Arc::new(match shared.block_on(standby.definitions(shared))? {
            Some(definitions) => View::new(shared.clone(), standby.server.clone(), definitions),
            None => shared.view(),
        }))
    }

    fn lag(&self, region: &str) -> Lag {
        let Ok(standby) = self.standby(region) else { return Lag::default() };
        let seen = standby.seen.lock();
        // What this gateway has committed since the last poll may not have arrived either.
        let unseen = self.shared.committer.count.load(Relaxed) - seen.own_commits;
        let time = if seen.targets.is_empty() && unseen == 0 { Duration::ZERO } else { seen.had_everything.elapsed() };
        Lag { versions: seen.versions_behind + unseen, time }
    }

    fn catch_up(&self, region: &str) -> Pending<Result<()>> {
        let (standby, shared) = (self.standby(region), self.shared.clone());
        Box::pin(async move {
            let (standby, (target, _)) = (standby?, Progress::read(&shared.primary.database).await?);
            let mut pause = FIRST_CATCH_UP_PAUSE;
            while !Progress::read(&standby.server.database).await?.0.has_reached(&target) {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(POLL_PAUSE);
            }
            Ok(())
        })
    }

    fn pause(&self, region: &str, paused: bool) -> Pending<Result<()>> {
        let (standby, is_distributed) = (self.standby(region), self.shared.layout.is_distributed);
        Box::pin(async move {
            let statement = match paused {
                true if is_distributed => return Err(Error::Invalid("on Citus, pause each server's standby".into())),
                true => "SELECT pg_wal_replay_pause()",
                false => "SELECT pg_wal_replay_resume() WHERE pg_is_in_recovery()",
            };
            standby?.server.database.query(statement, &[]).await.map(drop)
        })
    }

    /// A gateway cannot fence off the old primary, so promoting is left to a manager that can.
    fn promote(&self, region: &str) -> Pending<Result<()>> {
        let standby = self.standby(region);
        Box::pin(async move {
            match standby?.server.database.query_one("SELECT pg_is_in_recovery()", &[]).await?.get(0) {
                true => {
                    Err(Error::Invalid("promote this region's standby first, as with `patronictl switchover`".into()))
                }
                false => Ok(()),
            }
        })
    }
}
