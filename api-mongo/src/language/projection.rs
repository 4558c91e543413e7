//! Projections: `$project`, `$addFields`, `$unset`, and the projection of `find`.

use std::sync::Arc;

use orrery_core::value::{Record, RecordRef, Text, Value, ValueRef};

use super::context::Context;
use super::document::{Document, Root};
use super::expression::Expression;
use super::filter::Matcher;
use super::path::FieldPath;
use super::types::{AsBson, Bson, record};
use crate::error::{Result, bail, error};
use crate::mapping;

pub struct Projection {
    mode: Mode,
    fields: Tree,
    /// Cuts to the arrays of a `find`, made after the rest.
    cuts: Vec<(FieldPath, Cut)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Include,
    Exclude,
    Add,
}

#[derive(Default)]
struct Tree(Vec<(Text, Node)>);

enum Node {
    /// Included or excluded, as the mode says.
    Named,
    Computed(Expression),
    Nested(Tree),
}

enum Cut {
    Slice {
        skip: i64,
        limit: usize,
    },
    /// Keeps the first element that the filter matches, and drops the field if there is none.
    ElementMatch(Box<Matcher>),
    /// Keeps the element that the query matched.
    Positional(Arc<Matcher>),
}

impl Projection {
    pub fn for_stage(spec: &Record, context: &Context) -> Result<Projection> {
        Builder::new(context, None).build(spec)
    }

    pub fn for_find(spec: &Record, query: &Arc<Matcher>, context: &Context) -> Result<Projection> {
        Builder::new(context, Some(query)).build(spec)
    }

    pub fn adding(spec: &Record, context: &Context) -> Result<Projection> {
        let builder = Builder { mode: Some(Mode::Add), ..Builder::new(context, None) };
        builder.build(spec).map_err(|error| error.renumbered(31249, 40176).renumbered(31250, 40176))
    }

    pub fn apply(&self, document: Document) -> Result<Document> {
        let mut computed = Vec::new();
        self.fields.evaluate(&document, &mut computed)?;
        let positions = self.cuts.iter().map(|(_, cut)| cut.position(&document)).collect::<Result<Vec<_>>>()?;
        let mut projected = match (self.mode, document.root()) {
            (Mode::Include, root) => document.replaced(self.fields.pick_top(root)),
            (Mode::Exclude, _) => document.edit(|record| self.fields.remove(record)),
            (Mode::Add, _) => document,
        };
        if !computed.is_empty() {
            projected = projected.edit(|record| self.fields.assign(record, &mut computed.iter()));
        }
        for ((path, cut), position) in self.cuts.iter().zip(positions) {
            projected = projected.edit(|record| cut.apply(record, &path.0, position));
        }
        Ok(projected)
    }
}

impl Tree {
    fn get(&self, name: &str) -> Option<&Node> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, node)| node)
    }

    fn insert(&mut self, path: &FieldPath, steps: &[Text], node: Node) -> Result<()> {
        let (step, rest) = steps.split_first().expect("a path has a step");
        let child = match self.0.iter().position(|(known, _)| known == step) {
            None if rest.is_empty() => {
                self.0.push((step.clone(), node));
                return Ok(());
            }
            None => &mut self.0.push_mut((step.clone(), Node::Nested(Tree::default()))).1,
            Some(_) if rest.is_empty() => bail!(31250, "Path collision at {path}"),
            Some(at) => &mut self.0[at].1,
        };
        match child {
            Node::Nested(tree) => tree.insert(path, rest, node),
            _ => bail!(31249, "Path collision at {path} remaining portion {}", rest.join(".")),
        }
    }

    fn computed_count(&self) -> usize {
        let count = |(_, node): &(Text, Node)| match node {
            Node::Named => 0,
            Node::Computed(_) => 1,
            Node::Nested(tree) => tree.computed_count(),
        };
        self.0.iter().map(count).sum()
    }

    /// Every expression sees the document as it came in, so all are evaluated before any is assigned.
    fn evaluate(&self, document: &Document, values: &mut Vec<Option<Value>>) -> Result<()> {
        self.0.iter().try_for_each(|(_, node)| match node {
            Node::Named => Ok(()),
            Node::Computed(expression) => expression.evaluate(document)?.into_bounded().map(|value| values.push(value)),
            Node::Nested(tree) => tree.evaluate(document, values),
        })
    }

    fn assign(&self, record: &mut Record, values: &mut std::slice::Iter<'_, Option<Value>>) {
        for (name, node) in &self.0 {
            match node {
                Node::Computed(_) => match values.next() {
                    Some(Some(value)) => record.set(name, value.clone()),
                    _ => drop(record.remove(name)),
                },
                Node::Nested(tree) if let count @ 1.. = tree.computed_count() => {
                    let at = record.position(name).unwrap_or(record.len());
                    record.0.extend((at == record.len()).then(|| (name.clone(), Value::Null)));
                    tree.assign_within(&mut record.0[at].1, values);
                    values.nth(count - 1);
                }
                _ => {}
            }
        }
    }

    fn assign_within(&self, value: &mut Value, values: &std::slice::Iter<'_, Option<Value>>) {
        match value {
            Value::Record(record) => self.assign(record, &mut values.clone()),
            Value::Sequence(elements) => elements.iter_mut().for_each(|element| self.assign_within(element, values)),
            _ => {
                *value = Record::new().into();
                self.assign_within(value, values);
            }
        }
    }

    /// Reads a stored item in place, so that fields which are left out cost nothing.
    fn pick_top(&self, root: Root<'_>) -> Record {
        let Root::Stored(body, _) = root else { return self.pick(root.whole()) };
        let fields = body.iter().filter_map(|(name, value)| {
            let name = mapping::shown_name(name);
            let node = self.get(&name)?;
            Some((name, node.pick(mapping::show(value).view())?))
        });
        fields.collect()
    }

    fn pick(&self, record: RecordRef<'_>) -> Record {
        record.iter().filter_map(|(name, value)| Some((name, self.get(name)?.pick(value)?))).collect()
    }

    fn remove(&self, record: &mut Record) {
        record.0.retain_mut(|(name, value)| match self.get(name) {
            Some(Node::Nested(tree)) => {
                tree.remove_within(value);
                true
            }
            node => !matches!(node, Some(Node::Named)),
        });
    }

    fn remove_within(&self, value: &mut Value) {
        match value {
            Value::Record(record) => self.remove(record),
            Value::Sequence(elements) => elements.iter_mut().for_each(|element| self.remove_within(element)),
            _ => {}
        }
    }
}

