//! Index specifications, and the core indexes that they stand for.
//!
//! | Key | Core index |
//! |---|---|
//! | ascending, descending, `hashed`, `2d` | of fields |
//! | `$**` | of all paths |
//! | `text`, `2dsphere` | computed |
//! | with a collation | of fields, and beside it a computed one that holds collation keys and enforces `unique` |

mod request;

use orrery_core::index::{Index, IndexKind, PathRule, SortField, Uniqueness};
use orrery_core::value::{Class, ClassOrder, Path, Record, Value};
use orrery_core::{AfterField, AfterWrite, Container};

pub use self::request::check_life;
use super::rules;
use crate::error::Result;
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::filter::Matcher;
use crate::language::path::FieldPath;
use crate::language::text::TextIndex;
use crate::language::types::{AsBson, array, record};
use crate::mapping::{shown_path, stored_path};

pub const ID_INDEX: &str = "_id_";
const ANNOTATION_PREFIX: &str = "mongo.index.";
const COLLATED_SUFFIX: &str = "$collated";
const WILDCARD: &str = "$**";
/// In Cosmos DB, a TTL index on this field counts from each document's last write.
const LAST_WRITE: &str = "_ts";

pub const CLASS_ORDER: ClassOrder = {
    use Class::*;
    ClassOrder::new([Missing, Null, Number, String, Record, Sequence, Bytes, Uuid, ObjectId, Bool, Instant, Tagged])
        .missing_as_null()
};

pub struct IndexSpec {
    pub name: String,
    /// As `listIndexes` shows it.
    pub spec: Record,
    pub key: Record,
    /// The paths of the key, each with whether it descends.
    pub fields: Vec<(FieldPath, bool)>,
    pub kind: Kind,
    pub collation: Collation,
    /// The documents that a partial or sparse index covers.
    pub coverage: Option<(Record, Matcher)>,
}

pub enum Kind {
    Ordered,
    Hashed(FieldPath),
    Wildcard,
    Text(TextIndex),
    Sphere(FieldPath),
    Flat(FieldPath),
}

/// A container's indexes, whichever API made them.
pub fn list(container: &Container) -> Result<Vec<IndexSpec>> {
    let spec = |name: &str, index: Option<&Index>| match container.annotations.get(&annotation(name)) {
        Some(Value::Record(spec)) => Some(spec.clone()),
        _ if name == ID_INDEX => Some(id_spec()),
        _ => describe(index?),
    };
    let others = container.indexes.iter().filter(|index| index.name != ID_INDEX);
    let specs = spec(ID_INDEX, None).into_iter().chain(others.filter_map(|index| spec(&index.name, Some(index))));
    specs.map(IndexSpec::from_stored).collect()
}

pub fn id_spec() -> Record {
    record! { "v": 2, "key": record! { "_id": 1 }, "name": ID_INDEX }
}

fn annotation(name: &str) -> String {
    format!("{ANNOTATION_PREFIX}{name}")
}

/// Another API's index, if MongoDB has words for it.
fn describe(index: &Index) -> Option<Record> {
    let direction =
        |field: &SortField| (shown_path(&field.path).to_string(), Value::I32(if field.descending { -1 } else { 1 }));
    let key: Record = match &index.kind {
        IndexKind::AllPaths(_) => record! { "$**": 1 },
        IndexKind::Fields(fields) if index.filter.is_none() => fields.iter().map(direction).collect(),
        _ => return None,
    };
    let spec = record! { "v": 2, "key": key, "name": index.name.as_str() };
    Some(if index.uniqueness == Uniqueness::None { spec } else { spec.with("unique", true) })
}

impl IndexSpec {
    pub fn from_stored(spec: Record) -> Result<IndexSpec> {
        let mut options = Arguments::new("index", spec.clone());
        let key: Record = options.required("key")?;
        let (mut fields, mut kind) = (Vec::new(), Kind::Ordered);
        for (name, value) in key.iter() {
            let path = FieldPath::new(name)?;
            match value.as_str() {
                Some("text") => kind = Kind::Text(TextIndex::from_spec(&spec)?),
                Some("2dsphere") => kind = Kind::Sphere(path.clone()),
                Some("2d") => kind = Kind::Flat(path.clone()),
                Some(_) => kind = Kind::Hashed(path.clone()),
                None if name.ends_with(WILDCARD) => kind = Kind::Wildcard,
                None => {}
            }
            fields.push((path, value.view().as_f64().is_some_and(|direction| direction < 0.0)));
        }
        let collation = Collation::from_field(&spec)?;
        let present = |(name, _)| Record::new().with(name, record! { "$exists": true });
        let sparse = options.flag("sparse")?.then(|| record! { "$or": array(key.iter().map(present)) });
        let coverage = match options.optional("partialFilterExpression")?.or(sparse) {
            Some(filter) => Some((filter.clone(), Matcher::parse(&filter, &Context::collated(collation.clone()))?)),
            None => None,
        };
        Ok(IndexSpec { name: options.required("name")?, spec, key, fields, kind, collation, coverage })
    }

