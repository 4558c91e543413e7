//! Index specifications, and the core indexes that they stand for.
//!
//! | Key | Core index |
//! |---|---|
//! | ascending, descending, `hashed`, `2d` | of fields |
//! | `$**` | of all paths |
//! | `text`, `2dsphere` | computed |
//! | with a collation | of fields, and beside it a computed one that holds collation keys and enforces `unique` |

use orrery_core::index::{Index, IndexKind, PathRule, SortField, Uniqueness};
use orrery_core::value::{Class, ClassOrder, Path, Record, Value};
use orrery_core::{AfterField, AfterWrite, Container};

use super::rules;
use crate::error::{Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::filter::{Filter, Matcher, Test};
use crate::language::path::{FieldPath, is_reference_field};
use crate::language::text::TextIndex;
use crate::language::types::{AsBson, Bson, array, record};
use crate::mapping::{shown_path, stored_path};

pub const ID_INDEX: &str = "_id_";
const ANNOTATION_PREFIX: &str = "mongo.index.";
const COLLATED_SUFFIX: &str = "$collated";
const WILDCARD: &str = "$**";
/// In Cosmos DB, a TTL index on this field counts from each document's last write.
const LAST_WRITE: &str = "_ts";
const MAX_FIELDS: usize = 32;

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
    /// Checks what a client sent, and fills in the defaults.
    pub fn from_request(request: Record, default_collation: &Collation) -> Result<IndexSpec> {
        let mut options = Arguments::new("createIndexes.indexes", request);
        let missing = |error: crate::error::Error| error.renumbered(40414, 9);
        let key: Record = options.required("key").map_err(missing)?;
        let name: String = options.required("name").map_err(missing)?;
        if name.is_empty() || name == "*" || name.contains('\0') || name.ends_with(COLLATED_SUFFIX) {
            bail!(CannotCreateIndex, "The index name '{name}' is not valid");
        }
        check_key(&key)?;
        options.ignore(&["v", "ns", "dropDups"]);
        let has = |kind| key.iter().any(|(_, value)| value.as_str() == Some(kind));
        let mut spec = record! { "v": 2, "key": key.clone(), "name": name };
        spec.0.extend(options.optional::<bool>("background")?.map(|flag| ("background".into(), flag.into())));
        for flag in ["unique", "sparse", "hidden"] {
            spec.0.extend(options.flag(flag)?.then(|| (flag.into(), true.into())));
        }
        for name in ["partialFilterExpression", "wildcardProjection", "storageEngine"] {
            spec.0.extend(options.optional::<Record>(name)?.map(|value| (name.into(), value.into())));
        }
        if let Some(seconds) = options.take("expireAfterSeconds") {
            spec.push("expireAfterSeconds", check_life(&key, &seconds)?);
        }
        let collation = options.optional("collation")?.map(Collation::parse).transpose()?;
        let collation = collation
            .unwrap_or_else(|| if has("text") || has("2d") { Collation::SIMPLE } else { default_collation.clone() });
        spec.0.extend(collation.spec().map(|collation| ("collation".into(), collation)));
        if has("text") {
            add_text_options(&key, &mut options, &mut spec)?;
        }
        if has("2dsphere") {
            spec.push("2dsphereIndexVersion", options.take("2dsphereIndexVersion").unwrap_or(3.into()));
        }
        for name in ["bits", "min", "max"].into_iter().filter(|_| has("2d")) {
            spec.0.extend(options.take(name).map(|value| (name.into(), value)));
        }
        options.finish_with(197)?;
        let index = IndexSpec::from_stored(spec)?;
        index.check_options().map(|()| index)
    }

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

    fn check_options(&self) -> Result<()> {
        fn is_simple(filter: &Filter) -> bool {
            match filter {
                Filter::And(filters) | Filter::Or(filters) => filters.iter().all(is_simple),
                Filter::Field(_, test) => {
                    matches!(test, Test::Compare(..) | Test::In(..) | Test::Exists | Test::Type(_))
                }
                _ => false,
            }
        }
        match self.kind {
            _ if self.has("sparse") && self.has("partialFilterExpression") => {
                bail!(CannotCreateIndex, "cannot mix \"partialFilterExpression\" and \"sparse\" options")
            }
            _ if self.coverage.as_ref().is_some_and(|(_, matcher)| !is_simple(&matcher.filter)) => {
                bail!(CannotCreateIndex, "Expression not supported in partial index")
            }
            Kind::Hashed(_) if self.has("unique") => {
                bail!(16764, "Currently hashed indexes cannot guarantee uniqueness")
            }
            Kind::Wildcard if self.has("sparse") || self.has("expireAfterSeconds") => {
                bail!(CannotCreateIndex, "A wildcard index cannot be sparse or have a TTL")
            }
            Kind::Ordered => Ok(()),
            _ if self.has("unique") => bail!(CannotCreateIndex, "An index of this type cannot be unique"),
            _ => Ok(()),
        }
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

fn check_key(key: &Record) -> Result<()> {
    if key.is_empty() || key.len() > MAX_FIELDS {
        bail!(CannotCreateIndex, "An index key has from 1 to {MAX_FIELDS} fields");
    }
    for (name, value) in key.iter() {
        let is_name = |step: &str| !step.is_empty() && (!step.starts_with('$') || is_reference_field(step));
        if name != WILDCARD && !name.trim_end_matches(".$**").split('.').all(is_name) {
            bail!(CannotCreateIndex, "Index key contains an illegal field name: '{name}'");
        }
        match value.bson() {
            Bson::String("text" | "hashed" | "2dsphere" | "2d") => {}
            Bson::String(kind) => bail!(CannotCreateIndex, "Unknown index plugin '{kind}'"),
            value if value.number().is_some_and(|direction| !direction.is_zero() && !direction.is_nan()) => {}
            value => bail!(CannotCreateIndex, "Values in the index key pattern cannot be {value}"),
        }
    }
    let mut kinds = key.iter().filter_map(|(_, value)| value.as_str());
    if kinds.next().is_some_and(|first| kinds.any(|other| other != first)) {
        bail!(CannotCreateIndex, "Can't use more than one index plugin for a single index.");
    }
    Ok(())
}

pub fn check_life(key: &Record, seconds: &Value) -> Result<i32> {
    if key.len() > 1 || key.get("_id").is_some() {
        bail!(CannotCreateIndex, "TTL indexes are single-field indexes, and cannot be on _id");
    }
    // With -1, only documents that have their own `ttl` expire.
    let least = if key.get(LAST_WRITE).is_some() { -1 } else { 0 };
    let seconds = seconds.bson().number().and_then(|seconds| i32::try_from(seconds.truncated()?).ok());
    seconds.filter(|seconds| *seconds >= least).ok_or_else(|| {
        error!(CannotCreateIndex, "TTL index 'expireAfterSeconds' option must be a number from {least} to {}", i32::MAX)
    })
}

/// A text index shows its text fields as weights, and one placeholder in their place in the key.
fn add_text_options(key: &Record, options: &mut Arguments, spec: &mut Record) -> Result<()> {
    let (mut shown_key, mut weights) = (Record::new(), Record::new());
    for (name, value) in key.iter().filter(|(name, _)| *name != "_ftsx") {
        if value.as_str().is_none() {
            shown_key.push(name, value.clone());
            continue;
        }
        shown_key.set("_fts", "text");
        shown_key.set("_ftsx", 1);
        weights.0.extend((name != "_fts").then(|| (name.into(), 1.into())));
    }
    for (name, weight) in options.or_default::<Record>("weights")?.iter() {
        match weight.view().as_f64() {
            Some(weight @ 1.0..100_000.0) => weights.set(name, weight as i32),
            _ => bail!(CannotCreateIndex, "a text index weight must be a number from 1 to 99999"),
        }
    }
    weights.0.sort_by(|left, right| left.0.cmp(&right.0));
    spec.set("key", shown_key);
    spec.push("weights", weights);
    for (name, default) in [("default_language", "english"), ("language_override", "language")] {
        spec.push(name, options.optional::<String>(name)?.as_deref().unwrap_or(default));
    }
    spec.push("textIndexVersion", options.take("textIndexVersion").unwrap_or(3.into()));
    Ok(())
}
