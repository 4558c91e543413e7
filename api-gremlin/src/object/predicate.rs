//! `P` and `TextP`.

use orrery_core::query::Comparison;
use regex::Regex;

use super::compare::ByValue;
use super::{Extent, Family, Nested, Object, Set, Text, Token};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextTest {
    Containing,
    StartingWith,
    EndingWith,
}

#[derive(Clone, Debug)]
pub enum Predicate {
    Compare(Comparison, Object),
    /// Its operand is a set or a bag, so that a test is one look-up.
    Within(Object),
    /// The flag is the outcome that passes. A value that is not text passes neither way.
    Text(TextTest, Text, bool),
    Regex(Regex, bool),
    TypeOf(Token),
    Not(Box<Predicate>),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
}

const NAMES: &[&str] = &[
    "eq",
    "neq",
    "lt",
    "lte",
    "gt",
    "gte",
    "inside",
    "outside",
    "between",
    "within",
    "without",
    "typeOf",
    "containing",
    "notContaining",
    "startingWith",
    "notStartingWith",
    "endingWith",
    "notEndingWith",
    "regex",
    "notRegex",
];

impl Predicate {
    pub fn is_name(name: &str) -> bool {
        NAMES.contains(&name)
    }

    pub fn eq(value: Object) -> Predicate {
        Predicate::Compare(Comparison::Equal, value)
    }

    /// Membership of the values, or of the members of a lone collection.
    pub fn within(values: &[Object]) -> Predicate {
        Predicate::Within(match values {
            [hashed @ (Object::Set(_) | Object::Bag(_))] => hashed.clone(),
            [Object::List(list)] => list.iter().cloned().collect::<Set>().into(),
            _ => values.iter().cloned().collect::<Set>().into(),
        })
    }

    /// The predicate that `P.name(args)` makes.
    pub fn named(name: &str, args: &[Object]) -> Result<Predicate> {
        use Comparison::*;
        let compare = |comparison, value: &Object| Predicate::Compare(comparison, value.clone());
        let text = |test, operand: &Text| Predicate::Text(test, operand.clone(), !name.starts_with("not"));
        let unfit = || Error::invalid(format!("The predicate {name}() cannot take {}", Object::from(args.to_vec())));
        Ok(match (name, args) {
            ("eq", [value]) => compare(Equal, value),
            ("neq", [value]) => compare(Equal, value).negated(),
            // GraphBinary spreads a list operand over the arguments.
            ("eq" | "neq", _) => Predicate::named(name, &[args.to_vec().into()])?,
            ("lt", [value]) => compare(Less, value),
            ("lte", [value]) => compare(LessOrEqual, value),
            ("gt", [value]) => compare(Greater, value),
            ("gte", [value]) => compare(GreaterOrEqual, value),
            ("inside", [low, high]) => Predicate::And(vec![compare(Greater, low), compare(Less, high)]),
            ("between", [low, high]) => Predicate::And(vec![compare(GreaterOrEqual, low), compare(Less, high)]),
            ("outside", [low, high]) => Predicate::Or(vec![compare(Less, low), compare(Greater, high)]),
            ("within", _) => Predicate::within(args),
            ("without", _) => Predicate::within(args).negated(),
            ("containing" | "notContaining", [Object::String(part)]) => text(TextTest::Containing, part),
            ("startingWith" | "notStartingWith", [Object::String(part)]) => text(TextTest::StartingWith, part),
            ("endingWith" | "notEndingWith", [Object::String(part)]) => text(TextTest::EndingWith, part),
            ("regex" | "notRegex", [Object::String(pattern)]) => match Regex::new(pattern) {
                Ok(regex) => Predicate::Regex(regex, name == "regex"),
                Err(error) => return Err(Error::invalid(format!("The pattern of {name}() is not supported: {error}"))),
            },
            ("typeOf", [Object::Token(token)]) if token.family() == Family::GType => Predicate::TypeOf(*token),
            ("typeOf", [Object::String(class)]) => Predicate::TypeOf(type_named(class)?),
            ("not", [Object::Predicate(inner)]) => inner.contents.clone().negated(),
            ("and" | "or", [_, ..]) => {
                let parts = args.iter().map(|arg| match arg {
                    Object::Predicate(part) => Ok(part.contents.clone()),
                    _ => Err(unfit()),
                });
                let parts = parts.collect::<Result<_>>()?;
                if name == "and" { Predicate::And(parts) } else { Predicate::Or(parts) }
            }
            _ => return Err(unfit()),
        })
    }

