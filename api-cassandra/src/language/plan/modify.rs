//! The plan of an INSERT, UPDATE or DELETE, and the rules for batches of them.

use std::sync::Arc;

use orrery_core::schema::ColumnType;
use orrery_core::value::Value;

use super::restrictions::{self, Purpose, Restrictions};
use super::test::Test;
use crate::catalog::{Role, Storage, Table};
use crate::error::{Error, Kind, Result, invalid, refuse, require};
use crate::language::ast::{self, Action, Assignment, Cell, Modify, Operator, Part, Term, Verb};
use crate::language::check::Checker;
use crate::language::expression::{Expr, key_type};
use crate::language::types::{self, Cql};
use crate::wire::request::BatchKind;

pub struct ModifyPlan {
    pub table: Arc<Table>,
    pub purpose: Purpose,
    pub restrictions: Restrictions,
    /// A DELETE of whole rows has none.
    pub operations: Vec<Operation>,
    /// Whether it names a partition and no row.
    pub only_statics: bool,
    pub json: Option<Json>,
    pub ttl: Option<Expr>,
    pub timestamp: Option<Expr>,
    pub condition: Option<Condition>,
}

/// The text of an INSERT JSON. Its members become the bound values, each at the position of its column.
pub struct Json {
    pub text: Expr,
    pub default_unset: bool,
}

pub struct Operation {
    pub column: usize,
    pub effect: Effect,
    pub value: Expr,
}

/// What a value does to a column. Setting null deletes.
pub enum Effect {
    Set,
    /// Unlike setting null, this also deletes elements of the same write time.
    Clear,
    /// Of a list by position, of a map or set by key, or of a user type by the position of its field.
    SetElement(Expr),
    Add,
    Prepend,
    /// Takes keys from a set or map, or each equal element from a list.
    Remove,
    Increment,
    Decrement,
}

pub enum Condition {
    Exists,
    NotExists,
    Holds(Vec<Test>),
}

pub fn plan(checker: &mut Checker<'_>, table: &Arc<Table>, modify: &Modify) -> Result<ModifyPlan> {
    match table.storage {
        Storage::View { .. } => refuse!("Cannot directly modify a materialized view"),
        Storage::System(_) => return Err(not_modifiable(&table.keyspace)),
        _ => {}
    }
    let mut json = None;
    let (purpose, mut operations) = match &modify.action {
        Action::Insert(names, values) => (Purpose::Insert, inserted(checker, names, values)?),
        Action::InsertJson { json: text, default_unset } => {
            json = Some(Json { text: checker.term(text, "[json]", &ColumnType::Text)?, default_unset: *default_unset });
            let member = |column| Operation { column, effect: Effect::Set, value: Expr::Marker(column) };
            (Purpose::Insert, (0..table.columns.len()).map(member).collect())
        }
        Action::Update(assignments) => {
            (Purpose::Update, assignments.iter().map(|each| assignment(checker, each)).collect::<Result<_>>()?)
        }
        Action::Delete(cells) => {
            (Purpose::Delete, cells.iter().map(|cell| deletion(checker, cell)).collect::<Result<_>>()?)
        }
    };
    let keys = operations.extract_if(.., |operation| table.columns[operation.column].is_key());
    let mut tests: Vec<_> = keys.map(|key| Test::equal(key.column, table, key.value)).collect();
    tests.extend(restrictions::check_relations(checker, &modify.relations, purpose)?);
    let restrictions = Restrictions::new(table, tests);
    let condition = modify.condition.as_ref().map(|condition| check_condition(checker, condition)).transpose()?;

    let touched: Vec<_> =
        operations.iter().map(|operation| operation.column).chain(tested_columns(&condition)).collect();
    let writes_row = match purpose {
        Purpose::Insert => restrictions.restricts(table, Role::Clustering),
        _ => operations.is_empty(),
    };
    let only_statics =
        !writes_row && !touched.is_empty() && touched.iter().all(|at| table.columns[*at].role == Role::Static);
    restrictions.check_write(table, purpose, only_statics)?;

    let mut number =
        |term: &Option<Term>, name, wanted| term.as_ref().map(|term| checker.term(term, name, &wanted)).transpose();
    let (ttl, timestamp) = (
        number(&modify.using.ttl, "[ttl]", ColumnType::I32)?,
        number(&modify.using.timestamp, "[timestamp]", ColumnType::I64)?,
    );
    let plan = ModifyPlan {
        table: table.clone(),
        purpose,
        restrictions,
        operations,
        only_statics,
        json,
        ttl,
        timestamp,
        condition,
    };
    plan.check().map(|()| plan)
}

pub fn not_modifiable(keyspace: &str) -> Error {
    Error::new(Kind::Unauthorized, format!("{keyspace} keyspace is not user-modifiable."))
}

