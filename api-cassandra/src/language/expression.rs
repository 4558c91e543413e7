//! Checked terms, and their evaluation.

use orrery_core::Item;
use orrery_core::row::{self, CellTime};
use orrery_core::schema::{ColumnType, map_entries};
use orrery_core::value::{Value, ValueCow, ValueRef};

use super::functions::Function;
use super::types::Cql;
use crate::error::{Result, refuse, require};

#[derive(Clone)]
pub enum Expr {
    Constant(Value),
    Marker(usize),
    /// By its position in the table.
    Column(usize),
    /// By its position in the selection's aggregates.
    Aggregate(usize),
    /// A collection, tuple, user type or vector. A map's parts are keys and values in turn.
    Compound(ColumnType, Vec<Expr>),
    Call(Box<Function>, Vec<Expr>),
    Field(Box<Expr>, usize),
    /// A set or map of this type, and a key.
    Element(ColumnType, Box<[Expr; 2]>),
    /// A set or map of this type, and its least and greatest keys.
    Slice(ColumnType, Box<Expr>, Box<[Option<Expr>; 2]>),
    CellTime(Box<CellTimeOf>),
}

#[derive(Clone)]
pub struct CellTimeOf {
    pub aspect: Aspect,
    pub column: orrery_core::schema::Column,
    pub is_static: bool,
    pub cells: Cells,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aspect {
    WriteTime,
    LatestWriteTime,
    Ttl,
}

/// Which cells of a column are meant.
#[derive(Clone)]
pub enum Cells {
    All,
    Field(usize),
    Element(Expr),
    Slice([Option<Expr>; 2]),
}

/// The values bound to a statement's markers. Nothing stands for "unset".
pub type Bound = [Option<Value>];

/// What a term can refer to.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub bound: &'a Bound,
    pub columns: &'a [ValueRef<'a>],
    pub aggregates: &'a [Value],
    /// Where the write times of the row's own cells and of its static ones are.
    pub row: Option<&'a Item>,
    pub head: Option<&'a Item>,
    pub now_seconds: i64,
}

impl<'a> Scope<'a> {
    pub fn of(bound: &'a Bound) -> Scope<'a> {
        Scope { bound, ..Scope::default() }
    }
}

impl Expr {
    pub fn is_unset(&self, bound: &Bound) -> bool {
        matches!(self, Expr::Marker(index) if bound[*index].is_none())
    }

    /// Whether it, or a part of it that can refer to a row, passes the test.
    pub fn mentions(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self)
            || match self {
                Expr::Compound(_, parts) | Expr::Call(_, parts) => parts.iter().any(|part| part.mentions(test)),
                Expr::Field(source, _) | Expr::Slice(_, source, _) => source.mentions(test),
                Expr::Element(_, operands) => operands[0].mentions(test),
                _ => false,
            }
    }

    #[inline]
    pub fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<ValueCow<'a>> {
        Ok(match self {
            Expr::Constant(value) => value.view().into(),
            Expr::Column(position) => scope.columns.get(*position).copied().unwrap_or(ValueRef::Null).into(),
            Expr::Marker(index) => match &scope.bound[*index] {
                Some(value) => value.view().into(),
                None => refuse!("Invalid unset value for marker {index}"),
            },
            Expr::Aggregate(position) => scope.aggregates[*position].view().into(),
            _ => self.compute(scope)?.into(),
        })
    }

    fn compute<'a>(&'a self, scope: &Scope<'a>) -> Result<Value> {
        match self {
            Expr::Compound(column_type, parts) => compound(column_type, parts, scope),
            Expr::Call(function, arguments) => {
                let is_unset = arguments.iter().any(|argument| argument.is_unset(scope.bound));
                require!(!is_unset, "Invalid unset value for argument in call to function {}", function.name);
                let values = evaluate_all(arguments, scope)?;
                function.call(&values.iter().map(ValueCow::view).collect::<Vec<_>>())
            }
            Expr::Field(record, position) => {
                Ok(record.evaluate(scope)?.view().parts().nth(*position).map(Value::from).unwrap_or_default())
            }
            Expr::Element(column_type, operands) => {
                let (collection, key) = (operands[0].evaluate(scope)?, element_key(&operands[1], scope)?);
                Ok(element(column_type, collection.view(), key.view()).map(Value::from).unwrap_or_default())
            }
            Expr::Slice(column_type, collection, ends) => {
                slice(column_type, collection.evaluate(scope)?.view(), &KeyRange::new(ends, scope)?)
            }
            Expr::CellTime(of) => of.evaluate(scope),
            simple => simple.evaluate(scope).map(ValueCow::into_value),
        }
    }
}

