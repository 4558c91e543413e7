//! A recursive-descent parser for `$filter`.
//!
//! ```text
//! or       = and { "or" and }
//! and      = unary { "and" unary }
//! unary    = "not" unary | "(" or ")" | operand [ ("eq" | "ne" | "lt" | "le" | "gt" | "ge") operand ]
//! operand  = property | 'it''s' | 12 | -12L | 1.5 | 1.5M | true | datetime'…' | guid'…' | X'0aff' | binary'0aff'
//! ```

use orrery_core::value::Value;

use super::evaluate::holds;
use super::{Comparison, Filter};
use crate::edm;
use crate::error::{Code, Error, Result};

/// SDKs bracket each term that they add, so a long filter is also a deep one.
const MAX_NESTING: usize = 256;
const MAX_NUMBER_LENGTH: usize = 400;

impl Filter {
    /// An empty filter is true.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser { text, rest: text.trim_start(), nesting: 0 };
        if parser.rest.is_empty() {
            return Ok(Self::constant(true));
        }
        let filter = parser.disjunction()?;
        if parser.rest.is_empty() { Ok(filter) } else { Err(parser.expected("'and', 'or' or the end")) }
    }
}

/// Reads `'text'`, in which a quote is doubled, and returns it with what follows.
pub fn take_quoted(text: &str) -> Option<(String, &str)> {
    let mut content = String::new();
    let mut rest = text.strip_prefix('\'')?;
    loop {
        let (piece, after) = rest.split_once('\'')?;
        content.push_str(piece);
        let Some(after) = after.strip_prefix('\'') else { return Some((content, after)) };
        content.push('\'');
        rest = after;
    }
}

enum Operand<'a> {
    Property(&'a str),
    Literal(Value),
}

struct Parser<'a> {
    text: &'a str,
    /// Never starts with white space.
    rest: &'a str,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn disjunction(&mut self) -> Result<Filter> {
        let mut terms = self.separated("or", Self::conjunction)?;
        Ok(if terms.len() == 1 { terms.remove(0) } else { Filter::Any(terms) })
    }

    fn conjunction(&mut self) -> Result<Filter> {
        self.separated("and", Self::unary).map(Filter::all)
    }

    fn separated(&mut self, keyword: &str, term: fn(&mut Self) -> Result<Filter>) -> Result<Vec<Filter>> {
        let mut terms = vec![term(self)?];
        while self.take_keyword(keyword) {
            terms.push(term(self)?);
        }
        Ok(terms)
    }

    fn unary(&mut self) -> Result<Filter> {
        if self.take_keyword("not") {
            return Ok(Filter::Not(Box::new(self.nested(Self::unary)?)));
        }
        if !self.take_symbol('(') {
            return self.comparison();
        }
        let filter = self.nested(Self::disjunction)?;
        if self.take_symbol(')') { Ok(filter) } else { Err(self.expected("')'")) }
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Result<Filter>) -> Result<Filter> {
        if self.nesting == MAX_NESTING {
            return Err(invalid(&format!("it nests deeper than {MAX_NESTING} levels")));
        }
        self.nesting += 1;
        let filter = inner(self);
        self.nesting -= 1;
        filter
    }

    fn comparison(&mut self) -> Result<Filter> {
        let left = self.operand()?;
        let Some(comparison) = self.take_comparison() else {
            return match left {
                Operand::Property(name) => Ok(Filter::compare(name, Comparison::Equal, true.into())),
                Operand::Literal(Value::Bool(truth)) => Ok(Filter::constant(truth)),
                Operand::Literal(_) => Err(self.expected("a comparison")),
            };
        };
        match (left, self.operand()?) {
            (Operand::Property(name), Operand::Literal(value)) => Ok(Filter::compare(name, comparison, value)),
            (Operand::Literal(value), Operand::Property(name)) => {
                Ok(Filter::compare(name, comparison.mirrored(), value))
            }
            (Operand::Literal(left), Operand::Literal(right)) => {
                Ok(Filter::constant(holds(comparison, left.view(), right.view())))
            }
            (Operand::Property(left), Operand::Property(right)) => {
                Err(invalid(&format!("it compares the properties {left} and {right}; put text in single quotes")))
            }
        }
    }

    fn take_comparison(&mut self) -> Option<Comparison> {
        use Comparison::*;
        let keywords = [
            ("eq", Equal),
            ("ne", NotEqual),
            ("lt", Less),
            ("le", LessOrEqual),
            ("gt", Greater),
            ("ge", GreaterOrEqual),
        ];
        keywords.into_iter().find(|(keyword, _)| self.take_keyword(keyword)).map(|(_, comparison)| comparison)
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        let word = self.word();
        let after = &self.rest[word.len()..];
        if after.starts_with('\'') {
            let (content, after) = take_quoted(after).ok_or_else(|| self.expected("a closing quote"))?;
            let value =
                quoted_literal(word, content).ok_or_else(|| self.expected(&format!("a valid {word} literal")))?;
            self.rest = after.trim_start();
            return Ok(Operand::Literal(value));
        }
        let operand = match word.chars().next() {
            None => return Err(self.expected("a property or a literal")),
            Some('0'..='9' | '-' | '+' | '.') => {
                Operand::Literal(number(word).ok_or_else(|| self.expected("a number"))?)
            }
            _ if after.starts_with('(') => return Err(invalid(&format!("the Table API has no function {word}"))),
            _ if word == "null" => return Err(invalid("the Table API stores no nulls to compare with")),
            _ => edm::parse_boolean(word).map_or(Operand::Property(word), |truth| Operand::Literal(truth.into())),
        };
        self.rest = after.trim_start();
        Ok(operand)
    }

    /// The name, keyword or number that comes next.
    fn word(&self) -> &'a str {
        let is_part = |c: char| c.is_alphanumeric() || "_~$.+-".contains(c) || !(c.is_ascii() || c.is_whitespace());
        &self.rest[..self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len())]
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        let is_next = self.word().eq_ignore_ascii_case(keyword);
        if is_next {
            self.rest = self.rest[keyword.len()..].trim_start();
        }
        is_next
    }

    fn take_symbol(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        let position = self.text[..self.text.len() - self.rest.len()].chars().count();
        invalid(&format!("expected {what} at position {position}"))
    }
}

