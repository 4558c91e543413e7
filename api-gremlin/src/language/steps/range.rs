//! Taking part of a stream, or part of a collection.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::Built;
use crate::error::{Error, Result};
use crate::language::Dialect;
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Context, Held, LoopFrame, Operator, Traverser, Upstream, counted, operators};
use crate::object::{Map, Object, Set};

/// The positions that a global `limit`, `range` or `skip` keeps.
pub fn range_of(step: &Step) -> Option<Range<u64>> {
    positions(step).ok().filter(|_| !step.scoped_args().0)
}

fn positions(step: &Step) -> Result<Range<u64>> {
    let bounds: Option<Vec<i64>> = step.scoped_args().1.iter().map(Object::as_i64).collect();
    let (low, high) = match (step.name.as_str(), bounds.as_deref()) {
        ("limit", Some(&[high])) => (0, high),
        ("skip", Some(&[low])) => (low, -1),
        ("range", Some(&[low, high])) => (low, high),
        _ => return Err(step.unfit()),
    };
    if low != -1 && high != -1 && low > high {
        return Err(Error::invalid(format!("Not a legal range: [{low}, {high}]")));
    }
    Ok(low.max(0) as u64..u64::try_from(high).unwrap_or(u64::MAX))
}

pub fn range(builder: &mut Builder, step: &Step) -> Built {
    let positions = positions(step)?;
    if step.scoped_args().0 {
        let is_single = positions.end - positions.start == 1;
        return local_part(builder.cx.dialect, is_single, move |_| positions.clone());
    }
    Ok(Box::new(Take { positions, seen: 0, seen_by_round: builder.place.runs_in_rounds.then(HashMap::default) }))
}

/// The loop counts of a traverser.
type Round = (u32, Option<Rc<LoopFrame>>);

struct Take {
    positions: Range<u64>,
    seen: u64,
    /// Inside `repeat`, each round counts for itself.
    seen_by_round: Option<HashMap<Round, u64>>,
}

impl Operator for Take {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        // With a limit of zero, as in TinkerPop, the steps before it still run for one traverser.
        while self.seen < self.positions.end.max(1)
            && let Some(traverser) = input.next(cx)?
        {
            let seen = match &mut self.seen_by_round {
                Some(rounds) => rounds.entry((traverser.loops, traverser.frames.clone())).or_default(),
                None => &mut self.seen,
            };
            let first = std::mem::replace(seen, seen.saturating_add(traverser.bulk));
            let bulk = self.positions.end.min(*seen).saturating_sub(self.positions.start.max(first));
            if bulk > 0 {
                return Ok(Some(Traverser { bulk, ..traverser }));
            }
        }
        Ok(None)
    }

    fn reset(&mut self) {
        self.seen = 0;
        self.seen_by_round.iter_mut().for_each(HashMap::clear);
    }
}

/// Keeps the members of each collection at the positions that `pick` gives for its size.
fn local_part(dialect: Dialect, is_single: bool, pick: impl Fn(u64) -> Range<u64> + 'static) -> Built {
    operators::map(move |traverser, _| {
        let object = &traverser.object;
        let Range { start, end } = pick(object.size());
        let (skipped, taken) = (start as usize, (end - start) as usize);
        if let Object::Map(map) = object {
            return Ok(Some(
                Map::from_iter(map.iter().skip(skipped).take(taken).map(|(k, v)| (k.clone(), v.clone()))).into(),
            ));
        }
        let Some(members) = object.members() else { return Ok(Some(object.clone())) };
        let mut part = members.iter().skip(skipped).take(taken).cloned();
        Ok(match object {
            _ if is_single && dialect == Dialect::Cosmos => part.next(),
            Object::Set(_) => Some(part.collect::<Set>().into()),
            _ => Some(part.collect()),
        })
    })
}

fn amount(step: &Step, default: Option<u64>) -> Result<u64> {
    let amount = match step.scoped_args().1 {
        [] => default,
        [amount] => amount.as_i64().and_then(|amount| amount.try_into().ok()),
        _ => None,
    };
    amount.ok_or_else(|| step.unfit())
}

