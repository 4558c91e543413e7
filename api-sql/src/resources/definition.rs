//! A container's properties: checked, carried out in the core's terms, and shown again.
//!
//! The properties that a client sent are kept as they are. For a container that another API made, they are derived.

use orrery_core::index::{Index, IndexKind, SortField, Uniqueness};
use orrery_core::partition::Partitioner;
use orrery_core::region::ConflictPolicy;
use orrery_core::value::{ClassOrder, Path};
use orrery_core::{AfterWrite, Container};
use serde::Deserialize;
use serde_json::json;

use super::conflict_policy::ConflictResolution;
use super::indexing::{self, IndexingPolicy};
use super::search_policies::{FullTextPolicy, VectorPolicy};
use super::{Json, Properties, load, paths, save, typed};
use crate::error::{Error, Result};
use crate::language::compile::Dialect;
use crate::language::functions::spatial::Space;
use crate::language::terms::{self, TermSource};
use crate::mapping::NAMING;

const ANNOTATION: &str = "sql.properties";
/// The names of the indexes that these properties asked for. Other APIs' indexes are left alone.
const OWN_INDEXES: &str = "sql.indexes";
const MAX_KEY_PATHS: usize = 3;
const MAX_UNIQUE_KEYS: usize = 10;
const MAX_UNIQUE_PATHS: usize = 16;
const MAX_COMPUTED_PROPERTIES: usize = 20;

