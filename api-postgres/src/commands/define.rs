//! Creates, alters, distributes and drops tables. All of it can be rolled back; see [`super::staging`].

use std::sync::Arc;

use orrery_core::index::{IndexKind, Uniqueness};
use orrery_core::query::{Position, Query};
use orrery_core::value::Path;
use orrery_core::{Budget, Container, Item, Transaction};

use super::{Request, Session};
use crate::catalog::definition::{Definition, Key, Placement};
use crate::catalog::sequence::Sequence;
use crate::catalog::{Column, Layout, Schema, Table, repeated, system};
use crate::error::{Error, Field, Result, bail, code, error, require, unsupported};
use crate::execute::write::checked_body;
use crate::language::check::{self, Alteration, Define, IndexDeclaration, IndexRole};
use crate::language::expression::{Expr, Frame};
use crate::mapping;
use crate::settings::MAX_SHARDS;
use crate::types::text::MAX_NAME_BYTES;
use crate::types::{Datum, Type};
use crate::wire::Link;
use crate::wire::response::Tag;

const MAX_COLUMNS: usize = 1600;
const MAX_KEY_COLUMNS: usize = 32;
/// TRUNCATE deletes so much row by row.
const MAX_TRUNCATED_ROWS: u64 = 10_000;
const MAX_TRUNCATED_BYTES: u64 = 16 << 20;

/// A table's next definition.
struct Draft {
    definition: Definition,
    container: Container,
    /// The columns that keep their values.
    kept: Vec<String>,
}

impl Draft {
    fn of(table: &Table) -> Result<Draft> {
        let Layout::Table(definition) = &table.layout else {
            unsupported!("altering \"{}\", which another API defined,", table.name())
        };
        let kept = definition.columns.iter().map(|column| column.name.clone()).collect();
        Ok(Draft { definition: definition.clone(), container: Container::clone(&table.container), kept })
    }

    fn alter(&mut self, alteration: &Alteration, schema: &Schema) -> Result<()> {
        let (columns, table) = (&mut self.definition.columns, &self.container.name);
        match alteration {
            Alteration::AddColumn(column) => {
                let name = &column.name;
                require!(
                    columns.iter().all(|other| other.name != *name),
                    DUPLICATE_COLUMN,
                    "column \"{name}\" of relation \"{table}\" already exists"
                );
                require!(
                    columns.len() < MAX_COLUMNS,
                    TOO_MANY_COLUMNS,
                    "tables can have at most {MAX_COLUMNS} columns"
                );
                // A prepared statement may run again, and each table needs sequences of its own.
                columns.push(Column { sequence: column.sequence_kind().map(Sequence::new), ..column.clone() });
            }
            Alteration::DropColumn(name) => {
                let exists = columns.extract_if(.., |column| column.name == *name).count() > 0;
                require!(exists, UNDEFINED_COLUMN, "column \"{name}\" of relation \"{table}\" does not exist");
                if self.definition.placement == Placement::DistributedBy(name.clone()) {
                    unsupported!("dropping the distribution column");
                }
                self.kept.retain(|kept| kept != name);
                self.definition.primary_key.take_if(|key| key.columns.contains(name));
                let indexes = &mut self.container.indexes;
                indexes.retain(|index| !matches!(&index.kind, IndexKind::Fields(fields) if fields.iter().any(|field| field.path.0[0] == *name)));
                self.definition.unique_constraints.retain(|name| indexes.iter().any(|index| index.name == *name));
            }
            Alteration::AddIndex(index) => self.add_index(index, schema)?,
        }
        Ok(())
    }

