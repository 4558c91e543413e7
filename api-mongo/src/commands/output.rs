//! `$out` and `$merge`, which write a pipeline's results batch by batch.

use std::sync::Arc;

use orrery_core::Container;
use orrery_core::query::Row;
use orrery_core::value::{Record, Value};

use super::aggregate::Aggregation;
use super::call::Call;
use crate::collection::scan::Scan;
use crate::collection::write::Writer;
use crate::collection::{Collection, Namespace, define};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::context::{Context, Definitions};
use crate::language::document::{Document, Documents};
use crate::language::filter::Matcher;
use crate::language::path::FieldPath;
use crate::language::stage::split_stage;
use crate::language::types::{AsBson, record};
use crate::language::update::Update;

const BATCH_BYTES: usize = 2 << 20;

pub struct Output {
    target: Namespace,
    /// Without one, the results take the place of the target.
    merge: Option<Merge>,
    skips_validation: bool,
}

struct Merge {
    on: Vec<FieldPath>,
    when_matched: WhenMatched,
    when_not_matched: WhenNotMatched,
}

enum WhenMatched {
    Replace,
    KeepExisting,
    Merge,
    Fail,
    Pipeline { stages: Value, variables: Record },
}

enum WhenNotMatched {
    Insert,
    Discard,
    Fail,
}

fn target(spec: &Value, source: &Namespace) -> Result<Namespace> {
    if let Some(name) = spec.as_str() {
        return Ok(source.sibling(name));
    }
    let mut options = Arguments::of("$out", spec, 16990)?;
    let database = options.optional("db")?.unwrap_or_else(|| source.database.to_string());
    let target = Namespace::new(&database, &options.required::<String>("coll")?);
    options.finish().map(|()| target)
}

impl Output {
    /// Takes the pipeline's last stage, if that writes.
    pub fn take_from(aggregation: &mut Aggregation, skips_validation: bool) -> Result<Option<Output>> {
        let source = &aggregation.namespace;
        let (target, merge) = match aggregation.stages.last().map(split_stage).transpose()? {
            Some(("$out", spec)) => (target(spec, source)?, None),
            Some(("$merge", spec)) => {
                let mut options = match spec {
                    Value::String(_) => Arguments::new("$merge", record! { "into": spec.clone() }),
                    _ => Arguments::of("$merge", spec, 51182)?,
                };
                (target(&options.required("into")?, source)?, Some(Merge::parse(options)?))
            }
            _ => return Ok(None),
        };
        aggregation.stages.pop();
        Ok(Some(Output { target, merge, skips_validation }))
    }

    pub async fn run(&self, call: &mut Call<'_>, aggregation: &Aggregation) -> Result<()> {
        let start = call
            .access
            .read(|reader| Ok((aggregation.open(reader)?.0, aggregation.pipeline(reader)?.context().clone())));
        let (documents, context) = start.await?;
        if self.merge.is_some() {
            return self.write_all(call, &self.target, documents, &context).await;
        }
        // The results gather under another name, so that the target changes all at once or not at all.
        let staging = self.target.sibling(&format!("tmp.agg_out.{}", uuid::Uuid::new_v4()));
        let create_staging = call.access.alter(|catalog| {
            self.target.check()?;
            let mut definition = match Collection::find(catalog, &self.target)? {
                Some(existing) if existing.cap.is_some() => {
                    bail!(17152, "{} is capped so it can't be used for $out", self.target)
                }
                Some(existing) => Container::clone(&existing.container),
                None => define::container("", Record::new(), Vec::new())?,
            };
            definition.name = staging.name.to_string();
            define::create(catalog, &staging.database, definition)
        });
        create_staging.await?;
        let written = self.write_all(call, &staging, documents, &context).await;
        let conclude = call.access.alter_dropping(|catalog| match &written {
            Ok(()) => define::rename(catalog, &Collection::get(catalog, &staging)?.container, &self.target),
            Err(_) => define::drop_named(catalog, &staging),
        });
        conclude.await.and(written)
    }

    async fn write_all(
        &self,
        call: &mut Call<'_>,
        target: &Namespace,
        mut documents: Documents,
        context: &Context,
    ) -> Result<()> {
        loop {
            let batch = call.access.store().blocking(|| next_batch(&mut documents)).await?;
            if batch.is_empty() {
                return Ok(());
            }
            let write = call.access.write_to(target, true, |writer, collection| {
                let collection = collection.expect("it is created if it is missing");
                writer.transaction.skip_checks(self.skips_validation);
                batch.iter().try_for_each(|document| match &self.merge {
                    Some(merge) => merge.apply(writer, collection, document.clone(), context),
                    None => writer.insert_record(collection, document.clone()).map(drop),
                })
            });
            write.await?;
        }
    }
}

fn next_batch(documents: &mut Documents) -> Result<Vec<Record>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some(document) = documents.next().transpose()?
    {
        bytes += batch.push_mut(document.into_record()).size_bytes();
    }
    Ok(batch)
}

