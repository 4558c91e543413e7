//! The system's keyspaces. Their rows are made on demand, and then go through the ordinary query path.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};

use orrery_core::schema::{self, ColumnType, Schema};
use orrery_core::value::{Instant, Record, Value, ValueRef};

use super::options::{self, Kind, OBSOLETE_OPTIONS, TABLE_OPTIONS};
use super::settings::{IndexSettings, KeyspaceSettings, TableSettings};
use super::{Column, Keyspace, Role, Schemas, Storage, Table};
use crate::language::display::Name;
use crate::language::parser::parse_type;
use crate::language::types::{Cql, TypeScope};
use crate::wire::NEWEST_VERSION;
use crate::wire::response::CQL_VERSION;

pub const CLUSTER_NAME: &str = "Orrery";
pub const DATA_CENTER: &str = "datacenter1";
/// The one token of the one node.
pub const TOKEN: &str = "0";
/// cqlsh warns at any other.
const RELEASE_VERSION: &str = "5.0.0";
const HOST_ID: u128 = 0x6f72_7265_7279_4000_8000_0000_0000_0001;

const VIRTUAL_SCHEMA: &str = "system_virtual_schema";

#[derive(Clone, Copy)]
pub enum SystemRows {
    None,
    /// Of this node, which the client reaches at the address.
    Node(fn(&Schemas, SocketAddr) -> Record),
    /// Some for each keyspace, whose name is their partition key.
    Keyspace(fn(&Keyspace) -> Vec<Record>),
}

/// Keyspace, name, columns and rows. Semicolons part the partition key, the clustering columns and the rest.
const TABLES: [(&str, &str, &str, SystemRows); 21] = [
    (
        "system",
        "local",
        "key text;; bootstrapped text, broadcast_address inet, broadcast_port int, cluster_name text, \
         cql_version text, data_center text, gossip_generation int, host_id uuid, listen_address inet, \
         listen_port int, native_protocol_version text, partitioner text, rack text, release_version text, \
         rpc_address inet, rpc_port int, schema_version uuid, tokens set<text>, truncated_at map<uuid,blob>",
        SystemRows::Node(local),
    ),
    (
        "system",
        "peers",
        "peer inet;; data_center text, host_id uuid, preferred_ip inet, rack text, release_version text, \
         rpc_address inet, schema_version uuid, tokens set<text>",
        SystemRows::None,
    ),
    (
        "system",
        "peers_v2",
        "peer inet; peer_port int; data_center text, host_id uuid, native_address inet, native_port int, \
         preferred_ip inet, preferred_port int, rack text, release_version text, schema_version uuid, tokens set<text>",
        SystemRows::None,
    ),
    ("system", "IndexInfo", "table_name text; index_name text; value blob", SystemRows::Keyspace(built_indexes)),
    (
        "system",
        "built_views",
        "keyspace_name text; view_name text; status_replicated boolean",
        SystemRows::Keyspace(built_views),
    ),
    ("system", "prepared_statements", "prepared_id blob;; logged_keyspace text, query_string text", SystemRows::None),
    (
        "system",
        "size_estimates",
        "keyspace_name text; table_name text, range_start text, range_end text; mean_partition_size bigint, \
         partitions_count bigint",
        SystemRows::None,
    ),
    (
        "system_distributed",
        "view_build_status",
        "keyspace_name text, view_name text; host_id uuid; status text",
        SystemRows::Keyspace(built_views),
    ),
    (
        "system_schema",
        "keyspaces",
        "keyspace_name text;; durable_writes boolean, replication frozen<map<text,text>>",
        SystemRows::Keyspace(keyspaces),
    ),
    (
        "system_schema",
        "tables",
        "keyspace_name text; table_name text; flags frozen<set<text>>, id uuid",
        SystemRows::Keyspace(tables),
    ),
    (
        "system_schema",
        "views",
        "keyspace_name text; view_name text; base_table_id uuid, base_table_name text, id uuid, \
         include_all_columns boolean, where_clause text",
        SystemRows::Keyspace(views),
    ),
    ("system_schema", "columns", COLUMNS, SystemRows::Keyspace(columns)),
    (
        "system_schema",
        "dropped_columns",
        "keyspace_name text; table_name text, column_name text; dropped_time timestamp, kind text, type text",
        SystemRows::Keyspace(dropped_columns),
    ),
    (
        "system_schema",
        "indexes",
        "keyspace_name text; table_name text, index_name text; kind text, options frozen<map<text,text>>",
        SystemRows::Keyspace(indexes),
    ),
    (
        "system_schema",
        "types",
        "keyspace_name text; type_name text; field_names frozen<list<text>>, field_types frozen<list<text>>",
        SystemRows::Keyspace(types),
    ),
    (
        "system_schema",
        "functions",
        "keyspace_name text; function_name text, argument_types frozen<list<text>>; \
         argument_names frozen<list<text>>, body text, called_on_null_input boolean, language text, return_type text",
        SystemRows::None,
    ),
    (
        "system_schema",
        "aggregates",
        "keyspace_name text; aggregate_name text, argument_types frozen<list<text>>; final_func text, initcond text, \
         return_type text, state_func text, state_type text",
        SystemRows::None,
    ),
    (
        "system_schema",
        "triggers",
        "keyspace_name text; table_name text, trigger_name text; options frozen<map<text,text>>",
        SystemRows::None,
    ),
    (VIRTUAL_SCHEMA, "keyspaces", "keyspace_name text;;", SystemRows::None),
    (VIRTUAL_SCHEMA, "tables", "keyspace_name text; table_name text; comment text", SystemRows::None),
    (VIRTUAL_SCHEMA, "columns", COLUMNS, SystemRows::None),
];

