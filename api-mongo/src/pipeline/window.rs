//! `$setWindowFields`, and `$fill`, which is short for one. A partition is held in memory while it is worked on.

use std::ops::Range;

use jiff::tz::TimeZone;
use orrery_core::value::{Record, Value};

use super::{Held, series, spread, stage};
use crate::error::{Result, bail, error};
use crate::language::accumulator::{Accumulator, State};
use crate::language::arguments::Arguments;
use crate::language::context::Context;
use crate::language::document::{Document, Documents, stream_of};
use crate::language::expression::{Expression, Unit, add_units};
use crate::language::number::Number;
use crate::language::path::FieldPath;

use crate::language::sort::{Sort, SortKey};
use crate::language::types::{AsBson, Bson, array, count, date, record};

struct Stage {
    partition: Expression,
    sort: Sort,
    outputs: Vec<(FieldPath, Function, Window)>,
    context: Context,
}

enum Function {
    Accumulate(Accumulator),
    Rank {
        dense: bool,
    },
    DocumentNumber,
    Shift {
        output: Expression,
        by: i64,
        default: Value,
    },
    CarryForward(Expression),
    Interpolate(Expression),
    MovingAverage {
        input: Expression,
        alpha: Number,
    },
    /// Takes the input against the sort field, whose dates count in the unit.
    Calculus {
        input: Expression,
        is_integral: bool,
        unit_millis: Option<i64>,
    },
    Covariance {
        pair: Expression,
        sample: bool,
    },
}

/// Each bound is an offset from the current document; `None` is unbounded.
enum Window {
    Documents([Option<i64>; 2]),
    Range([Option<Number>; 2], Option<Unit>),
}

pub fn set_window_fields(input: Documents, spec: &Value, context: &Context) -> Result<Documents> {
    let mut options = Arguments::of("$setWindowFields", spec, 9)?;
    let partition = Expression::parse(&options.take("partitionBy").unwrap_or_default(), context)?;
    let sort = Sort::parse(&options.or_default("sortBy")?, &context.collation)?;
    let output = |(name, spec): (&str, &Value)| {
        let mut spec = Arguments::of("output", spec, 9)?;
        let window = spec.optional("window")?;
        let function = Function::parse(&spec.rest(), window.is_some(), &sort, context)?;
        Ok((FieldPath::checked(name)?, function, Window::parse(window.unwrap_or_default(), &sort)?))
    };
    let outputs = options.required::<Record>("output")?.iter().map(output).collect::<Result<_>>()?;
    options.finish()?;

    let stage = std::sync::Arc::new(Stage { partition, sort, outputs, context: context.clone() });
    let (budget, sorting) = (input.budget().clone(), stage.clone());
    let mut sorted = input
        .sort(None, move |document, key| {
            key.extend(sorting.partition_key(document)?);
            sorting.sort.write_key(document, key)
        })
        .peekable();
    let memory = budget.clone();
    let mut next_partition = move || {
        let Some(first) = sorted.next().transpose()? else { return Ok(None) };
        let key = stage.partition_key(&first)?;
        let belongs = |next: &Result<Document>| {
            next.as_ref().map_or(true, |next| stage.partition_key(next).is_ok_and(|it| it == key))
        };
        let rest = std::iter::from_fn(|| sorted.next_if(belongs));
        stage.compute(Held::new(&memory).collect([Ok(first)].into_iter().chain(rest))?).map(Some)
    };
    Ok(stream_of(&budget, std::iter::from_fn(move || next_partition().transpose()).flat_map(spread)))
}

