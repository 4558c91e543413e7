//! COPY. A few rows are ordinary insertions, and many are a [load](orrery_core::load).

use std::collections::VecDeque;
use std::sync::Arc;

use orrery_core::load::{Load, Loading};
use orrery_core::value::{Encoded, ValueRef};
use orrery_core::{Budget, Container};
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use tokio::task::JoinHandle;

use super::copy_input::{Input, PIECE_BYTES, Parser, in_line};
use super::staging::{Batch, insert_all, refused_load};
use super::{Prepared, Request, Session};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::language::check::{Command, CopyFormat, CopyIn};
use crate::language::plan::{Node, OutputColumn};
use crate::wire::Link;
use crate::wire::copy::write_line;
use crate::wire::response::{Encoding, Tag, put, put_directly};

/// A load costs some ten syncs, and empties the cache of items. From this much memory on, it is quicker all the same.
const LOAD_BYTES: usize = 12 << 20;
const CHUNK_BYTES: usize = 1 << 20;
/// A guess. An item holds its key, and the names of its columns.
const STORED_BYTES_PER_BYTE: usize = 4;
const MAX_THREADS: usize = 6;
/// An empty table has nothing to copy, so staging soon pays.
const STAGE_EMPTY_TABLE_BYTES: usize = 4 << 20;
/// What a transaction holds for each row, beyond two copies of its body.
const ROW_OVERHEAD_BYTES: usize = 400;

