//! From measurements to a score. Each part is on a fixed scale, so a score does not depend on the other candidates.

use orrery_api_sql::planning::Filter;
use orrery_core::throughput::Policy;
use serde::Serialize;

use super::Workload;
use super::discovery::{Facts, Properties};
use super::findings::{self, Finding};
use super::key::{Key, Kind, Reach};
use super::moments::Second;
use super::survey::{Measured, Survey};
use super::values::Partition;

const CHARTED_VALUES: usize = 20;
const SECONDS_A_DAY: f64 = 86_400.0;
/// A shorter stretch says nothing of growth.
const SHORTEST_SPAN_SECONDS: i64 = 10;
/// Full marks need so many partitions that take writes at once, that could be filled evenly, and in all.
const AMPLE_WRITE_SPREAD: f64 = 100.0;
const AMPLE_EVEN_PARTITIONS: f64 = 50.0;
const AMPLE_VALUES: f64 = 1_000.0;
/// Writes that reach fewer partitions than this at once are hot.
const HOT_SPREAD: f64 = 8.0;
/// A partition that fills within the first many days gets no marks, and one that lasts the second gets all.
const GROWTH_DAYS: (f64, f64) = (30.0, 365.0);
/// A hierarchical key spreads one first-level value only once that has been split, so its lower levels count so far.
const SPREAD_OF_LOWER_LEVELS: f64 = 10.0;
/// What a query on the first levels of a hierarchical key is worth, beside one on a whole key.
const PREFIX_WORTH: f64 = 0.9;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub key: String,
    pub kind: Kind,
    pub score: f64,
    pub cardinality: u64,
    pub is_exact: bool,
    /// Jain's index of the partitions' bytes: 1 if all are equal. 0 if there is only one.
    pub storage_uniformity: f64,
    pub largest_share: f64,
    pub missing_share: f64,
    pub distinct_per_second: Option<f64>,
    /// How many partitions take writes at one moment, if they took equal parts.
    pub write_spread: f64,
    pub largest_partition: Largest,
    pub single_partition_queries: Option<f64>,
    /// The share that names only the first levels of a hierarchical key.
    pub prefix_queries: Option<f64>,
    pub hot_storage: bool,
    pub hot_throughput: bool,
    pub follows_clock: bool,
    pub findings: Vec<Finding>,
    pub largest_values: Vec<Share>,
    pub per_second: Vec<Second>,
    pub parts: Parts,
    #[serde(skip)]
    pub(super) definition: Key,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Largest {
    pub value: String,
    pub bytes: u64,
    pub bytes_per_day: Option<f64>,
    pub days_to_20_gb: Option<f64>,
}

#[derive(Serialize)]
pub struct Share {
    pub value: String,
    pub items: u64,
    pub bytes: u64,
}

/// Each from 0 to 1.
#[derive(Serialize)]
pub struct Parts {
    pub writes: f64,
    pub storage: f64,
    pub cardinality: f64,
    pub growth: f64,
    /// Whether a value gathers the items of one thing, for queries and transactions.
    pub grouping: f64,
    pub queries: Option<f64>,
}

pub struct Judge<'a> {
    pub survey: &'a Survey,
    pub properties: &'a Properties,
    pub queries: &'a [Filter],
    pub workload: Workload,
}

