//! The protocol's basic types. Every length is checked against the bytes that are really there.

use crate::error::{Error, Result};

pub struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Decoder<'a> {
        Decoder(bytes)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| Error::protocol("The message ends before its contents do"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("exactly N bytes were taken"))
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn short(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn short_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.short()?;
        self.take(length.into())
    }

    /// Nothing for a negative length.
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.int()?).ok().map(|length| self.take(length)).transpose()
    }

    pub fn string(&mut self) -> Result<&'a str> {
        text(self.short_bytes()?)
    }

    pub fn long_string(&mut self) -> Result<&'a str> {
        text(self.bytes()?.ok_or_else(|| Error::protocol("A string has a negative length"))?)
    }

    /// A short count, then that many elements.
    pub fn list<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = usize::from(self.short()?);
        let mut elements = Vec::with_capacity(count.min(self.0.len() / 4));
        for _ in 0..count {
            elements.push(element(self)?);
        }
        Ok(elements)
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::protocol("Cannot decode string as UTF8"))
}

pub trait Encode {
    fn short(&mut self, value: u16);
    fn int(&mut self, value: i32);
    fn long(&mut self, value: i64);
    fn short_bytes(&mut self, bytes: &[u8]);
    fn sized(&mut self, bytes: &[u8]);
    /// Text that is too long for its length field is cut.
    fn string(&mut self, text: &str);
    fn strings(&mut self, texts: &[impl AsRef<str>]);
}

impl Encode for Vec<u8> {
    fn short(&mut self, value: u16) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn int(&mut self, value: i32) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn long(&mut self, value: i64) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn short_bytes(&mut self, bytes: &[u8]) {
        self.short(bytes.len() as u16);
        self.extend_from_slice(bytes);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.int(bytes.len() as i32);
        self.extend_from_slice(bytes);
    }

    fn string(&mut self, text: &str) {
        self.short_bytes(&text.as_bytes()[..text.floor_char_boundary(u16::MAX.into())]);
    }

    fn strings(&mut self, texts: &[impl AsRef<str>]) {
        self.short(texts.len() as u16);
        texts.iter().for_each(|text| self.string(text.as_ref()));
    }
}
