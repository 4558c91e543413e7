//! What names mean: the relations of each SELECT, and the values that a subquery takes from those round it.

use std::sync::Arc;

use super::{Checker, Typed};
use crate::catalog::Table;
use crate::error::{Error, Result, bail, error, not_supported, require, unsupported};
use crate::language::expression::Expr;
use crate::language::plan::{Aggregate, Node, OutputColumn, Window};

/// A set of one level's relations.
pub type Relations = u64;

/// One SELECT, or the target of a write.
#[derive(Default)]
pub struct Level {
    pub relations: Vec<Relation>,
    /// In the order that `*` shows them.
    pub names: Vec<Name>,
    /// The names before this one are out of reach.
    pub first_visible: usize,
    /// For each slot, the relation and column that fill it, if any do.
    pub slots: Vec<Option<(usize, usize)>>,
    /// The clause that is being checked, if it allows no aggregates.
    pub forbids_aggregates: Option<&'static str>,
    /// Whether that clause allows window functions and sets.
    pub is_in_output: bool,
    pub aggregates: Vec<Aggregate>,
    pub windows: Vec<Window>,
    /// The functions in the select list that return sets, and their slots.
    pub expansions: Vec<(Node, usize)>,
}

pub struct Relation {
    pub alias: String,
    pub columns: Vec<OutputColumn>,
    pub input: Input,
}

pub enum Input {
    /// With the slot for its stored item.
    Table(Arc<Table>, Option<usize>),
    /// With the values that it takes from the relations to its left, if it is a lateral subquery.
    Rows(Arc<Node>, Option<Vec<Expr>>),
}

pub struct Name {
    pub qualifier: Option<String>,
    pub name: String,
    pub meaning: Meaning,
    /// For a column that USING has merged with another.
    pub needs_qualifier: bool,
}

#[derive(Clone)]
pub enum Meaning {
    Column { relation: usize, column: usize },
    Merged(Typed),
}

/// Where a subquery with arguments of its own begins.
pub struct Boundary {
    pub first_level: usize,
    pub arguments: Vec<Expr>,
}

impl Level {
    pub fn add_slot(&mut self, owner: Option<(usize, usize)>) -> usize {
        self.slots.push(owner);
        self.slots.len() - 1
    }

    pub fn add_relation(&mut self, relation: Relation) -> Result<usize> {
        let (number, alias) = (self.relations.len(), &relation.alias);
        require!(
            number < Relations::BITS as usize,
            TOO_COMPLEX,
            "a query may join {} relations at most",
            Relations::BITS
        );
        let is_new = self.relations.iter().all(|other| other.alias != *alias);
        require!(is_new, DUPLICATE_ALIAS, "table name \"{alias}\" specified more than once");
        self.names.extend(relation.columns.iter().enumerate().map(|(column, output)| Name {
            qualifier: Some(alias.clone()),
            name: output.name.clone(),
            meaning: Meaning::Column { relation: number, column },
            needs_qualifier: false,
        }));
        self.relations.push(relation);
        Ok(number)
    }

    pub fn value(&mut self, meaning: Meaning) -> Typed {
        match meaning {
            Meaning::Merged(value) => value,
            Meaning::Column { relation, column } => {
                let owner = Some((relation, column));
                let slot = self.slots.iter().position(|other| *other == owner).unwrap_or_else(|| self.add_slot(owner));
                let OutputColumn { of, modifier, .. } = self.relations[relation].columns[column];
                Typed { expr: Expr::Slot(slot), of, modifier }
            }
        }
    }

    /// The visible names that this qualifier reaches.
    pub fn reachable<'a>(&'a self, qualifier: Option<&'a str>) -> impl Iterator<Item = &'a Name> {
        self.names.iter().skip(self.first_visible).filter(move |name| match qualifier {
            Some(_) => name.qualifier.as_deref() == qualifier,
            None => !name.needs_qualifier,
        })
    }