pub struct Definition {
    pub properties: Properties,
    settings: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    partition_key: KeyDefinition,
    indexing_policy: IndexingPolicy,
    default_ttl: Option<i32>,
    unique_key_policy: UniqueKeyPolicy,
    computed_properties: Vec<ComputedProperty>,
    vector_embedding_policy: VectorPolicy,
    full_text_policy: FullTextPolicy,
    geospatial_config: GeospatialConfig,
    change_feed_policy: ChangeFeedPolicy,
    conflict_resolution_policy: ConflictResolution,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KeyDefinition {
    paths: Vec<String>,
    kind: String,
    version: Option<u8>,
    system_key: bool,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct UniqueKeyPolicy {
    unique_keys: Vec<UniqueKey>,
}

#[derive(Deserialize, PartialEq)]
struct UniqueKey {
    paths: Vec<String>,
}

#[derive(Deserialize)]
struct ComputedProperty {
    name: String,
    query: String,
}

#[derive(Default, Deserialize)]
struct GeospatialConfig {
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChangeFeedPolicy {
    retention_duration: u32,
}

impl Definition {
    /// Checks a client's properties, and fills in the defaults.
    pub fn new(mut properties: Properties) -> Result<Definition> {
        let defaults = json!({
            "indexingPolicy": {},
            "partitionKey": {"paths": ["/_partitionKey"], "kind": "Hash", "version": 2, "systemKey": true},
            "conflictResolutionPolicy": {"mode": "LastWriterWins", "conflictResolutionPath": "/_ts", "conflictResolutionProcedure": ""},
            "geospatialConfig": {"type": "Geography"},
        });
        for (name, default) in defaults.as_object().into_iter().flatten() {
            properties.entry(name).or_insert_with(|| default.clone());
        }
        if let Some(key) = properties["partitionKey"].as_object_mut() {
            key.retain(|_, value| !value.is_null());
            key.entry("kind").or_insert("Hash".into());
        }
        properties["indexingPolicy"].as_object_mut().map(indexing::normalize).transpose()?;
        Ok(Definition { settings: typed(&properties)?, properties })
    }

    pub fn of(container: &Container) -> Result<Definition> {
        let mut properties = match container.annotations.get(ANNOTATION) {
            Some(stored) => load(stored)?,
            None => derived_properties(container),
        };
        // Another API may have changed these.
        properties.insert("id".into(), container.name.as_str().into());
        match &container.expiry.after_write {
            Some(life) => properties.insert("defaultTtl".into(), life.default_seconds.map_or(-1, i64::from).into()),
            None => properties.shift_remove("defaultTtl"),
        };
        Definition::new(properties)
    }

    pub fn has_system_key(&self) -> bool {
        self.settings.partition_key.system_key
    }

    /// The procedure that resolves the container's conflicts, if it has one.
    pub fn merge_procedure(&self) -> Option<&str> {
        self.settings.conflict_resolution_policy.procedure()
    }

    pub fn indexing(&self) -> &IndexingPolicy {
        &self.settings.indexing_policy
    }

    /// The length of the vectors at a path, if its index is of a type that may be approximate.
    pub fn approximate_vector_dimensions(&self, path: &Path) -> Option<usize> {
        let is_at_path = |text: &str| paths::property(text).is_ok_and(|own| own == *path);
        self.indexing()
            .vector_indexes
            .iter()
            .find(|index| is_at_path(&index.path) && !index.kind.eq_ignore_ascii_case("flat"))?;
        let embedding =
            self.settings.vector_embedding_policy.vector_embeddings.iter().find(|one| is_at_path(&one.path))?;
        embedding.dimensions.try_into().ok()
    }

    /// Whether a client of this API chose the indexing policy.
    pub fn is_declared(container: &Container) -> bool {
        container.annotations.contains_key(ANNOTATION)
    }

    pub fn dialect(&self) -> Result<Dialect> {
        let Settings { computed_properties, vector_embedding_policy, full_text_policy, geospatial_config, .. } =
            &self.settings;
        let computed = |ComputedProperty { name, query }: &ComputedProperty| {
            if name.is_empty() || name == NAMING.id || NAMING.reserved.contains(&name.as_str()) {
                return Err(Error::invalid(format!("'{name}' cannot be the name of a computed property.")));
            }
            Ok((name.clone(), terms::computed_property(query).map_err(Error::invalid)?))
        };
        Ok(Dialect {
            reads_items: true,
            computed: computed_properties.iter().map(computed).collect::<Result<_>>()?,
            vector_metrics: vector_embedding_policy
                .vector_embeddings
                .iter()
                .map(|embedding| embedding.check())
                .collect::<Result<_>>()?,
            text_languages: full_text_policy.languages().collect::<Result<_>>()?,
            default_language: full_text_policy.default_language()?,
            space: if geospatial_config.kind.eq_ignore_ascii_case("Geometry") {
                Space::Geometry
            } else {
                Space::Geography
            },
        })
    }

    /// A new container with these properties.
    pub fn create(&self, name: &str) -> Result<Container> {
        let (paths, partitioner) = self.settings.partition_key.check()?;
        let mut container = Container::new(name, paths);
        (container.partitioner, container.hashes_signed_zeros) = (partitioner, true);
        container.conflict_policy = self.settings.conflict_resolution_policy.policy()?;
        self.apply(&mut container)?;
        Ok(container)
    }

    /// Gives a container these properties in place of `old`.
    pub fn replace(mut self, old: &Definition, container: &mut Container) -> Result<()> {
        let (new, before) = (&self.settings, &old.settings);
        // The default is also what a client gets that leaves the policy out.
        let policy = new.conflict_resolution_policy.policy()?;
        let key_paths =
            |key: &KeyDefinition| key.paths.iter().map(|path| paths::steps(path)).collect::<Result<Vec<_>>>();
        let fixed = if key_paths(&new.partition_key)? != key_paths(&before.partition_key)? {
            Some("Document collection partition key cannot be changed.")
        } else if self.properties.contains_key("uniqueKeyPolicy") && new.unique_key_policy != before.unique_key_policy {
            Some("The unique key policy cannot be changed.")
        } else if ![&ConflictPolicy::default(), &container.conflict_policy].contains(&&policy) {
            Some("The conflict resolution policy cannot be changed.")
        } else {
            None
        };
        fixed.map_or(Ok(()), |message| Err(Error::bad_request(message)))?;
        new.check_vector_indexes()?;
        if changes(&before.indexing_policy.vector_indexes, &new.indexing_policy.vector_indexes, |index| &index.path) {
            return Err(Error::bad_request(
                "Paths in existing vector indexing policy cannot be modified in Collection Replace.",
            ));
        }
        if changes(
            &before.vector_embedding_policy.vector_embeddings,
            &new.vector_embedding_policy.vector_embeddings,
            |one| &one.path,
        ) {
            return Err(Error::bad_request(
                "Paths in existing embedding policy cannot be modified in Collection Replace.",
            ));
        }
        let keeps_policy = (policy != container.conflict_policy).then_some("conflictResolutionPolicy");
        for name in ["partitionKey", "uniqueKeyPolicy"].into_iter().chain(keeps_policy) {
            self.properties.extend(old.properties.get(name).map(|kept| (name.into(), kept.clone())));
        }
        Definition::new(self.properties)?.apply(container)
    }

    fn apply(&self, container: &mut Container) -> Result<()> {
        let indexes = self.indexes()?;
        let replaced: Vec<String> = container.annotations.get(OWN_INDEXES).map(load).transpose()?.unwrap_or_default();
        container
            .indexes
            .retain(|index| !matches!(index.kind, IndexKind::AllPaths(_)) && !replaced.contains(&index.name));
        save(&mut container.annotations, OWN_INDEXES, &indexes.iter().map(|index| &index.name).collect::<Vec<_>>());
        container.indexes.extend(indexes);
        let field = container.expiry.after_write.take().map_or("ttl".into(), |life| life.field);
        container.expiry.after_write = match self.settings.default_ttl {
            None => None,
            Some(seconds @ (-1 | 1..)) => Some(AfterWrite { default_seconds: seconds.try_into().ok(), field }),
            Some(seconds) => return Err(invalid_ttl(seconds)),
        };
        let asked_seconds = u64::from(self.settings.change_feed_policy.retention_duration) * 60;
        container.log_retention_seconds = container.log_retention_seconds.max(asked_seconds);
        save(&mut container.annotations, ANNOTATION, &self.properties);
        Ok(())
    }

    fn indexes(&self) -> Result<Vec<Index>> {
        let Settings { indexing_policy: policy, unique_key_policy, computed_properties, .. } = &self.settings;
        let dialect = self.dialect()?;
        if computed_properties.len() > MAX_COMPUTED_PROPERTIES || dialect.computed.len() < computed_properties.len() {
            return Err(Error::invalid(format!(
                "a container takes {MAX_COMPUTED_PROPERTIES} computed properties, of different names."
            )));
        }
        self.settings.check_vector_indexes()?;
        let mut indexes = policy.indexes()?;
        indexes.extend(unique_key_policy.indexes()?);
        for entry in &policy.full_text_indexes {
            let path = paths::property(&entry.path)?;
            let language = dialect.text_languages.get(&path).copied().unwrap_or(dialect.default_language);
            indexes.push(TermSource::Text(path, language).index());
        }
        indexes.extend(policy.spatial_indexes()?.into_iter().filter(|_| dialect.space == Space::Geography));
        for ComputedProperty { name, query } in computed_properties {
            if policy.names(name) && terms::is_indexable(&dialect.computed[name].1) {
                indexes.push(TermSource::Computed { name: name.clone(), query: query.clone() }.index());
            }
        }
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        indexes.dedup_by(|a, b| a.name == b.name);
        Ok(indexes)
    }
}

pub fn invalid_ttl(value: impl std::fmt::Display) -> Error {
    Error::bad_request(format!(
        "The input ttl '{value}' is invalid. Ensure to provide a nonzero positive integer less than or equal to \
         '2147483647', or '-1' which means never expire."
    ))
}

/// Whether an entry for some path differs between two lists.
fn changes<T: PartialEq>(old: &[T], new: &[T], path: impl Fn(&T) -> &String) -> bool {
    old.iter().any(|old| new.iter().any(|new| path(old) == path(new) && old != new))
}

fn derived_properties(container: &Container) -> Properties {
    let mut key_paths: Vec<_> = container.partition_key.iter().map(paths::show).collect();
    if key_paths.is_empty() {
        key_paths.push("/id".into());
    }
    let kind = if key_paths.len() > 1 { "MultiHash" } else { "Hash" };
    let version = if container.partitioner == Partitioner::HashV1 { 1 } else { 2 };
    let indexes_all = container.indexes.iter().any(|index| matches!(index.kind, IndexKind::AllPaths(_)));
    let properties: [(&str, Json); 3] = [
        ("id", container.name.as_str().into()),
        ("indexingPolicy", json!({"indexingMode": if indexes_all { "consistent" } else { "none" }})),
        ("partitionKey", json!({"paths": key_paths, "kind": kind, "version": version})),
    ];
    properties.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

impl Settings {
    fn check_vector_indexes(&self) -> Result<()> {
        self.indexing_policy.vector_indexes.iter().try_for_each(|index| index.check(&self.vector_embedding_policy))
    }
}

impl KeyDefinition {
    fn check(&self) -> Result<(Vec<Path>, Partitioner)> {
        let (most_paths, partitioner) = match (self.kind.as_str(), self.version) {
            ("Hash", None | Some(1)) => (1, Partitioner::HashV1),
            ("Hash", Some(2)) => (1, Partitioner::HashV2),
            ("MultiHash", None | Some(2)) => (MAX_KEY_PATHS, Partitioner::HashV2),
            _ => {
                return Err(Error::invalid(
                    "a partition key is of kind Hash, in version 1 or 2, or MultiHash in version 2.",
                ));
            }
        };
        match self.paths.len() {
            0 => Err(Error::invalid("a partition key needs a path.")),
            count if count > most_paths => Err(Error::invalid(format!(
                "Too many partition key paths ({count}) specified. A maximum of {most_paths} is allowed."
            ))),
            _ => Ok((self.paths.iter().map(|path| paths::property(path)).collect::<Result<_>>()?, partitioner)),
        }
    }
}

impl UniqueKeyPolicy {
    fn indexes(&self) -> Result<Vec<Index>> {
        let index = |UniqueKey { paths: texts }: &UniqueKey| {
            if self.unique_keys.len() > MAX_UNIQUE_KEYS || !(1..=MAX_UNIQUE_PATHS).contains(&texts.len()) {
                return Err(Error::invalid(format!(
                    "a container takes {MAX_UNIQUE_KEYS} unique keys, of 1 to {MAX_UNIQUE_PATHS} paths."
                )));
            }
            let fields =
                texts.iter().map(|text| paths::property(text).map(SortField::ascending)).collect::<Result<_>>()?;
            let mut index = Index::new(&format!("unique {}", texts.join(", ")), IndexKind::Fields(fields));
            (index.uniqueness, index.classes) = (Uniqueness::Partition, ClassOrder::DEFAULT.missing_as_null());
            Ok(index)
        };
        self.unique_keys.iter().map(index).collect()
    }
}
