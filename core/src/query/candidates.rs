//! The ways in which a container's keys and indexes could serve a query.

use std::hash::{Hash, Hasher};

use super::condition::Span;
use super::{Condition, Hint, Interval, Query};
use crate::catalog::{Container, Order};
use crate::index::terms::lane_of;
use crate::index::{BY_PARTITION, Index, IndexKind, Shape, Shapes, SortField};
use crate::value::{Class, ClassOrder, ClassSet, Path, ValueRef};
use crate::{ByteRange, Key, Partition};

/// Lists of values on several paths multiply. Beyond this, the later paths are not used.
const MAX_COMBINATIONS: usize = 4096;
/// No hash of a partition key is shorter.
const HASH_PREFIX_BYTES: usize = 4;
/// The classes that every language orders alike within themselves.
const NOT_PLAINLY_ORDERED: ClassSet = ClassSet::of(&[Class::Sequence, Class::Record, Class::Tagged]);
const NOT_IN_ALL_PATHS: ClassSet = ClassSet::of(&[Class::Missing, Class::Sequence, Class::Record]);
const IN_PARTITION_KEYS: ClassSet =
    ClassSet::of(&[Class::Missing, Class::Null, Class::Bool, Class::Number, Class::String]);

/// Some ranges of terms in one index, or in one lane of it.
#[derive(Clone, Debug)]
pub(super) struct Leg {
    pub source: Source,
    /// What its entries start with, before the term.
    pub prefix: Vec<u8>,
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Partitions,
    Vertices,
    /// By its place among the container's indexes, with the path of the lane if it has lanes.
    Index(usize, Option<Path>),
}

/// Legs that together hold every item of the query.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub legs: Vec<Leg>,
    /// If it gives the wanted order: whether it is read in reverse for that.
    pub sorts: Option<bool>,
    /// Whether it leaves any items out.
    pub selects: bool,
}

impl Candidate {
    fn of(leg: Leg) -> Candidate {
        Candidate { legs: vec![leg], sorts: None, selects: true }
    }

    /// All of a graph's vertices, in the container's order.
    pub fn vertices(container: &Container) -> Option<Candidate> {
        let prefix = container.vertex_index.as_ref().filter(|index| index.is_ready())?.id.to_be_bytes().into();
        Some(Candidate::of(Leg { source: Source::Vertices, prefix, spans: vec![Span::point(&[])] }))
    }

    /// Names it in a position. Never zero, which stands for the container's own order.
    pub fn id(&self) -> u32 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        self.legs.iter().for_each(|leg| leg.prefix.hash(&mut hasher));
        self.sorts.hash(&mut hasher);
        hasher.finish() as u32 | 1
    }

    /// The one term that it reads, whose entries are in the container's order.
    pub fn only_point(&self) -> Option<(&Leg, &[u8])> {
        match self.legs.as_slice() {
            [leg] if leg.spans.len() == 1 && leg.spans[0].is_point => Some((leg, &leg.spans[0].terms.start)),
            _ => None,
        }
    }

    /// A guess at how much it reads, for trying the likely ones first.
    fn rank(&self) -> (bool, std::cmp::Reverse<usize>) {
        let spans = || self.legs.iter().flat_map(|leg| &leg.spans);
        let bound_bytes = spans().map(|span| span.terms.start.len()).min().unwrap_or(usize::MAX);
        (!spans().all(|span| span.is_point), std::cmp::Reverse(bound_bytes))
    }
}

pub(super) struct Planner<'a> {
    pub container: &'a Container,
    pub query: &'a Query,
    pub conjuncts: Vec<&'a Condition>,
}

