//! CQL's names for the core's column types, and its rules for combining them.

use std::fmt;
use std::sync::Arc;

use orrery_core::schema::{ColumnType, RecordType};

use super::ast::{Joined, QualifiedName, TypeName};
use super::display::Name;
use super::parser::MAX_DEPTH;
use crate::error::{Error, Result, invalid, refuse, require};
use crate::mapping;

const MAX_DIMENSIONS: usize = 8192;
/// User types that each use another twice would otherwise double in size with every statement.
const MAX_PARTS: usize = 10_000;

pub const NATIVE_TYPES: [(&str, ColumnType); 21] = [
    ("ascii", ColumnType::Ascii),
    ("bigint", ColumnType::I64),
    ("blob", ColumnType::Bytes),
    ("boolean", ColumnType::Bool),
    ("counter", ColumnType::Counter),
    ("date", ColumnType::Date),
    ("decimal", ColumnType::Decimal),
    ("double", ColumnType::F64),
    ("duration", ColumnType::Duration),
    ("float", ColumnType::F32),
    ("inet", ColumnType::Inet),
    ("int", ColumnType::I32),
    ("smallint", ColumnType::I16),
    ("text", ColumnType::Text),
    ("time", ColumnType::Time),
    ("timestamp", ColumnType::Instant),
    ("timeuuid", ColumnType::TimeUuid),
    ("tinyint", ColumnType::I8),
    ("uuid", ColumnType::Uuid),
    ("varchar", ColumnType::Text),
    ("varint", ColumnType::BigInt),
];

pub fn native(name: &str) -> Option<ColumnType> {
    NATIVE_TYPES.into_iter().find(|(known, _)| *known == name).map(|(_, native)| native)
}

pub fn list_of(element: ColumnType) -> ColumnType {
    ColumnType::List { element: element.into(), frozen: false }
}

pub fn set_of(element: ColumnType) -> ColumnType {
    ColumnType::Set { element: element.into(), frozen: false }
}

pub fn is_float_vector(column_type: &ColumnType) -> bool {
    matches!(column_type, ColumnType::Vector { element, .. } if **element == ColumnType::F32)
}

/// A type as CQL writes it.
#[derive(Clone, Copy)]
pub struct Cql<'a>(pub &'a ColumnType);

impl Cql<'_> {
    /// The name without its parameters.
    pub fn family(self) -> &'static str {
        match self.0 {
            ColumnType::List { .. } => "list",
            ColumnType::Set { .. } => "set",
            ColumnType::Map { .. } => "map",
            ColumnType::Tuple(_) => "tuple",
            ColumnType::Record { .. } => "user type",
            ColumnType::Vector { .. } => "vector",
            native => NATIVE_TYPES.into_iter().find(|(_, known)| known == native).map_or("", |(name, _)| name),
        }
    }
}

impl fmt::Display for Cql<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = self.family();
        let bare = match self.0 {
            ColumnType::Vector { element, dimensions } => return write!(out, "vector<{}, {dimensions}>", Cql(element)),
            ColumnType::Record { shape, .. } => Name(&shape.name).to_string(),
            compound if !parts(compound).is_empty() => {
                format!("{family}<{}>", Joined(parts(compound).into_iter().map(Cql)))
            }
            _ => return out.write_str(family),
        };
        if self.0.is_multi_cell() { out.write_str(&bare) } else { write!(out, "frozen<{bare}>") }
    }
}

/// The types directly inside a type.
pub fn parts(column_type: &ColumnType) -> Vec<&ColumnType> {
    match column_type {
        ColumnType::List { element, .. } | ColumnType::Set { element, .. } | ColumnType::Vector { element, .. } => {
            vec![element]
        }
        ColumnType::Map { key, value, .. } => vec![key, value],
        ColumnType::Tuple(parts) => parts.iter().collect(),
        ColumnType::Record { shape, .. } => shape.fields.iter().map(|(_, field)| field).collect(),
        _ => Vec::new(),
    }
}

/// Whether the type, or one inside it at any depth, passes the test.
pub fn mentions(column_type: &ColumnType, test: &impl Fn(&ColumnType) -> bool) -> bool {
    test(column_type) || parts(column_type).into_iter().any(|part| mentions(part, test))
}

