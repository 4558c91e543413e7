//! The catalog, as PostgreSQL keeps it: one row of JSON for the account, each database and each container.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::database::Database;
use super::layout::{self, CLAIM, ENTRY};
use crate::catalog::{Account, CatalogChange};
use crate::{Catalog, Error, Result, RuleCompiler, Stamp};

const ACCOUNT: i32 = 0;
const DATABASE: i32 = 1;
const CONTAINER: i32 = 2;
const GENERATION_SHIFT: u32 = 40;

/// Every shard holds the current fence, so a read or a commit finds out in passing that these are out of date.
#[derive(Default)]
pub(super) struct Definitions {
    pub fence: i64,
    pub catalog: Arc<Catalog>,
    /// For each generation that a failover has ended: the time of its last commit that survived.
    pub forks: Vec<Stamp>,
}

pub(super) fn generation_of(fence: i64) -> u64 {
    fence as u64 >> GENERATION_SHIFT
}

impl Definitions {
    pub fn generation(&self) -> u64 {
        generation_of(self.fence)
    }

    pub async fn load(database: &Database, compilers: &[Arc<dyn RuleCompiler>]) -> Result<Definitions> {
        let statement = "SELECT fence, forks, kind, body FROM orrery.account LEFT JOIN orrery.catalog ON true";
        let rows = database.query(statement, &[]).await?;
        let first = rows.first().ok_or_else(|| Error::Corrupt("the table orrery.account is empty".into()))?;
        let (mut account, mut databases, mut containers) = (Account::default(), Vec::new(), Vec::new());
        for row in &rows {
            match row.get(2) {
                Some(ACCOUNT) => account = from_json(row.get(3))?,
                Some(DATABASE) => databases.push(from_json(row.get(3))?),
                Some(_) => containers.push(from_json(row.get(3))?),
                None => {}
            }
        }
        Ok(Definitions {
            fence: first.get(0),
            catalog: Arc::new(Catalog::assemble(account, databases, containers, compilers)?),
            forks: first.get::<_, Vec<i64>>(1).into_iter().map(|time| Stamp(time as u64)).collect(),
        })
    }
}

/// The last arguments of `orrery.alter_catalog`.
#[derive(Default)]
pub(super) struct Alteration {
    pub ids: Vec<i64>,
    pub kinds: Vec<i32>,
    pub bodies: Vec<Option<Vec<u8>>>,
    pub garbage: Vec<Vec<u8>>,
}

impl Alteration {
    pub fn of(change: &CatalogChange, old: &Catalog) -> Alteration {
        let (new, mut alteration) = (&change.catalog, Alteration::default());
        alteration.push(0, ACCOUNT, Some(to_json(new.account())));
        for id in &change.databases {
            alteration.push(*id, DATABASE, new.database_by_id(*id).map(to_json));
        }
        for id in &change.containers {
            alteration.push(*id, CONTAINER, new.container_by_id(*id).map(to_json));
            match (old.container_by_id(*id), new.container_by_id(*id)) {
                (Some(_), None) => alteration.garbage.push(layout::prefix(*id, &[])),
                (Some(old), Some(new)) => {
                    for index in old.built_indexes().filter(|index| !new.has_index_id(index.id)) {
                        let prefixes =
                            [ENTRY, CLAIM].map(|kind| layout::stored_key(*id, kind, &index.id.to_be_bytes()));
                        alteration.garbage.extend(prefixes);
                    }
                }
                (None, _) => {}
            }
        }
        alteration
    }

    fn push(&mut self, id: u32, kind: i32, body: Option<Vec<u8>>) {
        self.ids.push(id.into());
        self.kinds.push(kind);
        self.bodies.push(body);
    }
}

pub(super) fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the catalog's types are all JSON")
}

pub(super) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::Corrupt(format!("the catalog is malformed: {error}")))
}
