//! Approximate nearest neighbours, for the vector indexes of type `diskANN` and `quantizedFlat`.
//!
//! Each range has an HNSW graph in memory, built in the background from one snapshot. The graph only proposes
//! candidates: its nearest items, and every item that was written since it was built. The query then scores those
//! exactly, so it sees each acknowledged write and never a deleted item. Without a graph, the search is exact.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use instant_distance::{Builder, HnswMap, Search};
use orrery_core::catalog::Order;
use orrery_core::charge::Work;
use orrery_core::partition::{HashRange, RangeId};
use orrery_core::query::Query;
use orrery_core::value::{Path, ValueRef};
use orrery_core::{Container, Item, Memory, Reader};
use parking_lot::Mutex;

use crate::collection::{Collection, Extent};
use crate::error::Result;
use crate::language::functions::Site;
use crate::language::functions::vector::{self, Metric};
use crate::language::program::{Block, Expr};

/// In a smaller container an exact search is quick enough.
const FEWEST_ITEMS: u64 = 10_000;
/// How many candidates a graph proposes. A query may ask for half as many.
const CANDIDATES: usize = 200;
/// A graph is built again once one item in this many has been written since.
const STALE_SHARE: usize = 10;
/// What a graph takes for each vector, beside the vector.
const LINK_BYTES: usize = 400;

/// The graphs of one container.
#[derive(Default)]
pub struct Graphs(Mutex<HashMap<(Path, RangeId), Slot>>);

/// Unset while its graph is being built, and empty if the vectors did not fit in memory.
type Slot = Arc<OnceLock<Option<Graph>>>;

struct Graph {
    item_numbers: HnswMap<Point, u64>,
    /// The last commit that it knows.
    lsn: u64,
    _memory: Memory,
}

#[derive(Clone)]
struct Point {
    components: Arc<[f32]>,
    metric: Metric,
}

impl Point {
    fn new(vector: ValueRef<'_>, metric: Metric, dimensions: usize) -> Option<Point> {
        let components = vector::components(vector).filter(|components| components.len() == dimensions)?;
        let length = if metric == Metric::Cosine { components.iter().map(|x| x * x).sum::<f64>().sqrt() } else { 1.0 };
        let components = components.iter().map(|x| (x / length.max(f64::MIN_POSITIVE)) as f32).collect();
        Some(Point { components, metric })
    }

    /// Sums in several lanes, so that the compiler may vectorise it.
    fn sum(&self, other: &Point, term: impl Fn(f32, f32) -> f32) -> f32 {
        let ((ours, our_rest), (theirs, their_rest)) =
            (self.components.as_chunks::<8>(), other.components.as_chunks::<8>());
        let lanes = ours
            .iter()
            .zip(theirs)
            .fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|at| sums[at] + term(a[at], b[at])));
        lanes.into_iter().chain(our_rest.iter().zip(their_rest).map(|(a, b)| term(*a, *b))).sum()
    }
}

impl instant_distance::Point for Point {
    fn distance(&self, other: &Point) -> f32 {
        match self.metric {
            Metric::DotProduct => -self.sum(other, |a, b| a * b),
            Metric::Cosine | Metric::Euclidean => self.sum(other, |a, b| (a - b) * (a - b)),
        }
    }
}

pub struct Approximation {
    /// The items among which to look for the results; nothing while the graphs are not ready.
    pub candidates: Option<Vec<Item>>,
    /// That of a search through the graphs, whether or not they are ready.
    pub price: [Work; 2],
}

/// Nothing if the block's results can be found only by scoring all items.
pub fn search(
    reader: &Reader,
    collection: &Collection,
    extent: &Extent,
    block: &Block,
) -> Result<Option<Approximation>> {
    let container = &collection.container;
    let Some((path, target, wanted)) = approximate_search(collection, block) else { return Ok(None) };
    let is_whole = |range: &HashRange| {
        extent.hashes.as_ref().is_none_or(|hashes| range.hashes().intersect(hashes) == range.hashes())
    };
    let ranges: Vec<_> = extent.ranges(container).collect();
    let stats = reader.stats(container)?;
    if extent.partition.is_some() || !ranges.iter().copied().all(is_whole) || stats.items < FEWEST_ITEMS {
        return Ok(None);
    }
    let count = CANDIDATES * ranges.len();
    let examined = Work::ItemsExamined { count, bytes: count * (stats.bytes / stats.items) as usize };
    let price = [Work::Query { ranges: Some(ranges.len()) }, examined];
    let search = RangeSearch { reader, container, path: &path, target: &target, wanted };
    // Every range is asked, even after one has declined, so that all the graphs get built.
    let found: Vec<_> =
        ranges.into_iter().map(|range| search.candidates(&collection.graphs, range)).collect::<Result<_>>()?;
    let candidates = found.into_iter().collect::<Option<Vec<_>>>().map(|found| found.concat());
    Ok(Some(Approximation { candidates, price }))
}

