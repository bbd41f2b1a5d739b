//! Reading and replacing the user's files.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;

/// Refuses a file that `verb` ("is", "would be") too large to hold in memory.
pub(crate) fn check_size(bytes: u64, verb: &str) -> anyhow::Result<()> {
    ensure!(bytes <= 64 << 20, "it {verb} larger than 64 MiB");
    Ok(())
}

/// The bytes of a regular file, or `None` if nothing is at `path`.
pub(crate) fn read(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(!metadata.is_dir(), "it is a folder, not a file");
    // Opening a pipe or a device could wait for ever.
    ensure!(metadata.is_file(), "it is not a regular file");
    check_size(metadata.len(), "is")?;
    Ok(Some(fs::read(path)?))
}

/// The temporary file for a write of `path`. It is named after the task, so that undo can find
/// and remove it if the task was killed.
pub(super) fn temp_path(path: &Path, task: &str) -> PathBuf {
    path.with_file_name(format!(".agent-{task}.tmp"))
}

/// Gives `path` its new content in one step, so that nobody ever sees half of it.
pub(super) fn replace(path: &Path, content: &[u8], task: &str) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let temp = temp_path(path, task);
    let mut file = match fs::metadata(path) {
        // Private until it has the mode of the file that it replaces.
        Ok(_) => crate::home::private_file(),
        Err(_) => File::options(),
    }
    .write(true)
    .create_new(true)
    .open(&temp)?;
    let mut fill = || {
        file.write_all(content)?;
        if let Ok(old) = fs::metadata(path) {
            copy_owner_and_mode(&file, &old)?;
            // Otherwise a power cut could leave neither the old content nor the new.
            file.sync_all()?;
        }
        fs::rename(&temp, path)
    };
    fill().inspect_err(|_| _ = fs::remove_file(&temp))
}

fn copy_owner_and_mode(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only a member may give it to a group.
        _ = fchown(file, None, Some(old.gid()));
        _ = fchown(file, Some(old.uid()), None);
    }
    file.set_permissions(old.permissions())
}
