//! Creates, changes and drops collections, as edits of the catalog.

use orrery_core::catalog::{Annotations, Order};
use orrery_core::value::{Path, Record, Value};
use orrery_core::{AfterField, CatalogEdit, Check, Container};

use super::index::{self, IndexSpec};
use super::view::View;
use super::{Namespace, OPTIONS, check_database_name, options_of, rules};
use crate::changes::journal::{self, Entry};
use crate::error::{Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::filter::Matcher;
use crate::language::path::FieldPath;
use crate::language::types::record;
use crate::mapping::stored_path;

pub const VALIDATOR: &str = "validator";
pub const IMAGES: &str = "changeStreamPreAndPostImages";
const TIME_FIELD: &str = "timeField";
/// Marks a database that came into being with its first collection, and so goes with its last.
const IMPLICIT: &str = "mongo.implicit";

/// Checks the options of `create` or `collMod`, and puts them among `options`.
pub fn read_options(arguments: &mut Arguments, options: &mut Record) -> Result<()> {
    for name in [VALIDATOR, IMAGES, "storageEngine", "indexOptionDefaults"] {
        arguments.optional::<Record>(name)?.into_iter().for_each(|value| options.set(name, value));
    }
    if let Some(images) = options.get(IMAGES) {
        let mut images = Arguments::of(IMAGES, images, 14)?;
        let is_enabled: bool = images.required("enabled")?;
        images.finish()?;
        if is_enabled { options.set(IMAGES, record! { "enabled": true }) } else { drop(options.remove(IMAGES)) }
    }
    for (name, allowed) in
        [("validationLevel", &["off", "moderate", "strict"][..]), ("validationAction", &["warn", "error"])]
    {
        match arguments.optional::<String>(name)? {
            Some(value) if allowed.contains(&value.as_str()) => options.set(name, value),
            Some(value) => bail!(BadValue, "Enumeration value '{value}' for field '{name}' is not a valid value."),
            None => {}
        }
    }
    match arguments.take("expireAfterSeconds") {
        Some(_) if options.get("timeseries").is_none() => {
            bail!(InvalidOptions, "'expireAfterSeconds' is only supported on time-series collections")
        }
        Some(off) if off.as_str() == Some("off") => drop(options.remove("expireAfterSeconds")),
        Some(seconds) => options.set("expireAfterSeconds", i64::from(index::check_life(&Record::new(), &seconds)?)),
        None => {}
    }
    options.0.retain(|(name, value)| name != VALIDATOR || *value != Record::new().into());
    Ok(())
}

/// Stores the options, and gives the core the rules that follow from them.
pub fn set_options(container: &mut Container, options: Record) -> Result<()> {
    let collation = Collation::from_field(&options)?;
    let text = |name| options.get(name).and_then(Value::as_str);
    container.checks.retain(|check| check.name != VALIDATOR && check.name != TIME_FIELD);
    if let Some(Value::Record(filter)) = options.get(VALIDATOR) {
        Matcher::parse(filter, &Context::collated(collation.clone()))?;
        if text("validationLevel") != Some("off") && text("validationAction") != Some("warn") {
            let rule = rules::validator(filter, text("validationLevel") != Some("moderate"), &collation);
            container.checks.push(Check { name: VALIDATOR.into(), rule });
        }
    }
    if let Some(series) = options.get("timeseries") {
        let field = series.view().get(TIME_FIELD).and_then(|field| field.as_str());
        let field = field.ok_or_else(|| error!(40414, "BSON field 'create.timeseries.timeField' is missing"))?;
        let is_date = Record::new().with(field, record! { "$type": "date" });
        container.checks.push(Check { name: TIME_FIELD.into(), rule: rules::filter(&is_date, &collation) });
        let (path, seconds) = (stored_path(&FieldPath::checked(field)?), options.get("expireAfterSeconds"));
        container.expiry.after_fields.retain(|policy| policy.path != path);
        let life = seconds.and_then(|seconds| seconds.view().as_i64()).map(|seconds| AfterField {
            path,
            seconds,
            filter: None,
        });
        container.expiry.after_fields.extend(life);
    }
    container.annotations.insert(OPTIONS.into(), options.into());
    Ok(())
}

/// The definition of a new collection.
pub fn container(name: &str, options: Record, shard_key: Vec<Path>) -> Result<Container> {
    let mut container = Container::new(name, shard_key);
    let mut id_index = IndexSpec::from_request(index::id_spec(), &Collation::from_field(&options)?)?;
    if let Some(Value::Record(clustered)) = options.get("clusteredIndex") {
        container.order = Order::Key;
        id_index.spec = clustered.clone().with("clustered", true);
    }
    id_index.add_to(&mut container);
    set_options(&mut container, options)?;
    Ok(container)
}

pub fn ensure_database(catalog: &mut CatalogEdit<'_>, name: &str) -> Result<()> {
    if catalog.database(name).is_err() {
        check_database_name(name)?;
        catalog.create_database(name, Annotations::from([(IMPLICIT.into(), true.into())]))?;
    }
    Ok(())
}

pub fn check_name_is_free(catalog: &CatalogEdit<'_>, namespace: &Namespace) -> Result<()> {
    namespace.check()?;
    if catalog.container(&namespace.database, &namespace.name).is_ok() || View::spec(catalog, namespace).is_some() {
        bail!(NamespaceExists, "Collection {namespace} already exists.");
    }
    Ok(())
}

pub fn create(catalog: &mut CatalogEdit<'_>, database: &str, container: Container) -> Result<()> {
    check_name_is_free(catalog, &Namespace::new(database, &container.name))?;
    ensure_database(catalog, database)?;
    let container = catalog.create_container(database, container)?;
    let description = options_of(&container).with("idIndex", index::id_spec());
    journal::append(catalog, Entry::about("create", &container).describing(description));
    Ok(())
}

/// Creates a plain collection, unless the name is taken. Says whether it did.
pub fn ensure(catalog: &mut CatalogEdit<'_>, namespace: &Namespace) -> Result<bool> {
    let is_missing = super::Collection::find(catalog, namespace)?.is_none();
    if is_missing {
        create(catalog, &namespace.database, container(&namespace.name, Record::new(), Vec::new())?)?;
    }
    Ok(is_missing)
}

/// Drops a collection or a view, if there is one.
pub fn drop_named(catalog: &mut CatalogEdit<'_>, namespace: &Namespace) -> Result<()> {
    if let Ok(container) = catalog.container(&namespace.database, &namespace.name).cloned() {
        catalog.drop_container(&container)?;
        journal::append(catalog, Entry::about("drop", &container));
    } else if View::spec(catalog, namespace).is_some() {
        View::set(catalog, namespace, None)?;
        journal::append(catalog, Entry::new("drop", namespace.clone()));
    }
    Ok(())
}

pub fn drop_database_if_unused(catalog: &mut CatalogEdit<'_>, name: &str) -> Result<()> {
    let is_unused = |database: &&std::sync::Arc<orrery_core::Database>| {
        database.containers().next().is_none() && database.annotations.keys().eq([IMPLICIT])
    };
    if catalog.database(name).ok().filter(is_unused).is_some() {
        catalog.drop_database(name)?;
    }
    Ok(())
}

/// Renames a collection, in place of any other of that name.
pub fn rename(catalog: &mut CatalogEdit<'_>, container: &Container, target: &Namespace) -> Result<()> {
    let mut description = record! { "to": journal::namespace_record(target) };
    if let Ok(replaced) = catalog.container(&target.database, &target.name).cloned() {
        catalog.drop_container(&replaced)?;
        description.push("dropTarget", super::uuid(replaced.id));
        journal::append(catalog, Entry::about(journal::REPLACED, &replaced));
    }
    check_name_is_free(catalog, target)?;
    ensure_database(catalog, &target.database)?;
    catalog.rename_container(container, &target.database, &target.name)?;
    journal::append(catalog, Entry::about("rename", container).describing(description));
    drop_database_if_unused(catalog, &container.database)
}
