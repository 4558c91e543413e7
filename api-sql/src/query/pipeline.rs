//! Stacks the core's streaming operators into a query. The closures carry the language's meaning.

use std::sync::{Arc, LazyLock};

use orrery_core::Reader;
use orrery_core::charge::Work;
use orrery_core::query::{self, Access, Position, Query, Stream};
use orrery_core::value::{Value, ValueCow, ordered};
use orrery_net::json;

use super::nearest;
use super::rows::{Environment, Output, Row};
use crate::collection::Extent;
use crate::error::{Error, Result};
use crate::language::block::{Group, MORE};
use crate::language::evaluate::Scope;
use crate::language::program::{Block, Expr, Grouping, Input};
use crate::language::{compare, condition, rank};

type Rows = Stream<'static, Row, Error>;
pub type Results = Stream<'static, Output, Error>;

/// What a query reads.
pub enum Source<'a> {
    Items {
        reader: &'a Reader,
        extent: &'a Extent,
    },
    /// Resources other than items. Each is bound as the document.
    Resources(Arc<[Value]>),
}

/// Builds the stream of one query.
pub struct Pipeline<'a> {
    pub environment: &'a Arc<Environment>,
    pub source: Source<'a>,
    pub position: &'a Position,
    pub by_hash: bool,
    /// Whether more than the wanted results may be read after all.
    pub may_be_kept: bool,
    /// How the core reached the items, once it has.
    pub access: Option<Access>,
    /// Whether resuming means reading all the input again.
    pub restarts: bool,
    /// What the query costs, if the work that it does depends on what the server has in memory.
    pub fixed_price: Option<[Work; 2]>,
}

