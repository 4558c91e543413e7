//! `$group`, and the stages that are short for one.

use std::sync::Arc;

use orrery_core::value::{Record, Text, Value};
use smallvec::SmallVec;

use super::stage;
use crate::error::{Result, bail};
use crate::language::accumulator::{Accumulator, State};
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::{Document, Documents};
use crate::language::expression::Expression;
use crate::language::filter::is_operator_object;
use crate::language::types::{Bson, count, record};

pub struct Group {
    id: Expression,
    outputs: Outputs,
}

/// The accumulated fields of a group or a bucket.
pub struct Outputs {
    fields: Vec<(Text, Accumulator)>,
    collation: Collation,
}

/// One group's accumulators.
pub struct Totals {
    pub id: Value,
    states: SmallVec<[State; 1]>,
    /// The most memory that they have taken.
    peak_bytes: usize,
}

impl Group {
    pub fn parse(spec: &Value, context: &Context) -> Result<Group> {
        let Value::Record(spec) = spec else { bail!(15947, "a group's fields must be specified in an object") };
        let Some(id) = spec.get("_id") else { bail!(15955, "a group specification must include an _id") };
        let outputs = Outputs::parse(spec.iter().filter(|(name, _)| *name != "_id"), context)?;
        // An id of one field shows a missing value as null, as a plain one does. One of several fields leaves it out.
        let id = match id {
            Value::Record(Record(fields))
                if let [(name, value)] = &fields[..]
                    && !is_operator_object(id) =>
            {
                &Record::new().with(name.clone(), stage("$ifNull", vec![value.clone(), Value::Null])).into()
            }
            id => id,
        };
        Ok(Group { id: Expression::parse(id, context)?, outputs })
    }

    /// Whether all it does is count its input, as one group.
    pub fn only_counts(&self) -> bool {
        self.id.as_constant().is_some() && self.outputs.fields.iter().all(|(_, accumulator)| accumulator.is_count())
    }

    /// The result of a group that only counts.
    pub fn counted(&self, documents: u64) -> Option<Record> {
        let counts = self.outputs.fields.iter().map(|(name, _)| (name.clone(), count(documents)));
        (documents > 0).then(|| {
            [("_id".into(), self.id.as_constant().cloned().unwrap_or_default())].into_iter().chain(counts).collect()
        })
    }

    pub fn apply(self, input: Documents) -> Documents {
        let [keying, starting, adding, ending] = std::array::repeat(Arc::new(self));
        let key_of = move |document: &Document, key: &mut Vec<u8>| {
            let id = keying.id.evaluate(document)?;
            keying.outputs.collation.write_key(if id.bson().is_nullish() { Bson::Null } else { id.bson() }, key);
            Ok(())
        };
        let start = move |document: &Document| Ok(starting.outputs.start(starting.id.evaluate(document)?.or_null()));
        let groups = input.group(key_of, start, move |totals, document| adding.outputs.add(totals, &document));
        groups.project(move |totals| ending.outputs.finish(totals).map(Some))
    }
}

impl Outputs {
    pub fn parse<'a>(specs: impl Iterator<Item = (&'a str, &'a Value)>, context: &Context) -> Result<Outputs> {
        let field = |(name, spec): (&str, &Value)| match spec {
            _ if name.contains('.') => bail!(40235, "The field name '{name}' cannot contain '.'"),
            _ if name.starts_with('$') => bail!(40236, "The field name '{name}' cannot be an operator name"),
            Value::Record(Record(operators)) if is_operator_object(spec) => match operators.as_slice() {
                [(operator, argument)] => match Accumulator::parse(operator, argument, context)? {
                    Some(accumulator) => Ok((name.into(), accumulator)),
                    None => bail!(15952, "unknown group operator '{operator}'"),
                },
                _ => bail!(40238, "The field '{name}' must specify one accumulator"),
            },
            _ => bail!(40234, "The field '{name}' must be an accumulator object"),
        };
        Ok(Outputs { fields: specs.map(field).collect::<Result<_>>()?, collation: context.collation.clone() })
    }

    pub fn start(&self, id: Value) -> Totals {
        Totals {
            id,
            states: self.fields.iter().map(|(_, accumulator)| State::new(&accumulator.kind)).collect(),
            peak_bytes: 0,
        }
    }

    /// Returns by how many bytes the totals grew.
    #[inline]
    pub fn add(&self, totals: &mut Totals, document: &Document) -> Result<usize> {
        let mut bytes = 0;
        for ((_, accumulator), state) in self.fields.iter().zip(&mut totals.states) {
            state.add(&accumulator.kind, accumulator.input(document)?.view(), &self.collation)?;
            bytes += state.size_bytes();
        }
        let growth = bytes.saturating_sub(totals.peak_bytes);
        totals.peak_bytes += growth;
        Ok(growth)
    }

    pub fn finish(&self, totals: Totals) -> Result<Document> {
        let mut result = record! { "_id": totals.id };
        for ((name, accumulator), state) in self.fields.iter().zip(totals.states) {
            result.push(name.clone(), state.result(&accumulator.kind));
        }
        Document::bounded(result)
    }
}

pub fn counting() -> Record {
    record! { "count": record! { "$sum": 1 } }
}

pub fn count_stages(spec: &Value) -> Result<[Value; 2]> {
    let name = match spec.as_str() {
        None => bail!(40156, "the count field must be a non-empty string"),
        Some("") => bail!(40157, "the count field must be a non-empty string"),
        Some(name) if name.starts_with('$') => bail!(40158, "the count field cannot be a $-prefixed path"),
        Some(name) if name.contains('.') => bail!(40160, "the count field cannot contain '.'"),
        Some(name) => name,
    };
    Ok([
        stage("$group", counting().with("_id", Value::Null)),
        stage("$replaceWith", Record::new().with(name, "$count")),
    ])
}

pub fn sort_by_count_stages(spec: &Value) -> Result<[Value; 2]> {
    match spec {
        Value::Record(_) if !is_operator_object(spec) => {
            bail!(40147, "the sortByCount field must be a $-prefixed path or an expression")
        }
        Value::String(path) if !path.starts_with('$') => {
            bail!(40148, "the sortByCount field must be a $-prefixed path or an expression")
        }
        Value::Record(_) | Value::String(_) => {
            Ok([stage("$group", counting().with("_id", spec.clone())), stage("$sort", record! { "count": -1 })])
        }
        _ => bail!(40149, "the sortByCount field must be specified as a string or as an object"),
    }
}