impl Merge {
    fn parse(mut options: Arguments) -> Result<Merge> {
        let on = match options.peek("on") {
            Some(Value::Sequence(_)) => options.required("on")?,
            _ => vec![options.optional("on")?.unwrap_or_else(|| String::from("_id"))],
        };
        let variables = options.optional::<Record>("let")?;
        let when_matched = match options.take("whenMatched").unwrap_or("merge".into()) {
            stages @ Value::Sequence(_) => {
                let mut variables = variables.unwrap_or_default();
                if variables.get("new").is_some_and(|new| new.as_str() != Some("$$ROOT")) {
                    bail!(51273, "'let' may not define a value for the reserved 'new' variable other than '$$ROOT'");
                }
                variables.set("new", "$$ROOT");
                WhenMatched::Pipeline { stages, variables }
            }
            _ if variables.is_some() => bail!(51199, "Cannot use 'let' variables unless 'whenMatched' is a pipeline"),
            mode => match mode.as_str() {
                Some("replace") => WhenMatched::Replace,
                Some("keepExisting") => WhenMatched::KeepExisting,
                Some("merge") => WhenMatched::Merge,
                Some("fail") => WhenMatched::Fail,
                _ => bail!(BadValue, "{} is not a valid value for '$merge.whenMatched'", mode.bson()),
            },
        };
        let when_not_matched = match options.optional::<String>("whenNotMatched")?.as_deref() {
            None | Some("insert") => WhenNotMatched::Insert,
            Some("discard") => WhenNotMatched::Discard,
            Some("fail") => WhenNotMatched::Fail,
            Some(mode) => bail!(BadValue, "'{mode}' is not a valid value for '$merge.whenNotMatched'"),
        };
        options.finish()?;
        Ok(Merge {
            on: on.iter().map(|name| FieldPath::checked(name)).collect::<Result<_>>()?,
            when_matched,
            when_not_matched,
        })
    }

    fn apply(
        &self,
        writer: &mut Writer<'_>,
        collection: &Arc<Collection>,
        result: Record,
        context: &Context,
    ) -> Result<()> {
        let existing = self.find_match(writer, collection, &result, context)?;
        match (existing, &self.when_matched, &self.when_not_matched) {
            (None, _, WhenNotMatched::Insert) | (Some(_), WhenMatched::Fail, _) => {
                writer.insert_record(collection, result).map(drop)
            }
            (None, _, WhenNotMatched::Discard) | (Some(_), WhenMatched::KeepExisting, _) => Ok(()),
            (None, _, WhenNotMatched::Fail) => {
                bail!(13113, "$merge could not find a matching document in the target collection")
            }
            (Some(existing), WhenMatched::Replace, _) => {
                writer.update(collection, &existing, &Update::Replace(result), &Matcher::default()).map(drop)
            }
            (Some(existing), WhenMatched::Merge, _) => {
                let mut merged = existing.clone().into_record();
                result.into_iter().for_each(|(name, value)| merged.set(&name, value));
                writer.replace(collection, &existing, merged).map(drop)
            }
            (Some(existing), WhenMatched::Pipeline { stages, variables }, _) => {
                let context = context.bind(&Definitions::parse(variables, context)?, &result.into())?;
                writer
                    .update(collection, &existing, &Update::parse(stages.clone(), &[], &context)?, &Matcher::default())
                    .map(drop)
            }
        }
    }

    fn find_match(
        &self,
        writer: &Writer<'_>,
        collection: &Arc<Collection>,
        result: &Record,
        context: &Context,
    ) -> Result<Option<Document>> {
        let shard_key = collection.container.partition_key.iter().map(crate::mapping::shown_path);
        let is_by_id = matches!(&self.on[..], [only] if only.is_id());
        let on: Vec<_> = self.on.iter().cloned().chain(shard_key.filter(|path| is_by_id && !path.is_id())).collect();
        let is_on_key =
            |fields: &[(FieldPath, bool)]| fields.len() == on.len() && fields.iter().all(|(path, _)| on.contains(path));
        if !on.iter().any(FieldPath::is_id)
            && !collection.indexes.iter().any(|index| index.has("unique") && is_on_key(&index.fields))
        {
            bail!(51183, "Cannot find index to verify that join fields will be unique");
        }
        let mut filter = Record::new();
        for path in &on {
            match path.get(result.into()) {
                None if path.is_id() => return Ok(None),
                Some(value) if value.as_sequence().is_some() => {
                    bail!(51185, "$merge write error: 'on' field '{path}' is an array")
                }
                Some(value) if path.is_id() || !value.bson().is_nullish() => {
                    filter.push(path.to_string(), record! { "$eq": value })
                }
                _ => bail!(
                    51132,
                    "$merge write error: 'on' field '{path}' cannot be missing, null, undefined or an array"
                ),
            }
        }
        Scan::of(Matcher::parse(&filter, context)?).first(writer.transaction, collection)
    }
}