    pub fn negated(self) -> Predicate {
        Predicate::Not(Box::new(self))
    }

    pub fn test(&self, value: &Object) -> bool {
        match self {
            Predicate::Compare(Comparison::Equal, operand) => value.equals(operand),
            Predicate::Compare(comparison, operand) => value.compare(operand).is_some_and(|o| comparison.accepts(o)),
            Predicate::Within(Object::Set(set)) => set.contains(&ByValue(value)),
            Predicate::Within(Object::Bag(bag)) => bag.contains_key(&ByValue(value)),
            Predicate::Within(other) => other.unfolded().iter().any(|member| member.equals(value)),
            Predicate::Text(test, part, passes) => value.as_str().is_some_and(|text| test.holds(text, part) == *passes),
            Predicate::Regex(regex, passes) => value.as_str().is_some_and(|text| regex.is_match(text) == *passes),
            Predicate::TypeOf(token) => has_type(value, *token),
            Predicate::Not(inner) => !inner.test(value),
            Predicate::And(parts) => parts.iter().all(|part| part.test(value)),
            Predicate::Or(parts) => parts.iter().any(|part| part.test(value)),
        }
    }

    /// A copy with `replace` applied to the operand of each comparison and membership test, from left to right.
    /// It is told whether the operand is the collection of a membership test.
    pub fn map_operands(&self, replace: &mut dyn FnMut(&Object, bool) -> Result<Object>) -> Result<Predicate> {
        let mut each = |parts: &[Predicate]| parts.iter().map(|part| part.map_operands(replace)).collect::<Result<_>>();
        Ok(match self {
            Predicate::And(parts) => Predicate::And(each(parts)?),
            Predicate::Or(parts) => Predicate::Or(each(parts)?),
            Predicate::Not(inner) => inner.map_operands(replace)?.negated(),
            Predicate::Compare(comparison, operand) => Predicate::Compare(*comparison, replace(operand, false)?),
            Predicate::Within(collection) => Predicate::Within(replace(collection, true)?),
            other => other.clone(),
        })
    }

    fn extent(&self) -> Extent {
        let around = |parts: &[Predicate]| {
            parts.iter().map(Predicate::extent).fold(Extent::of([]), |whole, part| Extent {
                depth: whole.depth.max(part.depth + 1),
                bytes: whole.bytes.saturating_add(part.bytes),
                has_elements: whole.has_elements || part.has_elements,
            })
        };
        match self {
            Predicate::Compare(_, operand) | Predicate::Within(operand) => Extent::of([operand]),
            Predicate::Not(inner) => around(std::slice::from_ref(inner)),
            Predicate::And(parts) | Predicate::Or(parts) => around(parts),
            _ => Extent::of([]),
        }
    }
}

impl From<Predicate> for Object {
    fn from(predicate: Predicate) -> Self {
        Object::Predicate(Nested::shared(predicate.extent(), predicate))
    }
}

impl TextTest {
    fn holds(self, text: &str, part: &str) -> bool {
        match self {
            TextTest::Containing => text.contains(part),
            TextTest::StartingWith => text.starts_with(part),
            TextTest::EndingWith => text.ends_with(part),
        }
    }
}

/// The type that a Java class name stands for.
fn type_named(class: &str) -> Result<Token> {
    let name = match class {
        "Integer" => "INT",
        "BigInteger" => "BIGINT",
        "Character" => "CHAR",
        "ByteBuffer" => "BINARY",
        "OffsetDateTime" => "DATETIME",
        "VertexProperty" => "VPROPERTY",
        "ArrayList" => "LIST",
        same => same,
    };
    Family::GType.token(name).ok_or_else(|| Error::invalid(format!("typeOf() knows no type named '{class}'")))
}

fn has_type(value: &Object, wanted: Token) -> bool {
    match (wanted, value) {
        (Token::NumberType, _) => value.is_number(),
        (Token::MapType, Object::Tree(_)) | (Token::PropertyType, Object::Property(_)) => true,
        _ => type_named(value.type_name()).is_ok_and(|actual| actual == wanted),
    }
}
