//! What a session token holds beside a log number: whose log it is, and which regions' own writes it has seen.

use super::{Endpoint, RegionId, Regions};
use crate::catalog::Container;
use crate::partition::HashRange;
use crate::{Result, Stamp};

/// With 38 bits for the account, a version fits the whole numbers of JavaScript.
const GENERATION_BITS: u32 = 15;
const GENERATION_MASK: u64 = (1 << GENERATION_BITS) - 1;

/// How a token's version stands to the account's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vintage {
    Current,
    /// From before a failover that may have lost what it saw.
    Earlier,
    /// This account has not issued it.
    Foreign,
}

/// How far a region has come in one range, where several regions write.
pub struct Progress {
    pub region: RegionId,
    /// It has every commit up to here.
    pub received: u64,
    /// It also shows its own writes, which end before here.
    pub written: u64,
    /// Every token of this version lists these.
    pub regions: Vec<RegionId>,
}

impl Regions {
    /// The account's birth in hundredths of a second, then its generation. Of two tokens, clients keep the one with the
    /// higher version, so they also get over an account that was thrown away and made again.
    pub fn session_version(&self) -> u64 {
        let catalog = self.engine.catalog();
        let account = catalog.account();
        let generation = account.topology.generation + self.engine.generation();
        let birth = (account.born.micros() - Stamp::default().micros()) as u64 / 10_000;
        birth << GENERATION_BITS | generation.min(GENERATION_MASK)
    }

    pub fn vintage(&self, version: u64) -> Vintage {
        match self.session_version() {
            current if current == version => Vintage::Current,
            current if (current & !GENERATION_MASK..current).contains(&version) => Vintage::Earlier,
            _ => Vintage::Foreign,
        }
    }

    /// Nothing unless several regions write. It is at least what a request there has just seen.
    #[inline]
    pub fn progress(&self, endpoint: Endpoint, container: &Container, range: &HashRange) -> Result<Option<Progress>> {
        if self.passes(endpoint) {
            return Ok(None);
        }
        let layout = self.layout.load();
        let region = layout.region_at(endpoint)?.filter(|_| layout.topology.merges_writes());
        let Some((region, replica)) = region.and_then(|region| Some((region.id, layout.replica(region)?))) else {
            return Ok(None);
        };
        let mut replica = replica.lock();
        let received = replica.received().stats(container)?.head(range);
        let written = replica.own_stats(container.id).map_or(0, |stats| stats.head(range)).max(received);
        Ok(Some(Progress { region, received, written, regions: layout.topology.merging_regions() }))
    }
}
