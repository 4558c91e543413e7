//! The catalog's own relations. They are made afresh for each query, which then runs like any other.

use std::sync::Arc;

use orrery_core::query::{Position, Query};

use super::definition::Placement;
use super::sequence::SequenceKind;
use super::{Column, Layout, PUBLIC, Schema, Table, TableIndex, information};
use crate::error::{Result, error, not_supported};
use crate::language::expression::Environment;
use crate::language::parse::{self, quote};
use crate::types::{Datum, Row, Type};

pub const CATALOG: &str = "pg_catalog";
pub const INFORMATION: &str = "information_schema";
pub(super) const NAMESPACES: [(i64, &str); 3] = [(11, CATALOG), (2200, PUBLIC), (13_000, INFORMATION)];
const OWNER: i64 = 10;
const HEAP: i64 = 2;
const BTREE: i64 = 403;
const DEFAULT_COLLATION: i64 = 100;
const FIRST_SYSTEM_OID: i64 = 12_000;
const FIRST_USER_OID: i64 = 16_384;
/// A table's indexes follow it.
pub const OIDS_PER_TABLE: i64 = 256;

pub struct SystemTable {
    pub schema: &'static str,
    pub name: &'static str,
    /// `name:type`, between spaces.
    pub(super) columns: &'static str,
    pub rows: fn(&Environment<'_>) -> Result<Vec<Row>>,
}

macro_rules! row {
    ($($value:expr),* $(,)?) => { Row(vec![$(Datum::from($value)),*]) };
}
pub(super) use row;

const NULL: Datum = Datum::Null;

const fn table(
    name: &'static str,
    columns: &'static str,
    rows: fn(&Environment<'_>) -> Result<Vec<Row>>,
) -> SystemTable {
    SystemTable { schema: CATALOG, name, columns, rows }
}

/// For a feature that no table here has.
const fn empty(name: &'static str, columns: &'static str) -> SystemTable {
    table(name, columns, |_| Ok(Vec::new()))
}

static TABLES: &[SystemTable] = &[
    table(
        "pg_database",
        "oid:oid datname:name datdba:oid encoding:int4 datlocprovider:char datistemplate:bool datallowconn:bool \
         datcollate:text datctype:text daticulocale:text datacl:text[]",
        databases,
    ),
    table("pg_namespace", "oid:oid nspname:name nspowner:oid nspacl:text[]", |_| {
        Ok(NAMESPACES.map(|(oid, name)| row![oid, name, OWNER, NULL]).into())
    }),
    table(
        "pg_roles",
        "oid:oid rolname:name rolsuper:bool rolinherit:bool rolcreaterole:bool rolcreatedb:bool rolcanlogin:bool \
         rolreplication:bool rolconnlimit:int4 rolvaliduntil:timestamptz rolbypassrls:bool",
        |environment| {
            Ok(vec![row![OWNER, &*environment.settings.user, false, true, false, true, true, false, -1, NULL, false]])
        },
    ),
    table("pg_tablespace", "oid:oid spcname:name spcowner:oid", |_| Ok(vec![row![1663, "pg_default", OWNER]])),
    // Tools name it in queries that read it only for an identity column.
    table(
        "pg_sequence",
        "seqrelid:oid seqstart:int8 seqincrement:int8 seqmax:int8 seqmin:int8 seqcache:int8 seqcycle:bool",
        |_| Err(not_supported("reading the catalog relation pg_sequence")),
    ),
    table("pg_am", "oid:oid amname:name amtype:char", |_| Ok(vec![row![HEAP, "heap", "t"], row![BTREE, "btree", "i"]])),
    table("pg_collation", "oid:oid collname:name collnamespace:oid", |_| {
        Ok(vec![row![DEFAULT_COLLATION, "default", NAMESPACES[0].0], row![950, "C", NAMESPACES[0].0]])
    }),
    table(
        "pg_type",
        "oid:oid typname:name typnamespace:oid typlen:int2 typtype:char typcategory:char typdelim:char typrelid:oid \
         typelem:oid typarray:oid typnotnull:bool typbasetype:oid typtypmod:int4 typcollation:oid typdefault:text \
         typinput:regproc",
        types,
    ),
    table(
        "pg_class",
        "oid:oid relname:name relkind:char relam:oid relhasindex:bool relnatts:int2 relreplident:char relnamespace:oid \
         relowner:oid reltuples:float4 reloftype:oid reltablespace:oid reltoastrelid:oid relpersistence:char \
         relchecks:int2 relhasrules:bool relhastriggers:bool relhassubclass:bool relrowsecurity:bool \
         relforcerowsecurity:bool relispartition:bool relacl:text[] reloptions:text[] relpartbound:text reltype:oid",
        classes,
    ),
    table(
        "pg_attribute",
        "attrelid:oid attname:name atttypid:oid attlen:int2 attnum:int2 atttypmod:int4 attnotnull:bool atthasdef:bool \
         attcollation:oid attstorage:char attidentity:char attgenerated:char attcompression:char attisdropped:bool \
         attstattarget:int4 attacl:text[]",
        attributes,
    ),
    table("pg_attrdef", "adrelid:oid adnum:int2 adbin:text", |environment| {
        let default =
            |table: &Table, at: usize, column: &Column| Some(row![oid(table), at + 1, column.shown_default(table)?]);
        Ok(each_column(environment, default).into_iter().flatten().collect())
    }),
    table(
        "pg_index",
        "indexrelid:oid indrelid:oid indnatts:int2 indnkeyatts:int2 indisunique:bool indisprimary:bool indisvalid:bool \
         indisclustered:bool indisreplident:bool indnullsnotdistinct:bool indexprs:text indpred:text indkey:int2vector \
         indimmediate:bool indoption:int2vector indclass:oid[]",
        |environment| {
            Ok(each_index(environment, |table, own, index| {
                let (count, unique, primary) = (index.columns.len(), index.is_unique, index.is_primary);
                let (no, key) = (false, key_numbers(index));
                let options = index.columns.iter().map(|(_, descends)| Datum::Int(if *descends { 3 } else { 0 }));
                let mut row = row![own, oid(table), count, count, unique, primary, true, no, no, no, NULL, NULL, key];
                row.0.extend(row![true, options.collect::<Vec<_>>(), vec![Datum::Int(0); count]].0);
                Some(row)
            }))
        },
    ),
    table(
        "pg_constraint",
        "oid:oid conname:name connamespace:oid contype:char conrelid:oid conindid:oid conkey:int2[] condeferrable:bool \
         condeferred:bool convalidated:bool confrelid:oid conparentid:oid",
        |environment| {
            Ok(each_index(environment, |table, own, index| {
                let columns = key_numbers(index);
                let (name, kind) = (&*index.name, if index.is_primary { "p" } else { "u" });
                let row = row![own, name, NAMESPACES[1].0, kind, oid(table), own, columns, false, false, true, 0, 0];
                index.is_constraint.then_some(row)
            }))
        },
    ),
    table(
        "pg_tables",
        "schemaname:name tablename:name tableowner:name tablespace:name hasindexes:bool",
        |environment| {
            let user = &*environment.settings.user;
            let row = |table: &Arc<Table>| row![PUBLIC, table.name(), user, NULL, !table.indexes.is_empty()];
            Ok(environment.schema.tables().iter().map(row).collect())
        },
    ),
    table("pg_indexes", "schemaname:name tablename:name indexname:name tablespace:name indexdef:text", |environment| {
        Ok(each_index(environment, |table, _, index| {
            Some(row![PUBLIC, table.name(), &*index.name, NULL, index_definition(table, index, false)])
        }))
    }),
    empty("pg_auth_members", "roleid:oid member:oid grantor:oid admin_option:bool"),
    empty("pg_opclass", "oid:oid opcname:name opcdefault:bool"),
    empty("pg_range", "rngtypid:oid rngsubtype:oid rngmultitypid:oid"),
    empty("pg_partitioned_table", "partrelid:oid partstrat:char"),
    empty("pg_description", "objoid:oid classoid:oid objsubid:int4 description:text"),
    empty("pg_inherits", "inhrelid:oid inhparent:oid inhseqno:int4 inhdetachpending:bool"),
    empty(
        "pg_policy",
        "polname:name polrelid:oid polcmd:char polpermissive:bool polroles:oid[] polqual:text polwithcheck:text",
    ),
    empty("pg_statistic_ext", "oid:oid stxrelid:oid stxname:name stxnamespace:oid stxstattarget:int4 stxkind:char[]"),
    empty("pg_publication", "oid:oid pubname:name puballtables:bool"),
    empty("pg_publication_namespace", "pnpubid:oid pnnspid:oid"),
    empty("pg_publication_rel", "prpubid:oid prrelid:oid prqual:text prattrs:int2[]"),
    empty("pg_enum", "oid:oid enumtypid:oid enumsortorder:float4 enumlabel:name"),
    empty("pg_extension", "oid:oid extname:name extnamespace:oid extversion:text"),
    table(
        "citus_tables",
        "table_name:regclass citus_table_type:text distribution_column:text colocation_id:int4 table_size:text \
         shard_count:int8 table_owner:name access_method:name",
        citus_tables,
    ),
    table(
        "citus_shards",
        "table_name:regclass shardid:int8 shard_name:text citus_table_type:text colocation_id:int4 nodename:text \
         nodeport:int4 shard_size:int8",
        citus_shards,
    ),
    table("pg_dist_shard", "logicalrelid:regclass shardid:int8 shardminvalue:text shardmaxvalue:text", |environment| {
        let shards = |table: Arc<Table>| -> Vec<Row> {
            let ranges = table.container.ranges.iter();
            ranges
                .map(|it| row![oid(&table), shard_id(&table, it.id), hex::encode(&it.start), hex::encode(&it.end)])
                .collect()
        };
        Ok(placed(environment).flat_map(|(table, _)| shards(table)).collect())
    }),
    information::SCHEMATA,
    information::TABLES,
    information::COLUMNS,
    information::TABLE_CONSTRAINTS,
    information::KEY_COLUMN_USAGE,
];

/// Without a schema, only those of `pg_catalog` are found.
pub fn find(schema: Option<&str>, name: &str) -> Option<&'static SystemTable> {
    TABLES.iter().find(|table| table.name == name && table.schema == schema.unwrap_or(CATALOG))
}

impl SystemTable {
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, Type)> + use<> {
        self.columns.split_whitespace().map(|column| {
            let (name, of) = column.split_once(':').expect("a column has its type");
            let element = Type::from_name(of.trim_end_matches("[]"));
            (name, if of.ends_with(']') { element.and_then(Type::array) } else { element }.expect("the type exists"))
        })
    }
}

