//! `insert`, `update`, `delete` and `findAndModify`.

use std::sync::Arc;

use orrery_core::Reader;
use orrery_core::value::{Record, Value};

use super::batch::{self, Progress, Turn};
use super::call::{self, Call};
use super::sessions::Receipt;
use crate::collection::Collection;
use crate::collection::scan::{Hint, Scan};
use crate::collection::write::Writer;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::Document;
use crate::language::filter::Matcher;
use crate::language::projection::Projection;
use crate::language::sort::Sort;
use crate::language::types::{AsBson, count, record};
use crate::language::update::Update;
use crate::mapping;
use crate::wire::decode::{self, MAX_DEPTH};

/// Which documents a statement is about.
pub struct Selector {
    filter: Record,
    sort: Record,
    hint: Option<Hint>,
    collation: Option<Collation>,
    upserts: bool,
}

impl Selector {
    pub fn new(filter: Record, options: &mut Arguments) -> Result<Selector> {
        Ok(Selector {
            filter,
            sort: Record::new(),
            hint: Hint::parse(options.take("hint"))?,
            collation: call::collation(options)?,
            upserts: options.flag("upsert")?,
        })
    }

    pub fn compile(
        &self,
        reader: &Reader,
        collection: Option<&Arc<Collection>>,
        variables: &Record,
    ) -> Result<(Scan, Context)> {
        let collation = Collection::collation_for(collection.map(Arc::as_ref), self.collation.as_ref());
        let context = Context::new(collation, reader.budget().clone()).with_let(variables)?;
        if self.upserts && self.filter.get("$expr").is_some() {
            bail!(QueryFeatureNotAllowed, "$expr is not allowed in the query predicate for an upsert");
        }
        let sort = (!self.sort.is_empty()).then(|| Sort::parse(&self.sort, &context.collation)).transpose()?;
        Ok((Scan { sort, hint: self.hint.clone(), ..Scan::of(Matcher::for_scan(&self.filter, &context)?) }, context))
    }
}

pub async fn insert(call: &mut Call<'_>) -> Result<Record> {
    let documents = batch::statements(call)?;
    let progress = batch::run(call, documents.len(), true, |turn| {
        let collection = turn.collection.expect("it is created if it is missing");
        let body = mapping::store_raw(documents[turn.progress.next], collection.container.schema.is_some())?;
        turn.writer.insert(collection, body.record())?;
        turn.progress.matched += 1;
        Ok(())
    });
    Ok(progress.await?.into_reply(false))
}

struct UpdateStatement {
    selector: Selector,
    update: Value,
    array_filters: Vec<Record>,
    is_multiple: bool,
}

/// Reads each statement's options.
fn parse_all<T>(
    call: &mut Call<'_>,
    owner: &'static str,
    parse: impl Fn(&mut Arguments) -> Result<T>,
) -> Result<Vec<T>> {
    let statement = |raw| {
        let mut options = Arguments::new(owner, decode::record(raw, MAX_DEPTH)?);
        parse(&mut options).and_then(|statement| options.finish().map(|()| statement))
    };
    batch::statements(call)?.into_iter().map(statement).collect()
}

pub async fn update(call: &mut Call<'_>) -> Result<Record> {
    let variables: Record = call.arguments.or_default("let")?;
    let statements = parse_all(call, "update.updates", |options| {
        let (filter, update) = (options.required("q")?, options.required("u")?);

        Ok(UpdateStatement {
            update,
            is_multiple: options.flag("multi")?,
            array_filters: options.or_default("arrayFilters")?,
            selector: Selector::new(filter, options)?,
        })
    })?;
    if let [
        UpdateStatement {
            selector: Selector { filter, hint: None, collation: None, .. },
            update: Value::Record(_),
            ..
        },
    ] = &statements[..]
        && variables.is_empty()
    {
        call.access.expect_one(&call.namespace()?, filter);
    }
    let creates = statements.iter().any(|statement| statement.selector.upserts);
    let progress = batch::run(call, statements.len(), creates, |turn| {
        update_one(&statements[turn.progress.next], &variables, turn)
    });
    Ok(progress.await?.into_reply(true))
}

fn update_one(statement: &UpdateStatement, variables: &Record, turn: &mut Turn<'_, '_>) -> Result<()> {
    let (scan, context) = statement.selector.compile(turn.writer.transaction, turn.collection, variables)?;
    let update = Update::parse(statement.update.clone(), &statement.array_filters, &context)?;
    if statement.is_multiple && matches!(update, Update::Replace(_)) {
        bail!(FailedToParse, "multi update is not supported for replacement-style update");
    }
    let Some(collection) = turn.collection else { return Ok(()) };
    let found_any = turn.for_each_match(&scan, statement.is_multiple, |writer, progress, document| {
        let changed = writer.update(collection, document, &update, &scan.matcher)?.is_some();
        progress.modified += u64::from(changed || update.always_modifies());
        Ok(())
    })?;
    if !found_any && statement.selector.upserts {
        let id = mapping::show(turn.writer.upsert(collection, &update, &scan.matcher)?.id()).into_value();
        let Progress { next, matched, upserted, .. } = &mut *turn.progress;
        *matched += 1;
        upserted.push(record! { "index": count(*next), "_id": id }.into());
    }
    Ok(())
}

