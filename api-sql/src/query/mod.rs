//! Runs queries, a page at a time.

pub mod cursors;
pub mod nearest;
mod pipeline;
mod rows;

use std::sync::Arc;

use base64::prelude::*;
use orrery_core::charge::Work;
use orrery_core::query::{Access, Position};
use orrery_core::value::{ClassOrder, Value, ValueRef, ordered};
use orrery_core::{Budget, Reader};
use orrery_net::json;
use pipeline::{Pipeline, Results, Source};
use rows::Environment;

use crate::collection::{Collection, Extent};
use crate::error::{Error, Result};
use crate::language::ast::Select;
use crate::language::compile::{Dialect, Parameters, compile};
use crate::language::diagnostic::Diagnostic;
use crate::language::parser::parse;
use crate::language::program::{Block, ResumePoint};
use crate::language::rank::Ranking;
use crate::wire::Rid;

const DEFAULT_PAGE_ITEMS: usize = 100;
/// The size of a page when the client leaves it to the server, and of a search, which SDKs read in one page.
const LARGE_PAGE_ITEMS: usize = 5_000;
pub const MAX_PAGE_BYTES: usize = 4 << 20;

/// A parsed query and its parameters.
pub struct Statement {
    text: String,
    pub select: Select,
    pub parameters: Parameters,
    resume_filter: Option<Value>,
}

impl Statement {
    pub fn new(text: &str) -> Result<Statement> {
        let select = parse(text).map_err(|fault| Error::bad_request(fault.report(text)))?;
        Ok(Statement { text: text.into(), select, parameters: Parameters::default(), resume_filter: None })
    }

    /// The query that a plain read of a feed stands for.
    pub fn everything() -> Statement {
        Statement::new("SELECT * FROM c").expect("the query is valid")
    }

    /// Reads `{"query": ..., "parameters": [{"name": ..., "value": ...}]}`, or a query's text alone.
    pub fn of(spec: ValueRef<'_>) -> Result<Statement> {
        let text = spec.get("query").unwrap_or(spec).as_str();
        let mut statement =
            Statement::new(text.ok_or_else(|| Error::invalid("the body has no 'query' that is a string."))?)?;
        for parameter in spec.get("parameters").and_then(ValueRef::as_sequence).into_iter().flatten() {
            let name = parameter.get("name").and_then(ValueRef::as_str).filter(|name| name.starts_with('@'));
            let name =
                name.ok_or_else(|| Error::invalid("a parameter's name must be a string that starts with '@'."))?;
            statement.parameters.extend(parameter.get("value").map(|value| (name.into(), Arc::new(value.to_value()))));
        }
        statement.resume_filter = spec.get("resumeFilter").filter(|filter| *filter != ValueRef::Null).map(Value::from);
        Ok(statement)
    }

    pub fn read(body: &[u8], content_type: Option<&str>) -> Result<Statement> {
        match content_type {
            Some(kind) if kind.starts_with("application/sql") => {
                Statement::new(str::from_utf8(body).map_err(Error::invalid)?)
            }
            _ => Statement::of(json::read(body)?.view()),
        }
    }

    fn refusal(&self, fault: Diagnostic) -> Error {
        Error::bad_request(fault.report(&self.text))
    }

    fn compile(&self, select: &Select, dialect: &Dialect) -> Result<Block> {
        compile(select, &self.parameters, dialect).map_err(|fault| self.refusal(fault))
    }

    /// Checks the query. A ranked one is compiled without the statistics that it needs to run.
    pub fn prepare(self, dialect: &Dialect) -> Result<Prepared> {
        let ranking = Ranking::of(&self.select, &self.parameters, dialect).map_err(|fault| self.refusal(fault))?;
        let mut block = match &ranking {
            Some(ranking) => self.compile_ranked(ranking, ValueRef::Null, dialect)?,
            None => self.compile(&self.select, dialect)?,
        };
        block.resume = self.resume_filter.as_ref().map(|filter| resume_point(filter.view(), &block)).transpose()?;
        Ok(Prepared { statement: self, block: Arc::new(block), ranking })
    }

    fn compile_ranked(&self, ranking: &Ranking, statistics: ValueRef<'_>, dialect: &Dialect) -> Result<Block> {
        Ok(Block { fusion: ranking.fusion(), ..self.compile(&ranking.lowered(&self.select, statistics), dialect)? })
    }
}

/// Reads `{"value": [...], "rid": ..., "exclude": ...}`. Among the values, an empty array stands for `undefined`.
fn resume_point(filter: ValueRef<'_>, block: &Block) -> Result<ResumePoint> {
    let values = filter.get("value").and_then(ValueRef::as_sequence);
    let values = values.filter(|values| !values.is_empty() && values.len() == block.order.len());
    let mut key = Vec::new();
    for (value, sort_key) in values
        .ok_or_else(|| Error::invalid("the resumeFilter needs a value for each sort key."))?
        .iter()
        .zip(&block.order)
    {
        if value.as_record().is_some() {
            return Err(Error::bad_request(
                "An ORDER BY over several partitions cannot resume at an array or an object.",
            ));
        }
        ordered::write_key(
            value.as_sequence().is_none().then_some(value),
            &ClassOrder::DEFAULT,
            sort_key.descending,
            &mut key,
        );
    }
    let item_number = filter.get("rid").and_then(|rid| Rid::parse(rid.as_str()?)?.child_number());
    Ok(ResumePoint { key, item_number, exclusive: filter.get("exclude") == Some(ValueRef::Bool(true)) })
}

