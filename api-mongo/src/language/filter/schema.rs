//! `$jsonSchema`: draft 4 of JSON Schema, with `bsonType`. A keyword says nothing about values of another type.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use orrery_core::value::{Record, RecordRef, SequenceRef, Text, Value, ValueRef};

use super::matching::any;
use super::parse::types;
use crate::error::{Result, bail, error};
use crate::language::collation::Collation;
use crate::language::regex::Regex;
use crate::language::types::{AsBson, Bson, Type, array, record};

#[derive(Default)]
pub struct Schema {
    /// Each with the keyword that made it.
    rules: Vec<(Text, Rule)>,
    spec: Record,
}

enum Rule {
    Type(Vec<Type>),
    Enum(Vec<Value>),
    /// How many of the schemas must accept the value.
    Count(RangeInclusive<usize>, Vec<Schema>),
    Bound {
        limit: Value,
        is_upper: bool,
        exclusive: bool,
    },
    MultipleOf(Value),
    /// The length of a string, an array or an object.
    Length(Type, RangeInclusive<usize>),
    Pattern(Regex),
    Required(Vec<Text>),
    Properties(Vec<(Text, Schema)>),
    PatternProperties(Vec<(Regex, Schema)>),
    AdditionalProperties {
        named: Vec<Text>,
        patterns: Vec<Regex>,
        schema: Schema,
    },
    /// An object that has the property must fit the schema.
    Dependencies(Vec<(Text, Schema)>),
    /// For the elements from this position on.
    Items(usize, Schema),
    PositionalItems(Vec<Schema>),
    UniqueItems,
}

impl Schema {
    pub fn parse(spec: &Value) -> Result<Schema> {
        let Value::Record(spec) = spec else { bail!(TypeMismatch, "a $jsonSchema must be an object") };
        if spec.get("type").is_some() && spec.get("bsonType").is_some() {
            bail!(FailedToParse, "Cannot specify both $jsonSchema keywords 'type' and 'bsonType'");
        }
        let mut rules = Vec::new();
        for (name, value) in spec.iter() {
            rules.extend(Keyword { name, value, siblings: spec }.rule()?.map(|rule| (name.into(), rule)));
        }
        Ok(Schema { rules, spec: spec.clone() })
    }

    fn of(keyword: &str, rule: Rule) -> Schema {
        Schema { rules: vec![(keyword.into(), rule)], spec: Record::new() }
    }

    pub fn accepts(&self, value: ValueRef<'_>) -> Result<bool> {
        all(&self.rules, |(_, rule)| rule.accepts(value))
    }

    /// The rules that refuse the value, as MongoDB lists them in `errInfo`.
    pub fn objections(&self, value: ValueRef<'_>) -> Result<Vec<Value>> {
        let mut objections = Vec::new();
        for (keyword, rule) in &self.rules {
            if !rule.accepts(value)? {
                objections.push(self.explain(keyword, rule, value)?.into());
            }
        }
        Ok(objections)
    }

    fn explain(&self, keyword: &str, rule: &Rule, value: ValueRef<'_>) -> Result<Record> {
        let objection = record! { "operatorName": keyword };
        let specified = objection
            .clone()
            .with("specifiedAs", Record::new().with(keyword, self.spec.get(keyword).cloned().unwrap_or_default()));
        let considered = |reason: &str| specified.clone().with("reason", reason).with("consideredValue", value);
        Ok(match rule {
            Rule::Properties(schemas) => {
                let mut failures = Vec::new();
                for (name, schema) in schemas {
                    let details = value.get(name).map_or(Ok(Vec::new()), |field| schema.objections(field))?;
                    let mut failure = record! { "propertyName": name.clone() };
                    failure.0.extend(
                        schema.spec.0.iter().filter(|(name, _)| name == "title" || name == "description").cloned(),
                    );
                    failures.extend((!details.is_empty()).then(|| Value::from(failure.with("details", details))));
                }
                objection.with("propertiesNotSatisfied", failures)
            }
            Rule::Required(names) => specified
                .with("missingProperties", array(names.iter().filter(|name| value.get(name).is_none()).cloned())),
            Rule::Type(_) => considered("type did not match").with("consideredType", value.bson().kind().name()),
            Rule::Enum(_) => considered("value was not found in enum"),
            Rule::Bound { .. } => considered("comparison failed"),
            Rule::Pattern(_) => considered("regular expression did not match"),
            _ => specified,
        })
    }
}

fn all<T>(items: impl IntoIterator<Item = T>, mut passes: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    Ok(!any(items, |item| Ok(!passes(item)?))?)
}

