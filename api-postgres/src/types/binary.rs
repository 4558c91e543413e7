//! Each type's binary form, which drivers ask for in parameters and results.

use super::interval::Interval;
use super::numeric::Numeric;
use super::temporal::{self, DAY};
use super::{Datum, Type, text};
use crate::error::{Result, bail, error, unsupported};
use crate::language::expression::Environment;
use crate::wire::{Decoder, sized};

/// The wire counts time from the year 2000.
const EPOCH_DAYS: i64 = 10_957;
const JSONB_VERSION: u8 = 1;

fn exactly<const N: usize>(bytes: &[u8], of: Type) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| error!(INVALID_BINARY, "incorrect binary data format for type {of}"))
}

pub fn read(bytes: &[u8], of: Type, environment: &Environment<'_>) -> Result<Datum> {
    Ok(match of {
        Type::Bool => (exactly(bytes, of)? != [0]).into(),
        Type::Int2 => Datum::Int(i16::from_be_bytes(exactly(bytes, of)?).into()),
        Type::Int4 => i32::from_be_bytes(exactly(bytes, of)?).into(),
        Type::Int8 => i64::from_be_bytes(exactly(bytes, of)?).into(),
        Type::Float4 => Datum::Float(f32::from_be_bytes(exactly(bytes, of)?).into()),
        Type::Float8 => f64::from_be_bytes(exactly(bytes, of)?).into(),
        Type::Numeric => Numeric::read_binary(bytes)?.into(),
        Type::Bytea => Datum::Bytes(bytes.to_vec()),
        Type::Uuid => Datum::Uuid(exactly(bytes, of)?),
        Type::Date => temporal::checked_days(i64::from(i32::from_be_bytes(exactly(bytes, of)?)) + EPOCH_DAYS)?.into(),
        Type::Timestamp | Type::TimestampTz => {
            temporal::checked(i64::from_be_bytes(exactly(bytes, of)?).saturating_add(EPOCH_DAYS * DAY))?.into()
        }
        Type::Interval => Interval::from_bytes(exactly(bytes, of)?).into(),
        // A `json` parameter, which is read as `jsonb`, has no version in front.
        Type::Jsonb => {
            text::parse(text::utf8(bytes.strip_prefix(&[JSONB_VERSION]).unwrap_or(bytes))?, of, environment)?
        }
        Type::Array(element) => Datum::Array(read_array(Decoder(bytes), *element, environment)?),
        _ if of.is_oid() => u32::from_be_bytes(exactly(bytes, of)?).into(),
        _ => text::parse(text::utf8(bytes)?, of, environment)?,
    })
}

fn read_array(mut input: Decoder<'_>, of: Type, environment: &Environment<'_>) -> Result<Vec<Datum>> {
    let (dimensions, _has_nulls, oid) = (input.int()?, input.int()?, input.int()?);
    if dimensions == 0 {
        return Ok(Vec::new());
    }
    if oid as u32 != of.oid() {
        bail!(DATATYPE_MISMATCH, "binary data has array element type {oid} instead of expected {} ({of})", of.oid());
    }
    let (length, first_index) = (input.int()?, input.int()?);
    if dimensions != 1 || first_index != 1 {
        unsupported!("an array of several dimensions, or one that does not start at 1,");
    }
    (0..length).map(|_| input.value()?.map_or(Ok(Datum::Null), |bytes| read(bytes, of, environment))).collect()
}

#[inline]
pub fn write(value: &Datum, of: Type, environment: &Environment<'_>, out: &mut Vec<u8>) -> Result<()> {
    match (value, of) {
        (_, Type::Regproc | Type::Int2Vector) => unsupported!("{of} in binary"),
        (Datum::Bool(value), _) => out.push(u8::from(*value)),
        (Datum::Int(value), Type::Int8) => out.extend(value.to_be_bytes()),
        (Datum::Int(value), Type::Int2) => out.extend((*value as i16).to_be_bytes()),
        (Datum::Int(days), Type::Date) => out.extend(((days - EPOCH_DAYS) as i32).to_be_bytes()),
        (Datum::Int(micros), Type::Timestamp | Type::TimestampTz) => {
            out.extend((micros - EPOCH_DAYS * DAY).to_be_bytes())
        }
        (Datum::Int(value), _) => out.extend((*value as i32).to_be_bytes()),
        (Datum::Float(value), Type::Float4) => out.extend((*value as f32).to_be_bytes()),
        (Datum::Float(value), _) => out.extend(value.to_be_bytes()),
        (Datum::Numeric(value), _) => value.write_binary(out),
        (Datum::Bytes(bytes), _) => out.extend_from_slice(bytes),
        (Datum::Uuid(bytes), _) => out.extend_from_slice(bytes),
        (Datum::Interval(value), _) => out.extend(value.to_bytes()),
        (Datum::Json(_), _) => {
            out.push(JSONB_VERSION);
            text::write(value, of, environment, out)?;
        }
        (Datum::Array(elements), Type::Array(of)) => {
            let (dimensions, has_nulls) = (!elements.is_empty(), elements.iter().any(Datum::is_null));
            let head = [dimensions.into(), has_nulls.into(), of.oid(), elements.len() as u32, 1];
            out.extend(head[..if dimensions { 5 } else { 3 }].iter().flat_map(|word| word.to_be_bytes()));
            for element in elements {
                sized(element, out, |out| write(element, *of, environment, out))?;
            }
        }
        _ => text::write(value, of, environment, out)?,
    }
    Ok(())
}
