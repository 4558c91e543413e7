//! Conversions between types, and arithmetic on dates.

use jiff::SignedDuration;

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Context, operators};
use crate::object::{DateTime, Family, Object, Token, number};

pub fn as_string(_: &mut Builder, step: &Step) -> Built {
    let (is_local, []) = step.scoped_args() else { return Err(step.unfit()) };
    let text = |object: &Object, cx: &mut Context| match object {
        Object::Null => Err(Error::runtime("Can't parse null as String.")),
        _ => cx.text_of(object).map(Object::from),
    };
    operators::map(move |traverser, cx| match traverser.object.members().filter(|_| is_local) {
        Some(members) => members.iter().map(|member| text(member, cx)).collect::<Result<_>>().map(Some),
        None => text(&traverser.object, cx).map(Some),
    })
}

pub fn as_bool(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    operators::convert(|object| {
        let flag = match object {
            Object::String(text) => text.trim().to_ascii_lowercase().parse().ok(),
            _ => object.as_bool().or(object.as_f64().map(|number| number != 0.0 && !number.is_nan())),
        };
        flag.map(Object::Bool)
            .ok_or_else(|| Error::runtime(format!("Can't parse {:.100} as Boolean.", object.to_string())))
    })
}

pub fn as_number(_: &mut Builder, step: &Step) -> Built {
    let target = match step.args.as_slice() {
        [] => Token::NumberType,
        [Object::Token(target)] if target.family() == Family::GType => *target,
        _ => return Err(step.unfit()),
    };
    operators::convert(move |object| match object {
        Object::Null => Ok(Object::Null),
        Object::DateTime(date) => number::cast(&Object::Long(date.millis()), target),
        Object::String(text) => match number::parse(text.trim()) {
            Some(number) => number::cast(&number, target),
            None => Err(Error::runtime(format!("Can't parse string '{text:.100}' as number."))),
        },
        _ if object.is_number() => number::cast(object, target),
        _ => Err(Error::runtime(format!("Can't parse type {} as number.", object.type_name()))),
    })
}

pub fn as_date(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    operators::convert(|object| {
        let date = match object {
            Object::DateTime(date) => Some(*date),
            Object::String(text) => DateTime::parse(text),
            _ => object.as_i64().and_then(DateTime::from_millis),
        };
        date.map(Object::DateTime)
            .ok_or_else(|| Error::runtime(format!("Can't parse {:.100} as OffsetDateTime.", object.to_string())))
    })
}

fn date_of(step: &str, object: &Object) -> Result<DateTime> {
    match object {
        Object::DateTime(date) => Ok(*date),
        _ => Err(Error::wrong_input(step, "a date", object)),
    }
}

pub fn date_add(_: &mut Builder, step: &Step) -> Built {
    let [Object::Token(unit), amount] = step.args.as_slice() else { return Err(step.unfit()) };
    let unit_seconds = match unit {
        Token::Second => 1,
        Token::Minute => 60,
        Token::Hour => 3_600,
        Token::Day => 86_400,
        _ => return Err(step.unfit()),
    };
    let duration = SignedDuration::from_secs(amount.as_i64().ok_or_else(|| step.unfit())?.saturating_mul(unit_seconds));
    operators::convert(move |object| {
        let later = date_of("dateAdd", object)?.plus(duration);
        later.map(Object::DateTime).ok_or_else(|| Error::runtime("dateAdd() went beyond the year 9999"))
    })
}

pub fn date_diff(builder: &mut Builder, step: &Step) -> Built {
    let [other] = step.args.as_slice() else { return Err(step.unfit()) };
    let mut other = builder.operand(other)?;
    operators::map(move |traverser, cx| {
        let other = match other.of(traverser, cx)? {
            Object::Null => 0,
            other => date_of("dateDiff", &other)?.millis(),
        };
        Ok(Some(Object::Long(date_of("dateDiff", &traverser.object)?.millis() - other)))
    })
}
