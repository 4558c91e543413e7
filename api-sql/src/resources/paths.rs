//! Paths as policies write them: `/address/"zip code"/?`, `/tags/[]/name/*`.

use orrery_core::value::Path;

use crate::error::{Error, Result};
use crate::mapping::NAMING;

/// The names in a path. A name in quotes may hold slashes.
pub fn steps(text: &str) -> Result<Vec<String>> {
    let invalid = || Error::invalid(format!("the path '{text}' must start with '/', and close its quotes."));
    let mut rest = text.strip_prefix('/').ok_or_else(invalid)?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote).ok_or_else(invalid)?,
            _ => rest.split_once('/').map(|(step, after)| (step.trim(), after)).unwrap_or((rest.trim(), "")),
        };
        steps.push(step.into());
        rest = after.strip_prefix('/').unwrap_or(after);
    }
    Ok(steps)
}

/// The stored path behind shown names. Nothing if it starts at a system property, which is in no body.
pub fn stored(mut steps: Vec<String>) -> Option<Path> {
    // The core's paths step into arrays by themselves.
    steps.retain(|step| step != "[]");
    if let Some(first) = steps.first_mut() {
        *first = NAMING.store(first)?.into_owned();
    }
    Some(Path(steps))
}

/// The stored path of one property, with no wildcard.
pub fn property(text: &str) -> Result<Path> {
    let steps = steps(text)?;
    let is_exact = !steps.is_empty() && !steps.iter().any(|step| matches!(step.as_str(), "*" | "?" | ""));
    let path = is_exact.then(|| stored(steps)).flatten();
    path.ok_or_else(|| Error::invalid(format!("the path '{text}' must name one property of an item's own.")))
}

pub fn show(path: &Path) -> String {
    let step = |(at, step): (usize, &String)| {
        let name = if at == 0 { NAMING.show(step) } else { step.into() };
        if name.contains('/') || name.trim() != name { format!("/\"{name}\"") } else { format!("/{name}") }
    };
    path.0.iter().enumerate().map(step).collect()
}