impl Function {
    fn parse(spec: &Record, has_window: bool, sort: &Sort, context: &Context) -> Result<Function> {
        let [(name, argument)] = spec.0.as_slice() else {
            bail!(FailedToParse, "Expected one window function, and optionally a 'window'")
        };
        let expression = |spec: &Value| Expression::parse(spec, context);
        let options = || Arguments::of("window function", argument, 9);
        let function = match name.as_str() {
            "$rank" | "$denseRank" => Function::Rank { dense: name == "$denseRank" },
            "$documentNumber" => Function::DocumentNumber,
            "$locf" => Function::CarryForward(expression(argument)?),
            "$linearFill" => Function::Interpolate(expression(argument)?),
            "$shift" => {
                let mut options = options()?;
                let Expression::Constant(default) = expression(&options.take("default").unwrap_or_default())? else {
                    bail!(FailedToParse, "'$shift:default' expression must yield a constant value.");
                };
                let (output, by) = (expression(&options.required("output")?)?, options.required("by")?);
                options.finish_with(9).map(|()| Function::Shift { output, by, default: default.unwrap_or_default() })?
            }
            "$expMovingAvg" => {
                let mut options = options()?;
                let alpha = match (options.optional::<i64>("N")?, options.take("alpha").as_ref().bson().number()) {
                    (Some(count @ 1..), None) => Number::Int(2).divided_by(Number::Long(count).plus(Number::Int(1))),
                    (None, Some(alpha)) if alpha.to_f64() > 0.0 && alpha.to_f64() < 1.0 => alpha,
                    _ => {
                        bail!(FailedToParse, "$expMovingAvg takes either a positive 'N', or an 'alpha' between 0 and 1")
                    }
                };
                let input = expression(&options.required("input")?)?;
                options.finish_with(9).map(|()| Function::MovingAverage { input, alpha })?
            }
            "$derivative" if !has_window => bail!(FailedToParse, "$derivative requires explicit window bounds"),
            "$derivative" | "$integral" => {
                let mut options = options()?;
                let millis = |unit: String| {
                    Unit::parse(&unit)?.millis().ok_or_else(|| error!(5490710, "unit must be 'week' or smaller"))
                };
                let (input, unit_millis) =
                    (expression(&options.required("input")?)?, options.optional("unit")?.map(millis).transpose()?);
                options.finish_with(9).map(|()| Function::Calculus {
                    input,
                    is_integral: name == "$integral",
                    unit_millis,
                })?
            }
            "$covariancePop" | "$covarianceSamp" => {
                Function::Covariance { pair: expression(argument)?, sample: name == "$covarianceSamp" }
            }
            _ => match Accumulator::parse(name, argument, context)? {
                Some(accumulator) => Function::Accumulate(accumulator),
                None => bail!(FailedToParse, "Unrecognized window function, {name}"),
            },
        };
        match function {
            Function::Accumulate(_) | Function::Covariance { .. } => {}
            Function::Calculus { .. } if sort.keys.len() == 1 => {}
            Function::Rank { .. } | Function::DocumentNumber if has_window => bail!(5371601, "{name} takes no window"),
            Function::Rank { .. } | Function::DocumentNumber if sort.keys.len() != 1 => {
                bail!(5371602, "{name} needs a sortBy of one field")
            }
            Function::Interpolate(_) | Function::Calculus { .. } if sort.keys.len() != 1 => {
                bail!(FailedToParse, "{name} needs a sortBy of one field")
            }
            _ if has_window => bail!(FailedToParse, "{name} does not accept a 'window' field"),
            Function::Shift { .. } | Function::MovingAverage { .. } if sort.keys.is_empty() => {
                bail!(FailedToParse, "{name} requires a sortBy")
            }
            _ => {}
        }
        Ok(function)
    }
}

impl Window {
    fn parse(spec: Record, sort: &Sort) -> Result<Window> {
        let mut options = Arguments::new("window", spec);
        let mut bounds = |name| {
            let bound = |bound: &Value| match bound.bson() {
                Bson::String("unbounded") => Ok(None),
                Bson::String("current") => Ok(Some(Number::Int(0))),
                other => other
                    .number()
                    .map(Some)
                    .ok_or_else(|| error!(FailedToParse, "Window bounds must be 'unbounded', 'current', or a number.")),
            };
            match options.optional::<Vec<Value>>(name)?.as_deref() {
                None => Ok(None),
                Some([lower, upper]) => match [bound(lower)?, bound(upper)?] {
                    [Some(lower), Some(upper)] if lower.to_f64() > upper.to_f64() => {
                        bail!(5339900, "Lower bound must not exceed upper bound")
                    }
                    bounds => Ok(Some(bounds)),
                },
                Some(_) => bail!(FailedToParse, "Window bounds must be a 2-element array"),
            }
        };
        let (documents, range) = (bounds("documents")?, bounds("range")?);
        let unit = options.optional::<String>("unit")?.as_deref().map(Unit::parse).transpose()?;
        options.finish_with(9)?;
        let whole = |bounds: [Option<Number>; 2]| match bounds.map(|bound| bound.map(|it| it.view().as_i64())) {
            [Some(None), _] | [_, Some(None)] => bail!(FailedToParse, "These window bounds must be integers"),
            bounds => Ok(bounds.map(Option::flatten)),
        };
        match (documents, range, unit) {
            (None | Some([None, None]), None, None) => Ok(Window::Documents([None, None])),
            (Some(_), None, None) if sort.keys.is_empty() => bail!(5339901, "Document-based bounds require a sortBy"),
            (Some(bounds), None, None) => whole(bounds).map(Window::Documents),
            (None, Some(_), _) if !matches!(sort.keys[..], [SortKey { descending: false, .. }]) => {
                bail!(5339902, "Range-based bounds require an ascending sortBy of a single field")
            }
            (None, Some(bounds), Some(_)) => whole(bounds).map(|_| Window::Range(bounds, unit)),
            (None, Some(bounds), None) => Ok(Window::Range(bounds, None)),
            _ => bail!(FailedToParse, "Window bounds are either 'documents', or 'range' with an optional 'unit'"),
        }
    }

