//! Checks the index that a client asks for, and makes of it the specification that is stored.

use orrery_core::value::{Record, Value};

use super::{COLLATED_SUFFIX, IndexSpec, Kind, LAST_WRITE, WILDCARD};
use crate::error::{Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::filter::{Filter, Test};
use crate::language::path::is_reference_field;
use crate::language::types::{AsBson, Bson, record};

const MAX_FIELDS: usize = 32;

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

    pub fn check_options(&self) -> Result<()> {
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
            _ if self.key.get(LAST_WRITE).is_some()
                && self.has("expireAfterSeconds")
                && self.has("partialFilterExpression") =>
            {
                bail!(CannotCreateIndex, "A TTL index on _ts applies to every document, and cannot be partial")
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
