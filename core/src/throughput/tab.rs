//! Where one request has spent its charge.
//!
//! The charge is a single counter, which work adds to without knowing where it is. The tab only notes the counter's
//! value each time that the request turns to another partition: a line owns all that is spent from there to the next.

use std::time::Duration;

use smallvec::SmallVec;

use super::allowance::Quota;
use super::{Effect, Governor, LogicalKey, NANOS_PER_SECOND, Operation, Use};
use crate::catalog::{ContainerId, DatabaseId};
use crate::partition::RangeId;
use crate::slow::Ended;
use crate::{Error, Result};

/// Beyond this, lines are merged, and the cheaper ones lose their keys.
const MOST_LINES: usize = 2_048;

#[derive(Clone, Debug)]
pub(super) struct Line {
    pub database: DatabaseId,
    pub container: ContainerId,
    pub quota: Option<Quota>,
    /// They pay equal parts. Each has the partition of the quota that it draws on.
    pub ranges: SmallVec<[(RangeId, u32); 1]>,
    /// Without a hash, unless the line is about one logical partition.
    pub key: LogicalKey,
    pub from_milliunits: u64,
    pub throttles: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Tab {
    lines: SmallVec<[Line; 1]>,
    started_nanos: u64,
    /// The charge below this has been booked, and the charge below the next has been taken from allowances.
    booked_milliunits: u64,
    debited_milliunits: u64,
    has_quota: bool,
    /// Once it is, its first line is kept only for [`Tab::resume`].
    is_settled: bool,
    pub operation: Operation,
    /// The partitions of quotas that have let the present operation in.
    admitted: SmallVec<[(u32, u32); 2]>,
    /// The containers for which faults have had their chance.
    exposed: SmallVec<[ContainerId; 2]>,
    /// A failure that has struck stays, however often the work is run again.
    failure: Option<Effect>,
    pub delay: Duration,
    /// Set once the request has had an effect, since one that is refused must have none.
    pub is_exempt: bool,
    pub was_refused: bool,
}

impl Tab {
    /// Whether the request is working on this logical partition, and may go on.
    #[inline]
    pub(super) fn is_at(&self, container: ContainerId, hash: &[u8]) -> bool {
        let is_open = !self.was_refused && !self.is_settled && (!self.has_quota || !self.admitted.is_empty());
        is_open && self.lines.last().is_some_and(|line| line.container == container && *line.key.hash == *hash)
    }

    /// Turns to other partitions, with the counter at `line.from_milliunits`.
    #[inline]
    pub(super) fn open(&mut self, governor: &Governor, mut line: Line) {
        if self.is_settled {
            let booked = self.booked_milliunits;
            self.restart();
            (self.booked_milliunits, self.debited_milliunits) = (booked, booked);
        }
        if self.lines.is_empty() {
            line.from_milliunits = self.booked_milliunits;
        } else if self.lines.len() == MOST_LINES {
            self.merge_lines(governor, line.from_milliunits);
        }
        if self.started_nanos == 0 {
            self.started_nanos = governor.nanos();
        }
        self.has_quota |= line.quota.is_some();
        self.lines.push(line);
    }

    /// Fails if the request may not work on the partitions of its last line.
    #[inline]
    pub fn admit(&mut self, governor: &Governor, api: &str) -> Result<()> {
        if self.is_exempt || !(self.has_quota || self.failure.is_some() || governor.faults.is_armed()) {
            return Ok(());
        }
        let outcome = self.meet_faults(governor, api).and_then(|()| self.meet_quota(governor));
        if let (Err(error), Some(line)) = (&outcome, self.lines.last_mut()) {
            line.throttles += u64::from(matches!(error, Error::Throttled { .. }));
            self.was_refused = true;
        }
        outcome
    }

