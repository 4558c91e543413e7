//! Between the protocol's values and the core's. A value goes out as [`ColumnType::pack`] writes it.

use orrery_core::schema::{ColumnType, take_signed_varint, take_varint};
use orrery_core::value::{BigDecimal, BigInt, Instant, Tag, Value};

use crate::error::{Error, Result, invalid, refuse, require};
use crate::language::temporal::Duration;
use crate::language::types::Cql;
use crate::wire::{Decoder, Encode};

const MARSHAL: &str = "org.apache.cassandra.db.marshal";
/// Turning a number into digits takes time that grows with the square of its length.
pub const MAX_NUMBER_BYTES: usize = 16 << 10;

/// The types without parameters: the protocol's code, and the Java class that names the type inside a custom one.
const NATIVE_TYPES: [(ColumnType, u16, &str); 20] = [
    (ColumnType::Ascii, 0x01, "Ascii"),
    (ColumnType::I64, 0x02, "Long"),
    (ColumnType::Bytes, 0x03, "Bytes"),
    (ColumnType::Bool, 0x04, "Boolean"),
    (ColumnType::Counter, 0x05, "CounterColumn"),
    (ColumnType::Decimal, 0x06, "Decimal"),
    (ColumnType::F64, 0x07, "Double"),
    (ColumnType::F32, 0x08, "Float"),
    (ColumnType::I32, 0x09, "Int32"),
    (ColumnType::Instant, 0x0b, "Timestamp"),
    (ColumnType::Uuid, 0x0c, "UUID"),
    (ColumnType::Text, 0x0d, "UTF8"),
    (ColumnType::BigInt, 0x0e, "Integer"),
    (ColumnType::TimeUuid, 0x0f, "TimeUUID"),
    (ColumnType::Inet, 0x10, "InetAddress"),
    (ColumnType::Date, 0x11, "SimpleDate"),
    (ColumnType::Time, 0x12, "Time"),
    (ColumnType::I16, 0x13, "Short"),
    (ColumnType::I8, 0x14, "Byte"),
    (ColumnType::Duration, 0x15, "Duration"),
];

fn native(column_type: &ColumnType) -> Option<(u16, &'static str)> {
    NATIVE_TYPES.into_iter().find(|(native, ..)| native == column_type).map(|(_, code, class)| (code, class))
}

/// The native type that a Java class name stands for.
pub fn type_of_class(class: &str) -> Option<ColumnType> {
    let name = class.strip_prefix(MARSHAL).map_or(class, |name| name.trim_start_matches('.')).strip_suffix("Type")?;
    NATIVE_TYPES.into_iter().find(|(.., class)| *class == name).map(|(native, ..)| native)
}

/// Describes a type to a client. One that its protocol version lacks goes as a custom type.
pub fn write_type(column_type: &ColumnType, version: u8, out: &mut Vec<u8>) {
    let mut compound = |code: u16, parts: &[&ColumnType]| {
        out.short(code);
        parts.iter().for_each(|part| write_type(part, version, out));
    };
    match column_type {
        ColumnType::List { element, .. } => compound(0x20, &[element]),
        ColumnType::Map { key, value, .. } => compound(0x21, &[key, value]),
        ColumnType::Set { element, .. } => compound(0x22, &[element]),
        ColumnType::Record { shape, .. } => {
            out.short(0x30);
            out.string(&shape.database);
            out.string(&shape.name);
            out.short(shape.fields.len() as u16);
            for (name, field) in &shape.fields {
                out.string(name);
                write_type(field, version, out);
            }
        }
        ColumnType::Tuple(parts) => {
            out.short(0x31);
            out.short(parts.len() as u16);
            parts.iter().for_each(|part| write_type(part, version, out));
        }
        _ => match native(column_type).filter(|_| version >= 5 || *column_type != ColumnType::Duration) {
            Some((code, _)) => out.short(code),
            None => {
                out.short(0);
                out.string(&class_name(column_type));
            }
        },
    }
}

