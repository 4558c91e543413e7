//! JSON objects, in an array or one after another. So one reader serves JSON and JSON Lines, whatever the file's name.

use std::io::Read;

use super::{NOT_UTF8, Stop, Visit};
use crate::item::{Item, Members, excerpt};

const BLOCK_BYTES: u64 = 1 << 20;
/// An item may take 2 MB. The rest is room for indentation.
const MAX_OBJECT_BYTES: usize = 16 << 20;

struct Scanner {
    line: u64,
    /// The line of the bracket that is still open.
    open_array: Option<u64>,
    is_done: bool,
}

pub fn read(mut input: impl Read, visit: &mut Visit<'_>) -> Result<(), Stop> {
    let mut scanner = Scanner { line: 1, open_array: None, is_done: false };
    let mut buffer = Vec::with_capacity(2 * BLOCK_BYTES as usize);
    loop {
        let is_last = input.by_ref().take(BLOCK_BYTES).read_to_end(&mut buffer)? == 0;
        let (text, is_damaged) = match str::from_utf8(&buffer) {
            Ok(text) => (text, false),
            Err(error) => {
                let valid = str::from_utf8(&buffer[..error.valid_up_to()]).unwrap_or_default();
                (valid, is_last || error.error_len().is_some())
            }
        };
        let is_whole = is_last && !is_damaged;
        // Cut anywhere else, a number could look wrong rather than unfinished.
        let usable = if is_whole { text } else { &text[..text.rfind('}').map_or(0, |brace| brace + 1)] };
        let used = scanner.scan(usable, is_whole, visit)?;
        match scanner.open_array {
            _ if scanner.is_done => return Ok(()),
            _ if is_damaged => return Err(Stop::At(scanner.line + line_ends(&text[used..]), NOT_UTF8.into())),
            Some(line) if is_last => {
                return Err(Stop::At(line, "the array that starts here is never closed; is the file cut off?".into()));
            }
            None if is_last => return Ok(()),
            _ if buffer.len() - used > MAX_OBJECT_BYTES => {
                let cause = "no item ends within 16 MB of here; the file must hold one object on each line, or an \
                             array of objects with nothing round it";
                return Err(Stop::At(scanner.line, cause.into()));
            }
            _ => drop(buffer.drain(..used)),
        }
    }
}

impl Scanner {
    /// Visits the objects that `text` holds whole, and returns how many bytes it is done with.
    fn scan(&mut self, text: &str, is_whole: bool, visit: &mut Visit<'_>) -> Result<usize, Stop> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        while let Some(byte) = bytes.get(at).filter(|_| !self.is_done) {
            match byte {
                b'{' => match self.object(&text[at..], is_whole, visit)? {
                    Some(length) => at += length - 1,
                    None => break,
                },
                b'\r' if bytes.get(at + 1) == Some(&b'\n') => {}
                b'\n' | b'\r' => self.line += 1,
                b' ' | b'\t' | b',' => {}
                b'[' if self.open_array.is_none() => self.open_array = Some(self.line),
                b']' if self.open_array.is_some() => self.open_array = None,
                // Files that were joined each bring their own byte-order mark.
                _ if text[at..].starts_with('\u{feff}') => at += '\u{feff}'.len_utf8() - 1,
                _ => return Err(Stop::At(self.line, not_an_object(&text[at..]))),
            }
            at += 1;
        }
        Ok(at)
    }

    /// The length of the object that `text` starts with, if all of it is there.
    fn object(&mut self, text: &str, is_whole: bool, visit: &mut Visit<'_>) -> Result<Option<usize>, Stop> {
        let mut objects = serde_json::Deserializer::from_str(text).into_iter::<Members<'_>>();
        match objects.next() {
            Some(Ok(members)) => {
                let text = &text[..objects.byte_offset()];
                self.is_done = !visit(self.line, &Item { text, members })?;
                self.line += line_ends(text);
                Ok(Some(text.len()))
            }
            Some(Err(error)) if !error.is_eof() => Err(self.malformed(&error)),
            _ if is_whole => Err(Stop::At(self.line, "the file ends inside the item that starts here".into())),
            _ => Ok(None),
        }
    }

    fn malformed(&self, error: &serde_json::Error) -> Stop {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        // Column 0 means that the line end itself is at fault.
        match (error.line() - usize::from(error.column() == 0)).max(1) as u64 {
            1 => Stop::At(self.line, format!("this is not valid JSON: {cause}, {} bytes in", error.column())),
            line => {
                let found = self.line + line - 1;
                Stop::At(self.line, format!("the item that starts here is not valid JSON: {cause} on line {found}"))
            }
        }
    }
}

fn not_an_object(text: &str) -> String {
    let found = text.split(['\r', '\n']).next().unwrap_or_default();
    match found.as_bytes() {
        [b'`', b'`', b'`', ..] => "this is a Markdown code fence; remove it".into(),
        [b'/', b'/' | b'*', ..] | [b'#', ..] => "JSON has no comments; remove this one".into(),
        _ => format!("an item must be a JSON object, but here is: {}", excerpt(found)),
    }
}

fn line_ends(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}
