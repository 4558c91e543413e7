//! `$bucket` and `$bucketAuto`.

use orrery_core::value::{Record, Value};

use super::group::{Outputs, counting};
use super::{Held, literal, stage};
use crate::error::{Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::{Document, Documents, stream_of};
use crate::language::expression::Expression;
use crate::language::types::{AsBson, array, record};

/// `$bucket` is a `$group` by the boundary that a `$switch` picks.
pub fn bucket_stages(spec: &Value, context: &Context) -> Result<[Value; 2]> {
    let mut options = Arguments::of("$bucket", spec, 40201)?;
    let (Some(value), Some(boundaries)) = (options.take("groupBy"), options.optional::<Vec<Value>>("boundaries")?)
    else {
        bail!(40198, "$bucket requires 'groupBy' and 'boundaries' to be specified.");
    };
    let constant = |spec: &Value, code| match Expression::parse(spec, context)? {
        Expression::Constant(Some(value)) => Ok(value),
        _ => bail!((code), "The $bucket 'boundaries' and 'default' must be constants"),
    };
    let boundaries = boundaries.iter().map(|boundary| constant(boundary, 40191)).collect::<Result<Vec<_>>>()?;
    let [lowest, .., highest] = boundaries.as_slice() else {
        bail!(40192, "The $bucket 'boundaries' must have at least 2 values")
    };
    let mut branches = Vec::new();
    for [low, high] in boundaries.array_windows() {
        if low.bson().kind().rank() != high.bson().kind().rank() {
            bail!(40193, "All values in the the 'boundaries' option to $bucket must have the same type.");
        }
        if context.collation.compare(low, high).is_ge() {
            bail!(40194, "The 'boundaries' option to $bucket must be sorted in ascending order.");
        }
        let test = |operator, bound: &Value| stage(operator, vec![value.clone(), literal(bound.clone())]);
        branches.push(
            record! { "case": stage("$and", vec![test("$gte", low), test("$lt", high)]), "then": literal(low.clone()) },
        );
    }
    let mut switch = record! { "branches": array(branches) };
    if let Some(default) = options.take("default").map(|default| constant(&default, 40195)).transpose()? {
        if context.collation.compare(&default, lowest).is_ge() && context.collation.compare(&default, highest).is_lt() {
            bail!(40199, "The $bucket 'default' must be below the lowest boundary, or at or above the highest.");
        }
        switch.push("default", literal(default));
    }
    let outputs = options.optional("output")?.unwrap_or_else(counting);
    options.finish_with(40197)?;
    Ok([stage("$group", outputs.with("_id", stage("$switch", switch))), stage("$sort", record! { "_id": 1 })])
}

struct Automatic {
    count: usize,
    outputs: Outputs,
    granularity: Option<Granularity>,
    collation: Collation,
}

pub fn automatic(input: Documents, spec: &Value, context: &Context) -> Result<Documents> {
    let mut options = Arguments::of("$bucketAuto", spec, 40240)?;
    let (Some(value), Some(count)) = (options.take("groupBy"), options.take("buckets")) else {
        bail!(40246, "$bucketAuto requires 'groupBy' and 'buckets' to be specified");
    };
    let Some(count @ 1..) = count.bson().whole_i32() else {
        bail!(40243, "The $bucketAuto 'buckets' must be a positive integer")
    };
    let buckets = Automatic {
        count: count as usize,
        outputs: Outputs::parse(options.optional::<Record>("output")?.unwrap_or_else(counting).iter(), context)?,
        granularity: options.optional::<String>("granularity")?.as_deref().map(Granularity::parse).transpose()?,
        collation: context.collation.clone(),
    };
    options.finish_with(40245)?;
    let (value, budget) = (Expression::parse(&value, context)?, input.budget().clone());
    let mut held = Held::new(&budget);
    let results = std::iter::once_with(move || {
        let keyed = input.map(|document| {
            let document = held.add(document?)?;
            Ok((value.evaluate(&document)?.or_null(), document))
        });
        buckets.fill(keyed.collect::<Result<_>>()?)
    });
    Ok(stream_of(&budget, results.flat_map(super::spread)))
}

impl Automatic {
    fn fill(&self, mut rows: Vec<(Value, Document)>) -> Result<Vec<Document>> {
        rows.sort_by(|left, right| self.collation.compare(&left.0, &right.0));
        let size = ((rows.len() as f64 / self.count as f64).round() as usize).max(1);
        let (mut rest, mut results, mut lower) = (rows.as_slice(), Vec::new(), None);
        while let Some((first, _)) = rest.first() {
            let mut length = if results.len() + 1 == self.count { rest.len() } else { size.min(rest.len()) };
            let last = &rest[length - 1].0;
            let rounded = self.granularity.as_ref().map(|series| series.round(last, true)).transpose()?;
            let belongs = |(value, _): &&(Value, Document)| match &rounded {
                Some(upper) => self.collation.compare(value, upper).is_lt(),
                None => self.collation.equal(value, last),
            };
            length += rest[length..].iter().take_while(belongs).count();
            let upper = rounded.unwrap_or_else(|| rest.get(length).map_or(last, |(next, _)| next).clone());
            let least = match (lower.replace(upper.clone()), &self.granularity) {
                (Some(previous_upper), _) => previous_upper,
                (None, Some(series)) => series.round(first, false)?,
                (None, None) => first.clone(),
            };
            let mut totals = self.outputs.start(record! { "min": least, "max": upper }.into());
            rest[..length].iter().try_for_each(|(_, document)| self.outputs.add(&mut totals, document).map(drop))?;
            results.push(self.outputs.finish(totals)?);
            rest = &rest[length..];
        }
        Ok(results)
    }
}

/// A series of preferred numbers.
enum Granularity {
    PowersOfTwo,
    /// The numbers from 100 to 999, which repeat in every power of ten.
    Decade(Vec<f64>),
}

impl Granularity {
    fn parse(name: &str) -> Result<Granularity> {
        const R80: [u16; 80] = [
            100, 103, 106, 109, 112, 115, 118, 122, 125, 128, 132, 136, 140, 145, 150, 155, 160, 165, 170, 175, 180,
            185, 190, 195, 200, 206, 212, 218, 224, 230, 236, 243, 250, 258, 265, 272, 280, 290, 300, 307, 315, 325,
            335, 345, 355, 365, 375, 387, 400, 412, 425, 437, 450, 462, 475, 487, 500, 515, 530, 545, 560, 580, 600,
            615, 630, 650, 670, 690, 710, 730, 750, 775, 800, 825, 850, 875, 900, 925, 950, 975,
        ];
        const E24: [u16; 24] = [
            100, 110, 120, 130, 150, 160, 180, 200, 220, 240, 270, 300, 330, 360, 390, 430, 470, 510, 560, 620, 680,
            750, 820, 910,
        ];
        let every = |series: &[u16], count: usize| {
            series.iter().step_by(series.len() / count).map(|it| f64::from(*it)).collect()
        };
        let count = name.get(1..).and_then(|count| count.parse::<usize>().ok()).unwrap_or(0);
        Ok(Granularity::Decade(match name {
            "POWERSOF2" => return Ok(Granularity::PowersOfTwo),
            "1-2-5" => vec![100.0, 200.0, 500.0],
            "R5" | "R10" | "R20" | "R40" | "R80" => every(&R80, count),
            "E6" | "E12" | "E24" => every(&E24, count),
            // The standard has 920 where its own formula gives 919.
            "E48" | "E96" | "E192" => (0..count)
                .map(|step| (100.0 * 10f64.powf(step as f64 / count as f64)).round())
                .map(|number| if number == 919.0 { 920.0 } else { number })
                .collect(),
            _ => bail!(40257, "Unknown rounding granularity '{name}'"),
        }))
    }

    /// The nearest number of the series that is strictly above, or strictly below.
    fn round(&self, value: &Value, up: bool) -> Result<Value> {
        let number =
            value.view().as_f64().ok_or_else(|| error!(40258, "$bucketAuto's 'granularity' needs numeric values"))?;
        if number.is_nan() || number < 0.0 {
            bail!(40260, "$bucketAuto's 'granularity' needs non-negative numbers, but found {number}");
        }
        if number == 0.0 || number.is_infinite() {
            return Ok(value.clone());
        }
        let near: Vec<f64> = match self {
            Granularity::PowersOfTwo => (-1..=1).map(|step| 2f64.powi(number.log2().floor() as i32 + step)).collect(),
            Granularity::Decade(series) => {
                let exponents = (-3..=-1).map(|step| number.log10().floor() as i32 + step);
                exponents
                    .flat_map(|exponent| {
                        series.iter().filter_map(move |digits| format!("{digits}e{exponent}").parse().ok())
                    })
                    .collect()
            }
        };
        let rounded = if up { near.iter().find(|it| **it > number) } else { near.iter().rfind(|it| **it < number) };
        let rounded = Value::F64(rounded.copied().unwrap_or(number));
        Ok(match (self, rounded.bson().whole_i32()) {
            (Granularity::PowersOfTwo, Some(whole)) => whole.into(),
            _ => rounded,
        })
    }
}