const COLUMNS: &str = "keyspace_name text; table_name text, column_name text; clustering_order text, \
                       column_name_bytes blob, kind text, position int, type text";

static KEYSPACES: LazyLock<BTreeMap<&str, Arc<Keyspace>>> = LazyLock::new(|| {
    let mut keyspaces = BTreeMap::new();
    for (id, (keyspace, name, columns, rows)) in (HOST_ID + 1..).zip(TABLES) {
        let keyspace = keyspaces.entry(keyspace).or_insert_with(|| {
            let replication = [("class".into(), "org.apache.cassandra.locator.LocalStrategy".into())].into();
            let settings = KeyspaceSettings { replication, ..KeyspaceSettings::default() };
            Keyspace { name: keyspace.into(), settings, throughput: None, tables: BTreeMap::new() }
        });
        let has_options = &*keyspace.name == "system_schema" && matches!(name, "tables" | "views");
        let settings = TableSettings { id: id.to_be_bytes(), ..TableSettings::default() };
        let table = Table::detached(
            keyspace.name.clone(),
            name,
            schema_of(columns, has_options),
            Storage::System(rows),
            settings,
        );
        keyspace.tables.insert(name.into(), Arc::new(table));
    }
    keyspaces.into_iter().map(|(name, keyspace)| (name, Arc::new(keyspace))).collect()
});

fn schema_of(definition: &str, has_options: bool) -> Schema {
    let column = |name: &str, type_name: &str| {
        let resolved =
            parse_type(type_name).and_then(|parsed| TypeScope { keyspace: "", user_types: &[] }.resolve(&parsed));
        schema::Column::new(name, resolved.expect("a system table's types are valid"))
    };
    let mut groups = definition.split(';').map(|group| {
        group
            .split(", ")
            .filter_map(|each| each.trim().split_once(' '))
            .map(|(name, type_name)| column(name, type_name))
            .collect()
    });
    let [partition, clustering, mut regular]: [Vec<_>; 3] = std::array::from_fn(|_| groups.next().unwrap_or_default());
    for (name, kind, _) in TABLE_OPTIONS.iter().filter(|_| has_options) {
        regular.push(column(
            name,
            match kind {
                Kind::Text => "text",
                Kind::Flag => "boolean",
                Kind::Whole(_) => "int",
                Kind::Fraction(_) => "double",
                Kind::Map(_) if *name == "extensions" => "frozen<map<text, blob>>",
                Kind::Map(_) => "frozen<map<text, text>>",
            },
        ));
    }
    regular.extend(OBSOLETE_OPTIONS.iter().filter(|_| has_options).map(|name| column(name, "double")));
    regular.sort_by(|left, right| left.name.cmp(&right.name));
    Schema { partition, clustering, regular, ..Schema::default() }
}

