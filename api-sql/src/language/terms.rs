//! The indexes whose terms this language computes: full text, spatial, and computed properties.
//!
//! A spatial term is the cell of a point on a Z-order curve over longitude and latitude, so a square of cells is one
//! range of terms. Every other shape has the one term [`WIDE`], and is always a candidate.

use std::ops::Bound::Included;
use std::sync::Arc;

use geo::{BoundingRect, Geometry};
use orrery_core::index::{Index, IndexKind};
use orrery_core::query::Interval;
use orrery_core::value::{Path, RecordRef, Value, ValueCow, ValueRef};
use orrery_core::{CompiledRule, Rule, RuleCompiler};
use serde::{Deserialize, Serialize};

use super::ast::{self, Kind, Select, Selection};
use super::compile::{Dialect, Parameters, compile_expression};
use super::evaluate::{Scope, Steps};
use super::functions::Function;
use super::functions::full_text::Language;
use super::functions::spatial::Space;
use super::parser::parse;
use super::program::Expr;
use crate::mapping::{Document, NAMING};

const LANGUAGE: &str = "sql";
const WIDE: i64 = -1;
/// Cells are about two metres across.
const CELL_BITS: u32 = 24;
/// A region is covered by at most this many squares each way.
const SQUARES_ACROSS: u32 = 4;
/// Less than a degree of latitude ever is, and than a degree of longitude is at the equator.
const METRES_PER_DEGREE: f64 = 110_000.0;

#[derive(Serialize, Deserialize)]
pub enum TermSource {
    Text(Path, Language),
    Spatial(Path),
    Computed { name: String, query: String },
}

pub fn computed_index_name(property: &str) -> String {
    format!("computed /{property}")
}

impl TermSource {
    pub fn index_name(&self) -> String {
        match self {
            TermSource::Text(path, _) => format!("text {path}"),
            TermSource::Spatial(path) => format!("spatial {path}"),
            TermSource::Computed { name, .. } => computed_index_name(name),
        }
    }

    pub fn index(&self) -> Index {
        let source = serde_json::to_string(self).expect("a term source is plain data");
        Index::new(&self.index_name(), IndexKind::Computed(Rule::new(LANGUAGE, source)))
    }
}

/// The name of the source and the expression in the query of a computed property.
pub fn computed_property(query: &str) -> Result<(String, ast::Expr), String> {
    let form = "The query of a computed property must have the form SELECT VALUE <expression> FROM <name>.";
    let Select {
        selection: Selection::Value(value),
        from,
        filter: None,
        top: None,
        offset_limit: None,
        group_by,
        order_by,
        ..
    } = parse(query).map_err(|fault| fault.to_string())?
    else {
        return Err(form.into());
    };
    let source = match from.as_slice() {
        [only] if !only.iterates && matches!(only.collection.kind, Kind::Name(_)) => only.name(),
        _ => None,
    };
    let source = source.filter(|_| group_by.is_empty() && order_by.is_empty()).ok_or(form)?;
    let varies = |part: &ast::Expr| match &part.kind {
        Kind::Call(name, _) => name.eq_ignore_ascii_case("RAND") || name.to_ascii_lowercase().starts_with("getcurrent"),
        other => matches!(other, Kind::UserCall(..) | Kind::Parameter(_)),
    };
    if value.any(&varies) {
        return Err("A computed property cannot use parameters, user-defined functions, the clock or chance.".into());
    }
    compiled(source, &value)?;
    Ok((source.into(), value))
}

/// Whether the value depends on nothing but the item's own properties, which is all that an index's rule sees.
pub fn is_indexable(value: &ast::Expr) -> bool {
    match (&value.kind, value.as_member()) {
        (_, Some((base, name))) if matches!(base.kind, Kind::Name(_)) => !NAMING.reserved.contains(&name),
        (Kind::Name(_) | Kind::Subquery(..), _) => false,
        (Kind::Call(name, _), _) if Function::named(name).is_some_and(Function::depends_on_site) => false,
        _ => value.operands().into_iter().all(is_indexable),
    }
}

fn compiled(source: &str, value: &ast::Expr) -> Result<Expr, String> {
    let dialect = Dialect { reads_items: true, ..Dialect::default() };
    compile_expression(value, source, &Parameters::default(), &dialect).map_err(|fault| fault.to_string())
}

