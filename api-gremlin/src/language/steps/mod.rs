//! Every step: how it is built, which modulators it takes, and what the planner has to know about it.

mod branch;
mod call;
mod convert;
mod element;
mod filter;
mod group;
mod list;
mod matching;
mod math;
mod merge;
mod order;
mod range;
mod reduce;
mod repeat;
mod search;
mod select;
mod text;
mod walk;
mod write;

pub use element::TOKENS_OPTION;
pub use list::INDEXER_OPTION;
pub use range::range_of;

use super::plan::{Builder, Step};
use super::traversal::BoxedOperator;
use crate::error::{Error, Result};

type Built = Result<BoxedOperator>;

pub struct Spec {
    pub build: fn(&mut Builder, &Step) -> Built,
    pub modulators: &'static [&'static str],
    pub traits: Traits,
}

#[derive(Clone, Copy)]
pub struct Traits(u8);

impl Traits {
    const PLAIN: Traits = Traits(0);
    /// Unless its scope is `local`, what it does with one traverser depends on the others.
    pub const BARRIER: Traits = Traits(1);
    pub const READS_PATH: Traits = Traits(2);
    pub const WRITES: Traits = Traits(4);

    const fn and(self, other: Traits) -> Traits {
        Traits(self.0 | other.0)
    }

    pub fn contains(self, wanted: Traits) -> bool {
        self.0 & wanted.0 != 0
    }
}

