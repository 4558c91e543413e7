//! The account's regions and consistency level. They are part of the catalog, so all gateways share them.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// From 1 to [`MAX_REGIONS`]. A region keeps its id for as long as it is in the account.
pub type RegionId = u8;

pub const MAX_REGIONS: usize = 8;
/// The name of the one region of Microsoft's emulator.
const DEFAULT_REGION: &str = "South Central US";
const MAX_NAME_BYTES: usize = 64;
const MAX_LAG_MS: u64 = 60 * 60 * 1000;
const MAX_STALENESS_VERSIONS: u64 = i32::MAX as u64;
const MAX_STALENESS_MS: u64 = 24 * 60 * 60 * 1000;

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Consistency {
    Eventual,
    ConsistentPrefix,
    Session,
    BoundedStaleness,
    Strong,
}

impl Consistency {
    pub const ALL: [Consistency; 5] =
        [Self::Eventual, Self::ConsistentPrefix, Self::Session, Self::BoundedStaleness, Self::Strong];

    /// As Azure spells it.
    pub fn name(self) -> &'static str {
        ["Eventual", "ConsistentPrefix", "Session", "BoundedStaleness", "Strong"][self as usize]
    }
}

impl FromStr for Consistency {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Consistency, &'static str> {
        let level = Consistency::ALL.into_iter().find(|level| is_same_name(level.name(), text));
        level.ok_or("the levels are strong, bounded-staleness, session, consistent-prefix and eventual")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RegionState {
    Online,
    /// It receives nothing, and serves what it has.
    Paused,
    /// It serves nothing, and no write waits for it.
    Offline,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub id: RegionId,
    pub name: String,
    pub state: RegionState,
    /// In place of the account's.
    pub lag_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    pub consistency: Consistency,
    pub staleness_versions: u64,
    pub staleness_ms: u64,
    pub multi_region_writes: bool,
    pub lag_ms: u64,
    /// The write region, then the others in the order in which they would take over.
    pub regions: Vec<Region>,
    /// Rises whenever [`Topology::merging_regions`] changes, since session tokens list those.
    pub(super) generation: u64,
    /// What the last start was given.
    pub(super) flags: Settings,
}

/// Changes to a [`Topology`]. What is absent stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub regions: Option<Vec<String>>,
    pub consistency: Option<Consistency>,
    pub staleness_versions: Option<u64>,
    pub staleness_ms: Option<u64>,
    pub multi_region_writes: Option<bool>,
    pub lag_ms: Option<u64>,
}

impl Default for Topology {
    fn default() -> Topology {
        Topology {
            consistency: Consistency::Session,
            staleness_versions: 100,
            staleness_ms: 5_000,
            multi_region_writes: false,
            lag_ms: 100,
            regions: vec![Region { id: 1, name: DEFAULT_REGION.into(), state: RegionState::Online, lag_ms: None }],
            generation: 0,
            flags: Settings::default(),
        }
    }
}

impl Topology {
    /// The same level, for a copy of the account: its regions depend on the engine and the machine.
    pub(crate) fn in_one_region(&self) -> Topology {
        let Topology { consistency, staleness_versions, staleness_ms, .. } = *self;
        Topology { consistency, staleness_versions, staleness_ms, ..Topology::default() }
    }

    pub fn named(&self, name: &str) -> Option<&Region> {
        self.regions.iter().find(|region| is_same_name(&region.name, name))
    }

    /// The regions that are not offline, the write region first.
    pub fn serving(&self) -> impl Iterator<Item = &Region> {
        self.regions.iter().filter(|region| region.state != RegionState::Offline)
    }

    pub fn takes_writes(&self, region: &Region) -> bool {
        region.state != RegionState::Offline && (self.multi_region_writes || region.id == self.regions[0].id)
    }

    /// Whether writes may conflict.
    pub fn merges_writes(&self) -> bool {
        self.multi_region_writes && self.regions.len() > 1
    }

    /// The ids of the regions whose writes may conflict, in order.
    pub(super) fn merging_regions(&self) -> Vec<RegionId> {
        let mut ids: Vec<_> = self.regions.iter().filter(|_| self.merges_writes()).map(|region| region.id).collect();
        ids.sort_unstable();
        ids
    }

    /// The serving regions that learn of a commit only later.
    pub(super) fn followers(&self) -> impl Iterator<Item = &Region> {
        self.serving().skip(usize::from(!self.merges_writes()))
    }

    pub(super) fn lag_of(&self, region: &Region) -> Duration {
        Duration::from_millis(region.lag_ms.unwrap_or(self.lag_ms))
    }

    pub(super) fn max_staleness(&self) -> Duration {
        Duration::from_millis(self.staleness_ms)
    }

    pub fn set(&mut self, settings: &Settings) -> Result<()> {
        self.consistency = settings.consistency.unwrap_or(self.consistency);
        self.staleness_versions = settings.staleness_versions.unwrap_or(self.staleness_versions);
        self.staleness_ms = settings.staleness_ms.unwrap_or(self.staleness_ms);
        self.multi_region_writes = settings.multi_region_writes.unwrap_or(self.multi_region_writes);
        self.lag_ms = settings.lag_ms.unwrap_or(self.lag_ms);
        let Some(names) = &settings.regions else { return Ok(()) };
        self.regions.retain(|region| names.iter().any(|name| is_same_name(name, &region.name)));
        for (place, name) in names.iter().enumerate() {
            // A name that is repeated stands before this place, and cannot be added again.
            if self.place(name).ok().is_none_or(|found| found < place) {
                self.add(name, None)?;
            }
            let found = self.place(name)?;
            self.regions[place..=found].rotate_right(1);
        }
        self.regions.iter_mut().take(1).for_each(|first| first.state = RegionState::Online);
        Ok(())
    }

