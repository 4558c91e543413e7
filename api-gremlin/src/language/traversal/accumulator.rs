//! Running results: what `count`, `fold`, `group` and their kin keep while traversers stream past.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Context, Held, Pipeline, Traverser, counted};
use crate::error::{Error, Result};
use crate::object::number::{self, Arithmetic};
use crate::object::{Bag, Map, Object, Token};

/// Applies an `Operator` token. Null gives way to the other operand.
pub fn combine(operator: Token, mut left: Object, right: &Object) -> Result<Object> {
    let unfit = |left: &Object| {
        Error::runtime(format!(
            "Operator.{} cannot take {} and {}",
            operator.name(),
            left.type_name(),
            right.type_name()
        ))
    };
    match operator {
        Token::Assign => Ok(right.clone()),
        _ if left.is_null() => Ok(right.clone()),
        _ if right.is_null() => Ok(left),
        Token::Sum | Token::SumLong => Arithmetic::Add.apply(&left, right),
        Token::Minus => Arithmetic::Subtract.apply(&left, right),
        Token::Mult => Arithmetic::Multiply.apply(&left, right),
        Token::Div => Arithmetic::Divide.apply(&left, right),
        Token::Min | Token::Max => {
            let wanted = if operator == Token::Min { Ordering::Less } else { Ordering::Greater };
            let other = || right.compare(&left).map(|found| if found == wanted { right.clone() } else { left.clone() });
            number::extreme(&left, right, wanted).or_else(other).ok_or_else(|| unfit(&left))
        }
        Token::And | Token::Or => match left.as_bool().zip(right.as_bool()) {
            Some((a, b)) => Ok(Object::Bool(if operator == Token::And { a && b } else { a || b })),
            None => Err(unfit(&left)),
        },
        Token::AddAll => {
            match (&mut left, right) {
                (Object::Map(map), Object::Map(more)) => {
                    let map = Arc::make_mut(map);
                    for (key, value) in more.iter() {
                        [key, value].into_iter().for_each(|part| map.extent.include(part, 1));
                        map.contents.insert(key.clone(), value.clone());
                    }
                }
                _ => right.unfolded().iter().try_for_each(|member| add_member(&mut left, member, 1))?,
            }
            Ok(left)
        }
        _ => Err(unfit(&left)),
    }
}

/// Grows a list, set or bag; in place, unless someone else holds it too.
pub(super) fn add_member(collection: &mut Object, member: &Object, count: u64) -> Result<()> {
    match collection {
        Object::List(list) => {
            let list = Arc::make_mut(list);
            list.extent.include(member, count);
            list.contents.extend(std::iter::repeat_n(member.clone(), count as usize));
        }
        Object::Set(set) if set.contains(member) => {}
        Object::Set(set) => {
            let set = Arc::make_mut(set);
            set.extent.include(member, 1);
            set.contents.insert(member.clone());
        }
        Object::Bag(bag) => {
            let bag = Arc::make_mut(bag);
            bag.extent.include(member, count);
            add_count(bag.contents.entry(member.clone()).or_default(), count)?;
        }
        other => return Err(Error::runtime(format!("Nothing can be added to a {}", other.type_name()))),
    }
    Ok(())
}

fn add_count(count: &mut u64, more: u64) -> Result<()> {
    *count = counted(count.saturating_add(more))?;
    Ok(())
}

#[derive(Clone, Debug)]
pub enum Accumulator {
    Count(u64),
    /// `sum`, `min` or `max`: no result without input, and null if all of it was null.
    Total(Token, Option<Object>),
    Mean(Option<Object>, u64),
    Fold(Vec<Object>, Held),
    /// `fold(seed, operator)`.
    Combine(Token, Object),
    /// `groupCount`.
    Counts(Bag, Held),
    /// It takes paths.
    Tree(Branches, Held),
    /// The value of a `group` that reduces nothing.
    Latest(Option<Object>),
}

#[derive(Clone, Debug, Default)]
pub struct Branches(IndexMap<Object, Branches, RandomState>);

/// What a hash table spends on an entry beside its key.
const ENTRY_BYTES: u64 = 48;

impl Accumulator {
    pub fn fold() -> Accumulator {
        Accumulator::Fold(Vec::new(), Held::default())
    }

    pub fn counts() -> Accumulator {
        Accumulator::Counts(Bag::default(), Held::default())
    }

    pub fn tree() -> Accumulator {
        Accumulator::Tree(Branches::default(), Held::default())
    }