pub async fn delete(call: &mut Call<'_>) -> Result<Record> {
    let variables: Record = call.arguments.or_default("let")?;
    let statements =
        parse_all(call, "delete.deletes", |options| match options.required::<Value>("limit")?.bson().whole() {
            Some(limit @ (0 | 1)) => Ok((Selector::new(options.required("q")?, options)?, limit == 0)),
            _ => bail!(FailedToParse, "The limit field in delete objects must be 0 or 1"),
        })?;
    let progress = batch::run(call, statements.len(), false, |turn| {
        let (selector, is_multiple) = &statements[turn.progress.next];
        let (scan, _) = selector.compile(turn.writer.transaction, turn.collection, &variables)?;
        let Some(collection) = turn.collection else { return Ok(()) };
        turn.for_each_match(&scan, *is_multiple, |writer, _, document| writer.delete(collection, document)).map(drop)
    });
    Ok(progress.await?.into_reply(false))
}

struct FindAndModify {
    selector: Selector,
    /// Without one, the document is removed.
    update: Option<Value>,
    array_filters: Vec<Record>,
    fields: Record,
    variables: Record,
    returns_new: bool,
}

pub async fn find_and_modify(call: &mut Call<'_>) -> Result<Record> {
    let (namespace, receipt) = (call.namespace()?, Receipt::of(&call.request));
    let skips_validation = call.arguments.flag("bypassDocumentValidation")?;
    let command = FindAndModify::parse(&mut call.arguments)?;
    let write = call.access.write_to(&namespace, command.selector.upserts, |writer, collection| {
        if let Some(reply) = receipt.as_ref().map_or(Ok(None), |receipt| receipt.read(writer.transaction))? {
            return Ok(reply);
        }
        writer.transaction.skip_checks(skips_validation);
        let (reply, has_written) = command.run(writer, collection)?;
        receipt.iter().filter(|_| has_written).for_each(|receipt| receipt.keep(writer.transaction, &reply));
        Ok(reply)
    });
    write.await
}

impl FindAndModify {
    fn parse(arguments: &mut Arguments) -> Result<FindAndModify> {
        let command = FindAndModify {
            selector: Selector {
                sort: arguments.or_default("sort")?,
                ..Selector::new(arguments.or_default("query")?, arguments)?
            },
            update: arguments.optional("update")?,
            array_filters: arguments.or_default("arrayFilters")?,
            fields: arguments.or_default("fields")?,
            variables: arguments.or_default("let")?,
            returns_new: arguments.flag("new")?,
        };
        match (arguments.flag("remove")?, &command.update) {
            (true, Some(_)) | (false, None) => {
                bail!(FailedToParse, "Either an update or remove=true must be specified")
            }
            (true, None) if command.selector.upserts || command.returns_new => {
                bail!(FailedToParse, "Cannot specify remove=true with upsert or new")
            }
            _ => arguments.finish().map(|()| command),
        }
    }

    /// The reply, and whether anything was written.
    fn run(&self, writer: &mut Writer<'_>, collection: Option<&Arc<Collection>>) -> Result<(Record, bool)> {
        let (scan, context) = self.selector.compile(writer.transaction, collection, &self.variables)?;
        let projection = Projection::for_find(&self.fields, &scan.matcher, &context)?;
        let update =
            self.update.clone().map(|update| Update::parse(update, &self.array_filters, &context)).transpose()?;
        let found = collection.map_or(Ok(None), |collection| scan.first(writer.transaction, collection))?;
        let mut outcome = record! { "n": i32::from(found.is_some()) };
        outcome.0.extend(update.as_ref().map(|_| ("updatedExisting".into(), found.is_some().into())));
        let (shown, has_written) = match (collection, found, &update) {
            (Some(collection), Some(found), None) => writer.delete(collection, &found).map(|()| (Some(found), true))?,
            (Some(collection), Some(found), Some(update)) => {
                let updated = writer.update(collection, &found, update, &scan.matcher)?;
                (Some(updated.clone().filter(|_| self.returns_new).map_or(found, Document::from)), updated.is_some())
            }
            (Some(collection), None, Some(update)) if self.selector.upserts => {
                let inserted = writer.upsert(collection, update, &scan.matcher)?;
                outcome.set("n", 1);
                outcome.push("upserted", mapping::show(inserted.id()).into_value());
                (self.returns_new.then(|| inserted.into()), true)
            }
            _ => (None, false),
        };
        let value = shown
            .map(|document| projection.apply(document))
            .transpose()?
            .map_or(Value::Null, |it| it.into_record().into());
        Ok((record! { "lastErrorObject": outcome, "value": value }, has_written))
    }
}
