//! Named values that outlive the traversers that made them.

use std::sync::Arc;

use super::accumulator::add_member;
use super::{Accumulator, Context, Grouping, Held, combine};
use crate::error::{Error, Result};
use crate::object::{Object, Subgraph, Text, Token};

pub enum SideEffect {
    /// From `withSideEffect`, `aggregate` or `subgraph`. Without a reducer, `aggregate` adds to it as a collection.
    Value {
        value: Object,
        reducer: Option<Token>,
        held: Held,
    },
    /// From `groupCount` or `tree`. The second part is the result, kept until the next change.
    Accumulated(Accumulator, Option<Object>),
    Grouped(Box<Grouping>, Option<Object>),
}

impl SideEffect {
    pub fn value(value: Object, reducer: Option<Token>) -> SideEffect {
        SideEffect::Value { value, reducer, held: Held::default() }
    }

    fn read(&mut self, cx: &mut Context) -> Result<Object> {
        Ok(match self {
            SideEffect::Value { value, .. }
            | SideEffect::Accumulated(_, Some(value))
            | SideEffect::Grouped(_, Some(value)) => value.clone(),
            SideEffect::Accumulated(accumulator, kept) => {
                kept.insert(accumulator.clone().finish()?.unwrap_or_default()).clone()
            }
            SideEffect::Grouped(grouping, kept) => kept.insert(grouping.result(cx)?).clone(),
        })
    }

    /// Takes in what `aggregate`, `groupCount` or `tree` made of one traverser.
    pub fn add(&mut self, member: Object, bulk: u64, cx: &mut Context) -> Result<()> {
        match self {
            SideEffect::Value { value, reducer: None | Some(Token::AddAll), held } => {
                let copies = if matches!(value, Object::List(_)) { bulk } else { 1 };
                held.add(member.extent().bytes.saturating_mul(copies));
                if copies > 1 {
                    cx.make_room(0)?;
                }
                add_member(value, &member, bulk)?;
                value.extent().check_depth()
            }
            SideEffect::Value { value, reducer: Some(operator), .. } => (0..bulk).try_for_each(|_| {
                *value = combine(*operator, std::mem::take(value), &member)?;
                cx.tick(1)
            }),
            SideEffect::Accumulated(accumulator, kept) => {
                *kept = None;
                accumulator.add(member, bulk, cx)
            }
            SideEffect::Grouped(..) => Err(mixed_use()),
        }
    }

    pub fn grouping(&mut self) -> Result<&mut Grouping> {
        let SideEffect::Grouped(grouping, kept) = self else { return Err(mixed_use()) };
        *kept = None;
        Ok(grouping)
    }

    pub fn subgraph(&mut self) -> Result<&mut Subgraph> {
        let SideEffect::Value { value: Object::Subgraph(subgraph), held, .. } = self else { return Err(mixed_use()) };
        held.add(size_of::<Object>() as u64);
        Ok(Arc::make_mut(subgraph))
    }
}

fn mixed_use() -> Error {
    Error::runtime("Steps of different kinds cannot share one side effect")
}

impl Context<'_, '_> {
    /// Lends a side effect to `work`, which may run traversals. Meanwhile those cannot see it.
    pub fn with_side_effect<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut SideEffect, &mut Context) -> Result<T>,
    ) -> Result<T> {
        let (name, mut side_effect): (Text, SideEffect) =
            self.side_effects.remove_entry(name).ok_or_else(|| Error::no_side_effect(name))?;
        let outcome = work(&mut side_effect, self);
        self.side_effects.insert(name, side_effect);
        outcome
    }

    /// The present value of a side effect.
    pub fn side_effect(&mut self, name: &str) -> Result<Option<Object>> {
        match self.side_effects.get(name) {
            None => Ok(None),
            Some(SideEffect::Value { value, .. }) => Ok(Some(value.clone())),
            Some(_) => self.with_side_effect(name, SideEffect::read).map(Some),
        }
    }
}