    pub fn has(&self, option: &str) -> bool {
        self.spec.get(option).is_some()
    }

    /// Whether the two would hold the same entries, whatever their names.
    pub fn has_signature_of(&self, other: &IndexSpec) -> bool {
        let options = ["key", "unique", "sparse", "partialFilterExpression", "wildcardProjection"];
        self.collation == other.collation
            && options.into_iter().all(|name| Collation::SIMPLE.equal(self.spec.get(name), other.spec.get(name)))
    }

    pub fn has_options_of(&self, other: &IndexSpec) -> bool {
        let options = ["expireAfterSeconds", "weights", "default_language", "language_override", "hidden"];
        options.into_iter().all(|name| Collation::SIMPLE.equal(self.spec.get(name), other.spec.get(name)))
    }

    /// The name of the computed index that holds this one's collation keys, if it has one.
    pub fn collated_name(&self) -> Option<String> {
        (!self.collation.is_simple() && matches!(self.kind, Kind::Ordered))
            .then(|| format!("{}{COLLATED_SUFFIX}", self.name))
    }

    pub fn add_to(&self, container: &mut Container) {
        let sort_field =
            |(path, descending): &(FieldPath, bool)| SortField { path: stored_path(path), descending: *descending };
        let kind = match self.kind {
            Kind::Wildcard => IndexKind::AllPaths(self.path_rules()),
            Kind::Text(_) | Kind::Sphere(_) => IndexKind::Computed(rules::terms(self)),
            _ => IndexKind::Fields(self.fields.iter().map(sort_field).collect()),
        };
        let collated = self.collated_name().map(|name| Index::new(&name, IndexKind::Computed(rules::terms(self))));
        // The core's key already makes `_id` unique, but only byte for byte.
        let is_unique = self.has("unique") || self.name == ID_INDEX && collated.is_some();
        let mut indexes: Vec<_> = [Index::new(&self.name, kind)].into_iter().chain(collated).collect();
        for index in &mut indexes {
            (index.filter, index.classes) = (self.filter_rule(), CLASS_ORDER);
        }
        if let Some(enforcer) = indexes.last_mut().filter(|_| is_unique) {
            // As in Cosmos DB, a sharded collection's keys are unique within each value of its shard key.
            enforcer.uniqueness =
                if container.partition_key.is_empty() { Uniqueness::Container } else { Uniqueness::Partition };
        }
        container.indexes.extend(indexes);
        container.annotations.insert(annotation(&self.name), self.spec.clone().into());
        match self.life() {
            Some(life) if life.path == Path::field(LAST_WRITE) => {
                container.expiry.after_write =
                    Some(AfterWrite { default_seconds: life.seconds.try_into().ok(), field: "ttl".into() })
            }
            life => container.expiry.after_fields.extend(life),
        }
    }

    pub fn remove_from(&self, container: &mut Container) {
        container.indexes.retain(|index| index.name != self.name && Some(&index.name) != self.collated_name().as_ref());
        container.annotations.remove(&annotation(&self.name));
        match self.life() {
            Some(life) if life.path == Path::field(LAST_WRITE) => container.expiry.after_write = None,
            life => container.expiry.after_fields.retain(|policy| Some(policy) != life.as_ref()),
        }
    }

    fn filter_rule(&self) -> Option<orrery_core::Rule> {
        self.coverage.as_ref().map(|(filter, _)| rules::filter(filter, &self.collation))
    }

    fn life(&self) -> Option<AfterField> {
        let seconds = self.spec.get("expireAfterSeconds")?.view().as_i64()?;
        Some(AfterField { path: stored_path(&self.fields.first()?.0), seconds, filter: self.filter_rule() })
    }

    fn path_rules(&self) -> Vec<PathRule> {
        let rule = |name: &str, include| {
            let name = name.trim_end_matches(WILDCARD).trim_end_matches('.');
            let path = FieldPath::new(name).ok().filter(|_| !name.is_empty());
            PathRule::new(path.as_ref().map(stored_path).unwrap_or_default(), true, include)
        };
        let mut rules: Vec<_> = match self.spec.get("wildcardProjection") {
            Some(Value::Record(paths)) => {
                paths.iter().map(|(name, flag)| rule(name, flag.bson().is_truthy())).collect()
            }
            _ if self.key.get(WILDCARD).is_some() => return Vec::new(),
            _ => self.key.iter().map(|(name, _)| rule(name, true)).collect(),
        };
        if rules.iter().any(|rule| rule.include && !rule.path.is_id()) {
            rules.push(rule("", false));
        }
        rules
    }
}
