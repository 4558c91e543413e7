//! `VectorDistance`.

use orrery_core::value::ValueRef;

use super::{Function, Routine, Site, prepared};

pub const NAME: &str = "VectorDistance";

/// The same function, which `ORDER BY` may sort either way. Query plans use it.
pub const SCORE: &str = "_VectorScore";

pub const FUNCTIONS: &[Function] = &[prepared(NAME, 2..=4, distance), prepared(SCORE, 2..=4, distance)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Metric {
    #[default]
    Cosine,
    DotProduct,
    Euclidean,
}

impl Metric {
    pub fn named(name: &str) -> Option<Metric> {
        let all = [("cosine", Self::Cosine), ("dotproduct", Self::DotProduct), ("euclidean", Self::Euclidean)];
        all.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, metric)| metric)
    }

    /// The call's own choice, or else the container's for the path.
    pub fn at(site: Site<'_>) -> Result<Metric, String> {
        if let Some(name) = site.constant(3).and_then(|options| options.get("distanceFunction")) {
            return name.as_str().and_then(Metric::named).ok_or_else(|| "The distanceFunction is not known.".into());
        }
        let declared =
            site.arguments.iter().take(2).find_map(|vector| site.dialect.vector_metrics.get(&vector.path()?));
        Ok(declared.copied().unwrap_or_default())
    }

    /// Whether nearer vectors have higher scores.
    pub fn is_similarity(self) -> bool {
        self != Metric::Euclidean
    }

    fn score(self, left: &[f64], right: &[f64]) -> Option<f64> {
        let sum = |term: fn(f64, f64) -> f64| left.iter().zip(right).map(|(a, b)| term(*a, *b)).sum::<f64>();
        let score = match self {
            Metric::DotProduct => sum(|a, b| a * b),
            Metric::Euclidean => sum(|a, b| (a - b) * (a - b)).sqrt(),
            Metric::Cosine => match (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt() {
                0.0 => 0.0,
                lengths => sum(|a, b| a * b) / lengths,
            },
        };
        (left.len() == right.len() && score.is_finite()).then_some(score)
    }
}

pub fn components(vector: ValueRef<'_>) -> Option<Vec<f64>> {
    vector.as_sequence()?.iter().map(ValueRef::as_f64).collect()
}

fn distance(site: Site<'_>) -> Result<Routine, String> {
    let metric = Metric::at(site)?;
    let (left, right) = (site.parsed(0, components), site.parsed(1, components));
    Ok(Box::new(move |arguments| Some(metric.score(&left(arguments)?, &right(arguments)?)?.into())))
}
