//! Failures that a user asked for, to see how an application copes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::catalog::{ContainerId, DatabaseId};
use crate::{Error, Result};

const MOST_FAULTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Throttle {
        retry_after: Duration,
    },
    Unavailable,
    Timeout,
    /// The request is carried out, and its answer is held back.
    Delay(Duration),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    #[default]
    Read,
    /// Anything in a transaction.
    Write,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub effect: Effect,
    // A request matches if it agrees with each of these that is given.
    pub api: Option<String>,
    pub database: Option<DatabaseId>,
    pub container: Option<ContainerId>,
    pub operation: Option<Operation>,
    /// The share of the matching requests that it strikes, evenly spaced, so that a test can be repeated.
    pub share: f64,
    /// After this many strikes it is spent.
    pub count: Option<u64>,

    // Set by the store.
    pub id: u64,
    pub matched: u64,
    pub struck: u64,
}

#[derive(Default)]
pub struct Faults {
    /// Spares requests the lock.
    is_armed: AtomicBool,
    /// With the last id.
    list: Mutex<(Vec<Fault>, u64)>,
}

impl Fault {
    fn is_spent(&self) -> bool {
        self.count.is_some_and(|count| self.struck >= count)
    }
}

impl Faults {
    pub fn add(&self, fault: Fault) -> Result<Fault> {
        let (faults, last_id) = &mut *self.list.lock();
        if faults.len() == MOST_FAULTS {
            let refusal = || Error::Invalid(format!("there may be {MOST_FAULTS} faults at once; remove some"));
            faults.remove(faults.iter().position(Fault::is_spent).ok_or_else(refusal)?);
        }
        *last_id += 1;
        let fault = Fault { id: *last_id, matched: 0, struck: 0, ..fault };
        faults.push(fault.clone());
        self.is_armed.store(true, Relaxed);
        Ok(fault)
    }

    /// The oldest first, spent ones too.
    pub fn all(&self) -> Vec<Fault> {
        self.list.lock().0.clone()
    }

    /// Removes one fault, or all. Says whether there was any.
    pub fn remove(&self, id: Option<u64>) -> bool {
        let (faults, _) = &mut *self.list.lock();
        let before = faults.len();
        faults.retain(|fault| id.is_some_and(|id| id != fault.id));
        self.is_armed.store(!faults.iter().all(Fault::is_spent), Relaxed);
        faults.len() < before
    }

    #[inline]
    pub(super) fn is_armed(&self) -> bool {
        self.is_armed.load(Relaxed)
    }

    /// What befalls a request. The oldest fault that strikes it is the only one.
    pub(super) fn strike(
        &self,
        api: &str,
        database: DatabaseId,
        container: ContainerId,
        operation: Operation,
    ) -> Option<Effect> {
        let (faults, _) = &mut *self.list.lock();
        let matches = |fault: &&mut Fault| {
            !fault.is_spent()
                && fault.api.as_deref().is_none_or(|own| own == api)
                && fault.database.is_none_or(|own| own == database)
                && fault.container.is_none_or(|own| own == container)
                && fault.operation.is_none_or(|own| own == operation)
        };
        let effect = faults.iter_mut().filter(matches).find_map(|fault| {
            fault.matched += 1;
            // The margin is for shares such as 0.07, whose multiples are not exact.
            let strikes = (fault.struck as f64) < fault.matched as f64 * fault.share - 1e-9;
            fault.struck += u64::from(strikes);
            strikes.then_some(fault.effect)
        });
        self.is_armed.store(!faults.iter().all(Fault::is_spent), Relaxed);
        effect
    }
}