impl<'a> Planner<'a> {
    pub fn new(container: &'a Container, query: &'a Query, condition: &'a Condition) -> Planner<'a> {
        let mut conjuncts = Vec::new();
        condition.conjuncts(&mut conjuncts);
        Planner { container, query, conjuncts }
    }

    /// The keys of all items that can match, if the condition names them.
    pub fn keys(&self) -> Option<Vec<Key>> {
        let ids = self.equal_values(&Path::id(), true)?;
        let ids = ids.iter().flatten();
        if self.container.schema.is_some() {
            let partitions =
                self.partition_values().filter(|values| values.len() * ids.clone().count() <= MAX_COMBINATIONS)?;
            let keys = partitions.iter().flat_map(|values| ids.clone().map(|id| self.container.key(values, *id).ok()));
            return keys.collect();
        }
        if matches!(self.container.partition_key.as_slice(), [path] if path.is_id()) {
            return ids.map(|id| self.container.key(&[Some(*id)], *id).ok()).collect();
        }
        let partitions = match self.container.partition_key.is_empty() {
            true => vec![self.container.partition(&[]).ok()?],
            false => self
                .partitions()
                .filter(|found| found.len() == 1 || found.len() * ids.clone().count() <= MAX_COMBINATIONS)?,
        };
        partitions
            .iter()
            .flat_map(|partition| ids.clone().map(|id| self.container.key_in(partition, *id).ok()))
            .collect()
    }

    /// The partitions of all items that can match, if the query or its condition names them.
    pub fn partitions(&self) -> Option<Vec<Partition>> {
        if let Some(partition) = self.query.partition.as_ref().filter(|partition| !partition.bytes().is_empty()) {
            return Some(vec![partition.clone()]);
        }
        self.partition_values()?.iter().map(|values| self.container.partition(values).ok()).collect()
    }

    /// Each combination of values for as many leading paths of the partition key as have some.
    fn partition_values(&self) -> Option<Vec<Vec<Option<ValueRef<'a>>>>> {
        let mut combinations = vec![Vec::new()];
        for path in &self.container.partition_key {
            let Some(mut values) = self.equal_values(path, false) else { break };
            if self.container.parts_zeros(path) && values.iter().flatten().any(|value| value.as_f64() == Some(0.0)) {
                values.extend([0.0, -0.0].map(|zero| Some(ValueRef::F64(zero))));
            }
            if combinations.len() > 1 && combinations.len() * values.len() > MAX_COMBINATIONS {
                break;
            }
            let extended =
                combinations.iter().flat_map(|first| values.iter().map(|value| [first.as_slice(), &[*value]].concat()));
            combinations = extended.collect();
        }
        (combinations != [Vec::new()]).then_some(combinations)
    }