    fn meet_faults(&mut self, governor: &Governor, api: &str) -> Result<()> {
        if let Some(line) = self.lines.last().filter(|_| governor.faults.is_armed() && self.failure.is_none())
            && !self.exposed.contains(&line.container)
        {
            self.exposed.push(line.container);
            self.failure = governor.faults.strike(api, line.database, line.container, self.operation);
        }
        match self.failure {
            None => Ok(()),
            Some(Effect::Throttle { retry_after }) => Err(Error::Throttled { retry_after }),
            Some(Effect::Unavailable) => Err(Error::Unavailable("a fault was asked for".into())),
            Some(Effect::Timeout) => Err(Error::TimedOut),
            Some(Effect::Delay(delay)) => {
                (self.delay, self.failure) = (delay, None);
                Ok(())
            }
        }
    }

    fn meet_quota(&mut self, governor: &Governor) -> Result<()> {
        let Some(Line { quota: Some(quota), ranges, .. }) = self.lines.last_mut() else { return Ok(()) };
        let may_wait = governor.policy().throttles && governor.may_be_spent(quota, self.started_nanos);
        let (mut now, mut longest) = (None, None);
        for &(range, partition) in &*ranges {
            if self.admitted.contains(&(quota.owner, partition)) {
                continue;
            }
            let wait = || governor.wait(quota, partition, *now.get_or_insert_with(|| governor.nanos()));
            match may_wait.then(wait).flatten() {
                Some(wait) => longest = longest.max(Some((wait, range, partition))),
                None => self.admitted.push((quota.owner, partition)),
            }
        }
        let Some((retry_after, range, partition)) = longest else { return Ok(()) };
        // The throttle goes on the record of the range that caused it.
        *ranges = [(range, partition)].into();
        Err(Error::Throttled { retry_after })
    }

    /// Makes the next operation of the request ask for admission again, after paying for those before it.
    pub fn next_operation(&mut self, governor: &Governor, milliunits: u64) {
        self.debit(governor, milliunits);
        self.admitted.clear();
        self.is_exempt = false;
    }

    /// Whether there is something to settle.
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_settled && !self.lines.is_empty()
    }

    /// Starts another request, with the counter at zero. A delay that is still due stays so.
    pub fn restart(&mut self) {
        *self = Tab { operation: self.operation, delay: self.delay, ..Tab::default() };
    }

    /// Starts a request for a cursor's next page. It may be refused now, and not once the cursor has moved.
    pub fn resume(&mut self, governor: &Governor, api: &str) -> Result<()> {
        let source = self.lines.first().cloned();
        self.restart();
        source.into_iter().for_each(|source| self.open(governor, Line { throttles: 0, ..source }));
        self.admit(governor, api)?;
        self.is_exempt = true;
        Ok(())
    }

    /// Brings the allowances in line with a charge of `milliunits`, which may be less than they have paid.
    #[inline]
    pub fn debit(&mut self, governor: &Governor, milliunits: u64) {
        if self.has_quota && !self.is_settled && milliunits != self.debited_milliunits {
            self.debit_at(governor, milliunits, governor.nanos());
        }
    }

    fn debit_at(&mut self, governor: &Governor, milliunits: u64, now: u64) {
        let debited = std::mem::replace(&mut self.debited_milliunits, milliunits);
        let (low, mut high) = (debited.min(milliunits), debited.max(milliunits));
        for line in self.lines.iter().rev() {
            if high == low {
                break;
            }
            let from = line.from_milliunits.clamp(low, high);
            let part = ((high - from) / line.ranges.len() as u64) as i64;
            if let Some(quota) = line.quota.as_ref().filter(|_| part > 0) {
                let amount = if milliunits < debited { -part } else { part };
                line.ranges.iter().for_each(|(_, partition)| governor.spend(quota, *partition, now, amount));
            }
            high = from;
        }
    }

    /// Takes back the charge above `milliunits`. The lines stay, with their throttles.
    pub fn waive(&mut self, governor: &Governor, milliunits: u64) {
        self.debit(governor, milliunits.min(self.debited_milliunits));
        self.booked_milliunits = self.booked_milliunits.min(milliunits);
        self.lines.iter_mut().for_each(|line| line.from_milliunits = line.from_milliunits.min(milliunits));
    }

