//! Files that are saved whole or not at all.

use std::ffi::CString;
use std::fmt::Display;
use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

use crate::Result;
use crate::signals::Postponed;

/// A path that was found to be writable.
pub struct Destination {
    given: PathBuf,
    /// With links resolved. `None` for a device or a pipe, which is written directly.
    file: Option<PathBuf>,
}

/// A file that is not yet in its place.
struct Draft {
    file: File,
    /// Where the file system allows it, there is none, so that not even a kill leaves the file behind.
    name: Option<TempPath>,
}

fn unwritable(path: &Path, cause: impl Display) -> mlir_exec::BoxError {
    format!("cannot write {}: {cause}", path.display()).into()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

impl Draft {
    fn beside(target: &Path, signals: &mut Postponed) -> io::Result<Self> {
        let unnamed = OpenOptions::new()
            .write(true)
            .custom_flags(libc::O_TMPFILE)
            .open(folder_of(target));
        let draft = match unnamed {
            Ok(file) if Self::link_to(&file).exists() => Self { file, name: None },
            _ => {
                signals.begin();
                let mut builder = Builder::new();
                let named = builder
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(folder_of(target));
                // The library's error names the temporary file, which the user knows nothing of.
                let (file, name) = named.map_err(|error| error.kind())?.into_parts();
                Self {
                    file,
                    name: Some(name),
                }
            }
        };
        if let Ok(old) = target.metadata() {
            draft.file.set_permissions(old.permissions())?;
        }
        Ok(draft)
    }

    fn link_to(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    fn give_name(&self, name: &Path) -> io::Result<()> {
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let (from, to, here) = (
            text(&Self::link_to(&self.file))?,
            text(name)?,
            libc::AT_FDCWD,
        );
        // SAFETY: both paths end in a zero.
        match unsafe {
            libc::linkat(
                here,
                from.as_ptr(),
                here,
                to.as_ptr(),
                libc::AT_SYMLINK_FOLLOW,
            )
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn commit(mut self, target: &Path) -> io::Result<()> {
        let name = match self.name.take() {
            Some(name) => name,
            None => match self.give_name(target) {
                // Only renaming replaces a file in one step.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Builder::new()
                    .make_in(folder_of(target), |name| self.give_name(name))?
                    .into_temp_path(),
                linked => return linked,
            },
        };
        Ok(name.persist(target)?)
    }
}

impl Destination {
    /// Refuses a bad path before any time is spent. No path may name one of `sources`.
    pub fn check_all(paths: &[PathBuf], sources: &[&Path]) -> Result<Vec<Self>> {
        let identity = |path: &Path| {
            let metadata = path.metadata().ok().filter(Metadata::is_file)?;
            Some((metadata.dev(), metadata.ino()))
        };
        let mut all: Vec<Self> = Vec::new();
        for path in paths {
            let file = Self::resolve(path).map_err(|cause| unwritable(path, cause))?;
            if file.is_some() && all.iter().any(|earlier| earlier.file == file) {
                return Err(unwritable(path, "-o names it twice"));
            }
            if identity(path).is_some()
                && sources
                    .iter()
                    .any(|source| identity(source) == identity(path))
            {
                return Err(unwritable(path, "it is one of the program's sources"));
            }
            all.push(Self {
                given: path.clone(),
                file,
            });
        }
        Ok(all)
    }

    /// Refuses a file whose name promises another format than `.npy`.
    pub fn check_names_an_array(&self) -> Result<()> {
        match self.given.extension() {
            Some(extension) if self.file.is_some() && !extension.eq_ignore_ascii_case("npy") => {
                let cause = format!("arrays are saved as .npy, not as .{}", extension.display());
                Err(unwritable(&self.given, cause))
            }
            _ => Ok(()),
        }
    }

    fn resolve(path: &Path) -> io::Result<Option<PathBuf>> {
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
        let mut signals = Postponed::default();
        Draft::beside(&file, &mut signals)?;
        Ok(Some(file))
    }

    /// Has `write` fill the destination at each index. No file appears until all are complete.
    pub fn save_all(
        all: &[Self],
        write: impl Fn(usize, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let (mut signals, mut drafts) = (Postponed::default(), Vec::new());
        let mut in_order: Vec<_> = all.iter().enumerate().collect();
        // A pipe may wait for ever, so it comes before signals are postponed.
        in_order.sort_by_key(|(_, destination)| destination.file.is_some());
        for (index, Self { given, file }) in in_order {
            let mut stage = || -> Result<()> {
                let Some(target) = file else {
                    return write(index, &mut File::create(given)?);
                };
                let mut draft = Draft::beside(target, &mut signals)?;
                write(index, &mut draft.file)?;
                drafts.push((draft, target));
                Ok(())
            };
            stage().map_err(|cause| unwritable(given, cause))?;
        }
        signals.begin();
        drafts.into_iter().try_for_each(|(draft, target)| {
            draft
                .commit(target)
                .map_err(|cause| unwritable(target, cause))
        })
    }
}
