//! Query plans: what an SDK sends to each range, and how it merges their answers.
//!
//! | The query has | Each range returns |
//! |---|---|
//! | `ORDER BY` | `{_rid, orderByItems: [{item}], payload}` |
//! | a `VALUE` aggregate | `[{item}]`, a partial result |
//! | other aggregates, `GROUP BY` | `{groupByItems: [{item}], payload}`, with partial results in the payload |
//! | `OFFSET o LIMIT l` | its first `o + l` rows |

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::aggregate::Aggregate;
use super::ast::{
    Binary, Column, Connective, Direction, Expr, Kind, Literal, OrderItem, Select, Selection, named_columns,
};
use super::compile::{MAX_COUNT, RID_FUNCTION, aggregate_call, has_aggregate, inner_query, is_grouped};
use super::program::{Block, Input};
use super::rank::Ranking;

const RESUME_FILTER: &str = "({documentdb-formattableorderbyquery-filter})";
/// Each ranking offers the fusion at least this many rows, so that a row which is fair in all of them can win.
const FEWEST_FUSED_ROWS: u64 = 120;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueryInfo {
    distinct_type: DistinctType,
    top: Option<u64>,
    offset: Option<u64>,
    limit: Option<u64>,
    order_by: Vec<&'static str>,
    order_by_expressions: Vec<String>,
    group_by_expressions: Vec<String>,
    group_by_aliases: Vec<String>,
    aggregates: Vec<&'static str>,
    group_by_alias_to_aggregate_type: Map<String, Json>,
    rewritten_query: String,
    has_select_value: bool,
    d_count_info: Option<DistinctCount>,
    has_non_streaming_order_by: bool,
}

#[derive(Default, PartialEq, Serialize)]
enum DistinctType {
    #[default]
    None,
    /// Equal rows are adjacent.
    Ordered,
    Unordered,
}

#[derive(Serialize)]
struct DistinctCount {
    #[serde(rename = "dCountAlias")]
    alias: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HybridSearchInfo {
    global_statistics_query: String,
    component_query_infos: Vec<QueryInfo>,
    component_weights: Vec<f64>,
    skip: Option<u64>,
    take: Option<u64>,
    requires_global_statistics: bool,
}

/// Why the answers of several ranges cannot be merged.
pub type Refusal = &'static str;

impl QueryInfo {
    /// The plan that sends the query on as it is, which is right when one range answers it.
    pub fn unchanged(select: &Select) -> QueryInfo {
        QueryInfo { has_select_value: matches!(select.selection, Selection::Value(_)), ..QueryInfo::default() }
    }

    /// `block` is the compiled `select`, and `one_key` says that its filter names a single partition key.
    pub fn of(select: &Select, block: &Block, one_key: bool) -> Result<QueryInfo, Refusal> {
        let mut info = QueryInfo::unchanged(select);
        let merges = select.distinct || is_grouped(select) || !select.order_by.is_empty();
        match (&block.input, inner_query(select)) {
            (Input::Once, _) => return Ok(info),
            (Input::Results(inner_block), Some(inner)) => return distinct_count(select, inner, inner_block),
            _ if one_key && !merges && select.top.is_none() => return Ok(info),
            _ => {}
        }
        let mut rewritten = select.clone();
        if is_grouped(select) {
            rewritten.selection = info.group(select)?;
        } else if !select.order_by.is_empty() {
            info.order(&mut rewritten, block.order.iter().map(|key| key.descending), payload(select));
            info.has_non_streaming_order_by = block.is_search();
        }
        if select.distinct {
            info.distinct_type =
                if sorts_by_selection(select) { DistinctType::Ordered } else { DistinctType::Unordered };
            rewritten.distinct = rewritten.selection == select.selection;
        }
        if select.top.is_some() {
            info.top = block.limit;
        } else if let Some(limit) = block.limit {
            (info.offset, info.limit) = (Some(block.offset), Some(limit));
            rewritten.offset_limit = Some((Expr::integer(0), Expr::integer((block.offset + limit) as i64)));
        }
        if select.distinct || is_grouped(select) {
            (rewritten.top, rewritten.offset_limit) = (None, None);
        }
        if rewritten != *select || info.limit.is_some() {
            info.rewritten_query = rewritten.to_string();
        }
        Ok(info)
    }

