//! COPY's two formats, text and CSV. They are read here since no CSV library tells an empty field from a quoted one,
//! which is how null differs from the empty string.

use crate::error::{Result, bail, require};
use crate::language::check::CopyFormat;

const MAX_LINE_BYTES: usize = 32 << 20;
const END_OF_DATA: &[u8] = b"\\.";
/// Text's escapes, and the bytes that they stand for.
const ESCAPES: [(u8, u8); 6] = [(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'v', 11)];

/// `write_field` tells whether the field is not null.
pub fn write_line(
    format: &CopyFormat,
    fields: usize,
    write_field: impl Fn(usize, &mut Vec<u8>) -> Result<bool>,
    out: &mut Vec<u8>,
) -> Result<()> {
    for at in 0..fields {
        out.extend((at > 0).then_some(format.delimiter));
        let start = out.len();
        if !write_field(at, out)? {
            out.extend_from_slice(format.null.as_bytes());
            continue;
        }
        let text = &out[start..];
        let holds = |is_special: fn(u8, &CopyFormat) -> bool| {
            text.iter().fold(false, |found, byte| found | is_special(*byte, format))
        };
        if format.is_csv {
            let is_mistakable = text == format.null.as_bytes() || fields == 1 && text == END_OF_DATA;
            let is_special = |byte, format: &CopyFormat| {
                (byte == format.delimiter) | (byte == format.quote) | (byte == b'\n') | (byte == b'\r')
            };
            if is_mistakable || holds(is_special) || format.always_quoted.contains(&at) {
                let text = out.split_off(start);
                out.push(format.quote);
                for byte in text {
                    out.extend(
                        (byte == format.quote || byte == format.escape)
                            .then_some(format.escape)
                            .into_iter()
                            .chain([byte]),
                    );
                }
                out.push(format.quote);
            }
        } else if holds(|byte, format| (byte < b' ') | (byte == b'\\') | (byte == format.delimiter)) {
            for byte in out.split_off(start) {
                match ESCAPES.iter().find(|(_, meaning)| *meaning == byte) {
                    Some((letter, _)) => out.extend([b'\\', *letter]),
                    None => out
                        .extend((byte == b'\\' || byte == format.delimiter).then_some(b'\\').into_iter().chain([byte])),
                }
            }
        }
    }
    out.push(b'\n');
    Ok(())
}

/// Cuts data that arrives in any pieces into lines.
#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// Where the next line starts, and how far it has been searched for its end.
    start: usize,
    searched: usize,
    is_in_quotes: bool,
    /// How the first line ended. The others must end alike.
    ending: Option<&'static [u8]>,
    has_ended: bool,
    /// Of the line that is being read, counting line breaks within quotes too.
    pub number: u64,
}

impl Lines {
    pub fn push(&mut self, data: &[u8]) {
        self.buffer.drain(..self.start);
        (self.searched, self.start) = (self.searched - self.start, 0);
        self.buffer.extend_from_slice(if self.has_ended { &[] } else { data });
    }

    /// The next whole line, with its number. Once the data `is_complete`, the last needs no line break.
    pub fn next(&mut self, format: &CopyFormat, is_complete: bool) -> Result<Option<(&[u8], u64)>> {
        let (quote, escape) = if format.is_csv { (format.quote, format.escape) } else { (b'\\', b'\\') };
        // Most lines have no line break in quotes, which a count tells sooner than a walk from quote to quote.
        let rest = &self.buffer[self.searched..];
        if let Some(end) = memchr::memchr2(b'\n', b'\r', rest).filter(|_| quote == escape && !self.is_in_quotes) {
            let quotes = memchr::memchr_iter(quote, &rest[..end]).count();
            self.searched += if quotes == 0 || format.is_csv && quotes.is_multiple_of(2) { end } else { 0 };
        }
        let ending: &[u8] = loop {
            let rest = &self.buffer[self.searched..];
            self.searched += rest
                .iter()
                .position(|byte| matches!(*byte, b'\n' | b'\r') || *byte == quote || *byte == escape)
                .unwrap_or(rest.len());
            require!(
                self.searched - self.start <= MAX_LINE_BYTES,
                PROGRAM_LIMIT,
                "a line may take {MAX_LINE_BYTES} bytes at most"
            );
            self.searched += match self.buffer[self.searched..] {
                _ if self.has_ended => return Ok(None),
                [] if is_complete && self.searched > self.start => break b"",
                [] => return Ok(None),
                [byte] if !is_complete && (byte == b'\r' || byte == escape) => return Ok(None),
                [b'\\', _, ..] if !format.is_csv => 2,
                [byte, next, ..] if self.is_in_quotes && byte == escape && (next == quote || next == escape) => 2,
                [byte, ..] if byte == quote && format.is_csv => {
                    self.is_in_quotes = !self.is_in_quotes;
                    1
                }
                [byte, ..] if self.is_in_quotes => {
                    self.number += u64::from(byte == b'\n' && self.ending.is_some());
                    1
                }
                [b'\r', b'\n', ..] => break b"\r\n",
                [b'\r', ..] => break b"\r",
                [b'\n', ..] => break b"\n",
                _ => 1,
            };
        };
        let line = &self.buffer[self.start..self.searched];
        self.has_ended = line == END_OF_DATA;
        if !ending.is_empty() && *self.ending.get_or_insert(ending) != ending && !self.has_ended {
            let (how, what) = (
                if format.is_csv { "unquoted" } else { "literal" },
                if ending == b"\n" { "newline" } else { "carriage return" },
            );
            bail!(BAD_COPY_FORMAT, "{how} {what} found in data");
        }
        self.searched += ending.len();
        (self.start, self.number) = (self.searched, self.number + 1);
        Ok((!self.has_ended).then_some((line, self.number)))
    }
}

