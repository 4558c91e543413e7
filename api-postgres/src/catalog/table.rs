//! Any container as a table: with its own columns, with those of its CQL schema, or as keys and a document.

use std::sync::Arc;

use orrery_core::Container;
use orrery_core::index::{IndexKind, Uniqueness};
use orrery_core::schema::{self, ColumnType};
use orrery_core::value::Path;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::sequence::{Sequence, SequenceKind};
use crate::error::{Result, error};
use crate::types::{Modifier, Type};

pub const DOCUMENT: &str = "document";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub of: Type,
    pub modifier: Modifier,
    pub is_required: bool,
    /// An expression, as SQL.
    pub default: Option<String>,
    /// Gives the default instead.
    pub sequence: Option<Sequence>,
    #[serde(skip)]
    pub form: Form,
}

/// How a column's value is found in an item.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    /// The field of the column's name, which has the column's type.
    #[default]
    Typed,
    /// That field, as JSON.
    Json,
    /// Whatever is at the path, as `->>` would show it.
    Text(Path),
    Id,
    Document,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Table(Definition),
    /// A container with a schema in the core.
    Cells,
    Documents,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableIndex {
    pub name: String,
    /// Each with whether it descends.
    pub columns: Vec<(usize, bool)>,
    pub is_primary: bool,
    pub is_unique: bool,
    pub is_constraint: bool,
}

#[derive(Debug)]
pub struct Table {
    pub container: Arc<Container>,
    pub layout: Layout,
    pub columns: Vec<Column>,
    /// The columns of the partition key.
    pub distribution: Vec<usize>,
    /// The columns that an item's id is made of.
    pub id_columns: Vec<usize>,
    /// The primary key first, if there is one.
    pub indexes: Vec<TableIndex>,
}

impl Column {
    pub fn new(name: &str, of: Type) -> Column {
        Column {
            name: name.into(),
            of,
            modifier: Modifier::None,
            is_required: false,
            default: None,
            sequence: None,
            form: Form::Typed,
        }
    }

    fn of_cells(column: &schema::Column) -> Column {
        let typed = |of| Column::new(&column.name, of);
        match column.column_type {
            ColumnType::Ascii | ColumnType::Text => typed(Type::Text),
            ColumnType::Bytes => typed(Type::Bytea),
            ColumnType::Bool => typed(Type::Bool),
            ColumnType::I8 | ColumnType::I16 => typed(Type::Int2),
            ColumnType::I32 => typed(Type::Int4),
            ColumnType::I64 | ColumnType::Counter => typed(Type::Int8),
            ColumnType::BigInt | ColumnType::Decimal => typed(Type::Numeric),
            ColumnType::F32 => typed(Type::Float4),
            ColumnType::F64 => typed(Type::Float8),
            ColumnType::Instant => Column { modifier: Modifier::SecondDecimals(3), ..typed(Type::TimestampTz) },
            ColumnType::Date => typed(Type::Date),
            ColumnType::Uuid | ColumnType::TimeUuid => typed(Type::Uuid),
            ColumnType::Time | ColumnType::Inet => {
                Column { form: Form::Text(Path::field(&column.name)), ..typed(Type::Text) }
            }
            _ => Column { form: Form::Json, ..typed(Type::Jsonb) },
        }
    }

    pub fn has_default(&self) -> bool {
        self.default.is_some() || self.sequence.is_some()
    }

    pub fn sequence_kind(&self) -> Option<SequenceKind> {
        self.sequence.map(|sequence| sequence.kind)
    }

    /// As PostgreSQL's catalog has it.
    pub fn shown_default(&self, table: &Table) -> Option<String> {
        let sequence =
            || crate::language::parse::quote(&format!("{}_{}_seq", table.name(), self.name)).replace('\'', "''");
        let is_serial = self.sequence_kind() == Some(SequenceKind::Serial);
        if is_serial { Some(format!("nextval('{}'::regclass)", sequence())) } else { self.default.clone() }
    }

    /// The first step of its path.
    pub fn field(&self) -> Option<&str> {
        match &self.form {
            Form::Typed | Form::Json => Some(&self.name),
            Form::Text(path) => path.0.first().map(String::as_str),
            Form::Id => Some(orrery_core::identity::ID),
            Form::Document => None,
        }
    }