pub struct Prepared {
    pub statement: Statement,
    pub block: Arc<Block>,
    pub ranking: Option<Ranking>,
}

/// Which page is wanted.
pub struct Paging {
    position: Position,
    size: Option<usize>,
    /// Orders the results of an unsorted query by the hashes of their partition keys.
    pub by_hash: bool,
}

impl Paging {
    /// A size of -1 leaves it to the server.
    pub fn new(continuation: Option<&str>, size: Option<i64>) -> Result<Paging> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(continuation.unwrap_or_default());
        let position = bytes.ok().and_then(|bytes| Position::from_bytes(&bytes).ok());
        let position =
            position.ok_or_else(|| Error::bad_request("Invalid Continuation Token: this server did not issue it."))?;
        let size = match size {
            None => None,
            Some(size @ 1..) => Some(size.min(i32::MAX.into()) as usize),
            Some(-1 | 0) => Some(LARGE_PAGE_ITEMS),
            Some(size) => return Err(Error::bad_request(format!("The page size {size} is neither positive nor -1."))),
        };
        Ok(Paging { position, size, by_hash: false })
    }

    pub fn size(&self) -> usize {
        self.size.unwrap_or(DEFAULT_PAGE_ITEMS)
    }

    fn size_for(&self, block: &Block) -> usize {
        self.size.unwrap_or(if block.is_search() { LARGE_PAGE_ITEMS } else { DEFAULT_PAGE_ITEMS })
    }
}

/// A query that has been started.
pub struct Run {
    results: Results,
    environment: Arc<Environment>,
    page_size: usize,
    pub access: Option<Access>,
    /// Whether every page would have to read all the input again, unless this run is kept for it.
    pub restarts: bool,
    pub fixed_price: Option<[Work; 2]>,
    /// The most items that one page has read.
    most_examined: u64,
}

pub struct Page {
    pub count: usize,
    pub continuation: Option<String>,
}

impl Prepared {
    /// Unless it is to be kept, the run may end after one page, which lets a sort hold only that.
    pub fn run(
        &self,
        reader: &Reader,
        collection: &Arc<Collection>,
        extent: &Extent,
        paging: &Paging,
        may_be_kept: bool,
    ) -> Result<Run> {
        let environment = Environment::new(reader.budget(), Some(collection));
        let source = || Source::Items { reader, extent };
        let block = match self.ranking.as_ref().filter(|ranking| ranking.needs_statistics()) {
            Some(ranking) => {
                let gathering =
                    self.statement.compile(&ranking.statistics_query(&self.statement.select), &collection.dialect)?;
                let mut run =
                    Run::start(&Arc::new(gathering), &environment, source(), &Paging::new(None, None)?, false)?;
                let statistics =
                    run.results.next().transpose()?.map(|row| environment.value_of(row)).unwrap_or_default();
                &Arc::new(self.statement.compile_ranked(ranking, statistics.view(), &collection.dialect)?)
            }
            None => &self.block,
        };
        Run::start(block, &environment, source(), paging, may_be_kept)
    }

    /// Runs the query over resources other than items.
    pub fn run_over(&self, resources: Arc<[Value]>, budget: &Budget, paging: &Paging) -> Result<Run> {
        Run::start(&self.block, &Environment::new(budget, None), Source::Resources(resources), paging, false)
    }
}

impl Run {
    fn start(
        block: &Arc<Block>,
        environment: &Arc<Environment>,
        source: Source<'_>,
        paging: &Paging,
        may_be_kept: bool,
    ) -> Result<Run> {
        let page_size = paging.size_for(block);
        let mut pipeline = Pipeline {
            environment,
            source,
            position: &paging.position,
            by_hash: paging.by_hash,
            may_be_kept,
            access: None,
            restarts: false,
            fixed_price: None,
        };
        // One row more tells whether there is another page.
        let results = pipeline.results(block, Some(page_size as u64 + 1))?;
        Ok(Run {
            results,
            environment: environment.clone(),
            page_size,
            access: pipeline.access,
            restarts: pipeline.restarts,
            fixed_price: pipeline.fixed_price,
            most_examined: 0,
        })
    }

    pub fn budget(&self) -> &Budget {
        &self.environment.budget
    }

    /// A kept run stays on its snapshot, so a cheap one is better started afresh.
    pub fn is_worth_keeping(&self) -> bool {
        const FEWEST_EXAMINED: u64 = 2_000;
        self.restarts && self.most_examined >= FEWEST_EXAMINED
    }

    /// Appends the next page as a JSON array.
    pub fn write_page(&mut self, out: &mut Vec<u8>) -> Result<Page> {
        let (start, mut count) = (out.len(), 0);
        out.push(b'[');
        while count < self.page_size
            && out.len() - start < MAX_PAGE_BYTES
            && let Some(result) = self.results.next().transpose()?
        {
            self.environment.write(&result, out);
            out.push(b',');
            count += 1;
        }
        json::close(b']', out);
        let continuation =
            self.results.continuation()?.map(|position| BASE64_URL_SAFE_NO_PAD.encode(position.to_bytes()));
        self.most_examined = self.most_examined.max(self.budget().usage().items_examined);
        Ok(Page { count, continuation })
    }
}
