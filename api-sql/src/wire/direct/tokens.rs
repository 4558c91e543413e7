//! The headers of Direct mode. Each is a token: a `u16` id, a type byte and a value, all little-endian.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Byte = 0x00,
    U32 = 0x02,
    I64 = 0x05,
    ShortText = 0x07,
    Text = 0x08,
    F64 = 0x0e,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Number(i64),
    /// Also text, and whatever has no use here.
    Bytes(&'a [u8]),
}

impl<'a> Token<'a> {
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Token::Number(number) => number.to_string().into(),
            Token::Bytes(bytes) => String::from_utf8_lossy(bytes),
        }
    }
}

pub struct Tokens<'a>(Vec<(u16, Token<'a>)>);

impl<'a> Tokens<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Option<Tokens<'a>> {
        let mut tokens = Vec::with_capacity(16);
        while !bytes.is_empty() {
            let id = unsigned(&mut bytes, 2)? as u16;
            let token = match unsigned(&mut bytes, 1)? {
                0x00 => Token::Number(unsigned(&mut bytes, 1)? as i64),
                0x01 => Token::Number(unsigned(&mut bytes, 2)? as i64),
                // A page size of -1 travels as an unsigned number.
                0x02 | 0x03 => Token::Number((unsigned(&mut bytes, 4)? as i32).into()),
                0x04 | 0x05 => Token::Number(unsigned(&mut bytes, 8)? as i64),
                0x06 => Token::Bytes(bytes.split_off(..16)?),
                0x07 | 0x0a => sized(&mut bytes, 1)?,
                0x08 | 0x0b => sized(&mut bytes, 2)?,
                0x09 | 0x0c => sized(&mut bytes, 4)?,
                0x0d => Token::Bytes(bytes.split_off(..4)?),
                0x0e => Token::Bytes(bytes.split_off(..8)?),
                _ => return None,
            };
            tokens.push((id, token));
        }
        Some(Tokens(tokens))
    }

    pub fn get(&self, id: u16) -> Option<Token<'a>> {
        self.0.iter().find(|(found, _)| *found == id).map(|(_, token)| *token)
    }

    pub fn is_set(&self, id: u16) -> bool {
        matches!(self.get(id), Some(Token::Number(1..)))
    }
}

fn unsigned(bytes: &mut &[u8], length: usize) -> Option<u64> {
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn sized<'a>(bytes: &mut &'a [u8], length_bytes: usize) -> Option<Token<'a>> {
    let length = unsigned(bytes, length_bytes)? as usize;
    bytes.split_off(..length).map(Token::Bytes)
}

/// Appends a token whose value is given as text. A value that does not fit the type is left out.
pub fn write(id: u16, kind: Type, text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(id.to_le_bytes());
    out.push(kind as u8);
    let written = match kind {
        Type::Byte => text.parse().ok().map(|value| out.push(value)),
        Type::U32 => text.parse().ok().map(|value: i64| out.extend((value as u32).to_le_bytes())),
        Type::I64 => text.parse().ok().map(|value: i64| out.extend(value.to_le_bytes())),
        Type::F64 => text.parse().ok().map(|value: f64| out.extend(value.to_le_bytes())),
        Type::ShortText => u8::try_from(text.len()).ok().map(|length| out.push(length)),
        Type::Text => u16::try_from(text.len()).ok().map(|length| out.extend(length.to_le_bytes())),
    };
    match (written, kind) {
        (None, _) => out.truncate(start),
        (_, Type::ShortText | Type::Text) => out.extend(text.as_bytes()),
        _ => {}
    }
}