impl Node {
    fn pick(&self, value: ValueRef<'_>) -> Option<Value> {
        match (self, value) {
            (Node::Named, _) => Some(value.into()),
            (Node::Nested(tree), ValueRef::Record(record)) => Some(tree.pick(record).into()),
            (Node::Nested(_), ValueRef::Sequence(elements)) => {
                Some(Value::Sequence(elements.iter().filter_map(|element| self.pick(element)).collect()))
            }
            // An atom keeps its place if computed fields are about to turn it into an object.
            (Node::Nested(tree), _) => (tree.computed_count() > 0).then_some(Value::Null),
            (Node::Computed(_), _) => None,
        }
    }
}

impl Cut {
    fn position(&self, document: &Document) -> Result<Option<usize>> {
        match self {
            Cut::Slice { .. } => Ok(None),
            Cut::ElementMatch(matcher) => matcher.matched_position(document.root()),
            Cut::Positional(query) => query
                .matched_position(document.root())?
                .map(Some)
                .ok_or_else(|| error!(51246, "positional operator '.$' couldn't find a matching element in the array")),
        }
    }

    fn apply(&self, record: &mut Record, steps: &[Text], position: Option<usize>) {
        let Some((step, rest)) = steps.split_first() else { return };
        if let Cut::ElementMatch(_) = self {
            // The field moves to the end.
            if let (Some(Value::Sequence(mut elements)), Some(position)) = (record.remove(step), position) {
                record.push(step.clone(), vec![elements.swap_remove(position)]);
            }
            return;
        }
        match (self, record.get_mut(step)) {
            (_, Some(Value::Record(child))) => self.apply(child, rest, position),
            (Cut::Slice { skip, limit }, Some(Value::Sequence(elements))) if rest.is_empty() => {
                let (length, distance) = (elements.len(), skip.unsigned_abs() as usize);
                elements.drain(..if *skip < 0 { length.saturating_sub(distance) } else { length.min(distance) });
                elements.truncate(*limit);
            }
            (Cut::Slice { .. }, Some(Value::Sequence(elements))) => {
                for element in elements {
                    if let Value::Record(child) = element {
                        self.apply(child, rest, position);
                    }
                }
            }
            (_, Some(Value::Sequence(elements))) => {
                *elements = position.and_then(|position| elements.get(position).cloned()).into_iter().collect();
            }
            _ => {}
        }
    }
}

struct Builder<'a> {
    context: &'a Context,
    /// The filter of a `find`, whose projection has more operators.
    query: Option<&'a Arc<Matcher>>,
    mode: Option<Mode>,
    keeps_id: Option<bool>,
    fields: Tree,
    cuts: Vec<(FieldPath, Cut)>,
}