/// Evaluates the parts of something. A short term can repeat a large value many times, so their size is bounded.
pub fn evaluate_all<'a>(parts: &'a [Expr], scope: &Scope<'a>) -> Result<Vec<ValueCow<'a>>> {
    const MAX_BYTES: usize = 2 * orrery_core::MAX_ITEM_BYTES;
    let (mut values, mut bytes) = (Vec::with_capacity(parts.len()), 0);
    for part in parts {
        let value = part.evaluate(scope)?;
        bytes += value.view().size_bytes();
        require!(bytes <= MAX_BYTES, "A computed value may take at most {MAX_BYTES} bytes");
        values.push(value);
    }
    Ok(values)
}

fn compound<'a>(column_type: &ColumnType, parts: &'a [Expr], scope: &Scope<'a>) -> Result<Value> {
    if let Some(at) = parts.iter().position(|part| part.is_unset(scope.bound)) {
        match column_type {
            ColumnType::Tuple(_) => refuse!("Invalid unset value for tuple field number {at}"),
            ColumnType::Record { shape, .. } => {
                refuse!("Invalid unset value for field '{}' of user defined type {}", shape.fields[at].0, shape.name)
            }
            _ => refuse!("unset value is not supported inside a {}", Cql(column_type).family()),
        }
    }
    let values: Vec<_> = evaluate_all(parts, scope)?.into_iter().map(ValueCow::into_value).collect();
    Ok(match column_type {
        ColumnType::Tuple(_) => values.into(),
        ColumnType::Record { shape, .. } => shape.assemble(values),
        _ if values.contains(&Value::Null) => refuse!("null is not supported inside collections"),
        ColumnType::Set { element, .. } => element.set_of(values),
        ColumnType::Map { key, .. } => {
            let mut values = values.into_iter();
            key.map_of(std::iter::from_fn(|| values.next().zip(values.next())).collect())
        }
        _ => values.into(),
    })
}

fn element_key<'a>(key: &'a Expr, scope: &Scope<'a>) -> Result<ValueCow<'a>> {
    require!(!key.is_unset(scope.bound), "Invalid unset value for element selection");
    let key = key.evaluate(scope)?;
    require!(key.view() != ValueRef::Null, "Invalid null value for element selection");
    Ok(key)
}

/// The type that a set or map is sorted by.
pub fn key_type(collection: &ColumnType) -> &ColumnType {
    match collection {
        ColumnType::Set { element: key, .. } | ColumnType::Map { key, .. } => key,
        _ => &ColumnType::I32,
    }
}

/// The keys and values of a map, or each element of a set as both.
fn entries<'a>(
    column_type: &ColumnType,
    collection: ValueRef<'a>,
) -> Box<dyn Iterator<Item = (ValueRef<'a>, ValueRef<'a>)> + 'a> {
    match column_type {
        ColumnType::Map { .. } => Box::new(map_entries(collection)),
        _ => Box::new(collection.parts().map(|element| (element, element))),
    }
}

/// A map's value, a set's element, or a list's element by its position.
pub fn element<'a>(column_type: &ColumnType, collection: ValueRef<'a>, key: ValueRef<'_>) -> Option<ValueRef<'a>> {
    if let ColumnType::List { .. } = column_type {
        return collection.parts().nth(key.as_i64()?.try_into().ok()?);
    }
    entries(column_type, collection)
        .find(|entry| key_type(column_type).compare(entry.0, key).is_eq())
        .map(|entry| entry.1)
}

/// Both ends are included. A missing or unset end is open.
struct KeyRange<'a>([Option<ValueCow<'a>>; 2]);

