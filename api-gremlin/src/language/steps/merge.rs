//! `mergeV` and `mergeE`: find the elements that a map describes, or make one.

use super::Built;
use super::write::{blank_draft, label, property_key, put, resolve_vertex, update};
use crate::error::{Error, Result};
use crate::graph::{Change, Draft, Kind, Search, Subject, Test};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Context, Operand, Traverser, operators};
use crate::object::{Bytecode, Direction, Family, Map, Object, Predicate, Token};

/// An `option(onCreate, ..)` or `option(onMatch, ..)`.
struct Action {
    map: Operand,
    /// For the values that do not state their own.
    cardinality: Token,
}

struct Merge {
    kind: Kind,
    wanted: Operand,
    on_create: Action,
    on_match: Action,
    /// What `Merge.outV` and `Merge.inV` stand for.
    end_options: [Option<Operand>; 2],
    blank: Draft,
    /// What a `PartitionStrategy` or `SubgraphStrategy` lets the step find.
    visible: crate::language::traversal::Pipeline,
}

const ENDS: [(Token, &str); 2] = [(Token::Out, "Out"), (Token::In, "In")];

pub fn merge(builder: &mut Builder, step: &Step) -> Built {
    let kind = if step.is("mergeV") { Kind::Vertex } else { Kind::Edge };
    let wanted = match step.args.as_slice() {
        [] => builder.operand(&Bytecode::default().into())?,
        [wanted] => builder.operand(wanted)?,
        _ => return Err(step.unfit()),
    };
    let filters =
        builder.settings.strategies.filters_after(&Step::new(if kind == Kind::Vertex { "V" } else { "E" }, []));
    let nothing = || Action { map: Operand::Constant(Object::Null), cardinality: Token::Single };
    let (blank, visible) = (blank_draft(builder), builder.child_of_steps(&filters)?);
    let mut merge =
        Merge { kind, wanted, on_create: nothing(), on_match: nothing(), end_options: [None, None], blank, visible };
    for args in step.modulators("option") {
        let (event, value, cardinality) = match args {
            [Object::Token(event), value] => (event, value, Token::Single),
            [Object::Token(event), value, Object::Token(given)] if given.family() == Family::Cardinality => {
                (event, value, *given)
            }
            _ => return Err(step.unfit_call("option", args)),
        };
        let map = builder.operand(value)?;
        match event {
            Token::OnCreate => merge.on_create = Action { map, cardinality },
            Token::OnMatch => merge.on_match = Action { map, cardinality },
            Token::OutV if kind == Kind::Edge => merge.end_options[0] = Some(map),
            Token::InV if kind == Kind::Edge => merge.end_options[1] = Some(map),
            _ => return Err(step.unfit_call("option", args)),
        }
    }
    // Maps that are given outright are checked even if they are never used.
    let given = |operand: &Operand| checked_map(kind, operand.as_constant().unwrap_or(&Object::Null));
    given(&merge.on_match.map)?;
    creation_map(&given(&merge.wanted)?, given(&merge.on_create.map)?)?;
    operators::flat_map(move |traverser, cx, merged| merge.run(traverser, cx, merged))
}

fn checked_map(kind: Kind, value: &Object) -> Result<Map> {
    let map = match value {
        Object::Null => return Ok(Map::default()),
        Object::Map(map) => map,
        _ => return Err(Error::wrong_input("mergeV() or mergeE", "a map", value)),
    };
    for (key, value) in map.iter() {
        match key.as_token() {
            Some(Token::Label) => _ = label(value)?,
            Some(Token::Id) => {}
            Some(Token::Out | Token::In) if kind == Kind::Edge => {}
            _ => _ = property_key(key)?,
        }
    }
    Ok(map.contents.clone())
}

fn creation_map(wanted: &Map, on_create: Map) -> Result<Map> {
    let mut map = wanted.clone();
    for (key, value) in on_create {
        if map.get(&key).is_some_and(|wanted| !wanted.equals(&value)) {
            return Err(Error::runtime(format!(
                "option(onCreate) cannot override values from merge() argument: ({key}, {value})"
            )));
        }
        map.insert(key, value);
    }
    Ok(map)
}

fn is_end(key: &Object) -> bool {
    matches!(key, Object::Token(Token::Out | Token::In))
}

fn tests_of(wanted: &Map, cx: &mut Context) -> Result<Vec<Test>> {
    let test = |(key, value): (&Object, &Object)| {
        let (subject, value) = match key.as_token().or_else(|| cx.dialect.token_for_key(key.as_str()?)) {
            Some(Token::Id) => (Subject::Id, cx.graph.id(value)?.into()),
            Some(Token::Label) => (Subject::Label, value.clone()),
            _ => (Subject::Property(property_key(key)?), value.split_cardinality().1.clone()),
        };
        Ok(Test { subject, predicate: Predicate::eq(value) })
    };
    wanted.iter().filter(|(key, _)| !is_end(key)).map(test).collect()
}

