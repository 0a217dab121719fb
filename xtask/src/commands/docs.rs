use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::built::{Built, JSON_MESSAGES};
use crate::process::CommandExt;
use crate::workspace::Workspace;

/// The files that build scripts generate from LLVM, each with its package.
const GENERATED: [(&str, &str); 4] = [
    ("mlir-sys", "bindings.rs"),
    ("mlir-core", "dialects.rs"),
    ("mlir-core", "operands.rs"),
    ("mlir-core", "inputs.rs"),
];

pub fn run() -> Result<()> {
    let workspace = Workspace::set_up()?;
    let built = Built::by(workspace.cargo_on_all("check").arg(JSON_MESSAGES))?;
    let stored = workspace.root.join("crates/mlir-core/generated");
    fs::create_dir_all(&stored)?;
    for (package, file) in GENERATED {
        let mut folders = built
            .0
            .iter()
            .filter_map(|message| message["out_dir"].as_str());
        let found = folders
            .find(|folder| folder.contains(package) && Path::new(folder).join(file).exists());
        let folder = found.with_context(|| format!("{package} generated no {file}"))?;
        fs::copy(Path::new(folder).join(file), stored.join(file))?;
    }
    let without_llvm = "--cfg=mlir_docs";
    (workspace
        .cargo("doc")
        .args(["--no-deps", "--lib", "--target-dir"]))
    .arg(workspace.target_directory().join("docs-rs"))
    .args(["-p", "mlir-core", "-p", "mlir-exec", "-p", "mlir-runtime"])
    .envs([("RUSTFLAGS", without_llvm), ("RUSTDOCFLAGS", without_llvm)])
    .envs([("DOCS_RS", "1"), ("MLIR_SYS_220_PREFIX", "/nowhere")])
    .run()
}
