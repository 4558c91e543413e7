use std::fmt::Display;
use std::io::Write;

use base64::prelude::*;
use indexmap::IndexMap;

use crate::object::{Element, Map, Metrics, Object, Property};
use crate::wire::Json;
use crate::wire::response::{Batch, Head};

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    is_typed: bool,
    /// Whether lists, sets and maps are typed too.
    types_collections: bool,
    reads_offsets: bool,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut Vec<u8>, json: Json, reads_offsets: bool) -> Writer<'a> {
        Writer { out, is_typed: json.is_typed, types_collections: json.is_typed && json.version >= 3, reads_offsets }
    }

    pub fn response(&mut self, head: &Head, batch: Option<&Batch>) {
        self.object(|writer| {
            writer.field("requestId", &head.id.map(|id| id.to_string()).into());
            writer.name("status").object(|writer| {
                writer.name("message").string(head.message);
                writer.name("code").literal(head.code);
                writer.field("attributes", &Object::record(head.attributes.iter().cloned()));
            });
            writer.name("result").object(|writer| {
                match batch {
                    Some(batch) => writer.name("data").collection("g:List", |writer| writer.out.extend(&batch.bytes)),
                    None => writer.field("data", &Object::Null),
                }
                writer.name("meta").map(&Map::default());
            });
        });
    }

    /// With a bulk, the result is wrapped in a traverser.
    pub fn result(&mut self, result: &Object, bulk: Option<u64>) {
        match bulk {
            None => self.value(result),
            Some(bulk) => self.record("g:Traverser", |writer| {
                writer.field("bulk", &Object::Long(bulk as i64));
                writer.field("value", result);
            }),
        }
    }

    /// Puts a comma before anything that does not begin its container or follow its name.
    fn separate(&mut self) -> &mut Vec<u8> {
        if !matches!(self.out.last(), None | Some(b'[' | b'{' | b':')) {
            self.out.push(b',');
        }
        self.out
    }

    fn literal(&mut self, literal: impl Display) {
        write!(self.separate(), "{literal}").expect("writing to memory succeeds");
    }

    fn string(&mut self, text: &str) {
        orrery_net::json::write_string(text, self.separate());
    }

    fn name(&mut self, name: &str) -> &mut Self {
        self.string(name);
        self.out.push(b':');
        self
    }

    fn field(&mut self, name: &str, value: &Object) {
        self.name(name).value(value);
    }

    fn enclosed(&mut self, [open, close]: [u8; 2], inside: impl FnOnce(&mut Self)) {
        self.separate().push(open);
        inside(self);
        self.out.push(close);
    }

    fn object(&mut self, fields: impl FnOnce(&mut Self)) {
        self.enclosed(*b"{}", fields);
    }

    fn array(&mut self, items: impl FnOnce(&mut Self)) {
        self.enclosed(*b"[]", items);
    }

    fn typed(&mut self, type_name: &str, content: impl FnOnce(&mut Self)) {
        if !self.is_typed {
            return content(self);
        }
        self.object(|writer| {
            writer.name("@type").string(type_name);
            content(writer.name("@value"));
        });
    }

    fn record(&mut self, type_name: &str, fields: impl FnOnce(&mut Self)) {
        self.typed(type_name, |writer| writer.object(fields));
    }

    fn collection(&mut self, type_name: &str, items: impl FnOnce(&mut Self)) {
        if self.types_collections { self.typed(type_name, |writer| writer.array(items)) } else { self.array(items) }
    }

    fn values<'v>(&mut self, values: impl IntoIterator<Item = &'v Object>) {
        values.into_iter().for_each(|value| self.value(value));
    }

    fn number(&mut self, type_name: &str, number: impl Display) {
        self.typed(type_name, |writer| writer.literal(number));
    }

    fn value(&mut self, value: &Object) {
        let text = |writer: &mut Self, type_name| writer.typed(type_name, |writer| writer.string(&value.to_string()));
        match value {
            Object::Null | Object::Bool(_) => self.literal(value),
            Object::Byte(_) => self.number("gx:Byte", value),
            Object::Short(_) => self.number("gx:Int16", value),
            Object::Int(_) => self.number("g:Int32", value),
            Object::Long(_) => self.number("g:Int64", value),
            Object::Float(float) if float.is_finite() => self.number("g:Float", format_args!("{float:?}")),
            Object::Double(double) if double.is_finite() => self.number("g:Double", format_args!("{double:?}")),
            Object::Float(_) => text(self, "g:Float"),
            Object::Double(_) => text(self, "g:Double"),
            Object::BigInt(_) => self.number("gx:BigInteger", value),
            Object::Decimal(_) => self.number("gx:BigDecimal", value),
            Object::Char(_) => text(self, "gx:Char"),
            Object::String(text) => self.string(text),
            Object::Binary(bytes) => {
                self.typed("gx:ByteBuffer", |writer| writer.string(&BASE64_STANDARD.encode(bytes)))
            }
            Object::Uuid(_) => text(self, "g:UUID"),
            Object::DateTime(date) if self.is_typed && !self.reads_offsets => self.number("g:Date", date.millis()),
            Object::DateTime(_) => text(self, "gx:OffsetDateTime"),
            Object::Duration(_) => text(self, "gx:Duration"),
            Object::List(list) => self.collection("g:List", |writer| writer.values(list.iter())),
            Object::Set(set) => self.collection("g:Set", |writer| writer.values(set.iter())),
            Object::Bag(bag) if self.types_collections => self.collection("g:BulkSet", |writer| {
                bag.iter().for_each(|(member, count)| writer.values([member, &Object::Long(*count as i64)]));
            }),
            Object::Bag(_) => self.array(|writer| writer.values(value.unfolded().iter())),
            Object::Map(map) => self.map(map),
            Object::Entry(entry) => self.map(&Map::from_iter([(entry[0].clone(), entry[1].clone())])),
            Object::Path(path) => self.record("g:Path", |writer| {
                writer.field("labels", &path.label_sets());
                writer.name("objects").collection("g:List", |writer| writer.values(&path.objects));
            }),
            Object::Tree(branches) => self.tree(branches),
            Object::Element(element) => self.element(element),
            Object::Property(property) => self.property(property, true),
            Object::Subgraph(subgraph) => self.record("tinker:graph", |writer| {
                writer.name("vertices").array(|writer| writer.values(&subgraph.vertices));
                writer.name("edges").array(|writer| writer.values(&subgraph.edges));
            }),
            Object::Token(token) => text(self, &format!("g:{}", token.family().name())),
            Object::Metrics(metrics) => self.metrics(metrics),
            Object::Vertex(_) | Object::Edge(_) | Object::Predicate(_) | Object::Traversal(_) | Object::Strategy(_) => {
                self.string(&value.to_string());
            }
        }
    }

    /// Writes a key as a name. An element is named by its id.
    fn key(&mut self, key: &Object) -> &mut Self {
        match key {
            Object::String(name) => self.name(name),
            Object::Element(element) => self.name(&element.id),
            _ => self.name(&key.to_string()),
        }
    }

    fn map(&mut self, map: &Map) {
        if self.types_collections {
            self.collection("g:Map", |writer| map.iter().for_each(|(key, value)| writer.values([key, value])));
        } else {
            self.object(|writer| map.iter().for_each(|(key, value)| writer.key(key).value(value)));
        }
    }

    fn tree(&mut self, branches: &Map) {
        let node = |writer: &mut Self, key, branch| {
            writer.object(|writer| {
                [("key", key), ("value", branch)].into_iter().for_each(|(name, part)| writer.field(name, part))
            });
        };
        if self.is_typed {
            self.typed("g:Tree", |writer| {
                writer.array(|writer| branches.iter().for_each(|(key, branch)| node(writer, key, branch)))
            });
        } else {
            self.object(|writer| branches.iter().for_each(|(key, branch)| node(writer.key(key), key, branch)));
        }
    }

    fn element(&mut self, element: &Element) {
        self.record(if element.ends.is_some() { "g:Edge" } else { "g:Vertex" }, |writer| {
            writer.name("id").string(&element.id);
            writer.name("label").string(&element.label);
            if !writer.is_typed {
                writer.name("type").string(if element.ends.is_some() { "edge" } else { "vertex" });
            }
            match &element.ends {
                Some([from, to]) => {
                    let ends =
                        [("inVLabel", &to.label), ("outVLabel", &from.label), ("inV", &to.id), ("outV", &from.id)];
                    ends.into_iter().for_each(|(name, text)| writer.name(name).string(text));
                    writer.edge_properties(&element.properties);
                }
                None if writer.is_typed && element.properties.is_empty() => {}
                None => writer.vertex_properties(&element.properties),
            }
        });
    }

    fn edge_properties(&mut self, properties: &[Property]) {
        if properties.is_empty() {
            return;
        }
        self.name("properties").object(|writer| {
            for property in properties {
                let writer = writer.name(&property.key);
                if writer.is_typed { writer.property(property, true) } else { writer.value(&property.value) }
            }
        });
    }

    fn vertex_properties(&mut self, properties: &[Property]) {
        let mut by_key = IndexMap::<&str, Vec<&Property>, foldhash::fast::RandomState>::default();
        properties.iter().for_each(|property| by_key.entry(&property.key).or_default().push(property));
        self.name("properties").object(|writer| {
            for (key, properties) in by_key {
                writer.name(key).array(|writer| {
                    properties.into_iter().for_each(|property| writer.property(property, writer.is_typed))
                });
            }
        });
    }

    fn property(&mut self, property: &Property, with_label: bool) {
        let Some(id) = &property.id else {
            return self.record("g:Property", |writer| {
                writer.name("key").string(&property.key);
                writer.field("value", &property.value);
            });
        };
        self.record("g:VertexProperty", |writer| {
            writer.name("id").string(id);
            writer.field("value", &property.value);
            if with_label {
                writer.name("label").string(&property.key);
            }
            if !property.meta.is_empty() {
                writer
                    .name("properties")
                    .object(|writer| property.meta.iter().for_each(|(key, value)| writer.field(key, value)));
            }
        });
    }

    fn metrics(&mut self, metrics: &Metrics) {
        let millis = |time: std::time::Duration| Object::Double(time.as_secs_f64() * 1e3);
        let steps = |writer: &mut Self| {
            for (at, step) in metrics.steps.iter().enumerate() {
                let fields = Object::record([
                    ("dur", millis(step.time)),
                    ("counts", step.counts().into()),
                    ("name", step.name.as_str().into()),
                    ("annotations", metrics.annotations(step).into()),
                    ("id", format!("{at}.0.0()").into()),
                ]);
                writer.typed("g:Metrics", |writer| writer.value(&fields));
            }
        };
        self.typed("g:TraversalMetrics", |writer| {
            if writer.types_collections {
                writer.collection("g:Map", |writer| {
                    writer.values([&"dur".into(), &millis(metrics.time()), &"metrics".into()]);
                    writer.collection("g:List", steps);
                });
            } else {
                writer.object(|writer| {
                    writer.field("dur", &millis(metrics.time()));
                    writer.name("metrics").array(steps);
                });
            }
        });
    }
}