    /// Forgets the work above `milliunits`, which is about to be done again.
    pub fn wind_back(&mut self, governor: &Governor, milliunits: u64) {
        self.waive(governor, milliunits);
        self.lines.truncate(self.lines.partition_point(|line| line.from_milliunits < milliunits));
        self.was_refused = false;
    }

    /// Ends the request, whose charge is `milliunits`.
    #[inline]
    pub fn settle(&mut self, governor: &Governor, api: &'static str, milliunits: u64) -> Option<Ended> {
        if !self.is_open() {
            return None;
        }
        let now = governor.nanos();
        if self.has_quota {
            self.debit_at(governor, milliunits, now);
        }
        let (time, micros) = (now / NANOS_PER_SECOND, (now - self.started_nanos) / 1_000);
        let (mut until, mut counted) = (milliunits, SmallVec::<[ContainerId; 4]>::new());
        for lines in self.lines.chunk_by(|left, right| left.container == right.container).rev() {
            let container = lines[0].container;
            let mut shard = governor.meters.lock(container);
            let meter = shard.entry(container).or_default();
            if !counted.contains(&container) {
                counted.push(container);
                meter.count_request(time, api, micros);
                meter.was_written |= self.operation == Operation::Write;
            }
            for line in lines.iter().rev() {
                let used = Use { milliunits: until.saturating_sub(line.from_milliunits), throttles: line.throttles };
                until = line.from_milliunits;
                if !line.key.hash.is_empty() {
                    meter.hot_keys.record(&line.key, used);
                }
                let mut left = used;
                for (done, (range, _)) in line.ranges.iter().enumerate() {
                    let part = left.milliunits / (line.ranges.len() - done) as u64;
                    meter.record(*range, Use { milliunits: part, ..left });
                    left = Use { milliunits: left.milliunits - part, throttles: 0 };
                }
            }
        }
        self.lines.truncate(1);
        (self.booked_milliunits, self.is_settled) = (milliunits, true);
        Some(Ended { micros, container: self.lines[0].container, operation: self.operation })
    }

    pub fn restart_clock(&mut self, governor: &Governor) {
        self.started_nanos = governor.nanos();
    }

    /// Their order is lost, so a later refund may go to another partition than the one that paid.
    #[cold]
    fn merge_lines(&mut self, governor: &Governor, mut until: u64) {
        self.debit(governor, until);
        let with_amount = |line: Line| {
            (std::mem::replace(&mut until, line.from_milliunits).saturating_sub(line.from_milliunits), line)
        };
        let mut lines: Vec<_> = self.lines.drain(..).rev().map(with_amount).collect();
        merge_equals(&mut lines);
        lines.sort_by_key(|(amount, _)| std::cmp::Reverse(*amount));
        lines.iter_mut().skip(MOST_LINES / 8).for_each(|(_, line)| line.key = LogicalKey::default());
        merge_equals(&mut lines);
        let mut from = self.booked_milliunits;
        for (amount, line) in lines {
            // Only queries on very many different sets of ranges get here. Their charge goes to the line before.
            if self.lines.len() < MOST_LINES * 3 / 4 {
                self.lines.push(Line { from_milliunits: from, ..line });
            }
            from += amount;
        }
    }
}

fn merge_equals(lines: &mut Vec<(u64, Line)>) {
    fn subject(line: &Line) -> (ContainerId, &[(RangeId, u32)], &[u8]) {
        (line.container, &line.ranges, &line.key.hash)
    }
    lines.sort_by(|(_, left), (_, right)| subject(left).cmp(&subject(right)));
    lines.dedup_by(|(amount, line), (kept_amount, kept)| {
        let is_equal = subject(line) == subject(kept);
        if is_equal {
            *kept_amount += *amount;
            kept.throttles += line.throttles;
        }
        is_equal
    });
}
