//! A core container seen as a collection: its options, its indexes, and how it is read and written.
//!
//! What the core has no word for is kept in annotations: `mongo.options` and `mongo.index.<name>` on a container, and
//! `mongo.view.<name>` on a database. A container that another API made has none, and works all the same.

pub mod define;
pub mod index;
mod namespace;
mod plan;
pub mod rules;
pub mod scan;
pub mod statistics;
pub mod view;
pub mod write;

use std::sync::{Arc, LazyLock};

pub use namespace::{Namespace, check_database_name};
use orrery_core::value::{Record, Value};
use orrery_core::{Catalog, Container};
use quick_cache::sync::Cache;

use self::index::IndexSpec;
use crate::error::{Result, bail};
use crate::language::collation::Collation;

const OPTIONS: &str = "mongo.options";
const CACHED_COLLECTIONS: usize = 1024;

pub struct Collection {
    pub container: Arc<Container>,
    /// As `listCollections` shows them.
    pub options: Record,
    pub collation: Collation,
    pub cap: Option<Cap>,
    /// `_id_` comes first.
    pub indexes: Vec<IndexSpec>,
}

/// The limits of a capped collection.
#[derive(Clone, Copy)]
pub struct Cap {
    pub bytes: u64,
    pub documents: u64,
}

impl Collection {
    /// A container's definition never changes in place, so its address names the parsed form that holds on to it.
    pub fn of(container: &Arc<Container>) -> Result<Arc<Collection>> {
        static PARSED: LazyLock<Cache<usize, Arc<Collection>>> = LazyLock::new(|| Cache::new(CACHED_COLLECTIONS));
        PARSED.get_or_insert_with(&Arc::as_ptr(container).addr(), || Collection::parse(container).map(Arc::new))
    }

    fn parse(container: &Arc<Container>) -> Result<Collection> {
        let options = options_of(container);
        let limit = |name| options.get(name).and_then(|limit| u64::try_from(limit.view().as_i64()?).ok());
        let cap = limit("size")
            .map(|bytes| Cap { bytes, documents: limit("max").filter(|max| *max > 0).unwrap_or(u64::MAX) });
        let collation = Collation::from_field(&options)?;
        Ok(Collection { container: container.clone(), indexes: index::list(container)?, collation, cap, options })
    }

    /// Nothing if there is no such collection. A view is an error: callers that can read one look for it first.
    #[inline]
    pub fn find(catalog: &Catalog, namespace: &Namespace) -> Result<Option<Arc<Collection>>> {
        match catalog.container(&namespace.database, &namespace.name) {
            Ok(container) => Collection::of(container).map(Some),
            Err(_) if view::View::spec(catalog, namespace).is_some() => {
                bail!(CommandNotSupportedOnView, "Namespace {namespace} is a view, not a collection")
            }
            Err(_) => Ok(None),
        }
    }

    pub fn get(catalog: &Catalog, namespace: &Namespace) -> Result<Arc<Collection>> {
        match Collection::find(catalog, namespace)? {
            Some(collection) => Ok(collection),
            None => bail!(NamespaceNotFound, "ns does not exist: {namespace}"),
        }
    }

    pub fn namespace(&self) -> Namespace {
        Namespace::of(&self.container)
    }

    pub fn index(&self, name: &str) -> Option<&IndexSpec> {
        self.indexes.iter().find(|index| index.name == name)
    }

    /// The index that a core index of this name is part of.
    pub fn index_behind(&self, name: &str) -> Option<&IndexSpec> {
        self.indexes.iter().find(|index| index.name == name || index.collated_name().as_deref() == Some(name))
    }

    /// The collation that a command asks for, or else the collection's own.
    pub fn collation_for(collection: Option<&Collection>, asked: Option<&Collation>) -> Collation {
        asked.or(collection.map(|collection| &collection.collation)).cloned().unwrap_or_default()
    }
}

fn options_of(container: &Container) -> Record {
    match container.annotations.get(OPTIONS) {
        Some(Value::Record(options)) => options.clone(),
        _ => Record::new(),
    }
}

/// Stays the same through a rename, and differs after a drop.
pub fn uuid(container_id: u32) -> Value {
    let digest = ring::digest::digest(&ring::digest::SHA256, &container_id.to_be_bytes());
    let bytes = *digest.as_ref().first_chunk().expect("a digest has 32 bytes");
    Value::Uuid(uuid::Builder::from_random_bytes(bytes).into_uuid().into_bytes())
}
