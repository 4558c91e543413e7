//! Rows of graph CSV to and from the items in which Azure keeps vertices and edges:
//!
//! ```text
//! ~id,~label,code:string    {"id":"1","label":"airport","code":[{"id":"1|code","_value":"ATL"}]}
//! ~id,~from,~to,~label      {"id":"9","label":"route","_isEdge":true,"_vertexId":"1","_sink":"3",...}
//! ```

use orrery_core::graph::{IS_EDGE, LABEL, SINK_ID, SINK_PARTITION, SOURCE_ID};
use serde_json::value::RawValue;

use crate::Result;
use crate::cosmos::Container;
use crate::files::table::{GRAPH_COLUMNS, Table};
use crate::item::{Item, ObjectWriter, Path, as_key, excerpt, object, quoted, text_of};

const SOURCE_LABEL: &str = "_vertexLabel";
const SINK_LABEL: &str = "_sinkLabel";
const VALUE: &str = "_value";
const DEFAULT_LABELS: [&str; 2] = ["\"vertex\"", "\"edge\""];
/// The fields that are not properties. A property of such a name has `~` in front.
const STRUCTURAL: [&str; 8] = ["id", LABEL, IS_EDGE, SOURCE_ID, SOURCE_LABEL, SINK_ID, SINK_LABEL, SINK_PARTITION];
/// Goes before the id of an edge that a vertex also has, as the Gremlin API expects.
const TWIN_EDGE: &str = "~edge:";
const TWIN_VERTEX: &str = "~vertex:";

/// JSON texts.
struct Vertex {
    label: Box<str>,
    key: Option<Box<str>>,
}

/// Makes items of the rows of one file.
pub struct Elements {
    /// The property that is the partition key, unless the id is.
    key: Option<String>,
    has_key_column: bool,
    list_columns: Vec<String>,
    /// For a file of edges, the vertices that the container has, by id.
    vertices: Option<foldhash::HashMap<Box<str>, Vertex>>,
}

/// The property that a graph is partitioned by, unless that is the id.
pub fn key_property(paths: &[Path]) -> Result<Option<String>> {
    match paths {
        [only] if *only == Path::id() => Ok(None),
        [Path { steps }] if steps.len() == 1 && !STRUCTURAL.contains(&steps[0].as_str()) => Ok(Some(steps[0].clone())),
        _ => Err("a graph is partitioned by /id, or by one property of its vertices other than the label".into()),
    }
}

impl Elements {
    pub fn new(table: &Table, container: &Container) -> Result<Elements> {
        let has_column = |name: &str| table.columns.iter().any(|column| column.name == name);
        let key = key_property(&container.key_paths)?;
        let lists = table.columns.iter().filter(|column| column.is_list);
        Ok(Elements {
            has_key_column: key.as_deref().is_some_and(has_column),
            list_columns: lists.map(|column| column.name.clone()).collect(),
            vertices: has_column("~from").then(|| read_vertices(container)).transpose()?,
            key,
        })
    }

    /// `id` is JSON.
    pub fn item(&self, row: &Item<'_>, id: &str) -> Result<String> {
        if self.vertices.is_some() { self.edge(row, id) } else { self.vertex(row, id) }
    }

    fn vertex(&self, row: &Item<'_>, id: &str) -> Result<String> {
        let mut item = ObjectWriter::default();
        item.push("id", id);
        item.push(LABEL, row.get("~label").unwrap_or(DEFAULT_LABELS[0]));
        self.key.iter().filter(|_| !self.has_key_column).for_each(|key| item.push(key, id));
        let id = text_of(id).unwrap_or_default();
        for (name, value) in properties(row) {
            if self.key.as_deref() == Some(name) || name == "ttl" || entries(value).is_some() {
                item.push(&field_of(name), value);
                continue;
            }
            let is_list = self.list_columns.iter().any(|list| list == name);
            let values = is_list.then(|| elements(value)).flatten().unwrap_or_else(|| vec![value]);
            let entry = |(at, value): (usize, &str)| {
                let own_id = if at == 0 { format!("{id}|{name}") } else { format!("{id}|{name}|{at}") };
                object([("id", &*quoted(&own_id)), (VALUE, value)])
            };
            let entries: Vec<_> = values.into_iter().enumerate().map(entry).collect();
            item.push(&field_of(name), &format!("[{}]", entries.join(",")));
        }
        Ok(item.finish())
    }

