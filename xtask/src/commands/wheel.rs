use std::ffi::OsString;

use anyhow::Result;

use super::command::Command;
use crate::process::CommandExt;
use crate::python::Python;
use crate::workspace::Workspace;

pub const COMMAND: Command = Command {
    name: "wheel",
    arguments: "[MATURIN ARGUMENTS]",
    summary: "Build a self-contained wheel into target/wheels",
    run,
};

fn run(args: &[OsString]) -> Result<()> {
    let workspace = Workspace::set_up()?;
    Python::set_up(&workspace)?
        .module("maturin")
        .env("MATURIN_NO_MISSING_BUILD_BACKEND_WARNING", "1")
        .args(["build", "--release"])
        .args(args)
        .run()
}
