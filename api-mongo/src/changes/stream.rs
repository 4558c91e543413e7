//! `$changeStream`: from what a [`Follower`] finds to the events that clients see.

use std::sync::Arc;

use orrery_core::feed::Event;
use orrery_core::value::{Record, Value};
use orrery_core::{Container, Item, Reader};

use super::follower::{Follower, Occurrence, Scope};
use super::journal::{Entry, namespace_record};
use super::shown::ShownEvent;
use super::token::{Phase, Token, from_timestamp, to_timestamp};
use super::{difference, split};
use crate::collection::define::IMAGES;
use crate::collection::{self, Collection, Namespace};
use crate::error::{Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::context::Context;
use crate::language::document::Document;
use crate::language::stage::{Step, split_stage};
use crate::language::types::{AsBson, Bson, date, record, timestamp};
use crate::mapping;
use crate::pipeline::is_stage;
use crate::state::Snapshots;
use crate::wire::encode::BsonWriter;

#[derive(Clone)]
pub struct ChangeStream {
    pub follower: Follower,
    after: Image,
    before: Image,
    is_expanded: bool,
    splits: bool,
    steps: Arc<[Step]>,
}

/// Which version of the document an update's event carries.
#[derive(Clone, Copy, PartialEq)]
enum Image {
    Off,
    Current,
    WhenAvailable,
    Required,
}

impl Image {
    fn parse(options: &mut Arguments, name: &str) -> Result<Image> {
        Ok(match (options.optional::<String>(name)?.as_deref(), name) {
            (None, _) | (Some("default"), "fullDocument") | (Some("off"), "fullDocumentBeforeChange") => Image::Off,
            (Some("updateLookup"), "fullDocument") => Image::Current,
            (Some("whenAvailable"), _) => Image::WhenAvailable,
            (Some("required"), _) => Image::Required,
            (Some(other), _) => {
                bail!(BadValue, "Enumeration value '{other}' for field '$changeStream.{name}' is not a valid value.")
            }
        })
    }
}

impl ChangeStream {
    /// `namespace` has an empty name for a stream on a database.
    pub fn open(
        reader: &Reader,
        namespace: &Namespace,
        spec: &Value,
        stages: &[Value],
        context: &Context,
    ) -> Result<ChangeStream> {
        let mut options = Arguments::of("$changeStream", spec, 50808)?;
        let scope =
            match (options.flag("allChangesForCluster")?, namespace.database == "admin", namespace.name.is_empty()) {
                (true, true, true) => Scope::Account,
                (true, ..) => bail!(InvalidOptions, "'allChangesForCluster' is only allowed on the 'admin' database"),
                (false, true, _) => {
                    bail!(InvalidNamespace, "$changeStream may not be opened on the internal admin database")
                }
                (false, false, true) => Scope::Database(namespace.database.to_string()),
                (false, false, false) => {
                    Collection::find(reader.catalog(), namespace).map(|_| Scope::Collection(namespace.clone()))?
                }
            };
        let mut token = |name| options.optional::<Value>(name)?.as_ref().map(Token::parse).transpose();
        let position =
            match (token("resumeAfter")?, token("startAfter")?, options.take("startAtOperationTime").as_ref().bson()) {
                (None, None, Bson::Missing) => Follower::present(reader),
                (None, None, Bson::Timestamp(time)) => Follower::position_at(from_timestamp(time), reader.catalog()),
                (None, None, _) => {
                    bail!(TypeMismatch, "BSON field '$changeStream.startAtOperationTime' must be a timestamp")
                }
                (Some(Token { phase: Phase::Invalidated, .. }), None, Bson::Missing) => {
                    bail!(
                        InvalidResumeToken,
                        "'resumeAfter' is not allowed from an invalidate notification; use 'startAfter'"
                    )
                }
                (None, Some(token @ Token { phase: Phase::Invalidated, .. }), Bson::Missing) => {
                    Token { phase: Phase::Running, ..token }
                }
                (Some(token), None, Bson::Missing) | (None, Some(token), Bson::Missing) => token,
                _ => bail!(40674, "Only one type of resume option is allowed, but multiple were found."),
            };
        let splits = matches!(stages.last().map(split_stage), Some(Ok(("$changeStreamSplitLargeEvent", _))));
        let stages = &stages[..stages.len() - usize::from(splits)];
        let stream = ChangeStream {
            splits,
            follower: Follower::new(scope, position, reader.catalog()),
            after: Image::parse(&mut options, "fullDocument")?,
            before: Image::parse(&mut options, "fullDocumentBeforeChange")?,
            is_expanded: options.flag("showExpandedEvents")?,
            steps: stages.iter().map(|stage| step(stage, context)).collect::<Result<_>>()?,
        };
        options.finish().map(|()| stream)
    }

    pub fn has_ended(&self) -> bool {
        self.follower.position.phase == Phase::Invalidated
    }

    /// Offers the new events, each as what writes its fields, until `take` declines one.
    pub fn poll(
        &mut self,
        reader: &Reader,
        earlier: &Snapshots,
        mut take: impl FnMut(&dyn Fn(&mut BsonWriter)) -> Result<bool>,
    ) -> Result<()> {
        let mut follower = self.follower.clone();
        // The last fragment that was taken, of an event whose others were not.
        let mut unfinished = Some(follower.position).filter(|position| position.fragment > 0);
        let mut offer = |token: Token, event: ShownEvent| {
            if self.steps.is_empty() && !self.splits {
                return take(&|writer| event.write_fields(writer));
            }
            let Some(event) = self.reshape(token, event.into_record())? else { return Ok(true) };
            let Some(fragments) = self.splits.then(|| split::fragments(event.root().whole(), token)).flatten() else {
                return take(&|writer| event.write_fields(writer));
            };
            for (after, fragment) in fragments.into_iter().skip(unfinished.map_or(0, |last| last.fragment.into())) {
                if !take(&|writer| writer.fields(fragment.view()))? {
                    return Ok(false);
                }
                unfinished = Some(after).filter(|after| after.fragment > 0);
            }
            Ok(true)
        };
        follower.follow(reader, earlier, |token, occurrence| match occurrence {
            Occurrence::Item(container, namespace, event) => {
                offer(token, self.item_event(reader, token, container, namespace, &event)?)
            }
            Occurrence::Catalog(entry) => {
                self.catalog_event(token, entry).map_or(Ok(true), |it| offer(token, it.into()))
            }
        })?;
        let last = Token { phase: Phase::Invalidated, ..follower.position };
        if follower.position.phase == Phase::Ending && offer(last, header(last, "invalidate").into())? {
            follower.position = last;
        }
        if let Some(last) =
            unfinished.filter(|last| (last.time, last.ordinal) >= (follower.position.time, follower.position.ordinal))
        {
            follower.position = last;
        }
        self.follower = follower;
        Ok(())
    }

    fn reshape(&self, token: Token, event: Record) -> Result<Option<Document>> {
        let event = self
            .steps
            .iter()
            .try_fold(Some(event.into()), |event, step| event.map_or(Ok(None), |event| step.apply(event)))?;
        if event.as_ref().is_some_and(|event| event.root().get("_id") != Some(token.to_value().view())) {
            let error = error!(
                ChangeStreamFatalError,
                "Encountered an event whose _id field, which contains the resume token, was modified by the pipeline"
            );
            return Err(error.labelled("NonResumableChangeStreamError"));
        }
        Ok(event)
    }

    fn item_event(
        &self,
        reader: &Reader,
        token: Token,
        container: &Arc<Container>,
        namespace: &Namespace,
        change: &Event,
    ) -> Result<ShownEvent> {
        let show = |item: &Item| mapping::show_body(item.body());
        let description = change.before.as_ref().zip(change.after.as_ref()).and_then(|(before, after)| {
            difference::describe(show(before).view(), show(after).view(), &change.note, self.is_expanded)
        });
        let (kind, item) = match (&change.before, &change.after) {
            (None, Some(item)) => ("insert", item),
            (Some(_), Some(item)) => (if description.is_some() { "update" } else { "replace" }, item),
            (Some(item), None) => ("delete", item),
            (None, None) => unreachable!("an event has a version"),
        };
        // The log always has both versions, but MongoDB shows them only where the collection asks for that.
        let image = |asked, version: &Item| match Collection::of(container)?.options.get(IMAGES) {
            Some(_) => Ok(Some(version.clone())),
            None if asked == Image::Required => {
                bail!(47, "Change stream was configured to require images, but {namespace} does not record them")
            }
            None => Ok(None),
        };
        let mut event = ShownEvent::from(header(token, kind));
        if self.is_expanded {
            event.fields.push("collectionUUID", collection::uuid(container.id));
        }
        match (&change.after, self.after) {
            (Some(after), _) if description.is_none() => event.push_full_document(Some(after.clone())),
            (None, _) | (_, Image::Off) => {}
            (Some(_), Image::Current) => {
                let current = reader.catalog().container_by_id(container.id).map(|it| reader.get(it, &item.key()));
                event.push_full_document(current.transpose()?.flatten());
            }
            (Some(after), asked) => event.push_full_document(image(asked, after)?),
        }
        let fields = &mut event.fields;
        fields.push("ns", namespace_record(namespace));
        fields.push("documentKey", document_key(container, item));
        fields.0.extend(description.map(|description| ("updateDescription".into(), description.into())));
        if let Some(before) = change.before.as_ref().filter(|_| self.before != Image::Off) {
            let before = image(self.before, before)?.map_or(Value::Null, |before| show(&before).into());
            fields.push("fullDocumentBeforeChange", before);
        }
        Ok(event)
    }

    fn catalog_event(&self, token: Token, entry: &Entry) -> Option<Record> {
        if !self.is_expanded && !matches!(entry.kind.as_str(), "drop" | "rename" | "dropDatabase") {
            return None;
        }
        let mut event = header(token, &entry.kind).with("ns", namespace_record(&entry.namespace));
        event.0.extend(entry.target().map(|target| ("to".into(), namespace_record(&target).into())));
        if self.is_expanded {
            event.0.extend(entry.container.map(|id| ("collectionUUID".into(), collection::uuid(id))));
            event.0.extend(
                (!entry.description.is_empty())
                    .then(|| ("operationDescription".into(), entry.description.clone().into())),
            );
        }
        Some(event)
    }
}

fn step(stage: &Value, context: &Context) -> Result<Step> {
    let (name, spec) = split_stage(stage)?;
    match Step::parse(name, spec, context)? {
        Some(step) => Ok(step),
        None if is_stage(name) => {
            bail!(IllegalOperation, "{name} is not permitted in a $changeStream pipeline")
        }
        None => bail!(40324, "Unrecognized pipeline stage name: '{name}'"),
    }
}

fn header(token: Token, kind: &str) -> Record {
    let (cluster_time, wall_time) = (timestamp(to_timestamp(token.time)), date(token.time.time().millis()));
    record! { "_id": token.to_value(), "operationType": kind, "clusterTime": cluster_time, "wallTime": wall_time }
}

fn document_key(container: &Container, item: &Item) -> Record {
    let shard_key = container.partition_key.iter().filter(|path| !path.is_id());
    let fields = shard_key.filter_map(|path| {
        Some((mapping::shown_path(path).to_string(), mapping::show(path.get(item.body())?).into_value()))
    });
    fields.collect::<Record>().with("_id", mapping::show(item.id()).into_value())
}
