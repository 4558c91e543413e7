//! Partial updates: `{"operations": [{"op", "path", "value" | "from"}], "condition": "FROM c WHERE ..."}`.

use std::sync::Arc;

use orrery_core::Item;
use orrery_core::value::{Encoded, Tag, Value, ValueRef};
use orrery_net::json;

use crate::collection::Collection;
use crate::error::{Error, Result};
use crate::language::block::ENOUGH;
use crate::language::evaluate::{Scope, Steps};
use crate::language::program::Block;
use crate::mapping::{self, Document, MAX_ITEM_BYTES, NAMING};
use crate::query::Statement;

const MAX_OPERATIONS: usize = 10;

pub struct Patch {
    changes: Vec<(Pointer, Change)>,
    condition: Option<Arc<Block>>,
}

enum Change {
    Add(Value),
    Set(Value),
    Replace(Value),
    Remove,
    Increment(Value),
    MoveFrom(Pointer),
}

/// A JSON pointer: the steps to the parent, and the last step.
struct Pointer {
    text: String,
    parent: Vec<String>,
    last: String,
}

impl Patch {
    /// `condition` is one that came beside the body.
    pub fn read(text: &[u8], condition: Option<&str>, collection: &Collection) -> Result<Patch> {
        let body = json::read(text)?;
        let operations = body.view().get("operations").unwrap_or(body.view()).as_sequence();
        let operations = operations.filter(|operations| !operations.is_empty());
        let operations = operations.ok_or_else(|| Error::bad_request("A patch needs an array of operations."))?;
        if operations.len() > MAX_OPERATIONS {
            return Err(Error::bad_request(format!("The number of patch operations can't exceed '{MAX_OPERATIONS}'.")));
        }
        let condition = match body.view().get("condition") {
            None | Some(ValueRef::Null) => condition,
            Some(ValueRef::String(text)) => Some(text),
            Some(_) => return Err(Error::bad_request("The condition of a patch must be a string.")),
        };
        let condition = condition.filter(|text| !text.trim().is_empty());
        let condition =
            condition.map(|from| Statement::new(&format!("SELECT VALUE 1 {from}"))?.prepare(&collection.dialect));
        Ok(Patch {
            changes: operations.iter().map(change).collect::<Result<_>>()?,
            condition: condition.transpose()?.map(|query| query.block),
        })
    }

    /// The new body. Whatever the patch does not touch keeps its stored type.
    pub fn apply(&self, item: &Item, collection: &Collection) -> Result<Encoded> {
        let (host, document) = (Steps::default(), Document::of(item, &collection.home));
        if let Some(condition) = &self.condition
            && condition.for_each_row(&Scope::new(&host, Some(document)), |_| ENOUGH)?.is_continue()
        {
            return Err(Error::precondition_failed());
        }
        let mut document = Value::Record(mapping::show(item.body()));
        for (number, (pointer, change)) in self.changes.iter().enumerate() {
            change.apply(pointer, &mut document).map_err(|cause| {
                Error::bad_request(format!("For Operation({}): the path '{}' {cause}.", number + 1, pointer.text))
            })?;
        }
        let body = mapping::store(document.view().as_record().unwrap_or(item.body()));
        if body.as_bytes().len() > MAX_ITEM_BYTES { Err(mapping::item_too_large()) } else { Ok(body) }
    }
}

fn change(operation: ValueRef<'_>) -> Result<(Pointer, Change)> {
    let missing = |name| Error::bad_request(format!("A patch operation lacks a valid '{name}'."));
    let text = |name| operation.get(name).and_then(ValueRef::as_str).ok_or_else(|| missing(name));
    let value = || operation.get("value").map(ValueRef::to_value).ok_or_else(|| missing("value"));
    let change = match text("op")?.to_ascii_lowercase().as_str() {
        "add" => Change::Add(value()?),
        "set" => Change::Set(value()?),
        "replace" => Change::Replace(value()?),
        "remove" => Change::Remove,
        "incr" | "increment" => Change::Increment(value()?),
        "move" => Change::MoveFrom(Pointer::parse(text("from")?)?),
        _ => return Err(missing("op")),
    };
    Ok((Pointer::parse(text("path")?)?, change))
}

