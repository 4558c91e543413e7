//! The formats of `DateTimeFormat`, which are .NET's: a run of one letter stands for a part of the date.

use jiff::civil::DateTime;

const FRACTION_DIGITS: usize = 7;

/// Nothing if a run is not a known specifier, or the format ends in a backslash.
pub fn format(date: DateTime, format: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), format.chars().peekable());
    while let Some(letter) = rest.next() {
        if !"yMdHhmsfFt".contains(letter) {
            out.push(if letter == '\\' { rest.next()? } else { letter });
            continue;
        }
        let width = 1 + std::iter::from_fn(|| rest.next_if_eq(&letter)).count();
        let padded = |number: i16| format!("{number:0width$}");
        let named = |specifier| date.strftime(specifier).to_string();
        let fraction = || format!("{:09}", date.subsec_nanosecond())[..width].to_owned();
        let part = match (letter, width) {
            ('y', 1..=2) => padded(date.year() % 100),
            ('y', 3..=5) => padded(date.year()),
            ('M', 1..=2) => padded(date.month().into()),
            ('M', 3) => named("%b"),
            ('M', 4) => named("%B"),
            ('d', 1..=2) => padded(date.day().into()),
            ('d', 3) => named("%a"),
            ('d', 4) => named("%A"),
            ('H', 1..=2) => padded(date.hour().into()),
            ('h', 1..=2) => padded(((date.hour() + 11) % 12 + 1).into()),
            ('m', 1..=2) => padded(date.minute().into()),
            ('s', 1..=2) => padded(date.second().into()),
            ('f', ..=FRACTION_DIGITS) => fraction(),
            ('F', ..=FRACTION_DIGITS) => fraction().trim_end_matches('0').to_owned(),
            ('t', 1..=2) => named("%p")[..width].to_owned(),
            _ => return None,
        };
        out += &part;
    }
    Some(out)
}