fn invalid(reason: &str) -> Error {
    Error::new(Code::InvalidInput, format!("The $filter is not valid: {reason}."))
}

fn quoted_literal(prefix: &str, content: String) -> Option<Value> {
    match prefix.to_ascii_lowercase().as_str() {
        "" => Some(content.into()),
        "datetime" => edm::parse_time(&content).map(Value::Instant),
        "guid" => edm::parse_guid(&content),
        "x" | "binary" => hex::decode(content).ok().map(Value::Bytes),
        _ => None,
    }
}

/// Numbers compare by value whatever their type, so a suffix only says how to read the digits.
fn number(word: &str) -> Option<Value> {
    let (digits, suffix) = word.split_at(word.trim_end_matches(char::is_alphabetic).len());
    let double = || digits.parse().ok().filter(|value: &f64| value.is_finite()).map(Value::F64);
    match suffix {
        _ if word.len() > MAX_NUMBER_LENGTH => None,
        "" => digits.parse().map(Value::I64).ok().or_else(double),
        "L" | "l" => digits.parse().map(Value::I64).ok(),
        "D" | "d" | "F" | "f" => double(),
        "M" | "m" if !digits.contains(['e', 'E']) => digits.parse().map(Value::Decimal).ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use orrery_core::value::Instant;
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Filter {
        Filter::parse(text).unwrap_or_else(|error| panic!("{text}: {error:?}"))
    }

    #[test]
    fn reads_every_kind_of_literal() {
        let cases = [
            ("'it''s'", "it's".into()),
            ("''", "".into()),
            ("3000000000", Value::I64(3_000_000_000)),
            ("-9223372036854775808L", Value::I64(i64::MIN)),
            ("1.5", Value::F64(1.5)),
            ("1e+20", Value::F64(1e20)),
            ("2d", Value::F64(2.0)),
            ("19.99M", Value::Decimal("19.99".parse().unwrap())),
            ("TRUE", true.into()),
            ("datetime'1970-01-01T00:00:00.0000001Z'", Instant::from_ticks(1).into()),
            ("datetime'1970-01-01T00:01'", Instant::from_millis(60_000).into()),
            ("guid'01010101-0101-0101-0101-010101010101'", Value::Uuid([1; 16])),
            ("X'0aff'", Value::Bytes(vec![10, 255])),
            ("binary''", Value::Bytes(Vec::new())),
        ];
        for (text, value) in cases {
            assert_eq!(parse(&format!("a eq {text}")), Filter::compare("a", Comparison::Equal, value));
        }
    }

    #[test]
    fn equivalent_filters_parse_alike() {
        let cases = [
            ("a eq 1 or b eq 2 and not c eq 3", "(a eq 1) or ((b eq 2) and (not(c eq 3)))"),
            ("(a eq 1 and b eq 2) and c eq 3", "a eq 1 and (b eq 2 and c eq 3)"),
            ("5 lt a", "a gt 5"),
            ("active", "active eq true"),
            ("notes eq 'x'or order eq 1", "(notes eq 'x') or (order eq 1)"),
            (" ", "true"),
            ("1 eq 2", "false"),
        ];
        for (left, right) in cases {
            assert_eq!(parse(left), parse(right));
        }
    }

    #[test]
    fn refuses_what_is_not_a_filter() {
        let deep = format!("{}a{}", "(".repeat(100_000), ")".repeat(100_000));
        let texts =
            ["a eq", "a eq b", "a = 1", "(a eq 1", "a eq 1)", "a eq 'x", "a eq 1x", "a eq 1.5L", "a eq null", "5"];
        let more = ["startswith(a,'x')", "a eq guid'1'", "a eq X'0'", "a eq 1 and", "a eq 1 b", &deep];
        for text in texts.into_iter().chain(more) {
            assert_eq!(Filter::parse(text).unwrap_err().code, Code::InvalidInput, "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_survives_quoting(text: String) {
            let filter = parse(&format!("a eq '{}'", text.replace('\'', "''")));
            prop_assert_eq!(filter, Filter::compare("a", Comparison::Equal, text.into()));
        }
    }
}