impl Judge<'_> {
    /// The first `count` keys of the survey, the best first.
    pub fn candidates(&self, count: usize) -> Vec<Candidate> {
        let mut candidates: Vec<_> = (0..count).map(|index| self.candidate(index)).collect();
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        candidates
    }

    fn candidate(&self, index: usize) -> Candidate {
        let Survey { moments, items, bytes, keys, .. } = self.survey;
        let Measured { key, values, missing, .. } = &keys[index];
        let (partitions, cardinality) = (values.partitions(), values.count().min(*items));
        let (largest, total) = (partitions[0], *bytes as f64);
        let largest_share = largest.bytes as f64 / total;
        let squares = match values.is_exact {
            true => partitions.iter().map(|partition| (partition.bytes as f64).powi(2)).sum(),
            false => moments.squared_bytes(index, *items),
        };
        let uniformity = if cardinality > 1 { (total * total / squares / cardinality as f64).min(1.0) } else { 0.0 };

        let timing = moments.timing(index);
        let first_level = self.single(key).filter(|_| key.kind == Kind::Hierarchical);
        let of_first_level =
            first_level.map_or(0.0, |first| moments.timing(first).collision.max(moments.collision(first)));
        let collision = timing.collision.max(moments.collision(index)).max(of_first_level / SPREAD_OF_LOWER_LEVELS);
        let leading = if key.kind == Kind::Synthetic { &key.paths[..] } else { &key.paths[..1] };
        let is_time = leading.iter().all(|path| self.properties.follows_clock(path, self.survey.time_path()));
        let follows_clock = key.suffixes.is_none() && (is_time || timing.never_returns);
        let is_repeated = 10 * cardinality < 9 * items;
        let one_at_a_time = timing.never_returns || follows_clock && is_repeated && key.kind != Kind::Hierarchical;
        let write_spread = if one_at_a_time { 1.0 } else { (1.0 / collision).min(cardinality as f64) };

        let largest_partition = self.growth(largest);
        let share_of = |reach| {
            let reaching = self.queries.iter().filter(|query| key.reach(query) == reach).count();
            (!self.queries.is_empty()).then(|| reaching as f64 / self.queries.len() as f64)
        };
        let (whole, prefix) = (share_of(Reach::OnePartition), share_of(Reach::Prefix));
        let (soon, late) = GROWTH_DAYS;
        let parts = Parts {
            writes: self.marks(write_spread, AMPLE_WRITE_SPREAD),
            storage: self.marks(1.0 / largest_share, AMPLE_EVEN_PARTITIONS),
            cardinality: self.marks(cardinality as f64, AMPLE_VALUES),
            growth: largest_partition.days_to_20_gb.map_or(1.0, |days| (days / soon).log(late / soon).clamp(0.0, 1.0)),
            grouping: self.grouping(first_level.unwrap_or(index)),
            queries: whole.zip(prefix).map(|(whole, prefix)| whole + PREFIX_WORTH * prefix),
        };
        let stands_out = largest_share >= 0.05 && largest_share * cardinality as f64 >= 10.0;
        let share = |one: &&Partition| Share { value: label(one), items: one.items, bytes: one.bytes };
        let mut candidate = Candidate {
            key: key.to_string(),
            kind: key.kind,
            score: 0.0,
            cardinality,
            is_exact: values.is_exact,
            storage_uniformity: uniformity,
            largest_share,
            missing_share: *missing as f64 / *items as f64,
            distinct_per_second: timing.distinct_per_second,
            write_spread,
            largest_partition,
            single_partition_queries: whole,
            prefix_queries: prefix,
            hot_storage: largest.items > 2 && (largest_share >= 0.2 || stands_out),
            hot_throughput: one_at_a_time || largest.items > 2 && collision > 1.0 / HOT_SPREAD,
            follows_clock,
            findings: Vec::new(),
            largest_values: partitions.iter().take(CHARTED_VALUES).map(share).collect(),
            per_second: timing.series,
            parts,
            definition: key.clone(),
        };
        candidate.score = self.score(&candidate);
        candidate.findings = findings::of(&candidate, self.survey);
        candidate
    }

    fn score(&self, candidate: &Candidate) -> f64 {
        let Parts { writes, storage, cardinality, growth, grouping, queries } = candidate.parts;
        let (health, query_weight, clock_factor) = match self.workload {
            Workload::Write => {
                (0.4 * writes + 0.25 * storage + 0.1 * cardinality + 0.1 * growth + 0.15 * grouping, 0.3, 0.1)
            }
            Workload::Read => {
                (0.2 * writes + 0.35 * storage + 0.15 * cardinality + 0.1 * growth + 0.2 * grouping, 0.6, 0.8)
            }
        };
        let factors = [
            queries.map_or(1.0, |share| 1.0 - query_weight * (1.0 - share)),
            if candidate.hot_storage || candidate.hot_throughput { 0.6 } else { 1.0 },
            if candidate.follows_clock { clock_factor } else { 1.0 },
            if candidate.cardinality == 1 { 0.0 } else { 1.0 },
            // More parts make more work for the application, so they must earn their place.
            match candidate.kind {
                Kind::Single => 1.0,
                Kind::Hierarchical => 0.92,
                Kind::Synthetic => 0.85,
            },
        ];
        (1_000.0 * health * factors.iter().product::<f64>()).round() / 10.0
    }

    /// Each doubling is worth the same. A few items cannot show more partitions than there are of them.
    fn marks(&self, partitions: f64, ample: f64) -> f64 {
        partitions.log(ample.min(self.survey.items as f64).max(2.0)).clamp(0.0, 1.0)
    }

    /// The place of the key that is just this one's first path.
    fn single(&self, key: &Key) -> Option<usize> {
        self.survey.keys.iter().position(|other| other.key.kind == Kind::Single && other.key.paths[0] == key.paths[0])
    }

    /// A value that fixes another property names a thing. Other text may do so, and a bare number seldom does.
    fn grouping(&self, index: usize) -> f64 {
        let Survey { keys, moments, items, .. } = self.survey;
        let Measured { key, values, .. } = &keys[index];
        let facts = self.properties.facts(&key.paths[0]);
        let is_described_by = |(other, measured): (usize, &Measured)| {
            let is_apart = measured.key.kind == Kind::Single && !key.paths.contains(&measured.key.paths[0]);
            is_apart && moments.determines(index, other) && moments.collision(other) < 0.9
        };
        if 3 * values.count() > 2 * items || key.suffixes.is_some() || facts.is_some_and(Facts::is_measurement) {
            0.0
        } else if key.kind == Kind::Single && keys.iter().enumerate().any(is_described_by) {
            1.0
        } else if facts.is_some_and(Facts::is_numeric) {
            0.4
        } else {
            0.8
        }
    }

    /// A partition grows only if it took writes through most of the time that the items cover.
    fn growth(&self, largest: &Partition) -> Largest {
        let length = |(first, last): (i64, i64)| last - first + 1;
        let span = self.survey.span.map(length).filter(|span| *span >= SHORTEST_SPAN_SECONDS);
        let span = span.filter(|span| largest.items > 2 && largest.lifetime.is_some_and(|own| 2 * length(own) > *span));
        let bytes_per_day = span.map(|span| largest.bytes as f64 / span as f64 * SECONDS_A_DAY);
        let room = Policy::DEFAULT.logical_partition_bytes.saturating_sub(largest.bytes) as f64;
        let days_to_20_gb = if room == 0.0 { Some(0.0) } else { bytes_per_day.map(|rate| room / rate) };
        Largest { value: label(largest), bytes: largest.bytes, bytes_per_day, days_to_20_gb }
    }
}

fn label(partition: &Partition) -> String {
    partition.label.as_deref().unwrap_or("(one of many)").into()
}
