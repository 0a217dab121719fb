use std::ffi::OsString;

use anyhow::Result;

use crate::process::CommandExt;
use crate::python::Python;
use crate::workspace::Workspace;

pub fn run(args: &[OsString]) -> Result<()> {
    let workspace = Workspace::set_up()?;
    Python::set_up(&workspace)?
        .module("maturin")
        .env("MATURIN_NO_MISSING_BUILD_BACKEND_WARNING", "1")
        .args(["build", "--release"])
        .args(args)
        .run()
}
