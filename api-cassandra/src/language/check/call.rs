//! Chooses among the overloads of a function, operator or cast.

use orrery_core::schema::ColumnType;

use super::selector::Receiver;
use super::{Checker, accepts, convert, preferred_type};
use crate::error::{Error, Result, invalid, refuse, require};
use crate::language::ast::{Joined, Term};
use crate::language::expression::Expr;
use crate::language::functions::{self, Aggregate, Context, Function};
use crate::language::types::{self, Cql};

/// An argument before its parameter is known.
struct Argument<'t> {
    term: &'t Term,
    /// What it is by itself, if that can be told.
    own: Option<(Expr, ColumnType)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    Weak,
    Exact,
}

impl Argument<'_> {
    fn fit(&self, parameter: &ColumnType) -> Fit {
        let is_weak = match (&self.own, self.term) {
            _ if self.natural_type().as_ref() == Some(parameter) => return Fit::Exact,
            (Some((_, own)), term) if is_arithmetic_on_constants(term) => {
                functions::wider_number(own, parameter).is_some()
            }
            (Some((_, own)), _) => types::is_assignable(own, parameter),
            (None, Term::Constant(constant)) => accepts(parameter, constant.kind),
            (None, _) => true,
        };
        if is_weak { Fit::Weak } else { Fit::None }
    }

    fn natural_type(&self) -> Option<ColumnType> {
        self.own.as_ref().map(|(_, own)| own.clone()).or_else(|| preferred_type(self.term))
    }
}

/// Such a term can be computed in whichever numeric type is wanted.
fn is_arithmetic_on_constants(term: &Term) -> bool {
    let is_flexible = |term: &Term| matches!(term, Term::Constant(_)) || is_arithmetic_on_constants(term);
    match term {
        Term::Arithmetic(_, operands) => operands.iter().all(is_flexible),
        Term::Negate(operand) => is_flexible(operand),
        Term::Tuple(parts) => matches!(&parts[..], [only] if is_flexible(only)),
        _ => false,
    }
}

/// Whether the term may need its parameter to get a type, so that an error in checking it alone means nothing.
fn may_lack_type(term: &Term) -> bool {
    match term {
        Term::Column(_) | Term::Hint(..) | Term::CountRows | Term::Field(..) | Term::Element(..) | Term::Slice(..) => {
            false
        }
        Term::Call(name, _) => name.name.replace('_', "") == "fromjson" || has_marker(term),
        Term::Cast(..) | Term::Negate(_) | Term::Arithmetic(..) => has_marker(term),
        _ => true,
    }
}

fn has_marker(term: &Term) -> bool {
    match term {
        Term::Marker { .. } => true,
        Term::Call(_, terms) | Term::Tuple(terms) => terms.iter().any(has_marker),
        Term::Arithmetic(_, operands) => operands.iter().any(has_marker),
        Term::Negate(inner) | Term::Cast(inner, _) => has_marker(inner),
        _ => false,
    }
}

impl Checker<'_> {
    pub(super) fn call(&mut self, call: &Term, receiver: Receiver<'_>) -> Result<(Expr, ColumnType)> {
        let terms = match call {
            Term::Call(_, arguments) => arguments.as_slice(),
            Term::Arithmetic(_, operands) => operands.as_slice(),
            Term::Cast(operand, _) | Term::Negate(operand) => std::slice::from_ref(&**operand),
            _ => &[],
        };
        let arguments = terms.iter().map(|term| self.argument(term)).collect::<Result<Vec<_>>>()?;
        let natural: Vec<_> = arguments.iter().map(Argument::natural_type).collect();
        let returns = receiver.map(|(_, wanted)| wanted);
        let candidates = match call {
            Term::Call(name, _) => {
                require!(
                    name.keyspace.as_ref().is_none_or(|keyspace| keyspace == "system"),
                    "Unknown function '{name}'"
                );
                if let [argument] = &natural[..]
                    && let Some((aggregate, parameter, returns)) = Aggregate::find(&name.name, argument.as_ref())?
                {
                    let argument = arguments.into_iter().next().expect("there is one argument");
                    let argument = self.pass(argument, &name.name, 0, &parameter)?;
                    return self.aggregate(aggregate, argument, returns);
                }
                functions::named(&name.name, &Context { arguments: &natural, returns, table: self.table })?
            }
            Term::Cast(operand, type_name) => {
                let target = self.types.resolve(type_name)?;
                if let Some((expr, _)) = arguments[0].own.as_ref().filter(|(_, own)| *own == target) {
                    return Ok((expr.clone(), target));
                }
                let casts = functions::casts_to(&target);
                let is_possible = casts.iter().any(|cast| arguments[0].fit(&cast.parameters[0]) != Fit::None);
                require!(is_possible, "{operand} cannot be cast to {type_name}");
                casts
            }
            Term::Arithmetic(operator, _) => functions::operations(*operator),
            _ => functions::negations(),
        };
        let function = choose(call, candidates, &arguments, returns)?;
        let passed = arguments.into_iter().zip(&function.parameters).enumerate();
        let passed = passed.map(|(at, (argument, parameter))| self.pass(argument, &function.name, at, parameter));
        let (passed, returns) = (passed.collect::<Result<_>>()?, function.returns.clone());
        Ok((Expr::Call(function.into(), passed), returns))
    }

    fn argument<'t>(&mut self, term: &'t Term) -> Result<Argument<'t>> {
        match self.typed(term, None) {
            Err(error) if !may_lack_type(term) => Err(error),
            own => Ok(Argument { term, own: own.ok() }),
        }
    }

    fn pass(&mut self, argument: Argument<'_>, function: &str, at: usize, parameter: &ColumnType) -> Result<Expr> {
        match argument.own {
            Some((expr, own)) if types::is_assignable(&own, parameter) => Ok(convert(expr, &own, parameter)),
            _ => self.term(argument.term, &format!("arg{at}(system.{function})"), parameter),
        }
    }
}

