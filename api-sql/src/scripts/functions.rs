//! User-defined functions, as one query calls them.

use foldhash::HashSet;
use orrery_core::Budget;
use orrery_core::value::Value;
use orrery_net::json;
use parking_lot::Mutex;

use super::engine::Engine;
use crate::collection::Collection;
use crate::error::{Error, Result};
use crate::language::evaluate::Evaluated;
use crate::wire::Kind;

/// The engine starts at the first call, and each function is compiled at its own first.
#[derive(Default)]
pub struct UserFunctions(Mutex<Option<(Engine, HashSet<String>)>>);

impl UserFunctions {
    pub fn call(
        &self,
        collection: Option<&Collection>,
        budget: &Budget,
        name: &str,
        arguments: &[Evaluated<'_>],
    ) -> Result<Option<Value>> {
        let mut state = self.0.lock();
        let (engine, defined) = match &mut *state {
            Some(started) => started,
            None => state.insert((Engine::new(budget)?, HashSet::default())),
        };
        if !defined.contains(name) {
            let script = collection.and_then(|collection| collection.script(Kind::Functions, name));
            let script = script
                .ok_or_else(|| Error::bad_request(format!("The user defined function '{name}' was not found.")))?;
            engine.call("define", &serde_json::to_string(&(name, &script.body))?)?;
            defined.insert(name.into());
        }
        let wrapped = arguments
            .iter()
            .map(|argument| Value::Sequence(argument.iter().map(|value| value.view().into()).collect()));
        let call = Value::Sequence([name.into()].into_iter().chain(wrapped).collect());
        let result = engine.call("invoke", &json::to_string(call.view()))?;
        Ok(result.map(|text| json::read_value(text.as_bytes())).transpose()?)
    }
}
