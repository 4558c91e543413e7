use bigdecimal::num_bigint::BigInt;
use jiff::civil;

use super::{VERSION, code};
use crate::object::{DateTime, Element, Map, Metrics, Object, Property, Subgraph};
use crate::wire::response::{Batch, Head};

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    reads_offsets: bool,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut Vec<u8>, reads_offsets: bool) -> Writer<'a> {
        Writer { out, reads_offsets }
    }

    pub fn response(&mut self, head: &Head, batch: Option<&Batch>) {
        self.raw(&[VERSION, u8::from(head.id.is_none())]);
        self.raw(head.id.as_ref().map_or(&[], |id| id.as_bytes()));
        self.raw(&head.code.to_be_bytes()).raw(&[0]).text(head.message);
        self.series(head.attributes.iter(), |writer, (name, value)| writer.typed(code::STRING).text(name).value(value));
        // No metadata.
        self.length(0);
        match batch {
            Some(batch) => self.typed(code::LIST).length(batch.count as usize).raw(&batch.bytes),
            None => self.null(),
        };
    }

    /// With a bulk, the result is wrapped in a traverser.
    pub fn result(&mut self, result: &Object, bulk: Option<u64>) {
        if let Some(bulk) = bulk {
            self.typed(code::TRAVERSER).raw(&bulk.to_be_bytes());
        }
        self.value(result);
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    fn typed(&mut self, type_code: u8) -> &mut Self {
        self.raw(&[type_code, 0])
    }

    fn null(&mut self) -> &mut Self {
        self.raw(&[code::NULL, 1])
    }

    fn length(&mut self, length: usize) -> &mut Self {
        self.raw(&(length as u32).to_be_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.length(text.len()).raw(text.as_bytes())
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.typed(code::STRING).text(text)
    }

    fn big_integer(&mut self, number: &BigInt) -> &mut Self {
        let bytes = number.to_signed_bytes_be();
        self.length(bytes.len()).raw(&bytes)
    }

    fn series<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.length(items.len());
        items.fold(self, write)
    }

    fn map(&mut self, map: &Map) -> &mut Self {
        self.series(map.iter(), |writer, (key, value)| writer.value(key).value(value))
    }

    fn tree(&mut self, tree: &Object) -> &mut Self {
        let Some(branches) = tree.as_map() else { return self.length(0) };
        self.series(branches.iter(), |writer, (key, branch)| writer.value(key).tree(branch))
    }

    fn value(&mut self, value: &Object) -> &mut Self {
        match value {
            Object::Null => self.null(),
            Object::Bool(flag) => self.typed(code::BOOLEAN).raw(&[u8::from(*flag)]),
            Object::Byte(byte) => self.typed(code::BYTE).raw(&byte.to_be_bytes()),
            Object::Short(short) => self.typed(code::SHORT).raw(&short.to_be_bytes()),
            Object::Int(int) => self.typed(code::INT).raw(&int.to_be_bytes()),
            Object::Long(long) => self.typed(code::LONG).raw(&long.to_be_bytes()),
            Object::Float(float) => self.typed(code::FLOAT).raw(&float.to_be_bytes()),
            Object::Double(double) => self.typed(code::DOUBLE).raw(&double.to_be_bytes()),
            Object::BigInt(big) => self.typed(code::BIG_INTEGER).big_integer(big),
            Object::Decimal(decimal) => {
                let (digits, scale) = decimal.as_bigint_and_scale();
                self.typed(code::BIG_DECIMAL).raw(&(scale as i32).to_be_bytes()).big_integer(&digits)
            }
            Object::Char(character) => self.typed(code::CHAR).raw(character.encode_utf8(&mut [0; 4]).as_bytes()),
            Object::String(text) => self.string(text),
            Object::Binary(bytes) => self.typed(code::BYTE_BUFFER).length(bytes.len()).raw(bytes),
            Object::Uuid(uuid) => self.typed(code::UUID).raw(uuid.as_bytes()),
            Object::DateTime(date) => self.date(*date),
            Object::Duration(duration) => {
                let (seconds, nanos) =
                    (duration.as_nanos().div_euclid(1_000_000_000), duration.as_nanos().rem_euclid(1_000_000_000));
                self.typed(code::DURATION).raw(&(seconds as i64).to_be_bytes()).raw(&(nanos as i32).to_be_bytes())
            }
            Object::List(list) => self.typed(code::LIST).series(list.iter(), Writer::value),
            Object::Set(set) => self.typed(code::SET).series(set.iter(), Writer::value),
            Object::Bag(bag) => self
                .typed(code::BULK_SET)
                .series(bag.iter(), |writer, (member, count)| writer.value(member).raw(&count.to_be_bytes())),
            Object::Map(map) => self.typed(code::MAP).map(map),
            Object::Entry(entry) => self.typed(code::MAP).length(1).value(&entry[0]).value(&entry[1]),
            Object::Path(path) => self
                .typed(code::PATH)
                .value(&path.label_sets())
                .typed(code::LIST)
                .series(path.objects.iter(), Writer::value),
            Object::Tree(_) => self.typed(code::TREE).tree(value),
            Object::Element(element) => self.element(element),
            Object::Property(property) => self.property(property),
            Object::Subgraph(subgraph) => self.subgraph(subgraph),
            Object::Token(token) => self.typed(token.family().code()).string(token.name()),
            Object::Metrics(metrics) => self.metrics(metrics),
            Object::Vertex(_) | Object::Edge(_) | Object::Predicate(_) | Object::Traversal(_) | Object::Strategy(_) => {
                self.string(&value.to_string())
            }
        }
    }

    fn date(&mut self, date: DateTime) -> &mut Self {
        if !self.reads_offsets {
            return self.typed(code::DATE).raw(&date.millis().to_be_bytes());
        }
        let local = date.local();
        let nanos = local.time().duration_since(civil::Time::MIN).as_nanos() as i64;
        self.typed(code::OFFSET_DATE_TIME)
            .raw(&i32::from(local.year()).to_be_bytes())
            .raw(&[local.month() as u8, local.day() as u8]);
        self.raw(&nanos.to_be_bytes()).raw(&date.offset.seconds().to_be_bytes())
    }

    fn element(&mut self, element: &Element) -> &mut Self {
        self.typed(if element.ends.is_some() { code::EDGE } else { code::VERTEX })
            .string(&element.id)
            .text(&element.label);
        if let Some([from, to]) = &element.ends {
            self.string(&to.id).text(&to.label).string(&from.id).text(&from.label).null();
        }
        match element.properties.as_slice() {
            [] => self.null(),
            properties => self.typed(code::LIST).series(properties.iter(), Writer::property),
        }
    }

    fn property(&mut self, property: &Property) -> &mut Self {
        match &property.id {
            Some(id) => {
                self.typed(code::VERTEX_PROPERTY).string(id).text(&property.key).value(&property.value).null();
                if property.meta.is_empty() { self.null() } else { self.typed(code::LIST).meta(property) }
            }
            None => self.typed(code::PROPERTY).text(&property.key).value(&property.value).null(),
        }
    }

    fn meta(&mut self, property: &Property) -> &mut Self {
        self.series(property.meta.iter(), |writer, (key, value)| {
            writer.typed(code::PROPERTY).text(key).value(value).null()
        })
    }

    fn subgraph(&mut self, subgraph: &Subgraph) -> &mut Self {
        self.typed(code::GRAPH);
        for elements in [&subgraph.vertices, &subgraph.edges] {
            self.series(elements.iter(), |writer, element| match element {
                Object::Element(element) => writer.subgraph_element(element),
                _ => writer,
            });
        }
        self
    }

    fn subgraph_element(&mut self, element: &Element) -> &mut Self {
        self.string(&element.id).text(&element.label);
        match &element.ends {
            Some([from, to]) => self
                .string(&to.id)
                .null()
                .string(&from.id)
                .null()
                .null()
                .series(element.properties.iter(), Writer::property),
            None => self.series(element.properties.iter(), |writer, property| {
                writer
                    .value(&property.id.clone().into())
                    .text(&property.key)
                    .value(&property.value)
                    .null()
                    .meta(property)
            }),
        }
    }

    fn metrics(&mut self, metrics: &Metrics) -> &mut Self {
        self.typed(code::TRAVERSAL_METRICS).raw(&(metrics.time().as_nanos() as i64).to_be_bytes());
        self.series(metrics.steps.iter().enumerate(), |writer, (at, step)| {
            writer
                .typed(code::METRICS)
                .text(&format!("{at}.0.0()"))
                .text(&step.name)
                .raw(&(step.time.as_nanos() as i64).to_be_bytes());
            writer.map(&step.counts()).map(&metrics.annotations(step)).length(0)
        })
    }
}