    pub fn relations_in(&self, expr: &Expr) -> Relations {
        match expr {
            Expr::Slot(slot) => self.slots[*slot].map_or(0, |(relation, _)| 1 << relation),
            _ => expr.operands().iter().fold(0, |set, operand| set | self.relations_in(operand)),
        }
    }

    /// Each column of the relation that is used, and its slot.
    pub fn slots_of(&self, relation: usize) -> Vec<(usize, usize)> {
        let own = |(slot, owner): (usize, &Option<(usize, usize)>)| {
            owner.filter(|it| it.0 == relation).map(|it| (it.1, slot))
        };
        self.slots.iter().enumerate().filter_map(own).collect()
    }
}

impl Checker<'_> {
    pub(super) fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are checked within a level")
    }

    /// Runs `check` in a new level, and gives that too.
    pub(super) fn in_level<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Level)> {
        self.levels.push(Level::default());
        let checked = check(self);
        let level = self.levels.pop().unwrap_or_default();
        Ok((checked?, level))
    }

    /// Runs `check` for a clause that allows no aggregates.
    pub(super) fn in_clause<T>(
        &mut self,
        clause: &'static str,
        check: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let level = self.level();
        let before = (level.forbids_aggregates.replace(clause), std::mem::take(&mut level.is_in_output));
        let checked = check(self);
        let level = self.level();
        (level.forbids_aggregates, level.is_in_output) = before;
        checked
    }

    /// Runs `check` with the level's earlier names out of reach.
    pub(super) fn seeing_from<T>(&mut self, first: usize, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = std::mem::replace(&mut self.level().first_visible, first);
        let checked = check(self);
        self.level().first_visible = before;
        checked
    }

    /// Runs `check` for a subquery, and gives the values that it takes from here.
    pub(super) fn in_subquery<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Vec<Expr>)> {
        self.boundaries.push(Boundary { first_level: self.levels.len(), arguments: Vec::new() });
        let checked = check(self);
        let arguments = self.boundaries.pop().map(|boundary| boundary.arguments).unwrap_or_default();
        Ok((checked?, arguments))
    }

    pub(super) fn column(&mut self, qualifier: Option<&str>, name: &str) -> Result<Typed> {
        for at in (0..self.levels.len()).rev() {
            let level = &mut self.levels[at];
            let found: Vec<&Name> = level.reachable(qualifier).filter(|known| known.name == name).collect();
            let meaning = match (&found[..], qualifier) {
                ([only], _) => only.meaning.clone(),
                ([], Some(table)) if level.reachable(qualifier).next().is_some() => {
                    return Err(self.no_column(&format!("{table}.{name}")));
                }
                ([], _) => continue,
                _ => bail!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous"),
            };
            let mut value = level.value(meaning);
            self.outermost_used = self.outermost_used.min(at);
            for Boundary { arguments, .. } in self.boundaries.iter_mut().filter(|boundary| boundary.first_level > at) {
                let place = arguments.iter().position(|known| *known == value.expr).unwrap_or(arguments.len());
                let outer = std::mem::replace(&mut value.expr, Expr::Argument(place));
                arguments.extend((place == arguments.len()).then_some(outer));
            }
            return Ok(value);
        }
        if let Some(table) = qualifier {
            bail!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{table}\"");
        }
        if self.levels.iter().any(|level| level.reachable(Some(name)).next().is_some()) {
            unsupported!("the whole row {name} as a value");
        }
        Err(self.no_column(&format!("\"{name}\"")))
    }

    /// The catalog's relations have only some of PostgreSQL's columns.
    fn no_column(&self, name: &str) -> Error {
        let is_catalog =
            |relation: &Relation| matches!(&relation.input, Input::Rows(node, _) if matches!(**node, Node::System(_)));
        match self.levels.iter().flat_map(|level| &level.relations).any(is_catalog) {
            true => not_supported(&format!("the catalog column {name}")),
            false => error!(UNDEFINED_COLUMN, "column {name} does not exist"),
        }
    }
}
