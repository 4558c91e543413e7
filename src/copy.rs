//! `orrery copy` between data folders and PostgreSQL databases.

use std::{path::Path, sync::Arc};

use orrery_core::{
    CopyStage, Durability, Store,
    engine::{embedded::Embedded, postgres::is_url},
};
use orrery_net::{
    Key, KeyName, SharedKeys,
    files::{self, Persist},
};
use orrery_tools::terminal;

use crate::{Result, apis::compilers, storage::Gateway};

const MEMORY_BYTES: u64 = 512 << 20;
const KEY_FILE: &str = "key";

struct Side<'a> {
    store: Store,
    /// Without one, `name` is a folder.
    gateway: Option<Gateway>,
    name: &'a str,
}

impl Side<'_> {
    async fn open(name: &str, creates: bool) -> Result<Side<'_>> {
        if is_url(name) {
            let gateway = Gateway::connect(name, &[], creates, MEMORY_BYTES).await?;
            return Ok(Side { store: gateway.quiet(), gateway: Some(gateway), name });
        }
        if name.contains("://") {
            return Err("--from and --to each take a data folder or a postgres:// URL".into());
        }
        if !creates && !Path::new(name).join("FORMAT").exists() {
            return Err(format!("the folder {name} holds no account"));
        }
        let engine = Embedded::open(Path::new(name), Durability::Sync, MEMORY_BYTES, &compilers());
        let engine = Arc::new(engine.map_err(|error| error.to_string())?);
        Ok(Side {
            store: Store::on_engine(engine, MEMORY_BYTES as usize, name.into(), compilers()),
            gateway: None,
            name,
        })
    }

    /// The generated key. One that was given with `--key` is kept nowhere.
    async fn key(&self) -> Result<Option<Key>> {
        match &self.gateway {
            Some(gateway) => {
                Ok(gateway.keys().await?.into_iter().find(|(name, _)| *name == KeyName::Primary).map(|(_, key)| key))
            }
            None => {
                Ok(std::fs::read_to_string(Path::new(self.name).join(KEY_FILE)).ok().and_then(|text| text.parse().ok()))
            }
        }
    }

    /// A target that has been served before keeps its own.
    async fn offer_key(&self, key: &Key) -> Result<()> {
        let path = Path::new(self.name).join(KEY_FILE);
        match &self.gateway {
            Some(gateway) => gateway.keep(KeyName::Primary, key, false).map(drop),
            None if path.exists() => Ok(()),
            None => files::write_private(&path, format!("{}\n", key.text()).as_bytes(), Persist::Now)
                .map_err(|error| format!("cannot write {}: {error}", path.display())),
        }
    }
}

pub async fn run(from: &str, to: &str) -> Result<()> {
    let source = Side::open(from, false).await?;
    let copied = async {
        let target = Side::open(to, true).await?;
        let copied = copy(&source, &target).await;
        target.store.close().await;
        copied
    };
    let copied = copied.await;
    source.store.close().await;
    terminal::print(&format!("Copied and verified {}.", terminal::count(copied?, "item")))
}

async fn copy(source: &Side<'_>, target: &Side<'_>) -> Result<u64> {
    if source.store.is_half_loaded() {
        return Err("the source is itself a copy that was not finished".into());
    }
    let bar = terminal::item_bar(String::new(), Some(0));
    let mut shown = None;
    let progress = |stage, done, total| {
        if shown.replace(stage) != Some(stage) {
            bar.reset();
            bar.set_length(total);
            bar.set_message(if stage == CopyStage::Copying { "Copying" } else { "Verifying" });
        }
        bar.set_position(done);
    };
    let items = source.store.copy_to(&target.store, progress).await.map_err(|error| error.to_string())?;
    if let Some(key) = source.key().await? {
        target.offer_key(&key).await?;
    }
    Ok(items)
}