fn inserted(checker: &mut Checker<'_>, names: &[String], values: &[Term]) -> Result<Vec<Operation>> {
    require!(names.len() == values.len(), "Unmatched column names/values");
    let table = checker.table;
    let mut is_named = vec![false; table.columns.len()];
    let operations = names.iter().zip(values).map(|(name, value)| {
        let column = table.position(name)?;
        require!(!std::mem::replace(&mut is_named[column], true), "The column names contains duplicates");
        Ok(Operation {
            column,
            effect: Effect::Set,
            value: checker.term(value, name, table.columns[column].column_type())?,
        })
    });
    operations.collect()
}

fn assignment(checker: &mut Checker<'_>, assignment: &Assignment) -> Result<Operation> {
    use ColumnType::{Counter, List, Map, Set};
    let Assignment { cell, verb, value } = assignment;
    let (name, table) = (&cell.column, checker.table);
    let column = table.position(name)?;
    let column_type = table.columns[column].column_type();
    require!(!table.columns[column].is_key(), "PRIMARY KEY part {name} found in SET part");
    let misfit = |kind: &str| invalid!("Invalid operation ({assignment}) for {kind} column {name}");
    let (effect, receiver, wanted) = match (&cell.part, verb, column_type) {
        (Part::Whole, Verb::Set, Counter) => {
            refuse!(
                "Cannot set the value of counter column {name} (counters can only be incremented/decremented, not set)"
            )
        }
        (Part::Whole, Verb::Set, _) => (Effect::Set, name.clone(), column_type.clone()),
        (Part::Field(_), _, ColumnType::Record { frozen: true, .. }) => return Err(misfit("frozen UDT")),
        (Part::Field(field), _, ColumnType::Record { .. }) => {
            let (position, field_type) = field_of(column_type, name, field)?;
            (Effect::SetElement(position), format!("{name}.{field}"), field_type)
        }
        (Part::Field(_), ..) => return Err(misfit("non-UDT")),
        _ if column_type.is_collection() && !column_type.is_multi_cell() => return Err(misfit("frozen collection")),
        (Part::Element(key), _, List { element: value, .. } | Map { value, .. }) => (
            Effect::SetElement(element_key(checker, name, column_type, key)?),
            format!("value({name})"),
            (**value).clone(),
        ),
        (Part::Element(_), ..) => {
            return Err(misfit(if column_type.is_collection() { "set" } else { "non collection" }));
        }
        (_, Verb::Add, Counter) => (Effect::Increment, name.clone(), Counter),
        (_, Verb::Subtract, Counter) => (Effect::Decrement, name.clone(), Counter),
        (_, Verb::Add, List { .. } | Set { .. } | Map { .. }) => (Effect::Add, name.clone(), column_type.clone()),
        (_, Verb::Subtract, List { .. } | Set { .. }) => (Effect::Remove, name.clone(), column_type.clone()),
        (_, Verb::Subtract, Map { key, .. }) => (Effect::Remove, name.clone(), types::set_of((**key).clone())),
        (_, Verb::Prepend, List { .. }) => (Effect::Prepend, name.clone(), column_type.clone()),
        (_, Verb::Prepend, _) => return Err(misfit("non list")),
        _ => return Err(misfit(if let ColumnType::Tuple(_) = column_type { "tuple" } else { "non counter" })),
    };
    Ok(Operation { column, effect, value: checker.term(value, &receiver, &wanted)? })
}

fn deletion(checker: &mut Checker<'_>, cell: &Cell) -> Result<Operation> {
    let (name, table) = (&cell.column, checker.table);
    let column = table.position(name)?;
    let column_type = table.columns[column].column_type();
    require!(
        !table.columns[column].is_key(),
        "Invalid identifier {name} for deletion (should not be a PRIMARY KEY part)"
    );
    let effect = match (&cell.part, column_type) {
        (Part::Whole, _) => Effect::Clear,
        (Part::Field(_), ColumnType::Record { frozen: true, .. }) => {
            refuse!("Frozen UDT column {name} does not support field deletions")
        }
        (Part::Field(field), ColumnType::Record { .. }) => Effect::SetElement(field_of(column_type, name, field)?.0),
        (Part::Field(_), _) => refuse!("Invalid field deletion operation for non-UDT column {name}"),
        _ if !column_type.is_collection() => refuse!("Invalid deletion operation for non collection column {name}"),
        _ if !column_type.is_multi_cell() => refuse!("Invalid deletion operation for frozen collection column {name}"),
        (Part::Element(key), _) => Effect::SetElement(element_key(checker, name, column_type, key)?),
    };
    Ok(Operation { column, effect, value: Expr::Constant(Value::Null) })
}

fn field_of(record: &ColumnType, column: &str, field: &str) -> Result<(Expr, ColumnType)> {
    let ColumnType::Record { shape, .. } = record else { refuse!("{} is not a user type", Cql(record)) };
    let found = (0..).zip(&shape.fields).find(|(_, known)| known.0 == field);
    let (position, (_, field_type)) =
        found.ok_or_else(|| invalid!("UDT column {column} does not have a field named {field}"))?;
    Ok((Expr::Constant(Value::I32(position)), field_type.clone()))
}

