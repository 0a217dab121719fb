//! Whether a prefix has all that the build needs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use which::which;

use super::found::{MAJOR, Toolchain, entries, file_name};
use super::links::{CLANG, LIBCLANG, Link};
use crate::process::CommandExt;

/// Checks `prefix`. Given a `checkout`, a prefix without clang may borrow the user's or the system's.
pub fn inspect(prefix: &Path, checkout: Option<&Path>) -> Result<Toolchain> {
    let prefix = prefix.canonicalize()?;
    let program = prefix.join("bin/llvm-config");
    ensure!(program.is_file(), "it has no bin/llvm-config");
    let llvm_config = |args: &[&str]| Command::new(&program).args(args).read();

    let version = llvm_config(&["--version"])?;
    ensure!(
        version.starts_with(&format!("{MAJOR}.")),
        "it is LLVM {version}, and LLVM {MAJOR} is needed"
    );
    let include = PathBuf::from(llvm_config(&["--includedir"])?);
    let lib = PathBuf::from(llvm_config(&["--libdir"])?);
    for (part, path) in [
        ("MLIR", include.join("mlir-c/IR.h")),
        ("LLVM's headers", include.join("llvm-c/Core.h")),
        ("LLVM's tools", prefix.join("bin/llvm-tblgen")),
        ("MLIR's tools", prefix.join("bin/mlir-tblgen")),
    ] {
        let shown = path.display();
        ensure!(path.is_file(), "it lacks {part}: there is no {shown}");
    }
    if !lib.join("libMLIR-C.so").exists() && !lib.join("libMLIR-C.dylib").exists() {
        ensure!(
            lib.join("libMLIRCAPIIR.a").is_file(),
            "it lacks MLIR's C library: there is no libMLIRCAPIIR.a in {}",
            lib.display()
        );
        llvm_config(&["--link-static", "--libnames"])
            .context("it lacks some of LLVM's static libraries")?;
    }

    let borrowed = |link: &Link| {
        let root = checkout?;
        let last = || link.path(root).canonicalize().ok();
        let given = link.set_by_user(root).filter(|path| path.exists());
        given.or_else(last)
    };
    let libclang = Some(lib)
        .filter(|lib| has_libclang(lib))
        .or_else(|| borrowed(&LIBCLANG))
        .or_else(|| checkout.and_then(|_| system_libclang()))
        .context("it lacks libclang: install that, or set LIBCLANG_PATH to its directory")?;
    let clang = Some(prefix.join("bin/clang"))
        .filter(|clang| clang.is_file())
        .or_else(|| borrowed(&CLANG))
        .or_else(|| checkout.and_then(|_| which("clang").ok()))
        .context("it lacks clang: install that, or set CLANG_PATH to the program")?;
    Ok(Toolchain {
        prefix,
        version,
        libclang,
        clang,
    })
}

fn has_libclang(directory: &Path) -> bool {
    entries(directory).iter().any(|path| {
        let name = file_name(path);
        let versioned = name.starts_with("libclang-") && !name.starts_with("libclang-cpp");
        let shared = name.contains(".so") || name.ends_with(".dylib");
        (versioned || name.starts_with("libclang.")) && shared && path.exists()
    })
}

fn system_libclang() -> Option<PathBuf> {
    let clang = which("clang")
        .ok()
        .and_then(|clang| clang.canonicalize().ok());
    let beside_clang = clang.and_then(|clang| Some(clang.parent()?.parent()?.join("lib")));
    let others = [
        "/usr/lib64",
        "/usr/lib",
        "/Library/Developer/CommandLineTools/usr/lib",
    ];
    let mut places = beside_clang.into_iter().chain(others.map(PathBuf::from));
    places.find(|directory| has_libclang(directory))
}
