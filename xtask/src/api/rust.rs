//! The API of the Rust libraries, from rustdoc's JSON.

use std::collections::BTreeMap;
use std::fs;
use std::hash::Hasher;
use std::path::Path;

use anyhow::{Context, Result};
use fnv::FnvHasher;
use public_api::PublicItem;
use serde_json::Value;

use crate::process::CommandExt;
use crate::workspace::Workspace;

const LIBRARIES: [&str; 3] = ["mlir-core", "mlir-exec", "mlir-runtime"];

pub fn list(workspace: &Workspace) -> Result<Vec<(&'static str, String)>> {
    let documentation = |library: &str| {
        let folder = workspace.target_directory().join("doc");
        folder.join(library.replace('-', "_"))
    };
    for library in LIBRARIES {
        // Cargo would take HTML that is up to date as a reason not to run rustdoc.
        fs::remove_dir_all(documentation(library)).ok();
    }
    workspace
        .cargo("doc")
        .args(LIBRARIES.iter().flat_map(|library| ["--package", library]))
        .args(["--quiet", "--no-deps", "--lib"])
        .env("RUSTDOC", workspace.root.join("xtask/src/api/rustdoc-json"))
        .run()?;
    let list_one = |library: &'static str| {
        let items = items(&documentation(library).with_extension("json"))
            .with_context(|| format!("cannot list the API of {library}"))?;
        let features = workspace.features(library);
        let features = features.map(|name| format!("feature {name}"));
        Ok((library, Vec::from_iter(features.chain(items)).join("\n")))
    };
    LIBRARIES.into_iter().map(list_one).collect()
}

/// A line for each item. What TableGen describes is LLVM's to keep, and gets one line a dialect.
fn items(json: &Path) -> Result<Vec<String>> {
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()?;
    let documented: Value = serde_json::from_slice(&fs::read(json)?)?;
    let is_hand_written = |item: &PublicItem| {
        let file = documented["index"][item.id().0.to_string()]["span"]["filename"].as_str();
        file.is_some_and(|file| file.ends_with("_builders.rs"))
    };
    let mut lines = Vec::new();
    let mut dialects = BTreeMap::<String, Vec<String>>::new();
    for item in api.items() {
        let line = item.to_string();
        match dialect_named_in(&line) {
            Some(dialect) if !is_hand_written(item) => {
                dialects.entry(dialect.into()).or_default().push(line);
            }
            // Nobody can rely on these, and they change with the compiler.
            _ if line.contains("::Freeze for") || line.contains("::UnsafeUnpin for") => {}
            _ => lines.push(line),
        }
    }
    for (dialect, mut items) in dialects {
        items.sort();
        let mut digest = FnvHasher::default();
        digest.write(items.join("\n").as_bytes());
        let (count, digest) = (items.len(), digest.finish());
        lines.push(format!("generated {dialect}: {count} items, {digest:016x}"));
    }
    Ok(lines)
}

fn dialect_named_in(line: &str) -> Option<&str> {
    let (_, path) = line.split_once("mlir_core::dialects::")?;
    let (dialect, _) = path.split_once("::")?;
    dialect.starts_with(char::is_lowercase).then_some(dialect)
}
