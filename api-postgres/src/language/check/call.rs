//! Checks calls: of functions, aggregates and window functions.

use std::sync::Arc;

use sqlparser::ast::{self, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments};

use super::coerce::comparison_type;
use super::expression::copy;
use super::{Checker, SORTING_WEIGHT, Typed};
use crate::error::{Result, bail, refuse_clauses, require, unsupported};
use crate::language::expression::{Comparison, Expr, Operation};
use crate::language::functions::{self, Body, Invocation};
use crate::language::parse;
use crate::language::plan::{Aggregate, Node, Ranking, SubqueryKind, Window};
use crate::types::Type;

const MAX_ARGUMENTS: usize = 100;

pub(super) fn positional(arguments: &[FunctionArg]) -> Result<Vec<&Sql>> {
    let positional = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(sql)) => Ok(sql),
        other => unsupported!("the argument {other}"),
    });
    positional.collect()
}

impl Checker<'_> {
    /// Chooses the function, and casts the arguments for it.
    pub(super) fn invoke(&mut self, name: &str, arguments: Vec<Typed>) -> Result<(Arc<Invocation>, Vec<Expr>)> {
        require!(
            arguments.len() <= MAX_ARGUMENTS,
            PROGRAM_LIMIT,
            "cannot pass more than {MAX_ARGUMENTS} arguments to a function"
        );
        let invocation = functions::resolve(name, &arguments.iter().map(|argument| argument.of).collect::<Vec<_>>())?;
        self.volatile_calls += usize::from(invocation.function.is_volatile);
        let operands = arguments.into_iter().zip(&invocation.types).map(|(value, of)| self.implicit(value, *of));
        let operands = operands.collect::<Result<_>>()?;
        Ok((Arc::new(invocation), operands))
    }

    pub(super) fn call(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let (invocation, arguments) = self.invoke(name, arguments)?;
        let of = invocation.result;
        if matches!(invocation.function.body, Body::Scalar(_)) {
            return Ok(Typed::new(self.apply(Operation::Call(invocation), arguments), of));
        }
        let level = self.level();
        let is_same = |node: &Node| matches!(node, Node::Function { invocation: known, arguments: same, .. } if (known, same) == (&invocation, &arguments));
        if let Some((_, slot)) = level.expansions.iter().find(|(node, _)| level.is_in_output && is_same(node)) {
            return Ok(Typed::new(Expr::Slot(*slot), of));
        }
        let is_set = |part: &Expr| level.expansions.iter().any(|(_, slot)| *part == Expr::Slot(*slot));
        let is_nested = arguments.iter().any(|argument| argument.any(&mut |part| is_set(part)));
        refuse_clauses(&[
            (!level.is_in_output, "a set-returning function outside FROM and the select list"),
            (is_nested, "a set-returning function of another"),
            (invocation.function.columns.len() > 1, "a function of several columns in a select list"),
        ])?;
        let slot = level.add_slot(None);
        level.expansions.push((Node::Function { invocation, arguments, with_ordinality: false }, slot));
        Ok(Typed::new(Expr::Slot(slot), of))
    }

    pub(super) fn function(&mut self, function: &ast::Function) -> Result<Typed> {
        let ast::Function { name, uses_odbc_syntax, parameters, args, within_group, filter, null_treatment, over } =
            function;
        refuse_clauses(&[
            (*uses_odbc_syntax || *parameters != FunctionArguments::None, "this form of call"),
            (!within_group.is_empty(), "WITHIN GROUP"),
            (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        ])?;
        let name = parse::built_in(name)?;
        let (arguments, is_distinct, clauses) = match args {
            FunctionArguments::None => (&[][..], false, &[][..]),
            FunctionArguments::Subquery(query) if name == "array" => {
                return self.subquery(query, SubqueryKind::Array, None);
            }
            FunctionArguments::Subquery(_) => bail!(SYNTAX_ERROR, "a subquery as an argument needs its own brackets"),
            FunctionArguments::List(ast::FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                (&args[..], *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct), &clauses[..])
            }
        };
        let order = match clauses {
            [] => &[][..],
            [FunctionArgumentClause::OrderBy(order)] => order,
            [.., other] => unsupported!("{other} in a call"),
        };
        let is_bare = !is_distinct && order.is_empty() && filter.is_none();
        if let Some(over) = over {
            return self.window(&name, over, is_bare && arguments.is_empty());
        }
        if functions::is_kind(&name, |body| matches!(body, Body::Aggregate(..))) {
            let arguments = match arguments {
                [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => Vec::new(),
                [] => bail!(WRONG_OBJECT_TYPE, "{name}() needs an argument"),
                _ => positional(arguments)?,
            };
            return self.aggregate(&name, &arguments, is_distinct, filter.as_deref(), order);
        }
        if super::define::DISTRIBUTORS.contains(&&*name) {
            unsupported!("{name} within a larger query");
        }
        let arguments = self.expressions(positional(arguments)?)?;
        let value = match &*name {
            "coalesce" | "greatest" | "least" if !arguments.is_empty() => {
                let (operands, of) = self.unify(&name.to_ascii_uppercase(), arguments)?;
                match &*name {
                    "coalesce" => Typed::new(self.apply(Operation::Coalesce, operands), of),
                    _ => Typed::new(self.apply(Operation::Extreme { is_greatest: name == "greatest" }, operands), of),
                }
            }
            "nullif" => self.null_if(arguments)?,
            _ => self.call(&name, arguments)?,
        };
        require!(
            is_bare,
            WRONG_OBJECT_TYPE,
            "DISTINCT, ORDER BY or FILTER specified, but {name} is not an aggregate function"
        );
        Ok(value)
    }

    /// The result has the first argument's type, unless PostgreSQL has no `=` that takes it as it is.
    fn null_if(&mut self, arguments: Vec<Typed>) -> Result<Typed> {
        let Ok([value, other]) = <[Typed; 2]>::try_from(arguments) else {
            bail!(SYNTAX_ERROR, "NULLIF takes two arguments")
        };
        let shared = comparison_type(Comparison::Equal, value.of, other.of)?;
        let stays = value.of.is_float() || value.of.category() == 'D' || value.of.is_integer() && other.of.is_integer();
        let of = if stays { value.of } else { shared };
        let result = self.implicit(copy(&value)?, of)?;
        let is_equal = self.compare(Comparison::Equal, value, other)?;
        refuse_clauses(&[(result.is_volatile(), "NULLIF of a value that changes with each call")])?;
        Ok(Typed::new(self.apply(Operation::Case { has_operand: false }, vec![is_equal, Expr::NULL, result]), of))
    }

    fn aggregate(
        &mut self,
        name: &str,
        arguments: &[&Sql],
        is_distinct: bool,
        filter: Option<&Sql>,
        order: &[ast::OrderByExpr],
    ) -> Result<Typed> {
        let forbidding = self.level().forbids_aggregates;
        let mut aggregate = self.in_clause("the arguments of an aggregate", |this| {
            let arguments = this.expressions(arguments.iter().copied())?;
            let (invocation, arguments) = this.invoke(name, arguments)?;
            let filter = filter.map(|sql| this.condition("FILTER", sql)).into_iter().collect::<Result<_>>()?;
            Ok(Aggregate { invocation, arguments, is_distinct, filter, order: this.sort_keys(order)?, slot: 0 })
        })?;
        let reads =
            |test: fn(&Expr) -> bool| aggregate.arguments.iter().any(|argument| argument.any(&mut |part| test(part)));
        if reads(|part| matches!(part, Expr::Argument(_))) && !reads(|part| matches!(part, Expr::Slot(_))) {
            unsupported!("an aggregate of only an outer query's columns");
        }
        if let Some(clause) = forbidding {
            bail!(GROUPING_ERROR, "aggregate functions are not allowed in {clause}");
        }
        require!(
            !is_distinct || aggregate.order.iter().all(|key| aggregate.arguments.contains(&key.value)),
            INVALID_COLUMN_REFERENCE,
            "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
        );
        let (level, of) = (self.level(), aggregate.invocation.result);
        for known in &level.aggregates {
            aggregate.slot = known.slot;
            if aggregate == *known {
                return Ok(Typed::new(Expr::Slot(known.slot), of));
            }
        }
        let slot = level.add_slot(None);
        level.aggregates.push(Aggregate { slot, ..aggregate });
        Ok(Typed::new(Expr::Slot(slot), of))
    }

    fn window(&mut self, name: &str, over: &ast::WindowType, is_bare: bool) -> Result<Typed> {
        let ranking = match name {
            "row_number" if is_bare => Ranking::RowNumber,
            "rank" if is_bare => Ranking::Rank,
            "dense_rank" if is_bare => Ranking::DenseRank,
            _ => unsupported!("the window function {name}"),
        };
        let ast::WindowType::WindowSpec(ast::WindowSpec {
            window_name: None,
            partition_by,
            order_by,
            window_frame: None,
        }) = over
        else {
            unsupported!("a named window or a window frame");
        };
        require!(
            std::mem::take(&mut self.level().is_in_output),
            WINDOWING_ERROR,
            "window functions are not allowed here"
        );
        let partition = self.expressions(partition_by)?.into_iter().map(|value| Ok(self.resolved(value)?.expr));
        let (partition, order) = (partition.collect::<Result<Vec<_>>>()?, self.sort_keys(order_by)?);
        self.add_weight(SORTING_WEIGHT)?;
        let level = self.level();
        level.is_in_output = true;
        let known =
            level.windows.iter().find(|it| (it.ranking, &it.partition, &it.order) == (ranking, &partition, &order));
        let slot = known.map(|window| window.slot).unwrap_or_else(|| {
            let slot = level.add_slot(None);
            level.windows.push(Window { ranking, partition, order, slot });
            slot
        });
        Ok(Typed::new(Expr::Slot(slot), Type::Int8))
    }
}
