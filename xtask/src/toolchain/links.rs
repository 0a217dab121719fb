//! The links in `.toolchain`, which `.cargo/config.toml` names. They also remember the last choice.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io, process};

use anyhow::{Context, Result};

use super::found::{Toolchain, entries, file_name};

const DIRECTORY: &str = ".toolchain";

pub struct Link {
    pub variable: &'static str,
    name: &'static str,
    pub target: fn(&Toolchain) -> &Path,
}

pub const PREFIX: Link = Link {
    variable: "MLIR_SYS_220_PREFIX",
    name: "llvm",
    target: |toolchain| &toolchain.prefix,
};
pub const LIBCLANG: Link = Link {
    variable: "LIBCLANG_PATH",
    name: "libclang",
    target: |toolchain| &toolchain.libclang,
};
pub const CLANG: Link = Link {
    variable: "CLANG_PATH",
    name: "clang",
    target: |toolchain| &toolchain.clang,
};
pub const LINKS: [Link; 3] = [PREFIX, LIBCLANG, CLANG];

impl Link {
    pub(super) fn path(&self, root: &Path) -> PathBuf {
        root.join(DIRECTORY).join(self.name)
    }

    /// The variable's value, unless it is the link itself, which cargo sets for xtask too.
    pub(super) fn set_by_user(&self, root: &Path) -> Option<PathBuf> {
        let value = PathBuf::from(env::var_os(self.variable).filter(|value| !value.is_empty())?);
        let checkout = value.ancestors().nth(2).map(Path::canonicalize);
        let is_link = value.ends_with(Path::new(DIRECTORY).join(self.name))
            && checkout.and_then(Result::ok) == root.canonicalize().ok();
        (!is_link).then_some(value)
    }

    fn point(&self, root: &Path, target: &Path) -> io::Result<()> {
        let path = self.path(root);
        if path.read_link().is_ok_and(|current| current == target) {
            return Ok(());
        }
        fs::create_dir_all(root.join(DIRECTORY))?;
        // Renaming means that a build under way never finds the link missing.
        let fresh = path.with_extension(process::id().to_string());
        fs::remove_file(&fresh).ok();
        symlink(target, &fresh)?;
        fs::rename(&fresh, &path)
    }
}

/// Points the checkout at `toolchain`, and discards what was built against another.
pub fn link(root: &Path, build_directory: &Path, toolchain: &Toolchain) -> Result<()> {
    // Cargo cannot notice a switch: the variable keeps its value, and mlir-sys does not watch it.
    let stamp = build_directory.join("llvm-prefix");
    let identity = format!("{} {}\n", toolchain.version, toolchain.prefix.display());
    let recorded = fs::read_to_string(&stamp).ok();
    let linked = PREFIX.path(root).canonicalize().ok();
    let unchanged = match (&recorded, &linked) {
        (Some(recorded), None) => *recorded == identity,
        (Some(recorded), Some(linked)) => *recorded == identity && *linked == toolchain.prefix,
        (None, linked) => linked.as_ref() == Some(&toolchain.prefix),
    };
    if !unchanged {
        discard_build_scripts(build_directory, 3)?;
    }
    for link in LINKS {
        link.point(root, (link.target)(toolchain))
            .with_context(|| format!("cannot make the link {}", link.path(root).display()))?;
    }
    if recorded.as_ref() != Some(&identity) && build_directory.is_dir() {
        fs::write(&stamp, identity).with_context(|| format!("cannot write {}", stamp.display()))?;
    }
    Ok(())
}

/// Removes the output of the `mlir-*` build scripts, so that they and all above them run again.
/// `cargo clean -p` would reach only one profile and target at a time.
fn discard_build_scripts(directory: &Path, depth: u32) -> Result<()> {
    for output in entries(&directory.join("build")) {
        if file_name(&output).starts_with("mlir-") && directory.join(".cargo-lock").exists() {
            super::cache::remove(&output)?;
        }
    }
    if depth > 0 {
        for inner in entries(directory).iter().filter(|path| path.is_dir()) {
            discard_build_scripts(inner, depth - 1)?;
        }
    }
    Ok(())
}
