//! Scripts and elements for the web console.
//!
//! Gremlin has no continuations, so a later page runs the script again and skips what was shown. A script that writes
//! is never run again: it runs to its end, and only its first page is shown.

use std::sync::Arc;
use std::time::Duration;

use orrery_core::{Budget, Container, Item, Reader};
use orrery_net::Peer;
use orrery_net::language::{BoxFuture, Language, Page, Statement, json_text};

use crate::GremlinAdapter;
use crate::error::{Error, Fault, Result};
use crate::graph::{Access, Graph, GraphName};
use crate::language::Dialect;
use crate::language::script::{Interpreter, Script, Variables};
use crate::object::Object;
use crate::wire::untyped_json;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A page ends with the result that takes it past this size.
const PAGE_BYTES: usize = 4 << 20;

impl Language for GremlinAdapter {
    fn run<'a>(&'a self, statement: &'a Statement, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Page, String>> {
        Box::pin(
            async move { self.page(statement, self.context.budget(peer)).await.map_err(|error| error.to_string()) },
        )
    }

    fn show(&self, reader: &Reader, container: &Arc<Container>, item: &Item) -> Result<String, String> {
        let mut graph = Graph::new(Access::Read(reader), Some(container.clone()), dialect_of(container));
        let element = graph.remember(item.clone());
        shown(&element, &mut graph).map_err(|error| error.to_string())
    }
}

impl GremlinAdapter {
    async fn page(&self, statement: &Statement, budget: Budget) -> Result<Page> {
        let store = &self.context.store;
        let dialect = dialect_of(store.catalog().container(&statement.database, &statement.container)?);
        let script = Script::parse(&statement.text, dialect == Dialect::TinkerPop)?;
        if script.uses_transaction {
            return Err(Error::invalid("Each run is one transaction here; leave out g.tx()"));
        }
        let skipped = statement.continuation.as_deref().map_or(Ok(0), str::parse).ok();
        let skipped = skipped.filter(|skipped| *skipped == 0 || !script.may_write);
        let skipped = skipped.ok_or_else(|| Error::invalid("The continuation does not belong to this script"))?;
        let name = GraphName::new(&statement.database, &statement.container);
        let run = Run { script, dialect, skipped, page_size: statement.page_size };
        loop {
            let container = name.open(store, &budget).await?;
            budget.set_timeout(Some(TIME_LIMIT));
            budget.expect_long();
            let outcome = match run.script.may_write {
                true => store.transact(&budget, |transaction| run.once(Access::Write(transaction), &container)).await,
                false => store.read(&budget, |reader| run.once(Access::Read(reader), &container)).await,
            };
            match outcome {
                Err(error) if error.fault() == Fault::NeedsExpiry => name.enable_expiry(store, &budget).await?,
                outcome => return outcome.map(|page| Page { charge: budget.charge(), ..page }),
            }
        }
    }
}

struct Run {
    script: Script,
    dialect: Dialect,
    skipped: u64,
    page_size: usize,
}

impl Run {
    fn once(&self, access: Access, container: &Option<Arc<Container>>) -> Result<Page> {
        let graph = &mut Graph::new(access, container.clone(), self.dialect);
        let (mut page, mut to_skip, mut bytes, mut has_more) = (Page::default(), self.skipped, 0, false);
        let sink = &mut |result: Object, bulk: u64, graph: &mut Graph| {
            let skipping = bulk.min(to_skip);
            to_skip -= skipping;
            for _ in skipping..bulk {
                if page.results.len() == self.page_size || bytes > PAGE_BYTES {
                    has_more = true;
                    return Ok(self.script.may_write);
                }
                let text = shown(&result, graph)?;
                bytes += text.len();
                page.results.push(text);
            }
            Ok(true)
        };
        Interpreter::new(graph, self.dialect, &Variables::default()).run(&self.script, sink)?;
        if has_more && self.script.may_write {
            page.notes.push("The script ran to its end. Only its first results are shown.".into());
        } else if has_more {
            page.continuation = Some((self.skipped + page.results.len() as u64).to_string());
        }
        Ok(page)
    }
}

/// Only a Cosmos DB application gives its graph a partition key.
fn dialect_of(container: &Container) -> Dialect {
    if container.partition_key.is_empty() { Dialect::TinkerPop } else { Dialect::Cosmos }
}

fn shown(result: &Object, graph: &mut Graph) -> Result<String> {
    Ok(json_text(untyped_json(&graph.detach(result, true)?)))
}