/// Completes "the path ...".
type Cause = &'static str;
const ABSENT: Cause = "names a node that does not exist";

impl Pointer {
    fn parse(text: &str) -> Result<Pointer> {
        let steps = text.strip_prefix('/').filter(|steps| !steps.is_empty());
        let steps = steps.ok_or_else(|| {
            Error::bad_request(format!("The patch path '{text}' must start with '/' and name a property."))
        })?;
        let mut parent: Vec<_> = steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        if parent[0] == NAMING.id || NAMING.reserved.contains(&parent[0].as_str()) {
            return Err(Error::bad_request(format!("The system property '{}' cannot be patched.", parent[0])));
        }
        Ok(Pointer { text: text.into(), last: parent.pop().unwrap_or_default(), parent })
    }

    fn parent<'v>(&self, document: &'v mut Value) -> Result<&'v mut Value, Cause> {
        let parent = self.parent.iter().try_fold(document, |value, step| child(value, step));
        parent.map(untagged).ok_or("has no parent")
    }

    fn take(&self, document: &mut Value) -> Result<Value, Cause> {
        match self.parent(document)? {
            Value::Record(record) => record.remove(&self.last),
            Value::Sequence(elements) => {
                self.last.parse().ok().filter(|at| *at < elements.len()).map(|at| elements.remove(at))
            }
            _ => None,
        }
        .ok_or(ABSENT)
    }

    /// Sets a property, or inserts an element.
    fn add(&self, document: &mut Value, value: Value) -> Result<(), Cause> {
        match self.parent(document)? {
            Value::Record(record) => record.set(&self.last, value),
            Value::Sequence(elements) => {
                let at = if self.last == "-" { Some(elements.len()) } else { self.last.parse().ok() };
                elements
                    .insert(at.filter(|at| *at <= elements.len()).ok_or("is outside the bounds of the array")?, value);
            }
            _ => return Err("has a parent that is neither an object nor an array"),
        }
        Ok(())
    }
}

/// Another API's set shows as an array, and is patched as one.
fn untagged(value: &mut Value) -> &mut Value {
    match value {
        Value::Tagged(Tag::Set, inner) => inner,
        other => other,
    }
}

fn child<'v>(parent: &'v mut Value, step: &str) -> Option<&'v mut Value> {
    match untagged(parent) {
        Value::Record(record) => record.get_mut(step),
        Value::Sequence(elements) => elements.get_mut(step.parse::<usize>().ok()?),
        _ => None,
    }
}

impl Change {
    fn apply(&self, pointer: &Pointer, document: &mut Value) -> Result<(), Cause> {
        if let Change::MoveFrom(source) = self {
            let moved = source.take(document).map_err(|_| "is to take a node that does not exist")?;
            return pointer.add(document, moved);
        }
        match (self, child(pointer.parent(document)?, &pointer.last)) {
            (Change::Set(value) | Change::Replace(value), Some(target)) => *target = value.clone(),
            (Change::Increment(by), Some(target)) => {
                *target = sum(target.view(), by.view()).ok_or("or its increment is not a number")?
            }
            (Change::Increment(by), None) if !by.view().is_number() => {
                return Err("has an increment that is not a number");
            }
            (Change::Add(value) | Change::Set(value) | Change::Increment(value), _) => {
                pointer.add(document, value.clone())?
            }
            (Change::Remove, _) => _ = pointer.take(document)?,
            _ => return Err(ABSENT),
        }
        Ok(())
    }
}

/// Whole numbers stay whole, and a 64-bit one stays that wide.
fn sum(current: ValueRef<'_>, by: ValueRef<'_>) -> Option<Value> {
    let is_whole = |value| !matches!(value, ValueRef::F32(_) | ValueRef::F64(_));
    match current.as_i64().zip(by.as_i64()).filter(|_| is_whole(current)).and_then(|(a, b)| a.checked_add(b)) {
        Some(sum) if matches!(current, ValueRef::I64(_)) => Some(sum.into()),
        Some(sum) => Some(json::integer(sum).into()),
        None => Some(current.as_f64()? + by.as_f64()?).filter(|sum| sum.is_finite()).map(Value::F64),
    }
}
