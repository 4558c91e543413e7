//! One INSERT, UPDATE or DELETE with its values bound, and how it changes rows.

use orrery_core::row::{CellTime, ElementId, Row, RowPartition};
use orrery_core::schema::ColumnType;
use orrery_core::value::{Value, ValueCow, ValueRef};
use orrery_core::{ByteRange, Reader, Transaction};
use smallvec::SmallVec;

use crate::catalog::options::MAX_TTL_SECONDS;
use crate::catalog::{Column, Role, Table};
use crate::error::{Result, invalid, key_refused, refuse, require};
use crate::language::expression::{Bound, Expr, Scope};
use crate::language::json;
use crate::language::plan::modify::{Condition, Effect, ModifyPlan, Operation};
use crate::language::plan::restrictions::Purpose;
use crate::language::plan::test::BoundTest;
use crate::language::plan::{KeyValues, Keys};

pub struct Mutation<'a> {
    pub plan: &'a ModifyPlan,
    pub partitions: SmallVec<[RowPartition; 1]>,
    /// The clustering values of each row that is named.
    pub rows: SmallVec<[KeyValues; 1]>,
    /// For a DELETE that names no single rows.
    ranges: Vec<ByteRange>,
    edits: Vec<Edit<'a>>,
    pub tests: Vec<BoundTest<'a>>,
    timestamp_micros: Option<i64>,
    ttl_seconds: i64,
}

struct Edit<'a> {
    operation: &'a Operation,
    /// Of the element that is set.
    key: ValueCow<'a>,
    value: ValueCow<'a>,
}

/// For each edit, the elements of a list that it means by position or value. They are found before anything is
/// written, so that the statements of a batch do not see one another.
pub type ListElements = Vec<Vec<ElementId>>;

/// A `USING TIMESTAMP`, which an unset value leaves out.
pub fn timestamp(timestamp: Option<&Expr>, bound: &Bound) -> Result<Option<i64>> {
    let Some(timestamp) = timestamp.filter(|timestamp| !timestamp.is_unset(bound)) else { return Ok(None) };
    let ValueRef::I64(micros) = timestamp.evaluate(&Scope::of(bound))?.view() else {
        refuse!("Invalid null value of timestamp")
    };
    require!(micros > i64::MIN, "Out of bound timestamp, must be in [{}, {}]", i64::MIN + 1, i64::MAX);
    Ok(Some(micros))
}

/// The members of an INSERT JSON, each at the position of its column.
pub fn json_members(plan: &ModifyPlan, bound: &Bound) -> Result<Option<Vec<Option<Value>>>> {
    let Some(source) = &plan.json else { return Ok(None) };
    let text = source.text.evaluate(&Scope::of(bound))?;
    let text = text
        .view()
        .as_str()
        .filter(|text| text.trim() != "null")
        .ok_or_else(|| invalid!("Got null for INSERT JSON values"))?;
    let mut members = json::read_object(text)?;
    let member = |column: &Column| match members.remove(&column.name) {
        Some(json) => json::read(column.column_type(), json)
            .map(Some)
            .map_err(|error| invalid!("Error decoding JSON value for {}: {}", column.name, error.message())),
        None => Ok((!source.default_unset).then_some(Value::Null)),
    };
    let values = plan.table.columns.iter().map(member).collect::<Result<_>>()?;
    match members.keys().next() {
        Some(name) => refuse!("JSON values map contains unrecognized column: {name}"),
        None => Ok(Some(values)),
    }
}