impl<'a> Builder<'a> {
    fn new(context: &'a Context, query: Option<&'a Arc<Matcher>>) -> Builder<'a> {
        Builder { context, query, mode: None, keeps_id: None, fields: Tree::default(), cuts: Vec::new() }
    }

    fn build(mut self, spec: &Record) -> Result<Projection> {
        spec.iter().try_for_each(|(name, value)| self.add(name, value))?;
        let mode = self.mode.unwrap_or(if self.keeps_id == Some(true) { Mode::Include } else { Mode::Exclude });
        let names_id = match (mode, self.keeps_id) {
            (Mode::Include, None) => self.fields.get("_id").is_none(),
            (Mode::Include, Some(keeps)) => keeps,
            (_, keeps) => keeps == Some(false),
        };
        if names_id {
            self.fields.0.push(("_id".into(), Node::Named));
        }
        if mode == Mode::Exclude {
            // A sliced array was entered as an included field, to find collisions.
            self.cuts.iter().for_each(|(path, _)| forget(&mut self.fields, &path.0));
        }
        Ok(Projection { mode, fields: self.fields, cuts: self.cuts })
    }

    fn add(&mut self, name: &str, spec: &Value) -> Result<()> {
        if let (Some(array), Some(query)) = (name.strip_suffix(".$"), self.query) {
            if !spec.bson().is_truthy() {
                bail!(31395, "Cannot exclude array elements with the positional operator.");
            }
            if self.cuts.iter().any(|(_, cut)| matches!(cut, Cut::Positional(_))) {
                bail!(31276, "Cannot specify more than one positional projection per query.");
            }
            self.settle(Mode::Include, name, 31253)?;
            return self.cut(FieldPath::checked(array)?, Cut::Positional(query.clone()));
        }
        let (path, is_adding) = (FieldPath::checked(name)?, self.mode == Some(Mode::Add));
        let node = match (spec, spec.view().as_record().and_then(|spec| spec.iter().next())) {
            (Value::Record(_), None) if !is_adding => {
                bail!(51270, "An empty sub-projection is not a valid value: {name}")
            }
            (Value::Record(nested), Some((first, _))) if !first.starts_with('$') => {
                return nested.iter().try_for_each(|(field, spec)| self.add(&format!("{name}.{field}"), spec));
            }
            (_, Some(("$slice", range))) if let Some(cut) = self.query.and_then(|_| slice(range)) => {
                // mongod tries a slice that collides as the expression of that name, and reports that failure.
                let code =
                    if self.mode == Some(Mode::Exclude) { Some(31252) } else { range.is_number().then_some(28667) };
                return self
                    .cut(path, cut)
                    .map_err(|error| code.into_iter().fold(error, |error, code| error!((code), "{error}")));
            }
            (_, Some(("$elemMatch", condition))) if self.query.is_some() => {
                if path.0.len() > 1 {
                    bail!(31275, "Cannot use $elemMatch projection on a nested field.");
                }
                let filter = Record::new().with(name, record! { "$elemMatch": condition });
                self.mode.get_or_insert(Mode::Include);
                return self.cut(path, Cut::ElementMatch(Box::new(Matcher::parse(&filter, self.context)?)));
            }
            _ if !is_adding && (spec.view().is_number() || spec.view().as_bool().is_some()) => {
                match spec.bson().is_truthy() {
                    keeps if path.is_id() => {
                        self.keeps_id = Some(keeps);
                        return Ok(());
                    }
                    true => self.settle(Mode::Include, name, 31253)?,
                    false => self.settle(Mode::Exclude, name, 31254)?,
                }
                Node::Named
            }
            (_, first) => {
                let expression = Expression::parse(spec, self.context);
                let expression =
                    expression.map_err(|error| if is_adding { error } else { error.renumbered(168, 31325) })?;
                let is_meta = matches!(expression, Expression::TextScore);
                if !is_adding && !(is_meta && (self.query.is_some() || self.mode.is_some())) {
                    self.settle(Mode::Include, name, if first.is_some() { 31252 } else { 31310 })?;
                }
                Node::Computed(expression)
            }
        };
        self.fields.insert(&path, &path.0, node)
    }

    fn cut(&mut self, path: FieldPath, cut: Cut) -> Result<()> {
        self.fields.insert(&path, &path.0, Node::Named)?;
        self.cuts.push((path, cut));
        Ok(())
    }

    fn settle(&mut self, mode: Mode, name: &str, code: i32) -> Result<()> {
        match (*self.mode.get_or_insert(mode), mode) {
            (Mode::Exclude, Mode::Include) => {
                bail!((code), "Cannot do inclusion on field {name} in exclusion projection")
            }
            (Mode::Include, Mode::Exclude) => {
                bail!((code), "Cannot do exclusion on field {name} in inclusion projection")
            }
            _ => Ok(()),
        }
    }
}

fn forget(tree: &mut Tree, steps: &[Text]) {
    tree.0.retain_mut(|(name, node)| match node {
        _ if *name != steps[0] => true,
        Node::Nested(tree) => {
            forget(tree, &steps[1..]);
            true
        }
        _ => false,
    });
}

/// Reads `n` or `[skip, limit]`. Anything else is the `$slice` expression.
fn slice(range: ValueRef<'_>) -> Option<Cut> {
    let whole = |value: ValueRef<'_>| value.as_f64().map(|number| number as i64);
    match range.bson() {
        Bson::Array(parts) if parts.len() == 2 => {
            let limit = whole(parts.get(1)?).filter(|limit| *limit > 0)?;
            Some(Cut::Slice { skip: whole(parts.get(0)?)?, limit: limit as usize })
        }
        _ => whole(range).map(|count| Cut::Slice { skip: count.min(0), limit: count.unsigned_abs() as usize }),
    }
}
