//! The store of a gateway to PostgreSQL.

use std::{path::Path, sync::Arc};

use orrery_core::{
    Store,
    engine::postgres::{Postgres, PostgresOptions},
};
use orrery_net::Key;

use crate::{Result, apis::compilers};

/// This process's connection to an account in PostgreSQL.
pub struct Gateway {
    engine: Arc<Postgres>,
    memory_bytes: u64,
}

impl Gateway {
    /// `standbys` are given as `REGION=URL`. Unless it `creates`, the database must hold an account.
    pub async fn connect(url: &str, standbys: &[String], creates: bool, memory_bytes: u64) -> Result<Gateway> {
        let standby = |text: &String| {
            let parts = text.split_once('=').filter(|(region, _)| !region.contains("://"));
            parts.map(|(region, url)| (region.trim().to_owned(), url.to_owned())).ok_or("--standby takes REGION=URL")
        };
        let standbys = standbys.iter().map(standby).collect::<std::result::Result<_, _>>()?;
        let options = PostgresOptions {
            url: url.into(),
            standbys,
            creates,
            cache_bytes: memory_bytes / 4,
            compilers: compilers(),
        };
        Ok(Gateway { engine: Arc::new(Postgres::open(options).await?), memory_bytes })
    }

    /// A store that serves requests, and takes its part in the upkeep.
    pub fn serving(&self, scratch_folder: &Path) -> Store {
        Store::as_gateway(self.engine.clone(), self.query_bytes(), scratch_folder.into(), compilers())
    }

    /// A store that changes nothing by itself.
    pub fn quiet(&self) -> Store {
        Store::on_engine(self.engine.clone(), self.query_bytes(), std::env::temp_dir(), compilers())
    }

    /// The key that is kept in the database. If there is none yet, `proposal` becomes it.
    pub async fn key(&self, proposal: Option<&Key>) -> Result<Option<Key>> {
        let kept = self.engine.shared_key(proposal.map(Key::text)).await.map_err(|error| error.to_string())?;
        kept.map(|text| text.parse().map_err(|_| "orrery.account.key holds no key; set it to null".into())).transpose()
    }

    /// Cached columns take half as much again.
    fn query_bytes(&self) -> usize {
        (self.memory_bytes * 2 / 5) as usize
    }
}
