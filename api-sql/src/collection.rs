//! A container as this API sees it, whichever API made it.
//!
//! A container without a partition key hashes its items' ids, so it shows as partitioned by `/id`. There a key that is
//! not a string stands for the whole container.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use orrery_core::identity::{ID, text_to_id};
use orrery_core::partition::{HashRange, Partitioner, RangeId};
use orrery_core::query::Query;
use orrery_core::value::{Path, RecordRef, Value, ValueRef};
use orrery_core::{ByteRange, Container, Item, Key, Partition};
use orrery_net::http::StatusCode;
use orrery_net::json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smallvec::SmallVec;

use crate::error::{Error, Result, substatus};
use crate::language::compare::same;
use crate::language::compile::Dialect;
use crate::mapping::{Home, shown_id};
use crate::query::nearest::Graphs;
use crate::resources::children::{self, Script};
use crate::resources::definition::Definition;
use crate::wire::{JAVASCRIPT_SDK, Kind, Link, Options, PYTHON_SDK, Rid};

const MAX_KEY_VALUE_BYTES: usize = 2048;
pub const ESCAPED_IN_HEADER: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// All that is derived from one version of a container's definition.
pub struct Collection {
    pub container: Arc<Container>,
    pub definition: Definition,
    pub dialect: Dialect,
    pub home: Home,
    /// The paths of the partition key as clients see it.
    pub key_paths: Vec<Path>,
    /// The ranges as clients see them. SDKs would route a key of a table in token order wrongly, so it shows as one.
    pub ranges: Vec<HashRange>,
    /// Its link by names, fit for a header.
    pub name_header: String,
    pub rid_header: String,
    pub graphs: Graphs,
    /// The highest log number in a session token that this gateway has issued for it.
    pub highest_issued_lsn: AtomicU64,
    scripts: Vec<(Kind, Script)>,
}

/// The values of a partition key, or the first few of them, as clients write them. `None` is an absent property.
#[derive(Clone, Debug)]
pub struct PartitionKey(pub SmallVec<[Option<Value>; 1]>);

/// The part of a container that a request covers.
#[derive(Default)]
pub struct Extent {
    pub partition: Option<Partition>,
    pub hashes: Option<ByteRange>,
}

pub fn key_mismatch() -> Error {
    let message = "PartitionKey extracted from document doesn't match the one specified in the header. Partition key \
        provided either doesn't correspond to definition in the collection or doesn't match partition key field values \
        specified in the document.";
    Error::bad_request(message).with_substatus(substatus::PARTITION_KEY_MISMATCH)
}

pub fn range_gone() -> Error {
    Error::new(StatusCode::GONE, "The partition key range has been split.").with_substatus(substatus::RANGE_GONE)
}

impl PartitionKey {
    pub fn parse(text: &str) -> Result<PartitionKey> {
        let key = json::read(text.as_bytes()).ok().and_then(|key| PartitionKey::of(key.view()));
        key.ok_or_else(|| Error::bad_request("The partition key must be a JSON array of primitive values."))
    }

    fn of(array: ValueRef<'_>) -> Option<PartitionKey> {
        // This is how the Python SDK writes a key of no values.
        let array = array
            .as_sequence()?
            .get(0)
            .filter(|only| only.as_sequence().is_some_and(|inner| inner.is_empty()))
            .unwrap_or(array);
        let component = |value| match value {
            ValueRef::Record(record) => record.is_empty().then_some(None),
            ValueRef::Sequence(_) => None,
            primitive => Some(Some(primitive.to_value())),
        };
        array.as_sequence()?.iter().map(component).collect::<Option<_>>().map(PartitionKey)
    }

    pub fn starts_with(&self, prefix: &PartitionKey) -> bool {
        let alike = |(a, b): (&Option<Value>, &Option<Value>)| {
            a.as_ref().zip(b.as_ref()).map_or(a == b, |(a, b)| same(a.view(), b.view()))
        };
        self.0.len() >= prefix.0.len() && self.0.iter().zip(&prefix.0).all(alike)
    }

    pub fn check_size(&self) -> Result<()> {
        if self.0.iter().flatten().filter_map(Value::as_str).any(|text| text.len() > MAX_KEY_VALUE_BYTES) {
            return Err(Error::bad_request(format!("A partition key value may take {MAX_KEY_VALUE_BYTES} bytes.")));
        }
        Ok(())
    }
}

impl Extent {
    pub fn restrict(&self, hints: Query, limit: Option<u64>) -> Query {
        Query { partition: self.partition.clone(), hashes: self.hashes.clone(), limit, ..hints }
    }

    pub fn contains(&self, item: &Item) -> bool {
        self.partition.as_ref().is_none_or(|partition| item.partition_bytes().starts_with(partition.bytes()))
            && self.hashes.as_ref().is_none_or(|hashes| hashes.contains(item.hash()))
    }

