//! Secondary indexes and materialized views, as computed indexes of the core. So they see the writes of every API.
//!
//! A term is bytes: a value in its column's order, or a row's key in a view.

use std::sync::Arc;

use orrery_core::index::{Index, IndexKind};
use orrery_core::schema::{Column, ColumnType, Schema, map_entries};
use orrery_core::value::{RecordRef, Value, ValueCow, ValueRef};
use orrery_core::{CompiledRule, Container, Rule, RuleCompiler};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::settings::{IndexSettings, TableSettings};
use super::table::view_key;
use crate::language::ast::{IndexedPart, Operator};
use crate::language::functions::{self, Similarity};
use crate::language::types;

const LANGUAGE: &str = "cql-terms";

#[derive(Serialize, Deserialize)]
enum Source {
    Column(ColumnTerms),
    ViewKey(Schema),
}

pub struct TermCompiler;

impl RuleCompiler for TermCompiler {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn compile(&self, source: &str) -> Result<Arc<dyn CompiledRule>, String> {
        Ok(match serde_json::from_str(source).map_err(|error| error.to_string())? {
            Source::Column(terms) => Arc::new(terms),
            Source::ViewKey(schema) => Arc::new(ViewTerms(Container::with_schema("", schema))),
        })
    }
}

/// The terms of a secondary index.
#[derive(Serialize, Deserialize)]
pub struct ColumnTerms {
    column: Column,
    part: Option<IndexedPart>,
    folding: Folding,
}

impl ColumnTerms {
    pub fn new(column: &Column, index: &IndexSettings) -> ColumnTerms {
        ColumnTerms { column: column.clone(), part: index.part, folding: index.folding() }
    }

    /// The term of a value, of a map's key, or of both.
    pub fn term(&self, key: ValueRef<'_>, value: ValueRef<'_>) -> Value {
        let parts = types::parts(&self.column.column_type);
        let folded = |column_type: &ColumnType, value| column_type.ordered(self.folding.apply(value).view());
        Value::Bytes(match self.part {
            None | Some(IndexedPart::Full) => folded(&self.column.column_type, value),
            Some(IndexedPart::Keys) => folded(parts[0], key),
            Some(IndexedPart::Values) => folded(parts[parts.len() - 1], value),
            Some(IndexedPart::Entries) => [parts[0].ordered(key), folded(parts[1], value)].concat(),
        })
    }
}

impl CompiledRule for ColumnTerms {
    fn terms(&self, body: RecordRef<'_>) -> Result<Vec<Value>, String> {
        let Some(value) = body.get(&self.column.name) else { return Ok(Vec::new()) };
        Ok(match (self.part, &self.column.column_type) {
            (None | Some(IndexedPart::Full), _) => vec![self.term(value, value)],
            (_, ColumnType::Map { .. }) => map_entries(value).map(|(key, value)| self.term(key, value)).collect(),
            _ => value.parts().map(|element| self.term(element, element)).collect(),
        })
    }
}

/// The differences between strings that an index, and so every query that it answers, overlooks.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Folding {
    case: bool,
    composition: bool,
    accents: bool,
}

impl Folding {
    pub fn apply(self, value: ValueRef<'_>) -> ValueCow<'_> {
        let Some(text) = value.as_str().filter(|_| self != Folding::default()) else { return value.into() };
        let text = if self.case { text.to_lowercase() } else { text.to_owned() };
        let folded: String = match self {
            Folding { accents: true, .. } => text.nfkd().filter(|letter| !is_combining_mark(*letter)).collect(),
            Folding { composition: true, .. } => text.nfc().collect(),
            _ => text,
        };
        Value::from(folded).into()
    }
}

struct ViewTerms(Container);

impl CompiledRule for ViewTerms {
    fn terms(&self, body: RecordRef<'_>) -> Result<Vec<Value>, String> {
        match self.0.key_of(body) {
            Ok(key) => Ok(vec![Value::Bytes(key.bytes().to_vec())]),
            Err(orrery_core::Error::TooLarge(reason)) => Err(reason),
            // A row without a value for one of the key's columns is not in the view.
            Err(_) => Ok(Vec::new()),
        }
    }
}

/// The name of a view's index, which no secondary index can have.
pub fn view_index(view: &str) -> String {
    format!("view {view}")
}

/// Makes the container's indexes those that the settings ask for, and leaves those of other APIs alone.
pub fn define(container: &mut Container, settings: &TableSettings) {
    let Some(schema) = &container.schema else { return };
    let columns = settings.indexes.iter().filter_map(|index| {
        let column = schema.key_columns().chain(&schema.regular).find(|column| column.name == index.field)?;
        (!index.is_for_nearest(&column.column_type))
            .then(|| (index.name.clone(), Source::Column(ColumnTerms::new(column, index))))
    });
    let views = settings.views.iter().map(|view| (view_index(&view.name), Source::ViewKey(view_key(schema, view))));
    let wanted = columns.chain(views).map(|(name, source)| {
        let source = serde_json::to_string(&source).expect("a schema is JSON");
        Index::new(&name, IndexKind::Computed(Rule::new(LANGUAGE, source)))
    });
    container.indexes.retain(|index| !matches!(&index.kind, IndexKind::Computed(rule) if rule.language == LANGUAGE));
    container.indexes.extend(wanted);
}

impl IndexSettings {
    /// Whether the index answers a test of its column, or of one entry of it.
    pub fn supports(&self, column_type: &ColumnType, operator: Operator, is_entry: bool) -> bool {
        use ColumnType::{Date, Inet, Instant, Time, TimeUuid};
        let is_attached = self.class.is_some();
        match (self.part, operator) {
            (Some(IndexedPart::Entries), Operator::EQUAL) => is_entry,
            (None | Some(IndexedPart::Full), Operator::EQUAL) => !is_entry && !self.is_for_nearest(column_type),
            (Some(IndexedPart::Values), Operator::Contains) | (Some(IndexedPart::Keys), Operator::ContainsKey) => true,
            (None, slice) if slice.is_slice() && is_attached => {
                functions::is_numeric(column_type) || matches!(column_type, Date | Inet | Instant | Time | TimeUuid)
            }
            _ => false,
        }
    }

    /// The search for the nearest vectors is exact and compares them all, so such an index keeps no terms.
    fn is_for_nearest(&self, column_type: &ColumnType) -> bool {
        self.class.is_some() && types::is_float_vector(column_type)
    }

    pub fn folding(&self) -> Folding {
        let is =
            |name: &str, value: &str| self.options.get(name).is_some_and(|given| given.eq_ignore_ascii_case(value));
        Folding {
            case: is("case_sensitive", "false"),
            composition: is("normalize", "true"),
            accents: is("ascii", "true"),
        }
    }

    pub fn similarity(&self) -> Similarity {
        self.options.get("similarity_function").and_then(|name| Similarity::named(name)).unwrap_or_default()
    }
}
