//! CREATE, ALTER and DROP TYPE. Each column holds a copy of its types, so a change is made to every copy.

use std::sync::Arc;

use orrery_core::schema::{ColumnType, RecordType};

use super::{Changes, Editor};
use crate::catalog::{Column, Storage, Table};
use crate::error::{Error, Result, invalid, refuse, require};
use crate::language::ast::{ColumnDefinition, Edit, TypeName};
use crate::language::types::{self, mentions_user_type};
use crate::wire::response::{Change, Target};

const MAX_FIELDS: usize = 4096;
const MAX_NAME_BYTES: usize = 1024;

impl<'a> Editor<'a, '_> {
    pub(super) fn create_type(&mut self, name: &str, fields: &[(String, TypeName)], lenient: bool) -> Result<Changes> {
        let mut settings = self.keyspace.settings.clone();
        if settings.types.iter().any(|shape| shape.name == name) {
            require!(lenient, "A user type with name '{name}' already exists");
            return Ok(Vec::new());
        }
        if types::native(name).is_some() || name.len() > MAX_NAME_BYTES {
            return Err(Error::syntax(format!("Invalid (reserved) user type name {name}")));
        }
        let mut shape = RecordType { database: self.keyspace.name.to_string(), name: name.into(), fields: Vec::new() };
        fields.iter().try_for_each(|(field, type_name)| self.add_field(&mut shape, field, type_name))?;
        settings.types.push(checked(shape)?);
        self.save_keyspace(&settings)?;
        Ok(vec![(Change::Created, Target::Type(name.into()))])
    }

    fn add_field(&self, shape: &mut RecordType, name: &str, type_name: &TypeName) -> Result<()> {
        require!(
            shape.fields.iter().all(|field| field.0 != name),
            "Cannot add field {name} to type {}: a field of that name already exists",
            shape.name
        );
        require!(
            shape.fields.len() < MAX_FIELDS && name.len() <= MAX_NAME_BYTES,
            "A type may have {MAX_FIELDS} fields, each named in {MAX_NAME_BYTES} bytes"
        );
        let field = self.keyspace.types().resolve(type_name)?;
        require!(field != ColumnType::Counter, "A user type cannot contain counters");
        require!(
            !matches!(field, ColumnType::Record { frozen: false, .. }),
            "A user type cannot contain non-frozen UDTs"
        );
        require!(
            !mentions_user_type(&field, &shape.name),
            "Cannot add new field {name} to user type {} as it would create a circular reference",
            shape.name
        );
        shape.fields.push((name.into(), field));
        Ok(())
    }

    fn tables_using(&self, name: &'a str) -> impl Iterator<Item = &'a Arc<Table>> + use<'a> {
        self.keyspace.tables.values().filter(move |table| uses(&table.columns, name))
    }

    pub(super) fn change_type(&mut self, old: &'a RecordType, edit: &Edit) -> Result<Changes> {
        let mut shape = old.clone();
        match edit {
            Edit::Add { columns, lenient } => {
                if let Some(table) = self.tables_using(&old.name).find(|table| uses(table.partition(), &old.name)) {
                    refuse!(
                        "Cannot add new field to user type {} as the type is being used in partition key by {table}",
                        old.name
                    );
                }
                let is_new =
                    |column: &&ColumnDefinition| !lenient || old.fields.iter().all(|field| field.0 != column.name);
                columns
                    .iter()
                    .filter(is_new)
                    .try_for_each(|column| self.add_field(&mut shape, &column.name, &column.type_name))?;
            }
            Edit::Rename { names, lenient } => rename_fields(&mut shape, old, names, *lenient)?,
            _ => return self.drop_type(&old.name),
        }
        self.redefine(&old.name, &checked(shape)?)
    }

    fn redefine(&mut self, name: &'a str, shape: &Arc<RecordType>) -> Result<Changes> {
        let (mut settings, mut changes) =
            (self.keyspace.settings.clone(), vec![(Change::Updated, Target::Type(name.into()))]);
        for other in &mut settings.types {
            if other.name == name {
                *other = shape.clone();
            } else if other.fields.iter().any(|(_, field)| mentions_user_type(field, name)) {
                let fields =
                    other.fields.iter().map(|(name, field)| (name.clone(), types::redefine(field, shape))).collect();
                *other = checked(RecordType { fields, ..RecordType::clone(other) })?;
                changes.push((Change::Updated, Target::Type(other.name.clone())));
            }
        }
        // A type that another uses has fewer levels of user types inside it, so this keeps it in front.
        settings.types.sort_by_cached_key(|shape| levels(&ColumnType::Record { shape: shape.clone(), frozen: false }));
        self.save_keyspace(&settings)?;
        for table in self.tables_using(name).filter(|table| matches!(table.storage, Storage::Rows)) {
            changes.extend(self.alter(table, |schema, _| {
                for column in [&mut schema.partition, &mut schema.clustering, &mut schema.statics, &mut schema.regular]
                    .into_iter()
                    .flatten()
                {
                    column.column_type = types::redefine(&column.column_type, shape);
                    let nests_cells = types::parts(&column.column_type).into_iter().any(ColumnType::is_multi_cell);
                    require!(!nests_cells, "Non-frozen UDTs with nested non-frozen collections are not supported");
                    types::check_size(&column.column_type)?;
                }
                schema
                    .key_columns()
                    .try_for_each(|column| super::table::check_key_type(&column.name, &column.column_type))
            })?);
        }
        Ok(changes)
    }

    fn drop_type(&mut self, name: &'a str) -> Result<Changes> {
        let mut settings = self.keyspace.settings.clone();
        if let Some(user) =
            settings.types.iter().find(|other| other.fields.iter().any(|(_, field)| mentions_user_type(field, name)))
        {
            refuse!("Cannot drop user type '{name}' as it is still used by user type {}", user.name);
        }
        if let Some(table) = self.tables_using(name).next() {
            refuse!("Cannot drop user type '{name}' as it is still used by table {table}");
        }
        settings.types.retain(|shape| shape.name != name);
        self.save_keyspace(&settings)?;
        Ok(vec![(Change::Dropped, Target::Type(name.into()))])
    }
}

fn uses(columns: &[Column], name: &str) -> bool {
    columns.iter().any(|column| mentions_user_type(column.column_type(), name))
}

fn levels(column_type: &ColumnType) -> usize {
    1 + types::parts(column_type).into_iter().map(levels).max().unwrap_or(0)
}

fn checked(shape: RecordType) -> Result<Arc<RecordType>> {
    let shape = Arc::new(shape);
    types::check_size(&ColumnType::Record { shape: shape.clone(), frozen: false }).map(|()| shape)
}

fn rename_fields(shape: &mut RecordType, old: &RecordType, names: &[(String, String)], lenient: bool) -> Result<()> {
    for (from, to) in names {
        match old.fields.iter().position(|field| field.0 == *from) {
            Some(position) => shape.fields[position].0.clone_from(to),
            None if lenient => {}
            None => return Err(invalid!("Unknown field {from} in user type {}", old.name)),
        }
    }
    for (at, (name, _)) in shape.fields.iter().enumerate() {
        require!(
            shape.fields[..at].iter().all(|earlier| earlier.0 != *name),
            "Duplicate field name {name} in type {}",
            shape.name
        );
    }
    Ok(())
}
