//! Writes entities and tables as OData JSON, at the level of metadata that the client asked for.

use orrery_core::value::{Instant, ValueRef};
use orrery_net::http::StatusCode;
use orrery_net::json;
use percent_encoding::percent_decode_str;

use super::entity::TYPE_ANNOTATION;
use super::reply::Reply;
use super::request::Request;
use super::resource::{entity_path, escaped, table_path};
use crate::edm::{self, EdmType};
use crate::error::{Code, Error, Result};
use crate::mapping::{Entity, MAX_PROPERTIES, PARTITION_KEY, ROW_KEY, TIMESTAMP};

/// The ETag of an entity is its timestamp.
pub fn etag(timestamp: Instant) -> String {
    etag_of_text(&timestamp.to_string())
}

fn etag_of_text(timestamp: &str) -> String {
    let mut etag = String::with_capacity(48);
    etag.push_str("W/\"datetime'");
    timestamp.chars().for_each(|c| if c == ':' { etag.push_str("%3A") } else { etag.push(c) });
    etag + "'\""
}

/// The timestamp that an ETag stands for.
pub fn parse_etag(etag: &str) -> Option<Instant> {
    let quoted = etag.trim().trim_start_matches("W/").trim_matches('"');
    let encoded = quoted.strip_prefix("datetime'")?.strip_suffix('\'')?;
    edm::parse_time(&percent_decode_str(encoded).decode_utf8().ok()?)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Metadata {
    None,
    Minimal,
    Full,
}

/// Where the client reached the service, for the URLs in a reply.
pub struct Endpoint<'a> {
    /// Without a final slash. In path style it ends with the account.
    pub url: String,
    pub account: &'a str,
}

impl Endpoint<'_> {
    pub fn url_of(&self, path: &str) -> String {
        [&self.url, "/", path].concat()
    }
}

/// How the client wants its JSON.
pub struct Format<'a> {
    endpoint: &'a Endpoint<'a>,
    metadata: Metadata,
    /// The properties to show; all of them if empty.
    selected: Vec<&'a str>,
}

impl<'a> Format<'a> {
    pub fn of(request: &'a Request<'_>, endpoint: &'a Endpoint<'a>) -> Result<Self> {
        let wanted = request.parameters.get("$format").or(request.headers.accept).unwrap_or("json");
        let metadata = match wanted {
            _ if wanted.contains("nometadata") => Metadata::None,
            _ if wanted.contains("fullmetadata") => Metadata::Full,
            _ if wanted.contains("atom") && !wanted.contains("json") => return Err(Error::atom_format()),
            _ => Metadata::Minimal,
        };
        let mut selected = Vec::new();
        for name in request.parameters.get("$select").unwrap_or("").split(',').map(str::trim) {
            if selected.len() > MAX_PROPERTIES + 3 {
                return Err(Error::new(Code::InvalidInput, "$select names more properties than an entity can have."));
            }
            if !name.is_empty() && !selected.contains(&name) {
                selected.push(name);
            }
        }
        if selected.contains(&"*") {
            selected.clear();
        }
        Ok(Self { endpoint, metadata, selected })
    }

    /// Gives `reply` one entity as its body.
    pub fn entity(&self, reply: Reply, table: &str, entity: &Entity<'_>) -> Reply {
        let mut object = self.begin(table, "/@Element");
        self.write_entity(&mut object, table, entity);
        self.finish(reply, object)
    }

    /// Gives `reply` one table as its body.
    pub fn table(&self, reply: Reply, table: &str) -> Reply {
        let mut object = self.begin("Tables", "/@Element");
        self.write_table(&mut object, table);
        self.finish(reply, object)
    }

    /// Begins a list of the entities of a table, or of the entries of `Tables`.
    pub fn page<'p>(&'p self, collection: &'p str) -> Page<'p> {
        let mut json = self.begin(collection, "");
        json.name("value");
        json.0.push(b'[');
        Page { format: self, collection, json }
    }

    fn begin(&self, collection: &str, fragment: &str) -> Json {
        let mut json = Json(Vec::with_capacity(2048));
        json.0.push(b'{');
        if self.metadata >= Metadata::Minimal {
            json.text("odata.metadata", &format!("{}/$metadata#{}{fragment}", self.endpoint.url, escaped(collection)));
        }
        json
    }

