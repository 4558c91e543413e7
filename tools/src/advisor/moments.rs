//! Which writes come together in time. Items may arrive in any order, so two samples are kept: some items from the
//! whole stream, and all the items of some seconds.

use std::collections::BTreeMap;

use serde::Serialize;

use super::survey::mix;

const SAMPLED_ITEMS: usize = 20_000;
const SAMPLED_SECONDS: usize = 1_000;
const ITEMS_OF_A_SECOND: usize = 5_000;
/// Over all sampled seconds and keys; each takes four bytes.
const SAMPLED_VALUES: usize = 6 << 20;
/// How many of the next sampled writes count as close to one.
const NEIGHBOURS: usize = 16;
/// In a quieter second, one user's burst would look like a hot partition.
const BUSY_SECOND_ITEMS: usize = 20;
const CHARTED_SECONDS: usize = 200;

pub struct Sampled {
    pub second: Option<i64>,
    pub bytes: u64,
    /// A hash of its value of each key.
    pub values: Box<[u32]>,
    /// Breaks ties of time at random.
    lot: u64,
}

#[derive(Default)]
struct Window {
    second: i64,
    items: u64,
    /// For each kept item, a hash of its value of each key.
    values: Vec<u32>,
}

#[derive(Clone, Serialize)]
pub struct Second {
    pub second: i64,
    pub items: u64,
    pub distinct: u64,
}

pub struct Moments {
    keys: usize,
    pub sample: Vec<Sampled>,
    /// By the hash of their second. Those with the lowest are kept.
    windows: BTreeMap<u64, Window>,
    dropped_from: u64,
    window_values: usize,
}

/// How one key's values fall in time.
#[derive(Default)]
pub struct Timing {
    pub distinct_per_second: Option<f64>,
    pub series: Vec<Second>,
    /// The chance that two writes at about the same time go to one partition.
    pub collision: f64,
    /// Whether a value, once another has followed it, never comes again.
    pub never_returns: bool,
}

impl Moments {
    pub fn new(keys: usize) -> Moments {
        Moments { keys, sample: Vec::new(), windows: BTreeMap::new(), dropped_from: u64::MAX, window_values: 0 }
    }

    /// `number` counts the items from zero.
    #[inline]
    pub fn add(&mut self, number: u64, second: Option<i64>, bytes: u64, values: &[u32]) {
        let lot = mix(number, 1);
        let sampled = || Sampled { second, bytes, values: values.into(), lot: mix(number, 2) };
        if self.sample.len() < SAMPLED_ITEMS {
            self.sample.push(sampled());
        } else if let Some(place) = self.sample.get_mut((lot % (number + 1)) as usize) {
            *place = sampled();
        }
        let Some(second) = second.filter(|second| mix(*second as u64, 3) < self.dropped_from) else { return };
        let window =
            self.windows.entry(mix(second as u64, 3)).or_insert_with(|| Window { second, ..Window::default() });
        window.items += 1;
        if window.items <= ITEMS_OF_A_SECOND as u64 {
            window.values.extend_from_slice(values);
            self.window_values += values.len();
        }
        while (self.windows.len() > SAMPLED_SECONDS || self.window_values > SAMPLED_VALUES)
            && let Some((hash, dropped)) = self.windows.pop_last()
        {
            (self.dropped_from, self.window_values) = (hash, self.window_values - dropped.values.len());
        }
    }

    pub fn put_in_order(&mut self) {
        self.sample.sort_unstable_by_key(|item| (item.second, item.lot));
    }

    /// Call [`Moments::put_in_order`] first.
    pub fn timing(&self, key: usize) -> Timing {
        if self.windows.is_empty() {
            return Timing::default();
        }
        let (mut series, mut within_seconds) = (Vec::new(), Chance::default());
        for window in self.windows.values() {
            let mut values: Vec<_> = window.values.iter().skip(key).step_by(self.keys).copied().collect();
            values.sort_unstable();
            if values.len() >= BUSY_SECOND_ITEMS {
                within_seconds.add(Chance::of_sorted(&values));
            }
            values.dedup();
            series.push(Second { second: window.second, items: window.items, distinct: values.len() as u64 });
        }
        let distinct_per_second = series.iter().map(|second| second.distinct).sum::<u64>() as f64 / series.len() as f64;
        series.truncate(CHARTED_SECONDS);
        series.sort_unstable_by_key(|second| second.second);

        let timed = self.sample.iter().filter(|item| item.second.is_some());
        let mut values: Vec<_> = timed.map(|item| item.values[key]).collect();
        let mut among_neighbours = Chance::default();
        for (at, value) in values.iter().enumerate() {
            let next = &values[at + 1..values.len().min(at + 1 + NEIGHBOURS)];
            let equal = next.iter().filter(|other| *other == value).count();
            among_neighbours.add(Chance { equal: equal as u64, pairs: next.len() as u64 });
        }
        let items = values.len();
        values.dedup();
        let runs = values.len();
        values.sort_unstable();
        values.dedup();
        Timing {
            distinct_per_second: Some(distinct_per_second),
            series,
            collision: within_seconds.value().max(among_neighbours.value()),
            never_returns: values.len() > 1 && 2 * runs <= items && runs as f64 <= 1.05 * values.len() as f64,
        }
    }

    /// The chance that any two items have one value.
    pub fn collision(&self, key: usize) -> f64 {
        let mut values: Vec<_> = self.sample.iter().map(|item| item.values[key]).collect();
        values.sort_unstable();
        Chance::of_sorted(&values).value()
    }

    /// The sum of the squares of the partitions' sizes, as the sample suggests it for so many items.
    pub fn squared_bytes(&self, key: usize, items: u64) -> f64 {
        let mut sizes = foldhash::HashMap::<u32, f64>::default();
        self.sample.iter().for_each(|item| *sizes.entry(item.values[key]).or_default() += item.bytes as f64);
        let alone: f64 = self.sample.iter().map(|item| (item.bytes as f64).powi(2)).sum();
        let in_pairs = sizes.values().map(|size| size * size).sum::<f64>() - alone;
        let scale = items as f64 / self.sample.len() as f64;
        alone * scale + in_pairs.max(0.0) * scale * scale
    }

    /// Whether items that agree on one key agree on the other, as the readings of one device do on its place.
    pub fn determines(&self, key: usize, other: usize) -> bool {
        const FEWEST_REPEATS: usize = 20;
        let mut seen = foldhash::HashMap::default();
        let (mut repeats, mut exceptions) = (0, 0);
        for item in &self.sample {
            if let Some(earlier) = seen.insert(item.values[key], item.values[other]) {
                repeats += 1;
                exceptions += usize::from(earlier != item.values[other]);
                if exceptions > FEWEST_REPEATS && 10 * exceptions > repeats {
                    return false;
                }
            }
        }
        repeats >= FEWEST_REPEATS && 100 * exceptions <= repeats
    }
}

/// How many pairs of items were looked at, and how many of them had one value.
#[derive(Clone, Copy, Default)]
struct Chance {
    equal: u64,
    pairs: u64,
}

impl Chance {
    fn of_sorted(values: &[u32]) -> Chance {
        let pairs = |count: usize| (count * count.saturating_sub(1) / 2) as u64;
        Chance { equal: values.chunk_by(|a, b| a == b).map(|run| pairs(run.len())).sum(), pairs: pairs(values.len()) }
    }

    fn add(&mut self, other: Chance) {
        self.equal += other.equal;
        self.pairs += other.pairs;
    }

    fn value(self) -> f64 {
        self.equal as f64 / self.pairs.max(1) as f64
    }
}