fn element_key(checker: &mut Checker<'_>, column: &str, collection: &ColumnType, key: &Term) -> Result<Expr> {
    let role = if let ColumnType::List { .. } = collection { "idx" } else { "key" };
    checker.term(key, &format!("{role}({column})"), key_type(collection))
}

fn check_condition(checker: &mut Checker<'_>, condition: &ast::Condition) -> Result<Condition> {
    let relations = match condition {
        ast::Condition::Exists => return Ok(Condition::Exists),
        ast::Condition::NotExists => return Ok(Condition::NotExists),
        ast::Condition::Holds(relations) => relations,
    };
    let tests = relations.iter().map(|relation| {
        let test = Test::check(checker, relation)?;
        let column = &checker.table.columns[test.columns.start];
        require!(!column.is_key(), "PRIMARY KEY column '{}' cannot have IF conditions", column.name);
        restrictions::check_ordered(&test.value_type, test.operator).map(|()| test)
    });
    tests.collect::<Result<_>>().map(Condition::Holds)
}

pub fn tested_columns(condition: &Option<Condition>) -> impl Iterator<Item = usize> {
    let tests = if let Some(Condition::Holds(tests)) = condition { tests.as_slice() } else { &[] };
    tests.iter().map(|test| test.columns.start)
}

impl ModifyPlan {
    pub fn writes(&self, role: Role) -> bool {
        self.operations.iter().any(|operation| self.table.columns[operation.column].role == role)
    }

    /// Whether it is a DELETE of rows, rather than of some of their cells.
    pub fn deletes_rows(&self) -> bool {
        self.purpose == Purpose::Delete && self.operations.is_empty()
    }

    fn check(&self) -> Result<()> {
        let table = &*self.table;
        if table.is_counter() {
            require!(
                self.purpose != Purpose::Insert,
                "INSERT statements are not allowed on counter tables, use UPDATE instead"
            );
            require!(self.condition.is_none(), "Conditional updates are not supported on counter tables");
            require!(self.timestamp.is_none(), "Cannot provide custom timestamp for counter updates");
            require!(self.ttl.is_none(), "Cannot provide custom TTL for counter updates");
        }
        if let [value] = &table.columns[table.key().len()..]
            && table.settings.compact
            && !table.clustering().is_empty()
        {
            require!(
                self.purpose != Purpose::Insert || !self.operations.is_empty(),
                "Column {} is mandatory for this COMPACT STORAGE table",
                value.name
            );
        }
        let is_range = self.purpose == Purpose::Delete && !self.only_statics && !self.restrictions.names_rows(table);
        if self.condition.is_some() {
            require!(self.timestamp.is_none(), "Cannot provide custom timestamp for conditional updates");
            let writes = if self.purpose == Purpose::Delete { "deletions" } else { "updates" };
            let has_in = |tests: &[Test]| tests.iter().any(|test| test.operator == Operator::In);
            require!(
                !has_in(&self.restrictions.partition),
                "IN on the partition key is not supported with conditional {writes}"
            );
            require!(
                !has_in(&self.restrictions.clustering),
                "IN on the clustering key columns is not supported with conditional {writes}"
            );
            let aim = if self.deletes_rows() || self.writes(Role::Regular) { "delete" } else { "use IF condition on" };
            require!(
                !is_range,
                "DELETE statements must restrict all PRIMARY KEY columns with equality relations in order to \
                 {aim} non static columns"
            );
        }
        require!(!is_range || self.deletes_rows(), "Range deletions are not supported for specific columns");
        Ok(())
    }
}

pub fn check_batch<'p>(
    kind: BatchKind,
    has_timestamp: bool,
    statements: impl Iterator<Item = &'p ModifyPlan> + Clone,
) -> Result<()> {
    let any = |test: fn(&ModifyPlan) -> bool| statements.clone().any(test);
    let (has_counters, has_others) = (any(|plan| plan.table.is_counter()), any(|plan| !plan.table.is_counter()));
    let has_conditions = any(|plan| plan.condition.is_some());
    if has_timestamp {
        require!(!has_conditions, "Cannot provide custom timestamp for conditional BATCH");
        require!(!has_counters && kind != BatchKind::Counter, "Cannot provide custom timestamp for counter BATCH");
        require!(
            !any(|plan| plan.timestamp.is_some()),
            "Timestamp must be set either on BATCH or individual statements"
        );
    }
    require!(!(has_others && kind == BatchKind::Counter), "Cannot include non-counter statement in a counter batch");
    require!(!(has_counters && has_others), "Counter and non-counter mutations cannot exist in the same batch");
    require!(!(has_counters && kind == BatchKind::Logged), "Cannot include a counter statement in a logged batch");
    let mut tables = statements.clone().map(|plan| plan.table.container.id);
    let first = tables.next();
    require!(
        !has_conditions || tables.all(|table| Some(table) == first),
        "Batch with conditions cannot span multiple tables"
    );
    Ok(())
}
