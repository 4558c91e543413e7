//! Applies update operators: positional steps become real positions, then each path is walked and changed.

use std::borrow::Cow;

use orrery_core::value::{Record, Text, Value, ValueRef};

use super::modifier::Modifier;
use super::parse::{compare_paths, filter_name, is_dynamic};
use super::{Circumstances, Operators};
use crate::error::{Error, Result, bail, error};
use crate::language::path::{FieldPath, position};
use crate::language::types::AsBson;

/// The most nulls that setting an element past the end of an array may add.
const MAX_PADDING: usize = 1_500_000;

type Target<'a> = (Cow<'a, [Text]>, &'a Modifier);

impl Operators {
    pub(super) fn apply(&self, record: Record, circumstances: Circumstances) -> Result<Record> {
        let mut document = Value::Record(record);
        let targets = self.targets(&document, circumstances)?;
        let renamed = targets.iter().map(|(target, modifier)| match modifier {
            Modifier::RenameFrom(source) => renamed_value(&document, source, target),
            _ => Ok(None),
        });
        for ((path, modifier), renamed) in targets.iter().zip(renamed.collect::<Result<Vec<_>>>()?) {
            match (modifier, renamed) {
                (Modifier::SetOnInsert(_), _) if !circumstances.is_insert => {}
                (Modifier::RenameFrom(_), None) => {}
                (_, Some(value)) => self.change(&mut document, path, &Modifier::Set(value))?,
                (modifier, None) => self.change(&mut document, path, modifier)?,
            }
        }
        let Value::Record(record) = document else { unreachable!("a path has a step, so the top is never replaced") };
        Ok(record)
    }

