use std::ffi::OsString;

use anyhow::Result;

use super::Command;
use crate::process::CommandExt;
use crate::python::{self, JSON_MESSAGES, Python};
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "test",
    arguments: "[CARGO ARGUMENTS]",
    summary: "Run all the tests, or with arguments only Rust's",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let workspace = Workspace::set_up()?;
    workspace.cargo_on_all("test").args(args).run()?;
    if args.is_empty() && workspace.has_package(python::PACKAGE) {
        test_python(&workspace)?;
    }
    Ok(())
}

fn test_python(workspace: &Workspace) -> Result<()> {
    // With `--tests`, dependencies have the features that they had above, and are not built again.
    let mut build = workspace.cargo_on_all("build");
    python::assemble(workspace, build.args(["--lib", "--tests", JSON_MESSAGES]))?;
    let python = Python::set_up(workspace)?;
    python.module("pytest").arg("--quiet").run()?;
    python
        .type_checker("mypy.stubtest", "--mypy-config-file")
        .arg("mlir._native")
        .run()
}
