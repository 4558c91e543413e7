//! What the session and the catalog can be asked.

use super::{Body, Call, Functions, NEXT_IN_SEQUENCE, Scalar, listed};
use crate::catalog::PUBLIC;
use crate::catalog::system::{self, CATALOG};
use crate::error::{Result, not_supported, require};
use crate::settings::VERSION;
use crate::types::Type::{Any, Bool, Int4, Int8, Name, Oid, Regclass, Regtype, Text, Uuid};
use crate::types::{Datum, Modifier, Type, text};

const MAX_ASSIGNMENTS: usize = 1000;

pub(super) fn define(all: &mut Functions) {
    all.add("gen_random_uuid", &[], Uuid, |_| Ok(Datum::Uuid(uuid::Uuid::new_v4().into_bytes()))).volatile();
    all.add(NEXT_IN_SEQUENCE, &[Int8], Int8, |call| {
        let sequences = call.environment.sequences.ok_or_else(|| not_supported("a sequence in this place"))?;
        let draw = || sequences.next(&call.environment.schema.database, call[0].int());
        Ok(call.environment.drawn.map_or_else(draw, |drawn| drawn.next(call[0].int(), draw))?.into())
    })
    .volatile();
    all.add("set_config", &[Text, Text, Bool], Text, set_config).volatile().takes_nulls();
    // JDBC lists a key's columns with this: a record of each element, `x`, and its number, `n`.
    let expand = Body::Set(|call| {
        listed(call[0].array().iter().zip(1..).map(|(x, n)| vec![x.clone(), Datum::Int(n)].into()).collect())
    });
    all.define("_pg_expandarray", &[Type::Array(&Type::Int2)], Type::Record, expand);
    all.add(".x", &[Type::Record], Type::Int2, |call| Ok(call[0].array()[0].clone()));
    all.add(".n", &[Type::Record], Int4, |call| Ok(call[0].array()[1].clone()));
    all.add("pg_typeof", &[Any], Regtype, |call| Ok(call.types[0].oid().into())).takes_nulls();
    all.add("format_type", &[Oid, Int4], Text, |call| {
        let packed = call[1].non_null().map_or(-1, Datum::int) as i32;
        let named = |of: Type| of.with_modifier(Modifier::unpack(of, packed));
        Ok(call[0].non_null().map(|oid| Type::from_oid(oid.int() as u32).map_or("???".into(), named)).into())
    })
    .takes_nulls();
    let mut add =
        |name, parameters: &[Type], result, body: Scalar| _ = all.add(name, parameters, result, body).contextual();
    add("version", &[], Text, |_| Ok(format!("PostgreSQL {VERSION} (Orrery {})", env!("CARGO_PKG_VERSION")).into()));
    for name in ["current_database", "current_catalog"] {
        add(name, &[], Name, |call| Ok(call.environment.settings.database.as_str().into()));
    }
    for name in ["current_user", "session_user", "user", "current_role"] {
        add(name, &[], Name, user);
    }
    add("pg_get_userbyid", &[Oid], Name, user);
    add("current_schema", &[], Name, |_| Ok(PUBLIC.into()));
    add("current_schemas", &[Bool], Type::Array(&Name), |call| {
        Ok(Datum::Array([CATALOG, PUBLIC][usize::from(!call[0].bool())..].iter().map(|name| (*name).into()).collect()))
    });
    add("pg_backend_pid", &[], Int4, |call| Ok(call.environment.settings.process_id.into()));
    // Pools call it to clean a connection. No lock can have been taken.
    add("pg_advisory_unlock_all", &[], Type::Void, |_| Ok("".into()));
    add("pg_is_in_recovery", &[], Bool, |_| Ok(false.into()));
    add("pg_encoding_to_char", &[Int4], Name, |call| Ok(if call[0].int() == 6 { "UTF8" } else { "" }.into()));
    add("pg_size_pretty", &[Int8], Text, |call| Ok(system::pretty_size(call[0].int()).into()));
    add("pg_size_pretty", &[Type::Numeric], Text, |call| {
        let whole = text::parse_integer(&call[0].numeric().to_string(), Int8);
        Ok(system::pretty_size(whole.map_err(|_| not_supported("pg_size_pretty of what is no bigint"))?).into())
    });
    for parameters in [&[Text][..], &[Text, Bool]] {
        add("current_setting", parameters, Text, |call| match call.environment.settings.get(call[0].text()) {
            Err(_) if call.get(1).is_some_and(Datum::bool) => Ok(Datum::Null),
            value => value.map(Datum::from),
        });
    }
    for (name, of) in [("to_regclass", Regclass), ("to_regtype", Regtype)] {
        add(name, &[Text], of, |call| {
            Ok(system::oid_of(call[0].text(), call.result, call.environment.schema).ok().into())
        });
    }
    for name in ["pg_table_is_visible", "pg_type_is_visible", "pg_collation_is_visible"] {
        add(name, &[Oid], Bool, |call| Ok(system::is_visible(call[0].int()).into()));
    }
    for name in
        ["pg_table_size", "pg_relation_size", "pg_total_relation_size", "citus_table_size", "citus_total_relation_size"]
    {
        add(name, &[Regclass], Int8, |call| match system::relation(call[0].int(), call.environment.schema) {
            Some((table, None)) => Ok((call.environment.reader()?.stats(&table.container)?.bytes as i64).into()),
            _ => Ok(Datum::Null),
        });
    }
    for parameters in [&[Oid][..], &[Oid, Int4, Bool]] {
        add("pg_get_indexdef", parameters, Text, index_definition);
    }
    for parameters in [&[Oid][..], &[Oid, Bool]] {
        add("pg_get_constraintdef", parameters, Text, |call| {
            let Some((table, Some(at))) = system::relation(call[0].int(), call.environment.schema) else {
                return Ok(Datum::Null);
            };
            let kind = if table.indexes[at].is_primary { "PRIMARY KEY" } else { "UNIQUE" };
            Ok(format!("{kind} ({})", system::index_columns(&table, &table.indexes[at])).into())
        });
    }
    // The catalog keeps expressions as SQL. Nothing has a comment or statistics, or is published.
    add("pg_get_expr", &[Text, Oid], Text, |call| Ok(call[0].clone()));
    add("pg_get_expr", &[Text, Oid, Bool], Text, |call| Ok(call[0].clone()));
    add("obj_description", &[Oid], Text, |_| Ok(Datum::Null));
    add("obj_description", &[Oid, Name], Text, |_| Ok(Datum::Null));
    add("shobj_description", &[Oid, Name], Text, |_| Ok(Datum::Null));
    // SQLAlchemy has it in a query, and reaches it only for an identity column.
    add("pg_get_serial_sequence", &[Text, Text], Text, |_| Err(not_supported("naming a column's sequence")));
    add("col_description", &[Oid, Int4], Text, |_| Ok(Datum::Null));
    add("pg_get_statisticsobjdef_columns", &[Oid], Text, |_| Ok(Datum::Null));
    add("pg_relation_is_publishable", &[Regclass], Bool, |_| Ok(false.into()));
}

