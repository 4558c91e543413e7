//! Runs the statements of an `insert`, `update` or `delete`.
//!
//! Statements share one commit until it grows large, and a statement on many documents may span several. Each commit of
//! a retryable write stores the progress so far, so that a repeated request carries on where the first one stopped.

use std::sync::Arc;

use bson::RawDocument;
use orrery_core::Key;
use orrery_core::value::Record;
use orrery_core::value::Value;

use super::call::Call;
use super::sessions::Receipt;
use crate::collection::Collection;
use crate::collection::scan::Scan;
use crate::collection::write::Writer;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::document::Document;
use crate::language::types::{count, record};

pub const MAX_BATCH_STATEMENTS: usize = 100_000;
const COMMIT_BYTES: usize = 4 << 20;
/// More statements than this take too long for an async worker.
const MAX_INLINE_STATEMENTS: usize = 64;
/// Further write errors keep their code and lose their details, so that the reply stays within a document's size.
const MAX_DETAILED_ERRORS: usize = 1000;

#[derive(Clone, Default)]
pub struct Progress {
    /// The statement to run next.
    pub next: usize,
    pub matched: u64,
    pub modified: u64,
    pub upserted: Vec<Value>,
    errors: Vec<Value>,
    /// The documents that the next statement has yet to visit, and how many of them are done.
    unvisited: Option<(Arc<[Key]>, usize)>,
}

impl Progress {
    pub fn into_reply(self, is_update: bool) -> Record {
        let mut reply = record! { "n": count(self.matched) };

        let lists = [("upserted", self.upserted), ("writeErrors", self.errors)];
        reply.0.extend(
            lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| (name.into(), list.into())),
        );
        reply.0.extend(is_update.then(|| ("nModified".into(), count(self.modified))));
        reply
    }

    fn to_receipt(&self) -> Record {
        self.clone().into_reply(true).with("next", count(self.next))
    }

    fn from_receipt(receipt: Record) -> Result<Progress> {
        let mut receipt = Arguments::new("receipt", receipt);
        let mut number = |name| receipt.count(name).map(Option::unwrap_or_default);
        let (next, matched, modified) = (number("next")?, number("n")? as u64, number("nModified")? as u64);
        let (upserted, errors) = (receipt.or_default("upserted")?, receipt.or_default("writeErrors")?);
        Ok(Progress { next, matched, modified, upserted, errors, unvisited: None })
    }
}

/// What one statement works with.
pub struct Turn<'a, 'w> {
    pub writer: &'a mut Writer<'w>,
    pub collection: Option<&'a Arc<Collection>>,
    pub progress: &'a mut Progress,
    commit_bytes: usize,
    is_retryable: bool,
}

pub fn statements<'a>(call: &mut Call<'a>) -> Result<Vec<&'a RawDocument>> {
    match call.request.batch.take() {
        Some(batch) if (1..=MAX_BATCH_STATEMENTS).contains(&batch.len()) => Ok(batch),
        Some(batch) => bail!(
            InvalidLength,
            "Write batch sizes must be between 1 and {MAX_BATCH_STATEMENTS}. Got {} operations.",
            batch.len()
        ),
        None => bail!(
            40414,
            "BSON field '{}' is missing but a required field",
            call.request.batch_name().unwrap_or_default()
        ),
    }
}

