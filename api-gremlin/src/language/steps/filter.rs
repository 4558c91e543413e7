//! Steps that let a traverser through or stop it.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::Built;
use super::select::Span;
use crate::error::{Error, Fault, Result};
use crate::language::plan::{Builder, Hint, Step, prefix_form};
use crate::language::traversal::{By, Context, Held, History, Operator, Traverser, Upstream, operators};
use crate::object::{Bytecode, Instruction, Object, Predicate, Set};

pub fn pass_or_discard(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    let passes = step.is("identity");
    operators::filter(move |_, _| Ok(passes))
}

pub fn connective(builder: &mut Builder, step: &Step) -> Built {
    // The first test whose outcome is `decisive` settles it, with `verdict`.
    let (decisive, verdict) = match (step.name.as_str(), step.args.as_slice()) {
        ("filter", [Object::Predicate(_)]) => return is(builder, step),
        ("filter", [_]) | ("and", _) => (false, false),
        ("not", [_]) => (true, false),
        ("or", _) => (true, true),
        _ => return Err(step.unfit()),
    };
    let mut tests = builder.children(&step.args)?;
    operators::filter(move |traverser, cx| {
        for test in &mut tests {
            if test.passes(traverser, cx)? == decisive {
                return Ok(verdict);
            }
        }
        Ok(!verdict)
    })
}

pub fn is(builder: &mut Builder, step: &Step) -> Built {
    let [wanted] = step.args.as_slice() else { return Err(step.unfit()) };
    let predicate = builder.predicate(wanted)?;
    operators::filter(move |traverser, _| Ok(predicate.test(&traverser.object)))
}

pub fn quantifier(builder: &mut Builder, step: &Step) -> Built {
    let predicate = match step.args.as_slice() {
        // Up to TinkerPop 3.7, this was the name of `discard()`.
        [] if step.is("none") => return operators::filter(|_, _| Ok(false)),
        [predicate @ Object::Predicate(_)] => builder.predicate(predicate)?,
        _ => return Err(step.unfit()),
    };
    let (sought, if_found) = (!step.is("all"), step.is("any"));
    operators::filter(move |traverser, _| {
        let members = traverser.object.members();
        Ok(members.is_some_and(|members| members.iter().any(|member| predicate.test(member) == sought) == if_found))
    })
}

pub fn where_(builder: &mut Builder, step: &Step) -> Built {
    let (start, predicate) = match step.args.as_slice() {
        [Object::Traversal(pattern)] if step.modulators("by").next().is_none() => {
            let mut test = builder.child(&resolve_labels(pattern))?;
            return operators::filter(move |traverser, cx| test.passes(traverser, cx));
        }
        [Object::Predicate(predicate)] => (None, predicate.contents.clone()),
        [start @ Object::String(_), Object::Predicate(predicate)] => (Some(start.clone()), predicate.contents.clone()),
        _ => return Err(step.unfit()),
    };
    let mut ring = builder.ring(step)?;
    operators::filter(move |traverser, cx| {
        let subject = match &start {
            Some(name) => cx.required(traverser, name)?,
            None => traverser.object.clone(),
        };
        let Some(subject) = ring.at(0).of_object(&subject, cx)? else { return Ok(false) };
        let (mut turn, mut is_productive) = (0, true);
        let resolved = predicate.map_operands(&mut |names, is_collection| {
            turn += 1;
            let mut values = Vec::new();
            for name in names.unfolded().iter() {
                let value = ring.at(turn).of_object(&cx.required(traverser, name)?, cx)?;
                is_productive &= value.is_some();
                values.extend(value);
            }
            Ok(if is_collection && values.len() != 1 { values.into() } else { values.pop().into() })
        })?;
        Ok(is_productive && resolved.test(&subject))
    })
}

/// In a `where`, a leading `as('a')` means "start from a" and a trailing `as('b')` means "end at b".
pub fn resolve_labels(pattern: &Bytecode) -> Object {
    let mut steps = prefix_form(&pattern.steps).map_or_else(|| pattern.steps.clone(), |connective| vec![connective]);
    match steps.first_mut() {
        Some(first) if first.name == "as" => first.name = "select".into(),
        Some(first) if matches!(first.name.as_str(), "and" | "or" | "not") => {
            for arg in &mut first.args {
                *arg = arg.as_traversal().map_or_else(|| arg.clone(), resolve_labels);
            }
        }
        _ => {}
    }
    if let Some(last) = steps.last_mut().filter(|last| last.name == "as")
        && let [label] = last.args.as_slice()
    {
        *last = Instruction::new("where", [Predicate::eq(label.clone()).into()]);
    }
    Bytecode::anonymous(steps).into()
}

