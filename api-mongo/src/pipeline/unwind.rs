//! `$unwind`.

use orrery_core::value::Value;

use super::output_path;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::document::Documents;
use crate::language::path::FieldPath;
use crate::language::types::{AsBson, Bson, record};

pub fn unwind(input: Documents, spec: &Value) -> Result<Documents> {
    let mut options = match spec {
        Value::String(_) => Arguments::new("$unwind", record! { "path": spec.clone() }),
        _ => Arguments::of("$unwind", spec, 15981)?,
    };
    let path = match &options.optional::<String>("path").map_err(|error| error.renumbered(14, 28808))? {
        Some(path) if let Some(path) = path.strip_prefix('$') => FieldPath::checked(path)?,
        Some(path) => bail!(28818, "path option to $unwind stage should be prefixed with a '$': {path}"),
        None => bail!(28812, "no path specified to $unwind stage"),
    };
    let index_path = output_path(&mut options, "includeArrayIndex")?;
    let preserves = options.flag("preserveNullAndEmptyArrays")?;
    options.finish_with(28811)?;
    Ok(input.unnest(move |mut document| {
        let (mut elements, mut is_kept_whole) = (Vec::new(), false);
        match path.get(document.root()).bson() {
            Bson::Array(array) if !array.is_empty() => {
                document = document.edit(|record| {
                    if let Some(Value::Sequence(taken)) = path.get_mut(record).map(std::mem::take) {
                        elements = taken;
                    }
                });
            }
            Bson::Array(_) if preserves => {
                (document, is_kept_whole) = (document.edit(|it| drop(path.remove(it))), true)
            }
            Bson::Array(_) => {}
            other => is_kept_whole = preserves || !other.is_nullish(),
        }
        let (path, index_path) = (path.clone(), index_path.clone());
        let parts = elements.into_iter().zip(0i64..).map(Some).chain(is_kept_whole.then_some(None));
        Ok(parts.map(move |part| {
            Ok(document.clone().edit(|record| {
                let index = part.as_ref().map_or(Value::Null, |(_, index)| Value::I64(*index));
                part.into_iter().for_each(|(element, _)| path.set(record, element));
                index_path.iter().for_each(|index_path| index_path.set(record, index.clone()));
            }))
        }))
    }))
}
