//! From handles to elements that stand by themselves, and back.

use std::sync::Arc;

use orrery_core::graph::{SINK_ID, SOURCE_ID};
use orrery_core::identity::text_to_id;

use super::{Graph, Kind};
use crate::error::Result;
use crate::mapping::{self, SINK_LABEL, SOURCE_LABEL};
use crate::object::{Element, End, Object, Set, Subgraph};

impl Graph<'_> {
    /// From now on, results show only the id and the label of an element.
    pub fn omit_properties(&mut self) {
        self.omits_properties = true;
    }

    pub fn detach(&mut self, object: &Object, with_properties: bool) -> Result<Object> {
        let with_properties = with_properties && !self.omits_properties;
        let mut detached_bytes = 0;
        object.map_elements(&mut |element| match element {
            Object::Subgraph(subgraph) => {
                let mut all = |elements: &Set| {
                    elements.iter().map(|element| self.detach(element, with_properties)).collect::<Result<_>>()
                };
                Ok(Object::Subgraph(Arc::new(Subgraph {
                    vertices: all(&subgraph.vertices)?,
                    edges: all(&subgraph.edges)?,
                })))
            }
            Object::Element(_) => Ok(element.clone()),
            _ => {
                // A list of handles is far smaller than the same list detached.
                let item_bytes = if with_properties { 4 * self.item(element)?.size_bytes() } else { 0 };
                detached_bytes += (size_of::<Element>() + item_bytes) as u64;
                self.check_limits(1, detached_bytes.max(self.memory.used_bytes() as u64))?;
                self.detached(element, with_properties).map(Object::from)
            }
        })
    }

    fn detached(&mut self, handle: &Object, with_properties: bool) -> Result<Element> {
        let properties = if with_properties { self.properties(handle, &[])? } else { Vec::new() };
        let item = self.item(handle)?;
        let (id, label) = (mapping::id_of(item), mapping::label_of(item).into());
        let ends = match handle {
            Object::Edge(edge) => Some([
                self.end(handle, edge.out_vertex, SOURCE_ID, SOURCE_LABEL)?,
                self.end(handle, edge.in_vertex, SINK_ID, SINK_LABEL)?,
            ]),
            _ => None,
        };
        Ok(Element { id, label, ends, properties })
    }

    /// Reads an end from the edge. Only if another API wrote the edge without that is the vertex fetched.
    fn end(&mut self, edge: &Object, vertex: u64, id_field: &str, label_field: &str) -> Result<End> {
        let body = self.item(edge)?.body();
        if let Some((id, label)) =
            body.get(id_field).and_then(|id| id.as_str()).zip(body.get(label_field).and_then(|label| label.as_str()))
        {
            return Ok(End { id: Kind::Vertex.shown_id(text_to_id(id).view()), label: label.into() });
        }
        let vertex = Object::Vertex(vertex);
        Ok(End { id: self.id(&vertex)?, label: self.label(&vertex)? })
    }

    /// Replaces the elements that a client sent, or that a session kept, by handles. One that is gone stays as it is.
    pub fn attach(&mut self, object: &Object) -> Result<Object> {
        object.map_elements(&mut |element| match element {
            Object::Element(detached) => {
                let kind = if detached.ends.is_some() { Kind::Edge } else { Kind::Vertex };
                Ok(self.find(kind, &detached.id, None)?.into_iter().next().unwrap_or_else(|| element.clone()))
            }
            _ => Ok(element.clone()),
        })
    }
}
