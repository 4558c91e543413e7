//! `ORDER BY RANK`, expressed through ordinary queries.
//!
//! A text score needs statistics of the container, so one query gathers those and a second sorts by the scores. The
//! server runs both itself, or a plan hands them to the SDK.

use orrery_core::value::ValueRef;

use super::ast::{Direction, Expr, Kind, OrderItem, Select, Selection};
use super::compile::{Dialect, Parameters, compile_expression};
use super::diagnostic::{Checked, Diagnostic};
use super::evaluate::Scope;
use super::functions::vector::{self, Metric};
use super::functions::{Site, full_text};
use super::program::{self, SortKey};

/// Reciprocal rank fusion adds this to each rank, so that the first few ranks do not decide everything.
const RANK_OFFSET: f64 = 60.0;

pub struct Ranking {
    pub components: Vec<Component>,
}

pub struct Component {
    score: Score,
    pub descending: bool,
    pub weight: f64,
}

enum Score {
    Text { field: Expr, terms: Vec<Expr> },
    Vector(Vec<Expr>),
}

fn invalid<T>(at: &Expr, message: &str) -> Checked<T> {
    Err(Diagnostic::new("SC2241", at.span, message))
}

impl Ranking {
    /// Nothing if the query is not ranked.
    pub fn of(select: &Select, parameters: &Parameters, dialect: &Dialect) -> Checked<Option<Ranking>> {
        let item = match select.order_by.as_slice() {
            [item] if select.ranked => item,
            [_, extra, ..] if select.ranked => {
                return invalid(&extra.key, "ORDER BY RANK takes one function; use RRF.");
            }
            _ => return Ok(None),
        };
        if item.direction.is_some() {
            return invalid(
                &item.key,
                "Specifying a sort order (ASC or DESC) in the ORDER BY RANK clause is not allowed.",
            );
        }
        let source = select.from.first().and_then(|source| source.name()).unwrap_or_default();
        let reader = Reader { source, parameters, dialect };
        let components = match item.key.call_of("RRF") {
            Some(arguments) => reader.fusion(arguments, &item.key)?,
            None => vec![reader.component(&item.key, 1.0)?],
        };
        Ok(Some(Ranking { components }))
    }

    /// Its one row has a `documentCount`, and `fullTextStatistics` for each text score in turn.
    pub fn statistics_query(&self, select: &Select) -> Select {
        let statistics = self.components.iter().filter_map(|component| {
            let Score::Text { field, terms } = &component.score else { return None };
            let words = Expr::call("SUM", [Expr::call(full_text::WORD_COUNT, [field.clone()])]);
            let hits =
                |term: &Expr| Expr::call("COUNTIF", [Expr::call(full_text::CONTAINS, [field.clone(), term.clone()])]);
            Some(Expr::object([("totalWordCount", words), ("hitCounts", Expr::array(terms.iter().map(hits)))]))
        });
        let count = Expr::call("COUNT", [Expr::integer(1)]).named("documentCount");
        Select {
            selection: Selection::List(vec![count, Expr::array(statistics).named("fullTextStatistics")]),
            from: select.from.clone(),
            distinct: false,
            top: None,
            filter: None,
            group_by: Vec::new(),
            order_by: Vec::new(),
            ranked: false,
            offset_limit: None,
        }
    }

    pub fn needs_statistics(&self) -> bool {
        self.components.iter().any(|component| matches!(component.score, Score::Text { .. }))
    }

    /// The sort key of each component. `statistics` gives the item count, word count and hit counts for the
    /// component at a position.
    pub fn order(&self, mut statistics: impl FnMut(usize) -> [Expr; 3]) -> Vec<OrderItem> {
        let item = |(position, component): (usize, &Component)| {
            let key = match &component.score {
                Score::Vector(arguments) => Expr::call(vector::SCORE, arguments.clone()),
                Score::Text { field, terms } => {
                    let searched = [field.clone(), Expr::array(terms.clone())];
                    Expr::call(full_text::SCORE, searched.into_iter().chain(statistics(position)))
                }
            };
            OrderItem {
                key,
                direction: Some(if component.descending { Direction::Descending } else { Direction::Ascending }),
            }
        };
        self.components.iter().enumerate().map(item).collect()
    }