    fn equal_values(&self, path: &Path, nested_too: bool) -> Option<Vec<Option<ValueRef<'a>>>> {
        let value = |interval: &'a Interval| match interval {
            Interval::Missing => Some(None),
            Interval::Equal(value) => {
                Some(Some(value.view())).filter(|_| nested_too || !has_class(interval, NOT_PLAINLY_ORDERED))
            }
            _ => None,
        };
        self.intervals_on(path).find_map(|intervals| intervals.iter().map(value).collect())
    }

    /// The order keys of all items that can match, sorted.
    pub fn key_ranges(&self) -> Vec<ByteRange> {
        let partitions = |partitions: Vec<Partition>| {
            partitions.iter().map(|partition| Span { terms: partition.keys(), is_point: false }).collect()
        };
        let mut spans = match self.container.order {
            Order::Insertion => vec![Span::ALL],
            _ => self.partitions().map_or(vec![Span::ALL], |found| Span::tidy(partitions(found))),
        };
        if self.container.order == Order::Key {
            let paths = self.container.partition_key.iter().cloned().chain([Path::id()]);
            let fields: Vec<_> = paths.map(SortField::ascending).collect();
            let spans_on = |field: &SortField| {
                let in_key = |interval: &Interval| field.path.is_id() || has_class(interval, IN_PARTITION_KEYS);
                self.spans_on(field, &ClassOrder::DEFAULT, true, ClassSet::NONE, in_key)
            };
            spans = Span::intersect(&spans, &compound(&fields, spans_on).0);
        }
        // A token container's keys start with their hash.
        let hashes = self.query.hashes.iter().filter(|_| self.container.order == Order::Token);
        let limits = hashes.chain(&self.query.keys).fold(ByteRange::ALL, ByteRange::intersect);
        spans.into_iter().map(|span| span.terms.intersect(&limits)).filter(|range| !range.is_empty()).collect()
    }

    /// The likeliest first.
    pub fn candidates(&self, shapes: &Shapes) -> Vec<Candidate> {
        let mut found = Vec::new();
        if self.query.hint == Some(Hint::Scan) {
            return found;
        }
        self.push_index_candidates(shapes, &self.query.order, &mut found);
        if self.query.hint.is_none() && self.container.order == Order::Insertion {
            found.extend(self.by_partition());
        }
        found.sort_by_cached_key(Candidate::rank);
        found
    }

    fn by_partition(&self) -> Option<Candidate> {
        let span = |partition: &Partition| Span { is_point: partition.is_complete(), ..Span::point(partition.hash()) };
        let named = self.partitions().map(|partitions| Span::tidy(partitions.iter().map(span).collect()));
        let (sorts, selects) = (self.query.by_hash.then_some(false), named.is_some());
        let spans = named.or_else(|| {
            let ByteRange { start, end } = self.query.hashes.clone().unwrap_or(ByteRange::ALL);
            // An entry goes on after its hash, so it may lie beyond an end that its hash does not reach.
            let end = end.and_then(|end| ByteRange::to_prefix(&end[..end.len().min(HASH_PREFIX_BYTES)], true).end);
            sorts.map(|_| vec![Span { terms: ByteRange { start, end }, is_point: false }])
        })?;
        let leg = Leg { source: Source::Partitions, prefix: BY_PARTITION.to_be_bytes().into(), spans };
        Some(Candidate { legs: vec![leg], sorts, selects })
    }

    fn push_index_candidates(&self, shapes: &Shapes, order: &[SortField], found: &mut Vec<Candidate>) {
        for (at, index) in self.container.indexes.iter().enumerate().filter(|(_, index)| self.may_use(index)) {
            let classes = shapes.classes(index.id);
            let foreign = self.query.foreign.intersection(classes);
            let can_sort = index.classes == self.query.classes
                && classes.intersection(NOT_PLAINLY_ORDERED.union(foreign)) == ClassSet::NONE;
            let order = if can_sort { order } else { &[] };
            let prefix = index.id.to_be_bytes().to_vec();
            match &index.kind {
                IndexKind::Fields(fields) => {
                    let is_flat = shapes.is_regular(index.id, Shape::ONLY_LANE);
                    let spans_on = |field: &SortField| self.spans_on(field, &index.classes, is_flat, foreign, |_| true);
                    let (spans, fixed_fields, selects) = compound(fields, spans_on);
                    let sorts =
                        (0..=fixed_fields).find_map(|skipped| direction(&fields[skipped..], order)).filter(|_| is_flat);
                    if selects || sorts.is_some() || self.query.hint.is_some() {
                        found.push(Candidate {
                            legs: vec![Leg { source: Source::Index(at, None), prefix, spans }],
                            sorts,
                            selects,
                        });
                    }
                }
                IndexKind::Computed(_) => found.extend(self.conjuncts.iter().filter_map(|condition| match condition {
                    Condition::Terms(name, intervals) if *name == index.name => {
                        let spans =
                            Span::tidy(intervals.iter().map(|interval| interval.span(&index.classes, false)).collect());
                        Some(Candidate::of(Leg { source: Source::Index(at, None), prefix: prefix.clone(), spans }))
                    }
                    _ => None,
                })),
                IndexKind::AllPaths(_) => {
                    let sorted_path = if let [only] = order { Some(&only.path) } else { None };
                    for path in self.paths(sorted_path) {
                        // A step of digits may be a position, and the index has no lanes for those.
                        if !index.covers(path) || path.0[1..].iter().any(|step| step.parse::<usize>().is_ok()) {
                            continue;
                        }
                        let is_regular = shapes.is_regular(index.id, lane_of(path));
                        let is_held =
                            |interval: &Interval| interval.class().is_some() && !has_class(interval, NOT_IN_ALL_PATHS);
                        let spans = self.spans_on(
                            &SortField::ascending(path.clone()),
                            &index.classes,
                            is_regular,
                            foreign,
                            is_held,
                        );
                        let has_all_items = is_regular || spans.is_some() && self.query.single_valued;
                        let sorts = (sorted_path == Some(path) && has_all_items).then(|| order[0].descending);
                        if spans.is_some() || sorts.is_some() {
                            let (source, selects) = (Source::Index(at, Some(path.clone())), spans.is_some());
                            let prefix = [prefix.as_slice(), &lane_of(path).to_be_bytes()].concat();
                            let leg = Leg { source, prefix, spans: spans.unwrap_or(vec![Span::ALL]) };
                            found.push(Candidate { legs: vec![leg], sorts, selects });
                        }
                    }
                }
            }
        }
        for condition in &self.conjuncts {
            let Condition::Any(branches) = condition else { continue };
            let best_legs = |branch| {
                let mut found = Vec::new();
                Planner::new(self.container, self.query, branch).push_index_candidates(shapes, &[], &mut found);
                found.into_iter().filter(|found| found.selects).min_by_key(Candidate::rank).map(|best| best.legs)
            };
            let legs: Option<Vec<_>> = branches.iter().map(best_legs).collect();
            found.extend(legs.map(|legs| Candidate { legs: legs.concat(), sorts: None, selects: true }));
        }
    }

    fn may_use(&self, index: &Index) -> bool {
        index.is_ready()
            && (index.filter.is_none() || self.query.partial_indexes.contains(&index.name))
            && self.query.hint.as_ref().is_none_or(|hint| matches!(hint, Hint::Index(name) if *name == index.name))
    }

    /// The paths that the condition restricts, and one more.
    fn paths(&self, extra: Option<&'a Path>) -> impl Iterator<Item = &'a Path> {
        let restricted = self
            .conjuncts
            .iter()
            .filter_map(|condition| if let Condition::Within(path, _) = condition { Some(path) } else { None });
        let mut paths: Vec<_> = restricted.chain(extra).filter(|path| !path.0.is_empty()).collect();
        paths.sort();
        paths.dedup();
        paths.into_iter()
    }

    fn intervals_on(&self, path: &Path) -> impl Iterator<Item = &'a [Interval]> {
        self.conjuncts.iter().filter_map(move |condition| match condition {
            Condition::Within(other, intervals) if other == path => Some(intervals.as_slice()),
            _ => None,
        })
    }

    /// The terms that the condition allows in one field, if it restricts it in a way that the index `holds`.
    fn spans_on(
        &self,
        field: &SortField,
        classes: &ClassOrder,
        is_flat: bool,
        foreign: ClassSet,
        holds: impl Fn(&Interval) -> bool,
    ) -> Option<Vec<Span>> {
        // An id that is a sequence is indexed by its elements.
        let holds = |interval| {
            holds(interval) && !(field.path.is_id() && has_class(interval, ClassSet::of(&[Class::Sequence])))
        };
        let spans_of = |intervals: &[Interval]| {
            Span::tidy(intervals.iter().map(|interval| interval.span(classes, field.descending)).collect())
        };
        let lists = self.intervals_on(&field.path).filter(|intervals| intervals.iter().all(holds)).map(spans_of);
        let mut spans = match is_flat || self.query.single_valued {
            true => lists.reduce(|left, right| Span::intersect(&left, &right)),
            false => lists.min_by_key(|spans| !spans.iter().all(|span| span.is_point)),
        }?;
        if foreign != ClassSet::NONE && !field.path.is_id() {
            spans.extend(foreign.iter().map(|class| Interval::Class(class).span(classes, field.descending)));
            spans = Span::tidy(spans);
        }
        Some(spans)
    }
}

