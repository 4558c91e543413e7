//! Statements and rows for the web console.

use std::sync::Arc;

use orrery_core::schema::ColumnType;
use orrery_core::value::{Value, ValueRef};
use orrery_core::{Container, Item, Reader};
use orrery_net::language::{BoxFuture, Language, Page, Statement, json_text};
use orrery_net::{Peer, json as plain_json};

use crate::catalog::Storage;
use crate::commands::{Job, row_values, whole_document};
use crate::error::{Error, Result, invalid, refuse};
use crate::language::{ast, json};
use crate::wire::Decoder;
use crate::wire::request::{Consistency, Invocation, Parameters, Source};
use crate::wire::response::{Body, Rows};
use crate::{CassandraAdapter, mapping};

/// The one column of a `SELECT JSON`.
const JSON_COLUMN: &str = "[json]";

impl Language for CassandraAdapter {
    fn run<'a>(&'a self, statement: &'a Statement, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Page, String>> {
        Box::pin(async move { self.page(statement, peer).await.map_err(message) })
    }

    fn show(&self, reader: &Reader, container: &Arc<Container>, item: &Item) -> Result<String, String> {
        self.row(reader, container, item).map_err(message)
    }
}

impl CassandraAdapter {
    async fn page(&self, statement: &Statement, peer: &Arc<Peer>) -> Result<Page> {
        let paging_state = statement.continuation.as_ref().map(hex::decode).transpose();
        let paging_state = paging_state.map_err(|_| invalid!("Invalid value for the paging state"))?;
        let parameters = Parameters {
            consistency: Consistency::Other,
            skip_metadata: false,
            page_size: Some(statement.page_size),
            paging_state: paging_state.as_deref(),
            timestamp_micros: None,
            keyspace: None,
        };
        let invocation = Invocation { source: Source::Text(&statement.text), values: Vec::new(), names: Vec::new() };
        let job =
            Job::new(self, None, &[invocation], &parameters, Some(statement.database.as_str().into()), peer.local)?;
        if let Some(ast::Statement::Use(_)) = job.statement() {
            refuse!("The keyspace is the tab's database. Name another one as keyspace.table")
        }
        let response = job.run(self, self.context.budget(peer)).await;
        let mut page =
            Page { charge: response.request_charge.unwrap_or_default(), notes: response.warnings, ..Page::default() };
        match response.body {
            Body::Error(error) => return Err(error),
            Body::Rows(rows, _) => {
                (page.results, page.continuation) = (rows_as_json(&rows)?, rows.paging_state.map(hex::encode));
            }
            _ => page.notes.push("Done.".into()),
        }
        Ok(page)
    }

    fn row(&self, reader: &Reader, container: &Arc<Container>, item: &Item) -> Result<String> {
        let keyspace = self.schemas().keyspace(&container.database)?;
        let table = keyspace.table(&container.name)?;
        if let Storage::Documents = table.storage {
            return Ok(whole_document(item));
        }
        let head = reader.statics(container, &container.partition_of(item.body())?)?;
        let cells = table.columns.iter().zip(row_values(table, head.as_ref(), Some(item.body())));
        Ok(object(cells.map(|(column, value)| (column.name.as_str(), column.column_type(), value))))
    }
}

fn rows_as_json(rows: &Rows) -> Result<Vec<String>> {
    let (columns, mut input) = (&rows.columns.specs, Decoder::new(&rows.cells));
    let mut next_row = || {
        let mut values = Vec::new();
        for column in columns {
            values.push(input.bytes()?.map_or(Ok(Value::Null), |cell| mapping::unpack(&column.column_type, cell))?);
        }
        if let ([column], [Value::String(text)]) = (&columns[..], &values[..])
            && column.name == JSON_COLUMN
            && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
        {
            return Ok(text.to_string());
        }
        let cells = columns.iter().zip(&values);
        Ok(object(cells.map(|(column, value)| (column.name.as_str(), &column.column_type, value.view()))))
    };
    (0..rows.count).map(|_| next_row()).collect()
}

/// Unlike `SELECT JSON`, this leaves names without quotes, as cqlsh does in a table's heading.
fn object<'a>(cells: impl Iterator<Item = (&'a str, &'a ColumnType, ValueRef<'a>)>) -> String {
    let mut out = vec![b'{'];
    for (name, column_type, value) in cells {
        plain_json::write_name(name, &mut out);
        match value {
            ValueRef::F32(_) | ValueRef::F64(_) if !value.as_f64().is_some_and(f64::is_finite) => {
                plain_json::write(value, &mut out);
            }
            _ => json::write(column_type, value, &mut out),
        }
        out.push(b',');
    }
    plain_json::close(b'}', &mut out);
    json_text(out)
}

fn message(error: Error) -> String {
    error.message().to_owned()
}
