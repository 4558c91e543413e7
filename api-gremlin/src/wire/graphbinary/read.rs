use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};
use uuid::Uuid;

use super::{VERSION, code};
use crate::error::{Error, Result};
use crate::object::{
    Bytecode, DateTime, Element, End, Family, Instruction, MAX_DEPTH, Map, Object, Path, Predicate, Property, Set,
    Strategy, Text, number,
};
use crate::wire::request::Header;

/// Fills in as much of `header` as can be read, and returns the unread arguments.
pub fn read_header<'a>(body: &'a [u8], header: &mut Header) -> Result<&'a [u8]> {
    let mut reader = Reader { unread: body, depth: 0 };
    if reader.array()? != [VERSION] {
        return Err(Error::malformed("The request is not GraphBinary 1.0"));
    }
    header.id = Some(Uuid::from_bytes(reader.array()?));
    header.op = reader.text()?;
    header.processor = reader.text()?;
    Ok(reader.unread)
}

pub fn read_args(args: &[u8]) -> Result<Map> {
    Reader { unread: args, depth: 0 }.map()
}

struct Reader<'a> {
    unread: &'a [u8],
    depth: u32,
}

fn faulty(what: &str) -> Error {
    Error::malformed(format!("The GraphBinary request has a faulty {what}"))
}

impl<'a> Reader<'a> {
    fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        self.unread.split_off(..bytes).ok_or_else(|| Error::malformed("The GraphBinary request ends too early"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("the slice has this length"))
    }

    fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    fn long(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    fn length(&mut self) -> Result<usize> {
        self.int()?.try_into().map_err(|_| faulty("length"))
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        self.length().and_then(|length| self.take(length))
    }

    fn text(&mut self) -> Result<Text> {
        Text::from_utf8(self.bytes()?).map_err(|_| faulty("string"))
    }

    /// A counted series. Memory grows with what is read, never with what the count claims.
    fn series<T, C: FromIterator<T>>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<C> {
        (0..self.length()?).map(|_| read(self)).collect()
    }

    fn list(&mut self) -> Result<Vec<Object>> {
        self.series(Reader::value)
    }

    fn map(&mut self) -> Result<Map> {
        self.series(|reader| Ok((reader.value()?, reader.value()?)))
    }

    fn value(&mut self) -> Result<Object> {
        let [type_code, flags] = self.array()?;
        if flags & 1 != 0 {
            return Ok(Object::Null);
        }
        if self.depth >= MAX_DEPTH {
            return Err(Error::too_deep());
        }
        self.depth += 1;
        let value = self.composite(type_code);
        self.depth -= 1;
        value
    }

    fn composite(&mut self, type_code: u8) -> Result<Object> {
        Ok(match type_code {
            code::LIST => self.list()?.into(),
            code::SET => self.series::<_, Set>(Reader::value)?.into(),
            code::MAP => self.map()?.into(),
            code::BYTECODE => {
                let instruction = |reader: &mut Self| Ok(Instruction { name: reader.text()?, args: reader.list()? });
                Bytecode { steps: self.series(instruction)?, sources: self.series(instruction)?, is_bound: false }
                    .into()
            }
            code::P | code::TEXT_P => Predicate::named(&self.text()?, &self.list()?)?.into(),
            code::STRATEGY => Strategy::new(&self.text()?, self.map()?).into(),
            code::BINDING => self.text().and_then(|_| self.value())?,
            code::VERTEX | code::EDGE => self.element(type_code == code::EDGE)?.into(),
            code::VERTEX_PROPERTY => {
                let (End { id, label }, value, _parent, _meta) =
                    (self.end()?, self.value()?, self.value()?, self.value()?);
                Property { id: Some(id), ..Property::new(label, value) }.into()
            }
            code::PROPERTY => {
                let (key, value, _parent) = (self.text()?, self.value()?, self.value()?);
                Property::new(key, value).into()
            }
            code::PATH => Path::of(&self.value()?, &self.value()?).ok_or_else(|| faulty("path"))?.into(),
            _ if let Some(family) = Family::ALL.iter().find(|family| family.code() == type_code) => {
                self.value()?.as_str().and_then(|name| family.token(name)).ok_or_else(|| faulty(family.name()))?.into()
            }
            _ => self.atom(type_code)?,
        })
    }

    fn atom(&mut self, type_code: u8) -> Result<Object> {
        let date = |date: Option<DateTime>| date.map(Object::DateTime).ok_or_else(|| faulty("date"));
        Ok(match type_code {
            code::STRING => self.text()?.into(),
            code::INT => self.int()?.into(),
            code::LONG => self.long()?.into(),
            code::DOUBLE => f64::from_be_bytes(self.array()?).into(),
            code::FLOAT => Object::Float(f32::from_be_bytes(self.array()?)),
            code::SHORT => Object::Short(i16::from_be_bytes(self.array()?)),
            code::BYTE => Object::Byte(i8::from_be_bytes(self.array()?)),
            code::BOOLEAN => (self.array()? != [0]).into(),
            code::BIG_INTEGER => number::big_integer(BigInt::from_signed_bytes_be(self.bytes()?))?,
            code::BIG_DECIMAL => {
                let scale = self.int()?;
                number::decimal(BigDecimal::new(BigInt::from_signed_bytes_be(self.bytes()?), scale.into()))?
            }
            code::BYTE_BUFFER => Object::Binary(self.bytes()?.into()),
            code::UUID => Object::Uuid(Uuid::from_bytes(self.array()?)),
            code::CHAR => {
                let length = self.unread.first().map_or(1, |first| first.leading_ones().max(1));
                let character = str::from_utf8(self.take(length as usize)?).ok().and_then(|text| text.chars().next());
                Object::Char(character.ok_or_else(|| faulty("character"))?)
            }
            code::DATE | code::TIMESTAMP => date(DateTime::from_millis(self.long()?))?,
            code::INSTANT => date(Timestamp::new(self.long()?, self.int()?).ok().map(DateTime::utc))?,
            code::OFFSET_DATE_TIME => date(offset_date_time(self.int()?, self.array()?, self.long()?, self.int()?))?,
            code::DURATION => {
                let (seconds, nanos) =
                    (SignedDuration::from_secs(self.long()?), SignedDuration::from_nanos(self.int()?.into()));
                Object::Duration(seconds.checked_add(nanos).ok_or_else(|| faulty("duration"))?)
            }
            code::CLASS => Strategy::new(&self.text()?, Map::default()).into(),
            code::LAMBDA => return Err(Error::no_closures()),
            _ => {
                return Err(Error::malformed(format!(
                    "The GraphBinary type 0x{type_code:02x} is not supported in a request"
                )));
            }
        })
    }

    /// An id and a label.
    fn end(&mut self) -> Result<End> {
        Ok(End { id: self.value()?.to_string().into(), label: self.text()? })
    }

    /// An element in a request only points at one in the graph, so its properties are dropped.
    fn element(&mut self, is_edge: bool) -> Result<Element> {
        let (End { id, label }, mut ends) = (self.end()?, None);
        if is_edge {
            let (to, from, _parent) = (self.end()?, self.end()?, self.value()?);
            ends = Some([from, to]);
        }
        self.value()?;
        Ok(Element { id, label, ends, properties: Vec::new() })
    }
}

fn offset_date_time(year: i32, [month, day]: [u8; 2], nanos: i64, offset_seconds: i32) -> Option<DateTime> {
    let midnight = civil::Date::new(year.try_into().ok()?, month as i8, day as i8).ok()?.to_datetime(civil::Time::MIN);
    DateTime::from_local(
        midnight.checked_add(SignedDuration::from_nanos(nanos)).ok()?,
        Offset::from_seconds(offset_seconds).ok()?,
    )
}