pub fn path_filter(builder: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    let (span, mut ring, wants_simple) = (Span::of(step)?, builder.ring(step)?, step.is("simplePath"));
    let is_plain = span.is_whole() && ring.is_identity();
    // The neighbours of one vertex come in a row, and share their history.
    let mut simple_history = History::default();
    operators::filter(move |traverser, cx| {
        if is_plain && traverser.history == simple_history {
            return Ok(simple_history.visits().all(|visit| *visit != traverser.object) == wants_simple);
        }
        if is_plain && let Some(is_simple) = is_short_path_simple(traverser) {
            if is_simple {
                simple_history = traverser.history.clone();
            }
            return Ok(is_simple == wants_simple);
        }
        let mut objects = span.path(traverser)?.objects;
        cx.tick(objects.len() as u64)?;
        Ok(ring.apply(&mut objects, cx)? && (HashSet::from_iter(&objects).len() == objects.len()) == wants_simple)
    })
}

/// Compares every pair, which beats hashing for the few steps that most paths have. `None` for a longer path.
fn is_short_path_simple(traverser: &Traverser) -> Option<bool> {
    let mut seen = [&traverser.object; 12];
    for (at, visit) in traverser.history.visits().enumerate() {
        if seen[..=at].contains(&visit) {
            return Some(false);
        }
        *seen.get_mut(at + 1)? = visit;
    }
    Some(true)
}

pub fn dedup(builder: &mut Builder, step: &Step) -> Built {
    let (is_local, labels) = step.scoped_args();
    if is_local {
        return operators::convert(|object| Ok(object.unfolded().iter().cloned().collect::<Set>().into()));
    }
    if matches!(step.hint, Hint::AlreadyDistinct) {
        return operators::filter(|traverser, _| {
            traverser.bulk = 1;
            Ok(true)
        });
    }
    let labels = step.names(labels)?.into_iter().map(Object::from).collect();
    Ok(Box::new(Dedup { labels, by: builder.only_by(step)?, seen: HashSet::default(), held: Held::default() }))
}

struct Dedup {
    labels: Vec<Object>,
    by: By,
    seen: HashSet<Object>,
    held: Held,
}

impl Dedup {
    fn key(&mut self, traverser: &Traverser, cx: &mut Context) -> Result<Option<Object>> {
        if self.labels.is_empty() {
            return self.by.of(traverser, cx);
        }
        self.labels.iter().map(|label| self.by.of_object(&cx.required(traverser, label)?, cx)).collect()
    }
}

impl Operator for Dedup {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        while let Some(traverser) = input.next(cx)? {
            let Some(key) = self.key(&traverser, cx)? else { continue };
            let bytes = key.extent().bytes;
            if self.seen.insert(key) {
                self.held.add(bytes);
                return Ok(Some(Traverser { bulk: 1, ..traverser }));
            }
        }
        Ok(None)
    }

    fn reset(&mut self) {
        self.seen.clear();
        self.held.clear();
    }
}

pub fn time_limit(_: &mut Builder, step: &Step) -> Built {
    let [millis] = step.args.as_slice() else { return Err(step.unfit()) };
    let limit = Duration::from_millis(millis.as_i64().ok_or_else(|| step.unfit())?.max(0) as u64);
    Ok(Box::new(TimeLimit { limit, started: None }))
}

struct TimeLimit {
    limit: Duration,
    started: Option<Instant>,
}

impl Operator for TimeLimit {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        let is_over = self.started.get_or_insert_with(Instant::now).elapsed() >= self.limit;
        if is_over { Ok(None) } else { input.next(cx) }
    }

    fn reset(&mut self) {
        self.started = None;
    }
}

pub fn fail(_: &mut Builder, step: &Step) -> Built {
    let message = step.names(&step.args)?.pop().unwrap_or_else(|| "fail() step triggered".into());
    operators::filter(move |_, _| Err(Error::new(Fault::FailStep, message.as_str())))
}
