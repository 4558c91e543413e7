//! Which partition keys a filter can match. The answer may hold too many keys, and never too few.

use orrery_core::query::Comparison;
use orrery_core::value::{Path, Value, ValueRef};

use super::ast::{Binary, Connective, Quantifier, Unary};
use super::compare::same;
use super::functions::patterns::like_prefix;
use super::program::{Block, Expr};

/// Beyond this many combinations, an `AND` keeps only one of its sides.
const MAX_COMBINATIONS: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Component {
    Any,
    /// The property is absent, or is not a primitive.
    Undefined,
    Is(Value),
}

/// Has one component for each path of the partition key.
pub type KeyPattern = Vec<Component>;

pub fn possible_keys(block: &Block, paths: &[Path]) -> Vec<KeyPattern> {
    let router = Router { paths };
    match block.reader() {
        Some(reader) => reader.filter.as_ref().map_or_else(|| router.any(), |filter| router.keys(filter)),
        None => Vec::new(),
    }
}

/// The components that are known, up to the first that is not.
pub fn known_prefix(pattern: &KeyPattern) -> Vec<Option<ValueRef<'_>>> {
    let known = pattern.iter().map_while(|component| match component {
        Component::Any => None,
        Component::Undefined => Some(None),
        Component::Is(value) => Some(Some(value.view())),
    });
    known.collect()
}

struct Router<'a> {
    paths: &'a [Path],
}

impl Router<'_> {
    fn any(&self) -> Vec<KeyPattern> {
        vec![vec![Component::Any; self.paths.len()]]
    }

    fn keys(&self, filter: &Expr) -> Vec<KeyPattern> {
        match filter {
            Expr::Constant(_) if filter.constant() != Some(ValueRef::Bool(true)) => Vec::new(),
            Expr::Logical(Connective::Or, operands) => operands.iter().flat_map(|operand| self.keys(operand)).collect(),
            Expr::Logical(Connective::And, operands) => {
                operands.iter().fold(self.any(), |so_far, operand| both(so_far, self.keys(operand)))
            }
            Expr::Field(_) => self.among(filter, [ValueRef::Bool(true)]),
            Expr::Unary(Unary::Not, operand) => self.among(operand, [ValueRef::Bool(false)]),
            Expr::Binary(Binary::Compare(Comparison::Equal), subject, value) => self.equal(subject, value),
            Expr::In(subject, list) => list.iter().flat_map(|value| self.equal(subject, value)).collect(),
            Expr::InConstants(subject, set) => self.among(subject, set.values.iter().map(|value| value.view())),
            Expr::Call { name, arguments, .. } => self.call(name, arguments).unwrap_or_else(|| self.any()),
            _ => self.any(),
        }
    }

    fn equal(&self, subject: &Expr, value: &Expr) -> Vec<KeyPattern> {
        match (subject, value, value.constant().and_then(ValueRef::as_f64)) {
            (Expr::Call { name: "ABS", arguments, .. }, _, Some(number)) => {
                self.among(&arguments[0], [number, -number].map(ValueRef::F64))
            }
            (_, Expr::Constant(_), _) => self.among(subject, value.constant()),
            (_, Expr::Subquery(Quantifier::Scalar, block), _) if self.yields_nothing(block) => Vec::new(),
            _ => self.any(),
        }
    }

    fn yields_nothing(&self, block: &Block) -> bool {
        block.grouping.is_none() && block.filter.as_ref().is_some_and(|filter| self.keys(filter).is_empty())
    }

    fn call(&self, name: &str, arguments: &[Expr]) -> Option<Vec<KeyPattern>> {
        Some(match (name, arguments) {
            ("IS_NULL", [subject]) => self.among(subject, [ValueRef::Null]),
            ("IS_BOOL", [subject]) => self.among(subject, [false, true].map(ValueRef::Bool)),
            ("ARRAY_CONTAINS" | "_TRY_ARRAY_CONTAINS", [list, subject]) => {
                self.among(subject, list.constant()?.as_sequence()?)
            }
            ("LIKE", [subject, pattern, escape]) => {
                let (text, is_whole) = like_prefix(pattern.constant()?.as_str()?, escape.constant()?.as_str()?);
                is_whole.then(|| self.among(subject, [ValueRef::String(&text)]))?
            }
            _ => return None,
        })
    }

    /// The keys for which `subject` has one of the values.
    fn among<'v>(&self, subject: &Expr, values: impl IntoIterator<Item = ValueRef<'v>>) -> Vec<KeyPattern> {
        let is_id = matches!(subject, Expr::Id);
        let mut values = values.into_iter().filter(|value| !is_id || value.as_str().is_some());
        let Some(position) = subject.path().and_then(|path| self.paths.iter().position(|part| *part == path)) else {
            return values.next().map_or(Vec::new(), |_| self.any());
        };
        let pattern = |value| {
            let mut pattern = vec![Component::Any; self.paths.len()];
            pattern[position] = match value {
                ValueRef::Record(_) | ValueRef::Sequence(_) => Component::Undefined,
                primitive => Component::Is(primitive.to_value()),
            };
            pattern
        };
        values.map(pattern).collect()
    }
}

fn both(left: Vec<KeyPattern>, right: Vec<KeyPattern>) -> Vec<KeyPattern> {
    if left.len() > 1 && left.len() * right.len() > MAX_COMBINATIONS {
        return left;
    }
    let unify = |(a, b): (&Component, &Component)| match (a, b) {
        (Component::Any, known) | (known, Component::Any) => Some(known.clone()),
        (Component::Is(x), Component::Is(y)) => same(x.view(), y.view()).then(|| a.clone()),
        _ => (a == b).then(|| a.clone()),
    };
    left.iter().flat_map(|a| right.iter().filter_map(move |b| a.iter().zip(b).map(unify).collect())).collect()
}