pub fn tail(builder: &mut Builder, step: &Step) -> Built {
    let amount = amount(step, Some(1))?;
    if step.scoped_args().0 {
        return local_part(builder.cx.dialect, amount == 1, move |size| size.saturating_sub(amount)..size);
    }
    operators::barrier(move |input, cx| {
        let (mut latest, mut total, mut held) = (VecDeque::<Traverser>::new(), 0u64, Held::default());
        while let Some(traverser) = input.next(cx)? {
            total += counted(traverser.bulk)?;
            held.add(traverser.size_bytes());
            latest.push_back(traverser);
            while total > amount
                && let Some(oldest) = latest.front_mut()
            {
                let surplus = oldest.bulk.min(total - amount);
                (oldest.bulk, total) = (oldest.bulk - surplus, total - surplus);
                if oldest.bulk == 0 {
                    held.remove(oldest.size_bytes());
                    latest.pop_front();
                }
            }
        }
        Ok(latest.into_iter().collect())
    })
}

pub fn sample(builder: &mut Builder, step: &Step) -> Built {
    let (amount, mut random) = (amount(step, None)? as usize, builder.random());
    if step.scoped_args().0 {
        return operators::convert(move |object| {
            if object.size() <= amount as u64 {
                return Ok(object.clone());
            }
            let mut left: Vec<usize> = (0..object.size() as usize).collect();
            let picked = (0..amount).map(|_| left.swap_remove(random.below(left.len())));
            Ok(match object.as_map() {
                Some(map) => picked
                    .filter_map(|at| map.get_index(at))
                    .map(|(k, v)| (k.clone(), v.clone()))
                    .collect::<Map>()
                    .into(),
                None => {
                    let members = object.unfolded();
                    picked.map(|at| members[at].clone()).collect()
                }
            })
        });
    }
    let mut weigh = step.modulators("by").next().map(|_| builder.only_by(step)).transpose()?;
    // Each traverser rings after a random time that is shorter the more it weighs; the first to ring are the sample.
    operators::barrier(move |input, cx| {
        let (mut rung, mut held) = (Vec::<(f64, Traverser)>::new(), Held::default());
        let keep_first = |rung: &mut Vec<(f64, Traverser)>| {
            rung.sort_by(|a, b| a.0.total_cmp(&b.0));
            rung.truncate(amount);
        };
        while let Some(traverser) = input.next(cx)? {
            let Some(weight) = weigh.as_mut().map_or(Ok(Some(1.into())), |by| by.of(&traverser, cx))? else { continue };
            let weight = weight.as_f64().ok_or_else(|| Error::wrong_input("sample().by", "a number", &weight))?;
            let mut time = 0.0;
            for silent in (1..=traverser.bulk).rev().take(amount) {
                time -= (1.0 - random.fraction()).ln() / (weight * silent as f64);
                if rung.len() < amount {
                    held.add(2 * traverser.size_bytes());
                }
                rung.push((time, traverser.single()));
                cx.tick(1)?;
            }
            if rung.len() / 2 > amount {
                keep_first(&mut rung);
            }
        }
        keep_first(&mut rung);
        Ok(rung.into_iter().map(|(_, traverser)| traverser).collect())
    })
}

pub fn coin(builder: &mut Builder, step: &Step) -> Built {
    /// From this bulk on, the expected number of heads stands in for tossing.
    const MOST_TOSSES: u64 = 100;
    let [probability] = step.args.as_slice() else { return Err(step.unfit()) };
    let (probability, mut random) = (probability.as_f64().ok_or_else(|| step.unfit())?.min(1.0), builder.random());
    operators::filter(move |traverser, _| {
        traverser.bulk = match traverser.bulk {
            tosses @ ..MOST_TOSSES => (0..tosses).filter(|_| random.fraction() < probability).count() as u64,
            tosses => (tosses as f64 * probability).round() as u64,
        };
        Ok(traverser.bulk > 0)
    })
}
