//! What a filter says about the stored values of the items that pass it. The core picks an index from this, and the
//! filter is still applied, so the condition may select too much but never too little.

use std::ops::Bound::Included;

use orrery_core::identity::text_to_id;
use orrery_core::index::SortField;
use orrery_core::query::{Comparison, Condition, Interval, Query};
use orrery_core::value::{Class, ClassSet, Path, Value, ValueRef};

use super::ast::{Binary, Connective, Quantifier, Unary};
use super::compile::Dialect;
use super::functions::Site;
use super::functions::full_text::{Language, Phrase};
use super::functions::patterns::like_prefix;
use super::program::{Block, Expr, JoinSource, SortKey};
use super::terms::{self, TermSource};

/// The hints of a core query for a block that reads the container.
pub fn hints(block: &Block, dialect: &Dialect) -> Query {
    let mut analysis = Analysis { dialect, variables: Vec::new(), single_valued: true };
    let condition = analysis.rows(block);
    // An id of another type shows as text, which sorts elsewhere than the id does in an index.
    let sort_field = |key: &SortKey| match &key.value {
        Expr::Field(path) => Some(SortField { path: path.clone(), descending: key.descending }),
        _ => None,
    };
    let order = block.order.iter().map(sort_field).collect::<Option<_>>().unwrap_or_default();
    Query { condition, single_valued: analysis.single_valued, foreign: ClassSet::NOT_PLAIN, order, ..Query::default() }
}

/// A value that an index path reaches.
#[derive(Clone)]
struct Place {
    path: Path,
    /// Whether it is an element of the array at the path. A path does not reach into an array within an array.
    is_element: bool,
    /// The arrays that it lies in. Another API may have stored one as a set, which an index holds as one atom.
    arrays: Vec<Path>,
}

impl Place {
    fn member(mut self, name: &str) -> Place {
        self.path.0.push(name.into());
        Place { is_element: false, ..self }
    }

    fn element(mut self) -> Option<Place> {
        self.arrays.push(self.path.clone());
        (!self.is_element).then_some(Place { is_element: true, ..self })
    }
}

struct Analysis<'a> {
    dialect: &'a Dialect,
    variables: Vec<Option<Place>>,
    single_valued: bool,
}

