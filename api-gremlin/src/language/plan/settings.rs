//! The source instructions of a traversal: `withSack`, `withSideEffect`, `withStrategies` and the rest.

use std::rc::Rc;
use std::time::Duration;

use super::Step;
use super::strategies::Strategies;
use crate::error::{Error, Result};
use crate::language::traversal::{Context, SideEffect};
use crate::object::{Bytecode, Family, Instruction, Object, Strategy, Token};

pub struct Settings {
    pub strategies: Strategies,
    /// Whether the engine may merge equal traversers where the user has put no barrier.
    pub may_merge: bool,
}

impl Settings {
    /// Reads the instructions, putting those that hold while the traversal runs into `cx`.
    pub fn read(bytecode: &Bytecode, cx: &mut Context) -> Result<Settings> {
        let mut strategies: Vec<&Strategy> = Vec::new();
        let mut has_connectives = true;
        for Instruction { name, args } in &bytecode.sources {
            let unfit = || Step::new(name, args.clone()).unfit();
            let operator = |rest: &[Object]| match rest {
                [] => Ok(None),
                [Object::Token(token)] if token.family() == Family::Operator => {
                    Ok::<Option<Token>, Error>(Some(*token))
                }
                _ => Err(unfit()),
            };
            match (name.as_str(), args.as_slice()) {
                ("withSack", [initial, rest @ ..]) => {
                    cx.initial_sack = Some(Rc::new(cx.graph.attach(initial)?));
                    cx.merge_sacks = operator(rest)?;
                }
                ("withSideEffect", [Object::String(key), initial, rest @ ..]) => {
                    cx.side_effects.insert(key.clone(), SideEffect::value(cx.graph.attach(initial)?, operator(rest)?));
                }
                ("withBulk", [Object::Bool(keeps_bulk)]) => cx.keeps_bulk = *keeps_bulk,
                // Paths are tracked whenever a step reads them, and no option here is a mere flag.
                ("withPath", []) | ("with", [Object::String(_)]) => {}
                ("with", [key @ Object::String(_), value]) => set_option(key, value, cx)?,
                ("withStrategies" | "withoutStrategies", _) => {
                    for arg in args {
                        let Object::Strategy(strategy) = arg else { return Err(unfit()) };
                        strategies.retain(|earlier| earlier.name != strategy.name);
                        if name == "withStrategies" {
                            strategies.push(strategy);
                        }
                        if strategy.name == "ConnectiveStrategy" {
                            has_connectives = name == "withStrategies";
                        }
                    }
                }
                ("withComputer", _) => return Err(Error::no_computer("withComputer()")),
                _ => return Err(unfit()),
            }
        }
        let strategies = Strategies::read(&strategies, has_connectives, cx)?;
        cx.writes = super::writes(bytecode);
        let has_sacks = cx.initial_sack.is_some() || bytecode.any_step(&|step| step.name == "sack");
        Ok(Settings { strategies, may_merge: !cx.writes && !has_sacks && !cx.tracks_paths && cx.keeps_bulk })
    }
}

/// Applies an option of `g.with()`. Any other than these is meant for another provider.
pub(super) fn set_option(key: &Object, value: &Object, cx: &mut Context) -> Result<()> {
    match key.as_str() {
        Some("evaluationTimeout" | "scriptEvaluationTimeout") => match value.as_i64() {
            Some(millis @ 0..) => cx.graph.set_timeout((millis > 0).then(|| Duration::from_millis(millis as u64))),
            _ => return Err(Error::invalid(format!("The option {key} must be a whole number of milliseconds"))),
        },
        Some("materializeProperties") if value.as_str() == Some("tokens") => cx.graph.omit_properties(),
        _ => {}
    }
    Ok(())
}
