//! What CQL says of a keyspace or table beyond what the core knows. It is kept as JSON in their annotations.

use std::collections::BTreeMap;
use std::sync::Arc;

use orrery_core::catalog::Annotations;
use orrery_core::schema::{ColumnType, RecordType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::language::ast::IndexedPart;

const ANNOTATION: &str = "cassandra";

pub trait Settings: Serialize + DeserializeOwned + Default {
    /// The defaults for what another API made.
    fn read(annotations: &Annotations) -> Self {
        let stored = annotations.get(ANNOTATION).and_then(|json| json.as_str());
        stored
            .map(|json| serde_json::from_str(json).expect("settings are read as they were written"))
            .unwrap_or_default()
    }

    fn write(&self, annotations: &mut Annotations) {
        annotations.insert(ANNOTATION.into(), serde_json::to_string(self).expect("settings are JSON").into());
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyspaceSettings {
    pub replication: BTreeMap<String, String>,
    pub durable_writes: bool,
    /// Each after those that it uses.
    pub types: Vec<Arc<RecordType>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableSettings {
    pub id: [u8; 16],
    pub options: Options,
    pub compact: bool,
    /// The name of each column that is stored under another, by that stored name. Renaming rewrites no row.
    pub renamed: BTreeMap<String, String>,
    pub dropped: BTreeMap<String, DroppedColumn>,
    pub indexes: Vec<IndexSettings>,
    pub views: Vec<ViewSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DroppedColumn {
    pub column_type: ColumnType,
    pub is_static: bool,
    pub dropped_micros: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexSettings {
    pub name: String,
    /// The column's stored name.
    pub field: String,
    /// Nothing for a column that is not a collection.
    pub part: Option<IndexedPart>,
    /// How a storage-attached index was asked for; nothing for a plain secondary index.
    pub class: Option<String>,
    pub options: BTreeMap<String, String>,
}

/// Columns go by their stored names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewSettings {
    pub name: String,
    pub id: [u8; 16],
    pub partition: Vec<String>,
    /// Each with whether it descends.
    pub clustering: Vec<(String, bool)>,
    /// Nothing for all.
    pub selected: Option<Vec<String>>,
    pub where_clause: String,
    pub options: Options,
}

impl Settings for KeyspaceSettings {}
impl Settings for TableSettings {}

impl Default for KeyspaceSettings {
    fn default() -> KeyspaceSettings {
        let replication = [("class", "org.apache.cassandra.locator.SimpleStrategy"), ("replication_factor", "1")];
        let replication = replication.map(|(name, value)| (name.into(), value.into())).into();
        KeyspaceSettings { replication, durable_writes: true, types: Vec::new() }
    }
}
