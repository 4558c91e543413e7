//! The last steps that report on a traversal: `profile()`, `explain()` and Cosmos DB's `executionProfile()`.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Builder, Step};
use crate::error::Result;
use crate::graph::Fetches;
use crate::language::traversal::{Context, Operator, Pipeline, Traverser, Upstream};
use crate::object::{Bytecode, Instruction, Metrics, Object, StepMetrics};

pub fn is_report(name: &str) -> bool {
    matches!(name, "profile" | "explain" | "executionProfile")
}

/// Separates a final report step from the steps that it is about.
pub fn split_report(instructions: &[Instruction]) -> (Option<&str>, &[Instruction]) {
    match instructions {
        [steps @ .., last] if is_report(&last.name) && last.args.is_empty() => (Some(&last.name), steps),
        all => (None, all),
    }
}

/// What left one step, and what that step and all before it spent.
#[derive(Clone, Default)]
struct Reading {
    metrics: StepMetrics,
    fetches: Fetches,
}

struct Probe(Rc<RefCell<Reading>>);

impl Operator for Probe {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        let (started, fetched) = (Instant::now(), cx.graph.fetches());
        let traverser = input.next(cx)?;
        let Reading { metrics, fetches } = &mut *self.0.borrow_mut();
        metrics.time += started.elapsed();
        fetches.items += cx.graph.fetches().items - fetched.items;
        fetches.bytes += cx.graph.fetches().bytes - fetched.bytes;
        if let Some(traverser) = &traverser {
            metrics.traversers += 1;
            metrics.elements = metrics.elements.saturating_add(traverser.bulk);
        }
        Ok(traverser)
    }
}

pub fn report(kind: &str, bytecode: &Bytecode, steps: &[Step], builder: &mut Builder) -> Result<Object> {
    if kind == "explain" {
        builder.pipeline(steps)?;
        let plan: Vec<String> = steps.iter().map(Step::to_string).collect();
        return Ok(format!("Original Traversal {bytecode}\nFinal Traversal    [{}]", plan.join(", ")).into());
    }
    let readings = measure(steps, builder)?;
    let metrics = Metrics { steps: readings.iter().map(|reading| reading.metrics.clone()).collect() };
    if kind == "profile" {
        return Ok(Object::Metrics(Arc::new(metrics)));
    }
    let millis = |time: Duration| Object::Double(time.as_secs_f64() * 1e3);
    let count = |count: u64| Object::Long(count as i64);
    let described = steps.iter().zip(&readings).map(|(step, Reading { metrics: own, fetches })| {
        let store_operation = Object::record([
            ("fanoutFactor", count(builder.cx.graph.partition_count())),
            ("count", count(fetches.items)),
            ("size", count(fetches.bytes)),
            ("time", millis(own.time)),
        ]);
        let fields = [
            ("name", cosmos_operator(step).into()),
            ("time", millis(own.time)),
            ("annotations", Object::record([("percentTime", metrics.percent(own).into())])),
            ("counts", Object::record([("resultCount", count(own.elements))])),
        ];
        Object::record(
            fields.into_iter().chain((fetches.items > 0).then(|| ("storeOps", vec![store_operation].into()))),
        )
    });
    Ok(Object::record([
        ("gremlin", bytecode.to_string().into()),
        ("totalTime", millis(metrics.time())),
        ("metrics", described.collect()),
    ]))
}

/// Runs the steps to their end, and returns what each one spent by itself.
fn measure(steps: &[Step], builder: &mut Builder) -> Result<Vec<Reading>> {
    let (mut operators, mut probes) = (Vec::new(), Vec::new());
    for step in steps {
        let reading = Rc::new(RefCell::new(Reading::default()));
        reading.borrow_mut().metrics.name = step.to_string();
        builder.add_operators(step, &mut operators)?;
        operators.push(Box::new(Probe(reading.clone())));
        probes.push(reading);
    }
    let mut pipeline = Pipeline::new(operators);
    pipeline.feed(super::origin(builder.cx));
    while pipeline.next(builder.cx)?.is_some() {}

    let mut readings: Vec<Reading> = probes.iter().map(|reading| reading.take()).collect();
    for at in (1..readings.len()).rev() {
        let (time, fetches) = (readings[at - 1].metrics.time, readings[at - 1].fetches);
        let own = &mut readings[at];
        own.metrics.time = own.metrics.time.saturating_sub(time);
        own.fetches = Fetches { items: own.fetches.items - fetches.items, bytes: own.fetches.bytes - fetches.bytes };
    }
    Ok(readings)
}

/// The name that Cosmos DB gives the operator for a step.
fn cosmos_operator(step: &Step) -> &'static str {
    match step.name.as_str() {
        "V" => "GetVertices",
        "E" | "outE" | "inE" | "bothE" => "GetEdges",
        "out" | "in" | "both" | "outV" | "inV" | "bothV" | "otherV" => "GetNeighborVertices",
        "coalesce" => "Coalesce",
        "inject" | "constant" => "ConstantSourceOperator",
        _ if step.is_barrier() => "ProjectAggregation",
        _ => "ProjectOperator",
    }
}
