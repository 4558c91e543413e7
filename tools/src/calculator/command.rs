//! `orrery estimate`

use std::path::PathBuf;

use indicatif::HumanCount;

use super::{Estimate, Operation, Plan, Request, estimate, samples};
use crate::Result;
use crate::files::{self, Input, ReadOptions};
use crate::terminal::{self, wrapped};

#[derive(clap::Args)]
pub struct Options {
    /// Sample documents, as JSON, JSON Lines or CSV; - is standard input
    file: PathBuf,
    /// A JSON file with the indexing policy [default: every path is indexed]
    #[arg(id = "policy_file", long = "indexing-policy", value_name = "FILE")]
    policy_file: Option<PathBuf>,
    /// Print the estimate as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    reading: ReadOptions,
}

pub fn run(Options { file, policy_file, json, mut request, reading }: Options) -> Result<()> {
    let mut input = Input::open(&file, &reading)?;
    request.documents = samples(&mut input)?;
    request.indexing_policy = policy_file.as_deref().map(files::policy::read_indexing).transpose()?;
    let mut estimate = estimate(&request)?;
    estimate.notes.splice(..0, input.notes);
    if json { terminal::print_json(&estimate) } else { terminal::print(&report(&estimate)) }
}

fn report(estimate: &Estimate) -> String {
    let Estimate { ru_per_second, item_bytes, index_terms, cheapest, .. } = estimate;
    let operation = |Operation { name, per_second, charge, ru_per_second }: &Operation| {
        vec![name.to_string(), per_second.to_string(), format!("{charge:.2}"), format!("{ru_per_second:.1}")]
    };
    let plan = |plan: &Plan| {
        let costs = [plan.throughput_cost, plan.storage_cost, plan.monthly_cost];
        let costs = costs.map(|cost| if plan.unavailable.is_some() { "-".into() } else { format!("{cost:.2}") });
        let units = plan.provisioned.map_or("-".into(), |units| HumanCount(units as u64).to_string());
        [plan.name.into(), units].into_iter().chain(costs).collect()
    };
    let headings = |names: &[&str]| vec![names.iter().map(|name| name.to_string()).collect::<Vec<_>>()];
    let mut operations = headings(&["Operation", "Per second", "RU each", "RU/s"]);
    operations.extend(estimate.operations.iter().map(operation));
    let mut plans = headings(&["Plan", "RU/s to provision", "Throughput", "Storage", "Each month"]);
    plans.extend(estimate.plans.iter().map(plan));
    let refusals = estimate.plans.iter().filter_map(|plan| {
        plan.unavailable.as_ref().map(|reason| format!("The {} plan is ruled out: {reason}.", plan.name))
    });
    format!(
        "The workload takes {} RU/s at its peak. The cheapest plan is {cheapest}.\n\
         An item has {item_bytes:.0} bytes and {index_terms:.1} index terms on average.\n\n{}\n{}\n{}",
        HumanCount(ru_per_second.ceil() as u64),
        terminal::table(&operations),
        terminal::table(&plans),
        refusals.chain(estimate.notes.iter().cloned()).map(|note| wrapped("", &note)).collect::<String>()
    )
}
