//! Small files that hold secrets.

use std::{
    io::{self, Write},
    path::Path,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persist {
    /// The file must survive a power cut.
    Now,
    /// The file is written again at each start.
    Lazily,
}

/// Replaces `path` in one step with a file that only its owner can read.
pub fn write_private(path: &Path, contents: &[u8], persist: Persist) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    if persist == Persist::Now {
        file.as_file().sync_all()?;
    }
    file.persist(&path)?;
    if persist == Persist::Now && cfg!(unix) {
        std::fs::File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// Creates a folder and its parents; those that are new are open to their owner only.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
