//! Choosing an LLVM, downloading one if need be, and pointing the checkout at it.

mod apt;
mod cache;
mod found;
mod inspect;
mod links;
mod lock;
pub mod targets;
mod unpack;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use which::which;

use crate::process::CommandExt;
pub use found::Toolchain;
use found::{MAJOR, ways_to_install};
use inspect::inspect;
use links::{CLANG, LIBCLANG, PREFIX};
pub use links::{LINKS, link};

pub enum Choice {
    /// The user's variable, the last choice, the cache, a usual place, or else a download.
    Automatic,
    Prefix(PathBuf),
    Download,
}

pub fn select(root: &Path, choice: &Choice) -> Result<Toolchain> {
    let variable = PREFIX.set_by_user(root);
    let mut toolchain = match (choice, &variable) {
        (Choice::Prefix(prefix), _) => given(root, prefix, "--prefix")?,
        (Choice::Download, _) => cache::get()?,
        (Choice::Automatic, Some(prefix)) => given(root, prefix, PREFIX.variable)?,
        (Choice::Automatic, None) => search(root)?,
    };
    if variable.is_some_and(|path| path.canonicalize().ok().as_ref() != Some(&toolchain.prefix)) {
        let name = PREFIX.variable;
        eprintln!("warning: {name} names another LLVM, and later commands obey it: `unset {name}`");
    }
    // The user's own clang wins, unless the variable names one that is gone.
    let existing = |link: &links::Link| link.set_by_user(root)?.canonicalize().ok();
    toolchain.libclang = existing(&LIBCLANG).unwrap_or(toolchain.libclang);
    toolchain.clang = existing(&CLANG).unwrap_or(toolchain.clang);
    Ok(toolchain)
}

/// A prefix that the user named is used or refused, never passed over.
fn given(root: &Path, prefix: &Path, source: &str) -> Result<Toolchain> {
    inspect(prefix, Some(root)).map_err(|error| {
        anyhow!(
            "cannot use {} (from {source}): {error:#}\n\n\
             To download LLVM {MAJOR} with apt instead:\n    \
             unset {}; cargo xtask llvm --download\n\n{}",
            prefix.display(),
            PREFIX.variable,
            ways_to_install(),
        )
    })
}

fn search(root: &Path) -> Result<Toolchain> {
    if let Ok(last) = PREFIX.path(root).read_link() {
        match inspect(&PREFIX.path(root), Some(root)) {
            Ok(toolchain) => return Ok(toolchain),
            Err(error) => eprintln!("warning: no longer using {}: {error:#}", last.display()),
        }
    }
    let installed = || {
        let mut places = usual_places().into_iter();
        places.find_map(|prefix| inspect(&prefix, Some(root)).ok())
    };
    cache::existing()
        .or_else(installed)
        .map_or_else(cache::get, Ok)
}

fn usual_places() -> Vec<PathBuf> {
    let mut places = Vec::from_iter(env::var_os("CONDA_PREFIX").map(PathBuf::from));
    for name in [&format!("llvm-config-{MAJOR}"), "llvm-config"] {
        let prefix = which(name)
            .ok()
            .and_then(|tool| Command::new(tool).arg("--prefix").read().ok());
        places.extend(prefix.map(PathBuf::from));
    }
    let homebrews = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"];
    let own_homebrew = env::var_os("HOMEBREW_PREFIX").map(PathBuf::from);
    for homebrew in own_homebrew.into_iter().chain(homebrews.map(PathBuf::from)) {
        places.push(homebrew.join(format!("opt/llvm@{MAJOR}")));
        places.push(homebrew.join("opt/llvm"));
    }
    // Debian, Fedora, Arch and Alpine, Gentoo, FreeBSD.
    let stems = [
        "/usr/lib/llvm-",
        "/usr/lib64/llvm",
        "/usr/lib/llvm",
        "/usr/lib/llvm/",
        "/usr/local/llvm",
    ];
    places.extend(stems.map(|stem| PathBuf::from(format!("{stem}{MAJOR}"))));
    places.extend(["/usr/local", "/usr"].map(PathBuf::from));
    places
}
