//! `$densify`: adds documents where a sequence of numbers or dates has gaps.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use orrery_core::value::{Record, Value};

use super::{Held, output_path, spread};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::{Document, Documents, stream_of};
use crate::language::expression::{Unit, add_units};
use crate::language::number::Number;
use crate::language::path::FieldPath;
use crate::language::sort::Sort;
use crate::language::types::{AsBson, Bson, date};

const MAX_GENERATED: usize = 500_000;

struct Densify {
    field: FieldPath,
    partition_fields: Vec<FieldPath>,
    step: Number,
    unit: Option<Unit>,
    bounds: Bounds,
}

enum Bounds {
    Full,
    Partition,
    /// The upper one is left out.
    Given(Value, Value),
}

pub fn densify(input: Documents, spec: &Value, context: &Context) -> Result<Documents> {
    let mut options = Arguments::of("$densify", spec, 9)?;
    let Some(field) = output_path(&mut options, "field")? else {
        bail!(40414, "BSON field '$densify.field' is missing")
    };
    let names: Vec<String> = options.or_default("partitionByFields")?;
    let mut range = Arguments::new("range", options.required("range")?);
    let unit = range.optional::<String>("unit")?.as_deref().map(Unit::parse).transpose()?;
    let step = match range.required::<Value>("step")?.bson().number() {
        Some(step) if step.to_f64() > 0.0 && (unit.is_none() || step.view().as_i64().is_some()) => step,
        _ => bail!(5733401, "The step parameter in a range statement must be a strictly positive numeric value"),
    };
    let bounds = match &range.required::<Value>("bounds")? {
        Value::String(name) if name == "full" => Bounds::Full,
        Value::String(name) if name == "partition" && !names.is_empty() => Bounds::Partition,
        Value::Sequence(ends)
            if let [low, high] = &ends[..]
                && context.collation.compare(low, high).is_le() =>
        {
            Bounds::Given(low.clone(), high.clone())
        }
        _ => bail!(5733402, "The bounds must be 'full', 'partition' with partitionByFields, or two ascending values"),
    };
    range.finish().and(options.finish())?;
    let partition_fields = names.iter().map(|name| FieldPath::checked(name)).collect::<Result<_>>()?;
    let (budget, sorted) =
        (input.budget().clone(), Sort::by(&[(field.clone(), false)], &context.collation).apply(input, None));
    let stage = Densify { field, partition_fields, step, unit, bounds };
    let mut held = Held::new(&budget);
    Ok(stream_of(&budget, std::iter::once_with(move || stage.fill(held.collect(sorted)?)).flat_map(spread)))
}

/// A partition's fields, and the next value that it lacks.
struct Progress {
    template: Record,
    next: Value,
}

impl Densify {
    fn fill(&self, documents: Vec<Document>) -> Result<Vec<Document>> {
        let value_of =
            |document: &Document| self.field.get(document.root()).map(Value::from).filter(|it| !it.bson().is_nullish());
        let (start, end) = match &self.bounds {
            Bounds::Full => (documents.iter().find_map(value_of), documents.iter().rev().find_map(value_of)),
            Bounds::Partition => (None, None),
            Bounds::Given(low, high) => (Some(low.clone()), Some(high.clone())),
        };
        let (mut results, mut partitions) = (Vec::new(), BTreeMap::new());
        if let Some(start) = start.clone().filter(|_| self.partition_fields.is_empty()) {
            partitions.insert(
                Collation::SIMPLE.key(&Record::new().into()),
                Progress { template: Record::new(), next: start },
            );
        }
        let most = documents.len() + MAX_GENERATED;
        for document in documents {
            if let Some(value) = value_of(&document) {
                self.after(&value)?;
                let mut template = Record::new();
                for field in &self.partition_fields {
                    field.get(document.root()).into_iter().for_each(|part| field.set(&mut template, part.into()));
                }
                let key = Collation::SIMPLE.key(Bson::Object(template.view()));
                let progress = partitions
                    .entry(key)
                    .or_insert_with(|| Progress { template, next: start.as_ref().unwrap_or(&value).clone() });
                let until =
                    end.as_ref().filter(|end| Collation::SIMPLE.compare(*end, &value).is_lt()).unwrap_or(&value);
                self.generate(progress, until, false, most, &mut results)?;
                if Collation::SIMPLE.equal(&progress.next, &value) {
                    progress.next = self.after(&progress.next)?;
                }
            }
            results.push(document);
        }
        for progress in partitions.values_mut() {
            end.iter().try_for_each(|end| {
                self.generate(progress, end, matches!(self.bounds, Bounds::Full), most, &mut results)
            })?;
        }
        Ok(results)
    }

    fn generate(
        &self,
        progress: &mut Progress,
        until: &Value,
        inclusive: bool,
        most: usize,
        results: &mut Vec<Document>,
    ) -> Result<()> {
        while (Collation::SIMPLE.compare(&progress.next, until) as i8) < i8::from(inclusive) {
            if results.len() >= most {
                bail!(5897900, "Generated more than {MAX_GENERATED} documents in $densify");
            }
            let (mut record, following) = (progress.template.clone(), self.after(&progress.next)?);
            self.field.set(&mut record, std::mem::replace(&mut progress.next, following));
            results.push(record.into());
        }
        Ok(())
    }

    fn after(&self, value: &Value) -> Result<Value> {
        match (value.bson(), self.unit) {
            (Bson::Date(millis), Some(unit)) => {
                add_units(millis, unit, self.step.truncated().unwrap_or(1), &TimeZone::UTC).map(date)
            }
            (value, None) if let Some(number) = value.number() => Ok(number.plus(self.step).into()),
            _ => bail!(5733201, "Densify field type must be numeric, or a date if there is a unit"),
        }
    }
}