impl Session {
    pub(super) async fn copy_out(
        &mut self,
        node: &Node,
        columns: &[OutputColumn],
        format: &CopyFormat,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<Tag> {
        put(&mut link.out, CopyOutResponse::new(0, columns.len() as i16, vec![0; columns.len()]));
        if format.has_header {
            let name = |at: usize, out: &mut Vec<u8>| {
                out.extend_from_slice(columns[at].name.as_bytes());
                Ok(true)
            };
            put_directly(&mut link.out, b'd', |out| {
                write_line(&CopyFormat { always_quoted: Vec::new(), ..format.clone() }, columns.len(), name, out)
            })?;
        }
        let rows =
            self.read(node, columns, Request { encoding: Encoding::Copy(format), ..request }, budget, link).await?;
        put(&mut link.out, CopyDone::new());
        Ok(Tag("COPY", Some(rows)))
    }

    pub(super) async fn copy_in(
        &mut self,
        copy: &CopyIn,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<Tag> {
        self.check_may_write("COPY FROM")?;
        budget.caller().check_may_write()?;
        let (scene, store, table) = (self.scene(), self.store().clone(), &copy.table);
        let environment = scene.environment(&[]);
        let mut parser = Parser::new(copy, &environment, store.clock());
        let (mut held, mut memory, stage_at) = (Batch::new(), budget.memory(), self.stage_at(copy, budget).await?);
        let mut input = Input::start(copy, budget, link).await?;
        let mut load_at = table.is_native().then(|| LOAD_BYTES.min(budget.memory_limit_bytes() / 4));
        let rows = loop {
            let Some(chunk) = input.next(PIECE_BYTES).await? else {
                self.in_transaction(budget, |transaction| insert_all(transaction, table, &held, &scene)).await?;
                break input.rows;
            };
            parser.each_body(chunk, |number, body| {
                Ok(memory.grow(body.as_bytes().len() + ROW_OVERHEAD_BYTES).map(|()| held.push((number, body)))?)
            })?;
            if load_at.take_if(|bytes| memory.used_bytes() > *bytes).is_some()
                && let Some(loading) = self.transaction().await?.begin_load(&table.container)?
            {
                drop(memory);
                self.load(request.prepared, loading, held, &mut input).await?;
                break input.rows;
            }
            if load_at.is_none() && memory.used_bytes() > stage_at {
                drop(memory);
                self.load_staged(&mut parser, held, &mut input).await?;
                break input.rows;
            }
        };
        self.block.iter_mut().for_each(|block| block.forget_writes());
        Ok(Tag("COPY", Some(rows)))
    }

    /// Reads the rest of the rows on several threads, and adds all to the transaction as one load.
    async fn load(
        &mut self,
        prepared: &Arc<Prepared>,
        empty: Loading,
        held: Batch,
        input: &mut Input<'_>,
    ) -> Result<()> {
        let (scene, store, table) = (self.scene(), self.store().clone(), &input.copy.table);
        let mut first = empty.another();
        let start = || {
            held.into_iter().try_for_each(|(number, body)| push(&mut first, table, number, &body))?;
            Ok::<_, Error>(first.finish()?)
        };
        let mut load = store.blocking(start).await?;
        // Numbers from a sequence, and the ids of rows without a key, follow the order of the lines.
        let threads = match prepared.plan.uses_sequences || table.id_columns.is_empty() {
            true => 1,
            false => std::thread::available_parallelism().map_or(1, |cores| MAX_THREADS.min(cores.get() + 1)),
        };
        let chunk_bytes = CHUNK_BYTES.min(input.budget.memory_limit_bytes() / 32);
        let mut parts = VecDeque::<JoinHandle<Result<Load>>>::new();
        loop {
            let chunk = input.next(chunk_bytes).await?;
            while let Some(part) = (chunk.is_none() || parts.len() >= threads).then(|| parts.pop_front()).flatten() {
                let part = part.await.map_err(|_| Error::from(orrery_core::Error::Cancelled))??;
                store.blocking(|| load.absorb(part)).await?;
            }
            let Some(chunk) = chunk else { break };
            let (prepared, scene, store, mut part) = (prepared.clone(), scene.clone(), store.clone(), empty.another());
            parts.push_back(tokio::task::spawn_blocking(move || {
                let Command::CopyIn(copy) = &prepared.plan.command else { unreachable!("only COPY has a load") };
                part.reserve(chunk_bytes * STORED_BYTES_PER_BYTE);
                Parser::new(copy, &scene.environment(&[]), store.clock())
                    .each_body(chunk, |number, body| push(&mut part, &copy.table, number, &body))?;
                Ok(part.finish()?)
            }));
        }
        let transaction = self.transaction().await?;
        let added = store.blocking(|| transaction.add_load(load)).await;
        added.map_err(|refused| match refused_load(refused, table, &scene) {
            (error, Some(number)) => in_line(error, table, number),
            (error, None) => error,
        })
    }

    /// For an engine that takes no loads.
    async fn load_staged(&mut self, parser: &mut Parser<'_>, held: Batch, input: &mut Input<'_>) -> Result<()> {
        let (table, budget) = (&input.copy.table, input.budget);
        let same = |_: &_, item: &orrery_core::Item| Ok(ValueRef::Record(item.body()).encode());
        let mut loader = self.rewrite(table, Container::clone(&table.container), budget, same).await?;
        let mut bodies = held;
        loop {
            for (number, body) in bodies.drain(..) {
                loader.push(number, body);
                if loader.is_full() {
                    self.send_batch(&mut loader, budget).await?;
                }
            }
            let Some(chunk) = input.next(PIECE_BYTES).await? else { return self.finish_loading(loader, budget).await };
            parser.each_body(chunk, |number, body| {
                bodies.push((number, body));
                Ok(())
            })?;
        }
    }

    /// How much is held before it is staged. Staging copies the table's rows and fails if others write to it
    /// meanwhile, so a table that has any waits for as long as the memory allows.
    async fn stage_at(&self, copy: &CopyIn, budget: &Budget) -> Result<usize> {
        if !copy.table.is_native() || !self.may_stage() {
            return Ok(usize::MAX);
        }
        let stats = self.store().read(&self.store().budget(), |reader| reader.stats(&copy.table.container)).await?;
        let most = budget.memory_limit_bytes() / 2;
        Ok(if stats.items == 0 { most.min(STAGE_EMPTY_TABLE_BYTES) } else { most })
    }
}

fn push(loading: &mut Loading, table: &Table, number: u64, body: &Encoded) -> Result<()> {
    loading.push(number, body.record()).map_err(|error| in_line(error.into(), table, number))
}
