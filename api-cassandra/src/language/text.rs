//! The text of a value of a native type, as constants, casts and JSON use it. Numbers are written as Java writes them.

use std::net::IpAddr;

use orrery_core::schema::ColumnType;
use orrery_core::value::{BigDecimal, Instant, Tag, Value, ValueRef};

use super::temporal::{self, Duration};
use super::types::Cql;
use crate::error::{Result, invalid, require};
use crate::mapping::{self, MAX_NUMBER_BYTES};

pub fn parse(column_type: &ColumnType, text: &str) -> Result<Value> {
    use ColumnType as Type;
    let is_short = text.len() <= 2 * MAX_NUMBER_BYTES;
    let parsed = match column_type {
        Type::Ascii => {
            require!(text.is_ascii(), "Invalid ASCII character in string literal");
            Some(text.into())
        }
        Type::Text => Some(text.into()),
        Type::Date => Some(Value::tagged(Tag::Date, temporal::parse_date(text)?)),
        Type::Time => Some(Value::tagged(Tag::Time, temporal::parse_time(text)?)),
        Type::Inet | Type::Instant if text.is_empty() => Some(mapping::empty()),
        _ if text.is_empty() => None,
        Type::Instant => Some(Instant::from_millis(temporal::parse_timestamp(text)?).into()),
        Type::Duration => Some(Duration::parse(text)?.into()),
        Type::Bytes => text
            .strip_prefix("0x")
            .or(text.strip_prefix("0X"))
            .and_then(|digits| hex::decode(digits).ok())
            .map(Value::Bytes),
        Type::Bool => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        Type::I8 => text.parse().ok().map(Value::I8),
        Type::I16 => text.parse().ok().map(Value::I16),
        Type::I32 => text.parse().ok().map(Value::I32),
        Type::I64 | Type::Counter => text.parse().ok().map(Value::I64),
        Type::F32 => text.replace("-NaN", "NaN").parse().ok().map(Value::F32),
        Type::F64 => text.replace("-NaN", "NaN").parse().ok().map(Value::F64),
        Type::BigInt if is_short && !text.contains('_') => text.parse().ok().map(Value::BigInt),
        Type::Decimal if is_short && !text.contains('_') => column_type.coerce(ValueRef::String(text)),
        Type::Uuid | Type::TimeUuid if text.len() == 36 => column_type.coerce(ValueRef::String(text)),
        Type::Inet => column_type.coerce(ValueRef::String(text)),
        _ => None,
    };
    let shown = &text[..text.floor_char_boundary(100)];
    parsed.ok_or_else(|| invalid!("Unable to make {} from '{shown}'", Cql(column_type)))
}

pub fn format(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::String(text) => text.into(),
        ValueRef::Bool(value) => value.to_string(),
        ValueRef::Bytes(bytes) => format!("0x{}", hex::encode(bytes)),
        ValueRef::F32(value) => format_float(value),
        ValueRef::F64(value) => format_float(value),
        ValueRef::BigInt(value) => value.get().to_string(),
        ValueRef::Decimal(value) => format_decimal(&value.get()),
        ValueRef::Instant(instant) => temporal::format_timestamp(instant.millis(), 'T'),
        ValueRef::Uuid(bytes) => uuid::Uuid::from_bytes(bytes).to_string(),
        ValueRef::Tagged(tagged) => match (tagged.tag(), tagged.value()) {
            (Tag::Date, ValueRef::I32(days)) => temporal::format_date(days.into()),
            (Tag::Time, ValueRef::I64(nanos)) => temporal::format_time(nanos),
            (Tag::Duration, _) => Duration::of(value).to_string(),
            (Tag::Inet, ValueRef::Bytes(bytes)) => format_address(bytes),
            _ => String::new(),
        },
        whole => whole.as_i64().map(|whole| whole.to_string()).unwrap_or_default(),
    }
}

fn format_address(bytes: &[u8]) -> String {
    if let Ok(four) = <[u8; 4]>::try_from(bytes) {
        return IpAddr::from(four).to_string();
    }
    let groups = bytes.as_chunks().0.iter().map(|group| format!("{:x}", u16::from_be_bytes(*group)));
    groups.collect::<Vec<_>>().join(":")
}

fn format_float<F: Copy + Into<f64> + std::fmt::Display + std::fmt::UpperExp>(value: F) -> String {
    let wide: f64 = value.into();
    if !wide.is_finite() {
        return wide.to_string().replace("inf", "Infinity");
    }
    let text = if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) { format!("{value}") } else { format!("{value:E}") };
    let (digits, exponent) = text.split_at(text.find('E').unwrap_or(text.len()));
    if digits.contains('.') { text } else { format!("{digits}.0{exponent}") }
}

fn format_decimal(value: &BigDecimal) -> String {
    let (unscaled, scale) = value.as_bigint_and_scale();
    let digits = unscaled.magnitude().to_string();
    let exponent = digits.len() as i64 - 1 - scale;
    if scale >= 0 && exponent >= -6 {
        return value.to_plain_string();
    }
    let sign = if unscaled.sign() == bigdecimal::num_bigint::Sign::Minus { "-" } else { "" };
    let (first, rest) = digits.split_at(1);
    format!("{sign}{first}{}{rest}E{exponent:+}", if rest.is_empty() { "" } else { "." })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_written_as_they_are_read() {
        for (column_type, texts) in [
            (ColumnType::F64, &["1.0", "-0.0", "0.001", "1.0E-4", "1.2345678E7", "NaN", "-Infinity"][..]),
            (ColumnType::Decimal, &["1.50", "-0.000001", "1E-7", "-1.23E+5"]),
            (ColumnType::Inet, &["10.0.0.1", "0:0:0:0:0:0:0:1"]),
            (ColumnType::Time, &["08:12:54.123456789"]),
            (ColumnType::Bytes, &["0x", "0x00ff"]),
        ] {
            texts.iter().for_each(|text| assert_eq!(format(parse(&column_type, text).unwrap().view()), *text));
        }
    }
}