    fn edge<'r>(&self, row: &Item<'r>, id: &str) -> Result<String> {
        let find = |id: &str| self.vertices.as_ref()?.get(&*as_key(id)?);
        let end = |column: &str| {
            let id = row.get(column).ok_or_else(|| format!("the edge has no {column}"))?;
            let absent = || format!("the container has no vertex {}; import the vertices first", excerpt(id));
            Ok::<(&'r str, &Vertex), String>((id, find(id).ok_or_else(absent)?))
        };
        let ((source_id, source), (sink_id, sink)) = (end("~from")?, end("~to")?);
        let mut item = ObjectWriter::default();
        match find(id) {
            Some(_) => item.push("id", &quoted(&format!("{TWIN_EDGE}{}", text_of(id).unwrap_or_default()))),
            None => item.push("id", id),
        }
        item.push(LABEL, row.get("~label").unwrap_or(DEFAULT_LABELS[1]));
        self.key.iter().zip(&source.key).for_each(|(name, value)| item.push(name, value));
        for (name, value) in properties(row) {
            match self.key.as_deref() == Some(name) {
                true if source.key.as_deref() == as_key(value).as_deref() => {}
                true => return Err(format!("'{name}' is the partition key, so an edge has that of its ~from vertex")),
                false => item.push(&field_of(name), value),
            }
        }
        item.push(IS_EDGE, "true");
        let ends =
            [(SOURCE_ID, source_id), (SOURCE_LABEL, &*source.label), (SINK_ID, sink_id), (SINK_LABEL, &*sink.label)];
        ends.into_iter().chain(sink.key.as_deref().map(|key| (SINK_PARTITION, key))).for_each(|(n, v)| item.push(n, v));
        Ok(item.finish())
    }
}

fn read_vertices(container: &Container) -> Result<foldhash::HashMap<Box<str>, Vertex>> {
    let mut vertices = foldhash::HashMap::default();
    container.for_each(Some(&format!("SELECT * FROM c WHERE NOT IS_DEFINED(c.{IS_EDGE})")), |text| {
        let item = Item::parse(text)?;
        let label = item.get(LABEL).unwrap_or(DEFAULT_LABELS[0]).into();
        let key = item.key_at(&container.key_paths[0]).map(Box::from);
        let id = item.get("id").and_then(as_key).unwrap_or_default();
        match vertices.insert(Box::from(&*id), Vertex { label, key }) {
            Some(_) => Err(format!("two vertices have the id {}, so an edge cannot name either", excerpt(&id))),
            None => Ok(()),
        }
    })?;
    Ok(vertices)
}

fn properties<'i, 'r>(row: &'i Item<'r>) -> impl Iterator<Item = (&'i str, &'r str)> {
    row.iter().filter(|(name, _)| !GRAPH_COLUMNS.contains(name))
}

fn field_of(property: &str) -> String {
    if STRUCTURAL.contains(&property.trim_start_matches('~')) { format!("~{property}") } else { property.into() }
}

fn elements(array: &str) -> Option<Vec<&str>> {
    let elements: Vec<&RawValue> = array.starts_with('[').then(|| serde_json::from_str(array).ok())??;
    Some(elements.into_iter().map(RawValue::get).collect())
}

/// The values of a vertex property that is in Azure's form.
fn entries(field: &str) -> Option<Vec<Item<'_>>> {
    let entry = |text| Item::parse(text).ok().filter(|entry| entry.get(VALUE).is_some());
    elements(field).filter(|elements| !elements.is_empty())?.into_iter().map(entry).collect()
}

pub fn is_edge(item: &Item<'_>) -> bool {
    item.get(IS_EDGE) == Some("true")
}

/// The row of an element. A property with several values, or with properties of its own, stays in Azure's form.
pub fn row(item: &Item<'_>, key: Option<&str>) -> String {
    let (is_edge, mut row) = (is_edge(item), ObjectWriter::default());
    let shown_id = |field| {
        let id = item.get(field).and_then(text_of).unwrap_or_default();
        quoted(id.strip_prefix(TWIN_EDGE).or(id.strip_prefix(TWIN_VERTEX)).unwrap_or(&id))
    };
    row.push("~id", &shown_id("id"));
    if is_edge {
        row.push("~from", &shown_id(SOURCE_ID));
        row.push("~to", &shown_id(SINK_ID));
    }
    row.push("~label", item.get(LABEL).unwrap_or(DEFAULT_LABELS[usize::from(is_edge)]));
    for (field, value) in
        item.own().filter(|(field, _)| !(STRUCTURAL.contains(field) || is_edge && Some(*field) == key))
    {
        let only = entries(value).filter(|entries| !is_edge && entries.len() == 1 && entries[0].get("_meta").is_none());
        let name = field.strip_prefix('~').filter(|name| STRUCTURAL.contains(&name.trim_start_matches('~')));
        row.push(name.unwrap_or(field), only.and_then(|entries| entries[0].get(VALUE)).unwrap_or(value));
    }
    row.finish()
}