fn has_class(interval: &Interval, classes: ClassSet) -> bool {
    interval.class().is_some_and(|class| classes.contains(class))
}

/// The terms of a compound key: points on leading fields, then anything on one more. Also gives how many leading
/// fields have just one value, and whether any field is restricted.
fn compound(fields: &[SortField], spans_on: impl Fn(&SortField) -> Option<Vec<Span>>) -> (Vec<Span>, usize, bool) {
    let mut spans = vec![Span::point(&[])];
    let (mut used_fields, mut fixed_fields) = (0, 0);
    for next in fields.iter().map_while(spans_on) {
        if !spans.iter().all(|span| span.is_point) || spans.len() > 1 && spans.len() * next.len() > MAX_COMBINATIONS {
            break;
        }
        let extend = |first: &Span| {
            next.iter()
                .map(|span| Span { terms: span.terms.under(&first.terms.start), is_point: span.is_point })
                .collect::<Vec<_>>()
        };
        spans = spans.iter().flat_map(extend).collect();
        used_fields += 1;
        fixed_fields += usize::from(matches!(spans.as_slice(), [only] if only.is_point));
    }
    spans.iter_mut().for_each(|span| span.is_point &= used_fields == fields.len());
    (spans, fixed_fields, used_fields > 0)
}

/// If the fields start with the wanted order or with its reverse: whether it is the reverse.
fn direction(fields: &[SortField], order: &[SortField]) -> Option<bool> {
    let reverse = fields.first()?.descending != order.first()?.descending;
    let follows = |(field, wanted): (&SortField, &SortField)| {
        field.path == wanted.path && (field.descending != wanted.descending) == reverse
    };
    (fields.len() >= order.len() && fields.iter().zip(order).all(follows)).then_some(reverse)
}