    pub fn is_whole(&self) -> bool {
        self.partition.is_none() && self.hashes.is_none()
    }

    /// The ranges that may hold its items.
    pub fn ranges<'c>(&self, container: &'c Container) -> impl Iterator<Item = &'c HashRange> {
        let of_partition = ByteRange::prefix(self.partition.as_ref().map_or(&[], Partition::hash));
        let hashes = of_partition.intersect(self.hashes.as_ref().unwrap_or(&ByteRange::ALL));
        container.ranges.iter().filter(move |range| !range.hashes().intersect(&hashes).is_empty())
    }
}

impl Collection {
    pub fn new(container: Arc<Container>) -> Result<Collection> {
        let definition = Definition::of(&container)?;
        let rid = Rid::container(&container);
        let escaped = |name| utf8_percent_encode(name, ESCAPED_IN_HEADER);
        Ok(Collection {
            dialect: definition.dialect()?,
            definition,
            home: Home { rid, link: format!("dbs/{}/colls/{rid}/", Rid::database(container.database_id)) },
            key_paths: if container.partition_key.is_empty() {
                vec![Path::id()]
            } else {
                container.partition_key.clone()
            },
            ranges: match container.partitioner {
                Partitioner::Token => HashRange::even(Partitioner::Token, 1),
                _ => container.ranges.clone(),
            },
            name_header: format!("dbs/{}/colls/{}", escaped(&container.database), escaped(&container.name)),
            rid_header: rid.to_string(),
            graphs: Graphs::default(),
            highest_issued_lsn: AtomicU64::new(0),
            scripts: children::scripts(&container.annotations)?,
            container,
        })
    }

    pub fn range(&self, id: RangeId) -> Option<&HashRange> {
        self.ranges.iter().find(|range| range.id == id)
    }

    /// Whether clients see other ranges than the container has.
    pub fn hides_ranges(&self) -> bool {
        self.ranges.len() != self.container.ranges.len()
    }

    pub fn script(&self, kind: Kind, name_or_rid: &str) -> Option<&Script> {
        let of_kind = || self.scripts.iter().filter(|(own, _)| *own == kind).map(|(_, script)| script);
        of_kind().find(|script| script.id == name_or_rid).or_else(|| of_kind().find(|script| script.rid == name_or_rid))
    }

    /// Whether the link names this container, or something in it.
    pub fn is_named_by(&self, link: &Link<'_>) -> bool {
        let (database, container) = (link.name(0), link.name(1));
        let by_name = database == self.container.database && container == self.container.name;
        matches!(link.steps.get(1), Some((Kind::Containers, _)))
            && (by_name || link.has_rids() && container == self.rid_header)
    }

    /// Reads the key that a request or one of its operations names.
    pub fn read_key(&self, text: &str) -> Result<PartitionKey> {
        let mut key = PartitionKey::parse(text)?;
        if key.0.is_empty() && (self.definition.has_system_key() || self.is_keyless()) {
            key.0.push(None);
        }
        if key.0.len() > self.key_paths.len() { Err(key_mismatch()) } else { Ok(key) }
    }

    fn is_keyless(&self) -> bool {
        self.container.partition_key.is_empty()
    }

    /// The key of a stored body.
    pub fn key_of(&self, body: RecordRef<'_>) -> PartitionKey {
        let component = |path: &Path| {
            let value = path.get(body).map(|value| if path.is_id() { shown_id(value) } else { value.plain() })?;
            value.view().as_record().is_none().then(|| value.into_value())
        };
        PartitionKey(self.key_paths.iter().map(component).collect())
    }

    /// Fails unless a body that is to be written has the key that the request named.
    pub fn check_key(&self, key: &PartitionKey, body: RecordRef<'_>) -> Result<()> {
        key.check_size()?;
        let is_fine = if self.is_keyless() {
            self.only_id(key).is_none_or(|id| body.get(ID) == Some(id.view()))
        } else if self.container.schema.is_some() {
            // A row's key columns may come from its id, and are compared in their own types once it is complete.
            key.0.len() == self.key_paths.len()
        } else {
            key.0.len() == self.key_paths.len() && self.key_of(body).starts_with(key)
        };
        if is_fine { Ok(()) } else { Err(key_mismatch()) }
    }

    /// The id that a key stands for in a container without a partition key.
    fn only_id(&self, key: &PartitionKey) -> Option<Value> {
        key.0.first()?.as_ref()?.as_str().map(text_to_id)
    }