    /// The query as a plain `ORDER BY` of its scores, given the row of [`Ranking::statistics_query`].
    pub fn lowered(&self, select: &Select, row: ValueRef<'_>) -> Select {
        let part = |value: Option<ValueRef<'_>>, name| {
            Expr::of(value.and_then(|value| value.get(name)).unwrap_or(ValueRef::Null))
        };
        let mut texts = row.get("fullTextStatistics").and_then(ValueRef::as_sequence).into_iter().flatten();
        let order_by = self.order(|_| {
            let text = texts.next();
            [part(Some(row), "documentCount"), part(text, "totalWordCount"), part(text, "hitCounts")]
        });
        Select { order_by, ranked: false, ..select.clone() }
    }

    /// The weights, if there are several rankings to fuse.
    pub fn fusion(&self) -> Option<Vec<f64>> {
        (self.components.len() > 1).then(|| self.components.iter().map(|component| component.weight).collect())
    }
}

/// A row's score under each component, turned so that lower is better.
pub fn scores(order: &[SortKey], row: &Scope<'_>) -> crate::error::Result<Vec<f64>> {
    let score = |key: &SortKey| {
        let score = key.value.evaluate(row)?.and_then(|score| score.view().as_f64());
        Ok(score.map_or(f64::INFINITY, |score| if key.descending { -score } else { score }))
    };
    order.iter().map(score).collect()
}

/// The fused score of each row, from its [`scores`]. Equal scores share a rank.
pub fn fuse(rows: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mut fused = vec![0.0; rows.len()];
    for (component, weight) in weights.iter().enumerate() {
        let mut scores: Vec<f64> = rows.iter().map(|row| row[component]).collect();
        scores.sort_unstable_by(f64::total_cmp);
        scores.dedup();
        for (row, fused) in rows.iter().zip(&mut fused) {
            let rank = scores.partition_point(|better| *better < row[component]) + 1;
            *fused += weight / (RANK_OFFSET + rank as f64);
        }
    }
    fused
}

struct Reader<'a> {
    source: &'a str,
    parameters: &'a Parameters,
    dialect: &'a Dialect,
}

impl Reader<'_> {
    fn compiled(&self, value: &Expr) -> Checked<program::Expr> {
        compile_expression(value, self.source, self.parameters, self.dialect)
    }

    fn fusion(&self, arguments: &[Expr], call: &Expr) -> Checked<Vec<Component>> {
        let (scores, weights) = match arguments {
            [scores @ .., last] if !matches!(last.kind, Kind::Call(..)) => {
                let compiled = self.compiled(last)?;
                let weights = compiled.constant().and_then(ValueRef::as_sequence);
                (scores, weights.and_then(|weights| weights.iter().map(ValueRef::as_f64).collect()))
            }
            scores => (scores, Some(vec![1.0; scores.len()])),
        };
        match weights.filter(|weights: &Vec<f64>| weights.len() == scores.len()) {
            _ if scores.len() < 2 => invalid(call, "The RRF function requires at least two scoring functions."),
            None => invalid(call, "The weights of RRF must be an array with one number for each scoring function."),
            Some(weights) => scores.iter().zip(weights).map(|(score, weight)| self.component(score, weight)).collect(),
        }
    }

    /// A negative weight reverses the component's order.
    fn component(&self, call: &Expr, weight: f64) -> Checked<Component> {
        let (score, higher_is_better) = if let Some([field, terms @ ..]) = call.call_of("FullTextScore") {
            (Score::Text { field: field.clone(), terms: self.terms(terms, call)? }, true)
        } else if let Some(arguments) = call.call_of(vector::NAME) {
            self.compiled(call)?;
            let compiled = arguments.iter().map(|argument| self.compiled(argument)).collect::<Checked<Vec<_>>>()?;
            let metric = Metric::at(Site { arguments: &compiled, dialect: self.dialect });
            (Score::Vector(arguments.to_vec()), metric.is_ok_and(Metric::is_similarity))
        } else {
            return invalid(call, "ORDER BY RANK takes FullTextScore, VectorDistance, or an RRF of them.");
        };
        Ok(Component { score, descending: higher_is_better == (weight >= 0.0), weight: weight.abs() })
    }

    /// Terms come one to an argument, or in an array.
    fn terms(&self, arguments: &[Expr], call: &Expr) -> Checked<Vec<Expr>> {
        let mut terms = Vec::new();
        for argument in arguments {
            match self.compiled(argument)?.constant() {
                Some(ValueRef::Sequence(several)) => terms.extend(several.iter().map(Expr::of)),
                Some(term) => terms.push(Expr::of(term)),
                // The Python SDK leaves the parameters out when it asks for a plan.
                None if matches!(argument.kind, Kind::Parameter(_)) => terms.push(argument.clone()),
                None => return invalid(argument, "The terms of FullTextScore must be constants."),
            }
        }
        if terms.is_empty() { invalid(call, "The FullTextScore function requires a term.") } else { Ok(terms) }
    }
}