impl<'a> KeyRange<'a> {
    fn new(ends: &'a [Option<Expr>; 2], scope: &Scope<'a>) -> Result<KeyRange<'a>> {
        let end = |end: &'a Option<Expr>| {
            end.as_ref().filter(|end| !end.is_unset(scope.bound)).map(|end| element_key(end, scope))
        };
        Ok(KeyRange([end(&ends[0]).transpose()?, end(&ends[1]).transpose()?]))
    }

    fn contains(&self, key_type: &ColumnType, key: ValueRef<'_>) -> bool {
        let [least, greatest] = self.0.each_ref().map(|end| end.as_ref().map(|end| key_type.compare(key, end.view())));
        least.is_none_or(|order| order.is_ge()) && greatest.is_none_or(|order| order.is_le())
    }
}

fn slice(column_type: &ColumnType, collection: ValueRef<'_>, range: &KeyRange<'_>) -> Result<Value> {
    let key_type = key_type(column_type);
    let inside = entries(column_type, collection).filter(|(key, _)| range.contains(key_type, *key));
    let inside: Vec<(Value, Value)> = inside.map(|(key, value)| (key.into(), value.into())).collect();
    Ok(match column_type {
        _ if collection == ValueRef::Null || (inside.is_empty() && column_type.is_multi_cell()) => Value::Null,
        ColumnType::Map { .. } => key_type.map_of(inside),
        _ => Value::Sequence(inside.into_iter().map(|(element, _)| element).collect()),
    })
}

impl CellTimeOf {
    /// Whether the result is a list with an entry for each cell.
    pub fn is_list(&self) -> bool {
        let picks_one = matches!(self.cells, Cells::Field(_) | Cells::Element(_));
        self.column.column_type.is_multi_cell() && !picks_one && self.aspect != Aspect::LatestWriteTime
    }

    fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Value> {
        let Some(item) = (if self.is_static { scope.head } else { scope.row }) else { return Ok(Value::Null) };
        let Some(value) = item.body().get(&self.column.name) else { return Ok(Value::Null) };
        let column_type = &self.column.column_type;
        let mut stored = row::cell_times(item, &self.column.name).into_iter();
        let times: Vec<Option<CellTime>> = match &self.cells {
            Cells::All if !column_type.is_multi_cell() => vec![stored.next()],
            cells => {
                let wanted = cells.wanted(column_type, value, scope)?;
                let whole = (!column_type.is_multi_cell()).then(|| stored.next()).flatten();
                let times = value
                    .parts()
                    .map(|part| if part == ValueRef::Null { None } else { whole.or_else(|| stored.next()) });
                times.zip(wanted).filter(|(_, wanted)| *wanted).map(|(time, _)| time).collect()
            }
        };
        let show = |time: &Option<CellTime>| match (time, self.aspect) {
            (Some(time), Aspect::Ttl) => {
                time.expires_seconds.map(|at| Value::I32((at - scope.now_seconds).max(1) as i32)).unwrap_or_default()
            }
            (Some(time), _) => Value::I64(time.written_micros),
            (None, _) => Value::Null,
        };
        Ok(match times.iter().max_by_key(|time| time.map(|time| time.written_micros)) {
            Some(_) if self.is_list() => Value::Sequence(times.iter().map(show).collect()),
            latest => latest.map(show).unwrap_or_default(),
        })
    }
}

impl Cells {
    /// For each part of the value, whether it is meant.
    fn wanted<'a>(&'a self, column_type: &ColumnType, value: ValueRef<'_>, scope: &Scope<'a>) -> Result<Vec<bool>> {
        let range = match self {
            Cells::All => KeyRange([None, None]),
            Cells::Field(position) => return Ok((0..=*position).map(|at| at == *position).collect()),
            Cells::Element(key) => KeyRange([Some(element_key(key, scope)?), Some(element_key(key, scope)?)]),
            Cells::Slice(ends) => KeyRange::new(ends, scope)?,
        };
        Ok(entries(column_type, value).map(|(key, _)| range.contains(key_type(column_type), key)).collect())
    }
}
