//! `call()`, with the services that TinkerGraph offers, so that what was developed against it runs here.

use regex::Regex;

use super::Built;
use crate::error::{Error, Result};
use crate::graph::{Kind, Search};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Context, Operand, operators};
use crate::object::{Direction, Map, Object};

type Service = fn(&Object, &Map, &mut Context, &mut Vec<Object>) -> Result<()>;

const DIRECTORY: &str = "--list";
const SERVICES: [(&str, Service); 2] = [("tinker.search", search), ("tinker.degree.centrality", degree)];

pub fn call(builder: &mut Builder, step: &Step) -> Built {
    let (name, maps) = match step.args.as_slice() {
        [] => (DIRECTORY, [].as_slice()),
        [Object::String(name), maps @ ..] => (name.as_str(), maps),
        _ => return Err(step.unfit()),
    };
    let known = SERVICES.into_iter().chain([(DIRECTORY, list as Service)]).find(|(known, _)| *known == name);
    let (_, service) = known.ok_or_else(|| Error::invalid(format!("Unrecognized service: {name}")))?;
    let mut maps: Vec<Operand> = maps.iter().map(|map| builder.operand(map)).collect::<Result<_>>()?;
    let option = |args: &[Object]| match args {
        [key, value] => Ok((key.clone(), builder.operand(value)?)),
        _ => Err(step.unfit_call("with", args)),
    };
    let mut options: Vec<(Object, Operand)> = step.modulators("with").map(option).collect::<Result<_>>()?;
    operators::flat_map(move |traverser, cx, results| {
        let mut parameters = Map::default();
        for map in &mut maps {
            let map = map.of(traverser, cx)?;
            parameters
                .extend(map.as_map().ok_or_else(|| Error::wrong_input("call", "a map of parameters", &map))?.clone());
        }
        for (key, value) in &mut options {
            parameters.insert(key.clone(), value.of(traverser, cx)?);
        }
        service(&traverser.object, &parameters, cx, results)
    })
}

fn text<'a>(parameters: &'a Map, name: &str) -> Option<&'a str> {
    parameters.get(&Object::from(name))?.as_str()
}

fn list(_: &Object, parameters: &Map, _: &mut Context, names: &mut Vec<Object>) -> Result<()> {
    let is_wanted = |name: &&str| text(parameters, "service").is_none_or(|wanted| wanted == *name);
    names.extend(SERVICES.map(|(name, _)| name).into_iter().filter(is_wanted).map(Object::from));
    Ok(())
}

/// The properties whose value contains `search` or matches `regex`, on elements of the given `type`.
fn search(_: &Object, parameters: &Map, cx: &mut Context, found: &mut Vec<Object>) -> Result<()> {
    let pattern = match (text(parameters, "regex"), text(parameters, "search")) {
        (Some(regex), _) => format!("^(?:{regex})$"),
        (None, Some(search)) => search.to_owned(),
        (None, None) => return Err(Error::runtime("tinker.search needs the parameter 'search' or 'regex'")),
    };
    let pattern = Regex::new(&pattern).map_err(|error| Error::runtime(error.to_string()))?;
    let wanted_type = text(parameters, "type");
    for kind in [Kind::Vertex, Kind::Edge] {
        let mut cursor = cx.graph.search(&Search::new(kind, Vec::new()))?;
        while let Some(element) = cx.graph.next_found(&mut cursor)? {
            let mut owners = vec![element];
            while let Some(owner) = owners.pop() {
                for property in cx.properties(&owner, &[])? {
                    if wanted_type.is_none_or(|wanted| wanted == owner.type_name())
                        && pattern.is_match(&property.value.to_string())
                    {
                        found.push(property.clone().into());
                    }
                    owners.extend((!property.meta.is_empty()).then(|| property.into()));
                }
                cx.tick(1)?;
            }
        }
    }
    Ok(())
}

/// How many edges a vertex has in `direction`, by default inward.
fn degree(vertex: &Object, parameters: &Map, cx: &mut Context, degrees: &mut Vec<Object>) -> Result<()> {
    let Object::Vertex(number) = vertex else { return Err(Error::wrong_input("call", "a vertex", vertex)) };
    let direction = parameters.get(&Object::from("direction")).and_then(Object::as_token).and_then(Direction::of);
    degrees.push(Object::Long(cx.graph.edges(*number, direction.unwrap_or(Direction::In))?.len() as i64));
    Ok(())
}
