//! Group commit. Commits that share a shard go in their order, in one call and one flush; other groups run beside them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::Shared;
use super::definitions::Definitions;
use super::layout::Shard;
use super::plan::{Failure, Plan};
use crate::engine::{Commit, Committed, Outcome};
use crate::{Error, Result, Stamp};

const MAX_GROUP_COMMITS: usize = 256;
const MAX_GROUP_BYTES: usize = 8 << 20;
/// How long a lost reply is asked for, before the client is told that the outcome is unknown.
const RESOLVE_TIME: Duration = Duration::from_secs(30);
const RESOLVE_PAUSE: Duration = Duration::from_millis(100);
/// Updates of a hot item build on each other, so they would leave no gap for another gateway's. After this many groups
/// of them, a gateway makes one.
const HOT_GROUPS: u32 = 8;
const LEAST_GAP: Duration = Duration::from_millis(2);
const LONGEST_GAP: Duration = Duration::from_millis(100);

const APPLY: &str = "SELECT orrery.apply($1, $2, $3, $4, $5, $6)";
const APPLY_WITHIN: &str = "SELECT orrery.apply_within($1, $2, $3, $4, $5, $6)";
const ALTER: &str = "SELECT orrery.alter_catalog($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";

#[derive(Default)]
pub(super) struct Committer {
    queue: Mutex<Queue>,
    drained: Notify,
    /// How many commits this gateway has made.
    pub count: AtomicU64,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Job>,
    busy: BTreeSet<Shard>,
    hot_groups: foldhash::HashMap<Shard, u32>,
    is_closed: bool,
}

struct Job {
    commit: Commit,
    plan: Plan,
    reply: oneshot::Sender<Result<Outcome>>,
}

#[derive(Default)]
struct Group {
    jobs: Vec<Job>,
    shards: BTreeSet<Shard>,
    size_bytes: usize,
}

impl Group {
    fn is_full(&self) -> bool {
        self.jobs.len() >= MAX_GROUP_COMMITS
            || self.size_bytes >= MAX_GROUP_BYTES
            || self.jobs.first().is_some_and(|job| job.plan.alteration.is_some())
    }
}

impl Queue {
    /// Takes the commits that can go now. None overtakes an earlier one with which it shares a shard.
    fn take_groups(&mut self) -> Vec<Group> {
        let (mut groups, mut blocked) = (Vec::<Group>::new(), self.busy.clone());
        for job in std::mem::take(&mut self.waiting) {
            let overlaps = |group: &Group| !group.shards.is_disjoint(&job.plan.shards);
            let refuses = |group: &Group| overlaps(group) && (group.is_full() || job.plan.alteration.is_some());
            if !blocked.is_disjoint(&job.plan.shards) || groups.iter().any(refuses) {
                blocked.extend(&job.plan.shards);
                self.waiting.push_back(job);
                continue;
            }
            let mut joined = Group::default();
            for mut group in groups.extract_if(.., |group| overlaps(group)) {
                group.jobs.append(&mut joined.jobs);
                group.shards.append(&mut joined.shards);
                joined = Group { size_bytes: group.size_bytes + joined.size_bytes, ..group };
            }
            joined.shards.extend(&job.plan.shards);
            joined.size_bytes += job.plan.size_bytes;
            joined.jobs.push(job);
            groups.push(joined);
        }
        self.busy.extend(groups.iter().flat_map(|group| &group.shards));
        groups
    }
}

impl Committer {
    /// Refuses further commits, and waits for those that are queued.
    pub async fn close(&self) {
        loop {
            let drained = self.drained.notified();
            let is_idle = {
                let mut queue = self.queue.lock();
                queue.is_closed = true;
                queue.busy.is_empty()
            };
            if is_idle {
                return;
            }
            drained.await;
        }
    }
}

impl Shared {
    pub(super) fn enqueue(self: &Arc<Self>, commit: Commit, reply: oneshot::Sender<Result<Outcome>>) {
        let Some(plan) = Plan::of(&commit, &self.definitions.load(), self.layout) else {
            _ = reply.send(Ok(Outcome::Conflict(None)));
            return;
        };
        let mut queue = self.committer.queue.lock();
        if queue.is_closed {
            _ = reply.send(Err(Error::Unavailable("the store is closed".into())));
            return;
        }
        let must_wait = !queue.busy.is_disjoint(&plan.shards);
        queue.waiting.push_back(Job { commit, plan, reply });
        if !must_wait {
            self.dispatch(&mut queue);
        }
    }

    fn dispatch(self: &Arc<Self>, queue: &mut Queue) {
        for group in queue.take_groups() {
            self.runtime.spawn(self.clone().run_group(group.jobs, Vec::from_iter(group.shards)));
        }
    }

    async fn run_group(self: Arc<Self>, mut jobs: Vec<Job>, shards: Vec<Shard>) {
        let (started, is_hot) = (Instant::now(), jobs.iter().any(|job| job.commit.read_ahead));
        while !jobs.is_empty() {
            jobs = self.attempt(jobs, &shards).await;
        }
        self.changed.send_replace(());
        if is_hot && self.presence.gateways() > 1 && self.count_hot_group(shards[0]).is_multiple_of(HOT_GROUPS) {
            tokio::time::sleep((2 * started.elapsed()).clamp(LEAST_GAP, LONGEST_GAP)).await;
        }
        let mut queue = self.committer.queue.lock();
        queue.busy.retain(|shard| shards.binary_search(shard).is_err());
        self.dispatch(&mut queue);
        if queue.is_closed {
            self.committer.drained.notify_waiters();
        }
    }

    fn count_hot_group(&self, shard: Shard) -> u32 {
        let mut queue = self.committer.queue.lock();
        let count = queue.hot_groups.entry(shard).or_default();
        *count = count.wrapping_add(1);
        *count
    }