impl Rule {
    fn accepts(&self, value: ValueRef<'_>) -> Result<bool> {
        Ok(match (self, value.bson()) {
            (Rule::Type(types), found) => types.contains(&found.kind()),
            (Rule::Enum(values), _) => values.iter().any(|listed| unordered_key(listed.view()) == unordered_key(value)),
            (Rule::Count(allowed, schemas), _) => {
                let verdicts = schemas.iter().map(|schema| schema.accepts(value).map(usize::from));
                allowed.contains(&verdicts.sum::<Result<usize>>()?)
            }
            (Rule::Bound { limit, is_upper, exclusive }, found) if let Some(number) = found.number() => {
                let order = Collation::SIMPLE.compare(found, limit);
                !number.is_nan() && if order.is_eq() { !exclusive } else { order.is_lt() == *is_upper }
            }
            (Rule::MultipleOf(step), found)
                if let (Some(number), Some(step)) = (found.number(), step.bson().number()) =>
            {
                number.to_decimal().remainder(step.to_decimal()).is_zero()
            }
            (Rule::Length(Type::String, allowed), Bson::String(text)) => allowed.contains(&text.chars().count()),
            (Rule::Length(Type::Array, allowed), Bson::Array(elements)) => allowed.contains(&elements.len()),
            (Rule::Length(Type::Object, allowed), Bson::Object(object)) => allowed.contains(&object.len()),
            (Rule::Pattern(regex), Bson::String(text)) => regex.is_match(text)?,
            (_, Bson::Object(object)) => self.accepts_object(object)?,
            (_, Bson::Array(elements)) => self.accepts_array(elements)?,
            _ => true,
        })
    }

    fn accepts_object(&self, object: RecordRef<'_>) -> Result<bool> {
        match self {
            Rule::Required(names) => Ok(names.iter().all(|name| object.get(name).is_some())),
            Rule::Properties(schemas) => {
                all(schemas, |(name, schema)| object.get(name).map_or(Ok(true), |field| schema.accepts(field)))
            }
            Rule::PatternProperties(schemas) => all(schemas, |(regex, schema)| {
                all(object, |(name, field)| Ok(!regex.is_match(name)? || schema.accepts(field)?))
            }),
            Rule::AdditionalProperties { named, patterns, schema } => all(object, |(name, field)| {
                let is_known = named.iter().any(|known| known == name) || any(patterns, |regex| regex.is_match(name))?;
                Ok(is_known || schema.accepts(field)?)
            }),
            Rule::Dependencies(schemas) => all(schemas, |(name, schema)| {
                Ok(object.get(name).is_none() || schema.accepts(ValueRef::Record(object))?)
            }),
            _ => Ok(true),
        }
    }

    fn accepts_array(&self, elements: SequenceRef<'_>) -> Result<bool> {
        match self {
            Rule::Items(first, schema) => all(elements.iter().skip(*first), |element| schema.accepts(element)),
            Rule::PositionalItems(schemas) => all(schemas.iter().zip(elements), |(schema, item)| schema.accepts(item)),
            Rule::UniqueItems => {
                let mut seen = HashSet::default();
                Ok(elements.iter().all(|element| seen.insert(unordered_key(element))))
            }
            _ => Ok(true),
        }
    }
}

/// JSON Schema does not mind the order of an object's fields.
fn unordered_key(value: ValueRef<'_>) -> Vec<u8> {
    fn sorted(value: ValueRef<'_>) -> Value {
        match value {
            ValueRef::Record(object) => {
                let mut object: Record = object.iter().map(|(name, field)| (name, sorted(field))).collect();
                object.0.sort_by(|left, right| left.0.cmp(&right.0));
                object.into()
            }
            ValueRef::Sequence(elements) => Value::Sequence(elements.iter().map(sorted).collect()),
            atom => atom.into(),
        }
    }
    Collation::SIMPLE.key(&sorted(value))
}

struct Keyword<'a> {
    name: &'a str,
    value: &'a Value,
    siblings: &'a Record,
}

