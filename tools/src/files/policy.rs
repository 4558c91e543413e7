//! A container's policies, as users write them. A server passes over a name that it does not know, so a mistyped one
//! would quietly index every path, or leave a key that is not unique.

use std::path::Path;

use serde_json::{Map, Value as Json};

use super::read_document;
use crate::Result;
use crate::item::excerpt;

const INDEXING: &str = "indexingPolicy";

/// The names that the object in this property, or each object in its list, may have.
fn members(owner: &str) -> Option<&'static [&'static str]> {
    Some(match owner {
        INDEXING => &[
            "indexingMode",
            "automatic",
            "includedPaths",
            "excludedPaths",
            "compositeIndexes",
            "spatialIndexes",
            "fullTextIndexes",
            "vectorIndexes",
        ],
        "compositeIndexes" => &["path", "order"],
        "partitionKey" => &["paths", "kind", "version", "systemKey"],
        "uniqueKeyPolicy" => &["uniqueKeys"],
        "vectorEmbeddingPolicy" => &["vectorEmbeddings"],
        "changeFeedPolicy" => &["retentionDuration"],
        "conflictResolutionPolicy" => &["mode", "conflictResolutionPath", "conflictResolutionProcedure"],
        _ => return None,
    })
}

/// Checks the value of one of a container's properties.
pub fn check_names(owner: &str, value: &Json) -> Result<()> {
    match (members(owner), value) {
        (Some(_), Json::Array(list)) => list.iter().try_for_each(|element| check_names(owner, element)),
        (Some(known), Json::Object(object)) => object.iter().try_for_each(|(name, member)| {
            if !known.contains(&name.as_str()) {
                return Err(format!("in {owner}, '{}' is not one of {}", excerpt(name), known.join(", ")));
            }
            check_names(name, member)
        }),
        _ => Ok(()),
    }
}

/// An indexing policy, alone or within a container's properties.
pub fn read_indexing(path: &Path) -> Result<Json> {
    let mut document: Map<String, Json> = read_document(path)?;
    let policy = document.remove(INDEXING).unwrap_or_else(|| document.into());
    check_names(INDEXING, &policy).map_err(|cause| format!("{}: {cause}", path.display()))?;
    Ok(policy)
}
