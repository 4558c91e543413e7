//! Aggregates: each takes rows into a [`State`], and then makes its value of that.

use orrery_core::value::Value;

use super::json::name_of;
use super::{ANY_ARRAY, Body, Call, Function, Functions, Invocation, check_size};
use crate::error::Result;
use crate::language::expression::Environment;
use crate::types::Type::{Any, Bool, Date, Float4, Float8, Int2, Int4, Int8, Jsonb, Oid, Text, Timestamp, TimestampTz};
use crate::types::cast::{self, float_out_of_range};
use crate::types::numeric::Numeric;
use crate::types::{Datum, Type, json};

pub type Step = fn(&mut State, &Call<'_>) -> Result<()>;
/// Is called only if there were rows.
pub type Finish = fn(State, &Call<'_>) -> Result<Datum>;

const NUMERIC: Type = Type::Numeric;

#[derive(Default)]
pub struct State {
    rows: i64,
    /// The sum of integers.
    whole: i128,
    value: Datum,
    list: Vec<Datum>,
}

impl Invocation {
    /// Returns by how many bytes the state grew.
    #[inline(always)]
    pub fn step(&self, state: &mut State, arguments: &[Datum], environment: &Environment<'_>) -> Result<usize> {
        let Body::Aggregate(step, _) = self.function.body else { unreachable!("it was checked to be an aggregate") };
        if self.skips(&arguments[..arguments.len().min(1)]) {
            return Ok(0);
        }
        let kept = state.list.len();
        state.rows += 1;
        step(state, &self.with(arguments, environment))?;
        Ok(state.list[kept..].iter().map(Datum::size_bytes).sum())
    }

    pub fn finish(&self, state: State, environment: &Environment<'_>) -> Result<Datum> {
        match self.function.body {
            _ if self.function.name == "count" => Ok(state.rows.into()),
            Body::Aggregate(_, finish) if state.rows > 0 => finish(state, &self.with(&[], environment)),
            _ => Ok(Datum::Null),
        }
    }
}

impl Functions {
    fn aggregate(
        &mut self,
        name: &'static str,
        parameters: &[Type],
        result: Type,
        step: Step,
        finish: Finish,
    ) -> &mut Function {
        self.define(name, parameters, result, Body::Aggregate(step, finish))
    }
}

pub(super) fn define(all: &mut Functions) {
    all.aggregate("count", &[], Int8, |_, _| Ok(()), value);
    all.aggregate("count", &[Any], Int8, |_, _| Ok(()), value);
    for of in [
        Int2,
        Int4,
        Int8,
        Float4,
        Float8,
        NUMERIC,
        Text,
        Date,
        Timestamp,
        TimestampTz,
        Type::Interval,
        Oid,
        Type::Bpchar,
    ] {
        all.aggregate("min", &[of], of, least, value);
        all.aggregate("max", &[of], of, greatest, value);
    }
    all.aggregate("bool_and", &[Bool], Bool, least, value);
    all.aggregate("every", &[Bool], Bool, least, value);
    all.aggregate("bool_or", &[Bool], Bool, greatest, value);
    for (of, sum) in [(Int2, Int8), (Int4, Int8), (Int8, NUMERIC)] {
        all.aggregate("sum", &[of], sum, add, |state, call| match call.result {
            Int8 => cast::integer(state.whole.try_into().ok(), Int8),
            _ => Ok(Numeric::whole(state.whole).into()),
        });
        all.aggregate("avg", &[of], NUMERIC, add, average);
    }
    for of in [Float4, Float8, NUMERIC, Type::Interval] {
        all.aggregate("sum", &[of], of, add, value);
        all.aggregate("avg", &[of], if of == Float4 { Float8 } else { of }, add, average);
    }
    for of in [Int2, Int4, Int8, NUMERIC, Float4, Float8] {
        let mut spread = |name, finish: Finish| {
            _ = all.aggregate(name, &[of], if of.is_float() { Float8 } else { NUMERIC }, add_squares, finish)
        };
        spread("var_pop", |state, _| variance(&state, 0, false));
        spread("stddev_pop", |state, _| variance(&state, 0, true));
        for (variance_name, deviation_name) in [("var_samp", "stddev_samp"), ("variance", "stddev")] {
            spread(variance_name, |state, _| variance(&state, 1, false));
            spread(deviation_name, |state, _| variance(&state, 1, true));
        }
    }
    all.aggregate("string_agg", &[Text, Text], Text, keep, |state, _| {
        let parts = state.list.as_chunks().0.iter().flat_map(|[text, separator]| [separator, text]).skip(1);
        let text: String = parts.filter_map(Datum::non_null).map(Datum::text).collect();
        check_size(text.len()).map(|()| text.into())
    });
    all.aggregate("array_agg", &[Any], ANY_ARRAY, keep, |state, _| Ok(state.list.into())).takes_nulls();
    all.aggregate("jsonb_agg", &[Any], Jsonb, keep, |state, call| {
        let elements = state.list.iter().map(|element| cast::to_json(element, call.types[0], call.environment));
        Ok(json::finish(&Value::Sequence(elements.collect::<Result<_>>()?))?.into())
    })
    .takes_nulls();
    all.aggregate("jsonb_object_agg", &[Any, Any], Jsonb, keep, |state, call| {
        let field = |pair: &[Datum]| {
            Ok((
                name_of(&Call { arguments: pair, ..*call }, 0)?,
                cast::to_json(&pair[1], call.types[1], call.environment)?,
            ))
        };
        Ok(json::finish(&json::object(state.list.chunks(2).map(field).collect::<Result<_>>()?))?.into())
    })
    .takes_nulls();
}

fn value(state: State, _: &Call<'_>) -> Result<Datum> {
    Ok(state.value)
}

fn keep(state: &mut State, call: &Call<'_>) -> Result<()> {
    state.list.extend_from_slice(call);
    Ok(())
}

fn least(state: &mut State, call: &Call<'_>) -> Result<()> {
    if state.rows == 1 || call[0].compare(&state.value).is_le() {
        state.value = call[0].clone();
    }
    Ok(())
}

fn greatest(state: &mut State, call: &Call<'_>) -> Result<()> {
    if state.rows == 1 || call[0].compare(&state.value).is_ge() {
        state.value = call[0].clone();
    }
    Ok(())
}

fn add(state: &mut State, call: &Call<'_>) -> Result<()> {
    match (&mut state.value, &call[0]) {
        (_, Datum::Int(value)) => state.whole += i128::from(*value),
        (Datum::Float(sum), Datum::Float(value)) if matches!(call.result, Float8) && (*sum + value).is_finite() => {
            *sum += value
        }
        _ => return add_with_care(state, call),
    }
    Ok(())
}

#[inline(never)]
fn add_with_care(state: &mut State, call: &Call<'_>) -> Result<()> {
    match (&mut state.value, &call[0]) {
        (Datum::Numeric(sum), value) => **sum = sum.add(value.numeric())?,
        (Datum::Interval(sum), value) => *sum = sum.add(value.interval())?,
        (Datum::Float(sum), Datum::Float(value))
            if (*sum + value).is_infinite() && sum.is_finite() && value.is_finite() =>
        {
            return Err(float_out_of_range("overflow"));
        }
        (Datum::Float(sum), value) => *sum = cast::float(*sum + value.float(), call.result)?.float(),
        (empty, first) => *empty = first.clone(),
    }
    Ok(())
}

fn average(state: State, _: &Call<'_>) -> Result<Datum> {
    let rows = Numeric::whole(state.rows);
    Ok(match state.value {
        Datum::Float(sum) => ((sum + 0.0) / state.rows as f64).into(),
        Datum::Numeric(sum) => sum.divide(&rows)?.into(),
        Datum::Interval(sum) => sum.scale(|part| part / state.rows as f64)?.into(),
        _ => Numeric::whole(state.whole).divide(&rows)?.into(),
    })
}

/// Keeps the sum, and for exact numbers the sum of squares. For floats it is that of the squared deviations, by the
/// method of Youngs and Cramer.
fn add_squares(state: &mut State, call: &Call<'_>) -> Result<()> {
    let rows = state.rows as f64;
    state.list = match (&call[0], &state.list[..]) {
        (Datum::Float(value), [sum, squares]) => {
            let deviation = value * rows - (sum.float() + value);
            vec![(sum.float() + value).into(), (squares.float() + deviation * deviation / (rows * (rows - 1.0))).into()]
        }
        (Datum::Float(value), _) => vec![(*value).into(), if value.is_finite() { 0.0 } else { f64::NAN }.into()],
        (value, sums) => {
            let value = cast::apply(value.clone(), call.types[0], NUMERIC, call.environment)?;
            let plus = |at: usize, more: Numeric| sums.get(at).map_or(Ok(more.clone()), |sum| sum.numeric().add(&more));
            vec![plus(0, value.numeric().clone())?.into(), plus(1, value.numeric().multiply(value.numeric())?)?.into()]
        }
    };
    Ok(())
}

fn variance(state: &State, lost_rows: i64, takes_root: bool) -> Result<Datum> {
    let free_rows = state.rows - lost_rows;
    Ok(match &state.list[..] {
        [_, Datum::Float(squares)] if free_rows > 0 => {
            let variance = squares / free_rows as f64;
            if takes_root { variance.sqrt() } else { variance }.into()
        }
        [Datum::Numeric(sum), Datum::Numeric(squares)] if free_rows > 0 => {
            let spread = squares.multiply(&Numeric::whole(state.rows))?.add(&sum.multiply(sum)?.negate())?;
            if spread.sign() <= 0 {
                return Ok(Numeric::default().into());
            }
            let variance = spread.divide(&Numeric::whole(i128::from(state.rows) * i128::from(free_rows)))?;
            if takes_root { variance.square_root_to(variance.scale()) } else { variance }.into()
        }
        _ => Datum::Null,
    })
}
