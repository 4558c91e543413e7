//! Commands that create, change, rename and drop collections, views and databases.

use orrery_core::CatalogEdit;
use orrery_core::value::{Record, Value};

use super::call::{self, Call};
use super::indexes;
use crate::changes::journal::{self, Entry};
use crate::collection::index::ID_INDEX;
use crate::collection::view::View;
use crate::collection::{Collection, Namespace, define};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::stage::{Step, split_stage};
use crate::language::types::{AsBson, Bson, count, record};
use crate::pipeline::is_stage;

pub async fn create(call: &mut Call<'_>) -> Result<Record> {
    let namespace = call.namespace()?;
    let (options, is_repeatable) = (creation_options(&mut call.arguments)?, !call.access.is_in_transaction());
    let create = |catalog: &mut CatalogEdit<'_>| {
        let collection =
            catalog.container(&namespace.database, &namespace.name).ok().map(Collection::of).transpose()?;
        let existing = collection.as_ref().map(|collection| &collection.options).or(View::spec(catalog, &namespace));
        if is_repeatable
            && existing.is_some_and(|existing| {
                Collation::SIMPLE.equal(Bson::Object(existing.view()), Bson::Object(options.view()))
            })
        {
            return Ok(());
        }
        if options.get("viewOn").is_none() {
            return define::create(
                catalog,
                &namespace.database,
                define::container(&namespace.name, options.clone(), Vec::new())?,
            );
        }
        define::check_name_is_free(catalog, &namespace)?;
        define::ensure_database(catalog, &namespace.database)?;
        journal::append(catalog, Entry::new("create", namespace.clone()).describing(options.clone()));
        View::set(catalog, &namespace, Some(options.clone()))
    };
    call.access.alter(create).await.map(|()| Record::new())
}

fn creation_options(arguments: &mut Arguments) -> Result<Record> {
    let mut options = Record::new();
    arguments.ignore(&["idIndex", "autoIndexId", "flags"]);
    if arguments.peek("viewOn").is_some() {
        options.push("pipeline", Vec::new());
        read_view_options(arguments, &mut options)?;
        options.0.reverse();
    } else {
        match (arguments.flag("capped")?, arguments.count("size")?, arguments.optional::<i64>("max")?) {
            (true, None, _) => bail!(InvalidOptions, "the 'size' field is required when 'capped' is true"),
            (true, Some(size), max) => {
                options = record! { "capped": true, "size": count(size) };
                options.0.extend(max.filter(|max| *max > 0).map(|max| ("max".into(), count(max))));
            }
            (false, ..) => {}
        }
        if let Some(mut series) = arguments.optional::<Record>("timeseries")? {
            if series.get("granularity").or(series.get("bucketMaxSpanSeconds")).is_none() {
                series.push("granularity", "seconds");
            }
            options.push("timeseries", series);
        }
        if let Some(clustered) = arguments.optional("clusteredIndex")? {
            options.push("clusteredIndex", clustered_index(Arguments::new("clusteredIndex", clustered))?);
        }
        define::read_options(arguments, &mut options)?;
    }
    options.0.extend(
        call::collation(arguments)?.and_then(|collation| collation.spec()).map(|spec| ("collation".into(), spec)),
    );
    arguments.finish().map(|()| options)
}

fn clustered_index(mut spec: Arguments) -> Result<Record> {
    let key = Value::from(record! { "_id": 1 });
    if !Collation::SIMPLE.equal(&spec.required::<Value>("key")?, &key) || !spec.flag("unique")? {
        bail!(
            InvalidIndexSpecificationOption,
            "The clusteredIndex option is only supported for key: {{_id: 1}}, unique: true"
        );
    }
    let name = spec.optional("name")?.unwrap_or_else(|| ID_INDEX.to_owned());
    spec.ignore(&["v"]);
    spec.finish().map(|()| record! { "v": 2, "key": key, "name": name, "unique": true })
}

