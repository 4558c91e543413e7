//! PostgreSQL's other forms of the functions that are here. Knowing them tells a call that is outside the subset from
//! one that is wrong.

use super::Functions;
use crate::types::Type::{self, Any, Bytea, Int4, Interval, Name, Numeric, Regclass, Text, Timestamp, TimestampTz};

const FORMS: &[(&str, &[Type])] = &[
    ("age", &[Timestamp]),
    ("age", &[TimestampTz]),
    ("btrim", &[Bytea, Bytea]),
    ("ltrim", &[Bytea, Bytea]),
    ("rtrim", &[Bytea, Bytea]),
    ("~~", &[Bytea, Bytea]),
    ("current_timestamp", &[Int4]),
    ("localtimestamp", &[Int4]),
    ("date_trunc", &[Text, Interval]),
    ("date_trunc", &[Text, TimestampTz, Text]),
    ("generate_series", &[Numeric, Numeric]),
    ("generate_series", &[Numeric, Numeric, Numeric]),
    ("length", &[Bytea, Name]),
    ("pg_relation_size", &[Regclass, Text]),
    ("quote_literal", &[Any]),
    ("regexp_replace", &[Text, Text, Text, Int4]),
    ("regexp_replace", &[Text, Text, Text, Int4, Int4]),
    ("regexp_replace", &[Text, Text, Text, Int4, Int4, Text]),
    ("string_agg", &[Bytea, Bytea]),
    ("string_to_array", &[Text, Text, Text]),
    ("substring", &[Text, Text, Text]),
    ("timezone", &[Interval, Timestamp]),
    ("timezone", &[Interval, TimestampTz]),
];

/// After all others, since the first of a name tells its kind.
pub(super) fn define(all: &mut Functions) {
    for (name, parameters) in FORMS {
        all.add(name, parameters, Text, |_| unreachable!("no plan has it")).is_lacking = true;
    }
}