pub fn mentions_duration(column_type: &ColumnType) -> bool {
    mentions(column_type, &|part| *part == ColumnType::Duration)
}

pub fn mentions_user_type(column_type: &ColumnType, name: &str) -> bool {
    mentions(column_type, &|part| matches!(part, ColumnType::Record { shape, .. } if shape.name == name))
}

/// The type with `change` applied to each type directly inside it.
fn map_parts(column_type: &ColumnType, change: &impl Fn(&ColumnType) -> ColumnType) -> ColumnType {
    let mut changed = column_type.clone();
    match &mut changed {
        ColumnType::List { element, .. } | ColumnType::Set { element, .. } | ColumnType::Vector { element, .. } => {
            *element = change(element).into();
        }
        ColumnType::Map { key, value, .. } => (*key, *value) = (change(key).into(), change(value).into()),
        ColumnType::Tuple(parts) => *parts = parts.iter().map(change).collect(),
        ColumnType::Record { shape, .. } => {
            Arc::make_mut(shape).fields.iter_mut().for_each(|(_, field)| *field = change(field))
        }
        _ => {}
    }
    changed
}

pub fn freeze(column_type: &ColumnType) -> ColumnType {
    use ColumnType::*;
    let mut frozen_type = map_parts(column_type, &freeze);
    if let List { frozen, .. } | Set { frozen, .. } | Map { frozen, .. } | Record { frozen, .. } = &mut frozen_type {
        *frozen = true;
    }
    frozen_type
}

/// The type with every use of a user type brought up to date.
pub fn redefine(column_type: &ColumnType, new: &Arc<RecordType>) -> ColumnType {
    match column_type {
        ColumnType::Record { shape, frozen } if shape.name == new.name => {
            let record = ColumnType::Record { shape: new.clone(), frozen: false };
            if *frozen { freeze(&record) } else { record }
        }
        _ => map_parts(column_type, &|part| redefine(part, new)),
    }
}

/// Whether the packed form of every value of `from` is also one of `to`, with a like meaning.
pub fn is_assignable(from: &ColumnType, to: &ColumnType) -> bool {
    use ColumnType::*;
    let parts_fit = || {
        let (from, to) = (parts(from), parts(to));
        from.len() <= to.len() && from.into_iter().zip(to).all(|(from, to)| is_assignable(from, to))
    };
    match (from, to) {
        (_, Bytes) => !from.is_multi_cell(),
        (Ascii, Text) | (TimeUuid, Uuid) | (I32, Date | BigInt) | (I64, Instant | Time | BigInt) | (Instant, I64) => {
            true
        }
        (List { .. }, List { .. }) | (Set { .. }, Set { .. }) | (Map { .. }, Map { .. }) | (Tuple(_), Tuple(_)) => {
            parts_fit()
        }
        (Record { shape: from, .. }, Record { shape: to, .. }) => from.name == to.name,
        _ => from == to,
    }
}

/// Refuses a type that is too deep or too large to store and describe.
pub fn check_size(column_type: &ColumnType) -> Result<()> {
    let (mut level, mut total) = (vec![column_type], 0);
    for _ in 0..MAX_DEPTH / 4 {
        total += level.len();
        require!(total <= MAX_PARTS, "A type may have at most {MAX_PARTS} parts");
        level = level.into_iter().flat_map(parts).take(MAX_PARTS).collect();
    }
    require!(level.is_empty(), "A type may nest at most {} levels deep", MAX_DEPTH / 4);
    Ok(())
}

/// Resolves type names within one keyspace.
#[derive(Clone, Copy)]
pub struct TypeScope<'a> {
    pub keyspace: &'a str,
    pub user_types: &'a [Arc<RecordType>],
}

