//! Rust's standard libraries for the targets of C libraries, whose runtime is compiled with ours.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::process::CommandExt;

const TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

/// Asks rustup for those that are missing, once for each build directory. All else works without them.
pub fn add_missing(root: &Path, build_directory: &Path) {
    let rustup = || {
        let mut command = Command::new("rustup");
        command.current_dir(root).arg("target");
        command
    };
    let stamp = build_directory.join("asked-for-targets");
    if stamp.exists() || std::env::var_os("MLIR_RUNTIME_TARGETS").is_some() {
        return;
    }
    let Ok(installed) = rustup().args(["list", "--installed"]).read() else {
        return;
    };
    for target in TARGETS
        .into_iter()
        .filter(|target| !installed.contains(target))
    {
        eprintln!("Adding Rust's target {target}, so that C libraries can be written for it");
        if let Err(error) = rustup().args(["add", target]).read() {
            eprintln!("warning: going on without {target}: {error:#}");
        }
    }
    fs::write(stamp, "").ok();
}