    /// Runs `work` with the key's values as the core takes them.
    fn with_stored<T>(&self, key: &PartitionKey, work: impl FnOnce(&[Option<ValueRef<'_>>]) -> T) -> T {
        let pairs = || self.container.partition_key.iter().zip(&key.0);
        let id = pairs().find(|(path, _)| path.is_id()).and_then(|(_, text)| text.as_ref()?.as_str()).map(text_to_id);
        let stored =
            pairs().map(|(path, value)| id.as_ref().filter(|_| path.is_id()).or(value.as_ref()).map(Value::view));
        work(&stored.collect::<SmallVec<[_; 3]>>())
    }

    /// Nothing if no item can have this key and id.
    pub fn item_key(&self, key: &PartitionKey, id: &str) -> Result<Option<Key>> {
        if key.0.len() != self.key_paths.len() {
            return Err(key_mismatch());
        }
        let id = text_to_id(id);
        if self.is_keyless() && self.only_id(key).is_some_and(|only| only != id) {
            return Ok(None);
        }
        match self.with_stored(key, |values| self.container.key(values, id.view())) {
            Err(orrery_core::Error::RuleViolation { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub fn extent_of(&self, key: &PartitionKey) -> Result<Extent> {
        if self.is_keyless() {
            let item = self.only_id(key).map(|id| self.container.key(&[], id.view())).transpose()?;
            return Ok(Extent { partition: None, hashes: item.map(|item| ByteRange::prefix(item.hash())) });
        }
        match self.with_stored(key, |values| (!values.is_empty()).then(|| self.container.partition(values))).transpose()
        {
            // The value does not fit the column's type, so no row has it.
            Err(orrery_core::Error::RuleViolation { .. }) => {
                Ok(Extent { partition: None, hashes: Some(ByteRange::EMPTY) })
            }
            partition => Ok(Extent { partition: partition?, hashes: None }),
        }
    }

    /// The range that a request names, as `id` or as `container rid,id`.
    pub fn named_range(&self, options: &Options<'_>) -> Result<Option<&HashRange>> {
        let Some(text) = options.range_id().text else { return Ok(None) };
        let id = text.rsplit(',').next().and_then(|id| id.parse().ok()).ok_or_else(|| options.range_id().invalid())?;
        self.range(id).map(Some).ok_or_else(range_gone)
    }

    /// The hashes of the range that a request names.
    ///
    /// Told that a range of a merged query is gone, the Python SDK repeats its results, and the JavaScript SDK asks
    /// again for ever. So their queries may go on naming a retired range, which stands for all that it was split into.
    pub fn named_hashes(&self, options: &Options<'_>) -> Result<Option<ByteRange>> {
        let gone = match self.named_range(options) {
            Ok(range) => return Ok(range.map(HashRange::hashes)),
            Err(error) => error,
        };
        let is_merging = options.wants_query()
            && options.end_hash().text.is_none()
            && (options.is_from(PYTHON_SDK) || options.is_from(JAVASCRIPT_SDK));
        let id = options.range_id().parse::<RangeId>().ok().flatten().filter(|_| is_merging);
        let mut heirs = self.ranges.iter().filter(|range| id.is_some_and(|id| range.parents.contains(&id)));
        let (first, last) = heirs.next().zip(heirs.next_back()).ok_or(gone)?;
        Ok(Some(ByteRange { start: first.start.clone(), end: Some(last.end.clone()) }))
    }

    /// What the key, the range and the bounds of a request cover together.
    pub fn extent(&self, key: Option<&PartitionKey>, options: &Options<'_>) -> Result<Extent> {
        let mut extent = key.map_or(Ok(Extent::default()), |key| self.extent_of(key))?;
        let [start, end] = [options.start_hash(), options.end_hash()]
            .map(|bound| bound.text.map(|text| hex::decode(text).map_err(|_| bound.invalid())).transpose());
        let mut bounds = ByteRange { start: start?.unwrap_or_default(), end: end? };
        // Equal bounds name one hash.
        if bounds.end.as_ref() == Some(&bounds.start) {
            bounds = ByteRange::prefix(&bounds.start);
        }
        if self.container.partitioner == Partitioner::Token && !covers_all(&bounds) {
            // These bounds come from hashing a key as Azure does, which is not how such a table's rows are placed.
            key.ok_or_else(|| {
                Error::bad_request("A table in token order is read whole or by its full partition key.")
            })?;
            bounds = ByteRange::ALL;
        }
        let parts = self.named_hashes(options)?.into_iter().chain(extent.hashes.take());
        let hashes = parts.fold(bounds, |hashes, part| hashes.intersect(&part));
        Ok(Extent { hashes: Some(hashes).filter(|hashes| !covers_all(hashes)), ..extent })
    }
}

fn covers_all(hashes: &ByteRange) -> bool {
    hashes.start.is_empty() && hashes.end.as_ref().is_none_or(|end| end.first() == Some(&0xff))
}
