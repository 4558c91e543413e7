//! Plans: statements that have been checked against one version of the catalog, and are ready to run many times.

pub mod documents;
mod keys;
pub mod modify;
pub mod restrictions;
pub mod select;
pub mod test;

use std::sync::Arc;

use documents::DocumentPlan;
pub use keys::{KeyValues, Keys};
use modify::ModifyPlan;
use orrery_core::schema::ColumnType;
use select::SelectPlan;

use super::ast::{self, Modify, QualifiedName, Statement};
use super::check::{Checker, Marker};
use super::expression::Expr;
use crate::catalog::{Schemas, Storage, Table};
use crate::error::{Result, invalid, refuse, require};
use crate::wire::response::Columns;

pub struct Plan {
    /// Of the catalog that it was made for.
    pub epoch: u64,
    pub markers: Arc<Columns>,
    /// For each marker, whether it stands for all the choices of an `IN`.
    pub takes_choices: Vec<bool>,
    /// The marker of each partition key column, if each has one. Drivers route by them.
    pub partition_markers: Vec<u16>,
    pub result: Option<Arc<Columns>>,
    pub work: Work,
}

pub enum Work {
    Select(Box<SelectPlan>),
    Modify(Box<ModifyPlan>),
    Batch {
        timestamp: Option<Expr>,
        statements: Vec<ModifyPlan>,
    },
    Documents(Box<DocumentPlan>),
    /// The statement needs no plan.
    Direct,
}

struct Planner<'a> {
    schemas: &'a Schemas,
    keyspace: Option<&'a str>,
    markers: Vec<Option<Marker>>,
}

pub fn plan(statement: &Statement, marker_count: usize, schemas: &Schemas, keyspace: Option<&str>) -> Result<Plan> {
    require!(
        marker_count <= u16::MAX.into(),
        "Too many markers(?). {marker_count} markers exceed the allowed maximum of 65535"
    );
    let mut planner = Planner { schemas, keyspace, markers: vec![None; marker_count] };
    let work = planner.work(statement)?;
    let markers: Option<Vec<Marker>> = planner.markers.into_iter().collect();
    let markers = markers.ok_or_else(|| match statement {
        Statement::Define(_) => invalid!("Bind variables are not allowed in CREATE MATERIALIZED VIEW statements"),
        _ => invalid!("A marker stands where it can have no type"),
    })?;
    let (partition_markers, result) = match &work {
        Work::Select(select) => (select.restrictions.partition_markers(), Some(select.columns.clone())),
        Work::Modify(modify) if modify.json.is_none() => (modify.restrictions.partition_markers(), None),
        Work::Documents(documents) => (Vec::new(), documents.columns()),
        _ => (Vec::new(), None),
    };
    let takes_choices = markers.iter().map(|marker| marker.is_choices).collect();
    let markers = Columns::new(markers.into_iter().map(|marker| marker.spec).collect());
    Ok(Plan { epoch: schemas.epoch(), markers, takes_choices, partition_markers, result, work })
}

impl Planner<'_> {
    fn work(&mut self, statement: &Statement) -> Result<Work> {
        match statement {
            Statement::Select(select) => self.on_table(&select.table, |checker, table| match table.storage {
                Storage::Documents => Ok(Work::Documents(documents::select(checker, table, select)?.into())),
                _ => Ok(Work::Select(select::plan(checker, table, select)?.into())),
            }),
            Statement::Modify(modify) => self.on_table(&modify.table, |checker, table| match table.storage {
                Storage::Documents => Ok(Work::Documents(documents::modify(checker, table, modify)?.into())),
                _ => Ok(Work::Modify(modify::plan(checker, table, modify)?.into())),
            }),
            Statement::Batch(batch) => self.batch(batch),
            _ => Ok(Work::Direct),
        }
    }

    fn batch(&mut self, batch: &ast::Batch) -> Result<Work> {
        require!(batch.using.ttl.is_none(), "Global TTL on the BATCH statement is not supported.");
        let mut plan = |modify: &Modify| {
            self.on_table(&modify.table, |checker, table| match table.storage {
                Storage::Documents => refuse!("A batch cannot write to {table}, which has no CQL schema"),
                _ => modify::plan(checker, table, modify),
            })
        };
        let statements = batch.statements.iter().map(&mut plan).collect::<Result<Vec<_>>>()?;
        let timestamp = batch.using.timestamp.as_ref().zip(batch.statements.first()).map(|(term, first)| {
            self.on_table(&first.table, |checker, _| checker.term(term, "[timestamp]", &ColumnType::I64))
        });
        let timestamp = timestamp.transpose()?;
        modify::check_batch(batch.kind, timestamp.is_some(), statements.iter())?;
        Ok(Work::Batch { timestamp, statements })
    }

    fn on_table<T>(
        &mut self,
        name: &QualifiedName,
        plan: impl FnOnce(&mut Checker<'_>, &Arc<Table>) -> Result<T>,
    ) -> Result<T> {
        let keyspace = self.schemas.keyspace(name.keyspace_or(self.keyspace)?)?;
        let table = keyspace.table(&name.name)?;
        plan(&mut Checker::new(table, keyspace.types(), &mut self.markers), table)
    }
}
