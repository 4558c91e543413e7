//! Runs a SELECT: walks the selected keys from where the last page ended, and hands the rows that pass to a page.

use orrery_core::query::Condition;
use orrery_core::row::RowPartition;
use orrery_core::value::Value;
use orrery_core::{ByteRange, Item, Partition, Reader};
use smallvec::SmallVec;

use super::page::{Flow, Page, Resume};
use super::source::{self, Found, Source, row_values};
use super::{Call, feed};
use crate::catalog::Storage;
use crate::error::{Result, key_refused, require};
use crate::language::expression::{Bound, Scope};
use crate::language::plan::Keys;
use crate::language::plan::select::{Grouping, SelectPlan};
use crate::language::plan::test::BoundTest;
use crate::wire::request::Consistency;
use crate::wire::response::Rows;

/// Stepping over this many rows costs about as much as a seek.
const STEPS_PER_SEEK: usize = 16;

/// The rows that a SELECT's WHERE clause stands for, with its values bound.
pub struct Selected<'a> {
    /// Nothing for all those in `tokens`.
    pub partitions: Option<SmallVec<[Partition; 1]>>,
    pub tokens: ByteRange,
    clustering: Clustering,
    filters: Vec<BoundTest<'a>>,
}

enum Clustering {
    /// One row by its whole key, which is faster to get than to scan for.
    Row(SmallVec<[Value; 2]>),
    Ranges(Vec<ByteRange>),
}

pub async fn select(call: &Call<'_>, plan: &SelectPlan, bound: &Bound) -> Result<Rows> {
    require!(call.options.consistency != Consistency::Any, "ANY ConsistencyLevel is only supported for writes");
    let table = &*plan.table;
    let keys = Keys { table, restrictions: &plan.restrictions, scope: Scope::of(bound) };
    let selected = Selected::bind(plan, &keys)?;
    let condition = selected.index_condition(plan, &keys)?;
    let made = match table.storage {
        Storage::System(rows) => source::system_rows(rows, &keys, &call.adapter.schemas(), call.options.address)?,
        _ => Vec::new(),
    };
    // Cassandra does not refuse to page what it can see is empty.
    let selects_nothing = matches!(&selected.clustering, Clustering::Ranges(ranges) if ranges.is_empty());
    let page_size = call.options.page_size.filter(|_| !selects_nothing || !matches!(plan.grouping, Grouping::None));

    let read = |reader: &Reader| {
        if plan.feed_start.is_some() {
            return feed::page(reader, plan, &selected, bound, call.options);
        }
        let resume = call.options.paging_state.as_deref().map(Resume::decode).transpose()?;
        let source = Source { reader, table, condition: condition.clone(), fields: plan.fields.as_ref(), made: &made };
        let page = Page::new(reader, plan, bound, page_size, resume.as_ref())?;
        let mut walk = Walk {
            plan,
            selected: &selected,
            source,
            page,
            resume,
            partition: Vec::new(),
            head: None,
            has_rows: false,
            flow: Flow::Continue,
        };
        walk.all()?;
        walk.page.finish()
    };
    call.store.read(call.budget, read).await
}

impl<'a> Selected<'a> {
    fn bind(plan: &'a SelectPlan, keys: &Keys<'a>) -> Result<Selected<'a>> {
        let table = &*plan.table;
        let partition =
            |values| RowPartition::new(&table.container, values).map(RowPartition::into_partition).map_err(key_refused);
        let named = (!plan.restrictions.partition.is_empty()).then(|| keys.partitions()).transpose()?;
        let partitions = named.map(|keys| keys.into_iter().map(partition).collect::<Result<_>>()).transpose()?;
        let mut filters = keys.filters()?;
        for test in &plan.view_filters {
            filters.push(test.bind(&keys.scope)?);
        }
        let is_gettable = partitions.is_some() && matches!(table.storage, Storage::Rows) && plan.feed_start.is_none();
        let mut rows =
            if is_gettable && plan.restrictions.names_rows(table) { keys.clusterings()? } else { SmallVec::new() };
        let clustering = if rows.len() == 1 {
            Clustering::Row(rows.remove(0))
        } else {
            Clustering::Ranges(keys.clustering_ranges()?)
        };
        Ok(Selected { partitions, tokens: keys.token_range()?, clustering, filters })
    }

    /// Across partitions, an index of a clustering column also helps where its test narrows the keys.
    fn index_condition(&self, plan: &'a SelectPlan, keys: &Keys<'a>) -> Result<Condition> {
        if !plan.uses_index {
            return Ok(Condition::Always);
        }
        let clustering = plan.restrictions.clustering.iter().filter(|_| self.partitions.is_none());
        let clustering = clustering.map(|test| test.bind(&keys.scope)).collect::<Result<Vec<_>>>()?;
        Ok(Condition::all(
            self.filters.iter().chain(&clustering).filter_map(|test| source::index_condition(&plan.table, test)),
        ))
    }

    /// Whether a row that came from anywhere in the table has one of the selected clustering keys.
    pub fn has_clustering_of(&self, row: &Found) -> bool {
        let Clustering::Ranges(ranges) = &self.clustering else { return true };
        let clustering = &row.key()[row.partition().len() + 1..];
        ranges
            .partition_point(|range| range.starts_by(clustering))
            .checked_sub(1)
            .is_some_and(|at| ranges[at].contains(clustering))
    }

    /// Offers a row, or a head by itself, to the page if it passes the filters.
    pub fn offer(&self, page: &mut Page<'_>, plan: &SelectPlan, row: &Found, head: Option<&Item>) -> Result<Flow> {
        let only_counts = plan.fields.as_ref().is_some_and(Vec::is_empty);
        let values = if only_counts { SmallVec::new() } else { row_values(&plan.table, head, Some(row.body())) };
        if self.filters.iter().all(|filter| filter.passes(&plan.table, &values)) {
            page.accept(row, head, &values)
        } else {
            Ok(Flow::Continue)
        }
    }
}

