//! What a usable LLVM consists of, and the helpers with which the other files look for one.

use std::path::{Path, PathBuf};

/// The LLVM release that `mlir-sys` binds.
pub const MAJOR: u32 = 22;

/// An LLVM with everything that the build needs.
pub struct Toolchain {
    pub prefix: PathBuf,
    pub(super) version: String,
    /// The directory with the libclang that bindgen loads.
    pub(super) libclang: PathBuf,
    /// The compiler that tells bindgen where C's headers are.
    pub(super) clang: PathBuf,
}

pub fn ways_to_install() -> String {
    format!(
        "To install LLVM {MAJOR} with MLIR yourself, use one of:\n    \
         sudo apt-get install llvm-{MAJOR}-dev libmlir-{MAJOR}-dev mlir-{MAJOR}-tools \
         libpolly-{MAJOR}-dev clang-{MAJOR} libzstd-dev zlib1g-dev\n    \
         brew install llvm@{MAJOR}\n\
         and, if it is not then found:\n    \
         cargo xtask llvm --prefix DIRECTORY"
    )
}

/// The entries of a directory in order, or none if it cannot be read.
pub fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn file_name(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}
