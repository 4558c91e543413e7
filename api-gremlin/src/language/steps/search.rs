//! Where traversals start, `V`, `E` and `inject`, and the `has` steps that narrow a search.

use foldhash::HashMap;

use super::Built;
use crate::error::{Error, Result};
use crate::graph::{Cursor, Kind, Search, Subject, Test};
use crate::language::Dialect;
use crate::language::plan::{Builder, Hint, Step};
use crate::language::traversal::{Context, Held, Operator, Traverser, Upstream, operators};
use crate::object::{Bytecode, Instruction, Object, Predicate, Set, Text, Token};

pub fn search(builder: &mut Builder, step: &Step) -> Built {
    let kind = if step.is("V") { Kind::Vertex } else { Kind::Edge };
    if !step.args.is_empty() {
        return by_ids(builder, step, kind);
    }
    let mut search = Search::new(kind, Vec::new());
    if let Hint::Search { filters, keys, at_most } = &step.hint {
        for filter in filters.iter().filter(|filter| !filter.args.iter().any(|arg| arg.as_traversal().is_some())) {
            search.tests.extend(tests_of(builder, filter)?);
        }
        let tested = search
            .tests
            .iter()
            .filter_map(|test| if let Subject::Property(key) = &test.subject { Some(key) } else { None });
        search.keys = keys.as_ref().map(|keys| keys.iter().chain(tested).cloned().collect());
        search.limit = *at_most;
    }
    Ok(Box::new(Scan { search, running: None, needs_guard: false }))
}

struct Scan {
    search: Search,
    running: Option<(Traverser, Cursor)>,
    /// In a traversal that writes, true until the running search has found an element that passes its tests.
    needs_guard: bool,
}

impl Operator for Scan {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        loop {
            if let Some((parent, cursor)) = &mut self.running
                && let Some(element) = cx.graph.next_found(cursor)?
            {
                self.needs_guard = self.needs_guard && !cx.graph.passes(&element, &self.search.tests)?;
                return Ok(Some(parent.child(element)));
            }
            if self.running.take().is_some() && self.needs_guard {
                cx.graph.guard_absence(&self.search)?;
            }
            let Some(mut parent) = input.next(cx)? else { return Ok(None) };
            parent.depart(cx);
            self.needs_guard = cx.writes && !self.search.tests.is_empty();
            self.running = Some((parent, cx.graph.search(&self.search)?));
        }
    }

    fn reset(&mut self) {
        self.running = None;
    }
}

fn by_ids(builder: &mut Builder, step: &Step, kind: Kind) -> Built {
    let takes_pairs = builder.cx.dialect == Dialect::Cosmos && builder.cx.graph.is_partitioned();
    let mut addresses: Vec<(Text, Option<Object>)> = Vec::new();
    let mut pending: Vec<Object> = step.args.iter().rev().cloned().collect();
    while let Some(arg) = pending.pop() {
        match arg.members().as_deref() {
            Some([partition, id]) if takes_pairs && id.members().is_none() => {
                addresses.push((builder.cx.graph.id(id)?, Some(partition.clone())));
            }
            Some(members) => pending.extend(members.iter().rev().cloned()),
            None if arg.is_null() => {}
            None => addresses.push((builder.cx.graph.id(&arg).map_err(|_| step.unfit())?, None)),
        }
    }
    operators::flat_map(move |_, cx, found| {
        for (id, partition) in &addresses {
            found.extend(cx.graph.find(kind, id, partition.as_ref())?);
        }
        Ok(())
    })
}

pub fn inject(builder: &mut Builder, step: &Step) -> Built {
    if builder.place.runs_in_rounds {
        return Err(Error::invalid("The parent of inject()-step can not be repeat()-step"));
    }
    let objects = step.args.iter().map(|arg| builder.constant(arg)).collect::<Result<_>>()?;
    Ok(Box::new(Inject { objects, injected: 0 }))
}

struct Inject {
    objects: Vec<Object>,
    injected: usize,
}

impl Operator for Inject {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        // The injected objects go first, except that a child traversal's own start is ahead of them.
        if input.is_start() || self.injected == self.objects.len() {
            while let Some(traverser) = input.next(cx)? {
                if !traverser.is_origin {
                    return Ok(Some(traverser));
                }
            }
        }
        let object = self.objects.get(self.injected).inspect(|_| self.injected += 1);
        Ok(object.map(|object| cx.traverser(object.clone())))
    }

    fn reset(&mut self) {
        self.injected = 0;
    }
}