struct Walk<'a, 'v> {
    plan: &'a SelectPlan,
    selected: &'a Selected<'v>,
    source: Source<'a>,
    page: Page<'a>,
    resume: Option<Resume<'a>>,
    /// The partition that the walk is in, its static cells, and whether it has shown a row.
    partition: Vec<u8>,
    head: Option<Item>,
    has_rows: bool,
    flow: Flow,
}

impl Walk<'_, '_> {
    fn all(&mut self) -> Result<()> {
        let Some(partitions) = &self.selected.partitions else { return self.ring() };
        let resumed = self
            .resume
            .as_ref()
            .map(|resume| partitions.iter().position(|partition| partition.bytes() == resume.partition()));
        let first = resumed.map_or(Ok(0), |found| found.ok_or_else(super::invalid_paging_state))?;
        for partition in partitions[first..].iter().filter(|partition| self.selected.tokens.contains(partition.bytes()))
        {
            if self.flow == Flow::Stop {
                break;
            }
            self.one_partition(partition)?;
            self.leave_partition()?;
        }
        Ok(())
    }

    fn one_partition(&mut self, partition: &Partition) -> Result<()> {
        let (reader, table, reversed) = (self.source.reader, self.source.table, self.plan.reversed);
        let head = if table.has_statics() { reader.statics(&table.container, partition)? } else { None };
        self.enter_partition(partition.bytes(), head);
        let remaining = self
            .resume
            .as_ref()
            .filter(|_| self.has_rows)
            .map_or(ByteRange::ALL, |resume| resume.remaining_keys(reversed));
        match &self.selected.clustering {
            Clustering::Row(_) if self.has_rows => {}
            Clustering::Row(values) => {
                // No row has a key that is too long to make.
                if let Ok(key) =
                    table.container.row_key(partition, &values.iter().map(Value::view).collect::<SmallVec<[_; 4]>>())
                    && let Some(row) = reader.get(&table.container, &key)?
                {
                    self.visit(&Found::Stored(row))?;
                }
            }
            Clustering::Ranges(ranges) => {
                let prefix = partition.row_prefix();
                for at in 0..ranges.len() {
                    let keys =
                        ranges[if reversed { ranges.len() - 1 - at } else { at }].under(&prefix).intersect(&remaining);
                    if self.flow != Flow::Continue || keys.is_empty() {
                        continue;
                    }
                    for row in self.source.scan(keys, reversed)? {
                        self.visit(&row?)?;
                        if self.flow != Flow::Continue {
                            break;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Walks all partitions in token order.
    fn ring(&mut self) -> Result<()> {
        let mut keys = self.selected.tokens.clone();
        if let Some(resume) = &self.resume {
            keys = keys.intersect(&resume.remaining_keys(false));
        }
        'seek: loop {
            let mut steps = 0;
            for found in self.source.scan(keys.clone(), false)? {
                let found = found?;
                if found.partition() != self.partition {
                    self.leave_partition()?;
                    if self.flow == Flow::Stop {
                        return Ok(());
                    }
                    steps = 0;
                    self.enter_partition(found.partition(), self.head_of(&found)?);
                }
                if self.flow == Flow::Continue && !found.is_head() && self.selected.has_clustering_of(&found) {
                    self.visit(&found)?;
                }
                steps += usize::from(self.flow == Flow::NextPartition);
                if self.flow == Flow::Stop {
                    return Ok(());
                } else if steps > STEPS_PER_SEEK {
                    keys = keys.intersect(&ByteRange::from_prefix(&self.partition, false));
                    continue 'seek;
                }
            }
            return self.leave_partition();
        }
    }

    /// The head of the partition whose first item this is.
    fn head_of(&self, first: &Found) -> Result<Option<Item>> {
        let Source { reader, table, .. } = self.source;
        if first.is_head() || !table.has_statics() {
            return Ok(first.item().filter(|_| first.is_head()).cloned());
        }
        Ok(reader.statics(&table.container, &table.container.partition_of(first.body())?)?)
    }

    fn enter_partition(&mut self, partition: &[u8], head: Option<Item>) {
        partition.clone_into(&mut self.partition);
        self.head = head;
        self.has_rows = self.resume.as_ref().is_some_and(|resume| resume.partition() == partition);
        self.flow = self.page.enter_partition(self.has_rows);
    }

    fn leave_partition(&mut self) -> Result<()> {
        if let Some(head) = self.head.clone().filter(|_| !self.has_rows && self.plan.shows_lone_statics) {
            self.visit(&Found::Stored(head))?;
        }
        self.head = None;
        Ok(())
    }

    fn visit(&mut self, row: &Found) -> Result<()> {
        self.has_rows = true;
        self.flow = self.selected.offer(&mut self.page, self.plan, row, self.head.as_ref())?;
        Ok(())
    }
}