impl Analysis<'_> {
    /// What holds of an item for which the block's joins and filter give a row.
    fn rows(&mut self, block: &Block) -> Condition {
        let outer = self.variables.len();
        let mut parts = Vec::new();
        for join in &block.joins {
            let place = match &join.source {
                JoinSource::Value(source) => self.place(source),
                JoinSource::Results(inner) => {
                    parts.push(self.results(inner));
                    None
                }
            };
            self.variables.push(if join.iterates { place.and_then(Place::element) } else { place });
        }
        parts.extend(block.filter.as_ref().map(|filter| self.holds(filter)));
        self.variables.truncate(outer);
        Condition::all(parts)
    }

    /// An aggregate has a result even of no rows.
    fn results(&mut self, block: &Block) -> Condition {
        if block.grouping.is_some() { Condition::Always } else { self.rows(block) }
    }

    fn place(&self, value: &Expr) -> Option<Place> {
        match value {
            Expr::Field(path) => Some(Place { path: path.clone(), is_element: false, arrays: Vec::new() }),
            Expr::Variable(number) => self.variables.get(*number)?.clone(),
            Expr::Index(base, index) => match index.constant()? {
                ValueRef::String(name) => Some(self.place(base)?.member(name)),
                _ => self.place(base)?.element(),
            },
            _ => None,
        }
    }

    fn holds(&mut self, test: &Expr) -> Condition {
        self.try_holds(test).unwrap_or_default()
    }

    fn try_holds(&mut self, test: &Expr) -> Option<Condition> {
        match test {
            Expr::Logical(Connective::And, operands) => {
                Some(Condition::all(operands.iter().map(|part| self.holds(part))))
            }
            Expr::Logical(Connective::Or, operands) => {
                Some(Condition::any(operands.iter().map(|part| self.holds(part))))
            }
            Expr::Unary(Unary::Not, subject) => self.among(subject, [ValueRef::Bool(false)]),
            Expr::Binary(Binary::Compare(operator), subject, value) => {
                self.compared(*operator, subject, value.constant()?)
            }
            Expr::Binary(..) => None,
            Expr::Between(parts) => {
                let (low, high) = (atom(parts[1].constant()?)?, atom(parts[2].constant()?)?);
                (low.view().class() == high.view().class())
                    .then(|| self.within(&parts[0], vec![Interval::Range(Included(low), Included(high))]))?
            }
            Expr::In(subject, list) => {
                self.among(subject, list.iter().map(Expr::constant).collect::<Option<Vec<_>>>()?)
            }
            Expr::InConstants(subject, set) => self.among(subject, set.values.iter().map(|value| value.view())),
            Expr::Subquery(Quantifier::Exists, block) => Some(self.results(block)),
            Expr::Call { name, arguments, .. } => self.call(name, arguments),
            _ => self.among(test, [ValueRef::Bool(true)]),
        }
    }

    fn compared(&mut self, operator: Comparison, subject: &Expr, bound: ValueRef<'_>) -> Option<Condition> {
        match (operator, subject) {
            (Comparison::Equal, _) => self.among(subject, [bound]),
            (Comparison::NotEqual, _) => None,
            (Comparison::Less | Comparison::LessOrEqual, Expr::Call { name: "ST_DISTANCE", arguments, .. }) => {
                self.near(arguments, bound.as_f64()?)
            }
            _ => self.within(subject, operator.intervals(atom(bound)?)),
        }
    }

    fn call(&mut self, name: &str, arguments: &[Expr]) -> Option<Condition> {
        let text = |at: usize| arguments.get(at)?.constant()?.as_str();
        let minds_case = arguments.get(2).is_none_or(|ignores| ignores.constant() == Some(ValueRef::Bool(false)));
        match (name, arguments) {
            ("IS_NULL", [subject]) => self.among(subject, [ValueRef::Null]),
            ("StringEquals", [subject, ..]) if minds_case => self.among(subject, [ValueRef::String(text(1)?)]),
            ("STARTSWITH", [subject, ..]) if minds_case => {
                self.within(subject, vec![Interval::Prefix(text(1)?.into())])
            }
            ("LIKE", [subject, ..]) => self.within(subject, vec![Interval::Prefix(like_prefix(text(1)?, text(2)?).0)]),
            ("ARRAY_CONTAINS", [list, subject, ..]) if list.is_constant() => {
                self.among(subject, list.constant()?.as_sequence()?)
            }
            ("ARRAY_CONTAINS", [array, wanted, ..]) => {
                Some(self.resembles(self.place(array)?.element()?, wanted.constant()?))
            }
            ("ARRAY_CONTAINS_ALL" | "ARRAY_CONTAINS_ANY", [array, wanted @ ..]) => {
                let element = self.place(array)?.element()?;
                let each = wanted
                    .iter()
                    .map(|one| one.constant().map_or(Condition::Always, |one| self.resembles(element.clone(), one)));
                Some(if name.ends_with("ALL") { Condition::all(each) } else { Condition::any(each) })
            }
            ("FullTextContains" | "FullTextContainsAll", _) => self.words(arguments).map(Condition::all),
            ("FullTextContainsAny", _) => self.words(arguments).map(Condition::any),
            ("ST_WITHIN" | "ST_INTERSECTS", _) => self.near(arguments, 0.0),
            _ => None,
        }
    }

    /// The value at the place has every atom of `wanted`, outside arrays.
    fn resembles(&mut self, place: Place, wanted: ValueRef<'_>) -> Condition {
        match wanted {
            ValueRef::Record(fields) => {
                Condition::all(fields.iter().map(|(name, field)| self.resembles(place.clone().member(name), field)))
            }
            _ => atom(wanted).map_or(Condition::Always, |value| self.at(place, vec![Interval::Equal(value)])),
        }
    }

    /// A condition for each phrase.
    fn words(&self, arguments: &[Expr]) -> Option<Vec<Condition>> {
        let language = Language::at(Site { arguments, dialect: self.dialect });
        let index = TermSource::Text(arguments[0].path()?, language).index_name();
        let has_word = |stem| Condition::Terms(index.clone(), vec![Interval::Equal(Value::String(stem))]);
        let phrase = |term: &Expr| Phrase::read(term.constant()?, language).filter(|phrase| phrase.edits == 0);
        let words = |term| {
            phrase(term).map_or(Condition::Always, |phrase| Condition::all(phrase.stems.into_iter().map(has_word)))
        };
        Some(arguments[1..].iter().map(words).collect())
    }

    fn near(&self, arguments: &[Expr], metres: f64) -> Option<Condition> {
        let (subject, shape) = match arguments {
            [subject, shape] | [shape, subject] if shape.is_constant() => (subject.path()?, shape.constant()?),
            _ => return None,
        };
        Some(Condition::Terms(TermSource::Spatial(subject).index_name(), terms::cells_near(shape, metres)?))
    }

    fn among<'v>(&mut self, subject: &Expr, values: impl IntoIterator<Item = ValueRef<'v>>) -> Option<Condition> {
        if let Expr::Id = subject {
            let ids = values.into_iter().filter_map(ValueRef::as_str).map(|text| Interval::Equal(text_to_id(text)));
            return Some(Condition::Within(Path::id(), ids.collect()));
        }
        self.within(subject, values.into_iter().map(|value| atom(value).map(Interval::Equal)).collect::<Option<_>>()?)
    }

    fn within(&mut self, subject: &Expr, intervals: Vec<Interval>) -> Option<Condition> {
        match subject {
            Expr::Computed(name, _) => Some(Condition::Terms(terms::computed_index_name(name), intervals)),
            // An id that is not stored as it shows starts with a `~`.
            Expr::Id if matches!(&intervals[..], [Interval::Prefix(text)] if text.starts_with(|first| first != '~')) => {
                Some(Condition::Within(Path::id(), intervals))
            }
            _ => self.place(subject).map(|place| self.at(place, intervals)),
        }
    }

    fn at(&mut self, Place { path, arrays, .. }: Place, intervals: Vec<Interval>) -> Condition {
        self.single_valued &= arrays.is_empty();
        let sets = arrays.into_iter().filter(|array| *array != path);
        let sets: Vec<_> = sets.map(|array| Condition::Within(array, vec![Interval::Class(Class::Tagged)])).collect();
        Condition::any([Condition::Within(path, intervals)].into_iter().chain(sets))
    }
}

fn atom(value: ValueRef<'_>) -> Option<Value> {
    (!matches!(value, ValueRef::Record(_) | ValueRef::Sequence(_))).then(|| value.to_value())
}