pub fn has(builder: &mut Builder, step: &Step) -> Built {
    if let [key, traversal @ Object::Traversal(_)] = step.args.as_slice() {
        let read = match key {
            Object::Token(token) => Instruction::new(token.name(), []),
            _ => Instruction::new("values", [key.clone()]),
        };
        let steps = [read, Instruction::new("filter", [traversal.clone()])];
        let mut test = builder.child(&Bytecode::anonymous(steps).into())?;
        return operators::filter(move |traverser, cx| test.passes(traverser, cx));
    }
    let (tests, wanted) = (tests_of(builder, step)?, !step.is("hasNot"));
    let passes = move |element: &Object, cx: &mut Context| cx.graph.passes(element, &tests).map(|all| all == wanted);
    if !builder.place.is_inside_loop || builder.cx.writes {
        return operators::filter(move |traverser, cx| passes(&traverser.object, cx));
    }
    // A loop comes back to the same vertices over and over.
    let (mut verdicts, mut held) = (HashMap::<u64, bool>::default(), Held::default());
    operators::filter(move |traverser, cx| match traverser.object {
        Object::Vertex(vertex) => match verdicts.get(&vertex) {
            Some(verdict) => Ok(*verdict),
            None => {
                held.add(size_of::<(u64, bool)>() as u64);
                passes(&traverser.object, cx).inspect(|verdict| _ = verdicts.insert(vertex, *verdict))
            }
        },
        _ => passes(&traverser.object, cx),
    })
}

/// What a `has` step demands, all of it.
fn tests_of(builder: &mut Builder, step: &Step) -> Result<Vec<Test>> {
    let dialect = builder.cx.dialect;
    let subject = |key: &Object| -> Result<Subject> {
        match key.as_str().and_then(|key| dialect.token_for_key(key)).or(key.as_token()) {
            Some(Token::Id) => Ok(Subject::Id),
            Some(Token::Label) => Ok(Subject::Label),
            Some(Token::Key) => Ok(Subject::Key),
            Some(Token::Value) => Ok(Subject::Value),
            _ => Ok(Subject::Property(step.names(std::slice::from_ref(key))?.pop().ok_or_else(|| step.unfit())?)),
        }
    };
    let anything = || Object::from(Predicate::And(Vec::new()));
    let one_of = |args: &[Object]| match args {
        [only @ (Object::Predicate(_) | Object::String(_))] => only.clone(),
        _ => Predicate::within(&args.iter().flat_map(|arg| arg.unfolded().into_owned()).collect::<Vec<_>>()).into(),
    };
    let demands = match (step.name.as_str(), step.args.as_slice()) {
        ("has" | "hasNot", [key]) => vec![(subject(key)?, anything())],
        ("has", [key, value]) => vec![(subject(key)?, value.clone())],
        ("has", [label, key, value]) => vec![(Subject::Label, label.clone()), (subject(key)?, value.clone())],
        ("hasId", args @ [_, ..]) => vec![(Subject::Id, one_of(args))],
        ("hasLabel", args @ [_, ..]) => vec![(Subject::Label, one_of(args))],
        ("hasKey", args @ [_, ..]) => vec![(Subject::Key, one_of(args))],
        ("hasValue", [value]) => vec![(Subject::Value, value.clone())],
        ("hasValue", args @ [_, ..]) => vec![(Subject::Value, Predicate::within(args).into())],
        _ => return Err(step.unfit()),
    };
    let test = |(subject, wanted)| {
        let mut predicate = builder.predicate(&wanted)?;
        if subject == Subject::Id {
            predicate = with_text_ids(&predicate, builder.cx)?;
        }
        Ok::<_, Error>(Test { subject, predicate })
    };
    demands.into_iter().map(test).collect()
}

/// Ids are text, so `hasId(1)` and `hasId(vertex)` have to compare text.
fn with_text_ids(predicate: &Predicate, cx: &mut Context) -> Result<Predicate> {
    predicate.map_operands(&mut |operand, is_collection| {
        let mut text = |id: &Object| if id.is_null() { Ok(Object::Null) } else { cx.graph.id(id).map(Object::from) };
        if is_collection {
            Ok(operand.unfolded().iter().map(text).collect::<Result<Set>>()?.into())
        } else {
            text(operand)
        }
    })
}
