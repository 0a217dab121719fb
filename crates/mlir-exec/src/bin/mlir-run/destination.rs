//! Files that are saved whole or not at all.

use std::fmt::Display;
use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Result;

/// A path that was found to be writable.
pub struct Destination {
    given: PathBuf,
    /// With links resolved. `None` for a device or a pipe, which is written directly.
    file: Option<PathBuf>,
}

/// A file that is complete, but not yet in its place.
pub struct Staged(Option<(NamedTempFile, PathBuf)>);

fn unwritable(path: &Path, cause: impl Display) -> mlir_exec::BoxError {
    format!("cannot write {}: {cause}", path.display()).into()
}

fn temporary_beside(file: &Path) -> std::io::Result<NamedTempFile> {
    let permissions = file
        .metadata()
        .map_or(Permissions::from_mode(0o666), |old| old.permissions());
    tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(file.parent().unwrap_or(file))
}

impl Destination {
    /// Refuses a bad path before any time is spent.
    pub fn check_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for path in paths {
            let file = Self::resolve(path).map_err(|cause| unwritable(path, cause))?;
            if file.is_some() && all.iter().any(|earlier| earlier.file == file) {
                return Err(unwritable(path, "-o names it twice"));
            }
            all.push(Self {
                given: path.clone(),
                file,
            });
        }
        Ok(all)
    }

    fn resolve(path: &Path) -> std::io::Result<Option<PathBuf>> {
        let file = match path.metadata() {
            Ok(metadata) if metadata.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(metadata) if !metadata.is_file() => return Ok(None),
            Ok(_) => path.canonicalize()?,
            Err(_) => {
                let path = std::path::absolute(path)?;
                let (folder, name) = path
                    .parent()
                    .zip(path.file_name())
                    .ok_or(ErrorKind::InvalidFilename)?;
                folder.canonicalize()?.join(name)
            }
        };
        temporary_beside(&file).map_err(|error| error.kind())?;
        Ok(Some(file))
    }

    pub fn stage(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Staged> {
        let stage = || -> Result<Staged> {
            let Some(file) = &self.file else {
                return write(&mut std::fs::File::create(&self.given)?).map(|()| Staged(None));
            };
            let mut temporary = temporary_beside(file)?;
            write(temporary.as_file_mut())?;
            Ok(Staged(Some((temporary, file.clone()))))
        };
        stage().map_err(|cause| unwritable(&self.given, cause))
    }
}

impl Staged {
    pub fn commit(self) -> Result<()> {
        let Some((temporary, file)) = self.0 else {
            return Ok(());
        };
        temporary
            .persist(&file)
            .map(drop)
            .map_err(|error| unwritable(&file, error.error))
    }
}