fn choose(
    call: &Term,
    mut candidates: Vec<Function>,
    arguments: &[Argument<'_>],
    returns: Option<&ColumnType>,
) -> Result<Function> {
    let name = candidates.first().map(|function| function.name.clone()).unwrap_or_default();
    if let [only] = &candidates[..] {
        check_arguments(only, arguments)?;
        return Ok(candidates.remove(0));
    }
    let fit = |function: &Function| {
        let is_usable = function.parameters.len() == arguments.len()
            && returns.is_none_or(|wanted| types::is_assignable(&function.returns, wanted));
        let fits = arguments.iter().zip(&function.parameters).map(|(argument, parameter)| argument.fit(parameter));
        if is_usable { fits.min().unwrap_or(Fit::Exact) } else { Fit::None }
    };
    let best = candidates.iter().map(fit).max().unwrap_or(Fit::None);
    candidates.retain(|function| fit(function) == best && best != Fit::None);
    if candidates.len() > 1 && !arguments.iter().any(|argument| matches!(argument.term, Term::Marker { .. })) {
        // Of several that would do, take the one that works in the wanted type, or else the one that converts least.
        let rank = |function: &Function| {
            let exact = arguments
                .iter()
                .zip(&function.parameters)
                .filter(|(argument, parameter)| argument.fit(parameter) == Fit::Exact);
            (function.parameters.iter().all(|parameter| Some(parameter) == returns), exact.count())
        };
        let best = candidates.iter().map(rank).max();
        candidates.retain(|function| Some(rank(function)) == best);
    }
    match candidates.len() {
        1 => Ok(candidates.remove(0)),
        found => Err(refusal(call, &name, found > 1)),
    }
}

fn check_arguments(function: &Function, arguments: &[Argument<'_>]) -> Result<()> {
    let (name, required, provided) = (&function.name, function.parameters.len(), arguments.len());
    require!(
        required == provided,
        "Invalid number of arguments in call to function system.{name}: {required} required but {provided} provided"
    );
    for (at, (argument, parameter)) in arguments.iter().zip(&function.parameters).enumerate() {
        if argument.fit(parameter) == Fit::None {
            let (term, parameter) = (argument.term, Cql(parameter));
            refuse!(
                "Type error: {term} cannot be passed as argument {at} of function system.{name} of type {parameter}"
            );
        }
    }
    Ok(())
}

fn refusal(call: &Term, name: &str, is_ambiguous: bool) -> Error {
    const HINT: &str = "use type hint to disambiguate, example '(int) ?'";
    match (call, is_ambiguous) {
        (Term::Arithmetic(operator, operands), true) => {
            invalid!("Ambiguous '{operator}' operation with args {} and {}: {HINT}", operands[0], operands[1])
        }
        (Term::Arithmetic(operator, operands), false) => {
            invalid!("the '{operator}' operation is not supported between {} and {}", operands[0], operands[1])
        }
        (Term::Negate(_), true) => invalid!("Ambiguous negation: {HINT}"),
        (_, true) => invalid!("Ambiguous call to function system.{name}: {HINT}"),
        (Term::Call(_, arguments), false) => {
            invalid!("Invalid call to function {name}, none of its type signatures match ({})", Joined(arguments))
        }
        (_, false) => invalid!("Invalid call to function {name}, none of its type signatures match {call}"),
    }
}
