//! Results that a client takes a few rows at a time. A query's rows borrow its plan and its reader, so a task of its own
//! holds all three, and works when it is asked to.

use std::sync::Arc;

use orrery_core::Budget;
use tokio::sync::{mpsc, oneshot};

use super::read::Output;
use super::{Prepared, Request, Session};
use crate::error::{Error, Result};
use crate::execute;
use crate::language::check::Command;
use crate::language::expression::Frame;
use crate::types::Datum;
use crate::wire::response::{Encoding, Formats, Tag};
use crate::wire::{Link, message_bytes};

/// Messages, how many rows they hold, and whether they are the last.
type Batch = (Vec<u8>, u64, bool);

pub enum Cursor {
    /// It is asked for so many rows at most.
    Query(mpsc::Sender<(u64, oneshot::Sender<Result<Batch>>)>, Budget),
    /// Another statement has run to its end, and these of its messages are left.
    Finished(bytes::Bytes, Tag),
}

impl Session {
    pub async fn open_cursor(
        &mut self,
        prepared: &Arc<Prepared>,
        parameters: &[Datum],
        formats: &Formats,
    ) -> Result<Cursor> {
        self.check_not_failed()?;
        if !matches!(prepared.plan.command, Command::Query(_)) {
            let (request, mut link) =
                (Request { prepared, parameters, encoding: Encoding::Rows(formats), is_last: false }, Link::default());
            return self.execute(request, &mut link).await.map(|tag| Cursor::Finished(link.out.into(), tag));
        }
        let budget = self.server.context.budget(&self.peer);
        let reader = self.snapshot(&prepared.plan, &budget).await?;
        let (scene, store, (sender, mut requests)) = (self.scene(), self.store().clone(), mpsc::channel(1));
        let (prepared, parameters, formats, cursor) =
            (prepared.clone(), parameters.to_vec(), formats.clone(), Cursor::Query(sender, budget));
        orrery_core::Attendance::spawn(async move {
            let (Command::Query(node), Some(columns)) = (&prepared.plan.command, &prepared.plan.columns) else {
                return;
            };
            let environment = scene.environment(&parameters);
            let (environment, mut rows) = (environment.reading(Some(&reader)), None);
            while let Some((most, reply)) = requests.recv().await {
                let fill = || {
                    let rows = match &mut rows {
                        Some(rows) => rows,
                        none => none.insert(execute::open(node, &Frame::new(&environment))?),
                    };
                    let (mut output, mut out) = (
                        Output {
                            columns,
                            encoding: Encoding::Rows(&formats),
                            environment: &environment,
                            rows: 0,
                            kept: None,
                        },
                        Vec::new(),
                    );
                    output.fill(rows, most, &mut out).map(|has_ended| (out, output.rows, has_ended))
                };
                let reply: oneshot::Sender<Result<Batch>> = reply;
                _ = reply.send(store.blocking(fill).await);
            }
        });
        Ok(cursor)
    }

    /// Sends so many rows at most. It gives the tag once there are no more.
    pub async fn fetch(&mut self, cursor: &mut Cursor, most: u64, link: &mut Link) -> Result<Option<Tag>> {
        self.check_not_failed()?;
        match cursor {
            Cursor::Finished(messages, tag) => {
                let mut rows = 0;
                while let Some(bytes) = message_bytes(messages).filter(|_| rows < most) {
                    rows += u64::from(messages[0] == b'D');
                    link.out.extend_from_slice(&messages.split_to(bytes));
                }
                Ok(messages.is_empty().then_some(*tag))
            }
            Cursor::Query(requests, budget) => {
                budget.set_timeout(self.settings.statement_timeout);
                *self.running.lock() = Some(budget.clone());
                let (mut rows, mut has_ended) = (0, false);
                while rows < most && !has_ended {
                    link.flush().await?;
                    let (reply, batch) = oneshot::channel();
                    _ = requests.send((most - rows, reply)).await;
                    let (messages, more, is_last) =
                        batch.await.map_err(|_| Error::from(orrery_core::Error::Cancelled))??;
                    link.out.extend_from_slice(&messages);
                    (rows, has_ended) = (rows + more, is_last);
                }
                *self.running.lock() = None;
                self.make_assignments()?;
                Ok(has_ended.then_some(Tag("SELECT", Some(rows))))
            }
        }
    }
}