fn class_name(column_type: &ColumnType) -> String {
    let (class, parameters) = match column_type {
        ColumnType::List { element, .. } => ("List", vec![class_name(element)]),
        ColumnType::Set { element, .. } => ("Set", vec![class_name(element)]),
        ColumnType::Map { key, value, .. } => ("Map", vec![class_name(key), class_name(value)]),
        ColumnType::Tuple(parts) => ("Tuple", parts.iter().map(class_name).collect()),
        ColumnType::Vector { element, dimensions } => {
            ("Vector", vec![format!("{} , {dimensions}", class_name(element))])
        }
        ColumnType::Record { shape, .. } => {
            let fields =
                shape.fields.iter().map(|(name, field)| format!("{}:{}", hex::encode(name), class_name(field)));
            ("User", [shape.database.clone(), hex::encode(&shape.name)].into_iter().chain(fields).collect())
        }
        _ => return format!("{MARSHAL}.{}Type", native(column_type).map_or("Bytes", |(_, class)| class)),
    };
    format!("{MARSHAL}.{class}Type({})", parameters.join(","))
}

/// Checks and decodes the packed form of a value.
pub fn unpack(column_type: &ColumnType, bytes: &[u8]) -> Result<Value> {
    use ColumnType as Type;
    Ok(match column_type {
        Type::Text => str::from_utf8(bytes).map_err(|_| invalid!("String didn't validate."))?.into(),
        Type::Ascii => match str::from_utf8(bytes) {
            Ok(text) if text.is_ascii() => text.into(),
            _ => refuse!("Invalid byte for ascii"),
        },
        Type::Bytes => Value::Bytes(bytes.to_vec()),
        Type::List { element, .. } => unpack_collection(column_type, bytes, |input| part(element, input))?.into(),
        Type::Set { element, .. } => {
            element.set_of(unpack_collection(column_type, bytes, |input| part(element, input))?)
        }
        Type::Map { key, value, .. } => {
            key.map_of(unpack_collection(column_type, bytes, |input| Ok((part(key, input)?, part(value, input)?)))?)
        }
        Type::Tuple(types) => unpack_fields(column_type, types.iter(), bytes)?.into(),
        Type::Record { shape, .. } => {
            shape.assemble(unpack_fields(column_type, shape.fields.iter().map(|(_, field)| field), bytes)?)
        }
        Type::Vector { element, dimensions } => unpack_vector(element, *dimensions, bytes)?.into(),
        Type::I8 => i8::from_be_bytes(exactly(column_type, bytes)?).into(),
        Type::I16 => i16::from_be_bytes(exactly(column_type, bytes)?).into(),
        Type::Date => Value::tagged(Tag::Date, i32::from_be_bytes(exactly(column_type, bytes)?) ^ i32::MIN),
        Type::Time => Value::tagged(Tag::Time, i64::from_be_bytes(exactly(column_type, bytes)?)),
        Type::Duration => unpack_duration(bytes)?.into(),
        _ if bytes.is_empty() => empty(),
        Type::Bool => (exactly(column_type, bytes)? != [0]).into(),
        Type::I32 => i32::from_be_bytes(exactly(column_type, bytes)?).into(),
        Type::I64 | Type::Counter => i64::from_be_bytes(exactly(column_type, bytes)?).into(),
        Type::F32 => f32::from_be_bytes(exactly(column_type, bytes)?).into(),
        Type::F64 => f64::from_be_bytes(exactly(column_type, bytes)?).into(),
        Type::Instant => Instant::from_millis(i64::from_be_bytes(exactly(column_type, bytes)?)).into(),
        Type::Uuid => Value::Uuid(exactly(column_type, bytes)?),
        Type::TimeUuid => {
            let uuid: [u8; 16] = exactly(column_type, bytes)?;
            require!(uuid[6] >> 4 == 1, "Invalid version for TimeUUID type.");
            Value::Uuid(uuid)
        }
        Type::Inet => {
            require!(matches!(bytes.len(), 4 | 16), "Expected 4 or 16 byte inetaddress; got {}", bytes.len());
            Value::tagged(Tag::Inet, Value::Bytes(bytes.to_vec()))
        }
        Type::BigInt => Value::BigInt(unpack_integer(bytes)?),
        Type::Decimal => {
            let short = || invalid!("Expected 0 or at least 4 bytes for a decimal ({})", bytes.len());
            let (scale, unscaled) = bytes.split_first_chunk().ok_or_else(short)?;
            Value::Decimal(BigDecimal::new(unpack_integer(unscaled)?, i32::from_be_bytes(*scale).into()))
        }
    })
}

/// The value of no bytes.
pub fn empty() -> Value {
    Value::tagged(Tag::Empty, Value::Null)
}

