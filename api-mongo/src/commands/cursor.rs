//! Batches of results, written straight into the reply, and the commands that continue and close cursors.

use std::time::{Duration, Instant};

use orrery_core::Reader;
use orrery_core::value::{Record, Value, ValueRef};

use super::call::Call;
use crate::changes::{Occurrence, Phase};
use crate::collection::Namespace;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::document::{Document, stream_of_records};
use crate::language::types::{array, record, timestamp};
use crate::state::{Cursor, Server, Snapshots, Source, Tail};
use crate::wire::encode::{BsonWriter, MAX_DOCUMENT_BYTES, Open};

pub const FIRST_BATCH_DOCUMENTS: usize = 101;
const DEFAULT_WAIT: Duration = Duration::from_secs(1);
/// A computed document may be a little larger than a stored one.
const MAX_RESULT_BYTES: usize = MAX_DOCUMENT_BYTES + (16 << 10);

/// The `cursor` field of a reply, while its documents are being written.
pub struct Batch<'a> {
    reply: &'a mut BsonWriter,
    cursor: Open,
    documents: Open,
    start: usize,
    count: usize,
    most: usize,
}

impl<'a> Batch<'a> {
    pub fn begin(reply: &'a mut BsonWriter, name: &str, most: usize) -> Batch<'a> {
        let (cursor, documents) = (reply.begin_document("cursor"), reply.begin_array(name));
        Batch { start: reply.bytes.len(), reply, cursor, documents, count: 0, most }
    }

    /// Empties the batch, for work that is run again.
    pub fn restart(&mut self) {
        self.reply.bytes.truncate(self.start);
        self.count = 0;
    }

    /// Says whether the document fitted.
    #[inline]
    pub fn push(&mut self, document: &Document) -> Result<bool> {
        self.push_with(|writer| document.write_fields(writer))
    }

    #[inline]
    fn push_with(&mut self, write_fields: impl FnOnce(&mut BsonWriter)) -> Result<bool> {
        if self.count == self.most {
            return Ok(false);
        }
        let before = self.reply.bytes.len();
        let open = self.reply.begin_document(itoa::Buffer::new().format(self.count));
        write_fields(self.reply);
        self.reply.end(open);
        match self.reply.bytes.len() - self.start {
            bytes @ MAX_RESULT_BYTES.. if self.count == 0 => {
                bail!(BSONObjectTooLarge, "a result of {bytes} bytes is too large")
            }
            MAX_DOCUMENT_BYTES.. if self.count > 0 => self.reply.bytes.truncate(before),
            _ => self.count += 1,
        }
        Ok(self.reply.bytes.len() > before)
    }

    /// Moves documents from the source until the batch is full, and says whether the source may have more.
    ///
    /// It does not look ahead, so a cursor ends at the same request as on mongod.
    pub fn fill(&mut self, source: &mut Source) -> Result<bool> {
        let Source::Query { documents, held_over, left, then } = source else { return Ok(true) };
        while *left > 0 {
            if self.count == self.most {
                return Ok(true);
            }
            let Some(document) = held_over.take().map(Ok).or_else(|| documents.next()).transpose()? else {
                let Some(tail) = then.take() else { break };
                *source = Source::Tail(tail);
                return Ok(true);
            };
            if !self.push(&document)? {
                *held_over = Some(document);
                return Ok(true);
            }
            *left -= 1;
        }
        Ok(false)
    }

    pub fn end(self, id: i64, namespace: &Namespace, extra: Option<(&str, Value)>) {
        self.reply.end(self.documents);
        extra.iter().for_each(|(name, value)| self.reply.field(name, value.view()));
        self.reply.field("id", ValueRef::I64(id));
        self.reply.joined("ns", &[&namespace.database, ".", &namespace.name]);
        self.reply.end(self.cursor);
    }
}

/// How a command wants its cursor.
pub struct Opening {
    pub namespace: Namespace,
    pub batch_size: usize,
    pub single_batch: bool,
    pub is_patient: bool,
}

impl Opening {
    /// Reads the option `cursor: {batchSize}`.
    pub fn from_option(namespace: Namespace, arguments: &mut Arguments, default_size: usize) -> Result<Opening> {
        let mut options = Arguments::new("cursor", arguments.or_default("cursor")?);
        let batch_size = options.count("batchSize")?.unwrap_or(default_size);
        options.finish().map(|()| Opening { namespace, batch_size, single_batch: false, is_patient: false })
    }
}

/// Answers with the first batch of what `start` gives, and keeps a cursor if there may be more.
///
/// `start` may put documents into the batch itself, and returns no source if those are all.
pub async fn open(
    call: &mut Call<'_>,
    opening: &Opening,
    mut start: impl FnMut(&Reader, &mut Batch<'_>) -> Result<Option<Source>>,
) -> Result<Record> {
    let started = call.request.time_limit.map(|_| Instant::now());
    let (mut batch, snapshots) = (Batch::begin(call.reply, "firstBatch", opening.batch_size), &call.server.snapshots);
    let first = call.access.read(|reader| {
        batch.restart();
        let Some(mut source) = start(reader, &mut batch)? else { return Ok((None, None)) };
        let has_more = batch.fill(&mut source)? && poll(&mut source, reader, snapshots, &mut batch)?;
        Ok((resume_token(&source), has_more.then_some(source)))
    });
    let (token, source) = first.await?;
    let cursor = source.filter(|_| !opening.single_batch).map(|source| Cursor {
        namespace: opening.namespace.clone(),
        source,
        budget: call.access.budget.clone(),
        time_left: call.request.time_limit.zip(started).map(|(limit, started)| limit.saturating_sub(started.elapsed())),
        session: call.request.session,
        transaction: call.request.transaction_number.filter(|_| call.request.is_in_transaction),
        is_patient: opening.is_patient,
    });
    let id = cursor.map_or(Ok(0), |cursor| call.server.cursors.add(cursor))?;
    let snapshot_time = call.access.snapshot.as_ref().map(|(_, time)| ("atClusterTime", timestamp(*time)));
    batch.end(id, &opening.namespace, token.or(snapshot_time));
    Ok(Record::new())
}

pub async fn open_listing(
    call: &mut Call<'_>,
    opening: &Opening,
    mut list: impl FnMut(&Reader) -> Result<Vec<Record>>,
) -> Result<Record> {
    open(call, opening, |reader, _| Ok(Some(Source::of(stream_of_records(reader.budget(), list(reader)?))))).await
}

fn resume_token(source: &Source) -> Option<(&'static str, Value)> {
    let Source::Changes(stream) = source else { return None };
    Some(("postBatchResumeToken", stream.follower.position.to_value()))
}

/// Reads what is new in the log, for a source that follows it. Says whether the source goes on.
fn poll(source: &mut Source, reader: &Reader, earlier: &Snapshots, batch: &mut Batch<'_>) -> Result<bool> {
    match source {
        Source::Query { .. } => Ok(true),
        Source::Changes(stream) => {
            stream.poll(reader, earlier, |event| batch.push_with(event)).map(|()| !stream.has_ended())
        }
        Source::Tail(tail) => {
            let Tail { follower, matcher, projection, newest, .. } = &mut **tail;
            follower.follow(reader, earlier, |_, occurrence| {
                let Occurrence::Item(container, _, orrery_core::feed::Event { before: None, after: Some(item), .. }) =
                    occurrence
                else {
                    return Ok(true);
                };
                if reader.get(container, &newest.replace(item.key()).unwrap_or_else(|| item.key()))?.is_none() {
                    bail!(
                        CappedPositionLost,
                        "CollectionScan died due to position in capped collection being deleted."
                    );
                }
                let document = Document::from(item);
                if !matcher.matches(document.root())? {
                    return Ok(true);
                }
                batch.push(&projection.iter().try_fold(document, |document, projection| projection.apply(document))?)
            })?;
            Ok(follower.position.phase == Phase::Running)
        }
    }
}

pub async fn get_more(call: &mut Call<'_>) -> Result<Record> {
    let Value::I64(id) = call.request.subject else {
        bail!(TypeMismatch, "BSON field 'getMore.getMore' must be a long")
    };
    let namespace = Namespace::new(call.request.database, &call.arguments.required::<String>("collection")?);
    let most = call.arguments.count("batchSize")?.filter(|size| *size > 0).unwrap_or(usize::MAX);
    call.arguments.finish()?;
    let (cursors, transaction) =
        (&call.server.cursors, call.request.transaction_number.filter(|_| call.request.is_in_transaction));
    let mut cursor = cursors.take(id, &namespace, call.request.session, transaction)?;
    call.access.budget = cursor.budget.clone();
    call.client.activity.switch_to(&cursor.budget);
    if !matches!(cursor.source, Source::Query { .. }) {
        // A throttle would end a change stream for good, so one that is open only pays.
        cursor.budget.restart();
        cursor.budget.carry_on();
    } else if let Err(refusal) = cursor.budget.resume().await {
        cursors.give_back(id, cursor);
        return Err(refusal.into());
    }

    let mut batch = Batch::begin(call.reply, "nextBatch", most);
    let result = next_batch(call.server, &mut cursor, &mut batch, call.request.time_limit).await;
    call.has_more = matches!(result, Ok(true));
    batch.end(if call.has_more { id } else { 0 }, &namespace, resume_token(&cursor.source));
    if call.has_more {
        cursors.give_back(id, cursor)
    } else {
        cursors.remove(id)
    }
    result.map(|_| Record::new())
}

async fn next_batch(
    server: &Server,
    cursor: &mut Cursor,
    batch: &mut Batch<'_>,
    wait: Option<Duration>,
) -> Result<bool> {
    let started = Instant::now();
    match cursor.source {
        Source::Query { then: None, .. } if wait.is_some() => {
            bail!(BadValue, "cannot set maxTimeMS on getMore command for a non-awaitData cursor")
        }
        Source::Query { .. } => cursor.budget.set_timeout(cursor.time_left),
        _ => return await_changes(server, cursor, batch, started + wait.unwrap_or(DEFAULT_WAIT)).await,
    }
    let has_more = server.context.store.blocking(|| batch.fill(&mut cursor.source)).await?;
    cursor.time_left = cursor.time_left.map(|left| left.saturating_sub(started.elapsed()));
    Ok(has_more)
}

async fn await_changes(server: &Server, cursor: &mut Cursor, batch: &mut Batch<'_>, deadline: Instant) -> Result<bool> {
    let Cursor { source, budget, .. } = cursor;
    let awaits_data = !matches!(source, Source::Tail(tail) if !tail.awaits_data);
    let mut commits = server.context.store.watch();
    budget.set_timeout(None);
    loop {
        commits.mark_unchanged();
        let (before, filling) = (&mut *source, &mut *batch);
        let look = server.context.store.read(budget, move |reader| {
            filling.restart();
            let mut after = before.following_copy();
            poll(&mut after, reader, &server.snapshots, filling).map(|has_more| (after, has_more))
        });
        let has_more;
        (*source, has_more) = look.await?;
        if batch.count > 0 || !has_more || !awaits_data || Instant::now() >= deadline {
            return Ok(has_more);
        }
        tokio::select! {
            () = server.context.shutdown.begun() => bail!(ShutdownInProgress, "The server is shutting down"),
            _ = tokio::time::timeout_at(deadline.into(), commits.changed()) => budget.check()?,
        }
        budget.excuse_wait();
    }
}

pub async fn kill_cursors(call: &mut Call<'_>) -> Result<Record> {
    let ids: Vec<i64> = call.arguments.required("cursors")?;
    call.arguments.finish()?;
    let (killed, not_found): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| call.server.cursors.kill(*id));
    Ok(record! {
        "cursorsKilled": array(killed),
        "cursorsNotFound": array(not_found),
        "cursorsAlive": Vec::new(),
        "cursorsUnknown": Vec::new(),
    })
}
