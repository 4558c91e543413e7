//! The store of a gateway to PostgreSQL.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use orrery_core::{
    Store,
    engine::postgres::{Postgres, PostgresOptions},
};
use orrery_net::{Context, Key, KeyName, SharedKeys};

use crate::{Result, apis::compilers};

const KEY_POLL_PAUSE: Duration = Duration::from_millis(250);

/// This process's connection to an account in PostgreSQL.
#[derive(Clone)]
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

    pub async fn keys(&self) -> Result<Vec<(KeyName, Key)>> {
        let kept = self.engine.keys().await.map_err(|error| error.to_string())?;
        kept.iter().map(|(name, key)| Ok((name.parse()?, parse_key(key)?))).collect()
    }

    /// Follows what other gateways do to the keys, until the server stops.
    pub async fn follow_keys(self, context: Arc<Context>) {
        loop {
            tokio::select! {
                () = tokio::time::sleep(KEY_POLL_PAUSE) => {}
                () = context.shutdown.begun() => return,
            }
            // While PostgreSQL is away, requests are refused whatever their key.
            if let Some(edition) = context.account.keyring().edition()
                && let Ok(kept) = self.keys().await
            {
                context.adopt_keys(kept, edition);
            }
        }
    }

    /// Cached columns take half as much again.
    fn query_bytes(&self) -> usize {
        (self.memory_bytes * 2 / 5) as usize
    }
}

impl SharedKeys for Gateway {
    fn keep(&self, name: KeyName, key: &Key, replaces: bool) -> Result<Key> {
        let keeping = self.engine.keep_key(name.as_str(), key.text(), replaces);
        let kept = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(keeping));
        parse_key(&kept.map_err(|error| error.to_string())?)
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Gateway")
    }
}

fn parse_key(text: &str) -> Result<Key> {
    text.parse().map_err(|_| "a row of orrery.secret holds no key; delete it to get a new one".into())
}
