//! The public API as lines of text, and its snapshots in `api/`.

mod rust;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::process::CommandExt;
use crate::python::{self, Python};
use crate::workspace::Workspace;

const SHOWN_CHANGES: usize = 40;

/// What one crate, package or program offers today.
pub struct Surface {
    snapshot: PathBuf,
    text: String,
}

/// Lists the API of the Rust libraries, the Python package and `mlir-run`.
pub fn list(workspace: &Workspace) -> Result<Vec<Surface>> {
    let mut texts = rust::list(workspace)?;
    let built = workspace.build_for_tests()?;
    python::assemble(workspace, &built)?;
    let mut lister = Python::set_up(workspace)?.interpreter();
    lister.args(["-B", "xtask/src/api/list_python.py"]);
    texts.push((python::PACKAGE, lister.read()?));
    let help = std::process::Command::new(built.executable("mlir-run")?)
        .arg("--help")
        .read()?;
    texts.push(("mlir-run", flags_in(&help)));
    let surface = |(name, text)| Surface {
        snapshot: workspace.root.join(format!("api/{name}.txt")),
        text: format!("{text}\n"),
    };
    Ok(texts.into_iter().map(surface).collect())
}

/// The flags and the names of their values, without their descriptions.
fn flags_in(help: &str) -> String {
    let flags = help
        .lines()
        .map(str::trim)
        .filter_map(|line| line.split(':').next().filter(|_| line.starts_with('-')));
    Vec::from_iter(flags).join("\n")
}

impl Surface {
    pub fn record(&self) -> Result<()> {
        fs::write(&self.snapshot, &self.text)
            .with_context(|| format!("cannot write {}", self.snapshot.display()))
    }

    /// The lines that the snapshot has lost and gained.
    fn changes(&self) -> Result<Vec<String>> {
        let recorded = fs::read_to_string(&self.snapshot)
            .with_context(|| format!("cannot read {}", self.snapshot.display()))?;
        let [before, now] = [&recorded, &self.text].map(|text| BTreeSet::from_iter(text.lines()));
        let lost = before.difference(&now).map(|line| format!("- {line}"));
        let gained = now.difference(&before).map(|line| format!("+ {line}"));
        Ok(lost.chain(gained).collect())
    }
}

/// Fails, showing what changed, unless every snapshot is up to date.
pub fn compare(workspace: &Workspace) -> Result<()> {
    let mut report = String::new();
    for surface in list(workspace)? {
        let changes = surface.changes()?;
        if !changes.is_empty() {
            let shown = changes[..changes.len().min(SHOWN_CHANGES)].join("\n");
            let (count, path) = (changes.len(), surface.snapshot.display());
            report += &format!("{count} lines differ from {path}:\n{shown}\n");
        }
    }
    if !report.is_empty() {
        bail!("{report}What was released must keep working. `cargo xtask api` records a change.");
    }
    Ok(())
}