/// `statement` runs the one that the progress names. `creates` says whether a missing collection is to be made.
pub async fn run(
    call: &mut Call<'_>,
    statements: usize,
    creates: bool,
    statement: impl Fn(&mut Turn<'_, '_>) -> Result<()>,
) -> Result<Progress> {
    let (namespace, receipt, is_in_transaction) =
        (call.namespace()?, Receipt::of(&call.request), call.access.is_in_transaction());
    let stops_at_error = call.arguments.optional("ordered")?.unwrap_or(true) || is_in_transaction;
    let skips_validation = call.arguments.flag("bypassDocumentValidation")?;
    call.arguments.ignore(&["bypassEmptyTsReplacement", "stmtId", "stmtIds"]);
    call.arguments.finish()?;
    if statements > MAX_INLINE_STATEMENTS {
        call.access.budget.expect_long();
    }
    let mut committed = Progress::default();
    while committed.next < statements {
        // A large commit keeps losing to small ones on the same documents, so each attempt is smaller than the last.
        let mut sizes = std::iter::successors(Some(COMMIT_BYTES), |bytes| Some((bytes / 4).max(1)));
        let commit = call.access.write_to(&namespace, creates, |writer, collection| {
            let kept = receipt.as_ref().map_or(Ok(None), |receipt| receipt.read(writer.transaction))?;
            let mut progress = kept
                .map(Progress::from_receipt)
                .transpose()?
                .filter(|kept| kept.next > committed.next)
                .unwrap_or_else(|| committed.clone());
            writer.transaction.skip_checks(skips_validation);
            let commit_bytes = sizes.next().filter(|_| !is_in_transaction).unwrap_or(usize::MAX);
            let mut turn =
                Turn { writer, collection, progress: &mut progress, commit_bytes, is_retryable: receipt.is_some() };
            while turn.progress.next < statements && !turn.is_full() {
                turn.run(&statement, stops_at_error.then_some(statements))?;
            }
            if let Some(receipt) = receipt.as_ref().filter(|_| writer.transaction.size_bytes() > 0) {
                receipt.keep(writer.transaction, &progress.to_receipt());
            }
            Ok(progress)
        });
        committed = commit.await?;
    }
    Ok(committed)
}

impl Turn<'_, '_> {
    fn is_full(&self) -> bool {
        self.writer.transaction.size_bytes() >= self.commit_bytes
    }

    /// After an error, the batch goes on at `after_error`, or else with the next statement.
    fn run(&mut self, statement: impl Fn(&mut Turn<'_, '_>) -> Result<()>, after_error: Option<usize>) -> Result<()> {
        let budget = self.writer.transaction.budget();
        budget.tick()?;
        // Each statement is throttled by itself, but not once some of its writes are committed.
        if self.progress.unvisited.is_none() {
            budget.next_operation()
        } else {
            budget.carry_on()
        }
        match statement(self) {
            Ok(()) => self.progress.next += usize::from(self.progress.unvisited.is_none()),
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) => {
                let Progress { next, errors, unvisited, .. } = &mut *self.progress;
                let error = if errors.len() < MAX_DETAILED_ERRORS {
                    error
                } else {
                    crate::error::Error::new(error.code(), String::new())
                };
                errors.push(error.into_write_error(*next).into());
                (*next, *unvisited) = (after_error.unwrap_or(*next + 1), None);
            }
        }
        Ok(())
    }

    /// Visits the first match, or all of them, and says whether there was any. It pauses when the commit is full.
    pub fn for_each_match(
        &mut self,
        scan: &Scan,
        is_multiple: bool,
        visit: impl Fn(&mut Writer<'_>, &mut Progress, &Document) -> Result<()>,
    ) -> Result<bool> {
        let Some(collection) = self.collection else { return Ok(false) };
        let visit = |turn: &mut Self, document: &Document| {
            visit(turn.writer, turn.progress, document).map(|()| turn.progress.matched += 1)
        };
        if !is_multiple {
            return scan
                .first(self.writer.transaction, collection)?
                .map_or(Ok(false), |found| visit(self, &found).map(|()| true));
        }
        if self.is_retryable {
            bail!(InvalidOptions, "Cannot use (or request) retryable writes with multi=true");
        }
        if let Some((keys, done)) = self.progress.unvisited.take() {
            for (index, key) in keys.iter().enumerate().skip(done) {
                if self.is_full() {
                    self.progress.unvisited = Some((keys, index));
                    break;
                }
                // It may have changed since the scan found it.
                match self.writer.transaction.get(&collection.container, key)?.map(Document::from) {
                    Some(document) if scan.matcher.matches(document.root())? => visit(self, &document)?,
                    _ => {}
                }
            }
            return Ok(true);
        }
        let (mut found_any, mut later, mut memory) = (false, Vec::new(), self.writer.transaction.budget().memory());
        for document in scan.run(self.writer.transaction, collection)?.0 {
            let document = document?;
            found_any = true;
            match document.item().filter(|_| self.is_full()) {
                Some(item) => memory.grow(size_of::<Key>()).map(|()| later.push(item.key()))?,
                None => visit(self, &document)?,
            }
        }
        self.progress.unvisited = (!later.is_empty()).then(|| (later.into(), 0));
        Ok(found_any)
    }
}