fn set_config(call: &Call<'_>) -> Result<Datum> {
    let (Datum::Text(name), Datum::Text(value), Some(assignments)) = (&call[0], &call[1], call.environment.assignments)
    else {
        return Err(not_supported("set_config of a null, or in this place,"));
    };
    let (mut settings, mut assignments) = (call.environment.settings.clone(), assignments.lock());
    settings.set(name, value)?;
    require!(assignments.len() < MAX_ASSIGNMENTS, PROGRAM_LIMIT, "too many configuration parameters");
    assignments.insert((call[2].is_true(), name.to_ascii_lowercase().to_string()), value.to_string());
    settings.get(name).map(Datum::from)
}

fn user(call: &Call<'_>) -> Result<Datum> {
    Ok(call.environment.settings.user.as_str().into())
}

/// The whole definition, or one column of it.
fn index_definition(call: &Call<'_>) -> Result<Datum> {
    let Some((table, Some(at))) = system::relation(call[0].int(), call.environment.schema) else {
        return Ok(Datum::Null);
    };
    let index = &table.indexes[at];
    Ok(match call.get(1).map_or(0, Datum::int) {
        0 => system::index_definition(&table, index, call.get(2).is_some_and(Datum::bool)).into(),
        number => {
            let column = usize::try_from(number - 1).ok().and_then(|at| index.columns.get(at));
            column.map_or("", |(column, _)| &table.columns[*column].name).into()
        }
    })
}