/// The fields of one line.
pub struct Fields<'a> {
    pub format: &'a CopyFormat,
    /// Nothing after the last field.
    pub rest: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    /// Field number `at`, or nothing if it is null. `scratch` holds one that had quotes or escapes.
    pub fn next<'s>(&mut self, line: &'a [u8], at: usize, scratch: &'s mut Vec<u8>) -> Result<Option<&'s [u8]>>
    where
        'a: 's,
    {
        let format = self.format;
        let special = if format.is_csv { format.quote } else { b'\\' };
        let mut end = memchr::memchr2(format.delimiter, special, line).unwrap_or(line.len());
        let is_plain = line.get(end) != Some(&special);
        if !is_plain {
            scratch.clear();
            end =
                if format.is_csv { unquote(line, format, scratch)? } else { unescape(line, format.delimiter, scratch) };
        }
        self.rest = line.get(end + 1..);
        let (text, null) = (if is_plain { &line[..end] } else { &scratch[..] }, format.null.as_bytes());
        let is_null = end == null.len() && line[..end].iter().eq(null) && !format.never_null.contains(&at)
            || !is_plain && format.null_even_quoted.contains(&at) && text == null;
        Ok((!is_null).then_some(text))
    }
}

/// Returns where the field ends.
fn unquote(line: &[u8], format: &CopyFormat, out: &mut Vec<u8>) -> Result<usize> {
    let (mut at, mut is_in_quotes) = (0, false);
    loop {
        while let Some(byte) = line.get(at).filter(|it| is_in_quotes && **it != format.quote && **it != format.escape) {
            out.push(*byte);
            at += 1;
        }
        match line[at..] {
            [] if is_in_quotes => bail!(BAD_COPY_FORMAT, "unterminated CSV quoted field"),
            [] => return Ok(at),
            [byte, ..] if byte == format.delimiter && !is_in_quotes => return Ok(at),
            [byte, next, ..]
                if is_in_quotes && byte == format.escape && (next == format.quote || next == format.escape) =>
            {
                out.push(next);
                at += 1;
            }
            [byte, ..] if byte == format.quote => is_in_quotes = !is_in_quotes,
            [byte, ..] => out.push(byte),
        }
        at += 1;
    }
}

fn unescape(line: &[u8], delimiter: u8, out: &mut Vec<u8>) -> usize {
    let number = |digits: &[u8], most: usize, radix: u32| {
        let values = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        values.fold((0, 0), |(sum, count), value| (sum * radix + value, count + 1))
    };
    let mut at = 0;
    loop {
        let (byte, length) = match line[at..] {
            [] | [b'\\'] => return line.len(),
            [byte, ..] if byte == delimiter => return at,
            [b'\\', b'0'..=b'7', ..] => {
                let (value, digits) = number(&line[at + 1..], 3, 8);
                (value as u8, 1 + digits)
            }
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (value, digits) = number(&line[at + 2..], 2, 16);
                (value as u8, 2 + digits)
            }
            [b'\\', letter, ..] => {
                (ESCAPES.iter().find(|(known, _)| *known == letter).map_or(letter, |(_, meaning)| *meaning), 2)
            }
            [byte, ..] => (byte, 1),
        };
        out.push(byte);
        at += length;
    }
}
