//! Terms that have a type of their own: columns and their parts, hints, and calls.

use orrery_core::schema::ColumnType;

use super::{Checker, MAX_STEPS};
use crate::catalog::Role;
use crate::error::{Result, invalid, refuse, require};
use crate::language::ast::Term;
use crate::language::expression::{Aspect, CellTimeOf, Cells, Expr, key_type};
use crate::language::functions::Aggregate;
use crate::language::types::{self, Cql};

/// The name and type of what a term is given to.
pub type Receiver<'a> = Option<(&'a str, &'a ColumnType)>;

impl Checker<'_> {
    /// Checks a term and finds its type. The receiver only helps to choose among overloads.
    pub fn typed(&mut self, term: &Term, receiver: Receiver<'_>) -> Result<(Expr, ColumnType)> {
        self.steps += 1;
        require!(self.steps <= MAX_STEPS, "The statement has too many calls and selectors to check");
        match term {
            Term::Column(name) => {
                let position = self.table.position(name)?;
                Ok((Expr::Column(position), self.table.columns[position].column_type().clone()))
            }
            Term::Hint(type_name, value) => {
                let hinted = self.types.resolve(type_name)?;
                let expr = self.term(value, receiver.map_or("[selection]", |(name, _)| name), &hinted);
                let cannot = |reason: &str| invalid!("Cannot cast value {value} to type {}: {reason}", Cql(&hinted));
                Ok((expr.map_err(|error| cannot(error.message()))?, hinted))
            }
            Term::CountRows => self.aggregate(Aggregate::Count, Expr::Constant(true.into()), ColumnType::I64),
            Term::Field(record, name) => {
                let (expr, record_type) = self.typed(record, None)?;
                let ColumnType::Record { shape, .. } = &record_type else {
                    refuse!("Invalid field selection: {record} of type {} is not a user type", Cql(&record_type));
                };
                let position = shape.fields.iter().position(|field| field.0 == *name);
                let position =
                    position.ok_or_else(|| invalid!("{record} of type {} has no field {name}", shape.name))?;
                Ok((Expr::Field(expr.into(), position), shape.fields[position].1.clone()))
            }
            Term::Element(collection, key) => {
                let (expr, collection_type) = self.keyed(collection, "Element")?;
                let key = self.term(key, &format!("key({collection})"), key_type(&collection_type))?;
                let element_type = types::parts(&collection_type).pop().expect("a collection has parts").clone();
                Ok((Expr::Element(collection_type, [expr, key].into()), element_type))
            }
            Term::Slice(collection, ends) => {
                let (expr, collection_type) = self.keyed(collection, "Slice")?;
                let name = format!("key({collection})");
                let [from, to] = ends
                    .each_ref()
                    .map(|end| end.as_ref().map(|end| self.term(end, &name, key_type(&collection_type))));
                Ok((
                    Expr::Slice(collection_type.clone(), expr.into(), [from.transpose()?, to.transpose()?].into()),
                    collection_type,
                ))
            }
            Term::Call(name, arguments) if name.keyspace.is_none() && arguments.len() == 1 => {
                match name.name.as_str() {
                    "writetime" => self.cell_time(Aspect::WriteTime, &name.name, &arguments[0]),
                    "maxwritetime" => self.cell_time(Aspect::LatestWriteTime, &name.name, &arguments[0]),
                    "ttl" => self.cell_time(Aspect::Ttl, &name.name, &arguments[0]),
                    _ => self.call(term, receiver),
                }
            }
            Term::Call(..) | Term::Cast(..) | Term::Negate(_) | Term::Arithmetic(..) => self.call(term, receiver),
            Term::Tuple(parts) if parts.len() == 1 => self.typed(&parts[0], receiver),
            Term::List(parts) | Term::Set(parts) | Term::Tuple(parts) if !parts.is_empty() => {
                self.typed_literal(term, parts)
            }
            Term::Map(entries) => self.typed_literal(
                term,
                &entries.iter().flat_map(|(key, value)| [key.clone(), value.clone()]).collect::<Vec<_>>(),
            ),
            _ => refuse!("Cannot infer type for term {term} in selection clause (try using a cast to force a type)"),
        }
    }

    /// A literal whose parts have types of their own.
    fn typed_literal(&mut self, literal: &Term, parts: &[Term]) -> Result<(Expr, ColumnType)> {
        let typed: Vec<_> = parts.iter().map(|part| self.typed(part, None)).collect();
        let known = |first: usize, step: usize| {
            let mut candidates = typed.iter().skip(first).step_by(step);
            let found = candidates.find_map(|part| part.as_ref().ok()).map(|(_, found)| types::freeze(found));
            found.ok_or_else(|| typed[first].as_ref().err().cloned().expect("a part without a type has an error"))
        };
        let literal_type = match literal {
            Term::List(_) => types::list_of(known(0, 1)?),
            Term::Set(_) => types::set_of(known(0, 1)?),
            Term::Map(_) => ColumnType::Map { key: known(0, 2)?.into(), value: known(1, 2)?.into(), frozen: false },
            _ => ColumnType::Tuple((0..parts.len()).map(|at| known(at, parts.len())).collect::<Result<_>>()?),
        };
        types::check_size(&literal_type)?;
        let wanted = types::parts(&literal_type).into_iter().cycle();
        let exprs = parts.iter().zip(typed).zip(wanted).map(|((part, typed), wanted)| match typed {
            Ok((expr, found)) if types::is_assignable(&found, wanted) => Ok(super::convert(expr, &found, wanted)),
            Ok(_) => refuse!("The selector {part} is not of the expected type {}", Cql(wanted)),
            Err(_) => self.term(part, "[selection]", wanted),
        });
        let exprs = exprs.collect::<Result<_>>()?;
        Ok((Expr::Compound(literal_type.clone(), exprs), literal_type))
    }

    fn keyed(&mut self, collection: &Term, selection: &str) -> Result<(Expr, ColumnType)> {
        let (expr, found) = self.typed(collection, None)?;
        let is_keyed = matches!(found, ColumnType::Set { .. } | ColumnType::Map { .. });
        require!(
            is_keyed,
            "{selection} selection is only allowed on sets and maps, but {collection} is a {}",
            Cql(&found).family()
        );
        Ok((expr, found))
    }

    fn cell_time(&mut self, aspect: Aspect, function: &str, argument: &Term) -> Result<(Expr, ColumnType)> {
        let (source, cells) = match self.typed(argument, None)?.0 {
            Expr::Field(source, position) => (*source, Cells::Field(position)),
            Expr::Slice(_, source, ends) => (*source, Cells::Slice(*ends)),
            Expr::Element(_, operands) => {
                let [source, key] = *operands;
                (source, Cells::Element(key))
            }
            source => (source, Cells::All),
        };
        let Expr::Column(position) = source else {
            refuse!("{function} takes a column or a part of one, not {argument}")
        };
        let column = &self.table.columns[position];
        require!(!column.is_key(), "Cannot use selection function {function} on PRIMARY KEY part {}", column.name);
        let of = CellTimeOf { aspect, column: column.stored.clone(), is_static: column.role == Role::Static, cells };
        let each = if aspect == Aspect::Ttl { ColumnType::I32 } else { ColumnType::I64 };
        let result_type = if of.is_list() { types::list_of(each) } else { each };
        Ok((Expr::CellTime(of.into()), result_type))
    }

    pub(super) fn aggregate(
        &mut self,
        aggregate: Aggregate,
        argument: Expr,
        returns: ColumnType,
    ) -> Result<(Expr, ColumnType)> {
        let Some(aggregates) = &mut self.aggregates else {
            refuse!("Aggregation function are not supported in the where clause")
        };
        aggregates.push((aggregate, argument));
        Ok((Expr::Aggregate(aggregates.len() - 1), returns))
    }
}