pub fn find(name: &str) -> Option<Spec> {
    const PLAIN: Traits = Traits::PLAIN;
    const BARRIER: Traits = Traits::BARRIER;
    const NONE: &[&str] = &[];
    const BY: &[&str] = &["by"];
    const OPTION: &[&str] = &["option"];
    const SPAN: &[&str] = &["by", "from", "to"];
    let spec = |build, modulators, traits| Some(Spec { build, modulators, traits });
    match name {
        "V" | "E" => spec(search::search, NONE, PLAIN),
        "inject" => spec(search::inject, NONE, PLAIN),
        "has" | "hasNot" | "hasId" | "hasLabel" | "hasKey" | "hasValue" => spec(search::has, NONE, PLAIN),
        "out" | "in" | "both" | "outE" | "inE" | "bothE" | "to" | "toE" => spec(walk::hop, NONE, PLAIN),
        "outV" | "inV" | "bothV" | "otherV" | "toV" => spec(walk::edge_end, NONE, PLAIN),

        "id" | "label" | "key" | "value" => spec(element::token, NONE, PLAIN),
        "element" => spec(element::owner, NONE, PLAIN),
        "values" => spec(element::values, NONE, PLAIN),
        "properties" => spec(element::properties, NONE, PLAIN),
        "valueMap" | "propertyMap" => spec(element::value_map, BY, PLAIN),
        "elementMap" => spec(element::element_map, NONE, PLAIN),

        "identity" | "discard" => spec(filter::pass_or_discard, NONE, PLAIN),
        "filter" | "not" | "and" | "or" => spec(filter::connective, NONE, PLAIN),
        "is" => spec(filter::is, NONE, PLAIN),
        "all" | "any" | "none" => spec(filter::quantifier, NONE, PLAIN),
        "where" => spec(filter::where_, BY, PLAIN),
        "simplePath" | "cyclicPath" => spec(filter::path_filter, SPAN, Traits::READS_PATH),
        "dedup" => spec(filter::dedup, BY, BARRIER),
        "timeLimit" => spec(filter::time_limit, NONE, PLAIN),
        "fail" => spec(filter::fail, NONE, PLAIN),

        "limit" | "range" | "skip" => spec(range::range, NONE, BARRIER),
        "tail" => spec(range::tail, NONE, BARRIER),
        "sample" => spec(range::sample, BY, BARRIER),
        "coin" => spec(range::coin, NONE, PLAIN),
        "order" => spec(order::order, BY, BARRIER),

        "count" | "sum" | "min" | "max" | "mean" | "fold" => spec(reduce::reduce, NONE, BARRIER),
        "barrier" => spec(reduce::barrier, NONE, BARRIER),
        "aggregate" => spec(reduce::aggregate, BY, BARRIER),
        "store" => spec(reduce::aggregate, BY, PLAIN),
        "cap" => spec(reduce::cap, NONE, BARRIER),
        "subgraph" => spec(reduce::subgraph, NONE, BARRIER),
        "group" => spec(group::group, BY, BARRIER),
        "groupCount" => spec(group::group_count, BY, BARRIER),
        "tree" => spec(group::tree, BY, BARRIER.and(Traits::READS_PATH)),

        "map" => spec(branch::map, NONE, PLAIN),
        "sideEffect" => spec(branch::side_effect, NONE, PLAIN),
        "flatMap" | "local" | "coalesce" | "optional" => spec(branch::per_traverser, NONE, PLAIN),
        "union" => spec(branch::union, NONE, PLAIN),
        "choose" | "branch" => spec(branch::choose, OPTION, PLAIN),
        "repeat" => spec(repeat::repeat, NONE, PLAIN),
        "loops" => spec(repeat::loops, NONE, PLAIN),
        "match" => spec(matching::match_, NONE, PLAIN),

        "select" => spec(select::select, BY, PLAIN),
        "project" => spec(select::project, BY, PLAIN),
        "path" => spec(select::path, SPAN, Traits::READS_PATH),
        "constant" => spec(select::constant, NONE, PLAIN),
        "sack" => spec(select::sack, BY, PLAIN),
        "math" => spec(math::math, BY, PLAIN),

        "unfold" => spec(list::unfold, NONE, PLAIN),
        "index" => spec(list::index, NONE, PLAIN),
        "reverse" => spec(list::reverse, NONE, PLAIN),
        "conjoin" => spec(list::conjoin, NONE, PLAIN),
        "combine" | "merge" | "product" | "intersect" | "difference" | "disjunct" => spec(list::binary, NONE, PLAIN),

        "concat" => spec(text::concat, NONE, PLAIN),
        "format" => spec(text::format, BY, PLAIN),
        "length" | "toLower" | "toUpper" | "trim" | "lTrim" | "rTrim" | "replace" | "split" | "substring" => {
            spec(text::string_function, NONE, PLAIN)
        }
        "asString" => spec(convert::as_string, NONE, PLAIN),
        "asBool" => spec(convert::as_bool, NONE, PLAIN),
        "asNumber" => spec(convert::as_number, NONE, PLAIN),
        "asDate" => spec(convert::as_date, NONE, PLAIN),
        "dateAdd" => spec(convert::date_add, NONE, PLAIN),
        "dateDiff" => spec(convert::date_diff, NONE, PLAIN),

        "addV" => spec(write::add_vertex, NONE, Traits::WRITES),
        "addE" => spec(write::add_edge, &["from", "to"], Traits::WRITES),
        "property" => spec(write::property, NONE, Traits::WRITES),
        "drop" => spec(write::drop, NONE, Traits::WRITES),
        "mergeV" | "mergeE" => spec(merge::merge, OPTION, Traits::WRITES),
        "call" => spec(call::call, NONE, PLAIN),
        _ => None,
    }
}

pub fn traits(name: &str) -> Traits {
    find(name).map_or(Traits::PLAIN, |spec| spec.traits)
}

/// The error for a name that is not in the table.
pub fn unknown(name: &str) -> Error {
    match name {
        "pageRank" | "peerPressure" | "connectedComponent" | "shortestPath" | "program" => {
            Error::no_computer(&format!("{name}()"))
        }
        "io" | "read" | "write" => Error::invalid("io() is not supported: a traversal cannot reach the server's files"),
        "profile" | "explain" | "executionProfile" => {
            Error::invalid(format!("{name}() takes no arguments, and must be the last step of the whole traversal"))
        }
        _ => Error::invalid(format!("Unknown step {name}()")),
    }
}

/// The value of a step's `with(key, value)`, or true for `with(key)`.
fn option(step: &Step, key: &str) -> Option<crate::object::Object> {
    let given =
        step.modulators("with").filter(|args| args.first().and_then(|first| first.as_str()) == Some(key)).last()?;
    Some(given.get(1).cloned().unwrap_or(true.into()))
}
