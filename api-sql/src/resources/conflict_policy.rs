//! A container's `conflictResolutionPolicy`.

use orrery_core::region::ConflictPolicy;
use serde::Deserialize;

use super::paths;
use crate::error::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConflictResolution {
    mode: Option<String>,
    conflict_resolution_path: Option<String>,
    conflict_resolution_procedure: Option<String>,
}

impl ConflictResolution {
    /// As in Azure, a path that names no property of an item's own stands for `/_ts`.
    pub fn policy(&self) -> Result<ConflictPolicy> {
        match self.mode.as_deref().map(str::to_ascii_lowercase).as_deref() {
            Some("custom") => Ok(ConflictPolicy::Keep),
            None | Some("lastwriterwins") => {
                let path = self.conflict_resolution_path.as_deref().and_then(|path| paths::property(path).ok());
                Ok(ConflictPolicy::LastWriterWins(path))
            }
            Some(_) => Err(Error::invalid("the mode of conflict resolution is LastWriterWins or Custom.")),
        }
    }

    /// The name or rid of the procedure, which clients may give as a link.
    pub fn procedure(&self) -> Option<&str> {
        let link = self.conflict_resolution_procedure.as_deref()?;
        link.rsplit('/').find(|step| !step.is_empty())
    }
}
