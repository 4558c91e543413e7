//! EXPLAIN: the plan's operators, with the access path that the core chooses for each scan now.

use std::collections::BTreeSet;

use orrery_core::query::{Access, Condition, Interval, Position, Query};

use super::scan::{self, Known};
use super::{aggregate, wanted_rows};
use crate::error::{Result, require};
use crate::language::check::Command;
use crate::language::expression::{Environment, Expr, Frame, Operation};
use crate::language::parse::quote;
use crate::language::plan::{Action, Bound, JoinKind, Node, Scan, Target};
use crate::types::Row;

/// A WITH query is shown each time that it is used.
const MAX_LINES: usize = 10_000;

pub fn explain(command: &Command, environment: &Environment<'_>) -> Result<Vec<Row>> {
    let mut report = Report { frame: Frame::new(environment), lines: Vec::new() };
    match command {
        Command::Write(write) => {
            let (verb, rest) = write.action.name().split_at(1);
            report.title(0, format!("{verb}{} on {}", rest.to_ascii_lowercase(), quote(write.table.name())));
            if let Action::Insert(Some(clause)) = &write.action {
                report.note(
                    0,
                    format!("Conflict Resolution: {}", if clause.update.is_some() { "UPDATE" } else { "NOTHING" }),
                );
            }
            report.node(&write.source, 1, None)?;
        }
        Command::Query(node) => report.node(node, 0, None)?,
        _ => {}
    }
    Ok(report.lines.into_iter().map(|line| Row(vec![line.into()])).collect())
}

struct Report<'a> {
    frame: Frame<'a>,
    lines: Vec<String>,
}

/// Whether a value can be had without running anything.
fn is_at_hand(value: &Expr) -> bool {
    !value.any(&mut |part| matches!(part, Expr::Slot(_) | Expr::Argument(_) | Expr::Apply(Operation::Subquery(_), _)))
}

