//! Plans FROM and WHERE: each condition goes as far down as it can, and inner joins are put in a good order.

use orrery_core::value::Path;

use super::from::Source;
use super::scope::{Input, Level, Relations};
use crate::catalog::{Form, Table};
use crate::error::{Result, not_supported};
use crate::language::expression::{Comparison, Environment, Expr, Operation};
use crate::language::plan::{Bound, Join, JoinKind, Node, Scan, Target};
use crate::mapping::DOCUMENT_NAMING;
use crate::types::Datum;

/// Guesses, for want of statistics.
const UNKNOWN_ROWS: f64 = 1000.0;
const KEPT_BY_EQUALITY: f64 = 0.01;
const KEPT_BY_OTHERS: f64 = 0.3;
/// Looking a row up costs about as much as scanning this many.
pub const LOOKUP_COST: f64 = 20.0;

/// A planned part of FROM.
struct Part {
    node: Node,
    relations: Relations,
    /// Those that must be to its left, because it is lateral.
    needs: Relations,
    rows: f64,
}

pub struct Joiner<'a> {
    pub level: &'a Level,
    pub environment: &'a Environment<'a>,
}

pub fn filtered(node: Node, conditions: Vec<Expr>) -> Node {
    if conditions.is_empty() { node } else { Node::Filter(Box::new(node), conditions) }
}

fn relations_of(source: &Source) -> Relations {
    match source {
        Source::Relation(relation) => 1 << relation,
        Source::Join(_, sides, _) => relations_of(&sides[0]) | relations_of(&sides[1]),
    }
}

fn misplaced_lateral() -> crate::error::Error {
    not_supported("a lateral reference into or across an outer join")
}

