//! The RU calculator. Sample documents are measured and priced by the code that charges for requests.

pub mod command;
mod plans;

use indicatif::ProgressBar;
use orrery_api_sql::planning;
use orrery_core::charge::Work;
pub use plans::{HourlyCosts, Plan, Prices};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::Result;
use crate::cosmos::Container;
use crate::files::{Input, Stop};
use crate::item::Path;

/// More add nothing to an average.
const MAX_SAMPLES: usize = 10_000;
const MAX_SAMPLE_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Consistency {
    Strong,
    BoundedStaleness,
    Session,
    ConsistentPrefix,
    Eventual,
}

#[derive(Deserialize, clap::Args)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    #[arg(skip)]
    pub documents: Vec<Json>,
    #[arg(skip)]
    pub indexing_policy: Option<Json>,
    /// Up to three paths, with commas between [default: the first sample's first property other than the id]
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    pub partition_key: Vec<String>,
    /// Point reads each second, at the peak, in the busiest region
    #[arg(long, value_name = "PER_SECOND", default_value_t)]
    pub reads: f64,
    /// New items each second
    #[arg(long, visible_alias = "writes", value_name = "PER_SECOND", default_value_t)]
    pub creates: f64,
    /// Replacements and patches each second
    #[arg(long, value_name = "PER_SECOND", default_value_t)]
    pub updates: f64,
    /// Deletions each second
    #[arg(long, value_name = "PER_SECOND", default_value_t)]
    pub deletes: f64,
    /// Queries each second that name one partition key
    #[arg(long, value_name = "PER_SECOND", default_value_t)]
    pub queries: f64,
    /// Queries each second that go to every partition
    #[arg(long, value_name = "PER_SECOND", default_value_t)]
    pub cross_partition_queries: f64,
    /// The items that one query reads
    #[arg(long, value_name = "ITEMS", default_value_t = Request::default().query_results)]
    pub query_results: u32,
    /// The indexed values that one update changes
    #[arg(long, value_name = "VALUES", default_value_t = Request::default().changed_values)]
    pub changed_values: u32,
    /// What the container holds
    #[arg(long, value_name = "GB", default_value_t)]
    pub storage_gb: f64,
    /// The regions that hold a copy
    #[arg(long, value_name = "COUNT", default_value_t = Request::default().regions)]
    pub regions: u32,
    /// Every region takes writes
    #[arg(long)]
    pub multi_write: bool,
    /// The level that reads ask for
    #[arg(long, value_name = "LEVEL", default_value = "session", ignore_case = true)]
    pub consistency: Consistency,
    /// The hours of each day that run at the peak
    #[arg(long, value_name = "HOURS", default_value_t = Request::default().peak_hours)]
    pub peak_hours: f64,
    /// The load in the other hours, as a part of the peak from 0 to 1
    #[arg(long, value_name = "PART", default_value_t = Request::default().off_peak_load)]
    pub off_peak_load: f64,
    #[command(flatten)]
    pub prices: Prices,
}

