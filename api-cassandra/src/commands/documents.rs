//! Reads and writes the items of a container that another API made, as JSON.

use std::cmp::Ordering;
use std::sync::Arc;

use orrery_core::identity::{ID, id_to_text, text_to_id};
use orrery_core::query::{Condition, Interval, Position, Query};
use orrery_core::value::{ClassSet, Path, Record, RecordRef, Value, ValueRef, compare_numbers, keep_unchanged};
use orrery_core::{Container, Item, Reader, Transaction};
use orrery_net::json;

use super::{Call, conditions, invalid_paging_state, limit};
use crate::catalog::Table;
use crate::error::{Result, invalid, refuse, require};
use crate::language::expression::{Bound, Scope};
use crate::language::plan::documents::{DocumentAction, DocumentPlan, FieldTest, Output};
use crate::wire::response::{Body, Columns, Response, Rows};
use crate::wire::{Decoder, Encode};

const FULL_PAGE_BYTES: usize = 8 << 20;

/// A test with its values.
type BoundTest<'a> = (&'a FieldTest, Vec<Value>);

pub async fn run(call: &Call<'_>, plan: &DocumentPlan, bound: &Bound) -> Result<Response> {
    let (scope, container) = (Scope::of(bound), &plan.table.container);
    let tests = plan.tests.iter().map(|test| Ok((test, bind(test, &scope)?))).collect::<Result<Vec<_>>>()?;
    let (applied, is_conditional) = match &plan.action {
        DocumentAction::Select { output, columns, limit: given } => {
            let limit = limit(given.as_ref(), bound)?;
            let read = |reader: &Reader| select(call, reader, container, &tests, (output, columns), limit);
            return call.store.read(call.budget, read).await.map(Response::from);
        }
        DocumentAction::Insert { json, merges, if_absent } => {
            let document = read_document(json.evaluate(&scope)?.view().as_str().unwrap_or("null"))?;
            let write = |transaction: &mut Transaction| insert(transaction, container, &document, *merges, *if_absent);
            (call.store.transact(call.budget, write).await?, *if_absent)
        }
        DocumentAction::Delete { if_present } => {
            let value =
                |path: &Path| tests.iter().find(|(test, _)| test.path == *path).map(|(_, values)| values[0].view());
            let partition: Vec<_> = container.partition_key.iter().map(value).collect();
            let key = container.key(&partition, value(&Path::id()).unwrap_or(ValueRef::Null))?;
            let delete = |transaction: &mut Transaction| {
                Ok::<_, crate::error::Error>(transaction.delete(container, &key)?.is_some())
            };
            (call.store.transact(call.budget, delete).await?, *if_present)
        }
    };
    Ok(if is_conditional { conditions::applied(&plan.table, applied).into() } else { Body::Void.into() })
}

fn bind(test: &FieldTest, scope: &Scope<'_>) -> Result<Vec<Value>> {
    let values = test.values.iter().map(|value| match value.evaluate(scope)?.view() {
        ValueRef::Null => refuse!("Invalid null value in condition for column {}", test.path),
        ValueRef::String(text) if test.path.is_id() => Ok(text_to_id(text)),
        value => Ok(value.to_value()),
    });
    values.collect()
}

fn passes((test, values): &BoundTest<'_>, body: RecordRef<'_>) -> bool {
    let Some(actual) = test.path.get(body).map(ValueRef::plain) else { return false };
    let order = |wanted: &Value| match (actual.view(), wanted.view().plain().view()) {
        (ValueRef::String(actual), ValueRef::String(wanted)) => Some(actual.cmp(wanted)),
        (ValueRef::Bool(actual), ValueRef::Bool(wanted)) => Some(actual.cmp(&wanted)),
        (actual, wanted) if actual == wanted => Some(Ordering::Equal),
        (actual, wanted) => compare_numbers(actual, wanted),
    };
    values.iter().filter_map(order).any(|order| test.operator.accepts(order))
}