fn read_view_options(arguments: &mut Arguments, options: &mut Record) -> Result<()> {
    arguments.optional::<String>("viewOn")?.into_iter().for_each(|source| options.set("viewOn", source));
    let Some(stages) = arguments.optional::<Vec<Value>>("pipeline")? else { return Ok(()) };
    for stage in &stages {
        match split_stage(stage)? {
            (name @ ("$out" | "$merge" | "$changeStream"), _) => {
                bail!(OptionNotSupportedOnView, "{name} cannot be used in a view definition")
            }
            (name, spec) if is_stage(name) || Step::parse(name, spec, &Default::default())?.is_some() => {}
            (name, _) => bail!(40324, "Unrecognized pipeline stage name: '{name}'"),
        }
    }
    options.set("pipeline", stages);
    Ok(())
}

pub async fn modify(call: &mut Call<'_>) -> Result<Record> {
    let (namespace, changes) = (call.namespace()?, call.arguments.rest());
    let modify = |catalog: &mut CatalogEdit<'_>| {
        let (mut arguments, mut reply) = (Arguments::new("collMod", changes.clone()), Record::new());
        if let Some(mut options) = View::spec(catalog, &namespace).cloned() {
            read_view_options(&mut arguments, &mut options)?;
            arguments.finish_with(72)?;
            journal::append(catalog, Entry::new("modify", namespace.clone()).describing(changes.clone()));
            return View::set(catalog, &namespace, Some(options)).map(|()| reply);
        }
        let collection = Collection::get(catalog, &namespace)?;
        let mut options = collection.options.clone();
        define::read_options(&mut arguments, &mut options)?;
        for (argument, option) in [("cappedSize", "size"), ("cappedMax", "max")] {
            match arguments.count(argument)? {
                Some(_) if collection.cap.is_none() => bail!(InvalidOptions, "Collection must be capped."),
                limit => limit.into_iter().for_each(|limit| options.set(option, count(limit))),
            }
        }
        let index_change = arguments.optional::<Record>("index")?;
        arguments.finish()?;
        catalog.alter_container(&collection.container, |container| {
            if let Some(change) = index_change {
                reply = indexes::modify(&collection, container, Arguments::new("collMod.index", change))?;
            }
            if options == collection.options { Ok(()) } else { define::set_options(container, options) }
        })?;
        journal::append(catalog, Entry::about("modify", &collection.container).describing(changes.clone()));
        Ok(reply)
    };
    call.access.alter(modify).await
}

pub async fn drop_collection(call: &mut Call<'_>) -> Result<Record> {
    let namespace = call.namespace()?;
    call.arguments.finish()?;
    let drop = |catalog: &mut CatalogEdit<'_>| {
        let collection = Collection::find(catalog, &namespace).ok().flatten();
        define::drop_named(catalog, &namespace)?;
        define::drop_database_if_unused(catalog, &namespace.database)?;
        Ok(collection.map_or_else(
            Record::new,
            |it| record! { "nIndexesWas": count(it.indexes.len()), "ns": namespace.to_string() },
        ))
    };
    call.access.alter_dropping(drop).await
}

pub async fn drop_database(call: &mut Call<'_>) -> Result<Record> {
    let name = call.request.database;
    call.arguments.finish()?;
    if call.request.subject.bson().whole() != Some(1) {
        bail!(IllegalOperation, "have to pass 1 as db parameter");
    }
    let drop = |catalog: &mut CatalogEdit<'_>| {
        if catalog.database(name).is_ok() {
            catalog
                .drop_database(name)?
                .containers()
                .for_each(|container| journal::append(catalog, Entry::about("drop", container)));
            journal::append(catalog, Entry::new("dropDatabase", Namespace::new(name, "")));
        }
        Ok(Record::new())
    };
    call.access.alter_dropping(drop).await
}

pub async fn rename(call: &mut Call<'_>) -> Result<Record> {
    let source = Namespace::parse(call.request.subject.as_str().unwrap_or_default())?;
    let (target, drops_target) =
        (Namespace::parse(&call.arguments.required::<String>("to")?)?, call.arguments.flag("dropTarget")?);
    call.arguments.ignore(&["stayTemp"]);
    call.arguments.finish()?;
    let rename = |catalog: &mut CatalogEdit<'_>| {
        let collection = Collection::get(catalog, &source)?;
        if source == target {
            bail!(IllegalOperation, "Can't rename a collection to itself");
        }
        if !drops_target {
            define::check_name_is_free(catalog, &target)?;
        }
        define::rename(catalog, &collection.container, &target)
    };
    call.access.alter_dropping(rename).await.map(|()| Record::new())
}
