//! PostgreSQL's types: their values, their forms on the wire, and the casts between them.

pub mod binary;
pub mod cast;
mod datum;
pub mod interval;
pub mod json;
pub mod numeric;
pub mod temporal;
pub mod text;

pub use datum::{Datum, Row};
use serde::{Deserialize, Serialize};

macro_rules! types {
    ($($variant:ident: $oid:literal $array_oid:literal $name:literal $sql:literal $size:literal $category:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Type {
            $($variant,)*
            /// Of one dimension, from 1. Only expressions and parameters have arrays.
            Array(&'static Type),
        }

        impl Type {
            pub const SCALARS: &[Type] = &[$(Type::$variant,)*];

            fn about(self) -> About {
                match self {
                    $(Type::$variant => About {
                        oid: $oid, array_oid: $array_oid, name: $name, sql: $sql, size: $size, category: $category,
                    },)*
                    Type::Array(element) => {
                        let element = element.about();
                        About { oid: element.array_oid, array_oid: 0, size: -1, category: 'A', ..element }
                    }
                }
            }
        }
    };
}

struct About {
    oid: u32,
    array_oid: u32,
    name: &'static str,
    sql: &'static str,
    size: i16,
    category: char,
}

types! {
    Unknown: 705 0 "unknown" "unknown" -2 'X',
    Bool: 16 1000 "bool" "boolean" 1 'B',
    Bytea: 17 1001 "bytea" "bytea" -1 'U',
    Char: 18 1002 "char" "\"char\"" 1 'S',
    Name: 19 1003 "name" "name" 64 'S',
    Int8: 20 1016 "int8" "bigint" 8 'N',
    Int2: 21 1005 "int2" "smallint" 2 'N',
    Int4: 23 1007 "int4" "integer" 4 'N',
    Text: 25 1009 "text" "text" -1 'S',
    Oid: 26 1028 "oid" "oid" 4 'N',
    Float4: 700 1021 "float4" "real" 4 'N',
    Float8: 701 1022 "float8" "double precision" 8 'N',
    Bpchar: 1042 1014 "bpchar" "character" -1 'S',
    Varchar: 1043 1015 "varchar" "character varying" -1 'S',
    Date: 1082 1182 "date" "date" 4 'D',
    Timestamp: 1114 1115 "timestamp" "timestamp without time zone" 8 'D',
    TimestampTz: 1184 1185 "timestamptz" "timestamp with time zone" 8 'D',
    Interval: 1186 1187 "interval" "interval" 16 'T',
    Numeric: 1700 1231 "numeric" "numeric" -1 'N',
    Regclass: 2205 2210 "regclass" "regclass" 4 'N',
    Regtype: 2206 2211 "regtype" "regtype" 4 'N',
    Regnamespace: 4089 4090 "regnamespace" "regnamespace" 4 'N',
    Regproc: 24 1008 "regproc" "regproc" 4 'P',
    Record: 2249 0 "record" "record" -1 'P',
    Void: 2278 0 "void" "void" 4 'P',
    Any: 2276 0 "any" "\"any\"" 4 'P',
    Int2Vector: 22 0 "int2vector" "int2vector" -1 'A',
    Json: 114 0 "json" "json" -1 'U',
    Uuid: 2950 2951 "uuid" "uuid" 16 'U',
    Jsonb: 3802 3807 "jsonb" "jsonb" -1 'U',
}

/// What follows a type's name in brackets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Modifier {
    #[default]
    None,
    Characters(u32),
    Digits {
        precision: u16,
        scale: i16,
    },
    SecondDecimals(u8),
}

impl Modifier {
    /// As the catalog and the wire have it.
    pub fn packed(self) -> i32 {
        match self {
            Modifier::None => -1,
            Modifier::Characters(length) => length as i32 + 4,
            Modifier::Digits { precision, scale } => (i32::from(precision) << 16 | i32::from(scale) & 0x7ff) + 4,
            Modifier::SecondDecimals(decimals) => decimals.into(),
        }
    }

    pub fn unpack(of: Type, packed: i32) -> Modifier {
        match of {
            Type::Varchar | Type::Bpchar if packed > 4 => Modifier::Characters(packed as u32 - 4),
            Type::Numeric if packed > 4 => Modifier::Digits {
                precision: ((packed - 4) >> 16) as u16,
                scale: (((packed - 4) & 0x7ff ^ 0x400) - 0x400) as i16,
            },
            Type::Timestamp | Type::TimestampTz if packed >= 0 => Modifier::SecondDecimals(packed as u8),
            _ => Modifier::None,
        }
    }
}

impl Type {
    pub fn all() -> impl Iterator<Item = Type> {
        Type::SCALARS.iter().copied().chain(Type::SCALARS.iter().filter_map(|element| element.array()))
    }

    pub fn from_oid(oid: u32) -> Option<Type> {
        Type::all().find(|candidate| candidate.oid() == oid)
    }

    pub fn from_name(name: &str) -> Option<Type> {
        Type::SCALARS.iter().copied().find(|candidate| candidate.about().name == name)
    }

    pub fn oid(self) -> u32 {
        self.about().oid
    }

    /// The catalog's short name; for an array, that of its elements.
    pub fn name(self) -> &'static str {
        self.about().name
    }

    pub fn size(self) -> i16 {
        self.about().size
    }

    /// Only types of one category are brought to a common type.
    pub fn category(self) -> char {
        self.about().category
    }

    /// Whether it wins within its category when nothing else decides.
    pub fn is_preferred(self) -> bool {
        matches!(self, Type::Bool | Type::Text | Type::Float8 | Type::TimestampTz | Type::Interval | Type::Oid)
    }

    pub fn array(self) -> Option<Type> {
        Type::SCALARS.iter().find(|element| **element == self && self.about().array_oid != 0).map(Type::Array)
    }

    pub fn element(self) -> Option<Type> {
        if let Type::Array(element) = self { Some(*element) } else { None }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::Int2 | Type::Int4 | Type::Int8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::Float4 | Type::Float8)
    }

    pub fn is_string(self) -> bool {
        matches!(self, Type::Text | Type::Varchar | Type::Bpchar | Type::Name | Type::Char)
    }

    pub fn is_oid(self) -> bool {
        matches!(self, Type::Oid | Type::Regclass | Type::Regtype | Type::Regnamespace)
    }

    pub fn with_modifier(self, modifier: Modifier) -> String {
        match modifier {
            Modifier::None => self.to_string(),
            Modifier::Characters(length) => format!("{self}({length})"),
            Modifier::Digits { precision, scale } => format!("{self}({precision},{scale})"),
            Modifier::SecondDecimals(decimals) => self.to_string().replacen(' ', &format!("({decimals}) "), 1),
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}{}", self.about().sql, if self.element().is_some() { "[]" } else { "" })
    }
}

impl Serialize for Type {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
        Type::from_name(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not a type"))
    }
}
