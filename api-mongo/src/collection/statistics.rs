//! The sizes that `collStats`, `dbStats` and their stages report. They count stored bytes, which are a little fewer
//! than BSON's, and the core does not keep the sizes of indexes apart.

use orrery_core::Reader;
use orrery_core::value::{Record, Value};

use super::Collection;
use crate::error::Result;
use crate::language::types::{count, record};

pub fn storage(reader: &Reader, collection: &Collection, scale: u64) -> Result<Record> {
    let (documents, bytes) = (reader.count(&collection.container, None)?, reader.stats(&collection.container)?.bytes);
    let index_sizes: Record = collection.indexes.iter().map(|index| (index.name.as_str(), Value::I32(0))).collect();
    let mut statistics = record! {
        "size": count(bytes / scale),
        "count": count(documents),
        "avgObjSize": count(bytes / documents.max(1)),
        "storageSize": count(bytes / scale),
        "capped": collection.cap.is_some(),
        "nindexes": count(collection.indexes.len()),
        "indexBuilds": Vec::new(),
        "totalIndexSize": 0,
        "indexSizes": index_sizes,
        "totalSize": count(bytes / scale),
        "scaleFactor": count(scale),
    };
    if let Some(cap) = collection.cap {
        statistics.push("max", collection.options.get("max").cloned().unwrap_or(0.into()));
        statistics.push("maxSize", count(cap.bytes / scale));
    }
    Ok(statistics)
}
