//! Reading from a path, and replacing what is there in one step.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// What an [`Error::Io`] from loading or saving a file holds.
#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {cause}")]
pub struct PathError {
    /// The path as it was given.
    pub path: PathBuf,
    /// The system's own error.
    pub cause: io::Error,
}

/// Runs `work`, and names `path` in its error.
pub(super) fn at_path<T>(path: &Path, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    work(path).map_err(|error| match error {
        Error::Io(cause) => {
            io::Error::new(cause.kind(), PathError { path: path.into(), cause }).into()
        }
        Error::File(message) => Error::File(format!("{path:?}: {message}")),
        other => other,
    })
}

/// Where a chain of links ends, whether or not a file is there yet.
fn destination(path: &Path) -> io::Result<PathBuf> {
    // No system follows more.
    const MOST_LINKS: usize = 64;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let chain = std::iter::successors(Some(std::path::absolute(path)?), follow);
    Ok(chain.take(MOST_LINKS + 1).last().unwrap_or_default())
}

/// Writes beside `path` and then renames, so that the path always holds a whole file.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let old = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        found => Some(found?),
    };
    if old.as_ref().is_some_and(|old| !old.is_file() && !old.is_dir()) {
        return Err(Error::File("this is not a regular file: save to one".into()));
    }
    let path = destination(path)?;
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file = tempfile::Builder::new()
        .prefix(".hmmrs")
        .make_in(path.parent().unwrap_or(&path), create)?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    // The wrapper's own errors would name the temporary file, and hide the system's number.
    file.as_file().write_all(bytes)?;
    file.as_file().sync_all()?;
    // On Windows this replaces a file that another process is loading, and `persist` does not.
    std::fs::rename(file.path(), &path)?;
    file.disable_cleanup(true);
    Ok(())
}
