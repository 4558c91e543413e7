//! Gives each term its type. Most terms take it from where they stand; a selector must bring its own.

mod call;
mod selector;

use orrery_core::schema::ColumnType;
use orrery_core::value::{BigDecimal, Value, ValueCow};

use super::ast::{Constant, ConstantKind, Term};
use super::expression::{Expr, Scope};
use super::functions::{self, Aggregate, Function};
use super::text;
use super::types::{self, Cql, TypeScope};
use crate::catalog::Table;
use crate::error::{Result, invalid, refuse, require};
use crate::wire::response::ColumnSpec;

/// What a statement expects for one of its markers.
#[derive(Clone)]
pub struct Marker {
    pub spec: ColumnSpec,
    /// Whether it stands for all the choices of an `IN`.
    pub is_choices: bool,
}

/// A term that fails by itself is tried again with its receiver's type, so nesting could double the work each level.
const MAX_STEPS: usize = 50_000;

pub struct Checker<'a> {
    pub table: &'a Table,
    types: TypeScope<'a>,
    markers: &'a mut [Option<Marker>],
    steps: usize,
    /// The aggregate calls met so far; nothing where there may be none.
    pub aggregates: Option<Vec<(Aggregate, Expr)>>,
}

impl<'a> Checker<'a> {
    pub fn new(table: &'a Table, types: TypeScope<'a>, markers: &'a mut [Option<Marker>]) -> Checker<'a> {
        Checker { table, types, markers, steps: 0, aggregates: None }
    }

    /// Checks a term that is given to `receiver`, which has the type `wanted`.
    pub fn term(&mut self, term: &Term, receiver: &str, wanted: &ColumnType) -> Result<Expr> {
        match term {
            Term::Null => Ok(Expr::Constant(Value::Null)),
            Term::Marker { .. } => Ok(self.marker(term, receiver, wanted, false)),
            Term::Constant(constant) => {
                let kind = format!("{:?}", constant.kind).to_uppercase();
                let fits = accepts(wanted, constant.kind);
                require!(
                    fits,
                    "Invalid {kind} constant ({}) for \"{receiver}\" of type {}",
                    constant.text,
                    Cql(wanted)
                );
                text::parse(wanted, &constant.text).map(Expr::Constant)
            }
            Term::Tuple(parts) if parts.len() == 1 && !matches!(wanted, ColumnType::Tuple(_)) => {
                self.term(&parts[0], receiver, wanted)
            }
            Term::List(_) | Term::Set(_) | Term::Map(_) | Term::Tuple(_) | Term::Record(_) => {
                fold(Expr::Compound(wanted.clone(), self.literal_parts(term, receiver, wanted)?))
            }
            _ => {
                let (expr, found) = self.typed(term, Some((receiver, wanted)))?;
                match term {
                    _ if types::is_assignable(&found, wanted) => Ok(convert(expr, &found, wanted)),
                    Term::Call(name, _) => refuse!(
                        "Type error: cannot assign result of function system.{} (type {}) to {receiver} (type {})",
                        name.name,
                        Cql(&found),
                        Cql(wanted)
                    ),
                    _ => refuse!("Cannot assign value {term} to {receiver} of type {}", Cql(wanted)),
                }
            }
        }
    }

    /// Records the type of a marker. Any other term is null.
    pub fn marker(&mut self, term: &Term, receiver: &str, wanted: &ColumnType, is_choices: bool) -> Expr {
        let Term::Marker { index, name } = term else { return Expr::Constant(Value::Null) };
        let spec = self.table.spec(name.as_deref().unwrap_or(receiver), wanted.clone());
        self.markers[*index] = Some(Marker { spec, is_choices });
        Expr::Marker(*index)
    }

    fn literal_parts(&mut self, literal: &Term, receiver: &str, wanted: &ColumnType) -> Result<Vec<Expr>> {
        let family = match literal {
            Term::List(_) => "list",
            Term::Set(_) => "set",
            Term::Map(_) => "map",
            Term::Tuple(_) => "tuple",
            _ => "user type",
        };
        let mut part = |term: &Term, role: &str, part_type: &ColumnType| {
            self.term(term, &format!("{role}({receiver})"), part_type).map_err(|error| {
                let (shown, reason) = (Cql(part_type), error.message());
                let role = if role.contains(' ') { role.to_owned() } else { format!("{role} {term}") };
                invalid!("Invalid {family} literal for {receiver}: {role} is not of type {shown} ({reason})")
            })
        };
        match (literal, wanted) {
            (Term::List(elements), ColumnType::Vector { dimensions, .. }) if elements.len() != *dimensions => {
                let found = elements.len();
                refuse!(
                    "Invalid vector literal for {receiver} of type {}; expected {dimensions} elements, but \
                     given {found}",
                    Cql(wanted)
                )
            }
            (Term::List(elements), ColumnType::List { element, .. } | ColumnType::Vector { element, .. })
            | (Term::Set(elements), ColumnType::Set { element, .. }) => {
                elements.iter().map(|term| part(term, "value", element)).collect()
            }
            (Term::Set(elements), ColumnType::Map { .. }) if elements.is_empty() => Ok(Vec::new()),
            (Term::Map(entries), ColumnType::Map { key, value, .. }) => {
                entries.iter().flat_map(|entry| [part(&entry.0, "key", key), part(&entry.1, "value", value)]).collect()
            }
            (Term::Tuple(parts), ColumnType::Tuple(types)) => {
                require!(
                    parts.len() <= types.len(),
                    "Invalid tuple literal for {receiver}: too many elements. Type {} expects {} but got {}",
                    Cql(wanted),
                    types.len(),
                    parts.len()
                );
                (0..parts.len()).map(|at| part(&parts[at], &format!("component {at}"), &types[at])).collect()
            }
            (Term::Record(fields), ColumnType::Record { shape, .. }) => {
                if let Some((name, _)) =
                    fields.iter().find(|(name, _)| shape.fields.iter().all(|field| field.0 != *name))
                {
                    refuse!("Unknown field '{name}' in value of user defined type {}", shape.name);
                }
                let given =
                    |name: &String| fields.iter().rfind(|field| field.0 == *name).map_or(&Term::Null, |field| &field.1);
                shape
                    .fields
                    .iter()
                    .map(|(name, field)| self.term(given(name), &format!("{receiver}.{name}"), field))
                    .collect()
            }
            _ => refuse!("Invalid {family} literal for {receiver} of type {}", Cql(wanted)),
        }
    }
}

/// Computes a literal once if all its parts are constants.
fn fold(literal: Expr) -> Result<Expr> {
    match &literal {
        Expr::Compound(_, parts) if parts.iter().all(|part| matches!(part, Expr::Constant(_))) => {
            literal.evaluate(&Scope::default()).map(ValueCow::into_value).map(Expr::Constant)
        }
        _ => Ok(literal),
    }
}

/// Reads a value as a type that it is assignable to.
fn convert(expr: Expr, from: &ColumnType, to: &ColumnType) -> Expr {
    if from == to {
        expr
    } else {
        Expr::Call(Function::reinterpret("convert", from.clone(), to.clone()).into(), vec![expr])
    }
}

fn accepts(wanted: &ColumnType, kind: ConstantKind) -> bool {
    use ColumnType::*;
    match kind {
        ConstantKind::String => matches!(wanted, Ascii | Text | Inet | Date | Time | Instant),
        ConstantKind::Integer => functions::is_numeric(wanted) || matches!(wanted, Date | Time | Instant | Duration),
        ConstantKind::Float => matches!(wanted, Decimal | F32 | F64),
        ConstantKind::Boolean => *wanted == Bool,
        ConstantKind::Hex => *wanted == Bytes,
        ConstantKind::Uuid => matches!(wanted, Uuid | TimeUuid),
        ConstantKind::Duration => *wanted == Duration,
    }
}

/// The type that a literal has when nothing else decides.
fn preferred_type(literal: &Term) -> Option<ColumnType> {
    let widest = |terms: &mut dyn Iterator<Item = &Term>| {
        let wider = |a: ColumnType, b: ColumnType| {
            functions::wider_number(&a, &b).unwrap_or(if a == ColumnType::Ascii { b } else { a })
        };
        terms.filter_map(preferred_type).reduce(wider).map(|element| types::freeze(&element))
    };
    Some(match literal {
        Term::Constant(constant) => preferred_constant_type(constant),
        Term::List(elements) => types::list_of(widest(&mut elements.iter())?),
        Term::Set(elements) => types::set_of(widest(&mut elements.iter())?),
        Term::Map(entries) => ColumnType::Map {
            key: widest(&mut entries.iter().map(|entry| &entry.0))?.into(),
            value: widest(&mut entries.iter().map(|entry| &entry.1))?.into(),
            frozen: false,
        },
        Term::Tuple(parts) if parts.len() == 1 => preferred_type(&parts[0])?,
        Term::Tuple(parts) => ColumnType::Tuple(parts.iter().map(preferred_type).collect::<Option<_>>()?),
        _ => return None,
    })
}

fn preferred_constant_type(Constant { kind, text }: &Constant) -> ColumnType {
    let survives_as_double = || {
        let nearest = text.parse::<f64>().ok().and_then(|nearest| format!("{nearest:e}").parse::<BigDecimal>().ok());
        text.len() < 64 && nearest == text.parse().ok()
    };
    match kind {
        ConstantKind::String if text.is_ascii() => ColumnType::Ascii,
        ConstantKind::String => ColumnType::Text,
        ConstantKind::Integer if text.parse::<i32>().is_ok() => ColumnType::I32,
        ConstantKind::Integer if text.parse::<i64>().is_ok() => ColumnType::I64,
        ConstantKind::Integer => ColumnType::BigInt,
        ConstantKind::Float if survives_as_double() => ColumnType::F64,
        ConstantKind::Float => ColumnType::Decimal,
        ConstantKind::Boolean => ColumnType::Bool,
        ConstantKind::Hex => ColumnType::Bytes,
        ConstantKind::Uuid => ColumnType::Uuid,
        ConstantKind::Duration => ColumnType::Duration,
    }
}
