//! CREATE, ALTER and DROP MATERIALIZED VIEW. A view is part of its base table's definition.

use std::sync::Arc;

use super::table::{alter_options, check_key_type, new_options};
use super::{Changes, Editor, check_table_name};
use crate::catalog::options::{self, Options};
use crate::catalog::settings::ViewSettings;
use crate::catalog::{Role, Storage, Table};
use crate::error::{Error, Result, invalid, refuse, require};
use crate::language::ast::{Edit, Joined, Operator, Properties, Relation, Subject, Term, ViewDefinition};
use crate::language::check::Checker;
use crate::language::parser;
use crate::language::plan::restrictions::{self, Purpose};
use crate::wire::response::{Change, Target};

impl Editor<'_, '_> {
    pub(super) fn create_view(&mut self, name: &str, definition: &ViewDefinition) -> Result<Changes> {
        let ViewDefinition { base, relations, primary_key, layout, .. } = definition;
        require!(
            base.keyspace.as_ref().is_none_or(|keyspace| **keyspace == *self.keyspace.name),
            "Cannot create a materialized view on a table in a different keyspace"
        );
        if layout.compact {
            return Err(Error::syntax("COMPACT STORAGE cannot be used for a materialized view"));
        }
        let (id, options) = new_options(&layout.properties)?;
        check_options(&options, &layout.properties)?;
        let base =
            self.keyspace.tables.get(&base.name).ok_or_else(|| invalid!("Base table '{}' doesn't exist", base.name))?;
        require!(!base.is_view(), "Materialized views cannot be created against other materialized views");
        require!(!base.is_counter(), "Materialized views are not supported on counter tables");
        let selected = selected_fields(base, name, &definition.selectors)?;
        let mut checker = Checker::new(base, self.keyspace.types(), &mut []);
        restrictions::check_relations(&mut checker, relations, Purpose::View)?;
        check_key(base, name, definition)?;
        check_table_name(name)?;

        let field = |name: &String| base.column(name).map(|column| column.stored.name.clone());
        let descends = |name: &String| {
            let given = layout.clustering_order.iter().find(|(column, _)| column == name);
            given.map_or_else(
                || base.column(name).is_ok_and(|column| column.stored.descending),
                |(_, descending)| *descending,
            )
        };
        let view = ViewSettings {
            name: name.into(),
            partition: primary_key.partition.iter().map(field).collect::<Result<_>>()?,
            clustering: primary_key
                .clustering
                .iter()
                .map(|name| Ok((field(name)?, descends(name))))
                .collect::<Result<_>>()?,
            where_clause: where_clause(relations),
            id,
            selected,
            options,
        };
        self.alter_settings(base, |settings| settings.views.push(view))?;
        Ok(vec![(Change::Created, Target::Table(name.into()))])
    }

    pub(super) fn change_view(&mut self, view: &Arc<Table>, edit: &Edit) -> Result<Changes> {
        let Storage::View { base, .. } = &view.storage else { refuse!("{view} is not a materialized view") };
        let is_it = |other: &ViewSettings| other.name == *view.name;
        let change = if let Edit::SetProperties(properties) = edit {
            let mut options = view.settings.options.clone();
            alter_options(&mut options, properties).and_then(|()| check_options(&options, properties))?;
            self.alter_settings(base, |settings| {
                if let Some(stored) = settings.views.iter_mut().find(|other| is_it(other)) {
                    stored.options = options;
                }
            })?;
            Change::Updated
        } else {
            self.alter_settings(base, |settings| settings.views.retain(|other| !is_it(other)))?;
            Change::Dropped
        };
        Ok(vec![(change, Target::Table(view.name.to_string()))])
    }
}

fn check_options(options: &Options, properties: &Properties) -> Result<()> {
    require!(
        options::throughput(properties)?.is_none(),
        "Cannot set the throughput of a materialized view: it uses that of its table"
    );
    require!(
        options.seconds("default_time_to_live") == 0,
        "Cannot set default_time_to_live for a materialized view: its rows expire with those of its table"
    );
    Ok(())
}