fn exactly<const N: usize>(column_type: &ColumnType, bytes: &[u8]) -> Result<[u8; N]> {
    bytes
        .try_into()
        .map_err(|_| invalid!("Expected {N} bytes for a value of type {} ({})", Cql(column_type), bytes.len()))
}

fn unpack_integer(bytes: &[u8]) -> Result<BigInt> {
    require!(bytes.len() <= MAX_NUMBER_BYTES, "A number may have at most {MAX_NUMBER_BYTES} bytes");
    Ok(BigInt::from_signed_bytes_be(bytes))
}

fn unpack_duration(mut bytes: &[u8]) -> Result<Duration> {
    let mut next = || take_signed_varint(&mut bytes).ok_or_else(|| invalid!("Expected three numbers for a duration"));
    let narrow = |part: &str, number: i64| {
        i32::try_from(number).map_err(|_| invalid!("The duration {part} must be a 32 bits integer but was: {number}"))
    };
    let (months, days, nanos) = (narrow("months", next()?)?, narrow("days", next()?)?, next()?);
    require!(
        (months >= 0 && days >= 0 && nanos >= 0) || (months <= 0 && days <= 0 && nanos <= 0),
        "The duration months, days and nanoseconds must be all of the same sign ({months}, {days}, {nanos})"
    );
    Ok(Duration { months, days, nanos })
}

/// The elements of a bound `IN` list, among which a null is for the statement to refuse.
pub fn unpack_choices(element: &ColumnType, bytes: &[u8]) -> Result<Value> {
    let list = ColumnType::List { element: element.clone().into(), frozen: true };
    unpack_collection(&list, bytes, |input| nullable_part(element, input)).map(Value::from)
}

fn nullable_part(column_type: &ColumnType, input: &mut Decoder<'_>) -> Result<Value> {
    input.bytes()?.map_or(Ok(Value::Null), |bytes| unpack(column_type, bytes))
}

fn part(column_type: &ColumnType, input: &mut Decoder<'_>) -> Result<Value> {
    unpack(column_type, input.bytes()?.ok_or_else(|| invalid!("null is not supported inside collections"))?)
}

/// A [`Decoder`] that runs out reports a broken message, but here only the value is broken.
fn too_short(column_type: &ColumnType) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        crate::error::Kind::Protocol => invalid!("Not enough bytes to read a {}", Cql(column_type).family()),
        _ => error,
    }
}

fn unpack_collection<T>(
    column_type: &ColumnType,
    bytes: &[u8],
    element: impl Fn(&mut Decoder<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let (input, family) = (&mut Decoder::new(bytes), Cql(column_type).family());
    let count = input.int().map_err(too_short(column_type))?;
    require!(count >= 0, "The data cannot be deserialized as a {family}");
    let elements = (0..count).map(|_| element(input)).collect::<Result<_>>().map_err(too_short(column_type))?;
    require!(input.rest().is_empty(), "Unexpected extraneous bytes after {family} value");
    Ok(elements)
}

fn unpack_fields<'t>(
    column_type: &ColumnType,
    mut types: impl Iterator<Item = &'t ColumnType>,
    bytes: &[u8],
) -> Result<Vec<Value>> {
    let (input, mut fields) = (&mut Decoder::new(bytes), Vec::new());
    while !input.rest().is_empty() {
        let surplus = || invalid!("Invalid remaining data after end of {} value", Cql(column_type).family());
        fields.push(nullable_part(types.next().ok_or_else(surplus)?, input).map_err(too_short(column_type))?);
    }
    Ok(fields)
}

fn unpack_vector(element: &ColumnType, dimensions: usize, mut bytes: &[u8]) -> Result<Vec<Value>> {
    let mut next = || {
        let length = element.packed_bytes().or_else(|| take_varint(&mut bytes)?.try_into().ok());
        let packed = length.and_then(|length| bytes.split_off(..length));
        unpack(
            element,
            packed.ok_or_else(|| invalid!("Not enough bytes to read a vector<{}, {dimensions}>", Cql(element)))?,
        )
    };
    let elements = (0..dimensions).map(|_| next()).collect::<Result<_>>()?;
    require!(
        bytes.is_empty(),
        "Unexpected {} extraneous bytes after vector<{}, {dimensions}> value",
        bytes.len(),
        Cql(element)
    );
    Ok(elements)
}
