//! Checks expressions.

use std::sync::Arc;

use sqlparser::ast::{self, AccessExpr, BinaryOperator as Binary, Expr as Sql, InTarget, UnaryOperator as Unary};

use super::coerce::{common_type, comparison_type};
use super::{Checker, Typed};
use crate::catalog::PUBLIC;
use crate::catalog::system::{CATALOG, INFORMATION};
use crate::error::{Result, bail, error, not_supported, require, unsupported};
use crate::language::expression::{Comparison, Expr, Operation};
use crate::language::parse::{self, too_complex};
use crate::language::plan::{Subquery, SubqueryKind};
use crate::types::cast::Coercion;
use crate::types::numeric::Numeric;
use crate::types::{Datum, Modifier, Type};

/// Of an expression that is used twice. Doubling at each level would otherwise fill the memory.
const MAX_COPIED_NODES: usize = 2000;
const COLLATIONS: [&str; 5] = ["default", "C", "POSIX", "C.UTF-8", "ucs_basic"];

fn comparison(operator: &Binary) -> Option<Comparison> {
    Some(match operator {
        Binary::Eq => Comparison::Equal,
        Binary::NotEq => Comparison::NotEqual,
        Binary::Lt => Comparison::Less,
        Binary::LtEq => Comparison::LessOrEqual,
        Binary::Gt => Comparison::Greater,
        Binary::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, Type::Bool)
}

pub(super) fn copy(value: &Typed) -> Result<Typed> {
    let mut nodes = 0;
    let is_large = value.expr.any(&mut |_| {
        nodes += 1;
        nodes > MAX_COPIED_NODES
    });
    if is_large { Err(too_complex()) } else { Ok(value.clone()) }
}

pub(super) fn string_literal(value: &ast::Value) -> Option<&str> {
    use ast::Value::*;
    match value {
        SingleQuotedString(text) | EscapedStringLiteral(text) | UnicodeStringLiteral(text) => Some(text),
        DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}

pub(super) fn without_brackets(mut sql: &Sql) -> &Sql {
    while let Sql::Nested(inner) = sql {
        sql = inner;
    }
    sql
}

/// The parser gives such a `~` only its nearest operand, where PostgreSQL gives it all the arithmetic that follows.
fn ends_in_complement(sql: &Sql) -> bool {
    match sql {
        Sql::UnaryOp { op, expr } => *op == Unary::BitwiseNot || ends_in_complement(expr),
        Sql::BinaryOp { right, .. } => ends_in_complement(right),
        _ => false,
    }
}

/// The narrowest of `integer`, `bigint` and `numeric` that holds it.
fn number(text: &str) -> Result<Typed> {
    Ok(match text.parse::<i64>() {
        Ok(whole) => {
            Typed::new(Expr::Constant(whole.into()), if i32::try_from(whole).is_ok() { Type::Int4 } else { Type::Int8 })
        }
        Err(_) => Typed::new(Expr::Constant(Numeric::parse(text)?.into()), Type::Numeric),
    })
}

impl Checker<'_> {
    pub(super) fn expression(&mut self, sql: &Sql) -> Result<Typed> {
        self.nested(|this| match sql {
            Sql::Nested(inner) => this.expression(inner),
            Sql::Value(value) => this.literal(&value.value),
            Sql::Identifier(name) => this.identifier(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(names) => this.identifier(names),
            Sql::BinaryOp { left, op: op @ (Binary::And | Binary::Or), right } => this.logic(left, op, right),
            Sql::BinaryOp { left, op, right } => this.binary(left, op, right, false),
            Sql::UnaryOp { op, expr } => this.unary(op, expr),
            Sql::Function(function) => this.function(function),
            Sql::Case { operand, conditions, else_result, .. } => {
                this.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Subquery(query) => this.subquery(query, SubqueryKind::Scalar, None),
            Sql::Cast { kind: ast::CastKind::Cast | ast::CastKind::DoubleColon, expr, data_type, format: None } => {
                this.explicit_cast(expr, parse::data_type(data_type)?)
            }
            _ => this.predicate(sql)?.map_or_else(|| this.special_form(sql), |expr| Ok(boolean(expr))),
        })
    }

    pub(super) fn expressions<'s>(&mut self, list: impl IntoIterator<Item = &'s Sql>) -> Result<Vec<Typed>> {
        list.into_iter().map(|sql| self.expression(sql)).collect()
    }

    pub(super) fn condition(&mut self, construct: &str, sql: &Sql) -> Result<Expr> {
        let value = self.expression(sql)?;
        self.argument_of(construct, value, Type::Bool)
    }

    fn identifier(&mut self, parts: &[ast::Ident]) -> Result<Typed> {
        let is_bare = parts[0].quote_style.is_none();
        match &parts.iter().map(parse::name).collect::<Vec<_>>()[..] {
            [name] if is_bare && matches!(&**name, "current_schema" | "current_role") => self.call(name, Vec::new()),
            [name] if is_bare && name == "default" => bail!(SYNTAX_ERROR, "DEFAULT is not allowed in this context"),
            [name] => self.column(None, name),
            [table, name] => self.column(Some(table), name),
            [schema, table, name] if [PUBLIC, CATALOG, INFORMATION].contains(&&**schema) => {
                self.column(Some(table), name)
            }
            names => unsupported!("the name {}", names.join(".")),
        }
    }

    fn literal(&mut self, value: &ast::Value) -> Result<Typed> {
        Ok(match value {
            ast::Value::Number(text, false) => number(text)?,
            ast::Value::Boolean(value) => boolean(Expr::Constant((*value).into())),
            ast::Value::Null => Typed::new(Expr::NULL, Type::Unknown),
            ast::Value::Placeholder(name) => {
                let missing = || error!(UNDEFINED_PARAMETER, "there is no parameter {name}");
                let number: u16 = name.strip_prefix('$').and_then(|number| number.parse().ok()).ok_or_else(missing)?;
                let at = usize::from(number).checked_sub(1).ok_or_else(missing)?;
                let types = self.parameters.as_mut().ok_or_else(missing)?;
                types.resize(types.len().max(at + 1), Type::Unknown);
                Typed::new(Expr::Parameter(at), types[at])
            }
            _ => {
                let text = string_literal(value).ok_or_else(|| not_supported(&format!("the literal {value}")))?;
                Typed::new(Expr::Constant(crate::types::text::utf8(text.as_bytes())?.into()), Type::Unknown)
            }
        })
    }

    fn explicit_cast(&mut self, sql: &Sql, target: (Type, Modifier)) -> Result<Typed> {
        let value = match (sql, target.0.element()) {
            (Sql::Array(ast::Array { elem, named: true }), Some(element)) => {
                let elements =
                    self.expressions(elem)?.into_iter().map(|value| self.coerce(value, element, Coercion::Explicit));
                let elements = elements.collect::<Result<_>>()?;
                Typed::new(self.apply(Operation::Array, elements), target.0)
            }
            _ => self.expression(sql)?,
        };
        self.cast(value, target, Coercion::Explicit)
    }

    fn logic(&mut self, mut left: &Sql, operator: &Binary, right: &Sql) -> Result<Typed> {
        let mut parts = vec![right];
        while let Sql::BinaryOp { left: further, op, right } = left
            && op == operator
        {
            parts.push(right);
            left = further;
        }
        parts.push(left);
        let (name, operation) = if *operator == Binary::And { ("AND", Operation::And) } else { ("OR", Operation::Or) };
        let parts = parts.into_iter().rev().map(|part| self.condition(name, part)).collect::<Result<_>>()?;
        Ok(boolean(self.apply(operation, parts)))
    }

    fn not_if(&self, is_negated: bool, expr: Expr) -> Expr {
        if is_negated { self.apply(Operation::Not, vec![expr]) } else { expr }
    }

    /// The parser lets a minus sign cover a whole power, where PostgreSQL gives it to the base: `negates_base`.
    fn binary(&mut self, left: &Sql, operator: &Binary, right: &Sql, negates_base: bool) -> Result<Typed> {
        if let (Some(comparison), Sql::Tuple(left), Sql::Tuple(right)) = (comparison(operator), left, right) {
            return self.compare_rows(comparison, left, right).map(boolean);
        }
        let is_arithmetic = matches!(
            operator,
            Binary::Plus | Binary::Minus | Binary::Multiply | Binary::Divide | Binary::Modulo | Binary::PGExp
        );
        if is_arithmetic && ends_in_complement(left) {
            unsupported!("arithmetic after a ~ without brackets");
        }
        let left =
            if negates_base { self.nested(|this| this.unary(&Unary::Minus, left))? } else { self.expression(left)? };
        let right = self.expression(right)?;
        if let Some(comparison) = comparison(operator) {
            return self.compare(comparison, left, right).map(boolean);
        }
        let name = match operator {
            Binary::PGCustomBinaryOperator(parts) => parts.last().cloned().unwrap_or_default(),
            _ => operator.to_string(),
        };
        require!(crate::language::functions::is_operator(&name), SYNTAX_ERROR, "syntax error at or near \"{name}\"");
        let positive = name.strip_prefix('!').filter(|rest| rest.starts_with('~'));
        let value = self.call(positive.unwrap_or(&name), vec![left, right])?;
        Ok(Typed { expr: self.not_if(positive.is_some(), value.expr), ..value })
    }

    fn unary(&mut self, operator: &Unary, sql: &Sql) -> Result<Typed> {
        match (operator, without_brackets(sql)) {
            (Unary::Not, _) => self.condition("NOT", sql).map(|expr| boolean(self.not_if(true, expr))),
            (Unary::Minus, Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(text, false), .. })) => {
                number(&format!("-{text}"))
            }
            (Unary::Minus, Sql::BinaryOp { left, op: op @ Binary::PGExp, right }) if !matches!(sql, Sql::Nested(_)) => {
                self.binary(left, op, right, true)
            }
            _ => {
                let value = self.expression(sql)?;
                self.call(&operator.to_string(), vec![value])
            }
        }
    }

    /// `(a, b) < (x, y)` is `a < x OR a = x AND b < y`.
    fn compare_rows(&mut self, comparison: Comparison, left: &[Sql], right: &[Sql]) -> Result<Expr> {
        require!(left.len() == right.len(), SYNTAX_ERROR, "unequal number of entries in row expressions");
        let ([first, left @ ..], [other, right @ ..]) = (left, right) else { unsupported!("an empty row") };
        let (first, other) = (self.expression(first)?, self.expression(other)?);
        if left.is_empty() {
            return self.compare(comparison, first, other);
        }
        let rest = self.nested(|this| this.compare_rows(comparison, left, right))?;
        let strict = match comparison {
            Comparison::Equal => {
                return Ok(Expr::Apply(Operation::And, vec![self.compare(comparison, first, other)?, rest]));
            }
            Comparison::NotEqual => {
                return Ok(Expr::Apply(Operation::Or, vec![self.compare(comparison, first, other)?, rest]));
            }
            Comparison::Less | Comparison::LessOrEqual => Comparison::Less,
            Comparison::Greater | Comparison::GreaterOrEqual => Comparison::Greater,
        };
        let decided = self.compare(strict, copy(&first)?, copy(&other)?)?;
        // A null in the first place makes the whole null, whatever follows.
        let is_tied = self.compare(Comparison::Equal, first, other)?;
        Ok(Expr::Apply(Operation::Case { has_operand: false }, vec![is_tied, rest, decided]))
    }

    /// The forms that give a boolean.
    fn predicate(&mut self, sql: &Sql) -> Result<Option<Expr>> {
        let (expr, is_negated) = match sql {
            Sql::IsNull(inner) | Sql::IsNotNull(inner) => {
                let value = self.expression(inner)?.expr;
                (self.apply(Operation::IsNull, vec![value]), matches!(sql, Sql::IsNotNull(_)))
            }
            Sql::IsTrue(inner) | Sql::IsNotTrue(inner) => {
                (self.differs(inner, true.into())?, matches!(sql, Sql::IsTrue(_)))
            }
            Sql::IsFalse(inner) | Sql::IsNotFalse(inner) => {
                (self.differs(inner, false.into())?, matches!(sql, Sql::IsFalse(_)))
            }
            Sql::IsUnknown(inner) | Sql::IsNotUnknown(inner) => {
                (self.differs(inner, Datum::Null)?, matches!(sql, Sql::IsUnknown(_)))
            }
            Sql::IsDistinctFrom(left, right) | Sql::IsNotDistinctFrom(left, right) => {
                let (left, right) = (self.expression(left)?, self.expression(right)?);
                let operands = self.comparable(Comparison::Equal, left, right)?;
                (self.apply(Operation::IsDistinct, operands), matches!(sql, Sql::IsNotDistinctFrom(..)))
            }
            Sql::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.expression(expr)?, self.expression(low)?, self.expression(high)?);
                let above = self.compare(Comparison::GreaterOrEqual, copy(&value)?, low)?;
                let below = self.compare(Comparison::LessOrEqual, value, high)?;
                (self.apply(Operation::And, vec![above, below]), *negated)
            }
            Sql::In { expr, target: InTarget::List(list), negated, global: false } => {
                (self.in_list(expr, list)?, *negated)
            }
            Sql::In { expr, target: InTarget::Subquery(query), negated, global: false } => {
                let kind = SubqueryKind::Quantified { comparison: Comparison::Equal, is_any: true };
                (self.subquery(query, kind, Some(expr))?.expr, *negated)
            }
            Sql::AnyOp { left, compare_op, right, .. } => (self.quantified(left, compare_op, right, true)?, false),
            Sql::AllOp { left, compare_op, right } => (self.quantified(left, compare_op, right, false)?, false),
            Sql::Exists { subquery, negated } => (self.subquery(subquery, SubqueryKind::Exists, None)?.expr, *negated),
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let arguments = self.expressions([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                (self.call(if matches!(sql, Sql::Like { .. }) { "~~" } else { "~~*" }, arguments)?.expr, *negated)
            }
            _ => return Ok(None),
        };
        Ok(Some(self.not_if(is_negated, expr)))
    }

    fn differs(&mut self, sql: &Sql, from: Datum) -> Result<Expr> {
        let value = self.condition("IS", sql)?;
        Ok(self.apply(Operation::IsDistinct, vec![value, Expr::Constant(from)]))
    }

    /// Several members that read no column share one type with the value. The others are compared one by one.
    fn in_list(&mut self, sql: &Sql, list: &[Sql]) -> Result<Expr> {
        let mut alternatives = Vec::new();
        if let Sql::Tuple(row) = sql {
            // The row is checked once for each member, so it may hold nothing that takes long.
            if !row.iter().all(|part| matches!(part, Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::Value(_))) {
                unsupported!("IN with a row of anything but columns and constants");
            }
            for member in list {
                let Sql::Tuple(member) = member else { unsupported!("comparing a row with {member}") };
                alternatives.push(self.compare_rows(Comparison::Equal, row, member)?);
            }
            return Ok(Expr::Apply(Operation::Or, alternatives));
        }
        let value = self.expression(sql)?;
        let reads_row = |member: &Typed| member.expr.any(&mut |part| matches!(part, Expr::Slot(_)));
        let (mut single, fixed): (Vec<_>, Vec<_>) = self.expressions(list)?.into_iter().partition(reads_row);
        let types = || [value.of].into_iter().chain(fixed.iter().map(|member| member.of));
        let shared =
            common_type("IN", types()).ok().filter(|of| types().all(|from| crate::types::cast::is_implicit(from, *of)));
        match shared.filter(|_| fixed.len() > 1) {
            None => single.extend(fixed),
            Some(of) => {
                let members = fixed.into_iter().map(|member| self.implicit(member, of)).collect::<Result<_>>()?;
                let tested = if single.is_empty() { value.clone() } else { copy(&value)? };
                let operands = [self.implicit(tested, of)?, self.apply(Operation::Array, members)];
                alternatives.push(self.against_array(Comparison::Equal, true, operands));
            }
        }
        for member in single {
            alternatives.push(self.compare(Comparison::Equal, copy(&value)?, member)?);
        }
        Ok(if alternatives.len() == 1 { alternatives.remove(0) } else { self.apply(Operation::Or, alternatives) })
    }

    fn against_array(&self, comparison: Comparison, is_any: bool, mut operands: [Expr; 2]) -> Expr {
        let operation = match &mut operands[1] {
            Expr::Constant(Datum::Array(members)) if comparison == Comparison::Equal && is_any => {
                members.sort_by(Datum::compare);
                Operation::InSorted
            }
            _ => Operation::Quantified { comparison, is_any },
        };
        self.apply(operation, operands.into())
    }

    fn quantified(&mut self, left: &Sql, operator: &Binary, right: &Sql, is_any: bool) -> Result<Expr> {
        let comparison = comparison(operator).ok_or_else(|| not_supported(&format!("{operator} with ANY or ALL")))?;
        if let Sql::Subquery(query) = right {
            return Ok(self.subquery(query, SubqueryKind::Quantified { comparison, is_any }, Some(left))?.expr);
        }
        let (value, array) = (self.expression(left)?, self.expression(right)?);
        let of_vector = (array.of == Type::Int2Vector).then_some(Type::Int2);
        let element = array.of.element().or(of_vector).or((array.of == Type::Unknown).then_some(Type::Unknown));
        let element =
            element.ok_or_else(|| error!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires array on right side"))?;
        let of = comparison_type(comparison, value.of, element)?;
        let array_type = of.array().ok_or_else(|| not_supported(&format!("an array of {of}")))?;
        let operands = [self.implicit(value, of)?, self.implicit(array, array_type)?];
        Ok(self.against_array(comparison, is_any, operands))
    }

    pub(super) fn subquery(&mut self, sql: &ast::Query, kind: SubqueryKind, tested: Option<&Sql>) -> Result<Typed> {
        let (tested, volatile_calls) = (tested.map(|sql| self.expression(sql)).transpose()?, self.volatile_calls);
        let (weight, heaviest) = (self.weight, std::mem::take(&mut self.heaviest_subquery));
        let (query, mut operands) = self.in_subquery(|this| this.query(sql).and_then(|query| this.finish(query)))?;
        // It runs on top of the expressions round it.
        self.heaviest_subquery = heaviest.max(self.heaviest_subquery + self.weight - weight + self.depth / 4);
        self.weight = weight;
        require!(
            kind == SubqueryKind::Exists || query.columns.len() == 1,
            SYNTAX_ERROR,
            "subquery must return only one column"
        );
        let column = query.columns.first().map_or(Type::Bool, |column| column.of);
        let (node, of) = match (kind, tested) {
            (SubqueryKind::Quantified { comparison, .. }, Some(tested)) => {
                let of = comparison_type(comparison, tested.of, column)?;
                operands.insert(0, self.implicit(tested, of)?);
                (self.convert(query, &[of])?, Type::Bool)
            }
            (SubqueryKind::Array, _) => {
                (query.node, column.array().ok_or_else(|| not_supported(&format!("an array of {column}")))?)
            }
            (SubqueryKind::Scalar, _) => (query.node, column),
            _ => (query.node, Type::Bool),
        };
        let subquery = Subquery { node, kind, is_volatile: self.volatile_calls > volatile_calls };
        Ok(Typed::new(Expr::Apply(Operation::Subquery(Arc::new(subquery)), operands), of))
    }

    fn case(&mut self, operand: Option<&Sql>, branches: &[ast::CaseWhen], otherwise: Option<&Sql>) -> Result<Typed> {
        let tests = branches.iter().map(|branch| &branch.condition);
        let (mut operands, tests): (Vec<Expr>, Vec<Expr>) = match operand {
            None => (Vec::new(), tests.map(|test| self.condition("CASE/WHEN", test)).collect::<Result<_>>()?),
            Some(operand) => {
                let (operand, tests) =
                    (self.expression(operand).and_then(|it| self.resolved(it))?, self.expressions(tests)?);
                let of =
                    tests.iter().try_fold(operand.of, |of, test| comparison_type(Comparison::Equal, of, test.of))?;
                (
                    vec![self.implicit(operand, of)?],
                    tests.into_iter().map(|test| self.implicit(test, of)).collect::<Result<_>>()?,
                )
            }
        };
        // The ELSE has the first say in the type.
        let mut results =
            vec![otherwise.map_or(Ok(Typed::new(Expr::NULL, Type::Unknown)), |sql| self.expression(sql))?];
        results.extend(self.expressions(branches.iter().map(|branch| &branch.result))?);
        let (mut results, of) = self.unify("CASE", results)?;
        let otherwise = results.remove(0);
        operands.extend(tests.into_iter().zip(results).flat_map(<[Expr; 2]>::from).chain([otherwise]));
        Ok(Typed::new(self.apply(Operation::Case { has_operand: operand.is_some() }, operands), of))
    }

    /// The forms with words of their own, most of which stand for a function.
    fn special_form(&mut self, sql: &Sql) -> Result<Typed> {
        let constant = |value: Datum, of| Typed::new(Expr::Constant(value), of);
        let arguments = match sql {
            Sql::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: false }) => {
                let value = self.literal(&value.value)?;
                let target = match data_type {
                    // Only here does it not mean one character.
                    ast::DataType::Char(None) | ast::DataType::Character(None) => (Type::Bpchar, Modifier::None),
                    _ => parse::data_type(data_type)?,
                };
                return self.cast(value, target, Coercion::Explicit);
            }
            Sql::Interval(ast::Interval {
                value,
                leading_field: None,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            }) => return self.explicit_cast(value, (Type::Interval, Modifier::None)),
            Sql::Collate { expr, collation } if COLLATIONS.contains(&&*parse::built_in(collation)?) => {
                return self.expression(expr);
            }
            Sql::Array(ast::Array { elem, named: true }) => {
                require!(!elem.is_empty(), INDETERMINATE_TYPE, "cannot determine type of empty array");
                let (elements, of) = self.expressions(elem).and_then(|elements| self.unify("ARRAY", elements))?;
                let of = of.array().ok_or_else(|| not_supported(&format!("an array of {of}")))?;
                return Ok(Typed::new(self.apply(Operation::Array, elements), of));
            }
            Sql::CompoundFieldAccess { root, access_chain } => return self.subscripts(root, access_chain),
            Sql::AtTimeZone { timestamp, time_zone } => self.expressions([&**time_zone, timestamp])?,
            Sql::Position { expr, r#in } => self.expressions([&**r#in, expr])?,
            Sql::Extract { field, syntax: ast::ExtractSyntax::From, expr } => {
                vec![constant(field.to_string().trim_matches('\'').into(), Type::Text), self.expression(expr)?]
            }
            Sql::Ceil { expr, field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) }
            | Sql::Floor { expr, field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) } => {
                vec![self.expression(expr)?]
            }
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let mut arguments =
                    self.expressions([expr].into_iter().chain(substring_from).chain(substring_for).map(|sql| &**sql))?;
                arguments.splice(
                    1..1,
                    (substring_from.is_none() && substring_for.is_some()).then(|| constant(1.into(), Type::Int4)),
                );
                arguments
            }
            Sql::Trim { trim_what, expr, trim_characters, .. } => self.expressions(
                [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
            )?,
            _ => unsupported!("the expression {sql}"),
        };
        self.call(special_name(sql).unwrap_or_default().replace("position", "strpos").as_str(), arguments)
    }

    /// The parser gives the column of `table.column[1]` as a step too.
    fn subscripts(&mut self, root: &Sql, steps: &[AccessExpr]) -> Result<Typed> {
        let (mut value, steps) = match (root, steps) {
            (Sql::Identifier(table), [AccessExpr::Dot(Sql::Identifier(column)), rest @ ..]) => {
                (self.identifier(&[table.clone(), column.clone()])?, rest)
            }
            _ => (self.expression(root)?, steps),
        };
        require!(steps.len() <= 16, TOO_COMPLEX, "too many subscripts");
        for step in steps {
            if let (AccessExpr::Dot(Sql::Identifier(field)), Type::Record) = (step, value.of) {
                value = self.call(&format!(".{}", parse::name(field)), vec![value])?;
                continue;
            }
            let AccessExpr::Subscript(ast::Subscript::Index { index }) = step else {
                unsupported!("a slice or a field of a row")
            };
            let index = self.expression(index)?;
            value = self.call("[]", vec![value, index])?;
        }
        Ok(value)
    }
}