impl Pipeline<'_> {
    /// `wanted` is how many results will be read at most, if that is known.
    pub fn results(&mut self, block: &Arc<Block>, wanted: Option<u64>) -> Result<Results> {
        let needed = wanted.into_iter().chain(block.limit).min().map(|rows| rows + block.offset);
        let mut results = if block.distinct { self.distinct(block)? } else { self.projected(block, needed)? };
        if block.offset > 0 {
            results = results.skip(block.offset);
        }
        Ok(match block.limit {
            Some(limit) => results.limit(limit),
            None => results,
        })
    }

    fn projected(&mut self, block: &Arc<Block>, needed: Option<u64>) -> Result<Results> {
        match &block.grouping {
            Some(grouping) if grouping.keys.is_empty() => self.total(block, grouping),
            Some(_) => self.groups(block),
            None => self.ungrouped(block, needed),
        }
    }

    fn distinct(&mut self, block: &Arc<Block>) -> Result<Results> {
        self.restarts = true;
        let environment = self.environment.clone();
        Ok(self.projected(block, None)?.distinct(move |result, key| {
            match result {
                Output::Value(value) => compare::write_key(Some(value.view()), key),
                item => compare::write_key(Some(environment.value_of(item.clone()).view()), key),
            }
            Ok(())
        }))
    }

    /// The block's input, and whether it comes in the block's order. Without joins, it has passed the filter.
    fn input(&mut self, block: &Arc<Block>, needed: Option<u64>) -> Result<(Rows, bool)> {
        let (environment, own) = (self.environment.clone(), block.clone());
        let passes = move |scope: &Scope<'_>| own.admits_input(scope);
        let rows = match (&block.input, &self.source, &self.environment.collection) {
            (Input::Container, Source::Items { reader, extent }, Some(collection)) => {
                let search = nearest::search(reader, collection, extent, block)?;
                self.fixed_price = search.as_ref().map(|search| search.price);
                let Some(items) = search.and_then(|search| search.candidates) else {
                    let hints = condition::hints(block, &collection.dialect);
                    let hints = Query { fields: block.fields_read(), by_hash: self.by_hash, ..hints };
                    let limit = needed.filter(|_| block.order.len() == hints.order.len());
                    let query = extent.restrict(hints, limit);
                    let selection = reader.query(&collection.container, &query, self.position)?;
                    self.access = Some(selection.access);
                    let rows = selection.items.refill(move |item, row: &mut Row| {
                        let is_given = environment.within_item(&item, &passes)?;
                        if is_given {
                            row.subject = Output::Item(item.into_owned());
                        }
                        Ok::<_, Error>(is_given)
                    });
                    return Ok((rows, selection.sorted));
                };
                self.access = Some(Access::Index(vec![("vector".into(), None)]));
                self.listed(items.into_iter().map(|item| Row::of(Output::Item(item))))
            }
            (Input::Container, Source::Resources(resources), _) => {
                let resources = resources.clone();
                self.listed((0..resources.len()).map(move |at| Row::of(Output::Value(resources[at].clone()))))
            }
            (Input::Results(inner), ..) => {
                let environment = environment.clone();
                self.results(inner, None)?
                    .project(move |result| Ok(Some(Row::of_variables(vec![environment.value_of(result)]))))
            }
            _ => self.listed([Row::default()].into_iter()),
        };
        Ok((rows.filter(move |row| environment.within(row, &passes)), false))
    }

    fn listed<T: Send + 'static>(&self, rows: impl Iterator<Item = T> + Send + 'static) -> Stream<'static, T, Error> {
        Stream::from_rows(&self.environment.budget, self.position, rows.map(Ok))
    }

    /// Runs `build` on the whole input. The position belongs to the list that is made from what it returns.
    fn drained<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        static START: LazyLock<Position> = LazyLock::new(Position::default);
        let position = std::mem::replace(&mut self.position, &START);
        let built = build(self);
        (self.position, self.restarts) = (position, true);
        built
    }

    /// The rows that pass the joins and the filter, and whether they come in the block's order.
    fn rows(&mut self, block: &Arc<Block>, needed: Option<u64>) -> Result<(Rows, bool)> {
        let (input, is_sorted) = self.input(block, needed)?;
        if block.joins.is_empty() {
            return Ok((input, is_sorted));
        }
        let (environment, block) = (self.environment.clone(), block.clone());
        let mut memory = environment.budget.memory();
        let joined = input.unnest(move |row| {
            memory.shrink(memory.used_bytes());
            let mut joined = Vec::new();
            let keep = |scope: &Scope<'_>| {
                let variables = scope.save();
                memory.grow(size_of::<Row>() + variables.iter().map(query::Row::size_bytes).sum::<usize>())?;
                joined.push(Ok(Row { subject: row.subject.clone(), variables }));
                MORE
            };
            let _ = environment.within(&row, |scope| block.for_each_row(scope, keep))?;
            Ok(joined.into_iter())
        });
        Ok((joined, is_sorted))
    }

    fn ungrouped(&mut self, block: &Arc<Block>, needed: Option<u64>) -> Result<Results> {
        let rows = match &block.fusion {
            Some(weights) => {
                let fused = self.drained(|pipeline| pipeline.fused(block, weights))?;
                self.listed(fused.into_iter())
            }
            None => match self.rows(block, needed)? {
                (rows, false) if self.by_hash || !block.order.is_empty() => self.sorted(block, rows, needed),
                (rows, _) => rows,
            },
        };
        let (environment, block) = (self.environment.clone(), block.clone());
        Ok(rows.project(move |row| match block.projection {
            Expr::Document => Ok(Some(row.subject)),
            _ => environment.within(&row, |scope| block.projection.evaluate(scope)?.map(presentable).transpose()),
        }))
    }

    fn sorted(&mut self, block: &Arc<Block>, mut rows: Rows, needed: Option<u64>) -> Rows {
        self.restarts = true;
        let needed = if self.may_be_kept { needed.and(block.limit).map(|limit| limit + block.offset) } else { needed };
        let (environment, block, by_hash) = (self.environment.clone(), block.clone(), self.by_hash);
        // Only the best rows are kept, so none of them may vanish afterwards.
        if needed.is_some() && !matches!(block.projection, Expr::Document | Expr::Object(_) | Expr::Id) {
            let (environment, block) = (environment.clone(), block.clone());
            rows = rows
                .filter(move |row| environment.within(row, |scope| Ok(block.projection.evaluate(scope)?.is_some())));
        }
        rows.sort(needed.map(|rows| rows as usize), move |row, key| {
            environment.within(row, |scope| block.write_sort_key(scope, key))?;
            // SDKs resume a merged order by comparing rids, in the direction of the first key.
            if let Output::Item(item) = &row.subject {
                if by_hash {
                    ordered::write_bytes(item.hash(), key);
                }
                let start = key.len();
                ordered::write_bytes(item.order_key(), key);
                if block.order.first().is_some_and(|first| first.descending) {
                    ordered::invert(&mut key[start..]);
                }
            }
            Ok(())
        })
    }

    /// The rows in the order of reciprocal rank fusion.
    fn fused(&mut self, block: &Arc<Block>, weights: &[f64]) -> Result<Vec<Row>> {
        let mut memory = self.environment.budget.memory();
        let (mut rows, mut scores) = (Vec::new(), Vec::new());
        for row in self.rows(block, None)?.0 {
            let row = row?;
            memory.grow(query::Row::size_bytes(&row))?;
            scores.push(self.environment.within(&row, |scope| rank::scores(&block.order, scope))?);
            rows.push(row);
        }
        let mut ranked: Vec<_> = rank::fuse(&scores, weights).into_iter().zip(rows).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(ranked.into_iter().map(|(_, row)| row).collect())
    }

    fn groups(&mut self, block: &Arc<Block>) -> Result<Results> {
        fn grouping(block: &Block) -> &Grouping {
            block.grouping.as_ref().expect("the block is grouped")
        }
        self.restarts = true;
        let [keyed, started, added] = std::array::from_fn(|_| (self.environment.clone(), block.clone()));
        let groups = self.rows(block, None)?.0.group(
            move |row, key| keyed.0.within(row, |scope| grouping(&keyed.1).write_key(scope, key)),
            move |row| started.0.within(row, |scope| grouping(&started.1).start(scope)),
            move |group, row| added.0.within(&row, |scope| grouping(&added.1).add(group, scope)),
        );
        Ok(self.project_groups(block, groups))
    }

    /// Aggregates without keys need no row to be kept, however many a join makes.
    fn total(&mut self, block: &Arc<Block>, grouping: &Grouping) -> Result<Results> {
        let group = match (&self.source, &self.environment.collection) {
            (Source::Items { reader, extent: Extent { partition, hashes: None } }, Some(collection))
                if block.only_counts_items() =>
            {
                grouping.counted(reader.count(&collection.container, partition.as_ref())?)
            }
            _ => {
                let (mut group, mut memory) = (grouping.whole(), self.environment.budget.memory());
                let mut add =
                    |scope: &Scope<'_>| memory.grow(grouping.add(&mut group, scope)?).map_err(Error::from).and(MORE);
                self.drained(|pipeline| pipeline.input(block, None))?.0.visit_all(|row| {
                    self.environment.within(&row, |scope| block.for_each_row_of_admitted(scope, &mut add)).map(drop)
                })?;
                group
            }
        };
        Ok(self.project_groups(block, self.listed([group].into_iter())))
    }

    fn project_groups(&self, block: &Arc<Block>, groups: Stream<'static, Group, Error>) -> Results {
        let (environment, block) = (self.environment.clone(), block.clone());
        groups.project(move |group| {
            block
                .project_group(group, &Scope::new(&*environment, None))?
                .map(|value| presentable(value.into()))
                .transpose()
        })
    }
}

fn presentable(value: ValueCow<'_>) -> Result<Output> {
    if let ValueCow::Owned(Value::F64(number)) = value
        && let Some(name) = json::non_finite_name(number)
    {
        return Err(Error::bad_request(format!("The query's result is {name}, which JSON cannot represent.")));
    }
    Ok(Output::Value(value.into_value()))
}