    fn group(&mut self, select: &Select) -> Result<Selection, Refusal> {
        let payload = match &select.selection {
            Selection::Value(value) => {
                let (aggregate, partial) = partial(value)?;
                self.aggregates.extend(aggregate);
                let payload = if aggregate.is_some() { Expr::array([partial]) } else { partial };
                if select.group_by.is_empty() {
                    return Ok(Selection::Value(payload));
                }
                payload
            }
            Selection::List(columns) => {
                let field = |(name, value): (String, &Expr)| {
                    let (aggregate, partial) = partial(value)?;
                    self.group_by_aliases.push(name.clone());
                    self.group_by_alias_to_aggregate_type.insert(name.clone(), aggregate.into());
                    Ok((name, partial))
                };
                Expr::object(named_columns(columns).map(field).collect::<Result<Vec<_>, Refusal>>()?)
            }
            Selection::Star(_) => payload(select),
        };
        self.group_by_expressions = select.group_by.iter().map(Expr::to_string).collect();
        let keys = (!select.group_by.is_empty()).then(|| items(&select.group_by).named("groupByItems"));
        Ok(Selection::List(keys.into_iter().chain([payload.named("payload")]).collect()))
    }

    fn order(&mut self, select: &mut Select, descending: impl Iterator<Item = bool>, payload: Expr) {
        let keys: Vec<_> = select.order_by.iter().map(|item| item.key.clone()).collect();
        self.order_by = descending.map(|descending| if descending { "Descending" } else { "Ascending" }).collect();
        self.order_by_expressions = keys.iter().map(Expr::to_string).collect();
        let mut tests: Vec<_> = select.filter.take().into_iter().collect();
        tests.push(Expr::made(Kind::Placeholder(RESUME_FILTER.into())));
        if let Selection::Value(value) = &select.selection {
            tests.push(Expr::call("IS_DEFINED", [value.clone()]));
        }
        select.filter =
            if tests.len() == 1 { tests.pop() } else { Some(Expr::made(Kind::Logical(Connective::And, tests))) };
        let rid = match select
            .from
            .first()
            .filter(|source| !source.iterates && matches!(source.collection.kind, Kind::Name(_)))
        {
            Some(_) => {
                Column { value: Expr::made(Kind::Member(Box::new(first_source(select)), "_rid".into())), alias: None }
            }
            None => Expr::call(RID_FUNCTION, []).named("_rid"),
        };
        select.selection = Selection::List(vec![rid, items(&keys).named("orderByItems"), payload.named("payload")]);
    }

    /// What an SDK must declare that it supports, to be given this plan.
    pub fn features(&self) -> Vec<&'static str> {
        let listed = self.group_by_alias_to_aggregate_type.values().filter_map(Json::as_str);
        let aggregates: Vec<&str> = listed.chain(self.aggregates.iter().copied()).collect();
        let features = [
            ("Aggregate", !aggregates.is_empty()),
            ("NonValueAggregate", !aggregates.is_empty() && !self.has_select_value),
            ("MultipleAggregates", aggregates.len() > 1),
            ("ListAndSetAggregate", aggregates.iter().any(|name| name.starts_with("Make"))),
            ("CountIf", aggregates.contains(&"CountIf")),
            ("GroupBy", !self.group_by_expressions.is_empty()),
            ("Distinct", self.distinct_type != DistinctType::None),
            ("DCount", self.d_count_info.is_some()),
            ("OrderBy", !self.order_by.is_empty()),
            ("MultipleOrderBy", self.order_by.len() > 1),
            ("NonStreamingOrderBy", self.has_non_streaming_order_by),
            ("OffsetAndLimit", self.limit.is_some()),
            ("Top", self.top.is_some()),
        ];
        features.into_iter().filter_map(|(name, needed)| needed.then_some(name)).collect()
    }
}

impl HybridSearchInfo {
    /// `block` is compiled from the query with its ranking lowered.
    pub fn of(select: &Select, ranking: &Ranking, block: &Block) -> Result<HybridSearchInfo, Refusal> {
        if select.distinct || is_grouped(select) {
            return Err("ORDER BY RANK over several partitions cannot be combined with DISTINCT or aggregates.");
        }
        let placeholder =
            |name: String| Expr::made(Kind::Placeholder(format!("{{documentdb-formattablehybridsearchquery-{name}}}")));
        let order = ranking.order(|position| {
            ["totaldocumentcount".into(), format!("totalwordcount-{position}"), format!("hitcountsarray-{position}")]
                .map(placeholder)
        });
        let scores = Expr::array(order.iter().map(score_or_worst));
        let payload = Expr::object([("payload", payload(select)), ("componentScores", scores)]);
        let wanted = block.limit.map(|limit| block.offset + limit);
        let offered = wanted.map(|rows| if order.len() > 1 { (2 * rows).max(FEWEST_FUSED_ROWS) } else { rows });
        let offered = offered.map(|rows| rows.min(MAX_COUNT));
        let component = |item: &OrderItem| {
            let top = offered.map(|rows| Expr::integer(rows as i64));
            let mut query =
                Select { top, order_by: vec![item.clone()], ranked: false, offset_limit: None, ..select.clone() };
            let mut info = QueryInfo { top: offered, has_non_streaming_order_by: true, ..QueryInfo::default() };
            info.order(&mut query, [item.direction == Some(Direction::Descending)].into_iter(), payload.clone());
            QueryInfo { rewritten_query: query.to_string(), ..info }
        };
        Ok(HybridSearchInfo {
            global_statistics_query: ranking.statistics_query(select).to_string(),
            component_query_infos: order.iter().map(component).collect(),
            component_weights: ranking.fusion().unwrap_or_default(),
            skip: select.offset_limit.as_ref().map(|_| block.offset),
            take: block.limit,
            requires_global_statistics: ranking.needs_statistics(),
        })
    }