impl<'a> Mutation<'a> {
    pub fn bind(plan: &'a ModifyPlan, bound: &'a Bound, json_members: Option<&'a Bound>) -> Result<Mutation<'a>> {
        let (table, scope) = (&*plan.table, Scope::of(json_members.unwrap_or(bound)));
        let keys = Keys { table, restrictions: &plan.restrictions, scope };
        let partition = |values| RowPartition::new(&table.container, values).map_err(key_refused);
        let partitions = keys.partitions()?.into_iter().map(partition).collect::<Result<_>>()?;
        let (rows, ranges) = match plan.purpose {
            _ if plan.only_statics => Default::default(),
            Purpose::Delete if !plan.restrictions.names_rows(table) => (SmallVec::new(), keys.clustering_ranges()?),
            _ => (keys.clusterings()?, Vec::new()),
        };
        if let ([column], true) = (table.clustering(), table.settings.compact) {
            let is_empty = |row: &KeyValues| column.column_type().packed(row[0].view()).is_empty();
            require!(
                plan.purpose == Purpose::Delete || !rows.iter().any(is_empty),
                "Invalid empty or null value for column {}",
                column.name
            );
        }
        let mut edits = Vec::with_capacity(plan.operations.len());
        for operation in &plan.operations {
            edits.extend(Edit::bind(table, operation, &scope)?);
        }
        let tests = match &plan.condition {
            Some(Condition::Holds(tests)) => {
                tests.iter().map(|test| super::conditions::bind(table, test, &scope)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let (timestamp_micros, ttl_seconds) = (timestamp(plan.timestamp.as_ref(), bound)?, ttl_seconds(plan, bound)?);
        Ok(Mutation { plan, partitions, rows, ranges, edits, tests, timestamp_micros, ttl_seconds })
    }

    /// Roughly what it writes.
    pub fn size_bytes(&self) -> usize {
        self.edits.iter().map(|edit| edit.value.view().size_bytes()).sum::<usize>()
            * self.partitions.len()
            * self.rows.len().max(1)
    }

    /// Visits each row and head that is written. As in Cassandra, static cells are written once for each named row.
    fn each_row(&self, mut visit: impl FnMut(&RowPartition, Option<&[ValueRef<'_>]>) -> Result<()>) -> Result<()> {
        let writes_rows =
            self.plan.purpose == Purpose::Insert || self.plan.deletes_rows() || self.plan.writes(Role::Regular);
        let writes_statics = self.plan.writes(Role::Static);
        for partition in &self.partitions {
            if self.plan.only_statics && writes_statics {
                visit(partition, None)?;
            }
            for row in &self.rows {
                if writes_statics {
                    visit(partition, None)?;
                }
                if writes_rows {
                    visit(partition, Some(&row.iter().map(Value::view).collect::<SmallVec<[_; 4]>>()))?;
                }
            }
        }
        Ok(())
    }

    /// The edits of a row or of a head, each with the position of its column there.
    fn edits_of(&self, is_row: bool) -> impl Iterator<Item = (usize, &Column, &Edit<'a>)> {
        let table = &self.plan.table;
        let positions = table.positions(if is_row { Role::Regular } else { Role::Static });
        let start = positions.start;
        let edits = self.edits.iter().filter(move |edit| positions.contains(&edit.operation.column));
        edits.map(move |edit| (edit.operation.column - start, &table.columns[edit.operation.column], edit))
    }

    fn time(&self, reader: &Reader, default_micros: i64) -> CellTime {
        let expires_seconds = (self.ttl_seconds > 0).then(|| reader.now().seconds() + self.ttl_seconds);
        CellTime { written_micros: self.timestamp_micros.unwrap_or(default_micros), expires_seconds }
    }

    /// Tries the edits on copies of the rows, since each sees those before it in its own statement.
    pub fn find_list_elements(&self, reader: &Reader, default_micros: i64) -> Result<ListElements> {
        let mut found = Vec::new();
        if self.edits.iter().any(|edit| edit.reads_list(&self.plan.table.columns[edit.operation.column])) {
            self.each_row(|partition, clustering| {
                let stored = partition.row_or_head(reader, clustering)?;
                let mut row = stored.row();
                for (slot, column, edit) in self.edits_of(clustering.is_some()) {
                    found.push(edit.list_elements(column, &row, slot)?);
                    edit.apply(&mut row, slot, column, self.time(reader, default_micros), found.last().cloned());
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    pub fn apply(&self, transaction: &mut Transaction, default_micros: i64, list_elements: ListElements) -> Result<()> {
        let (table, time) = (&self.plan.table, self.time(transaction, default_micros));
        for partition in &self.partitions {
            if self.plan.deletes_rows() && self.plan.restrictions.clustering.is_empty() && self.rows.is_empty() {
                partition.delete(transaction, time.written_micros)?;
            } else {
                self.ranges
                    .iter()
                    .try_for_each(|range| partition.delete_range(transaction, range, time.written_micros))?;
            }
        }
        // A row of a compact table lives only by its values, if it can have any.
        let marks_row = self.plan.purpose == Purpose::Insert
            && (!table.settings.compact || table.positions(Role::Regular).is_empty());
        let mut list_elements = list_elements.into_iter();
        self.each_row(|partition, clustering| {
            let stored = partition.row_or_head(transaction, clustering).map_err(key_refused)?;
            let mut row = stored.row();
            if self.plan.deletes_rows() {
                row.delete(time.written_micros);
            } else if marks_row && clustering.is_some() {
                row.mark(time);
            }
            for (slot, column, edit) in self.edits_of(clustering.is_some()) {
                edit.apply(&mut row, slot, column, time, list_elements.next());
            }
            Ok(stored.save(transaction, &row).map(drop)?)
        })
    }
}

fn ttl_seconds(plan: &ModifyPlan, bound: &Bound) -> Result<i64> {
    let Some(ttl) = plan.ttl.as_ref().filter(|ttl| !ttl.is_unset(bound)) else {
        return Ok(plan.table.schema().default_ttl_seconds.into());
    };
    let seconds = ttl.evaluate(&Scope::of(bound))?.view().as_i64().unwrap_or(0);
    require!(seconds >= 0, "A TTL must be greater or equal to 0, but was {seconds}");
    require!(seconds <= MAX_TTL_SECONDS, "ttl is too large. requested ({seconds}) maximum ({MAX_TTL_SECONDS})");
    Ok(seconds)
}

impl<'a> Edit<'a> {
    /// Nothing if the value is unset.
    fn bind(table: &Table, operation: &'a Operation, scope: &Scope<'a>) -> Result<Option<Edit<'a>>> {
        let mut key = ValueRef::Null.into();
        if let Effect::SetElement(element) = &operation.effect {
            let is_list = matches!(table.columns[operation.column].column_type(), ColumnType::List { .. });
            let what = if is_list { "value for list index" } else { "map key" };
            if is_list && element.is_unset(scope.bound) && matches!(operation.value, Expr::Constant(Value::Null)) {
                return Ok(None);
            }
            require!(!element.is_unset(scope.bound), "Invalid unset {what}");
            key = element.evaluate(scope)?;
            require!(key.view() != ValueRef::Null, "Invalid null {what}");
        }
        if operation.value.is_unset(scope.bound) {
            return Ok(None);
        }
        let value = operation.value.evaluate(scope)?;
        if let Effect::Increment | Effect::Decrement = operation.effect {
            let ValueRef::I64(by) = value.view() else { refuse!("Invalid null value for counter increment/decrement") };
            require!(
                by > i64::MIN || matches!(operation.effect, Effect::Increment),
                "The negation of {by} overflows supported counter precision"
            );
        }
        Ok(Some(Edit { operation, key, value }))
    }

    fn reads_list(&self, column: &Column) -> bool {
        matches!(
            (&self.operation.effect, column.column_type()),
            (Effect::SetElement(_) | Effect::Remove, ColumnType::List { .. })
        )
    }

    fn list_elements(&self, column: &Column, row: &Row<'_>, slot: usize) -> Result<Vec<ElementId>> {
        let elements = row.elements(slot);
        match (&self.operation.effect, column.column_type()) {
            (Effect::Remove, ColumnType::List { element: order, .. }) => {
                let removed: foldhash::HashSet<_> =
                    self.value.view().parts().map(|element| order.ordered(element)).collect();
                Ok(elements
                    .filter(|(_, element)| removed.contains(&order.ordered(*element)))
                    .map(|(id, _)| id.clone())
                    .collect())
            }
            (Effect::SetElement(_), ColumnType::List { .. }) => {
                let ids: Vec<_> = elements.map(|(id, _)| id).collect();
                let is_deletion = matches!(self.operation.value, Expr::Constant(Value::Null));
                let aim = if is_deletion { "delete an element from" } else { "set an element on" };
                require!(!ids.is_empty(), "Attempted to {aim} a list which is null");
                let position = self.key.view().as_i64().unwrap_or(-1);
                let id = usize::try_from(position).ok().and_then(|position| ids.get(position).copied());
                Ok(vec![
                    id.ok_or_else(|| invalid!("List index {position} out of bound, list has size {}", ids.len()))?
                        .clone(),
                ])
            }
            _ => Ok(Vec::new()),
        }
    }

    fn apply<'r>(
        &'r self,
        row: &mut Row<'r>,
        slot: usize,
        column: &Column,
        time: CellTime,
        list_elements: Option<Vec<ElementId>>,
    ) {
        let (key, value) = (self.key.view(), self.value.view());
        let id = |key| ElementId::of(column.column_type(), key);
        let by = || value.as_i64().unwrap_or(0);
        match self.operation.effect {
            _ if self.reads_list(column) => {
                let value = if let Effect::Remove = self.operation.effect { ValueRef::Null } else { value };
                list_elements.into_iter().flatten().for_each(|id| row.put_element(slot, id, key, value, time));
            }
            Effect::Set => row.set(slot, value, time),
            Effect::Clear => row.clear(slot, time.written_micros),
            Effect::SetElement(_) => row.put_element(slot, id(key), key, value, time),
            Effect::Add => row.add(slot, value, time),
            Effect::Prepend => row.prepend(slot, value, time),
            Effect::Remove => value.parts().for_each(|key| row.put_element(slot, id(key), key, ValueRef::Null, time)),
            Effect::Increment => row.increment(slot, by(), time.written_micros),
            Effect::Decrement => row.increment(slot, -by(), time.written_micros),
        }
    }
}