    fn finish(&self, reply: Reply, Json(mut body): Json) -> Reply {
        body.push(b'}');
        let content_type = match self.metadata {
            Metadata::None => "application/json;odata=nometadata;streaming=true;charset=utf-8",
            Metadata::Minimal => "application/json;odata=minimalmetadata;streaming=true;charset=utf-8",
            Metadata::Full => "application/json;odata=fullmetadata;streaming=true;charset=utf-8",
        };
        reply.with_body(content_type, body)
    }

    fn write_links(&self, json: &mut Json, collection: &str, path: impl FnOnce() -> String) {
        if self.metadata == Metadata::Full {
            let path = path();
            json.text("odata.type", &format!("{}.{collection}", self.endpoint.account));
            json.text("odata.id", &self.endpoint.url_of(&path));
            json.text("odata.editLink", &path);
        }
    }

    fn write_table(&self, json: &mut Json, table: &str) {
        self.write_links(json, "Tables", || table_path(table));
        json.text("TableName", table);
    }

    fn write_entity(&self, json: &mut Json, table: &str, entity: &Entity<'_>) {
        let timestamp = entity.timestamp().to_string();
        self.write_links(json, table, || entity_path(table, &entity.partition_key(), &entity.row_key()));
        if self.metadata >= Metadata::Minimal {
            json.text("odata.etag", &etag_of_text(&timestamp));
        }
        let write_timestamp = |json: &mut Json| {
            if self.metadata == Metadata::Full {
                json.annotation(TIMESTAMP, EdmType::DateTime);
            }
            json.text(TIMESTAMP, &timestamp);
        };
        if self.selected.is_empty() {
            json.text(PARTITION_KEY, &entity.partition_key());
            json.text(ROW_KEY, &entity.row_key());
            write_timestamp(json);
            entity.properties().for_each(|(name, value)| self.write_property(json, &name, value.view()));
        }
        for &name in &self.selected {
            match name {
                TIMESTAMP => write_timestamp(json),
                _ => self.write_property(
                    json,
                    name,
                    entity.property(name).as_ref().map_or(ValueRef::Null, |value| value.view()),
                ),
            }
        }
    }

    fn write_property(&self, json: &mut Json, name: &str, value: ValueRef<'_>) {
        match value {
            ValueRef::String(text) => json.text(name, text),
            ValueRef::Bool(truth) => json.member(name, truth),
            ValueRef::I32(number) => json.member(name, number),
            ValueRef::F64(number) if number.is_finite() => json.member(name, number),
            _ => match edm::annotated_text(value) {
                Some((edm_type, text)) => {
                    if self.metadata >= Metadata::Minimal {
                        json.annotation(name, edm_type);
                    }
                    json.text(name, &text);
                }
                None => json.member(name, ()),
            },
        }
    }
}

/// A list that is being written.
pub struct Page<'a> {
    format: &'a Format<'a>,
    collection: &'a str,
    json: Json,
}

impl Page<'_> {
    pub fn push_entity(&mut self, entity: &Entity<'_>) {
        self.json.element(|json| self.format.write_entity(json, self.collection, entity));
    }

    pub fn push_table(&mut self, table: &str) {
        self.json.element(|json| self.format.write_table(json, table));
    }

    pub fn len_bytes(&self) -> usize {
        self.json.0.len()
    }

    pub fn finish(mut self) -> Reply {
        self.json.0.push(b']');
        self.format.finish(Reply::new(StatusCode::OK), self.json)
    }
}

/// JSON text that ends inside an object or an array.
struct Json(Vec<u8>);

impl Json {
    fn separate(&mut self) {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.0.push(b',');
        }
    }

    fn element(&mut self, write_members: impl FnOnce(&mut Self)) {
        self.separate();
        self.0.push(b'{');
        write_members(self);
        self.0.push(b'}');
    }

    fn name(&mut self, name: &str) {
        self.separate();
        json::write_name(name, &mut self.0);
    }

    /// A whole `f64` keeps its `.0`, which is what makes it a Double.
    fn member(&mut self, name: &str, value: impl serde::Serialize) {
        self.name(name);
        serde_json::to_writer(&mut self.0, &value).expect("writing to memory succeeds");
    }

    fn text(&mut self, name: &str, text: &str) {
        self.name(name);
        json::write_string(text, &mut self.0);
    }

    fn annotation(&mut self, name: &str, edm_type: EdmType) {
        self.text(&[name, TYPE_ANNOTATION].concat(), edm_type.name());
    }
}