fn select(
    call: &Call<'_>,
    reader: &Reader,
    container: &Container,
    tests: &[BoundTest<'_>],
    (output, columns): (&Output, &Arc<Columns>),
    mut rows_left: u32,
) -> Result<Rows> {
    let mut position = Position::default();
    if let Some(state) = &call.options.paging_state {
        let input = &mut Decoder::new(state);
        rows_left = input.int().map_err(|_| invalid_paging_state())? as u32;
        position = Position::from_bytes(input.rest())?;
    }
    let equalities = tests.iter().filter(|(test, _)| !test.operator.is_slice());
    let conditions = equalities.map(|(test, values)| {
        Condition::Within(test.path.clone(), values.iter().cloned().map(Interval::Equal).collect())
    });
    let query = Query {
        condition: Condition::all(conditions),
        foreign: ClassSet::NOT_PLAIN,
        single_valued: true,
        ..Query::default()
    };
    let mut items = reader
        .query(container, &query, &position)?
        .items
        .filter(|item| Ok(tests.iter().all(|test| passes(test, item.body()))));

    let (mut rows, mut memory) = (Rows::new(columns.clone()), reader.budget().memory());
    if let Output::Count = output {
        rows.push([ValueRef::I64(items.try_fold(0, |count, item| item.map(|_| count + 1))?)]);
        return Ok(rows);
    }
    while rows_left > 0
        && call.options.page_size.is_none_or(|size| rows.count < size && rows.cells.len() < FULL_PAGE_BYTES)
    {
        let Some(item) = items.next().transpose()? else { return Ok(rows) };
        memory.grow(item.size_bytes())?;
        rows.push(cells(&item, output).iter().map(Value::view));
        rows_left -= 1;
    }
    if let Some(position) = items.continuation()?.filter(|_| rows_left > 0) {
        let state = rows.paging_state.insert(Vec::new());
        state.int(rows_left as i32);
        state.extend(position.to_bytes());
    }
    Ok(rows)
}

/// What `SELECT JSON *` gives.
pub fn whole_document(item: &Item) -> String {
    cells(item, &Output::Json(None))[0].as_str().unwrap_or_default().to_owned()
}

fn cells(item: &Item, output: &Output) -> Vec<Value> {
    let field = |path: &Path| match path.get(item.body()) {
        Some(id) if path.is_id() => Value::from(&*id_to_text(id)),
        Some(_) if path.0.is_empty() => {
            let shown = |(name, value): (&str, ValueRef<'_>)| {
                if name == ID { Value::from(&*id_to_text(value)) } else { value.into() }
            };
            item.body()
                .iter()
                .map(|field| (Table::DOCUMENT_NAMING.show(field.0), shown(field)))
                .collect::<Record>()
                .into()
        }
        value => value.map(|value| value.plain().into_value()).unwrap_or_default(),
    };
    let text = |value: Value| match value {
        Value::Null | Value::String(_) => value,
        _ => json::to_string(value.view()).into(),
    };
    match output {
        Output::Text(paths) => paths.iter().map(field).map(text).collect(),
        Output::Json(Some(fields)) => {
            vec![text(fields.iter().map(|(name, path)| (name.as_str(), field(path))).collect::<Record>().into())]
        }
        _ => vec![text(field(&Path::default()))],
    }
}

fn read_document(text: &str) -> Result<Record> {
    let read = json::read_renaming(text.as_bytes(), |name| Table::DOCUMENT_NAMING.store(name));
    let read = read.map_err(|error| invalid!("Could not decode JSON string as a map: {error}"))?;
    require!(read.view().as_record().is_some(), "Could not decode JSON string as a map");
    let mut document = read.record().to_record();
    let id = document.get(ID).and_then(Value::as_str).map(text_to_id);
    document.set(ID, id.ok_or_else(|| invalid!("The JSON must have an id, as a string"))?);
    Ok(document)
}

/// What the client sends back unchanged keeps its stored type.
fn insert(
    transaction: &mut Transaction,
    container: &Container,
    document: &Record,
    merges: bool,
    if_absent: bool,
) -> Result<bool> {
    let Some(stored) = transaction.get(container, &container.key_of(document.view())?)? else {
        return Ok(transaction.put(container, document.view()).map(|_| true)?);
    };
    if if_absent {
        return Ok(false);
    }
    let mut body = if merges { stored.body().to_record() } else { Record::new() };
    document
        .iter()
        .for_each(|(name, value)| if merges { body.set(name, value.clone()) } else { body.push(name, value.clone()) });
    let mut body = Value::Record(body);
    keep_unchanged(ValueRef::Record(stored.body()), &mut body, &json::shows_as);
    transaction.put(container, body.view().as_record().unwrap_or(RecordRef::EMPTY))?;
    Ok(true)
}