    /// Where it is stored. A document's path is empty.
    pub fn path(&self) -> Path {
        match &self.form {
            Form::Typed | Form::Json => Path::field(&self.name),
            Form::Text(path) => path.clone(),
            Form::Id => Path::id(),
            Form::Document => Path::default(),
        }
    }
}

impl Table {
    pub fn of(container: &Arc<Container>) -> Table {
        let (layout, columns, primary_key, id_columns) = match (Definition::of(container), &container.schema) {
            (Some(definition), _) => {
                let (columns, key) = (definition.columns.clone(), definition.key_columns());
                (Layout::Table(definition), columns, key.clone(), key)
            }
            (None, Some(schema)) => {
                // A static column is no part of a row's item.
                let mut columns: Vec<Column> =
                    schema.key_columns().chain(&schema.regular).map(Column::of_cells).collect();
                let keys = schema.key_columns().count();
                columns[..keys].iter_mut().for_each(|column| column.is_required = true);
                let first_of_id = if schema.clustering.is_empty() { 0 } else { schema.partition.len() };
                (Layout::Cells, columns, (0..keys).collect(), (first_of_id..keys).collect())
            }
            (None, None) => {
                let columns = document_columns(container);
                let keys = (0..columns.len() - 1).collect();
                (Layout::Documents, columns, keys, vec![0])
            }
        };
        let place = |path: &Path| columns.iter().position(|column| column.path() == *path);
        let definition = if let Layout::Table(definition) = &layout { Some(definition) } else { None };
        let key_name = definition.and_then(|definition| definition.primary_key.as_ref()).map(|key| key.name.clone());
        let primary = (!primary_key.is_empty()).then(|| TableIndex {
            name: key_name.unwrap_or_else(|| format!("{}_pkey", container.name)),
            columns: primary_key.iter().map(|column| (*column, false)).collect(),
            is_primary: true,
            is_unique: true,
            is_constraint: true,
        });
        let secondary = container.indexes.iter().filter_map(|index| {
            let IndexKind::Fields(fields) = &index.kind else { return None };
            Some(TableIndex {
                name: index.name.clone(),
                columns: fields
                    .iter()
                    .map(|field| Some((place(&field.path)?, field.descending)))
                    .collect::<Option<_>>()?,
                is_primary: false,
                is_unique: index.uniqueness == Uniqueness::Container,
                is_constraint: definition?.unique_constraints.contains(&index.name),
            })
        });
        let indexes = primary.into_iter().chain(secondary).collect();
        let distribution = container.partition_key.iter().filter_map(place).collect();
        Table { container: container.clone(), layout, columns, distribution, id_columns, indexes }
    }

    pub fn name(&self) -> &str {
        &self.container.name
    }

    /// Whether this API defined it.
    pub fn is_native(&self) -> bool {
        matches!(self.layout, Layout::Table(_))
    }

    pub fn primary_key(&self) -> Option<&TableIndex> {
        self.indexes.first().filter(|index| index.is_primary)
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        let place = self.columns.iter().position(|column| column.name == name);
        place
            .ok_or_else(|| error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", self.name()))
    }

    /// The places of these columns, or of all if none is named.
    pub fn columns_named(&self, names: &[String]) -> Result<Vec<usize>> {
        if let Some(name) = repeated(names.iter()) {
            return Err(error!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once"));
        }
        if names.is_empty() {
            Ok((0..self.columns.len()).collect())
        } else {
            names.iter().map(|name| self.column(name)).collect()
        }
    }
}

pub fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = foldhash::HashSet::default();
    names.find(|name| !seen.insert(*name))
}

/// `id`, each path of the partition key, and the document.
fn document_columns(container: &Container) -> Vec<Column> {
    let key = |path: &Path| {
        let name = path.0.join(".");
        let is_taken = ["id", DOCUMENT].contains(&name.trim_start_matches('~'));
        Column {
            form: Form::Text(path.clone()),
            ..Column::new(&if is_taken { format!("~{name}") } else { name }, Type::Text)
        }
    };
    let id = Column { form: Form::Id, ..Column::new("id", Type::Text) };
    let document = Column { form: Form::Document, ..Column::new(DOCUMENT, Type::Jsonb) };
    [id].into_iter()
        .chain(container.partition_key.iter().filter(|path| !path.is_id()).map(key))
        .chain([document])
        .collect()
}
