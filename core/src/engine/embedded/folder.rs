//! The data folder: who holds it, and which format it has.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The version of everything that `docs/disk-format.md` describes.
const FORMAT: u32 = 1;

/// Why a store did not open, as one line that says what to do.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another process is using the data folder {}; stop it, or choose another folder", .0.display())]
    Held(PathBuf),
    #[error("the data folder {} has format {found}, but this version reads format {FORMAT}; use a newer Orrery", .folder.display())]
    NewerFormat { folder: PathBuf, found: u32 },
    #[error("cannot open the data folder {}: {reason}; check its permissions and free space, or restore it from a copy", .folder.display())]
    Unusable { folder: PathBuf, reason: String },
}

/// Holds the folder against other processes until it is dropped.
pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn hold(path: &Path) -> Result<Folder, OpenError> {
        let unusable = |error: io::Error| OpenError::Unusable { folder: path.into(), reason: error.to_string() };
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).map_err(unusable)?;

        let lock = File::options().create(true).append(true).open(path.join("LOCK")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(OpenError::Held(path.into())),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
        let folder = Folder { path: path.into(), _lock: lock };
        match fs::read_to_string(folder.format_file()).map(|text| text.trim().parse()) {
            Ok(Ok(FORMAT)) if folder.store().is_dir() => {}
            Ok(Ok(FORMAT)) => return Err(folder.unusable("its folder 'store' is missing")),
            Ok(Ok(found @ FORMAT..)) => return Err(OpenError::NewerFormat { folder: path.into(), found }),
            Ok(_) => return Err(folder.unusable("its file FORMAT names no known format")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => folder.begin_creation().map_err(unusable)?,
            Err(error) => return Err(unusable(error)),
        }
        Ok(folder)
    }

    pub fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    pub fn runs(&self) -> PathBuf {
        self.path.join("runs")
    }

    pub fn unusable(&self, reason: impl ToString) -> OpenError {
        OpenError::Unusable { folder: self.path.clone(), reason: reason.to_string() }
    }

    /// A store that was cut off while it was being created cannot be opened, and holds nothing. A draft of the format
    /// file marks it as such until [`Folder::finish_creation`].
    fn begin_creation(&self) -> io::Result<()> {
        if self.store().exists() {
            if !self.draft_file().exists() {
                return Err(io::Error::other("it has a folder 'store' but no file FORMAT"));
            }
            fs::remove_dir_all(self.store())?;
        }
        let mut draft = File::create(self.draft_file())?;
        writeln!(draft, "{FORMAT}")?;
        draft.sync_all()
    }

    pub fn finish_creation(&self) -> io::Result<()> {
        if self.format_file().exists() {
            return Ok(());
        }
        fs::create_dir_all(self.runs())?;
        fs::rename(self.draft_file(), self.format_file())?;
        sync_folder(&self.path)?;
        // The folder may be new in its parent, which this user need not be allowed to read.
        _ = sync_folder(&self.path.join(".."));
        Ok(())
    }

    fn format_file(&self) -> PathBuf {
        self.path.join("FORMAT")
    }

    fn draft_file(&self) -> PathBuf {
        self.path.join("FORMAT.draft")
    }
}

/// Makes the names in a folder durable. Only Unix can, and needs to.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
