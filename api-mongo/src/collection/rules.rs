//! The rules that the core runs on every write, whichever API makes it: validators, partial filters and index terms.
//!
//! A rule's source is a record in the core's encoding, as base64. Its first field says what kind of rule it is.

use std::cell::OnceCell;
use std::sync::Arc;

use base64::prelude::*;
use orrery_core::value::{Encoded, Record, RecordRef, Value};
use orrery_core::{CompiledRule, Rule, RuleCompiler};

use super::index::{IndexSpec, Kind};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::Root;
use crate::language::filter::Matcher;
use crate::language::geo;
use crate::language::types::{AsBson, Bson, record};
use crate::mapping;

const LANGUAGE: &str = "mongodb";
/// Several fields that each hold an array multiply.
const MAX_COLLATED_TERMS: usize = 100_000;

fn rule(source: Record, collation: &Collation) -> Rule {
    let source = Record(source.into_iter().chain(collation.spec().map(|spec| ("collation".into(), spec))).collect());
    Rule::new(LANGUAGE, BASE64_STANDARD.encode(source.encode().as_bytes()))
}

/// Without `strict`, a document that already breaks the rule may go on doing so.
pub fn validator(filter: &Record, strict: bool, collation: &Collation) -> Rule {
    rule(record! { "filter": filter.clone(), "strict": strict }, collation)
}

pub fn filter(filter: &Record, collation: &Collation) -> Rule {
    validator(filter, true, collation)
}

pub fn terms(index: &IndexSpec) -> Rule {
    let mut spec = index.spec.clone();
    // These can change without a new build.
    spec.0.retain(|(name, _)| name != "hidden" && name != "expireAfterSeconds");
    rule(record! { "index": spec }, &Collation::SIMPLE)
}

pub struct Compiler;

impl RuleCompiler for Compiler {
    fn language(&self) -> &'static str {
        LANGUAGE
    }

    fn compile(&self, source: &str) -> Result<Arc<dyn CompiledRule>, String> {
        compile(source).map_err(|error| error.to_string())
    }
}

fn compile(source: &str) -> Result<Arc<dyn CompiledRule>> {
    let Some(source) = BASE64_STANDARD.decode(source).ok().and_then(Encoded::from_untrusted) else {
        bail!(BadValue, "the rule is not an encoded record");
    };
    let source = source.record().to_record();
    let context = Context::collated(Collation::from_field(&source)?);
    let mut source = Arguments::new("rule", source);
    Ok(match source.optional("index")? {
        Some(spec) => Arc::new(Terms(IndexSpec::from_stored(spec)?)),
        None => {
            let filter = source.required("filter")?;
            Arc::new(Validator { matcher: Matcher::parse(&filter, &context)?, filter, strict: source.flag("strict")? })
        }
    })
}

struct Validator {
    filter: Record,
    matcher: Matcher,
    strict: bool,
}

impl CompiledRule for Validator {
    fn check(&self, body: RecordRef<'_>, previous: Option<RecordRef<'_>>) -> Result<(), String> {
        if self.matches(body) || !self.strict && previous.is_some_and(|previous| !self.matches(previous)) {
            return Ok(());
        }
        Err(format!("the document does not match {}", Bson::Object(self.filter.view())))
    }

    fn matches(&self, body: RecordRef<'_>) -> bool {
        self.matcher.matches(Root::Stored(body, &OnceCell::new())).unwrap_or(false)
    }
}

struct Terms(IndexSpec);

impl CompiledRule for Terms {
    fn terms(&self, body: RecordRef<'_>) -> Result<Vec<Value>, String> {
        let shown = OnceCell::new();
        let root = Root::Stored(body, &shown);
        let terms = match &self.0.kind {
            Kind::Text(index) => index.scores(root).map(|stems| stems.into_keys().map(Value::from).collect()),
            Kind::Sphere(path) => {
                geo::index_cells(path, root).map(|cells| cells.into_iter().map(Value::from).collect())
            }
            _ => self.collated(body),
        };
        terms.map_err(|error| error.to_string())
    }
}

impl Terms {
    /// Each combination of the fields' values, as their keys under the index's collation laid end to end.
    fn collated(&self, body: RecordRef<'_>) -> Result<Vec<Value>> {
        let mut terms = vec![Vec::new()];
        for (path, _) in &self.0.fields {
            let mut keys = Vec::new();
            mapping::stored_path(path).reach(body, &mut |value| {
                let value = value.map(mapping::show);
                let value = value.as_ref().map(|value| value.view()).bson();
                keys.push(self.0.collation.key(if value.is_nullish() { Bson::Null } else { value }));
            });
            if terms.len() > 1 && terms.len() * keys.len() > MAX_COLLATED_TERMS {
                bail!(CannotIndexParallelArrays, "its arrays combine to more than {MAX_COLLATED_TERMS} index terms");
            }
            terms = terms.iter().flat_map(|term| keys.iter().map(move |key| [term.as_slice(), key].concat())).collect();
        }
        Ok(terms.into_iter().map(Value::Bytes).collect())
    }
}