    /// Answers what it can, and returns the jobs that have to be sent again.
    async fn attempt(self: &Arc<Self>, jobs: Vec<Job>, shards: &[Shard]) -> Vec<Job> {
        let definitions = self.definitions.load_full();
        let current =
            |job: Job| if job.plan.fence == definitions.fence { Some(job) } else { self.replan(job, &definitions) };
        let jobs: Vec<_> = jobs.into_iter().filter_map(current).collect();
        if jobs.is_empty() {
            return jobs;
        }
        let outcome = match self.send(&jobs, shards, definitions.fence).await {
            Ok(Sent::Answered(answer)) => return self.answer(jobs, &answer, &definitions).await,
            Ok(Sent::Unknown) => Ok(Outcome::Unknown),
            Ok(Sent::Fenced) => match self.refresh(definitions.fence).await {
                Ok(newer) if newer.fence != definitions.fence => return jobs,
                Ok(_) => Err(Error::Unavailable("a shard of the database is out of step with the catalog".into())),
                Err(error) => Err(error),
            },
            Err(error) => Err(error),
        };
        jobs.into_iter().for_each(|job| _ = job.reply.send(outcome.clone()));
        Vec::new()
    }

    /// A container's shards never change, so the new plan needs none that the group does not hold.
    fn replan(&self, job: Job, definitions: &Definitions) -> Option<Job> {
        let Some(plan) = Plan::of(&job.commit, definitions, self.layout) else {
            _ = job.reply.send(Ok(Outcome::Conflict(None)));
            return None;
        };
        Some(Job { plan, ..job })
    }

    /// After an error nothing has been applied.
    async fn send(&self, jobs: &[Job], shards: &[Shard], fence: i64) -> Result<Sent> {
        self.presence.check()?;
        let (database, gateway, id) = (&self.primary.database, self.presence.number, self.clock.next().0 as i64);
        let commits: Vec<_> = jobs.iter().map(|job| &job.plan.commit).collect();
        let connection = database.connection().await?;
        let sent = match &jobs[0].plan.alteration {
            Some(new) => {
                let (ids, kinds, bodies, garbage) = (&new.ids, &new.kinds, &new.bodies, &new.garbage);
                connection
                    .query(ALTER, &[&shards[0], &shards, &gateway, &id, &fence, &commits, ids, kinds, bodies, garbage])
                    .await
            }
            None => {
                let statement = if shards.len() == 1 && self.layout.is_distributed { APPLY_WITHIN } else { APPLY };
                connection.query(statement, &[&shards[0], &shards, &gateway, &id, &fence, &commits]).await
            }
        };
        let error = match sent {
            Ok(rows) => return Ok(rows[0].get::<_, Option<_>>(0).map_or(Sent::Fenced, Sent::Answered)),
            Err(error) => error,
        };
        // Even an error from PostgreSQL may follow the commit, as when Citus loses the worker.
        let started = Instant::now();
        while started.elapsed() < RESOLVE_TIME {
            match database.query_one("SELECT orrery.resolve($1, $2, $3)", &[&shards[0], &gateway, &id]).await {
                Ok(row) => return row.get::<_, Option<_>>(0).map(Sent::Answered).ok_or(error),
                Err(_) => tokio::time::sleep(RESOLVE_PAUSE).await,
            }
        }
        Ok(Sent::Unknown)
    }

    async fn answer(self: &Arc<Self>, jobs: Vec<Job>, mut answer: &[i64], definitions: &Definitions) -> Vec<Job> {
        let mut again = Vec::new();
        for mut job in jobs {
            let (time, (list, rest)) = (Stamp(answer[0] as u64), answer[2..].split_at(answer[1] as usize));
            answer = rest;
            if time != Stamp::default() {
                self.acknowledge(job, time, list, definitions).await;
                continue;
            }
            let (mut conflict, mut stale_fills) = (None, BTreeSet::new());
            for failed in list {
                match &job.plan.failures[*failed as usize] {
                    Failure::Conflict(subject) => {
                        self.caches.forget_mark(subject);
                        conflict.get_or_insert_with(|| subject.clone());
                    }
                    Failure::StaleFill(at) => _ = stale_fills.insert(*at),
                }
            }
            if conflict.is_some() {
                _ = job.reply.send(Ok(Outcome::Conflict(conflict)));
                continue;
            }
            let fills = std::mem::take(&mut job.commit.fills).into_iter().enumerate();
            job.commit.fills = fills.filter(|(at, _)| !stale_fills.contains(at)).map(|(_, fill)| fill).collect();
            again.extend(self.replan(job, definitions));
        }
        again
    }

    async fn acknowledge(self: &Arc<Self>, job: Job, time: Stamp, lsns: &[i64], definitions: &Definitions) {
        self.clock.observe(time);
        self.committer.count.fetch_add(1, Relaxed);
        let positions =
            job.plan.ranges.iter().zip(lsns).map(|((container, range), lsn)| (*container, *range, *lsn as u64));
        let committed = Committed { time, positions: positions.collect() };
        self.caches.note_commit(&job.commit, &committed, definitions.generation());
        let outcome = Ok(Outcome::Committed(committed));
        let Some(change) = job.commit.catalog else {
            _ = job.reply.send(outcome);
            return;
        };
        let (shared, fence, reply) = (self.clone(), definitions.fence + 1, job.reply);
        self.install(Definitions { fence, catalog: change.catalog, forks: definitions.forks.clone() }).await;
        self.runtime.spawn(async move {
            shared.wait_for_gateways(fence).await;
            _ = reply.send(outcome);
        });
    }
}

enum Sent {
    Answered(Vec<i64>),
    /// The gateway's catalog is out of date, and nothing was applied.
    Fenced,
    Unknown,
}
