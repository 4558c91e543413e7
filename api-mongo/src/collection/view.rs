//! Views: a named pipeline on a collection or on another view.

use orrery_core::value::{Record, Value};
use orrery_core::{Catalog, CatalogEdit, Database};

use super::Namespace;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;

const PREFIX: &str = "mongo.view.";
const MAX_NESTING: usize = 20;

/// A view, with the views under it resolved.
pub struct View {
    pub source: Namespace,
    pub stages: Vec<Value>,
    pub collation: Collation,
}

impl View {
    /// The options `viewOn`, `pipeline` and `collation`.
    pub fn spec<'a>(catalog: &'a Catalog, namespace: &Namespace) -> Option<&'a Record> {
        match catalog.database(&namespace.database).ok()?.annotations.get(&format!("{PREFIX}{}", namespace.name))? {
            Value::Record(spec) => Some(spec),
            _ => None,
        }
    }

    pub fn list(database: &Database) -> impl Iterator<Item = (&str, &Value)> {
        database.annotations.iter().filter_map(|(name, spec)| Some((name.strip_prefix(PREFIX)?, spec)))
    }

    /// Defines the view, or without a specification drops it.
    pub fn set(catalog: &mut CatalogEdit<'_>, namespace: &Namespace, spec: Option<Record>) -> Result<()> {
        let (annotations, name) =
            (catalog.annotate_database(&namespace.database)?, format!("{PREFIX}{}", namespace.name));
        match spec {
            Some(spec) => annotations.insert(name, spec.into()),
            None => annotations.remove(&name),
        };
        View::resolve(catalog, namespace).map(drop)
    }

    /// Nothing unless the name is a view's.
    #[inline]
    pub fn resolve(catalog: &Catalog, namespace: &Namespace) -> Result<Option<View>> {
        let mut view: Option<View> = None;
        for _ in 0..=MAX_NESTING {
            let source = view.as_ref().map_or(namespace, |view| &view.source);
            let is_collection = catalog.container(&source.database, &source.name).is_ok();
            let Some(spec) = (!is_collection).then(|| View::spec(catalog, source)).flatten() else { return Ok(view) };
            let mut options = Arguments::new("view", spec.clone());
            let mut stages: Vec<Value> = options.or_default("pipeline")?;
            stages.extend(view.into_iter().flat_map(|outer| outer.stages));
            let source = namespace.sibling(&options.required::<String>("viewOn")?);
            if source == *namespace {
                bail!(5, "View cycle detected at {namespace}");
            }
            view = Some(View { source, stages, collation: Collation::from_field(spec)? });
        }
        bail!(ViewDepthLimitExceeded, "View depth too deep or view cycle detected. Maximum depth is {MAX_NESTING}")
    }
}
