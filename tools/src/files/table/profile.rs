//! The type of a column, judged from all its cells. One `007` makes the whole column text.

use super::cells::{Kind, Lookalike, Mark, Number, boolean};
use crate::files::Stop;
use crate::item::excerpt;

/// A cell, and its line.
type Example = Option<(u64, String)>;

#[derive(Default)]
pub struct Profile {
    filled: u64,
    booleans: u64,
    /// The column as numbers with a decimal point, and with a decimal comma.
    readings: [Reading; 2],
    /// The first cell with a point or a comma in it.
    marked: Example,
    /// What every cell so far resembles.
    lookalike: Option<Lookalike>,
}

#[derive(Default)]
struct Reading {
    numbers: u64,
    sum: f64,
    has_fraction: bool,
    grouped: Example,
    /// A number such as 1.10, and whether there is one such as 1.1: together they may be versions.
    padded: Example,
    has_one_decimal: bool,
    misfit: Example,
}

/// What the whole file shows of its numbers.
#[derive(Clone, Copy)]
pub struct Style {
    pub delimiter: u8,
    /// The mark that the user named.
    pub given: Option<Mark>,
    /// That, or the one mark that other columns leave no doubt of.
    pub known: Option<Mark>,
}

pub struct Verdict {
    pub kind: Kind,
    pub mark: Mark,
    pub note: Option<String>,
}

impl Profile {
    pub fn add(&mut self, line: u64, cell: &str) {
        if cell.is_empty() {
            return;
        }
        let keep = |example: &mut Example| _ = example.get_or_insert_with(|| (line, excerpt(cell)));
        if self.filled == 0 || self.lookalike.is_some() {
            self.lookalike = Lookalike::of(cell).filter(|found| self.lookalike.is_none_or(|so_far| so_far == *found));
        }
        self.filled += 1;
        self.booleans += u64::from(boolean(cell).is_some());
        if cell.contains(['.', ',']) {
            keep(&mut self.marked);
        }
        for (reading, mark) in self.readings.iter_mut().zip([Mark::Point, Mark::Comma]) {
            let Some(number) = Number::parse(cell, mark).filter(Number::is_exact) else {
                keep(&mut reading.misfit);
                continue;
            };
            reading.numbers += 1;
            reading.sum += number.json.parse().unwrap_or(0.0);
            reading.has_fraction |= number.has_fraction;
            match number.json.split_once('.').map(|(_, decimals)| decimals.as_bytes()) {
                Some([_]) => reading.has_one_decimal = true,
                Some([_, b'0']) => keep(&mut reading.padded),
                _ => {}
            }
            if number.is_grouped {
                keep(&mut reading.grouped);
            }
        }
    }

    fn reading(&self, mark: Mark) -> &Reading {
        &self.readings[mark as usize]
    }

    fn fits(&self, mark: Mark) -> bool {
        self.filled > 0 && self.reading(mark).misfit.is_none()
    }

    /// The mark that its numbers can only have.
    pub fn proven_mark(&self) -> Option<Mark> {
        match (self.fits(Mark::Point), self.fits(Mark::Comma)) {
            (true, false) => Some(Mark::Point),
            (false, true) => Some(Mark::Comma),
            _ => None,
        }
        .filter(|mark| self.reading(*mark).has_fraction)
    }

    pub fn adds_up_to(&self, cell: &str) -> bool {
        [Mark::Point, Mark::Comma].into_iter().filter(|mark| self.fits(*mark) && self.filled > 1).any(|mark| {
            let total = Number::parse(cell, mark).and_then(|number| number.json.parse::<f64>().ok());
            total.is_some_and(|total| (total - self.reading(mark).sum).abs() <= total.abs() * 1e-3)
        })
    }

    /// Whether it is a column of numbers but for words on this line.
    pub fn is_spoiled_only_by(&self, line: u64) -> bool {
        let is_spoiled = |reading: &Reading| {
            let is_there = reading.misfit.as_ref().is_some_and(|(at, cell)| *at == line && !is_code(cell));
            is_there && reading.numbers >= 2 && reading.numbers + 1 == self.filled
        };
        self.readings.iter().any(is_spoiled)
    }

    pub fn verdict(&self, name: &str, style: Style) -> Result<Verdict, Stop> {
        let plain = |kind| Verdict { kind, mark: Mark::Point, note: None };
        if self.booleans == self.filled {
            return Ok(plain(if self.filled > 0 { Kind::Bool } else { Kind::Text }));
        }
        let Some(mark) = self.mark(name, style)? else {
            return Ok(Verdict { note: self.why_text(name, style), ..plain(Kind::Text) });
        };
        let note = self.reading(mark).grouped.as_ref().map(|(line, cell)| {
            format!(
                "column '{name}' is read as numbers with their thousands set apart, such as {cell} on line {line}; \
                 to keep it as text, head it {name}:string"
            )
        });
        let padded = self.reading(mark).padded.as_ref().filter(|_| self.reading(mark).has_one_decimal);
        let note = note.or(padded.map(|(line, cell)| {
            format!("column '{name}' is read as numbers, so {cell} on line {line} loses its last zero; to keep it as text, head it {name}:string")
        }));
        Ok(Verdict { kind: Kind::Number, mark, note })
    }

    /// The decimal mark of a column of numbers. Nothing if it is not one.
    pub fn mark(&self, name: &str, style: Style) -> Result<Option<Mark>, Stop> {
        let fitting = |mark: Option<Mark>| mark.filter(|mark| self.fits(*mark));
        let Some((line, cell)) = &self.marked else { return Ok(fitting(Some(Mark::Point))) };
        let is_in_doubt = match self.proven_mark() {
            _ if style.given.is_some() => return Ok(fitting(style.given)),
            // Between commas, "1,2" is as likely to be a list.
            Some(Mark::Comma) if style.delimiter == b',' => true,
            Some(mark) => return Ok(Some(mark)),
            None if style.known.is_some() => return Ok(fitting(style.known)),
            None if self.fits(Mark::Point) && self.fits(Mark::Comma) => style.delimiter == b';' || cell.contains(','),
            None => return Ok(None),
        };
        if is_in_doubt {
            let cause = format!(
                "'{cell}' in column '{name}' can be read in more than one way; give --decimal point or --decimal \
                 comma, or head the column {name}:string"
            );
            return Err(Stop::At(*line, cause));
        }
        Ok(Some(Mark::Point))
    }

    /// Says why a column that the user may take for numbers or dates is text, unless the reason is a code such as `007`.
    fn why_text(&self, name: &str, style: Style) -> Option<String> {
        let reading = self.reading(style.known.unwrap_or(Mark::Point));
        let (line, cell) = reading.misfit.as_ref().or(reading.grouped.as_ref())?;
        let (fault, remedy) = match self.lookalike {
            Some(Lookalike::Amount) => ("has a unit", "to have numbers, save the column without it".into()),
            Some(Lookalike::Date) => {
                ("is not an ISO date", "dates sort and compare only if written as 2024-01-31".into())
            }
            None if 2 * reading.numbers < self.filled || is_code(cell) => return None,
            None => (
                "is not a plain number",
                format!("to have the others as numbers, mend it or head the column {name}:json"),
            ),
        };
        Some(format!("column '{name}' is kept as text, and '{cell}' on line {line} {fault}; {remedy}"))
    }
}

fn is_code(cell: &str) -> bool {
    cell.bytes().all(|byte| byte.is_ascii_digit())
}