    fn targets(&self, document: &Value, circumstances: Circumstances) -> Result<Vec<Target<'_>>> {
        let mut targets = Vec::with_capacity(self.changes.len());
        let mut any_dynamic = false;
        for change in &self.changes {
            if change.path.0.iter().any(|step| is_dynamic(step)) {
                any_dynamic = true;
                let mut found = |path: &[Text]| targets.push((path.to_vec().into(), &change.modifier));
                self.resolve(Some(document.view()), &change.path.0, circumstances, &mut Vec::new(), &mut found)?;
            } else {
                targets.push((Cow::Borrowed(&change.path.0[..]), &change.modifier));
            }
        }
        if any_dynamic {
            targets.sort_by(|left, right| compare_paths(&left.0, &right.0));
            if let Some([(path, _), _]) = targets.array_windows().find(|[first, second]| second.0.starts_with(&first.0))
            {
                bail!(ConflictingUpdateOperators, "Update created a conflict at '{}'", path.join("."));
            }
        }
        Ok(targets)
    }

    /// Finds every plain path that a path with `$`, `$[]` or `$[name]` stands for in this document.
    fn resolve(
        &self,
        value: Option<ValueRef<'_>>,
        steps: &[Text],
        circumstances: Circumstances,
        path: &mut Vec<Text>,
        found: &mut dyn FnMut(&[Text]),
    ) -> Result<()> {
        let Some((step, rest)) = steps.split_first() else {
            found(path);
            return Ok(());
        };
        let children: Vec<(Text, Option<ValueRef<'_>>)> = match (filter_name(step), value) {
            (Some(name), Some(ValueRef::Sequence(elements))) => {
                let matcher = self.array_filters.iter().find(|(known, _)| known == name);
                let mut children = Vec::new();
                for (index, element) in elements.iter().enumerate() {
                    let named = |(_, matcher): &(_, super::Matcher)| {
                        matcher.matches((&Record::new().with(name, element)).into())
                    };
                    if matcher.map_or(Ok(true), named)? {
                        children.push((index.to_string().into(), Some(element)));
                    }
                }
                children
            }
            (Some(_), None) => {
                bail!(
                    BadValue,
                    "The path '{}' must exist in the document in order to apply array updates.",
                    path.join(".")
                )
            }
            (Some(_), Some(_)) => bail!(BadValue, "Cannot apply array updates to non-array element {}", path.join(".")),
            (None, _) => {
                let step = match (step.as_str(), circumstances.position) {
                    ("$", Some(position)) => position.to_string().into(),
                    ("$", None) => {
                        bail!(BadValue, "The positional operator did not find the match needed from the query.")
                    }
                    _ => step.clone(),
                };
                let child = value.and_then(|value| child(value, &step));
                vec![(step, child)]
            }
        };
        for (step, child) in children {
            self.context.tick()?;
            path.push(step);
            self.resolve(child, rest, circumstances, path, found)?;
            path.pop();
        }
        Ok(())
    }

    fn change(&self, parent: &mut Value, steps: &[Text], modifier: &Modifier) -> Result<()> {
        let (step, rest) = steps.split_first().expect("a path has a step");
        let removes = matches!(modifier, Modifier::Unset | Modifier::RenameAway);
        let initial =
            || modifier.initial_value().map(|value| if rest.is_empty() { value } else { Record::new().into() });
        let is_new = child(parent.view(), step).is_none();
        let slot = match (&mut *parent, position(step)) {
            (Value::Record(record), _) => match record.position(step) {
                Some(at) if removes && rest.is_empty() => {
                    record.0.remove(at);
                    return Ok(());
                }
                Some(at) => &mut record.0[at].1,
                None if let Some(initial) = initial() => &mut record.0.push_mut((step.clone(), initial)).1,
                None => return Ok(()),
            },
            (Value::Sequence(elements), Some(index)) if index < elements.len() => &mut elements[index],
            (Value::Sequence(elements), Some(index)) => {
                let Some(initial) = initial() else { return Ok(()) };
                if index - elements.len() > MAX_PADDING {
                    bail!(34, "can't backfill more than {MAX_PADDING} elements");
                }
                elements.resize(index, Value::Null);
                elements.push_mut(initial)
            }
            _ if removes => return Ok(()),
            _ => return Err(not_viable(step, parent.view())),
        };
        match rest {
            // An array keeps its length, so that the positions of its other elements hold.
            [] if removes => *slot = Value::Null,
            [] if is_new && let Modifier::Increment(by) = modifier => *slot = (*by).into(),
            [] => modifier.change(step, slot, &self.context.collation)?,
            _ => self.change(slot, rest, modifier)?,
        }
        Ok(())
    }
}

fn child<'a>(parent: ValueRef<'a>, step: &str) -> Option<ValueRef<'a>> {
    match parent {
        ValueRef::Sequence(elements) => elements.get(position(step)?),
        _ => parent.get(step),
    }
}

fn not_viable(step: &str, parent: ValueRef<'_>) -> Error {
    error!(PathNotViable, "Cannot create field '{step}' in element {}", parent.bson())
}

/// The value that a `$rename` moves, if there is one. Neither of its ends may be inside an array.
fn renamed_value(document: &Value, source: &FieldPath, target: &[Text]) -> Result<Option<Value>> {
    let (mut value, mut in_array) = (document.view(), false);
    for step in &source.0 {
        in_array |= value.as_sequence().is_some();
        value = match (child(value, step), value) {
            (Some(child), _) => child,
            (None, ValueRef::Record(_)) => return Ok(None),
            (None, ValueRef::Sequence(_)) if position(step).is_some() => return Ok(None),
            (None, _) => return Err(not_viable(step, value)),
        };
    }
    let mut parents = target.iter().scan(Some(document.view()), |next, step| {
        let parent = (*next)?;
        *next = child(parent, step);
        Some(parent)
    });
    if in_array || parents.any(|parent| parent.as_sequence().is_some()) {
        bail!(BadValue, "The fields of a $rename cannot be array elements: '{source}' to '{}'", target.join("."));
    }
    Ok(Some(value.into()))
}
