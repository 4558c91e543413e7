//! The request charge: paying for work, and the life of a request's [`Tab`].
//!
//! A budget usually serves one request, which is booked when the budget is dropped. One that a cursor or an open
//! transaction keeps serves several: each ends with [`Budget::settle`], and the next starts with [`Budget::restart`] or
//! [`Budget::resume`].

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::{Account, Budget, FROM_FIRST_CHECK, NEVER, Usage};
use crate::charge::Work;
use crate::throughput::{Governor, Operation, Tab};
use crate::{Item, Result};

const LEAST_MILLIUNITS: u64 = 1_000;

impl Budget {
    /// The request charge so far, to two decimals. Every request costs one unit at least, unless it was refused.
    pub fn charge(&self) -> f64 {
        self.0.charged_milliunits(&self.0.tab.lock()) as f64 / 1_000.0
    }

    /// Ends the request, and gives its charge.
    pub fn settle(&self) -> f64 {
        let mut tab = self.0.tab.lock();
        let milliunits = self.0.charged_milliunits(&tab);
        self.0.settle(&mut tab, milliunits);
        milliunits as f64 / 1_000.0
    }

    /// Counts the request's time from now, because until now it has waited as its client asked, as in a long poll.
    pub fn excuse_wait(&self) {
        self.0.tab.lock().restart_clock(self.governor());
    }

    /// Starts the next statement of an open transaction.
    pub fn restart(&self) {
        self.settle();
        self.reset_counters();
        self.0.tab.lock().restart();
    }

    /// Starts the request for a cursor's next page. If that is refused, the cursor has not moved.
    pub async fn resume(&self) -> Result<()> {
        self.settle();
        self.reset_counters();
        let admitted = self.0.tab.lock().resume(self.governor(), self.0.caller.api);
        self.0.may_be_delayed.store(true, Relaxed);
        self.hold_back().await;
        admitted
    }

    /// Starts an operation that stands alone within the request, and so may be throttled by itself.
    pub fn next_operation(&self) {
        self.0.tab.lock().next_operation(self.governor(), self.milliunits());
    }

    /// Lets the request, or its present operation, finish whatever it meets: it has had an effect.
    pub fn carry_on(&self) {
        self.0.tab.lock().is_exempt = true;
        self.0.give_up_nanos.store(NEVER, Relaxed);
    }

    /// Sets the charge, for a request whose real work depends on what the server happened to have kept.
    pub fn charge_instead(&self, work: &[Work]) {
        self.waive(0);
        self.0.milliunits.add(work.iter().map(|work| self.price(*work)).sum());
    }

    /// The strongest levels of consistency read two replicas, and pay for both. A transaction never does.
    pub fn set_replicas_read(&self, replicas: u64) {
        self.0.replicas_read.store(replicas, Relaxed);
    }

    pub(crate) fn begin_writing(&self) {
        self.set_replicas_read(1);
        self.0.tab.lock().operation = Operation::Write;
    }

    #[inline]
    pub(crate) fn pay(&self, work: Work) {
        self.0.milliunits.add(self.price(work));
        match work {
            Work::PointRead { bytes: bytes @ 1.. } | Work::ItemExamined { bytes } => {
                self.0.items_examined.add(1);
                self.0.bytes_examined.add(bytes as u64);
            }
            Work::ItemsExamined { count, bytes } => {
                self.0.items_examined.add(count as u64);
                self.0.bytes_examined.add(bytes as u64);
            }
            Work::IndexEntriesRead(entries) => _ = self.0.index_entries_read.add(entries as u64),
            _ => {}
        }
    }

    /// As [`Work::ItemExamined`] for each.
    pub(crate) fn pay_for_examining(&self, items: &[Item]) {
        let sizes = items.iter().map(Item::size_bytes);
        self.pay(Work::Priced {
            milliunits: sizes.clone().map(|bytes| Work::ItemExamined { bytes }.milliunits()).sum(),
        });
        self.0.items_examined.add(items.len() as u64);
        self.0.bytes_examined.add(sizes.sum::<usize>() as u64);
    }

    #[inline]
    fn price(&self, work: Work) -> u64 {
        work.milliunits() * self.0.replicas_read.load(Relaxed)
    }

    #[inline]
    pub(crate) fn milliunits(&self) -> u64 {
        self.0.milliunits.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn governor(&self) -> &Governor {
        &self.0.pool.governor
    }

    /// The server's own work is not.
    #[inline]
    pub(crate) fn is_metered(&self) -> bool {
        !self.0.caller.api.is_empty()
    }

    #[inline]
    pub(crate) fn tab(&self) -> Option<MutexGuard<'_, Tab>> {
        self.is_metered().then(|| self.0.tab.lock())
    }

    #[inline]
    pub(crate) fn admit(&self, tab: &mut Tab) -> Result<()> {
        let admitted = tab.admit(self.governor(), self.0.caller.api);
        if !tab.delay.is_zero() {
            self.0.may_be_delayed.store(true, Relaxed);
        }
        admitted
    }

    /// Takes the charge from the allowances ahead of a commit, so that they do not let in more while it waits.
    pub(crate) fn debit(&self) {
        self.0.tab.lock().debit(self.governor(), self.milliunits());
    }

    /// Work that ended in a refusal is free.
    pub(crate) fn waive_if_refused(&self, before: Usage) {
        if self.0.tab.lock().was_refused {
            self.waive(before.milliunits);
        }
    }

    /// Waits out the delay that a fault asked for.
    pub(crate) async fn hold_back(&self) {
        if self.0.may_be_delayed.load(Relaxed) {
            self.0.may_be_delayed.store(false, Relaxed);
            let delay = std::mem::take(&mut self.0.tab.lock().delay);
            if !delay.is_zero() {
                // Boxed, so that a timer does not enlarge the future of every request.
                Box::pin(tokio::time::sleep(delay)).await;
            }
        }
    }

    fn waive(&self, milliunits: u64) {
        self.0.tab.lock().waive(self.governor(), milliunits);
        self.0.milliunits.0.store(milliunits, Relaxed);
    }

    fn reset_counters(&self) {
        self.0.give_up_nanos.store(FROM_FIRST_CHECK, Relaxed);
        self.counters().into_iter().for_each(|counter| counter.0.store(0, Relaxed));
    }
}

impl Account {
    #[inline]
    fn settle(&self, tab: &mut Tab, milliunits: u64) {
        let ended = tab.settle(&self.pool.governor, self.caller.api, milliunits);
        if let Some(ended) = ended.filter(|ended| self.pool.slow.is_slow(ended)) {
            let (charge, items_examined) = (milliunits as f64 / 1_000.0, self.items_examined.0.load(Relaxed));
            self.pool.slow.record(&ended, &self.caller, charge, items_examined);
        }
    }

    #[inline]
    fn charged_milliunits(&self, tab: &Tab) -> u64 {
        match self.milliunits.0.load(Relaxed) {
            0 if tab.was_refused => 0,
            milliunits => ((milliunits + 5) / 10 * 10).max(LEAST_MILLIUNITS),
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if self.tab.get_mut().is_open() {
            let mut tab = self.tab.lock();
            let milliunits = self.charged_milliunits(&tab);
            self.settle(&mut tab, milliunits);
        }
    }
}
