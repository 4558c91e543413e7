//! The data folder, and the key and certificate that are kept in it.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use orrery_net::{
    Key, Keyring,
    files::{self, Persist},
    tls::Identity,
};
use tempfile::TempDir;

use crate::{Result, settings::Storage};

const DEFAULT_PATH: &str = "orrery-data";
const EPHEMERAL_PREFIX: &str = "orrery-ephemeral-";
const OWNER_FILE: &str = "owner.lock";
/// A younger folder may belong to a server that has not yet taken its lock.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub struct Folder {
    pub path: PathBuf,
    /// The lock shows other servers that the folder is in use. Dropping the folder deletes it.
    ephemeral: Option<(File, TempDir)>,
}

impl Folder {
    pub fn create(storage: &Storage) -> Result<Folder> {
        if storage.ephemeral {
            std::thread::spawn(remove_abandoned_folders);
            return Folder::ephemeral().map_err(|error| format!("cannot make a temporary folder: {error}"));
        }
        let path = storage.data.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
        files::create_private_folder(path)
            .and_then(|()| Ok(Folder { path: std::path::absolute(path)?, ephemeral: None }))
            .map_err(|error| format!("cannot make the folder {}: {error}; choose another with --data", path.display()))
    }

    fn ephemeral() -> io::Result<Folder> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(EPHEMERAL_PREFIX).tempdir()?;
        let owner = File::create(folder.path().join(OWNER_FILE))?;
        owner.lock()?;
        Ok(Folder { path: folder.path().to_owned(), ephemeral: Some((owner, folder)) })
    }

    /// The kept keys. The first start generates the primary, unless it is `given`.
    pub fn keyring(&self, given: Option<Key>) -> Result<Keyring> {
        let persist = if self.ephemeral.is_some() { Persist::Lazily } else { Persist::Now };
        Keyring::open(&self.path, persist, given).map_err(|error| error.to_string())
    }

    /// The generated certificate. Throw-away servers share one in the user's state folder, so that it is trusted once.
    pub fn certificate(&self, names: &[String]) -> Result<Identity> {
        if self.ephemeral.is_some()
            && let Some(state) = dirs::state_dir().or_else(dirs::data_local_dir)
        {
            match Identity::shared_in(&state.join("orrery"), names) {
                Ok(identity) => return Ok(identity),
                Err(error) => tracing::warn!(%error, "the state folder is unusable, so the certificate is not kept"),
            }
        }
        Identity::kept_in(&self.path, names).map_err(|error| format!("cannot make the certificate: {error}"))
    }
}

/// A throw-away server that was killed could not delete its folder, so the next one does.
fn remove_abandoned_folders() {
    let is_abandoned = |folder: &Path| -> io::Result<bool> {
        let owner = File::open(folder.join(OWNER_FILE))?;
        let age = owner.metadata()?.modified()?.elapsed().unwrap_or_default();
        Ok(age > ABANDONED_AFTER && owner.try_lock().is_ok())
    };
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(EPHEMERAL_PREFIX)
            && is_abandoned(&entry.path()).unwrap_or(false)
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
