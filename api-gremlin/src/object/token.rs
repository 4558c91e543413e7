//! Gremlin's enumerations: `T.id`, `Order.desc`, `Scope.local` and the rest.

macro_rules! tokens {
    ($($family:ident = $code:literal { $($token:ident = $name:literal),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Family { $($family),* }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Token { $($($token),*),* }

        impl Family {
            pub const ALL: &[Family] = &[$(Family::$family),*];

            /// The name in scripts and in GraphSON.
            pub fn name(self) -> &'static str {
                match self { $(Family::$family => stringify!($family)),* }
            }

            /// The type code in GraphBinary.
            pub fn code(self) -> u8 {
                match self { $(Family::$family => $code),* }
            }

            fn exact_token(self, name: &str) -> Option<Token> {
                match (self, name) {
                    $($((Family::$family, $name) => Some(Token::$token),)*)*
                    _ => None,
                }
            }
        }

        impl Token {
            pub fn family(self) -> Family {
                match self { $($(Token::$token)|* => Family::$family),* }
            }

            pub fn name(self) -> &'static str {
                match self { $($(Token::$token => $name),*),* }
            }
        }
    };
}

tokens! {
    T = 0x20 { Id = "id", Label = "label", Key = "key", Value = "value" }
    Column = 0x17 { Keys = "keys", Values = "values" }
    Scope = 0x1f { Global = "global", Local = "local" }
    Order = 0x1a { Asc = "asc", Desc = "desc", Shuffle = "shuffle" }
    Direction = 0x18 { Out = "OUT", In = "IN", Both = "BOTH" }
    Cardinality = 0x16 { Single = "single", List = "list", Set = "set" }
    Pop = 0x1c { First = "first", Last = "last", All = "all", Mixed = "mixed" }
    Pick = 0x1b { Any = "any", None = "none", Unproductive = "unproductive" }
    Merge = 0x2e { OnCreate = "onCreate", OnMatch = "onMatch", OutV = "outV", InV = "inV" }
    DT = 0x2f { Second = "second", Minute = "minute", Hour = "hour", Day = "day" }
    Barrier = 0x13 { NormSack = "normSack" }
    Operator = 0x19 {
        Sum = "sum", SumLong = "sumLong", Minus = "minus", Mult = "mult", Div = "div", Min = "min", Max = "max",
        Assign = "assign", And = "and", Or = "or", AddAll = "addAll",
    }
    GType = 0x30 {
        BigDecimalType = "BIGDECIMAL", BigIntType = "BIGINT", BinaryType = "BINARY", BooleanType = "BOOLEAN",
        ByteType = "BYTE", CharType = "CHAR", DateTimeType = "DATETIME", DoubleType = "DOUBLE",
        DurationType = "DURATION", EdgeType = "EDGE", FloatType = "FLOAT", GraphType = "GRAPH", IntType = "INT",
        ListType = "LIST", LongType = "LONG", MapType = "MAP", NullType = "NULL", NumberType = "NUMBER",
        PathType = "PATH", PropertyType = "PROPERTY", SetType = "SET", ShortType = "SHORT", StringType = "STRING",
        TreeType = "TREE", UuidType = "UUID", VertexType = "VERTEX", VertexPropertyType = "VPROPERTY",
    }
}

impl Family {
    pub fn named(name: &str) -> Option<Family> {
        Family::ALL.iter().copied().find(|family| family.name() == name)
    }

    pub fn token(self, name: &str) -> Option<Token> {
        match (self, name) {
            // Gone from TinkerPop since 3.5, but applications written for Cosmos DB still send them.
            (Family::Order, "incr") => Some(Token::Asc),
            (Family::Order, "decr") => Some(Token::Desc),
            (Family::Direction, "from") => Some(Token::Out),
            (Family::Direction, "to") => Some(Token::In),
            (Family::GType, _) => self.exact_token(&name.to_ascii_uppercase()),
            _ => self.exact_token(name),
        }
    }
}

impl Token {
    /// The token that a script means by a bare name, such as `desc`.
    pub fn bare(name: &str) -> Option<Token> {
        let usual = Family::ALL.iter().filter(|family| **family != Family::GType).find_map(|family| family.token(name));
        usual.or_else(|| Family::GType.exact_token(name))
    }
}