pub fn keyspace(name: &str) -> Option<Arc<Keyspace>> {
    is_system(name).then(|| KEYSPACES[name].clone())
}

pub fn is_system(keyspace: &str) -> bool {
    keyspace.starts_with("system") && KEYSPACES.contains_key(keyspace)
}

/// Those that the schema tables list.
pub fn keyspace_names<'a>() -> impl Iterator<Item = &'a str> {
    KEYSPACES.keys().copied().filter(|name| *name != VIRTUAL_SCHEMA)
}

impl SystemRows {
    /// `partition` is the first value of the one partition key that is wanted, if only one is.
    pub fn make(self, schemas: &Schemas, address: SocketAddr, partition: Option<&str>) -> Vec<Record> {
        match self {
            SystemRows::None => Vec::new(),
            SystemRows::Node(row) => vec![row(schemas, address)],
            SystemRows::Keyspace(rows) => {
                let names =
                    schemas.keyspace_names().into_iter().filter(|name| partition.is_none_or(|wanted| wanted == *name));
                let keyspaces = names.filter_map(|name| schemas.keyspace(name).ok());
                let named = |keyspace: Arc<Keyspace>| {
                    rows(&keyspace).into_iter().map(move |row| row.with("keyspace_name", &*keyspace.name))
                };
                keyspaces.flat_map(named).collect()
            }
        }
    }
}

fn texts<S: Into<Value>>(texts: impl IntoIterator<Item = S>) -> Value {
    Value::Sequence(texts.into_iter().map(Into::into).collect())
}

fn local(schemas: &Schemas, address: SocketAddr) -> Record {
    let ip: IpAddr = address.ip().to_canonical();
    let inet = ColumnType::Inet.coerce(ValueRef::String(&ip.to_string())).unwrap_or_default();
    let mut row = Record::new()
        .with("key", "local")
        .with("bootstrapped", "COMPLETED")
        .with("cluster_name", CLUSTER_NAME)
        .with("cql_version", CQL_VERSION)
        .with("data_center", DATA_CENTER)
        .with("host_id", Value::Uuid(HOST_ID.to_be_bytes()))
        .with("native_protocol_version", NEWEST_VERSION.to_string())
        .with("partitioner", "org.apache.cassandra.dht.Murmur3Partitioner")
        .with("rack", "rack1")
        .with("release_version", RELEASE_VERSION)
        .with("schema_version", Value::Uuid((HOST_ID + u128::from(schemas.epoch())).to_be_bytes()))
        .with("tokens", texts([TOKEN]));
    for role in ["broadcast", "listen", "rpc"] {
        row.push(format!("{role}_address"), inet.clone());
        row.push(format!("{role}_port"), i32::from(address.port()));
    }
    row
}

fn keyspaces(keyspace: &Keyspace) -> Vec<Record> {
    let KeyspaceSettings { durable_writes, replication, .. } = &keyspace.settings;
    vec![Record::new().with("durable_writes", *durable_writes).with("replication", options::text_map(replication))]
}

fn with_options(table: &Table) -> Record {
    let options = TABLE_OPTIONS.iter().map(|(name, ..)| (*name, table.settings.options.get(name)));
    options
        .chain(OBSOLETE_OPTIONS.map(|name| (name, Value::F64(0.0))))
        .collect::<Record>()
        .with("id", Value::Uuid(table.settings.id))
}

fn tables(keyspace: &Keyspace) -> Vec<Record> {
    let row = |table: &Arc<Table>| {
        let flags = ["compound"].into_iter().chain(table.is_counter().then_some("counter"));
        with_options(table).with("table_name", &*table.name).with("flags", texts(flags))
    };
    keyspace.tables.values().filter(|table| !table.is_view()).map(row).collect()
}

