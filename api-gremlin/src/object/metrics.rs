//! What `profile()` reports.

use std::time::Duration;

use super::{Map, Object};

#[derive(Debug)]
pub struct Metrics {
    pub steps: Vec<StepMetrics>,
}

#[derive(Clone, Debug, Default)]
pub struct StepMetrics {
    pub name: String,
    /// Spent in this step and its children, without the steps before it.
    pub time: Duration,
    pub traversers: u64,
    /// The traversers, each counted by its bulk.
    pub elements: u64,
}

impl Metrics {
    pub fn time(&self) -> Duration {
        self.steps.iter().map(|step| step.time).sum()
    }

    pub fn percent(&self, step: &StepMetrics) -> f64 {
        100.0 * step.time.div_duration_f64(self.time().max(Duration::from_nanos(1)))
    }

    pub fn annotations(&self, step: &StepMetrics) -> Map {
        Map::from_iter([("percentDur".into(), self.percent(step).into())])
    }
}

impl StepMetrics {
    pub fn counts(&self) -> Map {
        let counts = [("traverserCount", self.traversers), ("elementCount", self.elements)];
        counts.into_iter().map(|(name, count)| (name.into(), Object::Long(count as i64))).collect()
    }
}
