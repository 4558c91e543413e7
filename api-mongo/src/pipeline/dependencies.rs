//! Which fields of its source a pipeline can read, so that the core may serve a scan from cached columns.

use std::collections::BTreeSet;

use orrery_core::value::Value;

use crate::language::path::is_reference_field;
use crate::language::stage::split_stage;
use crate::mapping::stored_name;

/// The stored names of the only top-level fields that matter, if a stage comes after which no other field can show.
///
/// It takes every name and path in the stages up to there, and so may list more than is read.
pub fn fields_read(stages: &[Value]) -> Option<Vec<String>> {
    let mut names = BTreeSet::new();
    for stage in stages {
        let (name, spec) = split_stage(stage).ok()?;
        collect(spec, &mut names)?;
        match name {
            "$group" | "$count" | "$sortByCount" | "$bucket" | "$bucketAuto" => {
                return Some(names.into_iter().map(|name| stored_name(name).into_owned()).collect());
            }
            "$match" | "$sort" | "$skip" | "$limit" | "$unwind" | "$project" | "$addFields" | "$set" | "$unset" => {}
            _ => return None,
        }
    }
    None
}

/// Nothing if the specification may read the whole document.
fn collect<'a>(spec: &'a Value, names: &mut BTreeSet<&'a str>) -> Option<()> {
    let head = |path: &'a str| path.split('.').next();
    match spec {
        Value::String(text) if text.starts_with("$$ROOT") || text.starts_with("$$CURRENT") => return None,
        Value::String(text) => names.extend(text.strip_prefix('$').and_then(head)),
        Value::Sequence(elements) => elements.iter().try_for_each(|element| collect(element, names))?,
        Value::Record(fields) => {
            for (name, field) in fields.iter() {
                if matches!(name, "$getField" | "$jsonSchema" | "$text") {
                    return None;
                }
                names.extend(head(name).filter(|name| !name.starts_with('$') || is_reference_field(name)));
                collect(field, names)?;
            }
        }
        _ => {}
    }
    Some(())
}