    pub fn add(&mut self, object: Object, bulk: u64, cx: &mut Context) -> Result<()> {
        match self {
            Accumulator::Count(count) => add_count(count, bulk)?,
            Accumulator::Total(operator, total) => add_to_total(*operator, total, &object, bulk)?,
            Accumulator::Mean(total, count) => {
                add_count(count, if object.is_null() { 0 } else { bulk })?;
                add_to_total(Token::Sum, total, &object, bulk)?;
            }
            Accumulator::Fold(items, held) => {
                held.add(object.extent().bytes.saturating_mul(bulk));
                if bulk > 1 {
                    cx.make_room(0)?;
                }
                items.extend(std::iter::repeat_n(object, bulk as usize));
            }
            Accumulator::Combine(operator, value) => {
                for _ in 0..bulk {
                    *value = combine(*operator, std::mem::take(value), &object)?;
                    cx.tick(1)?;
                    cx.admit(value)?;
                }
            }
            Accumulator::Counts(counts, held) => {
                let bytes = object.extent().bytes.saturating_add(ENTRY_BYTES);
                let count = counts.entry(object).or_insert_with(|| {
                    held.add(bytes);
                    0
                });
                add_count(count, bulk)?;
            }
            Accumulator::Tree(root, held) => {
                if object.size() >= u64::from(crate::object::MAX_DEPTH) {
                    return Err(Error::too_deep());
                }
                object.unfolded().iter().fold(root, |node, step| {
                    node.0.entry(step.clone()).or_insert_with(|| {
                        held.add(step.extent().bytes.saturating_add(size_of::<Branches>() as u64 + ENTRY_BYTES));
                        Branches::default()
                    })
                });
            }
            Accumulator::Latest(latest) => *latest = Some(object),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Option<Object>> {
        Ok(match self {
            Accumulator::Count(count) => Some(Object::Long(count as i64)),
            Accumulator::Mean(Some(total), count @ 1..) => {
                Some(Arithmetic::Divide.apply(&total, &Object::Double(count as f64))?)
            }
            Accumulator::Total(_, result) | Accumulator::Mean(result, _) | Accumulator::Latest(result) => result,
            Accumulator::Fold(items, _) => Some(items.into()),
            Accumulator::Combine(_, value) => Some(value),
            Accumulator::Counts(counts, _) => {
                Some(counts.into_iter().map(|(key, count)| (key, Object::Long(count as i64))).collect::<Map>().into())
            }
            Accumulator::Tree(root, _) => Some(root.into_tree()),
        })
    }
}

fn add_to_total(operator: Token, total: &mut Option<Object>, object: &Object, bulk: u64) -> Result<()> {
    let term = match operator {
        Token::Sum if !object.is_null() => {
            Arithmetic::Multiply.apply(object, &number::integer(counted(bulk)? as i64, 8))?
        }
        _ => object.clone(),
    };
    *total = Some(combine(operator, total.take().unwrap_or_default(), &term)?);
    Ok(())
}

impl Branches {
    fn into_tree(self) -> Object {
        Object::tree(self.0.into_iter().map(|(step, branches)| (step, branches.into_tree())).collect())
    }
}

/// The groups of a `group()`.
///
/// Its value traversal is cut at the first step that needs all of a group. What comes before runs as each traverser
/// arrives. If that step is a plain reduction, each group keeps only an accumulator; otherwise it keeps its traversers.
pub struct Grouping {
    seed: Group,
    /// What is left to do when a group is complete.
    finisher: Pipeline,
    groups: IndexMap<Object, Group, RandomState>,
    held: Held,
}

#[derive(Clone)]
enum Group {
    Reduced(Accumulator),
    Waiting(Vec<Traverser>),
}

impl Grouping {
    pub fn new(accumulator: Option<Accumulator>, finisher: Pipeline) -> Grouping {
        let seed = accumulator.map_or(Group::Waiting(Vec::new()), Group::Reduced);
        Grouping { seed, finisher, groups: IndexMap::default(), held: Held::default() }
    }

    /// The position of the group for `key`, which is made if it is new.
    pub fn group(&mut self, key: Object) -> usize {
        let bytes = key.extent().bytes.saturating_add(size_of::<Group>() as u64 + ENTRY_BYTES);
        let entry = self.groups.entry(key);
        let position = entry.index();
        entry.or_insert_with(|| {
            self.held.add(bytes);
            self.seed.clone()
        });
        position
    }

    pub fn add(&mut self, position: usize, member: Traverser, cx: &mut Context) -> Result<()> {
        match &mut self.groups[position] {
            Group::Reduced(accumulator) => accumulator.add(member.object, member.bulk, cx)?,
            Group::Waiting(members) => {
                self.held.add(member.size_bytes());
                members.push(member);
            }
        }
        Ok(())
    }

    /// The map of the groups so far. A group whose value traversal gives nothing is left out.
    pub fn result(&mut self, cx: &mut Context) -> Result<Object> {
        let mut map = Map::default();
        for (key, group) in &self.groups {
            self.finisher.reset();
            match group.clone() {
                Group::Reduced(accumulator) => match accumulator.finish()? {
                    Some(reduced) => self.finisher.feed(cx.traverser(reduced)),
                    None => continue,
                },
                Group::Waiting(members) => self.finisher.feed_all(members.into_iter().collect()),
            }
            map.extend(self.finisher.next(cx)?.map(|value| (key.clone(), value.object)));
        }
        Ok(map.into())
    }

    pub fn clear(&mut self) {
        self.groups.clear();
        self.held.clear();
    }
}
