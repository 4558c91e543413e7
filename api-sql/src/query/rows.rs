//! What flows through a query's operators, and the environment in which expressions see it.

use std::sync::Arc;

use orrery_core::value::Value;
use orrery_core::{Budget, Item, query};
use orrery_net::json;

use crate::collection::Collection;
use crate::error::Result;
use crate::language::evaluate::{Evaluated, Host, Scope};
use crate::mapping::Document;
use crate::scripts::UserFunctions;

/// What all the closures of a query share.
pub struct Environment {
    pub budget: Budget,
    /// Absent for a query over other resources than items.
    pub collection: Option<Arc<Collection>>,
    functions: UserFunctions,
}

impl Host for Environment {
    #[inline]
    fn tick(&self) -> Result<()> {
        Ok(self.budget.tick()?)
    }

    fn call_user_function(&self, name: &str, arguments: &[Evaluated<'_>]) -> Result<Option<Value>> {
        self.functions.call(self.collection.as_deref(), &self.budget, name, arguments)
    }
}

impl Environment {
    pub fn new(budget: &Budget, collection: Option<&Arc<Collection>>) -> Arc<Environment> {
        Arc::new(Environment {
            budget: budget.clone(),
            collection: collection.cloned(),
            functions: UserFunctions::default(),
        })
    }

    #[inline]
    fn document_of<'a>(&'a self, item: &'a Item) -> Option<Document<'a>> {
        self.collection.as_ref().map(|collection| Document::of(item, &collection.home))
    }

    #[inline]
    fn document<'a>(&'a self, subject: &'a Output) -> Option<Document<'a>> {
        match subject {
            Output::Item(item) => self.document_of(item),
            Output::Value(value) => value.view().as_record().map(Document::bare),
        }
    }

    #[inline]
    pub fn within<T>(&self, row: &Row, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        Scope::new(self, self.document(&row.subject)).restore(&row.variables, work)
    }

    #[inline]
    pub fn within_item<T>(&self, item: &Item, work: impl FnOnce(&Scope<'_>) -> T) -> T {
        work(&Scope::new(self, self.document_of(item)))
    }

    pub fn write(&self, output: &Output, out: &mut Vec<u8>) {
        match output {
            Output::Value(value) => json::write(value.view(), out),
            item => self.document(item).into_iter().for_each(|document| document.write(out)),
        }
    }

    pub fn value_of(&self, output: Output) -> Value {
        match output {
            Output::Value(value) => value,
            item => self.document(&item).map(Document::to_value).unwrap_or_default(),
        }
    }
}

/// A result. A whole item stays in its stored form until it is written.
#[derive(Clone)]
pub enum Output {
    Item(Item),
    Value(Value),
}

/// A document and the variables that its joins bound.
#[derive(Clone)]
pub struct Row {
    pub subject: Output,
    pub variables: Vec<Value>,
}

impl Row {
    pub fn of(subject: Output) -> Row {
        Row { subject, variables: Vec::new() }
    }

    pub fn of_variables(variables: Vec<Value>) -> Row {
        Row { subject: Output::Value(Value::Null), variables }
    }
}

impl Default for Row {
    fn default() -> Row {
        Row::of_variables(Vec::new())
    }
}

impl query::Row for Row {
    fn size_bytes(&self) -> usize {
        let subject = match &self.subject {
            Output::Item(item) => item.size_bytes(),
            Output::Value(value) => value.view().size_bytes(),
        };
        size_of::<Row>() + subject + self.variables.iter().map(|value| value.view().size_bytes()).sum::<usize>()
    }

    fn write(&self, out: &mut Vec<u8>) {
        let mut values = self.variables.clone();
        let mut stored = Vec::new();
        match &self.subject {
            Output::Item(item) => item.write(&mut stored),
            Output::Value(value) => values.push(value.clone()),
        }
        (stored, Value::Sequence(values)).write(out);
    }

    fn read(bytes: &[u8]) -> orrery_core::Result<Row> {
        let (stored, values) = <(Vec<u8>, Value)>::read(bytes)?;
        let mut variables = if let Value::Sequence(values) = values { values } else { Vec::new() };
        let subject = match stored.as_slice() {
            [] => Output::Value(variables.pop().unwrap_or_default()),
            stored => Output::Item(Item::read(stored)?),
        };
        Ok(Row { subject, variables })
    }
}