impl Default for Request {
    fn default() -> Request {
        Request {
            documents: Vec::new(),
            indexing_policy: None,
            partition_key: Vec::new(),
            reads: 0.0,
            creates: 0.0,
            updates: 0.0,
            deletes: 0.0,
            queries: 0.0,
            cross_partition_queries: 0.0,
            query_results: 10,
            changed_values: 1,
            storage_gb: 0.0,
            regions: 1,
            multi_write: false,
            consistency: Consistency::Session,
            peak_hours: 24.0,
            off_peak_load: 0.1,
            prices: Prices::default(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    /// At the peak, in each region.
    pub ru_per_second: f64,
    /// The means over the samples.
    pub item_bytes: f64,
    pub index_terms: f64,
    pub operations: Vec<Operation>,
    pub plans: Vec<Plan>,
    pub cheapest: &'static str,
    pub notes: Vec<String>,
    pub by_peak_hours: Vec<HourlyCosts>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub name: &'static str,
    pub per_second: f64,
    pub charge: f64,
    pub ru_per_second: f64,
}

/// The first items of a JSON, JSON Lines or CSV file.
pub fn read_samples(file_name: &str, bytes: &[u8]) -> Result<Vec<Json>> {
    samples(&mut Input::of_bytes(file_name, bytes)?)
}

fn samples(input: &mut Input<'_>) -> Result<Vec<Json>> {
    let (mut documents, mut bytes, mut list) = (Vec::new(), 0, None);
    input.read(&ProgressBar::hidden(), &mut |line, item| {
        documents.push(serde_json::from_str(item.text).map_err(|error| Stop::At(line, error.to_string()))?);
        bytes += item.text.len();
        list = (documents.len() == 1).then(|| item.wrapped_list()).flatten();
        Ok(documents.len() < MAX_SAMPLES && bytes < MAX_SAMPLE_BYTES)
    })?;
    let name = &input.name;
    input.notes.extend(list.map(|list| {
        format!("{name} is read as one document; if the documents are in its list '{list}', save that alone")
    }));
    Ok(documents)
}

pub fn estimate(request: &Request) -> Result<Estimate> {
    request.check()?;
    let documents = request.documents.iter().take(MAX_SAMPLES).map(with_text_id);
    let sizes = planning::measure(request.key_definition()?, request.indexing_policy.as_ref(), documents)?;
    let mean = |of: &dyn Fn(usize, usize) -> f64| {
        sizes.iter().map(|(bytes, terms)| of(*bytes, *terms)).sum::<f64>() / sizes.len() as f64
    };
    let is_strong = matches!(request.consistency, Consistency::Strong | Consistency::BoundedStaleness);
    let replicas_read = if is_strong { 2.0 } else { 1.0 };
    let write = |bytes, index_terms, replaces| Work::Write { bytes, index_terms, replaces }.units();
    let create = mean(&|bytes, terms| write(bytes, terms, false));
    // A changed value takes one term out of the index, and puts one in.
    let update = mean(&|bytes, terms| write(bytes, 2 * terms.min(request.changed_values as usize), true));
    let results = f64::from(request.query_results) * mean(&|bytes, _| Work::ItemExamined { bytes }.units());
    let query = |ranges| replicas_read * (Work::Query { ranges }.units() + results);
    let operations = |partitions| {
        let priced = [
            ("read", request.reads, replicas_read * mean(&|bytes, _| Work::PointRead { bytes }.units())),
            ("create", request.creates, create),
            ("update", request.updates, update),
            ("delete", request.deletes, create),
            ("query", request.queries, query(None)),
            ("cross-partition query", request.cross_partition_queries, query(Some(partitions))),
        ];
        priced.map(|(name, per_second, charge)| Operation {
            name,
            per_second,
            charge,
            ru_per_second: per_second * charge,
        })
    };
    let total = |operations: &[Operation]| operations.iter().map(|operation| operation.ru_per_second).sum::<f64>();
    // A fan-out costs more on more partitions, which may call for more partitions again.
    let mut partitions = 1;
    while let needed = plans::partitions(total(&operations(partitions)), request.storage_gb)
        && needed > partitions
    {
        partitions = needed;
    }
    let operations = operations(partitions);
    let ru_per_second = total(&operations);
    let plans = plans::compare(request, ru_per_second, request.peak_hours);
    let available = plans.iter().filter(|plan| plan.unavailable.is_none());
    Ok(Estimate {
        ru_per_second,
        item_bytes: mean(&|bytes, _| bytes as f64),
        index_terms: mean(&|_, terms| terms as f64),
        operations: operations.into(),
        cheapest: available.min_by(|a, b| a.monthly_cost.total_cmp(&b.monthly_cost)).map_or("manual", |plan| plan.name),
        plans: plans.into(),
        notes: request.notes(ru_per_second, partitions),
        by_peak_hours: plans::by_peak_hours(request, ru_per_second),
    })
}

/// A sample without an id is measured with a GUID, as SDKs make them.
fn with_text_id(document: &Json) -> String {
    let mut document = document.clone();
    if let Some(id) = document.as_object_mut().map(|object| object.entry("id").or_insert(Json::Null)) {
        *id = match id.take() {
            Json::Null => uuid::Uuid::max().to_string().into(),
            Json::Number(number) => number.to_string().into(),
            other => other,
        };
    }
    document.to_string()
}

impl Request {
    fn check(&self) -> Result<()> {
        const MOST: f64 = 1e9;
        let Prices { manual, autoscale, multi_write, serverless, storage } = self.prices;
        let rates = [self.reads, self.creates, self.updates, self.deletes, self.queries, self.cross_partition_queries];
        let mut amounts =
            rates.into_iter().chain([self.storage_gb, manual, autoscale, multi_write, serverless, storage]);
        let problem = if self.documents.is_empty() {
            "give at least one sample document"
        } else if !amounts.all(|amount| (0.0..=MOST).contains(&amount)) {
            "rates, storage and prices must be numbers from 0 to 1,000,000,000"
        } else if !(0.0..=24.0).contains(&self.peak_hours) || !(0.0..=1.0).contains(&self.off_peak_load) {
            "the peak hours must be from 0 to 24, and the off-peak load from 0 to 1"
        } else if self.regions == 0 {
            "there must be at least one region"
        } else if self.multi_write && self.regions > 1 && self.consistency == Consistency::Strong {
            "strong consistency cannot go with writes in several regions"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }

    /// The index terms of the key are part of a write's price. So it matters how many paths it has, and little which.
    fn key_definition(&self) -> Result<Json> {
        let given: Vec<Path> = self.partition_key.iter().map(|path| path.parse()).collect::<Result<_>>()?;
        for path in &given {
            let is_in = |document: &Json| path.steps.iter().try_fold(document, |value, step| value.get(step)).is_some();
            if *path != Path::id() && !self.documents.iter().any(is_in) {
                let names = self.documents[0].as_object().into_iter().flat_map(|first| first.keys());
                return Err(path.absence(names.map(String::as_str)));
            }
        }
        let is_fit = |(name, value): &(&String, &Json)| {
            *name != "id" && !name.starts_with('_') && (value.is_string() || value.is_i64())
        };
        let properties = self.documents[0].as_object().into_iter().flatten().filter(is_fit);
        let likely = properties
            .map(|(name, _)| Path { steps: vec![name.clone()] })
            .find(|path| path.to_string().parse().as_ref() == Ok(path));
        Ok(Container::key_definition(&if given.is_empty() { vec![likely.unwrap_or_else(Path::id)] } else { given }))
    }

    fn notes(&self, ru_per_second: f64, partitions: usize) -> Vec<String> {
        let idle = (ru_per_second == 0.0).then(|| "No operation has a rate, so the plans show their minimums.".into());
        let spread = (partitions > 1).then(|| {
            format!(
                "The load is taken to be even over {partitions} physical partitions. A hot key is throttled sooner."
            )
        });
        let regions =
            (self.regions > 1).then(|| format!("Each of the {} regions is billed for the same RU/s.", self.regions));
        [idle, spread, regions].into_iter().flatten().collect()
    }
}
