//! What the text of one cell stands for.

use orrery_net::json;
use serde::de::IgnoredAny;
use uuid::Uuid;

/// More digits than these may not survive as a double.
const MOST_DIGITS: usize = 17;
/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mark {
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

pub struct Number {
    pub json: String,
    pub has_fraction: bool,
    /// Whether its thousands were set apart.
    pub is_grouped: bool,
}

impl Number {
    pub fn parse(text: &str, mark: Mark) -> Option<Number> {
        let (mark, other_mark) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
        let (sign, unsigned) = text.strip_prefix(['-', '−']).map_or(("", text), |unsigned| ("-", unsigned));
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == mark) {
            return None;
        }
        let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let (whole, fraction) = mantissa.split_once(mark).map_or((mantissa, None), |(whole, rest)| (whole, Some(rest)));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let mut groups = whole.split([other_mark, '\u{a0}', '\u{202f}']);
        let first = groups.next().filter(|_| !whole.is_empty()).unwrap_or("0");
        let mut json = [sign, first].concat();
        let is_grouped = first.len() < whole.len();
        for group in groups {
            json.push_str(Some(group).filter(|group| group.len() == 3 && is_digits(group))?);
        }
        let has_leading_zero = first.starts_with('0') && whole.len() > 1;
        if !is_digits(first) || has_leading_zero || is_grouped && first.len() > 3 || !fraction.is_none_or(is_digits) {
            return None;
        }
        json.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]).chain([exponent]));
        let is_finite = exponent.is_empty() && json.len() < 300 || json.parse().is_ok_and(f64::is_finite);
        is_finite.then_some(Number { json, has_fraction: fraction.is_some(), is_grouped })
    }

    pub fn is_whole(&self) -> bool {
        !self.json.contains(['.', 'e', 'E'])
    }

    /// Whether a 64-bit number keeps all that was meant.
    pub fn is_exact(&self) -> bool {
        if self.is_whole() {
            return self.json.parse::<i64>().is_ok();
        }
        let mantissa = self.json.split(['e', 'E']).next().unwrap_or_default();
        // Programs write 1E+05. 1E5 is more likely to be a code.
        if !self.has_fraction && !self.json[mantissa.len()..].contains(['+', '-']) {
            return false;
        }
        mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() <= MOST_DIGITS
    }
}

/// Text that a person reads as something more. It is stored as it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookalike {
    /// `$12.50`, `5%` or `3 kg`
    Amount,
    /// `31/01/2024` or `31.01.2024`
    Date,
}

impl Lookalike {
    pub fn of(cell: &str) -> Option<Lookalike> {
        const SIGNS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
        let digits = |part: &str| if part.bytes().all(|byte| byte.is_ascii_digit()) { part.len() } else { 0 };
        let mut parts = cell.split(' ').next()?.split(['/', '.', '-']).map(digits);
        if matches!([parts.next(), parts.next(), parts.next(), parts.next()], [Some(1 | 2), Some(1 | 2), Some(4), None])
        {
            return Some(Lookalike::Date);
        }
        let is_unit = |word: &str| (1..=3).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let amount = cell
            .rsplit_once(' ')
            .filter(|(_, unit)| is_unit(unit))
            .map_or(cell.trim_matches(SIGNS), |(amount, _)| amount);
        let is_number = |mark| Number::parse(amount.trim(), mark).is_some();
        (amount.len() < cell.len() && (is_number(Mark::Point) || is_number(Mark::Comma))).then_some(Lookalike::Amount)
    }
}

pub fn boolean(text: &str) -> Option<&'static str> {
    ["true", "false"].into_iter().find(|name| name.eq_ignore_ascii_case(text))
}

/// Whether a cell is a number, a date, a truth value, a code or an address, which the name of a column seldom is.
pub fn is_value(cell: &str) -> bool {
    let is_iso_date =
        cell.get(..10).is_some_and(|start| start.contains('-') && start.parse::<jiff::civil::Date>().is_ok());
    let is_number = [Mark::Point, Mark::Comma].into_iter().any(|mark| Number::parse(cell, mark).is_some());
    let is_code = !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit()) || cell.parse::<Uuid>().is_ok();
    let domain = cell.split_once('@').filter(|(user, _)| !user.is_empty()).and_then(|(_, host)| host.rsplit_once('.'));
    let is_email = domain.is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic));
    let is_address = !cell.contains(' ') && (is_email || cell.contains("://"));
    let is_date = is_iso_date || Lookalike::of(cell) == Some(Lookalike::Date);
    is_number || is_date || is_code || is_address || boolean(cell).is_some()
}

pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Whether text must have an apostrophe in front: it would run as a formula, or read as no value or as such an escape.
pub fn needs_escape(text: &str) -> bool {
    let rest = text.trim_start_matches('\'');
    rest.is_empty() || rest.starts_with(['\t', '\r']) || rest.trim_start().starts_with(FORMULA_STARTS)
}

pub fn unescape(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_escape(text)).unwrap_or(cell)
}

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Bool,
    /// Whole or not, as each cell has it.
    Number,
    Integer,
    Double,
    /// A cell that is valid JSON is that value, and any other is text.
    Json,
}

impl Kind {
    /// The type after the colon in a header such as `runways:int`.
    pub fn named(name: &str) -> Option<Kind> {
        Some(match name.to_ascii_lowercase().as_str() {
            "string" | "date" | "datetime" => Kind::Text,
            "bool" | "boolean" => Kind::Bool,
            "number" => Kind::Number,
            "byte" | "short" | "int" | "long" => Kind::Integer,
            "float" | "double" => Kind::Double,
            "json" => Kind::Json,
            _ => return None,
        })
    }

    /// Appends a cell as JSON, or says what it should have been.
    pub fn write(self, cell: &str, mark: Mark, out: &mut Vec<u8>) -> Result<(), &'static str> {
        match self {
            Kind::Json if is_json(cell) => out.extend_from_slice(cell.trim().as_bytes()),
            Kind::Text | Kind::Json => json::write_string(unescape(cell), out),
            Kind::Bool => out.extend_from_slice(boolean(cell).ok_or("true or false")?.as_bytes()),
            Kind::Integer => {
                let number = Number::parse(cell, mark).ok_or("a whole number")?;
                let whole = match number.json.split_once('.') {
                    Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
                    _ if number.is_whole() => &number.json,
                    _ => return Err("a whole number"),
                };
                out.extend_from_slice(whole.as_bytes());
            }
            Kind::Number | Kind::Double => {
                let number = Number::parse(cell, mark).ok_or("a number")?;
                out.extend_from_slice(number.json.as_bytes());
                if self == Kind::Double && number.is_whole() {
                    out.extend_from_slice(b".0");
                }
            }
        }
        Ok(())
    }
}
