//! The data folder: who holds it, and which format it has.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
    #[error("{} is not an Orrery data folder", .0.display())]
    Absent(PathBuf),
    #[error("{} already holds a store; choose a new or empty folder", .0.display())]
    Occupied(PathBuf),
    #[error("a restore into {} did not finish; run it again, or delete the folder", .0.display())]
    Unfinished(PathBuf),
}

/// Holds the folder against other processes until it is dropped.
pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn hold(path: &Path) -> Result<Folder, OpenError> {
        let folder = Folder::lock(path)?;
        if folder.unfinished_file().exists() {
            return Err(OpenError::Unfinished(path.into()));
        }
        folder.check_format().map(|()| folder)
    }

    pub fn hold_existing(path: &Path) -> Result<Folder, OpenError> {
        let exists = path.join("FORMAT").exists() || path.join("store").exists();
        if exists { Folder::hold(path) } else { Err(OpenError::Absent(path.into())) }
    }

    fn lock(path: &Path) -> Result<Folder, OpenError> {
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
        Ok(Folder { path: path.into(), _lock: lock })
    }

    fn check_format(&self) -> Result<(), OpenError> {
        match fs::read_to_string(self.format_file()).map(|text| text.trim().parse()) {
            Ok(Ok(FORMAT)) if self.store().is_dir() => Ok(()),
            Ok(Ok(FORMAT)) => Err(self.unusable("its folder 'store' is missing")),
            Ok(Ok(found @ FORMAT..)) => Err(OpenError::NewerFormat { folder: self.path.clone(), found }),
            Ok(_) => Err(self.unusable("its file FORMAT names no known format")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.begin_creation().map_err(|error| self.unusable(error))
            }
            Err(error) => Err(self.unusable(error)),
        }
    }

    pub fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    pub fn runs(&self) -> PathBuf {
        self.path.join("runs")
    }

    pub fn witness_file(&self) -> PathBuf {
        self.path.join("ACKNOWLEDGED")
    }

    /// Whether the disk takes a write and an fsync. It needs no free space.
    pub fn probe(&self) -> io::Result<()> {
        super::inspection::rewrite(&self.format_file(), 1)
    }

    pub fn is_created(&self) -> bool {
        self.format_file().exists()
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
        draft.sync_all()?;
        sync_folder(&self.path)
    }

    pub fn finish_creation(&self) -> io::Result<()> {
        if self.is_created() {
            return Ok(());
        }
        fs::create_dir_all(self.runs())?;
        // The names of the two folders must be durable before the name that vouches for them.
        sync_folder(&self.store().join("keyspaces"))?;
        sync_folder(&self.path)?;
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

    fn unfinished_file(&self) -> PathBuf {
        self.path.join("UNFINISHED")
    }

    fn remove_store(&self) -> io::Result<()> {
        let files = [self.format_file(), self.draft_file(), self.witness_file()];
        files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file)?;
        [self.store(), self.runs()].iter().filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)
    }
}

/// Marks a folder as half filled, so that a restore that is cut short is never taken for the whole account.
pub struct Unfinished(Arc<Folder>);

impl Unfinished {
    pub(super) fn begin(path: &Path) -> Result<Unfinished, OpenError> {
        let folder = Folder::lock(path)?;
        let holds_data = folder.is_created() || folder.store().exists() || folder.runs().exists();
        if holds_data && !folder.unfinished_file().exists() {
            return Err(OpenError::Occupied(path.into()));
        }
        let marked = File::create(folder.unfinished_file()).and_then(|_| sync_folder(path));
        marked.and_then(|()| folder.remove_store()).map_err(|error| folder.unusable(error))?;
        folder.check_format().map(|()| Unfinished(Arc::new(folder)))
    }

    pub(super) fn folder(&self) -> Arc<Folder> {
        self.0.clone()
    }

    /// Call it once the store is closed, and all of it durable.
    pub fn finish(self) -> io::Result<()> {
        fs::remove_file(self.0.unfinished_file())?;
        sync_folder(&self.0.path)
    }

    /// Removes the closed store. The mark stays, so that no server starts on the folder as if it were an empty account.
    pub fn discard(self) -> io::Result<()> {
        self.0.remove_store()
    }
}

/// Makes the names in a folder durable. Only Unix can, and needs to.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
