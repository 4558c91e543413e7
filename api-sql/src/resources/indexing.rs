//! Indexing policies, and the core's indexes that carry them out.

use orrery_core::index::{Index, IndexKind, PathRule, SortField};
use orrery_core::value::Path;
use serde::Deserialize;
use serde_json::json;

use super::search_policies::VectorIndex;
use super::{Json, Properties, paths};
use crate::error::{Error, Result};
use crate::language::terms::TermSource;

const MAX_PATHS: usize = 1500;
const MAX_COMPOSITE_INDEXES: usize = 100;
const MAX_COMPOSITE_PATHS: usize = 8;
const ETAG_PATH: &str = "/\"_etag\"/?";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexingPolicy {
    indexing_mode: String,
    included_paths: Vec<PathEntry>,
    excluded_paths: Vec<PathEntry>,
    composite_indexes: Vec<Vec<CompositePath>>,
    spatial_indexes: Vec<PathEntry>,
    pub vector_indexes: Vec<VectorIndex>,
    pub full_text_indexes: Vec<PathEntry>,
}

#[derive(Deserialize)]
pub struct PathEntry {
    pub path: String,
}

#[derive(Deserialize)]
struct CompositePath {
    path: String,
    #[serde(default)]
    order: String,
}

/// Fills in what Azure fills in.
pub fn normalize(policy: &mut Properties) -> Result<()> {
    policy.retain(|_, value| !value.is_null());
    let mode = policy.get("indexingMode").and_then(Json::as_str).unwrap_or("consistent").to_ascii_lowercase();
    if !matches!(mode.as_str(), "consistent" | "lazy" | "none") {
        return Err(Error::invalid(format!("'{mode}' is not an indexing mode.")));
    }
    let is_on = mode != "none";
    policy.insert("indexingMode".into(), mode.into());
    policy.entry("automatic").or_insert(is_on.into());
    let [mut included, mut excluded] = ["includedPaths", "excludedPaths"].map(|name| match policy.shift_remove(name) {
        Some(Json::Array(entries)) => entries,
        other => other.into_iter().collect(),
    });
    if is_on {
        let has = |entries: &[Json], paths: &[&str]| {
            entries.iter().any(|entry| paths.iter().any(|path| entry["path"] == *path))
        };
        if !has(&included, &["/", "/*"]) && !has(&excluded, &["/", "/*"]) {
            if !included.is_empty() {
                return Err(Error::invalid(
                    "The special mandatory indexing path \"/\" is not provided in any of the path type sets.",
                ));
            }
            included.push(json!({"path": "/*"}));
        }
        if !has(&included, &[ETAG_PATH, "/_etag/?"]) && !has(&excluded, &[ETAG_PATH, "/_etag/?"]) {
            excluded.push(json!({"path": ETAG_PATH}));
        }
    } else if !included.is_empty() {
        return Err(Error::invalid("a policy whose indexing mode is 'none' cannot include paths."));
    }
    // Kinds and precisions of index have had no meaning since 2019.
    included.iter_mut().filter_map(Json::as_object_mut).for_each(|entry| _ = entry.shift_remove("indexes"));
    policy.extend([("includedPaths".into(), included.into()), ("excludedPaths".into(), excluded.into())]);
    Ok(())
}

impl IndexingPolicy {
    pub fn is_on(&self) -> bool {
        self.indexing_mode != "none"
    }

    /// Whether the policy lists this top-level property by name, as a computed one must be to have an index.
    pub fn names(&self, property: &str) -> bool {
        let is_it =
            |entry: &PathEntry| paths::steps(&entry.path).is_ok_and(|steps| steps.len() == 2 && steps[0] == property);
        self.is_on() && self.included_paths.iter().any(is_it)
    }

    pub fn indexes(&self) -> Result<Vec<Index>> {
        if !self.is_on() {
            return Ok(Vec::new());
        }
        if self.included_paths.len().max(self.excluded_paths.len()) > MAX_PATHS
            || self.composite_indexes.len() > MAX_COMPOSITE_INDEXES
        {
            return Err(Error::invalid(format!(
                "a policy takes {MAX_PATHS} paths of each kind, and {MAX_COMPOSITE_INDEXES} composite indexes."
            )));
        }
        let mut indexes = vec![Index::new(&Index::automatic().name, IndexKind::AllPaths(self.path_rules()?))];
        for composite in &self.composite_indexes {
            indexes.extend(composite_index(composite)?);
        }
        Ok(indexes)
    }

