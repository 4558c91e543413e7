//! What a request asks for, read from its arguments.

use std::sync::Arc;
use std::time::Duration;

use crate::auth::User;
use crate::error::{Error, Fault, Result};
use crate::graph::GraphName;
use crate::language::script::{Script, TransactionStep, Variables};
use crate::language::{Dialect, plan};
use crate::object::{Bytecode, Map, Object, Text};
use crate::wire::{Envelope, Format, Json};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_BATCH_SIZE: u32 = 64;
const MAX_SCRIPT_BYTES: usize = 4 << 20;

pub struct Job {
    pub work: Work,
    pub graph: GraphName,
    pub session: Option<Text>,
    pub bindings: Variables,
    /// `None` for no limit.
    pub timeout: Option<Duration>,
    pub batch_size: u32,
    /// False after `materializeProperties: tokens`.
    pub wants_properties: bool,
}

pub enum Work {
    Script(Script),
    Bytecode(Bytecode),
    /// The `commit()` or `rollback()` of a driver's `g.tx()`.
    End(TransactionStep),
    Close,
}

fn bad(message: impl Into<String>) -> Error {
    Error::new(Fault::BadRequest, message)
}

/// Cosmos DB takes nothing but scripts in GraphSON 2 or 1, from a user that names the graph. So a request of any other
/// kind cannot be from one of its applications.
pub fn dialect_of(request: &Envelope, user: &User) -> Dialect {
    let is_cosmos = user.has_cosmos_name
        && request.op == "eval"
        && matches!(request.format, Format::Json(Json { version: ..=2, .. }));
    if is_cosmos { Dialect::Cosmos } else { Dialect::TinkerPop }
}

impl Job {
    pub fn read(request: &Envelope, user: &User, dialect: Dialect) -> Result<Job> {
        let mut args = request.args()?;
        if !matches!(request.processor.as_str(), "" | "traversal" | "session") {
            return Err(bad(format!("Invalid OpProcessor requested [{}]", request.processor)));
        }
        let work = match (request.op.as_str(), args.swap_remove(&Object::from("gremlin"))) {
            ("eval", Some(Object::String(source))) => Work::Script(script(&source, &args, dialect)?),
            ("bytecode", Some(Object::Traversal(bytecode))) => traversal(Arc::unwrap_or_clone(bytecode).contents),
            ("eval", _) => {
                return Err(bad("A message with an [eval] op code requires a [gremlin] argument that is a string"));
            }
            ("bytecode", _) => {
                return Err(bad("A message with a [bytecode] op code requires a [gremlin] argument that is bytecode"));
            }
            ("close", _) => Work::Close,
            (op, _) => return Err(Error::malformed(format!("Message with op code [{op:.40}] is not recognized"))),
        };
        let arg = |name: &str| args.get(&Object::from(name)).filter(|value| !value.is_null());
        let whole = |name: &str| {
            arg(name).map(|value| {
                value
                    .as_i64()
                    .filter(|whole| *whole >= 0)
                    .ok_or_else(|| bad(format!("The argument [{name}] must be a whole number")))
            })
        };
        let timeout = match whole("evaluationTimeout").or_else(|| whole("scriptEvaluationTimeout")).transpose()? {
            None => Some(DEFAULT_TIMEOUT),
            Some(millis) => (millis > 0).then(|| Duration::from_millis(millis as u64)),
        };
        let map = |name: &str| {
            arg(name)
                .map(|value| value.as_map().ok_or_else(|| bad(format!("The argument [{name}] must be a map"))))
                .transpose()
        };
        let mut bindings: Variables = map("bindings")?
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.to_string().into(), value.clone()))
            .collect();
        let source = source(map("aliases")?, &mut bindings)?;
        Ok(Job {
            work,
            graph: user.graph.source(source),
            session: arg("session").map(|name| name.to_string().into()),
            bindings,
            timeout,
            batch_size: whole("batchSize")
                .transpose()?
                .map_or(DEFAULT_BATCH_SIZE, |size| size.clamp(1, i32::MAX.into()) as u32),
            wants_properties: arg("materializeProperties").and_then(Object::as_str) != Some("tokens"),
        })
    }

    /// Whether it may change the graph, given the variables that it can see.
    pub fn may_write(&self, variables: &Variables) -> bool {
        match &self.work {
            Work::Script(script) => {
                script.may_write || variables.values().any(|value| value.any_step(&|step| plan::is_write(&step.name)))
            }
            Work::Bytecode(bytecode) => plan::writes(bytecode),
            Work::End(_) | Work::Close => false,
        }
    }
}

fn script(source: &str, args: &Map, dialect: Dialect) -> Result<Script> {
    if source.len() > MAX_SCRIPT_BYTES {
        return Err(Error::new(Fault::TooLarge, format!("A script may take at most {MAX_SCRIPT_BYTES} bytes")));
    }
    match args.get(&Object::from("language")).and_then(Object::as_str) {
        None | Some("gremlin-groovy") => Script::parse(source, dialect == Dialect::TinkerPop),
        Some("gremlin-lang") => Script::parse(source, false),
        Some(other) => {
            Err(bad(format!("The language {other:.40} is not supported; use gremlin-groovy or gremlin-lang")))
        }
    }
}

fn traversal(bytecode: Bytecode) -> Work {
    match bytecode.sources.iter().find(|source| source.name == "tx").and_then(|source| source.args.first()?.as_str()) {
        Some("commit") => Work::End(TransactionStep::Commit),
        Some("rollback") => Work::End(TransactionStep::Rollback),
        _ => Work::Bytecode(bytecode),
    }
}

/// The traversal source that the request's aliases name. An alias other than `g` becomes a variable for it.
fn source<'a>(aliases: Option<&'a Map>, bindings: &mut Variables) -> Result<&'a str> {
    let mut sources = Vec::new();
    for (alias, source) in aliases.into_iter().flatten().filter(|(alias, _)| alias.as_str() != Some("graph")) {
        sources.push(source.as_str().ok_or_else(|| bad("An alias must name a graph"))?);
        if let Some(alias) = alias.as_str().filter(|alias| *alias != "g") {
            bindings.insert(alias.into(), Bytecode { is_bound: true, ..Bytecode::default() }.into());
        }
    }
    sources.dedup();
    if sources.len() > 1 {
        Err(bad("The aliases of a request must all name one graph"))
    } else {
        Ok(sources.pop().unwrap_or("g"))
    }
}