    fn add_index(
        &mut self,
        IndexDeclaration { name, columns, role }: &IndexDeclaration,
        schema: &Schema,
    ) -> Result<()> {
        let (table, names) = (&self.container.name, columns.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>());
        require!(
            names.len() <= MAX_KEY_COLUMNS,
            TOO_MANY_COLUMNS,
            "cannot use more than {MAX_KEY_COLUMNS} columns in an index"
        );
        require!(
            self.container.indexes.len() + 2 < system::OIDS_PER_TABLE as usize,
            PROGRAM_LIMIT,
            "table \"{table}\" has too many indexes"
        );
        if let Some(name) = repeated(names.iter()) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in a key");
        }
        for name in &names {
            let column = self.definition.columns.iter_mut().find(|column| column.name == *name);
            let column = column.ok_or_else(|| error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))?;
            if column.of == Type::Jsonb {
                unsupported!("a key or an index on a jsonb column");
            }
            column.is_required |= *role == IndexRole::PrimaryKey;
        }
        let own = self
            .container
            .indexes
            .iter()
            .map(|index| &index.name)
            .chain(self.definition.primary_key.iter().map(|key| &key.name));
        let is_free =
            |name: &String| !schema.has_relation(name) && !own.clone().chain([table]).any(|taken| taken == name);
        let (stem, suffix) = match role {
            IndexRole::PrimaryKey => (table.clone(), "pkey"),
            _ => (
                format!("{table}_{}", names.join("_")),
                if *role == IndexRole::UniqueConstraint { "key" } else { "idx" },
            ),
        };
        let numbered = |number: usize| {
            let suffix = if number == 0 { suffix.into() } else { format!("{suffix}{number}") };
            format!("{}_{suffix}", &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - 1 - suffix.len())])
        };
        let name = name.clone().or_else(|| (0..).map(numbered).find(is_free)).unwrap_or_default();
        require!(is_free(&name), DUPLICATE_TABLE, "relation \"{name}\" already exists");
        if *role == IndexRole::PrimaryKey {
            let is_first = self.definition.primary_key.replace(Key { name, columns: names }).is_none();
            require!(is_first, INVALID_TABLE_DEFINITION, "multiple primary keys for table \"{table}\" are not allowed");
            return Ok(());
        }
        self.container.indexes.push(self.definition.index(&name, columns, *role != IndexRole::Plain));
        self.definition.unique_constraints.extend((*role == IndexRole::UniqueConstraint).then_some(name));
        Ok(())
    }

    /// As in Citus, each unique key of a distributed table must lie within one partition.
    fn finish(mut self) -> Result<Container> {
        if let Placement::DistributedBy(column) = &self.definition.placement {
            let lacks_it = |index: &orrery_core::index::Index| match &index.kind {
                IndexKind::Fields(fields) => {
                    index.uniqueness == Uniqueness::Container && fields.iter().all(|field| field.path.0[0] != *column)
                }
                _ => false,
            };
            if self.definition.primary_key.iter().any(|key| !key.columns.contains(column))
                || self.container.indexes.iter().any(lacks_it)
            {
                let detail = "A unique key or primary key of a distributed table must include its distribution column.";
                return Err(error!(FEATURE_NOT_SUPPORTED, "cannot create constraint on \"{}\"", self.container.name)
                    .with(Field::Detail, detail));
            }
        }
        self.container.layout = Some(self.definition.rule());
        Ok(self.container)
    }
}

