//! Queries. A short one runs inline and whole; any other streams, pausing while the client catches up.

use std::borrow::Cow;

use orrery_core::{Budget, Reader, Store};

use super::{Request, Scene, Session};
use crate::error::{Error, Result};
use crate::execute::write::Written;
use crate::execute::{self, Rows, explain};
use crate::language::check::{Command, Plan};
use crate::language::expression::{Environment, Frame};
use crate::language::plan::{Node, OutputColumn};
use crate::types::Row;
use crate::wire::response::{Encoding, Tag};
use crate::wire::{FLUSH_BYTES, Link};

/// Writes a query's rows.
pub struct Output<'a> {
    pub columns: &'a [OutputColumn],
    pub encoding: Encoding<'a>,
    pub environment: &'a Environment<'a>,
    pub rows: u64,
    /// The rows too, if they are wanted and are few enough to be sent at once.
    pub kept: Option<Vec<Row>>,
}

impl Output<'_> {
    /// Writes until there is enough to send, or `most` rows in all. Returns whether the rows have ended.
    pub fn fill(&mut self, rows: &mut Rows<'_>, most: u64, out: &mut Vec<u8>) -> Result<bool> {
        let full = out.len() + FLUSH_BYTES;
        while out.len() < full && self.rows < most {
            // A visit may take several rows, which a portal's limit does not allow.
            let has_more = match most {
                u64::MAX => rows.visit_next(|row| self.write(row, out))?,
                _ => rows.next().map(|row| self.write(Cow::Owned(row?), out)).transpose()?.is_some(),
            };
            if !has_more {
                return Ok(true);
            }
        }
        self.kept = None;
        Ok(false)
    }

    fn write(&mut self, row: Cow<'_, Row>, out: &mut Vec<u8>) -> Result<()> {
        self.encoding.write(&row, self.columns, self.environment, out)?;
        self.rows += 1;
        if let Some(kept) = &mut self.kept {
            kept.push(row.into_owned());
        }
        Ok(())
    }
}

impl Session {
    pub(super) async fn query(
        &mut self,
        node: &Node,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<u64> {
        self.read(node, request.prepared.plan.columns.as_deref().unwrap_or_default(), request, budget, link).await
    }

    pub(super) async fn read(
        &mut self,
        node: &Node,
        columns: &[OutputColumn],
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<u64> {
        let (scene, encoding) = (self.scene(), request.encoding);
        let context = &scene.server.context;
        let environment = scene.environment(request.parameters);
        if self.reads_in_transaction() {
            return Box::pin(self.read_in_block(node, columns, request, &scene, link)).await;
        }
        let (start, usage, mut attempts) = (link.out.len(), budget.usage(), 0);
        let whole = |reader: &Reader| {
            attempts += 1;
            link.out.truncate(start);
            if attempts == 1 {
                let environment = environment.reading(Some(reader));
                if let Some(row) = execute::point_read(node, &Frame::new(&environment))? {
                    row.iter().try_for_each(|row| encoding.write(row, columns, &environment, &mut link.out))?;
                    return Ok(Ok(row.is_some().into()));
                }
                let mut output = Output { columns, encoding, environment: &environment, rows: 0, kept: None };
                if output.fill(&mut execute::open(node, &Frame::new(&environment))?, u64::MAX, &mut link.out)? {
                    return Ok(Ok(output.rows));
                }
            }
            Ok::<_, Error>(Err(Box::new(kept(reader, &request.prepared.plan, budget)?)))
        };
        match context.store.read(budget, whole).await? {
            Ok(rows) => Ok(rows),
            Err(reader) => {
                link.out.truncate(start);
                budget.reset_usage(usage);
                let environment = environment.reading(Some(&reader));
                let mut output = Output { columns, encoding, environment: &environment, rows: 0, kept: None };
                Box::pin(stream(&context.store, node, &mut output, link)).await.map(|()| output.rows)
            }
        }
    }

    async fn read_in_block(
        &mut self,
        node: &Node,
        columns: &[OutputColumn],
        request: Request<'_>,
        scene: &Scene,
        link: &mut Link,
    ) -> Result<u64> {
        let (reads_own_writes, environment) =
            (self.reads_own_writes(&request.prepared.plan), scene.environment(request.parameters));
        let (streamed, count, kept) = {
            let environment = environment.reading(Some(self.transaction().await?));
            let kept = reads_own_writes.then(Vec::new);
            let mut output = Output { columns, encoding: request.encoding, environment: &environment, rows: 0, kept };
            (stream(&scene.server.context.store, node, &mut output, link).await, output.rows, output.kept)
        };
        match kept.filter(|_| streamed.is_ok()) {
            Some(returned) => self.open_block().remember(request, scene, &Written { count, returned }),
            None if reads_own_writes => self.open_block().forget_writes(),
            None => {}
        }
        streamed.map(|()| count)
    }

    /// A reader of what the next statement would see, which can be kept.
    pub(super) async fn snapshot(&mut self, plan: &Plan, budget: &Budget) -> Result<Reader> {
        if self.reads_own_writes(plan) {
            self.open_block().forget_writes();
        }
        if !self.reads_in_transaction() {
            return self.store().read(budget, |reader| kept(reader, plan, budget)).await;
        }
        let (scene, context) = (self.scene(), self.server.context.clone());
        let transaction = self.transaction().await?;
        // A transaction does not depend on what its fork reads, so a serializable one is told to.
        let read = plan
            .containers
            .iter()
            .filter_map(|id| scene.schema.catalog.container_by_id(*id))
            .filter(|_| scene.is_serializable);
        let depend =
            || read.clone().try_for_each(|it| transaction.count(it, it.partition(&[]).ok().as_ref()).map(drop));
        context.store.briefly(depend).await?;
        Ok(transaction.fork(budget))
    }

    pub(super) async fn explain(
        &mut self,
        command: &Command,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<Tag> {
        let (reader, scene) = (self.snapshot(&request.prepared.plan, budget).await?, self.scene());
        let environment = scene.environment(request.parameters);
        for row in self.store().blocking(|| explain::explain(command, &environment.reading(Some(&reader)))).await? {
            request.encoding.write(
                &row,
                request.prepared.plan.columns.as_deref().unwrap_or_default(),
                &environment,
                &mut link.out,
            )?;
        }
        Ok(Tag("EXPLAIN", None))
    }
}

/// An engine may fix a snapshot's parts as they are read, and the store checks that they fit only while its closure
/// runs. Asking for the sizes of the plan's tables fixes them all.
fn kept(reader: &Reader, plan: &Plan, budget: &Budget) -> Result<Reader> {
    let mut containers = plan.containers.iter().filter_map(|id| reader.catalog().container_by_id(*id));
    containers.try_for_each(|container| reader.stats(container).map(drop))?;
    Ok(reader.fork(budget))
}

async fn stream<'a>(store: &Store, node: &'a Node, output: &mut Output<'a>, link: &mut Link) -> Result<()> {
    let environment = output.environment;
    let start = || {
        let mut rows = execute::open(node, &Frame::new(environment))?;
        output.fill(&mut rows, u64::MAX, &mut link.out).map(|has_ended| (rows, has_ended))
    };
    let (mut rows, mut has_ended) = store.blocking(start).await?;
    while !has_ended {
        link.flush().await?;
        has_ended = store.blocking(|| output.fill(&mut rows, u64::MAX, &mut link.out)).await?;
    }
    Ok(())
}
