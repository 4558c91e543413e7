use std::ops::Range;
use std::sync::Arc;

use orrery_core::Container;
use orrery_core::identity::Naming;
use orrery_core::schema::{self, ColumnType, Schema};
use orrery_core::value::Path;

use super::settings::{TableSettings, ViewSettings};
use super::system::SystemRows;
use crate::error::{Result, invalid};
use crate::language::display::Name;
use crate::wire::response::ColumnSpec;

pub struct Table {
    pub keyspace: Arc<str>,
    pub name: Arc<str>,
    /// In the order of `SELECT *`: the partition key, the clustering columns, the static columns, the rest.
    pub columns: Vec<Column>,
    /// Makes the table's keys. For a view or a system table it is a definition that no catalog holds.
    pub container: Arc<Container>,
    pub storage: Storage,
    pub settings: TableSettings,
    /// Where the clustering, the static and the regular columns start.
    starts: [usize; 3],
}

pub enum Storage {
    Rows,
    /// The rows of another table, read through an index of that table under the view's key.
    View {
        base: Arc<Table>,
        definition: ViewSettings,
    },
    /// A container that another API made, which has no columns beyond its key.
    Documents,
    System(SystemRows),
}

pub struct Column {
    pub name: String,
    pub role: Role,
    pub stored: schema::Column,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Partition,
    Clustering,
    Static,
    Regular,
}

impl Column {
    pub fn column_type(&self) -> &ColumnType {
        &self.stored.column_type
    }

    pub fn is_key(&self) -> bool {
        matches!(self.role, Role::Partition | Role::Clustering)
    }
}

impl Table {
    /// How the fields of a document are named.
    pub const DOCUMENT_NAMING: Naming = Naming { id: "id", reserved: &[] };

    pub fn of(keyspace: Arc<str>, container: &Arc<Container>, mut settings: TableSettings) -> Table {
        if settings.id == [0; 16] {
            settings.id = u128::from(container.id).to_be_bytes();
        }
        match &container.schema {
            Some(schema) => Table::new(keyspace, container.clone(), schema, Storage::Rows, settings),
            None => Table::new(keyspace, container.clone(), &document_key(container), Storage::Documents, settings),
        }
    }

    pub fn of_view(base: &Arc<Table>, view: &ViewSettings) -> Table {
        let mut schema = view_key(base.schema(), view);
        let is_shown = |name: &String| {
            schema.column(name).is_none() && view.selected.as_ref().is_none_or(|all| all.contains(name))
        };
        schema.regular = base.schema().regular.iter().filter(|column| is_shown(&column.name)).cloned().collect();
        let (id, options, renamed) = (view.id, view.options.clone(), base.settings.renamed.clone());
        let settings = TableSettings { id, options, renamed, ..TableSettings::default() };
        let storage = Storage::View { base: base.clone(), definition: view.clone() };
        Table::detached(base.keyspace.clone(), &view.name, schema, storage, settings)
    }

    pub fn detached(
        keyspace: Arc<str>,
        name: &str,
        schema: Schema,
        storage: Storage,
        settings: TableSettings,
    ) -> Table {
        Table::new(keyspace, Arc::new(Container::with_schema(name, schema.clone())), &schema, storage, settings)
    }

    fn new(
        keyspace: Arc<str>,
        container: Arc<Container>,
        schema: &Schema,
        storage: Storage,
        settings: TableSettings,
    ) -> Table {
        let mut columns = Vec::new();
        let mut add = |role: Role, stored: &[schema::Column]| {
            columns.extend(stored.iter().map(|stored| {
                let name = settings.renamed.get(&stored.name).unwrap_or(&stored.name).clone();
                Column { name, role, stored: stored.clone() }
            }));
            columns.len()
        };
        let starts = [
            add(Role::Partition, &schema.partition),
            add(Role::Clustering, &schema.clustering),
            add(Role::Static, &schema.statics),
        ];
        add(Role::Regular, &schema.regular);
        Table { keyspace, name: container.name.as_str().into(), columns, container, storage, settings, starts }
    }

    pub fn schema(&self) -> &Schema {
        self.container.schema.as_ref().expect("documents are planned apart from rows")
    }

    pub fn positions(&self, role: Role) -> Range<usize> {
        let [clustering, statics, regular] = self.starts;
        match role {
            Role::Partition => 0..clustering,
            Role::Clustering => clustering..statics,
            Role::Static => statics..regular,
            Role::Regular => regular..self.columns.len(),
        }
    }

    pub fn partition(&self) -> &[Column] {
        &self.columns[self.positions(Role::Partition)]
    }

    pub fn clustering(&self) -> &[Column] {
        &self.columns[self.positions(Role::Clustering)]
    }

    pub fn key(&self) -> &[Column] {
        &self.columns[..self.starts[1]]
    }

    pub fn has_statics(&self) -> bool {
        !self.positions(Role::Static).is_empty()
    }

    pub fn is_view(&self) -> bool {
        matches!(self.storage, Storage::View { .. })
    }

    pub fn is_counter(&self) -> bool {
        self.columns.iter().any(|column| *column.column_type() == ColumnType::Counter)
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| invalid!("Undefined column name {} in table {self}", Name(name)))
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        self.position(name).map(|position| &self.columns[position])
    }

    /// The column that is stored under this name.
    pub fn stored_as(&self, field: &str) -> &Column {
        self.columns.iter().find(|column| column.stored.name == field).expect("a column outlives what refers to it")
    }

    pub fn spec(&self, name: &str, column_type: ColumnType) -> ColumnSpec {
        ColumnSpec { keyspace: self.keyspace.clone(), table: self.name.clone(), name: name.into(), column_type }
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}.{}", Name(&self.keyspace), Name(&self.name))
    }
}

/// A schema of only the view's key columns.
pub fn view_key(base: &Schema, view: &ViewSettings) -> Schema {
    let column = |name: &String, descending| schema::Column {
        descending,
        ..base.column(name).expect("a view's columns cannot be dropped").clone()
    };
    Schema {
        partition: view.partition.iter().map(|name| column(name, false)).collect(),
        clustering: view.clustering.iter().map(|(name, descending)| column(name, *descending)).collect(),
        ..Schema::default()
    }
}

/// The fields of the partition key and then the id, all as text.
fn document_key(container: &Container) -> Schema {
    let column = |path: &Path| {
        let first = Table::DOCUMENT_NAMING.show(&path.0[0]);
        let steps: Vec<&str> = std::iter::once(&*first).chain(path.0[1..].iter().map(String::as_str)).collect();
        schema::Column::new(steps.join("."), ColumnType::Text)
    };
    let mut schema = Schema { partition: container.partition_key.iter().map(column).collect(), ..Schema::default() };
    if schema.partition.is_empty() {
        schema.partition.push(column(&Path::id()));
    } else if !container.partition_key.iter().any(Path::is_id) {
        schema.clustering.push(column(&Path::id()));
    }
    schema
}
