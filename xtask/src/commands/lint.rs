use anyhow::{Result, bail};

use super::bench::CARGO_BENCHMARKS;
use crate::api;
use crate::built::{Built, JSON_MESSAGES};
use crate::process::CommandExt;
use crate::python::{self, Python};
use crate::workspace::Workspace;

pub fn run(benches: bool) -> Result<()> {
    let workspace = Workspace::set_up()?;
    // Every check runs, so that one pass shows all there is to fix.
    let mut outcomes = vec![
        ("rustfmt", rustfmt(&workspace)),
        ("clippy", clippy(&workspace, benches, &[]).run()),
    ];
    if workspace.has_package(python::PACKAGE) {
        outcomes.push(("ruff", ruff(&workspace)));
        outcomes.push(("mypy", mypy(&workspace, benches)));
        outcomes.push(("api", api::compare(&workspace)));
    }
    let mut failed = Vec::new();
    for (name, outcome) in outcomes {
        if let Err(error) = outcome {
            eprintln!("{name}: {error:#}");
            failed.push(name);
        }
    }
    if !failed.is_empty() {
        bail!("these checks failed: {}", failed.join(", "));
    }
    Ok(())
}

fn rustfmt(workspace: &Workspace) -> Result<()> {
    workspace.cargo("fmt").args(["--all", "--check"]).run()
}

fn clippy(workspace: &Workspace, benches: bool, options: &[&str]) -> std::process::Command {
    let mut clippy = workspace.cargo_on_all("clippy");
    clippy.args(options);
    for name in CARGO_BENCHMARKS {
        if benches && workspace.has_feature("benches", name) {
            clippy.args(["--features", &format!("benches/{name}")]);
        }
    }
    if benches && workspace.has_package("fuzz") {
        clippy.args(["--features", "fuzz/targets"]);
    }
    clippy.args(["--all-targets", "--", "-D", "warnings"]);
    clippy
}

fn ruff(workspace: &Workspace) -> Result<()> {
    let python = Python::set_up(workspace)?;
    let lints = python.module("ruff").args(["check", "--quiet"]).run();
    python
        .module("ruff")
        .args(["format", "--check", "--quiet"])
        .run()
        .and(lints)
}

fn mypy(workspace: &Workspace, benches: bool) -> Result<()> {
    // Clippy has just generated the dialect modules. Running it again only says where they are.
    let checked = Built::by(&mut clippy(workspace, benches, &["--quiet", JSON_MESSAGES]))?;
    python::assemble(workspace, &checked)?;
    let python = Python::set_up(workspace)?;
    let mut mypy = python.type_checker("mypy", "--config-file");
    let sources = workspace.root.join(python::CRATE);
    mypy.arg("mlir")
        .args(["backend", "examples"].map(|folder| sources.join(folder)))
        .arg(workspace.root.join("xtask/src/api/list_python.py"))
        .run()
}