    /// The rows in the window of one row. `axis` holds each row's sort field.
    fn rows(&self, row: usize, axis: &[Value], context: &Context) -> Result<Range<usize>> {
        let [start, end] = match self {
            Window::Documents(bounds) => [0, 1].map(|side| {
                Ok(bounds[side]
                    .map(|by| row.saturating_add_signed((by as isize).saturating_add(side as isize)).min(axis.len())))
            }),
            Window::Range(bounds, unit) => [0, 1].map(|side| {
                let Some(by) = bounds[side] else { return Ok(None) };
                let limit = match (axis[row].bson(), unit) {
                    (Bson::Date(millis), Some(unit)) => {
                        date(add_units(millis, *unit, by.truncated().unwrap_or(0), &TimeZone::UTC)?)
                    }
                    (here, None) if let Some(here) = here.number() => here.plus(by).into(),
                    (_, Some(_)) => bail!(5429513, "Invalid range: Expected the sortBy field to be a Date"),
                    (_, None) => bail!(5429414, "Invalid range: Expected the sortBy field to be a number"),
                };
                Ok(Some(
                    axis.partition_point(|value| (context.collation.compare(value, &limit) as isize) < side as isize),
                ))
            }),
        };
        let start = start?.unwrap_or(0);
        Ok(start..end?.unwrap_or(axis.len()).max(start))
    }
}

impl Stage {
    fn partition_key(&self, document: &Document) -> Result<Vec<u8>> {
        match self.partition.evaluate(document)?.or_null() {
            Value::Sequence(_) => {
                bail!(TypeMismatch, "An expression used to partition cannot evaluate to value of type array")
            }
            value => Ok(self.context.collation.key(&value)),
        }
    }

    fn compute(&self, rows: Vec<Document>) -> Result<Vec<Document>> {
        let field = self.sort.keys.first().and_then(|key| key.path.as_ref());
        let axis: Vec<Value> = rows
            .iter()
            .map(|row| field.and_then(|it| it.get(row.root())).map(Value::from).unwrap_or_default())
            .collect();
        let columns = self
            .outputs
            .iter()
            .map(|(_, function, window)| Ok(self.column(function, window, &rows, &axis)?.into_iter()));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let mut fill = |record: &mut Record| {
            for ((path, ..), column) in self.outputs.iter().zip(&mut columns) {
                path.set(record, column.next().unwrap_or_default());
            }
        };
        Ok(rows.into_iter().map(|row| row.edit(&mut fill)).collect())
    }

