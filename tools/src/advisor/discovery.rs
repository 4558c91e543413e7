//! What the first items show: which properties there are, what they hold, and so which keys are worth measuring.

use orrery_api_sql::planning::Filter;

use super::Candidate;
use super::key::{Key, Kind};
use super::time::{self, Order};
use crate::item::{Item, Path, SYSTEM_PROPERTIES, is_number};

const MAX_DEPTH: usize = 3;
const MAX_PROPERTIES: usize = 2_000;
const MAX_SINGLE_KEYS: usize = 24;
/// Longer values are prose rather than names.
const MAX_VALUE_BYTES: u64 = 200;
/// A key with fewer values than this gains from a second part.
const FEW_VALUES: u64 = 100;
const SUFFIXES: u64 = 100;

/// What one property has held.
#[derive(Default)]
pub struct Facts {
    present: u64,
    bytes: u64,
    numbers: u64,
    fractions: u64,
    /// Each item's number, and the time that its value reads as.
    times: Vec<(usize, i64)>,
}

impl Facts {
    pub fn is_numeric(&self) -> bool {
        2 * self.numbers > self.present
    }

    /// Amounts and readings, which name nothing.
    pub fn is_measurement(&self) -> bool {
        4 * self.fractions > self.present
    }

    fn holds_times(&self) -> bool {
        !self.times.is_empty() && 10 * self.times.len() as u64 >= 9 * self.present
    }

    fn rises(&self) -> bool {
        20 * self.times.windows(2).filter(|pair| pair[1].1 < pair[0].1).count() <= self.times.len()
    }

    fn distinct_times(&self) -> usize {
        self.times.iter().map(|(_, second)| second).collect::<foldhash::HashSet<_>>().len()
    }
}

#[derive(Default)]
pub struct Properties {
    items: usize,
    /// In the order of their first appearance.
    found: Vec<(Path, Facts)>,
    positions: foldhash::HashMap<Path, usize>,
    /// The names in the first item.
    pub names: Vec<String>,
    pub date_order: Order,
    /// The order that some date leaves no doubt of.
    proven_order: Option<Order>,
    has_ambiguous_dates: bool,
}

impl Properties {
    pub fn of(items: &[String]) -> Properties {
        let read = |date_order| {
            let mut properties = Properties { date_order, ..Properties::default() };
            items.iter().flat_map(|text| Item::parse(text)).for_each(|item| properties.add(&item));
            properties
        };
        let first = read(Order::MonthFirst);
        if first.proven_order == Some(Order::DayFirst) { read(Order::DayFirst) } else { first }
    }

    pub fn guesses_date_order(&self) -> bool {
        self.has_ambiguous_dates && self.proven_order.is_none()
    }

    fn add(&mut self, item: &Item<'_>) {
        if self.items == 0 {
            self.names = item.own().map(|(name, _)| name.into()).collect();
        }
        self.walk(item, &mut Path { steps: Vec::new() });
        self.items += 1;
    }

    fn walk(&mut self, object: &Item<'_>, path: &mut Path) {
        for (name, value) in object.iter() {
            path.steps.push(name.into());
            match value.as_bytes()[0] {
                b'{' if path.steps.len() < MAX_DEPTH => {
                    Item::parse(value).iter().for_each(|inner| self.walk(inner, path))
                }
                b'{' | b'[' | b'n' => {}
                _ => self.note(path, value),
            }
            path.steps.pop();
        }
    }

    fn note(&mut self, path: &Path, value: &str) {
        if self.found.len() < MAX_PROPERTIES && !self.positions.contains_key(path) {
            self.positions.insert(path.clone(), self.found.len());
            self.found.push((path.clone(), Facts::default()));
        }
        let Some(position) = self.positions.get(path) else { return };
        let facts = &mut self.found[*position].1;
        facts.present += 1;
        facts.bytes += value.len() as u64;
        facts.numbers += u64::from(is_number(value));
        facts.fractions +=
            u64::from(is_number(value) && value.parse::<f64>().is_ok_and(|number| number.fract() != 0.0));
        let Some(second) = time::likely_seconds(value, self.date_order) else { return };
        facts.times.push((self.items, second));
        let shown = time::order_shown_by(value);
        self.proven_order = self.proven_order.or(shown.flatten());
        self.has_ambiguous_dates |= shown == Some(None);
    }

