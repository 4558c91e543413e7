//! The file that `--init` names, or the folder that stands for one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json, json};

use crate::Result;
use crate::cosmos::{Container, SCRIPT_FEEDS, Throughput};
use crate::files::{Format, policy, read_document, read_text};
use crate::item;

const FILE_IN_FOLDER: &str = "init.json";
/// These go to the server as they are written.
const POLICIES: [&str; 9] = [
    "indexingPolicy",
    "defaultTtl",
    "uniqueKeyPolicy",
    "computedProperties",
    "vectorEmbeddingPolicy",
    "fullTextPolicy",
    "geospatialConfig",
    "changeFeedPolicy",
    "conflictResolutionPolicy",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    pub databases: Vec<DatabaseDeclaration>,
    /// Where its relative paths start.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DatabaseDeclaration {
    pub id: String,
    throughput: Option<u64>,
    max_throughput: Option<u64>,
    #[serde(default)]
    pub containers: Vec<ContainerDeclaration>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerDeclaration {
    pub id: String,
    /// A path, a list of them, or a definition as the REST API has it.
    pub partition_key: Option<Json>,
    throughput: Option<u64>,
    max_throughput: Option<u64>,
    #[serde(default, deserialize_with = "one_or_more")]
    pub data: Vec<PathBuf>,
    #[serde(default)]
    pub items: Vec<Json>,
    #[serde(default)]
    stored_procedures: Vec<Map<String, Json>>,
    #[serde(default)]
    triggers: Vec<Map<String, Json>>,
    #[serde(default)]
    user_defined_functions: Vec<Map<String, Json>>,
    #[serde(flatten)]
    pub policies: Map<String, Json>,
}

fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> std::result::Result<Vec<T>, D::Error> {
    let list = match Json::deserialize(input)? {
        list @ Json::Array(_) => list,
        one => json!([one]),
    };
    Vec::deserialize(list).map_err(serde::de::Error::custom)
}

impl Declaration {
    pub fn read(path: &Path) -> Result<Declaration> {
        let file = if path.is_dir() { path.join(FILE_IN_FOLDER) } else { path.into() };
        if path.is_dir() && !file.exists() {
            return Declaration::of_folder(path);
        }
        let declaration: Declaration = read_document(&file)?;
        for container in declaration.databases.iter().flat_map(|database| &database.containers) {
            container
                .properties()
                .map_err(|cause| format!("{}: container '{}': {cause}", file.display(), container.id))?;
        }
        Ok(Declaration { folder: file.parent().unwrap_or(path).into(), ..declaration })
    }

    /// Each folder is a database, and each data file in it a container.
    fn of_folder(folder: &Path) -> Result<Declaration> {
        let name = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_string_lossy().into_owned();
        let mut databases = Vec::new();
        for database in entries(folder)? {
            if Format::of_name(&database).is_some() && database.is_file() {
                return Err(format!("{} must be in a folder named after its database", database.display()));
            }
            if database.is_dir() {
                let mut containers: Vec<ContainerDeclaration> = Vec::new();
                for file in entries(&database)?.into_iter().filter(|file| Format::of_name(file).is_some()) {
                    let id = name(file.file_stem());
                    match containers.iter_mut().find(|container| container.id == id) {
                        Some(container) => container.data.push(file),
                        None => containers.push(ContainerDeclaration { id, data: vec![file], ..Default::default() }),
                    }
                }
                databases.push(DatabaseDeclaration {
                    id: name(database.file_name()),
                    containers,
                    ..Default::default()
                });
            }
        }
        if databases.is_empty() {
            return Err(format!("{} holds neither {FILE_IN_FOLDER} nor a folder for a database", folder.display()));
        }
        Ok(Declaration { databases, folder: PathBuf::new() })
    }
}

/// In order, and without hidden ones.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = folder.read_dir().and_then(|entries| entries.collect::<std::io::Result<Vec<_>>>());
    let listing = listing.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let shown = listing.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn throughput(manual: Option<u64>, autoscale: Option<u64>) -> Result<Option<Throughput>> {
    if manual.and(autoscale).is_some() {
        return Err("give throughput or maxThroughput, not both".into());
    }
    Ok(manual.map(Throughput::Manual).or(autoscale.map(Throughput::Autoscale)))
}

impl DatabaseDeclaration {
    pub fn throughput(&self) -> Result<Option<Throughput>> {
        throughput(self.throughput, self.max_throughput).map_err(|cause| format!("{}: {cause}", self.id))
    }
}

impl ContainerDeclaration {
    pub fn throughput(&self) -> Result<Option<Throughput>> {
        throughput(self.throughput, self.max_throughput)
    }

    /// As the REST API takes them.
    pub fn properties(&self) -> Result<Json> {
        if let Some(unknown) = self.policies.keys().find(|name| !POLICIES.contains(&name.as_str())) {
            return Err(format!(
                "'{unknown}' is not one of id, partitionKey, throughput, maxThroughput, data, items, storedProcedures, \
                 triggers, userDefinedFunctions, {}",
                POLICIES.join(", ")
            ));
        }
        let mut properties = Json::from(self.policies.clone());
        properties["id"] = self.id.as_str().into();
        properties["partitionKey"] = match self.partition_key.clone().unwrap_or_else(|| "/id".into()) {
            definition @ Json::Object(_) => definition,
            paths => {
                let texts: Vec<String> = one_or_more(paths).map_err(|error| format!("partitionKey: {error}"))?;
                let paths: Vec<item::Path> = texts.iter().map(|text| text.parse()).collect::<Result<_>>()?;
                Container::key_definition(&paths)
            }
        };
        properties.as_object().into_iter().flatten().try_for_each(|(name, value)| policy::check_names(name, value))?;
        Ok(properties)
    }

    /// Each with its feed. A script has a `body`, or names the `file` that holds it.
    pub fn scripts(&self, folder: &Path) -> Result<Vec<(&'static str, Json)>> {
        let mut scripts = Vec::new();
        let declared = [&self.stored_procedures, &self.triggers, &self.user_defined_functions];
        for ((kind, _), declared) in SCRIPT_FEEDS.into_iter().zip(declared) {
            for mut script in declared.iter().cloned() {
                if let Some(file) = script.remove("file") {
                    let body = read_text(&folder.join(file.as_str().ok_or("the file of a script must be a path")?))?;
                    if script.insert("body".into(), body.into()).is_some() {
                        return Err("a script has a body or a file, not both".into());
                    }
                }
                scripts.push((kind, script.into()));
            }
        }
        Ok(scripts)
    }
}