fn views(keyspace: &Keyspace) -> Vec<Record> {
    let row = |view: &Arc<Table>| {
        let Storage::View { base, definition } = &view.storage else { return None };
        let row = with_options(view).with("view_name", &*view.name).with("base_table_name", &*base.name);
        let row =
            row.with("base_table_id", Value::Uuid(base.settings.id)).with("where_clause", &*definition.where_clause);
        Some(row.with("include_all_columns", definition.selected.is_none()))
    };
    keyspace.tables.values().filter_map(row).collect()
}

fn built_views(keyspace: &Keyspace) -> Vec<Record> {
    let built = |row: Record| {
        row.with("status_replicated", true)
            .with("status", "SUCCESS")
            .with("host_id", Value::Uuid(HOST_ID.to_be_bytes()))
    };
    views(keyspace).into_iter().map(built).collect()
}

fn kind(role: Role) -> &'static str {
    match role {
        Role::Partition => "partition_key",
        Role::Clustering => "clustering",
        Role::Static => "static",
        Role::Regular => "regular",
    }
}

fn columns(keyspace: &Keyspace) -> Vec<Record> {
    let row = |table: &Table, at: usize, column: &Column| {
        let order = match column.role {
            Role::Clustering if column.stored.descending => "desc",
            Role::Clustering => "asc",
            _ => "none",
        };
        Record::new()
            .with("table_name", &*table.name)
            .with("column_name", &*column.name)
            .with("clustering_order", order)
            .with("column_name_bytes", Value::Bytes(column.name.clone().into()))
            .with("kind", kind(column.role))
            .with("position", if column.is_key() { (at - table.positions(column.role).start) as i32 } else { -1 })
            .with("type", Cql(column.column_type()).to_string())
    };
    keyspace
        .tables
        .values()
        .flat_map(|table| table.columns.iter().enumerate().map(|(at, column)| row(table, at, column)))
        .collect()
}

fn dropped_columns(keyspace: &Keyspace) -> Vec<Record> {
    let dropped =
        keyspace.tables.values().flat_map(|table| table.settings.dropped.iter().map(move |column| (table, column)));
    let rows = dropped.map(|(table, (name, column))| {
        Record::new()
            .with("table_name", &*table.name)
            .with("column_name", name.as_str())
            .with("dropped_time", Instant::from_millis(column.dropped_micros / 1000))
            .with("kind", kind(if column.is_static { Role::Static } else { Role::Regular }))
            .with("type", Cql(&column.column_type).to_string())
    });
    rows.collect()
}

/// What an index is on, as in its definition.
pub fn index_target(table: &Table, index: &IndexSettings) -> String {
    let column = Name(&table.stored_as(&index.field).name);
    index.part.map_or_else(|| column.to_string(), |part| format!("{part}({column})"))
}

fn all_indexes(keyspace: &Keyspace) -> impl Iterator<Item = (&Arc<Table>, &IndexSettings)> {
    keyspace.tables.values().flat_map(|table| table.settings.indexes.iter().map(move |index| (table, index)))
}

fn indexes(keyspace: &Keyspace) -> Vec<Record> {
    let rows = all_indexes(keyspace).map(|(table, index)| {
        let mut options = index.options.clone();
        options.insert("target".into(), index_target(table, index));
        options.extend(index.class.clone().map(|class| ("class_name".into(), class)));
        Record::new()
            .with("table_name", &*table.name)
            .with("index_name", &*index.name)
            .with("kind", if index.class.is_some() { "CUSTOM" } else { "COMPOSITES" })
            .with("options", options::text_map(&options))
    });
    rows.collect()
}

/// In this table, the column `table_name` holds the keyspace.
fn built_indexes(keyspace: &Keyspace) -> Vec<Record> {
    all_indexes(keyspace)
        .map(|(_, index)| Record::new().with("table_name", &*keyspace.name).with("index_name", &*index.name))
        .collect()
}

fn types(keyspace: &Keyspace) -> Vec<Record> {
    let rows = keyspace.settings.types.iter().map(|shape| {
        Record::new()
            .with("type_name", &*shape.name)
            .with("field_names", texts(shape.fields.iter().map(|(name, _)| name.as_str())))
            .with("field_types", texts(shape.fields.iter().map(|(_, field)| Cql(field).to_string())))
    });
    rows.collect()
}
