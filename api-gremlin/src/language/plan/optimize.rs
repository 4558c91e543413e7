//! Rewrites that change the speed of a traversal, and never its results.

use super::settings::Settings;
use super::step::structure;
use super::{Hint, HopMode, Step};
use crate::error::Result;
use crate::language::steps::range_of;
use crate::object::{Object, Text};

const MAX_UNROLLED_ROUNDS: i64 = 16;

/// Replaces `repeat(out()).times(2)` by `out().out()`, so that each hop can be merged, counted or deduplicated.
pub fn unroll(steps: Vec<Step>) -> Result<Vec<Step>> {
    if !steps.iter().any(|step| step.is("repeat")) {
        return Ok(steps);
    }
    let mut unrolled = Vec::new();
    for step in steps {
        if let [repeat, times] = step.modulators.as_slice()
            && (repeat.name == "repeat" && times.name == "times")
            && let ([Object::Traversal(body)], [rounds]) = (repeat.args.as_slice(), times.args.as_slice())
            && let Some(rounds @ 1..=MAX_UNROLLED_ROUNDS) = rounds.as_i64()
            && !body.steps.is_empty()
            && body.steps.iter().all(|part| is_hop(&part.name) || is_edge_end(&part.name) || is_has(&part.name))
        {
            let body = structure(&body.steps)?;
            (0..rounds).for_each(|_| unrolled.extend_from_slice(&body));
            unrolled.last_mut().expect("the body is not empty").labels = step.labels;
        } else {
            unrolled.push(step);
        }
    }
    Ok(unrolled)
}

fn is_hop(name: &str) -> bool {
    matches!(name, "out" | "in" | "both" | "outE" | "inE" | "bothE")
}

fn is_edge_end(name: &str) -> bool {
    matches!(name, "outV" | "inV" | "otherV")
}

fn is_has(name: &str) -> bool {
    matches!(name, "has" | "hasLabel" | "hasId")
}

pub fn optimize(steps: Vec<Step>, settings: &Settings, tracks_paths: bool) -> Vec<Step> {
    let mut steps = if tracks_paths { steps } else { skip_edges(steps) };
    // Merging gathers equal traversers, which would undo an `order()` before it.
    let first_order = steps.iter().position(|step| step.is("order")).unwrap_or(steps.len());
    let first_fan_out = steps.iter().position(|step| is_hop(&step.name) || step.is_bare("V") || step.is("repeat"));
    for at in 0..steps.len() {
        let (step, following) = (&steps[at], &steps[at + 1..]);
        steps[at].hint = match step.name.as_str() {
            "V" | "E" if step.args.is_empty() => {
                let (filters, rest) =
                    following.split_at(following.iter().take_while(|next| is_has(&next.name)).count());
                Hint::Search {
                    filters: filters.to_vec(),
                    keys: rest.first().and_then(keys_read),
                    at_most: at_most(rest),
                }
            }
            "order" => at_most(following).map_or(Hint::None, Hint::AtMost),
            name if is_hop(name) && step.labels.is_empty() => {
                let repeats = first_fan_out.is_some_and(|first| first < at);
                Hint::Hop(hop_mode(step, following, settings.may_merge && repeats && at < first_order))
            }
            _ => continue,
        };
        if matches!(steps[at].hint, Hint::Hop(HopMode::Distinct)) {
            steps[at + 1].hint = Hint::AlreadyDistinct;
        }
    }
    steps
}

/// Replaces `outE().inV()` by `out()`.
fn skip_edges(steps: Vec<Step>) -> Vec<Step> {
    let mut kept: Vec<Step> = Vec::with_capacity(steps.len());
    for step in steps {
        let before = kept.last_mut().filter(|before| before.labels.is_empty() && step.args.is_empty());
        match (before, step.name.as_str()) {
            (Some(before), end)
                if matches!(
                    (before.name.as_str(), end),
                    ("outE", "inV") | ("inE", "outV") | ("outE" | "inE" | "bothE", "otherV")
                ) =>
            {
                before.name.pop();
                before.labels = step.labels;
            }
            _ => kept.push(step),
        }
    }
    kept
}

fn hop_mode(hop: &Step, following: &[Step], may_merge: bool) -> HopMode {
    let reaches_vertices = !hop.name.ends_with('E');
    match following.first() {
        Some(next) if next.is_bare("count") => HopMode::Count,
        Some(next) if reaches_vertices && next.is_bare("dedup") => HopMode::Distinct,
        Some(next) if reaches_vertices && may_merge && range_of(next).is_none() => HopMode::Merge,
        _ => HopMode::Each,
    }
}

/// Looks past the steps that turn each traverser into exactly one for a `limit` or `range`.
fn at_most(following: &[Step]) -> Option<u64> {
    let is_one_to_one = |step: &&Step| {
        step.modulators.is_empty() && matches!(step.name.as_str(), "id" | "label" | "valueMap" | "elementMap" | "path")
    };
    following
        .iter()
        .find(|step| !is_one_to_one(step))
        .and_then(range_of)
        .map(|range| range.end)
        .filter(|end| *end < u64::MAX)
}

/// The property keys that a step reads of its input, for the steps that look at every element and keep little of it.
fn keys_read(step: &Step) -> Option<Vec<Text>> {
    let keys = |args: &[Object]| args.iter().filter_map(Object::as_str).map(Text::new).collect::<Vec<_>>();
    match step.name.as_str() {
        "values" if !step.args.is_empty() => Some(keys(&step.args)),
        "count" | "label" | "groupCount" | "group" | "order" | "dedup" | "project" => {
            Some(step.modulators("by").flat_map(keys).collect())
        }
        name if is_hop(name) => Some(Vec::new()),
        _ => None,
    }
}