impl TypeScope<'_> {
    pub fn resolve(self, name: &TypeName) -> Result<ColumnType> {
        let resolved = self.resolve_part(name, false)?;
        check_size(&resolved).map(|()| resolved)
    }

    fn resolve_part(self, name: &TypeName, frozen: bool) -> Result<ColumnType> {
        let element = |inner: &TypeName| {
            let resolved = self.resolve_part(inner, frozen)?;
            require!(resolved != ColumnType::Counter, "Counters are not allowed inside collections: {name}");
            let family = if resolved.is_collection() { "collections" } else { "UDTs" };
            require!(!resolved.is_multi_cell(), "Non-frozen {family} are not allowed inside collections: {name}");
            Ok(Arc::new(resolved))
        };
        let sorted = |inner: &TypeName, place: &str| {
            let resolved = element(inner)?;
            require!(!mentions_duration(&resolved), "Durations are not allowed {place}: {}", shown(name, frozen));
            Ok(resolved)
        };
        let member = |inner: &TypeName, family: &str| {
            let resolved = self.resolve_part(inner, true)?;
            require!(resolved != ColumnType::Counter, "Counters are not allowed inside {family}");
            Ok(resolved)
        };
        Ok(match name {
            TypeName::Named(name) => self.named(name, frozen)?,
            TypeName::Custom(class) => {
                let unknown = || Error::syntax(format!("Cannot use the class {class} as a type"));
                mapping::type_of_class(class).ok_or_else(unknown)?
            }
            TypeName::List(inner) => ColumnType::List { element: element(inner)?, frozen },
            TypeName::Set(inner) => ColumnType::Set { element: sorted(inner, "inside sets")?, frozen },
            TypeName::Map(key, value) => {
                ColumnType::Map { key: sorted(key, "as map keys")?, value: element(value)?, frozen }
            }
            TypeName::Tuple(parts) => {
                ColumnType::Tuple(parts.iter().map(|part| member(part, "tuples")).collect::<Result<_>>()?)
            }
            TypeName::Vector(inner, dimensions) => {
                require!(*dimensions > 0, "vectors may only have positive dimensions; given 0");
                require!(*dimensions <= MAX_DIMENSIONS, "A vector may have at most {MAX_DIMENSIONS} dimensions");
                ColumnType::Vector { element: member(inner, "vectors")?.into(), dimensions: *dimensions }
            }
            TypeName::Frozen(inner) => match self.resolve_part(inner, true)? {
                native if parts(&native).is_empty() => {
                    let only = "frozen<> is only allowed on collections, tuples, and user-defined types";
                    return Err(Error::syntax(format!("{only} (got {inner})")));
                }
                compound => compound,
            },
        })
    }

    fn named(self, name: &QualifiedName, frozen: bool) -> Result<ColumnType> {
        match (&name.keyspace, native(&name.name)) {
            (None, Some(native)) => return Ok(native),
            (Some(other), _) if other != self.keyspace => {
                refuse!("Statement on keyspace {} cannot refer to a user type in keyspace {other}", self.keyspace)
            }
            _ => {}
        }
        let shape = self.user_types.iter().find(|shape| shape.name == name.name);
        let shape = shape.ok_or_else(|| invalid!("Unknown type {}.{}", self.keyspace, name.name))?.clone();
        let record = ColumnType::Record { shape, frozen: false };
        Ok(if frozen { freeze(&record) } else { record })
    }
}

fn shown(name: &TypeName, frozen: bool) -> String {
    if frozen { format!("frozen<{name}>") } else { name.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::parser::parse_type;

    fn resolve(text: &str) -> Result<String> {
        let resolved = TypeScope { keyspace: "k", user_types: &[] }.resolve(&parse_type(text)?)?;
        Ok(Cql(&resolved).to_string())
    }

    #[test]
    fn freezing_reaches_all_the_way_in() {
        assert_eq!(resolve("frozen<map<varchar, list<int>>>").unwrap(), "frozen<map<text, frozen<list<int>>>>");
        assert_eq!(resolve("list<tuple<set<int>>>").unwrap(), "list<frozen<tuple<frozen<set<int>>>>>");
    }

    #[test]
    fn some_types_cannot_be_inside_others() {
        for text in ["list<list<int>>", "set<duration>", "list<counter>", "vector<float, 0>", "frozen<int>"] {
            assert!(resolve(text).is_err(), "{text}");
        }
    }
}