    pub fn spatial_indexes(&self) -> Result<Vec<Index>> {
        let index = |entry: &PathEntry| Ok(wildcard_path(&entry.path)?.0.map(|path| TermSource::Spatial(path).index()));
        self.spatial_indexes.iter().filter_map(|entry| index(entry).transpose()).collect()
    }

    /// The default policy gives no rules, so that it is the same index as the other APIs make.
    fn path_rules(&self) -> Result<Vec<PathRule>> {
        let mut rules = Vec::new();
        for (entries, include) in [(&self.included_paths, true), (&self.excluded_paths, false)] {
            for entry in entries {
                let (path, subtree) = wildcard_path(&entry.path)?;
                let path = path.filter(|path| !(include && path.0.is_empty()));
                rules.extend(path.map(|path| PathRule::new(path, subtree, include)));
            }
        }
        if !rules.is_empty() {
            rules.push(PathRule::new(Path::id(), false, true));
        }
        Ok(rules)
    }

    /// Whether a composite index has these paths in these directions, or all in the opposite ones.
    pub fn has_composite(&self, order: &[(Vec<String>, bool)]) -> bool {
        self.composite_indexes.iter().any(|composite| {
            let is_reversed =
                composite.first().zip(order.first()).is_some_and(|(own, wanted)| own.is_descending() != wanted.1);
            let serves = |(own, (steps, descending)): (&CompositePath, &(Vec<String>, bool))| {
                paths::steps(&own.path).is_ok_and(|own| own == *steps)
                    && (own.is_descending() != *descending) == is_reversed
            };
            composite.len() >= order.len() && composite.iter().zip(order).all(serves)
        })
    }
}

impl CompositePath {
    fn is_descending(&self) -> bool {
        self.order.eq_ignore_ascii_case("descending")
    }
}

/// The stored path before a final `?` or `*`, and whether everything below it is meant.
fn wildcard_path(text: &str) -> Result<(Option<Path>, bool)> {
    let mut steps = paths::steps(text)?;
    match steps.pop().as_deref() {
        None | Some("*") => Ok((paths::stored(steps), true)),
        Some("?") if !steps.is_empty() => Ok((paths::stored(steps), false)),
        _ => Err(Error::invalid(format!("the indexing path '{text}' must end with '/?' or '/*'."))),
    }
}

/// Nothing if a path is that of a system property. Queries in that order are then sorted as they run.
fn composite_index(composite: &[CompositePath]) -> Result<Option<Index>> {
    let has_wildcard = composite.iter().any(|part| part.path.ends_with(['*', '?']));
    if !(2..=MAX_COMPOSITE_PATHS).contains(&composite.len()) || has_wildcard {
        return Err(Error::invalid(format!(
            "a composite index takes 2 to {MAX_COMPOSITE_PATHS} paths, without wildcards."
        )));
    }
    let mut fields = Vec::new();
    for part in composite {
        if !(part.order.is_empty() || part.is_descending() || part.order.eq_ignore_ascii_case("ascending")) {
            return Err(Error::invalid("the order of a composite path is 'ascending' or 'descending'."));
        }
        let Some(path) = paths::stored(paths::steps(&part.path)?) else { return Ok(None) };
        // With its first field ascending, the index breaks ties in the direction of the first sort key, as SDKs expect.
        fields.push(SortField { path, descending: part.is_descending() != composite[0].is_descending() });
    }
    let described: Vec<_> = composite
        .iter()
        .map(|part| format!("{} {}", part.path, if part.is_descending() { "DESC" } else { "ASC" }))
        .collect();
    Ok(Some(Index::new(&format!("{COMPOSITE}{}", described.join(", ")), IndexKind::Fields(fields))))
}

/// What the name of a composite index starts with.
pub const COMPOSITE: &str = "composite ";