    pub fn facts(&self, path: &Path) -> Option<&Facts> {
        self.positions.get(path).map(|position| &self.found[*position].1)
    }

    fn common(&self) -> impl Iterator<Item = &(Path, Facts)> {
        self.found.iter().filter(|(_, facts)| 2 * facts.present >= self.items as u64)
    }

    /// The likeliest time of writing: the finest time that rises from item to item, or else the server's, or else any date.
    pub fn time(&self) -> Option<Path> {
        let rank = |(path, facts): &&(Path, Facts)| {
            let is_servers = path.steps == ["_ts"];
            (facts.rises() && !is_servers && facts.distinct_times() > 1, is_servers, facts.distinct_times())
        };
        let is_plausible = |(path, facts): &&(Path, Facts)| {
            facts.holds_times() && (!facts.is_numeric() || facts.rises() || path.steps == ["_ts"])
        };
        self.common().filter(is_plausible).max_by_key(rank).map(|(path, _)| path.clone())
    }

    /// Whether a property holds the time of writing, to the day or finer.
    pub fn follows_clock(&self, path: &Path, time: Option<&Path>) -> bool {
        const NEAR_SECONDS: i64 = 2 * 24 * 60 * 60;
        let Some(facts) = self.facts(path).filter(|facts| facts.holds_times()) else { return time == Some(path) };
        let Some(clock) = time.and_then(|time| self.facts(time)) else { return false };
        let is_near = |(item, second): &&(usize, i64)| {
            let written = clock.times.binary_search_by_key(item, |(item, _)| *item);
            written.is_ok_and(|at| (clock.times[at].1 - second).abs() <= NEAR_SECONDS)
        };
        10 * facts.times.iter().filter(is_near).count() >= 9 * facts.times.len()
    }

    /// The properties that could be a key by themselves. Those that queries name come first.
    pub fn single_keys(&self, queries: &[Filter]) -> Vec<Key> {
        let is_fit = |(path, facts): &&(Path, Facts)| {
            let is_nameable = path.to_string().parse::<Key>().is_ok_and(|key| key.paths == [path.clone()]);
            let is_own = !SYSTEM_PROPERTIES.contains(&path.steps[0].as_str());
            is_nameable && is_own && !facts.is_measurement() && facts.bytes <= MAX_VALUE_BYTES * facts.present
        };
        let mut fit: Vec<_> = self.common().filter(is_fit).collect();
        fit.sort_by_cached_key(|(path, facts)| {
            (!queries.iter().any(|query| query.fixes(&path.steps)), facts.is_numeric())
        });
        fit.into_iter().take(MAX_SINGLE_KEYS).map(|(path, _)| Key::of(Kind::Single, &[path])).collect()
    }
}

/// Keys of several parts, made of the single keys that did best on the first items.
pub fn combined_keys(singles: &[Candidate], items: u64) -> Vec<Key> {
    let usable = || singles.iter().filter(|single| !single.follows_clock && single.cardinality > 1);
    let path = |single: &Candidate| single.definition.paths[0].clone();
    let mut groupers: Vec<_> = usable().filter(|single| 2 * single.cardinality <= items).collect();
    let rank = |single: &Candidate| (single.single_partition_queries.unwrap_or(0.0), single.score);
    groupers.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal));
    // Every item has an id once it is stored, so among equals that is the surest last level.
    let finest =
        usable().max_by_key(|single| (single.cardinality * 20 / items, path(single) == Path::id(), single.cardinality));
    let finest = finest.map(path);
    let mut keys = Vec::new();
    for first in groupers.iter().take(2).map(|single| path(single)) {
        keys.extend(
            finest.iter().filter(|last| **last != first).map(|last| Key::of(Kind::Hierarchical, &[&first, last])),
        );
    }
    let is_coarse = |single: &&&Candidate| single.cardinality < FEW_VALUES || single.hot_storage;
    let coarse: Vec<_> = groupers.iter().filter(is_coarse).map(|single| path(single)).collect();
    if let [first, second, ..] = &coarse[..] {
        keys.push(Key::of(Kind::Synthetic, &[first, second]));
    }
    keys.extend(coarse.first().map(|path| Key { suffixes: Some(SUFFIXES), ..Key::of(Kind::Synthetic, &[path]) }));
    keys
}