    /// A function's value for each row.
    fn column(&self, function: &Function, window: &Window, rows: &[Document], axis: &[Value]) -> Result<Vec<Value>> {
        let inputs =
            |input: &Expression| rows.iter().map(|row| Ok(input.evaluate(row)?.or_null())).collect::<Result<Vec<_>>>();
        let over_windows = |compute: &mut dyn FnMut(Range<usize>) -> Result<Value>| {
            let mut held = self.context.budget.as_ref().map(orrery_core::Budget::memory);
            let mut last: Option<(Range<usize>, Value)> = None;
            let mut value = |row| {
                self.context.tick()?;
                let rows = window.rows(row, axis, &self.context)?;
                let value = match &last {
                    Some((same, value)) if *same == rows => value.clone(),
                    _ => last.insert((rows.clone(), compute(rows)?)).1.clone(),
                };
                held.iter_mut().try_for_each(|held| held.grow(value.view().size_bytes()))?;
                Ok(value)
            };
            (0..rows.len()).map(&mut value).collect()
        };
        match function {
            Function::DocumentNumber => Ok((1..=rows.len()).map(count).collect()),
            Function::Rank { dense } => {
                let ties = axis.chunk_by(|left, right| self.context.collation.equal(left, right));
                let mut ranks = Vec::new();
                for (distinct, tie) in ties.enumerate() {
                    ranks
                        .extend(std::iter::repeat_n(count(1 + if *dense { distinct } else { ranks.len() }), tie.len()));
                }
                Ok(ranks)
            }
            Function::Shift { output, by, default } => {
                let values = inputs(output)?;
                let shifted = |row: usize| {
                    row.checked_add_signed(*by as isize).and_then(|row| values.get(row)).unwrap_or(default)
                };
                Ok((0..rows.len()).map(shifted).cloned().collect())
            }
            Function::CarryForward(input) => Ok(series::carry_forward(inputs(input)?)),
            Function::Interpolate(input) => series::interpolate(axis, inputs(input)?),
            Function::MovingAverage { input, alpha } => Ok(series::moving_average(&inputs(input)?, *alpha)),
            Function::Calculus { input, is_integral, unit_millis } => {
                let points = series::points(axis, &inputs(input)?, *unit_millis)?;
                over_windows(&mut |rows| {
                    Ok(if *is_integral { series::integral } else { series::derivative }(&points[rows], *unit_millis))
                })
            }
            Function::Covariance { pair, sample } => {
                let pairs = inputs(pair)?;
                over_windows(&mut |rows| Ok(series::covariance(&pairs[rows], *sample)))
            }
            Function::Accumulate(accumulator) => {
                let values = rows.iter().map(|row| accumulator.input(row)).collect::<Result<Vec<_>>>()?;
                let (mut state, mut covered) = (State::new(&accumulator.kind), 0..0);
                over_windows(&mut |rows| {
                    // A window that only grows is added to, and any other is started again.
                    if rows.start != covered.start || rows.end < covered.end {
                        (state, covered) = (State::new(&accumulator.kind), rows.start..rows.start);
                    }
                    for value in &values[covered.end..rows.end] {
                        self.context.tick()?;
                        state.add(&accumulator.kind, value.view(), &self.context.collation)?;
                    }
                    covered = rows;
                    Ok(state.clone().result(&accumulator.kind))
                })
            }
        }
    }
}

pub fn fill_stages(spec: &Value) -> Result<Vec<Value>> {
    let mut options = Arguments::of("$fill", spec, 9)?;
    let (mut windows, mut constants) = (Record::new(), Record::new());
    for (name, how) in options.required::<Record>("output")? {
        let (mut how, field) = (Arguments::of("$fill.output", &how, 6050200)?, Value::from(format!("${name}")));
        match (how.take("value"), how.optional::<String>("method")?.as_deref()) {
            (Some(value), None) => constants.push(name, stage("$ifNull", vec![field, value])),
            (None, Some("linear")) => windows.push(name, stage("$linearFill", field)),
            (None, Some("locf")) => windows.push(name, stage("$locf", field)),
            _ => bail!(6050202, "Each output of $fill takes either a 'value', or a 'method' of 'linear' or 'locf'"),
        }
        how.finish()?;
    }
    let mut window_spec = record! { "sortBy": options.or_default::<Record>("sortBy")?, "output": windows.clone() };
    match (options.take("partitionBy"), options.optional::<Vec<String>>("partitionByFields")?) {
        (Some(_), Some(_)) => {
            bail!(6050204, "Maximum one of 'partitionBy' and 'partitionByFields can be specified in '$fill'")
        }
        (Some(partition), None) => window_spec.push("partitionBy", partition),
        (None, Some(fields)) => {
            window_spec.push("partitionBy", record! { "fields": array(fields.iter().map(|it| format!("${it}"))) })
        }
        (None, None) => {}
    }
    options.finish()?;
    let windows = (!windows.is_empty()).then(|| stage("$setWindowFields", window_spec));
    Ok(windows.into_iter().chain((!constants.is_empty()).then(|| stage("$addFields", constants))).collect())
}