impl Report<'_> {
    fn title(&mut self, depth: usize, text: impl AsRef<str>) {
        let arrow = if depth == 0 { String::new() } else { format!("{}->  ", " ".repeat(6 * depth - 4)) };
        self.lines.push(arrow + text.as_ref());
    }

    fn note(&mut self, depth: usize, text: String) {
        self.lines.push(" ".repeat(6 * depth + 2) + &text);
    }

    /// `wanted` is how many rows a sort above will read.
    fn node(&mut self, node: &Node, depth: usize, wanted: Option<usize>) -> Result<()> {
        require!(self.lines.len() < MAX_LINES, PROGRAM_LIMIT, "the plan has more than {MAX_LINES} lines");
        let mut values: Vec<&Expr> = Vec::new();
        let (title, inputs): (String, Vec<&Node>) = match node {
            Node::Place { input, .. } => return self.node(input, depth, None),
            Node::Project(input, values) => {
                return self.node(input, depth, wanted).and_then(|()| self.subqueries(values, depth));
            }
            Node::Scan(scan) => return self.scan(scan, depth, wanted),
            Node::Sort { input, wanted, .. } => {
                let wanted =
                    wanted_rows(wanted.as_deref().filter(|counts| counts.iter().all(is_at_hand)), &self.frame)?;
                if let Node::Project(source, _) = &**input
                    && let Node::Scan(scan) = &**source
                    && self.access(scan, wanted)?.2
                {
                    return self.node(input, depth, wanted);
                }
                self.title(depth, wanted.map_or("Sort".into(), |rows| format!("Sort (keeps the first {rows})")));
                return self.node(input, depth + 1, wanted);
            }
            Node::Aggregate { input, keys, aggregates, .. } => {
                values
                    .extend(keys.iter().chain(aggregates.iter().flat_map(|it| it.arguments.iter().chain(&it.filter))));
                match aggregate::counts_all(input, keys, aggregates) {
                    Some(scan) => (format!("Stored Count of {}", quote(scan.table.name())), Vec::new()),
                    None => (if keys.is_empty() { "Aggregate" } else { "HashAggregate" }.into(), vec![input]),
                }
            }
            Node::Values(rows) => {
                values.extend(rows.iter().flatten());
                (
                    if rows.len() == 1 { "Result".into() } else { format!("Values Scan ({} rows)", rows.len()) },
                    Vec::new(),
                )
            }
            Node::System(table) => (format!("Catalog Scan on {}", table.name), Vec::new()),
            Node::Function { invocation, .. } => (format!("Function Scan on {}", invocation.function.name), Vec::new()),
            Node::Filter(input, conditions) => {
                values.extend(conditions);
                ("Filter".into(), vec![input])
            }
            Node::Join(join) => {
                values.extend(&join.conditions);
                let method = match &join.right {
                    Node::Scan(scan) if !scan.lookups.is_empty() => "Lookup or Hash",
                    _ if join.is_lateral || join.keys.is_empty() => "Nested Loop",
                    _ => "Hash",
                };
                let kind = if join.kind == JoinKind::Inner { String::new() } else { format!("{:?} ", join.kind) };
                (format!("{method} {kind}Join"), vec![&join.left, &join.right])
            }
            Node::Rank { input, .. } => ("WindowAgg".into(), vec![input]),
            Node::Distinct { input, .. } => ("Unique".into(), vec![input]),
            Node::Limit { input, .. } => ("Limit".into(), vec![input]),
            Node::Append(inputs) => ("Append".into(), inputs.iter().collect()),
            Node::Zip(inputs) => ("Zip".into(), inputs.iter().collect()),
            Node::Recursion(recursion) => ("Recursive Union".into(), vec![&recursion.start, &recursion.step]),
            Node::LastRound(_) => ("WorkTable Scan".into(), Vec::new()),
            Node::Compare { sides, keeps_shared, .. } => {
                (if *keeps_shared { "Intersect" } else { "Except" }.into(), sides.iter().collect())
            }
        };
        self.title(depth, title);
        inputs.into_iter().try_for_each(|input| self.node(input, depth + 1, None))?;
        self.subqueries(values, depth)
    }

    fn subqueries<'e>(&mut self, values: impl IntoIterator<Item = &'e Expr>, depth: usize) -> Result<()> {
        for value in values {
            if let Expr::Apply(Operation::Subquery(subquery), _) = value {
                self.note(depth, "SubPlan".into());
                self.node(&subquery.node, depth + 1, None)?;
            }
            self.subqueries(value.operands().iter().collect::<Vec<_>>(), depth)?;
        }
        Ok(())
    }

    /// The scan's name, its query, and whether it gives the wanted order.
    fn access(&self, scan: &Scan, wanted: Option<usize>) -> Result<(String, Query, bool)> {
        let at_hand = scan.bounds.iter().filter(|bound| is_at_hand(&bound.value));
        let mut known: Vec<Known<'_>> =
            at_hand.map(|bound| Ok((bound, bound.value.evaluate(&[], &self.frame)?))).collect::<Result<_>>()?;
        known.retain(|(_, value)| !value.is_null());
        let (query, is_in_key_order) = scan::query(scan, &known, wanted, self.frame.environment)?;
        if scan::key(&scan.table, &known).is_some() {
            return Ok(("Key Lookup".into(), query, true));
        }
        let selection = self.frame.environment.reader()?.query(&scan.table.container, &query, &Position::default())?;
        let name = match selection.access {
            Access::Point => "Key Lookup".into(),
            Access::Range => "Key Range Scan".into(),
            Access::Scan => "Seq Scan".into(),
            Access::Index(indexes) => {
                let names: BTreeSet<String> = indexes.iter().map(|(name, _)| quote(name)).collect();
                format!("Index Scan using {}", names.into_iter().collect::<Vec<_>>().join(", "))
            }
        };
        let is_sorted = is_in_key_order || selection.sorted && !query.order.is_empty();
        Ok((name, query, is_sorted))
    }

    fn scan(&mut self, scan: &Scan, depth: usize, wanted: Option<usize>) -> Result<()> {
        let ((access, query, _), table) = (self.access(scan, wanted)?, &scan.table);
        let alias = if scan.alias == table.name() { String::new() } else { format!(" {}", quote(&scan.alias)) };
        self.title(depth, format!("{access} on {}{alias}", quote(table.name())));
        let all = table.container.ranges.len();
        self.note(depth, format!("Partitions: {} of {all}", partitions(scan, &query.condition).unwrap_or(all)));
        let describe = |bound: &Bound| match &bound.target {
            Target::Column(column) => quote(&table.columns[*column].name),
            Target::Field(path) => path.to_string(),
        };
        let (fixed, varying): (Vec<&Bound>, Vec<&Bound>) =
            scan.bounds.iter().partition(|bound| is_at_hand(&bound.value));
        for (label, bounds) in
            [("Bounded By", fixed), ("For Each Outer Row", [varying, scan.lookups.iter().collect()].concat())]
        {
            let names: BTreeSet<String> = bounds.into_iter().map(describe).collect();
            if !names.is_empty() {
                self.note(depth, format!("{label}: {}", names.into_iter().collect::<Vec<_>>().join(", ")));
            }
        }
        self.subqueries(&scan.filter, depth)
    }
}

/// How many ranges hold the partition keys that the condition allows, if it names them.
fn partitions(scan: &Scan, condition: &Condition) -> Option<usize> {
    const MAX_KEYS: usize = 100_000;
    let container = &scan.table.container;
    let parts = if let Condition::All(parts) = condition { &parts[..] } else { std::slice::from_ref(condition) };
    let mut keys = vec![Vec::new()];
    for path in &container.partition_key {
        let values: Vec<_> = parts.iter().find_map(|part| match part {
            Condition::Within(own, intervals) if own == path => intervals
                .iter()
                .map(|interval| if let Interval::Equal(value) = interval { Some(value.view()) } else { None })
                .collect(),
            _ => None,
        })?;
        let longer = keys.iter().flat_map(|key| values.iter().map(move |value| [&key[..], &[Some(*value)]].concat()));
        keys = (keys.len() * values.len() <= MAX_KEYS).then(|| longer.collect())?;
    }
    let range = |key: &Vec<_>| {
        container.partition(key).ok().filter(|it| !it.hash().is_empty()).map(|it| container.range_of(it.hash()).id)
    };
    keys.iter().map(range).collect::<Option<BTreeSet<_>>>().map(|ranges| ranges.len())
}