impl Session {
    pub(super) async fn define(
        &mut self,
        define: &Define,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<Tag> {
        let tag = match define {
            Define::CreateTable { .. } => "CREATE TABLE",
            Define::AlterTable { .. } => "ALTER TABLE",
            Define::CreateIndex { .. } => "CREATE INDEX",
            Define::DropTables { .. } => "DROP TABLE",
            Define::DropIndexes { .. } => "DROP INDEX",
            Define::Truncate { .. } => "TRUNCATE TABLE",
            Define::CreateDatabase(_) => "CREATE DATABASE",
            Define::DropDatabase { .. } => "DROP DATABASE",
            Define::Distribute { .. } => "SELECT",
        };
        self.check_may_write(tag)?;
        budget.caller().check_may_write()?;
        if !self.may_stage() {
            unsupported!("{tag} in a REPEATABLE READ or SERIALIZABLE transaction");
        }
        let schema = self.schema().clone();
        let skip = |session: &Session, link: &mut Link, is_allowed: bool, error: Error| {
            let code = if error.code() == code::DUPLICATE_TABLE { error.code() } else { code::SUCCESS };
            let notice = Error::new(code, format!("{}, skipping", error.message()));
            is_allowed.then(|| session.notify(link, "NOTICE", notice)).ok_or(error)
        };
        let exists = |name: &str| error!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
        match define {
            Define::CreateTable { name, if_absent, .. } if schema.has_relation(name) => {
                skip(self, link, *if_absent, exists(name))?
            }
            Define::CreateTable { name, parts, .. } => {
                let mut draft = Draft {
                    container: Definition::default().container(name),
                    definition: Definition::default(),
                    kept: Vec::new(),
                };
                let (columns, keys): (Vec<_>, Vec<_>) =
                    parts.iter().partition(|part| matches!(part, Alteration::AddColumn(_)));
                columns.into_iter().chain(keys).try_for_each(|part| draft.alter(part, &schema))?;
                self.stage(draft.finish()?, budget).await?;
            }
            Define::AlterTable { name, if_present, alterations } => match schema.table(name) {
                Err(missing) => skip(self, link, *if_present, missing)?,
                Ok(table) => {
                    let mut draft = Draft::of(&table)?;
                    alterations.iter().try_for_each(|alteration| draft.alter(alteration, &schema))?;
                    // A row stores no nulls, so such a column changes none.
                    let adds_nulls = |alteration: &Alteration| matches!(alteration, Alteration::AddColumn(column) if !column.has_default() && !column.is_required);
                    match self.block.is_none() && alterations.iter().all(adds_nulls) {
                        true => self.change_layout(&table, draft, budget).await?,
                        false => self.redefine(&table, draft, budget).await?,
                    }
                }
            },
            Define::CreateIndex { index: IndexDeclaration { name: Some(name), .. }, if_absent, .. }
                if schema.has_relation(name) =>
            {
                skip(self, link, *if_absent, exists(name))?;
            }
            Define::CreateIndex { table, index, .. } => {
                let table = schema.table(table)?;
                let mut draft = Draft::of(&table)?;
                draft.add_index(index, &schema)?;
                self.reindex(&table, draft, budget).await?;
            }
            Define::DropTables { names, if_present } => {
                for name in names {
                    match schema.find(name) {
                        Some(table) => self.retire(&table, None).await?,
                        None => {
                            skip(self, link, *if_present, error!(UNDEFINED_TABLE, "table \"{name}\" does not exist"))?
                        }
                    }
                }
            }
            Define::DropIndexes { names, if_present } => {
                if names.len() > 1 {
                    self.open_block();
                }
                for name in names {
                    match self.schema().owner_of_index(name) {
                        Some(table) => self.drop_index(&table, name, budget).await?,
                        None => {
                            skip(self, link, *if_present, error!(UNDEFINED_OBJECT, "index \"{name}\" does not exist"))?
                        }
                    }
                }
            }
            Define::Truncate { names, restarts_sequences }
                if self.truncate_in_place(names, *restarts_sequences, budget).await? => {}
            Define::Truncate { names, restarts_sequences } => {
                for name in names {
                    let table = self.schema().table(name)?;
                    self.retire(&table, None).await?;
                    let emptied = match Draft::of(&table) {
                        Ok(mut draft) if *restarts_sequences => {
                            draft.definition.renew_sequences();
                            draft.finish()?
                        }
                        _ => Container::clone(&table.container),
                    };
                    self.stage(emptied, budget).await?;
                }
            }
            Define::CreateDatabase(_) | Define::DropDatabase { .. } if self.block.is_some() => {
                bail!(ACTIVE_TRANSACTION, "{tag} cannot run inside a transaction block")
            }
            Define::CreateDatabase(name) => {
                _ = self.store().alter(budget, |catalog| catalog.create_database(name, Default::default())).await?
            }
            Define::DropDatabase { name, if_present } => {
                require!(*name != schema.database, OBJECT_IN_USE, "cannot drop the currently open database");
                match self.store().alter(budget, |catalog| catalog.drop_database(name)).await {
                    Err(missing @ orrery_core::Error::DatabaseNotFound(_)) => {
                        skip(self, link, *if_present, missing.into())?
                    }
                    dropped => _ = dropped?,
                }
            }
            Define::Distribute { table, column, shards } => {
                self.distribute(table, column.as_ref(), shards, request, budget).await?;
                let columns = request.prepared.plan.columns.as_deref().unwrap_or_default();
                request.encoding.write(&["".into()], columns, &self.scene().environment(&[]), &mut link.out)?;
                return Ok(Tag(tag, Some(1)));
            }
        }
        Ok(Tag(tag, None))
    }

    /// Outside a block, deletes the rows of small tables, so that their feeds and their history go on. False if the
    /// tables must be replaced instead.
    async fn truncate_in_place(&self, names: &[String], restarts_sequences: bool, budget: &Budget) -> Result<bool> {
        let tables = names.iter().map(|name| self.schema.table(name)).collect::<Result<Vec<_>>>()?;
        let restarts = |table: &Table| restarts_sequences && table.columns.iter().any(|it| it.sequence.is_some());
        if self.block.is_some() || tables.iter().any(|table| !table.is_native() || restarts(table)) {
            return Ok(false);
        }
        let delete_all = |transaction: &mut Transaction| {
            transaction.ignore_read_conflicts();
            let (mut rows, mut bytes) = (0, 0);
            for table in &tables {
                let stats = transaction.stats(&table.container)?;
                (rows, bytes) = (rows + stats.items, bytes + stats.bytes);
            }
            if rows > MAX_TRUNCATED_ROWS || bytes > MAX_TRUNCATED_BYTES {
                return Ok(false);
            }
            for Table { container, .. } in tables.iter().map(Arc::as_ref) {
                let items = transaction.query(container, &Query::default(), &Position::default())?.items;
                for key in items.map(|item| item.map(|item| item.key())).collect::<orrery_core::Result<Vec<_>>>()? {
                    transaction.delete(container, &key)?;
                }
            }
            Ok(true)
        };
        match self.store().transact(budget, delete_all).await {
            // A replacement needs no memory, and does not mind other writers.
            Err(orrery_core::Error::OutOfMemory | orrery_core::Error::Conflict) => Ok(false),
            outcome => Ok(outcome?),
        }
    }

    async fn drop_index(&mut self, table: &Arc<Table>, name: &str, budget: &Budget) -> Result<()> {
        let is_needed = table.indexes.iter().any(|index| index.name == name && index.is_constraint);
        require!(
            !is_needed,
            DEPENDENT_OBJECTS,
            "cannot drop index {name} because constraint {name} on table {} requires it",
            table.name()
        );
        let mut draft = Draft::of(table)?;
        draft.container.indexes.retain(|index| index.name != name);
        self.reindex(table, draft, budget).await
    }

    /// Changes only the indexes: outside a transaction in place, while others go on writing.
    async fn reindex(&mut self, table: &Table, draft: Draft, budget: &Budget) -> Result<()> {
        if self.block.is_some() {
            return self.redefine(table, draft, budget).await;
        }
        let (wanted, before) = (draft.finish()?.indexes, &table.container.indexes);
        let has = |indexes: &[orrery_core::index::Index], name: &str| indexes.iter().any(|index| index.name == name);
        let change = |container: &mut Container| {
            container.indexes.retain(|index| has(&wanted, &index.name) || !has(before, &index.name));
            for new in wanted.iter().filter(|index| !has(before, &index.name)) {
                require!(
                    !has(&container.indexes, &new.name),
                    DUPLICATE_TABLE,
                    "relation \"{}\" already exists",
                    new.name
                );
                container.indexes.push(new.clone());
            }
            Ok::<_, Error>(())
        };
        self.store().alter(budget, |catalog| catalog.alter_container(&table.container, change)).await.map(drop)
    }

    /// In place, for a definition that the rows fit as they are.
    async fn change_layout(&self, table: &Table, draft: Draft, budget: &Budget) -> Result<()> {
        let layout = draft.finish()?.layout;
        let change = |container: &mut Container| {
            if Definition::of(container) != Definition::of(&table.container) {
                return Err(orrery_core::Error::Conflict);
            }
            container.layout.clone_from(&layout);
            Ok(())
        };
        Ok(self.store().alter(budget, |catalog| catalog.alter_container(&table.container, change)).await.map(drop)?)
    }

    /// Copies the rows into a container with the new definition.
    async fn redefine(&mut self, old: &Table, draft: Draft, budget: &Budget) -> Result<()> {
        let (scene, store) = (self.scene(), self.store().clone());
        let environment = scene.environment(&[]);
        let source = |column: &Column| match draft.kept.contains(&column.name) {
            true => Ok(None),
            false => check::default_of(column, &environment).map(Some),
        };
        let defaults: Vec<Option<Expr>> = draft.definition.columns.iter().map(source).collect::<Result<_>>()?;
        let convert = |new: &Table, item: &Item| {
            let value = |(column, default): (_, &Option<Expr>)| match default {
                Some(default) => default.evaluate(&[], &Frame::new(&environment)),
                None => Ok(mapping::read(item.body(), column)),
            };
            let row: Vec<Datum> = new.columns.iter().zip(&defaults).map(value).collect::<Result<_>>()?;
            checked_body(new, &row, Some(item), store.clock(), &environment)
        };
        let loader = self.rewrite(old, draft.finish()?, budget, convert).await?;
        self.finish_loading(loader, budget).await
    }

    async fn distribute(
        &mut self,
        table: &Expr,
        column: Option<&Expr>,
        shards: &Expr,
        request: Request<'_>,
        budget: &Budget,
    ) -> Result<()> {
        let scene = self.scene();
        let value = |value: &Expr| value.evaluate(&[], &Frame::new(&scene.environment(request.parameters)));
        let (oid, column, shards) = (value(table)?, column.map(value).transpose()?, value(shards)?);
        require!(
            !oid.is_null() && !column.as_ref().is_some_and(Datum::is_null),
            NULL_NOT_ALLOWED,
            "the table and the column must not be null"
        );
        let Some((table, None)) = system::relation(oid.int(), &scene.schema) else {
            bail!(WRONG_OBJECT_TYPE, "only a table can be distributed")
        };
        let is_local = matches!(&table.layout, Layout::Table(definition) if definition.placement == Placement::Local);
        require!(is_local, INVALID_TABLE_DEFINITION, "table \"{}\" is already distributed", table.name());
        let mut draft = Draft::of(&table)?;
        draft.definition.placement = Placement::Reference;
        if let Some(name) = column.as_ref().map(Datum::text) {
            if table.columns[table.column(name)?].of == Type::Jsonb {
                unsupported!("distributing by a jsonb column");
            }
            let shards = shards
                .non_null()
                .map_or_else(|| self.settings.get("citus.shard_count").ok()?.parse().ok(), |it| Some(it.int()));
            let shards = shards.filter(|shards| (1..=MAX_SHARDS).contains(shards));
            let shards =
                shards.ok_or_else(|| error!(INVALID_PARAMETER, "shard_count must be between 1 and {MAX_SHARDS}"))?;
            draft.definition.placement = Placement::DistributedBy(name.into());
            draft.container.partition_key = vec![Path::field(name)];
            draft.container = draft.container.with_ranges(shards as u32);
        }
        self.redefine(&table, draft, budget).await
    }
}
