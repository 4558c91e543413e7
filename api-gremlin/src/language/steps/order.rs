//! `order()`, over a stream or within a collection.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::Built;
use crate::error::Result;
use crate::language::plan::{Builder, Hint, Step};
use crate::language::traversal::{By, Context, Held, Random, Traverser, operators};
use crate::object::{Family, Map, Object, Token};

type Keys = SmallVec<[Object; 2]>;

struct Sorter {
    /// Each with whether it descends.
    criteria: Vec<(By, bool)>,
    shuffler: Option<Random>,
}

impl Sorter {
    fn new(builder: &mut Builder, step: &Step) -> Result<Sorter> {
        let mut sorter = Sorter { criteria: Vec::new(), shuffler: None };
        for args in step.modulators("by") {
            let (args, direction) = match args {
                [args @ .., Object::Token(direction)] if direction.family() == Family::Order => (args, *direction),
                _ => (args, Token::Asc),
            };
            // As in TinkerPop, a shuffle makes the criteria before it irrelevant, and breaks the ties of those after.
            if direction == Token::Shuffle {
                sorter = Sorter { criteria: Vec::new(), shuffler: Some(builder.random()) };
            } else {
                sorter.criteria.push((builder.by(step, args)?, direction == Token::Desc));
            }
        }
        if sorter.criteria.is_empty() && sorter.shuffler.is_none() {
            sorter.criteria.push((By::Identity, false));
        }
        Ok(sorter)
    }

    /// `None` if a criterion gives nothing, which drops the traverser.
    fn keys(&mut self, traverser: &Traverser, cx: &mut Context) -> Result<Option<Keys>> {
        let mut keys = Keys::new();
        for (by, _) in &mut self.criteria {
            keys.push(match by.of(traverser, cx)? {
                None => return Ok(None),
                // So that the id and the label fall among the property keys of an `elementMap()`.
                Some(Object::Token(token)) => token.name().into(),
                // Elements are ordered by id.
                Some(key) if key.extent().has_elements => cx.graph.detach(&key, false)?,
                Some(key) => key,
            });
        }
        Ok(Some(keys))
    }

    fn compare(&self, a: &Keys, b: &Keys) -> Ordering {
        let orderings = a
            .iter()
            .zip(b)
            .zip(&self.criteria)
            .map(|((a, b), (_, descends))| if *descends { b.order(a) } else { a.order(b) });
        orderings.into_iter().find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn sort(&mut self, rows: &mut [(Keys, Traverser)]) {
        if let Some(random) = &mut self.shuffler {
            random.shuffle(rows);
        }
        rows.sort_by(|a, b| self.compare(&a.0, &b.0));
    }
}

pub fn order(builder: &mut Builder, step: &Step) -> Built {
    let ((is_local, []), mut sorter) = (step.scoped_args(), Sorter::new(builder, step)?) else {
        return Err(step.unfit());
    };
    if is_local {
        return operators::map(move |traverser, cx| order_members(&traverser.object, &mut sorter, cx).map(Some));
    }
    let wanted = match step.hint {
        Hint::AtMost(wanted) if sorter.shuffler.is_none() => wanted.max(1) as usize,
        _ => usize::MAX,
    };
    operators::barrier(move |input, cx| {
        let (mut rows, mut held) = (Vec::<(Keys, Traverser)>::new(), Held::default());
        let size_bytes = |(keys, traverser): &(Keys, Traverser)| {
            keys.iter().fold(traverser.size_bytes(), |sum, key| sum.saturating_add(key.extent().bytes))
        };
        // Once this is set, the first `wanted` rows are in order, and only what beats the last of them can matter.
        let mut has_cutoff = false;
        while let Some(traverser) = input.next(cx)? {
            let Some(keys) = sorter.keys(&traverser, cx)? else { continue };
            if has_cutoff && sorter.compare(&keys, &rows[wanted - 1].0).is_ge() {
                continue;
            }
            let row = (keys, traverser);
            held.add(size_bytes(&row));
            rows.push(row);
            if rows.len() / 2 > wanted {
                sorter.sort(&mut rows);
                rows.drain(wanted..).for_each(|row| held.remove(size_bytes(&row)));
                has_cutoff = true;
            }
        }
        sorter.sort(&mut rows);
        Ok(rows.into_iter().map(|(_, traverser)| traverser).collect())
    })
}

fn order_members(collection: &Object, sorter: &mut Sorter, cx: &mut Context) -> Result<Object> {
    if !matches!(collection, Object::List(_) | Object::Set(_) | Object::Bag(_) | Object::Map(_) | Object::Tree(_)) {
        return Ok(collection.clone());
    }
    let mut rows = Vec::new();
    for member in collection.unfolded().iter() {
        let traverser = cx.traverser(member.clone());
        rows.extend(sorter.keys(&traverser, cx)?.map(|keys| (keys, traverser)));
        cx.tick(1)?;
    }
    sorter.sort(&mut rows);
    let members = rows.into_iter().map(|(_, traverser)| traverser.object);
    if collection.as_map().is_none() {
        return Ok(members.collect());
    }
    let pairs = members.filter_map(|member| match member {
        Object::Entry(entry) => Some((entry[0].clone(), entry[1].clone())),
        _ => None,
    });
    Ok(pairs.collect::<Map>().into())
}
