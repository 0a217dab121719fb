//! Files that appear whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Error, Result};

/// The end of the name of a file that is still being written.
pub(super) const UNFINISHED: &str = ".mlir-tmp";

/// Replaces the file at the absolute `path` by `parts`. `settle` gets the new file before it appears.
pub(super) fn replace(
    path: &Path,
    parts: &[&[u8]],
    mode: u32,
    settle: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: the limit has a place.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Writing past that limit would end the process.
    if parts.iter().map(|part| part.len() as u64).sum::<u64>() > limit.rlim_cur {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut file = tempfile::Builder::new()
        .suffix(UNFINISHED)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(path))?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    settle(file.as_file())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// Writes a file that the user has named.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let old = path.metadata().ok();
        // Anything but a file, such as a device, is written in place.
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return std::fs::write(path, bytes);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        replace(
            &path,
            &[bytes],
            if old.is_some() { 0o600 } else { 0o666 },
            |file| {
                (old.iter()).try_for_each(|old| file.set_permissions(old.permissions()))?;
                file.sync_all()
            },
        )
    };
    write().map_err(|cause| Error::io("write", path, cause))
}
