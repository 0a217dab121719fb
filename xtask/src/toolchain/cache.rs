//! The per-user cache. A prefix appears in it whole, by one rename, or not at all.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};

use super::found::{MAJOR, Toolchain};
use super::inspect::inspect;
use super::lock::Lock;
use super::{apt, unpack};

/// The cached toolchain, if it is there and sound. This needs no write access.
pub fn existing() -> Option<Toolchain> {
    inspect(&directory().ok()?.join("prefix"), None).ok()
}

/// The cached toolchain, downloaded first if need be.
pub fn get() -> Result<Toolchain> {
    if let Some(toolchain) = existing() {
        return Ok(toolchain);
    }
    apt::require_client()?;
    let directory = directory()?;
    let unwritable = |error: anyhow::Error| {
        anyhow!(
            "cannot write to the cache {}: {error:#}\n\
             Set XDG_CACHE_HOME to a writable directory with 2 GB free.",
            directory.display()
        )
    };
    fs::create_dir_all(&directory).map_err(|error| unwritable(error.into()))?;
    let lock = Lock::take(&directory.join("lock")).map_err(unwritable)?;
    if let Some(toolchain) = existing() {
        return Ok(toolchain);
    }

    // Packages outlast a failure, so that the next run resumes. Half-unpacked files do not.
    let (downloads, staging) = (directory.join("downloads"), directory.join("staging"));
    remove(&staging)?;
    fs::create_dir(&staging).map_err(|error| unwritable(error.into()))?;
    let prefix = directory.join("prefix");
    let installed = install(&lock, &downloads, &staging, &prefix);
    let cleaned = remove(&staging);
    installed.and(cleaned)?;
    remove(&downloads)?;
    eprintln!("LLVM {MAJOR} is ready");
    inspect(&prefix, None)
}

fn install(lock: &Lock, downloads: &Path, staging: &Path, prefix: &Path) -> Result<()> {
    let packages = apt::download(lock, downloads, staging)?;
    let fresh = unpack::unpack(lock, &packages, staging).with_context(|| {
        let place = staging.display();
        format!("cannot unpack LLVM into {place}; see that 2 GB are free, and run this again")
    })?;
    inspect(&fresh, None).context("the downloaded LLVM is unusable")?;
    if prefix.symlink_metadata().is_ok() {
        fs::rename(prefix, staging.join("damaged"))?;
    }
    fs::rename(fresh, prefix).with_context(|| format!("cannot create {}", prefix.display()))
}

fn directory() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home directory: set XDG_CACHE_HOME")?;
    // One home directory may serve several systems, and the packages suit only one.
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let field = |key: &str| {
        let value = release.lines().find_map(|line| line.strip_prefix(key));
        value.unwrap_or_default().trim_matches(['"', '\''])
    };
    let (system, version, arch) = (field("ID="), field("VERSION_ID="), env::consts::ARCH);
    Ok(base.join(format!("mlir-rs/llvm-{MAJOR}-{system}{version}-{arch}")))
}

/// Removes a directory that may not exist.
pub fn remove(directory: &Path) -> Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", directory.display()))
        }
        _ => Ok(()),
    }
}
