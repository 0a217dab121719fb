use std::ffi::OsString;

use anyhow::{Result, bail};

use super::Command;
use super::bench::CARGO_BENCHMARKS;
use crate::process::CommandExt;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "lint",
    arguments: "[--benches]",
    summary: "Check format and lints; --benches adds the benchmarks, which builds their peers",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let benches = match args {
        [] => false,
        [flag] if flag == "--benches" => true,
        _ => return Err(COMMAND.reject(args)),
    };
    let workspace = Workspace::set_up()?;
    // Every check runs, so that one pass shows all there is to fix.
    let outcomes = [
        ("rustfmt", rustfmt(&workspace)),
        ("clippy", clippy(&workspace, benches)),
    ];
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

fn clippy(workspace: &Workspace, benches: bool) -> Result<()> {
    let mut clippy = workspace.cargo_on_all("clippy");
    for name in CARGO_BENCHMARKS {
        if benches && workspace.has_feature("benches", name) {
            clippy.args(["--features", &format!("benches/{name}")]);
        }
    }
    clippy.args(["--all-targets", "--", "-D", "warnings"]).run()
}
