use std::ffi::OsString;

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::{self, Python};
use crate::workspace::Workspace;

pub fn run(args: &[OsString]) -> Result<()> {
    let workspace = Workspace::set_up()?;
    workspace.cargo_on_all("test").args(args).run()?;
    if args.is_empty() && workspace.has_package(python::PACKAGE) {
        test_python(&workspace)?;
    }
    Ok(())
}

fn test_python(workspace: &Workspace) -> Result<()> {
    python::assemble(workspace, &workspace.build_for_tests()?)?;
    let python = Python::set_up(workspace)?;
    python.module("pytest").arg("--quiet").run()?;
    python
        .type_checker("mypy.stubtest", "--mypy-config-file")
        .arg("mlir._native")
        .run()
}
