//! An update's `updateDescription`, worked out from the two versions of the document.
//!
//! MongoDB reports a field whole if the update set it whole, which the versions cannot tell. So an update leaves a note
//! in the log: `u`, then each such path after a NUL. A write without the note is a replacement.

use orrery_core::value::{Record, RecordRef, Value, ValueRef};

use crate::language::types::{array, count, record};
use crate::language::update::{Update, is_dynamic};

const UPDATE: &str = "u";

/// Nothing for a replacement.
pub fn note(update: &Update) -> Option<String> {
    let paths = update.paths_set_whole()?;
    Some(paths.fold(UPDATE.to_owned(), |note, path| format!("{note}\0{path}")))
}

/// Nothing if the note is not an update's. `expanded` adds `disambiguatedPaths`.
pub fn describe(before: RecordRef<'_>, after: RecordRef<'_>, note: &[u8], expanded: bool) -> Option<Record> {
    let whole_paths = str::from_utf8(note).ok()?.strip_prefix(UPDATE)?.split('\0').skip(1).collect();
    let mut difference = Difference { whole_paths, ..Difference::default() };
    difference.records(before, after);
    let Difference { updated, removed, truncated, ambiguous, .. } = difference;
    let description = record! { "updatedFields": updated, "removedFields": removed, "truncatedArrays": truncated };
    Some(if expanded { description.with("disambiguatedPaths", ambiguous) } else { description })
}

#[derive(Default)]
struct Difference<'a> {
    whole_paths: Vec<&'a str>,
    /// Names, and positions as numbers.
    path: Vec<Value>,
    updated: Record,
    removed: Vec<Value>,
    truncated: Vec<Value>,
    ambiguous: Record,
}

fn text(step: &Value) -> String {
    step.as_str().map_or_else(|| step.view().as_i64().unwrap_or(0).to_string(), str::to_owned)
}

impl Difference<'_> {
    fn records(&mut self, before: RecordRef<'_>, after: RecordRef<'_>) {
        let mut old: foldhash::HashMap<_, _> = before.iter().collect();
        for (name, value) in after {
            self.at(name.into(), old.remove(name), Some(value));
        }
        for (name, value) in before.iter().filter(|(name, _)| old.contains_key(name)) {
            self.at(name.into(), Some(value), None);
        }
    }

    fn at(&mut self, step: Value, before: Option<ValueRef<'_>>, after: Option<ValueRef<'_>>) {
        self.path.push(step);
        match (before, after) {
            _ if before == after => {}
            (Some(ValueRef::Record(before)), Some(ValueRef::Record(after))) if !self.is_set_whole() => {
                self.records(before, after)
            }
            (Some(ValueRef::Sequence(before)), Some(ValueRef::Sequence(after)))
                if !before.is_empty() && !self.is_set_whole() =>
            {
                let mut old = before.iter();
                after.iter().enumerate().for_each(|(index, element)| self.at(count(index), old.next(), Some(element)));
                if old.next().is_some() {
                    let field = self.report_path();
                    self.truncated.push(record! { "field": field, "newSize": count(after.len()) }.into());
                }
            }
            (_, Some(value)) => {
                let path = self.report_path();
                self.updated.push(path, value);
            }
            (_, None) => {
                let path = self.report_path();
                self.removed.push(path.into());
            }
        }
        self.path.pop();
    }

    fn is_set_whole(&self) -> bool {
        self.whole_paths.iter().any(|path| {
            path.split('.').count() == self.path.len()
                && path.split('.').zip(&self.path).all(|(step, own)| is_dynamic(step) || step == text(own))
        })
    }

    /// The dotted path. If it could be read in another way, its steps are listed too.
    fn report_path(&mut self) -> String {
        let dotted = self.path.iter().map(text).collect::<Vec<_>>().join(".");
        let is_ambiguous = |(depth, step): (usize, &Value)| {
            step.as_str().is_some_and(|name| name.contains('.') || depth > 0 && name.parse::<u64>().is_ok())
        };
        if self.path.iter().enumerate().any(is_ambiguous) {
            self.ambiguous.push(dotted.as_str(), array(self.path.iter().cloned()));
        }
        dotted
    }
}
