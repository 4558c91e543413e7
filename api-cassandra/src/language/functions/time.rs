//! Functions of dates and times.

use orrery_core::schema::ColumnType;
use orrery_core::value::{Instant, Tag, Value, ValueRef};

use super::cast::Computed;
use super::{Body, Function};
use crate::error::{Error, Result, require};
use crate::language::temporal::{self, Duration, MILLIS_PER_DAY, NANOS_PER_DAY, NANOS_PER_MILLI, millis_of};

pub fn named(name: &str, bare_name: &str) -> Option<Vec<Function>> {
    use ColumnType::{Date, Duration, I64, Instant, Time, TimeUuid};
    let from = |sources: &[ColumnType], returns: ColumnType, body: Body| {
        sources.iter().map(|source| Function::new(name, [source.clone()], returns.clone(), body)).collect()
    };
    let current = |returns| {
        vec![Function::new(name, [], returns, |function, _| Ok(at(&function.returns, temporal::now_millis())))]
    };
    Some(match bare_name {
        "now" | "currenttimeuuid" => vec![Function::new(name, [], TimeUuid, |_, _| Ok(temporal::new_time_uuid()))],
        "currenttimestamp" => current(Instant),
        "currentdate" => current(Date),
        "currenttime" => current(Time),
        "mintimeuuid" => from(&[Instant], TimeUuid, |_, time| Ok(temporal::least_time_uuid(millis_of(time[0])))),
        "maxtimeuuid" => from(&[Instant], TimeUuid, |_, time| Ok(temporal::greatest_time_uuid(millis_of(time[0])))),
        "todate" => from(&[TimeUuid, Instant], Date, convert),
        "totimestamp" => from(&[TimeUuid, Date], Instant, convert),
        "tounixtimestamp" => from(&[TimeUuid, Instant, Date], I64, convert),
        "floor" => {
            let mut overloads = vec![Function::new(name, [Time, Duration], Time, floor_time)];
            for (source, returns) in [(Instant, Instant), (TimeUuid, Instant), (Date, Date)] {
                overloads.push(Function::new(name, [source.clone(), Duration], returns.clone(), floor));
                overloads.push(Function::new(name, [source, Duration, returns.clone()], returns, floor));
            }
            overloads
        }
        _ => return None,
    })
}

/// A point in time as a value of the type.
fn at(column_type: &ColumnType, millis: i64) -> Value {
    match column_type {
        ColumnType::Date => Value::tagged(Tag::Date, millis.div_euclid(MILLIS_PER_DAY) as i32),
        ColumnType::Time => Value::tagged(Tag::Time, millis.rem_euclid(MILLIS_PER_DAY) * NANOS_PER_MILLI),
        ColumnType::I64 => Value::I64(millis),
        _ => Instant::from_millis(millis).into(),
    }
}

pub fn convert(function: &Function, time: &[ValueRef<'_>]) -> Result<Value> {
    Ok(at(&function.returns, millis_of(time[0])))
}

fn check_precision(column_type: &ColumnType, duration: Duration) -> Computed<()> {
    let precision = match column_type {
        ColumnType::Date if duration.nanos != 0 => "day",
        _ if duration.nanos % NANOS_PER_MILLI != 0 => "millisecond",
        _ => return Ok(()),
    };
    Err(format!("The duration must have a {precision} precision. Was: {duration}"))
}

pub fn moved(column_type: &ColumnType, time: ValueRef<'_>, by: ValueRef<'_>, backwards: bool) -> Computed<Value> {
    let by = Duration::of(by);
    check_precision(column_type, by)?;
    Ok(at(column_type, if backwards { by.negated() } else { by }.added_to(millis_of(time))))
}

fn floor(function: &Function, arguments: &[ValueRef<'_>]) -> Result<Value> {
    let (time, step) = (millis_of(arguments[0]), Duration::of(arguments[1]));
    let start = arguments.get(2).map_or(0, |start| millis_of(*start));
    check_precision(&function.returns, step).map_err(Error::invalid)?;
    require!(start <= time, "The floor function starting time is greater than the provided time");
    require!(!step.is_negative(), "Negative durations are not supported by the floor function");
    Ok(at(&function.returns, step.floor(time, start)))
}

fn floor_time(_: &Function, arguments: &[ValueRef<'_>]) -> Result<Value> {
    let (nanos, step) = (temporal::untagged(arguments[0]).as_i64().unwrap_or(0), Duration::of(arguments[1]));
    require!(!step.is_negative(), "Negative durations are not supported by the floor function");
    require!(
        step.months == 0 && step.days == 0 && step.nanos <= NANOS_PER_DAY,
        "The floor of a time takes a duration of less than a day"
    );
    Ok(Value::tagged(Tag::Time, nanos - nanos.checked_rem(step.nanos).unwrap_or(0)))
}
