//! The strategies that users add with `withStrategies`.

use super::Step;
use super::settings::set_option;
use crate::error::{Error, Result};
use crate::language::traversal::Context;
use crate::object::{Bytecode, Instruction, Object, Predicate, Strategy, Text};

/// These change no result: they tune TinkerPop's own planner or its graph computer, or check what always holds here.
const WITHOUT_EFFECT: &[&str] = &[
    "AdjacentToIncident",
    "ByModulatorOptimization",
    "ComputerFinalization",
    "ComputerVerification",
    "Connective",
    "Count",
    "EarlyLimit",
    "ElementId",
    "FilterRanking",
    "GraphFilter",
    "HaltedTraverser",
    "IdentityRemoval",
    "IncidentToAdjacent",
    "InlineFilter",
    "LambdaRestriction",
    "LazyBarrier",
    "MatchAlgorithm",
    "MatchPredicate",
    "MessagePassingReduction",
    "OrderLimit",
    "PathProcessor",
    "PathRetraction",
    "Profile",
    "RepeatUnroll",
    "StandardVerification",
    "VertexProgramRestriction",
];

#[derive(Default)]
pub struct Strategies {
    pub has_connectives: bool,
    pub is_productive: bool,
    pub seed: Option<i64>,
    /// A property that every new element gets.
    pub write_partition: Option<(Text, Object)>,
    pub vertex_properties: Option<Object>,
    /// Property keys that may not be written.
    pub reserved_keys: Vec<Object>,
    /// A `has` step for every vertex and edge that is reached.
    read_partitions: Option<Step>,
    vertices: Option<Object>,
    edges: Option<Object>,
    checks_adjacent_vertices: bool,
    is_read_only: bool,
    needs_edge_labels: bool,
}

impl Strategies {
    pub fn read(strategies: &[&Strategy], has_connectives: bool, cx: &mut Context) -> Result<Strategies> {
        let mut all = Strategies { has_connectives, ..Strategies::default() };
        for strategy in strategies {
            let flag = |name| strategy.setting(name).and_then(Object::as_bool);
            let members = |name| strategy.setting(name).map(|setting| setting.unfolded().into_owned());
            match strategy.name.strip_suffix("Strategy").unwrap_or_default() {
                "Options" => strategy.settings.iter().try_for_each(|(key, value)| set_option(key, value, cx))?,
                "ReadOnly" => all.is_read_only = true,
                "ProductiveBy" => all.is_productive = true,
                "ReferenceElement" => cx.graph.omit_properties(),
                "Seed" => {
                    all.seed =
                        Some(strategy.setting("seed").and_then(Object::as_i64).ok_or_else(|| needs(strategy, "seed"))?)
                }
                "EdgeLabelVerification" => all.needs_edge_labels = flag("throwException") == Some(true),
                "ReservedKeysVerification" if flag("throwException") == Some(true) => {
                    all.reserved_keys = members("keys").unwrap_or_else(|| vec!["id".into(), "label".into()]);
                }
                "ReservedKeysVerification" => {}
                "Projection" => {
                    cx.graph.show_system_properties(&members("IncludeSystemProperties").unwrap_or_default())
                }
                "Subgraph" => {
                    all.vertices = strategy.setting("vertices").cloned();
                    all.edges = strategy.setting("edges").cloned();
                    all.vertex_properties = strategy.setting("vertexProperties").cloned();
                    all.checks_adjacent_vertices = flag("checkAdjacentVertices") != Some(false);
                }
                "Partition" => {
                    let Some(Object::String(key)) = strategy.setting("partitionKey") else {
                        return Err(needs(strategy, "partitionKey"));
                    };
                    if flag("includeMetaProperties") == Some(true) {
                        return Err(Error::invalid("PartitionStrategy does not support includeMetaProperties"));
                    }
                    let readable = Predicate::within(&members("readPartitions").unwrap_or_default());
                    all.read_partitions = Some(Step::new("has", [key.clone().into(), readable.into()]));
                    all.write_partition = strategy.setting("writePartition").map(|value| (key.clone(), value.clone()));
                }
                "ElementId" if strategy.setting("idPropertyKey").is_some_and(|key| key.as_str() != Some("__id")) => {
                    return Err(Error::invalid(
                        "ElementIdStrategy does not support idPropertyKey: every element takes an id",
                    ));
                }
                "VertexProgram" => return Err(Error::no_computer("VertexProgramStrategy")),
                name if WITHOUT_EFFECT.contains(&name) => {}
                _ => return Err(Error::invalid(format!("The strategy {} is not supported", strategy.name))),
            }
        }
        Ok(all)
    }

    /// Checks the steps of one traversal, and adds the filters that hide what lies outside the subgraph or partition.
    pub fn apply(&self, steps: Vec<Step>) -> Result<Vec<Step>> {
        steps.iter().try_for_each(|step| self.verify(step))?;
        if self.read_partitions.is_none() && self.vertices.is_none() && self.edges.is_none() {
            return Ok(steps);
        }
        let mut filtered = Vec::new();
        for mut step in steps {
            let filters = self.filters_after(&step);
            if let Some(direction) =
                ["out", "in", "both"].into_iter().find(|name| self.edges.is_some() && step.is(name))
            {
                // The edges have to be looked at, but must not show in a path.
                let walk = [Instruction::new(&format!("{direction}E"), step.args), Instruction::new("otherV", [])];
                step = Step { labels: step.labels, ..Step::new("flatMap", [Bytecode::anonymous(walk).into()]) };
            }
            filtered.push(step);
            filtered.extend(filters);
        }
        Ok(filtered)
    }

    fn verify(&self, step: &Step) -> Result<()> {
        if self.is_read_only && super::is_write(&step.name) {
            return Err(Error::invalid(format!(
                "The provided traversal has a mutating step and thus is not read only: {step}"
            )));
        }
        let is_hop = matches!(step.name.as_str(), "out" | "in" | "both" | "outE" | "inE" | "bothE");
        if self.needs_edge_labels && is_hop && step.args.is_empty() {
            let message =
                format!("The provided traversal contains a vertex step without any specified edge label: {step}");
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// The steps that hide what `step` should not have reached.
    pub fn filters_after(&self, step: &Step) -> Vec<Step> {
        let filter = |criterion: &Object| Step::new("filter", [criterion.clone()]);
        let mut filters = Vec::from_iter(self.read_partitions.clone());
        match step.name.as_str() {
            "V" | "out" | "in" | "both" | "to" | "outV" | "inV" | "bothV" | "otherV" | "toV" => {
                filters.extend(self.vertices.as_ref().map(filter));
            }
            "E" | "outE" | "inE" | "bothE" | "toE" => {
                filters.extend(self.edges.as_ref().map(filter));
                if let Some(vertices) = self.vertices.as_ref().filter(|_| self.checks_adjacent_vertices) {
                    let end = |name| [Instruction::new(name, []), Instruction::new("filter", [vertices.clone()])];
                    filters.extend(["outV", "inV"].map(|name| filter(&Bytecode::anonymous(end(name)).into())));
                }
            }
            _ => filters.clear(),
        }
        filters.into_iter().map(|filter| Step { is_exempt: true, ..filter }).collect()
    }
}

fn needs(strategy: &Strategy, setting: &str) -> Error {
    Error::invalid(format!("{} needs the setting {setting}", strategy.name))
}