impl Keyword<'_> {
    fn rule(&self) -> Result<Option<Rule>> {
        let Keyword { name, value, siblings } = *self;
        let sibling = |name| siblings.get(name).map(|value| Keyword { name, value, siblings });
        let is_upper = name.starts_with("max");
        Ok(Some(match name {
            "bsonType" => Rule::Type(types(value)?),
            "type" => Rule::Type(json_types(value)?),
            "enum" => Rule::Enum(self.list()?.to_vec()),
            "allOf" => Rule::Count(self.list()?.len()..=usize::MAX, self.schemas()?),
            "anyOf" => Rule::Count(1..=usize::MAX, self.schemas()?),
            "oneOf" => Rule::Count(1..=1, self.schemas()?),
            "not" => Rule::Count(0..=0, vec![Schema::parse(value)?]),
            "minimum" | "maximum" if value.view().is_number() => {
                let exclusive = sibling(if is_upper { "exclusiveMaximum" } else { "exclusiveMinimum" });
                Rule::Bound { limit: value.clone(), is_upper, exclusive: exclusive.map_or(Ok(false), |it| it.flag())? }
            }
            "exclusiveMinimum" if sibling("minimum").is_some() => return Ok(None),
            "exclusiveMaximum" if sibling("maximum").is_some() => return Ok(None),
            "multipleOf" if value.view().as_f64().is_some_and(|step| step > 0.0) => Rule::MultipleOf(value.clone()),
            "minimum" | "maximum" | "multipleOf" => return self.wrong_type("a number"),
            "minLength" | "maxLength" => Rule::Length(Type::String, self.lengths(is_upper)?),
            "minItems" | "maxItems" => Rule::Length(Type::Array, self.lengths(is_upper)?),
            "minProperties" | "maxProperties" => Rule::Length(Type::Object, self.lengths(is_upper)?),
            "pattern" => Rule::Pattern(Regex::new(self.text()?, "")?),
            "title" | "description" => return self.text().map(|_| None),
            "required" => Rule::Required(self.names()?),
            "properties" => Rule::Properties(self.each(|name, spec| Ok((name.into(), Schema::parse(spec)?)))?),
            "patternProperties" => Rule::PatternProperties(
                self.each(|pattern, spec| Ok((Regex::new(pattern, "")?, Schema::parse(spec)?)))?,
            ),
            "additionalProperties" => Rule::AdditionalProperties {
                named: sibling("properties").map_or(Ok(Vec::new()), |it| it.each(|name, _| Ok(name.into())))?,
                patterns: sibling("patternProperties")
                    .map_or(Ok(Vec::new()), |it| it.each(|pattern, _| Regex::new(pattern, "")))?,
                schema: self.schema_or_flag()?,
            },
            "dependencies" => Rule::Dependencies(self.each(|property, value| match value {
                Value::Sequence(_) => {
                    Ok((property.into(), Schema::of(name, Rule::Required(Keyword { value, ..*self }.names()?))))
                }
                _ => Ok((property.into(), Schema::parse(value)?)),
            })?),
            "items" if matches!(value, Value::Sequence(_)) => Rule::PositionalItems(self.schemas()?),
            "items" => Rule::Items(0, Schema::parse(value)?),
            "additionalItems" => match (siblings.get("items"), self.schema_or_flag()?) {
                (Some(Value::Sequence(positional)), schema) => Rule::Items(positional.len(), schema),
                _ => return Ok(None),
            },
            "uniqueItems" => return Ok(self.flag()?.then_some(Rule::UniqueItems)),
            _ => bail!(FailedToParse, "Unknown, unsupported or misplaced $jsonSchema keyword: {name}"),
        }))
    }

    fn wrong_type<T>(&self, expected: &str) -> Result<T> {
        bail!(TypeMismatch, "$jsonSchema keyword '{}' must be {expected}", self.name)
    }

    fn flag(&self) -> Result<bool> {
        self.value.view().as_bool().map_or_else(|| self.wrong_type("a boolean"), Ok)
    }

    fn text(&self) -> Result<&str> {
        self.value.as_str().map_or_else(|| self.wrong_type("a string"), Ok)
    }

    fn list(&self) -> Result<&[Value]> {
        match self.value {
            Value::Sequence(values) if values.is_empty() => {
                bail!(FailedToParse, "$jsonSchema keyword '{}' cannot be an empty array", self.name)
            }
            Value::Sequence(values) => Ok(values),
            _ => self.wrong_type("an array"),
        }
    }

    fn names(&self) -> Result<Vec<Text>> {
        self.list()?.iter().map(|value| Keyword { value, ..*self }.text().map(Text::from)).collect()
    }

    fn schemas(&self) -> Result<Vec<Schema>> {
        self.list()?.iter().map(Schema::parse).collect()
    }

    fn schema_or_flag(&self) -> Result<Schema> {
        match self.value {
            Value::Bool(true) => Ok(Schema::default()),
            Value::Bool(false) => Ok(Schema::of(self.name, Rule::Type(Vec::new()))),
            spec => Schema::parse(spec),
        }
    }

    fn each<T>(&self, parse: impl Fn(&str, &Value) -> Result<T>) -> Result<Vec<T>> {
        let Value::Record(fields) = self.value else { return self.wrong_type("an object") };
        fields.iter().map(|(name, value)| parse(name, value)).collect()
    }

    fn lengths(&self, is_upper: bool) -> Result<RangeInclusive<usize>> {
        let length = self.value.bson().whole().and_then(|length| usize::try_from(length).ok());
        let length =
            length.ok_or_else(|| error!(FailedToParse, "$jsonSchema keyword '{}' must be a count", self.name))?;
        Ok(if is_upper { 0..=length } else { length..=usize::MAX })
    }
}

fn json_types(spec: &Value) -> Result<Vec<Type>> {
    let listed = if let Value::Sequence(listed) = spec { listed } else { std::slice::from_ref(spec) };
    let as_bson_name = |name: &Value| match name.as_str() {
        Some("boolean") => Ok("bool".into()),
        Some("object" | "array" | "number" | "string" | "null") => Ok(name.clone()),
        Some("integer") => bail!(FailedToParse, "$jsonSchema type 'integer' is not currently supported."),
        Some(name) => bail!(BadValue, "Unknown type name alias: {name}"),
        None => bail!(TypeMismatch, "$jsonSchema keyword 'type' must be a string or an array of strings"),
    };
    types(&Value::Sequence(listed.iter().map(as_bson_name).collect::<Result<_>>()?))
}