/// The path, the vector and the number of results of a query that a graph can serve.
fn approximate_search(collection: &Collection, block: &Block) -> Option<(Path, Point, usize)> {
    let [key] = block.order.as_slice() else { return None };
    let Expr::Call { name: vector::NAME | vector::SCORE, arguments, .. } = &key.value else { return None };
    let (path, metric) = (arguments[0].path()?, Metric::at(Site { arguments, dialect: &collection.dialect }).ok()?);
    let dimensions = collection.definition.approximate_vector_dimensions(&path)?;
    let wanted = usize::try_from(block.limit? + block.offset).ok()?;
    let asks_exact = arguments.get(2).is_some_and(|brute_force| brute_force.constant() != Some(ValueRef::Bool(false)));
    let is_served =
        collection.dialect.vector_metrics.get(&path) == Some(&metric) && key.descending == metric.is_similarity();
    let is_plain = block.takes_every_item() && !block.distinct && collection.container.order == Order::Insertion;
    let target = Point::new(arguments[1].constant()?, metric, dimensions)?;
    (is_served && is_plain && !asks_exact && wanted <= CANDIDATES / 2).then_some((path, target, wanted))
}

struct RangeSearch<'a> {
    reader: &'a Reader,
    container: &'a Container,
    path: &'a Path,
    target: &'a Point,
    wanted: usize,
}

impl RangeSearch<'_> {
    fn candidates(&self, graphs: &Graphs, range: &HashRange) -> Result<Option<Vec<Item>>> {
        let slot = graphs.0.lock().get(&(self.path.clone(), range.id)).cloned();
        let Some(slot) = slot else { return self.build(graphs, range).map(|()| None) };
        let Some(Some(graph)) = slot.get() else { return Ok(None) };
        let most_changes = graph.item_numbers.values.len() / STALE_SHARE + CANDIDATES;
        let changes = self.reader.latest_versions(self.container, range, graph.lsn)?.take(most_changes + 1);
        let mut items = changes.collect::<Result<Vec<_>, _>>()?;
        let changed: HashSet<_> = items.iter().map(Item::number).collect();
        let mut unchanged = 0;
        for nearest in
            graph.item_numbers.search(self.target, &mut Search::default()).filter(|one| !changed.contains(one.value))
        {
            let item = self.reader.get_by_number(self.container, *nearest.value)?;
            unchanged += usize::from(item.is_some());
            items.extend(item);
        }
        if changed.len() > most_changes || unchanged < self.wanted.min(graph.item_numbers.values.len()) {
            return self.build(graphs, range).map(|()| None);
        }
        Ok(Some(items))
    }

    /// Reads the range's vectors, and starts to link them. If they do not fit in memory, searches stay exact.
    fn build(&self, graphs: &Graphs, range: &HashRange) -> Result<()> {
        let (dimensions, lsn) = (self.target.components.len(), self.reader.head(self.container, range)?);
        let (mut points, mut numbers, mut memory) = (Vec::new(), Vec::new(), self.reader.budget().memory());
        let mut fits = true;
        let query = Query { hashes: Some(range.hashes()), ..Query::default() };
        for item in self.reader.query(self.container, &query, &Default::default())?.items {
            let item = item?;
            let Some(point) =
                self.path.get(item.body()).and_then(|vector| Point::new(vector, self.target.metric, dimensions))
            else {
                continue;
            };
            fits = memory.grow(dimensions * size_of::<f32>() + LINK_BYTES).is_ok();
            if !fits {
                break;
            }
            points.push(point);
            numbers.push(item.number());
        }
        let slot = Arc::new(OnceLock::new());
        let replaced = graphs.0.lock().insert((self.path.clone(), range.id), slot.clone());
        // Another request may have started the same build meanwhile.
        if let Some(building) = replaced.filter(|replaced| replaced.get().is_none()) {
            graphs.0.lock().insert((self.path.clone(), range.id), building);
            return Ok(());
        }
        let link = move || Graph {
            item_numbers: Builder::default().ef_search(CANDIDATES).seed(lsn).build(points, numbers),
            lsn,
            _memory: memory,
        };
        std::thread::Builder::new()
            .name("orrery-vectors".into())
            .spawn(move || _ = slot.set(fits.then(link)))
            .map_err(orrery_core::Error::from)?;
        Ok(())
    }
}