impl Joiner<'_> {
    pub fn plan(&self, sources: Vec<Source>, conditions: Vec<Expr>) -> Result<Node> {
        if sources.is_empty() {
            return Ok(filtered(Node::Values(vec![vec![Expr::NULL; self.level.slots.len()]]), conditions));
        }
        Ok(self.inner(sources, conditions)?.node)
    }

    /// Takes out the conditions that need only these relations. A volatile one stays where it was written.
    fn take(&self, conditions: &mut Vec<Expr>, relations: Relations) -> Vec<Expr> {
        conditions.extract_if(.., |it| self.level.relations_in(it) & !relations == 0 && !it.is_volatile()).collect()
    }

    fn inner(&self, mut sources: Vec<Source>, mut conditions: Vec<Expr>) -> Result<Part> {
        let mut leaves = Vec::new();
        while let Some(source) = sources.pop() {
            match source {
                Source::Join(JoinKind::Inner, sides, on) => {
                    sources.extend(*sides);
                    conditions.splice(..0, on);
                }
                leaf => leaves.push(leaf),
            }
        }
        let mut parts = Vec::new();
        for leaf in leaves.into_iter().rev() {
            let own = self.take(&mut conditions, relations_of(&leaf));
            parts.push(self.leaf(leaf, own)?);
        }
        let mut joined = parts.remove(self.first(&parts, &conditions));
        while !parts.is_empty() {
            let next = parts.remove(self.next(&parts, joined.relations, &conditions).ok_or_else(misplaced_lateral)?);
            let on = self.take(&mut conditions, joined.relations | next.relations);
            joined = self.join(JoinKind::Inner, joined, next, on)?;
        }
        Ok(Part { node: filtered(joined.node, conditions), ..joined })
    }

    /// The smallest part that is tied to those joined so far, or else the smallest.
    fn next(&self, parts: &[Part], joined: Relations, conditions: &[Expr]) -> Option<usize> {
        let cost = |part: &Part| {
            let is_linked =
                part.needs != 0 || conditions.iter().any(|it| self.key(it, joined, part.relations).is_some());
            (!is_linked, part.rows as u64)
        };
        let is_ready = |part: &Part| part.needs & !joined == 0 && part.relations & joined == 0;
        (0..parts.len()).filter(|at| is_ready(&parts[*at])).min_by_key(|at| cost(&parts[*at]))
    }

    /// The largest part is streamed, so that only smaller ones are held in memory, unless it pays to look its rows up.
    fn first(&self, parts: &[Part], conditions: &[Expr]) -> usize {
        let free = || (0..parts.len()).filter(|at| parts[*at].needs == 0);
        let largest = free().rev().max_by_key(|at| parts[*at].rows as u64).unwrap_or(0);
        let smallest = free().min_by_key(|at| parts[*at].rows as u64).unwrap_or(0);
        let Part { node: Node::Scan(scan), relations, rows, .. } = &parts[largest] else { return largest };
        if parts[smallest].rows * LOOKUP_COST >= *rows {
            return largest;
        }
        // Only the parts that would come before it can give the keys.
        let mut before = parts[smallest].relations;
        while let Some(next) = self.next(parts, before, conditions).filter(|next| *next != largest) {
            before |= parts[next].relations;
        }
        let keys: Vec<_> = conditions.iter().filter_map(|it| self.key(it, before, *relations)).collect();
        if lookups(scan, &keys).is_empty() { largest } else { smallest }
    }

    fn leaf(&self, source: Source, mut conditions: Vec<Expr>) -> Result<Part> {
        let (kind, [left, right], mut on) = match source {
            Source::Relation(relation) => return self.relation(relation, conditions),
            Source::Join(kind, sides, on) => (kind, *sides, on),
        };
        let (for_left, for_right) = match kind {
            JoinKind::Left => {
                (self.take(&mut conditions, relations_of(&left)), self.take(&mut on, relations_of(&right)))
            }
            _ => Default::default(),
        };
        let joined = self.join(kind, self.inner(vec![left], for_left)?, self.inner(vec![right], for_right)?, on)?;
        Ok(Part { node: filtered(joined.node, conditions), ..joined })
    }

    fn relation(&self, number: usize, conditions: Vec<Expr>) -> Result<Part> {
        let (relation, mut slots, width) =
            (&self.level.relations[number], self.level.slots_of(number), self.level.slots.len());
        slots.retain(|(column, _)| *column < relation.columns.len());
        let is_equality =
            |it: &Expr| matches!(it, Expr::Apply(Operation::Compare(Comparison::Equal) | Operation::InSorted, _));
        let kept: f64 =
            conditions.iter().map(|it| if is_equality(it) { KEPT_BY_EQUALITY } else { KEPT_BY_OTHERS }).product();
        let (node, needs, rows) = match &relation.input {
            Input::Rows(input, arguments) => {
                let own = if let Node::Function { arguments, .. } = &**input { &arguments[..] } else { &[] };
                let needs =
                    arguments.iter().flatten().chain(own).fold(0, |needs, it| needs | self.level.relations_in(it));
                let node = Node::Place { input: input.clone(), slots, width, arguments: arguments.clone() };
                (filtered(node, conditions), needs, UNKNOWN_ROWS)
            }
            Input::Table(table, item_slot) => {
                let (table, alias, (bounds, lookups, order)) =
                    (table.clone(), relation.alias.clone(), Default::default());
                let is_filtered =
                    |slot: usize| conditions.iter().any(|it| it.any(&mut |part| *part == Expr::Slot(slot)));
                slots.sort_by_cached_key(|(column, slot)| (!is_filtered(*slot), *column));
                let filtered_slots = slots.partition_point(|(_, slot)| is_filtered(*slot));
                let mut scan = Scan {
                    filtered_slots,
                    table,
                    alias,
                    slots,
                    item_slot: *item_slot,
                    width,
                    filter: conditions,
                    bounds,
                    lookups,
                    order,
                };
                scan.bounds = scan.filter.iter().filter_map(|condition| bound(&scan, condition)).collect();
                // Only the order of a join needs a size, and on some engines asking takes a round trip.
                let reader = self.environment.reader.filter(|_| self.level.relations.len() > 1);
                let stats = reader.and_then(|reader| reader.stats(&scan.table.container).ok());
                (Node::Scan(scan), 0, stats.map_or(0.0, |stats| stats.items as f64))
            }
        };
        Ok(Part { node, relations: 1 << number, needs, rows: rows * kept })
    }

    /// The two sides of an equality between these relations, the left one first.
    fn key(&self, condition: &Expr, left: Relations, right: Relations) -> Option<(Expr, Expr)> {
        let Expr::Apply(Operation::Compare(Comparison::Equal), operands) = condition else { return None };
        let is_of = |expr: &Expr, side: Relations| {
            let used = self.level.relations_in(expr);
            used != 0 && used & !side == 0 && !expr.is_volatile()
        };
        let pairs = [(&operands[0], &operands[1]), (&operands[1], &operands[0])];
        pairs.into_iter().find(|(a, b)| is_of(a, left) && is_of(b, right)).map(|(a, b)| (a.clone(), b.clone()))
    }

    fn join(&self, kind: JoinKind, left: Part, mut right: Part, mut conditions: Vec<Expr>) -> Result<Part> {
        let (is_lateral, is_single) = (right.needs != 0, right.relations.is_power_of_two());
        if left.needs != 0 || right.needs & !left.relations != 0 || is_lateral && (kind == JoinKind::Full || !is_single)
        {
            return Err(misplaced_lateral());
        }
        let mut keys = Vec::new();
        conditions.retain(|it| self.key(it, left.relations, right.relations).map(|key| keys.push(key)).is_none());
        if let (Node::Scan(scan), false) = (&mut right.node, kind == JoinKind::Full) {
            scan.lookups = lookups(scan, &keys);
        }
        let owned =
            |slot: &usize| self.level.slots[*slot].is_some_and(|(relation, _)| right.relations & 1 << relation != 0);
        let (width, rows) = (self.level.slots.len(), left.rows.max(right.rows));
        let right_slots = (0..width).filter(owned).collect();
        let join = Join { kind, left: left.node, right: right.node, right_slots, keys, conditions, is_lateral };
        Ok(Part { node: Node::Join(Box::new(join)), relations: left.relations | right.relations, needs: 0, rows })
    }
}