    pub fn features(&self) -> Vec<&'static str> {
        let weighted = self.component_weights.iter().any(|weight| *weight != 1.0);
        ["HybridSearch"].into_iter().chain(weighted.then_some("WeightedRankFusion")).collect()
    }
}

fn score_or_worst(item: &OrderItem) -> Expr {
    let worst = if item.direction == Some(Direction::Descending) { -1.0 } else { f32::MAX.into() };
    let worst = Expr::made(Kind::Literal(Literal::Float(worst)));
    Expr::made(Kind::Binary(Binary::Coalesce, Box::new(item.key.clone()), Box::new(worst)))
}

/// `SELECT VALUE COUNT(1) FROM (SELECT DISTINCT ...)` is the one query over a merged subquery that SDKs can run.
fn distinct_count(select: &Select, inner: &Select, inner_block: &Block) -> Result<QueryInfo, Refusal> {
    let counts_rows = |value: &Expr| match aggregate_call(value) {
        Some((Aggregate::Count, [counted])) => counted.implied_name().is_none() && counted.operands().is_empty(),
        _ => false,
    };
    let only_counts = matches!(select.selection.expressions().as_slice(), [only] if counts_rows(only));
    let is_bare =
        select.filter.is_none() && select.group_by.is_empty() && matches!(&select.from[..], [only] if !only.iterates);
    if !(only_counts && is_bare && inner.distinct) {
        return Err("A subquery with TOP, OFFSET, ORDER BY, DISTINCT or aggregates cannot read several partitions.");
    }
    let alias = match &select.selection {
        Selection::List(columns) => named_columns(columns).next().map(|(name, _)| name),
        _ => None,
    };
    let mut info =
        QueryInfo { d_count_info: Some(DistinctCount { alias }), ..QueryInfo::of(inner, inner_block, false)? };
    if info.rewritten_query.is_empty() {
        info.rewritten_query = inner.to_string();
    }
    Ok(info)
}

fn first_source(select: &Select) -> Expr {
    Expr::made(Kind::Name(select.from.first().and_then(|source| source.name()).unwrap_or_default().into()))
}

/// The query's result as one expression.
fn payload(select: &Select) -> Expr {
    match &select.selection {
        Selection::Star(_) => first_source(select),
        Selection::Value(value) => value.clone(),
        Selection::List(columns) => Expr::object(named_columns(columns).map(|(name, value)| (name, value.clone()))),
    }
}

fn items(values: &[Expr]) -> Expr {
    Expr::array(values.iter().map(|value| Expr::object([("item", value.clone())])))
}

/// Whether the leading sort keys are just what is selected, so that equal results come together.
fn sorts_by_selection(select: &Select) -> bool {
    let selected = select.selection.expressions();
    let leading: Vec<_> = select.order_by.iter().map(|item| &item.key).take(selected.len()).collect();
    let is_paths = leading.iter().all(|key| key.path_root().is_some());
    !selected.is_empty() && is_paths && selected.iter().all(|value| leading.contains(value))
}

/// The name of the aggregate that a selected value is, if any, and what each range returns for it.
fn partial(value: &Expr) -> Result<(Option<&'static str>, Expr), Refusal> {
    let Some((aggregate, arguments)) = aggregate_call(value) else {
        if has_aggregate(value) {
            return Err("Compositions of aggregates and other expressions are not allowed.");
        }
        return Ok((None, value.clone()));
    };
    let call = |name| Expr::call(name, arguments.to_vec());
    let counted = |name, value| Expr::object([(name, value), ("count", call("COUNT"))]);
    let whole = |name| (name, vec![("item", value.clone())]);
    let extreme = |name, field| (name, vec![("item", value.clone()), ("item2", counted(field, value.clone()))]);
    let (name, fields) = match aggregate {
        Aggregate::Average => ("Average", vec![("item", counted("sum", call("SUM")))]),
        Aggregate::Min => extreme("Min", "min"),
        Aggregate::Max => extreme("Max", "max"),
        Aggregate::Count => whole("Count"),
        Aggregate::CountIf => whole("CountIf"),
        Aggregate::Sum => whole("Sum"),
        Aggregate::MakeList => whole("MakeList"),
        Aggregate::MakeSet => whole("MakeSet"),
    };
    Ok((Some(name), Expr::object(fields)))
}
