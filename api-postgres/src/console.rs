//! Statements and rows for the web console. Each statement has a session of its own.

use std::sync::Arc;

use orrery_core::{Container, Item, Reader};
use orrery_net::Peer;
use orrery_net::language::{BoxFuture, Language, Page, Statement, json_text};

use crate::PostgresAdapter;
use crate::catalog::{Schema, Table};
use crate::commands::{Request, Session};
use crate::error::{Error, Result, error, require, unsupported};
use crate::execute;
use crate::execute::write::whole_row;
use crate::language::check::Command;
use crate::language::expression::{Environment, Frame};
use crate::language::parse;
use crate::language::plan::OutputColumn;
use crate::settings::Settings;
use crate::wire::Link;
use crate::wire::response::{Encoding, Tag};

impl Language for PostgresAdapter {
    fn run<'a>(
        &'a self,
        statement: &'a Statement,
        peer: &'a Arc<Peer>,
    ) -> BoxFuture<'a, std::result::Result<Page, String>> {
        Box::pin(async move { self.page(statement, peer).await.map_err(message) })
    }

    fn show(&self, reader: &Reader, container: &Arc<Container>, item: &Item) -> std::result::Result<String, String> {
        let (table, settings) = (Table::of(container), &Settings::new("", &container.database, 0));
        let schema = &Schema::new(reader.catalog().clone(), &container.database, Default::default());
        let environment = Environment {
            settings,
            schema,
            now: 0,
            parameters: &[],
            reader: None,
            sequences: None,
            drawn: None,
            assignments: None,
            is_serializable: false,
            memo: Default::default(),
        };
        let (columns, mut out) =
            (table.columns.iter().map(|it| OutputColumn::new(&it.name, it.of)).collect::<Vec<_>>(), Vec::new());
        Encoding::Json.write(&whole_row(&table, item.body()), &columns, &environment, &mut out).map_err(message)?;
        Ok(json_text(out))
    }
}

impl PostgresAdapter {
    async fn page(&self, statement: &Statement, peer: &Arc<Peer>) -> Result<Page> {
        let (context, settings) = (&self.context, Settings::new(self.context.account.name(), &statement.database, 0));
        let parsed = context.store.blocking(|| parse::statements(&statement.text, &context.store.budget())).await?;
        require!(parsed.len() == 1, SYNTAX_ERROR, "run one statement at a time");
        let (mut session, mut link, mut page) =
            (Session::new(self, peer.clone(), settings), Link::default(), Page::default());
        let prepared = session.prepare(parsed.first(), None, true).await?;
        match &prepared.plan.command {
            Command::Query(node) => {
                let skipped = statement.continuation.as_deref().map_or(Ok(0), str::parse::<u64>);
                let skipped = skipped.map_err(|_| error!(INVALID_PARAMETER, "the continuation is not valid"))?;
                let (scene, budget, columns) =
                    (session.scene(), context.budget(peer), prepared.plan.columns.as_deref().unwrap_or_default());
                let read = |reader: &Reader| {
                    let (outer, mut out, mut memory) = (scene.environment(&[]), Vec::new(), budget.memory());
                    let environment = outer.reading(Some(reader));
                    let mut rows = execute::open(node, &Frame::new(&environment))?.skip(skipped);
                    for row in rows.by_ref().take(statement.page_size) {
                        Encoding::Json.write(&row?, columns, &environment, &mut out)?;
                        memory.grow(out.len() - memory.used_bytes())?;
                    }
                    rows.next().transpose().map(|next| (out, next.is_some()))
                };
                let (out, has_more) = context.store.read(&budget, read).await?;
                (link.out, page.charge) = (out, budget.charge());
                page.continuation = has_more.then(|| skipped.saturating_add(statement.page_size as u64).to_string());
            }
            Command::CopyIn(_) | Command::CopyOut(..) | Command::Control(_) => {
                unsupported!("COPY, SET or a transaction in the console")
            }
            _ => {
                Arc::make_mut(&mut session.settings).set("client_min_messages", "error")?;
                let request = Request { prepared: &prepared, parameters: &[], encoding: Encoding::Json, is_last: true };
                let Tag(command, rows) = session.execute(request, &mut link).await?;
                page.charge = session.last_charge;
                page.notes.push(rows.map_or(command.into(), |rows| format!("{command} {rows}")));
            }
        }
        page.results = json_text(link.out).lines().map(str::to_owned).collect();
        Ok(page)
    }
}

fn message(error: Error) -> String {
    error.message().to_owned()
}
