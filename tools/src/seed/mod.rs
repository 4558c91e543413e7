//! What `orrery serve` puts in place before it reports ready: `--init` and `--demo`.

mod declaration;
pub mod demo;

use std::io::{self, Read};
use std::path::Path;

use declaration::{ContainerDeclaration, Declaration};
use indicatif::ProgressBar;
use orrery_core::Store;
use orrery_core::value::Value;
use serde_json::{Value as Json, json};
use tokio::runtime::Handle;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Result;
use crate::cosmos::{Client, Container, Existing, Link, Name, without_system_properties};
use crate::files::{Input, ReadOptions};
use crate::import::{Import, preview};
use crate::remote::RemoteOptions;

/// On a container: the fingerprints of the declaration and the files that it has been given.
const APPLIED: &str = "init.applied";

/// Carries out the declaration at `path`, through the NoSQL API of the server that has this store. It blocks.
///
/// Only what is new since the last run is applied, and no item is ever changed. So a restart neither undoes the user's
/// work nor pays for the seed data again.
pub fn init(path: &Path, server: &RemoteOptions, store: &Store, runtime: &Handle) -> Result<()> {
    let Declaration { databases, folder } = Declaration::read(path)?;
    let seeder = Seeder { client: Client::connect(server)?, store, runtime, folder: &folder };
    for database in &databases {
        seeder.client.provision(&Link::default(), "dbs", &json!({"id": database.id}), database.throughput()?)?;
        for container in &database.containers {
            let name = Name { database: database.id.clone(), container: container.id.clone() };
            seeder.apply(&name, container).map_err(|cause| format!("{name}: {cause}"))?;
        }
    }
    Ok(())
}

struct Seeder<'a> {
    client: Client,
    store: &'a Store,
    runtime: &'a Handle,
    folder: &'a Path,
}

impl Seeder<'_> {
    fn apply(&self, name: &Name, declared: &ContainerDeclaration) -> Result<()> {
        let (properties, scripts) = (declared.properties()?, declared.scripts(self.folder)?);
        let key = Container::key_paths_in(&properties["partitionKey"])?;
        let (applied, mut fingerprints) = (self.applied(name), Vec::new());
        let mut is_new = |fingerprint: u64| {
            fingerprints.push(Value::from(fingerprint as i64));
            !applied.contains(&Value::from(fingerprint as i64))
        };
        let is_redeclared = is_new(xxh3_64(json!([properties, scripts]).to_string().as_bytes()));
        let (items, mut inputs) = (serde_json::to_vec(&declared.items).unwrap_or_default(), Vec::new());
        if is_new(xxh3_64(&items)) {
            inputs.push(Input::of_bytes("items", &items)?);
        }
        for file in declared.data.iter().map(|file| self.folder.join(file)) {
            if is_new(fingerprint(&file).map_err(|error| format!("cannot read {}: {error}", file.display()))?) {
                inputs.push(Input::open(&file, &ReadOptions::default())?);
            }
        }
        if !is_redeclared && inputs.is_empty() {
            return Ok(());
        }
        inputs.iter_mut().try_for_each(|input| preview(input, &key, None))?;
        let is_made = self.client.provision(&name.database_link(), "colls", &properties, declared.throughput()?)?;
        let container = Container::open(&self.client, name)?;
        if declared.partition_key.is_some() {
            container.expect_key(&key)?;
        }
        if is_redeclared {
            if !is_made && !declared.policies.is_empty() {
                self.update(&container, declared)?;
            }
            scripts.iter().try_for_each(|(kind, script)| self.client.put(&container.link, kind, script))?;
        }
        for mut input in inputs {
            input.notes.iter().for_each(|note| tracing::warn!("{note}"));
            let import = Import { id: None, existing: Existing::Keep, skip: 0 };
            import.write(&mut input, &container, &ProgressBar::hidden()).map_err(|failure| failure.cause)?;
        }
        self.record(name, fingerprints)
    }

    fn update(&self, container: &Container, declared: &ContainerDeclaration) -> Result<()> {
        let mut properties: Json = without_system_properties(&container.properties);
        declared.policies.iter().for_each(|(name, policy)| properties[name] = policy.clone());
        self.client.replace(&container.name.database_link(), "colls", &properties)
    }

    fn applied(&self, name: &Name) -> Vec<Value> {
        let catalog = self.store.catalog();
        match catalog.container(&name.database, &name.container).ok().and_then(|found| found.annotations.get(APPLIED)) {
            Some(Value::Sequence(fingerprints)) => fingerprints.clone(),
            _ => Vec::new(),
        }
    }

    fn record(&self, name: &Name, fingerprints: Vec<Value>) -> Result<()> {
        let budget = self.store.budget();
        let recording = self.store.alter(&budget, |catalog| {
            let container = catalog.container(&name.database, &name.container)?.clone();
            catalog.alter_container(&container, |container| {
                container.annotations.insert(APPLIED.into(), fingerprints.clone().into());
                Ok::<_, orrery_core::Error>(())
            })
        });
        self.runtime.block_on(recording).map(drop).map_err(|error| error.to_string())
    }
}

fn fingerprint(path: &Path) -> io::Result<u64> {
    let (mut file, mut hasher, mut block) = (std::fs::File::open(path)?, Xxh3::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut block)? {
        hasher.update(&block[..length]);
    }
    Ok(hasher.digest())
}