pub struct Compiler;

impl RuleCompiler for Compiler {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn compile(&self, source: &str) -> Result<Arc<dyn CompiledRule>, String> {
        Ok(Arc::new(match serde_json::from_str(source).map_err(|error| error.to_string())? {
            TermSource::Text(path, language) => Terms::Words(path, language),
            TermSource::Spatial(path) => Terms::Cell(path),
            TermSource::Computed { query, .. } => {
                let (source, value) = computed_property(&query)?;
                Terms::Value(compiled(&source, &value)?)
            }
        }))
    }
}

enum Terms {
    Words(Path, Language),
    Cell(Path),
    Value(Expr),
}

impl CompiledRule for Terms {
    fn terms(&self, body: RecordRef<'_>) -> Result<Vec<Value>, String> {
        Ok(match self {
            Terms::Words(path, language) => {
                let text = path.get(body).map(ValueRef::plain);
                let mut stems = language.stems(text.as_ref().and_then(|text| text.view().as_str()).unwrap_or_default());
                stems.sort_unstable();
                stems.dedup();
                stems.into_iter().map(Value::String).collect()
            }
            Terms::Cell(path) => {
                let shape = path.get(body).filter(|value| value.get("coordinates").is_some());
                let point = |shape: ValueRef<'_>| match shape.get("type")?.as_str()? {
                    "Point" => Space::Geography.shape(shape).ok(),
                    _ => None,
                };
                let term = |shape| match point(shape) {
                    Some(Geometry::Point(point)) => z_order(cell(point.x(), 180.0), cell(point.y(), 90.0)),
                    _ => WIDE,
                };
                shape.map(term).map(Value::I64).into_iter().collect()
            }
            Terms::Value(definition) => {
                let host = Steps::default();
                let value = definition.evaluate(&Scope::new(&host, Some(Document::bare(body))));
                value.map_err(|error| error.message().to_owned())?.map(ValueCow::into_value).into_iter().collect()
            }
        })
    }
}

/// The terms of every shape that comes within `metres` of this one.
pub fn cells_near(shape: ValueRef<'_>, metres: f64) -> Option<Vec<Interval>> {
    let shape = Space::Geography.shape(shape).ok()?;
    let bounds = shape.bounding_rect()?;
    // The nearest point of an edge is found on its great circle, which bulges a little beyond its corners.
    let slack = if metres > 0.0 && !matches!(shape, Geometry::Point(_)) { 0.5 } else { 0.0 };
    let reach = metres.max(0.0) / METRES_PER_DEGREE + slack;
    let (south, north) = (bounds.min().y - reach, bounds.max().y + reach);
    let reach = reach / south.abs().max(north.abs()).min(90.0).to_radians().cos();
    let (west, east) = Some((bounds.min().x - reach, bounds.max().x + reach))
        .filter(|(west, east)| *west >= -180.0 && *east <= 180.0)
        .unwrap_or((-180.0, 180.0));
    let (columns, rows) = ([west, east].map(|x| cell(x, 180.0)), [south, north].map(|y| cell(y, 90.0)));
    let is_coarse =
        |shift: &u32| [columns, rows].iter().all(|[low, high]| (high >> shift) - (low >> shift) < SQUARES_ACROSS);
    let shift = (0..=CELL_BITS).find(is_coarse)?;
    let squares = |[low, high]: [u32; 2]| (low >> shift..=high >> shift).map(move |square| square << shift);
    let first_cells = squares(columns).flat_map(|x| squares(rows).map(move |y| z_order(x, y)));
    let range = |first: i64| Interval::Range(Included(first.into()), Included((first + (1 << (2 * shift)) - 1).into()));
    Some(first_cells.map(range).chain([Interval::Equal(WIDE.into())]).collect())
}

fn cell(degrees: f64, limit: f64) -> u32 {
    (((degrees + limit) / (2.0 * limit) * f64::from(1 << CELL_BITS)) as u32).min((1 << CELL_BITS) - 1)
}

fn z_order(x: u32, y: u32) -> i64 {
    (0..CELL_BITS).map(|bit| i64::from(x >> bit & 1 | (y >> bit & 1) << 1) << (2 * bit)).sum()
}