fn search(kind: Kind, wanted: &Map, cx: &mut Context) -> Result<Vec<Object>> {
    let search = Search::new(kind, tests_of(wanted, cx)?);
    let (mut cursor, mut found) = (cx.graph.search(&search)?, Vec::new());
    while let Some(element) = cx.graph.next_found(&mut cursor)? {
        if cx.graph.passes(&element, &search.tests)? {
            found.push(element);
        }
    }
    if found.is_empty() {
        cx.graph.guard_absence(&search)?;
    }
    Ok(found)
}

fn fill(draft: &mut Draft, map: &Map, usual: Token, cx: &mut Context) -> Result<()> {
    map.iter().filter(|(key, _)| !is_end(key)).try_for_each(|(key, value)| {
        let (cardinality, value) = value.split_cardinality();
        put(draft, key, Change::new(cardinality.unwrap_or(usual), value.clone()), cx)
    })
}

impl Merge {
    fn run(&mut self, traverser: &Traverser, cx: &mut Context, merged: &mut Vec<Object>) -> Result<()> {
        let wanted = checked_map(self.kind, &self.wanted.of(traverser, cx)?)?;
        for element in self.matches(&wanted, traverser, cx)? {
            let matched = traverser.single().moved_to(element.clone(), cx);
            if self.visible.passes(&matched, cx)? {
                let mut draft = Draft::default();
                let map = checked_map(self.kind, &self.on_match.map.of(&matched, cx)?)?;
                fill(&mut draft, &map, self.on_match.cardinality, cx)?;
                merged.push(update(&element, draft, cx)?);
            }
        }
        if merged.is_empty() {
            merged.push(self.create(&wanted, traverser, cx)?);
        }
        Ok(())
    }

    fn matches(&mut self, wanted: &Map, traverser: &Traverser, cx: &mut Context) -> Result<Vec<Object>> {
        let mut ends = [None, None];
        for (end, (token, _)) in ends.iter_mut().zip(ENDS) {
            if let Some(given) = wanted.get(&Object::Token(token)) {
                let Some(vertex) = self.vertex(given, traverser, cx)? else { return Ok(Vec::new()) };
                *end = Some(vertex);
            }
        }
        let (vertex, direction) = match ends {
            [Some(from), _] => (from, Direction::Out),
            [None, Some(to)] => (to, Direction::In),
            [None, None] => return search(self.kind, wanted, cx),
        };
        let (tests, mut found) = (tests_of(wanted, cx)?, Vec::new());
        for edge in cx.graph.edges(vertex, direction)? {
            if ends[1].is_none_or(|to| to == edge.in_vertex) && cx.graph.passes(&Object::Edge(edge), &tests)? {
                found.push(Object::Edge(edge));
            }
        }
        Ok(found)
    }

    /// The vertex that a map gives for `OUT` or `IN`.
    fn vertex(&mut self, given: &Object, traverser: &Traverser, cx: &mut Context) -> Result<Option<u64>> {
        let Object::Token(token @ (Token::OutV | Token::InV)) = given else { return resolve_vertex(given, cx) };
        let Some(option) = &mut self.end_options[usize::from(*token == Token::InV)] else {
            return Err(Error::runtime(format!("option({0}) must be specified if Merge.{0} is used", token.name())));
        };
        match option.of(traverser, cx)? {
            Object::Map(map) => {
                search(Kind::Vertex, &map, cx)?.first().map_or(Ok(None), |found| resolve_vertex(found, cx))
            }
            value => resolve_vertex(&value, cx),
        }
    }

    fn create(&mut self, wanted: &Map, traverser: &Traverser, cx: &mut Context) -> Result<Object> {
        let map = creation_map(wanted, checked_map(self.kind, &self.on_create.map.of(traverser, cx)?)?)?;
        let mut draft = self.blank.clone();
        fill(&mut draft, &map, self.on_create.cardinality, cx)?;
        if self.kind == Kind::Vertex {
            return cx.graph.add_vertex(draft);
        }
        let mut vertices = [0; 2];
        for (vertex, (token, side)) in vertices.iter_mut().zip(ENDS) {
            let given = map.get(&Object::Token(token)).ok_or_else(|| {
                Error::runtime(format!("{side} Vertex not specified in onCreate - edge cannot be created"))
            })?;
            *vertex = (self.vertex(given, traverser, cx)?)
                .ok_or_else(|| Error::runtime(format!("Vertex id could not be resolved from mergeE: {given}")))?;
        }
        cx.graph.add_edge(draft, vertices)
    }
}