/// The bounds that a join's keys put on a scan, if an access path can use them.
fn lookups(scan: &Scan, keys: &[(Expr, Expr)]) -> Vec<Bound> {
    let bound = |(outer, own): &(Expr, Expr)| {
        Some(Bound { target: target(scan, own)?, comparison: Some(Comparison::Equal), value: outer.clone() })
    };
    let bounds: Vec<Bound> = keys.iter().filter_map(bound).collect();
    let helps = |bound: &Bound| matches!(bound.target, Target::Column(column) if leads_a_path(&scan.table, column));
    if bounds.iter().any(helps) { bounds } else { Vec::new() }
}

/// Whether one value of this column narrows a scan.
pub fn leads_a_path(table: &Table, column: usize) -> bool {
    let leads = |columns: &[usize]| columns.first() == Some(&column);
    leads(if table.distribution.is_empty() { &table.id_columns } else { &table.distribution })
        || table.indexes.iter().any(|index| !index.is_primary && index.columns[0].0 == column)
}

fn bound(scan: &Scan, condition: &Expr) -> Option<Bound> {
    let Expr::Apply(operation, operands) = condition else { return None };
    let of = |own: &Expr, comparison, value: &Expr| {
        let is_fixed = !value.any(&mut |part| matches!(part, Expr::Slot(_))) && !value.is_volatile();
        Some(Bound { target: target(scan, own).filter(|_| is_fixed)?, comparison, value: value.clone() })
    };
    match (operation, &operands[..]) {
        (Operation::Compare(Comparison::NotEqual), _) => None,
        (Operation::Compare(comparison), [left, right]) => {
            of(left, Some(*comparison), right).or_else(|| of(right, Some(comparison.mirrored()), left))
        }
        (Operation::InSorted | Operation::Quantified { comparison: Comparison::Equal, is_any: true }, [own, array]) => {
            of(own, None, array)
        }
        _ => None,
    }
}

pub fn target(scan: &Scan, expr: &Expr) -> Option<Target> {
    match expr {
        Expr::Slot(slot) => scan.slots.iter().find(|(_, own)| own == slot).map(|(column, _)| Target::Column(*column)),
        _ => field(scan, expr, "->>").filter(|path| !path.0[0].starts_with('~')).map(Target::Field),
    }
}

/// The stored path of `document -> 'a' ->> 'b'`.
fn field(scan: &Scan, expr: &Expr, operator: &str) -> Option<Path> {
    let Expr::Apply(Operation::Call(invocation), operands) = expr else { return None };
    let [parent, Expr::Constant(Datum::Text(name))] = &operands[..] else { return None };
    if invocation.function.name != operator {
        return None;
    }
    if let Expr::Slot(_) = parent {
        let is_document =
            matches!(target(scan, parent)?, Target::Column(at) if scan.table.columns[at].form == Form::Document);
        return is_document.then(|| DOCUMENT_NAMING.store(name).map(|name| Path::field(&name)))?;
    }
    let mut path = field(scan, parent, "->")?;
    path.0.push(name.as_str().into());
    Some(path)
}
