//! Compiled code on disk, by the hash of what it was compiled from.

use std::fs::{DirBuilder, File};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_128;

use super::Key;
use super::file::{UNFINISHED, replace};

const SUFFIX: &str = ".mlir-code";
const DEFAULT_BYTES: u64 = 512 << 20;
/// How often the folder is measured, on average, while its limit's worth is written.
const MEASUREMENTS: u64 = 64;

/// A folder in which compiled code is kept for later processes. Give it to [`Compiler::cache`](crate::Compiler::cache).
///
/// It never causes an error. An entry that is damaged is compiled again, and a folder that cannot be
/// written, or that other users can write, is left alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cache {
    folder: Option<PathBuf>,
    limit: u64,
}

impl Cache {
    /// The user's cache, which Python and `mlir-run` use too.
    ///
    /// Its folder is `MLIR_CACHE_DIR`, or else `mlir-exec` in `XDG_CACHE_HOME` or in `~/.cache`.
    /// `MLIR_CACHE_MB` sets its limit in megabytes, and 0 turns it off.
    pub fn user() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let base = (variable("XDG_CACHE_HOME").map(PathBuf::from))
            .filter(|base| base.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = variable("MLIR_CACHE_DIR").map(PathBuf::from);
        let megabytes =
            variable("MLIR_CACHE_MB").and_then(|text| text.to_str()?.trim().parse::<u64>().ok());
        Self::at(
            folder
                .or(base.map(|base| base.join("mlir-exec")))
                .unwrap_or_default(),
        )
        .limit(megabytes.map_or(DEFAULT_BYTES, |megabytes| megabytes.saturating_mul(1 << 20)))
    }

    /// A cache in `folder`, which is made when it is first written.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        Self {
            folder: std::path::absolute(folder).ok(),
            limit: DEFAULT_BYTES,
        }
    }

    /// Keeps about this many bytes at most, by dropping what was used longest ago. The default is 512 MB.
    pub fn limit(self, bytes: u64) -> Self {
        Self {
            limit: bytes,
            ..self
        }
    }

    /// The path of an entry, if the folder is private. What it holds will run as this user.
    fn path(&self, key: Key) -> Option<PathBuf> {
        let folder = self.folder.as_ref().filter(|_| self.limit > 0)?;
        let found = folder.metadata().ok()?;
        // SAFETY: it only asks for a number.
        let is_private = found.uid() == unsafe { libc::geteuid() } && found.mode() & 0o022 == 0;
        is_private.then(|| folder.join(const_hex::encode(&key.0[..16]) + SUFFIX))
    }

    pub(crate) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.path(key)?).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        let stored = bytes.split_off(bytes.len().checked_sub(size_of::<u128>())?);
        // The time of change orders the entries by their use.
        _ = file.set_modified(SystemTime::now());
        (stored == checksum(key, &bytes)).then_some(bytes)
    }

    pub(crate) fn put(&self, key: Key, bytes: &[u8]) -> Option<()> {
        let size = bytes.len() as u64;
        let folder = self.folder.as_ref().filter(|_| size < self.limit / 4)?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .ok()?;
        replace(
            &self.path(key)?,
            &[bytes, &checksum(key, bytes)],
            0o600,
            |_| Ok(()),
        )
        .ok()?;
        // The key serves as a die.
        let throw = u64::from(u16::from_le_bytes([key.0[30], key.0[31]]));
        (throw * (self.limit >> 16) <= size * MEASUREMENTS).then(|| self.trim(folder))?
    }

    /// Deletes the oldest entries until there is room for what may be written before the next time.
    fn trim(&self, folder: &Path) -> Option<()> {
        let describe = |entry: std::fs::DirEntry| {
            let (name, file) = (
                entry.file_name().into_string().ok()?,
                entry.metadata().ok()?,
            );
            let is_ours = name.ends_with(SUFFIX) || name.ends_with(UNFINISHED);
            is_ours.then_some((
                file.modified().ok()?,
                file.len().next_multiple_of(4 << 10),
                name,
            ))
        };
        let mut entries: Vec<_> = folder
            .read_dir()
            .ok()?
            .flatten()
            .filter_map(describe)
            .collect();
        entries.sort_unstable();
        let mut total = 0;
        for (_, size, name) in entries.into_iter().rev() {
            total += size;
            if total > self.limit / 8 * 7 {
                _ = std::fs::remove_file(folder.join(name));
            }
        }
        Some(())
    }
}

/// Finds damage, and an entry under another's name. Nobody else can write the folder, so it need not resist forgery.
fn checksum(key: Key, bytes: &[u8]) -> [u8; 16] {
    (xxh3_128(bytes) ^ xxh3_128(&key.0)).to_le_bytes()
}