    /// Applies the flags that differ from those of the last start. So the same command keeps what was changed since.
    pub(super) fn start(&mut self, flags: &Settings) -> Result<()> {
        fn changed<T: Clone + PartialEq>(now: &Option<T>, before: &Option<T>) -> Option<T> {
            now.clone().filter(|_| now != before)
        }
        let before = std::mem::replace(&mut self.flags, flags.clone());
        self.set(&Settings {
            regions: changed(&flags.regions, &before.regions),
            consistency: changed(&flags.consistency, &before.consistency),
            staleness_versions: changed(&flags.staleness_versions, &before.staleness_versions),
            staleness_ms: changed(&flags.staleness_ms, &before.staleness_ms),
            multi_region_writes: changed(&flags.multi_region_writes, &before.multi_region_writes),
            lag_ms: changed(&flags.lag_ms, &before.lag_ms),
        })
    }

    pub fn add(&mut self, name: &str, lag_ms: Option<u64>) -> Result<()> {
        let name = name.trim();
        let is_plain = |letter: char| letter.is_alphanumeric() || " -_.()".contains(letter);
        if name.len() > MAX_NAME_BYTES || !name.chars().all(is_plain) || !name.contains(char::is_alphanumeric) {
            return invalid(format!("a region's name has 1 to {MAX_NAME_BYTES} letters, digits, spaces or -_.()"));
        }
        if self.named(name).is_some() {
            return invalid(format!("the account already has the region '{name}'"));
        }
        let is_free = |id: &RegionId| self.regions.iter().all(|region| region.id != *id);
        let Some(id) = (1..=MAX_REGIONS as RegionId).find(is_free) else {
            return invalid(format!("an account may have {MAX_REGIONS} regions at most"));
        };
        self.regions.push(Region { id, name: name.into(), state: RegionState::Online, lag_ms });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        let place = self.place(name)?;
        if place == 0 && !self.merges_writes() {
            return invalid(format!("'{name}' is the write region; fail over to another before you remove it"));
        }
        self.set_state(name, RegionState::Offline)?;
        self.regions.remove(self.place(name)?);
        Ok(())
    }

    /// When the write region goes offline, the next one takes over.
    pub fn set_state(&mut self, name: &str, state: RegionState) -> Result<()> {
        let place = self.place(name)?;
        if place == 0 && state == RegionState::Paused && !self.merges_writes() {
            return invalid(format!("'{name}' is the write region, so it receives nothing that could be paused"));
        }
        self.regions[place].state = state;
        if place > 0 || state != RegionState::Offline {
            return Ok(());
        }
        let online = self.serving().find(|region| region.state == RegionState::Online);
        let heir = online.or(self.serving().next()).map(|heir| heir.name.clone());
        match heir {
            Some(heir) => self.fail_over(&heir),
            None => invalid(format!("'{name}' is the last region that serves requests")),
        }
    }

    pub fn set_lag(&mut self, name: &str, lag_ms: Option<u64>) -> Result<()> {
        let place = self.place(name)?;
        self.regions[place].lag_ms = lag_ms;
        Ok(())
    }

    pub fn fail_over(&mut self, name: &str) -> Result<()> {
        let place = self.place(name)?;
        if self.regions[place].state == RegionState::Offline {
            return invalid(format!("'{name}' is offline; bring it online before you fail over to it"));
        }
        self.regions[place].state = RegionState::Online;
        self.regions[..=place].rotate_right(1);
        Ok(())
    }

    /// Checks what several changes have led to.
    pub(super) fn conclude(&mut self, before: &Topology) -> Result<()> {
        let mut lags = self.regions.iter().filter_map(|region| region.lag_ms).chain([self.lag_ms]);
        if self.regions.is_empty() {
            return invalid("an account needs a region".into());
        } else if self.multi_region_writes && self.consistency == Consistency::Strong {
            return invalid("strong consistency cannot be combined with multi-region writes".into());
        } else if lags.any(|lag| lag > MAX_LAG_MS) {
            return invalid("a region may lag by an hour at most".into());
        } else if !(1..=MAX_STALENESS_VERSIONS).contains(&self.staleness_versions) {
            return invalid(format!("the bound on staleness is 1 to {MAX_STALENESS_VERSIONS} versions"));
        } else if !(1..=MAX_STALENESS_MS).contains(&self.staleness_ms) {
            return invalid("the bound on staleness is a millisecond to a day".into());
        }
        if !self.merges_writes() {
            self.regions[0].state = RegionState::Online;
        }
        self.generation += u64::from(self.merging_regions() != before.merging_regions());
        Ok(())
    }

    fn place(&self, name: &str) -> Result<usize> {
        let place = self.regions.iter().position(|region| is_same_name(&region.name, name));
        place.ok_or_else(|| Error::Invalid(format!("the account has no region '{name}'")))
    }
}

fn invalid(reason: String) -> Result<()> {
    Err(Error::Invalid(reason))
}

/// As the SDKs compare names: `West US` is `westus`.
fn is_same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b" -_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}