pub fn oid(table: &Table) -> i64 {
    FIRST_USER_OID + i64::from(table.container.id) * OIDS_PER_TABLE
}

/// The table with this oid, or the table and the place of the index.
pub fn relation(oid: i64, schema: &Schema) -> Option<(Arc<Table>, Option<usize>)> {
    let id = u32::try_from((oid - FIRST_USER_OID).div_euclid(OIDS_PER_TABLE)).ok()?;
    let table = schema.find(&schema.catalog.container_by_id(id)?.name).filter(|table| table.container.id == id)?;
    let index = (((oid - FIRST_USER_OID) % OIDS_PER_TABLE) as usize).checked_sub(1);
    index.is_none_or(|index| index < table.indexes.len()).then_some((table, index))
}

/// Reads a `regclass`, `regtype` or `regnamespace`.
pub fn oid_of(text: &str, of: Type, schema: &Schema) -> Result<i64> {
    if let Ok(oid) = text.parse::<u32>() {
        return Ok(oid.into());
    }
    match of {
        Type::Regtype => Ok(parse::type_named(text)?.oid().into()),
        Type::Regnamespace => {
            let found = NAMESPACES.iter().find(|(_, name)| *name == text).map(|(oid, _)| *oid);
            found.ok_or_else(|| error!(INVALID_SCHEMA_NAME, "schema \"{text}\" does not exist"))
        }
        _ => {
            let (namespace, name) = parse::relation_named(text)?;
            let is_own =
                |table: &SystemTable| find(namespace.as_deref(), &name).is_some_and(|it| std::ptr::eq(it, table));
            let system = TABLES.iter().position(is_own).map(|at| FIRST_SYSTEM_OID + at as i64);
            let index =
                |table: Arc<Table>| Some(oid(&table) + 1 + table.indexes.iter().position(|it| it.name == name)? as i64);
            let user = || schema.find(&name).map(|table| oid(&table)).or_else(|| index(schema.owner_of_index(&name)?));
            let found = system.or_else(|| user().filter(|_| namespace.as_deref().is_none_or(|it| it == PUBLIC)));
            found.ok_or_else(|| error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist"))
        }
    }
}

pub fn name_of(oid: i64, of: Type, schema: &Schema) -> String {
    let name = match of {
        Type::Regtype => Type::from_oid(oid as u32).map(|of| of.to_string()),
        Type::Regnamespace => NAMESPACES.iter().find(|(known, _)| *known == oid).map(|(_, name)| name.to_string()),
        _ => match relation(oid, schema) {
            Some((table, index)) => Some(quote(index.map_or(table.name(), |index| &table.indexes[index].name))),
            None => usize::try_from(oid - FIRST_SYSTEM_OID).ok().and_then(|at| Some(TABLES.get(at)?.name.into())),
        },
    };
    name.unwrap_or_else(|| if oid == 0 { "-".into() } else { oid.to_string() })
}

pub fn index_columns(table: &Table, index: &TableIndex) -> String {
    let column =
        |(column, descends): &(usize, bool)| quote(&table.columns[*column].name) + if *descends { " DESC" } else { "" };
    index.columns.iter().map(column).collect::<Vec<_>>().join(", ")
}

pub fn index_definition(table: &Table, index: &TableIndex, is_brief: bool) -> String {
    let (unique, schema) = (if index.is_unique { "UNIQUE " } else { "" }, if is_brief { "" } else { "public." });
    let (name, columns) = (quote(&index.name), index_columns(table, index));
    format!("CREATE {unique}INDEX {name} ON {schema}{} USING btree ({columns})", quote(table.name()))
}

/// As `pg_size_pretty` shows it.
pub fn pretty_size(bytes: i64) -> String {
    let halves = |unit: usize| bytes / (1 << (10 * unit - 1));
    match (1..=5).find(|unit| halves(*unit).abs() < 20 * 1024 - 1 || *unit == 5) {
        Some(unit) if bytes.unsigned_abs() >= 10 * 1024 => {
            format!("{} {}B", (halves(unit) + bytes.signum()) / 2, &" kMGTP"[unit..=unit])
        }
        _ => format!("{bytes} bytes"),
    }
}

fn key_numbers(index: &TableIndex) -> Vec<Datum> {
    index.columns.iter().map(|(column, _)| (column + 1).into()).collect()
}

pub(super) fn each_column<T>(environment: &Environment<'_>, row: impl Fn(&Table, usize, &Column) -> T) -> Vec<T> {
    let (tables, row) = (environment.schema.tables(), &row);
    tables
        .iter()
        .flat_map(|table| table.columns.iter().enumerate().map(move |(at, column)| row(table, at, column)))
        .collect()
}

/// `row` is given each index's oid.
pub(super) fn each_index(
    environment: &Environment<'_>,
    row: impl Fn(&Table, i64, &TableIndex) -> Option<Row>,
) -> Vec<Row> {
    let rows = |table: Arc<Table>| -> Vec<Row> {
        table.indexes.iter().zip(oid(&table) + 1..).filter_map(|(index, own)| row(&table, own, index)).collect()
    };
    environment.schema.tables().into_iter().flat_map(rows).collect()
}

fn databases(environment: &Environment<'_>) -> Result<Vec<Row>> {
    let Schema { catalog, database: own, .. } = environment.schema;
    let stored = catalog.databases().map(|database| (i64::from(database.id), &database.name));
    let all = stored.chain(catalog.database(own).is_err().then_some((0, own)));
    let row = |(id, name): (i64, &String)| {
        row![
            FIRST_USER_OID + id * OIDS_PER_TABLE,
            name.as_str(),
            OWNER,
            6,
            "c",
            false,
            true,
            "C.UTF-8",
            "C.UTF-8",
            NULL,
            NULL
        ]
    };
    Ok(all.map(row).collect())
}

fn collation(of: Type) -> i64 {
    if matches!(of, Type::Text | Type::Varchar | Type::Bpchar) { DEFAULT_COLLATION } else { 0 }
}

fn types(_: &Environment<'_>) -> Result<Vec<Row>> {
    let row = |of: Type| {
        let name = format!("{}{}", if of.element().is_some() { "_" } else { "" }, of.name());
        let (kind, category) = (if matches!(of.category(), 'P' | 'X') { "p" } else { "b" }, of.category().to_string());
        let [element, array] = [of.element(), of.array()].map(|other| other.map_or(0, Type::oid));
        let (namespace, size) = (NAMESPACES[0].0, i32::from(of.size()));
        let mut row = row![of.oid(), name, namespace, size, kind, category, ",", 0, element, array, false, 0, -1];
        let input = if element == 0 { format!("{}in", of.name()) } else { "array_in".into() };
        row.0.extend(row![collation(of), NULL, input].0);
        row
    };
    Ok(Type::all().map(row).collect())
}

fn classes(environment: &Environment<'_>) -> Result<Vec<Row>> {
    let class = |mut own: Row, namespace: usize| {
        let (namespace, no) = (NAMESPACES[namespace].0, false);
        own.0.extend(row![namespace, OWNER, -1.0, 0, 0, 0, "p", 0, no, no, no, no, no, no, NULL, NULL, NULL, 0].0);
        own
    };
    let mut rows = each_index(environment, |_, own, index| {
        Some(class(row![own, &*index.name, "i", BTREE, false, index.columns.len(), "n"], 1))
    });
    rows.extend(environment.schema.tables().iter().map(|table| {
        class(row![oid(table), table.name(), "r", HEAP, !table.indexes.is_empty(), table.columns.len(), "d"], 1)
    }));
    rows.extend(TABLES.iter().zip(FIRST_SYSTEM_OID..).map(|(table, own)| {
        class(
            row![own, table.name, "v", 0, false, table.columns().count(), "n"],
            if table.schema == CATALOG { 0 } else { 2 },
        )
    }));
    Ok(rows)
}

fn attributes(environment: &Environment<'_>) -> Result<Vec<Row>> {
    let attribute = |table: &Table, owner: i64, at: usize, column: &Column| {
        let (of, has_default) = (column.of, column.shown_default(table).is_some());
        let identity = match column.sequence_kind() {
            Some(SequenceKind::IdentityAlways) => "a",
            Some(SequenceKind::IdentityByDefault) => "d",
            _ => "",
        };
        let storage = if of == Type::Numeric {
            "m"
        } else if of.size() < 0 {
            "x"
        } else {
            "p"
        };
        let mut row = row![owner, &*column.name, of.oid(), i32::from(of.size()), at + 1, column.modifier.packed()];
        row.0
            .extend(row![column.is_required, has_default, collation(of), storage, identity, "", "", false, -1, NULL].0);
        row
    };
    let mut rows = each_column(environment, |table, at, column| attribute(table, oid(table), at, column));
    for table in environment.schema.tables() {
        for (index, own) in table.indexes.iter().zip(oid(&table) + 1..) {
            rows.extend(index.columns.iter().enumerate().map(|(at, (column, _))| {
                let Column { name, of, modifier, .. } = &table.columns[*column];
                attribute(&table, own, at, &Column { modifier: *modifier, ..Column::new(name, *of) })
            }));
        }
    }
    Ok(rows)
}

/// The tables that Citus would manage, each with its kind. Every container of another API is distributed.
fn placed(environment: &Environment<'_>) -> impl Iterator<Item = (Arc<Table>, &'static str)> + use<> {
    environment.schema.tables().into_iter().filter_map(|table| {
        let kind = match &table.layout {
            Layout::Table(definition) if definition.placement == Placement::Local => return None,
            Layout::Table(definition) if definition.placement == Placement::Reference => "reference",
            _ => "distributed",
        };
        Some((table, kind))
    })
}

fn shard_id(table: &Table, range: u32) -> i64 {
    i64::from(table.container.id) * 100_000 + i64::from(range)
}

/// Tables with as many ranges keep equal keys in the same one.
fn colocation(table: &Table) -> usize {
    table.container.ranges.len()
}

fn citus_tables(environment: &Environment<'_>) -> Result<Vec<Row>> {
    let row = |(table, kind): (Arc<Table>, &str)| {
        let names: Vec<&str> = table.distribution.iter().map(|column| &*table.columns[*column].name).collect();
        let column = if names.is_empty() { "<none>".into() } else { names.join(", ") };
        let size = pretty_size(environment.reader()?.stats(&table.container)?.bytes as i64);
        let (shards, owner) = (table.container.ranges.len(), &*environment.settings.user);
        Ok(row![oid(&table), kind, column, colocation(&table), size, shards, owner, "heap"])
    };
    placed(environment).map(row).collect()
}

fn citus_shards(environment: &Environment<'_>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (table, kind) in placed(environment) {
        let container = &table.container;
        let mut sizes = foldhash::HashMap::<u32, usize>::default();
        let query = Query { fields: Some(Vec::new()), ..Query::default() };
        for item in environment.reader()?.query(container, &query, &Position::default())?.items {
            let item = item?;
            *sizes.entry(container.range_of(item.hash()).id).or_default() += item.size_bytes();
        }
        rows.extend(container.ranges.iter().map(|range| {
            let (id, size) = (shard_id(&table, range.id), sizes.get(&range.id).copied().unwrap_or(0));
            row![oid(&table), id, format!("{}_{id}", table.name()), kind, colocation(&table), "localhost", NULL, size]
        }));
    }
    Ok(rows)
}

/// Whether its name needs no schema.
pub fn is_visible(oid: i64) -> bool {
    usize::try_from(oid - FIRST_SYSTEM_OID)
        .ok()
        .and_then(|at| TABLES.get(at))
        .is_none_or(|table| table.schema == CATALOG)
}
