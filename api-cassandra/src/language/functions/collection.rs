//! Functions of collections and vectors.

use orrery_core::schema::{ColumnType, map_entries};
use orrery_core::value::{Value, ValueRef};

use super::{Accumulator, Aggregate, Body, Context, Function, cast};
use crate::error::{Result, invalid, refuse};
use crate::language::types::{self, Cql};

pub fn named(name: &str, bare_name: &str, context: &Context<'_>) -> Result<Option<Function>> {
    if Similarity::of_function(name).is_some() {
        return similarity(name, context).map(Some);
    }
    let aggregate = bare_name.strip_prefix("collection").filter(|name| Aggregate::NAMES.contains(name));
    if aggregate.is_none() && !matches!(bare_name, "mapkeys" | "mapvalues") {
        return Ok(None);
    }
    let argument = context.first_argument(name)?;
    let (returns, body): (ColumnType, Body) = match (bare_name, &argument) {
        ("mapkeys", ColumnType::Map { key, .. }) => (types::set_of((**key).clone()), |_, map| {
            Ok(Value::Sequence(map_entries(map[0]).map(|entry| entry.0.into()).collect()))
        }),
        ("mapvalues", ColumnType::Map { value, .. }) => (types::list_of((**value).clone()), |_, map| {
            Ok(Value::Sequence(map_entries(map[0]).map(|entry| entry.1.into()).collect()))
        }),
        ("collectioncount", _) if argument.is_collection() => {
            (ColumnType::I32, |_, all| Ok(Value::I32(all[0].parts().count() as i32)))
        }
        (_, ColumnType::List { element, .. } | ColumnType::Set { element, .. }) if let Some(aggregate) = aggregate => {
            Aggregate::find(aggregate, Some(element))?;
            ((**element).clone(), aggregate_elements)
        }
        _ => refuse!("Function system.{name} cannot take an argument of type {}", Cql(&argument)),
    };
    Ok(Some(Function::new(name, [argument], returns, body)))
}

fn aggregate_elements(function: &Function, collection: &[ValueRef<'_>]) -> Result<Value> {
    let name = function.name.replace('_', "").replace("collection", "");
    let (aggregate, ..) = Aggregate::find(&name, Some(&function.returns))?.expect("the name was checked");
    let mut accumulator = Accumulator::default();
    collection[0].parts().try_for_each(|element| accumulator.add(&aggregate, element))?;
    Ok(accumulator.finish(&aggregate))
}

fn similarity(name: &str, context: &Context<'_>) -> Result<Function> {
    let vector = context.arguments.iter().flatten().find(|argument| types::is_float_vector(argument));
    let vector = vector.ok_or_else(|| invalid!("Function system.{name} requires a float vector argument"))?;
    Ok(Function::new(name, [vector.clone(), vector.clone()], ColumnType::F32, |function, vectors| {
        let measure = Similarity::of_function(&function.name).expect("the name was checked");
        let score = measure.score(vectors[0], vectors[1]);
        if score.is_nan() && measure == Similarity::Cosine {
            refuse!("Function {} doesn't support all-zero vectors.", function.name);
        }
        Ok(Value::F32(score))
    }))
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Similarity {
    #[default]
    Cosine,
    Euclidean,
    DotProduct,
}

impl Similarity {
    pub fn named(name: &str) -> Option<Similarity> {
        match name.to_ascii_lowercase().as_str() {
            "cosine" => Some(Similarity::Cosine),
            "euclidean" => Some(Similarity::Euclidean),
            "dot_product" => Some(Similarity::DotProduct),
            _ => None,
        }
    }

    fn of_function(name: &str) -> Option<Similarity> {
        Similarity::named(name.strip_prefix("similarity_")?)
    }

    /// Greater for vectors that are more alike; from 0 to 1, for a dot product only with unit vectors.
    pub fn score(self, left: ValueRef<'_>, right: ValueRef<'_>) -> f32 {
        let (mut product, mut left_square, mut right_square, mut distance_square) = (0.0, 0.0, 0.0, 0.0);
        for (left, right) in left.parts().map(cast::float).zip(right.parts().map(cast::float)) {
            product += left * right;
            left_square += left * left;
            right_square += right * right;
            distance_square += (left - right) * (left - right);
        }
        let score = match self {
            Similarity::Cosine => (1.0 + product / f64::sqrt(left_square * right_square)) / 2.0,
            Similarity::Euclidean => 1.0 / (1.0 + distance_square),
            Similarity::DotProduct => (1.0 + product) / 2.0,
        };
        score as f32
    }
}