fn special_name(sql: &Sql) -> Option<&'static str> {
    Some(match sql {
        Sql::AtTimeZone { .. } => "timezone",
        Sql::Position { .. } => "position",
        Sql::Extract { .. } => "extract",
        Sql::Ceil { .. } => "ceil",
        Sql::Floor { .. } => "floor",
        Sql::Substring { shorthand: true, .. } => "substr",
        Sql::Substring { .. } => "substring",
        Sql::Trim { trim_where: Some(ast::TrimWhereField::Leading), .. } => "ltrim",
        Sql::Trim { trim_where: Some(ast::TrimWhereField::Trailing), .. } => "rtrim",
        Sql::Trim { .. } => "btrim",
        Sql::Exists { negated: false, .. } => "exists",
        Sql::Array(_) => "array",
        _ => return None,
    })
}

/// The name of an output without an alias. That of a column or a function outranks that of a type.
pub(super) fn output_name(sql: &Sql) -> String {
    fn named(sql: &Sql) -> Option<(String, bool)> {
        let or = |inner: Option<&Sql>, weak: &str| {
            inner.and_then(named).filter(|(_, is_strong)| *is_strong).or(Some((weak.into(), false)))
        };
        let strong = match sql {
            Sql::Nested(inner) | Sql::Collate { expr: inner, .. } => return named(inner),
            Sql::Cast { expr, data_type, .. } => return or(Some(expr), parse::data_type(data_type).ok()?.0.name()),
            Sql::TypedString(typed) => return or(None, parse::data_type(&typed.data_type).ok()?.0.name()),
            Sql::Interval(_) => return or(None, "interval"),
            Sql::Case { else_result, .. } => return or(else_result.as_deref(), "case"),
            Sql::CompoundFieldAccess { root, access_chain } => {
                return named(if let Some(AccessExpr::Dot(column)) = access_chain.first() { column } else { root });
            }
            Sql::Identifier(name) => parse::name(name),
            Sql::CompoundIdentifier(names) => parse::name(names.last()?),
            Sql::Function(function) => parse::qualified(&function.name).ok()?.1,
            Sql::Subquery(query) => match query.body.as_select()?.projection.first()? {
                ast::SelectItem::UnnamedExpr(inner) => output_name(inner),
                ast::SelectItem::ExprWithAlias { alias, .. } => parse::name(alias),
                _ => return None,
            },
            _ => special_name(sql)?.into(),
        };
        Some((strong, true))
    }
    named(sql).map_or("?column?".into(), |(name, _)| name)
}