fn selected_fields(base: &Table, view: &str, selectors: &[(Term, Option<String>)]) -> Result<Option<Vec<String>>> {
    let columns = selectors.iter().map(|selector| match selector {
        (Term::Column(name), None) => base.column(name),
        (_, Some(_)) => refuse!("Cannot use aliases when defining a materialized view"),
        (term, _) => refuse!("Can only select columns by name when defining a materialized view (got {term})"),
    });
    let columns =
        if selectors.is_empty() { base.columns.iter().collect() } else { columns.collect::<Result<Vec<_>>>()? };
    if let Some(column) = columns.iter().find(|column| column.role == Role::Static) {
        refuse!("Cannot include static column '{}' in materialized view '{view}'", column.name);
    }
    Ok((!selectors.is_empty()).then(|| columns.iter().map(|column| column.stored.name.clone()).collect()))
}

/// Each row of the table must make at most one row of the view, whose key is never null.
fn check_key(base: &Table, view: &str, definition: &ViewDefinition) -> Result<()> {
    let ViewDefinition { relations, primary_key, layout, .. } = definition;
    let key: Vec<_> = primary_key.partition.iter().chain(&primary_key.clustering).collect();
    for (at, name) in key.iter().enumerate() {
        let column = base.column(name)?;
        require!(!key[..at].contains(name), "Duplicate column '{name}' in PRIMARY KEY clause for view '{view}'");
        require!(column.role != Role::Static, "Cannot include static column '{name}' in materialized view '{view}'");
        check_key_type(name, column.column_type())?;
    }
    let is_ordered_alike = layout.clustering_order.iter().map(|(name, _)| name).eq(&primary_key.clustering);
    require!(
        layout.clustering_order.is_empty() || is_ordered_alike,
        "Clustering key columns must exactly match columns in CLUSTERING ORDER BY directive"
    );
    let missing: Vec<_> = base.key().iter().map(|column| &column.name).filter(|name| !key.contains(name)).collect();
    require!(
        missing.is_empty(),
        "Cannot create materialized view '{view}' without primary key columns {} from base table '{}'",
        Joined(&missing),
        base.name
    );
    require!(
        key.len() <= base.key().len() + 1,
        "Cannot include more than one non-primary key column in materialized view primary key"
    );

    let mut restricted = Vec::new();
    for relation in relations {
        let names = match &relation.subject {
            Subject::Cell(cell) => std::slice::from_ref(&cell.column),
            Subject::Columns(names) => names,
            _ => refuse!("Cannot use token relation when defining a materialized view"),
        };
        let is_allowed = relation.operator == Operator::IsNot || base.column(&names[0])?.is_key();
        require!(
            is_allowed,
            "Non-primary key columns can only be restricted with 'IS NOT NULL' (got: {} restricted illegally)",
            names[0]
        );
        restricted.extend(names);
    }
    let unrestricted: Vec<_> = key.into_iter().filter(|name| !restricted.contains(name)).collect();
    require!(
        unrestricted.is_empty(),
        "Primary key columns {} must be restricted with 'IS NOT NULL' or otherwise",
        Joined(&unrestricted)
    );
    Ok(())
}

fn where_clause(relations: &[Relation]) -> String {
    relations.iter().map(Relation::to_string).collect::<Vec<_>>().join(" AND ")
}

pub fn rename_column(view: &mut ViewSettings, from: &str, to: &str) -> Result<()> {
    let mut relations = parser::parse_relations(&view.where_clause)?;
    let names = relations.iter_mut().flat_map(|relation| match &mut relation.subject {
        Subject::Cell(cell) => std::slice::from_mut(&mut cell.column),
        Subject::Columns(names) | Subject::Token(names) => names,
        Subject::ChangeFeedStart => &mut [],
    });
    names.filter(|name| *name == from).for_each(|name| *name = to.into());
    view.where_clause = where_clause(&relations);
    Ok(())
}
